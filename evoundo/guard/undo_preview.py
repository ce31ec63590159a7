"""Works out, without writing, what undoing entries gives and which later entries stand in the way."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import islice, takewhile

from evoundo.guard import journal
from evoundo.guard.bulk_rows import has_changed, lists_only_above
from evoundo.guard.clashes import name_clashes
from evoundo.guard.conversion import Conversion
from evoundo.guard.entry_parts import Only
from evoundo.guard.entry_undo import IGNORED, EntryUndo
from evoundo.guard.harness import OpenHarness
from evoundo.guard.later_data import accepted_since
from evoundo.guard.selection import Selection
from evoundo.guard.undo_answers import SharedPlaces, followed_by, in_own_terms, sorted_out
from evoundo.guard.undo_data import DataOutcome, OnStranded
from evoundo.live import Scan
from evoundo.live.reach import with_staying_folders
from evoundo.model import address
from evoundo.model.answers import NO_ANSWERS, Answers
from evoundo.model.change import Change, Obstacle, OnConflict, Outcome
from evoundo.model.entry import Entry
from evoundo.model.errors import MachineError
from evoundo.model.secrets import Secrets
from evoundo.model.state import Dataset, State
from evoundo.model.text import listed
from evoundo.planner.later_history import LaterEntry, LaterHistory
from evoundo.planner.moves import inverse
from evoundo.sandbox import Sandbox
from evoundo.verify import Rehearsal, rehearse, rehearse_recall
from evoundo.verify.recall_rehearsal import Recalled, recalls_for
from evoundo.verify.runner import Runner


class UndoPreview:
    """`selected` are the entries that `selection` stands for, newest first. `targets` are those with something to undo.

    `convert` is a script for what a carry cannot take. `most_trials` limits the past states that are tried to find the
    entries in the way, so some may go unnamed. With 0, the ways past a conflict are not tried either.
    """

    def __init__(
        self,
        harness: OpenHarness,
        scan: Scan,
        sandbox: Sandbox,
        selection: Selection,
        selected: Sequence[Entry],
        convert: str | None = None,
        most_trials: int | None = None,
    ) -> None:
        self.most_trials = most_trials
        self._conversion = Conversion(convert, Runner(sandbox, harness.policy)) if convert else None
        self._harness, self._scan, self._sandbox = harness, scan, sandbox
        later, self._oldest = journal.since(harness.store, selected[-1].id), selected[-1]
        self._later = [entry for entry in later if entry.decision == "accepted"]
        self.answers = NO_ANSWERS  # those of the way that is being tried
        self.undo_of = cache(self._undo_of)
        self._start = cache(lambda paths: scan.state.load(paths, scan.read_image))
        self._obstacles_in = cache(self._obstacles_in_past)
        self._age = {entry.id: age for age, entry in enumerate(later)}
        # An entry and its undo cancel out, so neither is to blame, unless the undo left a part.
        self._undone = undone = journal.undone_by(later)
        self._standing = [
            entry
            for entry in self._later
            if entry.id not in undone and not (entry.undoes and self._age.keys() >= set(entry.undoes))
        ]
        self._is_named = {entry.id for entry in selected if selection.ids}

        self._only = Only(harness.store, selection.only, [*self._later, self._oldest]) if selection.only else None
        self._selection, self._selected = selection, selected
        if self._only:
            self._only.check_each_names_some(selected, selection.title(harness.secrets(scan.state).masked(selected)))
            selected = [entry for entry in selected if self._only.places_in(entry)]
        # An undo that goes too brings back what it took, before that has its turn.
        going = {entry.id for entry in selected}
        staying = [replace(entry, undoes=(), parts=()) if entry.id in going else entry for entry in later]
        self._gone, by = journal.parts_undone(staying), journal.undone_by(staying)
        self.undone_before = {e.id: by[e.id] for e in selected if e.id in by and not self.left_part(e, by[e.id])}
        self.targets = [entry for entry in selected if entry.id not in self.undone_before]

    def title(self, secrets: Secrets) -> str:
        part = f"{listed(self._selection.only, 3)} of " if self._only else ""
        return part + self._selection.title(secrets.masked(self._selected))

    def revert_all(
        self,
        entries: Sequence[Entry],
        on_conflict: OnConflict = "raise",
        on_stranded: OnStranded = "raise",
        state: State | None = None,
        answers: Answers | None = None,
    ) -> tuple[Change, Outcome, DataOutcome]:
        """Undoes the entries in this order, on `state` or the scan's. After a conflict, "raise" gives a useless change.

        `answers` stand in for the preview's own. Past an open conflict the later work is kept, so that all are found.
        Stranded data stops nothing here, and a conflict that consists of it is not among the outcome's.
        """
        undos = [self.undo_of(entry.id) for entry in entries]
        paths = {path for undo in undos for path in undo.paths}
        start = self._start(frozenset(paths)) if state is None else state.load(paths, self._scan.read_image)
        total, data = Outcome(start), DataOutcome()
        answers, places = self.answers if answers is None else answers, SharedPlaces()
        for entry, undo in zip(entries, undos, strict=True):
            state, undo.own_files = total.state, total.used
            asked = undo.merged(state, "raise").conflicts if len(entries) > 1 and not entry.undone_by_command else ()
            names = places.names_for([one for one in asked if not isinstance(state.get(_path(one)), Dataset)])
            own = in_own_terms(answers, names, total.used)
            step, found = undo.with_data(state, on_conflict, on_stranded, self._conversion, own)
            if step.conflicts and on_conflict == "raise" and entry is not entries[-1]:
                step = replace(step, state=undo.merged(state, "keep-later", own).state)
            total = followed_by(total, self._completed(entry, step, entries, answers), names)
            data = data.followed_by(replace(found, kept=self._blamed(entry, found.kept, entries)))
        start = start.load(start.differing(total.state), self._scan.read_image)  # a carry may write to any dataset
        change = with_staying_folders(self._scan, Change(start, total.state))
        if len(entries) > 1 and not total.conflicts:  # one entry may take back what another did
            causes = {"", *change.paths}
            data = replace(data, stranded=tuple(s for s in data.stranded if address.split(s.cause)[0] in causes))
        return change, total, data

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

    def in_the_way_of(self, needed: Sequence[Entry]) -> list[Entry]:
        """The `needed` entries and the later ones that must go with them, newest first. No entry goes without need."""
        entries = self._in_order({entry.id for entry in needed})
        while conflicts := self.revert_all(entries)[1].conflicts:
            if not (blockers := {obstacle.by for obstacle in conflicts if obstacle.by}):
                return entries
            entries = self._in_order({*blockers, *(entry.id for entry in entries)})
        for spared in [entry for entry in entries if entry not in needed]:
            fewer = [entry for entry in entries if entry is not spared]
            if not self.revert_all(fewer)[1].conflicts:
                entries = fewer
        return entries

    def with_targets(self, others: Sequence[Entry]) -> list[Entry]:
        return self._in_order({entry.id for entry in (*others, *self.targets)})

    def cascade_past(self, obstacles: Sequence[Obstacle]) -> list[Entry]:
        """The later entries that a cascade would undo to clear these away. Empty if it would end in a conflict too."""
        if not (blockers := {obstacle.by for obstacle in obstacles if obstacle.by}):
            return []
        # A conflict of the merge shows again, and names its entries. One of the rehearsal does not.
        rehearsed = not self.revert_all(self.targets)[1].conflicts
        try:
            needed = {*(entry.id for entry in self.targets), *(blockers if rehearsed else ())}
            entries = self.in_the_way_of(self._in_order(needed))
            return [] if self.revert_all(entries)[1].conflicts else [one for one in entries if one not in self.targets]
        except MachineError:  # one of them was erased
            return []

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

    def beyond_force(self, entries: Sequence[Entry], forced: Outcome) -> list[Obstacle]:
        """The conflicts that still stand. A file can always be overwritten, but a dataset keeps its constraints."""
        standing = {obstacle.address for entry in entries for obstacle in self.undo_of(entry.id).beyond_reach()}
        paths = {_path(obstacle) for obstacle in forced.conflicts}
        for entry in entries:
            change = self.undo_of(entry.id).change
            datasets = {p for p in paths.intersection(change.paths) if isinstance(change.before.get(p), Dataset)}
            if datasets:
                again = self.undo_of(entry.id).by_plan(forced.state).conflicts
                standing.update(obstacle.address for obstacle in again if _path(obstacle) in datasets)
        return [obstacle for obstacle in forced.conflicts if obstacle.address in standing]

    def first_to_depend_on(self, entries: Sequence[Entry]) -> Entry | None:
        """The entry since which undoing these breaks something. A check names no place, so the past is bisected."""

        def breaks_after(moment: Entry) -> bool:
            change = self.undo_of(moment.id).change
            datasets = [path for path in change.paths if isinstance(change.after.get(path), Dataset)]
            state = then = change.after.edit({path: self._scan.state.get(path) for path in datasets})
            for entry in entries:
                if not self._older(moment, entry):
                    undo = self.undo_of(entry.id)
                    history = undo.history.until(moment.id, inclusive=True).then(Change(then, state))
                    state = undo.by_plan(state, history=history).state
            return bool(self.rehearsal(Change(then, state), entries).obstacles)

        oldest = self.targets[-1]
        moments = [oldest, *(e for e in reversed(self._standing) if e not in entries and self._older(oldest, e))]
        try:
            first = bisect_left(moments, True, key=breaks_after)
        except MachineError:  # a moment was erased, or its dataset is gone
            return None
        return moments[first] if 0 < first < len(moments) else None

    def parts_taken(self, entries: Sequence[Entry]) -> tuple[tuple[str, tuple[str, ...]], ...]:
        """For each of these of which only a part goes, the places of that part."""
        return tuple((one.id, (*undo.places,)) for one in entries if (undo := self.undo_of(one.id)).is_part)

    def name_clashes(self, change: Change) -> tuple[Obstacle, ...]:
        return tuple(Obstacle(*clash) for clash in name_clashes(self._harness, change, {}).items())

    def left_part(self, entry: Entry, undo: str) -> bool:
        """Whether that undo kept later work in place of some of the entry, which may therefore be undone again."""
        if entry.id in self._gone:
            return bool(self.undo_of(entry.id).places)
        by = self._harness.store.entry(undo)
        if by.parts or (len(by.undoes) > 1 and not by.left):
            return False
        # The guard's own undos, and those of earlier releases, do not say which parts they took.
        left = {address.split(place)[0] for place in by.left}
        if left and by.actor == "evoundo":
            return True  # the guard took back only what it refused
        if any(map(self.undo_of(entry.id).stored.attachments.holding, left)):
            return True  # it may have been detached then
        if any(isinstance(self.undo_of(entry.id).change.before.get(path), Dataset) for path in left):
            return True  # to try it in a past state would cost a whole copy
        return bool(not entry.undone_by_command and self._obstacles_in(entry.id, undo, True))

    def _completed(self, entry: Entry, step: Outcome, going: Sequence[Entry], answers: Answers) -> Outcome:
        """One entry's outcome, with what is beyond its reach, and with the entries that each conflict is between."""
        undo = self.undo_of(entry.id)
        unreached = undo.beyond_reach()
        taken = {_path(obstacle) for obstacle in unreached}
        conflicts, answered = sorted_out(unreached, answers)
        conflicts += self._blamed(entry, [one for one in step.conflicts if _path(one) not in taken], going)
        answered += [one._replace(obstacle=replace(one.obstacle, of=entry.id)) for one in step.answered]
        warnings = *step.warnings, *(f"{place} {IGNORED}." for place in undo.ignored_since)
        return replace(step, conflicts=tuple(conflicts), warnings=warnings, answered=tuple(answered))

    def _undo_of(self, id: str) -> EntryUndo:
        only = self._only.places_in(self._harness.store.entry(id)) if self._only else None
        given = self._harness, self._scan, self._sandbox, id, partial(self._entries_after, id)
        return EntryUndo(*given, is_target=id in self._is_named, gone=self._gone.get(id, ()), only=only)

    def _entries_after(self, id: str) -> list[LaterEntry]:
        return list(takewhile(lambda entry: entry.id != id, self._later_entries))[::-1]

    @cached_property
    def _later_entries(self) -> list[LaterEntry]:
        commits = accepted_since(self._harness.store, self._scan.snapshot, self._oldest.id)
        return [*map(self._harness.later_entry, commits)]

    def _in_order(self, ids: set[str]) -> list[Entry]:
        return [entry for entry in (*self._later, self._oldest) if entry.id in ids]

    def _older(self, entry: Entry, other: Entry) -> bool:
        return self._age.get(entry.id, len(self._age)) > self._age.get(other.id, len(self._age))

    def _blamed(self, entry: Entry, obstacles: Sequence[Obstacle], going: Sequence[Entry]) -> tuple[Obstacle, ...]:
        return tuple(replace(one, by=self._responsible(entry, one, going), of=entry.id) for one in obstacles)

    def _responsible(self, entry: Entry, obstacle: Obstacle, going: Sequence[Entry]) -> str | None:
        """The newest entry that made the obstacle what it is, among those that are not `going` already.

        Addresses shift as lists grow and files move, so the undo is tried just before and just after each suspect.
        A past state of a dataset is too dear; there, and where that trial names nobody, the address decides.
        """
        files = {journal.file_address(place) for place in (obstacle.address, *journal.addresses(entry))}
        undo = self.undo_of(entry.id)
        files.update(map(address.join, undo.paths.difference(undo.change.paths)))
        standing = {suspect.id for suspect in self._standing}
        near = [
            suspect
            for suspect in self._later
            if self._older(entry, suspect) and suspect not in going
            if any(journal.touches(suspect, file) for file in files)
            if suspect.id in standing or ((by := self._undone.get(suspect.id)) and self.left_part(suspect, by))
        ]
        if not isinstance(self._scan.state.get(address.split(obstacle.address)[0]), Dataset):
            for suspect in near:
                if self.most_trials is not None and self._obstacles_in.cache_info().currsize >= self.most_trials:
                    return None
                before, after = (self._obstacles_in(entry.id, suspect.id, side) for side in (False, True))
                if _values(obstacle, undo, undo.history) in after - before:
                    return suspect.id
            return next((suspect.id for suspect in near if journal.touches(suspect, obstacle.address)), None)
        store, place = self._harness.store, obstacle.address
        if exact := next((suspect for suspect in near if not lists_only_above(suspect, place)), None):
            return exact.id
        ids = {suspect.id for suspect in near}
        commits = (
            commit for commit in islice(store.commits(self._scan.snapshot), len(self._age)) if commit.entry.id in ids
        )
        return next((commit.entry.id for commit in commits if has_changed(store, commit, place)), None)

    def _obstacles_in_past(self, id: str, moment: str, after: bool) -> set[tuple[str | None, ...]]:
        try:
            change = self.undo_of(moment).change
            state = change.after if after else change.before
            undo = self.undo_of(id)
            history = undo.history.until(moment, inclusive=after)
            conflicts = undo.by_plan(state, history=history).conflicts
        except MachineError:  # that moment was erased by `forget` or `gc`
            return set()
        return {
            _values(found, undo, history) for found in conflicts if not isinstance(state.get(_path(found)), Dataset)
        }


def _path(obstacle: Obstacle) -> str:
    return address.split(obstacle.address)[0]


def _values(obstacle: Obstacle, undo: EntryUndo, history: LaterHistory) -> tuple[str | None, ...]:
    """A file is named by the path that it had then, so that a move alone does not make the obstacle another."""
    back = inverse(history.paths_now(undo.change.file_paths))
    return back.get(_path(obstacle), _path(obstacle)), obstacle.reason, obstacle.before, obstacle.after, obstacle.now
