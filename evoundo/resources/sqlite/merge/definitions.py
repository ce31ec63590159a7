"""Merges three definitions of a table, column by column, and gives a table its new definition."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.attempt import EditAttempt, fate_of
from evoundo.resources.sqlite.merge.rows import Rows, scratch_name
from evoundo.resources.sqlite.merge.schema import Table, raise_sequence, read_schema
from evoundo.resources.sqlite.merge.sql import alike, exists, literal, names, quote, split_list, words

_CONSTRAINTS = None  # stands beside the names of the columns for the rest of the definition


def parts_of(table: Table) -> dict[str | None, str]:
    """A virtual table's definition is one part."""
    if table.kind != "ordinary":
        return {_CONSTRAINTS: table.sql}
    _, items, tail = split_list(table.sql)
    rest = "".join(f", {item}" for item in items[len(table.definitions) :]) + ")" + tail
    return {_CONSTRAINTS: rest} | dict[str | None, str](table.definitions.items())


def place_of(table: str, part: str | None) -> str:
    return places.of_constraints(table) if part is None else places.of_column(table, part)


def changed_parts(old: Table, new: Table) -> list[str | None]:
    base, target = parts_of(old), parts_of(new)
    changed = [part for part in {**base, **target} if not alike(base.get(part), target.get(part))]
    reordered = [part for part in base if part in target] != [part for part in target if part in base]
    return [*changed, _CONSTRAINTS] if reordered and _CONSTRAINTS not in changed else changed


def merged_definition(attempt: EditAttempt, old: Table, new: Table, now: Table, in_use: Callable[[str], bool]) -> str:
    """`in_use` says whether something later holds on to a column that would go."""
    base, target, merged = parts_of(old), parts_of(new), parts_of(now)
    order = list(merged)
    for part in changed_parts(old, new):
        place, mine = place_of(now.name, part), merged.get(part)
        values = target.get(part), base.get(part), mine
        if not attempt.wants(place):
            continue
        if alike(mine, target.get(part)) and not alike(mine, base.get(part)):
            if mine is None and (heir := _heir(base[part], now, {*base, *target})):
                attempt.bar(place, f"is gone, and may live on as {place_of(now.name, heir)}", *values)
            else:
                attempt.already(place)
        elif alike(mine, base.get(part)) or attempt.meet(place, fate_of(base.get(part), mine), *values):
            if part in target:
                merged[part] = target[part]
                order = [*target, *order] if part is None or part not in order else order
            elif part is not None and not in_use(part):
                del merged[part]
    if now.kind != "ordinary":
        return merged[_CONSTRAINTS]
    items = [merged[part] for part in dict.fromkeys(order) if part is not None and part in merged]
    sql = f"CREATE TABLE {quote(now.name)} ({', '.join(items)}{merged[_CONSTRAINTS]}"
    return next((table.sql for table in (now, new) if alike(sql, table.sql)), sql)


def _heir(definition: str, now: Table, known: Collection[str | None]) -> str | None:
    """A later column that is defined as this one was, but for its name."""
    later = {name: words(sql) for name, sql in now.definitions.items() if name not in known}
    return next((name for name, shape in later.items() if shape[1:] == words(definition)[1:]), None)


def append_columns(db: sqlite3.Connection, now: Table, sql: str) -> bool:
    """Where the new definition only adds columns at the end, SQLite can make it without rewriting a row."""
    items, (_, wanted, _) = list(now.definitions.values()), split_list(sql)
    added = wanted[len(items) : len(wanted) - (len(split_list(now.sql)[1]) - len(items))]
    expected = f"CREATE TABLE {quote(now.name)} ({', '.join([*items, *added])}{parts_of(now)[_CONSTRAINTS]}"
    if now.kind != "ordinary" or not added or not alike(expected, sql):
        return False
    db.execute("SAVEPOINT append")
    try:
        for item in added:
            db.execute(f"ALTER TABLE {quote(now.name)} ADD COLUMN {item}")
    except (sqlite3.OperationalError, sqlite3.IntegrityError):
        db.execute("ROLLBACK TO append")
        return False
    finally:
        db.execute("RELEASE append")
    return True


class Staging:
    """A table's rows on their way to a new definition, kept where neither definition's types and constraints apply."""

    def __init__(self, db: sqlite3.Connection, now: Table, new: Table, key: tuple[str, ...]) -> None:
        self.db, self.now = db, now
        defaults = {name: now.default(name) for name in now.columns}
        defaults |= {name: new.default(name) for name in new.columns if name not in defaults}
        definitions = {name: f"{quote(name)} DEFAULT ({literal(value)})" for name, value in defaults.items()}
        taken = {name.lower() for name in defaults}
        rowid = next(alias for alias in ("rowid", "_rowid_", "oid") if alias not in taken)
        table = Table(scratch_name(), "", "ordinary", tuple(defaults), key, rowid, definitions)
        db.execute(f"CREATE TABLE {table.name} ({', '.join(definitions.values())})")
        db.execute(
            f"INSERT INTO {table.name} ({rowid}, {names(now.columns)}) "
            f"SELECT {now.rowid or 'NULL'}, {names(now.columns)} FROM {quote(now.name)}"
        )
        if key and set(key) <= set(defaults):
            db.execute(f"CREATE INDEX {scratch_name()} ON {table.name} ({names(key)})")
        self.rows = Rows(db, table)

    def holds_values(self, column: str, *, null_counts: bool) -> bool:
        cell, default = quote(column), literal(self.now.default(column))
        differs = "IS NOT" if null_counts or default == "NULL" else "<>"
        return exists(self.db, f"SELECT 1 FROM {self.rows.source} WHERE {cell} {differs} {default}")

    def finish(self, sql: str, defaults: Iterable[tuple[str, str]]) -> None:
        """Makes the table anew. Its indexes and triggers go with the old one. `defaults` add to those of `sql`."""
        db, name, staged = self.db, self.now.name, self.rows.table
        highest = read_schema(db).sequences.get(name)
        db.execute(f"DROP TABLE {quote(name)}")
        db.execute(sql)
        table = read_schema(db).tables[name]
        table = replace(table, columns=tuple(column for column in table.columns if column in staged.columns))
        # A required column that comes back may have a default that is no constant, such as the time.
        query = "SELECT name, dflt_value FROM pragma_table_info(?, 'main') WHERE \"notnull\" AND dflt_value NOT NULL"
        for column, default in [*db.execute(query, [name]), *defaults]:
            if column not in self.now.columns:
                db.execute(f"UPDATE {staged.name} SET {quote(column)} = ({default}) WHERE {quote(column)} IS NULL")
        db.execute(
            f"INSERT OR ABORT INTO {quote(name)} ({f'{table.rowid}, ' * bool(table.rowid)}{names(table.columns)}) "
            f"SELECT {f'{staged.rowid}, ' * bool(table.rowid)}{names(table.columns)} FROM {staged.name}"
        )
        db.execute(f"DROP TABLE {staged.name}")
        if "autoincrement" in words(sql):
            raise_sequence(db, name, highest)
