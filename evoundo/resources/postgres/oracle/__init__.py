"""The oracle of Postgres. It is SQLite's, run on images. Postgres can hold every state that it makes."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from functools import partial

from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.drift import Aim
from evoundo.model.scope import Scope
from evoundo.model.state import Excerpt, Image
from evoundo.resources.postgres import image
from evoundo.resources.postgres.oracle.drift import PostgresDrifts
from evoundo.resources.postgres.oracle.rows import own_tables
from evoundo.resources.postgres.statements import column_text, label, table_text
from evoundo.resources.sqlite import oracle as sqlite
from evoundo.resources.sqlite.oracle.comparison import ImageReader
from evoundo.resources.sqlite.oracle.drift import aims_at
from evoundo.resources.sqlite.oracle.tables import opened, place, quoted


def _in_schema(*sides: sqlite3.Connection) -> Iterator[tuple[str, str | None, str | None]]:
    """The order of columns and the counters of sequences do not count."""
    one, other = map(image.schema_in, sides)
    for name in sorted(one.tables.keys() ^ other.tables.keys()):
        wanted, found = (table_text(name, side.tables[name]) if name in side.tables else None for side in (one, other))
        yield place(name), wanted, found
    for name in sorted(one.tables.keys() & other.tables.keys()):
        old, new = ({column.name: column_text(column) for column in side.tables[name]} for side in (one, other))
        yield from ((f"{place(name)}/.{c}", old.get(c), new.get(c)) for c in old | new if old.get(c) != new.get(c))
    for key, made in (one.objects | other.objects).items():
        wanted, found = (side.objects[key].sql if key in side.objects else None for side in (one, other))
        if wanted != found:
            named = label(made)
            yield f"{named[0]}:{place(named[1])}" if named else f"{place(made.relation)}/.", wanted, found


_READER = ImageReader(own_tables, _in_schema)
mismatches = partial(sqlite.mismatches, reader=_READER)
holdings = partial(sqlite.holdings, reader=_READER)
writes = partial(sqlite.writes, reader=_READER)
gaps, is_valid = sqlite.gaps, sqlite.is_valid


def aims(change: Change, paths: Sequence[str], scope: Scope) -> Iterator[Aim]:
    for path in paths:
        match change.before.get(path), change.after.get(path):
            case (Image("postgres") | Excerpt("postgres")) as before, (
                Image("postgres") | Excerpt("postgres")
            ) as after:
                yield from aims_at(path, before, after, PostgresDrifts)


def sample(before: Content, after: Content) -> tuple[Content, Content]:
    """With the whole schema, and no row without its parent, so that a server can load it."""
    old, new = sqlite.sample(before, after, whole=image.OWN_TABLES)
    return (before, after) if old is before else (_without_orphans(old), _without_orphans(new))


def _without_orphans(content: Content) -> Content:
    """A long chain of parents ends where the sample does."""
    with opened(content, writable=True) as db:
        while orphans := db.execute("PRAGMA foreign_key_check").fetchall():
            for table, rowid, _, link in orphans:
                columns = db.execute('SELECT "from" FROM pragma_foreign_key_list(?) WHERE id = ?', [table, link])
                cut = ", ".join(f"{quoted(column)} = NULL" for (column,) in columns)
                try:
                    db.execute(f"UPDATE {quoted(table)} SET {cut} WHERE _rowid_ = ?", [rowid])
                except sqlite3.IntegrityError:
                    db.execute(f"DELETE FROM {quoted(table)} WHERE _rowid_ = ?", [rowid])
        return Content(db.serialize()) if db.total_changes else content
