"""Finds the later Python code that an undo would break, and the code that it would bring back broken."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from posixpath import dirname

from evoundo.model import address
from evoundo.model.change import Change, Dependent, Obstacle
from evoundo.model.state import State
from evoundo.resources.files.code.python.resolution import Lookup, module_at
from evoundo.resources.files.code.python.symbols import AWAIT, Chain, Use


@dataclass(frozen=True, slots=True)
class _BrokenUse:
    """The code at the address `user` needs `name`, which is defined at the address `provider`."""

    user: str
    name: str
    provider: str
    line: str
    returns: bool = False  # the undo brings the code back, and it is later work that took the name away

    @property
    def cause(self) -> str:
        """The place that must stay as it is now."""
        return self.user if self.returns else self.provider

    def obstacle(self) -> Obstacle:
        path, place = address.split(self.provider)
        if self.returns:
            return Obstacle(self.user, f"needs {self.provider}, which was changed or removed since", before=self.line)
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
    words = [re.sub(r"^\[|[\]=]$", "", name).encode(errors="replace") for name in lost]
    found = {}
    for path in users:
        source = result.read(path) or b""
        if "*" in lost or any(word in source for word in words):
            roots = sorted({dirname(provider) for provider in providers}) if b"sys.path" in source else []
            for dependent in _dependents(path, origin_of(path), edit, target, roots):
                found[dependent.user, dependent.provider] = dependent
    for path in providers:
        found |= {(each.user, each.provider): each for each in _stranded(path, origin_of(path), edit, target)}
    return [Dependent(use.obstacle(), use.cause) for use in found.values()]


def _lost_names(edit: Change, path: str) -> set[str]:
    if path not in edit.before:
        return set()
    old, new = module_at(edit.before, path), module_at(edit.after, path)
    lost = set(old.definitions() if old else ()).difference(new.definitions() if new else ())
    return {name for _, name in lost}.union(() if path in edit.after else path.removesuffix(".py").split("/"))


def _uses(state: State, path: str) -> dict[tuple[str, Chain], Use]:
    module = module_at(state, path)
    return {(use.place, use.reference.chain): use for use in reversed(module.uses)} if module else {}


def _stranded(path: str, origin: str, edit: Change, target: State) -> Iterator[_BrokenUse]:
    current, wanted = _uses(edit.before, origin), _uses(target, path)
    for key, use in _uses(edit.after, path).items():
        name = key in wanted and key not in current and Lookup(edit.after, path, use.reference, ()).missing
        if not name:
            continue
        working = Lookup(target, path, wanted[key].reference, ())
        if name in working.found and working.missing != name:
            line = _line(edit.after, path, use)
            yield _BrokenUse(address.join(path, use.place), name, working.found[name], line, returns=True)


def _line(state: State, path: str, use: Use) -> str:
    return (state.read(path) or b"").splitlines()[use.line - 1].decode(errors="replace").strip()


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
            line = _line(edit.before, origin, current[key])
            yield _BrokenUse(address.join(origin, use.place), name, working.found[name], line)
