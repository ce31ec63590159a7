"""A bundle is a folder that is not merged file by file, since half of one would not work.

`address.BUNDLE_SIGNS` recognises one, and its kind in `resources/table.py` says how it is divided and named.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from evoundo.model.change import Obstacle
from evoundo.model.state import Inode, State

Tree = Mapping[str, Inode]  # by what follows the bundle's own path: "" for its folder, "/bin/python" for a file


@dataclass(frozen=True)
class Unit:
    """What is taken whole: one package, or all of a bundle that is not divided."""

    files: Tree


class BundleKind:
    """As it stands, a bundle is one unit. A kind overrides what it knows better."""

    def units(self, tree: Tree) -> Mapping[str, Unit] | None:
        """Each by what follows the bundle's address in its own, such as "#requests". None if it is one whole."""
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


def tree_at(state: State, root: str) -> dict[str, Inode]:
    if root not in state:
        return {}
    start = f"{root}/"
    return {"": state[root], **{path[len(root) :]: state[path] for path in state if path.startswith(start)}}
