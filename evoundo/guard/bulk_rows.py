"""An entry with very many changed rows lists only their table. A busy database makes such entries all day."""

from __future__ import annotations

from evoundo import planner
from evoundo.guard import journal
from evoundo.model import address
from evoundo.model.entry import Entry
from evoundo.model.state import State
from evoundo.store import Store
from evoundo.store.journal import JournalCommit
from evoundo.store.records import inodes_of


def lists_only_above(entry: Entry, place: str) -> bool:
    """Whether all that it says of the place is that something around it, in the same file, was modified."""
    near = (e for e in entry.effects if any(address.overlap(own, place) for own in filter(None, (e.address, e.source))))
    return all(e.change == "modified" and "#" in e.address and not address.within(e.address, place) for e in near)


def has_changed(store: Store, commit: JournalCommit, place: str) -> bool:
    """As `journal.touches`, but it looks into the excerpts where the effects are too coarse."""
    if not journal.touches(commit.entry, place):
        return False
    path = address.split(place)[0]
    sides = commit.delta.before.get(path), commit.delta.after.get(path)
    if not (commit.delta.edits_rows_of(path) and lists_only_above(commit.entry, place)):
        return True
    before, after = (planner.value_at(State().edit(inodes_of({path: side}, store.objects)), place) for side in sides)
    return before != after
