"""Finds the parts of a schema that need a collation, a function or a syntax which this SQLite lacks."""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from evoundo.model.ignored_places import IgnoredPlaces
from evoundo.resources.sqlite import vec0


def unusable_parts(db: sqlite3.Connection, *sides: str) -> dict[tuple[str, str], str]:
    """By type and name, with the reason. No excerpt can hold them."""
    query = "SELECT type, name, sql FROM {}.sqlite_master WHERE sql NOT NULL AND substr(name, 1, 7) != 'sqlite_'"
    found = {}
    for schema in {tuple(db.execute(query.format(side))) for side in sides}:
        with closing(sqlite3.connect(":memory:")) as scratch:
            vec0.load_for(scratch, (sql for _, _, sql in schema))
            # VACUUM may list an index or a trigger before its table.
            for type, name, sql in sorted(schema, key=lambda entry: entry[0] not in ("table", "view")):
                try:
                    if isinstance(sql, str) and not sql.startswith("CREATE VIRTUAL"):
                        scratch.execute(sql)
                except sqlite3.DatabaseError as error:
                    if not str(error).startswith("no such table"):  # the table is named already
                        found[type, name] = str(error)
    return found


def gap_for(unusable: Mapping[tuple[str, str], str], ignored: IgnoredPlaces) -> str:
    parts = [f"{type} {name} ({why})" for (type, name), why in sorted(unusable.items()) if not ignored.covers((name,))]
    return f"has parts that SQLite {sqlite3.sqlite_version} cannot read: {', '.join(parts)}" if parts else ""


def gap_in(path: str, ignored: IgnoredPlaces) -> str:
    with closing(sqlite3.connect(f"{Path(path).absolute().as_uri()}?immutable=1", uri=True)) as db:
        db.execute("PRAGMA writable_schema = ON")
        db.text_factory = lambda data: data.decode(errors="replace")
        return gap_for(unusable_parts(db, "main"), ignored)
