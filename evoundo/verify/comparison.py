"""Compares two states."""

from __future__ import annotations

from collections.abc import Iterator

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.mismatch import Mismatch
from evoundo.model.state import Database, File, Folder, Inode, Link, State, parents
from evoundo.model.text import plural
from evoundo.resources.files.oracle.documents import document
from evoundo.resources.files.oracle.encoding import text_of
from evoundo.resources.files.oracle.text import text_mismatches
from evoundo.resources.files.oracle.values import document_mismatches


def mismatches(expected: State, actual: State, *, exact: bool = False) -> Iterator[Mismatch]:
    """Nothing if the states are equivalent. With `exact`, files must have the same bytes."""
    whole: set[str] = set()
    for path in expected.differing(actual):
        if whole.isdisjoint(parents(path)):
            wanted, found = expected.get(path), actual.get(path)
            if type(wanted) is not type(found):
                whole.add(path)
            yield from inode_mismatches(path, wanted, found, exact=exact)


def inode_mismatches(
    path: str, expected: Inode | None, actual: Inode | None, *, exact: bool = False
) -> Iterator[Mismatch]:
    if expected is None or actual is None or isinstance(expected, Link) or type(actual) is not type(expected):
        if expected != actual:
            yield Mismatch(address.join(path), _described(expected), _described(actual))
        return
    assert not isinstance(actual, Link)
    if expected.mode != actual.mode:
        yield Mismatch(address.join(path), f"mode {expected.mode:o}", f"mode {actual.mode:o}")
    match expected, actual:
        case File(wanted), File(found) if wanted != found:
            yield from _file_mismatches(path, expected, actual, exact)
        case Database(Content() as wanted), Database(Content() as found) if wanted != found:
            from evoundo.resources.sqlite.oracle import comparison as database

            yield from database.mismatches(path, wanted, found)


def _file_mismatches(path: str, expected: Inode, actual: Inode, exact: bool) -> Iterator[Mismatch]:
    wanted, found = text_of(expected), text_of(actual)
    if not (wanted and found):
        yield Mismatch(address.join(path), _described(expected), f"{_described(actual)}, with other bytes")
        return
    saved = [side.codec + " with a BOM" * bool(side.mark) for side in (wanted, found)]
    # Any reader of these formats takes plain UTF-8, which is how a program saves them.
    by_value = not exact and saved[1] in (saved[0], "utf-8")
    if by_value and (one := document(path, wanted.text)) and (other := document(path, found.text)):
        yield from document_mismatches(path, one, other)
    elif saved[0] != saved[1]:
        yield Mismatch(address.join(path), saved[0], saved[1])
    else:
        yield from text_mismatches(path, wanted.text, found.text, exact=exact)


def _described(inode: Inode | None) -> str | None:
    match inode:
        case File(content):
            return f"a file of {plural(content.size, 'byte')}"
        case Link(target):
            return f"a link to {target}"
        case Folder() | Database():
            return f"a {type(inode).__name__.lower()}"
    return None
