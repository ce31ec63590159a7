"""Two edits to the same lines, merged word by word."""

from __future__ import annotations

import re
from collections.abc import Sequence

from evoundo.planner.content.align import SPACELESS, Hunk, common, hunks, regions, widened

# A version, a path, a URL or a dotted name is one token: half of each of two is neither.
_LETTER = rf"(?:[^\W{SPACELESS}]|[\u0300-\u036f\u0900-\u0dff\udc80-\udcff])"
_TOKEN = re.compile(rf"{_LETTER}+(?:(?:[-+./:@'’=?&%#~\\]++|(?<=\d),(?=\d)){_LETTER}+)*|[ \t]++|.", re.DOTALL)
_SEPARATORS = frozenset(",;.!?|\n，；。！？、")
_CHANCE = 2  # so few words between two changes of one side are more likely chance than something kept
_MOST_TOKENS = 200_000


def merge_words(base: str, target: str, current: str) -> str | None:
    """None if the two edits meet in one phrase."""
    if max(len(base), len(target), len(current)) > _MOST_TOKENS:
        return None
    old, mine, theirs = (_TOKEN.findall(text) for text in (base, target, current))
    result: list[str] = []
    at = 0
    previous: tuple[Hunk, Sequence[str] | None] | None = None
    for own, others in regions(_edits(old, mine), _edits(old, theirs)):
        side, hunk = (mine, widened(own, others)) if own else (theirs, widened(others, own))
        if own and others:
            later = widened(others, own)
            if mine[hunk.first : hunk.last] != theirs[later.first : later.last]:
                return None
        elif previous and (last := previous[1]) and last is not side and _meet(old, previous[0], last, hunk, side):
            return None
        result += [*old[at : hunk.start], *side[hunk.first : hunk.last]]
        at, previous = hunk.end, (hunk, None if own and others else side)
    merged = "".join([*result, *old[at:]])
    return merged if _balanced(base, target, current, merged) else None


def _edits(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    edits: list[Hunk] = []
    for hunk in hunks(common(old, new), len(old), len(new)):
        if edits and _is_chance(old[edits[-1].end : hunk.start]):
            edits[-1] = edits[-1]._replace(end=hunk.end, last=hunk.last)
        else:
            edits.append(hunk)
    return edits


def _is_chance(kept: Sequence[str]) -> bool:
    return sum(token[0].isalnum() for token in kept) < _CHANCE


def _meet(old: Sequence[str], left: Hunk, left_side: Sequence[str], right: Hunk, right_side: Sequence[str]) -> bool:
    """Whether no word and no punctuation parts two edits by different sides."""
    between = old[left.end : right.start]
    if any(token[0].isalnum() or token in _SEPARATORS for token in between):
        return False
    left_versions = old[left.start : left.end], left_side[left.first : left.last]
    right_versions = old[right.start : right.end], right_side[right.first : right.last]
    ends = all(_starts_apart(tokens[::-1]) for tokens in left_versions)
    return not ends and not all(_starts_apart(tokens) for tokens in right_versions)


def _starts_apart(tokens: Sequence[str]) -> bool:
    return next((token in _SEPARATORS for token in tokens if token.strip(" \t")), True)


def _balanced(base: str, target: str, current: str, merged: str) -> bool:
    """Whether the merge leaves no bracket or quote open that every version closes."""

    def open_marks(text: str) -> list[int]:
        brackets = [text.count(left) - text.count(right) for left, right in ("()", "[]", "{}")]
        return brackets + [text.count(mark) % 2 for mark in ('"', "`", "**")]

    return open_marks(merged) in (open_marks(text) for text in (base, target, current))
