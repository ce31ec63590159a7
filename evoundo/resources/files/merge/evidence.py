"""Whether a text is another one edited, or a look-alike that took its place.

Three versions of a file never prove which it is. A wrong guess gives one thing the value of another, so an edit is
carried from one to the other only on the evidence below, and is otherwise a conflict.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence, Set

from evoundo.resources.files.merge.align import SPACELESS, TextIndex, likeness, words

RELATED = 0.3  # a text leaves this share of its words in whatever it is rewritten to
_ENOUGH = 10  # so many different words are rarely in two texts by chance
_FOR_EACH_LOST = 3
_LONG = 24  # ... and so many outweigh even another name
_NEGATIONS = words("no not non never don avoid without disable disabled deny denied blocked forbidden exclude skip")
_CHARACTER = re.compile(f"[{SPACELESS}]")
_MARKER = re.compile(r"^\s*+\d+[.)] ")
_WORD = re.compile(r"\w[\w'’-]*")
_VERSION = re.compile(r"@v?\d[\d.]*")
_TOKEN = re.compile(r"\w+|[^\w\s;]")
_LAST_COMMA = re.compile(r" ,(?= [])}])")
_JOINT = re.compile(r"(?<=[^\W\d])[-_ ](?=[^\W\d])|\s*\(\d+\)$|[\"']")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_CALL = re.compile(r"""(?<![\w$])([\w$]++)\((?:\s*+f?["'`]\W*+(\w+))?""")
_SET = re.compile(r"^[ \t]*+(?:\w++[ .])?([\w$]++) ?=(?![=>])", re.MULTILINE)
_LABEL = re.compile(r"[\W\d]*+(\w++(?: \w++){0,2})\**+(?::\**+ |：)\S")
_COMMAND = re.compile(r"\s*+([a-z_][\w./-]*+)(?: |$)")

Action = tuple[str, str]  # a name, and the first word of the string that is passed to it, if any


def outweighs(old: Set[str], new: Set[str], *, name_replaced: bool = False) -> bool:
    """Whether two texts share so many words, beside those that went, that they are one text."""
    return _weight(old & new) >= max(_ENOUGH + _FOR_EACH_LOST * _weight(old - new), _LONG * name_replaced)


def is_enough(shared: Set[str]) -> bool:
    return _weight(shared) >= _ENOUGH


def is_long(said: Set[str]) -> bool:
    return _weight(said) >= _LONG


def _weight(said: Set[str]) -> float:
    """In a script without spaces, each character is listed as a word, but it takes about two to make one."""
    return sum(0.5 if _CHARACTER.match(word) else 1 for word in said)


def is_edit(line: str, other: str) -> bool:
    """Whether a line kept most of its words, and what it does."""
    return likeness(line, other) > 0.5 and dict(actions(line)).keys() <= dict(actions(other)).keys()


def subject(line: str) -> tuple[str, ...]:
    """What it is about: its first two words, and the first string that it passes to a function."""
    first = _CALL.search(line[:200])
    return *_WORD.findall(_MARKER.sub("", line[:200]).lower())[:2], (first[2] or "").lower() if first else ""


def unformatted(text: str) -> str:
    """Without what a formatter changes: white space, the kind of quotes, semicolons and last commas."""
    return _LAST_COMMA.sub("", " ".join(_TOKEN.findall(text.replace("'", '"'))))


def respelled(name: str, other: str) -> bool:
    """`max_tokens` and `maxTokens`."""
    return _JOINT.sub("", name.lower()) == _JOINT.sub("", other.lower())


def extended(name: str, other: str) -> bool:
    """`search` and `webSearch`, in either order, or `checkout@v3` and `checkout@v4`. But not `no_search`."""
    one, two = _parts(name), _parts(other)
    return bool(one and two) and (one <= two or two <= one) and same_sense(name, other)


def same_sense(name: str, other: str) -> bool:
    return _NEGATIONS.isdisjoint(_parts(name) ^ _parts(other)) and name.count("!") == other.count("!")


def _parts(name: str) -> frozenset[str]:
    return words(_HUMP.sub(" ", _VERSION.sub("", name)))


class LaterCode:
    """What later work has written in one place, given the statements of each version there."""

    def __init__(self, base: Sequence[str], current: Sequence[str]) -> None:
        before, now = (Counter(map(str.strip, side)) for side in (base, current))
        self._known, self.done = Actions(before), Actions(now - before)
        self._statements = TextIndex(now - before)

    def repeats(self, statement: str) -> bool:
        """Whether it may already do what a statement that is to return does, in the same form or in another."""
        missing = [action for action in actions(statement) if action not in self._known]
        if missing and 2 * sum(action in self.done for action in missing) >= len(missing):
            return True
        return any(words(statement) <= words(other) for other in self._statements.like(statement, 0.5))


class Actions:
    """What some statements do. `tool("read")` is not `tool("write")`, but either may be `tool(name)`."""

    def __init__(self, statements: Iterable[str]) -> None:
        self._all = {action for statement in statements for action in actions(statement)}
        self._names = {name for name, _ in self._all}

    def __contains__(self, action: Action) -> bool:
        name, about = action
        return (action in self._all or (name, "") in self._all) if about else name in self._names


def actions(statement: str) -> set[Action]:
    """What it does: the functions that it calls and the names that it sets, or else its label or its command."""
    found = {(name, about.lower()) for name, about in _CALL.findall(statement)} | {
        (name, "") for name in _SET.findall(statement)
    }
    first = _LABEL.match(statement) or _COMMAND.match(statement)
    return found or ({(first[1], "")} if first else set())
