"""Where wrapped runs lie until the journal has them: outside the harness, whose disk may be full or wiped.

Each has a folder, which its guard keeps locked. So one that can be locked has lost its guard.
"""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evoundo.model.state_folder import run_holders


def run_folders(id: str = "") -> list[Path]:
    """Those of the store with this id, with which their names start, or all. Every command asks, so it only lists."""
    found = []
    for holder in run_holders():
        with suppress(OSError):
            if (names := sorted(os.listdir(holder))) and is_private(holder):
                found += [holder / name for name in names if "-" in name and name.startswith(id)]
    return found


def is_private(holder: Path) -> bool:
    """Anyone can make a folder of that name in /var/tmp."""
    status = holder.lstat()
    return status.st_uid == os.geteuid() and not status.st_mode & 0o077


@contextmanager
def claimed(folder: Path) -> Iterator[bool]:
    """Says whether this process now has the folder to itself."""
    try:
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        yield False
        return
    try:
        is_free = False
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_free = folder.exists()
        yield is_free
    finally:
        os.close(lock)
