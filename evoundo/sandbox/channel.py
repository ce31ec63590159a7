"""The guard's channel to a helper, and the helper that runs on this machine."""

from __future__ import annotations

import os
import selectors
import socket
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from evoundo.sandbox import terminal
from evoundo.sandbox.inside.protocol import Unpacker, pack
from evoundo.sandbox.workspace import Workspace

if TYPE_CHECKING:
    from evoundo.sandbox.inside.protocol import Message, Request


def helper_arguments(source: Path | str, *arguments: object) -> list[str]:
    """For a Python that is to run the package `inside`, which lies in the folder `source`."""
    start = "import sys; sys.path.append(sys.argv[1]); from inside.main import main; main(*sys.argv[2:])"
    return ["-I", "-S", "-X", "utf8", "-c", start, str(source), *map(str, arguments)]


class Channel(ABC):
    """Any thread may send; one receives."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._selector = selectors.PollSelector()
        self._selector.register(connection, selectors.EVENT_READ)
        self._unpacker = Unpacker()
        self._received: deque[Message] = deque()
        self._sending = threading.Lock()

    def send(self, *message: object) -> None:
        with self._sending, suppress(OSError):  # `receive` tells that the helper is gone
            self._connection.sendall(pack(*message))

    def receive(self, timeout: float | None) -> Message | None:
        """None if no whole message came in time."""
        if not self._received and self._selector.select(timeout):
            try:
                data = self._connection.recv(1 << 18)
            except OSError:
                data = b""
            if not data:
                return "failed", f"its helper ended: {self._stderr().strip()[-2000:] or 'it was killed'}"
            self._received += self._unpacker.feed(self._payload(data))
        return self._received.popleft() if self._received else None

    def close(self) -> None:
        """The helper then ends, and every process of the command with it."""
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
        self._connection.close()

    @abstractmethod
    def run_on_terminal(self, request: Request) -> AbstractContextManager[None]:
        """Starts a wrapped agent, which has the guard's streams and gets its signals until the block ends."""

    def _payload(self, data: bytes) -> bytes:
        return data

    @abstractmethod
    def _stderr(self) -> str:
        """What the helper wrote to stderr."""


def require_linux() -> None:
    """The first step of a backend whose helper runs on this machine."""
    if sys.platform != "linux" or os.uname().machine not in ("x86_64", "aarch64"):
        raise OSError("this machine does not run Linux on x86-64 or arm64")


class LocalChannel(Channel):
    """If `wrapped`, the helper joins the guard's job with its streams, so Ctrl-C and Ctrl-Z reach the agent."""

    def __init__(self, workspace: Workspace, confinement: str, *, wrapped: bool) -> None:
        """`confinement` is one of those in `inside/main.py`."""
        self._errors = Path(workspace.path, "errors")
        arguments = helper_arguments(Path(__file__).parent, confinement, workspace.path, workspace.in_use)
        with ExitStack() as stack:
            self._streams = [os.dup(number) for number in range(3)] if wrapped else []
            for descriptor in self._streams:
                stack.callback(os.close, descriptor)
            ours, theirs = socket.socketpair()
            super().__init__(ours)
            with theirs, self._errors.open("wb") as errors:
                self._process = subprocess.Popen(
                    [sys.executable, *arguments],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=errors,
                    cwd="/",
                    pass_fds=(workspace.in_use, *self._streams),
                    start_new_session=not wrapped,
                )
            self._close_streams = stack.pop_all().close

    def close(self) -> None:
        super().close()
        self._process.wait()
        self._close_streams()

    @contextmanager
    def run_on_terminal(self, request: Request) -> Iterator[None]:
        with terminal.handed_over(self.send, relayed=False):
            self.send("run", {**request, "terminal": self._streams})
            yield

    def _stderr(self) -> str:
        return self._errors.read_text(errors="replace")
