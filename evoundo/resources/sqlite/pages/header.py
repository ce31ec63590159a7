"""The first hundred bytes of a database file."""

from __future__ import annotations

import sqlite3
import struct
from typing import NamedTuple

MAGIC = b"SQLite format 3\0"
HEADER_SIZE = 100
LOCK_OFFSET = 1 << 30  # the page that holds this byte is only ever locked, never written


class MalformedFile(sqlite3.DatabaseError):
    """Bytes that the file format does not allow."""


class FileHeader(NamedTuple):
    page_size: int
    usable_size: int
    page_count: int
    is_wal: bool
    first_free_trunk: int
    free_count: int
    has_pointer_maps: bool
    is_utf8: bool

    @classmethod
    def parse(cls, data: bytes, file_size: int) -> FileHeader:
        if len(data) < HEADER_SIZE or not data.startswith(MAGIC):
            raise MalformedFile("it does not start with SQLite's header")
        size, version, reserved, counter, count, trunk, free, last_root = struct.unpack_from(
            ">HxBB3xIIII12xI", data, 16
        )
        size = 65536 if size == 1 else size
        if size < 512 or size & (size - 1):
            raise MalformedFile("its header names no valid page size")
        # SQLite before 3.7 left the count stale, which these two counters show.
        is_counted = count and counter == int.from_bytes(data[92:96])
        count = count if is_counted else -(-file_size // size)
        return cls(size, size - reserved, count, version == 2, trunk, free, bool(last_root), data[59] < 2)

    @property
    def lock_page(self) -> int:
        return LOCK_OFFSET // self.page_size + 1
