"""The part of the live harness that no state holds: ignored paths and the top `.git`."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from evoundo.git.paths import git_folder_of
from evoundo.git.repository import read
from evoundo.model.run import LiveSnapshot
from evoundo.model.scope import STORE, Scope, is_noise
from evoundo.model.state import File, Folder, Image, Inode
from evoundo.sandbox.folders import Changes, Untracked, read_inode, walk


def unscanned(scan: LiveSnapshot, folders: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """What these live folders hold that the scan does not, and whether each is a folder."""
    state = scan.state
    for folder in folders:
        with suppress(OSError), os.scandir(scan.root / folder) as entries:
            for entry in entries:
                if (path := f"{folder}/{entry.name}".lstrip("/")) not in state:
                    yield path, entry.is_dir(follow_symlinks=False)


def is_shown(path: str, is_folder: bool, scope: Scope) -> bool:
    """Whether a command sees this untracked path."""
    is_ours = path.partition("/")[0] == STORE or scope.private(path)
    return not (scope.tracked(path, is_folder) or is_noise(path) or is_ours)


def shown(scan: LiveSnapshot, scope: Scope) -> dict[str, bool]:
    """The topmost untracked paths that a command sees, and whether each is a folder."""
    folders = [path for path, inode in scan.state.items() if isinstance(inode, Folder)] if scope.settings.ignore else []
    return {path: is_folder for path, is_folder in unscanned(scan, ["", *folders]) if is_shown(path, is_folder, scope)}


def live_below(scan: LiveSnapshot, folder: str) -> Iterator[str]:
    with suppress(OSError):
        if not (scan.root / folder).is_symlink():
            yield from (path for path, _ in walk(str(scan.root), folder))


def really_changed(untracked: Untracked, changes: Changes, scan: LiveSnapshot, scope: Scope, started: int) -> Untracked:
    """Drops what was only opened or touched, and removals of what a command never saw."""
    kept: Untracked = {}
    for path, inode in untracked.items():
        live, status = scope.attachments.real_path(scan.root, path), changes.get(path)
        try:
            theirs = os.lstat(live)
        except OSError:
            theirs = None
        if not (inode and status):
            was_seen = theirs and (git_folder_of(path) or is_shown(path, stat.S_ISDIR(theirs.st_mode), scope))
            wanted = bool(theirs and was_seen and _is_kept(theirs))
        elif theirs is None or theirs.st_mode != status.st_mode or path.partition("/")[0] == STORE:
            wanted = True
        elif isinstance(inode, File | Image) and _is_unwritten(status, theirs, started):
            wanted = False
        elif isinstance(inode, Image) or (isinstance(inode, File) and theirs.st_size != status.st_size):
            wanted = True
        else:
            wanted = read_inode(live, theirs) != inode
        if wanted and not (git_folder_of(path) and is_refreshed_index(live, inode)):
            kept[path] = inode
    return kept


def _is_kept(status: os.stat_result) -> bool:
    return stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


def _is_unwritten(ours: os.stat_result, theirs: os.stat_result, started: int) -> bool:
    """A copy keeps the time of its source, which may itself have been written since."""
    same = (ours.st_mtime_ns, ours.st_size) == (theirs.st_mtime_ns, theirs.st_size)
    return same or ours.st_mtime_ns < started <= theirs.st_mtime_ns


def is_refreshed_index(live: str, inode: Inode | None) -> bool:
    """`git diff` rewrites the index just to note new file times, whatever GIT_OPTIONAL_LOCKS says."""
    if not (isinstance(inode, File) and live.endswith("/index")):
        return False
    from evoundo.git.index import stages_the_same

    return stages_the_same(inode.content.read(), read(live))
