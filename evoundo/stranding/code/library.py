"""What the calls of a language's library do. Each language maps its own names to the words here.

A word is a method of `Library`. It takes the arguments of the call, with the receiver of a method first.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from evoundo.stranding.code import operations as ops
from evoundo.stranding.code import values
from evoundo.stranding.code.places import ANY, exact, spellings
from evoundo.stranding.code.settings import MAX_PLAIN, SettingFiles
from evoundo.stranding.code.sql import Statements
from evoundo.stranding.code.values import (
    INPUT,
    NONE,
    NOTHING,
    Access,
    Closure,
    Fields,
    Items,
    Term,
    Value,
    either,
    frozen,
    is_a,
    known,
    options,
    string,
    text,
)

# What a model answers is free text, whatever its prompt and settings. An embedding is not.
_ASKS_A_MODEL = re.compile(r"(?i)chat|complet|messages|generate|invoke|responses|prompt|^model$|llm|ollama|claude")
_EMBEDS = re.compile("(?i)embed|vector|encode")
_USUAL_OPTION = re.compile(r"(?i)utf[-_]?8(-sig)?|[rwaxbt+]{1,3}|ignore|replace|strict|\s*")
_ON_STRINGS = {"lower", "upper", "title", "replace", "split", "rsplit", "splitlines", "partition", "rpartition"}
_ON_STRINGS |= {"strip", "lstrip", "rstrip", "startswith", "endswith", "removeprefix", "removesuffix"}


class Caller(Protocol):
    guards: list[Term]
    is_sure: bool

    def call(self, function: Value, arguments: list[Value], named: dict[str, Value]) -> Value: ...


@dataclass(frozen=True, slots=True)
class Passed:
    name: str  # what the program calls
    given: list[Value]
    named: dict[str, Value]

    def __getitem__(self, at: int) -> Value:
        return self.given[at] if at < len(self.given) else NOTHING

    def rest(self, start: int) -> list[Value]:
        return [*self.given[start:], *self.named.values()]

    @property
    def family(self) -> str:
        """The `json` of `json.loads` and of `JSON.parse`."""
        return re.sub(r"^(?:or|u|js-)", "", self.name.lower().partition(".")[0]).replace("$parse", "json")


class Library:
    def __init__(self, caller: Caller, files: SettingFiles) -> None:
        self.caller, self.files = caller, files
        self.accesses: list[Access] = []
        self.doubts = 0  # how often something was done that may fail
        self.statements = Statements(self.accesses)
        self.last_rows: Value = NOTHING
        self.parsed_options = Fields({values.SPREAD: Term("input", (), "options")})
        self.variables = Fields({values.SPREAD: Term("environment")})
        self.load_environment(Passed("", [], {}))

    def word(self, word: str | None, call: Passed) -> Value:
        meaning: Callable[[Passed], Value] = getattr(self, word or "", self.foreign)
        return meaning(call)

    def foreign(self, call: Passed) -> Value:
        """A call that we do not know. It runs the functions that it is given, and may open the paths."""
        name = call.name.rpartition(".")[2]
        plain = [frozen(value) for value in call.given]
        if call.name[0] == "." and name in _ON_STRINGS and string(call[0]) is not None:
            with suppress(TypeError, ValueError):
                if (
                    all(term.name == "known" for term in plain)
                    and sum(len(str(term.value)) for term in plain) <= MAX_PLAIN
                ):
                    result = getattr(plain[0].value, name)(*(term.value for term in plain[1:]))
                    is_list = isinstance(result, list | tuple)
                    return Items([known(one, *plain) for one in result]) if is_list else known(result, *plain)
        parts = [self._readable(value) for value in call.given]
        parts += [Term("named", (frozen(value),), key) for key, value in sorted(call.named.items())]
        for value in call.rest(0):
            inner = value.items if isinstance(value, Items) else value.pairs.values() if _is_record(value) else [value]  # type: ignore[union-attr]
            for one in list(inner):
                if isinstance(one, Closure):
                    parts.append(self.caller.call(one, [Term("each", (term,)) for term in plain[:1]], {"": INPUT}))
                elif isinstance(one, Term) and (one.name == "database" or ops.is_text(one)) and not one.sources:
                    self.accesses.append(Access("handed", one.parts[0] if one.name == "database" else one))
        whole = Term(call.name, tuple(map(frozen, parts)))
        if _asks_a_model(whole):
            self.show(Passed("", [whole], {}))
            return Term("input", (), "model")
        self.doubts += bool(whole.sources)
        return ops.applied(call.name, whole.parts)

    # Files

    def open(self, call: Passed) -> Value:
        mode = string(call.named.get("mode", call[1])) or "r"
        packing = [Term(call.family)] if call.family in ("gzip", "bz2", "lzma") else []
        is_written_only = bool(re.fullmatch("[wax][bt]?", mode))
        handle = Term("handle", (frozen(call[0]), *packing, *_unusual(call.rest(1))), is_written_only)
        if re.search("[wax]", mode):
            self.write(Passed("", [handle], {}))
        return handle

    def temporary(self, call: Passed) -> Value:
        """An open file with a new name, or its descriptor and that name."""
        path = Term("temporary")
        return Items([path, path]) if call.name.endswith("mkstemp") else Term("handle", (path,))

    def wrap(self, call: Passed) -> Value:
        """A writer of CSV around an open file."""
        handle, mark = frozen(call[0]), frozen(call.named.get("delimiter", known(",")))
        return Term("handle", (*handle.parts, mark, *_order(call))) if handle.name == "handle" else self.foreign(call)

    def table(self, call: Passed) -> Value:
        """A reader of CSV."""
        line, mark = ops.each(self.iterable(call[0])), call.named.get("delimiter", known(","))
        row = ops.applied(".split", [line, mark])
        if order := _order(call):
            ops.applied("named", [row, *order])
        return Items([row], is_open=True)

    def read(self, call: Passed) -> Value:
        if isinstance(call[0], values.Choice):
            return either(self.read(Passed(call.name, [one, *call.given[1:]], call.named)) for one in options(call[0]))
        path, *how = _opened(call[0], call.rest(1))
        self.accesses.append(access := Access("read", path))
        contents = self.files.text(name) if (name := exact(path)) else None
        self.doubts += not is_a(contents, "known")
        if contents is not None:
            return contents
        data = Term("read", source=access)
        access.uses += [Term("option", (data, one)) for one in how]
        return data

    def contents(self, call: Passed) -> Value:
        """The `read` of an open file, or of a parser of INI files."""
        if isinstance(parser := call[0], Fields) and parser.kind == "ini":
            for path in call[1].items if isinstance(call[1], Items) else [call[1]]:
                loaded = self.parse(Passed("ini", [self.read(Passed("", [path], {}))], {}))
                for key, section in loaded.pairs.items() if isinstance(loaded, Fields) else [(values.SPREAD, loaded)]:
                    old = [parser.pairs.get(name, NOTHING) for name in (known("DEFAULT"), key)]
                    parser.pairs[key] = ops.merged(Fields({}), [*old, section])
            return NONE
        return self._readable(call[0])

    def lines(self, call: Passed) -> Value:
        return self.split(Passed("", [self._readable(call[0]), known("\n")], {}))

    def iterable(self, value: Value) -> Value:
        return self.lines(Passed("", [value], {})) if is_a(value, "handle") else value

    def _readable(self, value: Value) -> Value:
        found = ((one, is_a(one, "handle") and not frozen(one).value) for one in options(value))
        return either(self.read(Passed("", [one], {})) if is_open_to_read else one for one, is_open_to_read in found)

    def write(self, call: Passed) -> Value:
        for target in options(call[0]):
            path, *how = _opened(target, call.rest(2))
            data = (frozen(call[1]), *(Term("option", (one,)) for one in how))
            self.accesses.append(Access("write", path, None, data, tuple(self.caller.guards)))
        return NONE

    append = write

    def write_each(self, call: Passed) -> Value:
        return self.write(Passed("", [call[0], ops.each(call[1])], {}))

    def log(self, call: Passed) -> Value:
        return self.write(Passed("", [call.named.get("filename", call[0]), INPUT], {}))

    def load(self, call: Passed) -> Value:
        """Reads and parses the file at a path."""
        return self.parse(Passed(call.name, [self.read(call)], {}))

    def save(self, call: Passed) -> Value:
        return self.write(Passed("", [call[0], Term("dump", (frozen(call[1]),), call.family)], {}))

    def store(self, call: Passed) -> Value:
        """A record that saves itself, in files whose names start with the path."""
        path = frozen(call.named.get("path", call[0]))
        place = either([path, text([path, known(".*")]), text([path, known("/**")])])
        self.accesses.append(access := Access("read", frozen(place)))
        data = Term("read", source=access)
        self.write(Passed("", [frozen(place), data], {}))
        return data

    def move(self, call: Passed) -> Value:
        """What was written to a temporary file counts for the place to which that is moved."""
        source = frozen(call[0])
        written = [one.data for one in self.accesses[-50:] if one.kind == "write" and one.path == source]
        for data in written or [(Term("moved"),)]:
            self.accesses.append(Access("write", frozen(call[1]), None, data, tuple(self.caller.guards)))
        return call[1]

    copy = move

    def exists(self, call: Passed) -> Value:
        name = exact(frozen(call[0]))
        return known(True) if name and is_a(self.files.text(name), "known") else Term("exists")

    def list(self, call: Passed) -> Value:
        is_deep = isinstance(call[1], Fields) and values.truth(ops.item(call[1], known("recursive")))
        names = known("**/*" if is_deep else "*")
        return Items([self._listed(names, ops.joined([call[0], names]))], is_open=True)

    def children(self, call: Passed) -> Value:
        return self.glob(Passed("", [call[0], known("*")], {}))

    def walk(self, call: Passed) -> Value:
        return self.glob(Passed("", [call[0], text([known("**/"), call[1] if string(call[1]) else known("*")])], {}))

    def walk_folders(self, call: Passed) -> Value:
        folder = ops.joined([call[0], known("**")])
        names = Items([self._listed(known("*"), ops.joined([folder, known("*")]))], is_open=True)
        return Items([Items([folder, Items([], is_open=True), names])], is_open=True)

    def glob(self, call: Passed) -> Value:
        pattern = ops.joined([one for one in call.given[:2] if not _is_record(one)])
        return Items([self._listed(pattern, pattern)], is_open=True)

    def _listed(self, name: Term, pattern: Term) -> Term:
        """A name from a folder is stored data too: the program may choose files by it."""
        self.accesses.append(access := Access("read", Term("listed", (pattern,))))
        return Term("listed", (name,), source=access)

    # Paths

    def join(self, call: Passed) -> Value:
        return ops.joined(call.given or [known(".")])

    def parent(self, call: Passed) -> Value:
        path = frozen(call[0])
        if (name := string(path)) is not None and name.rstrip("/") not in (ops.ROOT, "", "."):
            return known(posixpath.dirname(posixpath.normpath(name)) or ".", path)
        return ops.joined([path, known("..")]) if path.name in ("text", "listed") else Term("parent", (path,))

    def parents(self, call: Passed) -> Value:
        found = [call[0]]
        for _ in range(5):
            found.append(self.parent(Passed("", found[-1:], {})))
        return Items(found[1:])

    def name(self, call: Passed) -> Value:
        name = string(call[0])
        return ops.applied("name", [call[0]]) if name is None else known(posixpath.basename(name), frozen(call[0]))

    def with_name(self, call: Passed) -> Value:
        return ops.joined([self.parent(call), call[1]])

    def with_suffix(self, call: Passed) -> Value:
        path = frozen(call[0])
        *start, end = path.parts if path.name == "text" else [path]
        stem = known(re.sub(r"\.[^./]*$", "", end.value), end) if string(end) else end
        return text([*start, stem, call[1]])

    def url(self, call: Passed) -> Value:
        return ops.joined([self.parent(Passed("", [call[1]], {})), call[0]]) if call.given[1:] else call[0]

    def cwd(self, call: Passed) -> Value:
        return known(ops.ROOT)

    def home(self, call: Passed) -> Value:
        return known("~")

    # Settings and formats

    def parse(self, call: Passed) -> Value:
        found: list[Value] = []
        for one in map(frozen, options(self._readable(call[0]))):
            self.doubts += one.name != "known"
            if string(one) is not None:
                found.append(self.files.parse(one, call.family))
            elif one is not NOTHING:
                found.append(one.parts[0] if one.name == "dump" else ops.applied("parse", [one], call.family))
        return either(found)

    def dump(self, call: Passed) -> Value:
        data = Term("dump", (frozen(call[0]),), call.family.replace("$dump", "json"))
        target = next((one for one in call.rest(1) if is_a(one, "handle")), None)
        return data if target is None else self.write(Passed("", [target, data], {}))

    def load_environment(self, call: Passed) -> Value:
        contents = self.files.text(exact(frozen(call[0])) or ".env")
        if contents is not None and contents.name == "known":
            ops.merged(self.variables, [self.files.parse(contents, "env")])
        return self.variables

    def variable(self, call: Passed) -> Value:
        return self.get(Passed("", [self.variables, *call.rest(0)], {}))

    def ini(self, call: Passed) -> Value:
        return Fields({}, "ini")

    def option(self, call: Passed) -> Value:
        """Declares an option of the command line."""
        flags = [flag for flag in map(string, call.given) if flag and flag.startswith("--")]
        if flags and "default" in call.named and ops.is_text(default := frozen(call.named["default"])):
            self.parsed_options.pairs[known(flags[0][2:].replace("-", "_"))] = values.unsure(default)
        return NONE

    def arguments(self, call: Passed) -> Value:
        return self.parsed_options

    def default(self, call: Passed) -> Value:
        """The declaration of a field of a class."""
        maker = call.named.get("default_factory")
        return self.caller.call(maker, [], {}) if maker else call.named.get("default", call[0])

    # Values

    def same(self, call: Passed) -> Value:
        return call[0]

    def ignore(self, call: Passed) -> Value:
        return Term("ignored")

    def show(self, call: Passed) -> Value:
        if is_a(call.named.get("file"), "handle"):
            line = self.concat(Passed("", [call.named.get("sep", known(" ")), Items(call.given)], {}))
            return self.write(Passed("", [call.named["file"], line], {}))
        for term in map(frozen, call.given):
            for source in term.sources:
                source.shown.append(term)
        return NONE

    def clock(self, call: Passed) -> Value:
        return ops.applied("clock", call.given)

    def random(self, call: Passed) -> Value:
        return Term("input", (), "random")

    def count(self, call: Passed) -> Value:
        term = frozen(call[0])
        return Term("count") if term.sources else Term("len", (term,))

    def number(self, call: Passed) -> Value:
        term = frozen(call[0])
        with suppress(ValueError, OverflowError):
            if string(term) is not None:
                return known(int(term.value) if term.value.strip().lstrip("-").isdecimal() else float(term.value), term)
        return call[0] if len(call.given) == 1 else self.foreign(call)

    def get(self, call: Passed) -> Value:
        whole, key, default = call[0], call[1], call.named.get("fallback", call.named.get("default", call[2]))
        if isinstance(whole, Fields) and whole.kind == "ini":
            whole, key, default = ops.item(whole, key), call[2], call.named.get("fallback", NOTHING)
        found = ops.item(whole, key)
        if is_a(found, "unset") or found is NOTHING:
            return default if default is not NOTHING and default != NONE else found
        if whole is self.variables and is_a(found, "unsure"):
            return either([found, default])
        if isinstance(found, Term) and found.name == "item":
            ops.applied("optional", [found])
        return found

    def get_number(self, call: Passed) -> Value:
        return self.number(Passed(call.name, [self.get(call)], {}))

    def get_boolean(self, call: Passed) -> Value:
        word = string(found := self.get(call))
        return found if word is None else known(word.lower() in ("1", "yes", "true", "on"), frozen(found))

    def set_default(self, call: Passed) -> Value:
        whole, key = call[0], frozen(call[1])
        if isinstance(whole, Fields):
            return whole.pairs.setdefault(key, call[2])
        ops.put(whole, key, call[2], is_sure=False)
        return Term("item", (frozen(whole), key))

    def record(self, call: Passed) -> Value:
        given = [one for one in call.given if not is_a(one, "library") and not isinstance(one, Closure)]
        return ops.merged(Fields({}), [*given, Fields({known(key): one for key, one in call.named.items()})])

    def merge(self, call: Passed) -> Value:
        if isinstance(call[0], Term) and not frozen(call[0]).sources:
            return self.foreign(call)
        named = Fields({known(key): one for key, one in call.named.items()})
        return ops.merged(call[0], [*call.given[1:], named], is_sure=self.caller.is_sure)

    def pairs(self, call: Passed) -> Value:
        if isinstance(whole := call[0], Fields) and all(key.name == "known" for key in whole.pairs):
            return Items([Items([key, value]) for key, value in whole.pairs.items()])
        return Items([Items([ops.each(whole), ops.each(self.values(call))])], is_open=True)

    def values(self, call: Passed) -> Value:
        if isinstance(whole := call[0], Fields):
            found = [Term("each", (frozen(one),)) if key is values.SPREAD else one for key, one in whole.pairs.items()]
            return Items(found, is_open=True)
        return Items([Term("each", (frozen(whole),), "value")], is_open=True)

    # Lists and strings

    def items(self, call: Passed) -> Value:
        return ops.spread((self.iterable(one), True) for one in call.given[:1])

    def first(self, call: Passed) -> Value:
        return ops.each(self.sort(call)) if len(call.given) == 1 or call.name == "next" else self.foreign(call)

    def add(self, call: Passed) -> Value:
        if isinstance(call[0], Term) and not frozen(call[0]).sources:
            return self.foreign(call)
        ops.put(call[0], None, call.rest(0)[-1], is_sure=self.caller.is_sure)
        return NONE

    def extend(self, call: Passed) -> Value:
        ops.put(call[0], None, ops.each(self.iterable(call[1])), is_sure=False)
        return NONE

    def numbered(self, call: Passed) -> Value:
        return Items([Items([Term("count"), ops.each(self.iterable(call[0]))])], is_open=True)

    def map(self, call: Passed) -> Value:
        whole = self.iterable(call[0])
        if isinstance(whole, Items) and not whole.is_open and len(whole.items) <= values.MAX_OPTIONS:
            return Items([self.caller.call(call[1], [one, known(at)], {}) for at, one in enumerate(whole.items[:])])
        extra: list[Value] = [Term("count")] if isinstance(call[1], Closure) else []
        return Items([self.caller.call(call[1], [ops.each(whole), *extra], {})], is_open=True)

    each = map

    def filter(self, call: Passed) -> Value:
        one = ops.each(self.iterable(call[0]))
        for function in call.rest(1):
            if isinstance(function, Closure):
                result = self.caller.call(function, [one, one], {})
                if "sort" in call.name.lower():
                    ops.set_aside(result)
        return Items([one], is_open=True)

    sort = filter

    def reverse(self, call: Passed) -> Value:
        return ops.applied("reverse", [call[0]]) if isinstance(call[0], Term) else self.sort(call)

    def zip(self, call: Passed) -> Value:
        """Fixed names with the values at their positions."""
        if isinstance(names := call[0], Items) and not names.is_open and all(map(string, names.items)):
            return Items([Items([name, ops.item(call[1], known(at))]) for at, name in enumerate(names.items)])
        return self.foreign(call)

    def slice(self, call: Passed) -> Value:
        return ops.sliced(call[0], call.given[1:])

    def concat(self, call: Passed) -> Value:
        mark, whole = (call[0], call[1]) if ops.is_text(frozen(call[0])) else (call[1], call[0])
        if isinstance(whole, Items) and not whole.is_open:
            return text([part for one in whole.items for part in (mark, one)][1:])
        if isinstance(whole, Term):
            ops.applied("concat", [whole])
        return Term("concat", (frozen(ops.each(whole)), frozen(mark)))

    def format(self, call: Passed) -> Value:
        return ops.formatted(call[0], call.given[1:], call.named)

    def split(self, call: Passed) -> Value:
        if string(call[1]) in ("\n", "\r\n") and string(call[0]) is None:
            return Items([Term("each", (frozen(call[0]),))], is_open=True)
        return self.foreign(Passed(".split", call.rest(0), {}))

    def strip(self, call: Passed) -> Value:
        if string(call[0]) is None and not (string(call[1]) or "").strip():
            return call[0]
        return self.foreign(Passed(f".{call.name[1:]}" if call.name[1:] in _ON_STRINGS else ".strip", call.given, {}))

    def lower(self, call: Passed) -> Value:
        return self.foreign(Passed(".lower", call.given, {}))

    def upper(self, call: Passed) -> Value:
        return self.foreign(Passed(".upper", call.given, {}))

    def replace(self, call: Passed) -> Value:
        is_path = len(call.given) == 2 and not call.named
        return self.move(call) if is_path else self.foreign(Passed(".replace", call.given, call.named))

    def recode(self, call: Passed) -> Value:
        """Between text and bytes."""
        radix = [one for one in call.given[1:2] if is_a(one, "known") and frozen(one).value in range(2, 37)]
        how = [*radix, *_unusual(call.rest(1))]
        return ops.applied("recode", [call[0], *how]) if how else call[0]

    def flat_map(self, call: Passed) -> Value:
        found = options(ops.each(self.map(call)))
        return Items([either(ops.each(one) if isinstance(one, Items) else one for one in found)], is_open=True)

    def reduce(self, call: Passed) -> Value:
        return self.caller.call(call[1], [values.unsure(call[2]), ops.each(call[0]), Term("count")], {})

    def find(self, call: Passed) -> Value:
        return either([ops.each(self.filter(call)), NONE])

    def put(self, call: Passed) -> Value:
        if isinstance(call[0], Term) and not call[0].sources:
            return self.foreign(call)
        ops.put(call[0], call[1], call[2], is_sure=self.caller.is_sure)
        return call[0]

    def last(self, call: Passed) -> Value:
        return call[len(call.given) - 1]

    # Promises and events. A promise stands for its value.

    def then(self, call: Passed) -> Value:
        return self.caller.call(call[1], [call[0]], {})

    def catch(self, call: Passed) -> Value:
        is_settled = is_a(call[0], "known") or isinstance(call[0], Fields)
        return call[0] if is_settled else either([call[0], self.caller.call(call[1], [INPUT], {})])

    def on(self, call: Passed) -> Value:
        source = self._readable(call[0]) if string(call[1]) in ("line", "data") else INPUT
        self.caller.call(call[2], [ops.each(source) if isinstance(source, Items) else source], {})
        return call[0]

    # Shell

    def resolve(self, call: Passed) -> Value:
        """A path, seen from the folder that a script has changed to, if it has."""
        is_relative = all(ops.is_text(frozen(one)) for one in call.given)
        is_relative &= not any(one.startswith(("/", "~", ANY)) for one in spellings(frozen(call[1])))
        return ops.joined(call.given) if is_relative else call[1]

    def export(self, call: Passed) -> Value:
        """The other programs may be started by this script, or in another way."""
        ops.put(self.variables, call[0], values.unsure(call[1]), is_sure=False)
        return NONE

    def printed(self, call: Passed) -> Value:
        """The lines of a list as one text. Where it is not sure which are printed, any of them."""
        whole = call[0] if isinstance(call[0], Items) else Items([call[0]])
        lines = [one for one in whole.items if string(one) != ""]
        return (
            either(lines)
            if whole.is_open or len(lines) == 1
            else self.concat(Passed("", [known("\n"), Items(lines)], {}))
        )

    def setting(self, call: Passed) -> Value:
        """Takes a text, a script, whether that gives whole lines, and its result. It may pick one `KEY=value`."""
        keys = re.findall(r"[\w-]+", string(call[1]) or "")
        lines = list(re.finditer(r"(?m)^[ \t]*+(?:export )?([\w-]++) *+[=:] *+(.*)", string(call[0]) or ""))
        if not lines:
            return call[3]
        found = [line for line in lines if line[1] in keys]
        if len(found) != 1:
            return Term("input", (), "setting") if found else NOTHING
        return known(found[0][0] if frozen(call[2]).value else found[0][2].strip("\"' "), frozen(call[0]))

    # SQL

    def database(self, call: Passed) -> Value:
        path = frozen(call.named.get("database", call[0]))
        if path.name == "text" or string(path):
            parts = path.parts or (path,)
            path = text(known(re.sub(r"^file:|\?\w+=.*", "", one.value), one) if string(one) else one for one in parts)
        return Term("database", (path,))

    def prepare(self, call: Passed) -> Value:
        return Term("statement", (frozen(call[0]), frozen(call[1])))

    def sql(self, call: Passed) -> Value:
        found = [term.parts[0] for term in values.inside([frozen(call[0])]) if term.name == "database"]
        if not found and not re.match(r"(?i)\s*(select|insert|update|replace)\s", string(call[1]) or ""):
            return self.foreign(call)
        is_whole = len(call.given) == 3 and (not isinstance(call[2], Term) or call.name.startswith(".execute"))
        bound = call[2] if is_whole else Items(call.given[2:])
        bound = ops.each(bound) if call.name.endswith("many") else bound
        path = frozen(either(found)) if found else INPUT
        self.doubts += 1
        self.last_rows = self.statements.run(path, frozen(call[1]), bound, tuple(self.caller.guards))
        return self.last_rows

    def rows(self, call: Passed) -> Value:
        return self.last_rows if is_a(call[0], "database") else call[0]

    def row(self, call: Passed) -> Value:
        return either([ops.each(self.rows(call)), NONE])


def _is_record(value: Value) -> bool:
    return isinstance(value, Fields) and value.kind == "record"


def _order(call: Passed) -> list[Term]:
    """The positions of the columns that a reader or writer of CSV is told."""
    names = call.named.get("fieldnames", call[1])
    return (
        [ops.table((frozen(one), known(at)) for at, one in enumerate(names.items))] if isinstance(names, Items) else []
    )


def _opened(target: Value, settings: Iterable[Value]) -> tuple[Term, ...]:
    """The path, and then all that is unusual in how it is opened."""
    term = frozen(target)
    return (*(term.parts if term.name == "handle" else (term,)), *_unusual(settings))


def _unusual(settings: Iterable[Value]) -> list[Term]:
    flat = [one for value in settings for one in (value.pairs.values() if isinstance(value, Fields) else [value])]
    return [
        frozen(one) for one in flat if (word := string(one)) and (word == "\t" or not _USUAL_OPTION.fullmatch(word))
    ]


def _asks_a_model(call: Term) -> bool:
    names = [call.name]
    for part in call.parts:
        while part.name == "item":
            names.append(str(part.parts[1].value))
            part = part.parts[0]
        starts = (part, *part.parts[:1]) if part.name == "list" else part.parts if part.name == "text" else [part]
        names += [one.value for one in starts if one.name == "named" or " " not in (string(one) or " ")]
        names += [str(pair.parts[0].value) for one in (part, *part.parts) if one.name == "record" for pair in one.parts]
    return any(map(_ASKS_A_MODEL.search, names)) and not any(map(_EMBEDS.search, names))
