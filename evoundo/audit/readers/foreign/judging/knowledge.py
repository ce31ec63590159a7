"""What the calls so far have shown about an agent's files. Paths are in normal form."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from evoundo.audit.readers.foreign.calls import FolderListing
from evoundo.audit.readers.foreign.judging.git_output import Uncommitted
from evoundo.audit.readers.foreign.places import PathMap, is_pattern, nearest

_PLAIN_NAME = re.compile(r"[\w.@+-]+", re.ASCII)  # a listing may quote or escape any other
_NOTHING = FolderListing("")  # stands for a path where nothing is, and is told by its identity
_MAX_HEARD = 500  # after so many outputs and messages, a listing counts no longer


@dataclass(frozen=True, slots=True)
class SeenFile:
    """A file, whole, as the log showed it."""

    text: str
    origin: str
    is_exact: bool = True  # its line ends and its last newline are the file's own
    is_current: bool = True  # nothing that may have written it has happened since


class Knowledge:
    def __init__(self) -> None:
        self.versions: PathMap[SeenFile] = PathMap()
        self.present: PathMap[Literal["file", "folder", "either"]] = PathMap()
        self.made: dict[str, bool] = {}  # by the logged calls; False where something may have stood before
        self.in_git: PathMap[bool] = PathMap()  # whether git held it, where its later output shows that
        self.uncommitted = Uncommitted()
        self.last_copies: PathMap[None] = PathMap()  # they hold what has gone from its own place
        self._copies: dict[str, str] = {}  # where each path was saved
        self._copied: PathMap[list[str]] = PathMap()  # what was saved at each path
        self._current: dict[tuple[str, str], set[str]] = defaultdict(set)  # paths of versions, by start and name
        self._listings: PathMap[tuple[FolderListing, int]] = PathMap()  # each with how much had been heard by then
        self._heard: list[str] = []
        self._filled: PathMap[None] = PathMap()  # with what the log does not show, since a listing above them

    def current(self, path: str) -> SeenFile | None:
        return version if (version := self.versions.get(path)) and version.is_current else None

    def files(self, path: str) -> list[str]:
        return [one for one in self.present.beneath(path) if self.present[one] == "file"]

    def is_absent(self, path: str) -> bool:
        """A listing lacked it or a folder above it, and that name has not come up since."""
        if path in self.present or is_pattern(path):
            return False
        folder = path
        while True:
            if (found := self._listings.get(folder or ".")) and len(self._heard) - found[1] < _MAX_HEARD:
                listing, heard = found
                lacked = _lacked(listing, folder, path)
                if lacked and not any(lacked in text for text in self._heard[heard:]):
                    return True
            if folder in self._filled or folder == (folder := posixpath.dirname(folder)) or folder == "..":
                return False

    def is_new_to_git(self, path: str) -> bool:
        """The next commit is the first to have it, and its name has not come up."""
        name = posixpath.basename(path).lower()
        return self.in_git.get(path) is False and not any(name in text for text in self._heard[-_MAX_HEARD:])

    def was_in_git(self, path: str) -> bool:
        """Of a folder or a pattern: git held files of it, and each that the log has shown."""
        return all(map(self.in_git.get, self.files(path))) and any(map(self.in_git.get, self.in_git.beneath(path)))

    def holds_last_copy(self, path: str) -> bool:
        return nearest(path, self.last_copies) is not None or bool(self.last_copies.beneath(path))

    def copy_of(self, path: str) -> str | None:
        """Of the path, or of a folder above it."""
        source = nearest(path, self._copies)
        return self._copies[source] if source else None

    def saw(self, path: str) -> None:
        if self.is_absent(path):  # something wrote more than the log shows
            self.doubt_listings()
        self._stands(path)

    def saw_file(self, path: str, version: SeenFile | None = None) -> None:
        self.saw(path)
        self.present[path] = "file"
        known = self.current(path)
        if version and (version.is_exact or not known or known.text.splitlines() != version.text.splitlines()):
            self._hold(path, version)

    def saw_lines(self, path: str, lines: Iterable[str]) -> None:
        """A line that the known version lacks shows that something else has written the file."""
        if version := self.current(path):
            text = " ".join(version.text.split())
            if any(" ".join(line.split()) not in text for line in lines):
                self._doubt([path])

    def saw_listing(self, folder: str, listing: FolderListing) -> None:
        self.heard(listing.text)
        self._listings[folder] = replace(listing, text=listing.text.lower()), len(self._heard)

    def saw_nothing(self, path: str) -> None:
        self.perhaps_removed(path)
        self.last_copies.drop(path)
        self._filled.drop(path)
        self._listings[path] = _NOTHING, len(self._heard)

    def heard(self, text: str) -> None:
        """A name that comes up in a program's words, in its output or in a message may be that of a new file."""
        self._heard.append(text.lower())

    def wrote(self, path: str, version: SeenFile | None) -> None:
        """Without a version it may be a folder, and hold anything."""
        self.perhaps_wrote(path)
        self._stands(path)
        if version:
            self._hold(path, version)
            self.present[path] = "file"

    def perhaps_wrote(self, path: str) -> None:
        self._outdate(path)
        self._filled[path] = None
        self._listings.drop("*" if is_pattern(path) else path)

    def copied(self, source: str, copy: str) -> None:
        self._copies[source], self._copied[copy] = copy, [*self._copied.get(copy, ()), source]

    def lose_copies_at(self, path: str) -> None:
        for copy in self._copied.beneath(path):
            for source in self._copied[copy]:
                if self._copies.get(source) == copy:
                    del self._copies[source]
        self._copied.drop(path)

    def perhaps_removed(self, path: str) -> None:
        self._outdate(path)
        self.present.drop(path)

    def made_folder(self, path: str, *, is_empty: bool) -> None:
        if is_empty:
            self.saw_nothing(path)
        self._stands(path)
        self.present[path] = "folder"

    def removed(self, path: str) -> None:
        self.saw_nothing(path)
        self.in_git.drop(path)
        self.versions.drop(path)

    def doubt_contents(self) -> None:
        """Something ran, or someone had time, that may have written any file."""
        self.uncommitted = Uncommitted()
        while self._current:
            self._doubt(self._current.popitem()[1])

    def doubt_listings(self) -> None:
        self._listings, self._heard = PathMap(), []

    def _hold(self, path: str, version: SeenFile) -> None:
        self.versions[path] = version
        self._current[_start(path), posixpath.basename(path)].add(path)

    def _stands(self, path: str) -> None:
        self.present[path] = self.present.get(path, "either")
        while (path := posixpath.dirname(path)).strip("/") and self.present.get(path) != "folder":
            self.present[path] = "folder"

    def _outdate(self, path: str) -> None:
        """What starts with a variable may be any file, and a relative path any file of its name."""
        if "$" in path or "`" in path:
            self.doubt_contents()
        for start in {"/", "~", ""} - {_start(path)}:
            self._doubt(self._current.pop((start, posixpath.basename(path)), ()))
        self._doubt(self.versions.beneath(path))

    def _doubt(self, paths: Iterable[str]) -> None:
        for path in paths:
            if version := self.current(path):
                self.versions[path] = replace(version, is_current=False)


def _lacked(listing: FolderListing, folder: str, path: str) -> str:
    """The first name on the way from the folder to the path that the listing would show, and does not."""
    if listing is _NOTHING:
        return posixpath.basename(folder).lower()
    for name in path.removeprefix(folder).lstrip("/").lower().split("/")[: listing.depth]:
        if name.startswith(".") and not listing.has_hidden:
            break
        if _PLAIN_NAME.fullmatch(name) and name not in listing.text:
            return name
    return ""


def _start(path: str) -> str:
    return path[0] if path[:1] in ("/", "~") else ""
