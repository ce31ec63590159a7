"""Makes the edit from one image to another on a third database, inside its caller's transaction."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from evoundo.model.change import Obstacle
from evoundo.model.content import Content
from evoundo.planner.database import fulltext, places, table_merge
from evoundo.planner.database.attempt import Attempt, Retry
from evoundo.planner.database.comparison import TablePair, compare
from evoundo.planner.database.dependents import Dependents, drop
from evoundo.planner.database.orphans import bar_orphaning, new_orphans
from evoundo.planner.database.schema import Dependent, Schema, drop_table, read_schema
from evoundo.planner.database.sql import words


@dataclass(frozen=True)
class Edited:
    obstacles: list[Obstacle]
    made: int  # parts written
    found: int  # parts that were as the target has them already


def begin(db: sqlite3.Connection) -> None:
    """EXCLUSIVE keeps no reader out in WAL mode. In the others it waits for them now, so that COMMIT need not."""
    # With recursive triggers, a row that force replaces leaves its full-text index too.
    db.executescript("PRAGMA foreign_keys = OFF; PRAGMA recursive_triggers = ON; BEGIN EXCLUSIVE")


def edit(
    db: sqlite3.Connection,
    path: str,
    base: Content,
    target: Content,
    *,
    force: bool = False,
    exact: bool = False,
    selected: Callable[[str], bool] = lambda place: True,
) -> Edited:
    """Makes every part that has no conflict, and with `force` those that can be made in spite of one."""
    barred: dict[str, Obstacle] = {}
    with compare(base, target) as comparison:
        while True:
            attempt, known = Attempt(db, path, comparison, force, exact, selected, barred), len(barred)
            db.execute("SAVEPOINT attempt")
            try:
                _make(attempt)
                orphans = new_orphans(attempt)
            except Retry:
                if len(barred) == known:
                    raise sqlite3.IntegrityError("its constraints cannot be met") from None
                db.execute("ROLLBACK TO attempt")
                continue
            if orphans:
                db.execute("ROLLBACK TO attempt")
                if bar_orphaning(attempt, orphans):
                    continue
                # They were orphans before, so the same attempt stands.
                _make(attempt := Attempt(db, path, comparison, force, exact, selected, barred))
            return Edited(list({**attempt.obstacles, **barred}.values()), attempt.made, attempt.found)


@contextmanager
def _part(attempt: Attempt, place: str) -> Iterator[None]:
    """What SQLite refuses is a conflict at this place."""
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.OperationalError) as error:
        if error.sqlite_errorcode & 0xFF not in (
            sqlite3.SQLITE_ERROR,
            sqlite3.SQLITE_CONSTRAINT,
            sqlite3.SQLITE_MISMATCH,
        ):
            raise
        attempt.bar(place, f"does not fit what is there now ({error})")
        raise Retry from error


def _make(attempt: Attempt) -> None:
    db, comparison = attempt.db, attempt.comparison
    _rename(attempt)
    now = read_schema(db)
    pairs = [pair for pair in comparison.tables if pair.changed and _wanted(attempt, pair)]
    dependents = Dependents(attempt, now)
    gone = _to_drop(attempt, pairs, now, dependents)
    dependents.clear({pair.name.lower() for pair in pairs})
    for name in gone:
        with _part(attempt, places.of_table(name)):
            drop_table(db, now.tables[name])

    stale, made = set(), set[str]()
    counters = _counters(now)
    for pair in sorted(pairs, key=lambda pair: pair.name.lower() in counters):
        if not pair.new:
            continue
        table = None if pair.name in gone or pair.owner in made else now.tables.get(pair.name)
        conflicts = len(attempt.obstacles) + len(attempt.barred)
        keepers, rebuilt = _index_upkeep(attempt, pair, now)
        stale |= rebuilt
        with _part(attempt, places.of_table(pair.owner or pair.name)):
            for trigger in keepers:
                db.execute(trigger.sql)
            if not pair.old:
                table_merge.create(attempt, pair, table)
                made |= set() if table else {pair.name}
            elif table:
                # A total is added to only while every row that it counts has moved with it.
                whole = attempt.made and not (attempt.found or conflicts)
                table_merge.change(
                    attempt, pair, table, dependents, counters.get(pair.name.lower(), ()) if whole else ()
                )
            else:
                attempt.bar(pair.place, "was dropped or renamed since", pair.new.sql, pair.old.sql)
            for trigger in keepers:
                drop(db, trigger)
        if pair.owner and len(attempt.obstacles) + len(attempt.barred) > conflicts:
            attempt.bar(places.of_table(pair.owner), "was written to since, and its rows cannot be told apart")
            raise Retry

    dependents.create()
    final = read_schema(db)
    for name in made:
        stale |= {name, *(index.name for index in fulltext.indexes_of(final, name))}
    for name in stale & final.tables.keys():
        fulltext.rebuild_index(db, final.tables[name])
    _set_pragmas(attempt, now)


def _wanted(attempt: Attempt, pair: TablePair) -> bool:
    if {pair.place, places.of_table(pair.owner or pair.name)} & attempt.barred.keys():
        return False
    return bool(pair.old and pair.new) or attempt.selected(places.of_table(pair.owner or pair.name))


def _rename(attempt: Attempt) -> None:
    for rename in attempt.comparison.renames:
        table, tables = rename.table, read_schema(attempt.db).tables
        if table is None:
            old, new, names = places.of_table(rename.old), places.of_table(rename.new), set(tables)
        else:
            old, new = places.of_column(table, rename.old), places.of_column(table, rename.new)
            names = set(tables[table].definitions) if table in tables else set()
        # Rows are compared under the new name, so without the rename the whole table is left alone.
        whole = places.of_table(rename.new if table is None else table)
        if whole in attempt.barred or not (attempt.selected(old) or attempt.selected(new)):
            continue
        if rename.new in names and rename.old not in names:
            attempt.already(new)
            continue
        with _part(attempt, whole):
            attempt.db.execute(rename.sql)
            attempt.made += 1


def _to_drop(attempt: Attempt, pairs: list[TablePair], now: Schema, dependents: Dependents) -> list[str]:
    leaving = [pair for pair in pairs if not pair.new]
    dependents.dropped = {pair.name for pair in leaving}
    gone = []
    for pair in leaving:
        place = places.of_table(pair.owner or pair.name)
        if table_merge.may_drop(attempt, pair, now, dependents):
            gone.append(pair.name)
        elif pair.name in now.tables:
            # The others were judged as if this one went too.
            met = attempt.obstacles | attempt.barred
            attempt.barred.setdefault(place, met.get(place) or met[pair.place])
            raise Retry
    attempt.made += len(gone)
    for pair in attempt.comparison.tables:
        if pair.place in attempt.barred:
            dependents.keep(pair.name)
    return gone


def _index_upkeep(attempt: Attempt, pair: TablePair, now: Schema) -> tuple[list[Dependent], set[str]]:
    """The triggers to leave running while this table's rows are written, and the indexes to rebuild instead."""
    keepers, stale = [], set()
    changing = {d.table.lower() for both in attempt.comparison.dependents for d in both if d and d.type == "trigger"}
    for index in fulltext.indexes_of(now, pair.name):
        steady = pair.old and not pair.redefined and pair.name.lower() not in changing
        steady = steady and not any(other.changed for other in attempt.comparison.tables if other.name == index.name)
        events = {"insert", "delete"} | ({"update"} if any(c.old and c.new for c in pair.changes()) else set())
        found = fulltext.keepers(now, pair.name, index, events) if steady else []
        keepers += found
        stale |= set() if found else {index.name}
    return keepers, stale


def _counters(schema: Schema) -> dict[str, set[str]]:
    """For each table, in lower case, the columns that a trigger keeps with `SET n = n + ...`."""
    counters: dict[str, set[str]] = {}
    for trigger in (dependent for dependent in schema.dependents.values() if dependent.type == "trigger"):
        body = words(trigger.sql)
        summed = {
            a
            for a, b, c, d in zip(body, body[1:], body[2:], body[3:], strict=False)
            if (a, b) == (c, "=") and d in ("+", "-")
        }
        for name, table in schema.tables.items() if summed else ():
            if name.lower() in fulltext.written_by(trigger):
                counters.setdefault(name.lower(), set()).update(c for c in table.columns if c.lower() in summed)
    return counters


def _set_pragmas(attempt: Attempt, now: Schema) -> None:
    for name in attempt.comparison.pragmas:
        place = places.of_named("pragma", name)
        target, base, mine = (schema.pragmas[name] for schema in (attempt.comparison.new, attempt.comparison.old, now))
        if not attempt.wants(place):
            continue
        if mine == target:
            attempt.already(place)
        elif mine == base or attempt.meet(place, "was changed again", target, base, mine):
            attempt.db.execute(f"PRAGMA {name} = {target}")
            attempt.made += 1
