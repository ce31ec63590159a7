"""Finds the parts of a change that foreign keys and triggers hold together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from itertools import islice

from evoundo.resources.sqlite.merge import places, triggers
from evoundo.resources.sqlite.merge.comparison import ImageComparison
from evoundo.resources.sqlite.merge.describe import MAX_ROWS
from evoundo.resources.sqlite.merge.schema import Schema
from evoundo.resources.sqlite.merge.sql import Value


def by_triggers(schema: Schema) -> Iterator[tuple[str, str]]:
    """The places of two tables, where a trigger on the first writes to the second."""
    for name in schema.tables:
        written = {table for trigger in triggers.on(schema, name) for table in triggers.written_by(trigger)}
        yield from ((places.of_table(name), places.of_table(one)) for one in schema.tables if one.lower() in written)


def by_foreign_keys(comparison: ImageComparison) -> Iterator[tuple[str, str]]:
    """The places of two changed rows, where one refers or referred to the other, or took over its key."""
    for reference in comparison.references:
        parents = _changed_rows(comparison, reference.parent, reference.targets)
        children = _changed_rows(comparison, reference.child, reference.columns) if parents else {}
        for key, (first, *others) in parents.items():
            yield from ((first, other) for other in (*others, *children.get(key, ())))


def _changed_rows(comparison: ImageComparison, table: str, columns: tuple[str, ...]) -> dict[object, list[str]]:
    """Their places, by what these columns held or hold. A table with too many of them is one place anyway."""
    found: dict[object, list[str]] = defaultdict(list)
    for pair in (pair for pair in comparison.tables if pair.name == table):
        for change in islice(pair.changes(), MAX_ROWS):
            for row in filter(None, (change.old, change.new)):
                if None not in (key := [row.cells.get(name) for name in columns]):
                    found[tuple(map(_loose, key))].append(change.place)
    return found


def _loose(value: Value) -> object:
    """A type or a collation may match '7' with 7.0, and 'A ' with 'a'. One tie too many breaks nothing."""
    text = str(value).strip().lower()
    with suppress(InvalidOperation):
        return number if (number := Decimal(text)).is_finite() else text
    return text
