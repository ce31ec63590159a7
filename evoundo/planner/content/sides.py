"""A text as lines, and how one side of a merge differs from the base."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

from evoundo.formats.text import BLANK, Outline, parents, split_lines
from evoundo.planner.content.align import Hunk, best_pairs, common, hunks, increasing, likeness

NUMBER = re.compile(r"(?m)^([ \t>]*+)(\d{1,9})(?=[.)] )")
ALIKE = 0.5  # two lines that share this much are versions of one line
_CACHED_SIZE = 256 << 10


class Lines:
    def __init__(self, text: str, outline: Outline) -> None:
        self.text = text
        self.outline = outline
        self.lines = split_lines(text)
        # An item stays the same item when its list is renumbered.
        unnumbered, self.numbered = NUMBER.subn(r"\g<1>0", text)
        self.keys = split_lines(unnumbered) if self.numbered else self.lines

    @cached_property
    def depths(self) -> list[int]:
        return self.outline(self.lines)

    @cached_property
    def parents(self) -> list[int]:
        return parents(self.depths)

    def depth_at(self, index: int) -> int:
        """The depth of the first line from here on that is not blank; zero at the end."""
        return next((depth for depth in self.depths[index : index + 50] if depth != BLANK), 0)


class Side:
    """`hunks` turn the base into `text`. A line that was only reworded has a hunk to itself, listed in `reworded`."""

    def __init__(self, base: Lines, text: Lines, name: str) -> None:
        self.base, self.text, self.name = base, text, name
        self.hunks: list[Hunk] = []
        self.reworded: set[Hunk] = set()
        found = hunks(common(base.keys, text.keys), len(base.keys), len(text.keys))
        for index, hunk in enumerate(found):
            if hunk.start < hunk.end and hunk.first < hunk.last:
                self.hunks += self._split(hunk)
            else:
                low = self.hunks[-1].end if self.hunks else 0
                high = found[index + 1].start if index + 1 < len(found) else len(base.keys)
                self.hunks.append(self._settled(hunk, low, high))

    def added(self, hunk: Hunk) -> Sequence[str]:
        return self.text.keys[hunk.first : hunk.last]

    def avoiding(self, own: Sequence[Hunk], others: Sequence[Hunk]) -> list[Hunk]:
        """A block added or removed between blank lines can take either of them along. Take the one not in dispute."""
        placed = list(own)
        if len(own) * len(others) > 100_000:
            return placed
        for index, hunk in enumerate(own):
            if (hunk.start == hunk.end or hunk.first == hunk.last) and any(map(hunk.overlaps, others)):
                low = placed[index - 1].end if index else 0
                high = own[index + 1].start if index + 1 < len(own) else len(self.base.keys)
                free = (h for h in self._slides(hunk, low, high, blank=True) if not any(map(h.overlaps, others)))
                placed[index] = next(free, hunk)
        return placed

    def origins(self, own: Sequence[Hunk]) -> list[object]:
        """For each line, the index of the base line that it is a version of, or else a name of its own."""
        found: list[object] = []
        at = 0
        for hunk in own:
            found += range(at, hunk.start)
            found += [hunk.start] if hunk in self.reworded else [(self.name, i) for i in range(hunk.first, hunk.last)]
            at = hunk.end
        return [*found, *range(at, len(self.base.keys))]

    def _split(self, hunk: Hunk) -> list[Hunk]:
        old, new = self.base.keys[hunk.start : hunk.end], self.added(hunk)
        pairs = increasing(best_pairs(range(len(old)), range(len(new)), lambda i, j: likeness(old[i], new[j], ALIKE)))
        reworded = [Hunk(i, i + 1, j, j + 1) for i, j in pairs]
        parts = [
            Hunk(hunk.start + start, hunk.start + end, hunk.first + first, hunk.first + last)
            for start, end, first, last in reworded + hunks(pairs, len(old), len(new))
        ]
        self.reworded.update(parts[: len(pairs)])
        return sorted(parts)

    def _settled(self, hunk: Hunk, low: int, high: int) -> Hunk:
        """Among equal ways to add or remove a block, the one that cuts the outline nearest to its top."""

        def cost(option: Hunk) -> tuple[int, int]:
            lines, start, end = (self.text, *option[2:]) if option.start == option.end else (self.base, *option[:2])
            return lines.depth_at(start) + lines.depth_at(end), -start

        options = list(self._slides(hunk, low, high, blank=False))
        return min([hunk, *options], key=cost) if options else hunk

    def _slides(self, hunk: Hunk, low: int, high: int, *, blank: bool) -> Iterator[Hunk]:
        keys, start, end = (self.text.keys, *hunk[2:]) if hunk.start == hunk.end else (self.base.keys, *hunk[:2])
        for by in range(1, min(hunk.start - low, 50) + 1):
            if keys[start - by] != keys[end - by] or (blank and keys[start - by].strip()):
                break
            yield hunk.moved(-by)
        for by in range(min(high - hunk.end, len(keys) - end, 50)):
            if keys[start + by] != keys[end + by] or (blank and keys[start + by].strip()):
                break
            yield hunk.moved(by + 1)


def side_of(base: str, text: str, outline: Outline, name: str) -> Side:
    """The verifier merges one change into many states, so recent sides are kept."""
    if len(base) + len(text) > _CACHED_SIZE:
        return Side(Lines(base, outline), Lines(text, outline), name)
    return _cached_side(base, text, outline, name)


_cached_lines = lru_cache(maxsize=32)(Lines)


@lru_cache(maxsize=16)
def _cached_side(base: str, text: str, outline: Outline, name: str) -> Side:
    return Side(_cached_lines(base, outline), _cached_lines(text, outline), name)
