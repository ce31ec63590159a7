"""Ways in which lines can merge without overlapping, and still be wrong."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from evoundo.resources.files.merge import conflict, numbering
from evoundo.resources.files.merge.align import TELLING, Hunk, alike_pairs, common, words
from evoundo.resources.files.merge.sides import KeyedLines, Origin, Side

_NEARLY_SAME = 0.7
_MOST_COMPARED = 1000
_RUNS_ON = re.compile(r".{40}[^\W\d_],?\s*$")  # a full line that stops in the middle of a sentence
_GOES_ON = re.compile(r"\s*[a-z]+[ ,.]")
_TABLE = re.compile(r"\n[ \t]*+\|.*(?:\n[ \t]*+\|.*)+")
_BORDER = re.compile(r"(?<!\\)\|")

LineConflict = tuple[Hunk, str]  # a hunk of the target, and the reason


def incompatible(wanted: Sequence[str], found: Sequence[str], above: str) -> bool:
    """Whether two inserts at one spot cannot both stay: they say nearly the same, or each ends a list with commas."""
    last = (lines[-1].rstrip().endswith(tuple("\"'}])")) for lines in (wanted, found))
    return (above.rstrip().endswith(",") and all(last)) or _any_nearly_same(wanted, found)


def reworded_elsewhere(hunk: Hunk, theirs: Side) -> bool:
    """For lines of the base that later work took out: whether it has written their like in another place."""
    fresh = [theirs.text.keys[index] for _, index in theirs.new_lines]
    return bool(alike_pairs(theirs.base.keys[hunk.start : hunk.end], fresh, 0.5))


def moves(mine: Side, theirs: Side) -> Iterator[LineConflict]:
    """A diff shows a moved line as removed and added, which would lose an edit to it or bring it back twice."""
    my_new, their_new = ([side.text.keys[index].strip() for _, index in side.new_lines] for side in (mine, theirs))
    agreed = set(my_new) & set(their_new)
    elsewhere = [line for line in my_new + their_new if line not in agreed]
    kept = {*mine.origins, *theirs.origins}
    for hunk in mine.hunks:
        gone = [mine.base.keys[index].strip() for index in range(hunk.start, hunk.end) if index not in kept]
        if gone and (any(map(words, set(gone).intersection(elsewhere))) or _any_nearly_same(gone, elsewhere)):
            yield hunk, conflict.LIVES_ON
    if agreed:
        yield from _doubles(mine, theirs)


def rewordings(mine: Side, theirs: Side) -> Iterator[LineConflict]:
    """What is to go is gone already, but for most of its lines later work has a new one that says much the same."""
    for hunk in mine.hunks:
        lost = []
        for later in filter(hunk.overlaps, theirs.touching(hunk)):
            staying = _long_words([*mine.written(hunk), *theirs.written(later)])
            lines = mine.base.keys[max(hunk.start, later.start) : min(hunk.end, later.end)]
            lost += [gone for line in lines if len(gone := _long_words([line]) - staying) > TELLING]
        if lost:
            fresh = (theirs.text.keys[index] for _, index in theirs.new_lines[:_MOST_COMPARED])
            gains = [_long_words([line]) for line in fresh if line not in mine.all_keys]
            found = [any(2 * len(gone & gain) >= len(gone) for gain in gains) for gone in lost[:_MOST_COMPARED]]
            if 2 * sum(found) >= len(found):
                yield hunk, conflict.LIVES_ON


def split_sentences(mine: Side, theirs: Side) -> Iterator[LineConflict]:
    """A later line that continues a sentence which is about to go."""
    inserts = {hunk.start: hunk for hunk in theirs.hunks if hunk.start == hunk.end}
    for hunk in mine.hunks:
        if hunk.start < hunk.end and hunk.first == hunk.last and (later := inserts.get(hunk.end)):
            last, following = mine.base.lines[hunk.end - 1], theirs.text.lines[later.first]
            if _RUNS_ON.search(last[-80:]) and _GOES_ON.match(following) and not _GOES_ON.match(last):
                yield hunk, conflict.ADDED_TO


def new_flaw(merged: str, *sources: str) -> str | None:
    """Why a text as a whole reads worse than each of those that it was merged from."""
    for count, reason in (
        (numbering.gaps, conflict.NUMBERING),
        (_ragged_rows, conflict.COLUMNS),
        (_repeats, conflict.TWO_ROWS),
    ):
        if (flaws := count(merged)) and all(flaws > count(source) for source in sources):
            return reason
    return None


def shuffled(*texts: str) -> bool:
    """For base, target, current and merged text: whether the merged one is further from a side than the other
    side's edit accounts for, or has parted a later line from both its neighbours."""
    base, target, current, merged = (text.split("\n") for text in texts)

    def distance(one: Sequence[str], other: Sequence[str]) -> int:
        return len(one) + len(other) - 2 * len(common(one, other))

    own, later = distance(base, target), distance(base, current)
    # A block that later work moved, or put back elsewhere, may rightly take the target's edit along.
    only_added = later == len(current) - len(base) and not (set(target) & set(current)) - set(base)
    return distance(target, merged) > later + (0 if only_added else 2 * own) or _parted(base, current, merged)


def _parted(base: Sequence[str], current: Sequence[str], merged: Sequence[str]) -> bool:
    now, result = (["", *filter(str.strip, lines), ""] for lines in (current, merged))
    old, kept, beside = {"", *base}, set(result), set(pairwise(result))
    return any(
        line not in old and line in kept and (above in kept or below in kept)
        for above, line, below in zip(now, now[1:], now[2:], strict=False)
        if (above, line) not in beside and (line, below) not in beside
    )


def misplaced(mine: Side, theirs: Side, merged: KeyedLines, origins: Sequence[Origin]) -> Iterator[LineConflict]:
    """A new line must not land under another heading, item or key, except along with its old neighbours."""
    if not mine.new_lines and not theirs.new_lines:
        return
    landed = dict(zip(origins, merged.parents, strict=True))
    for side in (theirs, mine):
        verdicts: dict[tuple[int, int], bool] = {}
        for hunk, index in side.new_lines:
            if (now := landed.get(side.origins[index])) is None:
                continue
            was = side.text.parents[index]
            if (was, now) not in verdicts:
                verdicts[was, now] = _belongs(side, was, merged, origins, now, landed)
            if verdicts[was, now]:
                continue
            if side is mine:
                yield hunk, conflict.DISPLACED
            else:
                parents = side.origins[was] if was >= 0 else None, origins[now] if now >= 0 else None
                causes = [own for own in mine.hunks if any(_holds(mine, own, parent) for parent in parents)]
                yield from ((own, conflict.ADDED_TO) for own in causes or mine.hunks)


def _belongs(
    side: Side, was: int, merged: KeyedLines, origins: Sequence[Origin], now: int, landed: dict[Origin, int]
) -> bool:
    """Whether what stood under line `was` of its side may stand under line `now` of the result."""
    if was < 0 or now < 0:
        same = was == now
    else:
        same = origins[now] in (side.origins[was], None) or merged.keys[now] == side.text.keys[was]
    neighbours = (origin for origin, parent in zip(side.origins, side.text.parents, strict=True) if parent == was)
    return same or any(
        isinstance(origin, int) and side.base.lines[origin].strip() and landed.get(origin) == now
        for origin in neighbours
    )


def _holds(side: Side, hunk: Hunk, origin: Origin) -> bool:
    if isinstance(origin, tuple):
        return origin[0] == side.name and hunk.first <= origin[1] < hunk.last
    return origin is not None and hunk.start <= origin < hunk.end


def _doubles(mine: Side, theirs: Side) -> Iterator[LineConflict]:
    """Lines that later work has put back at another spot."""
    put_back = {theirs.text.keys[index]: hunk for hunk, index in theirs.new_lines}
    wanted, found = Counter(mine.text.keys), Counter(theirs.text.keys)
    for hunk, index in mine.new_lines:
        line = mine.text.keys[index]
        other = put_back.get(line)
        if other and other[:2] != hunk[:2] and not other.overlaps(hunk) and wanted[line] == found[line] == 1:
            telling = len(words(line)) >= TELLING or line.startswith("#")
            if telling or (words(line) and all(own in put_back for own in mine.written(hunk) if own.strip())):
                yield hunk, conflict.RECREATED


def _ragged_rows(text: str) -> int:
    tables = ([len(_BORDER.findall(row)) for row in table.split("\n")[1:]] for table in _TABLE.findall("\n" + text))
    return sum(width != widths[0] for widths in tables for width in widths)


def _repeats(text: str) -> int:
    """The number of tables in which the first cell does not tell the rows apart."""
    tables = ([row.split("|")[1].strip() for row in table.split("\n")[1:]] for table in _TABLE.findall("\n" + text))
    return sum(len(set(cells)) < len(cells) for cells in tables)


def _long_words(lines: Sequence[str]) -> frozenset[str]:
    return frozenset(word for line in lines for word in words(line) if len(word) > 3 or not word.isascii())


def _any_nearly_same(one: Sequence[str], other: Sequence[str]) -> bool:
    return bool(alike_pairs([line for line in one if len(words(line)) >= TELLING], other, _NEARLY_SAME))
