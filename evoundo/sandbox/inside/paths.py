"""Finds the real path that a system call means, and moves and removes trees."""

from __future__ import annotations

import errno
import os
import stat
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container

    from .seccomp import Notice

    FileEnd = tuple[int, bytes]  # a file's size, and its last bytes

_AT_FDCWD, _END_BYTES = -100, 1024
# Names that mean something else to each process.
_OWN = {
    "/proc/self/": "",
    "/proc/thread-self/": "",
    "/dev/fd/": "fd/",
    "/dev/stdin/": "fd/0/",
    "/dev/stdout/": "fd/1/",
    "/dev/stderr/": "fd/2/",
}


class ResolvedPath:
    """What a path in a system call leads to."""

    is_the_kernels = False  # only the kernel can answer a call on it rightly, so the helper must not act for the caller

    def __init__(self, spelled: str, follow: bool) -> None:
        self.spelled = spelled
        self.path, self.exists = _real(spelled, follow)

    def is_nameless(self) -> bool:
        """A pipe, a socket, or an open file that has been removed."""
        is_removed = self.exists and self.path.endswith(" (deleted)") and not os.path.lexists(self.path)
        return is_removed or not self.path.startswith("/")


def named(notice: Notice, folder: int | None, name: int | None) -> tuple[str, bool]:
    """The path in these arguments as the helper must spell it, and whether it is just a descriptor."""
    text = notice.string(name) if name is not None and notice.arguments[name] else ""
    if folder is None or notice.integer(folder) == _AT_FDCWD or text.startswith("/"):
        return as_seen_by(notice.pid, text), False
    return f"{notice.descriptor(folder)}/{text}".removesuffix("/"), not text


def as_seen_by(pid: int, path: str) -> str:
    if not path.startswith("/"):
        return f"/proc/{pid}/cwd/{path}"
    if path.startswith(("/dev/", "/proc/")):
        for prefix, inside in _OWN.items():
            if f"{path}/".startswith(prefix):
                return f"/proc/{pid}/{inside}{path[len(prefix) :]}".rstrip("/")
    return path


def _real(path: str, follow: bool) -> tuple[str, bool]:
    """The path without links, and whether something stands there. `follow` is about its last name only."""
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW * (not follow))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        folder, name = os.path.split(path.rstrip("/"))
        path = os.path.normpath(os.path.join(_real(folder, True)[0], name))
        return os.path.realpath(path) if follow and os.path.islink(path) else path, False
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}"), True
    finally:
        os.close(descriptor)


def is_below(path: str, tops: Container[str]) -> bool:
    """Whether it is one of these, or inside one."""
    while path and path not in tops:
        path = path.rpartition("/")[0]
    return bool(path)


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def stamp_of(status: os.stat_result | None) -> tuple[int, ...] | None:
    """Changes with each write to the inode itself. A folder's does not change with what it holds."""
    if status is None:
        return None
    written = () if stat.S_ISDIR(status.st_mode) else (status.st_ino, status.st_size, status.st_mtime_ns)
    return status.st_mode, status.st_uid, status.st_gid, *written


def end_of(path: str, size: int | None = None) -> FileEnd:
    """Where the file ends, or ended at this size. If that end is still there later, the file has only grown."""
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        size = file.seek(0, os.SEEK_END) if size is None else size
        return size, file.read(size - file.seek(max(size - _END_BYTES, 0)))
    return 0, b""


def rename(source: str, target: str) -> None:
    """Works across mounts too, and on a folder that overlayfs has in a lower layer."""
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        if _is_folder(target) != _is_folder(source) and os.path.lexists(target):
            raise OSError(errno.EISDIR if _is_folder(target) else errno.ENOTDIR, target) from None
        if _is_folder(target) and os.listdir(target):
            raise OSError(errno.ENOTEMPTY, target) from None
        interim = os.path.join(os.path.dirname(target), f".moving-{os.urandom(6).hex()}")
        try:
            copy(source, interim)
            os.rename(interim, target)
        except OSError:
            remove(interim)
            raise
        remove(source)


def remove(path: str) -> None:
    """Removes whatever stands there, also a folder that its owner may not enter."""
    pending, folders = [path], []
    while pending:
        with suppress(FileNotFoundError, NotADirectoryError):
            if not stat.S_ISDIR(mode := os.lstat(path := pending.pop()).st_mode):
                os.unlink(path)
                continue
            if mode & 0o700 != 0o700:
                os.chmod(path, 0o700)
            pending += [f"{path}/{name}" for name in os.listdir(path)]
            folders.append(path)
    for folder in reversed(folders):
        os.rmdir(folder)


def unescaped(field: bytes) -> str:
    """A field of the table of mounts."""
    return os.fsdecode(field.decode("unicode_escape").encode("latin-1") if b"\\" in field else field)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def copy(source: str, target: str) -> None:
    status = os.lstat(source)
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), target)
    elif stat.S_ISDIR(status.st_mode):
        os.mkdir(target, 0o700)
        for name in os.listdir(source):
            copy(f"{source}/{name}", f"{target}/{name}")
    elif stat.S_ISREG(status.st_mode):
        try:
            os.link(source, target)  # keeps the inode, so that an open descriptor goes on writing to it
            return
        except OSError:
            with open(source, "rb") as old, open(target, "xb") as new:
                while os.sendfile(new.fileno(), old.fileno(), None, 1 << 30):
                    pass
    else:
        os.mknod(target, status.st_mode)
    with suppress(OSError):  # only root can, and only root needs to
        os.lchown(target, status.st_uid, status.st_gid)
    if not stat.S_ISLNK(status.st_mode):
        os.chmod(target, stat.S_IMODE(status.st_mode))
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
