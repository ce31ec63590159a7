"""How the records of a file are written, going by all its versions."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from evoundo.resources.files.formats.table import FORMATS, format_of
from evoundo.stranding.carry.values import NotMechanical, Syntax, csv_rows
from evoundo.stranding.carry.words import UndoneWords

_SYNTAX: dict[str, Syntax] = {"json": "json", "jsonl": "jsonl", "yaml": "yaml"}
_OF_LINES = ("markdown", "prompt", "text")
_COLUMN = re.compile(r"[^\W\d][\w .-]{0,40}")
_NO_LINES = re.compile(r"\A<|[\x00-\x08\x0e-\x1a\udc80-\udcff]")  # markup, or bytes


def syntax_of(path: str, versions: Sequence[str | None], words: UndoneWords) -> Syntax | None:
    """A file's name may say nothing, or the wrong thing."""
    texts = [text for text in versions if text and text.strip()]
    format = next(name for name, row in FORMATS.items() if row is format_of(path))
    if (
        None in versions
        or format not in (*_SYNTAX, *_OF_LINES)
        or (format == "text" and any(map(_NO_LINES.search, texts)))
    ):
        return None
    if format in ("yaml", "jsonl"):
        return _SYNTAX[format]
    if any(_is_json(text) for text in texts):
        is_lines = any(not _is_json(text) and _is_json(text.partition("\n")[0]) for text in texts)
        if format != "json" and all(text.startswith("{") and text.count("\n") == 1 for text in texts):
            return "jsonl" if path.endswith(".log") else None  # one record, or the whole store
        return "jsonl" if is_lines else "json"
    if any(_is_json(text.partition("\n")[0]) for text in texts):
        return "jsonl"
    if format == "json":
        return "json"
    return "csv" if path.lower().endswith((".csv", ".tsv")) and _have_headers(texts, words) else "text"


def _is_json(text: str) -> bool:
    try:
        return text.lstrip().startswith(("{", "[")) and isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _have_headers(texts: Sequence[str], words: UndoneWords) -> bool:
    rows = [row for text in texts for row in csv_rows(text.lstrip("\n").partition("\n")[0])]
    headers = [row for row in rows if all(map(_COLUMN.fullmatch, row))]
    if not rows or headers != rows:
        if headers and any(map(words.touches, headers[0])):
            raise NotMechanical("only one of the two files has a header")
        return False
    return bool(set.intersection(*map(set, rows))) or any(map(words.touches, rows[0]))
