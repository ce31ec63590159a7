"""Lets a check that only reads files run on a state, in the guard's own process and with no sandbox."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence

from evoundo.model.links import MAX_LINKS
from evoundo.model.scope import Scope
from evoundo.model.state import Dataset, File, Folder, Link, State, parents
from evoundo.probes.faults import IF_PRESENT, NOT_THE_AGENTS, Files, matches

_NOWHERE = "/harness of a log"


class NeedsSandbox(Exception):
    """The check has come to a dataset, which only its own program can read."""


class StateFiles(Files):
    """The machine as it would be with this state in the harness: all that is not tracked is as on the disk."""

    def __init__(self, state: State, scope: Scope, *, tracked_only: bool = False) -> None:
        self._state, self._scope = state, scope
        self._root = scope.settings.location.root or _NOWHERE
        self._may_read_disk = self._root != _NOWHERE and not tracked_only  # a log is a stranger's
        self.lines: list[str] = []

    @property
    def name(self) -> str:
        return os.path.basename(self._root)

    def say(self, line: str) -> None:
        self.lines.append(line)

    def matching(self, patterns: Sequence[str] = ()) -> Iterator[str]:
        patterns = [os.path.normpath(pattern) for pattern in patterns if pattern != IF_PRESENT] or ["."]
        found = [path for path in self._state if any(matches(path, pattern) for pattern in patterns)]
        if self._may_read_disk:  # ignored files that are named in full
            found += [path for path in patterns if path not in self._state and not path.startswith(("/", ".."))]
        for path in sorted(found, key=lambda path: os.path.split(path.replace("/", "/\0"))):
            if self.is_file(path) and not any(map(self._is_foreign, parents(path))):
                yield path

    def mode(self, path: str) -> int:
        inode = self._found(path)
        if isinstance(inode, str):
            return super().mode(inode)
        return (stat.S_IFDIR if isinstance(inode, Folder) else stat.S_IFREG) | inode.mode if inode else 0

    def is_link(self, path: str) -> bool:
        return isinstance(self._state.get(path), Link)

    def size(self, path: str) -> int | None:
        inode = self._found(path)
        if isinstance(inode, str):
            return super().size(inode) if self._may_read_disk else None
        return inode.content.size if isinstance(inode, File) else 0

    def data(self, path: str, most: int = -1) -> bytes:
        inode = self._found(path)
        if isinstance(inode, Dataset):
            raise NeedsSandbox
        if isinstance(inode, File):
            return inode.content.read()[: None if most < 0 else most]
        return super().data(inode, most) if isinstance(inode, str) and self.size(path) else b""

    def _is_foreign(self, folder: str) -> bool:
        return os.path.basename(folder) in NOT_THE_AGENTS or f"{folder}/pyvenv.cfg" in self._state

    def _found(self, path: str) -> File | Folder | Dataset | str | None:
        """What stands there once links are followed: an inode of the state, or else its full path on the disk."""
        attachments = self._scope.attachments
        names, full, links = attachments.real_path(self._root, path).split("/"), "/", 0
        inode: File | Folder | Dataset | str | None = full
        while names:
            full = os.path.normpath(os.path.join(full, names.pop(0)))
            inside = full.removeprefix(f"{self._root}/") if full.startswith(f"{self._root}/") else None
            inside = inside or attachments.state_path(full)
            known = Folder() if full == self._root else self._state.get(inside) if inside else None
            if not known and inside and self._scope.tracked(inside, bool(names)):
                return None
            if isinstance(known, Link) or (not known and os.path.islink(full)):
                if (links := links + 1) > MAX_LINKS:
                    return None
                target = known.target if isinstance(known, Link) else os.readlink(full)
                names, full = [*os.path.join(os.path.dirname(full), target).split("/"), *names], "/"
            else:
                inode = known or full
        return inode
