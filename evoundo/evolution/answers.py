"""Finds the JSON object in what a model said."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Collection
from typing import Any

_THOUGHTS = re.compile(r"\A.*</think(?:ing)?>|\A\s*<think(?:ing)?>.*", re.DOTALL)
_START = re.compile(r"""\{\s*(?:["'\w]|/[/*])""")
_MOST_ATTEMPTS = 200


def json_object(text: str, fields: Collection[str]) -> dict[str, Any] | None:
    """The last object that has one of `fields`, be it fenced, amid prose or loosely quoted. Drafts come first."""
    thoughts = match.end() if (match := _THOUGHTS.match(text)) else 0
    # What looks like the end of the thoughts may stand inside the answer, as when it edits a prompt.
    for offset in dict.fromkeys((thoughts, 0)):
        found, end = _last_object(text, offset, fields)
        if end > thoughts:
            return found
    return None


def _last_object(text: str, offset: int, fields: Collection[str]) -> tuple[dict[str, Any] | None, int]:
    """Also where it ends."""
    found, end = None, 0
    for _ in range(_MOST_ATTEMPTS):
        if not (match := _START.search(text, offset)):
            break
        offset = match.start() + 1
        if (data := _object_at(text[match.start() :])) and not data[0].keys().isdisjoint(fields):
            found, end = data[0], match.start() + data[1]
            offset = end
    return found, end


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
