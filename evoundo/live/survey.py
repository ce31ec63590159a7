"""How the attachments stand before a scan: which are new, which lead elsewhere now, and which are away."""

from __future__ import annotations

import os
import stat
import time
from dataclasses import replace
from pathlib import Path

from evoundo.live.places import TEMPORARY
from evoundo.model.attachments import Attached, Attachments
from evoundo.model.errors import InputError
from evoundo.model.policy import POLICY_FILE
from evoundo.store.sightings import Sighting, attachments_of, changed_meaning
from evoundo.store.snapshot import Snapshot


class Survey:
    def __init__(self, root: Path, attachments: Attachments, old: Snapshot) -> None:
        self.away: dict[str, str] = {}  # for the top of each that cannot be reached, the reason
        self.sightings = tuple(self._sight(one, old) for one in attachments)
        then, now = old.attachments, attachments_of(self.sightings)
        tops = set(changed_meaning([one.top for one in (*then, *now)], then, now))
        for top in tops:
            if top in old.records and not then.holding(top) and os.path.lexists(root / top):
                raise InputError(
                    f"{POLICY_FILE} attaches something as {top}, but the harness has a {top} of its own.",
                    "Give the attachment another name.",
                )
        # `old` without those whose place has changed. They count as unread, so what is found there is no news.
        self.known = old
        if tops:
            gone = dict.fromkeys(changed_meaning(old.records, then, now))
            self.known = replace(old.edited(gone), unreadable=(*old.unreadable, *tops))

    def _sight(self, one: Attached, old: Snapshot) -> Sighting:
        same = (last for last in old.sightings if last.attached.name == one.name)
        last = next((last for last in same if not one.path or one.continues(last.attached)), Sighting(one))
        if reason := why_away(one, last, old):
            self.away[one.top] = reason
            return last
        own, folder = _numbers(one.real), _numbers(os.path.dirname(one.real))
        return Sighting(one, own, folder, last.since if own == last.own else time.time_ns())


def why_away(one: Attached, last: Sighting, snapshot: Snapshot) -> str:
    """Empty if it can be read, or was deleted, or never was there."""
    if not one.path:
        return "its path names a variable that is not set"
    try:
        seen = os.lstat(one.real)
        if not stat.S_ISDIR(seen.st_mode) or os.listdir(one.real) or _numbers(one.real) == last.own:
            return ""
    except (FileNotFoundError, NotADirectoryError):
        seen = None
    except OSError as error:
        return f"{one.path} cannot be read ({error.strerror})"
    if not (last.own and _had_content(one, snapshot)):
        return ""
    # It is missing, or another folder that is empty. An old one is a mount point, which was hidden until now.
    folder, was_mounted = os.path.dirname(one.real), not last.attached.is_file and last.own[0] != last.folder[0]
    if _numbers(folder) != last.folder or was_mounted or (seen and seen.st_ctime_ns < last.since):
        return f"{one.path} is not mounted, or its folder is gone"
    names = (name for name in _listed(folder) if not name.startswith(TEMPORARY))
    renamed = next((name for name in names if _numbers(f"{folder}/{name}") == last.own), None)
    return f"{one.path} was renamed to {renamed}" if renamed else ""


def _had_content(one: Attached, snapshot: Snapshot) -> bool:
    record, inside = snapshot.records.get(one.top), f"{one.top}/"
    return record is not None and (record[0] != "d" or any(path.startswith(inside) for path in snapshot.records))


def _numbers(path: str) -> tuple[int, ...]:
    try:
        seen = os.lstat(path)
    except OSError:
        return ()
    return seen.st_dev, seen.st_ino


def _listed(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
