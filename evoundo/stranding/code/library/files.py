"""The words that read, write and list files, and the calls that have no word."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress

from evoundo.stranding.code import operations as ops
from evoundo.stranding.code import values
from evoundo.stranding.code.library.calls import ON_STRINGS, Caller, Passed, asks_a_model, is_record, unusual
from evoundo.stranding.code.library.paths import PathWords
from evoundo.stranding.code.places import exact
from evoundo.stranding.code.settings import MAX_PLAIN, SettingFiles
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

_TAKES_INPUT = re.compile(r"argv|stdin|parse_?[aA]rgs|^flask\.request\.")


class FileWords(PathWords):
    def __init__(self, caller: Caller, files: SettingFiles) -> None:
        self.caller, self.files = caller, files
        self.accesses: list[Access] = []
        self.doubts = 0  # how often something was done that may fail

    def foreign(self, call: Passed) -> Value:
        """A call that we do not know. It runs the functions that it is given, and may open the paths."""
        name = call.name.rpartition(".")[2]
        plain = [frozen(value) for value in call.given]
        if call.name[0] == "." and name in ON_STRINGS and string(call[0]) is not None:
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
            inner = value.items if isinstance(value, Items) else value.pairs.values() if is_record(value) else [value]  # type: ignore[union-attr]
            for one in list(inner):
                if isinstance(one, Closure):
                    parts.append(self.caller.call(one, [Term("each", (term,)) for term in plain[:1]], {"": INPUT}))
                elif isinstance(one, Term) and (one.name == "database" or ops.is_text(one)) and not one.sources:
                    self.accesses.append(Access("handed", one.parts[0] if one.name == "database" else one))
        whole = Term(call.name, tuple(map(frozen, parts)))
        if _TAKES_INPUT.search(call.name):
            return Term("input", (), call.name)
        if asks_a_model(whole):
            ops.show(whole)
            return Term("input", (), "model")
        self.doubts += bool(whole.sources)
        return ops.applied(call.name, whole.parts)

    def open(self, call: Passed) -> Value:
        mode = string(call.named.get("mode", call[1])) or "r"
        packing = [Term(call.family)] if call.family in ("gzip", "bz2", "lzma") else []
        is_written_only = bool(re.fullmatch("[wax][bt]?", mode))
        handle = Term("handle", (frozen(call[0]), *packing, *unusual(call.rest(1))), is_written_only)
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

    def exists(self, call: Passed) -> Value:
        name = exact(frozen(call[0]))
        return known(True) if name and is_a(self.files.text(name), "known") else Term("exists")

    def is_folder(self, call: Passed) -> Value:
        answer = self.files.is_folder(name) if (name := exact(frozen(call[0]))) else None
        return Term("exists") if answer is None else known(answer)

    def list(self, call: Passed) -> Value:
        is_deep = isinstance(call[1], Fields) and values.truth(ops.item(call[1], known("recursive")))
        names = known("**/*" if is_deep else "*")
        return Items([self._listed(names, ops.joined([call[0], names]))], is_open=True)

    def children(self, call: Passed) -> Value:
        return self.glob(Passed("", [call[0], known("*")], {}))

    def walk(self, call: Passed) -> Value:
        if self.is_folder(call) == known(False):
            return Items([call[0]])
        return self.glob(Passed("", [call[0], text([known("**/"), call[1] if string(call[1]) else known("*")])], {}))

    def walk_folders(self, call: Passed) -> Value:
        folder = ops.joined([call[0], known("**")])
        names = Items([self._listed(known("*"), ops.joined([folder, known("*")]))], is_open=True)
        return Items([Items([folder, Items([], is_open=True), names])], is_open=True)

    def glob(self, call: Passed) -> Value:
        pattern = ops.joined([one for one in call.given[:2] if not is_record(one)])
        return Items([self._listed(pattern, pattern)], is_open=True)

    def _listed(self, name: Term, pattern: Term) -> Term:
        """A name from a folder is stored data too: the program may choose files by it."""
        self.accesses.append(access := Access("read", Term("listed", (pattern,))))
        return Term("listed", (name,), source=access)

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

    def split(self, call: Passed) -> Value:
        if string(call[1]) in ("\n", "\r\n") and string(call[0]) is None:
            return Items([Term("each", (frozen(call[0]),))], is_open=True)
        return self.foreign(Passed(".split", call.rest(0), {}))


def _order(call: Passed) -> list[Term]:
    """The positions of the columns that a reader or writer of CSV is told."""
    names = call.named.get("fieldnames", call[1])
    return (
        [ops.table((frozen(one), known(at)) for at, one in enumerate(names.items))] if isinstance(names, Items) else []
    )


def _opened(target: Value, settings: Iterable[Value]) -> tuple[Term, ...]:
    """The path, and then all that is unusual in how it is opened."""
    term = frozen(target)
    return (*(term.parts if term.name == "handle" else (term,)), *unusual(settings))
