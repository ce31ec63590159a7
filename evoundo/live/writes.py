"""What a commit has to do at each path: swap an inode, set a mode, or edit rows."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from evoundo.live import reading
from evoundo.live.intent import Intent
from evoundo.live.places import SPARE, Moved, place_of
from evoundo.live.scan import Scan
from evoundo.live.swap import Swap
from evoundo.live.walk import is_sidecar
from evoundo.model.content import Content
from evoundo.model.scope import SIDECARS, STORE
from evoundo.model.state import Database, File, Folder, Inode, parents
from evoundo.store.objects import Writer
from evoundo.store.records import kind_of, marker_of, mode_of, record_of, with_mode

Excerpt = Callable[[Content, Content], tuple[Content, Content]]


def marker(inode: Inode | None) -> str | None:
    """The record that a snapshot has of this inode."""
    return marker_of(record_of(replace(inode, content=None) if isinstance(inode, Database) else inode))


def only_mode(before: str | None, after: str | None) -> bool:
    return bool(before and after and after[0] != "l" and with_mode(before, mode_of(after)) == after)


class Writes:
    """Collects what is to be done at each path."""

    def __init__(self, scan: Scan, writer: Writer, excerpt: Excerpt) -> None:
        self._scan, self._writer, self._excerpt = scan, writer, excerpt
        self._swaps: dict[str, tuple[str | None, str | None]] = {}
        self._modes: dict[str, tuple[int | None, int | None]] = {}
        self._databases: list[tuple[str, tuple[str, int], tuple[str, int]]] = []
        self.inodes: dict[str, Inode] = {}

    def tracked(self, path: str, before: Inode | None, after: Inode | None) -> None:
        if isinstance(before, Database) and isinstance(after, Database):
            self._rows(path, before, after)
            self._write(path, marker(before), after)
        elif isinstance(before, Database):
            self._check_rows(path, before)
            self._write(path, self._look(path), after)
        else:
            self._write(path, record_of(before), after)
        if isinstance(before, Database) != isinstance(after, Database):
            # SQLite would apply a stale log to whichever database stands there next.
            for sidecar in (path + suffix for suffix in SIDECARS):
                if sidecar not in self._swaps and kind_of(found := self._look(sidecar)) == "f":
                    self._write(sidecar, found, None)

    def untracked(self, path: str, after: Inode | None, judged: Scan) -> None:
        """The store has no earlier version of these to merge with, so a write since `judged` wins."""
        if path.partition("/")[0] == STORE or path in self._swaps:
            return
        with suppress(Moved), place_of(self._scan.root, path) as place:
            seen = place.stat()
            if seen and reading.is_database(*place, seen):
                if isinstance(after, Database):
                    if before := judged.images.get(path):
                        self.tracked(path, before, after)
                    return
                if seen.st_ctime_ns <= judged.time:
                    self.tracked(path, self._scan.read_database(path), after)
                return
            if seen and stat.S_ISDIR(seen.st_mode):
                for name in () if isinstance(after, Folder) else os.listdir(self._scan.root / path):
                    self.untracked(f"{path}/{name}", None, judged)
            elif is_sidecar(*place) or (seen and seen.st_ctime_ns > judged.time):
                return
        for folder in parents(path) if after else ():
            if folder in self._swaps and self._swaps[folder][1] is None:
                del self._swaps[folder]
            elif folder not in self._swaps and self._look(folder) is None:
                self._write(folder, None, Folder())
        if (found := self._look(path)) != "x":
            self._write(path, found, after)

    def intent(self, head: str) -> Intent:
        """What goes comes first, from the leaves up; then what comes, from the top down."""
        going = sorted((path for path, (_, after) in self._swaps.items() if after is None), reverse=True)
        token = SPARE + os.urandom(4).hex()
        swaps = []
        for number, path in enumerate([*going, *sorted(self._swaps.keys() - set(going))]):
            # The nearest folder that stays is on the same file system, since a mount point cannot be swapped.
            home = next((f"{above}/" for above in parents(path) if above not in self._swaps), "")
            swaps.append(Swap(path, *self._swaps[path], f"{home}{token}-{number}"))
        return Intent(head, swaps, [(path, *self._modes[path]) for path in sorted(self._modes)], self._databases)

    def _write(self, path: str, before: str | None, after: Inode | None) -> None:
        wanted = marker(after) if kind_of(before) == "s" else record_of(_as_file(after))
        if before == wanted:
            return
        if before and wanted and only_mode(before, wanted):
            if path not in self._scan.unread and path in self._scan.state and not self._scan.unchanged(path):
                raise Moved(f"{path} was edited")
            self._modes[path] = mode_of(before), mode_of(wanted)
            return
        self._swaps[path] = before, wanted
        if after is not None:
            self.inodes[path] = after
        old, new = (mode_of(record) if record and record[0] == "d" else None for record in (before, wanted))
        if old is not None or new is not None:
            self._modes[path] = old, new

    def _rows(self, path: str, before: Database, after: Database) -> None:
        if after.content is not None and before.content != after.content:
            whole = before.content or self._scan.read_database(path).content
            assert whole is not None
            old, new = ((self._writer.add_content(side), side.size) for side in self._excerpt(whole, after.content))
            self._databases.append((path, old, new))

    def _check_rows(self, path: str, before: Database) -> None:
        from evoundo.resources.sqlite.driver import image
        from evoundo.resources.sqlite.merge import same

        if self._look(path) is None or not (before.content and same(before.content, image(self._scan.root / path))):
            raise Moved(f"{path} was written to")

    def _look(self, path: str) -> str | None:
        with suppress(Moved), place_of(self._scan.root, path) as place:
            return place.look()
        return None


def _as_file(inode: Inode | None) -> Inode | None:
    """A database that comes or goes whole is swapped like any file."""
    return File(inode.content, inode.mode) if isinstance(inode, Database) and inode.content else inode
