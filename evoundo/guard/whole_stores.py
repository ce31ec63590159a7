"""What an undo needs to take a vector store back whole. Of Chroma's database the journal has only the changed rows."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from evoundo import planner
from evoundo.guard import journal
from evoundo.guard.later_data import accepted_since
from evoundo.guard.rewind import rewind
from evoundo.live import Moved, Scan
from evoundo.live.places import has_writer
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.errors import MachineError
from evoundo.model.state import Dataset, Excerpt, Image, Inode, Unread
from evoundo.model.vector_files import chroma_database
from evoundo.resources.table import DATASETS
from evoundo.store import Store


def restart_notes(change: Change) -> list[str]:
    return [
        f"Restart any program that has the {kind.noun} {root} open: it may write what it remembers over this."
        for root, kind in planner.vector_stores(change).items()
    ]


def check_closed(change: Change, scan: Scan) -> None:
    """Chroma keeps its index in memory, and would save that over the one which comes back."""
    for root in planner.vector_stores(change):
        with suppress(Moved), scan.place_of(chroma_database(root)) as place:
            if has_writer(place):
                raise MachineError(
                    f"A running program has the Chroma store {root} open, and would leave it half old and half new.",
                    "Nothing was changed. Stop that program, or close its client, and try again.",
                )


def databases_of(change: Change) -> dict[str, str]:
    """That of each store which the change touches, by its root, if the change does not have all of it."""
    paths = {root: chroma_database(root) for root in planner.vector_stores(change)}
    sides = change.before, change.after
    return {root: path for root, path in paths.items() if all(isinstance(s.get(path), Excerpt | Unread) for s in sides)}


def with_whole_databases(change: Change, entries: Sequence[Entry], store: Store, scan: Scan) -> Change:
    """`change` is the sum of `entries`. A database that the journal cannot work out exactly is left as it is."""
    for root, path in databases_of(change).items():
        ids = {entry.id for entry in entries if journal.touches(entry, address.join(root))}
        own = [entry.id for entry in store.entries() if entry.id in ids] if len(ids) > 1 else [*ids]
        old, new = change.before[path], change.after[path]
        if not (own and (after := _image_at(own[0], root, store, scan, inclusive=False))):
            continue
        before: Inode | None
        if isinstance(old, Excerpt) and isinstance(new, Excerpt):
            merge = DATASETS[after.kind].merger.merge
            content, obstacles = merge(path, new.content, old.content, after.content, "raise", forward=False)
            before = None if obstacles else replace(after, content=content, mode=old.mode)
        else:
            before = _image_at(own[-1], root, store, scan, inclusive=True)
        if before:
            change = Change(change.before.edit({path: before}), change.after.edit({path: after}))
    return change


def _image_at(id: str, root: str, store: Store, scan: Scan, *, inclusive: bool) -> Image | None:
    """Just after that entry or, if `inclusive`, just before it."""
    path, commits = chroma_database(root), accepted_since(store, scan.snapshot, id, inclusive=inclusive)
    past, doubts = rewind(store, scan, commits, {path})
    if path not in past and isinstance(scan.state.get(path), Dataset):
        past[path] = scan.read_image(path)
    return image if isinstance(image := past.get(path), Image) and not doubts else None
