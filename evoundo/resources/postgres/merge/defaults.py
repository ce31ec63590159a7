"""Tells the values that Postgres gave a column by itself from those that a program chose, as far as they show it."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from evoundo.resources.postgres.image import PostgresColumn, PostgresSchema
from evoundo.resources.postgres.merge import counters
from evoundo.resources.postgres.statements import made_by_default
from evoundo.resources.sqlite.merge.sql import Value

_RANDOM_ID = re.compile(r"\w{8}-\w{4}-4\w{3}-[89ab].*")


def recogniser(
    now: PostgresSchema, table: str, column: PostgresColumn, earlier: tuple[Value, Value]
) -> Callable[[Value], bool] | None:
    """`earlier` are the least and the greatest value in the column when it was added. None without such a default."""
    least, greatest = earlier
    if made_by_default(column) and column.type == "uuid":
        return lambda value: bool(_RANDOM_ID.fullmatch(str(value)))
    if made_by_default(column):
        # A clock shows parts of a second, and in no time zone is it a day ahead.
        present = datetime.now(UTC)
        start = greatest if isinstance(greatest, str) and greatest < str(present) else ""
        end = str(present + timedelta(days=1))
        is_fine = column.type.startswith("timestamp ")
        return lambda value: start <= str(value) < end and ("." in str(value) or not is_fine)
    for sequence in counters.sequences(now):
        if counters.feeds(sequence, table, column) and (next_one := now.counters.get(sequence.name)):
            last = greatest if isinstance(greatest, int) else 0
            return lambda value: isinstance(value, int) and last < value < next_one
    if column.default and column.constant is None and least == greatest is not None:  # such as `ARRAY['a']`
        return lambda value: value == least
    return None
