"""The children of three versions of one container, lined up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from evoundo.formats import Format
from evoundo.formats.node import COMMENT, Frame, Node
from evoundo.formats.text import ITEM
from evoundo.planner.content.align import best_pairs, likeness, pick, words
from evoundo.planner.content.clash import Mode
from evoundo.planner.content.identity import Match
from evoundo.planner.content.layout import Child, filled, reindented, style
from evoundo.planner.content.order import merged_order

Versions = tuple[Node | None, Node | None, Node | None]


class Siblings:
    """A child's identity is its index in the base, or else the side that added it and its index there."""

    def __init__(self, base: Sequence[Node], target: Sequence[Node], current: Sequence[Node]) -> None:
        self.mine, self.theirs = Match(base, target), Match(base, current)
        my_ids: list[object] = [self.mine.back.get(j, ("target", j)) for j in range(len(target))]
        their_ids: list[object] = [self.theirs.back.get(j, ("current", j)) for j in range(len(current))]
        added = [j for j in range(len(target)) if j not in self.mine.back]
        later = [j for j in range(len(current)) if j not in self.theirs.back]
        if added and later:
            for i, j in Match([target[j] for j in added], [current[j] for j in later], guess=False).pairs.items():
                their_ids[later[j]] = my_ids[added[i]]
        self.ids: tuple[list[object], ...] = list(range(len(base))), my_ids, their_ids
        old, mine, theirs = (
            dict(zip(*side, strict=True)) for side in zip(self.ids, (base, target, current), strict=True)
        )
        self.versions: dict[object, Versions] = {
            identity: (old.get(identity), mine.get(identity), theirs.get(identity)) for identity in old | mine | theirs
        }

    def order(self, mode: Mode) -> tuple[list[object], bool]:
        order, disputed = merged_order(*self.ids, forward=mode.forward, force=mode.force)
        return order, disputed

    def replaced(self, identity: object) -> bool:
        """Whether a base child that later work removed may have given way to another on either side."""
        return identity in self._replaced

    def extended(self, identity: object) -> bool:
        """Whether later work built on a child that is about to go, outside the child's own node."""
        return identity in self._extended

    def rivalled(self, identity: object) -> bool:
        """Whether later work added text that says nearly what this child of the target does."""
        return identity in self._rivalled

    @cached_property
    def _replaced(self) -> set[object]:
        found: set[object] = set()
        for match, ids in ((self.mine, self.ids[1]), (self.theirs, self.ids[2])):
            for gap in match.gaps():
                gone, fresh = match.unpaired(gap)
                # What both sides added is no rival: the old child has simply been put back.
                rivals = [match.new[j] for j in fresh if self.versions[ids[j]][1:].count(None)][:100]
                found.update(i for i in gone if any(_may_replace(match.old[i], rival) for rival in rivals))
        return found

    @cached_property
    def _extended(self) -> set[object]:
        ids = self.ids[2]
        going = {i: old for i, (old, mine, _) in self.versions.items() if old and not mine}
        tables = {node.key: identity for identity, node in going.items() if node.rank == 1 and not node.verbatim}
        found: set[object] = set()
        above: object = None
        wedged: list[Node] = []
        for identity in ids:
            old, mine, node = self.versions[identity]
            assert node
            if not old and not mine:
                wedged.append(node)
                parts = (node.key or node.group.removeprefix("/")).split("/")
                found.update(tables.get("/".join(parts[:n])) for n in range(1, len(parts)) if node.rank == 1)
                continue
            if above in going and identity in going and not all(map(_stands_alone, wedged and [*wedged, node])):
                found.update([above, identity])
            above, wedged = identity, []
        return found

    @cached_property
    def _rivalled(self) -> set[object]:
        added = [(i, mine) for i, (old, mine, theirs) in self.versions.items() if mine and not (old or theirs)]
        later = [theirs for old, mine, theirs in self.versions.values() if theirs and not (old or mine)]

        def score(i: int, j: int) -> float:
            one, other = added[i][1], later[j]
            prose = one.key is None and (one.verbatim or one.string) and len(words(one.value)) > 3
            return likeness(one.value, other.value, 0.8) if prose and one.group == other.group else 0.0

        return {added[i][0] for i, _ in best_pairs(range(len(added)), range(len(later)), score)}


def assemble(
    shell: Node,
    frame: Frame,
    containers: tuple[Node, Node, Node],
    siblings: Siblings,
    order: Sequence[object],
    merged: Mapping[object, Node],
    format: Format,
) -> Node:
    """`shell` with the merged children, each keeping the white space that it had in the versions written like it."""
    order = [identity for identity in order if identity in merged]
    if not shell.verbatim or frame.flow:
        order = _ranked(order, merged)
    own = style(shell)
    like = [container is shell or (style(container) or own) == own for container in containers]
    home = 2 if shell is containers[2] else 1
    children = []
    for position, identity in enumerate(order):
        versions = siblings.versions[identity]
        spaces = [
            reindented(node.space + "x", container.indent, shell.indent, scale=frame.flow)[:-1]
            if node and alike and (ids[0] == identity) == (position == 0)
            else None
            for node, container, alike, ids in zip(versions, containers, like, siblings.ids, strict=True)
        ]
        base, target, current = spaces
        space = pick(base, target, current) if None not in spaces else target if current is None else current
        if position == 0 and versions[2] and current is None or position == 0 and not versions[2]:
            space = space if not shell.children or spaces[1] is not None and home == 1 else None
        at_home = versions[home]
        children.append(Child(merged[identity], space, at_home.indent if at_home else None))
    return filled(shell, frame, children, format)


def _ranked(order: list[object], merged: Mapping[object, Node]) -> list[object]:
    """Keys before tables, and keywords after other arguments. A comment stays wherever it can."""
    ranks = [merged[identity].rank for identity in order if merged[identity].group != COMMENT]
    return order if ranks == sorted(ranks) else sorted(order, key=lambda identity: merged[identity].rank)


def _may_replace(old: Node, new: Node) -> bool:
    if old.group != new.group and not old.verbatim:
        return False
    if old.key is None or new.key is None or old.verbatim:
        return True
    return bool(
        old.value == new.value
        or likeness(old.key, new.key, 0.5)
        or (old.children and new.children and likeness(old.value, new.value, 0.5))
    )


def _stands_alone(node: Node) -> bool:
    """Whether it makes sense without its neighbours, as a key or a list item does and a line of a paragraph does not."""
    return (
        not node.verbatim or node.flow or node.key is not None or node.group in (ITEM, COMMENT, "Import", "ImportFrom")
    )
