"""TOML drifts by table, key and item, and is compared by value."""

from __future__ import annotations

import re
from typing import Any

import tomli

from evoundo.resources.files.oracle.brackets import BracketScanner, named
from evoundo.resources.files.oracle.format import Dialect, FormatOracle
from evoundo.resources.files.oracle.outline import MAX_DEPTH, OutlineNode, Unreadable
from evoundo.resources.files.oracle.values import QUOTED, ParsedValues

_STRING = r"""(?:"{3}(?:[^\\]|\\[\s\S])*?"{3,5}|'{3}[\s\S]*?'{3,5}|"(?:[^"\\]|\\.)*+"|'[^']*+')"""
_NAME = r"""(?:[\w-]+|"(?:[^"\\]|\\.)*+"|'[^']*+')"""
_KEY = rf"(?P<key>(?:{_NAME}[ \t]*\.[ \t]*)*(?P<name>{_NAME}))"
_HEADER = re.compile(rf"(\[\[?)[ \t]*{_KEY}[ \t]*\]\]?")
_LONG_HEADER = re.compile(rf"(?m)^[ \t]*\[\[?(?:[ \t]*{_NAME}[ \t]*\.){{{MAX_DEPTH}}}")
_COMMENT = re.compile(rf""""{{3}}(?:[^\\]|\\[\s\S])*?"{{3,5}}|'{{3}}[\s\S]*?'{{3,5}}|{QUOTED}|'[^']*+'|(#[^\r\n]*)""")


def _load(text: str) -> dict[str, Any]:
    if _LONG_HEADER.search(text):  # the time of parsing them grows by the square of their length
        raise Unreadable
    return tomli.loads(text)


def _values(text: str) -> ParsedValues:
    return ParsedValues(_load(text), list(filter(None, _COMMENT.findall(text))))


class _TomlScanner(BracketScanner):
    blank = re.compile(r"(?:\s+|#[^\r\n]*)*+")
    key = re.compile(rf"{_KEY}[ \t]*=")
    scalar = re.compile(rf"({_STRING})|[^\s,\]}}#]+(?: \d\d:[^\s,\]}}#]+)?")


def _outline(text: str) -> OutlineNode:
    """Tables hang from the root under their dotted names. A run of `[[name]]` is one list."""
    scanner = _TomlScanner(text)
    root = table = OutlineNode("map", 0, len(text), 0)
    at = scanner.skip(0)
    while at < len(text):
        if header := _HEADER.match(text, at):
            table = named(OutlineNode("map", at, header.end(), header.end(), table=True, spacing=1), header)
            if header[1] == "[[":
                if not root.children or root.children[-1].key != table.key:
                    root.children.append(OutlineNode("list", at, at, at, key=table.key, table=True, spacing=1))
                table.key = table.key_span = None
            (root.children[-1] if header[1] == "[[" else root).children.append(table)
            end = header.end()
        else:
            table.children.append(scanner.pair(at))
            end = table.end = table.children[-1].end
        root.children[-1].end = end
        at = scanner.skip(end)
    for child, following in zip(root.children, root.children[1:], strict=False):
        # `[name.part]` belongs to the last `[[name]]` above it, and would change hands if that were copied or moved.
        child.pinned = child.kind == "list" and child.table and str(following.key).startswith(f"{child.key}.")
    return root


ORACLE = FormatOracle(
    dialect=Dialect(_load, _outline, "{} = {}", "{} = {}"),
    values=_values,
    new_file="{} = 1\n",
    comment_line="# {}",
)
