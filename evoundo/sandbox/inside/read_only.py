"""What stays read-only inside the folders that a command writes live."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .protocol import Request
    from .written import Written


class ReadOnlyPaths:
    def __init__(self, request: Request, written: Written) -> None:
        self._store, self._policy = request["guards_own"]
        self._globs, self._written = request["read_only"], written

    def barrier(self, path: str) -> str | None:
        if self._is_a_guards_own(path):
            return "other harness"
        return "agent's home" if _matches(f"{path}/", [f"{glob}/*" for glob in self._globs]) else None

    def lie_in(self, folder: str) -> bool:
        return _matches(folder, [os.path.dirname(glob) for glob in self._globs])

    def _is_a_guards_own(self, path: str) -> bool:
        """The store or the policy of a harness, unless the command has made that harness, as a copy or in a test."""
        root, is_in_a_store, _ = f"{path}/".partition(f"/{self._store}/")
        if not is_in_a_store:
            root, name = os.path.split(path)
            if name != self._policy:
                return False
        store = f"{root}/{self._store}"
        return os.path.isdir(store) and not self._written.is_new(store)


def _matches(path: str, globs: list[str]) -> bool:
    if not globs:  # as in nearly every run, which the import would slow
        return False
    from fnmatch import fnmatchcase

    return any(fnmatchcase(path, glob) for glob in globs)
