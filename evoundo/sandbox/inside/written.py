"""Every path that a command was let write to, and how it stood before."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from .paths import is_below, stamp_of, status_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_MOST_OF_A_FILE, _MOST_IN_ALL = 8 << 20, 64 << 20  # bytes of leftovers that the guard is shown


class Written:
    def __init__(self) -> None:
        self._first: dict[str, os.stat_result | None] = {}

    def note(self, path: str) -> None:
        if path not in self._first:
            self._first[path] = status_of(path)

    def note_move(self, source: str, target: str) -> None:
        """What a folder holds moves with it."""
        for folder, folders, files in () if os.path.islink(source) else os.walk(source):
            for name in (*folders, *files):
                self.note(path := f"{folder}/{name}")
                self.note(target + path.removeprefix(source))

    def is_new(self, path: str) -> bool:
        return path in self._first and self._first[path] is None

    def covers(self, path: str) -> bool:
        return is_below(path, self._first)

    def growth(self) -> int:
        return sum(_size(status_of(path)) - _size(first) for path, first in self._first.items())

    def changed(self, wanted: Callable[[str], bool]) -> Iterator[str]:
        """Not what was only opened, or made and removed again."""
        for path, first in self._first.items():
            if wanted(path) and stamp_of(first) != stamp_of(status_of(path)):
                yield path

    def leftovers(self, wanted: Callable[[str], bool]) -> Iterator[tuple[str, bytes | None]]:
        """What the command wrote and did not remove, with the start of each file. None is a folder or a link."""
        room = _MOST_IN_ALL
        for path in sorted(self.changed(wanted), key=lambda path: path.count("/")):
            with suppress(OSError):
                data = None
                if stat.S_ISREG(os.lstat(path).st_mode):
                    with open(path, "rb") as file:
                        room -= len(data := file.read(min(room, _MOST_OF_A_FILE)))
                yield path, data


def _size(status: os.stat_result | None) -> int:
    return status.st_size if status else 0
