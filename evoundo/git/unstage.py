"""Keeps an edit that was taken back out of the next commit."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Literal

from dulwich.file import FileLocked, GitFile

from evoundo.git.arrivals import as_version, version_of
from evoundo.git.index import entries_of, index_entries, index_of
from evoundo.git.objects import GitUnreadable, objects_of
from evoundo.git.position import position_of
from evoundo.git.repository import Repository, read, repository_around
from evoundo.model.state import Inode


def unstage(file: str, refused: Inode | None) -> Literal["committed", "staged"] | None:
    """If git has staged `refused` for this file, puts HEAD's version in its place. Says where git still holds it."""
    if not (found := repository_around(os.path.dirname(file))):
        return None
    path, repository = os.fsencode(found[0] + os.path.basename(file)), found[1]
    data, position = read(repository.path("index")), position_of(repository)
    if (entries := entries_of(data)) is None or len(staged := entries.get(path, [])) > 1:
        return None
    with suppress(GitUnreadable), objects_of(repository) as objects:
        entry = (staged[0].mode, staged[0].sha) if staged else None
        if version_of(objects, entry) != as_version(refused):
            return None
        if entry == (committed := objects.entry(position.head, path)):
            parents = objects.parents(position.head) if position.head else [""]
            return "committed" if all(objects.entry(one, path) != entry for one in parents or [""]) else None
        # In the middle of a merge, HEAD's version would drop the other side's work.
        new = index_of(entries | {path: index_entries(path, committed)}, data)
        return None if not position.is_unfinished and _replace_index(repository, data, new) else "staged"
    return None


def _replace_index(repository: Repository, old: bytes, new: bytes) -> bool:
    """Under git's own lock."""
    with suppress(FileLocked, OSError), GitFile(repository.path("index"), "wb") as stream:
        now = read(repository.path("index"))
        stream.write(new if now == old else now)
        return now == old
    return False
