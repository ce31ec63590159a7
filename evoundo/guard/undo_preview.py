"""Works out, without writing, what undoing entries gives and which later entries stand in the way."""

from __future__ import annotations

import os
from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice

from evoundo import planner
from evoundo.guard import journal
from evoundo.guard.bulk_rows import has_changed, lists_only_above
from evoundo.guard.clashes import name_clashes
from evoundo.guard.conversion import Conversion
from evoundo.guard.detached import unavailable
from evoundo.guard.first_data import first_files, writes_since_it_first_stood
from evoundo.guard.harness import OpenHarness
from evoundo.guard.later_data import LaterWrites, accepted_since
from evoundo.guard.undo_data import DataOutcome, OnStranded, by_its_own_undo, with_later_data
from evoundo.live import Scan
from evoundo.live.reach import with_staying_folders
from evoundo.model import address
from evoundo.model.change import Change, Obstacle, OnConflict, Outcome
from evoundo.model.entry import Entry
from evoundo.model.errors import MachineError, NoSandbox
from evoundo.model.plan import Plan
from evoundo.model.state import Dataset, Excerpt, Folder, State
from evoundo.model.stranded import Stranded
from evoundo.planner.moves import moved, relocate
from evoundo.sandbox import Sandbox, chosen
from evoundo.store import Stored
from evoundo.verify import Rehearsal, rehearse, rehearse_recall, run_supplied_undo
from evoundo.verify.recall_rehearsal import Recalled, recalls_for
from evoundo.verify.runner import Runner

_UNVERIFIED = "Its own undo command could not be used, so only its files were put back. Later data may be left behind."
_IGNORED = "is ignored now, so the guard leaves it alone"


class UndoPreview:
    """`later` is the journal after the target, newest first. `convert` is a script for what a carry cannot take."""

    def __init__(
        self,
        harness: OpenHarness,
        scan: Scan,
        sandbox: Sandbox,
        target: Entry,
        later: Sequence[Entry],
        convert: str | None = None,
    ) -> None:
        self._conversion = Conversion(convert, Runner(sandbox, harness.policy)) if convert else None
        self._harness, self._scan, self._sandbox, self.target = harness, scan, sandbox, target
        self._later = [entry for entry in later if entry.decision == "accepted"]
        self._stored = cache(harness.store.load)
        self._attached = cache(self._still_attached)
        self.load = cache(self._without_first_data)
        self.writes_since = cache(self._writes_since)
        self._writes_since_it_first_stood = cache(
            lambda id: writes_since_it_first_stood(harness, scan, self.load(id).entry, self.load(id).change)
        )
        self._start = cache(lambda paths: scan.state.load(paths, scan.read_image))
        self._last_merge: dict[OnConflict, tuple[Entry, State, Outcome]] = {}
        self._plan = cache(self._plan_of)
        self._datasets_moved = cache(self._datasets_moved_since)
        self._ignored_since = cache(self._ignored_since_of)
        self._obstacles_in = cache(self._obstacles_in_past)
        self._age = {entry.id: age for age, entry in enumerate(later)}
        # An entry and its undo cancel out, so neither is to blame, unless the undo left a part.
        self._undone = undone = journal.undone_by(later)
        self._standing = [
            entry
            for entry in self._later
            if entry.id not in undone and not (entry.undoes and self._age.keys() >= set(entry.undoes))
        ]
        deletions = (
            address.split(e.address) for entry in self._standing for e in entry.effects if e.change == "deleted"
        )
        self._deleted = {path for path, inner in deletions if not inner}

    def revert_all(
        self,
        entries: Sequence[Entry],
        on_conflict: OnConflict = "raise",
        on_stranded: OnStranded = "raise",
        state: State | None = None,
    ) -> tuple[Change, Outcome, DataOutcome]:
        """Undoes the entries in this order, on `state` or the scan's. With "raise" it stops at the first conflict.

        Stranded data stops nothing here, and a conflict that consists of it is not among the outcome's.
        """
        paths = {path for entry in entries for path in self.load(entry.id).change.paths}
        paths.update(new for entry in entries for new in self._datasets_moved(entry.id).values())
        start = self._start(frozenset(paths)) if state is None else state.load(paths, self._scan.read_image)
        total, data = Outcome(start), DataOutcome()
        for entry in entries:
            step, found = self._step(entry, total.state, on_conflict, on_stranded)
            conflicts = self.beyond_reach(entry)
            taken = {_path(obstacle) for obstacle in conflicts}
            conflicts += self._blamed(entry, [one for one in step.conflicts if _path(one) not in taken], entries)
            data = data.followed_by(replace(found, kept=self._blamed(entry, found.kept, entries)))
            kept = [f"{place} {_IGNORED}." for place in self._ignored_since(entry.id)]
            total = Outcome(step.state, (*total.conflicts, *conflicts), (*total.warnings, *step.warnings, *kept))
            if conflicts and on_conflict == "raise":
                break
        start = start.load(start.differing(total.state), self._scan.read_image)  # a carry may write to any dataset
        change = with_staying_folders(self._scan, Change(start, total.state))
        if len(entries) > 1 and not total.conflicts:  # one entry may take back what another did
            causes = {"", *change.paths}
            data = replace(data, stranded=tuple(s for s in data.stranded if address.split(s.cause)[0] in causes))
        return change, total, data

    def _step(
        self, entry: Entry, state: State, on_conflict: OnConflict, on_stranded: OnStranded
    ) -> tuple[Outcome, DataOutcome]:
        """Where the plan strands data, the entry's own command may do better, if a workload has shown it at work."""
        merge, writes = partial(self._merged, entry, state), self.writes_since(entry.id)
        if earlier := self._writes_since_it_first_stood(entry.id):
            undone = merge("keep-later").state
            writes = max(writes, earlier, key=lambda one: _amount(one.stranded(state, undone)))
        result = with_later_data(merge, writes, state, on_conflict, on_stranded, self._conversion)
        if writes.fault and on_stranded == "carry":
            raise MachineError(writes.fault, "Nothing was changed. Undo it without --carry, and look after the data.")
        if result[1].sure and entry.workload_places and not (entry.undone_by_command or self.is_detached(entry)):
            with suppress(NoSandbox):
                return by_its_own_undo(self._by_command(entry, state), writes, state) or result
        return result

    def _merged(self, entry: Entry, state: State, on_conflict: OnConflict) -> Outcome:
        """Most trials of one undo start with the same merge."""
        last = self._last_merge.get(on_conflict)
        if not (last and last[0] is entry and last[1] is state):
            last = self._last_merge[on_conflict] = entry, state, self._revert(entry, state, on_conflict)
        return last[2]

    def has_recall(self, entries: Sequence[Entry]) -> bool:
        """Whether one is due for the undo of these."""
        return any(recalls_for(self.load(entry.id).change.reversed(), self._harness.policy) for entry in entries)

    def recalled(self, change: Change, undo: Callable[[State], State]) -> Recalled | None:
        """What the policy's recalls show about this change, which `undo` makes. None if nothing was written since."""
        writes = self.writes_since(self.target.id)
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

    def cascade_past(self, obstacles: Sequence[Obstacle]) -> list[Entry]:
        """The later entries that a cascade would undo to clear these away. Empty if it would end in a conflict too."""
        if not (blockers := {obstacle.by for obstacle in obstacles if obstacle.by}):
            return []
        # A conflict of the merge shows again, and names its entries. One of the rehearsal does not.
        rehearsed = not self.revert_all([self.target])[1].conflicts
        try:
            entries = self.in_the_way_of(self._in_order({self.target.id, *(blockers if rehearsed else ())}))
            return [] if self.revert_all(entries)[1].conflicts else entries[:-1]
        except MachineError:  # one of them was erased
            return []

    def rehearsal(
        self, change: Change, entries: Sequence[Entry], mended: Collection[str] = (), *, checks: bool = True
    ) -> Rehearsal:
        """The files that stop parsing and the checks that stop passing, if undoing these entries makes this change."""
        policy, undone = self._harness.policy, [self.load(entry.id).change for entry in entries]
        probes = policy.probes if checks else ()
        return rehearse(change, undone, mended, policy=replace(policy, probes=probes), sandbox=self._sandbox)

    def beyond_force(self, entries: Sequence[Entry], forced: Outcome) -> list[Obstacle]:
        """The conflicts that still stand. A file can always be overwritten, but a dataset keeps its constraints."""
        standing = {obstacle.address for entry in entries for obstacle in self.beyond_reach(entry)}
        paths = {_path(obstacle) for obstacle in forced.conflicts}
        for entry in entries:
            change = self.load(entry.id).change
            datasets = {p for p in paths.intersection(change.paths) if isinstance(change.before.get(p), Dataset)}
            if datasets:
                again = self._by_plan(entry.id, forced.state).conflicts
                standing.update(obstacle.address for obstacle in again if _path(obstacle) in datasets)
        return [obstacle for obstacle in forced.conflicts if obstacle.address in standing]

    def first_to_depend_on(self, entries: Sequence[Entry]) -> Entry | None:
        """The entry since which undoing these breaks something. A check names no place, so the past is bisected."""

        def breaks_after(moment: Entry) -> bool:
            change = self.load(moment.id).change
            datasets = [path for path in change.paths if isinstance(change.after.get(path), Dataset)]
            state = then = change.after.edit({path: self._scan.state.get(path) for path in datasets})
            for entry in entries:
                state = state if self._older(moment, entry) else self._by_plan(entry.id, state).state
            return bool(self.rehearsal(Change(then, state), entries).obstacles)

        moments = [self.target, *(e for e in reversed(self._standing) if e not in entries)]
        try:
            first = bisect_left(moments, True, key=breaks_after)
        except MachineError:  # a moment was erased, or its dataset is gone
            return None
        return moments[first] if 0 < first < len(moments) else None

    def beyond_reach(self, entry: Entry) -> list[Obstacle]:
        """What no undo can put back, and what only looks gone because the scan leaves it out."""
        stored = self.load(entry.id)
        lost = [Obstacle(place, "was a database, of which no copy is kept") for place in entry.lost]
        lost += [Obstacle(top, reason) for top, reason in unavailable(self._stored(entry.id), self._scan).items()]
        # An ignored key stops only an undo that would do nothing else.
        keys = self._ignored_since(entry.id)
        is_all = len(keys) == len(entry.effects)
        return (
            lost
            + [Obstacle(place, _IGNORED) for place in keys if is_all]
            + [
                Obstacle(address.join(path), _IGNORED)
                for path in stored.change.paths
                if not isinstance(stored.change.after.get(path), Folder | None) and self._harness.scope.ignored(path)
                if os.path.lexists(self._scan.real_path(path))
            ]
        )

    def is_detached(self, entry: Entry) -> bool:
        return self._attached(entry.id) is not self._stored(entry.id)

    def _ignored_since_of(self, id: str) -> list[str]:
        """Its effects on keys and tables that the policy has come to ignore."""
        entry, change = self.load(id).entry, self.load(id).change
        if (tracked := planner.tracked_part(change, self._harness.scope)) is change:
            return []
        left = planner.effects(tracked)
        return [e.address for e in entry.effects if not any(address.overlap(e.address, o.address) for o in left)]

    def name_clashes(self, change: Change) -> tuple[Obstacle, ...]:
        return tuple(Obstacle(*clash) for clash in name_clashes(self._harness, change, {}).items())

    def left_part(self, entry: Entry, undo: str) -> bool:
        """Whether that undo kept later work in place of some of the entry, which may therefore be undone again."""
        left = {address.split(place)[0] for later in self._later if later.id == undo for place in later.left}
        if left and any(later.id == undo and later.actor == "evoundo" for later in self._later):
            return True  # the guard took back only what it refused
        if any(map(self._stored(entry.id).attachments.holding, left)):
            return True  # it may have been detached then
        if any(isinstance(self.load(entry.id).change.before.get(path), Dataset) for path in left):
            return True  # to try it in a past state would cost a whole copy
        return bool(not entry.undone_by_command and self._obstacles_in(entry.id, undo, True))

    def _writes_since(self, id: str) -> LaterWrites:
        commits = accepted_since(self._harness.store, self._scan.snapshot, id)
        has_own = self.load(id) is not self._attached(id)
        return LaterWrites(self._harness, self._scan, self.load(id).change, commits, has_own=has_own)

    def _without_first_data(self, id: str) -> Stored:
        """What the agent wrote under the target's change is later data, even where it is in the same entry."""
        stored = self._attached(id)
        entry, change = stored.entry, stored.change
        files = first_files(entry, change, self._scan.state, self._harness.policy) if id == self.target.id else []
        if not files or entry.undone_by_command:
            return stored
        return replace(stored, change=Change(change.before, change.after.edit(dict.fromkeys(files))))

    def _still_attached(self, id: str) -> Stored:
        """The entry without what it did in attachments that are away or lead elsewhere, so no undo writes there."""
        stored = self._stored(id)
        if not (tops := unavailable(stored, self._scan)):
            return stored
        before, after, now = stored.change.before, stored.change.after, self._scan.state
        others = {path: now.get(path) for path in (*before, *after) if path.partition("/")[0] in tops}
        change = Change(before.edit(others), after.edit(others))
        return replace(stored, change=change, entry=replace(stored.entry, plan=None))

    def _in_order(self, ids: set[str]) -> list[Entry]:
        return [entry for entry in (*self._later, self.target) if entry.id in ids]

    def _older(self, entry: Entry, other: Entry) -> bool:
        return self._age.get(entry.id, len(self._age)) > self._age.get(other.id, len(self._age))

    def _revert(self, entry: Entry, state: State, on_conflict: OnConflict) -> Outcome:
        if not entry.undone_by_command or self.is_detached(entry):
            return self._by_plan(entry.id, state, on_conflict)
        try:
            outcome = self._by_command(entry, state)
            if not outcome.conflicts or on_conflict == "raise":
                return outcome
        except MachineError as error:
            if chosen(self._harness.policy.sandbox):
                raise
            if on_conflict == "raise":
                hint = "Run `evoundo doctor`, or add --keep-later to put only its files back."
                raise MachineError(f"{entry.id} is undone by its own command. {error.message}", hint) from None
        outcome = self._by_plan(entry.id, state, on_conflict)
        return replace(outcome, warnings=(_UNVERIFIED, *outcome.warnings))

    def _by_command(self, entry: Entry, state: State) -> Outcome:
        assert entry.proposal
        stored = self.load(entry.id)
        given = entry.proposal, stored.change, stored.witness, entry.workload_places, state
        return run_supplied_undo(*given, policy=self._harness.policy, sandbox=self._sandbox)

    def _by_plan(self, id: str, state: State, on_conflict: OnConflict = "raise") -> Outcome:
        change, plan = self.load(id).change, self._plan(id)
        if moves := {old: new for old, new in self._datasets_moved(id).items() if new in state}:
            change = Change(*(relocate(side, moves, state) for side in (change.before, change.after)))
            plan = planner.plan(change)
        return planner.revert(plan, change, state, on_conflict, deleted=self._deleted, scope=self._harness.scope)

    def _datasets_moved_since(self, id: str) -> dict[str, str]:
        """Where the datasets that the entry edited have gone since. An excerpt is too little to know one by."""
        change = self.load(id).change
        places = {path: path for path in change.paths if isinstance(change.after.get(path), Excerpt)}
        for entry in reversed(self._later) if places else ():
            if self._older(self.load(id).entry, entry):
                moves = {address.split(e.source)[0]: address.split(e.address)[0] for e in entry.effects if e.source}
                places = {old: moved(new, moves) for old, new in places.items()}
        return {old: new for old, new in places.items() if old != new}

    def _plan_of(self, id: str) -> Plan:
        """An earlier release may have read a file by other addresses, at which its plan would now restore nothing."""
        entry, change = self.load(id).entry, self.load(id).change
        if entry.plan is not None and planner.effects(change) == entry.effects:
            return entry.plan
        return planner.plan(change)

    def _blamed(self, entry: Entry, obstacles: Sequence[Obstacle], going: Sequence[Entry]) -> tuple[Obstacle, ...]:
        return tuple(replace(one, by=self._responsible(entry, one, going)) for one in obstacles)

    def _responsible(self, entry: Entry, obstacle: Obstacle, going: Sequence[Entry]) -> str | None:
        """The newest entry that made the obstacle what it is, among those that are not `going` already.

        Addresses shift as lists grow and files move, so the undo is tried just before and just after each suspect.
        A past state of a dataset is too dear; there, and where that trial names nobody, the address decides.
        """
        files = {journal.file_address(place) for place in (obstacle.address, *journal.addresses(entry))}
        standing = {suspect.id for suspect in self._standing}
        near = [
            suspect
            for suspect in self._later
            if self._older(entry, suspect) and suspect not in going
            if any(journal.touches(suspect, file) for file in files)
            if suspect.id in standing or ((undo := self._undone.get(suspect.id)) and self.left_part(suspect, undo))
        ]
        if not isinstance(self._scan.state.get(address.split(obstacle.address)[0]), Dataset):
            for suspect in near:
                before, after = (self._obstacles_in(entry.id, suspect.id, side) for side in (False, True))
                if _values(obstacle) in after - before:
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
            change = self.load(moment).change
            state = change.after if after else change.before
            conflicts = self._by_plan(id, state).conflicts
        except MachineError:  # that moment was erased by `forget` or `gc`
            return set()
        return {_values(found) for found in conflicts if not isinstance(state.get(_path(found)), Dataset)}


def _amount(found: Sequence[Stranded]) -> tuple[int, int]:
    return sum(one.count for one in found if one.is_sure), sum(one.count for one in found)


def _path(obstacle: Obstacle) -> str:
    return address.split(obstacle.address)[0]


def _values(obstacle: Obstacle) -> tuple[str | None, ...]:
    return _path(obstacle), obstacle.reason, obstacle.before, obstacle.after, obstacle.now
