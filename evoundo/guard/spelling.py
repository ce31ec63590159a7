"""Paths as the file system spells them. On macOS and Windows, `soul.md` opens `SOUL.md`.

A hook runs this for every call, so it imports nothing slow.
"""

from __future__ import annotations

import os
from contextlib import suppress


def real_path(path: str) -> str:
    """Like `os.path.realpath`, and each name that exists is spelled as its folder lists it."""
    return stored_path("/", os.path.realpath(path)[1:])


def stored_path(folder: str, path: str) -> str:
    """The absolute path of `path` below `folder`, with each name that exists spelled as its folder lists it."""
    for name in filter(None, path.split("/")):
        folder = os.path.join(folder, _stored_name(folder, name))
    return folder


def ignores_case(folder: str, names: tuple[str, ...]) -> bool:
    """Told by some names that the folder is known to hold."""
    spellings = (spelling for name in names for spelling in (name.upper(), name.title()))
    return any(_stored_name(folder, spelling) != spelling for spelling in spellings)


def _stored_name(folder: str, name: str) -> str:
    # A folder may be large, so it is listed only if it may take one name for another.
    doubtful = not name.isascii() or (name != name.swapcase() and os.path.lexists(f"{folder}/{name.swapcase()}"))
    with suppress(OSError):
        if doubtful and os.path.lexists(f"{folder}/{name}") and name not in (names := os.listdir(folder)):
            from evoundo.model.address import normal_name

            wanted = normal_name(name, ignore_case=True)
            return next((other for other in names if normal_name(other, ignore_case=True) == wanted), name)
    return name
