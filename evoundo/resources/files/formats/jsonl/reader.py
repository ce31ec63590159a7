"""JSON Lines: a list with one JSON value on each line."""

from __future__ import annotations

import json
import re
from functools import lru_cache, partial

from evoundo.resources.files.formats.json.reader import TRIVIA, container, meaning_of, spell, spell_entry, too_deep
from evoundo.resources.files.formats.node import Malformed, Node, TooDeep
from evoundo.resources.files.formats.reader import FormatReader

_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_CACHED_LINE = 1000


def read(text: str) -> Node:
    records = []
    for index, line in enumerate(_LINE.finditer(text)):
        written, start = line[0], line.start()
        try:
            value, content = (_cached_record if len(written) <= _CACHED_LINE else _record)(written)
        except ValueError:
            raise Malformed.at(text, start, "this is not one JSON value") from None
        record = Node("", written, value, label=f"/{index}", start=start, string=content)
        records.append(record.deferred(partial(container, text, start, None)) if written[0] in "[{" else record)
    return TRIVIA.container(text, "list", records, start=0, inside=0, end=len(text))


def _record(line: str) -> tuple[str, str | None]:
    """What a line means, and the text that it stands for if it is a string."""
    if too_deep(line):
        raise TooDeep
    value = json.loads(line)
    return meaning_of(value), value if isinstance(value, str) else None


# Versions of one memory share nearly all their lines.
_cached_record = lru_cache(maxsize=1 << 15)(_record)

READER = FormatReader(read, spell, spell_entry, spaced=True, whole_records=lambda lines, start, end: (start, end))
