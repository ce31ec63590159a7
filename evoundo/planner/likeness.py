"""Whether two texts are one file at two times, or only look alike."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from evoundo.model.state import Inode
from evoundo.planner.inodes import text_of

TELLING_WORDS = 8  # so many in a row are in no other file by chance
_LARGEST = 1 << 20
_WORD = re.compile(r"[\u2e80-\u9fff]|[^\W\u2e80-\u9fff]+")
_TITLE = re.compile(r"""#\s|["']?(name|title|id|description)["']?\s*[:=]""")
_KEPT = 0.6  # git follows a rename from 0.5, but a person reviews what git does
_SHARED = 0.5  # of the two files together, so that a short file is not found in every long one
_LINES_FOR_A_REWRITE = 20  # a file that keeps so many for each one that was rewritten is too long for a template


@dataclass(frozen=True)
class Text:
    """The lines of a file that hold a word."""

    lines: frozenset[str]

    @classmethod
    def of(cls, inode: Inode | None) -> Text:
        return cls(lines_of(inode))

    def __sub__(self, other: Text) -> Text:
        return Text(self.lines - other.lines)

    def stems_from(self, other: Text) -> bool:
        """Whether most of this text is in the other, however much more that has."""
        return 2 * weight(self.lines & other.lines) > weight(self.lines)

    def became(self, other: Text, *, same_title: bool = False) -> bool:
        """Most of each is in the other. Under a new title, which a template's twin has too, all the rest must be."""
        if not self.is_kept_in(other):
            return False
        lost = self.lines - other.lines
        titles = set(filter(_TITLE.match, lost))
        return not (titles and (same_title or titles != lost)) and not self.is_filled_in_anew(other)

    def is_kept_in(self, other: Text) -> bool:
        least = max(1, _KEPT * self._weight, _SHARED * (self._weight + other._weight) / 2)
        return min(self._weight, other._weight) >= least and weight(self.lines & other.lines) >= least

    @cached_property
    def _weight(self) -> int:
        return weight(self.lines)

    def is_filled_in_anew(self, other: Text) -> bool:
        """Whether several lines gave way to others, as between two files from one template. A new name may."""
        lost, gained = self.lines - other.lines, other.lines - self.lines
        rewritten = min(len(lost), len(gained))
        is_long = len(self.lines & other.lines) >= _LINES_FOR_A_REWRITE * rewritten
        return rewritten > 1 and not is_long and not _is_one_new_name(lost, gained)


def _is_one_new_name(lost: Set[str], gained: Set[str]) -> bool:
    """Whether these lines are all titles, and one word has gone from every one of them."""
    words = [set(_WORD.findall(line.lower())) for line in lost]
    return all(map(_TITLE.match, lost)) and bool(
        set.intersection(*words) - set(_WORD.findall(" ".join(gained).lower()))
    )


def prose_of(inode: Inode | None) -> str:
    return text_of(inode, _LARGEST) or ""


def phrases_of(inode: Inode | None) -> Iterator[tuple[str, str]]:
    """The pairs of neighbouring words, which survive a new layout."""
    return pairwise(_WORD.findall(prose_of(inode)))


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def lines_of(inode: Inode | None) -> frozenset[str]:
    lines = (line.strip().rstrip(",") for line in prose_of(inode).splitlines())
    return frozenset(filter(_WORD.search, lines))


def has_lines_of(inode: Inode | None, old: Inode, without: Inode) -> bool:
    """Whether it has a line that `old` has and `without` lacks."""
    return not lines_of(inode).isdisjoint(lines_of(old) - lines_of(without))


def is_distinctive(lines: Iterable[str]) -> bool:
    """Whether these lines are too long to turn up in two files by chance."""
    return weight(lines) >= 16


def weight(lines: Iterable[str]) -> int:
    return sum(map(len, lines))
