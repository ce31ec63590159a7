"""The children of three versions of one container, lined up."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evoundo.resources.files.formats.node import Node
from evoundo.resources.files.merge.identity import Match, argument_of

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
            for i, j in _added_by_both(base, wanted, found, added, later):
                their_ids[j] = my_ids[i]
        base_ids: list[Identity] = list(range(len(base.children)))
        self.ids = base_ids, my_ids, their_ids
        old, mine, theirs = (
            dict(zip(ids, container.children, strict=True))
            for ids, container in zip(self.ids, self.containers, strict=True)
        )
        self.versions = {
            each: Versions(old.get(each), mine.get(each), theirs.get(each)) for each in old | mine | theirs
        }


def _added_by_both(
    base: Node, wanted: Sequence[Node], found: Sequence[Node], added: list[int], later: list[int]
) -> Iterator[tuple[int, int]]:
    """The new children of the target that later work has put back, as indices. In a list, an equal item may instead
    be part of something else: the second `-e` of a command, or one more call of `log()`."""
    match = Match([wanted[i] for i in added], [found[j] for j in later], guess=False)
    pairs = {added[i]: later[j] for i, j in match.pairs.items()}
    only_mine, only_theirs = set(added).difference(pairs), set(later).difference(pairs.values())
    repeatable = {child.value for child in base.children if child.key is None}
    for i, j in pairs.items():
        in_other_company = only_mine & {i - 1, i + 1} and only_theirs & {j - 1, j + 1}
        if wanted[i].key is None and in_other_company and wanted[i].value in repeatable:
            continue
        if i - 1 in only_mine and j - 1 in only_theirs and argument_of(wanted, i - 1) and argument_of(found, j - 1):
            continue
        yield i, j
        if i + 1 in only_mine and j + 1 in only_theirs and argument_of(wanted, i) and argument_of(found, j):
            yield i + 1, j + 1  # one option with two values, which is a conflict
