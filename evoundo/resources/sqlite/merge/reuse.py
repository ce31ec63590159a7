"""Tells an edited row from a new one that got a deleted row's number."""

from __future__ import annotations

import re
from collections.abc import Sequence

from evoundo.resources.sqlite.merge.rows import Row
from evoundo.resources.sqlite.merge.schema import Table
from evoundo.resources.sqlite.merge.sql import Value, identical, split_list, words

_TIME_OR_FLAG = re.compile(r"(?i)\d{4}-\d\d-\d\d([T ]\d\d:[\d:.Z +-]+(UTC)?)?|true|false|yes|no|on|off")
# The name of an identifier, or of a time that is written once.
_SET_ONCE = re.compile(r"(?i:(^|_)[ug]?id$|^(created|inserted))|[a-z]I[dD]$")


def may_be_another(table: Table, key: Sequence[str], others: Sequence[str], old: Row, now: Row) -> bool:
    """`others` are the columns that the edit leaves alone. Later work seldom rewrites them all."""
    is_number = len(key) == 1 and type(now.cells[key[0]]) is int and not table.rowid
    if not is_number or {"autoincrement", "without"} & set(words(table.sql)):
        return False
    telling = [name for name in others if old.cells[name] not in (None, table.default(name))]
    if any(identical(old.cells[name], now.cells[name]) for name in telling):
        return False
    return len(telling) > 1 or any(_identifies(table, name, old.cells[name], now.cells[name]) for name in telling)


def _identifies(table: Table, column: str, *values: Value) -> bool:
    """Whether the column may say whose row it is, unlike a counter, a timestamp or a flag."""
    if _SET_ONCE.search(column) or not all(map(is_number_time_or_flag, values)):
        return True
    items = map(words, split_list(table.sql)[1])
    return any(column.lower() in item and {"references", "unique"} & set(item) for item in items)


def is_number_time_or_flag(value: Value) -> bool:
    return bool(_TIME_OR_FLAG.fullmatch(value)) if isinstance(value, str) else not isinstance(value, bytes)
