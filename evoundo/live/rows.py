"""The part of a scan that looks inside datasets. It compares each with the store's copy of it.

An edited dataset gives an entry two excerpts. One that came or went gives it a whole image, and one that moved gives
it the same image twice.
"""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evoundo.git.paths import is_history
from evoundo.live import pacing
from evoundo.live.pacing import Reading, WantedRows
from evoundo.live.places import Moved
from evoundo.live.servers import ServerScan
from evoundo.live.walk import Walk
from evoundo.model.content import Content
from evoundo.model.errors import DamagedCopy, DamagedDataset, MachineError
from evoundo.model.ignored_places import IgnoredPlaces
from evoundo.model.policy import POLICY_FILE
from evoundo.model.resource import CopyComparison, DatasetResource
from evoundo.model.scope import Scope
from evoundo.model.state import parents
from evoundo.model.vector_files import is_unsaved_index, root_among_other_files
from evoundo.resources.table import DATASETS, HEADER_SIZE, dataset_in
from evoundo.store import Store
from evoundo.store.copies import resource_of
from evoundo.store.objects import Writer
from evoundo.store.records import is_dataset, letter_of
from evoundo.store.snapshot import Snapshot

_WAITS = {"all": 2.0, "due": 0.2, "cheap": 0.2}  # seconds, for a dataset's lock
_WAIT_TO_WRITE = 30.0
_LONG_FAILURE = 3.0  # seconds. Such a reading may have held up the agent's writes, so it is not soon repeated.


class RowScan:
    """It amends the records of `walk`. The copies change only once HEAD names the new ones."""

    def __init__(
        self, root: Path, store: Store, scope: Scope, old: Snapshot, walk: Walk, wanted: WantedRows, writer: Writer
    ) -> None:
        self._root, self._store, self._scope, self._old, self._walk = root, store, scope, old, walk
        self._wanted, self._writer = wanted, writer
        self.before: dict[str, str] = {}  # the records, with content, of the datasets that changed
        self.after: dict[str, str] = {}
        self.copies = {path: name for path, name in old.copies.items() if is_dataset(old.records.get(path))}
        self.known = pacing.read_readings(store.folder)
        self.readings: dict[str, Reading] = {}
        self._costs: dict[str, float] = {}
        self._gone = [p for p in self.copies if letter_of(walk.records.get(p)) != letter_of(old.records[p])]
        self._has_lost_policy = POLICY_FILE in old.records and POLICY_FILE not in walk.records
        for path in [path for path, record in walk.records.items() if is_dataset(record)]:
            if not scope.attachments.server_at(path):
                self._visit(path)
        for path in self._gone:
            if not left_out(scope, path, old.records[path]):
                self._keep_whole(path)
            del self.copies[path]
        for path in self._costs:
            self._pause(path)
        servers = ServerScan(store, scope, walk.records, self.copies, wanted)
        self.away = servers.away
        self.readings |= servers.readings
        for path, excerpts in servers.excerpts.items():
            self.before[path], self.after[path] = (self._record(walk.records[path], side) for side in excerpts)

    def _visit(self, path: str) -> None:
        resource, record = resource_of(self._walk.records[path]), self._old.records.get(path)
        is_new = letter_of(record) != resource.letter and self._is_news(path)
        last = self.known.get(path)
        if last is None or last.copy != self.copies.get(path, ""):
            last = Reading(resource.kind, self.copies.get(path, ""))
        self.readings[path], started = last, time.time()
        indexes = self._indexes_written_with(path, last)
        try:
            if (is_new and self._was_moved(resource, path)) or self._is_out_of_reach(path):
                return
            if indexes or self._is_wanted(resource, path, last, is_new):
                self._read(resource, path, last, is_new)
                return
        except (MachineError, OSError) as error:
            has_record = self._failed(path, last, error, is_new)
            if self._wanted.pace == "due" and (spent := time.time() - started) > _LONG_FAILURE:
                self._costs[path] = spent
            if has_record:
                return
        for unread in [path] * is_new + indexes:  # a later scan will journal it, with its content
            self._walk.pass_over(unread)

    def _indexes_written_with(self, path: str, last: Reading) -> list[str]:
        """Those of a Chroma store go into one entry with its rows, or an undo could take back half of a write."""
        if not (root := root_among_other_files(path, [path])) or last.is_current(self._live(path)):
            return []
        records = self._old.records, self._walk.records
        written = {one for one, _ in records[0].items() ^ records[1].items() if one != path}
        return [
            one
            for one in written
            if root_among_other_files(one, [path], *records) == root and not is_unsaved_index(one, *records)
        ]

    def pass_over(self, path: str) -> None:
        """Leaves the path as it was last seen, whatever was read of it."""
        self._walk.pass_over(path)
        for found in self.before, self.after, self.copies, self.readings:
            found.pop(path, None)
        if name := is_dataset(self._old.records.get(path)) and self._old.copies.get(path):
            self.copies[path], self.readings[path] = name, Reading(resource_of(name).kind, name)

    def _is_news(self, path: str) -> bool:
        """A dataset that merely came into view gets a copy, and no entry."""
        is_known = path in self._old.records or not came_into_view(self._old, path, self._walk.records[path])
        return is_known and bool(self._old.listing_id) and not is_history(path, self._old.records, self._walk.records)

    def _is_out_of_reach(self, path: str) -> bool:
        return not self._walk.unreadable.isdisjoint([path, *parents(path)])

    def _is_wanted(self, resource: DatasetResource, path: str, last: Reading, is_new: bool) -> bool:
        live, wanted = self._live(path), self._wanted
        if last.copy and not self._store.copies.has(last.copy):
            last = self.readings[path] = replace(last, stamp=None)
        # It may have been deleted and made anew. Rows that went in a wipe must be in the wipe's entry, for `restore`.
        if last.copy and not last.is_current(live) and (self._has_lost_policy or last.is_replaced(live)):
            return True
        if wanted.pace == "due" and not wanted.writing:
            return last.is_due(live)
        if last.is_current(live) and not last.unsaved_since:
            return False
        if wanted.writing:
            return path in wanted.writing or (is_new and pacing.is_small(resource, live))
        if wanted.pace == "cheap":
            if not pacing.is_small(resource, live):  # a command that names it may be about to delete it
                return bool(last.copy) and live.name in wanted.command and last.is_due(live)
            is_judged = is_judged_with_call(self._scope, resource, path, live, wanted.command)
            return is_new or is_judged or pacing.is_quiet(resource, live)
        return True

    def _read(self, resource: DatasetResource, path: str, last: Reading, is_new: bool) -> None:
        copies, name = self._store.copies, self.copies.get(path)
        if name and copies.is_behind(name):
            raise MachineError("The store's copy of it cannot be updated.")
        checksum = last.checksum
        if name and not (copies.has(name, checksum) or copies.mend(name, checksum)):
            name = None
        ignored = self._scope.ignored_in(path)
        with copies.draft() as update:
            try:
                found = self._compare(resource, path, name, update, ignored)
            except DamagedCopy:
                found = self._compare(resource, path, name := None, update, ignored)
            now = time.time()
            # Each update moves HEAD, so a watcher gathers those that only ignored places need.
            can_wait = self._wanted.pace == "due" and path not in self._wanted.writing and not last.must_be_saved
            waits = bool(found.updated and name and not found.excerpts and can_wait)
            # A first copy, or one mass deletion, says nothing about the next reading.
            self._costs[path] = min(found.cpu_seconds, last.cost or found.cpu_seconds) if name else 0
            if found.excerpts:
                sides = [self._record(self._walk.records[path], side) for side in found.excerpts]
            if found.updated and not waits:
                name, checksum = copies.add_update(resource, update, name), None
        assert name
        if is_new:
            self.after[path] = self._record(self._walk.records[path], copies.content(name))
        elif found.excerpts:
            self.before[path], self.after[path] = sides
        self.copies[path] = name
        self.readings[path] = Reading(
            *(resource.kind, name, found.stamp, self._inode(path), now),
            busy_since=(last.busy_since if last.is_still_busy else now) if found.excerpts else 0,
            unsaved_since=(last.unsaved_since or now) if waits else 0,
            cost=found.cpu_seconds,
            checksum=checksum,
            problem=found.gap,
        )

    def _compare(
        self, resource: DatasetResource, path: str, name: str | None, update: Path, ignored: IgnoredPlaces
    ) -> CopyComparison:
        wait = _WAIT_TO_WRITE if path in self._wanted.writing else _WAITS[self._wanted.pace]
        copy = self._store.copies.file(name) if name else update.with_suffix(".none")
        return resource.driver.compare(self._live(path), copy, update, ignored, wait=wait)

    def _failed(self, path: str, last: Reading, error: MachineError | OSError, is_new: bool) -> bool:
        """Says whether the path has its record all the same."""
        is_damaged, live = isinstance(error, DamagedDataset), self._live(path)
        if path in self._wanted.writing and not is_damaged:
            raise error
        reason = error.message if isinstance(error, MachineError) else f"{error.strerror}."
        problem = "is damaged" if is_damaged else f"cannot be read: {reason.rpartition(f'{live}: ')[2].rstrip('.')}"
        stamp = resource_of(self._walk.records[path]).stamp(live) if is_damaged else None
        self.readings[path] = replace(last, stamp=stamp, time=time.time(), unsaved_since=0, problem=problem)
        self._costs[path] = _WAITS["due"]
        # What is left of it counts as an ordinary file, so that an undo puts the last sound copy in its place.
        is_repeated = bool(last.problem) and self._wanted.pace != "all" and path not in self._wanted.writing
        if is_damaged and (path in self.copies or (is_new and not is_repeated)):
            with suppress(Moved, OSError):
                self._walk.read_as_file(self._root, path, self._writer)
                self._gone += [path] * (path in self.copies)
                self.readings[path] = replace(self.readings[path], copy="")
                return True
        return False

    def _was_moved(self, resource: DatasetResource, path: str) -> bool:
        """If so, its copy goes with it. Rows that it has gained are left to the next reading."""
        live, copies = self._live(path), self._store.copies
        for source in self._gone:
            name, last = self.copies[source], self.known.get(source)
            if resource_of(name) is not resource or not copies.has(name):
                continue
            has_inode = last is not None and last.inode == self._inode(path)
            if not (has_inode or copies.content(name).size == live.stat().st_size):
                continue
            with suppress(DamagedCopy), copies.draft() as update:
                excerpts = self._compare(resource, path, name, update, IgnoredPlaces()).excerpts
                effects = resource.merger.differences(path, *excerpts) if excerpts else []
                # A new file is soon given the inode of one that was deleted.
                if not effects or (has_inode and all(effect.change != "deleted" for effect in effects)):
                    self._keep_whole(source)
                    self.after[path] = f"{self._walk.records[path]} {self.before[source].partition(' ')[2]}"
                    self.copies[path] = self.copies.pop(source)
                    self.readings[path] = Reading(resource.kind, name, inode=self._inode(path))
                    self._gone.remove(source)
                    return True
        return False

    def _keep_whole(self, path: str) -> None:
        """Gives the entry the dataset as it was last seen, unless the copy is lost too."""
        copies, name = self._store.copies, self.copies[path]
        if copies.is_behind(name):
            raise MachineError(
                f"{path} is gone, and the store's copy of it cannot be updated.", "Make room on the disk."
            )
        # A wipe that is still at work may have taken the copy, and not yet the rest of the store.
        checksum = last.checksum if (last := self.known.get(path)) and last.copy == name else None
        if not copies.has(name) or copies.damage(name, checksum):
            copies.mend(name, checksum)
        with suppress(FileNotFoundError), (image := copies.content(name)).open() as stream:
            if dataset_in(stream.read(HEADER_SIZE)):
                self.before[path] = self._record(self._old.records[path], image)

    def _pause(self, path: str) -> None:
        """By the cost of all that were read, so that many busy datasets cost no more than one."""
        last = self.readings[path]
        is_urgent = self._scope.guarded(path) or pacing.is_small(DATASETS[last.kind], self._live(path))
        pause = pacing.pause_after(sum(self._costs.values()), last.busy_since, is_urgent=is_urgent)
        self.readings[path] = replace(last, pause=pause)

    def save_readings(self) -> None:
        """Once the copies are as the new HEAD names them."""
        for path, last in self.readings.items():
            if last.copy and last.checksum is None:
                self.readings[path] = replace(last, checksum=self._store.copies.checksum(last.copy))
        if self.readings != self.known:
            pacing.write_readings(self._store.folder, self.readings)

    def _record(self, unread: str, content: Content) -> str:
        return f"{unread} {content.size} {self._writer.add_content(content)}"

    def _live(self, path: str) -> Path:
        return Path(self._scope.attachments.real_path(self._root, path))

    def _inode(self, path: str) -> int:
        with suppress(OSError):
            return self._live(path).stat().st_ino
        return 0


def is_judged_with_call(scope: Scope, resource: DatasetResource, path: str, live: Path, command: str = "") -> bool:
    """Whether a hook reads the dataset both before and after a call, so that the rows between are the call's."""
    return (live.name in command or scope.guarded(path)) and pacing.is_small(resource, live)


def came_into_view(old: Snapshot, path: str, record: str | None) -> bool:
    """Whether the last scan would not have seen this new path, had it been there."""
    return left_out(old.scope, path, record) or not set(old.unreadable).isdisjoint([path, *parents(path)])


def left_out(scope: Scope, path: str, record: str | None) -> bool:
    is_folder = letter_of(record) == "d"
    return scope.ignored_at_or_above(scope.nested.as_at_top(path, is_folder), is_folder)
