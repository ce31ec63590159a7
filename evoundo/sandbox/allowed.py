"""The folders of `allow_writes`. Each gets an overlay, so that a run's writes there can wait or be thrown away."""

from __future__ import annotations

import os
import stat
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from evoundo.model.outside import HeldWrite
from evoundo.model.run import Reach
from evoundo.model.scope import is_noise
from evoundo.model.state import Folder, Image, Inode, parents
from evoundo.resources.inodes import same
from evoundo.resources.table import COMPANIONS, DATASETS, HEADER_SIZE, LOCK_COMPANIONS, dataset_in, owner_of
from evoundo.resources.versions import version_of
from evoundo.sandbox.folders import holds_dataset, read_inode, walk, walk_own
from evoundo.sandbox.inside.paths import remove, status_of
from evoundo.sandbox.layout import MachineLayout
from evoundo.sandbox.overlay_view import is_opaque, write_layer
from evoundo.sandbox.untracked import is_refreshed_index

if TYPE_CHECKING:
    from evoundo.sandbox.inside.protocol import Location


class AllowedFolders:
    """The helper knows whether it can mount an overlay. Where it cannot, `changes` finds nothing."""

    def __init__(self, layout: MachineLayout, repository: str = "") -> None:
        """Writes to the git folder `repository` always wait. They are never let through."""
        self.repository, folders = repository, filter(None, [*layout.allowed, repository])
        self._layers = {folder: f"{layout.workspace}/held-{number}" for number, folder in enumerate(folders)}
        self._started: dict[str, int] = {}  # for each overlay of this run, by the clock of file times

    def show(self, reach: Reach, earlier: Mapping[str, HeldWrite]) -> list[Location]:
        """Gets ready for a run, which sees the `earlier` writes as if they had been made."""
        self._started = {}
        locations: list[Location] = []
        for folder, layers in self._layers.items():
            if (reach != "live" or folder == self.repository) and _suits_an_overlay(folder):
                remove(layers)
                for name in (sources := (f"{layers}/work", f"{layers}/upper", f"{layers}/stage")):
                    os.makedirs(name)
                _write_stage(folder, sources[2], earlier)
                os.chmod(sources[1], stat.S_IMODE(os.stat(folder).st_mode))
                self._started[folder] = os.stat(sources[1]).st_ctime_ns
                locations.append((folder, "held", (*sources, folder)))
            elif folder != self.repository:
                locations.append((folder, "withheld", ()) if reach == "none" else (folder, "allowed", (folder,)))
        return locations

    def changes(self) -> dict[str, HeldWrite]:
        return {
            path: HeldWrite(version_of(path, as_of=started), inode)
            for folder, started in self._started.items()
            if folder != self.repository
            for path, inode in _changes(folder, f"{self._layers[folder]}/upper", started)
        }

    def git_writes(self) -> dict[str, Inode | None]:
        if (started := self._started.get(self.repository)) is None:
            return {}
        found = _changes(self.repository, f"{self._layers[self.repository]}/upper", started)
        return {path: inode for path, inode in found if not is_refreshed_index(path, inode)}


def written_live(paths: list[str]) -> set[str]:
    """The paths as a verdict lists them: a dataset stands for its companions, and caches do not count."""
    owners = {path: owner for path in paths if (owner := owner_of(path)) and _is_live_dataset(owner)}
    return {owners.get(p, p) for p in paths if not (is_noise(p) or (p in owners and p.endswith(LOCK_COMPANIONS)))}


def _suits_an_overlay(folder: str) -> bool:
    """An ordinary user's overlay cannot copy what belongs to another user or group."""
    status = os.stat(folder)
    is_own = os.geteuid() == 0 or (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())
    return stat.S_ISDIR(status.st_mode) and is_own


def _write_stage(folder: str, stage: str, earlier: Mapping[str, HeldWrite]) -> None:
    staged = {
        path.removeprefix(f"{folder}/"): write.inode for path, write in earlier.items() if folder in parents(path)
    }
    datasets = [path for path, inode in staged.items() if isinstance(inode, Image)]
    staged = {**{path + ending: None for path in datasets for ending in COMPANIONS}, **staged}
    inodes: dict[str, Inode] = {}
    absent = []
    for path, inode in staged.items():
        above = {name: staged[name] if name in staged else _live_folder(f"{folder}/{name}") for name in parents(path)}
        if all(isinstance(one, Folder) for one in above.values()):
            inodes |= {name: one for name, one in {**above, path: inode}.items() if one}
            absent += [] if inode else [path]
    write_layer(stage, inodes, absent, None)


def _live_folder(path: str) -> Folder | None:
    status = status_of(path)
    return Folder(stat.S_IMODE(status.st_mode)) if status and stat.S_ISDIR(status.st_mode) else None


def _changes(folder: str, upper: str, started: int) -> Iterator[tuple[str, Inode | None]]:
    """What would make the live folder as the command left its view."""
    if (top := _live_folder(upper)) != _live_folder(folder):
        yield folder, top
    found: dict[str, os.stat_result | None] = {}
    for path, status in walk_own(upper):
        found[path] = None if stat.S_ISCHR(status.st_mode) else status
        is_replaced = not stat.S_ISDIR(status.st_mode) or is_opaque(f"{upper}/{path}")
        if is_replaced and version_of(f"{folder}/{path}") == "folder":
            found |= {below: None for below, _ in walk(folder, path) if below not in found}
    for path, ours in found.items():
        live, owner = f"{folder}/{path}", owner_of(path)
        if is_noise(path) or (owner and (holds_dataset(f"{upper}/{owner}") or _is_live_dataset(f"{folder}/{owner}"))):
            continue
        theirs = status_of(live) if version_of(live) else None
        if ours is None:
            yield from [(live, None)] if theirs else []
        elif not (theirs and _was_only_opened(f"{upper}/{path}", ours, theirs, started)):
            inode = read_inode(f"{upper}/{path}", ours)
            if inode and not (theirs and _stands_at(live, theirs, f"{upper}/{path}", ours, inode)):
                yield live, inode


def _was_only_opened(copy: str, ours: os.stat_result, theirs: os.stat_result, started: int) -> bool:
    """An old copy of a file that someone else has written meanwhile. A dataset's writes may be in its log alone."""
    is_old = stat.S_ISREG(ours.st_mode) and ours.st_mode == theirs.st_mode and ours.st_mtime_ns < started
    return is_old and started < min(theirs.st_mtime_ns, theirs.st_ctime_ns) and not _has_companion(copy)


def _stands_at(live: str, theirs: os.stat_result, copy: str, ours: os.stat_result, inode: Inode) -> bool:
    if ours.st_mode != theirs.st_mode:
        return False
    if isinstance(inode, Image):
        # A reader folds what others left in the log into its copy, so there only the rows can tell.
        if not (_has_companion(live) or _has_companion(copy)):
            return read_apart("cmp", copy, live).returncode == 0
        return same(inode, Image(inode.kind, DATASETS[inode.kind].driver.read(Path(live)), inode.mode))
    with suppress(PermissionError):
        return (isinstance(inode, Folder) or ours.st_size == theirs.st_size) and read_inode(live, theirs) == inode
    return False


def _has_companion(path: str) -> bool:
    return any(os.path.exists(path + ending) for ending in COMPANIONS)


def _is_live_dataset(path: str) -> bool:
    return os.path.isfile(path) and bool(dataset_in(read_apart("head", "-c", str(HEADER_SIZE), path).stdout))


def read_apart(*command: str) -> subprocess.CompletedProcess[bytes]:
    """Another process reads, because closing a live dataset here would drop this process's locks on it."""
    return subprocess.run(command, capture_output=True, check=False)
