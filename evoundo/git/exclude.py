"""Keeps the guard's files out of commits, through `info/exclude`, which is itself never committed."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from evoundo.git.repository import Repository, read, repository_around
from evoundo.model.scope import STORE

_HEADING = b"# EvoUndo's files, which belong to this machine. `git add -f` commits one all the same.\n"


def keep_out_of_git(path: Path) -> bool:
    """Hides a file from `git add -A`, `stash -u` and `clean`. Returns whether git tracks it, and so still sees it."""
    if not (found := _located(path)):
        _ignore_in_advance(path)
        return False
    repository, name = found
    pattern = _pattern(name)
    old = read(file := f"{repository.common}/info/exclude")
    if pattern not in old.splitlines() and not os.path.islink(os.path.dirname(file)):
        start = b"\n" * (old[-1:] not in (b"", b"\n")) + _HEADING * (_HEADING not in old)
        with suppress(OSError):  # a repository that may not be written takes no commit either
            os.makedirs(os.path.dirname(file), exist_ok=True)
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
            with open(os.open(file, flags, 0o666), "wb") as stream:
                stream.write(start + pattern + b"\n")
    return _is_in_index(repository, name)


def is_tracked(path: Path) -> bool:
    return bool((found := _located(path)) and _is_in_index(*found))


def _ignore_in_advance(path: Path) -> None:
    """For a project that gets its repository later. The top of a harness is left to its owner's own .gitignore."""
    if not (path.parent / STORE).exists():
        with suppress(OSError), (path.parent / ".gitignore").open("xb") as stream:
            stream.write(_HEADING + b"/.gitignore\n" + _pattern(os.fsencode(path.name)) + b"\n")


def _pattern(name: bytes) -> bytes:
    return b"/" + re.sub(rb"([\\*?\[ ])", rb"\\\1", name).replace(b"\n", b"?")


def _located(path: Path) -> tuple[Repository, bytes] | None:
    found = repository_around(path.parent)
    return (found[1], os.fsencode(found[0] + path.name)) if found else None


def _is_in_index(repository: Repository, name: bytes) -> bool:
    data = read(f"{repository.folder}/index")
    if data[4:8] != b"\0\0\0\4" and name not in data:  # only version 4 shortens its names
        return False
    from evoundo.git.index import entries_of

    entries = entries_of(data)
    return name in data if entries is None else name in entries
