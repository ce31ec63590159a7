"""Finds a repository and its HEAD. Every scan does so, so plain files are read without dulwich, slow to import."""

from __future__ import annotations

import os
import re
import stat
from contextlib import suppress
from typing import NamedTuple

CONFLICT = re.compile(rb"^<{7} ", re.MULTILINE)  # the first of the markers that git writes into a file
_ID = "[0-9a-f]{40}(?:[0-9a-f]{24})?"
_SHARED = re.compile(r"(objects|refs|logs/refs|packed-refs|config|hooks|info|lfs|rr-cache|shallow)\b")
_IN_TABLES = "refs/heads/.invalid"  # what the file HEAD says where the refs are in the reftable format
_LOG_LINE = re.compile(rf"^({_ID}) ({_ID}) [^\t\n]* (\d{{1,20}}) [+-]\d{{4}}(?:\t(.*))?$".encode(), re.MULTILINE)


class RefMove(NamedTuple):
    """One move of a ref. Here and everywhere in this package, the id of no commit is empty."""

    old: str
    new: str
    time: int
    message: str


class Repository(NamedTuple):
    """As one of its worktrees sees it."""

    folder: str  # with this worktree's HEAD and index
    common: str  # with the objects and refs, which all worktrees share

    def branch(self) -> str | None:
        """The full name of the branch that is checked out."""
        return branch_in(read(f"{self.folder}/HEAD"))

    def head(self) -> str:
        return self.ref(self.branch() or "HEAD")

    def ref(self, name: str) -> str:
        if os.path.isdir(f"{self.common}/reftable"):
            return self._ref_in_tables(name)
        if loose := read(self.path(name)):
            return id_in(loose)
        start, found, _ = read(f"{self.common}/packed-refs").partition(os.fsencode(f" {name}\n"))
        return id_in(start.rpartition(b"\n")[2]) if found else ""

    def _ref_in_tables(self, name: str) -> str:
        from dulwich.refs import Ref
        from dulwich.reftable import ReftableRefsContainer

        with suppress(Exception):  # dulwich has no one error for bad input
            asked = Ref(b"HEAD" if name == _IN_TABLES else os.fsencode(name))
            return id_in(ReftableRefsContainer(self.folder).follow(asked)[1] or b"")
        return ""

    def has(self, name: str) -> bool:
        return os.path.lexists(self.path(name))

    def path(self, name: str) -> str:
        return f"{self.common if _SHARED.match(name) else self.folder}/{name}"


def repository_in(folder: str) -> Repository | None:
    """The repository whose HEAD is in this folder."""
    shared = os.fsdecode(read(f"{folder}/commondir")).strip("\r\n")
    common = os.path.normpath(os.path.join(folder, shared))
    return Repository(folder, common) if os.path.isdir(f"{common}/objects") and read(f"{folder}/HEAD") else None


def repository_at(top: str) -> Repository | None:
    """In a worktree or a submodule, `.git` is a file that names the folder."""
    named = os.fsdecode(read(f"{top}/.git")).removeprefix("gitdir: ").strip("\r\n")
    return repository_in(os.path.normpath(os.path.join(top, named or ".git")))


def repository_around(folder: str | os.PathLike[str]) -> tuple[str, Repository] | None:
    """The nearest repository, and the path from its top to the folder: empty, or with a final slash."""
    top = folder = os.path.realpath(folder)
    while not (os.path.lexists(f"{top}/.git") and (found := repository_at(top))):
        if top == (top := os.path.dirname(top)):
            return None
    return f"{folder}/".removeprefix(top).lstrip("/"), found


def read(path: str) -> bytes:
    """Empty for what is no readable file. A pipe in its place must not make the guard hang."""
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            return file.read() if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else b""
    except (OSError, ValueError):
        return b""


def changed_at(path: str) -> int:
    try:
        return os.lstat(path).st_ctime_ns
    except (OSError, ValueError):
        return 0


def id_in(data: bytes) -> str:
    text = data.decode("latin-1").strip()
    return text if re.fullmatch(_ID, text) and text.strip("0") else ""


def branch_in(head: bytes) -> str | None:
    return os.fsdecode(head[5:]).strip() if head.startswith(b"ref: refs/") else None


def log_lines(data: bytes) -> list[RefMove]:
    """Oldest first, without those that do not parse."""
    return [
        RefMove(id_in(old), id_in(new), int(time), message.decode(errors="replace"))
        for old, new, time, message in _LOG_LINE.findall(data)
    ]
