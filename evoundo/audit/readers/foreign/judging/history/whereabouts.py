"""Where a logged path may lie on this machine, and which stores and repositories may hold it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from evoundo.audit.readers.foreign.judging.history.question import names
from evoundo.audit.readers.foreign.judging.knowledge import Knowledge
from evoundo.audit.readers.foreign.places import AGENTS_HOME, Places, is_within
from evoundo.audit.readers.log import STDIN, Log
from evoundo.model.scope import STORE

_LOG_IN_HOME = re.compile(
    r"(.*?)/(?:agents/[^/]+/(?:sessions|agent)/|(?:archived_)?sessions/|state\.db$|projects/[^/]*--?\w)"
)
_NO_PATH = re.compile("[\0\ud800-\udfff]|(/[^/]*){200}")


class Whereabouts:
    def __init__(self, log: Log, places: Places, known: Knowledge) -> None:
        self._at_hand, self._places, self._known = log.at_hand, places, known
        self._log = "" if log.path == STDIN else os.path.realpath(log.path)
        self._real, self.holder = cache(os.path.realpath), cache(self._holder)
        self._root = next(self.as_logged(places.root), "")
        self._given = [str(one) for one in (log.at_hand.folder, *log.at_hand.harnesses) if one]
        self._moved: str | None = None  # where the session's folder is now; empty if it has not moved
        self._wanted = 0  # how many paths the log must have shown before that is looked for again

    def is_own(self, harness: str) -> bool:
        """Whether the log is one of this machine, by the user's word or by where it lies."""
        in_home = AGENTS_HOME.match(self._log.removeprefix(os.path.expanduser("~")))
        return self._at_hand.is_named or is_within(self._log, harness) or bool(in_home)

    def is_given(self, harness: str) -> bool:
        """Whether the user stands in it or has named it."""
        return harness in self._given

    def holders(self, path: str, mark: str) -> list[str]:
        """A harness may have the path as an attachment, so those around the session and the log count too."""
        starts = filter(None, (*self.of(path), self._real(self._root) if self._root else "", self._log, *self._given))
        return list(filter(None, dict.fromkeys(self.holder(one, mark) for one in starts)))

    def as_logged(self, path: str) -> Iterator[str]:
        if not _NO_PATH.search(path) and path.startswith(("/", "~/")):
            folder, name = os.path.split(os.path.expanduser(path))
            yield os.path.join(self._real(folder), name)

    def of(self, path: str) -> Iterator[str]:
        """At that very place, in the copy of an agent's home where the log lies, or in a folder that has moved."""
        if _NO_PATH.search(path):
            return
        yield from self.as_logged(path)
        user, root = self._places.home or "~", self._places.root
        home, copy = path.startswith(user) and AGENTS_HOME.match(path, len(user)), _LOG_IN_HOME.match(self._log)
        if home and (copy or self._at_hand.is_named):
            yield f"{copy[1] if copy else self._at_hand.folder}{path[home.end() :]}"
        elif copy and root == user and is_within(path, user) and AGENTS_HOME.fullmatch(f"/{os.path.basename(copy[1])}"):
            yield os.path.dirname(copy[1]) + path.removeprefix(user)
        if self._moved is None and not (home and copy) and len(self._known.present) >= self._wanted:
            self._moved, self._wanted = self._new_root(), len(self._known.present) * 9 // 8 + 1
        if self._moved and (is_within(path, root) if root else path[0] not in "/~$"):
            yield os.path.normpath(f"{self._moved}/{path.removeprefix(root)}")

    def _new_root(self) -> str | None:
        """The session's folder is the one that the user names, or one at hand that has its name or its files."""
        root, given = self._places.root, str(self._at_hand.folder or "")
        if self._root and any(self.holder(self._real(self._root), mark) for mark in (STORE, ".git")):
            return ""
        found = (self.holder(one, mark) for one in (given, self._log) if one for mark in (STORE, ".git"))
        tops = list(filter(None, dict.fromkeys(found)))
        seen = [path.removeprefix(root).lstrip("/") for path in self._known.files(root)] if tops else []
        for top in tops:
            for folder in (top, *(os.path.join(top, *names(root)[-count:]) for count in (1, 2))):
                there = [path for path in seen if os.path.lexists(os.path.join(folder, path))]
                has_files = sum("/" in path for path in there) >= 2 and 2 * len(there) >= len(seen)
                has_name = names(root)[-1:] == [os.path.basename(folder)] and folder == top
                if has_files or has_name or (not root and os.path.isdir(os.path.join(folder, STORE))):
                    return folder
        return given if self._at_hand.is_named else None

    def _holder(self, path: str, mark: str) -> str:
        """The nearest folder at or above the path that has a store or a repository. Empty if there is none."""
        may_be_bare = mark == ".git" and self._at_hand.is_named and Path(path) == self._at_hand.folder
        if os.path.exists(os.path.join(path, mark)) or (may_be_bare and os.path.isdir(f"{path}/refs")):
            return path
        return "" if path == (above := os.path.dirname(path)) else self.holder(above, mark)
