"""What the oracle needs to know of a vec0 table, whose columns take only values of their own type."""

from __future__ import annotations

import re
import struct
from typing import Any

from evoundo.model.draw import Draw
from evoundo.resources.sqlite.oracle.tables import StoredTable


def _declared(table: StoredTable, column: str) -> tuple[str, int]:
    """Its type and, for a vector, its length."""
    found = re.search(rf"(?i)[(,]\s*\+?\s*{re.escape(column)}\s+(\w+)\s*(?:\[\s*(\d+))?", table.sql)
    return (found[1].lower(), int(found[2] or 0)) if found else ("integer", 0)


def placeholder(table: StoredTable, column: str, mark: str = "?") -> str:
    type, length = _declared(table, column) if table.module == "vec0" else ("", 0)
    return {"int8": "vec_int8(?)", "i8": "vec_int8(?)", "bit": "vec_bit(?)"}.get(type, mark) if length else mark


def equals(table: StoredTable) -> str:
    """To answer IS, vec0 reads the whole table, and then refuses to update one that has a partition key."""
    return "=" if table.module == "vec0" else "IS"


def fresh_value(draw: Draw, table: StoredTable, column: str, number: int) -> Any:
    """`number` is one that the column does not hold."""
    type, length = _declared(table, column)
    if length:
        values = [draw.number(1, 99) for _ in range(8)] * length
        if type.startswith("f"):
            return struct.pack(f"{length}f", *values[:length])
        return bytes(values[: length // 8 if type == "bit" else length])
    by_type = {"t": draw.word(), "f": number + 0.5, "d": number + 0.5, "b": draw.number(0, 1)}
    return draw.word().encode() if type == "blob" else by_type.get(type[0], number)


def with_small_chunks(sql: str) -> str:
    """A chunk is megabytes large, however few rows it has."""
    head, _, tail = re.sub(r"(?i),\s*chunk_size\s*=\s*\d+", "", sql).rpartition(")")
    return f"{head.rstrip().rstrip(',')}, chunk_size=8){tail}"
