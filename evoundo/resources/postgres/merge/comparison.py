"""Compares two images, without the counters, the order of columns, and the keys that are repeated for SQLite."""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from evoundo.resources.postgres import image
from evoundo.resources.postgres.image import PostgresColumn, PostgresObject
from evoundo.resources.postgres.statements import label
from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.comparison import ImageComparison
from evoundo.resources.sqlite.merge.describe import DescribedChange, describe
from evoundo.resources.sqlite.merge.schema import SchemaObject, Table

ObjectPair = tuple[PostgresObject | None, PostgresObject | None]


def place_of(made: PostgresObject) -> str:
    return places.of_named(*parts) if (parts := label(made)) else places.of_constraints(made.relation)


class PostgresComparison(ImageComparison):
    """An excerpt has only the objects that changed."""

    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__(db, {("table", name) for name in image.OWN_TABLES})
        self.base, self.target = (image.schema_in(db, side) for side in ("base", "target"))
        old, new = self.base.objects, self.target.objects
        self.objects: list[ObjectPair] = [(old.get(key), new.get(key)) for key in sorted(old.keys() | new.keys())]
        self.objects = [(one, other) for one, other in self.objects if one != other]
        self.pragmas = []
        for pair in (pair for pair in self.tables if pair.old and pair.new and not pair.key):
            # Where one side has a key, its rows are named by their positions too.
            pair.stored, pair.old, pair.new = (
                t and replace(t, rowid="_rowid_") for t in (pair.stored, pair.old, pair.new)
            )
        # By these, an index or a trigger is ignored together with its table.
        named = ((parts, made) for pair in self.objects for made in pair if made and (parts := label(made)))
        listed = {parts: SchemaObject(*parts, made.relation, made.sql) for parts, made in named if made.relation}
        self.new = replace(self.new, dependents=listed)

    def is_alike(self, one: Table, other: Table) -> bool:
        return _columns(one) == _columns(other)

    @property
    def is_redefined(self) -> bool:
        tables = (not (pair.old and pair.new and self.is_alike(pair.old, pair.new)) for pair in self.tables)
        return bool(self.renames or self.objects) or any(tables)

    @property
    def differs(self) -> bool:
        return self.is_redefined or any(next(pair.changes(), None) for pair in self.tables)


def _columns(table: Table) -> set[PostgresColumn]:
    return set(image.columns_in(table.sql))


def described(comparison: PostgresComparison) -> Iterator[DescribedChange]:
    whole = set()
    for change in describe(comparison):
        whole.add(f"{change.place}/.")
        if not change.place.endswith("/."):
            yield change
    texts: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for pair in comparison.objects:
        for side, made in enumerate(pair):
            if made:
                texts[place_of(made)][side].append(made.sql)
    for place, sides in texts.items():
        # A table always has its constraints, even if there are none.
        old, new = ("\n".join(side) if side or place.endswith("/.") else None for side in sides)
        yield DescribedChange(place, old, new, detail=place in whole)
