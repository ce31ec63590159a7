"""Tells whether a path outside the harness has been written since. No scan covers it, and no copy of it is kept."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping

from evoundo.model.outside import HeldWrite
from evoundo.model.scope import is_noise
from evoundo.model.state import Folder
from evoundo.resources.table import DATASETS, owner_of

_UNKNOWN = "?"  # equals no version
_LOGS = [one for row in DATASETS.values() for one in row.companions if one not in row.lock_companions]


def version_of(path: str, *, as_of: int | None = None) -> str | None:
    """None if nothing stands there. If it was written after the time `as_of`, the version then is unknown."""
    if not (_is_real_folder(os.path.dirname(path)) and (status := _status(path))):
        return None
    if stat.S_ISDIR(status.st_mode):
        return "folder"
    logs = [log for ending in _LOGS if (log := _status(path + ending)) and log.st_size]
    times = [one.st_mtime_ns for one in logs]
    if as_of is not None and max([status.st_ctime_ns, *times]) > as_of:
        return _UNKNOWN
    # Without the ctime, which changes when a commit that was cut short puts the file back.
    return " ".join(map(str, (status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, *times)))


def overtaken(held: Mapping[str, HeldWrite]) -> list[str]:
    """The writes whose path someone else has written, or whose folder is gone."""

    def replaces_later_files(path: str, write: HeldWrite) -> bool:
        """A folder that is only removed stays for them."""
        if write.version != "folder" or isinstance(write.inode, Folder | None):
            return False
        inside = (f"{top}/{name}" for top, folders, files in os.walk(path) for name in folders + files)
        return any(one not in held and not is_noise(one) and owner_of(one) not in held for one in inside)

    def has_folder(path: str) -> bool:
        above = held.get(folder := os.path.dirname(path))
        return _is_real_folder(folder) or bool(above and isinstance(above.inode, Folder))

    return [
        path
        for path, write in held.items()
        if version_of(path) != write.version
        or (write.inode and not has_folder(path))
        or replaces_later_files(path, write)
    ]


def _is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and os.path.realpath(path) == path


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None
