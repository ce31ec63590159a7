"""Outlines of `.env` and INI files."""

from __future__ import annotations

import re

from evoundo.resources.files.oracle.outlines.node import Node

_QUOTED = r""""(?:[^"\\]|\\[\s\S])*+"|'[^']*+'"""
_ENV = re.compile(rf"(?m)^(?:export )?(?P<key>[\w.-]+) ?= ?(?P<value>{_QUOTED}|(?:[^\s#]|\S#| +(?=[^\s#]))*)")
# A value goes on over the indented lines under it.
_INI = re.compile(
    r"(?m)^(?:\[(?P<section>[^\]\n]+)\]|(?P<key>\w[^=:\n]*?) *[=:] *(?P<value>[^\r\n]*(?:\s*\n[ \t]+\S[^\r\n]*)*))"
)


def env_outline(text: str) -> Node:
    return Node("map", 0, len(text), 0, children=[_pair(match) for match in _ENV.finditer(text)])


def ini_outline(text: str) -> Node:
    root = section = Node("map", 0, len(text), 0)
    for match in _INI.finditer(text):
        if name := match["section"]:
            section = Node("map", *match.span(), match.end(), key=name, key_span=match.span("section"))
            section.table, section.spacing = True, 1
            root.children.append(section)
        else:
            section.children.append(_pair(match))
            section.end = match.end()
    return root


def _pair(match: re.Match[str]) -> Node:
    kind = "atom" if re.fullmatch(r"(?i)\d+|true|false", match["value"]) else "text"
    return Node(kind, *match.span(), match.start("value"), match["value"], match["key"], match.span("key"))  # type: ignore[arg-type]
