"""Finds the JSON object in what a model said."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Collection
from itertools import islice
from typing import Any

_THOUGHTS = re.compile(r"\A.*</think(?:ing)?>|\A\s*<think(?:ing)?>.*", re.DOTALL)
_START = re.compile(r"""\{\s*["'\w]""")
_MAX_STARTS = 200


def json_object(text: str, fields: Collection[str]) -> dict[str, Any] | None:
    """The last object that has one of `fields`, be it fenced, amid prose or loosely quoted. Drafts come first."""
    text = _THOUGHTS.sub("", text)
    found, end = None, 0
    for start in islice((match.start() for match in _START.finditer(text)), _MAX_STARTS):
        if start >= end and (data := _object_at(text[start:])) and not data[0].keys().isdisjoint(fields):
            found, end = data[0], start + data[1]
    return found


def _object_at(text: str) -> tuple[dict[str, Any], int] | None:
    """The object that the text starts with, and its length."""
    import pyjson5

    try:
        return json.JSONDecoder(strict=False).raw_decode(text)
    except (ValueError, RecursionError):
        pass
    try:
        stream = io.StringIO(text)
        return pyjson5.decode_io(stream, some=True), stream.tell()
    except (pyjson5.Json5Exception, ValueError):
        return None
