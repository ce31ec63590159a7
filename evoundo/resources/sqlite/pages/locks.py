"""The locks of a reader, as SQLite takes them. They last until the descriptor is closed."""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress

from evoundo.resources.sqlite.pages.header import LOCK_OFFSET

_PENDING, _RESERVED, _SHARED = (LOCK_OFFSET, 1), (LOCK_OFFSET + 1, 1), (LOCK_OFFSET + 2, 510)
_FIRST_READ_MARK = (123, 1)  # in the `-shm` file
_LOG_WRITER = (120, 1)  # likewise


def share(database: int) -> bool:
    """Without a log, nobody can then commit. With one, nobody can remove it. A writer that waits goes first."""
    shared = _read_lock(database, *_PENDING) and _read_lock(database, *_SHARED)
    fcntl.lockf(database, fcntl.LOCK_UN, 1, LOCK_OFFSET)
    return shared


def hold_off_checkpoints(shm: int) -> bool:
    """Writers go on, and may start the log afresh once."""
    return _read_lock(shm, *_FIRST_READ_MARK)


def is_exclusive(database: int) -> bool:
    return _is_write_locked(database, *_SHARED)


def is_reserved(database: int) -> bool:
    return _is_write_locked(database, *_RESERVED)


def has_writer(live: str) -> bool:
    """Whether a transaction that writes is open."""
    for path, place in (live, _RESERVED), (f"{live}-shm", _LOG_WRITER):
        with suppress(OSError), open(path, "rb") as file:
            if _is_write_locked(file.fileno(), *place):
                return True
    return False


def _read_lock(fd: int, start: int, length: int) -> bool:
    try:
        fcntl.lockf(fd, fcntl.LOCK_SH | fcntl.LOCK_NB, length, start)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _is_write_locked(fd: int, start: int, length: int) -> bool:
    """It takes no lock. Some systems answer yes for a read lock too."""
    os.lseek(fd, start, os.SEEK_SET)
    try:
        os.lockf(fd, os.F_TEST, length)
    except (BlockingIOError, PermissionError):
        return True
    return False
