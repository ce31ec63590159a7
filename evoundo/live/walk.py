"""Walks the live harness and stores what is new in it. A file whose stamp is known is not read."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

from evoundo.live import reading
from evoundo.live.nested_search import NestedSearch
from evoundo.live.places import FOLDER, TEMPORARY, Moved, place_of
from evoundo.live.stamps import is_settled, stamp_of
from evoundo.live.survey import Survey
from evoundo.model.attachments import Attached
from evoundo.model.scope import Scope, is_noise
from evoundo.model.state import parents
from evoundo.resources.table import owner_of
from evoundo.store.disk import CHUNK
from evoundo.store.objects import Writer, digest_of
from evoundo.store.records import is_dataset, letter_of, with_mode

_TRIES = 5
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_DENIED = (errno.EACCES, errno.EPERM, errno.ENAMETOOLONG, errno.ESTALE, errno.ENOTCONN)


class Walk:
    def __init__(
        self, root: Path, scope: Scope, survey: Survey, trusted: Set[int], clock: os.stat_result, writer: Writer
    ) -> None:
        """`clock` is the status of a file that was touched just now: a stamp counts only if it is older."""
        self._scope, self.survey, self._trusted, self._clock, self._writer = scope, survey, trusted, clock, writer
        self._known = survey.known.records
        self.records: dict[str, str] = {}
        self.stamps: set[int] = set()
        self.unreadable = set(survey.away)
        self.holding_untracked: set[str] = set()  # folders that hold something untracked, other than caches
        self.holding_git: set[str] = set()  # folders that hold a `.git`
        self._with_companions: set[str] = set()  # paths at which a dataset has stood
        self._folders = [""]
        for attached in scope.attachments:
            if attached.top not in survey.away:
                self._find(attached)
        self.records |= {one.top: self._known[one.top] for one in scope.attachments.servers if one.top in self._known}
        self._enter_all(root)
        search = NestedSearch(root, scope.nested, clock)
        self.searched = search.folders
        for path in search.found:
            self._find_nested(root, path)
        # A folder that is closed to us matters only if it held something.
        self.unreadable |= search.unreadable & self._known.keys()
        self.holding_git |= search.holding_git
        if self.unreadable:
            self._keep_last_known()

    def _enter_all(self, root: Path) -> None:
        while self._folders:
            self._enter(root, self._folders.pop())

    def _find_nested(self, root: Path, path: str) -> None:
        """A state has the folders above it too, though they are ignored."""
        if path in self.records or self._scope.attachments.holding(path):
            return
        try:
            with suppress(Moved, FileNotFoundError), place_of(root, path) as place:
                above = {up: os.lstat(root / up).st_mode for up in parents(path) if up not in self.records}
                self._note(place.folder, {place.name: path})
                if path in self.records:
                    self.records |= {up: f"d{stat.S_IMODE(mode):o}" for up, mode in above.items()}
        except PermissionError:
            self.unreadable |= {path.rpartition("/")[0]} & self._known.keys()
        self._enter_all(root)

    def _find(self, attached: Attached) -> None:
        try:
            with suppress(Moved), place_of(Path(), attached.real) as place:
                self._note(place.folder, {place.name: attached.top})
        except PermissionError as error:
            if error.filename == attached.top:
                raise
            self.unreadable.add(attached.top)

    def _enter(self, root: Path, folder: str) -> None:
        try:
            fd = _open_folder(root, self._scope.attachments.real_path("", folder))
        except OSError as error:
            if not folder or error.errno not in _GONE + _DENIED:
                raise
            if error.errno in _DENIED:
                self.unreadable.add(folder)
            else:
                del self.records[folder]
            return
        try:
            paths = {name: f"{folder}/{name}" if folder else name for name in os.listdir(fd)}
            if ".git" in paths:
                self.holding_git.add(folder)
            # An attachment hides what the harness itself has under its name.
            hidden = () if folder else filter(self._scope.attachments.holding, list(paths))
            for name in hidden:
                del paths[name]
            self._note(fd, paths)
        finally:
            os.close(fd)

    def _note(self, fd: int, paths: dict[str, str]) -> None:
        """`paths` maps names in this folder to their paths in a state."""
        known, trusted, records, stamps = self._known, self._trusted, self.records, self.stamps
        for name, path in paths.items():
            try:
                seen = os.lstat(name, dir_fd=fd)
                # The stamps were made under the same `ignore`, so a known file needs no matching against it.
                if (record := known.get(path)) and record[0] == "f" and (stamp := stamp_of(seen, record)) in trusted:
                    records[path] = record
                    stamps.add(stamp)
                elif not (is_noise(name) or name.startswith(TEMPORARY) or self._scope.reserved(path)):
                    self._visit(fd, name, path, seen)
                elif self._scope.private(path):
                    self.holding_untracked.add(path.rpartition("/")[0])
            except FileNotFoundError:
                continue
            except OSError as error:
                if error.errno not in _DENIED or error.filename != name:  # or it is the store that cannot be written
                    raise OSError(error.errno, error.strerror, path) from error
                self.unreadable.add(path)

    def _visit(self, fd: int, name: str, path: str, seen: os.stat_result) -> None:
        for _ in range(_TRIES):
            kind = stat.S_IFMT(seen.st_mode)
            try:
                if (
                    kind not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
                    or self._scope.ignored(path, kind == stat.S_IFDIR)
                    or (kind == stat.S_IFREG and (self._is_known_companion(path) or is_live_companion(fd, name)))
                ):
                    self.holding_untracked.add(path.rpartition("/")[0])
                elif kind == stat.S_IFLNK:
                    self.records[path] = f"l{os.readlink(name, dir_fd=fd)}"
                elif kind == stat.S_IFDIR:
                    self.records[path] = f"d{stat.S_IMODE(seen.st_mode):o}"
                    self._folders.append(path)
                else:
                    self._read(fd, name, path, seen)
                return
            except OSError as error:
                if error.errno in _DENIED and error.filename == name:
                    if letter_of(record := self._known.get(path, "")) == "f" or is_dataset(record):
                        self.records[path] = with_mode(record, stat.S_IMODE(seen.st_mode))
                    break
                if not (isinstance(error, reading.Changed) or error.errno in (*_GONE, errno.EINVAL, errno.EAGAIN)):
                    raise
            seen = os.lstat(name, dir_fd=fd)
        self.unreadable.add(path)

    def _is_known_companion(self, path: str) -> bool:
        """A program that holds a deleted dataset open goes on writing to its companions."""
        owner = owner_of(path)
        if owner and (is_dataset(self._known.get(owner)) or owner in self.survey.known.left_behind):
            self._with_companions.add(owner)
        return owner in self._with_companions

    @property
    def left_behind(self) -> set[str]:
        """The paths at which a dataset is gone, and its companions are not."""
        return {path for path in self._with_companions if not is_dataset(self.records.get(path))}

    def pass_over(self, path: str) -> None:
        """Leaves the path as it was last seen."""
        self.holding_untracked.add(path.rpartition("/")[0])
        if record := self._known.get(path):
            self.records[path] = record
        else:
            self.records.pop(path, None)

    def read_as_file(self, root: Path, path: str, writer: Writer) -> None:
        with place_of(root, self._scope.attachments.real_path("", path)) as place:
            seen = os.lstat(place.name, dir_fd=place.folder)
            with reading.opened(*place, seen) as fd:
                self.records[path] = _stored(writer, fd, seen)

    def _read(self, folder: int, name: str, path: str, seen: os.stat_result) -> None:
        mode = stat.S_IMODE(seen.st_mode)
        if not seen.st_size:
            record = f"f{mode:o} 0 {self._writer.add(b'')}"
        else:
            with reading.opened(folder, name, seen) as fd:
                if resource := reading.dataset_behind(fd, folder, name):
                    self.records[path] = f"{resource.letter}{mode:o}"
                    return
                record = _stored(self._writer, fd, seen)
        self.records[path] = record
        if is_settled(seen, self._clock):
            self.stamps.add(stamp_of(seen, record))

    def _keep_last_known(self) -> None:
        """What cannot be read is not gone."""
        for path, record in self._known.items():
            if path not in self.records and not self.unreadable.isdisjoint([path, *parents(path)]):
                self.records[path] = record


def _stored(writer: Writer, fd: int, seen: os.stat_result) -> str:
    """The record of a file, whose content the store then has."""
    if (size := seen.st_size) <= CHUNK:
        data = os.pread(fd, size + 1, 0)
        if len(data) != size:  # it is being written: take all that is there by now
            data = b"".join(reading.exactly(fd, size := os.fstat(fd).st_size))
        id = writer.add(data)
    elif not writer.has(id := digest_of(b"blob", size, reading.exactly(fd, size))):
        id = writer.add_stream(size, reading.exactly(fd, size))
    return f"f{stat.S_IMODE(seen.st_mode):o} {size} {id}"


def _open_folder(root: Path, folder: str) -> int:
    try:
        return os.open(os.path.join(root, folder), FOLDER)
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
    with place_of(root, folder) as place:
        return os.open(place.name, FOLDER, dir_fd=place.folder)


def is_live_companion(folder: int, name: str) -> bool:
    """Whether this file belongs to a dataset, or to an empty file that is becoming one."""
    if not (stem := owner_of(name)):
        return False
    try:
        seen = os.lstat(stem, dir_fd=folder)
        return stat.S_ISREG(seen.st_mode) and (not seen.st_size or bool(reading.dataset_at(folder, stem, seen)))
    except (PermissionError, reading.Changed):
        return True
    except FileNotFoundError:
        return False
