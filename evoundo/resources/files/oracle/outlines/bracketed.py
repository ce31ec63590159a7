"""Outlines of JSON, JSON5, JSON Lines and TOML, which share their brackets and commas."""

from __future__ import annotations

import re

from evoundo.resources.files.oracle.outlines.node import MAX_DEPTH, Node, Unreadable

_QUOTED = r"""(?:"(?:[^"\\]|\\[\s\S])*+"|'(?:[^'\\]|\\[\s\S])*+')"""
_TOML_QUOTED = r"""(?:"{3}(?:[^\\]|\\[\s\S])*?"{3,5}|'{3}[\s\S]*?'{3,5}|"(?:[^"\\]|\\.)*+"|'[^']*+')"""
_TOML_NAME = r"""(?:[\w-]+|"(?:[^"\\]|\\.)*+"|'[^']*+')"""
_TOML_KEY = rf"(?P<key>(?:{_TOML_NAME}[ \t]*\.[ \t]*)*(?P<name>{_TOML_NAME}))"
_HEADER = re.compile(rf"(\[\[?)[ \t]*{_TOML_KEY}[ \t]*\]\]?")


class _Reader:
    """Finds spans in text that a real parser has accepted."""

    blank = re.compile(r"(?:\s+|//[^\r\n]*|/\*[\s\S]*?\*/)*+")
    key = re.compile(rf"(?P<key>(?P<name>{_QUOTED}|[^\s:/]+))\s*:")
    scalar = re.compile(rf"({_QUOTED})|[^\s,\]}}/]+")

    def __init__(self, text: str) -> None:
        self.text = text

    def skip(self, at: int) -> int:
        return self.expect(self.blank, at).end()

    def expect(self, pattern: re.Pattern[str], at: int) -> re.Match[str]:
        if not (match := pattern.match(self.text, at)):
            raise Unreadable
        return match

    def value(self, start: int, depth: int = 0) -> Node:
        if depth > MAX_DEPTH:
            raise Unreadable
        if not (closer := {"{": "}", "[": "]"}.get(self.text[start : start + 1])):
            match = self.expect(self.scalar, start)
            return Node("text" if match[1] else "atom", start, match.end(), start, match[0])
        node = Node("map" if closer == "}" else "list", start, start, start, commas=True)
        at = self.skip(start + 1)
        while not self.text.startswith(closer, at):
            node.children.append((self.pair if closer == "}" else self.value)(at, depth + 1))
            at = self.skip(node.children[-1].end)
            at = self.skip(at + self.text.startswith(",", at))
        node.end = at + 1
        return node

    def pair(self, start: int, depth: int = 0) -> Node:
        match = self.expect(self.key, start)
        return _named(self.value(self.skip(match.end()), depth), match)


class _TomlReader(_Reader):
    blank = re.compile(r"(?:\s+|#[^\r\n]*)*+")
    key = re.compile(rf"{_TOML_KEY}[ \t]*=")
    scalar = re.compile(rf"({_TOML_QUOTED})|[^\s,\]}}#]+(?: \d\d:[^\s,\]}}#]+)?")


def _named(node: Node, match: re.Match[str]) -> Node:
    quoted = match["name"][0] in "\"'"
    node.start, node.key = match.start(), match["key"].strip("\"'")
    node.key_span = match.start("name") + quoted, match.end("name") - quoted
    return node


def json_outline(text: str) -> Node:
    reader = _Reader(text)
    return reader.value(reader.skip(0))


def json_lines_outline(text: str) -> Node:
    reader = _Reader(text)
    records = [reader.value(line.start()) for line in re.finditer(r"\S[^\n]*", text)]
    return Node("list", 0, len(text), 0, children=records)


def toml_outline(text: str) -> Node:
    """Tables hang from the root under their dotted names. A run of `[[name]]` is one list."""
    reader = _TomlReader(text)
    root = table = Node("map", 0, len(text), 0)
    at = reader.skip(0)
    while at < len(text):
        if header := _HEADER.match(text, at):
            table = _named(Node("map", at, header.end(), header.end(), table=True, spacing=1), header)
            if header[1] == "[[":
                if not root.children or root.children[-1].key != table.key:
                    root.children.append(Node("list", at, at, at, key=table.key, table=True, spacing=1))
                table.key = table.key_span = None
            (root.children[-1] if header[1] == "[[" else root).children.append(table)
            end = header.end()
        else:
            table.children.append(reader.pair(at))
            end = table.end = table.children[-1].end
        root.children[-1].end = end
        at = reader.skip(end)
    for child, following in zip(root.children, root.children[1:], strict=False):
        # `[name.part]` belongs to the last `[[name]]` above it, and would change hands if that were copied or moved.
        child.pinned = child.kind == "list" and child.table and str(following.key).startswith(f"{child.key}.")
    return root
