"""Under `wrap`, ignored files are written live: the agent's logs and tokens must not wait for a verdict."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from typing import TYPE_CHECKING

from evoundo.model.run import Ground
from evoundo.model.scope import SIDECARS, STORE, Scope, is_noise, is_reserved
from evoundo.model.state import Folder, Inode, Link, State, parents
from evoundo.sandbox.folders import Untracked, is_database, read_inode, write_inodes
from evoundo.sandbox.inside.paths import remove
from evoundo.sandbox.untracked import shown

if TYPE_CHECKING:
    from evoundo.sandbox.inside.protocol import Place


class Volatile:
    """Ignored folders and databases that exist are shared outright. Other ignored files are copied as they change."""

    def __init__(self, ground: Ground, scope: Scope, second_view: str, *, mounts: bool) -> None:
        """With mounts, the live folder is covered, and `second_view` is where it can be shown again."""
        self._ground, self._scope, self._root = ground, scope, os.path.realpath(ground.root)
        self._copied: dict[str, tuple[int, ...]] = {}
        self.places: list[Place] = []
        self.pins: dict[str, Inode] = {}
        for path, is_folder in shown(ground, scope).items():
            live = f"{self._root}/{path}"
            if is_folder and not is_reserved(path):
                self.places.append((live, "live", (live,)))
                self.pins[path] = Folder() if mounts else Link(live)
            elif is_database(live) and not is_reserved(path):
                self._share_database(path, second_view if mounts else self._root)

    def copy_changed(self, touched: set[str], folder: str) -> None:
        """While the agent runs. `folder` holds what it has written."""
        for path in touched:
            if self._is_volatile(path, False, self._ground.state) and not path.endswith(SIDECARS):
                with suppress(OSError):
                    status = os.lstat(source := f"{folder}/{path}")
                    stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode
                    if stat.S_ISREG(status.st_mode) and stamp != self._copied.get(path) and not is_database(source):
                        self._write(path, read_inode(source, status))
                        self._copied[path] = stamp

    def finish(self, untracked: Untracked, after: State, folder: str) -> Untracked:
        """Writes the rest. Returns what depends on the verdict: `.git`, and what lies in a new or removed folder."""
        vanished = {path: None for path in self._copied if not os.path.lexists(f"{folder}/{path}")}
        rest: Untracked = {}
        for path, inode in sorted({**vanished, **untracked}.items()):
            is_folder = isinstance(inode, Folder) if inode else os.path.isdir(f"{self._root}/{path}")
            if self._is_volatile(path, is_folder, after) and path not in self.pins:
                self._write(path, inode)
            elif path in untracked:
                rest[path] = inode
        return rest

    def _share_database(self, path: str, root: str) -> None:
        """SQLite follows a link and keeps its sidecars by the real file, so other processes share its locks."""
        if not any(place[0] == root for place in self.places):
            self.places += [(root, "outside", (self._root,)), (f"{root}/{STORE}", "hidden", ())]
        self.places += [(f"{root}/{path}{suffix}", "live", ()) for suffix in ("", *SIDECARS)]
        self.pins[path] = Link(f"{root}/{path}")

    def _is_volatile(self, path: str, is_folder: bool, state: State) -> bool:
        if is_noise(path) or is_reserved(path) or not self._scope.ignored(path, is_folder):
            return False
        above = [folder for folder in parents(path) if self._scope.tracked(folder, True)]
        return all(isinstance(one.get(folder), Folder) for folder in above for one in (state, self._ground.state))

    def _write(self, path: str, inode: Inode | None) -> None:
        folder = os.path.dirname(live := f"{self._root}/{path}")
        if os.path.realpath(folder) != folder:
            return  # it would lead through a link, and perhaps out of the harness
        if isinstance(inode, Folder):
            os.makedirs(live, inode.mode, exist_ok=True)
        elif inode:
            os.makedirs(folder, exist_ok=True)
            spare = f".evoundo-spare-{os.urandom(6).hex()}"
            write_inodes({spare: inode}, folder, None)
            os.replace(f"{folder}/{spare}", live)
        else:
            remove(live)
