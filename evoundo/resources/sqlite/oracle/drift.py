"""Drift in a SQLite database: at the rows that a mutation changed, beside them, and in other tables."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from evoundo.model import address
from evoundo.model.draw import Draw
from evoundo.model.drift import Aim, Edit, Reach
from evoundo.model.state import Excerpt, Image
from evoundo.resources.sqlite.oracle.rows import Cells, DatabaseRows, Statement, delete, insert, update
from evoundo.resources.sqlite.oracle.tables import IN_MEMORY, StoredTable, lexemes, place, quoted
from evoundo.resources.sqlite.oracle.vectors import fresh_value

_MAX_COLUMNS, _MAX_ROWS = 6, 16
_SUPPLY = "or supply an undo, with a workload in the policy that adds such rows."
_KEEP_COLUMN = (
    "Rows that are added later must fit the old table too. Keep the old column, or give it a default in an earlier"
    f" change, and give any new column a default; {_SUPPLY}"
)
_KEEP_TABLE = f"Rows that are added later must fit the old table too. Rename it in a change of its own, {_SUPPLY}"


def aims_at(
    path: str, before: Image | Excerpt | None, after: Image | Excerpt | None, kind: type[DatabaseDrifts] | None = None
) -> Iterator[Aim]:
    """None stands for a database that the mutation created or deleted. One that cannot be read gets no drift."""
    kind = kind or DatabaseDrifts
    present = [side for side in (before, after) if side]
    if not present or any(side.content.size > IN_MEMORY for side in present):
        return
    try:
        old = kind.world(present[0])
        new = old if present[0] == present[-1] else kind.world(present[-1])
    except (sqlite3.DatabaseError, UnicodeError):
        return
    drifts = kind(path, old, new, after)
    if before and after:
        yield from drifts.aims()
    else:
        yield Aim("other value" if before else "exists already", path, partial(drifts.new_table, alone=True), "own")
        for table in old.tables.values():
            yield Aim("other value" if before else "exists already", path, partial(drifts.own_row, table, ()), "own")


class DatabaseDrifts:
    """A database that keeps its image in a SQLite file replaces what must fit its own types and schema."""

    world = DatabaseRows

    def __init__(self, path: str, old: DatabaseRows, new: DatabaseRows, after: Image | Excerpt | None) -> None:
        self.path, self.old, self.new, self.after = path, old, new, after

    def aims(self) -> Iterator[Aim]:
        old, new = self.old, self.new
        for name, table in old.tables.items():
            if name in new.tables:
                yield from self._table_aims(table, new.tables[name])
            else:
                yield self._aim("other value", "own", self.own_row, table, ())
                if dropping := self._dropping(table):
                    yield self._aim("absent", "own", self._plain, place(name), "is absent", dropping)
        for name, table in new.tables.items():
            if name not in old.all_tables:
                if creating := self._creating(table):
                    yield self._aim("exists already", "own", self.own_row, table, creating)
                if former := next((other for other in old.tables.values() if self._succeeds(table, other)), None):
                    yield self._new_shape_aim(former, table)
        for name, sql in (old.indexes | new.indexes).items():
            where = f"index:{place(name)}"
            if name not in old.indexes:
                yield self._aim("exists already", "own", self._plain, where, "exists already", [(sql, ())])
            elif name not in new.indexes:
                yield self._aim("absent", "own", self._plain, where, "is absent", [(f"DROP INDEX {quoted(name)}", ())])
        if old.version != new.version:
            yield self._aim("other value", "own", self._other_version)
        yield self._aim("new table", "far", self.new_table)

    def _dropping(self, table: StoredTable) -> list[Statement]:
        return [(f"DROP TABLE {quoted(table.name)}", ())]

    def _creating(self, table: StoredTable) -> list[Statement]:
        return [(table.sql, ())]

    def _with_a_note(self, name: str, note: str) -> list[Statement]:
        return [(f"CREATE TABLE {name} AS SELECT '{note}' AS note", ())]

    def _table_aims(self, table: StoredTable, theirs: StoredTable) -> Iterator[Aim]:
        name = table.name
        shared = [column for column in table.columns if column in theirs.columns]
        sides = self.old.rows[name], self.new.rows[name]
        mine, others = (Counter(repr([row[c] for c in shared]) for row in rows) for rows in sides)
        gone: list[Cells] = []
        steady: list[Cells] = []
        for row in sides[0]:
            text = repr([row[c] for c in shared])
            (steady if mine[text] == others[text] else gone).append(row)
        come = [row for row in sides[1] if others[text := repr([row[c] for c in shared])] != mine[text]]
        reach: Reach = "near" if gone or come or table.sql != theirs.sql else "far"
        dropped = [column for column in table.columns if column not in shared]
        new_row = self._aim("new row", reach, self._new_row, table, shared, steady)
        has_new_shape = bool(dropped) and (not self.new.required[name] <= set(shared) or self._requires(table, dropped))
        is_all_evidence = table.columns != theirs.columns and not has_new_shape
        yield replace(new_row, untried=self._no_row(theirs)) if is_all_evidence else new_row
        if steady and shared:
            yield self._aim("sibling row", reach, self._sibling, table, theirs, shared, steady)

        key = table.key if table.key == theirs.key else ()
        later = {_key(row, key): row for row in come if key and None not in _key(row, key)}
        modified = [(row, later[_key(row, key)]) for row in gone if _key(row, key) in later]
        created = [row for row in come if not any(row is made for _, made in modified)]
        if has_new_shape:
            yield self._new_shape_aim(table, theirs)
        if changed := gone or (sides[0] if dropped else []):
            pairs = [(row, later.get(_key(row, table.key), {})) for row in changed]
            rewritten = [c for c in shared if any(c in made and repr(row[c]) != repr(made[c]) for row, made in pairs)]
            partly = all(made for _, made in pairs) or not gone
            for column in self._free(table, rewritten + dropped if partly else table.columns)[:_MAX_COLUMNS]:
                yield self._aim("other value", "own", self._other_value, table, changed, column)
            yield self._aim("absent", "own", self._absent, table, changed)
        if created:
            yield self._aim("exists already", "own", self._exists, table, shared, created)
        if modified:
            yield Aim("other column", self.path, partial(self._other_column, table, theirs, modified), plans_only=True)

    def _requires(self, table: StoredTable, columns: list[str]) -> bool:
        """Whether a row needed a value in one of these columns before the mutation."""
        made_up = {column: self._fresh(Draw(0, 0), table, column) for column in table.columns}
        is_declared = not self.old.required[table.name].isdisjoint(columns)
        return is_declared or self.old.checks_refuse_defaults(table, columns, made_up)

    def _new_shape_aim(self, old: StoredTable, new: StoredTable) -> Aim:
        aim = self._aim("new row", "mutated", self._row_of_new_shape, old, new)
        hint = _KEEP_COLUMN if old.name == new.name else _KEEP_TABLE
        return replace(aim, untried=self._no_row(new), is_needed=not _differ_only_in_names(old, new), hint=hint)

    def _no_row(self, table: StoredTable) -> str:
        return f"No row could be made up for {self._at(table)}, so the undo was not tried with a later row there."

    def _succeeds(self, new: StoredTable, old: StoredTable) -> bool:
        """Whether a table that is gone lives on in this new one, which will get the rows that it would have got."""
        shared = [column for column in old.columns if column in new.columns]
        if old.name in self.new.tables or new.module or set(shared) <= set(old.key):
            return False
        sides = self.old.rows[old.name], self.new.rows[new.name]
        one, other = ({repr([row[column] for column in shared]) for row in rows} for rows in sides)
        is_renamed = new.sql.startswith(f"CREATE TABLE {quoted(new.name)}")  # SQLite quotes the name that it gives
        return bool(one & other) or (one == other and is_renamed)

    def _aim(self, kind: str, reach: Reach, make: Callable[..., Edit | None], *arguments: Any) -> Aim:
        return Aim(kind, self.path, partial(make, *arguments), reach)

    def _at(self, table: StoredTable, row: Cells | None = None) -> str:
        """A key that is text could be a secret, so only a number is named."""
        key = _key(row, table.key) if row else ()
        named = bool(key) and all(isinstance(value, int) for value in key)
        where = address.join(self.path, place(table.name, key if named else ()))
        return where if named or row is None else f"a row of {where}"

    def _own(self, words: str, *statements: Statement) -> Edit | None:
        without = self.old.edited(statements, self.old)
        return Edit(words, self.path, without, self.after) if without else None

    def _both(self, words: str, mine: Statement, theirs: Statement) -> Edit | None:
        return self._each(words, [mine], [theirs])

    def _each(self, words: str, mine: list[Statement], theirs: list[Statement]) -> Edit | None:
        without = self.old.edited(mine, self.new)
        mutated = without if self.new is self.old else without and self.new.edited(theirs, self.old)
        return Edit(words, self.path, without, mutated) if mutated else None

    def _plain(self, where: str, words: str, statements: list[Statement], draw: Draw) -> Edit | None:
        return self._own(f"{address.join(self.path, where)} {words}", *statements)

    def _other_version(self, draw: Draw) -> Edit | None:
        version = max(self.old.version, self.new.version) % (1 << 30) + draw.number(1, 99)
        words = f"{address.join(self.path, 'pragma:user_version')} is {version}"
        return self._own(words, (f"PRAGMA user_version = {version}", ()))

    def new_table(self, draw: Draw, *, alone: bool = False) -> Edit | None:
        name = draw.word()
        statements = self._with_a_note(name, draw.word())
        words = f"{address.join(self.path)} gains a table {name}"
        return self._own(words, *statements) if alone else self._each(words, statements, statements)

    def _fresh(self, draw: Draw, table: StoredTable, column: str) -> Any:
        """A value that neither world holds in this column, and that both store alike."""
        worlds = [world for world in (self.old, self.new) if column in world.types.get(table.name, ())]
        held = [row[column] for world in worlds for row in world.rows[table.name] if row[column] is not None]
        types = {world.types[table.name][column] for world in worlds}
        declared = min(types) if len(types) == 1 else "TEXT"
        numbers = [int(value) for value in held if isinstance(value, int | float) and abs(value) < 1 << 62]
        if table.module == "vec0":
            return fresh_value(draw, table, column, max(numbers, default=0) + draw.number(100, 999))
        if len(types) == 1 and (numbers or any(word in declared for word in ("INT", "REAL", "FLOA", "DOUB", "NUM"))):
            return max(numbers, default=0) + draw.number(100, 999)
        if declared == "BLOB" or (held and isinstance(held[0], bytes)):
            return draw.binary() + draw.word().encode()
        # A column of JSON stays JSON, for whatever reads it.
        return f'{{"{draw.word()}": 1}}' if held and str(held[0])[:1] in ("{", "[") else draw.word()

    def _rows(self, draw: Draw, table: StoredTable, columns: Sequence[str], models: Sequence[Cells]) -> Iterator[Cells]:
        """A row with all new values; then, should a CHECK refuse that, a model row with only its unique ones new."""
        worlds = [world for world in (self.old, self.new) if table.name in world.tables]
        links, unique = (set().union(*(getattr(w, name)[table.name] for w in worlds)) for name in ("links", "unique"))
        model = draw.pick(models) if models else {}
        fresh = {column: self._fresh(draw, table, column) for column in columns}
        if "rtree" in table.module:
            fresh |= dict.fromkeys(columns[1:], draw.number(1, 99))
        yield {c: model.get(c) if c in links else fresh[c] for c in columns}
        if model:
            yield {c: fresh[c] if c in unique - links else model[c] for c in columns}

    def own_row(self, table: StoredTable, first: Sequence[Statement], draw: Draw) -> Edit | None:
        models = self.old.rows.get(table.name) or self.new.rows.get(table.name, [])
        words = f"{self._at(table)} {'exists already, with another' if first else 'holds one more'} row"
        edits = (self._own(words, *first, insert(table, row)) for row in self._rows(draw, table, table.columns, models))
        return next(filter(None, edits), None)

    def _new_row(self, table: StoredTable, shared: list[str], steady: list[Cells], draw: Draw) -> Edit | None:
        for row in self._rows(draw, table, shared, steady) if shared else ():
            # An FTS row needs an unused rowid too.
            row |= {"rowid": 10**9 + draw.number(0, 999)} if table.module.startswith("fts") else {}
            mine, theirs = (insert(table, self._unnamed(w, table, draw) | row) for w in (self.old, self.new))
            if edit := self._both(f"{self._at(table)} gains a row", mine, theirs):
                return edit
        return None

    def _unnamed(self, world: DatabaseRows, table: StoredTable, draw: Draw) -> Cells:
        """For the columns that a new row leaves out. A clock in one world's column would be no part of the edit."""
        return dict.fromkeys(world.clocks[table.name])

    def _row_of_new_shape(self, old: StoredTable, table: StoredTable, draw: Draw) -> Edit | None:
        """A row as the mutated harness would write it. The world without the mutation could not take it."""
        # A value in an added column would block the undo, but a later row need not have one.
        optional = set(table.columns[len(old.columns) :]) - {*old.columns, *table.key, *self.new.required[table.name]}
        columns = [column for column in table.columns if column not in optional]
        rows = list(self._rows(draw, table, columns, self.new.rows[table.name]))
        unique = self.new.unique[table.name]
        orphan = {c: self._fresh(draw, table, c) if c in unique or v is None else v for c, v in rows[-1].items()}
        # A row like the others is tried first. Failing that it needs no parent, and meets the CHECKs that it can.
        mutated = next(filter(None, (self.new.edited([insert(table, row)], self.old) for row in reversed(rows))), None)
        if not mutated:
            mutated = self.new.edited([insert(table, self.new.fitted(table, orphan))], self.old, sound=False)
        return Edit(f"{self._at(table)} gains a row", self.path, self.old.inode, mutated) if mutated else None

    def _free(self, table: StoredTable, columns: Sequence[str]) -> list[str]:
        return [c for c in columns if c not in table.key and c not in self.old.links[table.name]]

    def _sibling(
        self, table: StoredTable, theirs: StoredTable, shared: list[str], steady: list[Cells], draw: Draw
    ) -> Edit | None:
        row, free = draw.pick(steady), self._free(table, shared)
        if len(shared) < max(len(table.columns), len(theirs.columns)) and (not table.key or table.key != theirs.key):
            return None
        if not free or draw.number(0, 2) == 0:
            return self._both(f"{self._at(table, row)} is deleted", delete(table, row), delete(theirs, row))
        column = draw.pick(free)
        cells = {column: self._fresh(draw, table, column)}
        words = f"{self._at(table, row)} has another {column}"
        return self._both(words, update(table, row, cells), update(theirs, row, cells))

    def _other_column(
        self, table: StoredTable, theirs: StoredTable, modified: list[tuple[Cells, Cells]], draw: Draw
    ) -> Edit | None:
        old, new = draw.pick(modified)
        if not (free := [c for c in self._free(table, table.columns) if c in new and repr(old[c]) == repr(new[c])]):
            return None
        column = draw.pick(free)
        cells = {column: self._fresh(draw, table, column)}
        words = f"{self._at(table, old)} has another {column}"
        return self._both(words, update(table, old, cells), update(theirs, new, cells))

    def _other_value(self, table: StoredTable, changed: list[Cells], column: str, draw: Draw) -> Edit | None:
        """In all the changed rows, so that none is left to chance; in one, should a constraint refuse that."""
        rows = changed[:_MAX_ROWS]
        updates = [update(table, row, {column: self._fresh(draw, table, column)}) for row in rows]
        if len(rows) > 1 and (edit := self._own(f"rows of {self._at(table)} have another {column}", *updates)):
            return edit
        index = draw.number(0, len(rows) - 1)
        return self._own(f"{self._at(table, rows[index])} has another {column}", updates[index])

    def _absent(self, table: StoredTable, changed: list[Cells], draw: Draw) -> Edit | None:
        row = draw.pick(changed)
        return self._own(f"{self._at(table, row)} is absent", delete(table, row))

    def _exists(self, table: StoredTable, shared: list[str], created: list[Cells], draw: Draw) -> Edit | None:
        made = draw.pick(created)
        row = {column: made[column] for column in shared}
        free = self._free(table, shared) if table.key else []
        words = f"{self._at(table, row) if set(table.key) <= set(row) else self._at(table)} exists already"
        other = {(column := draw.pick(free)): self._fresh(draw, table, column)} if free else {}
        return self._own(words, insert(table, row | other)) or self._own(words, insert(table, row))


def _differ_only_in_names(old: StoredTable, new: StoredTable) -> bool:
    renames = set(zip((old.name, *old.columns), (new.name, *new.columns), strict=False))
    one, other = lexemes(old.sql), lexemes(new.sql)
    return len(one) == len(other) and all(a == b or (a, b) in renames for a, b in zip(one, other, strict=True))


def _key(row: Cells, key: Sequence[str]) -> tuple[Any, ...]:
    return tuple(row[column] for column in key)
