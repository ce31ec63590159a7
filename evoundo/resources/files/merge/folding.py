"""A large memory is mostly records that neither side touched. Each long run of them is merged as one short record."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple
from uuid import uuid4

from evoundo.resources.files.formats.reader import FormatReader
from evoundo.resources.files.merge.align import common

_SMALLEST = 64 << 10
_CONTEXT = 200  # lines left on each side of an edit, so that its neighbours can be told apart


class Folded(NamedTuple):
    texts: list[str]
    runs: dict[str, str]  # each stand-in, with the text that it stands for

    def unfold(self, text: str) -> str:
        return re.sub("|".join(self.runs), lambda found: self.runs[found[0]], text)


def fold(reader: FormatReader, texts: Sequence[str]) -> Folded | None:
    """The base, the target and the current text with their common runs folded; None if there is nothing to gain."""
    if not reader.whole_records or len(texts[0]) < _SMALLEST:
        return None
    versions = [text.split("\n") for text in texts]
    base, runs = versions[0], {}
    for start, end, shifts in reversed(list(_common_runs(*versions))):
        start, end = reader.whole_records(base, start, end)
        if start < end:
            text, name = "\n".join(base[start:end]), f'"{uuid4().hex}"'
            runs[name] = text.strip().removesuffix(",")
            line = text.replace(runs[name], name)
            for lines, shift in zip(versions, (0, *shifts), strict=True):
                lines[start + shift : end + shift] = [line]
    return Folded(["\n".join(lines) for lines in versions], runs) if runs and all(runs.values()) else None


def _common_runs(base: list[str], *sides: list[str]) -> Iterator[tuple[int, int, tuple[int, ...]]]:
    """Stretches of the base that are far from any edit, each with how far it has shifted on each side."""
    mine, theirs = (dict(common(base, side)) for side in sides)
    shifts = ((mine[i] - i, theirs[i] - i) if i in mine and i in theirs else () for i in range(len(base)))
    start = 0
    for shift, run in groupby(shifts):
        end = start + len(list(run))
        if shift and end - start > 3 * _CONTEXT:
            yield start + _CONTEXT, end - _CONTEXT, shift
        start = end
