"""Reads `jsonb`, and writes it just as Postgres prints it."""

from __future__ import annotations

import json
from typing import Any


class JsonNumber(str):
    """As it was written."""


def parsed(text: str) -> Any:
    try:
        return json.loads(text, parse_int=JsonNumber, parse_float=JsonNumber) if text.count("{") < 5000 else None
    except RecursionError:
        return None


def printed(value: Any) -> str:
    if isinstance(value, dict):
        keys = sorted(sorted(value, key=str.encode), key=lambda key: len(key.encode()))
        return "{" + ", ".join(f"{printed(key)}: {printed(value[key])}" for key in keys) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(printed, value))}]"
    return value if isinstance(value, JsonNumber) else json.dumps(value, ensure_ascii=False)
