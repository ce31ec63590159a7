"""Makes an inode under a temporary name, ready to take the place of another, and removes what is left over."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from evoundo.live import reading
from evoundo.live.places import Place
from evoundo.model.state import Folder, Link, Writable
from evoundo.store.disk import write_all
from evoundo.store.objects import chunks_of


def make(temporary: Place, inode: Writable, like: tuple[Place, os.stat_result] | None, *, sync: bool) -> None:
    """The new inode gets the owner of the one that it replaces, or else of its folder."""
    if isinstance(inode, Link):
        os.symlink(inode.target, temporary.name, dir_fd=temporary.folder)
        _own(temporary, like)
    elif isinstance(inode, Folder):
        os.mkdir(temporary.name, 0o700, dir_fd=temporary.folder)
        _own(temporary, like)
    else:
        fd = os.open(temporary.name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=temporary.folder)
        try:
            _own(temporary, like)
            if like and stat.S_ISREG(like[1].st_mode):
                _copy_attributes(*like, fd)
            fill(fd, chunks_of(inode.content), inode.mode, sync=sync)
        finally:
            os.close(fd)


def fill(fd: int, chunks: Iterable[bytes], mode: int, *, sync: bool) -> None:
    for chunk in chunks:
        write_all(fd, chunk)
    os.fchmod(fd, mode)
    if sync:
        os.fsync(fd)


def _own(temporary: Place, like: tuple[Place, os.stat_result] | None) -> None:
    if like is None and os.geteuid() != 0:
        return
    owner = like[1] if like else os.fstat(temporary.folder)
    for user in (owner.st_uid, -1):  # only root may give a file away; others can still keep its group
        with suppress(OSError):
            os.chown(temporary.name, user, owner.st_gid, dir_fd=temporary.folder, follow_symlinks=False)
            return


def _copy_attributes(live: Place, seen: os.stat_result, fd: int) -> None:
    """Access lists and labels, as far as this user may set them."""
    if not hasattr(os, "listxattr"):
        return
    with suppress(OSError), reading.opened(*live, seen) as old:
        for name in os.listxattr(old):
            with suppress(OSError):
                os.setxattr(fd, name, os.getxattr(old, name))


def remove(temporary: Place) -> None:
    if (seen := temporary.stat()) and stat.S_ISDIR(seen.st_mode):
        import shutil

        shutil.rmtree(temporary.name, dir_fd=temporary.folder, ignore_errors=True)
    elif seen:
        os.unlink(temporary.name, dir_fd=temporary.folder)
