"""Private temporary files for images that are too large to hold in memory."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from evoundo.model.content import Content

IN_MEMORY = 4 << 20
_PREFIX = "evoundo-image-"
_GRACE_SECONDS = 2  # between making a folder and locking it


class Spool:
    """A temporary database file. It goes with the last reference to it or, after a kill, when the next one is made."""

    def __init__(self) -> None:
        sweep(tempfile.gettempdir(), _PREFIX, os.getuid())
        folder = tempfile.mkdtemp(prefix=_PREFIX)
        lock = os.open(folder, os.O_RDONLY)
        weakref.finalize(self, _discard, folder, lock, os.getpid())
        fcntl.flock(lock, fcntl.LOCK_SH)
        self.path = os.path.join(folder, "image")

    @classmethod
    def of(cls, content: Content) -> Spool:
        spool = cls()
        if content.path:
            shutil.copyfile(content.path, spool.path)  # which the kernel does
            return spool
        with content.open() as source, open(spool.path, "wb") as copy:
            shutil.copyfileobj(source, copy, 1 << 20)
        return spool

    def open(self) -> BinaryIO:
        return open(self.path, "rb")

    def content(self) -> Content:
        if (size := os.path.getsize(self.path)) <= IN_MEMORY:
            return Content(Path(self.path).read_bytes())
        return Content.lazy(self.open, size=size, path=self.path)


@contextmanager
def file_of(content: Content) -> Iterator[str]:
    """The path of a file that holds it, for reading: its own, or a temporary one."""
    spool = None if content.path else Spool.of(content)
    yield spool.path if spool else str(content.path)


def content_at(path: str) -> Content:
    """What another process's spool holds."""
    return Content.lazy(lambda: open(path, "rb"), size=os.path.getsize(path), path=path)


def _discard(folder: str, lock: int, owner: int) -> None:
    # A forked worker inherits the reference, but the file is still its parent's.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
    os.close(lock)


@cache
def sweep(temporary: str, prefix: str, user: int) -> None:
    """Removes that user's folders of one kind on which no process holds a lock."""
    for folder in Path(temporary).glob(f"{prefix}*"):
        with suppress(OSError):
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                seen = os.fstat(lock)
                if seen.st_uid == user and seen.st_mtime < time.time() - _GRACE_SECONDS:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
            finally:
                os.close(lock)
