"""Makes the edit from one image to another on a third database, inside its caller's transaction."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain

from evoundo.model.answers import NO_ANSWERS, Answers
from evoundo.model.change import Obstacle
from evoundo.model.content import Content
from evoundo.resources.sqlite import vec0
from evoundo.resources.sqlite.merge import fulltext, places, table_merge, triggers
from evoundo.resources.sqlite.merge.attempt import EditAttempt, Retry
from evoundo.resources.sqlite.merge.comparison import TablePair
from evoundo.resources.sqlite.merge.dependents import SchemaObjectMerge, drop
from evoundo.resources.sqlite.merge.dialect import SQLITE, MergeDialect
from evoundo.resources.sqlite.merge.orphans import bar_adoption, bar_orphaning, new_orphans
from evoundo.resources.sqlite.merge.schema import Schema, Table, drop_table, read_schema, sql_of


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
    answers: Answers = NO_ANSWERS,
    exact: bool = False,
    selected: Callable[[str], bool] = lambda place: True,
    dialect: MergeDialect = SQLITE,
) -> Edited:
    """Makes every part that has no conflict, and those that `answers` or `force` want made in spite of one."""
    barred: dict[str, Obstacle] = {}
    with dialect.compare(base, target) as comparison:
        start = partial(EditAttempt, db, path, dialect, comparison, force, answers, exact, selected, barred)
        while True:
            attempt, known = start(), len(barred)
            db.execute("SAVEPOINT attempt")
            try:
                _make(attempt)
                if bar_adoption(attempt):
                    raise Retry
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
                _make(attempt := start())
            return Edited(list(attempt.conflicts.values()), attempt.made, attempt.found)


@contextmanager
def _part(attempt: EditAttempt, place: str) -> Iterator[None]:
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


def _make(attempt: EditAttempt) -> None:
    db, comparison = attempt.db, attempt.comparison
    _rename(attempt)
    now = attempt.schema = read_schema(db, closed=comparison.closed)
    _bar_closed_vectors(attempt, now)
    pairs = [pair for pair in comparison.tables if pair.changed and _wanted(attempt, pair)]
    dependents = attempt.dialect.objects(attempt, now)
    gone = _to_drop(attempt, pairs, now, dependents)
    dependents.clear({pair.name.lower() for pair in pairs})
    for name in gone:
        with _part(attempt, places.of_table(name)):
            drop_table(db, now.tables[name])

    stale: set[str] = set()
    created: set[str] = set()
    counters = triggers.counters(now)
    # Totals come last: one is added to only if every row that it counts has moved with it.
    for pair in sorted((pair for pair in pairs if pair.new), key=lambda pair: pair.name in counters):
        table = None if pair.name in gone or pair.owner in created else now.tables.get(pair.name)
        clean = attempt.made and not (attempt.found or attempt.conflicts)
        keepers, rebuilt = fulltext.upkeep(comparison, pair, now)
        with _part(attempt, pair.whole):
            for trigger in keepers:
                db.execute(trigger.sql)
            _write(attempt, pair, table, dependents, counters.get(pair.name, ()) if clean else ())
            for trigger in keepers:
                drop(db, trigger)
        stale |= rebuilt
        created |= set() if table or pair.old else {pair.name}

    dependents.create()
    final = read_schema(db)
    for name in created:
        stale |= {name, *(index.name for index in fulltext.indexes_of(final, name))}
    for name in sorted(stale & final.tables.keys()):
        fulltext.rebuild_index(db, final.tables[name])
    _set_pragmas(attempt, now)


def _write(
    attempt: EditAttempt,
    pair: TablePair,
    table: Table | None,
    dependents: SchemaObjectMerge,
    counters: Collection[str],
) -> None:
    known = len(attempt.conflicts)
    if not pair.old:
        table_merge.create(attempt, pair, table)
    elif table:
        table_merge.change(attempt, pair, table, dependents, counters)
    else:
        attempt.bar(pair.place, "was dropped or renamed since", sql_of(pair.new), pair.old.sql)
    if pair.owner and len(attempt.conflicts) > known:
        for place in [place for place in attempt.barred if place.startswith(f"{pair.place}/")]:
            del attempt.barred[place]
        attempt.bar(pair.whole, table_merge.inseparable(pair))
        raise Retry


def _bar_closed_vectors(attempt: EditAttempt, now: Schema) -> None:
    """Rows that were read through sqlite-vec can only be written through it."""
    for pair in attempt.comparison.tables:
        if pair.has_vectors and pair.changed and (own := pair.new or pair.old):
            table = now.tables.get(pair.name)
            reason = table.options.get("error") if table else vec0.load_for(attempt.db, [own.sql] * bool(pair.new))
            if reason and any(map(attempt.selected, chain([pair.place], (one.place for one in pair.changes())))):
                attempt.bar(pair.place, f"cannot be written ({reason})")


def _wanted(attempt: EditAttempt, pair: TablePair) -> bool:
    if {pair.place, pair.whole} & attempt.barred.keys():
        return False
    return bool(pair.old and pair.new) or attempt.selected(pair.whole)


def _rename(attempt: EditAttempt) -> None:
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
        if rename.old not in names:
            attempt.bar(whole, f"cannot be renamed as needed: {old} was dropped or renamed since")
            raise Retry
        with _part(attempt, whole):
            attempt.db.execute(rename.sql)
            attempt.made += 1


def _to_drop(attempt: EditAttempt, pairs: list[TablePair], now: Schema, dependents: SchemaObjectMerge) -> list[str]:
    leaving = [pair for pair in pairs if not pair.new]
    dependents.dropped = {pair.name for pair in leaving}
    gone = []
    for pair in leaving:
        if table_merge.may_drop(attempt, pair, now, dependents):
            gone.append(pair.name)
        elif pair.name in now.tables:
            # The others were judged as if this one went too.
            attempt.barred.setdefault(pair.whole, attempt.conflicts.get(pair.whole) or attempt.conflicts[pair.place])
            raise Retry
    attempt.made += len(gone)
    for pair in attempt.comparison.tables:
        if pair.place in attempt.barred:
            dependents.keep(pair.name)
    return gone


def _set_pragmas(attempt: EditAttempt, now: Schema) -> None:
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
