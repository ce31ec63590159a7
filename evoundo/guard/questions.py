"""An undo whose conflicts a person answers one by one, while the agent may go on writing.

No lock is held between two calls. Each answer is tied to what the person saw, and lapses when that has changed.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from evoundo import planner
from evoundo.guard.conflict_files import ConflictFile, Side, holding
from evoundo.guard.harness import OpenHarness
from evoundo.guard.selection import Selection, select
from evoundo.guard.undo import undo
from evoundo.guard.undo_preview import UndoPreview
from evoundo.guard.undo_trial import WayOn
from evoundo.model import address
from evoundo.model.answers import NO_ANSWERS, Answers
from evoundo.model.change import Change, Obstacle, OnConflict
from evoundo.model.errors import Conflict
from evoundo.model.secrets import MASK, Secrets
from evoundo.model.state import Dataset, File, Inode, State
from evoundo.model.verdict import Undone
from evoundo.planner.moves import inside, moved
from evoundo.planner.tracking import Tracker


@dataclass(frozen=True, slots=True)
class _Seen:
    """The conflicts at one address, unmasked, and the harness in which they were found."""

    obstacles: list[Obstacle]
    state: State
    is_data: bool = False  # stranded data, which is asked about only if a recall finds it to be none

    def is_still(self, other: _Seen | None, side: Side) -> bool:
        """Whether an answer to `other` is one to this. To keep overwrites nothing, so the same place will do."""
        if other is None or side == "keep":
            return other is not None and self._values()[0][:2] == other._values()[0][:2]
        return self._values() == other._values() and self._standing() == other._standing()

    def _values(self) -> list[tuple[str | None, ...]]:
        return [(one.before, one.after, one.now) for one in self.obstacles]

    def _standing(self) -> object:
        """The values are for people: of a binary file they give only the size."""
        path, inner = address.split(place := self.obstacles[0].address)
        if inner:
            return None if isinstance(self.state.get(path), Dataset) else planner.value_at(self.state, place)
        return {one: self.state[one] for one in inside(self.state, [path])}


class Questions:
    """`on_lapse` is told the path of each file of the person's that later work has overtaken."""

    def __init__(
        self, open_harness: Callable[[], OpenHarness], selection: Selection, way: WayOn, origins: Mapping[str, bytes]
    ) -> None:
        """`origins` has, for some files of `way.answers.use`, the earlier version that each was made from."""
        harness = open_harness()
        self._open_harness, self._way = open_harness, way
        self._selection = replace(selection, only=[*map(harness.address_of, selection.only)])
        self._answers: dict[str, tuple[Side, _Seen]] = {}
        self._asked: dict[str, _Seen] = {}
        self._shown: list[str] | None = None
        self.on_lapse: Callable[[str], None] = _refuse_stale
        with self._preview() as (harness, preview):
            self._at_first = _open(preview, NO_ANSWERS)
            self._files = {  # what stood at the path when they began, and their version
                path: (holding(preview.state.get(path), origins.get(path)), data)
                for path, data in way.answers.use.items()
            }
            self._rebased(preview.state)
            self._root, self._attachments = harness.root, harness.scope.attachments
            if not harness.live.is_dry:  # "since Tuesday" does not take in what is written from here on
                self._selection = replace(self._selection, until=next(harness.store.entries()).id)

    @property
    def settles_rest(self) -> bool:
        """Whether keep-later or force answers where the person does not."""
        return self._way.on_conflict != "raise"

    def is_guarded(self, path: str) -> bool:
        """Whether a path of the machine lies in the harness."""
        names = os.path.abspath(path), os.path.realpath(path)
        return any(f"{name}/".startswith(f"{self._root}/") or self._attachments.state_path(name) for name in names)

    def open_paths(self) -> list[str]:
        with self._preview() as (_, preview):
            self._revised(preview)
        return list(dict.fromkeys(address.split(place)[0] for place, seen in self._asked.items() if not seen.is_data))

    def answer(self, place: str, side: Side) -> None:
        """For a place of the last Conflict, whose address may be masked."""
        pattern = place.replace(MASK, "*")
        for one in [place] if place in self._asked else [a for a in self._asked if address.names(pattern, a)]:
            self._answers[one] = side, self._asked[one]

    def file(self, path: str) -> ConflictFile:
        """As the answers so far leave it. InputError if it is no text."""
        with self._preview() as (harness, preview):
            answers = self._revised(preview, asking=False).answers
            places = {a: seen for a, seen in _open(preview, answers).items() if address.split(a)[0] == path}

            def result(rest: OnConflict) -> Inode | None:
                change = preview.revert_all(preview.targets, rest, answers=answers)[0]
                gone = path not in change.after and moved(path, Tracker(change).moves)
                return change.after.get(gone or path)

            changes = [preview.undo_of(entry.id).change for entry in preview.targets]
            after = next((change.after.get(path) for change in changes if path in change.paths), None)
            versions = preview.state.get(path), after, result("keep-later"), result("force")
            obstacles = [one for seen in places.values() for one in seen.obstacles]
            secrets = harness.past_secrets(preview.state, *changes).learn(preview.state, [path])
            return ConflictFile(path, versions, obstacles, secrets)

    def use(self, file: ConflictFile, data: bytes) -> None:
        """Nothing at all stands for no file, where one of the two answers would leave none."""
        if data or not file.removed_by:
            self._files[file.path] = file.now, data
        else:
            for place in file.places:
                self._answers[place.address] = file.removed_by, _Seen([place], State().edit({file.path: file.now}))

    def settle_nothing(self) -> None:
        """From here on, keep-later and force no longer answer for the person."""
        self._way = replace(self._way, on_conflict="raise")

    def forget(self, paths: Collection[str] = ()) -> bool:
        """Drops the answers in these files, or all if they have none. Says whether there was one to drop."""
        answered = {*self._files, *(address.split(place)[0] for place in self._answers)}
        going = answered.intersection(paths) or answered
        self._files = {path: one for path, one in self._files.items() if path not in going}
        self._answers = {place: one for place, one in self._answers.items() if address.split(place)[0] not in going}
        return bool(going)

    def undo(self, *, dry_run: bool) -> Undone:
        """Raises Conflict for what is open. After a dry run, it commits only the result that this has shown."""

        def permit(change: Change, _: object) -> None:
            lines = [line for line in planner.diff(change, Secrets()).split("\n") if not line.startswith((" ", "@@"))]
            if not dry_run and self._shown not in (None, lines):
                raise Conflict((), "The result is no longer the one that you saw.", "Nothing was changed.")
            self._shown = lines

        harness, way = self._open_harness(), self._way
        permitted = permit if dry_run or self._shown is not None else None
        return undo(harness, self._selection, way, dry_run=dry_run, permit=permitted, revise=self._revised)

    @contextmanager
    def _preview(self) -> Iterator[tuple[OpenHarness, UndoPreview]]:
        scan = (harness := self._open_harness()).look()
        with harness.sandbox(scan, dry_run=True) as sandbox:
            yield (
                harness,
                UndoPreview(harness, scan, sandbox, self._selection, select(harness.store, self._selection)[0]),
            )

    def _revised(self, preview: UndoPreview, *, asking: bool = True) -> WayOn:
        """The way on with the answers that still hold. One answer may bring up the conflict that another is for."""
        use = self._rebased(preview.state)
        way = self._way
        for place, seen in _open(preview, NO_ANSWERS).items():
            is_overwritten = way.answers.restores(place, way.on_conflict) and address.split(place)[0] not in use
            if is_overwritten and not seen.is_still(self._at_first.get(place), "restore"):
                way = replace(way, on_conflict="raise", answers=replace(way.answers, restore=()))
        answers = replace(way.answers, use=use)
        while True:
            found = _open(preview, answers)
            valid = {
                place: side
                for place, (side, seen) in self._answers.items()
                if place in found
                and place not in (*answers.keep, *answers.restore)
                and found[place].is_still(seen, side)
            }
            if not valid:
                self._asked = found if asking else self._asked
                return replace(way, answers=answers)
            keep, restore = (tuple(place for place in valid if valid[place] == side) for side in ("keep", "restore"))
            answers = Answers(answers.keep + keep, answers.restore + restore, use)

    def _rebased(self, state: State) -> dict[str, bytes]:
        """Each of the person's files, with what was written to it since they began."""
        files = {path: _with_later(path, then, data, state.get(path)) for path, (then, data) in self._files.items()}
        for path in (path for path, data in files.items() if data is None):
            del self._files[path]
            self.on_lapse(path)
        return {path: data for path, data in files.items() if data is not None}


def _with_later(path: str, then: Inode | None, data: bytes, now: Inode | None) -> bytes | None:
    if now == then:
        return data
    if not (isinstance(then, File) and isinstance(now, File)):
        return None
    old, own, new = (State().edit({path: one}) for one in (then, holding(then, data), now))
    merged = planner.rebase(Change(old, own), new)
    return None if merged.conflicts else merged.state.read(path) or b""


def _refuse_stale(path: str) -> None:
    why = f"{path} was written to since your file was saved, at a place that it changes."
    raise Conflict((), why, "Nothing was changed. Merge again, or give a copy of your file to overwrite that.")


def _open(preview: UndoPreview, answers: Answers) -> dict[str, _Seen]:
    found: dict[str, _Seen] = {}
    _, outcome, data = preview.revert_all(preview.targets, answers=answers)
    for one in (*outcome.conflicts, *data.kept):
        found.setdefault(one.address, _Seen([], preview.state, one in data.kept)).obstacles.append(one)
    return found
