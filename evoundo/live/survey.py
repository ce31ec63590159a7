"""How the attachments stand before a scan: which are new, which lead elsewhere now, and which are away."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evoundo.live.places import TEMPORARY, Moved, place_of
from evoundo.live.reading import dataset_at
from evoundo.model.attachments import Attached, Attachments
from evoundo.model.state import parents
from evoundo.store.records import is_dataset
from evoundo.store.sightings import Sighting, attachments_of, changed_meaning
from evoundo.store.snapshot import Snapshot


class Survey:
    def __init__(self, attachments: Attachments, old: Snapshot, time: int) -> None:
        """`time` is by the file system's clock."""
        self.away: dict[str, str] = {}  # for the top of each that cannot be reached, the reason
        self.relinked: list[str] = []  # a note on each whose path is the same, but leads to something else
        self.sightings = tuple(self._sight(one, old, time) for one in attachments.found)
        then, now = old.attachments, attachments_of(self.sightings)
        # `old` without those whose place has changed. They count as unread, so what is found there is no news.
        self.known, self.is_as_before = old, then == now
        # A server with another `only` gets a new copy, so that what came into view or left it is no news either.
        recut = [one.top for one in now.servers if (last := then.server_at(one.top)) and last.only != one.only]
        if tops := {*changed_meaning([one.top for one in (*then.found, *now.found)], then, now), *recut}:
            gone = dict.fromkeys([*changed_meaning(old.records, then, now), *recut])
            self.known = replace(old.edited(gone), unreadable=(*old.unreadable, *tops))

    def _sight(self, one: Attached, old: Snapshot, time: int) -> Sighting:
        last = next((last for last in old.sightings if last.attached.name == one.name), Sighting(one))
        if one.variable:  # whether it is away shows when it is read
            return Sighting(one) if one.real or not last.attached.variable else last
        former = last.attached.former
        if one.path and one.real != last.attached.real:
            if _was_moved(one, last, old):
                former = tuple(dict.fromkeys((*former, last.attached.real)))
            else:
                if one.path == last.attached.path:
                    self.relinked.append(f"{one.top} leads to {one.real} now, and no longer to {last.attached.real}")
                former = ()
            last = Sighting(replace(one, former=former))
        if reason := why_away(one, last, old):
            self.away[one.top] = reason
            return last
        own = _numbers(one.real)
        return Sighting(replace(one, former=former), own, last.since if own == last.own else time, _link_at(one.path))


def why_away(one: Attached, last: Sighting, snapshot: Snapshot) -> str:
    """Empty if it can be read, or was deleted, or never was there."""
    if not one.path:
        return "its path names a variable that is not set"
    try:
        nearest, seen = _nearest(one.real)
        is_there = nearest == one.real
        if not last.own or (is_there and ((seen.st_dev, seen.st_ino) == last.own or not stat.S_ISDIR(seen.st_mode))):
            return ""
        names = os.listdir(nearest) if is_there else []
    except OSError as error:
        return f"{one.path} cannot be read ({error.strerror})"
    if not _contents(one.top, snapshot) or any(f"{one.top}/{name}" in snapshot.records for name in names):
        return ""
    # A deletion changes the folder that is left. One that has not changed was hidden under a mount until now.
    if seen.st_dev != last.own[0] or seen.st_ctime_ns < last.since:
        return f"{one.path} is not mounted"
    renamed = None if names else _renamed(one, os.path.dirname(nearest) if is_there else nearest, last, snapshot)
    return f"{one.path} was moved to {renamed}" if renamed else ""


def _was_moved(one: Attached, last: Sighting, snapshot: Snapshot) -> bool:
    """Whether the attachment is the same, though in another place, as when a dotfile manager has taken it over."""
    if one.real == last.link and os.path.isfile(one.real):
        return True  # a program that saves by renaming has put the file in place of its link
    has_left = not os.path.lexists(last.attached.real) or os.path.realpath(last.attached.real) == one.real
    return has_left and _holds_most(one.real, one.top, snapshot, is_same_inode=False)


def _renamed(one: Attached, folder: str, last: Sighting, snapshot: Snapshot) -> str | None:
    """Where it is, if it or a folder on its way has another name in `folder` now. Inodes are used again at once."""
    rest = os.path.relpath(one.real, folder).split("/")[1:]
    with suppress(OSError):
        for name in (name for name in os.listdir(folder) if not name.startswith(TEMPORARY)):
            path = os.path.join(folder, name, *rest)
            if _numbers(path) == last.own and _holds_most(path, one.top, snapshot, is_same_inode=True):
                return path
    return None


def _holds_most(real: str, top: str, snapshot: Snapshot, *, is_same_inode: bool) -> bool:
    """Whether more than half of what the attachment held stands unchanged at this full path.

    The store has no content of a dataset, so its being there counts only beside the inode.
    """
    contents, found = _contents(top, snapshot), 0
    for path, record in contents.items():
        with suppress(OSError, Moved), place_of(Path(), real + path.removeprefix(top)) as place:
            if is_dataset(record):
                found += bool(is_same_inode and (seen := place.stat()) and dataset_at(*place, seen))
            else:
                found += place.look() == record
    return 2 * found > len(contents)


def _contents(top: str, snapshot: Snapshot) -> dict[str, str]:
    inside = ((path, record) for path, record in snapshot.records.items() if path.partition("/")[0] == top)
    return {path: record for path, record in inside if record[0] != "d"}


def _nearest(path: str) -> tuple[str, os.stat_result]:
    """The path itself, or the first folder above it that exists."""
    for each in (path, *filter(None, parents(path))):
        with suppress(FileNotFoundError, NotADirectoryError):
            return each, os.lstat(each)
    return "/", os.lstat("/")


def _link_at(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name) if os.path.islink(path) else ""


def _numbers(path: str) -> tuple[int, ...]:
    try:
        seen = os.lstat(path)
    except OSError:
        return ()
    return seen.st_dev, seen.st_ino
