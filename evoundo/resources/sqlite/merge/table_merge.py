"""Makes one table's part of an edit: creates it, drops it, redefines it, or only changes its rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.attempt import EditAttempt, Retry
from evoundo.resources.sqlite.merge.comparison import TablePair
from evoundo.resources.sqlite.merge.definitions import Staging, append_columns
from evoundo.resources.sqlite.merge.dependents import SchemaObjectMerge
from evoundo.resources.sqlite.merge.rows import Row, Rows, pick
from evoundo.resources.sqlite.merge.schema import Schema, Table, create_table, raise_sequence, read_schema
from evoundo.resources.sqlite.merge.sql import digest, split_list, words

_LATER_VALUES = "holds later values, which would be lost with it"


def inseparable(pair: TablePair) -> str:
    without = ", because sqlite-vec was not there to read them" * pair.is_separate
    return f"was written to since, and its rows cannot be told apart{without}"


def may_drop(attempt: EditAttempt, pair: TablePair, now: Schema, dependents: SchemaObjectMerge) -> bool:
    """Whether the table is there and holds nothing later, or force overrules what it holds."""
    old, table, base = pair.old, now.tables.get(pair.name), attempt.comparison.old
    assert old
    if table is None:
        shape = list(map(words, split_list(old.sql)[1]))
        for name, other in now.tables.items():
            starts_alike = list(map(words, split_list(other.sql)[1]))[: len(shape)] == shape
            if name not in base.tables and name not in attempt.comparison.new.tables and starts_alike and not old.owner:
                attempt.bar(pair.place, f"is gone, and may live on as {places.of_table(name)}", None, old.sql)
                return False
        attempt.already(pair.place)
        return False
    if not attempt.comparison.is_alike(table, old):
        clear = attempt.meet(pair.place, "was defined anew since", None, old.sql, table.sql)
    else:
        row = _later_row(attempt, pair, table)
        if row and pair.is_separate:  # an excerpt may lack rows of it that must stay
            attempt.bar(pair.whole, inseparable(pair))
            return False
        clear = row is None or attempt.meet(pair.whole, "has rows that were written since", None, old.sql, row)
    if not clear:
        return False
    stays = pair.owner or pair.name in attempt.comparison.new.tables
    return bool(stays) or not dependents.in_use(pair.place, pair.name)


def _later_row(attempt: EditAttempt, pair: TablePair, table: Table) -> Row | None:
    if not (source := pair.rows[0]):
        return None
    rows = Rows(attempt.db, table).select()
    if table.key and not table.rowid:
        return next((row for row in rows if not source.matching(row.cells)), None)
    known = Counter(digest(row.cells.values()) for row in source.select())
    for row in rows:
        known[name := digest(pick(row, pair.columns).values())] -= 1
        if known[name] < 0:
            return row
    return None


def create(attempt: EditAttempt, pair: TablePair, table: Table | None) -> None:
    """`table` is what has the name now. With the same definition it takes the rows; with another it is in the way."""
    new = pair.new
    assert new
    if table and not attempt.comparison.is_alike(table, new):
        attempt.bar(pair.place, "is the name of another table now", new.sql, None, table.sql)
        return
    if table:
        attempt.already(pair.place)
    else:
        create_table(attempt.db, new)
        attempt.made += 1
    if new.columns:
        rows = Rows(attempt.db, new)
        if table:
            attempt.dialect.rows(attempt, pair, rows, (), ()).run()
        else:
            for change in pair.changes():
                assert change.new
                if change.place not in attempt.barred:
                    rows.insert(change.new)
    if "autoincrement" in words(new.sql):
        raise_sequence(attempt.db, new.name, attempt.comparison.new.sequences.get(new.name))


def change(
    attempt: EditAttempt, pair: TablePair, table: Table, dependents: SchemaObjectMerge, counters: Collection[str]
) -> None:
    old, new, db = pair.old, pair.new, attempt.db
    assert old and new
    if not set(pair.key) <= set(table.columns):
        attempt.bar(pair.place, "was defined anew since", new.sql, old.sql, table.sql)
        return

    def in_use(column: str) -> bool:
        return dependents.in_use(places.of_column(pair.name, column), pair.name, column)

    sql = attempt.dialect.definition(attempt, old, new, table, in_use) if pair.redefined else table.sql
    attempt.made += sql != table.sql
    columns = {words(item)[0] for item in split_list(sql)[1]}
    # A column that stays keeps its values, and one that stays away gets none.
    frozen = [
        name
        for name in pair.columns
        if name not in pair.shared and table.kind == "ordinary" and (name.lower() in columns) != (name in new.columns)
    ]
    if sql == table.sql or append_columns(db, table, sql):
        table = table if sql == table.sql else read_schema(db).tables[table.name]
        attempt.dialect.rows(attempt, pair, Rows(db, table), frozen, counters).run()
        return
    staging = Staging(db, table, new, pair.key)
    attempt.dialect.rows(attempt, pair, staging.rows, frozen, counters).run()
    for name in table.columns:
        goes = name in old.columns and name not in new.columns and name not in frozen
        if goes and staging.holds_values(name, null_counts=name in pair.perhaps_renamed):
            place = places.of_column(pair.name, name) if table.kind == "ordinary" else places.of_constraints(pair.name)
            if not attempt.restores(place):
                attempt.bar(place, _LATER_VALUES, can_restore=True)
                raise Retry
            attempt.meet(place, _LATER_VALUES)
    staging.finish(sql, attempt.dialect.defaults(sql))
