"""Reads and writes write-ahead logs."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable
from typing import BinaryIO

LOG_HEADER_SIZE = 32
_FRAME_HEADER_SIZE = 24
_MAGIC, _VERSION = 0x377F0682, 3007000  # the magic's last bit gives the byte order of the checksums


def committed_pages(fd: int, header: bytes) -> tuple[dict[int, int], int]:
    """Where the last committed version of each page starts, and how many pages the database then has.

    This is what SQLite finds when it recovers the log, so it needs no `-shm` file.
    """
    if len(header) < LOG_HEADER_SIZE:
        return {}, 0
    magic, _, page_size = struct.unpack_from(">III", header)
    order = ">" if magic & 1 else "<"
    sums = _checksum(order, header[:24], (0, 0))
    if magic & ~1 != _MAGIC or sums != struct.unpack_from(">II", header, 24):
        return {}, 0
    committed: dict[int, int] = {}
    pending, page_count = {}, 0
    size = _FRAME_HEADER_SIZE + page_size
    # Only as far as it reaches now: a fast writer could keep ahead for ever.
    for start in range(LOG_HEADER_SIZE, os.fstat(fd).st_size, size):
        frame = os.pread(fd, size, start)
        if len(frame) < size or frame[8:16] != header[16:24]:
            break
        sums = _checksum(order, frame[:8] + frame[_FRAME_HEADER_SIZE:], sums)
        if sums != struct.unpack_from(">II", frame, 16):
            break
        number, count = struct.unpack_from(">II", frame)
        pending[number] = start + _FRAME_HEADER_SIZE
        if count:
            committed |= pending
            pending, page_count = {}, count
    return {number: start for number, start in committed.items() if number <= page_count}, page_count


def write_log(log: BinaryIO, pages: Iterable[tuple[int, bytes]], *, page_size: int, page_count: int) -> None:
    """A log in which each of these pages is committed."""
    header = struct.pack(">6I", _MAGIC, _VERSION, page_size, 0, 1, 1)
    sums = _checksum("<", header, (0, 0))
    log.write(header + struct.pack(">II", *sums))
    for number, page in pages:
        start = struct.pack(">II", number, page_count)
        sums = _checksum("<", start + page, sums)
        log.write(start + header[16:] + struct.pack(">II", *sums) + page)


def _checksum(order: str, data: bytes, start: tuple[int, int]) -> tuple[int, int]:
    first, second = start
    for one, other in struct.iter_unpack(f"{order}II", data):
        first = (first + one + second) & 0xFFFFFFFF
        second = (second + other + first) & 0xFFFFFFFF
    return first, second
