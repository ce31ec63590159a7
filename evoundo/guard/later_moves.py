"""Gives the planner the journal's entries since a change, and looks for a removed file where the journal does not."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice
from posixpath import basename, join

from evoundo.guard import journal
from evoundo.live import Scan
from evoundo.model.content import Content
from evoundo.model.scope import is_noise
from evoundo.model.state import File
from evoundo.planner.later_history import FileVersion, LaterEntry
from evoundo.planner.likeness import Text
from evoundo.planner.tracking import identity_of
from evoundo.store import Store
from evoundo.store.journal import JournalCommit
from evoundo.store.records import inodes_of

_MOST_FILES = 100_000
_LARGEST = 1 << 20


def later_entry(store: Store, commit: JournalCommit) -> LaterEntry:
    entry = commit.entry
    moves = journal.moves(entry) if entry.erased else None
    written = inodes_of(commit.delta.after, store.objects)
    return LaterEntry(entry.id, written, cache(lambda: store.load(entry.id).change), moves)


class IgnoredFiles:
    """To the journal, a move into an ignored folder looks like a deletion."""

    def __init__(self, scan: Scan) -> None:
        self._scan = scan

    def copies_of(self, last: FileVersion) -> list[str]:
        """Those that have this file's bytes, or its name and most of its text."""
        if not (isinstance(last.inode, File) and identity_of(last.inode)):
            return []
        found, name, old = [], basename(last.path), last.inode.content
        for path, size in self._sizes.items():
            if size == old.size or (size <= _LARGEST and basename(path) == name):
                with suppress(OSError):
                    new = Content(self._scan.real_path(path).read_bytes())
                    found += [path] * (new == old or Text.of(last.inode).became(Text.of(File(new))))
        return sorted(found)

    @cached_property
    def _sizes(self) -> dict[str, int]:
        return dict(islice(self._walk(), _MOST_FILES))

    def _walk(self) -> Iterator[tuple[str, int]]:
        """Folders near the top come first."""
        scan = self._scan
        folders = ["", *(one.top for one in scan.snapshot.attachments)]
        for folder in folders:
            with suppress(OSError), os.scandir(scan.real_path(folder)) as listing:
                for one in listing:
                    path = join(folder, one.name)
                    if is_noise(path) or scan.scope.reserved(path) or one.name in ("node_modules", ".git"):
                        continue
                    if one.is_dir(follow_symlinks=False):
                        folders.append(path)
                    elif path not in scan.state and one.is_file(follow_symlinks=False):
                        yield path, one.stat(follow_symlinks=False).st_size
