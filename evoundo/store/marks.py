"""Small files in a store, by which its mirror is kept in step and a partial removal is noticed."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from evoundo.store import disk

_OBJECT_FOLDERS = "object-folders"  # how many there were. The guard never removes one, but `rm -r` does.
_ERASURE = "erasure-"  # an empty file, which gets a new name at each erasure: that needs no room


def note_object_folders(store: Path, *, even_fewer: bool = False) -> None:
    with suppress(OSError):
        count = b"%d" % len(os.listdir(store / "objects"))
        if count != disk.read_file(store / _OBJECT_FOLDERS) and (even_fewer or not has_lost_object_folders(store)):
            disk.replace_file(store / _OBJECT_FOLDERS, count, durable=False)


def has_lost_object_folders(store: Path) -> bool:
    with suppress(OSError, ValueError):
        return len(os.listdir(store / "objects")) < int((store / _OBJECT_FOLDERS).read_bytes())
    return False


def last_erasure(store: Path) -> str:
    return next((name.removeprefix(_ERASURE) for name in os.listdir(store) if name.startswith(_ERASURE)), "")


def owe_erasure(store: Path, *, gives_up: bool) -> None:
    """Before content is erased. Each mirror then owes the same erasure, however long it is away."""
    if last := last_erasure(store):  # without the file, no mirror counts as having made the last one
        note_erasure(store, "" if gives_up else f"{last_giving_up(last)}.{os.urandom(4).hex()}")


def last_giving_up(erasure: str) -> str:
    """The name of the last erasure, up to this one, that gave up entries."""
    return erasure.partition(".")[0]


def note_erasure(store: Path, name: str = "") -> str:
    old, name = last_erasure(store), name or os.urandom(6).hex()
    if old:
        os.rename(store / (_ERASURE + old), store / (_ERASURE + name))
    else:
        disk.replace_file(store / (_ERASURE + name), b"")
    return name
