"""Where wrapped runs lie until the journal has them: outside the harness, whose disk may be full or wiped.

Each has a folder, which its guard keeps locked. So one that can be locked has lost its guard.
"""

from __future__ import annotations

import fcntl
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evoundo.model.state_folder import run_holders


def name_for(root: Path) -> str:
    """The inode finds it again if the harness is moved. The record in it has the last word."""
    return f"{_mark(root)}-{root.stat().st_ino}-{os.urandom(4).hex()}"


def run_folders(root: Path | None) -> list[Path]:
    """Those that may be of this harness, or with None of any. Every command asks, so it only lists names."""
    found = []
    for holder in run_holders():
        with suppress(OSError):
            if (names := sorted(os.listdir(holder))) and is_private(holder):
                own = root and (_mark(root), str(root.stat().st_ino))
                parts = {name: name.split("-") for name in names if name.count("-") == 2}
                found += [
                    holder / name
                    for name, (mark, inode, _) in parts.items()
                    if not own or mark == own[0] or inode == own[1]
                ]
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


def _mark(root: Path) -> str:
    return f"{zlib.crc32(os.fsencode(os.path.realpath(root))):08x}"
