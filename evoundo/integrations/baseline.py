"""How the harness stood before a tool call, so that a hook sees from `lstat` alone that the call left it as it was.

A hook is a new process for every call, so this module imports nothing slow.
"""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from evoundo.guard.spelling import real_path

STORE, POLICY_FILE = ".evoundo", "evoundo.toml"  # as in evoundo.model, which is too slow to import here
_LATEST, _VERSION = f"{STORE}/mark.json", 4
STORE_IS_CLOSED = f"{STORE}/ is EvoUndo's store, which the agent may not change. Read it with `evoundo log` and `show`."
STALE = -1  # a stamp that never matches


class Baseline(NamedTuple):
    entry: str | None  # the newest entry of the journal
    policy: str  # the policy's text: a call is judged by the policy that it found
    ignore: list[str]  # in effect. It spares the scripts that the settings ran at that time.
    protects: bool  # whether a rule of the policy may cover ignored files
    attached: dict[str, str]  # the full path of each attachment, and its path in a state
    # Each tracked path, in full if it is attached, and when its inode last changed. None: nothing stands there.
    stamps: dict[str, int | None]
    datasets: list[str]  # only a small, guarded one has stamps, since the agent writes to the others all the time
    nested: list[str]  # the names that are tracked in ignored folders too
    searched: dict[str, list[int | None]]  # each of those folders, with its stamp and its `outline`
    # A dataset's journal comes and goes, and moves its folder's time. For such a folder: its `listing` without those.
    busy: dict[str, tuple[int | None, list[str]]]

    def holds(self, root: str, command: str = "") -> bool:
        """Whether nothing tracked has changed. A new file shows in its folder's time.

        A command that names a dataset may change its rows, so it gets a scan before and after it.
        """
        real = {top: at for at, top in self.attached.items()}
        if any(os.path.basename(real.get(path, path)) in command for path in self.datasets):
            return False
        return all(self._is_as_it_was(root, path) for path in self.stamps) and all(
            stamp == changed_at(root, path) or (stamp != STALE and names == outline(root, path, self.nested))
            for path, (stamp, names) in self.searched.items()
        )

    def _is_as_it_was(self, root: str, path: str) -> bool:
        if self.stamps.get(path) == changed_at(root, path):
            return True
        names, companions = self.busy.get(path, (None, []))
        return names is not None and names == listing(root, path, companions)

    def state_path(self, root: str, full: str) -> str | None:
        """Where a write to this absolute path lands in the harness or an attachment, if it does."""
        real = real_path(full)
        inside = (top + real.removeprefix(at) for at, top in self.attached.items() if f"{real}/".startswith(f"{at}/"))
        return relative(root, real) or next(inside, None)

    def leaves_out(self, root: str, path: str) -> bool:
        """Whether the path is surely none of the guard's business: the scan met it, or its folder, and passed it by."""
        parts = path.split("/")
        steps = ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
        first = next((step for step in steps if step not in self.stamps), None)
        if first is None or first in (".git", *self.datasets) or self.protects or {*parts} & {*self.nested}:
            return False
        folder = os.path.dirname(first) or "."
        is_same = all(self._is_as_it_was(root, one) for one in (folder, POLICY_FILE))
        return is_same and os.path.lexists(f"{root}/{first}")

    def save(self, root: str) -> None:
        write_record(f"{root}/{_LATEST}", self._asdict(), _VERSION)


def load(root: str) -> Baseline | None:
    fields = read_record(f"{root}/{_LATEST}", _VERSION)
    return Baseline(**fields) if fields.keys() == {*Baseline._fields} else None


def current(root: str, command: str = "") -> Baseline | None:
    """The latest baseline, if nothing has changed since that this command's call must see."""
    return known if (known := load(root)) and known.holds(root, command) else None


def write_record(file: str, fields: Mapping[str, object], version: int) -> None:
    """Whole or not at all, since hooks run side by side."""
    draft = f"{file}.{os.urandom(4).hex()}.tmp"
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as stream:
        stream.write(json.dumps({"version": version, **fields}))
    os.replace(draft, file)


def read_record(file: str, version: int) -> dict[str, Any]:
    """Empty if it is missing, damaged or another release's."""
    try:
        with open(file, "rb") as stream:
            fields: dict[str, Any] = json.load(stream)
        return fields if fields.pop("version") == version else {}
    except (OSError, ValueError, TypeError, LookupError, AttributeError):
        return {}


def outline(root: str, folder: str, nested: Collection[str]) -> int | None:
    """A checksum of the names that a search follows. A project's own files come and go without changing it."""
    try:
        with os.scandir(os.path.join(root, folder)) as entries:
            names = sorted(one.name for one in entries if one.name in nested or one.is_dir(follow_symlinks=False))
        return zlib.crc32(os.fsencode("/".join(names)))
    except OSError:
        return None


def listing(root: str, folder: str, left_out: Collection[str]) -> int | None:
    """A checksum of the folder's mode, and of what stands under each name in it."""
    try:
        with os.scandir(full := os.path.join(root, folder)) as entries:
            found = sorted((one.name, one.inode(), one.is_dir()) for one in entries if one.name not in left_out)
        return zlib.crc32(ascii((os.lstat(full).st_mode, found)).encode())
    except OSError:
        return None


def changed_at(root: str, path: str) -> int | None:
    try:
        # The policy may be a link into a person's dotfiles, and an edit there must show.
        return os.stat(path if path[0] == "/" else f"{root}/{path}", follow_symlinks=path == POLICY_FILE).st_ctime_ns
    except OSError:
        return None


def is_wrapped() -> bool:
    """Under `evoundo wrap` no store can be used, not even the project's, and the run is judged when it ends."""
    return bool(os.environ.get("EVOUNDO_SANDBOX"))


def relative(root: str, path: str) -> str | None:
    """Where a write to this absolute path lands in the harness's own folder, if it does."""
    real = real_path(path)
    return real[len(root) + 1 :] if real.startswith(f"{root}/") else None


def why_closed(root: str, path: str) -> str | None:
    """Why no tool of the agent may write to this absolute path, whatever the policy says."""
    if (relative(root, path) or "").partition("/")[0] == STORE:
        return STORE_IS_CLOSED
    if real_path(path) == real_path(f"{root}/{POLICY_FILE}") and relative(root, path) != POLICY_FILE:
        return f"{POLICY_FILE} is a link to this file, so only a person may change it."
    return None
