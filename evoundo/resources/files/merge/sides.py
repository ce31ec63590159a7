"""A text as lines, and how one side of a merge differs from the base."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from evoundo.resources.files.formats.reader import BLANK, Outline
from evoundo.resources.files.formats.text.reader import parents, split_lines, unnumbered
from evoundo.resources.files.merge.align import Hunk, alike_pairs, common, hunks, increasing

_ALIKE = 0.5  # two lines that share this much are versions of one line
_FARTHEST_SLIDE = 50
_CACHED_SIZE = 256 << 10

# The index of the base line that a line is a version of; for a new line, its side's name and its index there.
Origin = int | tuple[str, int] | None


class KeyedLines:
    """`keys` are the lines without their list numbers."""

    def __init__(self, text: str, outline: Outline) -> None:
        self.text, self.outline = text, outline
        self.lines = split_lines(text)
        keyed = unnumbered(text)
        self.numbered = keyed != text
        self.keys = split_lines(keyed) if self.numbered else self.lines

    @cached_property
    def depths(self) -> list[int]:
        return self.outline(self.lines)

    @cached_property
    def parents(self) -> list[int]:
        return parents(self.depths)

    def depth_at(self, index: int) -> int:
        """The depth of the first line from here on that is not blank; zero at the end."""
        return next((depth for depth in self.depths[index : index + _FARTHEST_SLIDE] if depth != BLANK), 0)


@dataclass(frozen=True)
class Side:
    """`hunks` turn the base into `text`. A line that was only reworded has a hunk to itself, listed in `reworded`."""

    name: str
    base: KeyedLines
    text: KeyedLines
    hunks: Sequence[Hunk]
    reworded: frozenset[Hunk]

    def written(self, hunk: Hunk) -> Sequence[str]:
        return self.text.keys[hunk.first : hunk.last]

    def touching(self, hunk: Hunk) -> Sequence[Hunk]:
        """Its hunks that overlap or border on a stretch of the base."""
        first = bisect_left(self.hunks, hunk.start, key=lambda own: own.end)
        return self.hunks[first : bisect_right(self.hunks, hunk.end, key=lambda own: own.start)]

    @cached_property
    def all_keys(self) -> set[str]:
        return set(self.text.keys)

    @cached_property
    def origins(self) -> list[Origin]:
        found: list[Origin] = []
        at = 0
        for hunk in self.hunks:
            found += range(at, hunk.start)
            found += [hunk.start] if hunk in self.reworded else [(self.name, i) for i in range(hunk.first, hunk.last)]
            at = hunk.end
        return [*found, *range(at, len(self.base.keys))]

    @cached_property
    def renumbered(self) -> list[tuple[int, str]]:
        """The base lines that may have a new number, each with how it reads now."""
        pairs = zip(self.origins, self.text.lines, strict=True) if self.text.numbered else ()
        old = self.base.lines
        return [(index, line) for index, line in pairs if isinstance(index, int) and line != old[index]]

    @cached_property
    def new_lines(self) -> list[tuple[Hunk, int]]:
        """The lines that are neither blank nor a version of a base line, each with its hunk."""
        return [
            (hunk, index)
            for hunk in self.hunks
            if hunk not in self.reworded
            for index in range(hunk.first, hunk.last)
            if self.text.lines[index].strip()
        ]

    def avoiding(self, other: Side) -> Side:
        """A block added or removed between blank lines can take either of them along. Take the one not in dispute."""
        placed = list(self.hunks)
        for index, hunk in enumerate(placed):
            if options := list(_slides(self.base, self.text, placed, index, blank=True)):
                free = (option for option in (hunk, *options) if not any(map(option.overlaps, other.touching(option))))
                placed[index] = next(free, hunk)
        return self if placed == self.hunks else Side(self.name, self.base, self.text, placed, self.reworded)


def side_of(name: str, base: str, text: str, outline: Outline) -> Side:
    """The verifier merges one change into many states, so recent sides are kept."""
    if len(base) + len(text) > _CACHED_SIZE:
        return _side(name, KeyedLines(base, outline), KeyedLines(text, outline))
    return _cached_side(name, lines_of(base, outline), lines_of(text, outline))


def lines_of(text: str, outline: Outline) -> KeyedLines:
    return (KeyedLines if len(text) > _CACHED_SIZE else _cached_lines)(text, outline)


def _side(name: str, base: KeyedLines, text: KeyedLines) -> Side:
    found = hunks(common(base.keys, text.keys), len(base.keys), len(text.keys))
    parts: list[Hunk] = []
    reworded: list[Hunk] = []
    for index in range(len(found)):
        start, end, first, last = found[index] = _best_placed(base, text, found, index)
        pairs = increasing(alike_pairs(base.keys[start:end], text.keys[first:last], _ALIKE))
        reworded += [Hunk(start + i, start + i + 1, first + j, first + j + 1) for i, j in pairs]
        rest = hunks(pairs, end - start, last - first)
        parts += [Hunk(start + a, start + b, first + c, first + d) for a, b, c, d in rest]
    return Side(name, base, text, sorted(parts + reworded), frozenset(reworded))


_cached_lines = lru_cache(maxsize=32)(KeyedLines)
_cached_side = lru_cache(maxsize=16)(_side)


def _best_placed(base: KeyedLines, text: KeyedLines, found: Sequence[Hunk], index: int) -> Hunk:
    """Among equal ways to add or remove a block, the one that cuts the outline nearest to its top; then the lowest."""
    hunk = found[index]
    if not (options := list(_slides(base, text, found, index, blank=False))):
        return hunk
    if len(options) == len(list(_slides(base, text, found, index, blank=True))):
        return max(hunk, *options)

    def cost(option: Hunk) -> tuple[int, int]:
        lines, start, end = (text, *option[2:]) if option.start == option.end else (base, *option[:2])
        return lines.depth_at(start) + lines.depth_at(end), -start

    return min(hunk, *options, key=cost)


def _slides(base: KeyedLines, text: KeyedLines, found: Sequence[Hunk], index: int, *, blank: bool) -> Iterator[Hunk]:
    """The other places of a hunk that only adds or only removes. With `blank`, those that blank lines alone allow."""
    hunk = found[index]
    if hunk.start < hunk.end and hunk.first < hunk.last:
        return
    keys, start, end = (text.keys, *hunk[2:]) if hunk.start == hunk.end else (base.keys, *hunk[:2])
    above = hunk.start - (found[index - 1].end if index else 0)
    below = (found[index + 1].start if index + 1 < len(found) else len(base.keys)) - hunk.end
    for steps, shift in ((range(-1, -above - 1, -1), 0), (range(below), 1)):
        for by in steps[:_FARTHEST_SLIDE]:
            if keys[start + by] != keys[end + by] or (blank and keys[start + by].strip()):
                break
            yield hunk.moved(by + shift)
