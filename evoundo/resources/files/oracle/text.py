"""Any other text is equivalent when it has the same bytes, list numbering aside."""

from __future__ import annotations

import re
from collections.abc import Iterator

from evoundo.model import address
from evoundo.model.mismatch import Mismatch

_LIST_NUMBER = re.compile(r"(?m)^([ \t>]*)\d{1,9}(?=[.)][ \t])")


def unnumbered(text: str) -> str:
    return _LIST_NUMBER.sub(r"\g<1>1", text)


def lines_of(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def text_mismatches(path: str, expected: str, actual: str, *, exact: bool) -> Iterator[Mismatch]:
    """One for each line that differs if the lines pair off, else one from the first difference to the last."""
    wanted, found = lines_of(expected), lines_of(actual)
    left, right = (wanted, found) if exact else (lines_of(unnumbered(expected)), lines_of(unnumbered(actual)))
    differing = [line for line, (one, other) in enumerate(zip(left, right, strict=False)) if one != other]
    if len(left) == len(right):
        yield from (_mismatch(path, line, wanted[line], found[line]) for line in differing)
        return
    shorter = min(len(left), len(right))
    head = differing[0] if differing else shorter
    tail = next((back for back in range(shorter - head) if left[~back] != right[~back]), shorter - head)
    yield _mismatch(path, head, "".join(wanted[head : len(wanted) - tail]), "".join(found[head : len(found) - tail]))


def _mismatch(path: str, line: int, expected: str, actual: str) -> Mismatch:
    if expected.split() == actual.split():  # the difference would be invisible
        return Mismatch(address.join(path), repr(expected), repr(actual), line + 1)
    return Mismatch(address.join(path), expected.rstrip("\r\n") or None, actual.rstrip("\r\n") or None, line + 1)
