"""Takes content out of the journal, and then off the disk."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evoundo.model.entry import Entry
from evoundo.model.errors import MachineError
from evoundo.model.text import plural
from evoundo.store import disk
from evoundo.store.journal import Delta, write_entry
from evoundo.store.pack import PackDraft
from evoundo.store.records import blobs_in
from evoundo.store.store import Store


def erase(store: Store, remains: Mapping[str, Entry]) -> None:
    """Under the lock: puts each of `remains` in the place of the entry with its id, with no content, and sweeps."""
    snapshot, parent = store.snapshot(), None
    with store.objects.writing() as writer:
        for commit in reversed(list(store.commits(snapshot))):
            if remnant := remains.get(commit.entry.id):
                parent = write_entry(writer, parent, replace(remnant, erased=True), Delta())
            else:
                parent = (
                    commit.id
                    if parent == commit.git.parent
                    else write_entry(writer, parent, commit.entry, commit.delta, commit.sightings)
                )
        head = replace(snapshot, journal=parent).write(writer, whole=True)
    disk.replace_file(store.folder / disk.SWEEPING, b"")  # if this process dies, the next command ends the sweep
    store.move_head(head)
    sweep(store)


def sweep(store: Store) -> None:
    """Removes every object that HEAD does not need, and packs the small ones that it does."""
    try:
        _sweep(store)
    except Exception:
        # The caller reports it. To try again at every command would make a full disk block them all.
        os.unlink(store.folder / disk.SWEEPING)
        raise
    os.unlink(store.folder / disk.SWEEPING)


def size_of(store: Store) -> int:
    """The bytes that the objects take on the disk."""
    return sum(path.stat().st_blocks * 512 for path in store.objects.folder.glob("*/*"))


def _sweep(store: Store) -> None:
    objects, snapshot = store.objects, store.snapshot()
    needed = {store.head(), snapshot.tree, snapshot.listing_id}
    needed |= blobs_in([*snapshot.records.values(), *snapshot.listing.records.values()])
    for commit in store.commits(snapshot):
        needed |= {commit.id, commit.git.tree, *commit.delta.blobs()}
    loose = objects.loose()
    _remove([path for id, path in loose.items() if id not in needed])
    small = {id for id in needed.intersection(loose) if _is_small(loose[id])}
    packed = needed.intersection(id for pack in objects.packs().values() for id in pack.ids())
    repacked, large = set(), set()
    with PackDraft(store.folder) as draft, objects.writing() as writer:
        for id in sorted(small | packed):
            with suppress(MachineError):
                kind, size, chunks = objects.stream(id)
                if size > disk.CHUNK:  # git packs these too
                    large.add(writer.add_stream(size, chunks, kind))
                else:
                    draft.add(id, kind, b"".join(chunks))
                    repacked.add(id)
        # A damaged pack may be all that is left of these, and could yet be mended.
        if lost := len(needed - repacked - large - loose.keys()):
            raise disk.damaged(f"{plural(lost, 'object')} cannot be read, so erased content may remain in its packs")
        index = draft.finish()
    _remove([loose[id] for id in repacked.intersection(loose)])
    # Indexes first: a pack without one counts for nothing.
    _remove(sorted(path for path in index.parent.iterdir() if path.stem != index.stem))


def _remove(paths: list[Path]) -> None:
    for path in paths:
        os.unlink(path)
    for folder in {path.parent for path in paths}:
        disk.sync_folder(folder)


def _is_small(loose: Path) -> bool:
    return loose.stat().st_size <= 16 << 10
