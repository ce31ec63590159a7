"""Under `wrap`, ignored files are written live: the agent's logs and tokens must not wait for a verdict."""

from __future__ import annotations

import os
import shutil
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from evoundo.git.paths import belongs_to_worktree
from evoundo.model.run import LiveSnapshot
from evoundo.model.scope import STORE, Scope, is_noise
from evoundo.model.state import File, Folder, Inode, Link, State, parents
from evoundo.resources.table import COMPANIONS
from evoundo.sandbox.exchange import Observations
from evoundo.sandbox.folders import CLOCK_LAG, Untracked, Where, holds_dataset, read_inode, write_inodes
from evoundo.sandbox.inside.paths import end_of, remove
from evoundo.sandbox.layout import MachineLayout
from evoundo.sandbox.parts import ScannedFolder
from evoundo.sandbox.untracked import shown

if TYPE_CHECKING:
    from evoundo.sandbox.inside.paths import FileEnd
    from evoundo.sandbox.inside.protocol import Location


class Volatile:
    """Ignored folders and datasets that exist are shared outright. Other ignored files are copied as they change."""

    def __init__(self, scan: LiveSnapshot, scope: Scope, parts: Sequence[ScannedFolder], layout: MachineLayout) -> None:
        self._scan, self._scope, self._root = scan, scope, os.path.realpath(scan.root)
        self._copied: dict[str, tuple[int, ...]] = {}
        self._ends: dict[str, FileEnd] = {}  # how far each of the agent's files has been passed on
        self._started = time.time_ns() - CLOCK_LAG
        self.locations: list[Location] = []
        self.pins: dict[str, Inode] = {}
        # Where the view covers the live folder, that is shown again at the path of the copy.
        is_covered = layout.harness == self._root
        for part in parts:
            for inner, is_folder in shown(part, part.scope).items():
                live = self._live(path := part.outer(inner))
                if is_folder and not (self._waits(path) or scope.guarded_though_ignored(path)):
                    self.locations.append((live, "live", (live,)))
                    self.pins[path] = Folder() if is_covered else Link(live)
                elif holds_dataset(live) and not scope.reserved(path):
                    self._share_dataset(part, inner, layout.copy_of(part) if is_covered else str(part.root))

    def copy_changed(self, observed: Observations, where: Where) -> None:
        """While the agent runs. `where` finds what it has written."""
        for path in observed.touched:
            if self._is_volatile(path, False, self._scan.state) and not path.endswith(COMPANIONS):
                with suppress(OSError):
                    status = os.lstat(source := where(path))
                    stamp = _stamp(status)
                    # One that was only opened is an old copy, and the live file may be newer.
                    is_new = stamp != self._copied[path] if path in self._copied else status.st_mtime_ns > self._started
                    if is_new and stat.S_ISREG(status.st_mode) and not holds_dataset(source):
                        self._pass_on(path, source, status, observed)
                        self._copied[path] = stamp

    def finish(self, untracked: Untracked, after: State, where: Where) -> Untracked:
        """Writes the rest. Returns what waits for the verdict: what is guarded, or lies in a new or removed folder."""
        vanished = {path: None for path in self._copied if not os.path.lexists(where(path))}
        rest: Untracked = {}
        for path, inode in sorted({**vanished, **untracked}.items()):
            if isinstance(inode, File) and self._copied.get(path) == _stamp(os.lstat(where(path))):
                continue
            is_folder = isinstance(inode, Folder) if inode else os.path.isdir(self._live(path))
            if self._is_volatile(path, is_folder, after) and path not in self.pins:
                self._write(path, inode)
            elif path in untracked:
                rest[path] = inode
        return rest

    def _pass_on(self, path: str, source: str, status: os.stat_result, observed: Observations) -> None:
        """What the agent appended is appended, so that the lines of other processes stay. Else the file is replaced."""
        end, live = self._ends.get(path) or observed.appended.get(path), self._live(path)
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

    def _live(self, path: str) -> str:
        return self._scope.attachments.real_path(self._root, path)

    def _share_dataset(self, part: ScannedFolder, path: str, root: str) -> None:
        """Its program follows a link and keeps the companions by the real file, so other processes share its locks."""
        if not any(location[0] == root for location in self.locations):
            self.locations += [(root, "outside", (str(part.root),)), (f"{root}/{STORE}", "hidden", ())]
            self.locations += [(f"{root}/{own}", "hidden", ()) for own in part.scope.settings.location.private]
        self.locations += [(f"{root}/{path}{suffix}", "live", ()) for suffix in ("", *COMPANIONS)]
        self.pins[part.outer(path)] = Link(f"{root}/{path}")

    def _waits(self, path: str) -> bool:
        """A commit waits for the verdict on its files, also in a repository whose `.git` is ignored."""
        return self._scope.reserved(path) or belongs_to_worktree(path, self._scan.state)

    def _is_volatile(self, path: str, is_folder: bool, state: State) -> bool:
        if is_noise(path) or self._waits(path) or not self._scope.ignored(path, is_folder):
            return False
        if self._scope.guarded_though_ignored(path):
            return False
        above = [folder for folder in parents(path) if self._scope.tracked(folder, True)]
        return all(isinstance(one.get(folder), Folder) for folder in above for one in (state, self._scan.state))

    def _write(self, path: str, inode: Inode | None) -> None:
        folder = os.path.dirname(live := self._live(path))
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
