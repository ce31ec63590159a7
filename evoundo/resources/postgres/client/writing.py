"""Writes staged rows so that nothing else happens: no trigger fires, and no cascade finds a row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from evoundo.resources.postgres import image
from evoundo.resources.postgres.client.connection import Session, value_of
from evoundo.resources.postgres.client.refusals import UnsupportedEdit
from evoundo.resources.postgres.client.staging import StagedRows
from evoundo.resources.postgres.image import literal

_REACTIONS = """
    SELECT rel::regclass::text, word, quote_ident(name), state = 'A', pg_has_role(relowner, 'USAGE') FROM (
        SELECT tgrelid, 'TRIGGER', tgname, tgenabled FROM pg_trigger WHERE NOT tgisinternal AND tgtype & %(events)s <> 0
        UNION ALL SELECT ev_class, 'RULE', rulename, ev_enabled FROM pg_rewrite
    ) found (rel, word, name, state) JOIN pg_class c ON c.oid = rel
    WHERE state IN ('O', 'A') AND coalesce(pg_partition_root(rel), rel) = %(table)s::oid"""
_EVENTS = {"INSERT": 4, "DELETE": 8, "UPDATE": 16}
# These counts cover even a table that the role may not read.
_CHILD_WRITES = """
    SELECT root::oid, root::text,
        sum(pg_stat_get_xact_tuples_updated(rel) + pg_stat_get_xact_tuples_deleted(rel))::bigint
    FROM (
        SELECT DISTINCT coalesce(pg_partition_root(conrelid), conrelid::regclass) AS root FROM pg_constraint
        WHERE contype = 'f' AND (confdeltype NOT IN ('a', 'r') OR confupdtype NOT IN ('a', 'r'))
    ) children, LATERAL (SELECT relid::oid FROM pg_partition_tree(root) UNION SELECT root::oid) parts (rel)
    GROUP BY 1, 2"""
_UNIQUE_COLUMNS = """
    SELECT unnest(indkey::int2[]) FROM pg_index WHERE indrelid = %s::oid AND (indisunique OR indisexclusion)"""
_CLASHES = (psycopg.errors.UniqueViolation, psycopg.errors.ExclusionViolation)


class StrayCascade(Exception):
    """Its arguments are the oid and the name of a table in which a cascade reached a row."""


def write_rows(session: Session, parts: list[StagedRows]) -> None:
    """Postgres checks unique values row by row, so rows that swap theirs need one of two detours."""
    try:
        _attempt(session, parts)
    except _CLASHES as clash:
        if not any(part.updated for part in parts):
            raise
        for detour in ("reinsert", "set aside"):
            try:
                return _attempt(session, parts, detour)
            except (psycopg.IntegrityError, psycopg.DataError, StrayCascade, UnsupportedEdit):
                continue
        raise clash from None


def _attempt(session: Session, parts: list[StagedRows], detour: str = "") -> None:
    """One statement writes every table. Foreign keys act at its end, when the rows that the edit names are in place."""
    steps: list[tuple[int, str]] = []  # with the oid of the table, for one that deletes or updates
    for part in parts:
        oid = part.table.oid
        steps += [(oid, part.delete())] if "DELETE" in part.events else []
        if part.updated and detour == "reinsert":
            steps += [(oid, part.take_out()), (0, part.put_back(f"step{len(steps)}"))]
        elif part.updated:
            steps.append((oid, part.update()))
        steps += [(0, part.insert())] if "INSERT" in part.events else []
    named = ", ".join(f"step{number} AS ({sql})" for number, (_, sql) in enumerate(steps))
    counts = ", ".join(f"(SELECT count(*) FROM step{number})" for number in range(len(steps)))
    with session.transaction(), _silenced(session, parts, every_event=detour == "reinsert"):
        expected = Counter({oid: count for oid, _, count in session.execute(_CHILD_WRITES)})
        if expected and value_of(session, "SHOW track_counts") != "on":
            raise UnsupportedEdit("a cascade could go unnoticed", "Turn the server's setting track_counts on.")
        for part in parts if detour == "set aside" else ():
            if values := _spare_values(session, part):
                expected[part.table.oid] += session.execute(part.update(values)).rowcount
        for (oid, _), count in zip(steps, value_of(session, f"WITH {named} SELECT ARRAY[{counts}]"), strict=True):
            expected[oid] += count
        session.execute("SET CONSTRAINTS ALL IMMEDIATE")
        for oid, name, count in session.execute(_CHILD_WRITES):
            if count > expected[oid]:
                raise StrayCascade(oid, name)


def _spare_values(session: Session, part: StagedRows) -> dict[str, str]:
    """For each unique column that changes, values that no row has."""
    numbers, values = {number for (number,) in session.execute(_UNIQUE_COLUMNS, [part.table.oid])}, {}
    for number, column in part.table.columns.items():
        if number not in numbers or column.name not in part.updated:
            continue
        if not column.required:
            spare = "NULL"
        elif column.type in image.INTEGERS:
            wanted = f"(SELECT max((new ->> {literal(column.name)})::bigint) FROM {part.staged} v)"
            spare = f"greatest((SELECT max({column.sql_name}) FROM {part.table.source}), {wanted}) + 1 + s.n"
        else:
            spare = f"md5(random()::text)::{column.type}"
        values[column.name] = f"CASE WHEN s.new ? {literal(column.name)} THEN {spare} ELSE t.{column.sql_name} END"
    return values


def _reactions(session: Session, parts: list[StagedRows], *, every_event: bool) -> list[tuple[str, str, str, bool]]:
    """The triggers and rules that would fire: the table, the kind, the name, and whether it is enabled ALWAYS."""
    found = set()
    for part in parts:
        # An update can move a row to another partition, as a deletion and an insertion.
        may_move = part.updated and (every_event or not part.table.source.startswith("ONLY"))
        events = sum(bit for event, bit in _EVENTS.items() if may_move or event in part.events)
        found |= set(session.execute(_REACTIONS, {"table": part.table.oid, "events": events}))
    for table, word, name, _, is_owner in sorted(found):
        if not is_owner:
            raise UnsupportedEdit(
                f"the {word.lower()} {name} on {table} would fire again, and only the table's owner can stop that",
                "Attach the database as the role that owns the table.",
            )
    return sorted(row[:4] for row in found)


def lock_against_writers(session: Session, parts: list[StagedRows]) -> None:
    """Switching a trigger off takes this lock. Taken after those of the rows, it could deadlock with a writer."""
    if tables := {f"ONLY {table}" for table, *_ in _reactions(session, parts, every_event=False)}:
        session.execute(f"LOCK {', '.join(sorted(tables))} IN SHARE ROW EXCLUSIVE MODE")


@contextmanager
def _silenced(session: Session, parts: list[StagedRows], *, every_event: bool) -> Iterator[None]:
    """What triggers and rules did in the private copy is part of the edit. No other session sees them switched off."""
    found = _reactions(session, parts, every_event=every_event)
    for table, word, name, _ in found:
        session.execute(f"ALTER TABLE ONLY {table} DISABLE {word} {name}")
    yield
    for table, word, name, is_always in found:
        session.execute(f"ALTER TABLE ONLY {table} ENABLE {'ALWAYS ' * is_always}{word} {name}")
