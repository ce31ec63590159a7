"""Works out, without writing, what undoing entries gives and which later entries stand in the way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from evoundo import planner
from evoundo.guard import journal
from evoundo.guard.harness import Harness, with_rows
from evoundo.live import Scan
from evoundo.model import address
from evoundo.model.change import Change, Obstacle, OnConflict, Outcome
from evoundo.model.entry import Entry
from evoundo.model.errors import MachineError
from evoundo.model.state import Database, State
from evoundo.sandbox import Sandbox
from evoundo.verify import run_supplied_undo

_UNVERIFIED = "Its own undo command could not be used, so only its files were put back. Later data may be left behind."


class Reversal:
    """`later` is the journal after the oldest entry that will be undone, newest first."""

    def __init__(self, harness: Harness, scan: Scan, sandbox: Sandbox, later: Sequence[Entry]) -> None:
        self._harness, self._scan, self._sandbox = harness, scan, sandbox
        self.load = cache(harness.store.load)
        self._obstacles_in = cache(self._obstacles_in_past)
        self._age = {entry.id: age for age, entry in enumerate(later)}
        # An entry and its undo cancel out, so neither is to blame for anything.
        undone = journal.undone_by(later)
        self._standing = [
            entry
            for entry in later
            if entry.decision == "accepted"
            and entry.id not in undone
            and not (entry.undoes and self._age.keys() >= set(entry.undoes))
        ]

    def revert_all(self, entries: Sequence[Entry], on_conflict: OnConflict = "raise") -> tuple[Change, Outcome]:
        """Undoes the entries in this order. With "raise" it stops at the first one that conflicts."""
        start = with_rows(self._scan, self._scan.state, {p for e in entries for p in self.load(e.id).change.paths})
        total = Outcome(start)
        for entry in entries:
            step = self._revert(entry, total.state, on_conflict)
            suspects = [e for e in self._standing if self._older(entry, e) and e not in entries]
            conflicts = [replace(found, by=self._responsible(entry, found, suspects)) for found in step.conflicts]
            total = Outcome(step.state, (*total.conflicts, *conflicts), (*total.warnings, *step.warnings))
            if conflicts and on_conflict == "raise":
                break
        return Change(start, total.state), total

    def in_the_way_of(self, target: Entry) -> list[Entry]:
        """The target and the later entries that must go with it, newest first. No entry goes without need."""
        entries = [target]
        while conflicts := self.revert_all(entries)[1].conflicts:
            if not (blockers := {obstacle.by for obstacle in conflicts if obstacle.by}):
                return entries
            entries = [*(entry for entry in self._standing if entry in entries or entry.id in blockers), target]
        for spared in entries[:-1]:
            fewer = [entry for entry in entries if entry is not spared]
            if not self.revert_all(fewer)[1].conflicts:
                entries = fewer
        return entries

    def left_part(self, target: Entry, undo: str) -> bool:
        """Whether that undo kept later work in place of some of the target, which may therefore be undone again."""
        return bool(not target.undone_by_command and self._obstacles_in(target.id, undo, True))

    def _older(self, entry: Entry, other: Entry) -> bool:
        return self._age.get(entry.id, len(self._age)) > self._age[other.id]

    def _revert(self, entry: Entry, state: State, on_conflict: OnConflict) -> Outcome:
        stored = self.load(entry.id)
        if not (entry.undone_by_command and entry.proposal):
            return self._by_plan(entry.id, state, on_conflict)
        outcome = run_supplied_undo(
            entry.proposal,
            stored.change,
            stored.witness,
            entry.carries,
            state,
            policy=self._harness.policy,
            sandbox=self._sandbox,
        )
        if not outcome.conflicts or on_conflict == "raise":
            return outcome
        outcome = self._by_plan(entry.id, state, on_conflict)
        return replace(outcome, warnings=(_UNVERIFIED, *outcome.warnings))

    def _by_plan(self, id: str, state: State, on_conflict: OnConflict = "raise") -> Outcome:
        stored = self.load(id)
        plan = planner.plan(stored.change) if stored.entry.plan is None else stored.entry.plan
        return planner.revert(plan, stored.change, state, on_conflict)

    def _responsible(self, entry: Entry, obstacle: Obstacle, suspects: Sequence[Entry]) -> str | None:
        """The newest entry that made the obstacle what it is.

        Addresses shift as lists grow and files move, so the undo is tried just before and just after each suspect.
        The journal has no past rows of a database; there, and where that trial names nobody, the address decides.
        """
        files = {journal.file_of(place) for place in (obstacle.address, *journal.addresses(entry))}
        near = [suspect for suspect in suspects if any(journal.touches(suspect, file) for file in files)]
        if not isinstance(self._scan.state.get(address.split(obstacle.address)[0]), Database):
            for suspect in near:
                before, after = (self._obstacles_in(entry.id, suspect.id, side) for side in (False, True))
                if _values(obstacle) in after - before:
                    return suspect.id
        return next((suspect.id for suspect in near if journal.touches(suspect, obstacle.address)), None)

    def _obstacles_in_past(self, id: str, moment: str, after: bool) -> set[tuple[str | None, ...]]:
        try:
            change = self.load(moment).change
            state = change.after if after else change.before
            conflicts = self._by_plan(id, state).conflicts
        except MachineError:  # that moment was erased by `forget` or `gc`
            return set()
        return {_values(found) for found in conflicts if not isinstance(state.get(_path(found)), Database)}


def _path(obstacle: Obstacle) -> str:
    return address.split(obstacle.address)[0]


def _values(obstacle: Obstacle) -> tuple[str | None, ...]:
    return _path(obstacle), obstacle.reason, obstacle.before, obstacle.after, obstacle.now
