"""Confinement by namespaces: own processes, no network, and a read-only machine with a few writable mounts."""

from __future__ import annotations

import fcntl
import os
import signal
import socket
import stat
import struct
from contextlib import ExitStack, contextmanager, suppress

from . import kernel
from .paths import unescaped
from .protocol import without_overlay

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .protocol import Location, Request

RESOLVER = ("127.0.0.53", 53)

_MOUNTS, _IPC, _USER, _PID, _NETWORK = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
_NO_SUID_OR_DEVICES, _NO_EXEC, _BIND, _RECURSIVE, _SLAVE = 0x6, 0x8, 0x1000, 0x4000, 0x80000
_AT_FDCWD, _AT_RECURSIVE, _READ_ONLY = -100, 0x8000, 1
_COPY_ON_WRITE = ("scratch", "beside")


class Namespaces:
    """Made once. The helper goes on as process 1 of the new namespaces, so that its death ends every command."""

    isolated = True

    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        try:
            kernel.call("unshare", _MOUNTS | _IPC | _PID)  # root needs no user namespace, and keeps every uid
        except OSError:
            _enter_user_namespace()
        if pid := os.fork():
            os._exit(os.waitpid(pid, 0)[1] != 0)
        kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
        _mount(None, "/", flags=_RECURSIVE | _SLAVE)
        _mount("proc", "/proc", "proc", _NO_SUID_OR_DEVICES | _NO_EXEC)
        with suppress(OSError):  # without the file, the observer still catches each look-up on its way out
            with open(settings := f"{workspace}/resolv-{os.urandom(4).hex()}.conf", "w") as file:
                file.write(f"nameserver {RESOLVER[0]}\n")
            os.chmod(settings, 0o644)
            _mount(settings, "/etc/resolv.conf", flags=_BIND)
        self._mount_points = _mount_points()
        self._plain_mounts = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        self.renew_network()

    def renew_network(self) -> None:
        kernel.call("unshare", _NETWORK)
        with socket.socket() as control:
            fcntl.ioctl(control, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP

    @contextmanager
    def prepared(self, request: Request) -> Iterator[list[Location]]:
        """Builds the command's view in a mount namespace of its own, which the helper shares for this run.

        Yields the locations as they really are.
        """
        kernel.call("unshare", _MOUNTS)
        try:
            with ExitStack() as descriptors:
                unheld = self._mount_locations(request, descriptors)
            yield [without_overlay(one, request) if one[0] in unheld else one for one in request["locations"]]
        finally:
            kernel.call("setns", self._plain_mounts, _MOUNTS)

    def restrict(self) -> None:
        """The command has nothing more to do: it inherits the namespaces."""

    def _mount_locations(self, request: Request, descriptors: ExitStack) -> list[str]:
        """Returns the held locations that got no overlay."""

        def anchored(path: str) -> str:
            """A name that outlasts mounts over the path, and has no comma or colon to spoil an option."""
            descriptors.callback(os.close, descriptor := os.open(path, os.O_PATH))
            return f"/proc/self/fd/{descriptor}"

        for path, role, _ in request["locations"]:
            if role in ("outside", "beside") and request["user"] and not path.startswith(self._workspace):
                os.makedirs(path, exist_ok=True)  # a container lacks the home folder
        locations = [
            (self._mount_point(location), location[1], [*map(anchored, location[2])])
            for location in request["locations"]
            if location[1] != "unreached" and location[0] not in request["attached"]["copied"]
        ]
        # Taken first, so that one view does not lie on another: the kernel stacks only two.
        private = {
            path: anchored(path) for path, role, _ in locations if role in _COPY_ON_WRITE and os.path.isdir(path)
        }
        size = min(request["limits"]["write_mb"], request["limits"]["memory_mb"]) + 1
        _mount("tmpfs", self._workspace, "tmpfs", _NO_SUID_OR_DEVICES, f"size={size}m")
        memory, writable, unheld = anchored(self._workspace), ["/proc", "/dev/pts"], []
        for number, (path, role, sources) in enumerate(sorted(locations)):
            if not path or (role == "hidden" and not os.path.lexists(path)):
                continue
            if role != "live" and not os.path.lexists(path):
                os.makedirs(path)
            if role == "hidden":
                _mount("tmpfs", path, "tmpfs", _NO_SUID_OR_DEVICES, "size=1m,mode=755")
                continue
            inner = [point[len(path) :] for point in self._mount_points if point.startswith(f"{path}/")]
            if role in _COPY_ON_WRITE:
                if path in writable:
                    continue
                _mount_scratch(path, f"{memory}/{number}", private.get(path) or anchored(path), inner, request)
            elif role == "held":
                if inner or not _mount_held(path, sources, request["user"]):  # an overlay does not show inner mounts
                    unheld.append(path)
                    _mount(sources[-1], path, flags=_BIND | _RECURSIVE)
                    if request["unheld"] != "allowed" or path == request["repository"]:
                        continue
            elif len(sources) == 1:
                # A second view of the live harness must not bring along the overlay that now covers it.
                _mount(sources[0], path, flags=_BIND | _RECURSIVE * (role != "outside"))
            elif sources:
                _mount_overlay(path, *sources)
            else:
                continue
            writable.append(path)
        _set_read_only("/", True)
        for path in writable:
            with suppress(OSError):  # it was read-only to begin with, or another location covers it
                _set_read_only(path, False)
        return unheld

    def _mount_point(self, location: Location) -> str:
        """A scratch folder that the command has yet to make is made in a copy-on-write view of the one above."""
        path, role, _ = location
        if role != "scratch" or path.startswith(f"{self._workspace}/") or os.path.isdir(path):
            return path
        above = os.path.dirname(path)
        return above if above != "/" and os.path.isdir(above) else ""


def _enter_user_namespace() -> None:
    uid, gid = os.geteuid(), os.getegid()
    kernel.call("unshare", _USER | _MOUNTS | _IPC | _PID)
    for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def _mount_points() -> list[str]:
    with open("/proc/self/mountinfo", "rb") as table:
        return sorted({unescaped(line.split()[4]) for line in table})


def _mount_scratch(path: str, memory: str, lower: str, inner_mounts: list[str], request: Request) -> None:
    for folder in (memory, upper := f"{memory}/upper", work := f"{memory}/work"):
        os.mkdir(folder)
    os.chmod(upper, 0o1777 if request["user"] else stat.S_IMODE(os.stat(lower).st_mode) | 0o700)
    copied = request["attached"]["copied"]
    if path == "/dev/shm":
        _mount(upper, path, flags=_BIND)
        return
    try:
        _mount_overlay(path, work, upper, lower)
    except OSError:  # an ordinary user may not overlay a folder with mounts in it: show its entries read-only
        _mount(upper, path, flags=_BIND)
        for entry in os.scandir(lower):
            with suppress(OSError):
                if (target := f"{path}/{entry.name}") not in copied:
                    _show_entry(entry, target)
        return
    for inner in inner_mounts:  # an overlay does not show them
        with suppress(OSError):
            if path + inner not in copied:
                _mount(lower + inner, path + inner, flags=_BIND)


def _mount_held(path: str, sources: list[str], user: tuple[int, int, int] | None) -> bool:
    try:
        _mount_overlay(path, *sources)
    except OSError:
        return False
    finally:
        if user:  # root has made these, and the guard must be able to remove them
            for folder, _, _ in os.walk(f"{sources[0]}/work"):
                os.chown(folder, *user[:2])
    return True


def _show_entry(entry: os.DirEntry[str], target: str) -> None:
    if entry.is_symlink():
        os.symlink(os.readlink(entry), target)
        return
    (os.mkdir if entry.is_dir() else os.mknod)(target)
    _mount(entry.path, target, flags=_BIND | _RECURSIVE)


def _mount_overlay(path: str, work: str, upper: str, *lowers: str) -> None:
    # `volatile`: the layers are thrown away, so unmounting need not flush the whole disk.
    options = f"userxattr,volatile,workdir={work},upperdir={upper},lowerdir={':'.join(lowers)}"
    _mount("overlay", path, "overlay", _NO_SUID_OR_DEVICES, options)


def _mount(source: str | None, target: str, kind: str | None = None, flags: int = 0, options: str = "") -> None:
    try:
        kernel.call("mount", source, target, kind, flags, options or None)
    except OSError as error:
        raise OSError(error.errno, f"cannot mount {kind or 'a folder'} on {target} ({error.strerror})") from None


def _set_read_only(path: str, on: bool) -> None:
    attributes = struct.pack("4Q", _READ_ONLY * on, _READ_ONLY * (not on), 0, 0)
    kernel.call("mount_setattr", _AT_FDCWD, path, _AT_RECURSIVE * on, attributes, len(attributes))
