"""Reads live files without harm to the agent, in whose process the guard may run.

Closing any descriptor of a file drops every POSIX lock that the process holds on it. So a descriptor that turns out to
belong to a dataset is kept, one for each inode, for as long as anything could hold a lock on it.
"""

from __future__ import annotations

import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from evoundo.model.resource import DatasetResource
from evoundo.resources.table import HEADER_SIZE, LOCK_COMPANIONS, dataset_in
from evoundo.store.disk import read_range
from evoundo.store.objects import digest_of

_EMPTY = digest_of(b"blob", 0, [])
_MAX_KEPT = 128
_kept: dict[tuple[int, int], int] = {}
_reading = threading.RLock()


class Changed(OSError):
    """The file was replaced or cut short while it was read."""


@contextmanager
def opened(folder: int, name: str, seen: os.stat_result) -> Iterator[int]:
    """A descriptor of the regular file that `seen` describes. Read it with `pread`."""
    with _reading:
        if (fd := _kept.get((seen.st_dev, seen.st_ino))) is not None:
            yield fd
            return
        if len(_kept) >= _MAX_KEPT:
            _release(only_deleted=False)
        fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
        now = os.fstat(fd)
        try:
            if not stat.S_ISREG(now.st_mode) or now.st_ino != seen.st_ino:
                raise Changed
            yield fd
        finally:
            if stat.S_ISREG(now.st_mode) and _may_be_locked(fd, folder, name):
                _kept[now.st_dev, now.st_ino] = fd
            else:
                os.close(fd)


def dataset_at(folder: int, name: str, seen: os.stat_result) -> DatasetResource | None:
    """An empty file is never opened: it may be a dataset in its first transaction."""
    if not (stat.S_ISREG(seen.st_mode) and seen.st_size):
        return None
    with opened(folder, name, seen) as fd:
        return dataset_behind(fd, folder, name)


def dataset_behind(fd: int, folder: int, name: str) -> DatasetResource | None:
    return dataset_in(os.pread(fd, HEADER_SIZE, 0), lambda ending: os.access(name + ending, os.F_OK, dir_fd=folder))


def exactly(fd: int, size: int) -> Iterator[bytes]:
    """The first `size` bytes. A file that only grows, such as a log, can be read while it does."""
    count = 0
    for chunk in read_range(fd, 0, size):
        count += len(chunk)
        yield chunk
    if count < size:
        raise Changed


def look(folder: int, name: str) -> str | None:
    """The record of what stands there now. A dataset is read as plain bytes, and a socket or pipe is `x`."""
    try:
        seen = os.lstat(name, dir_fd=folder)
        mode = stat.S_IMODE(seen.st_mode)
        if stat.S_ISLNK(seen.st_mode):
            return f"l{os.readlink(name, dir_fd=folder)}"
        if not stat.S_ISREG(seen.st_mode):
            return f"d{mode:o}" if stat.S_ISDIR(seen.st_mode) else "x"
        if not seen.st_size:
            return f"f{mode:o} 0 {_EMPTY}"
        with opened(folder, name, seen) as fd:
            id = digest_of(b"blob", seen.st_size, exactly(fd, seen.st_size))
            return f"f{mode:o} {seen.st_size} {id}" if os.fstat(fd).st_size == seen.st_size else "x"
    except FileNotFoundError:
        return None
    except Changed:
        return "x"


def release_deleted() -> None:
    """Gives back the disk space of datasets that are gone."""
    with _reading:
        _release(only_deleted=True)


def _may_be_locked(fd: int, folder: int, name: str) -> bool:
    try:
        return name.endswith(LOCK_COMPANIONS) or bool(dataset_behind(fd, folder, name))
    except OSError:
        return False


def _release(*, only_deleted: bool) -> None:
    """Closes the kept descriptors of files that nothing else in this process has open."""
    idle = {key for key, fd in _kept.items() if not only_deleted or os.fstat(fd).st_nlink == 0}
    if not idle or not os.path.isdir("/dev/fd"):
        return
    for fd in set(map(int, os.listdir("/dev/fd"))).difference(_kept.values()):
        with suppress(OSError):
            seen = os.fstat(fd)
            idle.discard((seen.st_dev, seen.st_ino))
    for key in idle:
        os.close(_kept.pop(key))
