"""The three-way merge of text: by lines, and by words where both sides edited the same lines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from evoundo.formats.text import Outline
from evoundo.planner.content import clash, numbering
from evoundo.planner.content.align import Hunk, likeness, regions, widened, words
from evoundo.planner.content.clash import Clash, Mode
from evoundo.planner.content.sides import NUMBER, Lines, Side, side_of
from evoundo.planner.content.words import merge_words

_NEARLY_SAME = 0.7
_TELLING = 3  # a line with fewer words may be equal to another by chance

Line = tuple[str, object]  # the text, and its origin


def merge_text(base: str, target: str, current: str, outline: Outline, mode: Mode) -> tuple[str, list[Clash]]:
    if current in (base, target) or base == target:
        return target if current == base else current, []
    end = "" if all(text.endswith("\n") or not text for text in (base, target, current)) else "\n"
    sides = side_of(base + end, target + end, outline, "target"), side_of(base + end, current + end, outline, "current")
    merge = _TextMerge(*sides, mode)
    text = merge.run()
    if not merge.clashes and numbering.gaps(text) > max(numbering.gaps(target), numbering.gaps(current)):
        merge.refuse(merge.own, clash.NUMBERING)
        text = text if mode.force else current + end
    return text.removesuffix(end), list(merge.clashes.values())


class _TextMerge:
    """Weaves the hunks of both sides into the base, then looks for what a weave cannot see."""

    def __init__(self, mine: Side, theirs: Side, mode: Mode) -> None:
        self.mine, self.theirs, self.mode, self.base = mine, theirs, mode, mine.base
        self.own = mine.avoiding(mine.hunks, theirs.hunks)
        self.others = theirs.avoiding(theirs.hunks, self.own)
        self.my_origins, self.their_origins = mine.origins(self.own), theirs.origins(self.others)
        self.clashes: dict[Hunk, Clash] = {}

    def run(self) -> str:
        self.check_moves()
        text, origins = self.weave()
        known = len(self.clashes)
        self.check_parents(text, origins)
        if len(self.clashes) > known and not self.mode.force:
            text, origins = self.weave()
        if not text.numbered:
            return text.text
        sources = (self.mine.text, self.my_origins), (self.theirs.text, self.their_origins)
        return "".join(line + "\n" for line in numbering.renumbered((text, origins), *sources))

    def weave(self) -> tuple[Lines, list[object]]:
        base = self.base.lines
        kept = list(base)
        for side, origins in ((self.mine, self.my_origins), (self.theirs, self.their_origins)):
            for line, origin in zip(side.text.lines, origins, strict=True) if side.text.numbered else ():
                if isinstance(origin, int) and line != base[origin]:
                    kept[origin] = line
        merged: list[Line] = []
        at = 0
        wanted = [hunk for hunk in self.own if self.mode.force or hunk not in self.clashes]
        for own, others in regions(wanted, self.others):
            hunk = widened(own, others) if own else widened(others, own)
            merged += zip(kept[at : hunk.start], range(at, hunk.start), strict=True)
            if own and others:
                merged += self.both(own, others)
            else:
                merged += self.lines(self.mine if own else self.theirs, hunk)
            at = hunk.end
        merged += zip(kept[at:], range(at, len(base)), strict=True)
        return Lines("".join([line + "\n" for line, _ in merged]), self.base.outline), [origin for _, origin in merged]

    def lines(self, side: Side, hunk: Hunk) -> list[Line]:
        origins = self.my_origins if side is self.mine else self.their_origins
        return list(zip(side.text.lines[hunk.first : hunk.last], origins[hunk.first : hunk.last], strict=True))

    def both(self, own: list[Hunk], others: list[Hunk]) -> list[Line]:
        """A region that both sides edited."""
        mine, theirs = widened(own, others), widened(others, own)
        my_lines, their_lines = self.lines(self.mine, mine), self.lines(self.theirs, theirs)
        wanted, found = self.mine.added(mine), self.theirs.added(theirs)
        if wanted == found or (any(map(str.strip, wanted)) and _joined(wanted) in _joined(found)):
            return their_lines
        if mine.start == mine.end:
            if not self.rivals(wanted, found, self.base.lines[mine.start - 1] if mine.start else ""):
                return my_lines + their_lines if self.comes_first(mine, theirs) else their_lines + my_lines
        elif all(hunk.first == hunk.last for hunk in own + others):
            survivors = {origin for _, origin in my_lines}
            return [line for line in their_lines if line[1] in survivors]
        elif (merged := self.by_words(mine, theirs)) is not None:
            origins = [origin for _, origin in their_lines] if len(merged) == len(their_lines) else [None] * len(merged)
            return list(zip(merged, origins, strict=True))
        reason = clash.RECREATED if mine.start == mine.end else clash.CHANGED if wanted else clash.EDITED
        now = self.theirs.text.lines[theirs.first : theirs.last]
        self.note(own[0], mine, reason if found else clash.REMOVED, now)
        return my_lines if self.mode.force else their_lines

    def by_words(self, mine: Hunk, theirs: Hunk) -> list[str] | None:
        versions = self.base.keys[mine.start : mine.end], self.mine.added(mine), self.theirs.added(theirs)
        old, wanted, found = map("\n".join, versions)
        if not (likeness(old, wanted, 0.4) and likeness(old, found, 0.4)):
            return None
        merged = merge_words(old, wanted, found)
        if merged is None:
            return None
        numbers = (found[2] for line in self.theirs.text.lines[theirs.first :] if (found := NUMBER.match(line)))
        return [numbering.with_number(ln, next(numbers, 1)) if NUMBER.match(ln) else ln for ln in merged.split("\n")]

    def rivals(self, wanted: Sequence[str], found: Sequence[str], above: str) -> bool:
        """Whether two inserts at one spot cannot both stay: they say nearly the same, or each ends a list of commas."""
        if above.rstrip().endswith(",") and all(
            lines[-1].rstrip().endswith(tuple("\"'}])")) for lines in (wanted, found)
        ):
            return True
        return any(_nearly_same(one, other) for one in wanted[:200] for other in found[:200])

    def comes_first(self, mine: Hunk, theirs: Hunk) -> bool:
        """Of two inserts at one spot, the deeper one continues what stands above it, so it goes first."""
        own, other = (
            (side.text.depth_at(hunk.first), bool(side.text.lines[hunk.first].strip()))
            for side, hunk in ((self.mine, mine), (self.theirs, theirs))
        )
        return own > other if own != other else not self.mode.forward

    def check_moves(self) -> None:
        """A diff shows a moved line as removed and added, which would lose an edit to it or bring it back twice."""
        my_new, their_new = self.new_lines(self.mine, self.own), self.new_lines(self.theirs, self.others)
        mine_kept, their_kept = set(self.my_origins), set(self.their_origins)
        put_back = {
            self.theirs.text.keys[hunk.first + i] for hunk in self.others for i in range(hunk.last - hunk.first)
        }
        for hunk in self.own:
            gone = [
                self.base.keys[i] for i in range(hunk.start, hunk.end) if i not in mine_kept and i not in their_kept
            ]
            same = any(
                other[:2] == hunk[:2] and self.theirs.added(other) == self.mine.added(hunk)
                for other in self.others
                if gone
            )
            if not same and any(_among(line, their_new) or _among(line, my_new) for line in gone[:200]):
                self.refuse([hunk], clash.LIVES_ON)
            restored = [line for line in self.mine.added(hunk) if line in put_back and words(line)]
            if restored and hunk not in self.mine.reworded and self.doubles(hunk, restored):
                self.refuse([hunk], clash.RECREATED)

    def new_lines(self, side: Side, own: Sequence[Hunk]) -> list[str]:
        return [line for hunk in own if hunk not in side.reworded for line in side.added(hunk) if words(line)]

    def doubles(self, hunk: Hunk, restored: Sequence[str]) -> bool:
        """Whether later work has put one of these lines back elsewhere."""
        if any(
            other[:2] == hunk[:2] or hunk.overlaps(other)
            for other in self.others
            if restored[0] in self.theirs.added(other)
        ):
            return False
        mine, theirs = Counter(self.mine.text.keys), Counter(self.theirs.text.keys)
        whole = len(restored) == sum(1 for line in self.mine.added(hunk) if words(line))
        return any(mine[line] == theirs[line] == 1 and (whole or len(words(line)) >= _TELLING) for line in restored)

    def check_parents(self, text: Lines, origins: list[object]) -> None:
        """A line that one side added must not land under another heading, item or key, except along with its old
        neighbours."""
        landed = {origin: origins[at] if at >= 0 else -1 for origin, at in zip(origins, text.parents, strict=True)}
        for side, own, side_origins in (
            (self.theirs, self.others, self.their_origins),
            (self.mine, self.own, self.my_origins),
        ):
            for hunk, index in _added(side, own):
                origin, at = side_origins[index], side.text.parents[index]
                was = side_origins[at] if at >= 0 else -1
                now = landed.get(origin, was)
                if now == was or now is None or _same_line(side.text, at, text, origins, now):
                    continue
                siblings = (o for o, parent in zip(side_origins, side.text.parents, strict=True) if parent == at)
                if any(isinstance(sibling, int) and landed.get(sibling) == now for sibling in siblings):
                    continue
                if side is self.mine:
                    self.refuse([hunk], clash.DISPLACED)
                else:
                    self.refuse([h for h in self.own if _holds(h, was) or _holds(h, now)] or self.own, clash.ADDED_TO)
                    break

    def refuse(self, own: Sequence[Hunk], reason: str) -> None:
        for hunk in own:
            near = [other for other in self.others if other.start <= hunk.end and hunk.start <= other.end]
            now = widened(near, [hunk]) if near else None
            lines = self.theirs.text.lines[now.first : now.last] if now else self.base.lines[hunk.start : hunk.end]
            self.note(hunk, hunk, reason, lines)

    def note(self, key: Hunk, hunk: Hunk, reason: str, now: Sequence[str]) -> None:
        versions = self.mine.text.lines[hunk.first : hunk.last], self.base.lines[hunk.start : hunk.end], now
        target, base, current = ("\n".join(lines).strip("\n") or None for lines in versions)
        lines, start = (self.base.lines, key.start) if key.start < key.end else (self.mine.text.lines, key.first)
        line = next((i for i in range(start, len(lines)) if lines[i].strip()), start)
        self.clashes.setdefault(key, Clash("", reason, target, base, current, line if key.start < key.end else ~line))


def _added(side: Side, own: Sequence[Hunk]) -> Iterator[tuple[Hunk, int]]:
    for hunk in own:
        if hunk not in side.reworded:
            yield from ((hunk, index) for index in range(hunk.first, hunk.last) if side.text.lines[index].strip())


def _same_line(side: Lines, index: int, merged: Lines, origins: list[object], origin: object) -> bool:
    """Whether both sides added the same parent."""
    return index >= 0 and isinstance(origin, tuple) and merged.keys[origins.index(origin)] == side.keys[index]


def _holds(hunk: Hunk, origin: object) -> bool:
    if isinstance(origin, tuple):
        return origin[0] == "target" and bool(hunk.first <= origin[1] < hunk.last)
    return isinstance(origin, int) and hunk.start <= origin < hunk.end


def _joined(lines: Sequence[str]) -> str:
    return "\n" + "\n".join(lines) + "\n"


def _nearly_same(one: str, other: str) -> bool:
    return len(words(one)) >= _TELLING and bool(likeness(one, other, _NEARLY_SAME))


def _among(line: str, lines: Sequence[str]) -> bool:
    return bool(words(line)) and any(
        line.strip() == other.strip() or _nearly_same(line, other) for other in lines[:500]
    )
