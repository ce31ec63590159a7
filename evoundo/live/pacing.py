"""When a scan reads a dataset's rows. That may cost as much as the dataset is large, and an agent writes all day."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Literal

from evoundo.model.errors import MachineError
from evoundo.model.resource import DatasetResource
from evoundo.resources.table import DATASETS
from evoundo.store.disk import READINGS, replace_file

# Which of the datasets that were written to a scan reads: all, those whose pause is over, or small and quiet ones.
Pace = Literal["all", "due", "cheap"]

SMALL = 8 << 20  # bytes
_VERSION = 2
_QUIET = 10.0  # seconds without a write, as all times here
_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 300.0
_PAUSE_PER_COST = 33  # so reading takes 3% of a core
_BUSY_PAUSE, _SMALL_BUSY_PAUSE = 60.0, 10.0


@dataclass(frozen=True, slots=True)
class WantedRows:
    pace: Pace = "all"
    writing: Collection[str] = ()  # the paths of a coming commit. With any, no other rows are read.
    command: str = ""  # at the pace "cheap", that of the tool call
    servers: Mapping[str, MachineError | None] = field(default_factory=dict)  # the tops to read, or why each is away


@dataclass(frozen=True, slots=True)
class Reading:
    """The last time that a scan read a dataset. It is a cache: without it, the next scan reads the dataset again."""

    kind: str
    copy: str  # the name of the copy that it goes with, if there is one
    stamp: str | None = None
    inode: int = 0
    time: float = 0
    cost: float = 0  # in CPU time
    pause: float = 0
    busy_since: float = 0  # each reading since then has made an entry
    unsaved_since: float = 0  # writes to ignored places since then are not in the copy
    checksum: int | None = None  # of a small copy
    problem: str = ""  # why its rows are not journalled, to complete a sentence that starts with its path

    def is_current(self, live: Path) -> bool:
        return self.stamp == DATASETS[self.kind].stamp(live)

    def is_replaced(self, live: Path) -> bool:
        """Not always: a new file may be given the inode of the old one."""
        return not self.problem and self.inode not in (0, live.stat().st_ino)

    def is_due(self, live: Path) -> bool:
        return self.is_pause_over and (self.must_be_saved or not self.is_current(live))

    @property
    def is_pause_over(self) -> bool:
        return not 0 <= time.time() - self.time < self.pause  # the clock may have been set back

    @property
    def must_be_saved(self) -> bool:
        return bool(self.unsaved_since) and not 0 <= time.time() - self.unsaved_since < _LONGEST_PAUSE

    @property
    def is_still_busy(self) -> bool:
        return bool(self.busy_since) and time.time() - self.time < self.pause + _QUIET


def pause_after(cost: float, busy_since: float, *, is_urgent: bool) -> float:
    """The longer a dataset has kept changing, the more rows go into one entry."""
    busy = (time.time() - busy_since) / 10 if busy_since else 0
    busy = min(busy, _SMALL_BUSY_PAUSE if is_urgent else _BUSY_PAUSE)
    return max(_SHORTEST_PAUSE, busy, min(cost * _PAUSE_PER_COST, _LONGEST_PAUSE))


def is_small(resource: DatasetResource, live: Path) -> bool:
    return size_of(resource, live) <= SMALL


def size_of(resource: DatasetResource, live: Path) -> int:
    return sum(seen.st_size for seen in _statuses(resource, live))


def is_quiet(resource: DatasetResource, live: Path) -> bool:
    return all(time.time() - seen.st_mtime > _QUIET for seen in _statuses(resource, live))


def written_files(resource: DatasetResource, live: Path) -> list[str]:
    return [f"{live}{ending}" for ending in ("", *resource.companions) if ending not in resource.lock_companions]


def _statuses(resource: DatasetResource, live: Path) -> list[os.stat_result]:
    found = []
    for file in written_files(resource, live):
        with suppress(OSError):
            found.append(os.lstat(file))
    return found


def read_readings(store: Path) -> dict[str, Reading]:
    with suppress(OSError, ValueError, TypeError, AttributeError):
        version, readings = json.loads((store / READINGS).read_bytes())
        if version == _VERSION:
            return {path: Reading(*fields) for path, fields in readings.items()}
    return {}


def write_readings(store: Path, readings: Mapping[str, Reading]) -> None:
    data = json.dumps([_VERSION, {path: astuple(reading) for path, reading in readings.items()}])
    with suppress(OSError):  # a full disk only makes the next scan slower
        replace_file(store / READINGS, data.encode(), durable=False)
