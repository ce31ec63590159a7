"""What undoing one entry makes of a state: by its plan or by its own command, and with the data written under it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from evoundo import planner
from evoundo.guard.conversion import Conversion
from evoundo.guard.detached import tops_of, unavailable
from evoundo.guard.entry_parts import cut
from evoundo.guard.first_data import first_files, writes_since_it_first_stood
from evoundo.guard.harness import OpenHarness
from evoundo.guard.later_data import LaterWrites, accepted_since, files_of, writes_from
from evoundo.guard.later_moves import IgnoredFiles
from evoundo.guard.rewind import stores_with_gaps
from evoundo.guard.undo_answers import sorted_out
from evoundo.guard.undo_data import DataOutcome, OnStranded, by_its_own_undo, with_later_data
from evoundo.guard.whole_stores import databases_of, with_whole_databases
from evoundo.live import Scan
from evoundo.model import address
from evoundo.model.answers import NO_ANSWERS, Answers
from evoundo.model.change import Answered, Change, Obstacle, OnConflict, Outcome
from evoundo.model.errors import MachineError, NoSandbox
from evoundo.model.plan import Plan
from evoundo.model.state import Dataset, Folder, Image, State
from evoundo.model.stranded import Stranded
from evoundo.model.vector_files import UNJOURNALLED
from evoundo.planner.later_history import LaterEntry, LaterHistory
from evoundo.planner.moves import relocate
from evoundo.sandbox import Sandbox, chosen
from evoundo.verify import run_supplied_undo

IGNORED = "is ignored now, so the guard leaves it alone"
_KEPT_MERGES = 4
_UNVERIFIED = "Its own undo command could not be used, so only its files were put back. Later data may be left behind."


class Reached(NamedTuple):
    """What the undo of newer entries has made of the scan's state. Files are followed through `steps` one by one."""

    state: State
    is_rewind: bool  # no later work stays, so a file that is as an entry left it is that file
    steps: Sequence[LaterEntry] = ()

    def then(self, state: State, moves: Mapping[str, str] | None = None) -> Reached:
        """`moves` are of a person's own files, which may be nothing like those that they replace."""
        between = relocate(self.state, {old: new for old, new in (moves or {}).items() if old != new}, state)
        history = LaterHistory(self.state, self.steps).then(Change(self.state, between)).then(Change(between, state))
        return self._replace(state=state, steps=history.entries)


class EntryUndo:
    """`later` gives the accepted entries after this one, oldest first.

    `gone` are its places that earlier undos took back. With `only`, just those of its places go now.
    """

    def __init__(
        self,
        harness: OpenHarness,
        scan: Scan,
        sandbox: Sandbox,
        id: str,
        later: Callable[[], Sequence[LaterEntry]],
        *,
        is_target: bool,
        gone: Collection[str] = (),
        only: Collection[str] | None = None,
    ) -> None:
        self._harness, self._scan, self._sandbox, self._later = harness, scan, sandbox, later
        self.stored = harness.store.load(id)
        self._entry, self.change = self.stored.entry, self.stored.change
        self._merges: list[tuple[State, OnConflict, Answers, Outcome]] = []
        every = [*(effect.address for effect in self._entry.effects), *self._entry.lost]
        self.places = [place for place in (every if only is None else only) if place not in gone]
        self.is_part = bool(gone) or not set(self.places).issuperset(every)
        self.standing = set(every).difference(gone)
        self._leaves_rest = not self.standing.issubset(self.places)
        if self.is_part:
            self._entry, self.change = cut(self._entry, self.change, gone, self.places)

        # No undo writes to an attachment that is away, or that leads elsewhere now.
        self.away, tops = unavailable(self.stored, scan), tops_of(self.change, ())
        if self.away:
            before, after = self.change.before, self.change.after
            others = {path: scan.state.get(path) for path in (*before, *after) if path.partition("/")[0] in self.away}
            self.change = Change(before.edit(others), after.edit(others))
        if self.is_part:
            self.away = {top: why for top, why in self.away.items() if top in tops}
        self._gaps = self._stores_with_gaps()
        if self._gaps:
            kinds, sides = planner.vector_stores(self.change), (self.change.before, self.change.after)
            own = {path: scan.state.get(path) for root in self._gaps for path in kinds[root].paths(root, *sides)}
            self.change = Change(*(side.edit(own) for side in sides))
        # What the agent wrote under the change is later data, even where it is in the same entry.
        has_plan = is_target and not (self._entry.undone_by_command or only)
        self._first_files = first_files(self._entry, self.change, scan.state, harness.policy) if has_plan else []
        if self._first_files:
            self.change = Change(self.change.before, self.change.after.edit(dict.fromkeys(self._first_files)))

    def _stores_with_gaps(self) -> list[str]:
        if not (roots := planner.vector_stores(self.change)):
            return []
        commits = accepted_since(self._harness.store, self._scan.snapshot, self._entry.id, inclusive=True)
        history = LaterHistory(self.change.after, self._later())
        homes = {root: {root, *(one.path for one in history.of(root).versions)} for root in roots}
        return [root for root in roots if stores_with_gaps(homes[root], commits, self._scan)]

    def with_data(
        self,
        so_far: Reached,
        on_conflict: OnConflict,
        on_stranded: OnStranded,
        conversion: Conversion | None,
        answers: Answers,
    ) -> tuple[Outcome, DataOutcome]:
        """Where the plan strands data, the entry's own command may do better, if a workload has shown it at work."""
        state, merge, writes = so_far.state, partial(self.merged, so_far, answers=answers), self.writes
        if self._writes_since_it_first_stood:
            undone = merge("keep-later").state
            writes = max(writes, self._writes_since_it_first_stood, key=lambda w: _amount(w.stranded(state, undone)))
        unanswered = partial(self.merged, so_far, "keep-later")
        result = with_later_data(merge, writes, state, on_conflict, on_stranded, conversion, unanswered)
        if writes.fault and on_stranded == "carry":
            raise MachineError(writes.fault, "Nothing was changed. Undo it without --carry, and look after the data.")
        if (
            result[1].sure
            and self._entry.workload_places
            and not (self._entry.undone_by_command or self.away or answers)
        ):
            with suppress(NoSandbox):
                return by_its_own_undo(self._by_command(state), writes, state) or result
        return result

    def by_plan(
        self,
        state: State,
        on_conflict: OnConflict = "raise",
        history: LaterHistory | None = None,
        answers: Answers = NO_ANSWERS,
    ) -> Outcome:
        """`history` leads to `state`. It is needed only for a state of the past, not for one made of the scan's."""
        history = history or self.history.then(Change(self._scan.state, state))
        origin, scope = self.stored.change.before if self._leaves_rest else None, self._harness.scope
        is_read = any(isinstance(state.get(path), Image) for path in self._databases)
        change = self._with_whole_databases if is_read else self.change
        return planner.revert(
            self._plan, change, state, on_conflict, history=history, scope=scope, origin=origin, answers=answers
        )

    def conflicts_in_files(self, past: State, history: LaterHistory) -> list[Obstacle]:
        """A past state does not hold its datasets."""
        conflicts = self.by_plan(past, history=history).conflicts
        return [one for one in conflicts if not isinstance(past.get(address.split(one.address)[0]), Dataset)]

    def has_files_back_since(self, undo: str) -> bool:
        """Whether that undo skipped a file that was gone then, and has returned."""
        then = [self.history.until(undo, inclusive=side) for side in (False, True)]
        there = (path for path in self.change.file_paths if self.history.of(path).path)
        return any(all(history.of(path).removal for history in then) for path in there)

    def beyond_reach(self) -> list[Obstacle]:
        """What no undo can put back, and what only looks gone because the scan leaves it out."""
        # An ignored key stops only an undo that would do nothing else.
        keys = self.ignored_since if len(self.ignored_since) == len(self._entry.effects) else []
        files = (
            address.join(path)
            for own in self.change.paths
            if not isinstance(self.change.after.get(own), Folder | None)
            if self._harness.scope.ignored(path := self.history.of(own).versions[-1].path)
            if os.path.lexists(self._scan.real_path(path))
        )
        found = [
            *((place, "was a database, of which no copy is kept") for place in self._entry.lost),
            *self.away.items(),
            *((address.join(root), UNJOURNALLED) for root in self._gaps),
            *((place, IGNORED) for place in (*keys, *files)),
        ]
        return [Obstacle(place, reason, can_restore=False, of=self._entry.id) for place, reason in found]

    @cached_property
    def writes(self) -> LaterWrites:
        if self._leaves_rest and len(files_of(self.change, self.change.after)) == len(self.change.paths):
            return writes_from(self._harness, self._scan, self.change, self._entry.id)  # the rest may be its data
        commits = accepted_since(self._harness.store, self._scan.snapshot, self._entry.id)
        moves = self.history.paths_now(self.change.file_paths)
        return LaterWrites(
            self._harness, self._scan, self.change, commits, has_own=bool(self._first_files), moves=moves
        )

    @cached_property
    def ignored_since(self) -> list[str]:
        """Its effects on keys and tables that the policy has come to ignore."""
        if (tracked := planner.tracked_part(self.change, self._harness.scope)) is self.change:
            return []
        left = planner.effects(tracked)
        return [e.address for e in self._entry.effects if not any(address.overlap(e.address, o.address) for o in left)]

    @cached_property
    def history(self) -> LaterHistory:
        return LaterHistory(self.change.after, self._later(), IgnoredFiles(self._scan).copies_of)

    @cached_property
    def paths(self) -> set[str]:
        """Those that the entry changed, and all that its files have had since."""
        later = (one.path for path in self.change.paths for one in self.history.of(path).versions)
        return {*self.change.paths, *self._databases, *later}

    @cached_property
    def _databases(self) -> list[str]:
        return [*databases_of(self.change).values()]

    @cached_property
    def _with_whole_databases(self) -> Change:
        return with_whole_databases(self.change, [self._entry], self._harness.store, self._scan)

    @cached_property
    def _writes_since_it_first_stood(self) -> LaterWrites | None:
        if self.is_part:
            return None
        return writes_since_it_first_stood(self._harness, self._scan, self._entry, self.change)

    @cached_property
    def _plan(self) -> Plan:
        """An earlier release may have read a file by other addresses, at which its plan would now restore nothing."""
        if self._entry.plan is not None and not self.away and planner.effects(self.change) == self._entry.effects:
            return self._entry.plan
        return planner.plan(self.change)

    def merged(self, so_far: Reached, on_conflict: OnConflict, answers: Answers = NO_ANSWERS) -> Outcome:
        """Most trials of one undo come by the same merges."""
        for state, way, given, outcome in self._merges:
            is_moot = not outcome.conflicts and way == "raise"
            if state is so_far.state and given == answers and (way == on_conflict or is_moot):
                return outcome
        outcome = self._merge(so_far, on_conflict, answers)
        self._merges = [(so_far.state, on_conflict, answers, outcome), *self._merges[:_KEPT_MERGES]]
        return outcome

    def _merge(self, so_far: Reached, on_conflict: OnConflict, answers: Answers) -> Outcome:
        state = so_far.state
        later = [] if so_far.is_rewind and self._stands_as_left(state) else [*self.history.entries, *so_far.steps]
        history = (
            self.history
            if later == self.history.entries
            else LaterHistory(self.change.after, later, self.history.untracked)
        )
        if not self._entry.undone_by_command or self.away or self._gaps:
            return self.by_plan(state, on_conflict, history, answers)
        answered: list[Answered] = []
        try:
            outcome = self._by_command(state)
            others = (one for one in outcome.conflicts if address.split(one.address)[0] not in answers.use)
            still_open, answered = sorted_out(others, answers)
            if not outcome.conflicts or (still_open and on_conflict == "raise"):
                return replace(outcome, conflicts=tuple(still_open), answered=tuple(answered))
        except MachineError as error:
            if chosen(self._harness.policy.sandbox):
                raise
            if on_conflict == "raise":
                hint = "Run `evoundo doctor`, or add --keep-later to put only its files back."
                raise MachineError(f"{self._entry.id} is undone by its own command. {error.message}", hint) from None
        outcome = self.by_plan(state, on_conflict, history, answers)
        return replace(outcome, warnings=(_UNVERIFIED, *outcome.warnings), answered=(*answered, *outcome.answered))

    def _stands_as_left(self, state: State) -> bool:
        """Of a dataset, only that it is there."""
        sides = ((state.get(path), self.change.after.get(path)) for path in self.change.paths)
        return all(now == left or (isinstance(now, Dataset) and isinstance(left, Dataset)) for now, left in sides)

    def _by_command(self, state: State) -> Outcome:
        assert self._entry.proposal
        given = self._entry.proposal, self.change, self.stored.witness, self._entry.workload_places, state
        return run_supplied_undo(*given, policy=self._harness.policy, sandbox=self._sandbox)


def _amount(found: Sequence[Stranded]) -> tuple[int, int]:
    return sum(one.count for one in found if one.is_sure), sum(one.count for one in found)
