"""Counts rows that have no key, in a temporary database, since there may be millions."""

from __future__ import annotations

import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from evoundo.resources.sqlite.merge.rows import Row
from evoundo.resources.sqlite.merge.sql import digest


class Surplus(Mapping[bytes, int]):
    """For the digest of each row that the two sides hold a different number of: how many more the target has."""

    def __init__(self, base: Iterable[Row], target: Iterable[Row]) -> None:
        listed = (
            (side, position, digest(row.cells.values()), row.rowid)
            for side, rows in enumerate((base, target))
            for position, row in enumerate(rows)
        )
        self._count = 0
        if first := next(listed, None):
            self._db = db = sqlite3.connect("", check_same_thread=False)
            weakref.finalize(self, db.close)
            db.execute("CREATE TABLE listed (side, position, name, id)")
            db.executemany("INSERT INTO listed VALUES (?, ?, ?, ?)", chain([first], listed))
            db.executescript("""
                CREATE TABLE surplus (name PRIMARY KEY, more) WITHOUT ROWID;
                INSERT INTO surplus SELECT name, sum(2 * side - 1) AS more FROM listed GROUP BY name HAVING more;
                CREATE TABLE extra AS SELECT side, position, id
                    FROM (SELECT *, row_number() OVER (PARTITION BY name, side ORDER BY position) AS nth FROM listed)
                    CROSS JOIN surplus USING (name) WHERE nth <= more * (2 * side - 1) ORDER BY side, position;""")
            self._count = db.execute("SELECT count(*) FROM surplus").fetchone()[0]

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[bytes]:
        return (name for (name,) in (self._db.execute("SELECT name FROM surplus") if self else ()))

    def __getitem__(self, name: bytes) -> int:
        if self and (found := self._db.execute("SELECT more FROM surplus WHERE name = ?", [name]).fetchone()):
            return int(found[0])
        raise KeyError(name)

    def extra(self, side: int, rows: Iterable[Row]) -> Iterator[tuple[Row, bool]]:
        """Of a side's rows, given again: each one too many, and whether the other side has one at its rowid."""
        query = (
            "SELECT position, id IN (SELECT id FROM extra WHERE side != ?1) FROM extra WHERE side = ?1 ORDER BY rowid"
        )
        numbered = enumerate(rows)
        for wanted, is_paired in self._db.execute(query, [side]) if self else ():
            yield next(row for position, row in numbered if position == wanted), bool(is_paired)
