"""Works out, without writing, what undoing entries gives and which later entries stand in the way."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache

from evoundo.guard.clashes import name_clashes
from evoundo.guard.conversion import Conversion
from evoundo.guard.entry_undo import IGNORED, EntryUndo, Reached
from evoundo.guard.harness import OpenHarness
from evoundo.guard.later_data import LaterWrites
from evoundo.guard.selection import Selection
from evoundo.guard.undo_answers import SharedPlaces, followed_by, in_own_terms, sorted_out
from evoundo.guard.undo_blame import EntriesInTheWay
from evoundo.guard.undo_data import DataOutcome, OnStranded
from evoundo.guard.undo_targets import Targets
from evoundo.live import Scan
from evoundo.live.reach import with_staying_folders
from evoundo.model import address
from evoundo.model.answers import Answers
from evoundo.model.change import Change, Obstacle, OnConflict, Outcome
from evoundo.model.entry import Entry
from evoundo.model.state import Dataset, State
from evoundo.model.vector_files import HALF
from evoundo.sandbox import Sandbox
from evoundo.verify import Rehearsal, rehearse, rehearse_recall
from evoundo.verify.recall_rehearsal import Recalled, recalls_for
from evoundo.verify.runner import Runner


class UndoPreview:
    """`entries` are those that `selection` stands for, newest first. `targets` are those with something to undo.

    `convert` is a script for what a carry cannot take.
    """

    def __init__(
        self,
        harness: OpenHarness,
        scan: Scan,
        sandbox: Sandbox,
        selection: Selection,
        entries: Sequence[Entry],
        convert: str | None = None,
    ) -> None:
        self._conversion = Conversion(convert, Runner(sandbox, harness.policy)) if convert else None
        self._harness, self._scan, self._sandbox, self.state = harness, scan, sandbox, scan.state
        self.selected = selected = Targets(harness, scan, sandbox, selection, entries)
        self.targets, self.undo_of, self.title = selected.entries, selected.undo_of, selected.title
        self.blame = EntriesInTheWay(harness.store, scan, selected)
        self._start = cache(lambda paths: scan.state.load(paths, scan.read_image))

    def later_entries(self, ids: Collection[str | None]) -> tuple[Entry, ...]:
        """Only who made each, when and why."""
        entries = self.in_order(ids)
        return tuple(replace(one, effects=(), verdict=None, proposal=None, plan=None) for one in entries)

    def revert_all(
        self,
        entries: Sequence[Entry],
        on_conflict: OnConflict = "raise",
        on_stranded: OnStranded = "raise",
        *,
        answers: Answers,
        state: State | None = None,
    ) -> tuple[Change, Outcome, DataOutcome]:
        """Undoes the entries in this order, on `state` or the scan's. After a conflict, "raise" gives a useless change.

        Past an open conflict the later work is kept, so that all are found. None names the entry in its way yet.
        Stranded data stops nothing here, and a conflict that consists of it is not among the outcome's.
        """
        paths = {path for entry in entries for path in self.undo_of(entry.id).paths}
        start = self._start(frozenset(paths)) if state is None else state.load(paths, self._scan.read_image)
        total, data, places = Outcome(start), DataOutcome(), SharedPlaces()
        so_far = Reached(self.state, self.selected.is_all_since).then(start)
        for entry in entries:
            undo = self.undo_of(entry.id)
            asked = undo.merged(so_far, "raise").conflicts if len(entries) > 1 and not entry.undone_by_command else ()
            names = places.names_for([one for one in asked if not isinstance(total.state.get(_path(one)), Dataset)])
            own = in_own_terms(answers, names, total.used)
            is_refused = on_conflict == "raise" and total.conflicts  # the search for data can wait for the answers
            step, found = self._step(undo, so_far, on_conflict, "skip" if is_refused else on_stranded, own)
            if step.conflicts and on_conflict == "raise" and entry is not entries[-1]:
                step = replace(step, state=undo.merged(so_far, "keep-later", own).state)
            total = followed_by(total, self._completed(entry, step, answers), names)
            so_far = so_far.then(step.state, {old: new for old, new in step.used.items() if old in so_far.state})
            data = data.followed_by(replace(found, kept=tuple(replace(one, of=entry.id) for one in found.kept)))
        start = start.load(start.differing(total.state), self._scan.read_image)  # a carry may write to any dataset
        change = with_staying_folders(self._scan, Change(start, total.state))
        if (
            self.selected.is_all_since and on_stranded != "skip"
        ):  # only what the journal does not track can be later data
            writes = LaterWrites(self._harness, self._scan, change.reversed(), ())
            data = DataOutcome(writes.stranded(start, total.state), not_looked_at=tuple(writes.not_looked_at()))
        elif len(entries) > 1 and not total.conflicts:  # one entry may take back what another did
            causes = {"", *change.paths}
            data = replace(data, stranded=tuple(s for s in data.stranded if address.split(s.cause)[0] in causes))
        return change, total, data

    def _step(
        self, undo: EntryUndo, so_far: Reached, on_conflict: OnConflict, on_stranded: OnStranded, answers: Answers
    ) -> tuple[Outcome, DataOutcome]:
        step = undo.merged(so_far, on_conflict, answers)
        if self.selected.is_all_since or (on_stranded == "skip" and (on_conflict == "force" or not step.conflicts)):
            return step, DataOutcome()
        way = "raise" if on_stranded == "skip" else on_stranded
        return undo.with_data(so_far, on_conflict, way, self._conversion, answers)

    def has_recall(self, entries: Sequence[Entry]) -> bool:
        """Whether one is due for the undo of these."""
        return any(recalls_for(self.undo_of(entry.id).change.reversed(), self._harness.policy) for entry in entries)

    def recalled(self, change: Change, undo: Callable[[State], State]) -> Recalled | None:
        """What the policy's recalls show about this change, which `undo` makes. None if nothing was written since."""
        oldest = next((one for one in reversed(self.targets) if self.has_recall([one])), self.targets[-1])
        writes = self.undo_of(oldest.id).writes
        if not (moments := writes.moments(change.before, change.after)):
            return None
        moments = writes.moments(change.before, change.after, whole=writes.sampled) or moments
        return rehearse_recall(moments, undo, policy=self._harness.policy, sandbox=self._sandbox)

    def in_order(self, ids: Collection[str | None]) -> list[Entry]:
        return [entry for entry in (*self.selected.later, self.selected.oldest) if entry.id in ids]

    def rehearsal(
        self,
        change: Change,
        entries: Sequence[Entry],
        mended: Collection[str] = (),
        *,
        checks: bool = True,
        given: Collection[str] = (),
    ) -> Rehearsal:
        """The files that stop parsing and the checks that stop passing, if undoing these entries makes this change."""
        policy, undone = self._harness.policy, [self.undo_of(entry.id).change for entry in entries]
        policy = policy if checks else replace(policy, probes=())
        return rehearse(change, undone, mended, policy=policy, sandbox=self._sandbox, given=given)

    def beyond_force(self, entries: Sequence[Entry], forced: Outcome, answers: Answers) -> list[Obstacle]:
        """The conflicts that still stand. A file can always be overwritten, but a dataset keeps its constraints."""
        standing = []
        for count, entry in enumerate(entries, 1):
            undo, own = self.undo_of(entry.id), [one for one in forced.conflicts if one.of == entry.id]
            places = {one.address for one in undo.beyond_reach()}
            places.update(one.address for one in own if HALF in one.reason and not one.can_restore)
            paths = set(undo.change.paths).intersection(map(_path, own))
            if datasets := {path for path in paths if isinstance(undo.change.before.get(path), Dataset)}:
                is_last = count == len(entries)  # else an older entry may have changed the place again
                then = forced if is_last else self.revert_all(entries[:count], "force", "skip", answers=answers)[1]
                places.update(one.address for one in undo.by_plan(then.state).conflicts if _path(one) in datasets)
            standing += [one for one in own if one.address in places]
        return standing

    def first_to_depend_on(self, entries: Sequence[Entry]) -> Entry | None:
        """The entry since which undoing these breaks something."""
        return self.blame.first_to_break(entries, lambda change: bool(self.rehearsal(change, entries).obstacles))

    def name_clashes(self, change: Change) -> tuple[Obstacle, ...]:
        return tuple(Obstacle(*clash) for clash in name_clashes(self._harness, change, {}).items())

    def _completed(self, entry: Entry, step: Outcome, answers: Answers) -> Outcome:
        """One entry's outcome, with what is beyond its reach, and with its id on each conflict."""
        undo = self.undo_of(entry.id)
        unreached = undo.beyond_reach()
        taken = {_path(obstacle) for obstacle in unreached}
        conflicts, answered = sorted_out(unreached, answers)
        conflicts += [replace(one, of=entry.id) for one in step.conflicts if _path(one) not in taken]
        answered += [one._replace(obstacle=replace(one.obstacle, of=entry.id)) for one in step.answered]
        warnings = *step.warnings, *(f"{place} {IGNORED}." for place in undo.ignored_since)
        return replace(step, conflicts=tuple(conflicts), warnings=warnings, answered=tuple(answered))


def _path(obstacle: Obstacle) -> str:
    return address.split(obstacle.address)[0]
