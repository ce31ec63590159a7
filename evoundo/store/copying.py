"""Copies objects from one store to another. Each is checked against its id on the way, so damage does not spread."""

from __future__ import annotations

from collections.abc import Iterator

from evoundo.model.errors import MachineError
from evoundo.store.disk import CHUNK
from evoundo.store.objects import Objects, Writer
from evoundo.store.records import blobs_in
from evoundo.store.store import Store


def copy_news(source: Store, target: Store) -> None:
    """What the source's HEAD needs beyond what the target's does. The cost follows the change."""
    with target.objects.writing() as writer:
        for id in _new_ids(source, target):
            if not writer.has(id):
                _copy(id, source.objects, writer)


def copy_all(source: Store, target: Store) -> None:
    """All that the source's HEAD needs, also where the target's copy is damaged.

    Content that neither can read is passed over, or one damaged version of a file would end all copying.
    """
    snapshot = source.snapshot()
    commits = list(source.commits(snapshot))
    blobs = blobs_in([*snapshot.records.values(), *snapshot.listing.records.values()])
    blobs = blobs.union([snapshot.tree], *([commit.git.tree, *commit.delta.blobs()] for commit in commits))
    with target.objects.writing() as writer:
        for id in (*blobs, *(commit.id for commit in commits), snapshot.listing_id, source.head()):
            try:
                if not writer.has(id):
                    _copy(id, source.objects, writer)
            except MachineError:
                if id not in blobs:
                    raise


def mend(damaged: Store, sound: Store) -> None:
    """It keeps its own HEAD if that can be read afterwards, since it may know more than the other."""
    head = sound.head()
    if not damaged.problems():
        return
    damaged.lay_out(afresh=True)
    copy_all(sound, damaged)
    try:
        Store(damaged.folder).snapshot()
    except MachineError:
        damaged.move_head(head)
    # A dataset's copy has no hash by which to tell, so it is taken from the side that is sound otherwise.
    for name in (names := damaged.snapshot().copies.values()):
        if sound.copies.file(name).exists():
            damaged.copies.file(name).unlink(missing_ok=True)
    damaged.copies.fetch(sound.copies, names)


def _new_ids(source: Store, target: Store) -> Iterator[str]:
    new = source.snapshot()
    old = target.snapshot(like=new)
    yield from blobs_in(record for path, record in new.edits.items() if record != old.edits.get(path))
    if new.listing_id != old.listing_id:
        yield from blobs_in(new.listing.records.values()) - blobs_in(old.listing.records.values())
        yield new.listing_id
    if new.tree != old.tree:
        yield new.tree
    # The target has no more entries than the source, so it reaches the commit that they share no later.
    theirs, shared = (commit.id for commit in target.commits(old)), set()
    for commit in source.commits(new):
        shared.add(next(theirs, None))
        if commit.id in shared:
            break
        yield from (*commit.delta.blobs(), commit.git.tree, commit.id)
    yield source.head()


def _copy(id: str, source: Objects, writer: Writer) -> None:
    kind, size, chunks = source.stream(id)
    if size <= CHUNK:
        writer.add(b"".join(chunks), kind)
    else:
        writer.add_stream(size, chunks, kind)
