"""JSON, JSONC and JSON5 drift by key and item, and are compared by value."""

from __future__ import annotations

import json
import re

from evoundo.model.draw import Draw
from evoundo.model.suffixes import named
from evoundo.resources.files.oracle.brackets import BracketScanner
from evoundo.resources.files.oracle.format import Dialect, FormatOracle
from evoundo.resources.files.oracle.outline import OutlineNode
from evoundo.resources.files.oracle.values import QUOTED, ParsedValues, unique

_COMMENT = re.compile(rf"""{QUOTED}|'(?:[^'\\]|\\[\s\S])*+'|(//[^\r\n]*|/\*[\s\S]*?\*/)""")


def _values(text: str) -> ParsedValues:
    try:
        return ParsedValues(json.loads(text, object_pairs_hook=unique), [])
    except ValueError:
        import pyjson5
    try:
        return ParsedValues(pyjson5.decode(text, maxdepth=200), list(filter(None, _COMMENT.findall(text))))
    except pyjson5.Json5Exception as error:
        raise ValueError from error


def _outline(text: str) -> OutlineNode:
    scanner = BracketScanner(text)
    return scanner.value(scanner.skip(0))


def _is_strict(text: str) -> bool:
    try:
        json.dumps(json.loads(text, object_pairs_hook=unique))  # a repeated key cannot be written back
    except (ValueError, TypeError):
        return False
    return True


def _takes_comments(path: str, texts: list[str]) -> bool:
    return named(path).endswith(("5", "c")) or not any(map(_is_strict, texts))


def _resaved(texts: list[str], draw: Draw) -> list[str]:
    if not all(map(_is_strict, texts)):
        return texts
    indent, ordered = draw.pick([4, None, "\t", 2]), bool(draw.number(0, 1))
    return [json.dumps(json.loads(text), indent=indent, sort_keys=ordered, ensure_ascii=False) for text in texts]


ORACLE = FormatOracle(
    dialect=Dialect(_values, _outline, "", '"{}": {}', comment="//", takes_comments=_takes_comments),
    values=_values,
    new_file='{{"{}": 1}}\n',
    resaved=_resaved,
)
