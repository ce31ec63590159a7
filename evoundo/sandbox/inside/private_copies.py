"""Tells a file that is only opened for writing from one that is written, as SQLite opens every database for writing.

Refusing the open would not do: SQLite then goes on read-only, and a write fails without a system call to see. So the
command gets a private copy under the file's name, and has tried to write if that copy changes.
"""

from __future__ import annotations

import fcntl
import os
import stat
import zlib
from contextlib import suppress

from . import kernel
from .paths import stamp_of, status_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .protocol import Request
    from .seccomp import Notice

_SQLITE, _LOG, _INDEX, _JOURNAL = b"SQLite format 3\0", "-wal", "-shm", "-journal"
_INODE = slice(8, 16)  # in `struct stat`, on both machines
_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK


class _Copy:
    def __init__(self, real: str, path: str) -> None:
        self.real, self.path, self.source = real, path, status_of(real)
        self._checksum = 0
        with open(path, "wb") as copy:
            # SQLite rebuilds the index of its log, and the live one describes other processes' locks.
            for chunk in _chunks(real) if self.source and not real.endswith(_INDEX) else ():
                self._checksum = zlib.crc32(chunk, self._checksum)
                copy.write(chunk)
            self.size = copy.tell()
        os.utime(path, ns=(0, 0))

    def is_written(self) -> bool:
        """A write through `mmap` may leave the time as it is."""
        checksum = 0
        with suppress(OSError):
            for chunk in _chunks(self.path):
                checksum = zlib.crc32(chunk, checksum)
            return bool(os.stat(self.path).st_mtime_ns) or checksum != self._checksum
        return True

    def is_open(self) -> bool:
        """The kernel grants this lease only on a file that nobody else has open."""
        with suppress(OSError), open(self.path, "rb") as file:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            return False
        return True


class PrivateCopies:
    CALLS = ("fstat", "newfstatat")

    def __init__(self, request: Request) -> None:
        self._folder = next(path for path, role, _ in request["locations"] if role == "private")
        self._user, self._room = request["user"], request["limits"]["write_mb"] << 20
        self._copies: dict[str, _Copy] = {}
        self._originals: dict[str, _Copy] = {}  # the same, by the path of the copy
        self._written: dict[str, None] = {}

    def open(self, notice: Notice, path: str, flags: int) -> bool:
        """Answers the call with a copy. False if the open itself would write, or no copy can be made."""
        status = status_of(path)
        if status and not (stat.S_ISREG(status.st_mode) and self._may_read(status)):
            return False
        if not (status or _database_of(path)):
            return False
        if flags & os.O_EXCL or (flags & os.O_TRUNC and status and status.st_size):
            return False
        with suppress(OSError):
            descriptor = os.open(self._current(path, status).path, flags & _KEPT_FLAGS)
            try:
                notice.give_descriptor(descriptor, flags & os.O_CLOEXEC)
                return True
            finally:
                os.close(descriptor)
        return False

    def observe(self, notice: Notice) -> None:
        """SQLite gives up a write, unseen, if the open file is not the inode that stands at its path."""
        about_descriptor = notice.name == "fstat" or not notice.string(1)
        copy = self._originals.get(os.path.realpath(notice.descriptor(0))) if about_descriptor else None
        if not (copy and copy.source):
            notice.proceed()
            return
        result = kernel.file_status(copy.path)
        result[_INODE] = copy.source.st_ino.to_bytes(8, "little")
        notice.write(notice.arguments[1 if notice.name == "fstat" else 2], result)
        notice.finish()

    def original_of(self, path: str) -> str | None:
        return self._originals[path].real if path in self._originals else None

    def is_upkeep(self, path: str) -> bool:
        """Whether it is the log or the index of a database that is open: a reader too sets them up and removes them."""
        if not (database := _database_of(path)):
            return False
        return path in self._copies and any(
            self._copies[name].is_open() for name in (path, database) if name in self._copies
        )

    def owner_of(self, path: str) -> str:
        """The database, if the path is the journal of one that the command opened."""
        database = path.removesuffix(_JOURNAL)
        return database if database in self._copies else path

    def written(self) -> list[str]:
        for copy in self._copies.values():
            self._judge(copy)
        return list(self._written)

    def _current(self, path: str, status: os.stat_result | None) -> _Copy:
        """A copy that is open stays, since its users share locks and pages. Any other follows the real file."""
        if copy := self._copies.get(path):
            if stamp_of(copy.source) == stamp_of(status) or copy.is_open():
                return copy
            self._judge(copy)
        taken = sum(other.size for other in self._copies.values() if other is not copy)
        if status and taken + status.st_size > self._room:
            raise OSError(f"no room for a copy of {path}")
        copy = _Copy(path, copy.path if copy else f"{self._folder}/copy-{len(self._copies)}")
        self._copies[path] = self._originals[copy.path] = copy
        return copy

    def _judge(self, copy: _Copy) -> None:
        # The last reader of a database folds in what others left in its log. Its own writes would show in the log.
        has_log = (log := self._copies.get(copy.real + _LOG)) and log.size
        database = _database_of(copy.real)
        if not (has_log or (database and copy.real.endswith(_INDEX))) and copy.is_written():
            self._written[database or copy.real] = None

    def _may_read(self, status: os.stat_result) -> bool:
        """In a container the helper is root, and must not hand over what the command could not read."""
        uid, gid, _ = self._user or (0, 0, 0)
        needed = stat.S_IRUSR if status.st_uid == uid else stat.S_IRGRP if status.st_gid == gid else stat.S_IROTH
        return not uid or bool(status.st_mode & needed)


def _database_of(path: str) -> str | None:
    """The database that has this file as its log or its index."""
    database = path.removesuffix(_LOG) if path.endswith(_LOG) else path.removesuffix(_INDEX)
    return database if database != path and os.path.isfile(database) and _starts_with(database, _SQLITE) else None


def _starts_with(path: str, start: bytes) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(len(start)) == start
    return False


def _chunks(path: str) -> Iterator[bytes]:
    """As much as its size says: a file of the kernel's may have no end."""
    with open(path, "rb") as file:
        left = os.fstat(file.fileno()).st_size
        while left and (chunk := file.read(min(left, 1 << 20))):
            left -= len(chunk)
            yield chunk
