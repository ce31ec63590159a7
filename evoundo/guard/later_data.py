"""Builds the moments around a change from the journal, for `stranding` to judge.

Files come from the entry's stored change. A dataset must be rewound, which is done only if it was written to since.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from glob import escape, iglob
from typing import TYPE_CHECKING

from evoundo import planner
from evoundo.guard import journal, later_rows
from evoundo.guard.harness import OpenHarness
from evoundo.guard.later_rows import RowsSince, is_large, rows_since, sampled, table_of
from evoundo.live import Moved, Scan
from evoundo.model import address, roles
from evoundo.model.change import Change
from evoundo.model.errors import MachineError
from evoundo.model.state import Dataset, Excerpt, Image, Inode, State
from evoundo.model.stranded import Stranded
from evoundo.model.text import listed
from evoundo.planner.moves import Moves, moved, relocate
from evoundo.resources.table import DATASETS
from evoundo.store import Store
from evoundo.store.journal import JournalCommit
from evoundo.store.records import is_dataset
from evoundo.store.snapshot import Snapshot

if TYPE_CHECKING:
    from evoundo.stranding import Moments

_MAY_BE_MORE = " Only a sample of that database was read, so there may be more."


def accepted_since(store: Store, snapshot: Snapshot, id: str | None, *, inclusive: bool = False) -> list[JournalCommit]:
    """Newest first."""
    commits = []
    for commit in store.commits(snapshot):
        if commit.entry.decision == "accepted" and (inclusive or commit.entry.id != id):
            commits.append(commit)
        if commit.entry.id == id:
            break
    return commits


class LaterWrites:
    """What `commits`, newest first, wrote between a change and a scan. With `has_own`, the change's entry wrote too.

    `moves` says where the change's own files stand now.
    """

    def __init__(
        self,
        harness: OpenHarness,
        scan: Scan,
        change: Change,
        commits: Sequence[JournalCommit],
        *,
        has_own: bool = False,
        moves: Moves | None = None,
    ) -> None:
        self._is_written, self._moves = has_own or bool(commits), moves or {}
        self._harness, self._scan, self._change, self._commits = harness, scan, change, commits
        self._rows = cache(self._rows_since)
        self._judged: tuple[State, State, tuple[Stranded, ...]] | None = None
        self._passed_over: dict[str, str] = {}
        self.sampled: set[str] = set()  # the datasets of which the moments have only a sample
        self.fault = ""  # why `stranded` gave no answer

    def stranded(self, now: State, undone: State) -> tuple[Stranded, ...]:
        if not (self._judged and self._judged[0] is now and self._judged[1] is undone):
            try:
                self._judged = now, undone, tuple(self._stranded(now, undone))
            except Moved:
                raise
            except Exception as error:  # no undo and no take-back may hang on this analysis
                self.fault = (
                    f"Whether later data is left behind is not known. That check broke with {type(error).__name__}."
                )
                return ()
        return self._judged[2]

    def _stranded(self, now: State, undone: State) -> Iterator[Stranded]:
        if not all(map(roles.may_be_prose, now.differing(undone))) or self._is_written:
            from evoundo.stranding import Moments, stranded

            # The journal has no word of what was written to a place that is not tracked.
            for one in stranded(self.moments(now, undone) or Moments(undone, now, now, undone, self._harness.policy)):
                is_cut_short = address.split(one.address)[0] in self.sampled and one.count >= later_rows.SAMPLE
                if one.count or self._is_there(address.split(one.address)[0]):
                    yield replace(one, reason=one.reason + _MAY_BE_MORE * is_cut_short)

    def _is_there(self, pattern: str) -> bool:
        real = pattern if pattern.startswith("/") else str(self._scan.real_path(pattern))
        return any(iglob(escape(real).replace("[*]", "*"), include_hidden=True))

    def moments(self, now: State, undone: State, whole: Collection[str] = ()) -> Moments | None:
        """None if nothing was written since. The datasets among `whole` are read in full, written to or not."""
        if not self._is_written or not now.differing(undone):
            return None
        from evoundo.stranding import Moments

        states = [self._change.before, self._change.after, now, undone]
        asked = {path for path in whole if isinstance(now.get(path), Dataset)}
        own = (path for path in self._change.paths if any(isinstance(side.get(path), Dataset) for side in states))
        for path in sorted({*self._datasets, *asked, *own}):
            versions = self._versions(path, now, undone, whole=path in asked)
            states = [state.edit({path: inode}) for state, inode in zip(states, versions, strict=True)]
        before, after = (self._as_moved_since(self._without_erased(side)) for side in states[:2])
        return Moments(before, after, states[2], states[3], self._harness.policy)

    def not_looked_at(self) -> list[str]:
        if self.fault:
            return [self.fault]
        servers = filter(self._scan.scope.attachments.server_at, self._scan.away)
        unread = {top: "It is away." for top in servers if self.may_matter_to(top)} | self._passed_over
        notes = [f"The rows written to {path} since were not looked at. {why}" for path, why in unread.items()]
        erased = [commit.entry for commit in self._commits if commit.entry.erased]
        edited = {address.split(e.address)[0] for entry in erased for e in entry.effects if e.change == "modified"}
        unknown = (path for path in edited.difference(self._change.paths) if not address.is_code(path))
        if paths := sorted(path for path in unknown if path in self._scan.state and self.may_matter_to(path)):
            notes.append(f"Some of what was written to {listed(paths, 5)} since was not looked at: it was erased.")
        return notes

    def may_matter_to(self, data: str) -> bool:
        """Prose decides nothing about a file that it does not name."""
        name = data.rpartition("/")[2].encode(errors="surrogateescape")

        def may_decide(path: str) -> bool:
            if not roles.may_be_prose(path):
                return True
            text = self._change.after.read(path) or b""  # a text file may hold one setting
            return name in text or bool(text and roles.role_of(path, text.decode(errors="replace")) != "prose")

        return any(map(may_decide, self._change.file_paths))

    def datasets_to_watch(self) -> list[str]:
        """Those in which a first later row would be news, and that are cheap to look into."""
        scan = self._scan
        readable = (path for path, last in scan.readings.items() if not last.problem and not is_large(scan, path))
        return list(filter(self.may_matter_to, readable))

    def first_rows_stranded(self, undo: Change, now: Scan, arrived: Sequence[JournalCommit]) -> list[Stranded]:
        """What the undo strands in the watched tables that `arrived`, which leads up to `now`, were first to write."""
        watched = self.datasets_to_watch() if arrived else []
        if not (tables := _tables(arrived, watched) - _tables(self._commits, watched)):
            return []
        now, paths = replace(now, images={}), {address.split(table)[0] for table in tables}
        state = now.state.edit({path: undo.before.get(path) for path in undo.paths if path not in paths})
        state = state.load(paths, now.read_image)
        writes = LaterWrites(self._harness, now, self._change, [*arrived, *self._commits])
        found = writes.stranded(state, planner.rebase(undo, state, "keep-later").state)
        return [one for one in found if any(address.overlap(one.address, table) for table in tables)]

    @cached_property
    def _datasets(self) -> set[str]:
        """Those that were written to, made or removed since."""
        sides = (side for commit in self._commits for side in (commit.delta.before, commit.delta.after))
        erased = (place for one in self._commits if one.entry.erased for place in journal.addresses(one.entry))
        unknown = self._scan.readings.keys() & (address.split(place)[0] for place in erased)
        return unknown | {path for side in sides for path, record in side.items() if is_dataset(record)}

    def _versions(self, path: str, now: State, undone: State, *, whole: bool) -> list[Inode | None]:
        """A dataset at the four moments. One that is passed over looks as if nothing had been written to it."""
        is_wanted = whole or (path in self._datasets and self.may_matter_to(path))
        if not (rows := is_wanted and self._rows(path, whole and (path in self.sampled or is_large(self._scan, path)))):
            return [undone.get(path), now.get(path), now.get(path), undone.get(path)]
        if rows.sample:
            self.sampled.add(path)
            present: Inode | None = rows.sample
            left = present if undone.get(path) == now.get(path) else sampled(undone.get(path))
        else:
            present, left = (side.load([path], self._scan.read_image).get(path) for side in (now, undone))
        old, new = self._change.before.get(path), self._change.after.get(path)
        if isinstance(old, Excerpt) and isinstance(new, Excerpt) and isinstance(rows.then, Image):
            pair = old.content, new.content
            old = replace(rows.then, content=DATASETS[old.kind].merger.rewound(path, rows.then.content, [pair])[0])
        return [old if path in self._change.paths else rows.then, rows.then, present, left]

    def _rows_since(self, path: str, whole: bool) -> RowsSince | None:
        try:
            return rows_since(self._harness, self._scan, path, self._commits, whole=whole)
        except Moved:
            raise
        except MachineError as error:
            self._passed_over[address.join(path)] = error.message
            return None

    def _without_erased(self, state: State) -> State:
        """A state from before an erased entry shows what that wrote, but its effects say which files it made."""
        first: dict[str, bool] = {}
        for commit in reversed(self._commits) if any(one.entry.erased for one in self._commits) else ():
            for effect in commit.entry.effects:
                first.setdefault(address.split(effect.address)[0], commit.entry.erased and effect.change == "created")
        return state.edit({path: None for path in first if first[path] and path not in self._change.paths})

    def _as_moved_since(self, state: State) -> State:
        """What a file held is no later data because someone has moved the file, unless that completes the change."""
        own = {old: new for old, new in self._moves.items() if old in state and not self._swapped(old, new)}
        for effect in (effect for commit in reversed(self._commits) for effect in commit.entry.effects):
            if effect.source and "#" not in effect.source + effect.address:
                old, new = address.split(effect.source)[0], address.split(effect.address)[0]
                if old in state and new not in state and not self._swapped(old, new):
                    state = relocate(state, {old: new}, self._scan.state)
                    own = {moved(path, {old: new}): now for path, now in own.items()}
        return relocate(state, own, self._scan.state)

    def _swapped(self, old: str, new: str) -> bool:
        """Whether the change put the one name in the place of the other."""
        change, names = self._change, [path.rpartition("/")[2].encode(errors="surrogateescape") for path in (old, new)]
        versions = ([side.read(path) or b"" for side in (change.before, change.after)] for path in change.file_paths)
        return any(names[0] in was and names[1] in now and names[1] not in was for was, now in versions)


def writes_from(harness: OpenHarness, scan: Scan, change: Change, first: str) -> LaterWrites:
    """For a part of outside edits that start with `first`, and may hold data too: as if its files had come before."""
    start = harness.store.load(first).change.before
    change = Change(start.edit(files_of(change, change.before)), start.edit(files_of(change, change.after)))
    return LaterWrites(harness, scan, change, accepted_since(harness.store, scan.snapshot, first, inclusive=True))


def files_of(change: Change, side: State) -> dict[str, Inode | None]:
    """What one side has at the changed paths, but for datasets."""
    paths = (p for p in change.paths if not any(isinstance(s.get(p), Dataset) for s in (change.before, change.after)))
    return {path: side.get(path) for path in paths}


def _tables(commits: Sequence[JournalCommit], datasets: Collection[str]) -> set[str]:
    places = (place for commit in commits for place in journal.addresses(commit.entry)) if datasets else ()
    return {table_of(place) for place in places if address.split(place)[0] in datasets}
