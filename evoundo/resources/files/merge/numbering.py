"""Numbered lists count on after a merge, as they did before it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby, pairwise

from evoundo.resources.files.formats.reader import Outline
from evoundo.resources.files.merge.align import Hunk
from evoundo.resources.files.merge.sides import KeyedLines, Origin, Side, side_of

_NUMBER = re.compile(r"([ \t>]*+)(\d{1,9})(?=[.)] )")
# Items, and headings such as "## Step 3", which other text may refer to and which are therefore never renumbered.
_COUNTED = re.compile(r"\n(?:([ \t]*+)(\d{1,9})[.)] |(#{1,6} \**+(?:[^\W\d]++ )?)(\d{1,3})(?!\w|\.\d))")

Lists = dict[Origin, list[int]]  # for each item, the numbers of its whole list


def renumbered(merged: KeyedLines, origins: Sequence[Origin], mine: Side, theirs: Side) -> str:
    """The merged text. A list is renumbered only where it counts worse than the lists that it came from."""
    if not merged.numbered or _counts(merged.text) in (_counts(theirs.text.text), _counts(mine.text.text)):
        return merged.text
    lines = list(merged.lines)
    sources = [_lists(side) for side in (mine, theirs)]
    for run in _runs(merged, origins, sources):
        numbers = [_number(lines[index]) for index in run]
        homes = [lists[origins[index]] for index in run for lists in sources if origins[index] in lists]
        starts = [home[0] for home in homes]
        allowed = max(map(_breaks, {id(home): home for home in homes}.values()), default=0)
        all_ones = len(run) > 1 and set(numbers) == {1} and not any(home[:2] == [1, 1] for home in homes)
        if homes and (_breaks(numbers) > allowed or numbers[0] not in starts or all_ones):
            for number, index in enumerate(run, numbers[0] if numbers[0] in starts else starts[0]):
                lines[index] = _with_number(lines[index], number)
    return "".join([line + "\n" for line in lines])


def counted_on(text: str, earlier: str, outline: Outline) -> str:
    """A text in which items came or went, with its lists numbered as well as they were."""
    if gaps(text) <= gaps(earlier):
        return text
    side, before = (side_of("target", earlier, each, outline) for each in (text, earlier))
    return renumbered(side.text, side.origins, before, before)


def numbered_like(lines: Sequence[str], models: Sequence[str]) -> list[str]:
    """Lines whose list numbers were set aside, with those of `models` in their place."""
    numbers = (number for number in map(_number, models) if number >= 0)
    return [_with_number(line, next(numbers, 1)) if _NUMBER.match(line) else line for line in lines]


def counting(side: Side) -> list[Hunk]:
    """The hunks that add or remove something numbered."""
    return [
        hunk
        for hunk in side.hunks
        if _counts("\n".join([*side.base.lines[hunk.start : hunk.end], *side.written(hunk)]))
    ]


def _counts(text: str) -> list[tuple[str, str, str, str]]:
    return _COUNTED.findall("\n" + text)


def gaps(text: str) -> int:
    """How often a number neither starts a count nor follows the last of its kind, or starts one in mid-list. A list
    that is all ones counts once."""
    last: dict[str, int] = {}
    found = 0
    for indent, item, heading, step in _counts(text):
        number = int(item or step)
        found += number not in (0, 1, last.get(heading or indent, 0) + 1)
        last[heading or indent] = number
    runs = groupby(map(_NUMBER.match, text.split("\n") if last else ()), key=lambda item: item and item[1])
    lists = ([int(item[2]) for item in run if item] for _, run in runs)
    return found + sum(_breaks(numbers) or numbers[:2] == [1, 1] for numbers in lists)


def _number(line: str) -> int:
    found = _NUMBER.match(line)
    return int(found[2]) if found else -1


def _with_number(line: str, number: int) -> str:
    return _NUMBER.sub(rf"\g<1>{number}", line, count=1)


def _breaks(numbers: Sequence[int]) -> int:
    """A list that is all ones has no breaks."""
    return sum(second != first + 1 for first, second in pairwise(numbers)) if set(numbers) != {1} else 0


def _items(text: KeyedLines) -> list[tuple[int, int, bool]]:
    """Each numbered line, the one before it under the same parent (or -1), and whether nothing stands between them."""
    found = []
    numbered: dict[int, int] = {}
    previous: dict[int, int] = {}
    for index, (line, parent) in enumerate(zip(text.lines, text.parents, strict=True)):
        if _NUMBER.match(line):
            found.append((index, numbered.get(parent, -1), parent in numbered and previous[parent] == numbered[parent]))
            numbered[parent] = index
        if line.strip():
            previous[parent] = index
    return found


def _lists(side: Side) -> Lists:
    lists: Lists = {}
    for index, last, adjacent in _items(side.text) if side.text.numbered else ():
        number = _number(side.text.lines[index])
        numbers = lists[side.origins[last]] if last >= 0 and (adjacent or number > 1) else []
        numbers.append(number)
        lists[side.origins[index]] = numbers
    return lists


def _runs(text: KeyedLines, origins: Sequence[Origin], sources: Sequence[Lists]) -> list[list[int]]:
    """The lists of the merged text. Items with other text between them are one list if they were before."""
    runs: list[list[int]] = []
    run_of: dict[int, list[int]] = {}
    for index, last, adjacent in _items(text):
        own, other = origins[index], origins[last]
        known = (lists[own] is lists[other] for lists in sources if own in lists and other in lists)
        if last >= 0 and (adjacent or next(known, _number(text.lines[index]) > 1)):
            run_of[index] = run_of[last]
        else:
            runs.append(run_of.setdefault(index, []))
        run_of[index].append(index)
    return runs
