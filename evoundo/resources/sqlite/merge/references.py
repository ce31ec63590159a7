"""Foreign keys. They are never enforced while rows are put back, so nothing cascades; they are checked afterwards."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from evoundo.resources.sqlite.merge.schema import Schema
from evoundo.resources.sqlite.merge.sql import Value, quote


@dataclass(frozen=True)
class ForeignKey:
    child: str
    columns: tuple[str, ...]
    parent: str
    targets: tuple[str, ...]

    def orphans(self, db: sqlite3.Connection, side: str = "main") -> Counter[tuple[Value, ...]]:
        """How many rows refer to each parent that is not there."""
        cells = [f"c.{quote(name)}" for name in self.columns]
        found = " AND ".join(f"p.{quote(name)} = {cell}" for name, cell in zip(self.targets, cells, strict=True))
        query = (
            f"SELECT {', '.join(cells)} FROM {side}.{quote(self.child)} c LEFT JOIN {side}.{quote(self.parent)} p "
            f"ON {found} WHERE p.{quote(self.targets[0])} IS NULL AND {' AND '.join(f'{c} NOT NULL' for c in cells)}"
        )
        try:
            return Counter(db.execute(query))
        except sqlite3.OperationalError as error:
            if not str(error).startswith("no such"):
                raise
            return Counter()


def references(db: sqlite3.Connection, schema: Schema, side: str = "main") -> Iterator[ForeignKey]:
    """The foreign keys whose two ends exist, with each name as its table spells it."""
    tables = {name.lower(): table for name, table in schema.tables.items()}
    for child in schema.tables.values():
        if "references" not in child.sql.lower() or child.kind != "ordinary":
            continue
        listed = db.execute(f"PRAGMA {side}.foreign_key_list({quote(child.name)})").fetchall()
        for _, group in groupby(listed, key=lambda part: part[0]):
            parts = list(group)
            if parent := tables.get(parts[0][2].lower()):
                spelt = {name.lower(): name for name in parent.columns}
                named = tuple(spelt[part[4].lower()] for part in parts if part[4] and part[4].lower() in spelt)
                targets = named if parts[0][4] else parent.key
                columns = tuple(part[3] for part in parts if part[3] in child.columns)
                if len(columns) == len(targets) == len(parts):
                    yield ForeignKey(child.name, columns, parent.name, targets)
