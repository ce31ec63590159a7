"""The notices that wait for one target, a file each. They lie outside the store, which may be what is gone."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from evoundo.guard.notify.message import FORMAT_VERSION, OwnerNotice
from evoundo.model.state_folder import state_folder

_MOST = 1000
_KEPT_FOR = 7 * 86400  # seconds


@dataclass(slots=True)
class Deliveries:
    """How it has gone with a target. Only the holder of the lock writes it."""

    sender: str = ""  # the latest to take over
    sent: list[float] = field(default_factory=list)  # when the last few messages went
    error: str | None = None  # of the last attempt
    failed_at: float = 0
    failures: int = 0  # in a row
    dropped: int = 0  # notices that were given up, and that the next message counts


class Outbox:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def make(self) -> None:
        for folder in *self.folder.parents[2::-1], self.folder:  # from EvoUndo's state folder down
            folder.mkdir(0o700, parents=True, exist_ok=True)

    def add(self, notice: OwnerNotice) -> None:
        self.make()
        self._write(f"{time.time_ns():020}-{os.urandom(4).hex()}.notice", asdict(notice))

    def names(self) -> list[str]:
        """Oldest first."""
        try:
            return sorted(name for name in os.listdir(self.folder) if name.endswith(".notice"))
        except OSError:
            return []

    def notices(self) -> dict[str, OwnerNotice]:
        """For the holder of the lock. Those beyond the bounds, and those that cannot be read, are given up."""
        names, found = self.names(), {}
        for name in names[-_MOST:]:
            with suppress(TypeError, ValueError):
                if time.time() - queued_at(name) < _KEPT_FOR:
                    found[name] = OwnerNotice(**self._read(name))
        if lost := [name for name in names if name not in found]:
            self.remove(lost)
            (deliveries := self.deliveries()).dropped += len(lost)
            self.save(deliveries)
        return found

    def remove(self, names: list[str]) -> None:
        for name in names:
            (self.folder / name).unlink(missing_ok=True)

    def discard(self, ids: Collection[str]) -> None:
        self.remove([name for name in self.names() if self._read(name).get("id") in ids])

    def deliveries(self) -> Deliveries:
        try:
            return Deliveries(**self._read("deliveries"))
        except TypeError:
            return Deliveries()

    def save(self, deliveries: Deliveries) -> None:
        with suppress(OSError):  # a full disk must not stop the sending
            self._write("deliveries", asdict(deliveries))

    def lock(self) -> int | None:
        """The descriptor that makes its holder the one sender, or None if there is one. It needs no free space."""
        fd = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(fd)
            return None
        return fd

    def _read(self, name: str) -> dict[str, Any]:
        with suppress(OSError, ValueError, AttributeError):
            data: dict[str, Any] = json.loads((self.folder / name).read_bytes())
            if data.pop("version", None) == FORMAT_VERSION:
                return data
        return {}

    def _write(self, name: str, data: dict[str, Any]) -> None:
        draft = self.folder / f"{name}.draft"
        try:
            draft.write_text(json.dumps({"version": FORMAT_VERSION, **data}))
            draft.replace(self.folder / name)
        finally:
            draft.unlink(missing_ok=True)


def notices_folder(root: str) -> Path:
    """It has an outbox for each target. For a user without a state folder, nothing can be written there."""
    return Path(state_folder() or os.devnull, "notices", hashlib.sha256(os.fsencode(root)).hexdigest()[:16])


def discard_notices(root: Path, ids: Collection[str] | None = None) -> None:
    """Those that wait to tell of these entries, or else all. They quote messages and findings."""
    for outbox in map(Outbox, notices_folder(str(root)).glob("*/")):
        outbox.remove(outbox.names()) if ids is None else outbox.discard(ids)


def queued_at(name: str) -> float:
    return int(name.partition("-")[0]) / 1e9
