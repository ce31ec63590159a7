"""Finds the later Python code that an undo would break, and the code that it would bring back broken."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from posixpath import dirname

from evoundo.model import address
from evoundo.model.change import Change, Dependent, Obstacle
from evoundo.model.state import State
from evoundo.resources.files.code.python.modules import apparent_names, module_at, source_at, symbols_of
from evoundo.resources.files.code.python.resolution import Lookup
from evoundo.resources.files.code.python.statements import Statement, lone_function, statements_of
from evoundo.resources.files.code.python.symbols import AWAIT, Chain, Use
from evoundo.resources.files.formats.encoding import decode
from evoundo.resources.files.formats.node import Malformed
from evoundo.resources.files.formats.table import format_of


@dataclass(frozen=True, slots=True)
class _BrokenUse:
    """The code at the address `user` needs `name`, which is defined at the address `provider`."""

    user: str
    name: str
    provider: str
    line: str
    returns: bool = False  # the undo brings the code back, and it is later work that took the name away
    unread: bool = False  # the code does not parse, so all that is known is that it has the name in it

    def obstacle(self) -> Obstacle:
        path, place = address.split(self.provider)
        if self.returns:
            return Obstacle(self.user, f"needs {self.provider}, which was changed or removed since", before=self.line)
        if self.unread:
            reason = f"cannot be read as Python, and may use {self.provider}, which would be gone"
            return Obstacle(self.user, reason, now=self.line)
        if self.name == AWAIT or self.name.startswith("("):
            return Obstacle(self.user, f"calls {self.provider} in a way that would no longer work", now=self.line)
        lost = self.provider if not place or place.endswith(self.name) else f"{self.name} of {self.provider}"
        reason = f"uses {lost}, which would be gone" if place else f"imports {path}, which would be gone"
        return Obstacle(self.user, reason, now=self.line)


def broken_uses(edit: Change, target: State, origin_of: Callable[[str], str]) -> list[Dependent]:
    """The uses that work in `edit.before` and fail in `edit.after`, unless they fail in `target` too; and those that
    the edit brings in, which work in `target` and fail in `edit.after`.

    `target` is the result with no later work in it, so only the files that differ from it are read.
    """
    now, result = edit.before, edit.after
    providers = [path for path in edit.paths if path.endswith(".py") and not address.bundle_of(path, now, result)]
    if not providers:
        return []
    users = [path for path in target.differing(result) if path.endswith(".py") and not address.bundle_of(path, result)]
    if not users:
        return []
    lost = {name for path in providers for name in _lost_names(edit, path)}
    found = {}
    for path in users:
        source = _text(result, path)
        if "*" in lost or any(_line_with(re.sub(r"^\[|[\]=]$", "", name), source) for name in lost):
            roots = sorted({dirname(provider) for provider in providers}) if "sys.path" in source else []
            origin = origin_of(path)
            for use in (
                *_dependents(path, origin, edit, target, roots),
                *_unread(path, origin, edit, target, providers),
            ):
                found[use.user, use.provider] = use
    for path in providers:
        found |= {(each.user, each.provider): each for each in _stranded(path, origin_of(path), edit, target)}
    return [Dependent(use.obstacle(), _needs(now, use.user if use.returns else use.provider)) for use in found.values()]


def _needs(state: State, definition: str) -> tuple[str, ...]:
    """The addresses that define a name. That of an import is its module, not the name that it binds."""
    path, name = address.split(definition)
    try:
        statements = format_of(path).reader.read(_text(state, path)).children if name else ()
    except Malformed:
        statements = ()
    labels = (each.label or "" for each in statements if _line_with(name, each.text))
    return definition, *(address.join(path, label) for label in labels if label.startswith(("import ", "from ")))


def _text(state: State, path: str) -> str:
    documents = decode(state.read(path) or b"")
    return documents[0].text if documents else ""


def _line_with(word: str, text: str) -> str | None:
    found = re.search(rf"(?<!\w){re.escape(word)}(?!\w).*", text) if word in text else None
    return text[text.rfind("\n", 0, found.start()) + 1 : found.end()].strip() if found else None


def _statements(state: State, path: str) -> set[Statement] | None:
    source = source_at(state, path)
    statements = statements_of(source) if source else ()
    return None if statements is None else set(statements)


def _definitions(statements: Iterable[Statement]) -> Iterator[tuple[str, str]]:
    for statement in statements:
        symbols = symbols_of(statement)
        yield from symbols.definitions() if symbols else (("", name) for name in apparent_names(statement.source))


def _lost_names(edit: Change, path: str) -> set[str]:
    """Code with none of these in it is not harmed. Only the statements that differ are read."""
    if path not in edit.before:
        return set()
    lost = set(() if path in edit.after else path.removesuffix(".py").split("/"))
    old, new = _statements(edit.before, path), _statements(edit.after, path)
    if old is None or new is None:
        return lost | _removed_names(edit, path)
    gone, left = set(), _text(edit.after, path)
    for statement in old - new:
        if (name := lone_function(statement)) and not _line_with(name, left):
            lost.add(name)
        else:
            gone.add(statement)
    come = (new - old) | (new & {Statement("", statement.header) for statement in gone}) if gone else ()
    return lost | {name for _, name in set(_definitions(gone)).difference(_definitions(come))}


def _removed_names(edit: Change, path: str) -> set[str]:
    return apparent_names(_text(edit.before, path)) - apparent_names(_text(edit.after, path))


def _unread(path: str, origin: str, edit: Change, target: State, providers: list[str]) -> Iterator[_BrokenUse]:
    """Where scopes cannot be told, any mention by later work of a name that goes may be a use."""
    module = module_at(edit.after, path)
    if not (text := module.unread if module else _text(edit.after, path)):
        return
    earlier, own = _text(target, path), apparent_names(text)
    for provider in providers:
        lost = {name: address.join(provider, name) for name in sorted(_removed_names(edit, provider) - own)}
        if provider not in edit.after:
            lost[provider.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]] = address.join(provider)
        for name, place in lost.items():
            if (line := _line_with(name, text)) and not _line_with(name, earlier):
                yield _BrokenUse(address.join(origin), name, place, line, unread=True)


def _uses(state: State, path: str) -> dict[tuple[str, Chain], Use]:
    module = module_at(state, path)
    return {(use.place, use.reference.chain): use for use in reversed(module.uses)} if module else {}


def _stranded(path: str, origin: str, edit: Change, target: State) -> Iterator[_BrokenUse]:
    if (_statements(edit.after, path) or set()) <= (_statements(edit.before, origin) or set()):
        return
    current, wanted = _uses(edit.before, origin), _uses(target, path)
    for key, use in _uses(edit.after, path).items():
        name = key in wanted and key not in current and Lookup(edit.after, path, use.reference, ()).missing
        if not name:
            continue
        working = Lookup(target, path, wanted[key].reference, ())
        if name in working.found and working.missing != name:
            yield _BrokenUse(address.join(path, use.place), name, working.found[name], use.line, returns=True)


def _dependents(path: str, origin: str, edit: Change, target: State, roots: list[str]) -> Iterator[_BrokenUse]:
    current, earlier = _uses(edit.before, origin), _uses(target, path)
    for key, use in _uses(edit.after, path).items():
        name = key in current and Lookup(edit.after, path, use.reference, roots).missing
        if not name:
            continue
        working = Lookup(edit.before, origin, current[key].reference, roots)
        if name not in working.found or working.missing == name:
            continue
        if key not in earlier or Lookup(target, path, earlier[key].reference, roots).missing != name:
            yield _BrokenUse(address.join(origin, use.place), name, working.found[name], current[key].line)
