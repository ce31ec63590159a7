"""Places in a database: `notes`, `notes/7`, `notes/.body`, `tags/@3`, `index:by_date`, `pragma:user_version`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import unquote

from evoundo.resources.sqlite.merge.sql import RawText, Value, literal

_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[+-]?\d+)?", re.A)


def _escaped(text: str, special: str) -> str:
    return re.sub(f"[%\0-\x1f{special}]", lambda match: f"%{ord(match[0]):02X}", text)


def of_table(name: str) -> str:
    return _escaped(name, "/:")


def of_column(table: str, column: str) -> str:
    return f"{of_table(table)}/.{_escaped(column, '/')}"


def of_constraints(table: str) -> str:
    return f"{of_table(table)}/."


def of_named(type: str, name: str) -> str:
    """An index, a view, a trigger or a pragma."""
    return f"{type}:{of_table(name)}"


def of_row(table: str, key: Iterable[Value]) -> str:
    return f"{of_table(table)}/{','.join(_escaped(_written(value), '/,') for value in key)}"


def of_keyless_row(table: str, rowid: int | None) -> str:
    return f"{of_table(table)}/@{rowid}"


def _written(value: Value) -> str:
    """Text stands bare, unless it would read as something else."""
    if isinstance(value, str) and not (_NUMBER.fullmatch(value) or re.match(r"[.@']|[xt]'|$", value)):
        return value
    if isinstance(value, str):
        return f"'{value}'"
    return f"t'{value.hex()}'" if isinstance(value, RawText) else literal(value)


def key_in(row: str) -> list[Value]:
    """The key that the last part of a row's place spells."""
    return [_read(unquote(part)) for part in row.split(",")]


def _read(text: str) -> Value:
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] or number[2] or abs(int(text)) > 1 << 63 else int(text)
    if binary := re.fullmatch(r"([xt])'((?:[0-9a-f]{2})*)'", text):
        return (RawText if binary[1] == "t" else bytes)(bytes.fromhex(binary[2]))
    return text[1:-1] if text.startswith("'") else text


def parts(place: str) -> tuple[str, str, str]:
    """The type (`table` for a table and all in it), the name, and what follows the name."""
    head, _, rest = place.partition("/")
    type, _, name = head.rpartition(":")
    return type or "table", unquote(name), rest
