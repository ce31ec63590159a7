"""Names the later entry that is in the way of an undo."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from evoundo.guard import journal
from evoundo.guard.bulk_rows import has_changed, lists_only_above
from evoundo.guard.later_data import accepted_since
from evoundo.guard.undo_targets import Targets
from evoundo.live import Scan
from evoundo.model import address
from evoundo.model.change import Change, Obstacle
from evoundo.model.entry import Entry
from evoundo.model.errors import MachineError
from evoundo.model.state import Dataset
from evoundo.planner.later_history import LaterHistory
from evoundo.planner.moves import inverse
from evoundo.store import Store

_Values = tuple[str | None, ...]


class EntriesInTheWay:
    """An entry and its undo cancel out, so neither is to blame, unless the undo left a part."""

    def __init__(self, store: Store, scan: Scan, targets: Targets, most_trials: int | None) -> None:
        self._most_trials = most_trials
        self._store, self._scan, self._targets, self._undo_of = store, scan, targets, targets.undo_of
        self._age = {entry.id: age for age, entry in enumerate([*targets.later, targets.oldest])}
        self._undone, self._standing = (
            journal.undone_by(targets.later),
            journal.standing([*targets.later, targets.oldest]),
        )
        self._change_of = cache(lambda id: store.load(id).change)
        self._obstacles_at = cache(self._obstacles_in_past)

    def placed(self, entry: Entry, obstacles: Sequence[Obstacle], going: Sequence[Entry]) -> tuple[Obstacle, ...]:
        """The entry's obstacles, each with the entry responsible. None of those that are `going` is that."""
        return tuple(replace(one, by=self._responsible(entry, one, going), of=entry.id) for one in obstacles)

    def first_to_break(self, entries: Sequence[Entry], breaks: Callable[[Change], bool]) -> Entry | None:
        """The entry since which their undo `breaks` something. A check names no place, so the past is bisected."""

        def breaks_after(moment: Entry) -> bool:
            change = self._change_of(moment.id)
            datasets = [path for path in change.paths if isinstance(change.after.get(path), Dataset)]
            state = then = change.after.edit({path: self._scan.state.get(path) for path in datasets})
            for entry in entries:
                if self._age[moment.id] <= self._age[entry.id]:
                    undo = self._undo_of(entry.id)
                    history = undo.history.until(moment.id, inclusive=True).then(Change(then, state))
                    state = undo.by_plan(state, history=history).state
            return breaks(Change(then, state))

        moments = [self._targets.entries[-1]]
        moments += reversed(self._after(moments[0], self._standing, entries))
        try:
            first = bisect_left(moments, True, key=breaks_after)
        except MachineError:  # a moment was erased, or its dataset is gone
            return None
        return moments[first] if 0 < first < len(moments) else None

    def _after(self, entry: Entry, among: Sequence[Entry], going: Sequence[Entry]) -> list[Entry]:
        ids = {one.id for one in going}
        return [one for one in among if self._age[one.id] < self._age[entry.id] and one.id not in ids]

    def _responsible(self, entry: Entry, obstacle: Obstacle, going: Sequence[Entry]) -> str | None:
        """The newest entry that made the obstacle what it is.

        Addresses shift as lists grow and files move, so the undo is tried just before and just after each suspect.
        A past state of a dataset is too dear; there, and where that trial names nobody, the address decides.
        """
        undo, place = self._undo_of(entry.id), obstacle.address
        files = {journal.file_address(one) for one in (place, *journal.addresses(entry))}
        files.update(map(address.join, undo.paths.difference(undo.change.paths)))
        standing = {suspect.id for suspect in self._standing}
        near = [
            suspect
            for suspect in self._after(entry, self._targets.later, going)
            if any(journal.touches(suspect, file) for file in files)
            if suspect.id in standing or ((by := self._undone.get(suspect.id)) and self._targets.has_rest(suspect, by))
        ]
        removed = (file for file in map(undo.history.of, undo.change.file_paths) if file.removal)
        removers = {file.removed_by for file in removed if address.join(file.versions[-1].path) == place}
        if remover := next((suspect.id for suspect in near if suspect.id in removers), None):
            return remover
        if not isinstance(self._scan.state.get(address.split(place)[0]), Dataset):
            for suspect in near:
                if self._most_trials is not None and self._obstacles_at.cache_info().currsize >= self._most_trials:
                    return None
                before, after = (self._obstacles_at(entry.id, suspect.id, side) for side in (False, True))
                if _values(obstacle, undo.change, undo.history) in after - before:
                    return suspect.id
            return next((suspect.id for suspect in near if journal.touches(suspect, place)), None)
        if exact := next((suspect for suspect in near if not lists_only_above(suspect, place)), None):
            return exact.id
        ids = {suspect.id for suspect in near}
        commits = (one for one in accepted_since(self._store, self._scan.snapshot, entry.id) if one.entry.id in ids)
        return next((commit.entry.id for commit in commits if has_changed(self._store, commit, place)), None)

    def _obstacles_in_past(self, id: str, moment: str, after: bool) -> set[_Values]:
        try:
            undo, change = self._undo_of(id), self._change_of(moment)
            history = undo.history.until(moment, inclusive=after)
            conflicts = undo.conflicts_in_files(change.after if after else change.before, history)
        except MachineError:  # that moment was erased by `forget` or `gc`
            return set()
        return {_values(found, undo.change, history) for found in conflicts}


def _values(obstacle: Obstacle, change: Change, history: LaterHistory) -> _Values:
    """A file is named by the path that it had then, so that a move alone does not make the obstacle another."""
    back, path = inverse(history.paths_now(change.file_paths)), address.split(obstacle.address)[0]
    return back.get(path, path), obstacle.reason, obstacle.before, obstacle.after, obstacle.now
