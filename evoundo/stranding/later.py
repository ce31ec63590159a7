"""Finds the records that were written after a change, and that its undo leaves standing."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.ignored_places import keys_of
from evoundo.model.policy import Policy
from evoundo.model.scope import Scope
from evoundo.model.state import File, Image, State
from evoundo.planner.bundles import vector_store_of, vector_stores
from evoundo.planner.moves import moved
from evoundo.planner.tracking import Tracker
from evoundo.stranding.records import Collection, Layout, StoredRecord, collections_in


@dataclass(frozen=True)
class Moments:
    """The harness around one change. A dataset that is not an image is passed over."""

    before: State
    after: State
    now: State
    undone: State  # as the undo would leave it. Where the merge conflicts, later work is kept.
    policy: Policy | None = None  # it may say which settings decide where the agent writes

    @cached_property
    def written(self) -> list[str]:
        """The files and datasets that differ since the change, and may hold data.

        A later write to a vector store that the change itself wrote is the merge's conflict.
        """
        own = vector_stores(Change(self.before, self.after))
        return [
            path
            for path in self.after.differing(self.now)
            if isinstance(self.now.get(path), File | Image)
            if not address.is_code(path)
            if not (root := address.bundle_of(path, self.now)) or (vector_store_of(path, self.now) and root not in own)
        ]

    @cached_property
    def files_before(self) -> dict[str, list[str]]:
        """By folder."""
        folders = defaultdict(list)
        for path, inode in self.before.items():
            if isinstance(inode, File):
                folders[path.rpartition("/")[0]].append(path)
        return folders

    def is_ignored(self, path: str, place: str) -> bool:
        return bool(place) and self._scope.ignored_in(path).covers(keys_of(place))

    @cached_property
    def _scope(self) -> Scope:
        return Scope(self.policy.harness if self.policy else None)

    @cached_property
    def moves(self) -> dict[str, str]:
        """The files and folders that the undo takes elsewhere, with all that was written to them."""
        return Tracker(Change(self.now, self.undone)).moves


@dataclass(frozen=True, slots=True)
class LaterData:
    """One file, list, map, section or table that has gained records."""

    path: str  # after the undo
    place: str
    layout: Layout
    later: Sequence[StoredRecord]
    earlier: Sequence[StoredRecord]  # what it held before the change
    as_changed: Sequence[StoredRecord]  # and just after it
    path_now: str
    is_in_an_old_place: bool  # the file, or for a new file its folder, was there before the change

    @property
    def address(self) -> str:
        return address.join(self.path, self.place)


def later_data(moments: Moments) -> list[LaterData]:
    return [data for path in moments.written for data in later_data_in(moments, path)]


def later_data_in(moments: Moments, path_now: str) -> Iterator[LaterData]:
    """Left out are records that the undo itself converts: to another place of the file, other keys or an encoding."""
    path = path_now if path_now in moments.undone else moved(path_now, moments.moves)
    if is_recoded(moments.now.read(path_now), moments.undone.read(path)):
        return
    after, now = (collections_in(path_now, state.get(path_now)) for state in (moments.after, moments.now))
    before, undone = (
        known if state.get(path) == like.get(path_now) and path == path_now else collections_in(path, state.get(path))
        for state, like, known in ((moments.before, moments.after, after), (moments.undone, moments.now, now))
    )
    is_old = path in moments.before or path.rpartition("/")[0] in moments.before
    for place, collection in now.items():
        if moments.is_ignored(path_now, place):
            continue
        gained = _without(collection.records, _records(after, place))
        if later := _as_left(gained, _records(undone, place), collection.layout):
            earlier, as_changed = _records(before, place), _records(after, place)
            yield LaterData(path, place, collection.layout, later, earlier, as_changed, path_now, is_old)


def is_recoded(now: bytes | None, undone: bytes | None) -> bool:
    return bool(now and undone) and json.detect_encoding(now or b"") != json.detect_encoding(undone or b"")


def _records(collections: dict[str, Collection], place: str) -> list[StoredRecord]:
    return collections[place].records if place in collections else []


def _without(records: Sequence[StoredRecord], others: Sequence[StoredRecord]) -> list[StoredRecord]:
    return list((Counter(records) - Counter(others)).elements())


def _as_left(gained: list[StoredRecord], standing: list[StoredRecord], layout: Layout) -> list[StoredRecord]:
    if layout != "rows":
        return list((Counter(gained) & Counter(standing)).elements())
    # A row may lose a column that the change added. One that gets another has been converted.
    rows = {row.key: row for row in standing}
    pairs = [(row, rows[row.key]) for row in gained if row.key in rows]
    return [left for _, left in pairs] if pairs and _columns(pairs[0][1]) <= _columns(pairs[0][0]) else []


def _columns(row: StoredRecord) -> set[str]:
    cells = row.value
    return set(cells) if isinstance(cells, dict) else set()
