"""The store's copy of each tracked dataset: how it stood when its rows were last journalled.

A copy is one file, changed in place, and gets a new name with each change. The snapshot names the copies that go with
it. The update from one name to the next, a file `OLD-NEW`, is on the disk before HEAD moves, and is applied after that.
So wherever a process stops, `settle` can bring the copies to what HEAD names.
"""

from __future__ import annotations

import os
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evoundo.model.content import Content
from evoundo.model.errors import MachineError
from evoundo.model.resource import DatasetResource
from evoundo.resources.table import DATASETS
from evoundo.store import disk
from evoundo.store.objects import chunks_of

FOLDER = "copies"
_SUMMED = 8 << 20  # bytes


class Copies:
    """Those of a store or of its mirror. Use it only under the store's lock."""

    def __init__(self, store: Path) -> None:
        self._store, self.folder = store, store / FOLDER
        self.mirrors: list[Copies] = []  # where a copy that is missing or damaged may still be found

    def file(self, name: str) -> Path:
        return self.folder / name

    def content(self, name: str) -> Content:
        """It holds only until the copy is updated."""
        return _content_at(self.file(name))

    def is_behind(self, name: str) -> bool:
        """Whether its update has yet to be applied, as on a full disk."""
        return len(_way_to(name, files := self._files(), files)) > 1

    def is_at_rest(self, name: str) -> bool:
        """Whether it is there, and no update of it has begun. This one needs no lock."""
        return not any(file.startswith(f"{name}-") for file in self._files()) and self.has(name)

    def checksum(self, name: str) -> int | None:
        """Of a small copy. Without it, a flipped bit would pass for a row that was edited."""
        with suppress(OSError):
            content = self.content(name)
            return zlib.crc32(content.read()) if content.size <= _SUMMED else None
        return None

    def has(self, name: str, checksum: int | None = None) -> bool:
        return self.file(name).exists() and checksum in (None, self.checksum(name))

    def damage(self, name: str, checksum: int | None) -> str | None:
        """It reads the whole copy, if that is there."""
        if not self.has(name):
            return None
        return (
            resource_of(name).driver.damage(self.file(name)) if self.has(name, checksum) else "its bytes have changed"
        )

    def mend(self, name: str, checksum: int | None) -> bool:
        """Takes a mirror's copy, and says whether one had it sound."""
        for mirror in self.mirrors:
            with suppress(OSError):
                if mirror.has(name) and not mirror.damage(name, checksum):
                    self._write(name, mirror.content(name))
                    return True
        return False

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A free path, at which a driver can write an update."""
        path = self._store / disk.DRAFTS / os.urandom(8).hex()
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def add(self, resource: DatasetResource, image: Content) -> str:
        self._write(name := _new_name(resource), image)
        return name

    def add_update(self, resource: DatasetResource, update: Path, old: str | None) -> str:
        """The name that the copy has after this update. A first copy is made at once."""
        name = _new_name(resource)
        self._make_folder()
        if old:
            disk.hand_over(update, self._store)
            os.replace(update, self.file(f"{old}-{name}"))
        else:
            resource.driver.apply_update(update, self.file(name))
            disk.hand_over(self.file(name), self._store)
        disk.sync_folder(self.folder)
        return name

    def settle(self, names: Collection[str], *, keep_updates: bool = False) -> None:
        """Applies the updates that lead to these copies, and removes all else. What fails is tried again next time.

        `keep_updates` spares those that were applied, since the mirror has yet to follow them.
        """
        files, needed = self._files(), set(names)
        for name in needed - files:
            way = _way_to(name, files, files)
            try:
                for update in way[1:]:
                    old, _, new = update.partition("-")
                    resource_of(new).driver.apply_update(self.file(update), self.file(old))
                    os.replace(self.file(old), self.file(new))
                    disk.sync_folder(self.folder)
            except (OSError, MachineError):
                needed.update(way, (update.partition("-")[2] for update in way))
        for file in self._files() - needed:
            if not (keep_updates and "-" in file):
                with suppress(OSError):
                    os.unlink(self.file(file))

    def fetch(self, source: Copies, names: Collection[str]) -> None:
        """Takes what `settle` needs to make these copies: the updates if they are enough, else the whole."""
        own, theirs = self._files(), source._files()
        for name in names:
            for file in _way_to(name, own | theirs, own) or _way_to(name, theirs, theirs):
                if file not in own:
                    self._write(file, source.content(file))

    def _write(self, file: str, content: Content) -> None:
        self._make_folder()
        with disk.Draft(self._store) as draft:
            for chunk in chunks_of(content):
                draft.write(chunk)
            draft.keep(self.file(file))
        disk.sync_folder(self.folder)

    def _make_folder(self) -> None:
        if not self.folder.is_dir():
            self.folder.mkdir(0o700)
            disk.hand_over(self.folder, self._store)
            disk.sync_folder(self._store)

    def _files(self) -> set[str]:
        try:
            return set(os.listdir(self.folder))
        except FileNotFoundError:
            return set()


def resource_of(name: str) -> DatasetResource:
    return next(resource for resource in DATASETS.values() if resource.letter == name[0])


def _new_name(resource: DatasetResource) -> str:
    return resource.letter + os.urandom(8).hex()


def _way_to(name: str, files: Collection[str], starts: Collection[str]) -> list[str]:
    """A copy among `starts`, then the updates among `files` that lead from it to `name`. Empty if there is none."""
    if name in starts:
        return [name]
    update = next((file for file in files if file.endswith(f"-{name}")), None)
    way = _way_to(update.partition("-")[0], files, starts) if update else []
    return [*way, update] if way and update else []


def _content_at(path: Path) -> Content:
    return Content.lazy(lambda: path.open("rb"), size=path.stat().st_size, path=str(path))
