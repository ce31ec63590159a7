"""The `≈` of the laws: compares two states, each path by the oracle of its resource."""

from __future__ import annotations

from collections.abc import Iterator

from evoundo.model import address
from evoundo.model.mismatch import Mismatch
from evoundo.model.state import File, Folder, Inode, Link, State, content_of, parents
from evoundo.model.text import plural
from evoundo.resources.table import DATASETS, RESOURCES


def mismatches(expected: State, actual: State, *, exact: bool = False) -> Iterator[Mismatch]:
    """Nothing if the states are equivalent. With `exact`, files must have the same bytes."""
    whole: set[str] = set()
    for path in expected.differing(actual):
        if whole.isdisjoint(parents(path)):
            wanted, found = expected.get(path), actual.get(path)
            if not (wanted and found and wanted.kind == found.kind):
                whole.add(path)
            yield from inode_mismatches(path, wanted, found, exact=exact)


def inode_mismatches(
    path: str, expected: Inode | None, actual: Inode | None, *, exact: bool = False
) -> Iterator[Mismatch]:
    if expected is None or actual is None or isinstance(expected, Link) or actual.kind != expected.kind:
        if expected != actual:
            yield Mismatch(address.join(path), _described(expected), _described(actual))
        return
    assert not isinstance(actual, Link)
    if expected.mode != actual.mode:
        yield Mismatch(address.join(path), f"mode {expected.mode:o}", f"mode {actual.mode:o}")
    if (wanted := content_of(expected)) and (found := content_of(actual)) and wanted != found:
        yield from RESOURCES[expected.kind].oracle.mismatches(path, wanted, found, exact=exact)


def _described(inode: Inode | None) -> str | None:
    match inode:
        case File(content):
            return f"a file of {plural(content.size, 'byte')}"
        case Link(target):
            return f"a link to {target}"
        case Folder():
            return "a folder"
    return f"a {DATASETS[inode.kind].noun}" if inode else None
