"""The order of a merged container's children."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import TypeVar

from evoundo.planner.content.align import common

Id = TypeVar("Id", bound=Hashable)


def merged_order(
    base: Sequence[Id], target: Sequence[Id], current: Sequence[Id], *, forward: bool, force: bool
) -> tuple[list[Id], bool]:
    """All the children of `target` and `current`, and whether both moved the same ones."""
    shared = set(base) & set(target) & set(current)
    old, mine, theirs = ([child for child in side if child in shared] for side in (base, target, current))
    if mine in (old, theirs):
        return _woven(current, target, base, first=not forward), False
    if theirs == old:
        return _woven(target, current, base, first=forward), False
    moved = _moved(old, mine)
    order = _woven([child for child in current if child not in moved], target, base, first=not forward)
    rank = {child: index for index, child in enumerate(order)}
    if moved.isdisjoint(_moved(old, theirs)) and _agrees(rank, old, mine, theirs):
        return order, False
    return _woven(target, current, base, first=forward) if force else _woven(current, target, base, first=True), True


def _moved(old: Sequence[Id], new: Sequence[Id]) -> set[Id]:
    return set(old) - {old[index] for index, _ in common(old, new)}


def _agrees(rank: dict[Id, int], old: Sequence[Id], mine: Sequence[Id], theirs: Sequence[Id]) -> bool:
    """Whether each two children stand as the side that swapped them wants, and as before if neither did."""
    if len(old) > 500:
        return False
    own, other = ({child: index for index, child in enumerate(side)} for side in (mine, theirs))
    return all(
        (rank[a] > rank[b]) == (own[a] > own[b] or other[a] > other[b]) for i, a in enumerate(old) for b in old[i + 1 :]
    )


def _woven(frame: Sequence[Id], other: Sequence[Id], base: Sequence[Id], *, first: bool) -> list[Id]:
    """`frame`, with each child that only `other` has behind its neighbour there. Where `frame` has newcomers at the
    same spot, `first` puts it before them."""
    framed, known, kept = set(frame), set(base), set(other)
    behind: dict[Id | None, list[Id]] = defaultdict(list)
    stand_ins = _stand_ins(base, kept, framed)
    anchor: Id | None = None
    for child in other:
        if child in framed:
            anchor = child
        else:
            behind[stand_ins.get(anchor, anchor)].append(child)
    last = next((child for child in reversed(other) if child in framed), None)
    reordered = last is not None and [c for c in frame if c in kept][-1] != last
    end = (
        behind.pop(last, [])
        if reordered and [c for c in base if c in kept and c in framed][-1:] == [last] and first is False
        else []
    )
    order: list[Id] = []
    waiting = behind[None]
    for child in frame:
        if first or child in known or child in kept:
            order += waiting
            waiting = []
        order.append(child)
        waiting = waiting + behind.get(child, [])
    return order + waiting + end


def _stand_ins(base: Sequence[Id], kept: Collection[Id], framed: Collection[Id]) -> dict[Id | None, Id]:
    """For each child, the last of those right behind it that are about to go. What replaces them takes their place."""
    found: dict[Id | None, Id] = {}
    anchor: Id | None = None
    for child in base:
        if child in framed:
            if child in kept:
                anchor = child
            else:
                found[anchor] = child
    return found
