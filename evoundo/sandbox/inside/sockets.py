"""Observes where sockets are aimed. Only what the command serves itself is reached directly."""

from __future__ import annotations

import errno
import os
import socket
import struct

from . import paths
from .namespaces import RESOLVER
from .nested import has_own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .loop import Loop
    from .relay import Relay
    from .seccomp import Notice
    from .writes import WriteObserver

_MESSAGE_SIZE, _MOST_MESSAGES, _LISTENING = 64, 1024, "0A"


class Sockets:
    CALLS = ("bind", "listen", "connect", "sendto", "sendmsg", "sendmmsg")

    def __init__(self, loop: Loop, writes: WriteObserver, relay: Relay, *, isolated: bool) -> None:
        self._loop, self._writes, self._relay, self._isolated = loop, writes, relay, isolated
        self._inodes: set[str] = set()
        self._names: set[str] = set()
        self.serving = False

    def observe(self, notice: Notice) -> None:
        addresses = _addresses(notice)
        if addresses or notice.name == "listen":
            self._inodes.add(os.readlink(notice.descriptor(0))[8:-1])
        self.serving |= notice.name == "listen"
        for address in addresses:
            error = self._bind(notice, address) if notice.name == "bind" else self._reach(notice, address)
            if error is None:
                return
            if error:
                notice.finish(error)
                return
        notice.proceed()

    def _bind(self, notice: Notice, address: bytes) -> int:
        family = _family(address)
        self.serving |= family in (socket.AF_INET, socket.AF_INET6)
        if family != socket.AF_UNIX or len(address) <= 2:
            return 0
        name, file = self._unix_name(notice, address, follow=False)
        if file and (error := self._writes.refusal(notice, file, "create")):
            return errno.EADDRINUSE if file.exists else error
        self._names.add(name)
        self._loop.send("served", name)
        return 0

    def _reach(self, notice: Notice, address: bytes) -> int | None:
        """An error, 0 to let the call through, or None when the relay answers it."""
        family = _family(address)
        if family in (socket.AF_UNSPEC, socket.AF_NETLINK):
            return 0
        if family == socket.AF_UNIX:
            name, file = self._unix_name(notice, address, follow=True)
            if name in self._names or (name.startswith("@") and self._owns_unix(name)):
                return 0
            self._loop.send("blocked", "unix socket", name)
            return errno.ENOENT if file and not file.exists else errno.ECONNREFUSED
        if family not in (socket.AF_INET, socket.AF_INET6):
            self._loop.send("blocked", "socket", f"address family {family}")
            return errno.ENETUNREACH
        host, port = _host_and_port(address)
        is_local = host.startswith("127.") or host in ("::1", "::", "0.0.0.0")
        if self._isolated and has_own(notice.pid, "net"):  # its own sandbox has no network, so it gets no relay
            if not is_local:
                self._loop.send("datagram", host, port)
            return 0 if is_local else errno.ENETUNREACH
        protocol = os.getxattr(notice.descriptor(0), "system.sockprotoname").rstrip(b"\0").decode().lower()
        kind = protocol.removesuffix("v6")
        if self._isolated and kind == "udp" and (host, port) == RESOLVER:
            self._relay.serve_names()
            return 0
        if self.serving and is_local and host not in self._relay.servers and self._owns(kind, port):
            self._loop.send("served", port)
            return 0
        if (notice.name, kind) == ("sendto", "udp") and self._relay.redirect_question(
            notice, family == socket.AF_INET6, host, port
        ):
            return 0
        if notice.name != "connect" or kind not in ("tcp", "udp"):
            self._loop.send("datagram", host, port)
            return errno.ENETUNREACH
        (self._relay.dial if kind == "tcp" else self._relay.sink)(notice, protocol != kind, host, port)
        return None

    def _unix_name(self, notice: Notice, address: bytes, *, follow: bool) -> tuple[str, paths.ResolvedPath | None]:
        """Its name and, unless it is abstract, its file."""
        if address[2:3] == b"\0":
            return os.fsdecode(address[2:].replace(b"\0", b"@")), None
        spelled = paths.as_seen_by(notice.pid, os.fsdecode(address[2:].partition(b"\0")[0]))
        file = self._writes.resolved(notice, spelled, follow)
        return file.path, file

    def _owns(self, kind: str, port: int) -> bool:
        """Whether this port is served, and only by sockets of the command."""
        inodes = {
            row[9]
            for row in (*_table(kind), *_table(f"{kind}6"))
            if row[1].endswith(f":{port:04X}") and (kind != "tcp" or row[3] == _LISTENING)
        }
        return bool(inodes) and inodes <= self._inodes

    def _owns_unix(self, name: str) -> bool:
        """For a name that the kernel chose, which no `bind` has spelled."""
        return any(row[7:] == [name] and row[6] in self._inodes for row in _table("unix"))


def _table(name: str) -> list[list[str]]:
    try:
        with open(f"/proc/self/net/{name}", errors="surrogateescape") as lines:
            return [line.split() for line in lines][1:]
    except FileNotFoundError:
        return []


def _addresses(notice: Notice) -> list[bytes]:
    arguments = notice.arguments
    if notice.name == "listen":
        return []
    if notice.name in ("sendmsg", "sendmmsg"):
        count = 1 if notice.name == "sendmsg" else min(notice.integer(2), _MOST_MESSAGES)
        spans = [struct.unpack("QI", notice.read(arguments[1] + _MESSAGE_SIZE * n, 12)) for n in range(count)]
    else:
        first = 4 if notice.name == "sendto" else 1
        spans = [(arguments[first], notice.integer(first + 1))]
    return [notice.read(start, min(size, 128)) for start, size in spans if start and size >= 2]


def _family(address: bytes) -> int:
    return int.from_bytes(address[:2], "little")


def _host_and_port(address: bytes) -> tuple[str, int]:
    address = address.ljust(24, b"\0")
    if _family(address) == socket.AF_INET:
        host = socket.inet_ntop(socket.AF_INET, address[4:8])
    else:
        host = socket.inet_ntop(socket.AF_INET6, address[8:24])
    return host.removeprefix("::ffff:") if "." in host else host, int.from_bytes(address[2:4], "big")
