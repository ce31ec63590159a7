"""The children of three versions of one container, lined up."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from evoundo.resources.files.formats.node import Node
from evoundo.resources.files.merge.doubts import Doubts
from evoundo.resources.files.merge.identity import Match, argument_of, is_comment, is_statement, own_name

# A child's index in the base; for a new child, the side that added it and its index there.
Identity = int | tuple[str, int]
Spot = tuple[int, int]  # between which two children of the base; -1 for an end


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
        self.ordered = bool(base.frame and base.frame.kind == "list")
        wanted, found = target.children, current.children
        self.mine, self.theirs = Match(base.children, wanted), Match(base.children, found)
        self.my_doubts, self.their_doubts = Doubts(self.mine, one_step=True), Doubts(self.theirs, one_step=False)
        my_ids: list[Identity] = [self.mine.back.get(j, ("target", j)) for j in range(len(wanted))]
        their_ids: list[Identity] = [self.theirs.back.get(j, ("current", j)) for j in range(len(found))]
        self.look_alikes: dict[Identity, Node] = {}
        for index in filter(self._has_a_look_alike, self.theirs.pairs):
            j = self.theirs.pairs[index]
            self.look_alikes[index] = found[j]
            their_ids[j] = ("current", j)  # so that not even a forced merge touches it
        added = [j for j in range(len(wanted)) if j not in self.mine.back]
        later = [j for j in range(len(found)) if j not in self.theirs.back]
        if added and later:
            for i, j in _added_by_both(base, wanted, found, added, later):
                if self._in_one_place(i, j):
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

    def _has_a_look_alike(self, index: int) -> bool:
        """Whether the target edits a child that seems to have another name by now, without evidence of it."""
        old, new = self.theirs.old[index], self.theirs.new[self.theirs.pairs[index]]
        edited = index in self.mine.pairs and self.mine.new[self.mine.pairs[index]].value not in (old.value, new.value)
        return edited and (old.key, own_name(old)) != (new.key, own_name(new)) and self.their_doubts.about(index)

    def replaced_by(self, identities: Iterable[Identity]) -> Iterator[Identity]:
        """The new children of the target that stand in the gaps of these children of the base."""
        staying = {each for each in identities if isinstance(each, int)}
        for gap in self.mine.gaps() if staying and self.ordered else ():
            gone, came = self.mine.unpaired(gap)
            if staying.intersection(gone):
                yield from (self.ids[1][j] for j in came if not self.versions[self.ids[1][j]].current)

    def added_beside(self, index: int) -> list[Node]:
        """What later work has added at the spot of a new child of the target, other than what it put back."""
        return self._added_since.get(self.spots[0][index], [])

    @cached_property
    def spots(self) -> tuple[list[Spot], list[Spot]]:
        return _spots(self.mine, self.mine.pairs), _spots(self.theirs, self.mine.pairs)

    @cached_property
    def _added_since(self) -> dict[Spot, list[Node]]:
        found: dict[Spot, list[Node]] = {}
        for index, identity in enumerate(self.ids[2]):
            if isinstance(identity, tuple) and identity[0] == "current":
                found.setdefault(self.spots[1][index], []).append(self.theirs.new[index])
        return found

    def _in_one_place(self, i: int, j: int) -> bool:
        """Whether a new child of the target stands where a new child of the current text does, if that matters."""
        mine, theirs = self.mine, self.theirs
        if is_comment(mine.new[i]):
            return mine.back.get(mine.new_below.get(i, -1)) == theirs.back.get(theirs.new_below.get(j, -1))
        node = mine.new[i]
        is_number = node.key is None and not (node.verbatim or node.string or node.frame)
        return not (is_statement(node) or is_number) or self.spots[0][i] == self.spots[1][j]


def _spots(match: Match, staying: Container[int]) -> list[Spot]:
    """For each child of the new version, the nearest entries of the base above it and below it that are to stay."""

    anchors = {j: i for j, i in match.back.items() if i in staying and not is_comment(match.new[j])}

    def nearest(order: range) -> list[int]:
        return list(accumulate(order, lambda last, j: anchors.get(j, last), initial=-1))[:-1]

    count = len(match.new)
    return list(zip(nearest(range(count)), reversed(nearest(range(count - 1, -1, -1))), strict=True))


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
