"""Fields of JSON that other programs wrote. Formats change between releases, so a wrong shape reads as empty."""

from __future__ import annotations

import json
import re
from datetime import UTC, datetime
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


def moment(value: object) -> datetime | None:
    """From ISO 8601, or from seconds or milliseconds since 1970. A time that names no zone is taken as local."""
    try:
        if isinstance(value, int | float) and value > 0:
            return datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC)
        return datetime.fromisoformat(str(value)).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        return None


def group(pattern: str | re.Pattern[str], said: str) -> str:
    """The first group of the first match."""
    return found[1] if (found := re.search(pattern, said)) else ""


def stem(name: str) -> str:
    """A log's name, to stand for a session that has no id."""
    return re.sub(r"(\.traj|\.jsonl?|\.gz|\.zst)+$", "", name)


def encoded(content: str) -> bytes:
    """JavaScript's strings may hold half of a surrogate pair, which no file does."""
    return content.encode(errors="replace")
