"""What `forget` and `doctor` do to the copies of datasets. Both run under the lock, after a scan."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from evoundo.live.pacing import read_readings, write_readings
from evoundo.live.scan import Scan
from evoundo.model.state import parents
from evoundo.store import Store
from evoundo.store.copies import Copies, resource_of


def compact(store: Store, paths: Iterable[str]) -> None:
    """Rids these copies of what their free space holds. It stays out for as long as the dataset is not written to."""
    snapshot, readings = store.snapshot(), read_readings(store.folder)
    names = dict(snapshot.copies)
    for path in (path for path in paths if path in names and store.copies.has(names[path])):
        resource = resource_of(old := names[path])
        with store.copies.draft() as update:
            if resource.driver.compact(store.copies.file(old), update):
                names[path] = store.copies.add_update(resource, update, old)
                if (last := readings.get(path)) and last.copy == old:
                    readings[path] = replace(last, copy=names[path], checksum=None)
    if names != snapshot.copies:
        with store.objects.writing() as writer:
            head = replace(snapshot, copies=names).write(writer)
        store.move_head(head)
        store.settle_copies(keep_updates=True)
        write_readings(store.folder, readings)


def drop_damaged(store: Store, scan: Scan) -> list[str]:
    """Reads each copy through, in the mirror too, and says which were damaged. The next scan replaces those."""
    found = []
    for path, name in scan.snapshot.copies.items():
        # Where the dataset cannot be read now, a damaged copy is better than none.
        stays = path in scan.unread_rows or not set(scan.unreadable).isdisjoint([path, *parents(path)])
        holders: list[tuple[str, Copies]] = [("store", store.copies), *(("mirror", m) for m in store.copies.mirrors)]
        for holder, copies in holders:
            if reason := copies.damage(name, scan.readings[path].checksum):
                end = "It is kept until there is a better one" if stays else "It has been replaced"
                found.append(f"The {holder}'s copy of {path} was damaged: {reason.rstrip('.')}. {end}.")
                if not stays:
                    copies.file(name).unlink()
    return found
