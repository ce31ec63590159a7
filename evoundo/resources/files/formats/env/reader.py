"""`.env` files. They have many dialects, so nothing is refused: a line that is no setting stays as it is."""

from __future__ import annotations

import re

from evoundo.resources.files.formats.ini.reader import setting_at, spell, spell_entry
from evoundo.resources.files.formats.node import Node
from evoundo.resources.files.formats.reader import FormatReader
from evoundo.resources.files.formats.trivia import HASH

_VARIABLE = re.compile(
    r"""(?:export[ \t]++)?(?P<key>[\w.-]++)[ \t]*+=[ \t]*+"""
    r"""(?P<value>(?:"(?:[^"\\]++|\\[\s\S])*"|'[^']*+')?(?:[^\s]++|[ \t]++(?=[^\s#]))*)"""
)


def read(text: str) -> Node:
    entries: list[Node] = []
    at = 0
    while (at := HASH.skip(text, at)) < len(text):
        entries.append(setting_at(text, at, _VARIABLE))
        at = entries[-1].end
    return HASH.container(text, "map", entries, start=0, inside=0, end=len(text))


READER = FormatReader(read, spell, spell_entry, has_syntax=False, spaced=True)
