"""Between a state and a plain private folder."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from evoundo.git.paths import set_aside
from evoundo.model.resource import DatasetResource
from evoundo.model.run import LiveSnapshot
from evoundo.model.scope import Scope, is_noise
from evoundo.model.state import File, Folder, Image, Inode, Link, State, Unread, writable
from evoundo.resources.inodes import same
from evoundo.resources.table import FILES, HEADER_SIZE, RESOURCES, dataset_in, is_companion

Changes = Mapping[str, os.stat_result | None]  # paths that may differ, and what stands at each now
Untracked = dict[str, Inode | None]
Where = Callable[[str], str]  # the full path of the private file that stands for a path of a state

CLOCK_LAG = 20_000_000  # nanoseconds: file times lag the clock by up to a tick


def write_state(state: State, folder: Path | str, scan: LiveSnapshot | None = None) -> None:
    """Fills an empty folder. A live dataset is written as its image."""
    write_inodes(state.load(state, scan.read_image) if scan else state, str(folder), scan)


def read_state(folder: Path | str, like: State, scope: Scope) -> tuple[State, Untracked]:
    """What the folder holds, as an edit of `like`, which has an image for each dataset; and its untracked files."""
    found = dict(walk(str(folder)))
    return read_changes(partial(os.path.join, folder), {**dict.fromkeys(like), **found}, like, scope)


def write_inodes(inodes: Mapping[str, Inode], folder: str, scan: LiveSnapshot | None, *, share: bool = False) -> None:
    """Folders may exist already. With `share`, nobody will write to the files, so a large one may be a hard link."""
    folders = []
    for path, given in sorted(inodes.items()):
        if isinstance(given, Unread):
            continue
        target, inode = f"{folder}/{path}", writable(given)
        if isinstance(inode, Folder):
            with suppress(FileExistsError):
                os.mkdir(target, 0o700)
            folders.append((target, inode.mode))
        elif isinstance(inode, Link):
            os.symlink(inode.target, target)
        else:
            RESOURCES[inode.kind].driver.expose(inode.content, target, share=share)
            os.chmod(target, inode.mode)
            os.utime(target, ns=(modified := _modified(path, inode, scan), modified))
    for target, mode in reversed(folders):
        os.chmod(target, mode)


def walk(folder: str, inside: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Every path below `inside`, relative to the folder, each folder before what it holds. Caches are not entered."""
    pending = [inside]
    while pending:
        above = pending.pop()
        with os.scandir(f"{folder}/{above}") as entries:
            found = [(f"{above}/{entry.name}".lstrip("/"), entry.stat(follow_symlinks=False)) for entry in entries]
        yield from found
        pending += [path for path, status in found if stat.S_ISDIR(status.st_mode) and not is_noise(path)]


def walk_own(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    """As `walk`, for a folder of the guard's own: what a command has locked is unlocked once its mode is known."""
    os.chmod(folder, 0o700)
    for path, status in walk(folder):
        if is_locked(status):
            os.chmod(f"{folder}/{path}", 0o700)
        yield path, status


def is_locked(status: os.stat_result) -> bool:
    """Whether its owner may not read this file or change this folder. In some containers that holds for root."""
    needed = 0o700 if stat.S_ISDIR(status.st_mode) else 0o400 * stat.S_ISREG(status.st_mode)
    return status.st_mode & needed != needed


def read_changes(where: Where, changes: Changes, before: State, scope: Scope) -> tuple[State, Untracked]:
    """The state that these changes make of `before`, and those at untracked paths, less caches and companions."""
    edits: dict[str, Inode | None] = {}
    untracked: Untracked = {}
    read: dict[str, Inode | None] = {}
    for path in sorted(changes):
        status, old = changes[path], before.get(path)
        if is_noise(path) or (not old and is_companion(path, read, before)):
            continue
        new = read[path] = read_inode(where(path), status) if status else None
        if old and same(old, new):
            continue
        if (
            scope.tracked(path, isinstance(new, Folder))
            if new
            else old and scope.tracked(path, isinstance(old, Folder))
        ):
            edits[path] = new
        elif new or not status:
            untracked[path] = new
            if old and scope.tracked(path, isinstance(old, Folder)):
                edits[path] = None
    return set_aside(before, before.edit(edits), untracked)


def read_inode(path: str, status: os.stat_result) -> Inode | None:
    """None for a socket, a pipe or a device. The content outlives the file."""
    mode = stat.S_IMODE(status.st_mode)
    if stat.S_ISDIR(status.st_mode):
        return Folder(mode)
    if stat.S_ISLNK(status.st_mode):
        return Link(os.readlink(path))
    if not stat.S_ISREG(status.st_mode):
        return None
    if resource := _dataset_in(path):
        return Image(resource.kind, resource.driver.collect(path), mode)
    return File(FILES.driver.collect(path), mode)


def holds_dataset(path: str) -> bool:
    with suppress(OSError):
        return stat.S_ISREG(os.lstat(path).st_mode) and _dataset_in(path) is not None
    return False


def _dataset_in(path: str) -> DatasetResource | None:
    with open(path, "rb") as file:
        return dataset_in(file.read(HEADER_SIZE))


def _modified(path: str, inode: Inode, scan: LiveSnapshot | None) -> int:
    """A file keeps its live time, since commands choose files by age. Any later write must give it another time."""
    recent = time.time_ns() - 2 * 10**9
    with suppress(OSError):
        if scan and scan.state.get(path) == inode:
            return min(os.lstat(f"{scan.root}/{path}").st_mtime_ns, recent)
    return recent
