"""Tells from the status of a database's files that nobody has written to it."""

from __future__ import annotations

import os
import time

_TICK_NS = 12_000_000  # the kernel stamps files by a clock that moves at least every 10 ms
_COARSEST_NS = 2_000_000_000  # on a file system that keeps no fractions of a second


def stamp(live: str) -> str:
    return _read(live)[0]


def settled_stamp(live: str) -> str | None:
    """None if the last write is so recent that the next could leave the same stamp."""
    now = time.time_ns()
    text, written = _read(live)
    return text if is_settled(written, now) else None


def is_settled(written: int, now: int) -> bool:
    """Whether a write from now on will get another time. Both are in nanoseconds."""
    return abs(now - written) > (_TICK_NS if written % 1_000_000_000 else _COARSEST_NS)


def _read(live: str) -> tuple[str, int]:
    parts, written = [], 0
    for ending in ("", "-wal", "-journal"):
        try:
            seen = os.lstat(live + ending)
        except (FileNotFoundError, NotADirectoryError):
            continue
        # A mere reader makes an empty log and, as root, changes the ctime of one that is there.
        if seen.st_size:
            changed = seen.st_mtime_ns if ending else seen.st_ctime_ns
            parts.append(f"{ending}:{seen.st_ino}:{seen.st_size}:{seen.st_mtime_ns}:{changed}")
            written = max(written, changed)
    return "".join(parts), written
