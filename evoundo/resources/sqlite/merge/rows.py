"""Reads and writes single rows, in every kind of table."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, groupby
from typing import NamedTuple

from evoundo.resources.sqlite import vec0
from evoundo.resources.sqlite.merge.schema import Table
from evoundo.resources.sqlite.merge.sql import Value, exists, identical, literal, mark, names, quote

_numbers = count()


class Row(NamedTuple):
    cells: dict[str, Value]
    rowid: int | None = None  # only an implicit one

    def __str__(self) -> str:
        return show(self.cells)


def show(cells: Mapping[str, Value]) -> str:
    return ", ".join(f"{column} = {_shown(value)}" for column, value in cells.items())


def _shown(value: Value) -> str:
    return f"<{len(value):,} bytes>" if isinstance(value, bytes) and len(value) > 64 else literal(value)


def scratch_name() -> str:
    return f"evoundo_scratch_{next(_numbers)}"


def source_of(db: sqlite3.Connection, side: str, table: Table) -> str:
    """What to select a table's rows from. Those of a contentless index are first put together from its terms."""
    if table.kind != "contentless":
        return f"{side}.{quote(table.name)}"
    terms, texts, rows = (f"temp.{scratch_name()}" for _ in range(3))
    columns = table.columns[1:]
    db.execute(f"CREATE VIRTUAL TABLE {terms} USING fts5vocab({side}, {quote(table.name)}, instance)")
    db.execute(f"CREATE TABLE {texts} (doc, col, text, PRIMARY KEY (doc, col))")
    db.execute(
        f"INSERT INTO {texts} SELECT doc, col, group_concat(term, ' ') "
        f"FROM (SELECT * FROM {terms} ORDER BY doc, col, offset) GROUP BY doc, col"
    )
    db.execute(f"CREATE TABLE {rows} (rowid INTEGER PRIMARY KEY, {names(columns)})")
    cells = ", ".join(f"(SELECT text FROM {texts} WHERE doc = id AND col = {literal(name)})" for name in columns)
    db.execute(f"INSERT INTO {rows} SELECT id, {cells} FROM {side}.{quote(table.name + '_docsize')}")
    return rows


class Rows:
    """The rows of one table. Every write names its conflict policy, to overrule an ON CONFLICT in the schema."""

    def __init__(self, db: sqlite3.Connection, table: Table, side: str = "main") -> None:
        self.db, self.table = db, table
        self.source = source_of(db, side, table)
        self._name = quote(table.name)

    def select(self, condition: str = "1", values: Sequence[Value] = ()) -> Iterator[Row]:
        columns = self.table.columns
        query = f"SELECT {self.table.rowid or 'NULL'}, {names(columns)} FROM {self.source} WHERE {condition}"
        for rowid, *cells in self.db.execute(query, values):
            yield Row(dict(zip(columns, cells, strict=True)), rowid)

    def matching(self, cells: Mapping[str, Value]) -> list[Row]:
        """The rows that hold exactly these values."""
        found = self.select(_condition(cells, "IS" if None in cells.values() else "="), list(cells.values()))
        return [row for row in found if all(identical(row.cells[name], value) for name, value in cells.items())]

    def successor(self, row: Row) -> Row | None:
        """The row that holds one of its UNIQUE values now, as after `INSERT OR REPLACE`."""
        found = self.db.execute(
            "SELECT l.name, i.name FROM pragma_index_list(?, 'main') l, pragma_index_info(l.name, 'main') i"
            ' WHERE l."unique" AND NOT l.partial ORDER BY l.name',
            [self.table.name],
        ).fetchall()
        for _, columns in groupby(found, key=lambda column: column[0]):
            cells = {name: row.cells.get(name) for _, name in columns}
            if None not in cells.values() and (holders := self.matching(cells)):
                return holders[0]
        return None

    def at(self, rowid: int | None) -> Row | None:
        return next(iter(list(self.select(f"{self.table.rowid} = ?", [rowid]))), None) if self.table.rowid else None

    def insert(self, row: Row, policy: str = "ABORT") -> None:
        """An implicit rowid is kept where it is free: an index may point to it, and it orders the rows."""
        cells = {name: value for name, value in row.cells.items() if name in self.table.columns}
        alias = self.table.rowid
        if alias and row.rowid is not None:
            taken = exists(self.db, f"SELECT 1 FROM {self._name} WHERE {alias} = {row.rowid}")
            cells |= {} if taken else {alias: row.rowid}
        constructors = (
            self.table.vectors if self.table.vectors and vec0.is_loaded(self.db) else {}
        )  # a stand-in needs none
        marks = ", ".join(f"{constructors.get(name.lower(), '')}({mark(value)})" for name, value in cells.items())
        self.db.execute(f"INSERT OR {policy} INTO {self._name} ({names(cells)}) VALUES ({marks})", [*cells.values()])

    def insert_new(self, rows: Iterable[Row]) -> None:
        """Rows of a table of this definition, with their cells in its order. It skips those that are here."""
        table = self.table
        if table.kind != "ordinary":
            for row in rows:
                if not self.matching(pick(row, table.key)):
                    self.insert(row)
            return
        columns = names([*table.columns, table.rowid] if table.rowid else table.columns)
        values = ((*row.cells.values(), row.rowid) if table.rowid else tuple(row.cells.values()) for row in rows)
        for marks, group in groupby(values, key=lambda cells: ", ".join(map(mark, cells))):
            statement = f"INSERT OR ABORT INTO {self._name} ({columns}) VALUES ({marks}) ON CONFLICT DO NOTHING"
            self.db.executemany(statement, group)

    def delete(self, row: Row) -> None:
        if self.table.kind == "contentless" and self.table.options.get("contentless_delete") != "1":
            columns, marks = names(row.cells), ", ".join(map(mark, row.cells.values()))
            statement = f"INSERT INTO {self._name} ({self._name}, {columns}) VALUES ('delete', {marks})"
            self.db.execute(statement, list(row.cells.values()))
        else:
            handle = self._handle(row)
            self.db.execute(f"DELETE FROM {self._name} WHERE {_condition(handle)}", list(handle.values()))

    def update(self, row: Row, cells: Mapping[str, Value]) -> None:
        # vec0 cannot update a partition key, or a vector that is not of floats.
        if self.table.kind == "contentless" or self.table.vectors:
            self.delete(row)
            self.insert(Row({**row.cells, **cells}))
            return
        handle = self._handle(row)
        settings = ", ".join(f"{quote(name)} = {mark(value)}" for name, value in cells.items())
        statement = f"UPDATE OR ABORT {self._name} SET {settings} WHERE {_condition(handle)}"
        self.db.execute(statement, [*cells.values(), *handle.values()])

    def _handle(self, row: Row) -> dict[str, Value]:
        return {self.table.rowid: row.rowid} if self.table.rowid else pick(row, self.table.key)


def pick(row: Row, columns: Iterable[str]) -> dict[str, Value]:
    return {name: row.cells[name] for name in columns}


def _condition(cells: Mapping[str, Value], operator: str = "=") -> str:
    return " AND ".join(f"{quote(name)} {operator} {mark(value)}" for name, value in cells.items())
