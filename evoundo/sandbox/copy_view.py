"""Shows a state as a plain private copy. It is made once; between runs, only what differs is written again."""

from __future__ import annotations

import os
import stat
import subprocess
from collections.abc import Mapping, Sequence

from evoundo.model.run import LiveSnapshot
from evoundo.model.scope import Scope, is_noise
from evoundo.model.state import Folder, Image, Inode, State, parents
from evoundo.resources.table import RESOURCES, owner_of
from evoundo.sandbox.folders import Changes, is_locked, walk_own, write_inodes
from evoundo.sandbox.inside.paths import remove
from evoundo.sandbox.untracked import shown
from evoundo.sandbox.views import Pins, ViewRecord, companions


class CopyView:
    exposed = False

    def __init__(self, workspace: str, folder: str, scan: LiveSnapshot | None, scope: Scope) -> None:
        self._workspace, self.folder, self._scan = workspace, folder, scan
        self._untracked = shown(scan, scope) if scan else {}
        self._private = scope.settings.location.private if scan else ()
        self._mode = stat.S_IMODE(scan.root.stat().st_mode) if scan else 0o755
        self._state = State()
        self._pins: Pins = {}
        self._seen: dict[str, os.stat_result] = {}
        self._dirty: set[str] = set()
        os.makedirs(folder, exist_ok=True)

    def show(self, state: State, pins: Pins) -> tuple[str, ...]:
        repinned = [path for path in {*pins, *self._pins} if pins.get(path) is not self._pins.get(path)]
        paths = {*self._dirty, *state.differing(self._state), *repinned}
        self._state, self._pins = state, dict(pins)
        # An untracked tree is copied whole, and again if anything in it is to change.
        stale = {top for path in paths for top in (path, *parents(path)) if top in self._untracked}
        inodes = {path: pins[path] if path in pins else state.get(path) for path in {*paths, *stale}}
        for path, inode in sorted(inodes.items()):
            self._clear(path, inode)
        folders = {path: inode for path, inode in inodes.items() if isinstance(inode, Folder)}
        write_inodes(dict.fromkeys(folders, Folder(0o700)), self.folder, None)
        copied = tuple(f"{path}/" for path in self._copy_untracked())
        inodes |= {path: inode for path, inode in pins.items() if path.startswith(copied)}
        for path in (*companions(inodes, pins), *(path for path in pins if path.startswith(copied))):
            if path not in state:
                self._clear(path, None)
        write_inodes({path: inode for path, inode in inodes.items() if inode}, self.folder, self._scan)
        self._seen = dict(walk_own(self.folder))
        for path, status in reversed(self._seen.items()):
            if is_locked(status):  # the walk has unlocked it
                os.chmod(f"{self.folder}/{path}", stat.S_IMODE(status.st_mode))
        os.chmod(self.folder, self._mode)
        return (self.folder,)

    def changes(self) -> Changes:
        now = dict(walk_own(self.folder))
        changes = copy_changes(now, self._stamps())
        self._dirty = {*changes, *(path for path, status in now.items() if is_locked(status) or is_noise(path))}
        return changes

    def record(self) -> ViewRecord:
        images = {}
        for path, inode in self._pins.items():
            if isinstance(inode, Image):
                images[path] = f"{self._workspace}/image-{os.urandom(6).hex()}"
                RESOURCES[inode.kind].driver.expose(inode.content, images[path], share=True)
        return {"folder": self.folder, "stamps": self._stamps(), "images": images}

    def _stamps(self) -> dict[str, tuple[int, ...] | None]:
        return {path: _stamp(status) for path, status in self._seen.items()}

    def is_fixed(self, path: str) -> bool:
        return True

    def _clear(self, path: str, inode: Inode | None) -> None:
        """Makes room. Nothing is removed through a link, and a folder that is to stay keeps what it holds."""
        target = f"{self.folder}/{path}"
        if os.path.realpath(folder := os.path.dirname(target)) != folder:
            return
        if not (isinstance(inode, Folder) and os.path.isdir(target) and not os.path.islink(target)):
            remove(target)

    def _copy_untracked(self) -> list[str]:
        """Another process copies, because closing a live dataset here would drop this process's locks on it."""
        missing: dict[str, list[str]] = {}
        for path in self._untracked:
            folder = path.rpartition("/")[0]
            is_free = (
                path not in self._state and path not in self._pins and not os.path.lexists(f"{self.folder}/{path}")
            )
            if is_free and (not folder or isinstance(self._state.get(folder), Folder)):
                missing.setdefault(folder, []).append(path)
        for folder, paths in missing.items():
            for start in range(0, len(paths), 200):
                # A file that vanishes or cannot be read is left out, as it would fail for the command too.
                copy = ["cp", "-RPp", "--", *paths[start : start + 200], f"{self.folder}/{folder}"]
                subprocess.run(copy, cwd=self._scan.root if self._scan else None, capture_output=True, check=False)
        for path in self._private if missing else ():  # an ignored folder may hold a mirror
            self._clear(path, None)
        return [path for paths in missing.values() for path in paths]


def copy_changes(now: Mapping[str, os.stat_result], stamps: Mapping[str, Sequence[int] | None]) -> Changes:
    """The paths of a plain copy that no longer have these stamps."""
    changes = {
        path: now.get(path)
        for path in {*now, *stamps}
        if (_stamp(now.get(path)) or ()) != tuple(stamps.get(path) or ())
    }
    # A write to a dataset may have reached only its log so far.
    return changes | {owner: now[owner] for owner in map(owner_of, changes) if owner and owner in now}


def _stamp(status: os.stat_result | None) -> tuple[int, ...] | None:
    if status is None or stat.S_ISDIR(status.st_mode):
        return status and (status.st_mode,)
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
