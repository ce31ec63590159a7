"""Cuts an image down to the oldest and the newest rows of each table, and reads no others."""

from __future__ import annotations

from contextlib import closing

from evoundo.model.content import Content
from evoundo.resources.sqlite.merge.fulltext import rebuild_index
from evoundo.resources.sqlite.merge.images import WorkingCopy, reading
from evoundo.resources.sqlite.merge.rows import Rows
from evoundo.resources.sqlite.merge.schema import create_table, read_schema
from evoundo.resources.sqlite.merge.sql import quote


def first_and_last(content: Content, count: int) -> Content:
    """Only ordinary tables keep rows. Triggers and views are left out."""
    with reading(image=content) as db, closing(WorkingCopy(content, empty=True)) as copy:
        tables = [table for table in read_schema(db, "image").tables.values() if not table.owner]
        copy.db.execute("PRAGMA ignore_check_constraints = ON")
        copy.db.execute("BEGIN")
        for table in tables:
            create_table(copy.db, table, in_excerpt=True)
        for table in (table for table in tables if table.kind == "ordinary"):
            for direction in "ASC", "DESC":
                order = ", ".join(
                    f"{name} {direction}" for name in [table.rowid] * bool(table.rowid) or map(quote, table.key)
                )
                rows = Rows(db, table, "image").select(f"1 ORDER BY {order or 1} LIMIT {count}")
                Rows(copy.db, table).insert_new(rows)
        for table in tables:
            rebuild_index(copy.db, table)
        copy.db.execute("COMMIT")
        return copy.finish()
