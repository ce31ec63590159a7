"""What a commit has to do at each path: swap an inode, set a mode, or edit a dataset in place."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from evoundo.git.repository import read
from evoundo.live import reading
from evoundo.live.intent import DatasetEdit, Intent
from evoundo.live.places import TEMPORARY, Moved
from evoundo.live.repositories import GitWrites
from evoundo.live.scan import Scan
from evoundo.live.swap import ANY_FILE, Swap
from evoundo.live.walk import is_live_companion
from evoundo.model.content import Content
from evoundo.model.outside import HeldWrite
from evoundo.model.scope import STORE
from evoundo.model.state import Dataset, Excerpt, File, Folder, Image, Inode, Unread, Writable, parents, writable
from evoundo.resources.inodes import same
from evoundo.resources.table import DATASETS, companions_of
from evoundo.resources.versions import version_of
from evoundo.store.objects import Writer
from evoundo.store.records import is_dataset, letter_of, mode_of, record_of, with_mode

Cut = Callable[[str, Content, Content], tuple[Content, Content]]


def snapshot_record_of(inode: Inode | None) -> str | None:
    """The record that a snapshot has of this inode."""
    return record_of(Unread(inode.kind, inode.mode) if isinstance(inode, Dataset) else inode)


def only_mode(before: str | None, after: str | None) -> bool:
    return bool(before and after and after[0] != "l" and with_mode(before, mode_of(after)) == after)


class Writes:
    """Collects what is to be done at each path."""

    def __init__(self, scan: Scan, writer: Writer, excerpt: Cut) -> None:
        self._scan, self._writer, self._excerpt = scan, writer, excerpt
        self._swaps: dict[str, tuple[str | None, str | None]] = {}
        self._modes: dict[str, tuple[int | None, int | None]] = {}
        self._edits: list[DatasetEdit] = []
        self._last: set[str] = set()
        self.excerpts: dict[str, tuple[Content, Content]] = {}  # of each dataset that is edited in place
        self.inodes: dict[str, Writable] = {}  # by their paths on the disk, as in an intent

    def tracked(self, path: str, before: Inode | None, after: Inode | None) -> None:
        if isinstance(before or after, Folder) and self._is_only_above(path, after):
            return
        if isinstance(before, Dataset) and isinstance(after, Dataset) and before.kind == after.kind:
            if not isinstance(after, Unread):
                self._edit_in_place(path, before, after)
            self._write(path, snapshot_record_of(before), after)
            return
        if isinstance(before, Dataset):
            self._check_unchanged(path, before)
        self._write(path, self._look(path) if isinstance(before, Dataset) else record_of(before), after)
        # A log that was left behind would be applied to whichever dataset stands there next.
        # A program that holds the deleted one open may never stop writing to it.
        for companion in (*companions_of(path, before), *companions_of(path, after)):
            if companion not in self._swaps and letter_of(found := self._look(companion)) == "f":
                self._write(companion, found if isinstance(before, Dataset) else ANY_FILE, None)

    def untracked(self, path: str, after: Inode | None, judged: Scan) -> None:
        """The store has no earlier version of these to merge with, so a write since `judged` wins."""
        if path.partition("/")[0] == STORE or path in self._swaps:
            return
        if self._scan.scope.attachments.server_at(path):
            if isinstance(after, Image) and (before := judged.images.get(path)):
                self.tracked(path, before, after)
            return
        with suppress(Moved), self._scan.place_of(path) as place:
            seen = place.stat()
            if seen and reading.dataset_at(*place, seen):
                if isinstance(after, Dataset):
                    if before := judged.images.get(path):
                        self.tracked(path, before, after)
                    return
                if seen.st_ctime_ns <= judged.time:
                    self.tracked(path, self._scan.read_image(path), after)
                return
            if seen and stat.S_ISDIR(seen.st_mode):
                for name in () if isinstance(after, Folder) else os.listdir(self._scan.real_path(path)):
                    self.untracked(f"{path}/{name}", None, judged)
            elif is_live_companion(*place) or (seen and seen.st_ctime_ns > judged.time):
                return
        for folder in parents(path) if after else ():
            if folder in self._swaps and self._swaps[folder][1] is None:
                del self._swaps[folder]
            elif folder not in self._swaps and self._look(folder) is None:
                self._write(folder, None, Folder())
        if (found := self._look(path)) != "x":
            self._write(path, found, after)

    def git(self, update: GitWrites) -> None:
        """What names an object is swapped in last, so that git finds a sound repository at every moment."""
        for path, file in {**update.objects, **{path: file for path, (_, file) in update.pointers.items()}}.items():
            for folder in parents(path) if file else ():
                if folder not in self._swaps and self._look(folder) is None:
                    self._write(folder, None, Folder())
            self._write(path, self._look(path), file)
        for path, (replaced, _) in update.pointers.items():
            self._last.add(self._scan.on_disk(path))
            if read(str(self._scan.real_path(path))) != replaced:
                raise Moved(f"{path} was edited")

    def outside(self, path: str, write: HeldWrite) -> None:
        """A write to an allowed folder lands with the rest of its commit. The version is checked after the read."""
        resource = None
        with suppress(Moved), self._scan.place_of(path) as place:
            resource = reading.dataset_at(*place, seen) if (seen := place.stat()) else None
        if resource and seen:
            self.tracked(
                path, Image(resource.kind, resource.driver.read(Path(path)), seen.st_mode & 0o7777), write.inode
            )
        else:
            self._write(path, self._look(path), write.inode)
        if version_of(path) != write.version:
            raise Moved(f"{path} was edited")

    def intent(self, head: str) -> Intent:
        """What goes comes first, from the leaves up; then what comes, from the top down."""
        self._make_room_for_attachments()
        on_disk = self._scan.on_disk
        sides = {on_disk(path): both for path, both in self._swaps.items()}
        going = sorted((path for path, (_, after) in sides.items() if after is None), reverse=True)
        coming = sorted(sides.keys() - set(going), key=lambda path: (path in self._last, path))
        token = TEMPORARY + os.urandom(4).hex()
        swaps = []
        for number, path in enumerate([*going, *coming]):
            # The nearest folder that stays is on the same file system, since a mount point cannot be swapped.
            home = next((f"{above}/" for above in parents(path) if above not in sides), "/" * path.startswith("/"))
            swaps.append(Swap(path, *sides[path], f"{home}{token}-{number}"))
        modes = [(on_disk(path), *self._modes[path]) for path in sorted(self._modes, key=on_disk)]
        return Intent(head, swaps, modes, self._edits)

    def _make_room_for_attachments(self) -> None:
        """The folders above one that comes into being may be missing too. No undo removes them."""
        for attached in self._scan.scope.attachments:
            for folder in parents(attached.real) if self._swaps.get(attached.top, (None, None))[1] else ():
                if not os.path.lexists(folder):
                    self._write(folder, None, Folder())

    def _is_only_above(self, path: str, after: Inode | None) -> bool:
        """An ignored folder is in a state only while it holds a nested file. It is made if need be, never removed."""
        is_ignored = isinstance(after, Folder | None) and self._scan.scope.ignored(path, True)
        return is_ignored and letter_of(self._look(path)) == "d"

    def _write(self, path: str, before: str | None, after: Inode | None) -> None:
        wanted = snapshot_record_of(after) if is_dataset(before) else record_of(_as_file(after))
        if before == wanted:
            return
        if before and wanted and only_mode(before, wanted):
            if path not in self._scan.unreadable and path in self._scan.state and not self._scan.unchanged(path):
                raise Moved(f"{path} was edited")
            self._modes[path] = mode_of(before), mode_of(wanted)
            return
        self._swaps[path] = before, wanted
        if after is not None:
            self.inodes[self._scan.on_disk(path)] = writable(after)
        old, new = (mode_of(record) if record and record[0] == "d" else None for record in (before, wanted))
        if old is not None or new is not None:
            self._modes[path] = old, new

    def _edit_in_place(self, path: str, before: Dataset, after: Dataset) -> None:
        old = self._scan.read_image(path) if isinstance(before, Unread) else before
        # A part in place of the whole would delete the rest, but two excerpts differ just as their wholes do.
        new = after if isinstance(old, Excerpt) and isinstance(after, Excerpt) else writable(after)
        if isinstance(new, Image | Excerpt) and old.content != new.content:
            excerpts = self.excerpts[path] = self._excerpt(new.kind, old.content, new.content)
            one, other = ((self._writer.add_content(side), side.size) for side in excerpts)
            server = self._scan.scope.attachments.server_at(path)
            place = server.real if server else self._scan.on_disk(path)
            self._edits.append(DatasetEdit(place, one, other, after.kind, server))

    def _check_unchanged(self, path: str, before: Dataset) -> None:
        resource, live = DATASETS[before.kind], self._scan.real_path(path)
        is_there = isinstance(before, Image) and self._look(path) is not None
        if not (is_there and same(before, Image(before.kind, resource.driver.read(live), before.mode))):
            raise Moved(f"{path} was written to")

    def _look(self, path: str) -> str | None:
        with suppress(Moved), self._scan.place_of(path) as place:
            return place.look()
        return None


def _as_file(inode: Inode | None) -> Inode | None:
    """A dataset that comes or goes whole is swapped like any file."""
    return File(inode.content, inode.mode) if isinstance(inode, Image) else inode
