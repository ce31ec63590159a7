"""Says what differs between two images, and what stands at a place in one."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from evoundo.resources.sqlite.merge import definitions, dependents, places
from evoundo.resources.sqlite.merge.comparison import ImageComparison, TablePair
from evoundo.resources.sqlite.merge.rows import Row, Rows, pick, show
from evoundo.resources.sqlite.merge.schema import read_schema, sql_of

# A table with more changed rows than this is one address.
MAX_ROWS = 1000


@dataclass(frozen=True)
class DescribedChange:
    """The two sides as text, None where nothing stands. A `detail` is shown in a diff, but is no effect of its own."""

    place: str
    old: str | None
    new: str | None
    detail: bool = False


def describe(comparison: ImageComparison) -> Iterator[DescribedChange]:
    renamed = set()
    for rename in comparison.renames:
        if rename.table is None:
            renamed.add(rename.new)
            yield DescribedChange(places.of_table(rename.old), f"table {rename.old}", None)
            yield DescribedChange(
                places.of_table(rename.new), None, f"table {rename.new}, with the rows of {rename.old}"
            )
        else:
            yield DescribedChange(places.of_column(rename.table, rename.old), f"column {rename.old}", None)
            renamed_column = f"column {rename.new}, with the values of {rename.old}"
            yield DescribedChange(places.of_column(rename.table, rename.new), None, renamed_column)
    whole: set[str] = set()
    for pair in (pair for pair in comparison.tables if pair.changed):
        name = pair.owner or pair.name
        old, new = (schema.tables.get(name) for schema in (comparison.old, comparison.new))
        opaque = any(table and table.kind == "opaque" for table in (old, new))
        crowded = next(islice(pair.changes(), MAX_ROWS, None), None) is not None
        as_one = opaque or crowded or not (pair.old and pair.new) or pair.owner is not None
        if as_one and name not in whole | renamed:
            whole.add(name)
            yield DescribedChange(places.of_table(name), sql_of(old), sql_of(new))
        if not pair.owner or (pair.old and pair.new and not opaque):
            yield from _inside(pair, detail=as_one or name in renamed)
    for one, other in comparison.dependents:
        either = one or other
        assert either
        yield DescribedChange(dependents.place_of(either), sql_of(one), sql_of(other))
    for name in comparison.pragmas:
        values = str(comparison.old.pragmas[name]), str(comparison.new.pragmas[name])
        yield DescribedChange(places.of_named("pragma", name), *values)


def _inside(pair: TablePair, *, detail: bool) -> Iterator[DescribedChange]:
    if pair.old and pair.new and pair.redefined:
        base, target = definitions.parts_of(pair.old), definitions.parts_of(pair.new)
        for part in definitions.changed_parts(pair.old, pair.new):
            texts = (pair.old.sql, pair.new.sql) if part is None else (base.get(part), target.get(part))
            yield DescribedChange(definitions.place_of(pair.name, part), *texts, detail)
    for change in islice(pair.changes(), MAX_ROWS):
        old, new = (row and show(pick(row, change.columns or row.cells)) for row in (change.old, change.new))
        of_column = bool(change.columns) and not set(change.columns) & set(pair.shared)
        yield DescribedChange(change.place, old, new, detail or of_column)


def rows_at(rows: Rows, name: str) -> list[Row]:
    """The row that the last part of a place names, if it is there."""
    if name.startswith("@"):
        return [row] if name[1:].lstrip("-").isdecimal() and len(name) < 20 and (row := rows.at(int(name[1:]))) else []
    key = places.key_in(name)
    return rows.matching(dict(zip(rows.table.key, key, strict=True))) if len(key) == len(rows.table.key) else []


def text_at(db: sqlite3.Connection, side: str, place: str) -> str | None:
    schema = read_schema(db, side)
    type, name, rest = places.parts(place)
    if not place:
        return f"a SQLite database with tables {', '.join(schema.tables)}"
    if type == "pragma":
        return str(schema.pragmas[name]) if name in schema.pragmas else None
    if type != "table":
        return sql_of(schema.dependents.get((type, name)))
    table = schema.tables.get(name)
    if table is None or rest in ("", "."):
        return sql_of(table)
    if rest.startswith("."):
        return next((sql for c, sql in table.definitions.items() if places.of_column(name, c) == place), None)
    return next(map(str, rows_at(Rows(db, table, side), rest)), None) if table.columns else None
