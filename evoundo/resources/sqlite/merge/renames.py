"""Finds the tables and columns that only changed their name, so that later rows follow them back."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise

from evoundo.resources.sqlite.merge.images import connect
from evoundo.resources.sqlite.merge.schema import Schema, Table, clone_schema, read_schema
from evoundo.resources.sqlite.merge.sql import Value, exists, literal, names, quote, tokens, words

# An empty table of this name marks an excerpt that the first release cut.
FIRST_RELEASE = "evoundo: cut by the first release"
_FLAGS = (0, 1, "")


@dataclass(frozen=True)
class Rename:
    """`table` is None for a table. For a column it is the table's name in the target."""

    table: str | None
    old: str
    new: str
    # Rows that both sides share, as each spells them. They tell a rename from a drop and a creation of the same shape.
    evidence: tuple[tuple[dict[str, Value], dict[str, Value]], ...] = ()

    @property
    def inverse(self) -> Rename:
        return Rename(self.table, self.new, self.old)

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
            for one, other in column_candidates(old, kept):
                columns = _ColumnPair(db, old, kept, one, other)
                if rename := (FIRST_RELEASE in base.tables and columns.as_first_read()) or columns.rename():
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
    renames = set(column_candidates(old, new)) if set(old.columns) & set(new.columns) - set(old.key) else set()
    pairs = zip(old.columns, new.columns, strict=False)
    return old.key == new.key and all(a == b or (a, b) in renames for a, b in pairs)


def column_candidates(old: Table, new: Table) -> Iterator[tuple[str, str]]:
    """Each column that went, with one of the same definition that came."""
    free = [name for name in new.columns if name in new.definitions and name not in old.definitions]
    for name in old.columns:
        if name in old.definitions and name not in new.definitions:
            for other in free:
                # A CHECK may name the column again. So may its type, as in `date date`, and that stays.
                first, second = tokens(old.definitions[name]), tokens(new.definitions[other])
                pairs = zip(first, second, strict=True)
                if len(first) == len(second) and all(a == b or (a, b) == (name, other) for a, b in pairs):
                    free.remove(other)
                    yield name, other
                    break


def _renamed_table(db: sqlite3.Connection, old: Table, new: Table) -> Rename | None:
    """The two share a row. With no rows to share, one must be written as SQLite writes the other when it renames it."""
    shared = [name for name in old.columns if name in new.columns]
    queries = [f"SELECT {names(shared)} FROM {side}.{quote(t.name)}" for side, t in (("base", old), ("target", new))]
    if row := db.execute(f"{' INTERSECT '.join(queries)} LIMIT 1").fetchone():
        cells = dict(zip(shared, row, strict=True))
        return Rename(None, old.name, new.name, ((cells, cells),))
    is_quoted = any(table.sql.startswith(f"CREATE TABLE {quote(table.name)}") for table in (old, new))
    if is_quoted and len(old.columns) == len(new.columns) and not any(exists(db, query) for query in queries):
        return Rename(None, old.name, new.name)
    return None


@dataclass(frozen=True)
class _ColumnPair:
    """The column `one` of the table `old` went, and `other` of `new` came, with the same definition."""

    db: sqlite3.Connection
    old: Table
    new: Table
    one: str
    other: str

    def rename(self) -> Rename | None:
        """A drop and an addition look the same, so it takes evidence: the column's place, or else its values."""
        blanks = None, self.old.default(self.one)
        row = self._shared_row(blanks)
        if self._keeps_its_place():
            is_blank = not any(exists(self.db, query) for query in self._queries(blanks))
            return self._backed_by(row) if row else self._backed_by() if is_blank else None
        if not row or self._has_a_row_against():
            return None
        if row[-1] not in _FLAGS:
            return self._backed_by(row)
        # A new flag is often set in every row. One that differs between rows, just as the old one did, is no new one.
        contrast = self._shared_row([row[-1]])
        return self._backed_by(row, contrast) if contrast else None

    def as_first_read(self) -> Rename | None:
        """The first release took any shared value for a rename, and then kept no other value of the column.

        Read as a drop and an addition, its undo would lose them all.
        """
        return self._backed_by(row) if (row := self._shared_row([None])) else None

    @property
    def _shared(self) -> list[str]:
        return [name for name in self.old.columns if name in self.new.columns]

    def _keeps_its_place(self) -> bool:
        """SQLite adds a column last, after a comma and one space, and never a required or a unique one."""
        old, new, index = self.old, self.new, self.old.columns.index(self.one)
        was, now = old.definitions[self.one], new.definitions[self.other]
        is_required = old.default(self.one) is None and ("not", "null") in pairwise(words(was))
        is_unique = not {"unique", "primary"}.isdisjoint(words(was)[1:])
        is_followed = not set(self._shared).isdisjoint(old.columns[index + 1 :])
        keeps_layout = f", {was}" not in old.sql and old.sql.rpartition(was)[::2] == new.sql.rpartition(now)[::2]
        return new.columns.index(self.other) == index and (is_followed or is_required or is_unique or keeps_layout)

    def _has_a_row_against(self) -> bool:
        """Whether a row that stays has another value in the new column than it had in the old one."""
        if not (shared := names(self._shared)):
            return False
        unmatched, kept = " EXCEPT ".join(self._queries(())), f"SELECT {shared} FROM target.{quote(self.new.name)}"
        return exists(self.db, f"SELECT {shared} FROM ({unmatched}) INTERSECT {kept}")

    def _shared_row(self, without: Collection[Value]) -> tuple[Value, ...] | None:
        row: tuple[Value, ...] | None = self.db.execute(
            f"{' INTERSECT '.join(self._queries(without))} LIMIT 1"
        ).fetchone()
        return row

    def _queries(self, without: Collection[Value]) -> Iterator[str]:
        """For each side, the rows that hold none of these values in its own column, which comes last."""
        for side, table, own in (("base", self.old, self.one), ("target", self.new, self.other)):
            condition = " AND ".join(f"{quote(own)} IS NOT {literal(value)}" for value in without) or "1"
            yield f"SELECT {names([*self._shared, own])} FROM {side}.{quote(table.name)} WHERE {condition}"

    def _backed_by(self, *rows: tuple[Value, ...]) -> Rename:
        old, new = [*self._shared, self.one], [*self._shared, self.other]
        evidence = ((dict(zip(old, row, strict=True)), dict(zip(new, row, strict=True))) for row in rows)
        return Rename(self.new.name, self.one, self.other, tuple(evidence))
