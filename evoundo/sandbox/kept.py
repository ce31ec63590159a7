"""Reads what a wrapped agent wrote from the files of its view, after the guard that ran it has died."""

from __future__ import annotations

import fcntl
import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from evoundo.model.run import LiveSnapshot, Run
from evoundo.model.scope import Scope, is_noise
from evoundo.model.state import Folder, Inode, State, Unread, parents
from evoundo.sandbox.copy_view import copy_changes
from evoundo.sandbox.folders import Changes, read_changes, read_inode, walk_own
from evoundo.sandbox.inside.paths import remove
from evoundo.sandbox.overlay_view import layer_changes
from evoundo.sandbox.real_paths import take_out_root
from evoundo.sandbox.untracked import really_changed
from evoundo.sandbox.views import ViewRecord
from evoundo.sandbox.workspace import PREFIX, start_cleaner

_RECORD = "views.json"  # its version is that of the folder that holds it
_LONGEST_END = 10  # seconds for the helper to end the agent


class StillRunning(Exception):
    """The agent has not ended yet."""


def write_record(
    folder: str, workspace: str, made_up_root: str, started: int, shared: Sequence[str], views: Sequence[object]
) -> None:
    """Just before the agent starts. `shared` are the paths at which the view only leads to live files."""
    fields = {"workspace": workspace, "made_up_root": made_up_root, "started": started, "shared": shared}
    write_durably(Path(folder, _RECORD), json.dumps(fields | {"views": views}).encode())


def write_durably(path: Path, data: bytes) -> None:
    with (draft := path.with_name("draft")).open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def note_server(folder: str, top: str) -> None:
    """The agent has connected to the copy of this server, which ends with the guard."""
    Path(folder, top).touch()


def servers_used(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("@*"))


def has_started(folder: Path) -> bool:
    return (folder / _RECORD).exists()


def written_in(folder: Path) -> str:
    """Where a person finds the agent's version of the harness's own files."""
    return str(json.loads((folder / _RECORD).read_bytes())["views"][0][1]["folder"])


def read_run(folder: Path, state: State, scan: LiveSnapshot, scope: Scope) -> Run | None:
    """`state` is the one that the agent was given, and `scan` the harness now. None if the view's files are gone."""
    record = json.loads((folder / _RECORD).read_bytes())
    views: list[tuple[str, ViewRecord]] = record["views"]
    if not all(os.path.isdir(view["folder"]) for _, view in views):
        return None
    _wait_for_the_helper(record["workspace"])
    changes: dict[str, os.stat_result | None] = {}
    written: dict[str, str] = {}
    images: dict[str, str] = {}
    for top, view in views:
        start = "" if top == "@" else top
        for path, status in _changes(view, start, state).items():
            changes[start + path], written[start + path] = status, f"{view['folder']}/{path}"
        images |= {start + path: image for path, image in view["images"].items()}
    shared = set(record["shared"])
    changes = {path: status for path, status in changes.items() if shared.isdisjoint([path, *parents(path)])}
    for path in (path for path, status in changes.items() if status and record["made_up_root"] and not is_noise(path)):
        take_out_root(record["made_up_root"], written[path], text=scope.tracked(path))
    opened = [path for path in changes if isinstance(state.get(path), Unread)]
    before = state.load(opened, lambda path: _image(images[path]) if path in images else scan.read_image(path))
    after, untracked = read_changes(written.__getitem__, changes, before, scope)
    return Run(before, after, untracked=really_changed(untracked, changes, scan, scope, record["started"]))


def discard(folder: Path) -> None:
    """The record goes first, so that what a kill leaves is never taken for the agent's deletions."""
    (folder / _RECORD).unlink(missing_ok=True)
    workspaces = [link.readlink() for link in folder.iterdir() if link.is_symlink()]
    for path in (*(path for path in workspaces if path.name.startswith(PREFIX)), folder):
        try:
            remove(str(path))
        except OSError:  # a tree that is too deep
            start_cleaner(str(path)).wait()


def _changes(view: ViewRecord, start: str, state: State) -> Changes:
    if view["stamps"] is not None:
        return copy_changes(dict(walk_own(view["folder"])), view["stamps"])
    paths = (path.removeprefix(start) for path in state if path.startswith(start))
    return layer_changes(view["folder"], paths, lambda path: isinstance(state.get(start + path), Folder))[0]


def _image(path: str) -> Inode | None:
    return read_inode(path, os.lstat(path))


def _wait_for_the_helper(workspace: str) -> None:
    deadline, lock = time.monotonic() + _LONGEST_END, os.open(workspace, os.O_RDONLY)
    try:
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.02)
        raise StillRunning
    finally:
        os.close(lock)
