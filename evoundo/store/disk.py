"""Files of the store: each appears whole or not at all, and only the store's owner can read it."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

from evoundo.model.errors import MachineError

CHUNK = 1 << 20
DRAFTS = "tmp"
STAMPS = "stamps"
READINGS = "readings"
FOLDERS = "folders"
LAST_POLICY = "last-policy"  # the last valid one, which holds while the harness has none
ENFORCED = "enforced.json"
POSTPONED = "postponed"  # how the names start of the intents that wait for an attachment
UNTOLD = "untold"  # the ids of a commit's entries, until the notices of them are queued
SWEEPING = "sweeping"  # stands while erased content may still be on the disk
RESERVE = "reserve"  # only takes up room, which `gc` gives back when it needs some on a full disk
_RESERVED = 64 << 10


def damaged(what: str) -> MachineError:
    return MachineError(
        f"The store is damaged: {what}.",
        "`evoundo doctor` lists the damage, and `evoundo mirror mend` mends it from the mirror. Without a mirror, "
        "restore .evoundo from a backup, or move it away and run `evoundo init`.",
    )


class Draft:
    """A file being written. Unless it is kept, leaving the block removes it."""

    def __init__(self, store: Path) -> None:
        self._path = store / DRAFTS / os.urandom(8).hex()
        self._store = store
        self._buffer = bytearray()
        self.size = 0
        self.fd = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)
        with suppress(FileNotFoundError):
            os.unlink(self._path)

    def write(self, data: bytes) -> None:
        self._buffer += data
        self.size += len(data)
        if len(self._buffer) >= CHUNK:
            self.flush()

    def flush(self) -> None:
        data, self._buffer = self._buffer, bytearray()
        write_all(self.fd, bytes(data))

    def keep(self, path: Path, *, durable: bool = True) -> None:
        """The caller syncs the folder of `path`, once for all the files that it puts there."""
        self.flush()
        hand_over(self._path, self._store)
        if durable:
            os.fsync(self.fd)
        os.replace(self._path, path)


def replace_file(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Writes a file at the top of the store."""
    with Draft(path.parent) as draft:
        draft.write(data)
        draft.keep(path, durable=durable)
    if durable:
        sync_folder(path.parent)


def read_file(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def keep_reserve(store: Path) -> None:
    with suppress(OSError):
        if not (store / RESERVE).exists() and (disk := os.statvfs(store)).f_bavail * disk.f_frsize > 4 * _RESERVED:
            replace_file(store / RESERVE, os.urandom(_RESERVED), durable=False)  # zeros may take no room


def release_reserve(store: Path) -> None:
    for name in RESERVE, STAMPS, FOLDERS:
        (store / name).unlink(missing_ok=True)


def hand_over(path: Path, store: Path) -> None:
    """One command run as root must not lock the owner out of the store."""
    if os.geteuid() == 0 and (owner := store.stat()).st_uid != 0:
        os.chown(path, owner.st_uid, owner.st_gid)


def sync_folder(folder: Path) -> None:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def write_all(fd: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]


def read_range(fd: int, start: int, end: int, step: int = CHUNK) -> Iterator[bytes]:
    """Stops early if the file does. It moves no offset, so threads and forked children can share the descriptor."""
    while start < end and (chunk := os.pread(fd, min(step, end - start), start)):
        start += len(chunk)
        yield chunk


def inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    while not inflater.eof:
        chunk = inflater.unconsumed_tail or next(chunks, b"")
        if piece := inflater.decompress(chunk, CHUNK):
            yield piece
        elif not chunk:
            return
