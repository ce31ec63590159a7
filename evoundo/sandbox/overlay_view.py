"""Shows a state as layers on the live folder, so that a run costs only the paths that differ.

From the top: `upper` takes the writes; `stage` holds what this state has and the scan has not; `snapshot` holds the
scan itself, if the harness is small or the run is long; then the live folder.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress

from evoundo.model.run import LiveSnapshot
from evoundo.model.scope import STORE, Scope
from evoundo.model.state import Dataset, File, Folder, Image, Inode, State, parents
from evoundo.sandbox.folders import Changes, walk_own, write_inodes
from evoundo.sandbox.inside.paths import remove
from evoundo.sandbox.untracked import is_shown, live_below, unscanned
from evoundo.sandbox.views import Pins, ViewRecord, companions

SMALL_HARNESS, _SMALL_FILE = 500, 1 << 20  # paths, bytes
_OPAQUE = "user.overlay.opaque"


class OverlayView:
    def __init__(self, workspace: str, scan: LiveSnapshot | None, scope: Scope, *, wrapped: bool) -> None:
        self._scan, self._scope = scan, scope
        self._scanned = self._state = scan.state if scan else State()
        self._snapshot, self._stage, self._work = (f"{workspace}/{name}" for name in ("snapshot", "stage", "work"))
        self.folder = f"{workspace}/upper"
        self._mode = stat.S_IMODE(scan.root.stat().st_mode) if scan else 0o755
        self._staged: dict[str, Inode | None] = {}
        self._pinned: set[str] = set()
        self._opaque: set[str] = set()
        self.exposed = scan is not None
        for folder in (self._snapshot, self._stage, self._work, self.folder):
            os.mkdir(folder)
        if scan and (wrapped or len(self._scanned) <= SMALL_HARNESS):
            self._take_snapshot(scan, wrapped)
        else:
            _white_out(f"{self._snapshot}/{STORE}")

    def show(self, state: State, pins: Pins) -> tuple[str, ...]:
        self._state = state
        staged = {**{path: state.get(path) for path in state.differing(self._scanned)}, **pins}
        if self._scan:
            bytecode = [f"{os.path.dirname(path)}/__pycache__".lstrip("/") for path in staged if path.endswith(".py")]
            hidden = [*companions(staged, staged, self._scanned), *bytecode]
            staged = {**{path: None for path in hidden if path not in state}, **staged}
        if staged != self._staged:
            self._staged = {}
            _empty(self._stage)
            self._write_stage(staged)
            self._staged = staged
        _empty(self._work)
        _empty(self.folder)
        os.chmod(self.folder, self._mode)
        return self._work, self.folder, self._stage, self._snapshot, *([str(self._scan.root)] if self._scan else [])

    def changes(self) -> Changes:
        found, emptied = layer_changes(self.folder, self._state, self._was_folder)
        gone: list[str] = []
        for folder in emptied:
            if self._scan and (self._scope.settings.ignore or folder not in self._state):
                gone += live_below(self._scan, folder)
        return {**dict.fromkeys(gone), **found}

    def record(self) -> ViewRecord:
        images = {path: f"{self._stage}/{path}" for path, inode in self._staged.items() if isinstance(inode, Image)}
        return {"folder": self.folder, "stamps": None, "images": images}

    def is_fixed(self, path: str) -> bool:
        if not self._scan or path in self._staged or path in self._pinned:
            return True
        return any(folder in self._opaque for folder in parents(path))

    def _was_folder(self, path: str) -> bool:
        if inode := self._state.get(path):
            return isinstance(inode, Folder)
        return self._scan is not None and os.path.isdir(f"{self._scan.root}/{path}")

    def _write_stage(self, staged: dict[str, Inode | None]) -> None:
        inodes: dict[str, Inode] = {}
        absent = []
        for path, inode in staged.items():
            # A layer must have each folder above, with its mode. Below what is no folder, nothing shows anyway.
            above = {folder: self._folder_at(folder) for folder in parents(path)}
            if all(above.values()):
                inodes |= {folder: kept for folder, kept in above.items() if kept}
                inodes |= {path: inode} if inode else {}
                absent += [] if inode else [path]
        write_layer(self._stage, inodes, absent, self._scan)

    def _folder_at(self, path: str) -> Folder | None:
        inode = self._state.get(path)
        if inode is None and self._scan and not self._scope.tracked(path, True):
            with suppress(OSError):
                return Folder(stat.S_IMODE(os.lstat(self._scan.root / path).st_mode))
        return inode if isinstance(inode, Folder) else None

    def _take_snapshot(self, scan: LiveSnapshot, wrapped: bool) -> None:
        """Datasets, environments and, for a short run, large files are left to the live folder."""
        state = self._scanned
        inodes: dict[str, Inode] = {}
        left = []
        for path in sorted(state):
            if (folder := path.rpartition("/")[0]) and folder not in inodes:
                continue
            inode = state[path]
            is_bundle = path.rpartition("/")[2] == "node_modules" or f"{path}/pyvenv.cfg" in state
            if is_bundle or (isinstance(inode, Dataset) if wrapped else _is_heavy(inode)):
                left.append(path)
            else:
                inodes[path] = inode
        self.exposed = bool(left)
        folders = [path for path, inode in inodes.items() if isinstance(inode, Folder)]
        absent = {STORE}
        for path, is_folder in unscanned(scan, ["", *folders]):
            (left.append if is_shown(path, is_folder, self._scope) else absent.add)(path)
        self._opaque = set(folders) - {folder for path in left for folder in parents(path)}
        self._pinned = {*inodes, *absent}
        absent = {path for path in absent if path.rpartition("/")[0] not in self._opaque}
        write_layer(self._snapshot, inodes, absent, scan, self._opaque)


def layer_changes(upper: str, paths: Iterable[str], was_folder: Callable[[str], bool]) -> tuple[Changes, list[str]]:
    """What this top layer does to a state that has these paths, and the folders that it removes or replaces."""
    found: dict[str, os.stat_result | None] = {}
    emptied = []
    for path, status in walk_own(upper):
        found[path] = None if stat.S_ISCHR(status.st_mode) else status
        if was_folder(path) and (not stat.S_ISDIR(status.st_mode) or is_opaque(f"{upper}/{path}")):
            emptied.append(path)
    prefixes = tuple(f"{folder}/" for folder in emptied)
    gone = [path for path in paths if path.startswith(prefixes)] if emptied else []
    return {**dict.fromkeys(gone), **found}, emptied


def is_light(state: State) -> bool:
    """Whether it is small, with no dataset and no large file, so that its layers stay small too."""
    return len(state) <= SMALL_HARNESS and not any(map(_is_heavy, state.values()))


def _is_heavy(inode: Inode) -> bool:
    return isinstance(inode, Dataset) or (isinstance(inode, File) and inode.content.size > _SMALL_FILE)


def write_layer(
    layer: str, inodes: dict[str, Inode], absent: Iterable[str], scan: LiveSnapshot | None, opaque: Iterable[str] = ()
) -> None:
    for path in sorted(path for path, inode in inodes.items() if isinstance(inode, Folder)):
        os.mkdir(f"{layer}/{path}", 0o700)
    for path in opaque:
        os.setxattr(f"{layer}/{path}", _OPAQUE, b"y")
    for path in absent:
        _white_out(f"{layer}/{path}")
    write_inodes(inodes, layer, scan, share=True)


def _white_out(path: str) -> None:
    try:
        os.mknod(path, stat.S_IFCHR | 0o600, 0)
    except PermissionError:
        raise OSError("the temporary folder cannot hold an overlay; set TMPDIR to one on an ordinary disk") from None


def is_opaque(folder: str) -> bool:
    return _OPAQUE in os.listxattr(folder)


def _empty(folder: str) -> None:
    for name in os.listdir(folder):
        remove(f"{folder}/{name}")
