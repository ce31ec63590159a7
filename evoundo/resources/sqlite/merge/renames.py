"""Finds the tables and columns that only changed their name, so that later rows follow them back."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from evoundo.resources.sqlite.merge.images import connect
from evoundo.resources.sqlite.merge.schema import Schema, Table, clone_schema, read_schema
from evoundo.resources.sqlite.merge.sql import Value, exists, names, quote, tokens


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
            if _continues(old, new) and (rename := _backed(db, old, new, None)):
                free.remove(new)
                names_now[old.name] = new.name
                yield rename
                break
    for name, old in base.tables.items():
        if (kept := target.tables.get(names_now.get(name, name))) and old.sql != kept.sql:
            for one, other in _column_candidates(old, kept):
                if rename := _backed(db, old, kept, (one, other)):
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


def _backed(db: sqlite3.Connection, old: Table, new: Table, columns: tuple[str, str] | None) -> Rename | None:
    """The rename, if the two sides share a row, or neither has anything to share."""
    shared = [name for name in old.columns if name in new.columns]
    sides = []
    for side, table, own in (("base", old, columns and columns[0]), ("target", new, columns and columns[1])):
        selected = [*shared, own] if own is not None else shared
        filled = f"{quote(own)} NOT NULL" if own is not None else "1"
        sides.append((selected, f"SELECT {names(selected)} FROM {side}.{quote(table.name)} WHERE {filled}"))
    (old_names, old_query), (new_names, new_query) = sides
    row = db.execute(f"{old_query} INTERSECT {new_query} LIMIT 1").fetchone()
    if row is None and (exists(db, old_query) or exists(db, new_query) or len(old.columns) != len(new.columns)):
        return None
    evidence = row and (dict(zip(old_names, row, strict=True)), dict(zip(new_names, row, strict=True)))
    return Rename(new.name, *columns, evidence) if columns else Rename(None, old.name, new.name, evidence)
