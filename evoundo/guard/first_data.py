"""Data that depends on an entry, and is not newer than it.

An entry may bring back a change that stood before, as when it undoes an undo. And an outside edit or an agent's run may
hold both a change and the first data that was written under it.
"""

from __future__ import annotations

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import dropwhile, islice

from evoundo.guard.harness import OpenHarness
from evoundo.guard.later_data import LaterWrites, accepted_since, writes_from
from evoundo.live import Scan
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.errors import EvoUndoError
from evoundo.model.policy import Policy
from evoundo.model.state import File, State
from evoundo.store import Store

_ONE_COMMIT = 3  # entries: a take-back, and its held and its rejected part
_WORD = re.compile(rb'\b[A-Za-z\x80-\xff]{3,}\b(?!":)')  # a key of JSON is none


def first_files(entry: Entry, change: Change, now: State, policy: Policy) -> list[str]:
    """The files that the agent started to fill within the entry, since the rest of it sent the agent there.

    An accepted run can be undone whole as long as nothing was added to them.
    """
    before, after = change.before, change.after
    new = [p for p in change.paths if p not in before and isinstance(after.get(p), File) and not address.is_code(p)]
    is_use = entry.kind == "outside" or (entry.session and any(now.get(path) != after[path] for path in new))
    if is_use and new and any(path in before for path in change.file_paths):
        with suppress(Exception):  # the undo takes back the whole entry then
            return _redirected_to(new, change, policy)
    return []


def _redirected_to(new: list[str], change: Change, policy: Policy) -> list[str]:
    from evoundo.probes.faults import MEMORY_NAME
    from evoundo.stranding import Moments, stranded
    from evoundo.stranding.code import Programs

    before, after, files = change.before, change.after, list[str]()
    without, undone = after.edit(dict.fromkeys(new)), before.edit({path: after[path] for path in new})
    for one in stranded(Moments(before, without, after, undone, policy)):
        paths, home = one.files or [address.split(one.address)[0]], address.split(one.home or "")[0]
        old = [path for path in before if home and (address.within(path, home) or fnmatchcase(path, home))]
        if not (one.is_sure and set(paths) <= set(new) and all(path in after for path in old)):
            continue
        earlier, words = (
            {word for path in some for word in _WORD.findall(state.read(path) or b"")}
            for state, some in ((before, old), (after, paths))
        )
        if 2 * len(earlier & words) > len(earlier):  # the old records were copied there
            continue
        if MEMORY_NAME.search(f"{one.address} {home} {one.cause}") or any(
            fnmatchcase(paths[0], glob) for glob in Programs(after, after).written()
        ):
            files += paths
    return files


def writes_since_it_first_stood(harness: OpenHarness, scan: Scan, entry: Entry, change: Change) -> LaterWrites | None:
    """None if `change`, the entry's, did not stand before, or if the journal no longer has that time."""
    store = harness.store
    with suppress(EvoUndoError):
        if not (undo := _reversed_by(store, entry)):
            return None
        first = _oldest(store, undo.undoes)
        while (earlier := _reversed_by(store, first)) and not undo.is_take_back:
            undo, first = earlier, _oldest(store, earlier.undoes)
        if undo.is_take_back:
            return writes_from(harness, scan, change, first.id)
        # An undo that carried data elsewhere has its own record of that data, which must not be carried twice.
        if set(change.paths) <= set((original := store.load(first.id).change).paths):
            return LaterWrites(harness, scan, original, accepted_since(store, scan.snapshot, first.id))
    return None


def _reversed_by(store: Store, entry: Entry) -> Entry | None:
    """The undo whose work the entry reverses."""
    if entry.undoes:
        undo = store.entry(entry.undoes[0])
        return undo if len(entry.undoes) == 1 and undo.undoes else None
    if not entry.resolves:
        return None
    beside = islice(dropwhile(lambda one: one.id != entry.resolves, store.entries()), _ONE_COMMIT)
    return next((one for one in beside if one.is_take_back and one.undoes and entry.resolves in one.message), None)


def _oldest(store: Store, ids: tuple[str, ...]) -> Entry:
    return list(islice((entry for entry in store.entries() if entry.id in ids), len(ids)))[-1]
