"""Adds the rows of a database that its program made anew to the one that it had lost."""

from __future__ import annotations

import sqlite3
from contextlib import closing

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.edit import begin, edit
from evoundo.resources.sqlite.merge.images import WorkingCopy, reading
from evoundo.resources.sqlite.merge.references import references
from evoundo.resources.sqlite.merge.reuse import is_number_time_or_flag
from evoundo.resources.sqlite.merge.rows import Row, Rows
from evoundo.resources.sqlite.merge.schema import Table, read_schema


def combine(path: str, old: Content, new: Content) -> tuple[Content, bool]:
    """Both have numbered their rows from 1, so a new row gets the next free number unless others may refer to it."""
    with closing(WorkingCopy(old)) as copy, closing(WorkingCopy(new, empty=True)) as blank, reading(new=new) as db:
        blank.db.execute("PRAGMA user_version = 0")  # gives it a first page
        begin(copy.db)
        left = {obstacle.address for obstacle in edit(copy.db, path, blank.finish(), new).obstacles}
        schema, own = read_schema(db, "new"), read_schema(copy.db).tables
        referred_to = {key.parent for key in references(db, schema, "new")}
        for name, table in schema.tables.items() if left else ():
            if name in own and name not in referred_to and _is_numbered(table):
                for row in Rows(db, table, "new").select():
                    place = address.join(path, places.of_row(name, [row.cells[table.key[0]]]))
                    if place in left and _added(Rows(copy.db, own[name]), row, table.key[0]):
                        left.remove(place)
        copy.db.execute("COMMIT")
        return copy.finish(), not left


def _is_numbered(table: Table) -> bool:
    return table.kind == "ordinary" and not table.owner and len(table.key) == 1 and not table.rowid


def _added(rows: Rows, row: Row, key: str) -> bool:
    """A row that differs from its namesake only in numbers and times, such as a schema's version, is the same one."""
    cells = {name: value for name, value in row.cells.items() if name != key}
    if type(row.cells[key]) is not int or not (namesakes := rows.matching({key: row.cells[key]})):
        return False
    if all(is_number_time_or_flag(value) for name, value in cells.items() if namesakes[0].cells.get(name) != value):
        return False
    try:
        rows.insert(Row(cells))
    except sqlite3.IntegrityError:
        return False
    return True
