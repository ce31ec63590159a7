"""The outer end of the relay. It decides which hosts a command may reach, and passes bytes on without reading them."""

from __future__ import annotations

import errno
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from queue import SimpleQueue

from evoundo.model.server import PrivateServer
from evoundo.sandbox.live_servers import attached_at
from evoundo.sandbox.servers import ServerCopies, ServerRoute

Target = tuple[str, int] | PrivateServer

_DIAL_SECONDS = 30
_LAST_WORDS = 2  # seconds for a private server to take in what a command sent just before it ended


class Hosts:
    """For one run. `refused` lists each host and port; a refused look-up has no port.

    A run that `withholds` reaches nothing, and lists the allowed hosts that it tried apart from the others.
    The copy of a server is no allowance, so every run reaches it. None reaches the live one.
    """

    def __init__(
        self,
        allowed: Sequence[str],
        send: Callable[..., None],
        copies: ServerCopies,
        *,
        everything: bool,
        withholds: bool,
        may_stop: bool,
    ) -> None:
        self.copies, self._may_stop = copies, may_stop
        self._to_copies: list[threading.Thread] = []
        self._rules = [(host.strip("[]").lower(), int(port)) for host, _, port in (a.rpartition(":") for a in allowed)]
        self._send, self._everything, self._withholds = send, everything, withholds
        self._names: dict[str, list[str]] = {}  # by which an address was looked up, latest first
        self._outgoing: dict[int, SimpleQueue[bytes | None]] = {}
        self.refused: list[tuple[str, int | None]] = []
        self.live: dict[tuple[str, int | None], ServerRoute] = {}  # those of them that are attached servers
        self.used: dict[str, None] = {}
        self.withheld: dict[str, None] = {}

    def resolve(self, id: int, name: str) -> None:
        own = socket.gethostname().lower()
        if name.partition(".")[0] in ("localhost", own) or name == own or name.endswith(".localhost"):
            self._reply("resolved", id, ["127.0.0.1"])
        elif self._everything or any(fnmatchcase(name, host) for host, _ in self._rules):
            if self._withholds:
                self.withheld[name] = None
            _in_background(lambda: self._answer(id, name))
        else:
            # A resolver tries a name again with each search domain; and a reverse look-up only decorates a message.
            known = [host for host, _ in (*self._rules, *self.refused)] + list(self.withheld)
            if not (name.endswith(".arpa") or any(name.startswith(f"{host}.") for host in known if "." in host)):
                self.refuse(name, None)
            self._reply("resolved", id, [])

    def dial(self, id: int, address: str, port: int) -> None:
        if route := next((one for one in self.copies.routes if (one.host, one.port) == (address, port)), None):
            if copy := self.copies.copy_of(route):
                self._to_copies = [*filter(threading.Thread.is_alive, self._to_copies), self._start_relay(id, copy)]
                return
            if self._may_stop:  # or a pool would go on trying until its own time is up
                self._reply("stop")
        elif self._attached_at(address, port) or not (name := self._allowed(address, port)):
            self.refuse(address, port)
        elif self._withholds:
            self.withheld[endpoint(name, port)] = None
        else:
            self.used[endpoint(name, port)] = None
            self._start_relay(id, (address, port))
            return
        self._reply("dialled", id, errno.ECONNREFUSED)

    def data(self, id: int, data: bytes) -> None:
        if outgoing := self._outgoing.get(id):
            outgoing.put(data)

    def datagram(self, address: str, port: int) -> None:
        """Only TCP is relayed. A client that tries QUIC on an allowed host first falls back, and has not escaped."""
        if self._everything or not self._allowed(address, port):
            self.refuse(address, port)

    def refuse(self, address: str, port: int | None) -> None:
        self.refused.append(refused := (self._names.get(address, [address])[0], port))
        if route := self._attached_at(address, port):
            self.live[refused] = route

    def close(self) -> None:
        deadline = time.monotonic() + _LAST_WORDS
        for relay in self._to_copies:
            relay.join(max(0, deadline - time.monotonic()))
        for outgoing in list(self._outgoing.values()):
            outgoing.put(None)

    def _reply(self, *message: object) -> None:
        """The thread that receives must not wait to send: under heavy traffic, the helper may be waiting for it."""
        _in_background(lambda: self._send(*message))

    def _attached_at(self, address: str, port: int | None) -> ServerRoute | None:
        return attached_at(self.copies.routes, [address, *self._names.get(address, ())], port, _look_up)

    def _allowed(self, address: str, port: int) -> str | None:
        """The name under which this address is allowed."""
        hosts = [host for host, allowed_port in self._rules if allowed_port == port]
        if self._everything:
            return self._names.get(address, [address])[0]
        for name in (*self._names.get(address, ()), address):
            if any(fnmatchcase(name, host) for host in hosts):
                return name
        # The command may have the address from /etc/hosts, or from an earlier run.
        return next((host for host in hosts if "*" not in host and address in _look_up(host)), None)

    def _answer(self, id: int, name: str) -> None:
        for address in (found := [] if self._withholds else _look_up(name)):
            self._names[address] = list(dict.fromkeys([name, *self._names.get(address, ())]))
        self._send("resolved", id, found)

    def _start_relay(self, id: int, target: Target) -> threading.Thread:
        outgoing = self._outgoing[id] = SimpleQueue()
        return _in_background(lambda: self._relay(id, target, outgoing))

    def _relay(self, id: int, target: Target, outgoing: SimpleQueue[bytes | None]) -> None:
        try:
            connection = _connect(target)
        except OSError as error:
            self._send("dialled", id, errno.ETIMEDOUT if isinstance(error, TimeoutError) else errno.ECONNREFUSED)
            del self._outgoing[id]
            return

        def answer() -> None:
            with suppress(OSError):
                while data := connection.recv(1 << 16):
                    if not isinstance(target, tuple):
                        target.hear(data)
                    self._send("data", id, data)
            self._send("data", id, b"")
            outgoing.put(b"")

        self._send("dialled", id, 0)
        _in_background(answer)
        with connection, suppress(OSError):
            ends = 0
            while ends < 2 and (data := outgoing.get()) is not None:  # each side ends its half
                with suppress(OSError):
                    connection.sendall(data) if data else connection.shutdown(socket.SHUT_WR)
                ends += not data
            connection.shutdown(socket.SHUT_RDWR)
        del self._outgoing[id]


def endpoint(host: str, port: int | None) -> str:
    return host if port is None else f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _connect(target: Target) -> socket.socket:
    if not isinstance(target, tuple):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(target.socket)
            return connection.dup()
    connection = socket.create_connection(target, _DIAL_SECONDS)
    connection.settimeout(None)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _look_up(name: str) -> list[str]:
    if name == "localhost":
        return ["127.0.0.1", "::1"]
    try:
        found = [str(entry[4][0]) for entry in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []
    return [address for address in dict.fromkeys(found) if "%" not in address]


def _in_background(work: Callable[[], None]) -> threading.Thread:
    (thread := threading.Thread(target=work, daemon=True)).start()
    return thread
