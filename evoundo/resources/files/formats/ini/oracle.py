"""INI files drift by section and key, and are compared as text."""

from __future__ import annotations

import re

from evoundo.resources.files.oracle.format import Dialect, FormatOracle
from evoundo.resources.files.oracle.outline import OutlineNode

# A value goes on over the indented lines under it.
_INI = re.compile(
    r"(?m)^(?:\[(?P<section>[^\]\n]+)\]|(?P<key>\w[^=:\n]*?) *[=:] *(?P<value>[^\r\n]*(?:\s*\n[ \t]+\S[^\r\n]*)*))"
)


def _outline(text: str) -> OutlineNode:
    root = section = OutlineNode("map", 0, len(text), 0)
    for match in _INI.finditer(text):
        if name := match["section"]:
            section = OutlineNode("map", *match.span(), match.end(), key=name, key_span=match.span("section"))
            section.table, section.spacing = True, 1
            root.children.append(section)
        else:
            section.children.append(setting(match))
            section.end = match.end()
    return root


def setting(match: re.Match[str]) -> OutlineNode:
    kind = "atom" if re.fullmatch(r"(?i)\d+|true|false", match["value"]) else "text"
    return OutlineNode(kind, *match.span(), match.start("value"), match["value"], match["key"], match.span("key"))  # type: ignore[arg-type]


ORACLE = FormatOracle(dialect=Dialect(str, _outline, "{} = {}", ""), values=None, new_file="[{}]\n")
