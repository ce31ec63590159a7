"""Tries an undo one way, without writing: what it gives, and what stops it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from evoundo.guard.undo_data import DataOutcome, OnStranded
from evoundo.guard.undo_preview import UndoPreview
from evoundo.model.change import Change, Obstacle, OnConflict, Outcome
from evoundo.model.entry import Entry
from evoundo.verify import Rehearsal


@dataclass(frozen=True, slots=True)
class WayOn:
    """What the caller wants done about later work that is in the way, and about data that would be stranded."""

    cascade: bool = False
    on_conflict: OnConflict = "raise"
    on_stranded: OnStranded = "raise"

    def may_strand(self) -> bool:
        return self.on_stranded == "leave" or self.on_conflict == "force"


@dataclass(frozen=True, slots=True)
class UndoTrial:
    way: WayOn
    entries: list[Entry]  # newest first
    change: Change
    outcome: Outcome
    data: DataOutcome
    rehearsal: Rehearsal
    left: Sequence[Obstacle]  # the conflicts at which nothing is put back

    @property
    def is_stopped_by_merge(self) -> bool:
        return bool(self.outcome.conflicts) and self.way.on_conflict == "raise"

    @property
    def is_stopped_by_data(self) -> bool:
        return bool(self.data.sure) and not self.way.may_strand()

    @property
    def is_stopped_by_rehearsal(self) -> bool:
        return bool(self.rehearsal.obstacles) and not (self.way.on_conflict == "force" and self.rehearsal.may_force)


def try_undo(preview: UndoPreview, way: WayOn, permit: Callable[[Change], None] | None = None) -> UndoTrial:
    """`permit` sees the change before any check runs."""
    needed = [preview.target]
    mended = preview.target.verdict.mended_checks if preview.target.verdict else ()
    while True:
        entries = preview.in_the_way_of(needed) if way.cascade else needed
        change, outcome, data = preview.revert_all(entries, way.on_conflict, way.on_stranded)
        trial = UndoTrial(way, entries, change, outcome, data, Rehearsal(), outcome.conflicts)
        if trial.is_stopped_by_merge or trial.is_stopped_by_data:
            return trial
        if permit:
            permit(change)
        rehearsal = preview.rehearsal(change, entries, mended)
        dependent = preview.first_to_depend_on(entries) if rehearsal.obstacles and way.on_conflict == "raise" else None
        if not (way.cascade and dependent):
            break
        needed = [dependent, *needed]
    rehearsal.obstacles = [
        replace(obstacle, by=dependent.id if dependent else None) for obstacle in rehearsal.obstacles
    ]
    left = preview.beyond_force(entries, outcome) if way.on_conflict == "force" else outcome.conflicts
    return replace(trial, rehearsal=rehearsal, left=left)
