"""A lock on a file, which also holds the name and the pid of whoever has it."""

from __future__ import annotations

import fcntl
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from evoundo.store import disk

_QUIET_WAIT = 1.0  # seconds
_RECORD_SIZE = 64


@contextmanager
def holding(path: Path, holder: str, doing: str) -> Iterator[int]:
    """Yields the descriptor. An flock belongs to that, so threads exclude each other too.

    A wait that lasts is logged once: "Waiting for HOLDER, which DOING."
    """
    with ExitStack() as stack:
        fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        stack.callback(os.close, fd)
        stack.callback(fcntl.flock, fd, fcntl.LOCK_UN)  # a child that was forked meanwhile shares the descriptor
        disk.hand_over(path, path.parent)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _wait(fd, doing)
        # The first release takes the same lock and writes no record, so none may be left to be taken for its own.
        stack.callback(_record, fd, "")
        _record(fd, f"{os.getpid()} {holder}")
        yield fd


def program_name() -> str:
    """Without its arguments, which may hold secrets."""
    name = os.path.basename(sys.argv[0]) if sys.argv else ""
    return "python" if name in ("", "-", "-c", "__main__.py") else name


def _wait(fd: int, doing: str) -> None:
    import logging

    def tell() -> None:
        logging.getLogger("evoundo").warning("Waiting for %s, which %s.", _holder(fd), doing)

    timer = threading.Timer(_QUIET_WAIT, tell)
    timer.start()
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
    finally:
        timer.cancel()
        timer.join()


def _record(fd: int, text: str) -> None:
    """In place and at one size, so it seldom needs new space. If it fails, the lock only lacks a name."""
    with suppress(OSError):
        os.pwrite(fd, text.encode(errors="replace")[:_RECORD_SIZE].ljust(_RECORD_SIZE), 0)


def _holder(fd: int) -> str:
    with suppress(OSError):  # also if the record is that of a process that was killed
        if found := re.fullmatch(r"([1-9]\d{0,8}) ([\w .+-]+)", os.pread(fd, _RECORD_SIZE, 0).decode(errors="ignore")):
            with suppress(PermissionError):
                os.kill(int(found[1]), 0)
            return f"`{found[2].strip()}` (pid {found[1]})"
    return "another process"
