"""Takes content out of the journal, and then off the disk."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from evoundo.model.entry import Entry
from evoundo.model.errors import MachineError, NoRoom, is_no_room
from evoundo.model.text import plural
from evoundo.store import disk
from evoundo.store.journal import Delta, write_entry
from evoundo.store.pack import PackDraft
from evoundo.store.records import blobs_in
from evoundo.store.store import Store


class StillPacked(NoRoom):
    """The journal no longer has the content, but there is no room to take it out of the packs."""


def erase(store: Store, remains: Mapping[str, Entry], mirrors: Sequence[Store] = ()) -> None:
    """Under the lock: puts each of `remains` in the place of the entry with its id, with no content, and sweeps.

    That takes room before it gives any. So on a full disk things go first, from the `mirrors` there too: whatever
    nothing needs, and if that is too little, the content that is to be erased.
    """
    if not _fits(partial(_rewrite, store, remains)):
        disk.release_reserve(store.folder)
        for given_up in (), remains:
            for one in (*_on_its_disk(store, mirrors), store):
                _remove_unneeded(one, _needed(one, given_up))
            if _fits(partial(_rewrite, store, remains, packed=True)):
                break
        else:
            if remains:
                raise NoRoom(
                    "The disk is so full that the journal cannot be written anew. Some of the entries that were to be "
                    "erased may have lost their content already.",
                    "Delete a few megabytes of something else on that disk, and run the same command again.",
                )
            return
    sweep(store)


def _rewrite(store: Store, remains: Mapping[str, Entry], *, packed: bool = False) -> None:
    snapshot, parent = store.snapshot(), None
    with store.objects.writing(packed=packed) as writer:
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
    needed = _needed(store)
    _remove_unneeded(store, needed)
    objects = store.objects
    small = {id for id, path in objects.loose().items() if _is_small(path)}
    if _fits(partial(_repack, store, list(objects.packs()), small, needed)):
        return
    # One pack at a time, so that each makes room for the next.
    disk.release_reserve(store.folder)
    packs = objects.packs()
    mixed = [index for index, pack in packs.items() if not needed.issuperset(pack.ids())]
    mixed += {path.with_suffix(".idx") for path in objects.folder.glob("pack/*.pack")} - packs.keys()
    sizes = {index: index.with_suffix(".pack").stat().st_size for index in mixed}
    mixed.sort(key=sizes.__getitem__)
    for _ in range(2):
        mixed = [index for index in mixed if not _fits(partial(_repack, store, [index], set(), needed))]
    if mixed:
        raise StillPacked(
            f"There is no room to repack {store.folder}, so erased content remains in {plural(len(mixed), 'pack')}.",
            f"Free {sizes[mixed[0]] / 1e6 + 0.1:,.1f} MB on that disk, and run `evoundo gc`.",
        )


def _needed(store: Store, given_up: Collection[str] = ()) -> set[str]:
    """The objects that HEAD needs. With entries that are `given_up`, only those that the rest need in order to work."""
    snapshot = store.snapshot()
    needed = {store.head(), snapshot.tree, snapshot.listing_id} | blobs_in(snapshot.records.values())
    needed |= set() if given_up else blobs_in(snapshot.listing.records.values())
    for commit in store.commits(snapshot):
        needed |= {commit.id, commit.git.tree, *(() if commit.entry.id in given_up else commit.delta.blobs())}
    return needed


def _remove_unneeded(store: Store, needed: set[str]) -> None:
    """As far as that takes no room."""
    objects = store.objects
    _remove([path for id, path in objects.loose().items() if id not in needed])
    idle = [index for index, pack in objects.packs().items() if needed.isdisjoint(pack.ids())]
    _remove([path for index in idle for path in (index, index.with_suffix(".pack"))])
    objects.packs()  # closes them, which is what frees their room


def _repack(store: Store, indexes: list[Path], small: set[str], needed: set[str]) -> None:
    """Replaces these packs and these loose objects with one pack of what is needed of them."""
    objects = store.objects
    loose, ids = objects.loose(), {index.stem: set(pack.ids()) for index, pack in objects.packs().items()}
    packed = needed.intersection(id for index in indexes for id in ids.pop(index.stem, ()))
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
        if lost := len(needed - repacked - large - loose.keys() - set().union(*ids.values())):
            raise disk.damaged(f"{plural(lost, 'object')} cannot be read, so erased content may remain in its packs")
        index = draft.finish()
    _remove([loose[id] for id in repacked.intersection(loose)])
    # Indexes first: a pack without one counts for nothing.
    _remove(sorted(path for path in index.parent.iterdir() if path.stem not in {index.stem, *ids}))
    objects.packs()


def _fits(write: Callable[[], None]) -> bool:
    try:
        write()
    except OSError as error:
        if not is_no_room(error):
            raise
        return False
    return True


def _on_its_disk(store: Store, mirrors: Sequence[Store]) -> Iterator[Store]:
    for mirror in mirrors:
        with suppress(OSError, MachineError):  # it is away or damaged
            if mirror.folder.stat().st_dev == store.folder.stat().st_dev and _needed(mirror):
                yield mirror


def _remove(paths: list[Path]) -> None:
    for path in paths:
        os.unlink(path)
    for folder in {path.parent for path in paths}:
        disk.sync_folder(folder)


def _is_small(loose: Path) -> bool:
    return loose.stat().st_size <= 16 << 10
