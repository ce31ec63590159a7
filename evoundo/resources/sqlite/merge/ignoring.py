"""Gives one image the ignored tables of another, and some of its rows or cells."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from contextlib import closing

from evoundo.model.content import Content
from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.dependents import drop
from evoundo.resources.sqlite.merge.dialect import SQLITE, MergeDialect
from evoundo.resources.sqlite.merge.edit import begin, edit
from evoundo.resources.sqlite.merge.excerpts import small
from evoundo.resources.sqlite.merge.images import WorkingCopy, reading
from evoundo.resources.sqlite.merge.rows import Rows, pick
from evoundo.resources.sqlite.merge.schema import read_schema
from evoundo.resources.sqlite.merge.sql import Value


def with_tables_of(
    path: str,
    own: Content,
    source: Content,
    is_ignored: Callable[[str], bool],
    rows: Container[str],
    dialect: MergeDialect = SQLITE,
) -> Content:
    """An index or a trigger goes with its table. Dropping a table is no volatile write, so it stays a difference."""
    pair = small(own, source)
    with dialect.compare(*pair) as comparison:
        # Under an ignored name, a tracked table would vanish without an effect.
        if any(one.table is None and is_ignored(one.old) != is_ignored(one.new) for one in comparison.renames):
            return own
        dropped = comparison.old.tables.keys() - comparison.new.tables.keys()
        tables = {key: one.table for side in (comparison.old, comparison.new) for key, one in side.dependents.items()}

    def is_selected(place: str) -> bool:
        type, name, _ = places.parts(place)
        table = name if type == "table" else tables.get((type, name), place)
        return (is_ignored(table) or place in rows) and table not in dropped

    with closing(WorkingCopy(own, gain=pair[1].size)) as copy:
        begin(copy.db)
        if not edit(copy.db, path, *pair, selected=is_selected, dialect=dialect).made:
            return own
        copy.db.execute("COMMIT")
        return copy.finish()


def with_cells_of(
    own: Content, source: Content, tables: Iterable[str], is_taken: Callable[[str, str, Value, Value], bool]
) -> Content:
    """In the rows that both have. `is_taken` gets the table, the column and the two values."""
    with closing(WorkingCopy(own)) as copy, reading(image=source) as db:
        triggers = [one for one in read_schema(copy.db).dependents.values() if one.type == "trigger"]
        for trigger in triggers:
            drop(copy.db, trigger)
        ours, theirs = read_schema(copy.db).tables, read_schema(db, "image").tables
        named = {name.lower(): name for name in ours.keys() & theirs.keys() if ours[name].key == theirs[name].key}
        for table, name in ((table, named[table.lower()]) for table in tables if table.lower() in named):
            rows, others = Rows(copy.db, ours[name]), Rows(db, theirs[name], "image")
            for row in list(rows.select()) if ours[name].key else ():
                for other in others.matching(pick(row, ours[name].key))[:1]:
                    shared = pick(other, row.cells.keys() & other.cells.keys())
                    if cells := {at: new for at, new in shared.items() if is_taken(table, at, row.cells[at], new)}:
                        rows.update(row, cells)
        for trigger in triggers:
            copy.db.execute(trigger.sql)
        return copy.finish() if copy.db.total_changes else own
