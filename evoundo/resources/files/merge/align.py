"""What two sequences have in common: lines, words, or the values of a list."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import chain
from typing import NamedTuple, TypeVar

from evoundo.model.time_limit import check_time

T = TypeVar("T")
Pair = tuple[int, int]

# Comparing each item with each other one is quadratic, so past these sizes less is matched, which is always safe.
_THOROUGH = 40_000
_ROUGH = 4_000_000
SPACELESS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u2fdf\u3040-\u31ff\u3400-\u9fff\uf900-\ufaff"
_BREAK = re.compile(rf"[{SPACELESS}]{{2}}| +")
_SENTENCE = 5
TELLING = 3  # a text with fewer words may be equal to another by chance
_WORD = re.compile(rf"[{SPACELESS}]|[^\W_{SPACELESS}]+")
_ASCII_BREAKS = {code: chr(code) if chr(code).isalnum() else " " for code in range(128)}


class Hunk(NamedTuple):
    """`base[start:end]` became `side[first:last]`."""

    start: int
    end: int
    first: int
    last: int

    def overlaps(self, other: Hunk) -> bool:
        """Hunks that only touch do not overlap."""
        return self.start < other.end and other.start < self.end

    def moved(self, by: int) -> Hunk:
        return Hunk(self.start + by, self.end + by, self.first + by, self.last + by)


def pick(base: T, target: T, current: T) -> T:
    """The three-way choice for something that cannot conflict: later work wins."""
    return target if current == base else current


def common(one: Sequence[Hashable], other: Sequence[Hashable]) -> list[Pair]:
    """The indices of equal items, in order. Items that occur once on each side anchor the rest (patience diff)."""
    pairs: list[Pair] = []
    pending = [(Hunk(0, len(one), 0, len(other)), 0)]
    while pending:
        (start, end, first, last), depth = pending.pop()
        while start < end and first < last and one[start] == other[first]:
            pairs.append((start, first))
            start, first = start + 1, first + 1
        while start < end and first < last and one[end - 1] == other[last - 1]:
            end, last = end - 1, last - 1
            pairs.append((end, last))
        if start == end or first == last:
            continue
        left, right = one[start:end], other[first:last]
        size = len(left) * len(right)
        if depth < 16 and (anchors := _anchors(left, right)):
            pairs += [(start + i, first + j) for i, j in anchors]
            gaps = hunks(anchors, len(left), len(right))
            pending += [(Hunk(start + a, start + b, first + c, first + d), depth + 1) for a, b, c, d in gaps]
        elif size <= _ROUGH and not set(left).isdisjoint(right):
            for i, j, length in SequenceMatcher(None, left, right, size > _THOROUGH).get_matching_blocks():
                pairs += [(start + i + n, first + j + n) for n in range(length)]
    return sorted(pairs)


def hunks(pairs: Iterable[Pair], length: int, other_length: int) -> list[Hunk]:
    """What lies between the pairs."""
    found = []
    start = first = 0
    for end, last in (*pairs, (length, other_length)):
        if end > start or last > first:
            found.append(Hunk(start, end, first, last))
        start, first = end + 1, last + 1
    return found


def regions(mine: Sequence[Hunk], theirs: Sequence[Hunk]) -> Iterator[tuple[list[Hunk], list[Hunk]]]:
    """The hunks of two sides in the order of the base, with those that overlap or insert at one spot together."""
    ordered = sorted([(hunk[:2], 0, hunk) for hunk in mine] + [(hunk[:2], 1, hunk) for hunk in theirs])
    region: tuple[list[Hunk], list[Hunk]] = ([], [])
    span = (-1, -1)
    for (start, end), side, hunk in ordered:
        if start < span[1] or span == (start, end):
            span = (span[0], max(span[1], end))
        else:
            if region != ([], []):
                yield region
            region, span = ([], []), (start, end)
        region[side].append(hunk)
    if region != ([], []):
        yield region


def widened(own: Sequence[Hunk], others: Sequence[Hunk]) -> Hunk:
    """One side's hunks in a region, as one hunk over all of it."""
    start, end = min(hunk.start for hunk in (*own, *others)), max(hunk.end for hunk in (*own, *others))
    return Hunk(start, end, own[0].first - (own[0].start - start), own[-1].last + (end - own[-1].end))


def increasing(pairs: Sequence[Pair]) -> list[Pair]:
    """The longest run of pairs, given in order of their first index, whose second index rises too."""
    tops: list[int] = []
    ends: list[int] = []
    before: list[int] = []
    for index, (_, second) in enumerate(pairs):
        pile = bisect_left(tops, second)
        tops[pile : pile + 1], ends[pile : pile + 1] = [second], [index]
        before.append(ends[pile - 1] if pile else -1)
    run, index = [], ends[-1] if ends else -1
    while index >= 0:
        run.append(pairs[index])
        index = before[index]
    return run[::-1]


def best_pairs(one: Sequence[int], other: Sequence[int], score: Callable[[int, int], float]) -> list[Pair]:
    """Each index with its best partner that is still free, best first. A score of zero never pairs."""
    check_time()
    if len(one) * len(other) > _THOROUGH:
        candidates: Iterable[Pair] = zip(one, other, strict=False)
    else:
        candidates = ((i, j) for i in one for j in other)
    pairs: dict[int, int] = {}
    taken = set()
    for _, i, j in sorted((-points, i, j) for i, j in candidates if (points := score(i, j))):
        if i not in pairs and j not in taken:
            pairs[i] = j
            taken.add(j)
    return sorted(pairs.items())


def alike_pairs(one: Sequence[str], other: Sequence[str], least: float) -> list[Pair]:
    """Each text with the one most like it, among those whose likeness is at least `least`."""
    if not one or not other:
        return []
    left, right = [words(text) for text in one], [words(text) for text in other]

    def score(i: int, j: int) -> float:
        share = 2 * len(left[i] & right[j]) / (len(left[i]) + len(right[j]))
        return share if share >= least else 0.0

    return best_pairs(
        [i for i, found in enumerate(left) if found], [j for j, found in enumerate(right) if found], score
    )


class TextIndex:
    """Finds the texts that are like a given one, without comparing it with each of them."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._holders: dict[str, list[str]] = {}
        for text in dict.fromkeys(texts):
            for word in words(text):
                self._holders.setdefault(word, []).append(text)

    def like(self, text: str, least: float) -> list[str]:
        """Those whose likeness is at least `least`. Each must have one of the text's rarer words."""
        holders = sorted((self._holders.get(word, []) for word in words(text)), key=len)
        rarer = holders[: len(holders) - int(len(holders) * least / (2 - least)) + 1]
        return [other for other in dict.fromkeys(chain(*rarer)) if likeness(text, other) >= least]


def likeness(one: str, other: str) -> float:
    """The share of words that two texts have in common."""
    left, right = words(one), words(other)
    return 2 * len(left & right) / (len(left) + len(right)) if left and right else 0.0


def is_sentence(text: str) -> bool:
    """Whether a string is long enough for two edits to it to be independent."""
    return len(_BREAK.findall(text[:1000])) >= _SENTENCE


def words(text: str) -> frozenset[str]:
    return _words(text[:4000])


@lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    lower = text.lower()
    return frozenset(lower.translate(_ASCII_BREAKS).split() if lower.isascii() else _WORD.findall(lower))


def _anchors(one: Sequence[Hashable], other: Sequence[Hashable]) -> list[Pair]:
    left, right = Counter(one), Counter(other)
    places = {item: j for j, item in enumerate(other) if right[item] == 1 and left.get(item) == 1}
    return increasing([(i, places[item]) for i, item in enumerate(one) if item in places])
