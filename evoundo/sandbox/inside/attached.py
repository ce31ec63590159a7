"""The attachments that no mount can show: they are copied in before a run, and out again after it."""

from __future__ import annotations

import os
from contextlib import suppress

from . import paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .protocol import Request


class CopiedAttachments:
    """Made before the run's mounts, which hide the guard's copies."""

    def __init__(self, request: Request) -> None:
        self._tops, self._user = request["attached"]["copied"], request["user"]
        self._folder = os.open(request["attached"]["copies"], os.O_PATH)
        self._beside = {path for path, role, _ in request["locations"] if role == "beside"}
        self._stamps: dict[str, tuple[int, ...] | None] = {}
        self._made: set[str] = set()  # new entries of the folders that they are copied to

    def copy_in(self) -> None:
        for path, top in self._tops.items():
            paths.remove(path)
            with suppress(OSError):  # it belongs to a live program, and would never be released here
                if not os.path.islink(lock := f"{path}.lock"):
                    paths.remove(lock)
            if os.path.lexists(copy := self._copy_of(top)):
                self._make_folder(os.path.dirname(path))
                paths.copy(copy, path)
            self._stamps[path] = _stamp(path)

    def admits(self, path: str, exists: bool) -> bool:
        """Whether the command may write here, outside: a program saves a file through new ones beside it."""
        if not exists and os.path.dirname(path) in self._beside:
            self._made.add(path)
        return paths.is_below(path, self._made)

    def is_stray(self, path: str) -> bool:
        """Whether it was admitted, and is no part of an attachment or of the way to one."""
        is_on_the_way = any(attached.startswith(f"{path}/") for attached in self._tops)
        return paths.is_below(path, self._made) and not (is_on_the_way or paths.is_below(path, self._tops))

    def copy_out(self) -> None:
        for path, top in self._tops.items():
            folder = os.path.dirname(path)
            is_there = os.path.realpath(folder) == folder and os.path.lexists(path)
            if not is_there or os.path.isdir(path) or _stamp(path) != self._stamps[path]:
                paths.remove(self._copy_of(top))
                if is_there:
                    paths.copy(path, self._copy_of(top))
        for path in self._made:
            paths.remove(path)

    def close(self) -> None:
        os.close(self._folder)

    def _copy_of(self, top: str) -> str:
        return f"/proc/self/fd/{self._folder}/{top}"

    def _make_folder(self, folder: str) -> None:
        if not os.path.isdir(folder):
            self._make_folder(os.path.dirname(folder))
            os.mkdir(folder)
            self._made.add(folder)
            if self._user:
                os.chown(folder, *self._user[:2])


def _stamp(path: str) -> tuple[int, ...] | None:
    status = paths.status_of(path)
    return status and (*(paths.stamp_of(status) or ()), status.st_ctime_ns)
