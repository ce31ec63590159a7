"""Merges a list, whose items have no names and may repeat.

What happened to a list can often be read in several ways. Each is tried, and the merge holds only if they agree.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, product
from math import prod
from typing import NamedTuple

from rapidfuzz.distance import LCSseq, Postfix, Prefix

Pairs = list[tuple[int, int]]  # the two indexes of each item that stayed

_MOST_CELLS = 400_000_000  # compared to align two lists. Beyond that, only their ends are aligned.
_MOST_STARTS = 1000
_LIKELY = 0.01  # the chance that items were pushed again, from which that reading counts
_TWIN = "has items that are alike, and the one that the change touched cannot be told from the others"
BOTH_MAY_COUNT = "was changed in the same way since, and both changes may count"


class ListEdit(NamedTuple):
    """By the index in the old list: what went, and what came in front of that index."""

    removed: set[int]
    added: dict[int, list[str]]


def readings(old: Sequence[str], new: Sequence[str]) -> list[Pairs]:
    """The ways in which most items stay. Pushes and pops, if they explain as much, go before edits in the middle."""
    letters = {item: chr(2 + number) for number, item in zip(range(0x10FFFE), set(old) & set(new), strict=False)}
    one, other = "".join(letters.get(item, "\0") for item in old), "".join(letters.get(item, "\1") for item in new)
    if not (kept := _longest_common(one, other)):
        return [[]]
    if starts := list(_runs(one, other, len(kept))):
        return [[(i + step, j + step) for step in range(len(kept))] for i, j in dict.fromkeys(starts[:3] + starts[-3:])]
    found = {
        tuple(zip(left, right, strict=True)): None
        for common in dict.fromkeys([kept, _longest_common(one[::-1], other[::-1])[::-1]])
        for left, right in product(_first_and_last(common, one), _first_and_last(common, other))
    }
    return list(map(list, found))


def _later_readings(old: list[str], new: list[str]) -> list[Pairs]:
    """Unless items only came or only went, some that seem to have stayed may have been popped and pushed again."""
    found = readings(old, new)
    best, size = found[0], min(len(old), len(new))
    if not best or (len(best) == size and best[-1] == (best[0][0] + size - 1, best[0][1] + size - 1)):
        return found
    forwards = [[(i, i - start) for i in range(start, len(old))] for start in _overlaps(old, new)]
    backwards = [[(j - start, j) for j in range(start, len(new))] for start in _overlaps(new, old)]
    # Most lists are queues, so that reading counts even if edits in the middle would keep more items.
    queues = forwards[:1] + backwards[:1]
    found += [] if any(one in found for one in queues) else queues
    head = [(at, at) for at in range(Prefix.similarity(old, new))]
    tail = [(len(old) - at, len(new) - at) for at in range(Postfix.similarity(old, new), 0, -1)]
    kept = Counter(old[i] for i, _ in best)
    seen, others = Counter(old + new) - kept, len(old) + len(new) - len(best) - 1

    def is_likely(pairs: Pairs) -> bool:
        """By how often the list repeats each item that would have come again."""
        again = kept - Counter(old[i] for i, _ in pairs)
        return prod(((seen[item] - 1) / others) ** count for item, count in again.items()) >= _LIKELY

    return found + [one for one in (*forwards, *backwards, head, tail, []) if one not in found and is_likely(one)]


def _overlaps(one: list[str], other: list[str]) -> Iterator[int]:
    """Where the longest ends of one start, with which the other starts."""
    starts = (at for at in range(max(0, len(one) - len(other)), len(one)) if one[at] == other[0])
    return islice((at for at in islice(starts, _MOST_STARTS) if one[at:] == other[: len(one) - at]), 3)


def _longest_common(one: str, other: str) -> str:
    one, other = one.replace("\0", ""), other.replace("\1", "")
    head = Prefix.similarity(one, other)
    tail = Postfix.similarity(one[head:], other[head:])
    left, right = one[head : len(one) - tail], other[head : len(other) - tail]
    blocks = LCSseq.editops(left, right).as_matching_blocks() if len(left) * len(right) <= _MOST_CELLS else []
    return one[:head] + "".join(left[block.a : block.a + block.size] for block in blocks) + one[len(one) - tail :]


def _runs(one: str, other: str, size: int) -> Iterator[tuple[int, int]]:
    """Where an unbroken run of that many items starts in both."""
    starts = [i for i in range(len(one) - size + 1) if "\0" not in (one[i], one[i + size - 1])]
    for i in starts if len(starts) * len(other) <= _MOST_CELLS else (starts[0], starts[-1]):
        run = one[i : i + size]
        yield from ((i, j) for j in (other.find(run), other.rfind(run)) if j >= 0)


def _first_and_last(common: str, whole: str) -> tuple[list[int], list[int]]:
    first, last = [-1], [len(whole)]
    for letter, from_the_end in zip(common, reversed(common), strict=True):
        first.append(whole.index(letter, first[-1] + 1))
        last.append(whole.rindex(from_the_end, 0, last[-1]))
    return first[1:], last[:0:-1]


def _edit(old: Sequence[str], new: Sequence[str], pairs: Pairs, *, pushes: bool) -> ListEdit:
    """With `pushes`, what came at an end lies beyond all old items, also those that went."""
    edit, i, j = ListEdit(set(), {}), 0, 0
    for next_i, next_j in (*pairs, (len(old), len(new))):
        edit.removed.update(range(i, next_i))
        if next_j > j:
            edit.added[len(old) if pushes and next_i == len(old) else i] = list(new[j:next_j])
        i, j = next_i + 1, next_j + 1
    return edit


def merged(base: list[str], target: list[str], current: list[str], *, forward: bool) -> tuple[list[str], str]:
    """The list with the edit from `base` to `target`, and the reason for a conflict. With one, it is forced."""
    if current == base:
        return target, ""
    if current == target and len(readings(base, target)[0]) < len(target):
        return target, BOTH_MAY_COUNT * forward
    # A list that is as before a push may have lost an older twin of the item, and not that itself.
    if current == target and forward:
        return target, ""
    results = [
        _joined(base, _edit(base, target, ours, pushes=False), _edit(base, current, theirs, pushes=True), forward)
        for ours, theirs in product(readings(base, target), _later_readings(base, current))
    ]
    reason = next((reason for _, reason in results if reason), "")
    return results[0][0], reason or _TWIN * any(items != results[0][0] for items, _ in results)


def _joined(base: list[str], ours: ListEdit, theirs: ListEdit, forward: bool) -> tuple[list[str], str]:
    later, reason = defaultdict(list, theirs.added), ""
    came = {item for items in later.values() for item in items}
    novel = came.difference(base)
    coming = {item for items in ours.added.values() for item in items}
    if any(base[index] in came or base[index] in coming for index in ours.removed & theirs.removed):
        reason = "has an item that the change touched, and that was moved or removed since"
    elif ours.removed - theirs.removed and _has_lost_its_bearings(base, ours, theirs):
        reason = _TWIN
    result: list[str] = []
    for index in range(len(base) + 1):
        mine, others = ours.added.get(index, []), later[index]
        # Where both add at one end, the later push lies further out.
        is_first = index > 0 if index in ours.removed else forward == (index == 0 and bool(base))
        if mine and index in ours.removed & theirs.removed:  # what it replaces is gone
            spot = next((at for at in (index, len(base)) if _is_replaced(base, theirs, index, at)), None)
            if spot is None or later[spot][: len(mine)] != mine:
                reason = "was changed again"
            if spot is not None and (len(later[spot]) <= len(mine) or later[spot][: len(mine)] == mine):
                later[spot] = later[spot][len(mine) :]
                others = later[index]
        elif mine and mine == (others[: len(mine)] if is_first else others[-len(mine) :]):
            mine, reason = [], reason or BOTH_MAY_COUNT * forward  # it is there already
        elif not novel.isdisjoint(mine):  # it may have been put back elsewhere
            reason = reason or _TWIN
        result += mine + others if is_first else others + mine
        if index < len(base) and index not in ours.removed and index not in theirs.removed:
            result.append(base[index])
    return result, reason


def _is_replaced(base: list[str], edit: ListEdit, index: int, spot: int) -> bool:
    return spot in edit.added and edit.removed.issuperset(range(index, spot))


def _has_lost_its_bearings(base: list[str], ours: ListEdit, theirs: ListEdit) -> bool:
    """A capped list may have dropped the change's items and gained others like them. An older item would tell."""
    if len(ours.removed | theirs.removed) < len(base):
        return False
    return (0 in theirs.removed and 0 in theirs.added) or (
        len(base) - 1 in theirs.removed and len(base) in theirs.added
    )
