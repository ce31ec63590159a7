"""A mirror: a second store outside the harness, with a label that says whose it is."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from evoundo.model.errors import MachineError
from evoundo.model.state_folder import MIRROR_LABEL, default_mirrors, known_mirrors
from evoundo.store import disk
from evoundo.store.copying import copy_all, copy_news
from evoundo.store.store import Store

_VERSION = 1
_KEPT_FILES = (disk.LAST_POLICY, disk.ENFORCED)  # of a store, beside its objects
_SPARE_ROOM = 32 << 20  # bytes that a first copy must leave free


@dataclass(frozen=True, slots=True)
class Label:
    root: str
    store: str  # a stamp that the harness's store keeps when it is moved, and that a copy of it lacks
    inode: int  # of the harness's folder
    born: int | None  # when that inode was made, where the file system tells
    mount: str  # the mount point of its disk
    erasure: str = ""  # the last of the store's erasures that was made here too
    retired: str = ""  # why it follows no store any more. Nothing comes back from it unasked.
    mode: int = 0o700  # of the harness's folder

    @property
    def is_unmounted(self) -> bool:
        return os.path.isdir(self.mount) and not os.path.ismount(self.mount)


class Mirror:
    def __init__(self, folder: Path) -> None:
        self.folder, self.id, self.store = folder, folder.name, Store(folder)

    @classmethod
    def all(cls) -> list[Mirror]:
        """This user's, also those that cannot be reached now."""
        return [cls(folder) for folder in known_mirrors()]

    def label(self) -> Label | None:
        """None if it is missing, out of reach, damaged, or a later release's."""
        with suppress(TypeError):
            if (fields := self._label_fields()).pop("version", None) == _VERSION:
                label = Label(**fields)
                return label if os.path.isabs(label.root) and os.path.isabs(label.mount) else None
        return None

    def check_version(self) -> None:
        if type(version := self._label_fields().get("version")) is int and version > _VERSION:
            raise MachineError(f"The mirror {self.folder} was made by a later release.", "Upgrade EvoUndo.")

    def _label_fields(self) -> dict[str, Any]:
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self.folder / MIRROR_LABEL).read_bytes()))
        return {}

    def write_label(self, label: Label) -> None:
        disk.replace_file(self.folder / MIRROR_LABEL, json.dumps({"version": _VERSION, **asdict(label)}).encode())

    def retire(self, why: str) -> None:
        if label := self.label():
            self.write_label(replace(label, retired=why))

    def changed_at(self) -> float | None:
        """None until the first copy is whole."""
        try:
            return (self.folder / "HEAD").stat().st_mtime
        except OSError:
            return None

    def size(self) -> int:
        return _size_of(self.folder)

    def create(self, source: Store) -> None:
        """Makes the folders, for their owner alone, if there is room for a copy of the source."""
        for folder in reversed((self.folder, *self.folder.parents)):
            if not folder.is_dir():
                folder.mkdir(0o700, exist_ok=True)
        self.store.lay_out()
        # A mirror that filled the disk would make the next command fail.
        if shutil.disk_usage(self.folder).free + self.size() < _size_of(source.folder) + _SPARE_ROOM:
            raise MachineError(f"There is no room for it in {self.folder.parent}.")

    def link(self) -> None:
        """One that lies elsewhere must be found when the store and the policy are gone."""
        if (default := default_mirrors()) and self.folder not in known_mirrors():
            for folder in default.parent, default:
                folder.mkdir(0o700, parents=True, exist_ok=True)
            (default / f"{self.id}-{os.urandom(2).hex()}").symlink_to(self.folder)

    def knows_more_than(self, store: Store) -> bool:
        """Whether it has an entry that the store lacks, as after the store was put back from an older backup."""
        if self.changed_at() is None:
            return False
        newest = next(self.store.entries(), None)
        return newest is not None and all(entry.id != newest.id for entry in store.entries())

    def follow(self, source: Store, *, whole: bool) -> None:
        """Under the source's lock. HEAD moves last, so a kill leaves the mirror as it was."""
        if is_behind := whole or self.store.head() != source.head():
            self.store.lay_out()
            for draft in (self.folder / disk.DRAFTS).iterdir():
                draft.unlink()
            (copy_all if whole else copy_news)(source, self.store)
        self.store.copies.fetch(source.copies, names := source.snapshot().copies.values())
        if is_behind:
            self.store.move_head(source.head())
        self.store.copies.settle(names)
        copy_kept_files(source, self.store)

    def sweep(self) -> None:
        """Removes every object that its HEAD does not need."""
        from evoundo.store.sweep import sweep

        disk.replace_file(self.folder / disk.SWEEPING, b"")
        sweep(Store(self.folder))

    def erase(self) -> None:
        """Without HEAD it counts for nothing, and without its label nobody would know to finish this."""
        with suppress(FileNotFoundError):
            (self.folder / "HEAD").unlink(missing_ok=True)
            for path in sorted(self.folder.iterdir(), key=lambda path: path.name == MIRROR_LABEL):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            self.folder.rmdir()
        with suppress(OSError):
            for link in default.iterdir() if (default := default_mirrors()) else ():
                if link.is_symlink() and link.readlink() == self.folder:
                    link.unlink()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """It outlasts the store's own lock, which goes with the store. One that cannot be reached is not locked."""
        try:
            fd = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            yield
            return
        try:
            with suppress(OSError):  # NFS locks no folder
                fcntl.flock(fd, fcntl.LOCK_EX)
            yield
        finally:
            with suppress(OSError):
                fcntl.flock(fd, fcntl.LOCK_UN)  # a child that was forked meanwhile shares the descriptor
            os.close(fd)


def copy_kept_files(source: Store, target: Store) -> None:
    """One that is missing stays in the target, since an `rm -r` may be at work in the source."""
    for name in _KEPT_FILES:
        data = disk.read_file(source.folder / name)
        if data is not None and data != disk.read_file(target.folder / name):
            disk.replace_file(target.folder / name, data)


def _size_of(folder: Path) -> int:
    size = 0
    for top, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                size += os.lstat(f"{top}/{name}").st_size
    return size
