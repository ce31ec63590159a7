"""One path of a commit. The new inode is made under a temporary name and swapped in; the old one takes that name.

So what was displaced can be checked after the swap, when no writer can slip in any more, and going back is one more
swap, which needs no disk space. Whether a swap happened can be read off what has that name.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from evoundo.live import places, reading, staging
from evoundo.live.places import Moved, Place, place_of
from evoundo.model.content import Content
from evoundo.model.errors import EvoUndoError
from evoundo.model.scope import is_noise
from evoundo.model.state import File, Writable
from evoundo.resources.table import FILES
from evoundo.store.objects import Objects, chunks_of, digest_of
from evoundo.store.records import inode_of, letter_of, mode_of, with_mode

_PATIENCE = 0.2  # seconds that a writer who opened the old file just before the swap gets to finish
_MERGEABLE = 16 << 20
ANY_FILE = "f*"  # in place of the record of a file that goes, whatever is written to it meanwhile


@dataclass(frozen=True, slots=True)
class Swap:
    """`before` and `after` are records as `look` gives them. A folder is staged open, and gets its mode last."""

    path: str
    before: str | None
    after: str | None
    temporary: str

    @contextmanager
    def _places(self, root: Path) -> Iterator[tuple[Place, Place]]:
        with place_of(root, self.path) as live, place_of(root, self.temporary) as temporary:
            yield live, temporary

    def stage(self, root: Path, inode: Writable, *, sync: bool) -> None:
        with place_of(root, self.temporary) as temporary:
            try:
                with place_of(root, self.path) as live:
                    like = (live, seen) if (seen := live.stat()) else None
                    staging.make(temporary, inode, like, sync=sync)
            except Moved:  # its folder is new too
                staging.make(temporary, inode, None, sync=sync)

    def apply(self, root: Path) -> None:
        with self._places(root) as (live, temporary):
            if not _holds(live, self.before):
                raise Moved(f"{self.path} was edited")
            if letter_of(self.before) == "d" and _is_occupied(live):
                if self.after is None:
                    return  # it holds ignored files or a new one, and stays for them
                raise Moved(f"{self.path} holds files that are not tracked")
            try:
                _swap(live, temporary, self.before, self.after)
            except (FileExistsError, FileNotFoundError):
                raise Moved(f"{self.path} was edited") from None

    def displaced_intact(self, root: Path, deadline: float) -> bool:
        with place_of(root, self.temporary) as temporary:
            return (
                self.before is None or temporary.stat() is None or _holds_once_closed(temporary, self.before, deadline)
            )

    def take_back(self, root: Path, objects: Objects) -> None:
        """Idempotent. Whatever someone wrote to either inode meanwhile is kept."""
        with suppress(Moved, FileExistsError, FileNotFoundError), self._places(root) as (live, temporary):
            places.mend_exchange(temporary, live)
            if self.after is None:
                places.move(temporary, live)
                return
            swapped = (
                temporary.stat() is None
                if self.before is None
                else temporary.stat() and not _holds(temporary, self.after)
            )
            if not swapped:
                return
            if _holds(live, self.after) and not (letter_of(self.after) == "d" and _is_occupied(live)):
                _swap(live, temporary, self.after, self.before)
                if _holds_once_closed(temporary, self.after, deadline()):
                    return
                _swap(live, temporary, self.before, self.after)
            if self.before is not None:
                self._merge_back(live, temporary, objects)

    def _merge_back(self, live: Place, temporary: Place, objects: Objects) -> None:
        """The new file was edited, so the commit is taken out of it the way an undo would be."""
        untouched = _holds(temporary, self.before)
        with suppress(EvoUndoError):
            base = inode_of(self.after or "", objects)
            old, record, current = temporary.read(_MERGEABLE), live.look(), live.read(_MERGEABLE)
            if isinstance(base, File) and old is not None and current is not None and (seen := live.stat()):
                merged, conflicts = FILES.merger.merge(
                    self.path, base.content, Content(old), Content(current), "raise", forward=not untouched
                )
                if not conflicts:
                    self._replace(live, temporary.beside("+"), merged, record, seen)
                    os.unlink(temporary.name, dir_fd=temporary.folder)
                    return
        if not untouched:  # two edits that do not merge, and the store has neither
            places.move(temporary, live.beside(f".conflict-{os.urandom(2).hex()}"))

    def _replace(self, live: Place, draft: Place, content: Content, record: str | None, seen: os.stat_result) -> None:
        mode = stat.S_IMODE(seen.st_mode)
        if self.before and self.after and mode == mode_of(self.after):
            mode = mode_of(self.before)
        places.mend_exchange(draft, live)
        staging.remove(draft)
        staging.make(draft, File(content, mode), (live, seen), sync=True)
        places.exchange(draft, live)
        if not _holds_once_closed(draft, record, deadline()):
            places.exchange(draft, live)
            raise Moved(f"{self.path} was edited")

    def rejoin_writer(self, root: Path, objects: Objects) -> None:
        """A process that keeps the old file open, as one does to append, would write into the void from now on.
        So the old inode gets the new content and its place back. The path holds that content at every moment."""
        if not (self.before and self.after and self.before[0] == self.after[0] == "f"):
            return
        with suppress(EvoUndoError, OSError), self._places(root) as (live, temporary):
            is_open, seen = places.has_writer(temporary), temporary.stat()
            old, new = inode_of(self.before, objects), inode_of(self.after, objects)
            if not (seen and seen.st_nlink == 1 and isinstance(old, File) and isinstance(new, File)):
                return
            size = old.content.size
            if not (is_open or seen.st_size > size) or reading.dataset_at(*temporary, seen):
                return
            if not (_holds(live, self.after) and objects.intact(new.content.id)):
                return
            fd = os.open(temporary.name, os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW, dir_fd=temporary.folder)
            try:
                if digest_of(b"blob", size, reading.exactly(fd, size)) != old.content.id:
                    return
                since = os.pread(fd, _MERGEABLE, size)
                os.ftruncate(fd, 0)
                staging.fill(fd, [*chunks_of(new.content), since], new.mode, sync=True)
            finally:
                os.close(fd)
            places.exchange(temporary, live)
            if not _holds_once_closed(temporary, self.after, deadline()):
                places.exchange(temporary, live)

    def clear(self, root: Path) -> None:
        with suppress(Moved), place_of(root, self.temporary) as temporary:
            if temporary.beside("~").stat():
                with place_of(root, self.path) as live:
                    places.mend_exchange(temporary, live)
            for suffix in ("", "+", "~"):
                staging.remove(temporary.beside(suffix))


def deadline() -> float:
    return time.monotonic() + _PATIENCE


def _swap(live: Place, temporary: Place, now: str | None, wanted: str | None) -> None:
    if now and wanted:
        places.exchange(temporary, live)
    else:
        places.move(*((live, temporary) if now else (temporary, live)))


def _holds(place: Place, record: str | None) -> bool:
    if record == ANY_FILE:
        return (seen := place.stat()) is not None and stat.S_ISREG(seen.st_mode)
    try:
        found = place.look()
    except PermissionError:  # a mode such as 000 may be the commit's own doing
        seen = place.stat()
        return bool(record and seen and record.startswith(f"f{stat.S_IMODE(seen.st_mode):o} {seen.st_size} "))
    return found == record or bool(found and record and found[0] == "d" and with_mode(record, mode_of(found)) == found)


def _holds_once_closed(temporary: Place, record: str | None, deadline: float) -> bool:
    while places.has_writer(temporary) and time.monotonic() < deadline:
        time.sleep(0.005)
    return _holds(temporary, record) and not (letter_of(record) == "d" and _is_occupied(temporary))


def _is_occupied(folder: Place) -> bool:
    fd = os.open(folder.name, places.FOLDER, dir_fd=folder.folder)
    try:
        return not all(map(is_noise, os.listdir(fd)))
    finally:
        os.close(fd)
