"""What stands between the entries of a container: white space, commas and comments."""

from __future__ import annotations

import re
from typing import Literal

from evoundo.resources.files.formats.node import COMMENT, Frame, Malformed, Node, meaning, take


class Trivia:
    """Builds containers for a format whose comments match `comment`."""

    def __init__(self, comment: str) -> None:
        self._blank = re.compile(rf"(?:\s++|{comment})*")
        self._tail = re.compile(rf"(?:[ \t]*+(?:{comment}))*(?:[ \t]++(?=[\r\n]))?")
        self._comment = re.compile(rf"(\s*+(?:,\s*+)?)({comment})")

    def skip(self, text: str, offset: int) -> int:
        """The offset of the next thing that is neither white space nor a comment."""
        found = self._blank.match(text, offset)
        return found.end() if found else offset

    def line_end(self, text: str, offset: int) -> int:
        """The offset past a comment on the same line."""
        return offset + len(take(self._tail, text, offset))

    def container(
        self,
        text: str,
        kind: Literal["map", "list"],
        entries: list[Node],
        *,
        start: int,
        inside: int,
        end: int,
        flow: bool = False,
        mark: str = "",
        empty: str = "",
    ) -> Node:
        """The node for `text[start:end]`, whose opening ends at `inside`. Each comment line becomes a child."""
        children: list[Node] = []
        at, comma, late = inside, False, -1  # `late` is the offset of a comma that does not follow its entry at once
        for index, entry in enumerate(entries):
            if text[at : entry.start].strip():
                at = self._comments(text, at, entry.start, entry, children)
                if text[at : entry.start].strip() != "," * (late >= at):
                    raise Malformed.at(text, self.skip(text, at), "this belongs to no entry")
            entry.space, entry.flow = text[at : entry.start], flow
            children.append(entry)
            at = entry.end
            if flow:
                stop = at if text.startswith(",", at) else self.skip(text, at)
                comma = stop < end and text[stop] == ","
                if not comma and index + 1 < len(entries):
                    raise Malformed.at(text, stop, "a comma is missing")
                if comma and text[at:stop].strip(" \t"):
                    late = stop
                elif comma:
                    entry.gap, entry.comma, at = text[at:stop], True, stop + 1
            if at < end and text[at] != "\n":
                entry.tail = text[at : min(end, self.line_end(text, at))]
                at += len(entry.tail)
        at = self._comments(text, at, end, entries[-1] if entries else None, children)
        frame = Frame(kind, text[start:inside], text[at:end], flow, comma, mark=mark, empty=empty)
        return Node("", text[start:end], meaning(frame, children), start=start, frame=frame, children=children)

    def code(self, text: str, entries: list[Node], start: int, inside: int, end: int, *, flow: bool) -> Node:
        """A container of statements or items. Code that cannot be taken apart so stays one node."""
        try:
            node = self.container(text, "list", entries, start=start, inside=inside, end=end, flow=flow)
        except Malformed:
            return leaf(text, start, end)
        node.verbatim = True
        return node

    def _comments(self, text: str, at: int, stop: int, owner: Node | None, children: list[Node]) -> int:
        """Comments share the address of the entry that they stand beside."""
        while found := self._comment.match(text, at, stop):
            space, comment = found.groups()
            node = Node("", comment, comment, group=COMMENT, start=found.start(2), space=space, verbatim=True)
            if owner:
                node.label, node.indent, node.rank = owner.label, owner.indent, owner.rank
            children.append(node)
            at = found.end()
        return at


HASH = Trivia(r"#[^\r\n]*+")


def leaf(text: str, start: int, end: int) -> Node:
    """Code that is merged as text."""
    return Node("", text[start:end], text[start:end], start=start, verbatim=True)


def entry(text: str, start: int, value: Node, key: str | None, label: str | None, indent: str = "") -> Node:
    """A value with what leads up to it from `start`."""
    value.head, value.start = text[start : value.start] + value.head, start
    value.key, value.label, value.indent = key, label, indent
    return value
