"""Outlines values that stand in brackets between commas, as in JSON5 and TOML."""

from __future__ import annotations

import re

from evoundo.resources.files.oracle.outline import MAX_DEPTH, OutlineNode, Unreadable

_QUOTED = r"""(?:"(?:[^"\\]|\\[\s\S])*+"|'(?:[^'\\]|\\[\s\S])*+')"""


class BracketScanner:
    """Finds spans in text that a real parser has accepted."""

    blank = re.compile(r"(?:\s+|//[^\r\n]*|/\*[\s\S]*?\*/)*+")
    key = re.compile(rf"(?P<key>(?P<name>{_QUOTED}|[^\s:/]+))(?:\s|//[^\r\n]*\n|/\*[\s\S]*?\*/)*:")
    scalar = re.compile(rf"({_QUOTED})|[^\s,\]}}/]+")

    def __init__(self, text: str) -> None:
        self.text = text

    def skip(self, at: int) -> int:
        return self.expect(self.blank, at).end()

    def expect(self, pattern: re.Pattern[str], at: int) -> re.Match[str]:
        if not (match := pattern.match(self.text, at)):
            raise Unreadable
        return match

    def value(self, start: int, depth: int = 0) -> OutlineNode:
        if depth > MAX_DEPTH:
            raise Unreadable
        if not (closer := {"{": "}", "[": "]"}.get(self.text[start : start + 1])):
            match = self.expect(self.scalar, start)
            return OutlineNode("text" if match[1] else "atom", start, match.end(), start, match[0])
        node = OutlineNode("map" if closer == "}" else "list", start, start, start, commas=True)
        at = self.skip(start + 1)
        while not self.text.startswith(closer, at):
            node.children.append((self.pair if closer == "}" else self.value)(at, depth + 1))
            at = self.skip(node.children[-1].end)
            at = self.skip(at + self.text.startswith(",", at))
        node.end = at + 1
        return node

    def pair(self, start: int, depth: int = 0) -> OutlineNode:
        match = self.expect(self.key, start)
        return named(self.value(self.skip(match.end()), depth), match)


def named(node: OutlineNode, match: re.Match[str]) -> OutlineNode:
    quoted = match["name"][0] in "\"'"
    node.start, node.key = match.start(), match["key"].strip("\"'")
    node.key_span = match.start("name") + quoted, match.end("name") - quoted
    return node
