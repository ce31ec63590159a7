"""Lists the pages in which a live database, as of one commit, differs from its copy.

The files are read directly and only for reading, so nothing is made, changed or recovered beside the live database.
A try that takes no lock counts if the file stood still meanwhile. A lock is the last resort: outside WAL mode it makes
the commit of a writer with no busy timeout fail.
"""

from __future__ import annotations

import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

from evoundo.resources.sqlite.errors import DAMAGE, blame_machine
from evoundo.resources.sqlite.pages import locks
from evoundo.resources.sqlite.pages.header import HEADER_SIZE, FileHeader, MalformedFile
from evoundo.resources.sqlite.pages.updates import PageList, apply, create, write_update
from evoundo.resources.sqlite.pages.wal import LOG_HEADER_SIZE, committed_pages
from evoundo.resources.sqlite.stamps import is_settled, settled_stamp, stamp

_CHUNK = 256 << 10  # two of them stay in the processor's cache
_UNLOCKED_SECONDS, _UNLOCKED_CPU_SECONDS = 1.0, 0.1  # spent on tries without a lock
_WAL_UNLOCKED_SECONDS = 0.03  # there a lock holds up no writer
_PAUSE_SECONDS = 0.2  # without a write, after which a burst may be over
_RETRY_SECONDS = 0.003
_SHRINK_SECONDS = 1.0  # a commit that shrinks the file does so just after it has cleared its journal
_JOURNAL_START = 16  # bytes, which end with a number that is random for each transaction
_CHANGE_COUNTER = 4, 24  # its length, and where it starts in the header
_LONGEST_LOCK_SECONDS = 3.0  # for which writers may have to wait: the usual busy timeout is five


class Unsteady(Exception):
    """No committed state could be read. The text says why."""


class SeenPages(NamedTuple):
    changed: int
    stamp: str | None


def write_changed_pages(live: str, copy: str, update: str, *, wait: float) -> SeenPages:
    """The names of its scratch files start with that of `update`."""

    def attempt(lock_seconds: float | None) -> SeenPages:
        with ExitStack() as files:
            return _Attempt(live, files, lock_seconds).write(copy, update)

    for _ in _chances(live, wait):
        with suppress(Unsteady):
            return attempt(None)
    # A long try may end on a log that starts afresh, so the wait counts from the end of the first.
    lock_seconds = max(wait, _LONGEST_LOCK_SECONDS)
    with suppress(Unsteady):
        return attempt(lock_seconds)
    deadline = time.monotonic() + wait
    while True:
        time.sleep(_RETRY_SECONDS)
        try:
            return attempt(lock_seconds)
        except Unsteady:
            if time.monotonic() > deadline:
                raise


def _chances(live: str, wait: float) -> Iterator[None]:
    """Yields when a try without a lock is worth its cost: often at first, then only when the writer pauses."""
    started = written = time.monotonic()
    cpu_deadline, seen = time.process_time() + _UNLOCKED_CPU_SECONDS, stamp(live)
    seconds = _WAL_UNLOCKED_SECONDS if _has_log(live) else _UNLOCKED_SECONDS
    yield
    while (now := time.monotonic()) < min(started + seconds, written + max(wait, 2 * _PAUSE_SECONDS)):
        time.sleep(_RETRY_SECONDS)
        if (latest := stamp(live)) != seen:
            seen, written = latest, now
        if time.process_time() < cpu_deadline or now > written + _PAUSE_SECONDS:
            yield


def _has_log(live: str) -> bool:
    """SQLite uses a `-wal` that is not empty, whatever the header says."""
    with suppress(FileNotFoundError):
        return bool(os.lstat(f"{live}-wal").st_size)
    return False


def write_image(live: str, image: str, *, wait: float) -> str | None:
    """Returns the stamp. Most is copied with no lock, and what changed meanwhile is then found as for any copy."""
    copy_file(live, image)
    seen = write_changed_pages(live, image, rest := f"{image}.rest", wait=wait)
    apply(rest, image, durable=False)
    os.unlink(rest)
    return seen.stamp


def copy_and_recover(source: str, target: str) -> None:
    """SQLite folds a copy of the `-wal` or `-journal` into the target. A damaged file is copied as it is."""
    companions = [ending for ending in ("-wal", "-journal") if os.path.isfile(source + ending)]
    for ending in ("-wal", "-journal"):  # of an earlier try
        with suppress(FileNotFoundError):
            os.unlink(target + ending)
    for ending in ("", *companions):
        copy_file(source + ending, target + ending)
    if companions:
        try:
            with closing(sqlite3.connect(target)) as db:
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        except DAMAGE as error:
            blame_machine(error)
    for ending in companions:
        with suppress(FileNotFoundError):
            os.unlink(target + ending)


def copy_file(source: str, target: str) -> None:
    create(target).close()
    shutil.copyfile(source, target)


class _Attempt:
    def __init__(self, live: str, files: ExitStack, lock_seconds: float | None) -> None:
        self._live, self._files = live, files
        self._stamp = settled_stamp(live)
        self._fd = self._open("")
        self._is_shared = lock_seconds is not None and locks.share(self._fd)
        self._is_wal = is_wal = _has_log(live) or os.pread(self._fd, 1, 19) == b"\2"
        is_blocking = self._is_shared and not is_wal
        self._deadline = time.monotonic() + (lock_seconds if lock_seconds and is_blocking else float("inf"))
        is_held_still = self._is_shared and (not is_wal or self._hold_off_checkpoints())
        now, self._status = time.time_ns(), os.fstat(self._fd)
        self._counter = os.pread(self._fd, *_CHANGE_COUNTER)
        # Just after a write, the next may leave the same times. Only outside WAL mode is each commit counted.
        self._shows_writes = is_held_still or is_settled(self._status.st_ctime_ns, now)
        if is_wal and not self._shows_writes:
            raise Unsteady("it keeps changing")
        self._unsynced: bytes | None = None
        self._log, self._log_header = -1, b""
        with suppress(FileNotFoundError):
            self._log = self._open("-wal")
            self._log_header = os.pread(self._log, LOG_HEADER_SIZE, 0)

    def _open(self, ending: str) -> int:
        fd = os.open(self._live + ending, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        self._files.callback(os.close, fd)
        return fd

    def _hold_off_checkpoints(self) -> bool:
        with suppress(FileNotFoundError, PermissionError):
            return locks.hold_off_checkpoints(self._open("-shm"))
        return False

    def write(self, copy: str, update: str) -> SeenPages:
        if self._has_hot_journal():
            return SeenPages(write_changed_pages(self._rolled_back(update), copy, update, wait=5).changed, self._stamp)
        try:
            logged, page_count = committed_pages(self._log, self._log_header)
            first = os.pread(self._log if 1 in logged else self._fd, HEADER_SIZE, logged.get(1, 0))
            header = FileHeader.parse(first, self._status.st_size)
            header = header._replace(page_count=page_count or header.page_count)
            with open(copy, "rb") as old:
                pages = self._differing(old.fileno(), header, logged)
                changed = write_update(update, pages, page_size=header.page_size, page_count=header.page_count)
        except MalformedFile as error:
            self._check_still()  # or else it only looked so, between two writes
            if not self._shows_writes:
                raise Unsteady("it keeps changing") from error
            raise
        if not self._shows_writes:
            self._check_no_rollback(update)
        self._check_still()
        return SeenPages(changed, self._stamp)

    def _has_hot_journal(self) -> bool:
        """Whether a writer died in its transaction. Unsteady if one may be writing to the file now."""
        start, is_recent = b"", False
        with suppress(FileNotFoundError):
            start = os.pread(journal := self._open("-journal"), _JOURNAL_START, 0)
            is_recent = os.fstat(journal).st_mtime + _SHRINK_SECONDS > self._status.st_mtime
        is_open = any(start[:1])
        if self._unsynced not in (None, start):
            raise Unsteady("it keeps changing")
        if self._is_shared or not locks.is_exclusive(self._fd):
            return is_open and not locks.is_reserved(self._fd)
        # A journal gets its first bytes once it is synced, and until then the file is not written.
        if any(start) and not is_open and is_recent:
            self._unsynced = start
            return False
        # In exclusive locking mode the lock says nothing, but the journal stays, and is cleared after each commit.
        # An older one was left by another connection than this writer, whose own journal is in memory or off.
        if is_open or not (self._is_wal or (is_recent and self._shows_writes)):
            raise Unsteady("it is locked")
        return False

    def _check_no_rollback(self, update: str) -> None:
        """A transaction that is still open, or was rolled back, may have written pages without being counted."""
        if self._has_hot_journal():
            raise Unsteady("it keeps changing")
        with open(update, "rb") as file:
            if any(page != os.pread(self._fd, len(page), (number - 1) * len(page)) for number, page in PageList(file)):
                raise Unsteady("it keeps changing")

    def _rolled_back(self, update: str) -> str:
        """It holds no lock meanwhile, so that the writer can start again."""
        self._files.close()
        scratch = f"{update}.recovered"
        if stamp(self._live) == self._stamp:
            with suppress(FileNotFoundError):
                copy_and_recover(self._live, scratch)
                if stamp(self._live) == self._stamp:
                    return scratch
        raise Unsteady("it keeps changing")

    def _differing(self, copy: int, header: FileHeader, logged: dict[int, int]) -> Iterator[tuple[int, bytes]]:
        size = header.page_size
        in_file = min(self._status.st_size // size, header.page_count)
        if any(n not in logged and n != header.lock_page for n in range(in_file + 1, header.page_count + 1)):
            raise MalformedFile("it is cut short")
        for number, start in logged.items():
            if (page := os.pread(self._log, size, start)) != os.pread(copy, size, (number - 1) * size):
                yield number, page
        new, old = bytearray(_CHUNK), bytearray(_CHUNK)
        for start in range(0, in_file * size, _CHUNK):
            if not start % (16 * _CHUNK):
                self._check_still()
            length, old_length = os.preadv(self._fd, [new], start), os.preadv(copy, [old], start)
            if length <= old_length and new == old:
                continue
            for at in range(0, min(length, in_file * size - start), size):
                number, end = (start + at) // size + 1, at + size
                if number not in logged and (end > old_length or new[at:end] != old[at:end]):
                    yield number, bytes(new[at:end])

    def _check_still(self) -> None:
        """A log that only grows does no harm: what it has committed stays as it is until its header changes."""
        now, then = os.fstat(self._fd), self._status
        if (now.st_ctime_ns, now.st_mtime_ns, now.st_size) != (then.st_ctime_ns, then.st_mtime_ns, then.st_size):
            raise Unsteady("it keeps changing")
        if os.pread(self._fd, *_CHANGE_COUNTER) != self._counter:
            raise Unsteady("it keeps changing")
        if self._log_header and os.pread(self._log, LOG_HEADER_SIZE, 0) != self._log_header:
            raise Unsteady("it keeps changing")
        if time.monotonic() > self._deadline:
            raise Unsteady("reading it would hold up its writers for too long, which WAL mode would not")
