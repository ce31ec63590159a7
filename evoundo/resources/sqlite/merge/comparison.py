"""Compares two images, base and target. SQLite does the comparing, and only rows that differ are read."""

from __future__ import annotations

import sqlite3
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from sys import getsizeof
from typing import Any

from evoundo.model.content import Content
from evoundo.resources.sqlite import vec0
from evoundo.resources.sqlite.merge import places, vectors
from evoundo.resources.sqlite.merge.images import reading
from evoundo.resources.sqlite.merge.references import ForeignKey, references
from evoundo.resources.sqlite.merge.renames import column_candidates, find_renames, renamed
from evoundo.resources.sqlite.merge.rows import Row, Rows, pick, scratch_name
from evoundo.resources.sqlite.merge.schema import SchemaObject, Table, read_schema
from evoundo.resources.sqlite.merge.sql import Value, alike, digest, identical, identical_sql, literal, quote
from evoundo.resources.sqlite.merge.surplus import Surplus

_HELD_BYTES = 256 << 10


@dataclass(frozen=True)
class RowChange:
    """Each row has a cell for every column of either side: its default, where that side lacks the column."""

    place: str
    old: Row | None
    new: Row | None
    keyed: bool = True

    @property
    def columns(self) -> list[str]:
        """Those that differ, in a row that both sides have."""
        old, new = self.old, self.new
        return [name for name in old.cells if not identical(old.cells[name], new.cells[name])] if old and new else []


class TablePair:
    """A table in base, as it is after any renames, and in target. `stored` is the base table as the image has it."""

    def __init__(self, db: sqlite3.Connection, stored: Table | None, old: Table | None, new: Table | None) -> None:
        self.db, self.stored, self.old, self.new = db, stored, old, new
        tables = [table for table in (new, old) if table]
        self.name, self.owner = tables[0].name, tables[0].owner
        self.is_separate, self.has_vectors = tables[0].is_separate, bool(tables[0].vectors)
        self.place = places.of_table(self.name)
        self.whole = places.of_table(self.owner or self.name)  # a shadow table is no address of its own
        self.columns = tuple(dict.fromkeys(name for table in tables for name in table.columns))
        self.shared = [name for name in self.columns if all(name in table.columns for table in tables)]
        self.key = tables[0].key if tables[0].key == tables[-1].key else ()
        self.redefined = bool(old and new and not alike(old.sql, new.sql))
        self._is_left_out = False
        self._suspects: list[str] = []  # for each side, a condition that holds for every row that may differ

    def leave_out(self) -> None:
        """Takes its rows for the same on both sides. Like `narrow`, it must come before any question about them."""
        self._is_left_out = True

    def narrow(self, old: Iterable[Value], new: Iterable[Value]) -> None:
        """Compares only the rows with these rowids or, if it has none, with keys that start with these values."""
        assert self.new
        for alias, keys in zip("ab", (old, new), strict=True):
            self.db.execute(f"CREATE TABLE {(listed := f'temp.{scratch_name()}')} (id)")
            self.db.execute("BEGIN")
            self.db.executemany(f"INSERT INTO {listed} VALUES (?)", zip(keys))
            self.db.execute("COMMIT")
            self._suspects.append(f"{alias}.{quote(self.new.rowid or self.key[0])} IN {listed}")

    def narrow_vectors(self, rowids: Mapping[str, Iterable[Value]] | None = None) -> None:
        """For a vec0 table that both sides have. `rowids` are those of its shadow tables that may have been written."""
        assert self.new
        listed = (self.db.execute(f"SELECT name FROM {side}.sqlite_master") for side in ("base", "target"))
        old, new = (set(vec0.shadows(self.name, self.new.sql, (name for (name,) in names))) for names in listed)
        if old and old == new:
            keys = vectors.suspects(self.db, self.name, old, rowids)
            self.narrow(keys, keys)

    def _suspect(self, side: int) -> str:
        return self._suspects[side] if self._suspects else "1"

    @cached_property
    def rows(self) -> tuple[Rows | None, Rows | None]:
        old, new = (
            Rows(self.db, table, side) if table and table.columns else None
            for side, table in (("base", self.stored), ("target", self.new))
        )
        return old, new

    @cached_property
    def perhaps_renamed(self) -> set[str]:
        """The columns that go, where one just like them comes. Any later value in them may be meant for that one."""
        return {name for name, _ in column_candidates(self.old, self.new)} if self.old and self.new else set()

    @cached_property
    def changed(self) -> bool:
        return not (self.old and self.new) or self.redefined or next(self.changes(), None) is not None

    def changes(self) -> Iterator[RowChange]:
        """Rows that go come first and rows that come last, so that each finds its UNIQUE values free."""
        return iter(self._few) if self._few is not None else self._changes()

    @cached_property
    def _few(self) -> list[RowChange] | None:
        """All the changes, if they are small enough to hold. Finding them again would read the whole table again."""
        found, size = [], 0
        for change in self._changes():
            found.append(change)
            size += sum(getsizeof(cell) for row in (change.old, change.new) if row for cell in row.cells.values())
            if size > _HELD_BYTES:
                return None
        return found

    def _changes(self) -> Iterator[RowChange]:
        old, new = (None, None) if self._is_left_out else self.rows
        if old and new and self.has_vectors and not self._suspects:
            self.narrow_vectors()
        if old and new:
            return chain(self._keyed() if self.key else (), self._keyless())
        if rows := old or new:
            return (self._change(row if old else None, row if new else None) for row in rows.select())
        return iter(())

    def _change(self, old: Row | None, new: Row | None) -> RowChange:
        row = old or new
        assert row
        key = pick(row, self.key).values()
        if key and None not in key:
            return RowChange(places.of_row(self.name, key), old, new)
        return RowChange(places.of_keyless_row(self.name, row.rowid), old, new, keyed=False)

    @cached_property
    def _sides(self) -> list[tuple[str, str, dict[str, str]]]:
        """For base (`a`) and target (`b`): the source, the implicit rowid, and an expression for each column."""
        sides = []
        for alias, rows, table, other in zip("ab", self.rows, (self.old, self.new), (self.new, self.old), strict=True):
            assert rows and table and other
            stored = dict(zip(table.columns, rows.table.columns, strict=True))
            cells = {
                c: f"{alias}.{quote(stored[c])}" if c in stored else literal(other.default(c)) for c in self.columns
            }
            sides.append((f"{rows.source} {alias}", f"{alias}.{table.rowid}" if table.rowid else "NULL", cells))
        return sides

    def _select(self, side: int) -> str:
        _, rowid, cells = self._sides[side]
        return ", ".join([rowid, *cells.values()])

    def _row(self, values: tuple[Any, ...]) -> Row:
        return Row(dict(zip(self.columns, values[1:], strict=True)), values[0])

    def changed_rows(self, side: int) -> Iterator[Row]:
        """This side's row of each change, and every copy of a keyless one. A row may come twice."""
        if self._is_left_out:
            return
        if not all(self.rows):
            yield from rows.select() if (rows := self.rows[side]) else ()
            return
        if self._few is not None:
            yield from filter(None, ((change.old, change.new)[side] for change in self._few))
        elif self.key:
            (_, _, own), (other, _, others) = self._sides[side], self._sides[1 - side]
            twin = f"SELECT 1 FROM {other} WHERE {self._joined} AND {identical_sql(own.values(), others.values())}"
            yield from self._where(side, f"{self._is_keyed(side)} AND NOT EXISTS ({twin})")
        yield from self._copies(side)

    @cached_property
    def _joined(self) -> str:
        left, right = ([cells[name] for name in self.key] for _, _, cells in self._sides)
        return " AND ".join([*map("{} = {}".format, left, right), identical_sql(left, right)])

    def _is_keyed(self, side: int) -> str:
        return " AND ".join([self._suspect(side), *(f"{self._sides[side][2][name]} NOT NULL" for name in self.key)])

    def _keyed(self) -> Iterator[RowChange]:
        (base, _, a), (target, _, b) = self._sides

        def lone(side: int, source: str, other: str, other_key: str) -> Iterator[Row]:
            query = f"SELECT {self._select(side)} FROM {source} LEFT JOIN {other} ON {self._joined}"
            return map(self._row, self.db.execute(f"{query} WHERE {self._is_keyed(side)} AND {other_key} IS NULL"))

        yield from (self._change(row, None) for row in lone(0, base, target, b[self.key[0]]))
        both = f"FROM {base} CROSS JOIN {target} ON {self._joined} WHERE {self._suspect(0)}"
        both += f" AND NOT {identical_sql(a.values(), b.values())}"
        width = len(self.columns) + 1
        for values in self.db.execute(f"SELECT {self._select(0)}, {self._select(1)} {both}"):
            yield self._change(self._row(values[:width]), self._row(values[width:]))
        yield from (self._change(None, row) for row in lone(1, target, base, a[self.key[0]]))

    def keyless_rows(self, side: int, *, moved: bool = False) -> Iterator[Row]:
        """Rows with no key, or NULL in it. With `moved`, only those that the other side lacks at the same rowid."""
        return self._where(side, self._is_keyless(side, moved=moved))

    def _copies(self, side: int) -> Iterator[Row]:
        """Every copy of each keyless row that the sides hold a different number of."""
        if not self.surplus:
            return
        condition = self._is_keyless(side, moved=False)
        if self._suspects:
            # SQLite passes over the rows that equal no changed one far faster than a digest does.
            values = [", ".join(f"ifnull({cell}, 0)" for cell in cells.values()) for _, _, cells in self._sides]
            changed = (f"SELECT {values[n]} FROM {self._sides[n][0]} WHERE {self._suspect(n)}" for n in (0, 1))
            condition += f" AND ({values[side]}) IN ({' UNION ALL '.join(changed)})"
        yield from (row for row in self._where(side, condition) if digest(row.cells.values()) in self.surplus)

    def _where(self, side: int, condition: str) -> Iterator[Row]:
        query = f"SELECT {self._select(side)} FROM {self._sides[side][0]} WHERE {condition}"
        yield from map(self._row, self.db.execute(query))

    def _is_keyless(self, side: int, *, moved: bool) -> str:
        (_, rowid, cells), (other, other_rowid, other_cells) = self._sides[side], self._sides[1 - side]
        condition = "(" + (" OR ".join(f"{cells[name]} IS NULL" for name in self.key) or "1") + ")"
        if moved and "NULL" not in (rowid, other_rowid):
            twin = f"{rowid} = {other_rowid} AND {identical_sql(cells.values(), other_cells.values())}"
            condition += f" AND {self._suspect(side)} AND NOT EXISTS (SELECT 1 FROM {other} WHERE {twin})"
        return condition

    @cached_property
    def surplus(self) -> Surplus:
        if self.key and not any(table and table.rowid for table in (self.old, self.new)):
            return Surplus((), ())
        return Surplus(self.keyless_rows(0, moved=True), self.keyless_rows(1, moved=True))

    def _keyless(self) -> Iterator[RowChange]:
        """Keyless rows are a multiset. One that goes and one that comes at the same rowid are one row, edited."""
        for row, is_edited in self.surplus.extra(0, self.keyless_rows(0, moved=True)):
            edited = next(self._where(1, f"{self._sides[1][1]} = {row.rowid}")) if is_edited else None
            yield RowChange(places.of_keyless_row(self.name, row.rowid), row, edited, keyed=False)
        for row, is_edited in self.surplus.extra(1, self.keyless_rows(1, moved=True)):
            if not is_edited:
                yield RowChange(places.of_keyless_row(self.name, row.rowid), None, row, keyed=False)


class ImageComparison:
    """`old` is the schema of base after the renames, so all else can be compared by name."""

    def __init__(self, db: sqlite3.Connection, without: Container[tuple[str, str]] = ()) -> None:
        self.db = db
        schemas = [read_schema(db, side, without) for side in ("base", "target")]
        # A vec0 table that one side cannot open is compared by its shadow tables on both.
        self.closed = {name for schema in schemas for name, table in schema.tables.items() if table.kind == "missing"}
        if self.closed:
            schemas = [read_schema(db, side, without, self.closed) for side in ("base", "target")]
        self.stored = self.old = schemas[0]
        self.new = schemas[1]
        self.renames = list(find_renames(db, self.stored, self.new))
        if self.renames:
            # SQLite renames nothing while a view is broken. A drop and a creation then say it, both ways.
            inverse = [rename.inverse for rename in reversed(self.renames)]
            forth, back = renamed(self.stored, self.renames), renamed(self.new, inverse)
            self.old, self.renames = (forth, self.renames) if forth and back else (self.stored, [])
        was = {rename.new: rename.old for rename in self.renames if rename.table is None}
        self.tables: list[TablePair] = []
        for name in sorted({*self.old.tables, *self.new.tables}):
            stored, old, new = self.stored.tables.get(was.get(name, name)), *self._both(name)
            if old and new and not self._replaced(old, new):
                self.tables.append(TablePair(db, stored, old, new))
            else:
                self.tables += [TablePair(db, stored, old, None)] if old else []
                self.tables += [TablePair(db, None, None, new)] if new else []
        self.dependents: list[tuple[SchemaObject | None, SchemaObject | None]] = []
        for key in {**self.new.dependents, **self.old.dependents}:
            one, other = self.old.dependents.get(key), self.new.dependents.get(key)
            if not (one and other and alike(one.sql, other.sql)):
                self.dependents.append((one, other))
        self.pragmas = [name for name, value in self.old.pragmas.items() if value != self.new.pragmas[name]]

    def is_alike(self, one: Table, other: Table) -> bool:
        """Whether two definitions mean the same."""
        return alike(one.sql, other.sql)

    def _both(self, name: str) -> tuple[Table | None, Table | None]:
        return self.old.tables.get(name), self.new.tables.get(name)

    def _replaced(self, old: Table, new: Table) -> bool:
        """Whether rows cannot be copied from the one definition to the other."""
        if old.owner and old.owner == new.owner:
            one, other = self._both(old.owner)
            return not (one and other and alike(one.sql, other.sql))
        keeps_rows = old.kind == new.kind and old.kind in ("ordinary", "virtual") and old.owner == new.owner
        keeps_rows &= not (old.vectors or new.vectors)
        return not (keeps_rows or (alike(old.sql, new.sql) and old.owner == new.owner))

    @cached_property
    def references(self) -> list[ForeignKey]:
        """The foreign keys of target, and those of base that it lacks."""
        found = chain(references(self.db, self.new, "target"), references(self.db, self.stored, "base"))
        return list(dict.fromkeys(found))

    @property
    def differs(self) -> bool:
        return bool(self.renames or self.dependents or self.pragmas) or any(pair.changed for pair in self.tables)


@contextmanager
def compare(base: Content, target: Content) -> Iterator[ImageComparison]:
    with reading(base=base, target=target) as db:
        yield ImageComparison(db)
