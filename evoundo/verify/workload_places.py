"""The places where workloads wrote, from which a supplied undo may take later writes back.

Such a place is an address, or a folder with a `/` at its end, which stands for the files that are made in it later.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.state import Dataset, Folder, State
from evoundo.verify.comparison import inode_mismatches


def places_written(start: State, end: State) -> Iterator[str]:
    for path in start.differing(end):
        old, new = start.get(path), end.get(path)
        if not (old and new):
            yield address.join(path.rpartition("/")[0]) + "/"
        for mismatch in inode_mismatches(path, old, new):
            place = address.split(mismatch.address)[1]
            if isinstance(new, Dataset):
                place = place.partition("/")[0]
            elif mismatch.expected is None or mismatch.actual is None:
                place = place.rpartition("/")[0]
            # The next write will go to another row, key or item, so the place is what holds them.
            yield address.join(path, re.split(r"/\d+(?:/|$)", place)[0])


def is_workload_place(place: str, change: Change, workload_places: Iterable[str]) -> bool:
    """Whether this address is in such a place or, if it is a whole file or folder, holds one."""
    path = address.split(place)[0]
    later_file = path not in change.before and path not in change.after
    return any(
        later_file and ("/" not in path if known == "/" else place.startswith(known))
        if known.endswith("/")
        else address.overlap(place, known)
        for known in workload_places
    )


def written_elsewhere(change: Change, workload_places: Iterable[str], start: State, end: State) -> list[str]:
    """The paths that an undo wrote outside the effect's files and the workloads' places."""
    own = set(change.paths)
    return [
        path
        for path in start.differing(end)
        if path not in own
        and not (path not in start and isinstance(end.get(path), Folder))
        and not is_workload_place(address.join(path), change, workload_places)
    ]
