"""Where the rows of Postgres merge otherwise than SQLite's: JSONB, times of the last write, and rows with no key."""

from __future__ import annotations

import json
import re
import sqlite3
from dataclasses import replace
from functools import cached_property

from evoundo.resources.postgres.image import PostgresColumn, columns_in, literal, quote
from evoundo.resources.postgres.merge import jsonb
from evoundo.resources.postgres.statements import made_by_default
from evoundo.resources.sqlite.merge.comparison import RowChange
from evoundo.resources.sqlite.merge.row_merge import RowCopies, RowMerge
from evoundo.resources.sqlite.merge.rows import Row
from evoundo.resources.sqlite.merge.sql import Value

_LAST_WRITE = re.compile(r"(?i)(last_?|date_)?(updated?|modified|changed|edited|written)(_?(at|on|time))?|mtime")
_MADE = re.compile(r"(?i)(date_?)?(created?|inserted|added)(_?(at|on|time))?")
_MOST_SEARCHED = 20_000_000


class PostgresRowMerge(RowMerge):
    reuses_numbers = False
    _searched = 0  # rows

    @cached_property
    def _types(self) -> dict[str, str]:
        """Of the columns that have had one type throughout."""
        tables = self.pair.old, self.pair.new, self.attempt.schema.tables.get(self.pair.name)
        sides = [{column[:2] for column in columns_in(table.sql)} for table in tables if table]
        return dict(set.intersection(*sides))

    @cached_property
    def _columns(self) -> list[PostgresColumn]:
        """As they were just before this merge."""
        table = self.attempt.schema.tables.get(self.pair.name)
        return columns_in(table.sql) if table else []

    @cached_property
    def _clocks(self) -> set[str]:
        """The columns that the target lacks, and in which Postgres notes by itself when a row was written."""
        kept = {*(self.pair.new.columns if self.pair.new else ()), *self.pair.perhaps_renamed}
        timed = (c.name for c in self._columns if c.type.startswith("timestamp") and made_by_default(c))
        return {name for name in timed if name not in kept and (_LAST_WRITE.fullmatch(name) or _MADE.fullmatch(name))}

    def run(self) -> None:
        super().run()
        # Such a column goes from later rows too. The table that holds it now is on its way to the new definition.
        is_clear = not any(place.startswith(f"{self.pair.place}/") for place in self.attempt.conflicts)
        for name in self._clocks.intersection(self.pair.columns).difference(self.frozen) if is_clear else ():
            self.attempt.db.execute(f"UPDATE {self.rows.source} SET {quote(name)} = NULL")

    def _holds(self, now: Row, old: Row) -> bool:
        return super()._holds(Row({name: one for name, one in now.cells.items() if name not in self._clocks}), old)

    def _insert(self, change: RowChange, row: Row) -> None:
        later = {c.name: made_by_default(c) for c in self._columns if c.name not in row.cells}
        made = {name: self.attempt.db.execute(f"SELECT {sql}").fetchone()[0] for name, sql in later.items() if sql}
        for column in (c for c in self._columns if c.name in later.keys() - made.keys() and not c.generated):
            if column.required and column.constant is None:  # for an integer key, SQLite would make one up
                raise sqlite3.IntegrityError(f"it has no value for the later column {column.name}")
        super()._insert(change, Row(row.cells | made, row.rowid))

    def _merged(self, change: RowChange, old: Row, new: Row, now: Row) -> dict[str, Value]:
        attempt, place = self.attempt, change.place
        times: dict[str, str] = {}
        values: dict[str, jsonb.MergedValue] = {}
        for name in change.columns if self._selected(change) else ():
            base, target, mine = (row.cells.get(name) for row in (old, new, now))
            if not isinstance(mine, str) or not isinstance(target, str | None) or mine in (base, target):
                continue
            if _LAST_WRITE.fullmatch(name) and (self._types.get(name, "")[:9] == "timestamp" or name in self._clocks):
                times[name] = max(mine, target or "")
            elif self._types.get(name) == "jsonb" and isinstance(base, str) and target:
                values[name] = jsonb.merge(base, target, mine)
        rest = Row(new.cells | {name: old.cells[name] for name in (*times, *values)})
        cells = super()._merged(replace(change, new=rest), old, rest, now)
        clashes = [(name, clash) for name, value in values.items() for clash in value.clashes]
        is_forced = bool(clashes) and attempt.meet(place, "was changed again", *(_shown(clashes, n) for n in (1, 2, 3)))
        cells |= {name: value.forced if is_forced else value.kept for name, value in values.items()}
        cells |= times
        is_all_back = all((now.cells | cells).get(n) == value for n, value in new.cells.items() if n not in times)
        if is_all_back and place in attempt.obstacles and attempt.restores(place):
            cells |= {name: new.cells[name] for name in times}  # nothing of the later write is left
        return {name: value for name, value in cells.items() if value != now.cells[name]}

    def _keyless_gone(self, change: RowChange, old: Row, copies: RowCopies) -> None:
        """Postgres moves a row when it is edited, so only its values can tell what became of it."""
        attempt, place, new = self.attempt, change.place, change.new
        like = [] if copies.has(old) else self._rows_like(old, copies)
        is_of_a_column = new and set(change.columns).isdisjoint(self.pair.shared)  # which went with the row
        if like == [] and (is_of_a_column or not (new and copies.lacks(new))):
            attempt.already(place)
            return
        reason = "was removed since" if like == [] else "was changed or removed since"
        if attempt.meet(place, reason, new, old, like[0] if like else None):
            # An edited row moves towards the end. One that stands before it was most likely always there.
            if len(heirs := [row for row in like or () if (row.rowid or 0) >= (old.rowid or 0)]) == 1:
                self.rows.delete(heirs[0])
                attempt.made += 1
            if new:
                self._insert(change, new)

    def _rows_like(self, old: Row, copies: RowCopies) -> list[Row] | None:
        """The last few with at least half of its telling values. None once the search has cost too much."""
        self._searched += self.attempt.db.execute(f"SELECT count(*) FROM {self.rows.source}").fetchone()[0]
        if self._searched > _MOST_SEARCHED:
            return None
        telling = {name: one for name, one in old.cells.items() if one not in (None, self.rows.table.default(name))}
        shared = " + ".join(f"({quote(name)} IS ?)" for name in telling) or "0"
        found = self.rows.select(
            f"2 * ({shared}) >= {len(telling) or 1} ORDER BY 1 DESC LIMIT 100", [*telling.values()]
        )
        return [row for row in found if not copies.is_counted(row)]


def _shown(clashes: list[tuple[str, jsonb.KeyClash]], side: int) -> str | None:
    paths = (name + "".join(f"->{literal(json.loads(key))}" for key in clash.keys) for name, clash in clashes)
    values = (clash[side] for _, clash in clashes)
    return ", ".join(f"{path} = {value}" for path, value in zip(paths, values, strict=True) if value) or None
