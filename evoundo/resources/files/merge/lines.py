"""The three-way merge of text: by lines, and by words where both sides edited the same lines."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, takewhile

from evoundo.resources.files.formats.reader import Outline
from evoundo.resources.files.merge import conflict, line_conflicts, numbering
from evoundo.resources.files.merge.align import Hunk, pick, regions, widened, words
from evoundo.resources.files.merge.conflict import Mode, PlaceConflict
from evoundo.resources.files.merge.sides import KeyedLines, Origin, Side, lines_of, side_of
from evoundo.resources.files.merge.words import merge_words

Line = tuple[str, Origin]
_ITEM = re.compile(r"\s*+(?:[-*+]|\d+[.)]) ")


def merge_text(base: str, target: str, current: str, outline: Outline, mode: Mode) -> tuple[str, list[PlaceConflict]]:
    if current in (base, target) or base == target:
        return pick(base, target, current), []
    end = "" if all(text.endswith("\n") or not text for text in (base, target, current)) else "\n"
    mine = side_of("target", base + end, target + end, outline)
    theirs = side_of("current", base + end, current + end, outline)
    mine = mine.avoiding(theirs)
    merge = _LineMerge(mine, theirs.avoiding(mine), replace(mode, restoring=frozenset()))
    text = merge.run()
    if mode.restoring and any(map(mode.restores, merge.conflicts.values())):
        text = merge.again(mode)
    return text.removesuffix(end), list(merge.conflicts.values())


class _LineMerge:
    """Makes the edits of both sides to the base, then looks for conflicts between hunks that do not overlap."""

    def __init__(self, mine: Side, theirs: Side, mode: Mode) -> None:
        self.mine, self.theirs, self.mode, self.base = mine, theirs, mode, mine.base
        self.conflicts: dict[Hunk, PlaceConflict] = {}
        self.refused: set[Hunk] = set()
        self.times: Counter[Hashable] = Counter()  # of conflicts that read the same

    def run(self) -> str:
        mine, theirs = self.mine, self.theirs
        self.refuse(
            [
                *line_conflicts.moves(mine, theirs),
                *line_conflicts.rewordings(mine, theirs),
                *line_conflicts.split_sentences(mine, theirs),
            ]
        )
        merged, origins = self.combined()
        if self.conflicts and self.mode.gives_up:
            return merged.text
        if self.refuse(line_conflicts.misplaced(mine, theirs, merged, origins)) and not self.mode.force:
            merged, origins = self.combined()
        text = numbering.renumbered(merged, origins, mine, theirs)
        if not self.conflicts and (reason := line_conflicts.new_flaw(text, mine.text.text, theirs.text.text)):
            suspects = numbering.counting(mine) if reason == conflict.NUMBERING else None
            self.refuse((hunk, reason) for hunk in suspects or mine.hunks)
            return text if self.mode.force else numbering.renumbered(*self.combined(), mine, theirs)
        return text

    def again(self, mode: Mode) -> str:
        """With some of the conflicts restored. They stay what they were, though a restored line may clear another."""
        self.mode = mode
        return numbering.renumbered(*self.combined(), self.mine, self.theirs)

    def combined(self) -> tuple[KeyedLines, list[Origin]]:
        kept = list(self.base.lines)
        for side in (self.mine, self.theirs):
            for index, line in side.renumbered:
                kept[index] = line
        merged: list[Line] = []
        at = 0
        wanted = [hunk for hunk in self.mine.hunks if hunk not in self.refused or self.restores(hunk)]
        wanted = [hunk for hunk in wanted if not self.closes_up(hunk, self.theirs.hunks)]
        later = [hunk for hunk in self.theirs.hunks if not self.closes_up(hunk, wanted)]
        for own, others in regions(wanted, later):
            side, hunk = (self.mine, widened(own, others)) if own else (self.theirs, widened(others, own))
            merged += zip(kept[at : hunk.start], range(at, hunk.start), strict=True)
            merged += self.contested(own, others) if own and others else _lines(side, hunk)
            at = hunk.end
        merged += zip(kept[at:], range(at, len(kept)), strict=True)
        if self.conflicts and self.mode.gives_up:
            return self.theirs.text, self.theirs.origins
        text = "".join([line + "\n" for line, _ in merged])
        return lines_of(text, self.base.outline), [origin for _, origin in merged]

    def closes_up(self, hunk: Hunk, others: Sequence[Hunk]) -> bool:
        """Whether a hunk only removes blank lines, and the other side removes the rest of them. Each meant to keep
        some."""
        lines = self.base.lines
        if hunk.first < hunk.last or any(map(str.strip, lines[hunk.start : hunk.end])):
            return False
        start = next((i + 1 for i in range(hunk.start - 1, -1, -1) if lines[i].strip()), 0)
        end = next((i for i in range(hunk.end, len(lines)) if lines[i].strip()), len(lines))
        near = others[bisect_left(others, start, key=lambda other: other.end) :]
        near = list(takewhile(lambda other: other.start < end, near))
        taken = sum(min(other.end, end) - max(other.start, start) for other in near)
        return 0 < taken == end - start - (hunk.end - hunk.start) and not any(map(hunk.overlaps, near))

    def contested(self, own: list[Hunk], others: list[Hunk]) -> list[Line]:
        """A region that both sides edited."""
        mine, theirs = widened(own, others), widened(others, own)
        my_lines, their_lines = _lines(self.mine, mine), _lines(self.theirs, theirs)
        wanted, found = self.mine.written(mine), self.theirs.written(theirs)
        if wanted == found or (len(own) == 1 and own[0] == mine and _contains(found, wanted)):
            return their_lines
        if mine.start == mine.end:
            if not line_conflicts.incompatible(wanted, found, self.base.lines[mine.start - 1] if mine.start else ""):
                return my_lines + their_lines if self.comes_first(mine, theirs) else their_lines + my_lines
        elif all(hunk.first == hunk.last for hunk in own + others):
            survivors = {origin for _, origin in my_lines}
            return [line for line in their_lines if line[1] in survivors]
        elif not wanted and _only_respaced(self.base.keys[mine.start : mine.end], found):
            return []
        elif (merged := self.by_words(mine, theirs)) is not None:
            return merged
        reason = conflict.RECREATED if mine.start == mine.end else conflict.CHANGED if wanted else conflict.EDITED
        if not found:
            reason = conflict.LIVES_ON if line_conflicts.reworded_elsewhere(mine, self.theirs) else conflict.REMOVED
        if found and len(own) == 1 and (heir := self.rewritten_items(own[0], mine, theirs)):
            self.note(own, own[0], heir, reason)
            above, below = their_lines[: heir.first - theirs.first], their_lines[heir.last - theirs.first :]
            return above + _lines(self.mine, own[0]) + below if self.restores(own[0]) else their_lines
        self.note(own, mine, theirs, reason)
        return my_lines if self.restores(own[0]) else their_lines

    def rewritten_items(self, own: Hunk, mine: Hunk, theirs: Hunk) -> Hunk | None:
        """What later work made of the hunk's list items, told by their words from the items that it wrote beside."""
        base, lines = self.base.lines, self.theirs.text.lines
        if own.start == own.end or (own.first < own.last and own != mine) or not _ITEM.match(base[own.start]):
            return None
        starts = [at for at in range(theirs.first, theirs.last) if lines[at][:1] != " " or _ITEM.match(lines[at])]
        going, staying = words(" ".join(base[own.start : own.end])), words(" ".join(self.mine.written(mine)))
        if own == mine:  # no neighbour was rewritten, so the other items are new
            going, staying = going | staying, frozenset()
        items = {span: words(" ".join(lines[slice(*span)])) for span in pairwise([*starts, theirs.last])}
        heirs = [span for span, said in items.items() if len(said & going - staying) > 2 * len(said & staying - going)]
        if own == mine and not all(_ITEM.match(lines[start]) for start, end in items if (start, end) not in heirs):
            return None
        is_one_run = heirs and all(one[1] == other[0] for one, other in pairwise(heirs))
        return Hunk(own.start, own.end, heirs[0][0], heirs[-1][1]) if is_one_run else None

    def restores(self, hunk: Hunk) -> bool:
        return self.mode.restores(self.conflicts[self.joined[hunk][0][0] if hunk in self.joined else hunk])

    @cached_property
    def joined(self) -> dict[Hunk, tuple[list[Hunk], list[Hunk]]]:
        """The hunks that later work has rewritten across, each with its region. They stay or go as one conflict."""
        found = regions(self.mine.hunks, self.theirs.hunks)
        return {hunk: (own, others) for own, others in found if len(own) > 1 and others for hunk in own}

    def by_words(self, mine: Hunk, theirs: Hunk) -> list[Line] | None:
        versions = self.base.keys[mine.start : mine.end], self.mine.written(mine), self.theirs.written(theirs)
        if (merged := merge_words(*map("\n".join, versions), identified=self.mode.identified)) is None:
            return None
        later = _lines(self.theirs, theirs)
        lines = numbering.numbered_like(merged.split("\n"), [line for line, _ in later])
        origins = [origin for _, origin in later] if len(lines) == len(later) else [None] * len(lines)
        return list(zip(lines, origins, strict=True))

    def comes_first(self, mine: Hunk, theirs: Hunk) -> bool:
        """Of two inserts at one spot, the deeper one continues what stands above it, so it goes first. But one that
        is part of a longer edit stays with the rest of it."""
        for hunk in self.mine.touching(mine):
            if hunk != mine:
                return hunk < mine
        own, other = (
            (side.text.depth_at(hunk.first), bool(side.text.lines[hunk.first].strip()))
            for side, hunk in ((self.mine, mine), (self.theirs, theirs))
        )
        return own > other if own != other else not self.mode.forward

    def refuse(self, found: Iterable[line_conflicts.LineConflict]) -> bool:
        """Records the conflicts, and says whether there were any."""
        fresh = {hunk: reason for hunk, reason in found if hunk not in self.refused}
        for hunk, reason in fresh.items():
            near = self.theirs.touching(hunk)
            self.note([hunk], hunk, widened(near, [hunk]) if near else None, reason)
        self.refused.update(fresh)
        return bool(fresh)

    def note(self, own: Sequence[Hunk], mine: Hunk, theirs: Hunk | None, reason: str) -> None:
        start, end, first, last = own[0]
        lines = [i for i in range(start, end) if self.base.lines[i].strip()]
        lines += [~i for i in range(first, last) if self.mine.text.lines[i].strip()]
        firm = (
            not lines
            or reason in (conflict.NUMBERING, conflict.COLUMNS, conflict.TWO_ROWS, conflict.ADDED_TO)
            or not all(map(self.only_moved, own))
        )
        if own[0] in self.joined:
            own, others = self.joined[own[0]]
            mine, theirs = widened(own, others), widened(others, own)
        if known := self.conflicts.get(own[0]):
            self.conflicts[own[0]] = known._replace(firm=known.firm or firm)
            return
        old = self.base.lines[mine.start : mine.end]
        now = self.theirs.text.lines[theirs.first : theirs.last] if theirs else old
        versions = self.mine.text.lines[mine.first : mine.last], old, now
        target, base, current = ("\n".join(text).strip("\n") or None for text in versions)
        # A string is merged twice, as its value and as it is written, so its indentation and lines are left out.
        said = tuple(" ".join((text or "").split()) for text in (target, base))
        self.times[said] += 1
        key = self.mode.inside, said, self.times[said]
        self.conflicts[own[0]] = PlaceConflict(
            "", reason, target, base, current, firm, lines[0] if lines else start, key
        )

    def only_moved(self, hunk: Hunk) -> bool:
        """Whether later work still has the lines of a hunk, or the neighbours of an insert, somewhere."""
        start, end = (hunk.start, hunk.end) if hunk.start < hunk.end else (max(hunk.start - 1, 0), hunk.end + 1)
        return all(line in self.theirs.all_keys for line in self.base.keys[start:end] if line.strip())


def _lines(side: Side, hunk: Hunk) -> list[Line]:
    return list(zip(side.text.lines[hunk.first : hunk.last], side.origins[hunk.first : hunk.last], strict=True))


def _only_respaced(old: Sequence[str], new: Sequence[str]) -> bool:
    """Whether lines were only padded, trimmed or wrapped anew, as a formatter does. Indentation has a meaning."""
    one, other = "\n".join(old), "\n".join(new)
    return one.split() == other.split() and len(one) - len(one.lstrip()) == len(other) - len(other.lstrip())


def _contains(found: Sequence[str], wanted: Sequence[str]) -> bool:
    """Whether later work has put these lines back, and added others around them."""
    outer, inner = ("\n" + "\n".join(lines) + "\n" for lines in (found, wanted))
    return any(map(str.isalnum, inner)) and inner in outer
