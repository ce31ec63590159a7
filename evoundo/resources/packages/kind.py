"""What a virtual environment and `node_modules` have in common: they are divided into packages that need each other."""

from __future__ import annotations

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from posixpath import dirname
from typing import NamedTuple

from evoundo.model import address
from evoundo.model.bundle import DividedKind, Tree, Unit, unit_address
from evoundo.model.change import Change, Dependent, Obstacle
from evoundo.model.drift import Aim
from evoundo.model.state import File, State
from evoundo.model.text import listed
from evoundo.resources.packages.manifest import Manifest
from evoundo.resources.packages.manifests import manifest_at, read, with_lines


class PackageNeed(NamedTuple):
    """The package or manifest at the address `user` needs the unit `provider`, of which the version `found` stands."""

    user: str
    provider: str
    wanted: str
    found: str | None
    is_met: bool  # False also where the range cannot be read


class PackageFolder(DividedKind):
    language: str

    @abstractmethod
    def needs(self, root: str, tree: Tree, manifests: Mapping[str, Manifest]) -> Iterator[PackageNeed]: ...

    @abstractmethod
    def lost_imports(self, root: str, edit: Change, alone: State) -> Iterator[tuple[str, str, str]]:
        """Each file whose later import would fail, with its line and the unit that it needs."""

    def same(self, one: Unit | None, other: Unit | None) -> bool:
        return (one.files if one else {}) == (other.files if other else {})

    def summary(self, before: Unit | None, after: Unit | None) -> str | None:
        old, new = (unit if unit and unit.name and unit.files else None for unit in (before, after))
        if not (old and new):
            return f"{new} installed" if new else f"{old} removed" if old else None
        if not (old.version and new.version) or old.version == new.version:
            return f"{new} {'marked anew in the lock file' if self.same(old, new) else 'edited in place'}"
        return f"{old} to {new.version}" + ", a downgrade" * _is_older(new.version, old.version)

    def obstacle(self, place: str, before: Unit | None, after: Unit | None, now: Unit | None) -> Obstacle:
        old, new, found = ((str(unit) or "its files") if unit else None for unit in (before, after, now))
        reason = "was removed since" if not now else "was changed again" if after else "was created since"
        return Obstacle(place, reason, old, new, f"{found}, with other files" if found == new else found)

    def needed(self, root: str, tree: Tree) -> Collection[str]:
        return {need.provider for need in self.needs(root, tree, {})}

    def manifests(self, root: str, *states: State) -> list[str]:
        home = dirname(root)
        beside = {path for state in states for path in state.children(home)}
        return sorted(path for path in beside if (found := manifest_at(path)) and found.language == self.language)

    def with_lines(self, root: str, state: State, source: State, packages: Collection[str]) -> State:
        edits = {p: with_lines(p, state.get(p), source.get(p), packages) for p in self.manifests(root, state, source)}
        return state.edit({path: file for path, file in edits.items() if file != state.get(path)})

    def broken_uses(self, root: str, edit: Change, alone: State) -> list[Dependent]:
        now, result = (self.units(state.tree(root)) for state in (edit.before, edit.after))
        labels = {unit_address(root, name): str(unit) for name, unit in result.items()}
        broken: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        unmet = [need for need in self._needs(root, edit.after) if not need.is_met]
        known = {*self._needs(root, edit.before), *self._needs(root, alone)} if unmet else set()
        for need in dict.fromkeys(need for need in unmet if need not in known):
            is_moving = not self.same(now.get(need.provider), result.get(need.provider))
            if is_moving:
                fate = f"which would go back to {need.found}" if need.found else "which would be gone"
            else:
                fate = f"which is now at {need.found}" if need.found else "which was removed since"
            # What comes back with a need that later work took away must stay away.
            broken[need.user, fate][need.wanted] = unit_address(root, need.provider) if is_moving else need.user
        found = []
        for (user, fate), needed in broken.items():
            who = f"({labels[user]}) " if labels.get(user) else ""
            reason = f"{who}needs {listed(list(needed), 4)}, {fate}"
            found.append(Dependent(Obstacle(user, reason), tuple(needed.values())))
        for path, line, name in self.lost_imports(root, edit, alone):
            obstacle = Obstacle(address.join(path), f"imports {now[name]}, which would be gone", now=line)
            found.append(Dependent(obstacle, (unit_address(root, name),)))
        return found

    def warnings(self, root: str, edit: Change, alone: State) -> list[str]:
        found = dict.fromkeys(self._disagreements(root, edit.after)) if root in edit.after else {}
        known = {*self._disagreements(root, edit.before), *self._disagreements(root, alone)} if found else set()
        return [words for words in found if words not in known]

    def aims(self, root: str, change: Change) -> list[Aim]:
        from evoundo.resources.packages.oracle import aims

        return aims(root, change)

    def sample(self, root: str, change: Change) -> Change:
        from evoundo.resources.packages.oracle import sample

        return sample(root, change)

    def _read(self, root: str, state: State) -> dict[str, Manifest]:
        found = {}
        for path in self.manifests(root, state):
            with suppress(ValueError):
                if isinstance(file := state[path], File):
                    found[path] = read(path, file.content)
        return found

    def _needs(self, root: str, state: State) -> list[PackageNeed]:
        return list(self.needs(root, state.tree(root), self._read(root, state)))

    def _disagreements(self, root: str, state: State) -> Iterator[str]:
        units = {name: unit for name, unit in self.units(state.tree(root)).items() if unit.name and unit.files}
        installed, manifests = {unit.name: unit for unit in units.values()}, self._read(root, state)
        for path, manifest in manifests.items():
            locked = manifest.locked()
            for name in sorted({*locked, *installed}) if manifest.is_lock else ():
                if name not in locked:
                    yield f"{installed[name]} is installed in {root}, but {path} does not list it."
                elif name not in installed:
                    yield f"{path} lists {name}, which is not installed in {root}."
                elif locked[name] and installed[name].version not in locked[name]:
                    yield f"{path} lists {name} {locked[name][0]}, but {installed[name]} is installed in {root}."
        needed = {need.provider for need in self._needs(root, state)}
        for name in sorted(units.keys() - needed - self.founding) if manifests else ():
            yield f"{units[name]} stays in {root}, though no manifest lists it and no package needs it."


def _is_older(one: str, other: str) -> bool:
    from packaging.version import InvalidVersion, Version

    try:
        return Version(one) < Version(other)
    except InvalidVersion:
        return False


def text_of(tree: Tree, path: str) -> str:
    return file.content.read().decode(errors="replace") if isinstance(file := tree.get(path), File) else ""
