"""An entry may bring back a change that stood before: it undoes an undo, or approves what was taken back.

What was written during that first time is older than the entry, and depends on it all the same.
"""

from __future__ import annotations

from contextlib import suppress
from itertools import dropwhile, islice

from evoundo.guard.harness import OpenHarness
from evoundo.guard.later_data import LaterWrites, accepted_since, writes_from
from evoundo.live import Scan
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.errors import EvoUndoError
from evoundo.store import Store

_ONE_COMMIT = 3  # entries: a take-back, and its held and its rejected part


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
