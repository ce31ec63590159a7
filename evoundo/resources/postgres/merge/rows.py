"""Where the rows of Postgres merge otherwise than SQLite's: JSONB, times, defaults, and rows with no key."""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import islice

from evoundo.resources.postgres.image import INTEGERS, PostgresColumn, columns_in, literal, quote, schema_in
from evoundo.resources.postgres.merge import defaults, jsonb
from evoundo.resources.postgres.statements import made_by_default
from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.attempt import Retry
from evoundo.resources.sqlite.merge.comparison import RowChange
from evoundo.resources.sqlite.merge.row_merge import RowCopies, RowMerge
from evoundo.resources.sqlite.merge.rows import Row
from evoundo.resources.sqlite.merge.sql import Value

_LAST_WRITE = re.compile(r"(?i)(last_?|date_)?(updated?|modified|changed|edited|written)(_?(at|on|time))?|mtime")
_WHOLE = re.compile(r"0|-?[1-9][0-9]*|(0|-?[1-9][0-9]{0,14})\.0+")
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
    def _defaults(self) -> dict[str, Callable[[Value], bool]]:
        """For the columns that the target lacks: whether a value is one that Postgres filled in by itself."""
        pair, found = self.pair, {}
        kept = {*(pair.new.columns if pair.new else ()), *pair.perhaps_renamed}
        going = [column for column in self._columns if column.name not in kept and not column.generated]
        if not going:
            return {}
        now = schema_in(self.attempt.db)
        for column in going:
            name, base, earlier = quote(column.name), pair.rows[0], (None, None)
            if base and column.name in base.table.columns:
                earlier = pair.db.execute(f"SELECT min({name}), max({name}) FROM {base.source}").fetchone()
            if is_default := defaults.recogniser(now, pair.name, column, earlier):
                found[column.name] = is_default
        return found

    def run(self) -> None:
        super().run()
        if self.pair.redefined and (old := self.pair.old) and (new := self.pair.new):
            self._blank_defaults()
            self._bar_misfits({c.name: c.type for c in columns_in(old.sql)}, columns_in(new.sql))

    def _blank_defaults(self) -> None:
        """Without the change, later rows would not have those values. So they do not hold its columns back."""
        if any(place.startswith(f"{self.pair.place}/") for place in self.attempt.conflicts):
            return
        for column in self._columns:
            name, source = quote(column.name), self.rows.source
            if column.name in self._defaults and column.name in self.pair.columns and column.name not in self.frozen:
                self.attempt.db.create_function("is_default", 1, self._defaults[column.name])
                # Rows that share a random id were given it.
                shared = f"SELECT {name} FROM {source} WHERE {name} NOT NULL GROUP BY 1 HAVING count(*) > 1"
                is_own = f"{name} NOT IN ({shared})" if column.type == "uuid" else "1"
                self.attempt.db.execute(f"UPDATE {source} SET {name} = NULL WHERE is_default({name}) AND {is_own}")

    def _bar_misfits(self, types: dict[str, str], wanted: list[PostgresColumn]) -> None:
        """The rows are still staged. Once they are in the table, SQLite has made 7 of '007'."""
        for column in (column for column in wanted if column.name in self.rows.table.columns):
            name, place = column.name, places.of_column(self.pair.name, column.name)
            if name not in types and column.required and name not in self.frozen and not made_by_default(column):
                place, rows = self.pair.place, self.rows.select(f"{quote(name)} IS NULL")
                reason = f"has a later row with no value for the required column {name}, which would return"
            elif column.type in INTEGERS and types.get(name, "integer") not in INTEGERS and self.attempt.wants(place):
                rows = self.rows.select(f"{quote(name)} NOT NULL")
                rows = (row for row in rows if not _WHOLE.fullmatch(str(row.cells[name])))
                reason = f"holds a later value that does not fit {column.type}"
            else:
                continue
            if misfits := [*islice(rows, 1)]:
                self.attempt.bar(place, reason, None, None, misfits[0])
                raise Retry

    def _holds(self, now: Row, old: Row) -> bool:
        filled = {name for name, is_default in self._defaults.items() if is_default(now.cells.get(name))}
        return super()._holds(Row({name: one for name, one in now.cells.items() if name not in filled}), old)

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
            if self._is_later_write(name, mine, base, target):
                times[name] = mine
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

    def _is_later_write(self, name: str, now: str, *earlier: Value) -> bool:
        """Whether the cell only says when the row was last written. Such a time does not go back."""
        is_time = any(column.name == name and column.type.startswith("timestamp") for column in self._columns)
        is_typed = name in self._types or name in self._defaults
        is_later = any(now > time for time in earlier if isinstance(time, str))
        return is_time and is_typed and is_later and bool(_LAST_WRITE.fullmatch(name))

    def _keyless_gone(self, change: RowChange, old: Row, copies: RowCopies) -> None:
        """Postgres moves a row when it is edited, so only its values can tell what became of it."""
        attempt, place, new = self.attempt, change.place, change.new
        like = [] if copies.has(old) else self._rows_like(old, copies)
        is_of_a_column = new and set(change.columns).isdisjoint(self.pair.shared)  # which went with the row
        if like == [] and (is_of_a_column or not (new and copies.lacks(new))):
            attempt.already(place)
            return
        if attempt.meet(place, "was changed or removed since", new, old, like[0] if like else None):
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
