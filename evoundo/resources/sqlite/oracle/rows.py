"""One world's copy of a small database: its rows, and what a few statements make of it."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from evoundo.model.content import Content
from evoundo.model.state import Excerpt, Image
from evoundo.resources.sqlite import vec0
from evoundo.resources.sqlite.oracle.tables import StoredTable, is_sound, lexemes, opened, quoted, rows, schema, tables
from evoundo.resources.sqlite.oracle.vectors import equals, placeholder

Cells = dict[str, Any]
Statement = tuple[str, Sequence[Any]]


class DatabaseRows:
    """Only tables that a program writes its own rows to are in `tables`."""

    def __init__(self, inode: Image | Excerpt) -> None:
        self.inode, self._content = inode, inode.content
        with opened(inode.content) as db:
            self.all_tables = tables(db)
            self.tables = {name: table for name, table in self.all_tables.items() if table.columns}
            self.rows = {
                name: [dict(zip(table.columns, row, strict=True)) for row in rows(db, table)]
                for name, table in self.tables.items()
            }
            self.triggers = schema(db, "trigger")
            self.indexes = schema(db, "index")
            self.version: int = db.execute("PRAGMA user_version").fetchone()[0]
            self.types, self.clocks, self.unique, self.links, self.required = {}, {}, {}, {}, {}
            for name, table in self.tables.items():
                info = db.execute("SELECT name, type, dflt_value FROM pragma_table_info(?)", [name]).fetchall()
                self.types[name] = {column: type.upper() for column, type, _ in info}
                self.clocks[name] = {c for c, _, value in info if re.search(r"(?i)current_|random|'now'", value or "")}
                self.unique[name] = {*table.key, *_column(db, _UNIQUE, name)}
                self.required[name] = _column(db, _REQUIRED, name)
                self.links[name] = _column(db, 'SELECT "from" FROM pragma_foreign_key_list(?)', name)
            self._orphans = _orphans(db)

    def checks_refuse_defaults(self, table: StoredTable, columns: Sequence[str], made_up: Cells) -> bool:
        """Whether no row could do without its values in these columns. `made_up` stands in if there is none."""
        parts = [part.lower() for part in lexemes(table.sql)]
        if "check" not in parts or all(parts.count(column.lower()) == 1 for column in columns):
            return False
        try:
            with self._holding(table, None if self.rows[table.name] else made_up) as db:
                defaults = dict(db.execute("SELECT name, dflt_value FROM pragma_table_info(?)", [table.name]))
                settings = ", ".join(f"{quoted(column)} = {defaults[column] or 'NULL'}" for column in columns)
                return not db.execute(f"UPDATE OR IGNORE {quoted(table.name)} SET {settings}").rowcount
        except sqlite3.DatabaseError:
            return True

    def fitted(self, table: StoredTable, row: Cells) -> Cells:
        """The row, with each value that a CHECK refuses replaced by one that it takes, where one is found."""
        parts = lexemes(table.sql)
        named = [p[1:-1] if p[0] == "'" else int(p) for p in parts if p[0] == "'" or (p.isdecimal() and len(p) < 18)]
        row = dict(row)
        with suppress(sqlite3.DatabaseError, UnicodeEncodeError), self._holding(table, row) as db:
            for column, own in row.items():
                held = [other[column] for other in self.rows[table.name]]
                similar = [text[:-1] + end for text in held[:1] if isinstance(text, str) for end in "0aA"]
                taken = held if column in self.unique[table.name] else []
                setting = f"UPDATE OR IGNORE {quoted(table.name)} SET {quoted(column)} = ?"
                for value in (own, *similar, *named, "{}", 1, None):
                    with suppress(sqlite3.DatabaseError):  # such as text in a STRICT table's integer
                        if value not in taken and db.execute(setting, [value]).rowcount:
                            row[column] = value
                            break
        return row

    @contextmanager
    def _holding(self, table: StoredTable, row: Cells | None) -> Iterator[sqlite3.Connection]:
        """A copy without triggers. Given a row, the table holds only that, whatever its CHECKs say.

        An UPDATE runs only the CHECKs that read its columns, so each column can be tried alone there.
        """
        with opened(self._content, writable=True) as db:
            for name in self.triggers:
                db.execute(f"DROP TRIGGER {quoted(name)}")
            if row:
                db.execute(f"DELETE FROM {quoted(table.name)}")
                db.execute("PRAGMA ignore_check_constraints = ON")
                db.execute(*insert(table, row))
                db.execute("PRAGMA ignore_check_constraints = OFF")
            yield db

    def edited(
        self, statements: Sequence[Statement], other: DatabaseRows, *, sound: bool = True
    ) -> Image | Excerpt | None:
        """None if they break a constraint. Where it need not be `sound`, CHECKs and foreign keys do not count.

        A drift is one edit to both worlds, so the only triggers that fire are those in both that feed a virtual table.
        """
        silent = {name: sql for name, sql in self.triggers.items() if not self._feeds_index(sql, other)}
        with opened(self._content, writable=True) as db:
            try:
                for name in silent:
                    db.execute(f"DROP TRIGGER {quoted(name)}")
                db.execute(f"PRAGMA ignore_check_constraints = {not sound}")
                vec0.load_for(db, [*(table.sql for table in self.all_tables.values()), *(sql for sql, _ in statements)])
                for statement in statements:
                    db.execute(*statement)
                if silent:
                    self._restore_triggers(db, silent)
                for index in self.all_tables.values():
                    if index.content and not is_sound(db, index):
                        db.execute(f"INSERT INTO {quoted(index.name)} ({quoted(index.name)}) VALUES ('rebuild')")
                if sound and (_orphans(db) > self._orphans or not self.accepts(db)):
                    return None
            except (sqlite3.DatabaseError, UnicodeEncodeError, OverflowError):
                return None
            data = db.serialize()
        return replace(self.inode, content=Content(data[:18] + self._content.read()[18:20] + data[20:]))

    def accepts(self, db: sqlite3.Connection) -> bool:
        """Whether an edited copy meets the rules that SQLite does not know."""
        return True

    def _feeds_index(self, sql: str, other: DatabaseRows) -> bool:
        parts = [part.lower() for part in lexemes(sql)]
        body = set(parts[parts.index("begin") :])
        named = [table for name, table in self.all_tables.items() if name.lower() in body]
        return sql in other.triggers.values() and bool(named) and all(table.module for table in named)

    def _restore_triggers(self, db: sqlite3.Connection, silent: Mapping[str, str]) -> None:
        for sql in silent.values():
            try:
                db.execute(sql)
            except sqlite3.OperationalError as error:
                # A trigger goes with its table.
                if "no such table" not in str(error):
                    raise


_REQUIRED = """SELECT name FROM pragma_table_info(?) WHERE "notnull" AND upper(ifnull(dflt_value, 'NULL')) = 'NULL'"""
_UNIQUE = 'SELECT c.name FROM pragma_index_list(?) i, pragma_index_info(i.name) c WHERE i."unique"'


def _column(db: sqlite3.Connection, query: str, table: str) -> set[str]:
    return {value for (value,) in db.execute(query, [table])}


def _orphans(db: sqlite3.Connection) -> int:
    try:
        return len(db.execute("PRAGMA foreign_key_check").fetchall())
    except sqlite3.OperationalError:  # a foreign key that names no key
        return 0


def insert(table: StoredTable, cells: Cells) -> Statement:
    columns, marks = ", ".join(map(quoted, cells)), ", ".join(placeholder(table, column) for column in cells)
    return f"INSERT OR ABORT INTO {quoted(table.name)} ({columns}) VALUES ({marks})", list(cells.values())


def update(table: StoredTable, row: Cells, cells: Cells) -> Statement:
    condition, values = _one(table, row)
    settings = ", ".join(f"{quoted(column)} = {placeholder(table, column)}" for column in cells)
    return f"UPDATE OR ABORT {quoted(table.name)} SET {settings} WHERE {condition}", [*cells.values(), *values]


def delete(table: StoredTable, row: Cells) -> Statement:
    condition, values = _one(table, row)
    return f"DELETE FROM {quoted(table.name)} WHERE {condition}", values


def _one(table: StoredTable, row: Cells) -> Statement:
    """The condition for one row: its key, or else the first with all its values."""
    keyed = bool(table.key) and all(row[column] is not None for column in table.key)
    columns: Collection[str] = table.key if keyed else row
    exactly = "" if keyed else " COLLATE BINARY"
    condition = " AND ".join(
        f"{quoted(c)} {equals(table)} ?{exactly} AND typeof({quoted(c)}) = typeof(?)" for c in columns
    )
    if not keyed:
        condition = f"_rowid_ = (SELECT _rowid_ FROM {quoted(table.name)} WHERE {condition})"
    return condition, [row[column] for column in columns for _ in range(2)]
