"""Where the rows of Postgres merge otherwise than SQLite's: JSONB, times of the last write, and rows with no key."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from functools import cached_property

from evoundo.resources.postgres.image import columns_in, literal
from evoundo.resources.postgres.merge import jsonb
from evoundo.resources.sqlite.merge.comparison import RowChange
from evoundo.resources.sqlite.merge.row_merge import RowCopies, RowMerge
from evoundo.resources.sqlite.merge.rows import Row
from evoundo.resources.sqlite.merge.sql import Value

_LAST_WRITE = re.compile(r"(?i)(last_?|date_)?(updated?|modified|changed|edited|written)(_?(at|on|time))?|mtime")


class PostgresRowMerge(RowMerge):
    reuses_numbers = False

    @cached_property
    def _types(self) -> dict[str, str]:
        """Of the columns that have had one type throughout."""
        tables = self.pair.old, self.pair.new, self.attempt.schema.tables.get(self.pair.name)
        sides = [{column[:2] for column in columns_in(table.sql)} for table in tables if table]
        return dict(set.intersection(*sides))

    def _merged(self, change: RowChange, old: Row, new: Row, now: Row) -> dict[str, Value]:
        attempt, place = self.attempt, change.place
        times: dict[str, str] = {}
        values: dict[str, jsonb.MergedValue] = {}
        for name in change.columns if self._selected(change) else ():
            base, target, mine = (row.cells.get(name) for row in (old, new, now))
            if not isinstance(mine, str) or not isinstance(target, str | None) or mine in (base, target):
                continue
            if self._types.get(name, "").startswith("timestamp") and _LAST_WRITE.fullmatch(name):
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
        like = [] if copies.has(old) else [row for row in self.rows.select() if self._is_like(old, row, copies)]
        if not like and not (new and copies.lacks(new)):
            attempt.already(place)
            return
        # An edited row moves towards the end. One that stands before it was most likely always there.
        heirs = [row for row in like if (row.rowid or 0) >= (old.rowid or 0)]
        reason = "was changed or removed since" if like else "was removed since"
        if attempt.meet(place, reason, new, old, next(iter(heirs + like), None)):
            if len(heirs) == 1:
                self.rows.delete(heirs[0])
                attempt.made += 1
            if new:
                self._insert(change, new)

    def _is_like(self, old: Row, row: Row, copies: RowCopies) -> bool:
        """Whether it has at least half of the telling values, and is none of the rows that the edit is about."""
        table = self.rows.table
        telling = [name for name, value in old.cells.items() if value not in (None, table.default(name))]
        shared = sum(old.cells[name] == row.cells.get(name) for name in telling)
        return shared > 0 and 2 * shared >= len(telling) and not copies.is_counted(row)


def _shown(clashes: list[tuple[str, jsonb.KeyClash]], side: int) -> str | None:
    paths = (name + "".join(f"->{literal(json.loads(key))}" for key in clash.keys) for name, clash in clashes)
    values = (clash[side] for _, clash in clashes)
    return ", ".join(f"{path} = {value}" for path, value in zip(paths, values, strict=True) if value) or None
