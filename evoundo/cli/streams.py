"""Standard streams whose writes cannot fail, so that a closed pipe or a full disk interrupts no command."""

from __future__ import annotations

import io
import os
import sys
from contextlib import suppress
from typing import Any

_QUEUED_WRITES, _SECONDS_TO_DRAIN = 1000, 1


class _Output(io.FileIO):
    """After a write has failed, it drops the rest: output with a hole in it would be worse than none."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            while not self.error:
                if (written := super().write(data)) is not None:
                    return written
                from select import select

                select([], [self], [])  # another program has made the descriptor non-blocking
        except OSError as error:
            self.error = error
        return len(data)


def open_streams() -> None:
    # A service may be started with one closed. In this order, each gets its own descriptor, which no other file may.
    for name, mode in {"stdin": "r", "stdout": "w", "stderr": "w"}.items():
        if getattr(sys, name) is None:
            setattr(sys, name, null := open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(null.fileno(), True)
            setattr(sys, f"__{name}__", null)  # or it would be closed once it is replaced
    for name in ("stdout", "stderr"):
        if (old := getattr(sys, name)) is getattr(sys, f"__{name}__"):
            output = io.BufferedWriter(_Output(old.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(output, old.encoding, "backslashreplace", line_buffering=True))


def stdout_error() -> OSError | None:
    """Why some of what was printed did not arrive."""
    sys.stdout.flush()
    output = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return output.error if isinstance(output, _Output) else None


class _QueuedOutput(io.RawIOBase):
    """A thread writes it. What finds the queue full is dropped."""

    def __init__(self, fd: int) -> None:
        import atexit
        import queue
        import threading

        self._output, self._queue = _Output(fd, "w", closefd=False), queue.Queue[bytes](_QUEUED_WRITES)
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()
        atexit.register(self._finish)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if not self._queue.full():
            self._queue.put(bytes(data))
        return len(data)

    def _drain(self) -> None:
        while data := self._queue.get():
            while data:
                data = data[self._output.write(data) :]

    def _finish(self) -> None:
        from queue import Full

        with suppress(Full):
            self._queue.put(b"", timeout=_SECONDS_TO_DRAIN)
            self._thread.join(_SECONDS_TO_DRAIN)


def never_wait_for_readers() -> None:
    """For a guard that runs unattended, which a pipe that nobody reads must not stop."""
    for name in ("stdout", "stderr"):
        old = getattr(sys, name)
        if isinstance(getattr(getattr(old, "buffer", None), "raw", None), _Output) and not old.isatty():
            output = io.BufferedWriter(_QueuedOutput(old.fileno()))
            setattr(sys, name, io.TextIOWrapper(output, old.encoding, "backslashreplace", line_buffering=True))
