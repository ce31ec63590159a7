"""The children of three versions of one container, lined up."""

from __future__ import annotations

from typing import NamedTuple

from evoundo.formats.node import Node
from evoundo.planner.content.identity import Match

# A child's index in the base; for a new child, the side that added it and its index there.
Identity = int | tuple[str, int]


class Versions(NamedTuple):
    base: Node | None
    target: Node | None
    current: Node | None

    @property
    def label(self) -> str:
        return next((node.label or "" for node in self if node), "")


class Siblings:
    def __init__(self, base: Node, target: Node, current: Node) -> None:
        self.containers = base, target, current
        wanted, found = target.children, current.children
        self.mine, self.theirs = Match(base.children, wanted), Match(base.children, found)
        my_ids: list[Identity] = [self.mine.back.get(j, ("target", j)) for j in range(len(wanted))]
        their_ids: list[Identity] = [self.theirs.back.get(j, ("current", j)) for j in range(len(found))]
        added = [j for j in range(len(wanted)) if j not in self.mine.back]
        later = [j for j in range(len(found)) if j not in self.theirs.back]
        if added and later:
            for i, j in Match([wanted[j] for j in added], [found[j] for j in later], guess=False).pairs.items():
                their_ids[later[j]] = my_ids[added[i]]
        base_ids: list[Identity] = list(range(len(base.children)))
        self.ids = base_ids, my_ids, their_ids
        old, mine, theirs = (
            dict(zip(ids, container.children, strict=True))
            for ids, container in zip(self.ids, self.containers, strict=True)
        )
        self.versions = {
            each: Versions(old.get(each), mine.get(each), theirs.get(each)) for each in old | mine | theirs
        }
