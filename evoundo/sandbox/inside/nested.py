"""For a process in a sandbox of the command's own, such as bubblewrap's, where paths, ports and pids mean other things.

That sandbox can only narrow this one: the kernel keeps the read-only mounts read-only in it. So what is left to do is
to find the path here that a call there means, and never to do for the process what its own sandbox forbids.
"""

from __future__ import annotations

import errno
import os

from .paths import ResolvedPath, as_seen_by, status_of, unescaped

_MOST_LINKS = 40
_IN_MEMORY = ("tmpfs", "ramfs", "devpts", "mqueue")


def has_own(pid: int, namespace: str) -> bool:
    return os.readlink(f"/proc/{pid}/ns/{namespace}") != os.readlink(f"/proc/self/ns/{namespace}")


class NestedPath(ResolvedPath):
    """On a file system that only its own sandbox has, and which ends with that, it is nameless."""

    def __init__(self, pid: int, spelled: str, follow: bool) -> None:
        self.spelled = spelled
        found, missing = _walk(pid, spelled, follow)
        descriptor = os.open(found, os.O_PATH | os.O_NOFOLLOW * (not (follow or missing)))
        try:
            path = _path_here(pid, descriptor)
            self.path, self.exists = os.path.normpath(os.path.join(path, *missing)), not missing
            self.is_the_kernels = self.is_nameless() or bool(os.fstatvfs(descriptor).f_flag & os.ST_RDONLY)
        finally:
            os.close(descriptor)


def _walk(pid: int, spelled: str, follow: bool) -> tuple[str, list[str]]:
    """The deepest thing on the way that exists, under a name that the helper can open, and the names that follow."""
    found, names = _start(pid, spelled)
    links = 0
    while names:
        if status_of(path := f"{found}/{names[0]}") is None:
            break
        del names[0]
        if not (os.path.islink(path) and (names or follow)):
            found = path
        elif (links := links + 1) > _MOST_LINKS:
            raise OSError(errno.ELOOP, spelled)
        elif (target := os.readlink(path)).startswith("/"):
            found, first = _start(pid, as_seen_by(pid, target))
            names[:0] = first
        else:
            names[:0] = filter(None, target.split("/"))
    return found, names


def _start(pid: int, spelled: str) -> tuple[str, list[str]]:
    """`as_seen_by` has spelled the process's own folder, descriptors and settings from this side."""
    names, own = [name for name in spelled.split("/") if name], f"/proc/{pid}"
    if not spelled.startswith(f"{own}/") or len(names) < 3:
        return f"{own}/root/.", names
    length = 4 if names[2] == "fd" else 3
    return "/" + "/".join(names[:length]), names[length:]


def _path_here(pid: int, descriptor: int) -> str:
    path, status = os.readlink(f"/proc/self/fd/{descriptor}"), os.fstat(descriptor)
    if not path.startswith("/") or _stands_at(path, status):
        return path
    with open(f"/proc/self/fdinfo/{descriptor}") as lines:
        number = next(line.split()[1] for line in lines if line.startswith("mnt_id:"))
    if not (theirs := [mount for mount in _mounts(pid) if mount[0] == number]):
        return path
    _, device, root, point, kind = theirs[0]
    inside = root + path.removeprefix(point)
    ours = sorted((mount for mount in _mounts("self") if mount[1] == device), key=lambda mount: -len(mount[2]))
    if not ours:
        return f"its own {kind}" if kind in _IN_MEMORY else f"/proc{inside}" if kind == "proc" else path
    places = [(at + inside.removeprefix(top)) or "/" for _, _, top, at, _ in ours if f"{inside}/".startswith(f"{top}/")]
    return next((place for place in places if _stands_at(place, status)), [*places, path][0])


def _stands_at(path: str, status: os.stat_result) -> bool:
    return (here := status_of(path)) is not None and os.path.samestat(here, status)


def _mounts(pid: int | str) -> list[tuple[str, str, str, str, str]]:
    """The number, the device, the folder that is shown, where it is shown, and the type. `/` is the empty text."""
    with open(f"/proc/{pid}/mountinfo", "rb") as table:
        rows = [[*map(unescaped, line.split())] for line in table]
    return [(row[0], row[2], row[3].rstrip("/"), row[4].rstrip("/"), row[row.index("-", 6) + 1]) for row in rows]
