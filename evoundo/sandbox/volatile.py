"""Under `wrap`, ignored files are written live: the agent's logs and tokens must not wait for a verdict."""

from __future__ import annotations

import os
import shutil
import stat
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from evoundo.model.run import LiveSnapshot
from evoundo.model.scope import STORE, Scope, is_noise, is_reserved
from evoundo.model.state import File, Folder, Inode, Link, State, parents
from evoundo.resources.table import COMPANIONS
from evoundo.sandbox.exchange import Observations
from evoundo.sandbox.folders import CLOCK_LAG, Untracked, holds_dataset, read_inode, write_inodes
from evoundo.sandbox.inside.paths import end_of, remove
from evoundo.sandbox.layout import MachineLayout
from evoundo.sandbox.untracked import shown

if TYPE_CHECKING:
    from evoundo.sandbox.inside.paths import FileEnd
    from evoundo.sandbox.inside.protocol import Location


class Volatile:
    """Ignored folders and datasets that exist are shared outright. Other ignored files are copied as they change."""

    def __init__(self, scan: LiveSnapshot, scope: Scope, layout: MachineLayout) -> None:
        self._scan, self._scope, self._root = scan, scope, os.path.realpath(scan.root)
        self._copied: dict[str, tuple[int, ...]] = {}
        self._ends: dict[str, FileEnd] = {}  # how far each of the agent's files has been passed on
        self._started = time.time_ns() - CLOCK_LAG
        self.locations: list[Location] = []
        self.pins: dict[str, Inode] = {}
        # Where the view covers the live folder, that is shown again at the path of the copy.
        is_covered = layout.harness == self._root
        for path, is_folder in shown(scan, scope).items():
            live = f"{self._root}/{path}"
            if is_folder and not (is_reserved(path) or scope.guarded_though_ignored(path)):
                self.locations.append((live, "live", (live,)))
                self.pins[path] = Folder() if is_covered else Link(live)
            elif holds_dataset(live) and not is_reserved(path):
                self._share_dataset(path, layout.copy if is_covered else self._root)

    def copy_changed(self, observed: Observations, folder: str) -> None:
        """While the agent runs. `folder` holds what it has written."""
        for path in observed.touched:
            if self._is_volatile(path, False, self._scan.state) and not path.endswith(COMPANIONS):
                with suppress(OSError):
                    status = os.lstat(source := f"{folder}/{path}")
                    stamp = _stamp(status)
                    # One that was only opened is an old copy, and the live file may be newer.
                    is_new = stamp != self._copied[path] if path in self._copied else status.st_mtime_ns > self._started
                    if is_new and stat.S_ISREG(status.st_mode) and not holds_dataset(source):
                        self._pass_on(path, source, status, observed)
                        self._copied[path] = stamp

    def finish(self, untracked: Untracked, after: State, folder: str) -> Untracked:
        """Writes the rest. Returns what waits for the verdict: what is guarded, or lies in a new or removed folder."""
        vanished = {path: None for path in self._copied if not os.path.lexists(f"{folder}/{path}")}
        rest: Untracked = {}
        for path, inode in sorted({**vanished, **untracked}.items()):
            if isinstance(inode, File) and self._copied.get(path) == _stamp(os.lstat(f"{folder}/{path}")):
                continue
            is_folder = isinstance(inode, Folder) if inode else os.path.isdir(f"{self._root}/{path}")
            if self._is_volatile(path, is_folder, after) and path not in self.pins:
                self._write(path, inode)
            elif path in untracked:
                rest[path] = inode
        return rest

    def _pass_on(self, path: str, source: str, status: os.stat_result, observed: Observations) -> None:
        """What the agent appended is appended, so that the lines of other processes stay. Else the file is replaced."""
        end, live = self._ends.get(path) or observed.appended.get(path), f"{self._root}/{path}"
        has_grown = end and end[0] <= status.st_size and end_of(source, end[0]) == end
        only_appended = has_grown and path in observed.appended and path not in observed.rewritten
        if end and only_appended and os.path.isfile(live) and os.path.realpath(live) == live:
            with open(source, "rb") as ours, open(live, "ab") as theirs:
                ours.seek(end[0])
                shutil.copyfileobj(ours, theirs, 1 << 20)
                self._ends[path] = end_of(source, ours.tell())
            os.chmod(live, stat.S_IMODE(status.st_mode))
        elif isinstance(inode := read_inode(source, status), File):
            self._write(path, inode)
            self._ends[path] = end_of(source, inode.content.size)
            observed.rewritten.discard(path)

    def _share_dataset(self, path: str, root: str) -> None:
        """Its program follows a link and keeps the companions by the real file, so other processes share its locks."""
        if not any(location[0] == root for location in self.locations):
            self.locations += [(root, "outside", (self._root,)), (f"{root}/{STORE}", "hidden", ())]
        self.locations += [(f"{root}/{path}{suffix}", "live", ()) for suffix in ("", *COMPANIONS)]
        self.pins[path] = Link(f"{root}/{path}")

    def _is_volatile(self, path: str, is_folder: bool, state: State) -> bool:
        if is_noise(path) or is_reserved(path) or not self._scope.ignored(path, is_folder):
            return False
        if self._scope.guarded_though_ignored(path):
            return False
        above = [folder for folder in parents(path) if self._scope.tracked(folder, True)]
        return all(isinstance(one.get(folder), Folder) for folder in above for one in (state, self._scan.state))

    def _write(self, path: str, inode: Inode | None) -> None:
        folder = os.path.dirname(live := f"{self._root}/{path}")
        if os.path.realpath(folder) != folder:
            return  # it would lead through a link, and perhaps out of the harness
        if isinstance(inode, Folder):
            os.makedirs(live, inode.mode, exist_ok=True)
        elif inode:
            os.makedirs(folder, exist_ok=True)
            temporary = f".evoundo-spare-{os.urandom(6).hex()}"
            write_inodes({temporary: inode}, folder, None)
            os.replace(f"{folder}/{temporary}", live)
        else:
            remove(live)


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode
