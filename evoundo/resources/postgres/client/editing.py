"""Makes the edit between two excerpts, inside its caller's transaction."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

import psycopg

from evoundo.model import address
from evoundo.model.change import Obstacle
from evoundo.model.content import Content
from evoundo.resources.postgres import image
from evoundo.resources.postgres.client import connection, counters, refusals
from evoundo.resources.postgres.client.connection import Session, is_outage, reason_of
from evoundo.resources.postgres.client.refusals import Misfit, UnsupportedEdit
from evoundo.resources.postgres.client.staging import StagedRows
from evoundo.resources.postgres.client.structure import StructureEdit
from evoundo.resources.postgres.client.writing import StrayCascade, lock_against_writers, write_rows
from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.comparison import compare

CHANGED = "was changed by another writer"
_SAME_VALUES = "has given out the same values to another writer"
_MOST_CONFLICTS = 100
_REFUSALS = {
    "42501": "Nothing was changed. Give the attached role that right, or attach the database as its owner.",
    **dict.fromkeys(("0A000", "428C9"), "Nothing was changed. Make that part of the change by hand."),
}


def apply_edit(
    session: Session,
    top: str,
    before: Content,
    after: Content,
    *,
    only: Collection[str] = (),
    is_replay: bool = False,
) -> list[Obstacle]:
    """With a conflict, it has made nothing. But a replay only leaves out the rows that are in conflict."""
    return PostgresEdit(session, top, only, is_replay).run(before, after)


@dataclass
class PostgresEdit:
    session: Session
    top: str
    only: Collection[str]
    is_replay: bool
    is_trial: bool = False  # then it does nothing that a rollback would leave

    def run(self, before: Content, after: Content) -> list[Obstacle]:
        """The agent queues behind an edit that waits for a lock, so the edit lets go, at first well before Postgres
        would look for a deadlock and perhaps end the agent's transaction."""
        *waits, last = (share * connection.LOCK_SECONDS for share in (0.04, 0.04, 0.12, 0.3, 0.5))
        if self.is_trial:
            return self._attempt(before, after, waits[0])
        for seconds in waits:
            with suppress(psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
                return self._attempt(before, after, seconds)
        return self._attempt(before, after, last)

    def _attempt(self, before: Content, after: Content, lock_seconds: float) -> list[Obstacle]:
        self._conflicts: list[Obstacle] = []
        try:
            with compare(before, after) as comparison, self.session.transaction():
                self.session.execute(f"SET LOCAL lock_timeout = '{lock_seconds:f}s'")
                self._make(StructureEdit(self.session, comparison, self.only))
        except Misfit as misfit:
            self._meet(*misfit.args)
        except StrayCascade as cascade:
            self._meet(
                cascade.args[1].removeprefix("public."),
                "has rows that the change does not name, and that a cascade would delete or alter",
            )
        except psycopg.Error as error:
            if is_outage(error):
                raise
            if error.sqlstate in _REFUSALS:
                raise UnsupportedEdit(reason_of(error), _REFUSALS[error.sqlstate]) from None
            table = (error.diag.schema_name or "public", error.diag.table_name or "")
            reason = f"does not fit what is there now ({reason_of(error)})"
            self._meet(places.of_table(image.table_names([table])[0]), reason, None, None, error.diag.message_detail)
        return self._conflicts

    def _meet(self, place: str, reason: str, *values: object) -> None:
        shown = [json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else value for value in values]
        texts = (None if value is None else str(value) for value in shown)
        self._conflicts.append(Obstacle(address.join(self.top, place), reason, *texts))

    def _make(self, structure: StructureEdit) -> None:
        structure.lock()
        if place := next(structure.changed_meanwhile(), None):
            raise Misfit(place, CHANGED)
        refusals.check_can_be_made(structure.old, structure.new, structure.keys)
        structure.check_is_covered()
        names = {name for kind, name in structure.catalog.objects if kind in ("sequence", "identity")}
        earlier = counters.read_counters(self.session, names)
        if structure.is_needed:
            structure.before_rows()
        staged = [
            part
            for pair in structure.pairs
            for keyed in (True, False)
            if (part := StagedRows(self.session, pair, structure.catalog, keyed=keyed)).events
        ]
        if staged:
            lock_against_writers(self.session, staged)
            self._check_rows(staged)
            write_rows(self.session, staged)
        for part in staged:
            if row := self.session.execute(
                f"SELECT place FROM ({part.states()}) s WHERE NOT is_after LIMIT 1"
            ).fetchone():
                raise UnsupportedEdit(f"the server would store {row[0]} otherwise than the change has it")
        if structure.is_needed:
            structure.after_rows()
        if not self.is_trial:
            self._advance_sequences(structure, earlier)

    def _check_rows(self, staged: list[StagedRows]) -> None:
        """Locks them first, so they stay as they are found."""
        for part in staged:
            if set(part.events) != {"INSERT"}:
                self.session.execute(part.lock())
            query = f"SELECT n, place, will, was, now, is_after FROM ({part.states()}) s WHERE NOT is_before"
            numbers = []
            for number, place, *values, is_after in self.session.cursor().stream(query):
                numbers.append(number)
                if not (self.is_replay and is_after) and len(self._conflicts) < _MOST_CONFLICTS:
                    self._meet(place, CHANGED, *values)
            if numbers:
                part.leave_out(numbers)
        if self._conflicts and not self.is_replay:
            raise psycopg.Rollback

    def _advance_sequences(self, structure: StructureEdit, earlier: dict[str, int]) -> None:
        """It comes last, since no rollback takes it back. `earlier` matters where a sequence was made anew."""
        old, new = structure.old.counters, structure.new.counters
        names = {name for kind, name in structure.catalog.objects if kind in ("sequence", "identity")}
        fed = counters.fed_columns(self.session)
        for name, sequence in counters.read_sequences(self.session, names).items():
            columns = [column[1:] for column in fed if column[0] == name]
            ids = list(self._new_ids(structure, columns))
            if sequence.next is None and ids:
                raise UnsupportedEdit(f"it may not advance the sequence {name}", "Grant the attached role USAGE on it.")
            if sequence.next is None:
                continue
            end = sequence.past(ids, [known[name] for known in (earlier, new) if name in known])
            is_taken = name in old and name in new and sequence.is_before(old[name], new[name])
            is_shared = is_taken and any(
                not sequence.is_before(id, old[name]) and sequence.is_before(id, sequence.next)
                for id in (ids if columns else [old[name]])
            )
            # A value that another writer took and dropped is free. Without a column, no one knows where it went.
            if is_shared and not self.is_replay and (not columns or counters.is_in_use(self.session, sequence)):
                raise Misfit(places.of_named("sequence", name.removeprefix("public.")), _SAME_VALUES)
            has_raced = not counters.advance(self.session, sequence, end)
            if has_raced and is_taken and not self.is_replay:
                raise Misfit(places.of_named("sequence", name.removeprefix("public.")), _SAME_VALUES)

    def _new_ids(self, structure: StructureEdit, columns: list[tuple[int, int]]) -> Iterator[int]:
        """The values that the edit writes into these columns."""
        for pair in structure.pairs:
            table = structure.catalog.tables.get(pair.name)
            for name in [table.columns[number].name for oid, number in columns if oid == table.oid] if table else ():
                for change in pair.changes():
                    value = change.new.cells.get(name) if change.new else None
                    if isinstance(value, int) and not (change.old and change.old.cells[name] == value):
                        yield value
