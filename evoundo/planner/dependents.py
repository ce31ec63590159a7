"""Finds the later Python code that an undo would break, and the code that it would bring back broken."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from posixpath import dirname

from evoundo.model import address
from evoundo.model.change import Change, Obstacle
from evoundo.model.content import Content
from evoundo.model.plan import Step
from evoundo.model.state import File, State
from evoundo.planner.moves import Moves, inverse, moved, with_folders
from evoundo.resources.files import merge as content
from evoundo.resources.files.code.python.resolution import Lookup, module_at
from evoundo.resources.files.code.python.symbols import AWAIT, Chain, Use


@dataclass(frozen=True, slots=True)
class Dependent:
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


def broken(edit: Change, target: State, moves: Moves) -> list[Dependent]:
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
    back = inverse(moves)
    found = {}
    for path in users:
        source = result.read(path) or b""
        if "*" in lost or any(word in source for word in words):
            roots = sorted({dirname(provider) for provider in providers}) if b"sys.path" in source else []
            for dependent in _dependents(path, moved(path, back), edit, target, roots):
                found[dependent.user, dependent.provider] = dependent
    for path in providers:
        found |= {(each.user, each.provider): each for each in _stranded(path, moved(path, back), edit, target)}
    return list(found.values())


def keep(edit: Change, target: State, moves: Moves) -> State:
    """The result of the edit with what later code needs left in: definitions if possible, else whole files."""
    now, state = edit.before, edit.after
    tried: set[str] = set()
    while needed := {dependent.cause for dependent in broken(Change(now, state), target, moves)}:
        if needed <= tried:
            needed = {address.join(address.split(place)[0]) for place in needed}
            if needed <= tried:
                break
        for place in sorted(needed - tried):
            state = _put_back(place, now, state)
        tried |= needed
    return state


def _put_back(place: str, now: State, state: State) -> State:
    path, inner = address.split(place)
    old, new = now.get(path), state.get(path)
    if not (inner and isinstance(old, File) and isinstance(new, File)):
        return with_folders(state, {path: old}, now)
    witness, data = old.content.read(), new.content.read()
    steps = [
        Step("restore", effect.address)
        for effect in content.differences(path, witness, data)
        if address.overlap(effect.address, place) or _imports(path, witness, address.split(effect.address)[1], inner)
    ]
    return state.edit({path: File(Content(content.apply_steps(path, steps, witness, data)), new.mode)})


def _imports(path: str, source: bytes, place: str, name: str) -> bool:
    """An import is addressed by its module, not by the name that it binds."""
    is_import = place.startswith(("import ", "from "))
    return is_import and name in re.findall(r"\w+", content.value_at(path, source, place) or "")


def _lost_names(edit: Change, path: str) -> set[str]:
    if path not in edit.before:
        return set()
    old, new = module_at(edit.before, path), module_at(edit.after, path)
    lost = set(old.definitions() if old else ()).difference(new.definitions() if new else ())
    return {name for _, name in lost}.union(() if path in edit.after else path.removesuffix(".py").split("/"))


def _uses(state: State, path: str) -> dict[tuple[str, Chain], Use]:
    module = module_at(state, path)
    return {(use.place, use.reference.chain): use for use in reversed(module.uses)} if module else {}


def _stranded(path: str, origin: str, edit: Change, target: State) -> Iterator[Dependent]:
    current, wanted = _uses(edit.before, origin), _uses(target, path)
    for key, use in _uses(edit.after, path).items():
        name = key in wanted and key not in current and Lookup(edit.after, path, use.reference, ()).missing
        if not name:
            continue
        working = Lookup(target, path, wanted[key].reference, ())
        if name in working.found and working.missing != name:
            line = _line(edit.after, path, use)
            yield Dependent(address.join(path, use.place), name, working.found[name], line, returns=True)


def _line(state: State, path: str, use: Use) -> str:
    return (state.read(path) or b"").splitlines()[use.line - 1].decode(errors="replace").strip()


def _dependents(path: str, origin: str, edit: Change, target: State, roots: list[str]) -> Iterator[Dependent]:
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
            yield Dependent(address.join(origin, use.place), name, working.found[name], line)
