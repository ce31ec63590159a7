"""INI files drift by section and key, and are compared as text."""

from __future__ import annotations

import re

from evoundo.resources.files.oracle.format import Dialect, FormatOracle
from evoundo.resources.files.oracle.outlines.node import Node

# A value goes on over the indented lines under it.
_INI = re.compile(
    r"(?m)^(?:\[(?P<section>[^\]\n]+)\]|(?P<key>\w[^=:\n]*?) *[=:] *(?P<value>[^\r\n]*(?:\s*\n[ \t]+\S[^\r\n]*)*))"
)


def _outline(text: str) -> Node:
    root = section = Node("map", 0, len(text), 0)
    for match in _INI.finditer(text):
        if name := match["section"]:
            section = Node("map", *match.span(), match.end(), key=name, key_span=match.span("section"))
            section.table, section.spacing = True, 1
            root.children.append(section)
        else:
            section.children.append(setting(match))
            section.end = match.end()
    return root


def setting(match: re.Match[str]) -> Node:
    kind = "atom" if re.fullmatch(r"(?i)\d+|true|false", match["value"]) else "text"
    return Node(kind, *match.span(), match.start("value"), match["value"], match["key"], match.span("key"))  # type: ignore[arg-type]


ORACLE = FormatOracle(dialect=Dialect(str, _outline, "{} = {}", ""), values=None, new_file="[{}]\n")
