"""Which watchers are alive. Each holds a lock in the store, which the kernel drops however the process ends."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from evoundo.model.errors import InputError
from evoundo.store import disk

Mode = Literal["enforce", "undo-broken", "watch"]  # the strictest first
_TRIES = 20  # someone who only asks has the lock for a moment


class LiveWatcher(NamedTuple):
    mode: Mode
    pid: int | None


def live_watcher(store: Path) -> LiveWatcher | None:
    """The strictest one, if there are several. `store` is the store's folder."""
    for mode in get_args(Mode):
        with suppress(OSError), (store / f"watcher-{mode}").open("rb") as file:
            # Watchers that do not enforce share their lock, and so do those who ask about the one that does.
            if not _lock(file.fileno(), fcntl.LOCK_SH if mode == "enforce" else fcntl.LOCK_EX):
                pid = file.read(20).strip()
                return LiveWatcher(mode, int(pid) if pid.isdigit() else None)
    return None


@contextmanager
def watching(store: Path, mode: Mode) -> Iterator[None]:
    """Raises if this one would enforce and another does already."""
    fd = os.open(path := store / f"watcher-{mode}", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        disk.hand_over(path, store)
        for _ in range(_TRIES):
            if _lock(fd, fcntl.LOCK_EX if mode == "enforce" else fcntl.LOCK_SH):
                break
            time.sleep(0.05)
        else:
            other = live_watcher(store)
            pid = f" (pid {other.pid})" if other and other.pid else ""
            raise InputError(f"A watcher{pid} enforces in {store.parent} already.", "Stop it, or its service, first.")
        with suppress(OSError):
            os.pwrite(fd, f"{os.getpid():<20}".encode(), 0)
        yield
    finally:
        os.close(fd)


def _lock(fd: int, how: int) -> bool:
    try:
        fcntl.flock(fd, how | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
