"""How the harness stood before a tool call, so that a hook sees from `lstat` alone that the call left it as it was.

A hook is a new process for every call, so this module imports nothing slow.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from evoundo.guard.spelling import real_path

STORE, POLICY_FILE = ".evoundo", "evoundo.toml"  # as in evoundo.model, which is too slow to import here
# The first release named the file, and its hooks may still be at work.
_LATEST, _CALLS, _VERSION = f"{STORE}/mark.json", f"{STORE}/calls", 1
_ABANDONED = 7 * 86400  # seconds; a call that the user refuses has no end
STORE_IS_CLOSED = f"{STORE}/ is EvoUndo's store, and closed to the agent. Read it with `evoundo log` and `show`."
_ANY, _NONE = 0, -1  # stamps that always and never match


class Baseline(NamedTuple):
    entry: str | None  # the newest entry of the journal
    policy: str  # the policy's text: a call is judged by the policy that it found
    protects: bool  # whether a rule of the policy may cover ignored files
    stamps: dict[str, int]  # each tracked path, and when its inode last changed

    def holds(self, root: str) -> bool:
        """Whether nothing tracked has changed. A new file shows in its folder's time."""
        return all(stamp in (_ANY, _changed_at(root, path)) for path, stamp in self.stamps.items())

    def quiet_since(self, root: str, moment: int) -> bool:
        """Whether all that has changed did so before this moment."""
        return all(stamp == _ANY or (_changed_at(root, path) or 0) < moment for path, stamp in self.stamps.items())

    def leaves_out(self, root: str, path: str) -> bool:
        """Whether the path is surely none of the guard's business: the scan met it, or its folder, and passed it by."""
        parts = path.split("/")
        steps = ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
        first = next((step for step in steps if step not in self.stamps), None)
        if first in (None, ".git") or self.protects:
            return False
        return os.path.lexists(f"{root}/{first}") and self.holds(root)

    def save(self, root: str, name: str = _LATEST) -> None:
        """Not atomic: a torn baseline does not parse, and then the next call scans."""
        with open(os.open(f"{root}/{name}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(json.dumps({"version": _VERSION, **self._asdict()}))

    def begin(self, root: str, call: str) -> None:
        """Each call keeps its own start, since one that runs beside it moves the latest baseline on."""
        os.makedirs(f"{root}/{_CALLS}", 0o700, exist_ok=True)
        for other in list(os.scandir(f"{root}/{_CALLS}")):
            with suppress(FileNotFoundError):
                if other.stat().st_mtime < time.time() - _ABANDONED:
                    os.unlink(other)
        self._replace(stamps={}).save(root, f"{_CALLS}/{call}")


def load(root: str, name: str = _LATEST) -> Baseline | None:
    try:
        with open(f"{root}/{name}", "rb") as file:
            fields = json.load(file)
        return Baseline(**fields) if fields.pop("version") == _VERSION else None
    except (OSError, ValueError, TypeError, LookupError, AttributeError):
        return None


def current(root: str) -> Baseline | None:
    """The latest baseline, if nothing has changed since."""
    return known if (known := load(root)) and known.holds(root) else None


def end(root: str, call: str) -> Baseline | None:
    """The baseline with which this call began, without its stamps. None if its start was not seen."""
    if start := load(root, f"{_CALLS}/{call}"):
        with suppress(FileNotFoundError):
            os.unlink(f"{root}/{_CALLS}/{call}")
    return start


def stamps_of(root: str, paths: Iterable[str], datasets: Iterable[str], scanned: int) -> dict[str, int]:
    """What changed as late as the scan may not be in it. Writes to a dataset are never journalled."""
    times = {path: _changed_at(root, path) for path in (".", *paths)}
    stamps = {path: moment if moment and moment < scanned else _NONE for path, moment in times.items()}
    return stamps | dict.fromkeys(datasets, _ANY)


def is_wrapped(root: str) -> bool:
    """Under `evoundo wrap` the store is hidden, and the run is judged when it ends."""
    return bool(os.environ.get("EVOUNDO_SANDBOX")) and not os.path.exists(f"{root}/{STORE}/HEAD")


def relative(root: str, path: str) -> str | None:
    """Where a write to this absolute path lands in the harness, if it does."""
    real = real_path(path)
    return real[len(root) + 1 :] if real.startswith(f"{root}/") else None


def why_closed(root: str, path: str) -> str | None:
    """Why no tool of the agent may write to this absolute path, whatever the policy says."""
    if (relative(root, path) or "").partition("/")[0] == STORE:
        return STORE_IS_CLOSED
    if real_path(path) == real_path(f"{root}/{POLICY_FILE}") and relative(root, path) != POLICY_FILE:
        return f"{POLICY_FILE} is a link to this file, so only a person may change it."
    return None


def _changed_at(root: str, path: str) -> int | None:
    try:
        # The policy may be a link into a person's dotfiles, and an edit there must show.
        return os.stat(f"{root}/{path}", follow_symlinks=path == POLICY_FILE).st_ctime_ns
    except OSError:
        return None
