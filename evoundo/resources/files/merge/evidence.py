"""Whether a text is another one edited, or a look-alike that took its place.

Three versions of a file never prove which it is. A wrong guess gives one thing the value of another, so an edit is
carried from one to the other only on the evidence below, and is otherwise a conflict.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence, Set

from evoundo.resources.files.merge.align import TELLING, TextIndex, likeness, words

RELATED = 0.3  # a text leaves this share of its words in whatever it is rewritten to
_ENOUGH = 10  # so many different words are rarely in two texts by chance
_FOR_EACH_LOST = 3
_LONG = 24  # ... and so many outweigh even another name
_NEARLY_SAME = 0.7
_WORD = re.compile(r"[^\W\d]\w*")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_CALLED = re.compile(r"(?<![\w$])[\w$]++(?=\()")
_SET = re.compile(r"^[ \t]*+(?:\w++[ .])?([\w$]++) ?=(?![=>])", re.MULTILINE)
_LABEL = re.compile(r"[\W\d]*+(\w++(?: \w++){0,2})\**+:\**+ \S")
_COMMAND = re.compile(r"\s*+([a-z_][\w./-]*+)(?: |$)")


def outweighs(old: Set[str], new: Set[str], *, name_replaced: bool = False) -> bool:
    """Whether two texts share so many words, beside those that went, that they are one text."""
    return len(old & new) >= max(_ENOUGH + _FOR_EACH_LOST * len(old - new), _LONG * name_replaced)


def is_long(said: Set[str]) -> bool:
    return len(said) >= _LONG


def is_edit(line: str, other: str) -> bool:
    """Whether a line kept most of its words, and what it does."""
    return likeness(line, other) > 0.5 and actions(line) <= actions(other)


def subject(line: str) -> list[str]:
    """Its first two words, which mostly say what it is about."""
    return _WORD.findall(line[:200].lower())[:2]


def respelled(name: str, other: str) -> bool:
    """`max_tokens` and `maxTokens`."""
    return "".join(filter(str.isalnum, name.lower())) == "".join(filter(str.isalnum, other.lower()))


def extended(name: str, other: str) -> bool:
    """`search` and `webSearch`, in either order."""
    one, two = (words(_HUMP.sub(" ", each)) for each in (name, other))
    return bool(one and two) and (one <= two or two <= one)


class LaterCode:
    """What later work has written in one place, given the statements of each version there."""

    def __init__(self, base: Sequence[str], current: Sequence[str]) -> None:
        before, now = (Counter(map(str.strip, side)) for side in (base, current))
        self._known, self.done = (set[str]().union(*map(actions, side)) for side in (before, now - before))
        self._statements = TextIndex(now - before)

    def repeats(self, statement: str) -> bool:
        """Whether it may already do what a statement that is to return does, in the same form or in another."""
        missing = actions(statement) - self._known
        if missing and 2 * len(missing & self.done) >= len(missing):
            return True
        return any(_covers(other, statement) for other in self._statements.like(statement, 0.5))


def actions(statement: str) -> set[str]:
    """What it does: the functions that it calls and the names that it sets, or else its label or its command."""
    found = {*_CALLED.findall(statement), *_SET.findall(statement)}
    first = _LABEL.match(statement) or _COMMAND.match(statement)
    return found or ({first[1]} if first else set())


def _covers(later: str, statement: str) -> bool:
    """Whether a later statement has all its words, or says nearly the same of the same subject."""
    nearly = len(words(statement)) >= TELLING and likeness(later, statement) >= _NEARLY_SAME
    return words(statement) <= words(later) or (nearly and subject(later) == subject(statement))
