"""Observes every system call that changes a file, and refuses those that aim outside."""

from __future__ import annotations

import errno
import os
from contextlib import suppress

from . import paths
from .nested import NestedPath, has_own
from .paths import ResolvedPath, end_of
from .read_only import ReadOnlyPaths
from .seccomp import WRITING
from .written import Written

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from .attached import CopiedAttachments
    from .loop import Loop
    from .private_copies import PrivateCopies
    from .protocol import Request, Role
    from .seccomp import Notice

    # create: fails if something is there. alter: fails if nothing is. write: either will do.
    Action = Literal["create", "alter", "write"]

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx")

# For each call: the arguments that hold the folder's descriptor and the name, and what it does there.
# Then whether it follows a last symlink, or else the argument whose flag turns that off.
_ONE_PATH: dict[str, tuple[int | None, int | None, Action, bool | int]] = {
    **dict.fromkeys(("mkdir", "mknod"), (None, 0, "create", False)),
    **dict.fromkeys(("mkdirat", "mknodat"), (0, 1, "create", False)),
    "symlink": (None, 1, "create", False),
    "symlinkat": (1, 2, "create", False),
    "creat": (None, 0, "write", True),
    **dict.fromkeys(("unlink", "rmdir", "lchown", "lsetxattr", "lremovexattr"), (None, 0, "alter", False)),
    "unlinkat": (0, 1, "alter", False),
    **dict.fromkeys(("chmod", "chown", "truncate", "utime", "utimes"), (None, 0, "alter", True)),
    **dict.fromkeys(("setxattr", "removexattr"), (None, 0, "alter", True)),
    **dict.fromkeys(("fchmod", "fchown", "fsetxattr", "fremovexattr"), (0, None, "alter", True)),
    **dict.fromkeys(("fchmodat", "futimesat"), (0, 1, "alter", True)),
    **dict.fromkeys(("setxattrat", "removexattrat"), (0, 1, "alter", 2)),
    **dict.fromkeys(("fchmodat2", "utimensat"), (0, 1, "alter", 3)),
    **dict.fromkeys(("fchownat", "file_setattr"), (0, 1, "alter", 4)),
}
_UPKEEP = ("fchown", "fchmod", "unlink", "unlinkat")  # what SQLite does to the log of a database that it reads
_LONGEST_PATH = 3000  # bytes below a location, which leaves the guard room to read it under another name
_AT_SYMLINK_NOFOLLOW, _AT_SYMLINK_FOLLOW, _RENAME_NOREPLACE = 0x100, 0x400, 1


class WriteObserver:
    CALLS = (*_ONE_PATH, "open", "openat", "openat2", "rename", "renameat", "renameat2", "link", "linkat")

    def __init__(
        self, request: Request, loop: Loop, copies: PrivateCopies, attached: CopiedAttachments, *, isolated: bool
    ) -> None:
        self._request, self._loop, self._copies, self._isolated = request, loop, copies, isolated
        self._attached, self._tops = attached, {**request["attached"]["mounted"], **request["attached"]["copied"]}
        locations = ((path + "/", role) for path, role, _ in request["locations"] if role != "beside")
        self._locations = sorted(locations, reverse=True)
        # Landlock cannot hide a path inside a folder that it allows, so there the observer must see reads too.
        hidden = [] if isolated else [f"{path}/" for path in request["unreadable"]]
        wide = [
            path + "/" for path, role, sources in request["locations"] if sources or role not in ("outside", "hidden")
        ]
        self._unreadable = tuple(path for path in hidden if path.startswith(tuple(wide)))
        self.sees_reads = request["report_reads"] or bool(self._unreadable)
        self._reported: set[tuple[str, str]] = set()
        self.written = Written()
        self._read_only = ReadOnlyPaths(request, self.written)
        self._copied_for: dict[str, str] = {}  # the barrier before each file that was opened as a private copy
        self._litter: set[str] = set()  # what the command made in scratch folders that the machine shares
        self._links: dict[str, tuple[str, int]] = {}  # refused hard links: each one's source outside, and who asked

    def observe(self, notice: Notice) -> None:
        if notice.name.startswith("rename"):
            self._rename(notice)
            return
        judge = self._one_path if notice.name in _ONE_PATH else self._link if "link" in notice.name else self._open
        if error := judge(notice):
            notice.finish(error)
        elif error is not None:  # else it has been answered
            notice.proceed()

    def resolved(self, notice: Notice, spelled: str, follow: bool) -> ResolvedPath:
        is_nested = self._isolated and has_own(notice.pid, "mnt")
        return NestedPath(notice.pid, spelled, follow) if is_nested else ResolvedPath(spelled, follow)

    def refusal(self, notice: Notice, resolved: ResolvedPath, action: Action) -> int:
        """The error to give for this action, or 0 to let it through."""
        path, exists = resolved.path, resolved.exists
        if resolved.is_nameless():
            return 0
        if exists and action == "create":
            return errno.EEXIST
        location, role = self._location_of(path)
        if len(os.fsencode(path)) > len(location) + _LONGEST_PATH:
            return errno.ENAMETOOLONG
        if barrier := self._barrier(notice, resolved, action):
            if not exists and action == "alter" and not self._request["foreign"]:
                return errno.ENOENT
            self._loop.send("blocked", barrier, self._copies.owner_of(path))
            return errno.EROFS
        if role == "harness" and not resolved.is_the_kernels:
            self._report("wrote", self._in_state(path, location))
            _drop_bytecode(path)
        if path in self._links and self._links[path][1] == notice.pid:
            del self._links[path]  # it falls back on a copy, as git and package installers do
        self.written.note(path)
        return 0

    def finish(self) -> None:
        try:
            for source, _ in self._links.values():
                self._loop.send("blocked", "link", source)
            for path in self._copies.written():
                self._loop.send("blocked", self._copied_for.get(path, "write"), path)
            for path in self.written.changed(lambda path: self._location_of(path)[1] in ("allowed", "live")):
                self._loop.send(self._location_of(path)[1], path)
            for path in self.written.changed(self._attached.is_stray):
                self._loop.send("blocked", "write", path)
            if self._request["caches"] is not None:
                for leftover in self.written.leftovers(self._is_thrown_away):
                    self._loop.send("leftover", *leftover)
        finally:  # sending fails if the guard is gone
            for path in self._litter:
                with suppress(OSError):
                    paths.remove(path)

    def _barrier(self, notice: Notice, resolved: ResolvedPath, action: Action) -> str | None:
        """Why the command may not write there, as the guard's findings know it."""
        location, role = self._location_of(resolved.path)
        if role in ("allowed", "held", "live"):
            return self._read_only.barrier(resolved.path)
        if role in ("outside", "hidden") or (role == "scratch" and self._leaves_harness(notice, resolved, location)):
            return None if self._attached.admits(resolved.path, resolved.exists) else "write"
        if role == "harness" and location[:-1] not in self._tops:
            top = resolved.path[len(location) :].partition("/")[0]
            return "attached name" if top in self._request["attached"]["tops"] else None
        if role == "scratch" and not self._may_litter(resolved.path, resolved.exists, action):
            return "shared scratch"
        return role if role in ("withheld", "unreached") else None

    def _may_copy(self, path: str) -> bool:
        """Not what is hidden, nor the log of a database that is itself written live."""
        is_hidden = self._location_of(path)[1] == "hidden" or paths.is_below(path, self._request["unreadable"])
        return not is_hidden and self._location_of(path.removesuffix("-wal"))[1] != "allowed"

    def _is_thrown_away(self, path: str) -> bool:
        location, role = self._location_of(path)
        if role in ("harness", "held") and not path.endswith(".pyc"):
            return not set(self._request["caches"] or ()).isdisjoint(path[len(location) :].split("/"))
        return role in ("scratch", "private") or self._attached.is_stray(path)

    def _one_path(self, notice: Notice) -> int | None:
        folder, name, action, follow = _ONE_PATH[notice.name]
        if not isinstance(follow, bool):
            follow = not notice.arguments[follow] & _AT_SYMLINK_NOFOLLOW
        path, is_descriptor = paths.named(notice, folder, name)
        resolved = self.resolved(notice, path, follow or is_descriptor)
        if is_descriptor and _is_harmless(resolved.path):
            return 0
        if original := self._copies.original_of(resolved.path):
            resolved, action = ResolvedPath(original, False), "write"
        if notice.name in _UPKEEP and self._copies.is_upkeep(resolved.path):
            notice.finish()
            return None
        is_removal = notice.name in ("rmdir", "unlinkat")
        return self.refusal(notice, resolved, action) or errno.EBUSY * (
            is_removal and self._holds_a_place(resolved.path)
        )

    def _open(self, notice: Notice) -> int | None:
        folder, name = (None, 0) if notice.name == "open" else (0, 1)
        flags = notice.arguments[name + 1]
        if notice.name == "openat2":
            flags = int.from_bytes(notice.read(flags, 8), "little")
        spelled, _ = paths.named(notice, folder, name)
        exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        resolved = self.resolved(notice, spelled, not (exclusive or flags & os.O_NOFOLLOW))
        location, role = self._location_of(path := resolved.path)
        if not flags & WRITING or flags & os.O_PATH or (resolved.exists and not flags & WRITING & ~os.O_CREAT):
            if role == "harness" and not flags & (os.O_DIRECTORY | os.O_PATH):
                self._report("opened", self._in_state(path, location))
            return errno.EACCES if f"{path}/".startswith(self._unreadable) else 0
        if _is_harmless(path) or spelled in (f"/proc/{notice.pid}/fd/1", f"/proc/{notice.pid}/fd/2"):
            return 0
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            return 0  # it has no name until a link gives it one
        if flags & (os.O_APPEND | os.O_TRUNC | os.O_RDWR | os.O_EXCL):
            self._report_manner(path, appends=flags & (os.O_APPEND | os.O_TRUNC) == os.O_APPEND)
        action: Action = "create" if exclusive else "write" if flags & os.O_CREAT else "alter"
        barrier = self._barrier(notice, resolved, action)
        if barrier and self._may_copy(path) and self._copies.open(notice, path, flags):
            self._copied_for[path] = barrier
            return None
        return self.refusal(notice, resolved, action)

    def _link(self, notice: Notice) -> int:
        follow = notice.name == "linkat" and bool(notice.arguments[4] & _AT_SYMLINK_FOLLOW)
        source, target = self._two_paths(notice, follow)
        if error := self.refusal(notice, target, "create"):
            return error
        if not source.exists or source.is_nameless():
            return 0
        # A second name would be a way to write to a file that is not the command's.
        location, role = self._location_of(source.path)
        if role in ("outside", "unreached") and not self._attached.is_stray(source.path):
            self._links[target.path] = source.path, notice.pid
        is_shared = role == "scratch" and not self._may_litter(source.path, True, "alter")
        if is_shared or location != self._location_of(target.path)[0]:
            return errno.EXDEV
        return self.refusal(notice, source, "alter")

    def _rename(self, notice: Notice) -> None:
        source, target = self._two_paths(notice, False)
        flags = notice.arguments[4] if notice.name == "renameat2" else 0
        error = self.refusal(notice, source, "alter") or (not source.exists and errno.ENOENT)
        error = error or self.refusal(notice, target, "create" if flags == _RENAME_NOREPLACE else "write")
        error = error or errno.EBUSY * self._holds_a_place(source.path)
        self._report_manner(target.path, appends=False)
        stays = self._location_of(source.path) == self._location_of(target.path)
        if error:
            notice.finish(error)
            return
        if source.is_the_kernels or target.is_the_kernels:
            notice.proceed()
            return
        (location, role), is_discarded = self._location_of(source.path), self._is_thrown_away(target.path)
        if role == "harness" and is_discarded:
            self._report("discarded", self._in_state(source.path, location))
        if is_discarded or not (stays and role == "harness"):
            self.written.note_move(source.path, target.path)
        if flags > _RENAME_NOREPLACE or (stays and os.path.isfile(source.path)):
            notice.proceed()
        else:
            paths.rename(source.path, target.path)  # the kernel would answer EXDEV, which most programs do not expect
            notice.finish()

    def _two_paths(self, notice: Notice, follow: bool) -> tuple[ResolvedPath, ResolvedPath]:
        first, second = ((0, 1), (2, 3)) if "at" in notice.name else ((None, 0), (None, 1))
        (source, is_descriptor), (target, _) = paths.named(notice, *first), paths.named(notice, *second)
        return self.resolved(notice, source, follow or is_descriptor), self.resolved(notice, target, False)

    def _leaves_harness(self, notice: Notice, resolved: ResolvedPath, scratch: str) -> bool:
        """Whether `..` or a link leads from a harness in this scratch folder to what the command did not make."""
        if not any(store.startswith(scratch) for store in self._request["unreadable"]):
            return False
        cwd = f"/proc/{notice.pid}/cwd"
        start = os.readlink(cwd) if resolved.spelled.startswith(cwd) else resolved.spelled
        return self._location_of(start)[1] == "harness" and not self.written.covers(resolved.path)

    def _location_of(self, path: str) -> tuple[str, Role]:
        path += "/"
        return next((location for location in self._locations if path.startswith(location[0])), ("/", "outside"))

    def _in_state(self, path: str, location: str) -> str:
        return f"{self._tops.get(location[:-1], '')}/{path[len(location) :]}".strip("/")

    def _holds_a_place(self, path: str) -> bool:
        """Like a mount point, such a folder stays put: moving it could take live files along."""
        fixed = (
            location for location, _ in self._locations if location[:-1] not in self._request["attached"]["copied"]
        )
        return os.path.isdir(path) and (
            self._read_only.lie_in(path) or any(location.startswith(f"{path}/") for location in fixed)
        )

    def _may_litter(self, path: str, exists: bool, action: Action) -> bool:
        """Without mounts, scratch is the machine's own: new entries are let through, and removed afterwards."""
        if self._isolated:
            return True
        is_own = paths.is_below(path, self._litter)
        if not is_own and not exists and action != "alter" and os.path.isdir(os.path.dirname(path)):
            self._litter.add(path)
        return is_own or not exists

    def _report_manner(self, path: str, *, appends: bool) -> None:
        """The guard passes a wrapped agent's ignored files on to the live harness, and must know how."""
        location, role = self._location_of(path)
        if role == "harness" and self._request["terminal"]:
            self._loop.send("writing", self._in_state(path, location), end_of(path) if appends else None)

    def _report(self, kind: str, path: str) -> None:
        if path and (kind, path) not in self._reported:
            self._reported.add((kind, path))
            self._loop.send(kind, path)


def _is_harmless(path: str) -> bool:
    """A terminal, a device that keeps nothing, or a setting of a process."""
    return path in DEVICES or path.startswith("/dev/pts/") or (path.startswith("/proc/") and path[6].isdigit())


def _drop_bytecode(path: str) -> None:
    """Python trusts a .pyc while its source has the same size and second, so it would miss a quick edit."""
    if path.endswith(".py"):
        folder, name = os.path.split(path)
        with suppress(OSError):
            cache = f"{folder}/__pycache__"
            for compiled in [] if os.path.islink(cache) else os.listdir(cache):
                if compiled.startswith(name[:-2]):
                    os.unlink(f"{cache}/{compiled}")
