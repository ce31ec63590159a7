"""What lets a scan skip a file that it has read before."""

from __future__ import annotations

import os
import zlib
from array import array
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

from evoundo.store.disk import STAMPS, replace_file

_COARSEST_CLOCK = 2_000_000_000  # of another file system that is mounted inside the harness, in nanoseconds


def is_settled(seen: os.stat_result, clock: os.stat_result) -> bool:
    """Whether any further change will show in the status. `clock` is that of a file that was touched just now."""
    return seen.st_ctime_ns + (0 if seen.st_dev == clock.st_dev else _COARSEST_CLOCK) < clock.st_ctime_ns


def stamp_of(seen: os.stat_result, record: str) -> int:
    """Vouches that a file with this status holds this record. A stale or torn cache can only fail to match."""
    return hash((seen.st_ino, seen.st_size, seen.st_mtime_ns, seen.st_ctime_ns, zlib.crc32(record.encode())))


def read_stamps(store: Path) -> set[int]:
    with suppress(FileNotFoundError, ValueError):
        return set(array("q", (store / STAMPS).read_bytes()))
    return set()


def write_stamps(store: Path, stamps: Set[int]) -> None:
    with suppress(OSError):  # a full disk only makes the next scan slower
        replace_file(store / STAMPS, array("q", stamps).tobytes(), durable=False)
