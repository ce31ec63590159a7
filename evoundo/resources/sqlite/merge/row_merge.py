"""Makes one table's row changes on the table as it is now, cell by cell."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from evoundo.model.answers import KEY_TAKEN, RENUMBERED
from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.attempt import EditAttempt, Retry
from evoundo.resources.sqlite.merge.comparison import RowChange, TablePair
from evoundo.resources.sqlite.merge.reuse import NewNumbers, may_be_another
from evoundo.resources.sqlite.merge.rows import Row, Rows, pick, show
from evoundo.resources.sqlite.merge.sql import Value, digest, identical

_ANOTHER = "differs in all its other columns now, so it may be another row with the same number"


class RowMerge:
    """`frozen` columns are left as they are. A trigger keeps a running total in each of the `counters`."""

    reuses_numbers = True  # whether a new row may get the number of a deleted one

    def __init__(
        self, attempt: EditAttempt, pair: TablePair, rows: Rows, frozen: Collection[str], counters: Collection[str]
    ) -> None:
        self.attempt, self.pair, self.rows, self.frozen, self.counters = attempt, pair, rows, frozen, counters
        self._deferred: list[tuple[RowChange, Row, dict[str, Value]]] = []
        self._copies: RowCopies | None = None
        self._numbers = NewNumbers(attempt, pair, rows)

    def run(self) -> None:
        for change in self._changes():
            if change.old is None:
                self._swap()
            now = None
            try:
                if not change.keyed:
                    self._keyless(change)
                    continue
                row = change.old or change.new
                assert row
                self._keyed(change, now := next(iter(self.rows.matching(pick(row, self.pair.key))), None))
            except sqlite3.IntegrityError as error:
                self._bar(change.place, error, *((change.new, change.old, now) if change.keyed else ()))
        self._swap()

    def _bar(self, place: str, error: sqlite3.IntegrityError, *values: Row | None) -> None:
        can_restore = str(error).startswith("UNIQUE") and not self.attempt.restores(place)
        self.attempt.bar(place, f"cannot be written now ({error})", *values, can_restore=can_restore)

    def _changes(self) -> Iterator[RowChange]:
        attempt, pair = self.attempt, self.pair
        for change in pair.changes():
            # The values of a column that comes or goes belong to that column, and go wherever it goes.
            of_column = set(change.columns) - set(pair.shared)
            if (self._selected(change) or of_column) and change.place not in attempt.barred:
                yield change

    def _selected(self, change: RowChange) -> bool:
        return self.attempt.selected(self.pair.whole if self.pair.owner else change.place)

    def _keyed(self, change: RowChange, now: Row | None) -> None:
        attempt, place, old, new = self.attempt, change.place, change.old, change.new
        if now is None and new is None:
            assert old
            self._gone(place, old)
        elif now is None:
            assert new
            if old and set(change.columns).isdisjoint(self.pair.shared):
                attempt.already(place)  # it had only a value in a column that comes or goes, and that went with it
            elif old is None or attempt.meet(place, "was removed since", new, old, None):
                self._insert(change, new)
        elif new is None:
            assert old
            if self._holds(now, old) or attempt.meet(place, "was changed since", None, old, now):
                self.rows.delete(now)
                attempt.made += 1
        elif old is not None:
            cells = self._merged(change, old, new, now)
            if not (cells and self._may_be_another(change, old, now)) or attempt.meet(place, _ANOTHER, new, old, now):
                self._update(change, now, cells)
        elif all(identical(now.cells.get(name, value), value) for name, value in new.cells.items()):
            attempt.already(place)
        elif attempt.answers.carry and self.reuses_numbers and (moved := self._numbers.make_way(place, new, now)):
            attempt.meet(place, f"{RENUMBERED} {moved}", new, None, now)
            self._insert(change, new)
        elif attempt.meet(place, KEY_TAKEN, new, None, now):
            self.rows.delete(now)
            self._insert(change, new)
        else:
            attempt.displaced.setdefault(self.pair.name, []).append(new)

    def _may_be_another(self, change: RowChange, old: Row, now: Row) -> bool:
        key, table = self.pair.key, self.pair.old
        others = [name for name in self.pair.shared if name not in (*key, *change.columns) and name in now.cells]
        return self.reuses_numbers and table is not None and may_be_another(table, key, others, old, now)

    def _gone(self, place: str, old: Row) -> None:
        """A row that is to go has gone, unless it lives on under another key."""
        heir = self.rows.successor(old)
        if not heir or digest(pick(heir, self.pair.key).values()) in self._wanted_keys:
            self.attempt.already(place)
        elif self.attempt.meet(place, "is gone, and another row holds its UNIQUE value", None, old, heir):
            self.rows.delete(heir)
            self.attempt.made += 1

    @cached_property
    def _wanted_keys(self) -> set[bytes]:
        return {digest(pick(c.new, self.pair.key).values()) for c in self.pair.changes() if c.new and c.keyed}

    def _holds(self, now: Row, old: Row) -> bool:
        """Whether the row is untouched, in columns that were added since too."""
        table = self.rows.table
        return all(
            identical(value, old.cells[name]) if name in old.cells else value in (None, table.default(name))
            for name, value in now.cells.items()
        )

    def _merged(self, change: RowChange, old: Row, new: Row, now: Row) -> dict[str, Value]:
        attempt, cells, clashes = self.attempt, {}, []
        for name in change.columns:
            if name in self.frozen or (name in self.pair.shared and not self._selected(change)):
                continue
            base, target, value = old.cells[name], new.cells[name], now.cells.get(name)
            if name not in now.cells:
                clashes += [name] if self.pair.new and name in self.pair.new.columns else []
            elif identical(value, base):
                cells[name] = target
            elif name in self.counters and type(base) is type(target) is type(value) is int:
                cells[name] = value + target - base
            elif identical(value, target) and name not in self.pair.perhaps_renamed:
                attempt.already(change.place)
            else:
                clashes.append(name)
        if clashes:
            present = [name for name in clashes if name in now.cells]
            shown = show(pick(new, clashes)), show(pick(old, clashes)), show(pick(now, present)) or None
            reason = "was changed again" if present else self._lacks_column(clashes[0])
            if attempt.meet(change.place, reason, *shown):
                cells |= pick(new, present)
        return cells

    def _lacks_column(self, name: str) -> str:
        return f"has a value for {places.of_column(self.pair.name, name)}, which is not there now"

    def _update(self, change: RowChange, now: Row, cells: dict[str, Value]) -> None:
        if cells:
            try:
                self.rows.update(now, cells)
            except sqlite3.IntegrityError:
                self._deferred.append((change, now, cells))
            self.attempt.made += 1

    def _swap(self) -> None:
        """Rows that trade UNIQUE values cannot be updated one by one: all are taken out, then all put in."""
        deferred, self._deferred = self._deferred, []
        for _, now, _ in deferred:
            self.rows.delete(now)
        failed = False
        for change, now, cells in deferred:
            try:
                self._insert(change, Row({**now.cells, **cells}, now.rowid))
            except sqlite3.IntegrityError as error:
                self._bar(change.place, error, change.new, change.old, now)
                failed = True
        if failed:
            raise Retry

    def _insert(self, change: RowChange, row: Row) -> None:
        attempt, table = self.attempt, self.rows.table
        kept = self.pair.new.columns if self.pair.new else ()
        lost = next((name for name in kept if name not in table.columns and row.cells.get(name) is not None), None)
        if lost is not None and not attempt.meet(change.place, self._lacks_column(lost), row, change.old):
            return
        try:
            self.rows.insert(row)
        except sqlite3.IntegrityError as error:
            if not (str(error).startswith("UNIQUE") and attempt.restores(change.place)):
                raise
            attempt.meet(change.place, f"clashes with a later row ({error})", row, change.old)
            attempt.replacing.append(change.place)
            self.rows.insert(row, "REPLACE")
        attempt.made += 1

    def _keyless(self, change: RowChange) -> None:
        attempt, place, old, new = self.attempt, change.place, change.old, change.new
        if missing := set(self.pair.columns) - set(self.rows.table.columns):
            attempt.bar(place, f"has no key to be found by, and column {min(missing)} is not there now")
            return
        copies = self._copies = self._copies or RowCopies(self.pair, self.rows, attempt.exact)
        if old and new and old.rowid in copies.put_back and copies.has_gained(new):
            attempt.already(place)
            return
        now = copies.take(old) if old else None
        if old and not now:
            self._keyless_gone(change, old, copies)
        elif now and old and new:
            self._update(change, now, self._merged(change, old, new, now))
        elif now and old:
            self._keyed(change, now)
        elif new and copies.lacks(new):
            self._insert(change, new)
        else:
            attempt.already(place)

    def _keyless_gone(self, change: RowChange, old: Row, copies: RowCopies) -> None:
        """There is no copy of the row to spare: it was put back, removed, or edited."""
        attempt, new, edited = self.attempt, change.new, copies.edited.get(_name(old))
        if not (edited or (new and copies.lacks(new))):
            attempt.already(change.place)
            return
        standing = self.rows.at(old.rowid)
        if edited:
            reason = "was changed since" if edited.rowid == old.rowid else "has a twin that was changed since"
        else:
            reason = "was changed or replaced since" if standing else "was removed since"
        if attempt.meet(change.place, reason, new, old, edited or standing):
            if standing and _shares_a_value(old, standing):
                self.rows.delete(standing)
                attempt.made += 1
            if new:
                self._insert(change, new)


class RowCopies:
    """Counts the copies of each changed keyless row: in base, and in the table as it is now."""

    def __init__(self, pair: TablePair, rows: Rows, exact: bool) -> None:
        def keyless_rows(side: int, *, moved: bool = False) -> Iterable[Row]:
            """A table that is to be made, and is there already, has no earlier rows to compare with."""
            return pair.keyless_rows(side, moved=moved) if pair.old else ()

        made = (_name(change.new) for change in pair.changes() if change.new and not change.keyed)
        self.rows, self.surplus, self.exact = rows, pair.surplus if pair.old else Counter(made), exact
        self.columns = pair.columns
        self.base = Counter(name for row in keyless_rows(0) if (name := _name(row)) in self.surplus)
        self.now: dict[bytes, list[int | None]] = {name: [] for name in self.surplus}
        self.keys: dict[bytes, Row] = {}
        # By the values that it had: a row that stands where a copy which is to go stood, and looks like an edit of it.
        self.edited: dict[bytes, Row] = {}
        self.put_back: set[int | None] = set()  # the rowids at which the target's row stands in place of such a copy
        going = {row.rowid: row for row in keyless_rows(0) if self.surplus.get(_name(row), 0) < 0}
        going.pop(None, None)
        coming = {row.rowid: _name(row) for row in keyless_rows(1, moved=True) if row.rowid in going}
        for row in rows.select():
            name, was = digest(pick(row, pair.columns).values()), going.get(row.rowid)
            if name == coming.get(row.rowid):
                self.put_back.add(row.rowid)
            elif was and name != _name(was) and _shares_a_value(was, row):
                self.edited[_name(was)] = row
            if name in self.now:
                self.now[name].append(row.rowid)
                if row.rowid is None:
                    self.keys[name] = row
        self.added: Counter[bytes] = Counter()

    def _wanted(self, name: bytes) -> int:
        return self.base[name] + self.surplus[name]

    def has(self, row: Row) -> bool:
        return bool(self.now[_name(row)])

    def is_counted(self, row: Row) -> bool:
        return digest(pick(row, self.columns).values()) in self.now

    def has_gained(self, row: Row) -> bool:
        return len(self.now[name := _name(row)]) > self.base[name]

    def take(self, row: Row) -> Row | None:
        """A copy to remove, unless there are no more than the target has."""
        rowids = self.now[name := _name(row)]
        if len(rowids) <= self._wanted(name):
            return None
        rowid = rowids.pop(rowids.index(row.rowid) if row.rowid in rowids else -1)
        return self.keys.get(name) or self.rows.at(rowid)

    def lacks(self, row: Row) -> bool:
        """Whether to add one more copy. Those that were put back since are not added again."""
        count = len(self.now[name := _name(row)])
        self.added[name] += 1
        return self.exact or count <= self.base[name] or count + self.added[name] <= self._wanted(name)


def _shares_a_value(old: Row, now: Row) -> bool:
    return any(value is not None and identical(value, now.cells[name]) for name, value in old.cells.items())


def _name(row: Row) -> bytes:
    return digest(row.cells.values())
