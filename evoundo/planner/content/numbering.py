"""Numbered lists count on after a merge, as they did before it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

from evoundo.planner.content.sides import NUMBER, Lines

# Items, and headings such as "## Step 3", which other text may refer to and which are therefore never renumbered.
_COUNTED = re.compile(r"(?m)^(?:([ \t]*+)(\d{1,9})[.)] |(#{1,6} \**+(?:[^\W\d]++ )?)(\d{1,3})(?!\w|\.\d))")

Version = tuple[Lines, Sequence[object]]  # a text, and the origin of each of its lines


def renumbered(merged: Version, *sources: Version) -> list[str]:
    """The merged lines. A list is renumbered only where it counts worse than the lists that it came from."""
    text, origins = merged
    lines = list(text.lines)
    lists = [_lists(*source) for source in sources]
    for run in _runs(text, origins, lists):
        numbers = [_number(lines[index]) for index in run]
        homes = [source[origins[index]] for index in run for source in lists if origins[index] in source]
        starts = [home[0] for home in homes]
        allowed = max((_breaks(home) for home in {id(home): home for home in homes}.values()), default=0)
        if homes and (_breaks(numbers) > allowed or numbers[0] not in starts):
            for number, index in enumerate(run, numbers[0] if numbers[0] in starts else starts[0]):
                lines[index] = with_number(lines[index], number)
    return lines


def with_number(line: str, number: int | str) -> str:
    return NUMBER.sub(rf"\g<1>{number}", line, count=1)


def gaps(text: str) -> int:
    """How often a number neither starts a count nor follows the last of its kind."""
    last: dict[str, int] = {}
    found = 0
    for indent, item, heading, step in _COUNTED.findall(text):
        number = int(item or step)
        found += number not in (0, 1, last.get(heading or indent, 0) + 1)
        last[heading or indent] = number
    return found


def _number(line: str) -> int:
    found = NUMBER.match(line)
    return int(found[2]) if found else -1


def _breaks(numbers: Sequence[int]) -> int:
    """A list that is all ones has no breaks."""
    return sum(second != first + 1 for first, second in pairwise(numbers)) if set(numbers) != {1} else 0


def _items(text: Lines) -> list[tuple[int, int, bool]]:
    """Each numbered line, the one before it under the same parent (or -1), and whether nothing stands between them."""
    found = []
    numbered: dict[int, int] = {}
    previous: dict[int, int] = {}
    for index, (line, parent) in enumerate(zip(text.lines, text.parents, strict=True)):
        if text.keys[index] is not line and NUMBER.match(line):
            found.append((index, numbered.get(parent, -1), parent in numbered and previous[parent] == numbered[parent]))
            numbered[parent] = index
        if line.strip():
            previous[parent] = index
    return found


def _lists(text: Lines, origins: Sequence[object]) -> dict[object, list[int]]:
    """For each item, the numbers of its whole list."""
    lists: dict[object, list[int]] = {}
    for index, last, adjacent in _items(text) if text.numbered else ():
        number = _number(text.lines[index])
        goes_on = last >= 0 and (adjacent or number > 1)
        lists[origins[index]] = lists[origins[last]] if goes_on else []
        lists[origins[index]].append(number)
    return lists


def _runs(text: Lines, origins: Sequence[object], lists: Sequence[dict[object, list[int]]]) -> list[list[int]]:
    runs: list[list[int]] = []
    run_of: dict[int, list[int]] = {}
    for index, last, adjacent in _items(text):
        own, other = origins[index], origins[last]
        together = next((s[own] is s[other] for s in lists if own in s and other in s), _number(text.lines[index]) > 1)
        if last >= 0 and (adjacent or together):
            run_of[index] = run_of[last]
        else:
            runs.append(run_of.setdefault(index, []))
        run_of[index].append(index)
    return runs
