"""System calls on the live harness. Names are relative to a folder that was reached without following a link."""

from __future__ import annotations

import errno
import fcntl
import os
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from evoundo.live import reading
from evoundo.model.change import Obstacle
from evoundo.model.errors import MachineError

TEMPORARY = ".evoundo-spare-"  # how the names of a commit's temporary files start; they are never tracked
FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_PASS_THROUGH = getattr(os, "O_PATH", 0)  # a folder on the way, such as /home, may not let itself be listed
# The call that renames with flags, and its flags for "exchange" and "do not replace".
_RENAME, _EXCHANGE, _NO_REPLACE = ("renameatx_np", 2, 4) if sys.platform == "darwin" else ("renameat2", 2, 1)
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


class Moved(MachineError):
    """A path or row that a commit was to write is no longer as it was scanned. Nothing was written."""

    refusals: tuple[Obstacle, ...] = ()  # of a server, which knows constraints that no merge can judge


class Place(NamedTuple):
    folder: int
    name: str

    def look(self) -> str | None:
        return reading.look(*self)

    def stat(self) -> os.stat_result | None:
        try:
            return os.lstat(self.name, dir_fd=self.folder)
        except FileNotFoundError:
            return None

    def read(self, limit: int) -> bytes | None:
        """The bytes of a regular file that has at most this many."""
        seen = self.stat()
        if not (seen and stat.S_ISREG(seen.st_mode) and seen.st_size <= limit):
            return None
        with reading.opened(*self, seen) as fd:
            return os.pread(fd, limit, 0)

    def beside(self, suffix: str) -> Place:
        return Place(self.folder, self.name + suffix)


@contextmanager
def place_of(root: Path, path: str) -> Iterator[Place]:
    """Raises Moved if a folder on the way is gone, or is a link now. A full path does not start at `root`."""
    *folders, name = path.removeprefix("/").split("/")
    fd = os.open("/" if path.startswith("/") else root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for depth, folder in enumerate(folders, 1):
            try:
                above, fd = fd, os.open(folder, FOLDER | _PASS_THROUGH * (depth < len(folders)), dir_fd=fd)
            except OSError as error:
                if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                    raise Moved(f"the folder of {path} is gone") from None
                raise
            os.close(above)
        yield Place(fd, name)
    finally:
        os.close(fd)


def move(source: Place, target: Place) -> None:
    """Raises FileExistsError, and does nothing, if something stands at the target."""
    if not _renamed(source, target, _NO_REPLACE):
        if target.stat():
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target.name)
        _rename(source, target)


def exchange(temporary: Place, live: Place) -> None:
    """Atomic where the file system can do it. Elsewhere `live` is absent for a moment."""
    if not _renamed(temporary, live, _EXCHANGE):
        _rename(live, temporary.beside("~"))
        _rename(temporary, live)
        _rename(temporary.beside("~"), temporary)


def mend_exchange(temporary: Place, live: Place) -> None:
    """Ends an exchange by three renames that was cut short, one way or the other."""
    if temporary.beside("~").stat():
        with suppress(FileExistsError):
            move(temporary.beside("~"), live if temporary.stat() else temporary)


def set_mode(place: Place, mode: int) -> None:
    """Without opening the file, which would drop locks on a dataset."""
    try:
        os.chmod(place.name, mode, dir_fd=place.folder, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # it is a link, or this C library cannot tell
        if (seen := place.stat()) is None or stat.S_ISLNK(seen.st_mode):
            raise Moved(f"{place.name} was replaced") from None
        os.chmod(place.name, mode, dir_fd=place.folder)


def has_writer(place: Place) -> bool:
    """Whether any process has this file open for writing. Only Linux tells, by refusing a lease on it."""
    seen = place.stat()
    if sys.platform != "linux" or seen is None or not stat.S_ISREG(seen.st_mode):
        return False
    try:
        with reading.opened(*place, seen) as fd:
            # Breaking a lease signals its holder. SIGIO would end the process; SIGURG is ignored.
            fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return error.errno == errno.EAGAIN
    return False


def sync_all(folder: int) -> None:
    """Makes a whole file system durable, which beats an fsync for each of many files."""
    import ctypes

    if not hasattr(_libc(), "syncfs"):
        os.sync()
    elif _libc().syncfs(folder):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _rename(source: Place, target: Place) -> None:
    os.rename(source.name, target.name, src_dir_fd=source.folder, dst_dir_fd=target.folder)


def _renamed(source: Place, target: Place, flag: int) -> bool:
    """False if this system or this file system does not know the flag."""
    import ctypes

    if not (call := getattr(_libc(), _RENAME, None)):
        return False
    if call(source.folder, os.fsencode(source.name), target.folder, os.fsencode(target.name), flag) == 0:
        return True
    if (code := ctypes.get_errno()) in _UNSUPPORTED:
        return False
    raise OSError(code, os.strerror(code), target.name)


@cache
def _libc() -> Any:
    import ctypes

    return ctypes.CDLL(None, use_errno=True)
