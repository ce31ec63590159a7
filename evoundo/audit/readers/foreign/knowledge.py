"""What the calls so far have shown about an agent's files. Paths are in normal form."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterable

from evoundo.audit.readers.foreign.calls import Hunk


class Knowledge:
    def __init__(self) -> None:
        self.contents: dict[str, str] = {}  # exact, until anything unseen may have run
        self.absent: set[str] = set()  # likewise; nor is anything beneath, unless it is in `present`
        self.present: set[str] = set()
        self.files: set[str] = set()  # those that are known not to be folders
        self.made: set[str] = set()  # by the logged calls themselves
        self.copies: dict[str, str] = {}  # where each path was saved
        self.last_copies: set[str] = set()  # they hold what has gone from its own place

    def doubt(self) -> None:
        """Something ran, or someone had time, that may have written any file."""
        self.contents.clear()
        self.absent.clear()

    def is_absent(self, path: str) -> bool:
        top = nearest(path, self.absent)
        filled = nearest(path, self.present)  # a folder that was moved or linked in may hold anything
        return top is not None and filled != path and len(filled or "") <= len(top)

    def holds_last_copy(self, path: str) -> bool:
        return nearest(path, self.last_copies) is not None or bool(_beneath(path, self.last_copies))

    def written(self, path: str, content: str | None) -> None:
        self._forget_contents(path)
        self.present.add(path)
        self.absent.difference_update(_beneath(path, self.absent))
        if content is not None:
            self.contents[path] = content
            self.files.add(path)

    def removed(self, path: str) -> None:
        self._forget_contents(path)
        for known in (self.present, self.files, self.last_copies):
            known.difference_update(_beneath(path, known))
        self.absent.add(path)

    def lose_copies_at(self, path: str) -> None:
        self.copies = {source: copy for source, copy in self.copies.items() if nearest(copy, [path]) is None}

    def _forget_contents(self, path: str) -> None:
        if any(mark in path for mark in "*?[{$`~"):  # a pattern or an expansion may stand for any file
            self.doubt()
        for stale in _beneath(path, self.contents):
            del self.contents[stale]


def nearest(path: str, among: Collection[str]) -> str | None:
    """The path itself or the closest folder above it, among these."""
    while path not in among:
        if path == (path := posixpath.dirname(path)):
            return None
    return path


def with_hunks(content: str | None, hunks: Iterable[Hunk]) -> str | None:
    """None unless each hunk has just one place."""
    for old, new in hunks:
        if content is None or not old or content.count(old) != 1:
            return None
        content = content.replace(old, new)
    return content


def _beneath(path: str, among: Iterable[str]) -> list[str]:
    folder = f"{path}/"
    return [other for other in among if other == path or other.startswith(folder)]
