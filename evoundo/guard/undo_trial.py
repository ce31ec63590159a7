"""Tries an undo one way, without writing: what it gives, and what stops it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from evoundo.guard.undo_answers import check_answers
from evoundo.guard.undo_cascade import CascadeSearch
from evoundo.guard.undo_data import DataOutcome, OnStranded, as_recalled
from evoundo.guard.undo_preview import UndoPreview
from evoundo.live import Moved
from evoundo.model.answers import NO_ANSWERS, Answers
from evoundo.model.change import Change, Obstacle, OnConflict, Outcome
from evoundo.model.entry import Entry
from evoundo.model.errors import InputError
from evoundo.model.state import State
from evoundo.verify import Rehearsal
from evoundo.verify.recall import may_stay

Permit = Callable[[Change, Sequence[Entry]], None]


@dataclass(frozen=True, slots=True)
class WayOn:
    """What the caller wants done about later work that is in the way, and about data that would be stranded."""

    cascade: bool = False
    on_conflict: OnConflict = "raise"
    on_stranded: OnStranded = "raise"
    convert: str | None = None  # a script for the data that a carry cannot take
    answers: Answers = NO_ANSWERS  # for single places; `on_conflict` settles the others

    @classmethod
    def of(
        cls, cascade: bool, keep_later: bool, force: bool, carry: bool, leave_data: bool, convert: str | None
    ) -> WayOn:
        """From a caller's arguments."""
        if cascade + keep_later + force > 1:
            raise InputError("Cascade, keep-later and force are three different ways on.", "Choose one of them.")
        if convert is not None and not (isinstance(convert, str) and convert.strip()):
            raise InputError(f"The conversion is {convert!r}, which is no script.", "Give the text of a shell script.")
        if convert and cascade:
            raise InputError("A conversion is for the data of one entry.", "Undo the later entries first, one by one.")
        carry = carry or bool(convert)
        if carry and leave_data:
            way_on = "Convert" if convert else "Carry"
            raise InputError(f"{way_on} and leave-data are two different ways on.", "Choose one of them.")
        on_conflict: OnConflict = "force" if force else "keep-later" if keep_later else "raise"
        return cls(cascade, on_conflict, "carry" if carry else "leave" if leave_data else "raise", convert)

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
        return bool(self.open_conflicts)

    @property
    def open_conflicts(self) -> list[Obstacle]:
        """Those that nothing settles. An answer that could not be carried out stops every way on."""
        way = self.way
        return [one for one in self.outcome.conflicts if way.on_conflict == "raise" or way.answers.to(one.address)]

    @property
    def is_stopped_by_data(self) -> bool:
        is_untried = self.way.on_stranded == "carry" and self.is_stopped_by_merge
        return bool(self.data.sure or self.data.failed_recalls) and not (self.way.may_strand() or is_untried)

    @property
    def is_stopped_by_rehearsal(self) -> bool:
        return bool(self.rehearsal.obstacles) and not (self.way.on_conflict == "force" and self.rehearsal.may_force)


def try_undo(preview: UndoPreview, way: WayOn, permit: Permit | None = None) -> UndoTrial:
    """`permit` sees the change before any check runs."""
    needed, way = preview.targets, replace(way, answers=replace(way.answers, carry=way.on_stranded == "carry"))
    mended = [name for entry in needed if entry.verdict for name in entry.verdict.mended_checks]
    while True:
        entries = CascadeSearch(preview, way.answers).around(needed)[0] if way.cascade else needed
        change, outcome, data = preview.revert_all(entries, way.on_conflict, way.on_stranded, answers=way.answers)
        trial = UndoTrial(way, entries, change, outcome, data, Rehearsal(), outcome.conflicts)
        if way.answers:
            _check_answers(preview, trial)
        try:
            trial = _with_recall(preview, trial, permit) if preview.has_recall(entries) else trial
        except Exception as error:
            if isinstance(error, Moved) or not way.may_strand():
                raise
            note = f"The recall was not tried. That check broke with {type(error).__name__}."
            trial = replace(trial, outcome=replace(outcome, warnings=(*outcome.warnings, note)))
        if trial.is_stopped_by_merge or trial.is_stopped_by_data:
            return trial
        if permit:
            permit(trial.change, entries)
        rehearsal = preview.rehearsal(trial.change, entries, mended, given=[*outcome.used.values()])
        dependent = preview.first_to_depend_on(entries) if rehearsal.obstacles and way.on_conflict == "raise" else None
        if not (way.cascade and dependent):
            break
        needed = [dependent, *needed]
    rehearsal.obstacles = [
        replace(obstacle, by=dependent.id if dependent else None) for obstacle in rehearsal.obstacles
    ]
    left = (
        preview.beyond_force(entries, trial.outcome, way.answers)
        if way.on_conflict == "force"
        else trial.outcome.conflicts
    )
    return replace(trial, rehearsal=rehearsal, left=left)


def _check_answers(preview: UndoPreview, trial: UndoTrial) -> None:
    """A conflict that consists of stranded data is no slip, though it has ways on of its own."""

    def unanswered() -> Outcome:
        return preview.revert_all(trial.entries, on_stranded="skip", answers=NO_ANSWERS)[1]

    data = (*trial.data.kept, *(one.obstacle(None) for one in trial.data.sure))
    outcome = replace(trial.outcome, conflicts=(*trial.outcome.conflicts, *data))
    parts = [place for entry in trial.entries for place in preview.undo_of(entry.id).places]
    check_answers(trial.way.answers, outcome, unanswered, parts)


def _with_recall(preview: UndoPreview, trial: UndoTrial, permit: Permit | None) -> UndoTrial:
    entries, way, conflicts = trial.entries, trial.way, trial.outcome.conflicts
    changes = (preview.undo_of(entry.id).change for entry in preview.targets)
    if trial.is_stopped_by_merge and not any(may_stay(conflicts, change) for change in changes):
        return trial
    on_conflict: OnConflict = "keep-later" if way.on_conflict == "raise" and conflicts else way.on_conflict
    change, outcome, data = trial.change, trial.outcome, trial.data
    if trial.is_stopped_by_merge:
        change, outcome, data = preview.revert_all(entries, on_conflict, way.on_stranded, answers=way.answers)
    if permit:
        permit(change, entries)

    def undone(state: State) -> State:
        keeping: OnConflict = "force" if on_conflict == "force" else "keep-later"
        return preview.revert_all(entries, keeping, way.on_stranded, answers=way.answers, state=state)[0].after

    if not (recalled := preview.recalled(change, undone)):
        return trial
    if way.on_conflict == "force":  # its conflicts were overwritten, and are not kept
        said, data = as_recalled(recalled, replace(outcome, conflicts=()), replace(data, kept=()))
        return replace(trial, outcome=replace(said, conflicts=conflicts), data=replace(data, kept=trial.data.kept))
    outcome, data = as_recalled(recalled, outcome, data)
    return replace(trial, change=change, outcome=outcome, data=data, left=outcome.conflicts)
