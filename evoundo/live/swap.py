"""One path of a commit. The new inode is made under a spare name and swapped in; the old one takes the spare name.

So what was displaced can be checked after the swap, when no writer can slip in any more, and going back is one more
swap, which needs no disk space. Whether a swap happened can be read off its spare.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from evoundo.live import places, reading
from evoundo.live.places import Moved, Place, place_of
from evoundo.model.content import Content
from evoundo.model.errors import EvoUndoError
from evoundo.model.scope import is_noise
from evoundo.model.state import File, Folder, Inode, Link
from evoundo.store.disk import write_all
from evoundo.store.objects import Objects, chunks_of
from evoundo.store.records import inode_of, kind_of, mode_of, with_mode

_PATIENCE = 0.2  # seconds that a writer who opened the old file just before the swap gets to finish
_MERGEABLE = 16 << 20


@dataclass(frozen=True, slots=True)
class Swap:
    """`before` and `after` are records as `look` gives them. A folder is staged open, and gets its mode last."""

    path: str
    before: str | None
    after: str | None
    spare: str

    @contextmanager
    def _places(self, root: Path) -> Iterator[tuple[Place, Place]]:
        with place_of(root, self.path) as live, place_of(root, self.spare) as spare:
            yield live, spare

    def stage(self, root: Path, inode: Inode, *, sync: bool) -> None:
        with place_of(root, self.spare) as spare:
            try:
                with place_of(root, self.path) as live:
                    like = (live, seen) if (seen := live.stat()) else None
                    _make(spare, inode, like, sync=sync)
            except Moved:  # its folder is new too
                _make(spare, inode, None, sync=sync)

    def apply(self, root: Path) -> None:
        with self._places(root) as (live, spare):
            if not _holds(live, self.before):
                raise Moved(f"{self.path} was edited")
            if kind_of(self.before) == "d" and _is_occupied(live):
                if self.after is None:
                    return  # it shelters ignored files or a newcomer, and stays for them
                raise Moved(f"{self.path} holds files that are not tracked")
            try:
                _swap(live, spare, self.before, self.after)
            except (FileExistsError, FileNotFoundError):
                raise Moved(f"{self.path} was edited") from None

    def displaced_intact(self, root: Path, deadline: float) -> bool:
        with place_of(root, self.spare) as spare:
            return self.before is None or spare.stat() is None or _settles_as(spare, self.before, deadline)

    def take_back(self, root: Path, objects: Objects) -> None:
        """Idempotent. Whatever someone wrote to either inode meanwhile is kept."""
        with suppress(Moved, FileExistsError, FileNotFoundError), self._places(root) as (live, spare):
            places.mend_exchange(spare, live)
            if self.after is None:
                places.move(spare, live)
                return
            swapped = spare.stat() is None if self.before is None else spare.stat() and not _holds(spare, self.after)
            if not swapped:
                return
            if _holds(live, self.after) and not (kind_of(self.after) == "d" and _is_occupied(live)):
                _swap(live, spare, self.after, self.before)
                if _settles_as(spare, self.after, deadline()):
                    return
                _swap(live, spare, self.before, self.after)
            if self.before is not None:
                self._merge_back(live, spare, objects)

    def _merge_back(self, live: Place, spare: Place, objects: Objects) -> None:
        """The new file was edited, so the commit is taken out of it the way an undo would be."""
        from evoundo.planner import content

        untouched = _holds(spare, self.before)
        with suppress(EvoUndoError):
            base = inode_of(self.after or "", objects)
            old, record, current = _small_file(spare), live.look(), _small_file(live)
            if isinstance(base, File) and old is not None and current is not None and (seen := live.stat()):
                merged, conflicts = content.merge(
                    self.path, base.content.read(), old, current, "raise", forward=not untouched
                )
                if not conflicts:
                    self._replace(live, spare.beside("+"), merged, record, seen)
                    os.unlink(spare.name, dir_fd=spare.folder)
                    return
        if not untouched:  # two edits that do not merge, and the store has neither
            places.move(spare, live.beside(f".conflict-{os.urandom(2).hex()}"))

    def _replace(self, live: Place, draft: Place, data: bytes, record: str | None, seen: os.stat_result) -> None:
        mode = stat.S_IMODE(seen.st_mode)
        if self.before and self.after and mode == mode_of(self.after):
            mode = mode_of(self.before)
        places.mend_exchange(draft, live)
        remove(draft)
        _make(draft, File(Content(data), mode), (live, seen), sync=True)
        places.exchange(draft, live)
        if not _settles_as(draft, record, deadline()):
            places.exchange(draft, live)
            raise Moved(f"{self.path} was edited")

    def rejoin_writer(self, root: Path, objects: Objects) -> None:
        """A process that keeps the old file open, as one does to append, would write into the void from now on.
        So the old inode gets the new content and its place back. The path holds that content at every moment."""
        if not (self.before and self.after and self.before[0] == self.after[0] == "f"):
            return
        with suppress(EvoUndoError, OSError), self._places(root) as (live, spare):
            seen, new = spare.stat(), inode_of(self.after, objects)
            if not (seen and seen.st_nlink == 1 and isinstance(new, File) and places.has_writer(spare)):
                return
            if reading.is_database(*spare, seen) or not _holds(live, self.after) or not objects.intact(new.content.id):
                return
            fd = os.open(spare.name, os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW, dir_fd=spare.folder)
            try:
                since = os.pread(fd, _MERGEABLE, int(self.before.split(" ")[1]))
                os.ftruncate(fd, 0)
                _fill(fd, [*chunks_of(new.content), since], new.mode, sync=True)
            finally:
                os.close(fd)
            places.exchange(spare, live)
            if not _settles_as(spare, self.after, deadline()):
                places.exchange(spare, live)

    def clear(self, root: Path) -> None:
        with suppress(Moved), place_of(root, self.spare) as spare:
            if spare.beside("~").stat():
                with place_of(root, self.path) as live:
                    places.mend_exchange(spare, live)
            for suffix in ("", "+", "~"):
                remove(spare.beside(suffix))


def deadline() -> float:
    return time.monotonic() + _PATIENCE


def remove(spare: Place) -> None:
    if (seen := spare.stat()) and stat.S_ISDIR(seen.st_mode):
        import shutil

        shutil.rmtree(spare.name, dir_fd=spare.folder, ignore_errors=True)
    elif seen:
        os.unlink(spare.name, dir_fd=spare.folder)


def _swap(live: Place, spare: Place, now: str | None, wanted: str | None) -> None:
    if now and wanted:
        places.exchange(spare, live)
    else:
        places.move(*((live, spare) if now else (spare, live)))


def _holds(place: Place, record: str | None) -> bool:
    try:
        found = place.look()
    except PermissionError:  # a mode such as 000 may be the commit's own doing
        seen = place.stat()
        return bool(record and seen and record.startswith(f"f{stat.S_IMODE(seen.st_mode):o} {seen.st_size} "))
    return found == record or bool(found and record and found[0] == "d" and with_mode(record, mode_of(found)) == found)


def _settles_as(spare: Place, record: str | None, deadline: float) -> bool:
    while places.has_writer(spare) and time.monotonic() < deadline:
        time.sleep(0.005)
    return _holds(spare, record) and not (kind_of(record) == "d" and _is_occupied(spare))


def _is_occupied(folder: Place) -> bool:
    fd = os.open(folder.name, places.FOLDER, dir_fd=folder.folder)
    try:
        return not all(map(is_noise, os.listdir(fd)))
    finally:
        os.close(fd)


def _small_file(place: Place) -> bytes | None:
    seen = place.stat()
    if not (seen and stat.S_ISREG(seen.st_mode) and seen.st_size <= _MERGEABLE):
        return None
    with reading.opened(*place, seen) as fd:
        return os.pread(fd, _MERGEABLE, 0)


def _make(spare: Place, inode: Inode, like: tuple[Place, os.stat_result] | None, *, sync: bool) -> None:
    """The new inode gets the owner of the one that it replaces, or else of its folder."""
    if isinstance(inode, Link):
        os.symlink(inode.target, spare.name, dir_fd=spare.folder)
        _own(spare, like)
    elif isinstance(inode, Folder):
        os.mkdir(spare.name, 0o700, dir_fd=spare.folder)
        _own(spare, like)
    elif inode.content is not None:
        fd = os.open(spare.name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=spare.folder)
        try:
            _own(spare, like)
            if like and stat.S_ISREG(like[1].st_mode):
                _copy_attributes(*like, fd)
            _fill(fd, chunks_of(inode.content), inode.mode, sync=sync)
        finally:
            os.close(fd)


def _fill(fd: int, chunks: Iterable[bytes], mode: int, *, sync: bool) -> None:
    for chunk in chunks:
        write_all(fd, chunk)
    os.fchmod(fd, mode)
    if sync:
        os.fsync(fd)


def _own(spare: Place, like: tuple[Place, os.stat_result] | None) -> None:
    if like is None and os.geteuid() != 0:
        return
    owner = like[1] if like else os.fstat(spare.folder)
    for user in (owner.st_uid, -1):  # only root may give a file away; others can still keep its group
        with suppress(OSError):
            os.chown(spare.name, user, owner.st_gid, dir_fd=spare.folder, follow_symlinks=False)
            return


def _copy_attributes(live: Place, seen: os.stat_result, fd: int) -> None:
    """Access lists and labels, as far as this user may set them."""
    if not hasattr(os, "listxattr"):
        return
    with suppress(OSError), reading.opened(*live, seen) as old:
        for name in os.listxattr(old):
            with suppress(OSError):
                os.setxattr(fd, name, os.getxattr(old, name))
