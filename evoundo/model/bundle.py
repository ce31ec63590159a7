"""A bundle is a folder that is not merged file by file, since half of one would not work.

`address.BUNDLE_SIGNS` recognises one, and its kind in `resources/table.py` says how it is divided and named.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evoundo.model import address
from evoundo.model.change import Change, Dependent, Obstacle
from evoundo.model.drift import Aim
from evoundo.model.state import Folder, Inode, State, parents

_REMEMBERED = 6

Tree = Mapping[str, Inode]  # by what follows the bundle's own path: "" for its folder, "/bin/python" for a file


@dataclass(frozen=True)
class Unit:
    """What is taken whole: one package, or all of a bundle that is not divided."""

    files: Tree
    name: str = ""  # empty for what is no package
    version: str = ""
    entries: Mapping[tuple[str, ...], Any] = field(default_factory=dict)  # its share of a file that lists all units

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip() if self.name else ""


class BundleKind:
    """As it stands, a bundle is one unit. A kind overrides what it knows better."""

    def tree(self, state: State, root: str) -> Tree:
        """A kind that shares its folder with ordinary files leaves those out."""
        return tree_at(state, root)

    def path(self, root: str, rest: str) -> str:
        """That of a key of its tree."""
        return root + rest

    def carried(self, base: Tree, target: Tree, now: Tree) -> Tree | None:
        """`now` with the edit base -> target made on it, where the trees hold too little for `same` to tell."""
        return None

    def same(self, one: Unit | None, other: Unit | None) -> bool:
        """Whether a unit is unchanged. None stands for one that is absent."""
        return one == other

    def summary(self, before: Unit | None, after: Unit | None) -> str | None:
        """The words of an effect, such as "requests 2.31 to 2.32"."""
        return None

    def obstacle(self, place: str, before: Unit | None, after: Unit | None, now: Unit | None) -> Obstacle:
        """The conflict at a unit that is no longer as the change left it."""
        values = ("a folder" if unit else None for unit in (before, after, now))
        return Obstacle(place, "was changed again" if now else "was removed since", *values)


class DividedKind(BundleKind, ABC):
    """Its bundles are divided into units, and one unit can go back while a later one stays.

    A unit is known by what follows the bundle's address in its own: "#requests" or "/left-pad". The unit "" is what
    the bundle is made with. `founding` are the units that come with a new bundle, and stay for as long as it does.
    """

    founding: frozenset[str] = frozenset()

    def __init__(self) -> None:
        self._divided: list[tuple[Tree, Mapping[str, Unit]]] = []

    def units(self, tree: Tree) -> Mapping[str, Unit]:
        """The states of one proposal have the same few trees, so the last ones are remembered.

        Only the very same inodes count: an equal one may be read from a sandbox or a store that is gone by now.
        """
        alike = (pair for pair in self._divided if len(pair[0]) == len(tree))
        known = (units for one, units in alike if one is tree or all(tree.get(path) is one[path] for path in one))
        if (units := next(known, None)) is None:
            units = self.divide(tree)
        self._divided = [(tree, units), *(one for one in self._divided if one[1] is not units)][:_REMEMBERED]
        return units

    def with_units(self, tree: Tree, units: Mapping[str, Unit | None], like: Tree) -> Tree:
        """The tree with these units in place of its own. Folders that they need or leave empty are as in `like`."""
        now = self.units(tree)
        staying = {path for name, unit in now.items() if name not in units for path in unit.files}
        going = {path for name in units if name in now for path in now[name].files} - staying
        coming = {path: inode for unit in units.values() if unit for path, inode in unit.files.items()}
        needed = {up for path in coming for up in (*parents(path), "")}
        emptied = {up for path in going for up in parents(path)} - needed - like.keys()
        result = {path: inode for path, inode in tree.items() if path not in going} | coming
        for up in needed:
            if not isinstance(result.get(up), Folder):
                result[up] = like[up] if isinstance(like.get(up), Folder) else Folder()
        kept: dict[str, Inode] = {}
        for path in sorted(result):  # nothing stays below what has become a file
            if not path or isinstance(kept.get(path.rpartition("/")[0]), Folder):
                kept[path] = result[path]
        emptied -= {up for path in kept if path not in emptied for up in parents(path)}
        return {path: inode for path, inode in kept.items() if path not in emptied or not isinstance(inode, Folder)}

    def merged(self, base: Unit, target: Unit, now: Unit) -> Unit | None:
        """A unit that was changed again, with the edit base -> target made on it. None for a conflict.

        A `target` that is absent has no files.
        """
        return None

    @abstractmethod
    def divide(self, tree: Tree) -> Mapping[str, Unit]: ...

    @abstractmethod
    def why_whole(self, trees: Sequence[Tree]) -> str | None:
        """Why these versions of a bundle cannot be merged unit by unit, as in "its interpreter changed"."""

    @abstractmethod
    def needed(self, root: str, tree: Tree) -> Collection[str]:
        """The units that another one needs."""

    @abstractmethod
    def manifests(self, root: str, *states: State) -> list[str]:
        """The files outside the bundle that list its units."""

    @abstractmethod
    def with_lines(self, root: str, state: State, source: State, packages: Collection[str]) -> State:
        """The state with the entries that the manifests of `source` have for the units of these names."""

    @abstractmethod
    def broken_uses(self, root: str, edit: Change, alone: State) -> list[Dependent]:
        """What the edit breaks, unless it is broken in `alone` too, which is the result with no other work in it."""

    @abstractmethod
    def warnings(self, root: str, edit: Change, alone: State) -> list[str]:
        """Likewise, where the edit leaves the bundle and its manifests at odds."""

    @abstractmethod
    def aims(self, root: str, change: Change) -> list[Aim]:
        """The drift in the bundle, for the laws."""

    @abstractmethod
    def sample(self, root: str, change: Change) -> Change:
        """The change with few enough of the bundle's files that it can be tried in many states."""


class MergedBundle(NamedTuple):
    """`settled` says of each unit in conflict, by its name, whether it went back."""

    tree: Tree
    obstacles: tuple[Obstacle, ...] = ()
    warnings: tuple[str, ...] = ()
    settled: Mapping[str, bool] = {}


def unit_address(root: str, unit: str) -> str:
    return address.join(root) + unit if unit.startswith("#") else address.join(root + unit)


def tree_at(state: State, root: str) -> Tree:
    return state.tree(root)


def with_tree(state: State, root: str, tree: Tree) -> State:
    now = state.tree(root)
    return state.edit({root + rest: tree.get(rest) for rest in {*now, *tree} if now.get(rest) != tree.get(rest)})
