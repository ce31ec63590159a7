"""A repository's commits by time. Only objects, refs and the reflog are read: nothing is run or written."""

from __future__ import annotations

import os
import stat
import weakref
from bisect import bisect
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from dulwich.objects import Commit, ObjectID
from dulwich.refs import HEADREF
from dulwich.repo import Repo

from evoundo.git.repository import log_lines, read

_MAX_COMMITS = 20_000  # the newest
_SEARCHED = 200  # before a call


class CommitTree(NamedTuple):
    time: int
    id: str


class Around(NamedTuple):
    """The commits around one moment."""

    earlier: list[CommitTree]  # what HEAD was up to then, newest first
    is_logged: bool  # the reflog shows that; else the commits' times suggest it
    others: list[CommitTree]  # of other branches and of the stash
    following: list[CommitTree]  # the next one behind HEAD, if any


class Commits:
    def __init__(self, top: str) -> None:
        self.top, self._repo = top, Repo(top)
        self.is_bare = self._repo.bare
        # A `.git` file or link that came with a log may lead to any repository, whose files then all seem deleted.
        own = os.path.realpath(self._repo.controldir())
        is_module = "/.git/modules/" in own and top.startswith(own.partition(".git/modules/")[0])
        self.has_files = (
            own == f"{top}/.git" or is_module or read(f"{own}/gitdir").strip() == os.fsencode(f"{top}/.git")
        )
        self._around = lru_cache(64)(self._up_to)
        self.moves = log_lines(read(f"{self._repo.controldir()}/logs/HEAD"))
        self._object: Callable[[Any], Any] = lru_cache(1 << 14)(self._repo.object_store.__getitem__)
        weakref.finalize(self, self._repo.close)

    @cached_property
    def own(self) -> list[CommitTree]:
        """Those behind HEAD, newest first."""
        return self._behind([self._repo.head()]) if self._repo.refs.follow(HEADREF)[1] else []

    def around(self, time: float) -> Around:
        times = self._all[2]
        return self._around(times[count - 1] if (count := bisect(times, time)) else -1)

    def entry(self, commit: str, path: str) -> tuple[int, bytes] | None:
        """The mode and the id of a file or a folder."""
        found = stat.S_IFDIR, self._object(commit.encode()).tree
        for name in filter(None, os.fsencode(path).split(b"/")):
            if not (stat.S_ISDIR(found[0]) and name in (tree := self._object(found[1]))):
                return None
            found = tree[name]
        return found

    def files(self, commit: str, path: str) -> dict[str, bytes]:
        """The id of each plain file at this path or in it."""
        return dict(self._files(path, *found)) if (found := self.entry(commit, path)) else {}

    def content(self, id: bytes) -> bytes:
        return self._repo.object_store[ObjectID(id)].as_raw_string()

    def _files(self, path: str, mode: int, id: bytes) -> Iterator[tuple[str, bytes]]:
        if stat.S_ISREG(mode):
            yield path, id
        for name, *entry in self._object(id).iteritems() if stat.S_ISDIR(mode) else ():
            if name not in (b".", b"..") and b"/" not in name:
                yield from self._files(os.path.join(path, os.fsdecode(name)), *entry)

    @cached_property
    def _all(self) -> tuple[list[CommitTree], list[CommitTree], list[int]]:
        """What HEAD was by the reflog, the commits of other branches, and the times of all."""
        moves = [CommitTree(move.time, move.new) for move in self.moves[::-1] if move.new]
        moves = [move for move in moves if ObjectID(move.id.encode()) in self._repo.object_store]
        tips = [
            id for id in self._repo.get_refs().values() if id in self._repo and isinstance(self._object(id), Commit)
        ]
        others = self._behind(tips, exclude=[self._repo.head()]) if self.own else []
        return moves, others, sorted(one.time for one in (*moves, *self.own, *others))

    def _up_to(self, time: int) -> Around:
        moves, others, own = ([one for one in some if one.time <= time] for some in (*self._all[:2], self.own))
        ids = {one.id for one in (*moves, *own)}
        following = [one for one in self.own if one.id not in ids][-1:]
        return Around([*moves, *own][:_SEARCHED], bool(moves), others[:_SEARCHED], following)

    def _behind(self, tips: list[Any], exclude: list[Any] | None = None) -> list[CommitTree]:
        walker = self._repo.get_walker(tips, exclude=exclude, max_entries=_MAX_COMMITS, order="topo")
        return [CommitTree(entry.commit.commit_time, entry.commit.id.decode()) for entry in walker]
