"""Between a state and a plain private folder."""

from __future__ import annotations

import os
import shutil
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from evoundo.model.content import Content
from evoundo.model.run import LiveSnapshot
from evoundo.model.scope import SIDECARS, Scope, is_noise
from evoundo.model.state import SQLITE_HEADER, Database, File, Folder, Inode, Link, State, is_marker

Changes = Mapping[str, os.stat_result | None]  # paths that may differ, and what stands at each now
Untracked = dict[str, Inode | None]

CLOCK_LAG = 20_000_000  # nanoseconds: file times lag the clock by up to a tick


def write_state(state: State, folder: Path | str, scan: LiveSnapshot | None = None) -> None:
    """Fills an empty folder. A live database is written as its image."""
    inodes = {
        path: Database(scan.read_database(path).content, inode.mode) if scan and is_marker(inode) else inode
        for path, inode in state.items()
    }
    write_inodes(inodes, str(folder), scan)


def read_state(folder: Path | str, like: State, scope: Scope) -> tuple[State, Untracked]:
    """What the folder holds, as an edit of `like`, which has an image for each database; and its untracked files."""
    found = dict(walk(str(folder)))
    return read_changes(str(folder), {**dict.fromkeys(like), **found}, like, scope)


def write_inodes(inodes: Mapping[str, Inode], folder: str, scan: LiveSnapshot | None, *, share: bool = False) -> None:
    """Folders may exist already. With `share`, nobody will write to the files, so a large one may be a hard link."""
    folders = []
    for path, inode in sorted(inodes.items()):
        target = f"{folder}/{path}"
        if isinstance(inode, Folder):
            with suppress(FileExistsError):
                os.mkdir(target, 0o700)
            folders.append((target, inode.mode))
        elif isinstance(inode, Link):
            os.symlink(inode.target, target)
        elif inode.content:
            if not (share and _link(inode.content, target)):
                with inode.content.open() as source, open(target, "xb") as copy:
                    shutil.copyfileobj(source, copy, 1 << 20)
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
    """Whether its owner, unless that is root, cannot read this file or change this folder."""
    needed = 0o700 if stat.S_ISDIR(status.st_mode) else 0o400 * stat.S_ISREG(status.st_mode)
    return status.st_mode & needed != needed and os.geteuid() != 0


def read_changes(folder: str, changes: Changes, before: State, scope: Scope) -> tuple[State, Untracked]:
    """The state that these changes make of `before`, and those at untracked paths. Caches and sidecars are dropped."""
    edits: dict[str, Inode | None] = {}
    untracked: Untracked = {}
    read: dict[str, Inode | None] = {}
    for path in sorted(changes):
        status, old = changes[path], before.get(path)
        database = next((path.removesuffix(suffix) for suffix in SIDECARS if path.endswith(suffix)), None)
        if is_noise(path) or (
            database and not old and Database in map(type, (read.get(database), before.get(database)))
        ):
            continue
        new = read[path] = read_inode(f"{folder}/{path}", status) if status else None
        if old and is_same(old, new):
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
    return before.edit(edits), untracked


def read_inode(path: str, status: os.stat_result) -> Inode | None:
    """None for a socket, a pipe or a device. The content outlives the file."""
    mode = stat.S_IMODE(status.st_mode)
    if stat.S_ISDIR(status.st_mode):
        return Folder(mode)
    if stat.S_ISLNK(status.st_mode):
        return Link(os.readlink(path))
    if not stat.S_ISREG(status.st_mode):
        return None
    with open(path, "rb") as file:
        data = file.read(min(status.st_size, Content.KEPT) + 1)
    if data.startswith(SQLITE_HEADER):
        from evoundo.resources.sqlite.merge import from_file

        return Database(from_file(Path(path)), mode)
    if len(data) <= Content.KEPT:
        return File(Content(data), mode)
    from evoundo.resources.spool import Spool

    shutil.copyfile(path, (spool := Spool()).path)
    return File(Content.lazy(spool.open, size=os.path.getsize(spool.path), path=spool.path), mode)


def is_database(path: str) -> bool:
    with suppress(OSError):
        if stat.S_ISREG(os.lstat(path).st_mode):
            with open(path, "rb") as file:
                return file.read(len(SQLITE_HEADER)) == SQLITE_HEADER
    return False


def is_same(old: Inode, new: Inode | None) -> bool:
    if isinstance(old, Database) and isinstance(new, Database) and old.content and new.content:
        from evoundo.resources.sqlite.merge import same

        is_copy = old.content.size <= Content.KEPT and old == new  # hashing a large one costs as much as comparing it
        return is_copy or (old.mode == new.mode and same(old.content, new.content))
    return old == new


def _link(content: Content, target: str) -> bool:
    with suppress(OSError):
        if content.path:
            os.link(content.path, target)
            return True
    return False


def _modified(path: str, inode: Inode, scan: LiveSnapshot | None) -> int:
    """A file keeps its live time, since commands choose files by age. Any later write must give it another time."""
    recent = time.time_ns() - 2 * 10**9
    with suppress(OSError):
        if scan and scan.state.get(path) == inode:
            return min(os.lstat(f"{scan.root}/{path}").st_mtime_ns, recent)
    return recent
