"""Indexes, views and triggers: which ones the database should end with, and who needs a name that would go."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection
from itertools import pairwise

from evoundo.resources.sqlite.merge import definitions, places
from evoundo.resources.sqlite.merge.attempt import EditAttempt, Retry, fate_of
from evoundo.resources.sqlite.merge.schema import Schema, SchemaObject, Table, read_schema, sql_of
from evoundo.resources.sqlite.merge.sql import alike, quote, words


def place_of(dependent: SchemaObject) -> str:
    return places.of_named(dependent.type, dependent.name)


def drop(db: sqlite3.Connection, dependent: SchemaObject) -> None:
    db.execute(f"DROP {dependent.type} IF EXISTS {quote(dependent.name)}")


def _uses(dependent: SchemaObject, table: str, column: str | None = None) -> bool:
    used = {dependent.table.lower()} if dependent.type == "index" else set(words(dependent.sql)[3:])
    return table.lower() in used and (column is None or column.lower() in words(dependent.sql)[3:])


class SchemaObjectMerge:
    """Decides first and writes last, because tables change in between."""

    def __init__(self, attempt: EditAttempt, now: Schema) -> None:
        self.attempt, self.now = attempt, now
        self.final = dict(now.dependents)
        self.dropped: set[str] = set()  # tables that go, whose own references do not count
        for old, new in attempt.comparison.dependents:
            self._decide(old, new)
        for (type, name), view in now.dependents.items():
            if type == "view" and (type, name) not in self.final and self.in_use(place_of(view), name):
                self.keep(name)
                self.final[type, name] = view

    def _decide(self, old: SchemaObject | None, new: SchemaObject | None) -> None:
        one = old or new
        assert one
        attempt, key, place = self.attempt, (one.type, one.name), place_of(one)
        target, base, mine = map(sql_of, (new, old, self.final.get(key)))
        if not attempt.wants(place):
            return
        if alike(mine, target):
            attempt.already(place)
        elif alike(mine, base) or attempt.meet(place, fate_of(base, mine), target, base, mine):
            attempt.made += 1
            if new:
                self.final[key] = new
            else:
                del self.final[key]

    def keep(self, table: str) -> None:
        """What hangs on a table or a view stays when that stays."""
        mine = self.now.dependents.items()
        self.final |= {key: d for key, d in mine if d.table.lower() == table.lower() and key not in self.final}

    def in_use(self, place: str, table: str, column: str | None = None) -> bool:
        """Whether something that the target lacks needs this table or column. Force drops an index, view or trigger."""
        attempt, target = self.attempt, self.attempt.comparison.new
        for name, other in self.now.tables.items():
            if name not in (table, *self.dropped) and self._refers(other, table, column):
                attempt.bar(place, f"is used by {places.of_table(name)}", None, None, other.sql)
                return True
        for key, user in list(self.final.items()):
            theirs = target.dependents.get(key)
            if _uses(user, table, column) and not (theirs and alike(theirs.sql, user.sql)):
                if not attempt.meet(place, f"is used by {place_of(user)}", None, None, user.sql):
                    return True
                del self.final[key]
                if user.type == "view":
                    self.in_use(place, user.name)
        return False

    def _refers(self, other: Table, table: str, column: str | None) -> bool:
        """Whether a foreign key or a full-text index names it, in a part of `other` that the edit does not decide."""
        attempt = self.attempt
        old, new = (schema.tables.get(other.name) for schema in (attempt.comparison.old, attempt.comparison.new))
        for part, sql in definitions.parts_of(other).items():
            used = words(sql)
            links = {word for before, word in pairwise(used) if before == "references"}
            if (
                table.lower() in {*links, other.options.get("content", "").lower()}
                and (column or table).lower() in used
            ):
                stays = {definitions.place_of(other.name, part), places.of_table(other.name)} & attempt.barred.keys()
                known = [new] if stays or not new else [new, old]
                if not any(side and alike(definitions.parts_of(side).get(part), sql) for side in known):
                    return True
        return False

    def clear(self, touched: Collection[str]) -> None:
        """Drops what goes or changes, and every trigger of a table about to be written to: its work is in the rows."""
        for key, dependent in self.now.dependents.items():
            if self.final.get(key) != dependent or (dependent.type == "trigger" and dependent.table.lower() in touched):
                drop(self.attempt.db, dependent)

    def create(self) -> None:
        attempt, target = self.attempt, self.attempt.comparison.new
        schema = read_schema(attempt.db)
        absent = [(name, None) for name in target.tables if name not in schema.tables] + [
            (name, column)
            for name, table in target.tables.items()
            for column in table.definitions
            if name in schema.tables and column not in schema.tables[name].definitions
        ]
        # Triggers fire in an order that follows from their age, so those that come back take their old turn.
        order = self.final if self.final.keys() <= self.now.dependents.keys() else {**target.dependents, **self.final}
        for key in sorted(order, key=lambda key: key[0] == "trigger"):
            if not (dependent := self.final.get(key)) or key in schema.dependents:
                continue
            ours = dependent != self.now.dependents.get(key)
            place = place_of(dependent)
            if ours and (need := next((name for name in absent if _uses(dependent, *name)), None)):
                attempt.bar(place, f"needs {'.'.join(filter(None, need))}, which is not there", dependent.sql)
                raise Retry
            try:
                attempt.db.execute(dependent.sql)
            except (sqlite3.OperationalError, sqlite3.IntegrityError) as error:
                if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT):
                    raise
                place = place if ours else places.of_table(dependent.table)
                attempt.bar(place, f"does not fit what is there now ({error})", dependent.sql if ours else None)
                raise Retry from error
