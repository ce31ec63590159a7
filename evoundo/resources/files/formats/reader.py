"""What the merger needs to know of a format."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from evoundo.resources.files.formats.node import Frame, Malformed, Node

_CACHED_SIZE = 256 << 10
_CLOSER = re.compile(
    r"[\])}]|</|(?:fi|done|esac|end)\s*(?:$|[;)|<>&#])|(?:else|elif|except|finally)\b.*(?::|then)\s*$|else\s*$"
)

# The depth of each line. A blank line belongs to nothing, and has BLANK.
Outline = Callable[[Sequence[str]], list[int]]
BLANK = 1 << 30


def by_indent(lines: Sequence[str]) -> list[int]:
    """A line that closes a block, such as `}` or `done`, belongs to the line that opened it."""
    return [
        2 * (len(line) - len(rest)) + bool(_CLOSER.match(rest)) if (rest := line.lstrip()) else BLANK for line in lines
    ]


@dataclass(frozen=True, slots=True)
class FormatReader:
    parse: Callable[[str], Node]  # raises Malformed. The text is empty or ends in a line feed.
    spell: Callable[[Node], str]  # a body that means what the node does
    spell_entry: Callable[[Node, Frame], str]  # the same with its head, for a container in another style than its own
    has_syntax: bool = True  # False if `parse` refuses nothing
    outline: Outline = by_indent  # for merging its lines
    prose: bool = False  # lines say more than its tree does, so they are merged first
    spaced: bool = False  # its blank lines count as content, and a merge of lines keeps them best
    # For a path, an earlier text and one that parses: why a program that read the first may refuse the second.
    dialect_error: Callable[[str, str, str], str | None] | None = None
    # Why `parse` refuses a text without looking at it. Such a text may well be valid.
    why_unread: Callable[[str], str | None] = lambda text: None
    # The base, the target and the current text of a merge, in a dialect that the result may have.
    in_one_dialect: Callable[[Sequence[str]], Sequence[str]] = list
    # The part of a stretch of lines that is whole records, for which one JSON string can stand during a merge.
    whole_records: Callable[[list[str], int, int], tuple[int, int]] | None = None

    def read(self, text: str) -> Node:
        """Raises Malformed."""
        if len(text) <= _CACHED_SIZE:
            return _cached(self.parse, text)
        if not (faults := _faults_of(self.parse, text)):
            try:
                return self.parse(text)
            except Malformed as error:
                faults.append(error)
        raise faults[0].with_traceback(None)


@lru_cache(maxsize=4)
def _faults_of(parse: Callable[[str], Node], text: str) -> list[Malformed]:
    """The tree of a large text is too dear to keep. But one that breaks at its end takes as long to read."""
    return []


@lru_cache(maxsize=48)
def _cached(parse: Callable[[str], Node], text: str) -> Node:
    return parse(text)
