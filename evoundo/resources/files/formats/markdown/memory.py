"""A memory whose entries are parted by a `§` on a line of its own, as Hermes writes it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from evoundo.resources.files.formats.markdown import reader as markdown
from evoundo.resources.files.formats.node import Frame, Node, meaning
from evoundo.resources.files.formats.text.reader import ITEM

_BETWEEN = "\n§\n"
_NAME = re.compile(r"(?:^|/)memories/(?:MEMORY|USER)\.md$")


def holds_entries(path: str, texts: Sequence[str]) -> bool:
    """Whether these versions of a file are such a memory. One with a single line shows it only by its name."""
    if not any(_BETWEEN in text for text in texts):
        short = all(text.count("\n") <= 1 and not text.isspace() for text in texts)
        return bool(_NAME.search(path)) and "" in texts and short
    return all(entry.strip() for text in texts if text for entry in f"\n{text}".split(_BETWEEN))


def read(text: str) -> Node:
    children = []
    start, line = 0, 1
    for index, entry in enumerate(text.removesuffix("\n").split(_BETWEEN) if text else ()):
        space = _BETWEEN if index else ""
        children.append(Node("", entry, entry, None, f"L{line}", ITEM, start, space, verbatim=True))
        start, line = start + len(entry + _BETWEEN), line + entry.count("\n") + 2
    frame = Frame("list", close="\n" if text else "", between=_BETWEEN)
    return Node("", text, meaning(frame, children), frame=frame, children=children)


READER = replace(markdown.READER, parse=read, prose=False)
