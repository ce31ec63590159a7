"""Finds the tables and columns that only changed their name, so that later rows follow them back."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise

from evoundo.resources.sqlite.merge.images import connect
from evoundo.resources.sqlite.merge.schema import Schema, Table, clone_schema, read_schema
from evoundo.resources.sqlite.merge.sql import Value, exists, literal, names, quote, tokens, words


@dataclass(frozen=True)
class Rename:
    """`table` is None for a table. For a column it is the table's name in the target."""

    table: str | None
    old: str
    new: str
    # A row that both sides share, as each spells it. It tells a rename from a drop and a creation of the same shape.
    evidence: tuple[dict[str, Value], dict[str, Value]] | None

    @property
    def inverse(self) -> Rename:
        return Rename(self.table, self.new, self.old, None)

    @property
    def sql(self) -> str:
        if self.table is None:
            return f"ALTER TABLE {quote(self.old)} RENAME TO {quote(self.new)}"
        return f"ALTER TABLE {quote(self.table)} RENAME COLUMN {quote(self.old)} TO {quote(self.new)}"


def find_renames(db: sqlite3.Connection, base: Schema, target: Schema) -> Iterator[Rename]:
    free, names_now = _only(target, base), {}
    for old in _only(base, target):
        for new in free:
            if _continues(old, new) and (rename := _renamed_table(db, old, new)):
                free.remove(new)
                names_now[old.name] = new.name
                yield rename
                break
    for name, old in base.tables.items():
        if (kept := target.tables.get(names_now.get(name, name))) and old.sql != kept.sql:
            for one, other in _column_candidates(old, kept):
                if rename := _renamed_column(db, old, kept, one, other):
                    yield rename


def renamed(schema: Schema, renames: Iterable[Rename]) -> Schema | None:
    """The schema as SQLite rewrites it, or None if SQLite refuses."""
    with closing(connect()) as clone:
        clone_schema(clone, schema)
        try:
            for rename in renames:
                clone.execute(rename.sql)
        except sqlite3.OperationalError:
            return None
        result = read_schema(clone)
    return replace(schema, tables=result.tables, dependents=result.dependents)


def _only(schema: Schema, other: Schema) -> list[Table]:
    taken = {name.lower() for name in other.tables} | {name.lower() for _, name in other.dependents}
    return [t for t in schema.tables.values() if t.kind == "ordinary" and not t.owner and t.name.lower() not in taken]


def _continues(old: Table, new: Table) -> bool:
    """The same key and columns, though columns may have been renamed, or added to one of them, as well."""
    renames = set(_column_candidates(old, new)) if set(old.columns) & set(new.columns) - set(old.key) else set()
    pairs = zip(old.columns, new.columns, strict=False)
    return old.key == new.key and all(a == b or (a, b) in renames for a, b in pairs)


def _column_candidates(old: Table, new: Table) -> Iterator[tuple[str, str]]:
    free = [name for name in new.columns if name in new.definitions and name not in old.definitions]
    for name in old.columns:
        if name in old.definitions and name not in new.definitions:
            for other in free:
                shapes = (tokens(old.definitions[name]), name), (tokens(new.definitions[other]), other)
                first, second = ([token if token != own else None for token in shape] for shape, own in shapes)
                if first == second:
                    free.remove(other)
                    yield name, other
                    break


def _renamed_table(db: sqlite3.Connection, old: Table, new: Table) -> Rename | None:
    """The two share a row. With no rows to share, one must be written as SQLite writes the other when it renames it."""
    shared = [name for name in old.columns if name in new.columns]
    queries = [f"SELECT {names(shared)} FROM {side}.{quote(t.name)}" for side, t in (("base", old), ("target", new))]
    if row := db.execute(f"{' INTERSECT '.join(queries)} LIMIT 1").fetchone():
        cells = dict(zip(shared, row, strict=True))
        return Rename(None, old.name, new.name, (cells, cells))
    is_quoted = any(table.sql.startswith(f"CREATE TABLE {quote(table.name)}") for table in (old, new))
    if is_quoted and len(old.columns) == len(new.columns) and not any(exists(db, query) for query in queries):
        return Rename(None, old.name, new.name, None)
    return None


def _renamed_column(db: sqlite3.Connection, old: Table, new: Table, one: str, other: str) -> Rename | None:
    """A column that is dropped and one that is added look like a rename, so it takes evidence.

    An added column comes last, and cannot be required. So a rename shows in its place, or else in a telling value that
    both have, where no row speaks against it.
    """
    shared = [name for name in old.columns if name in new.columns]
    index, default = old.columns.index(one), old.default(one)
    is_required = default is None and ("not", "null") in pairwise(words(old.definitions[one]))
    is_followed = not set(shared).isdisjoint(old.columns[index + 1 :])
    in_place = new.columns.index(other) == index and (is_followed or is_required)
    bland = (None, default) if in_place else (None, default, 0, 1, "")

    def rows(side: str, table: Table, own: str, *, telling: bool) -> str:
        condition = " AND ".join(f"{quote(own)} IS NOT {literal(value)}" for value in bland)
        return f"SELECT {names([*shared, own])} FROM {side}.{quote(table.name)} WHERE {condition if telling else 1}"

    queries = rows("base", old, one, telling=True), rows("target", new, other, telling=True)
    if not (row := db.execute(f"{' INTERSECT '.join(queries)} LIMIT 1").fetchone()):
        is_blank = in_place and not any(exists(db, query) for query in queries)
        return Rename(new.name, one, other, None) if is_blank else None
    if not in_place and shared:
        unmatched = f"{rows('base', old, one, telling=False)} EXCEPT {rows('target', new, other, telling=False)}"
        kept = f"SELECT {names(shared)} FROM target.{quote(new.name)}"
        if exists(db, f"SELECT {names(shared)} FROM ({unmatched}) INTERSECT {kept}"):
            return None
    evidence = dict(zip([*shared, one], row, strict=True)), dict(zip([*shared, other], row, strict=True))
    return Rename(new.name, one, other, evidence)
