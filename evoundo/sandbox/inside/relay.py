"""The inner end of the relay. It hands look-ups and connections to the guard, which alone decides and connects."""

from __future__ import annotations

import errno
import os
import select
import socket
import stat
import time
from contextlib import ExitStack, suppress
from itertools import count

from . import names
from .namespaces import RESOLVER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .loop import Loop
    from .seccomp import Notice

_ids = count(3)  # 0 to 2 are a relayed terminal's streams


class Stream:
    """Passes bytes between a descriptor, which it owns, and the guard. It never blocks."""

    def __init__(self, loop: Loop, id: int, descriptor: int, *, reads: bool = True, writes: bool = True) -> None:
        self._loop, self._id, self.descriptor = loop, id, descriptor
        self._reading, self._writing, self._ending = reads, writes, False
        self._queued = bytearray()
        os.set_blocking(descriptor, False)
        self._wait()

    def write(self, data: bytes) -> None:
        if self._writing:
            self._queued += data
            self._ending = not data
            self._flush()
            self._wait()

    def close(self) -> None:
        """Passes on what is still to be read."""
        while self._reading and self._read():
            pass
        self._reading = self._writing = False
        self._wait()

    def _ready(self, _events: int) -> None:
        if self._reading:
            self._read()
        self._flush()
        self._wait()

    def _read(self) -> bool:
        try:
            data = os.read(self.descriptor, 1 << 16)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        self._loop.send("data", self._id, data)
        self._reading = bool(data)
        return self._reading

    def _flush(self) -> None:
        try:
            if self._queued:
                del self._queued[: os.write(self.descriptor, self._queued)]
            if self._writing and self._ending and not self._queued:
                self._writing = False
                if stat.S_ISSOCK(os.fstat(self.descriptor).st_mode):  # a pipe ends by being closed
                    with socket.fromfd(self.descriptor, socket.AF_INET, socket.SOCK_STREAM) as connection:
                        connection.shutdown(socket.SHUT_WR)
        except BlockingIOError:
            pass
        except OSError:
            self._writing = False
            self._queued.clear()

    def _wait(self) -> None:
        if self.descriptor < 0:
            return
        if events := select.POLLIN * self._reading | select.POLLOUT * (self._writing and bool(self._queued)):
            self._loop.watch(self.descriptor, self._ready, events)
            return
        self._loop.forget(self.descriptor)
        if not self._writing:
            os.close(self.descriptor)
            self.descriptor = -1


class Relay:
    def __init__(self, loop: Loop, servers: list[str]) -> None:
        self._loop, self._cleanup = loop, ExitStack()
        self.servers, self._unloaded = servers, set(servers)
        self._loading: dict[int, float] = {}  # when each first connection to a private server was asked for
        self._waited = 0.0
        self.streams: dict[int, Stream] = {}
        self._waiting: dict[int, Callable[..., object]] = {}
        self._sinks: dict[tuple[str, int], int] = {}
        self._serving_names = False
        loop.handlers |= {"dialled": self._answered, "resolved": self._answered, "data": self._data}

    def waited(self) -> float:
        """The seconds for which private servers have been loading."""
        return self._waited + time.monotonic() - min(self._loading.values()) if self._loading else self._waited

    def dial(self, notice: Notice, ipv6: bool, host: str, port: int) -> None:
        """The caller waits in `connect` until the guard has answered."""
        id = next(_ids)
        if host in self._unloaded:
            self._unloaded.remove(host)
            self._loading[id] = time.monotonic()

        def dialled(error: int) -> None:
            if id in self._loading:
                self._waited = self.waited()
                self._loading = {other: time.monotonic() for other in self._loading if other != id}
            try:
                if error:
                    raise OSError(error, host)
                with socket.create_server(("127.0.0.1", 0)) as server:
                    _connect(notice, ipv6, socket.SOCK_STREAM, server.getsockname()[1])
                    connection = server.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.streams[id] = Stream(self._loop, id, connection.detach())
            except OSError as failure:
                notice.finish(failure.errno or errno.ECONNREFUSED)
                self._loop.send("data", id, b"")

        self._waiting[id] = dialled
        self._loop.send("dial", id, host, port)

    def sink(self, notice: Notice, ipv6: bool, host: str, port: int) -> None:
        """Connecting a UDP socket sends nothing, and `getaddrinfo` does it often. So wait for a datagram."""
        _connect(notice, ipv6, socket.SOCK_DGRAM, self._sink_for(host, port))

    def redirect_question(self, notice: Notice, ipv6: bool, host: str, port: int) -> bool:
        """For a `sendto`, with which musl looks up a name. False if this is no look-up.

        The caller takes an answer only from the address that it gave, so that is changed to the sink's.
        """
        if host == "127.0.0.1" and port in self._sinks.values():
            return True
        if port != RESOLVER[1] or not names.question(notice.read(notice.arguments[1], min(notice.integer(2), 512))):
            return False
        own = socket.inet_pton(socket.AF_INET6, "::ffff:127.0.0.1")
        address = self._sink_for(host, port).to_bytes(2, "big") + (bytes(4) + own if ipv6 else own[-4:])
        notice.write(notice.arguments[4] + 2, bytearray(address))
        return True

    def serve_names(self) -> None:
        if not self._serving_names:
            self._open_sink(RESOLVER, *RESOLVER)
            self._serving_names = True

    def close(self) -> None:
        self._waiting.clear()
        for stream in self.streams.values():
            stream.close()
        self._cleanup.close()

    def _sink_for(self, host: str, port: int) -> int:
        if (host, port) not in self._sinks:
            self._sinks[host, port] = self._open_sink(("127.0.0.1", 0), host, port)
        return self._sinks[host, port]

    def _open_sink(self, address: tuple[str, int], host: str, port: int) -> int:
        sink = self._cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK))
        sink.bind(address)

        def drain(_events: int) -> None:
            with suppress(OSError):
                while True:
                    self._datagram(sink, *sink.recvfrom(2048), host, port)

        self._loop.watch(sink.fileno(), drain)
        self._cleanup.callback(drain, 0)
        self._cleanup.callback(self._loop.forget, sink.fileno())
        return int(sink.getsockname()[1])

    def _datagram(self, sink: socket.socket, packet: bytes, sender: tuple[str, int], host: str, port: int) -> None:
        if port == RESOLVER[1] and (question := names.question(packet)):
            self._waiting[id := next(_ids)] = lambda found: sink.sendto(names.answer(question[1], found), sender)
            self._loop.send("resolve", id, question[0])
        else:
            self._loop.send("datagram", host, port)

    def _answered(self, id: int, answer: object) -> None:
        if waiting := self._waiting.pop(id, None):
            with suppress(OSError):
                waiting(answer)

    def _data(self, id: int, data: bytes) -> None:
        if stream := self.streams.get(id):
            stream.write(data)


def _connect(notice: Notice, ipv6: bool, kind: int, port: int) -> None:
    with socket.socket(socket.AF_INET6 if ipv6 else socket.AF_INET, kind) as replacement:
        if kind == socket.SOCK_STREAM:
            replacement.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        replacement.connect(("::ffff:127.0.0.1" if ipv6 else "127.0.0.1", port))
        notice.replace_socket(replacement)
