"""The counters of sequences. They are no part of a transaction, and are never wound back."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from evoundo.model.content import Content
from evoundo.resources.postgres.client.connection import Session, value_of
from evoundo.resources.postgres.image import literal, schema_of

_SEQUENCES = """
    SELECT seqrelid::regclass::text, seqincrement, seqstart, seqmin, seqmax,
        is_seen AND has_sequence_privilege(seqrelid, 'SELECT'), is_seen AND has_sequence_privilege(seqrelid, 'USAGE'),
        has_sequence_privilege(seqrelid, 'UPDATE')
    FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid, has_schema_privilege(relnamespace, 'USAGE') is_seen
    WHERE relpersistence <> 't' ORDER BY 1"""
_FED_COLUMNS = """
    SELECT objid::regclass::text, refobjid, refobjsubid FROM pg_depend JOIN pg_sequence ON seqrelid = objid
    WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'i'
    UNION SELECT refobjid::regclass::text, adrelid, adnum
    FROM pg_depend JOIN pg_sequence ON seqrelid = refobjid JOIN pg_attrdef d ON (classid, objid) = (d.tableoid, d.oid)
    WHERE refclassid = 'pg_class'::regclass"""
# A transaction that has taken a value holds this lock until it ends. A session may keep values in its cache.
_IS_IN_USE = """
    SELECT EXISTS (SELECT FROM pg_locks JOIN pg_database d ON d.oid = database WHERE datname = current_database()
            AND relation = seqrelid AND mode = 'RowExclusiveLock' AND pid IS DISTINCT FROM pg_backend_pid())
        OR seqcache > 1 AND EXISTS (SELECT FROM pg_stat_activity
            WHERE datname = current_database() AND usename IS NOT NULL AND pid <> pg_backend_pid())
    FROM pg_sequence WHERE seqrelid = %s::regclass"""
NEAR = 1000  # steps
_MOST_STEPS = 200_000
_LARGEST = (1 << 63) - 1


class PostgresSequence(NamedTuple):
    name: str
    step: int
    start: int
    lowest: int
    highest: int
    may_select: bool
    may_use: bool
    may_set: bool
    next: int | None = None  # None if the role may not know

    def is_before(self, one: int, other: int) -> bool:
        return (other - one) * self.step > 0

    def past(self, ids: list[int], counters: list[int]) -> int:
        """The counter that lies before none of these. An id far ahead was chosen by hand, and is no reason to jump."""
        furthest = max if self.step > 0 else min
        start = furthest([self.start if self.next is None else self.next, *counters])
        near = (id + self.step for id in ids if (id - start) / self.step < len(ids) + NEAR)
        return furthest([start, *(end for end in near if self.lowest <= end <= self.highest)])


def read_sequences(session: Session, names: Collection[str]) -> dict[str, PostgresSequence]:
    found = {row[0]: PostgresSequence(*row) for row in session.execute(_SEQUENCES) if row[0] in names}
    queries = [
        f"SELECT {literal(name)}, last_value, is_called FROM {name}"
        if sequence.may_select
        else f"SELECT {literal(name)}, coalesce(n, {sequence.start}), n IS NOT NULL "
        f"FROM pg_sequence_last_value({literal(name)}) n"
        for name, sequence in found.items()
        if sequence.may_select or sequence.may_use
    ]
    for at in range(0, len(queries), 200):
        for name, last, is_called in session.execute(" UNION ALL ".join(queries[at : at + 200])):
            value = last + found[name].step * is_called
            found[name] = found[name]._replace(next=max(-_LARGEST, min(value, _LARGEST)))
    return found


def read_counters(session: Session, names: Collection[str]) -> dict[str, int]:
    return {name: found.next for name, found in read_sequences(session, names).items() if found.next is not None}


def fed_columns(session: Session) -> list[tuple[str, int, int]]:
    """Each sequence, with the oid of a table and the number of a column that takes its values."""
    return session.execute(_FED_COLUMNS).fetchall()


def is_in_use(session: Session, sequence: PostgresSequence) -> bool:
    """Whether another session may yet write a value that it has taken."""
    return bool(session.execute(_IS_IN_USE, [sequence.name]).fetchall()[0][0])


def advance(session: Session, sequence: PostgresSequence, to: int) -> bool:
    """So that it gives out nothing before `to`. False if another session took one of those values meanwhile."""
    if sequence.next is None or not sequence.is_before(sequence.next, to):
        return True
    last, name = max(sequence.lowest, min(to - sequence.step, sequence.highest)), literal(sequence.name)
    steps = (last - sequence.next) // sequence.step + 1
    # `setval` would wind it back if others took that many values in the same moment. `nextval` cannot.
    if steps > _MOST_STEPS and sequence.may_set:
        session.execute(f"SELECT setval({name}, {last})")
        return True
    taken = f"SELECT nextval({name}) FROM generate_series(1, {steps})"
    return not value_of(session, f"SELECT bool_or(nextval {'>' if sequence.step > 0 else '<'} {last}) FROM ({taken}) t")


def set_counters(session: Session, counters: Mapping[str, int]) -> None:
    """Of sequences that nobody else uses yet."""
    for name, sequence in read_sequences(session, counters).items():
        if (value := counters[name]) != sequence.next:
            is_called = sequence.lowest <= value - sequence.step <= sequence.highest
            last = max(sequence.lowest, min(value - sequence.step * is_called, sequence.highest))
            session.execute(f"SELECT setval({literal(name)}, {last}, {is_called})")


def keep_ahead(session: Session, earlier: Mapping[str, int]) -> list[str]:
    """Puts each sequence that numbers a column, and was set back, where it stood. Gives their names."""
    found = read_sequences(session, earlier.keys() & {name for name, _, _ in fed_columns(session)})
    names = [name for name, one in found.items() if one.next is not None and one.is_before(one.next, earlier[name])]
    set_counters(session, {name: earlier[name] for name in names})
    return names


def wound_back(before: Content, after: Content) -> list[str]:
    """The sequences that were set back between two whole images."""
    old, new = schema_of(before), schema_of(after)
    falling = {
        name
        for (kind, name), made in new.objects.items()
        if kind in ("sequence", "identity") and "INCREMENT -" in made.sql
    }
    moves = {name: value - old.counters.get(name, value) for name, value in new.counters.items()}
    return [name for name, move in moves.items() if (move > 0 if name in falling else move < 0)]
