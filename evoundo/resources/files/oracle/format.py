"""What the checker needs to know of a format."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from evoundo.model.draw import Draw
from evoundo.resources.files.oracle.outline import OutlineNode, Unreadable
from evoundo.resources.files.oracle.values import ParsedValues


@dataclass(frozen=True, slots=True)
class Dialect:
    """How to find the members of a structured file, and to write new ones."""

    check: Callable[[str], object]  # raises ValueError for text that does not parse
    outline: Callable[[str], OutlineNode]
    pair: str  # a key and its value on a line of their own
    inline_pair: str  # ... and between braces
    dash: str = ""  # leads an item on a line of its own
    comment: str = "#"  # starts a comment
    takes_comments: Callable[[str, list[str]], bool] = lambda path, texts: True  # whether this one file does
    comment_at_end: bool = False  # one suits the end of any text, even if the two worlds have no container in common

    def accepts(self, text: str) -> bool:
        try:
            self.check(text)
        except (ValueError, RecursionError):
            return False
        return True

    def read(self, text: str) -> OutlineNode | None:
        try:
            return self.outline(text) if self.accepts(text) else None
        except (Unreadable, RecursionError):
            return None


@dataclass(frozen=True, slots=True, kw_only=True)
class FormatOracle:
    dialect: Dialect | None  # None: it drifts by line only
    values: (
        Callable[[str], ParsedValues] | None
    )  # raises ValueError. None: it is compared as text, and never reformatted.
    new_file: str  # a valid file, with `{}` for a name
    front_matter: re.Pattern[str] | None = None  # the dialect is of this part only, and the rest drifts by line
    comment_line: str = ""  # what drift by line must add, with `{}` for the words, where prose would be invalid
    # The texts as a program would save them, or as they are if it would drop their comments.
    resaved: Callable[[list[str], Draw], list[str]] = lambda texts, draw: texts
