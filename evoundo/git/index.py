"""Git's index: what is staged."""

from __future__ import annotations

import re
from io import BytesIO

from dulwich.index import FLAG_STAGEMASK, FLAG_STAGESHIFT, SerializedIndexEntry, read_index, write_index
from dulwich.object_format import SHA1, SHA256, ObjectFormat
from dulwich.objects import ObjectID

Entries = dict[bytes, list[SerializedIndexEntry]]  # a path in conflict has several


def entries_of(data: bytes) -> Entries | None:
    """None if this is no index, or a split or sparse one, which does not list every file."""
    entries: Entries = {}
    stream = BytesIO(data)
    try:
        for entry in read_index(stream, _format_of(data)) if data else ():
            entries.setdefault(entry.name, []).append(entry)
    except Exception:  # dulwich has no one error for bad input
        return None
    return None if re.search(rb"(link|sdir)\0\0", stream.read()) else entries


def staged(entries: list[SerializedIndexEntry] | None) -> list[tuple[int, bytes, int]]:
    """The mode, id and stage of each entry at a path: all but the times of its file."""
    return [(entry.mode, entry.sha, entry.flags & FLAG_STAGEMASK) for entry in entries or ()]


def index_entries(path: bytes, entry: tuple[int, ObjectID] | None, stage: int = 0) -> list[SerializedIndexEntry]:
    """Stages what a tree has. Git fills in the file's times when it next looks."""
    return (
        [SerializedIndexEntry(path, 0, 0, 0, 0, entry[0], 0, 0, 0, entry[1], stage << FLAG_STAGESHIFT, 0)]
        if entry
        else []
    )


def stages_the_same(one: bytes, other: bytes) -> bool:
    ours, theirs = entries_of(one), entries_of(other)
    if ours is None or theirs is None:
        return False
    return all(staged(ours.get(name)) == staged(theirs.get(name)) for name in ours.keys() | theirs.keys())


def index_of(entries: Entries, like: bytes) -> bytes:
    stream, form = BytesIO(), _format_of(like)
    write_index(stream, [entry for name in sorted(entries) for entry in entries[name]], object_format=form)
    return stream.getvalue() + form.hash_object(stream.getvalue())


def _format_of(data: bytes) -> ObjectFormat:
    return SHA256 if data[-32:] == SHA256.hash_object(data[:-32]) else SHA1
