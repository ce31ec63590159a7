"""What the calls of a language's library do. Each language maps its own names to the words here.

A word is a method of `Library`. It takes the arguments of the call, with the receiver of a method first.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from evoundo.stranding.code import operations as ops
from evoundo.stranding.code import values
from evoundo.stranding.code.library.calls import Caller, Passed
from evoundo.stranding.code.library.data import DataWords
from evoundo.stranding.code.places import ANY, exact, spellings
from evoundo.stranding.code.settings import SettingFiles
from evoundo.stranding.code.sql import Statements
from evoundo.stranding.code.values import (
    INPUT,
    NONE,
    NOTHING,
    Fields,
    Items,
    Term,
    Value,
    either,
    frozen,
    is_a,
    known,
    string,
    text,
)

__all__ = ["Library", "Passed"]


class Library(DataWords):
    def __init__(self, caller: Caller, files: SettingFiles) -> None:
        super().__init__(caller, files)
        self.statements = Statements(self.accesses)
        self.last_rows: Value = NOTHING
        self.parsed_options = Fields({values.SPREAD: Term("input", (), "options")})
        self.variables = Fields({values.SPREAD: Term("environment")})
        self.load_environment(Passed("", [], {}))

    def word(self, word: str | None, call: Passed) -> Value:
        meaning: Callable[[Passed], Value] = getattr(self, word or "", self.foreign)
        return meaning(call)

    # Settings

    def get(self, call: Passed) -> Value:
        found = super().get(call)
        # A variable that a script exports is not set if the program is started in another way.
        return either([found, call[2]]) if call[0] is self.variables and is_a(found, "unsure") else found

    def load_environment(self, call: Passed) -> Value:
        contents = self.files.text(exact(frozen(call[0])) or ".env")
        if contents is not None and contents.name == "known":
            ops.merged(self.variables, [self.files.parse(contents, "env")])
        return self.variables

    def variable(self, call: Passed) -> Value:
        return self.get(Passed("", [self.variables, *call.rest(0)], {}))

    def search(self, call: Passed) -> Value:
        """A regular expression is never run. In a file of settings, it picks the key that it names, or else each."""
        lines = next(filter(None, map(self.files.lines, call.given[:2])), [])
        patterns = [one for one in call.given[:2] if not self.files.lines(one)]
        pattern = text(one for one in values.inside(map(frozen, patterns)) if string(one))
        if len(found := _named_by(pattern, lines)) == 1:
            return Items([found[0][2]], is_open=True)
        if len(lines) > 1 and not found and re.search(r"\).*[=:].*\(", string(pattern) or ""):
            return Items([Items([*line[call.name.endswith("findall") :]]) for line in lines])
        return self.foreign(call)

    def group(self, call: Passed) -> Value:
        return ops.item(call[0], call[1]) if isinstance(call[0], Items) else self.foreign(call)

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
        if not (lines := self.files.lines(call[0])):
            return call[3]
        found = _named_by(call[1], lines)
        if len(found) != 1:
            return Term("input", (), "setting") if found else NOTHING
        return found[0][0 if frozen(call[2]).value else 2]

    # SQL

    def database(self, call: Passed) -> Value:
        path = frozen(call.named.get("database", call[0]))
        if path.name == "text" or string(path):
            parts = path.parts or (path,)
            path = text(known(re.sub(r"^file:|\?\w+=.*", "", one.value), one) if string(one) else one for one in parts)
        return Term("database", (path,))

    def postgres(self, call: Passed) -> Value:
        """The attached database, if there is just one and the code names no other."""
        tops = [path for path, inode in self.files.state.items() if inode.kind == "postgres"]
        return Term("database", (known(tops[0]),)) if len(tops) == 1 and not string(call[0]) else self.foreign(call)

    def prepare(self, call: Passed) -> Value:
        return Term("statement", (frozen(call[0]), frozen(call[1])))

    def sql(self, call: Passed) -> Value:
        found = [term.parts[0] for term in values.inside([frozen(call[0])]) if term.name == "database"]
        if not found and not re.match(r"(?i)\s*(select|insert|update|replace)\s", string(call[1]) or ""):
            return self.search(call)  # a regular expression has `exec` too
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


def _named_by(script: Value, lines: list[tuple[Term, Term, Term]]) -> list[tuple[Term, Term, Term]]:
    names = re.findall(r"[\w-]+", re.sub(r"\\\w", " ", string(script) or ""))
    return [line for line in lines if line[1].value in names]
