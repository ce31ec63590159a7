"""Keeps an edit that was taken back out of the next commit."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Literal

from dulwich.file import FileLocked, GitFile
from dulwich.index import SerializedIndexEntry, Stage, index_entry_from_stat

from evoundo.git.arrivals import as_version, has_conflict_markers, version_of
from evoundo.git.index import entries_of, index_entries, index_of
from evoundo.git.objects import GitUnreadable, objects_of
from evoundo.git.position import position_of
from evoundo.git.repository import Repository, read, repository_around
from evoundo.model.state import File, Inode


def unstage(file: str, refused: Inode | None, restored: Inode | None) -> Literal["committed", "staged"] | None:
    """If git has staged `refused` for this file, stages what was there before. Says where git still holds it."""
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
        # In the middle of a merge, HEAD's version would drop the other side's work.
        source = repository.ref("AUTO_MERGE") if position.is_unfinished else position.head
        is_committed = not position.is_unfinished and entry == objects.entry(position.head, path)
        if is_committed:
            parents = (objects.parents(position.head) if position.head else []) or [""]
            if any(objects.entry(one, path) == entry for one in parents):
                return None
            source = parents[0]
        earlier = objects.entry(source, path)
        new = index_entries(path, earlier)
        if position.merging and has_conflict_markers(as_version(restored)):
            sides = enumerate(objects.merge_of(position.head, position.merging), 1)
            new = [one for stage, side in sides for one in index_entries(path, objects.entry(side, path), stage)]
        elif version_of(objects, earlier) == as_version(restored):
            new = [_up_to_date(one, file, restored) for one in new]
        elif is_committed or position.is_unfinished:
            return "committed" if is_committed else "staged"
        is_done = _replace_index(repository, data, index_of(entries | {path: new}, data))
        return "committed" if is_committed else None if is_done else "staged"
    return None


def _up_to_date(entry: SerializedIndexEntry, file: str, restored: Inode | None) -> SerializedIndexEntry:
    """With the file's times, without which `merge --abort` takes it for edited."""
    with suppress(OSError):
        seen = os.lstat(file)
        if isinstance(restored, File) and read(file) == restored.content.read():
            return index_entry_from_stat(seen, entry.sha, entry.mode).serialize(entry.name, Stage.NORMAL)
    return entry


def _replace_index(repository: Repository, old: bytes, new: bytes) -> bool:
    """Under git's own lock."""
    with suppress(FileLocked, OSError), GitFile(repository.path("index"), "wb") as stream:
        now = read(repository.path("index"))
        stream.write(new if now == old else now)
        return now == old
    return False
