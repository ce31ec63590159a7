"""How the harness stood before a tool call, so that a hook sees from `lstat` alone that the call left it as it was.

A hook is a new process for every call, so this module imports nothing slow.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from typing import NamedTuple

STORE, POLICY_FILE = ".evoundo", "evoundo.toml"  # as in evoundo.model, which is too slow to import here
_FILE, _VERSION = f"{STORE}/mark.json", 1
_ANY, _NONE = 0, -1  # stamps that always and never match


class Mark(NamedTuple):
    entry: str | None  # the newest entry of the journal
    policy: str  # the policy's text: a call is judged by the policy that it found
    protects: bool  # whether the policy has a `protect` list, which also covers ignored files
    stamps: dict[str, int]  # each tracked path, and when its inode last changed

    def holds(self, root: str) -> bool:
        """Whether nothing tracked has changed. A new file shows in its folder's time."""
        return all(stamp in (_ANY, _changed_at(root, path)) for path, stamp in self.stamps.items())

    def leaves_out(self, root: str, path: str) -> bool:
        """Whether the path is surely none of the guard's business: the scan met it, or its folder, and passed it by."""
        parts = path.split("/")
        steps = ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
        first = next((step for step in steps if step not in self.stamps), None)
        if first in (None, ".git") or self.protects:
            return False
        return os.path.lexists(f"{root}/{first}") and self.holds(root)

    def save(self, root: str) -> None:
        """Not atomic: a torn mark does not parse, and then the next call scans."""
        with open(os.open(f"{root}/{_FILE}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(json.dumps({"version": _VERSION, **self._asdict()}))


def load(root: str) -> Mark | None:
    try:
        with open(f"{root}/{_FILE}", "rb") as file:
            fields = json.load(file)
        return Mark(**fields) if fields.pop("version") == _VERSION else None
    except (OSError, ValueError, TypeError, LookupError, AttributeError):
        return None


def stamps_of(root: str, paths: Iterable[str], databases: Iterable[str], scanned: int) -> dict[str, int]:
    """What changed as late as the scan may not be in it. Writes to a database are never journalled."""
    times = {path: _changed_at(root, path) for path in (".", *paths)}
    stamps = {path: time if time and time < scanned else _NONE for path, time in times.items()}
    return stamps | dict.fromkeys(databases, _ANY)


def is_wrapped(root: str) -> bool:
    """Under `evoundo wrap` the store is hidden, and the run is judged when it ends."""
    return bool(os.environ.get("EVOUNDO_SANDBOX")) and not os.path.exists(f"{root}/{STORE}/HEAD")


def relative(root: str, path: str) -> str | None:
    """Where a write to this absolute path lands in the harness, if it does."""
    real = os.path.realpath(path)
    return real[len(root) + 1 :] if real.startswith(f"{root}/") else None


def _changed_at(root: str, path: str) -> int | None:
    try:
        return os.lstat(f"{root}/{path}").st_ctime_ns
    except OSError:
        return None
