"""JSON Lines drift by record and key, and are compared as text."""

from __future__ import annotations

import json
import re

from evoundo.resources.files.oracle.brackets import BracketScanner
from evoundo.resources.files.oracle.format import Dialect, FormatOracle
from evoundo.resources.files.oracle.outline import OutlineNode, Unreadable


def _check(text: str) -> None:
    """As one list, which is ten times quicker than line by line."""
    lines = list(filter(str.strip, text.split("\n")))
    if len(json.loads(f"[{','.join(lines)}]")) != len(lines):
        raise Unreadable


def _outline(text: str) -> OutlineNode:
    scanner = BracketScanner(text)
    records = [scanner.value(line.start()) for line in re.finditer(r"\S[^\n]*", text)]
    return OutlineNode("list", 0, len(text), 0, children=records)


ORACLE = FormatOracle(
    dialect=Dialect(_check, _outline, "", '"{}": {}', comment=""), values=None, new_file='{{"{}": 1}}\n'
)
