"""Lets SQLite pass over the rows that two large images have alike, which is far quicker than reading them."""

from __future__ import annotations

import sqlite3
from contextlib import suppress

from evoundo.model.content import Content
from evoundo.resources.spool import IN_MEMORY
from evoundo.resources.sqlite.oracle.tables import opened, quoted

_MOST = 1000
_SHARED = """
    SELECT name FROM main.sqlite_master own JOIN other.sqlite_master their USING (type, name, sql)
    WHERE type = 'table' AND own.rootpage AND their.rootpage"""


def unlike_rows(one: Content, other: Content) -> dict[str, str]:
    """For some tables, a condition that leaves out only rows which both sides have alike under the same rowid."""
    found = {}
    if min(one.size, other.size) > IN_MEMORY:
        with suppress(sqlite3.DatabaseError, UnicodeError), opened(one, other=other) as db:
            for (table,) in db.execute(_SHARED).fetchall():
                with suppress(sqlite3.OperationalError):  # it has no rowids
                    if (rowids := _unlike_rowids(db, table)) is not None:
                        found[table] = f"_rowid_ IN ({', '.join(map(str, rowids))})"
    return found


def _unlike_rowids(db: sqlite3.Connection, table: str) -> list[int] | None:
    columns = db.execute("SELECT name, upper(type) FROM pragma_table_xinfo(?, 'main')", [table]).fetchall()
    # In a column of another type, values may be equal that are not the same, such as 1 and 1.0.
    if any(type not in ("INTEGER", "TEXT") or name.lower() == "_rowid_" for name, type in columns):
        return None
    own, their = f"main.{quoted(table)} own", f"other.{quoted(table)} their"
    differs = " OR ".join(f"own.{quoted(name)} IS NOT their.{quoted(name)} COLLATE BINARY" for name, _ in columns)
    query = f"SELECT own._rowid_, their._rowid_ IS NULL FROM {own} LEFT JOIN {their} ON their._rowid_ = own._rowid_"
    unlike = db.execute(f"{query} WHERE their._rowid_ IS NULL OR {differs} LIMIT {_MOST}").fetchall()
    gained = db.execute(f"SELECT (SELECT count(*) FROM {their}) - (SELECT count(*) FROM {own})").fetchone()[0]
    new = gained + sum(is_gone for _, is_gone in unlike)
    if len(unlike) + max(new, 0) >= _MOST:
        return None
    query = f"SELECT _rowid_ FROM {their} WHERE NOT EXISTS (SELECT 1 FROM {own} WHERE own._rowid_ = their._rowid_)"
    return [row[0] for row in (*unlike, *db.execute(f"{query} ORDER BY _rowid_ DESC LIMIT {new}"))]
