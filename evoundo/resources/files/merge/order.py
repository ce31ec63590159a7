"""The order of a merged container's children."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from evoundo.resources.files.formats.node import COMMENT
from evoundo.resources.files.merge.align import common
from evoundo.resources.files.merge.conflict import Mode
from evoundo.resources.files.merge.siblings import Identity, Siblings

_MOST_COMPARED = 500

Order = Sequence[Identity]


def merged_order(base: Order, target: Order, current: Order, mode: Mode) -> tuple[list[Identity], bool]:
    """All the children of `target` and `current`, and whether the two moved them in ways that do not combine."""
    shared = set(base) & set(target) & set(current)
    old, mine, theirs = ([child for child in side if child in shared] for side in (base, target, current))
    later_order = interleaved(current, target, base, first=not mode.forward)
    if mine in (old, theirs):
        return later_order, False
    moved = _moved(old, mine)
    combined = interleaved([child for child in current if child not in moved], target, base, first=not mode.forward)
    if theirs == old or (moved.isdisjoint(_moved(old, theirs)) and _agrees(combined, old, mine, theirs)):
        return combined, False
    return interleaved(target, current, base, first=mode.forward) if mode.force else later_order, True


def with_comments(order: Order, siblings: Siblings) -> Order:
    """A comment that later work wrote right above an entry goes wherever the entry does."""
    above: dict[Identity, list[Identity]] = {}
    run: list[Identity] = []
    for identity, node in zip(siblings.ids[2], siblings.containers[2].children, strict=True):
        if node.space.count("\n") > 1:
            run = []
        base, target, _ = siblings.versions[identity]
        if node.group == COMMENT and not base and not target:
            run.append(identity)
        elif run:
            above |= {identity: run} if base and target else {}
            run = []
    attached = {comment for run in above.values() for comment in run}
    return [each for identity in order if identity not in attached for each in (*above.get(identity, ()), identity)]


def _moved(old: Order, new: Order) -> set[Identity]:
    return set(old) - {old[index] for index, _ in common(old, new)}


def _agrees(order: Order, old: Order, mine: Order, theirs: Order) -> bool:
    """Whether each two children stand as the side that swapped them wants, and as before if neither did."""
    rank, own, other = ({child: index for index, child in enumerate(side)} for side in (order, mine, theirs))
    return len(old) <= _MOST_COMPARED and all(
        (rank[a] > rank[b]) == (own[a] > own[b] or other[a] > other[b]) for i, a in enumerate(old) for b in old[i + 1 :]
    )


def interleaved(frame: Order, other: Order, base: Order, *, first: bool) -> list[Identity]:
    """`frame`, with each child that only `other` has behind its neighbour there. Where `frame` has new children at the
    same spot, `first` puts it before them."""
    framed, known = set(frame), {*base, *other}
    stand_ins = _stand_ins(base, set(other), framed)
    behind: dict[Identity | None, list[Identity]] = defaultdict(list)
    anchor: Identity | None = None
    for child in other:
        if child in framed:
            anchor = child
        else:
            behind[stand_ins.get(anchor, anchor)].append(child)
    order: list[Identity] = []
    waiting = behind[None]
    for child in frame:
        if first or child in known:
            order += waiting
            waiting = []
        order.append(child)
        waiting += behind.get(child, ())
    return order + waiting


def _stand_ins(
    base: Order, kept: Collection[Identity], framed: Collection[Identity]
) -> dict[Identity | None, Identity]:
    """For each child, the last of those right behind it that are about to go. What replaces them takes their place."""
    found: dict[Identity | None, Identity] = {}
    anchor: Identity | None = None
    for child in base:
        if child in framed and child in kept:
            anchor = child
        elif child in framed:
            found[anchor] = child
    return found
