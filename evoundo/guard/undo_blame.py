"""Names the later entry that is in the way of an undo."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

from evoundo.guard import journal
from evoundo.guard.bulk_rows import has_changed, lists_only_above
from evoundo.guard.entry_undo import EntryUndo
from evoundo.guard.later_data import accepted_since
from evoundo.guard.undo_targets import Targets
from evoundo.live import Scan
from evoundo.model import address
from evoundo.model.answers import NO_ANSWERS
from evoundo.model.change import Change, Obstacle
from evoundo.model.entry import Entry
from evoundo.model.errors import MachineError
from evoundo.model.state import Dataset, File, Inode, parents
from evoundo.planner import inodes
from evoundo.planner.later_history import LaterHistory
from evoundo.planner.likeness import lines_of
from evoundo.planner.moves import inverse
from evoundo.store import Store

_Values = tuple[str | None, ...]


class EntriesInTheWay:
    """An entry and its undo cancel out, so neither is to blame, unless the undo left a part."""

    def __init__(self, store: Store, scan: Scan, targets: Targets) -> None:
        self._store, self._scan, self._targets, self._undo_of = store, scan, targets, targets.undo_of
        every = [*targets.later, targets.oldest]
        self._entries, self._age = {one.id: one for one in every}, {one.id: age for age, one in enumerate(every)}
        self._undone, self._standing = journal.undone_by(every), journal.standing(every)
        self._standing_ids = {one.id for one in self._standing}
        self._change_of, self._files_of = cache(lambda id: store.load(id).change), cache(self._files)
        self._met_at, self._met_in, self._stands = cache(self._met_in_past), cache(_met_in), cache(self._has_a_part)

    def named(self, obstacles: Iterable[Obstacle], going: Sequence[Entry]) -> tuple[Obstacle, ...]:
        """Each with the entry responsible. None of those that are `going` is that."""
        ids = {entry.id for entry in going}
        return tuple(replace(one, by=self._responsible(one.of, one, ids)) if one.of else one for one in obstacles)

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

        oldest, going = self._targets.entries[-1], {entry.id for entry in entries}
        later = (one for one in reversed(self._standing) if self._age[one.id] < self._age[oldest.id])
        moments = [oldest, *(one for one in later if one.id not in going)]
        try:
            first = bisect_left(moments, True, key=breaks_after)
        except MachineError:  # a moment was erased, or its dataset is gone
            return None
        return moments[first] if 0 < first < len(moments) else None

    def _responsible(self, id: str, obstacle: Obstacle, going: set[str]) -> str | None:
        """The newest entry that made the obstacle what it is.

        Addresses shift as lists grow and files move, so the undo is tried just before and just after a suspect: on the
        one file if that tells, else on the harness. For a dataset that is too dear. In the end the address decides.
        """
        undo, place = self._undo_of(id), obstacle.address
        for by in self._writers_of(obstacle, undo):
            if by and by not in going and self._stands(by):
                return by
        files = {journal.file_address(place), *self._files_of(id), *map(address.join, undo.paths)}
        around = {folder for file in files for folder in parents(file)}
        near = [
            one
            for one in self._targets.later[: self._age[id]]
            if any(file in around or not files.isdisjoint([file, *parents(file)]) for file in self._files_of(one.id))
            if one.id not in going and self._stands(one.id)
        ]
        if isinstance(self._scan.state.get(address.split(place)[0]), Dataset):
            return self._writer_of_row(id, place, near)
        sought = _in_file(obstacle, undo.change, undo.history)
        at = bisect_left(near, True, key=lambda one: sought not in self._met_at(id, one.id, True))
        if at and sought not in self._met_at(id, near[at - 1].id, False):
            return near[at - 1].id
        return next((one.id for one in near if journal.touches(one, place)), None)

    def _writers_of(self, obstacle: Obstacle, undo: EntryUndo) -> Iterator[str | None]:
        """Those that brought it about, newest first, as far as the versions of the entry's own file tell."""
        path, inner = address.split(obstacle.address)
        for own in undo.change.file_paths:
            file, old = undo.history.of(own), undo.change.before.get(own)
            if not file.versions or file.versions[-1].path != path:
                continue
            yield None if inner else file.removed_by
            new, steps = file.versions[0].inode, (step for step in reversed([*pairwise(file.versions)]))
            if not inner and isinstance(new, File) and not obstacle.reason.startswith("was moved"):
                yield from (then.by for was, then in steps if was.inode != then.inode)
            elif inner and isinstance(new, File) and isinstance(old, File):
                met, sought = partial(self._met_in, path, new, old), _values(obstacle)
                steps = ((was, then) for was, then in steps if _may_shape(obstacle, was.inode, then.inode))
                yield from (
                    then.by for was, then in steps if sought in met(then.inode) and sought not in met(was.inode)
                )

    def _writer_of_row(self, id: str, place: str, near: Sequence[Entry]) -> str | None:
        if exact := next((suspect for suspect in near if not lists_only_above(suspect, place)), None):
            return exact.id
        ids = {suspect.id for suspect in near}
        commits = (one for one in accepted_since(self._store, self._scan.snapshot, id) if one.entry.id in ids)
        return next((commit.entry.id for commit in commits if has_changed(self._store, commit, place)), None)

    def _files(self, id: str) -> set[str]:
        return journal.files(self._entries[id])

    def _has_a_part(self, id: str) -> bool:
        by = self._undone.get(id)
        return id in self._standing_ids or bool(by and self._targets.has_rest(self._entries[id], by))

    def _met_in_past(self, id: str, moment: str, after: bool) -> set[_Values]:
        try:
            undo, change = self._undo_of(id), self._change_of(moment)
            history = undo.history.until(moment, inclusive=after)
            conflicts = undo.conflicts_in_files(change.after if after else change.before, history)
        except MachineError:  # that moment was erased by `forget` or `gc`
            return set()
        return {_in_file(found, undo.change, history) for found in conflicts}


def _may_shape(obstacle: Obstacle, was: Inode, then: Inode) -> bool:
    """Whether an edit of the file has a line in common with the place. That is far cheaper to tell than a merge."""
    own = {line.strip() for line in f"{obstacle.after or ''}\n{obstacle.now or ''}".splitlines()} - {""}
    try:
        edited = lines_of(was) ^ lines_of(then)
    except MachineError:  # that version was erased
        return False
    return not (own and edited) or any(one in line or line in one for line in edited for one in own)


def _met_in(path: str, new: File, old: File, later: Inode) -> set[_Values]:
    """The obstacles to going from `new` back to `old` in a later version of the file."""
    try:
        return set(map(_values, inodes.merge(path, new, old, later, "raise", forward=False, answers=NO_ANSWERS)[1]))
    except MachineError:  # that version was erased
        return set()


def _in_file(obstacle: Obstacle, change: Change, history: LaterHistory) -> _Values:
    """With the path that its file had in the change."""
    back, path = inverse(history.paths_now(change.file_paths)), address.split(obstacle.address)[0]
    return back.get(path, path), *_values(obstacle)


def _values(obstacle: Obstacle) -> _Values:
    """Without the address, so that a move or a shift alone does not make the obstacle another."""
    return obstacle.reason, obstacle.before, obstacle.after, obstacle.now
