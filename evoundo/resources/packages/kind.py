"""What a virtual environment and `node_modules` have in common: they are divided into packages that need each other."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from posixpath import dirname

from evoundo.model import address
from evoundo.model.bundle import DividedKind, Tree, Unit, unit_address
from evoundo.model.change import Change, Dependent, Obstacle
from evoundo.model.drift import Aim
from evoundo.model.state import File, State
from evoundo.resources.packages.manifest import Manifest, PackageNeed
from evoundo.resources.packages.manifests import manifests_in, readable, with_lines
from evoundo.resources.packages.needs import broken_needs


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
        providers = {need.provider for need in self.needs(root, tree, {})}
        return {name for name in self.units(tree) if unit_address(root, name) in providers}

    def manifests(self, root: str, *states: State) -> list[str]:
        return manifests_in(dirname(root), self.language, *states)

    def with_lines(self, root: str, state: State, source: State, packages: Collection[str]) -> State:
        return with_lines(self.manifests(root, state, source), state, source, packages)

    def broken_uses(self, root: str, edit: Change, alone: State) -> list[Dependent]:
        now, result = (self.units(state.tree(root)) for state in (edit.before, edit.after))
        labels = {unit_address(root, name): str(unit) for name, unit in result.items()}
        found = broken_needs(partial(self._needs, root), edit, alone, labels)
        for path, line, name in self.lost_imports(root, edit, alone):
            obstacle = Obstacle(address.join(path), f"imports {now[name]}, which would be gone", now=line)
            found.append(Dependent(obstacle, (unit_address(root, name),)))
        return found

    def warnings(self, root: str, edit: Change, alone: State) -> list[str]:
        found = dict.fromkeys(self._disagreements(root, edit.after)) if root in edit.after else {}
        known = {*self._disagreements(root, edit.before), *self._disagreements(root, alone)} if found else set()
        unread = (path for path in self.manifests(root, edit.after) if not readable(path, edit.after))
        return [
            *(words for words in found if words not in known),
            *(f"{path} cannot be read as a list of packages, so it was not compared with {root}." for path in unread),
        ]

    def aims(self, root: str, change: Change) -> list[Aim]:
        from evoundo.resources.packages.oracle import aims

        return aims(root, change)

    def sample(self, root: str, change: Change) -> Change:
        from evoundo.resources.packages.oracle import sample

        return sample(root, change)

    def _read(self, root: str, state: State) -> dict[str, Manifest]:
        return {path: one for path in self.manifests(root, state) if (one := readable(path, state))}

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
        for name in sorted(units.keys() - self.founding) if manifests else ():
            if unit_address(root, name) not in needed:
                yield f"{units[name]} stays in {root}, though no manifest lists it and no package needs it."


def _is_older(one: str, other: str) -> bool:
    from packaging.version import InvalidVersion, Version

    try:
        return Version(one) < Version(other)
    except InvalidVersion:
        return False


def text_of(tree: Tree, path: str) -> str:
    return file.content.read().decode(errors="replace") if isinstance(file := tree.get(path), File) else ""
