"""Fields of JSON that other programs wrote. Formats change between releases, so a wrong shape reads as empty."""

from __future__ import annotations

import json
from typing import Any


def field(data: object, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def text(data: object, *keys: str) -> str:
    return value if isinstance(value := field(data, *keys), str) else ""


def first_text(data: object, *names: str) -> str | None:
    """The first of these fields that is text, even if empty."""
    return next((value for name in names if isinstance(value := field(data, name), str)), None)


def objects(data: object, *keys: str) -> list[dict[str, Any]]:
    value = field(data, *keys)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def strings(data: object, *keys: str) -> list[str]:
    value = field(data, *keys)
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def prose(content: object) -> str:
    """A message's text, which model APIs give as a string, a block or a list of blocks."""
    if isinstance(content, str):
        return content
    return "\n".join(text(block, "text") for block in (content if isinstance(content, list) else [content]))


def embedded(value: object) -> dict[str, Any]:
    """An object that may have been written into a string."""
    try:
        value = json.loads(value, strict=False) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def encoded(content: str) -> bytes:
    """JavaScript's strings may hold half of a surrogate pair, which no file does."""
    return content.encode(errors="replace")
