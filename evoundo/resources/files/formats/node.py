"""The tree that every reader builds. Its nodes hold each character of the file exactly once."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

MAX_DEPTH = 64
COMMENT = "#"  # the group of comments that stand on a line of their own


class Malformed(Exception):
    """The text does not follow its format."""

    offset: int | None = None

    @classmethod
    def at(cls, text: str, offset: int, problem: str) -> Malformed:
        line = text.count("\n", 0, offset) + 1
        error = cls(f"line {line}: {problem}")
        error.offset = offset
        return error


class TooDeep(Malformed):
    def __init__(self) -> None:
        super().__init__(f"is nested more than {MAX_DEPTH} levels deep")


@dataclass(frozen=True, slots=True)
class Frame:
    """How a container is written around its children. The order of a map's children has no meaning."""

    kind: Literal["map", "list"]
    open: str = ""
    close: str = ""
    flow: bool = False  # commas part the children; otherwise each starts a line
    trailing: bool = False  # the last child has a comma too
    lone_comma: bool = False  # an only child needs one, as in a tuple
    mark: str = ""  # the part of `open` that has a meaning: a YAML anchor or tag
    empty: str = ""  # the whole body when there is no child, if `open + close` will not do
    joined: bool = False  # the children end their own lines, so nothing stands between them
    between: str = ""  # what always stands between two children


@dataclass(slots=True, eq=False)
class Node:
    """One entry, written as `space + head + body + gap + comma + tail`. Nothing changes it once its reader returns."""

    head: str  # the key with its colon, the dash, the signature
    body: str
    value: str  # what it means, spelled so that layout makes no difference
    key: str | None = None  # its identity among its siblings; without one, it is known by its content
    label: str | None = None  # what it adds to its parent's address; None if it has no address of its own
    group: str = ""  # only nodes of one group can be versions of each other
    start: int = 0
    space: str = ""
    gap: str = ""  # blanks before its comma
    comma: bool = False  # a comma behind a comment or a line break is not its own, but part of the next `space`
    tail: str = ""  # a comment on its last line
    aside: str = ""  # the comments, one a line, that `head` or `body` holds in front of its value
    indent: str = ""
    flow: bool = False  # it stands in a container with commas
    rank: int = 0  # siblings must stand in order of rank: in TOML, keys before tables
    string: str | None = None  # the text that a string stands for
    verbatim: bool = False  # code or prose: every character has a meaning, so `value` is its text
    frame: Frame | None = None
    children: Sequence[Node] = ()
    expand: Callable[[], Node] | None = field(default=None, init=False)

    @property
    def text(self) -> str:
        return self.head + self.body

    @property
    def shown(self) -> str:
        """Its value as the file writes it, for people."""
        return (self.text if self.verbatim else self.body).strip()

    @property
    def end(self) -> int:
        return self.start + len(self.head) + len(self.body)

    def deferred(self, expand: Callable[[], Node]) -> Node:
        """Itself, with the frame and the children of `expand()`, which is called only if someone asks for them."""
        self.expand = expand
        del self.frame, self.children
        return self

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name not in ("frame", "children"):
                raise AttributeError(name)
            whole = self.expand()
            self.frame, self.children = whole.frame, whole.children
            return getattr(whole, name)


quote: Callable[[str], str] = json.encoder.encode_basestring


def string(text: str, written: str, start: int = 0) -> Node:
    return Node("", written, quote(text), start=start, string=text)


def meaning(frame: Frame, children: Sequence[Node]) -> str:
    """The value of a container. For JSON it is what `json.dumps` gives with sorted keys."""
    entries = [child for child in children if child.group != COMMENT]
    if frame.kind == "list":
        return f"{frame.mark}[{', '.join([entry.value for entry in entries])}]"
    named = sorted([(entry.group if entry.key is None else entry.key, i) for i, entry in enumerate(entries)])
    return f"{frame.mark}{{{', '.join([f'{quote(name)}: {entries[i].value}' for name, i in named])}}}"


def segment(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")


def names_in(label: str) -> list[str]:
    """The keys that a row of segments stands for."""
    return [name.replace("~1", "/").replace("~0", "~") for name in label.split("/")[1:]]


def duplicates(root: Node) -> Counter[str]:
    """How often each place is defined once more, outside the parts that are read on demand."""
    found: Counter[str] = Counter()
    pending = [] if root.expand else [("", root)]
    while pending:
        place, node = pending.pop()
        keys = set()
        for child in node.children:
            if child.key is not None and child.key in keys:
                found[place + (child.label or "")] += 1
            keys.add(child.key)
            if not child.expand and child.children:
                pending.append((place + (child.label or ""), child))
    return found


_INDENT = re.compile(r"[ \t]*")


def indent_at(text: str, offset: int) -> str:
    """The indentation of the line that holds `offset`. Far into a long line it no longer matters."""
    line = text.rfind("\n", max(0, offset - 400), offset) + 1
    return take(_INDENT, text, line) if line or offset < 400 else ""


def take(pattern: re.Pattern[str], text: str, offset: int) -> str:
    """What a pattern matches at an offset, or nothing."""
    found = pattern.match(text, offset)
    return found[0] if found else ""
