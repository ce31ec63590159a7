"""The helper's channel to the guard, and its wait for whatever happens next."""

from __future__ import annotations

import os
import select

from .protocol import Unpacker, pack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .protocol import Message


class GuardGone(BaseException):
    """The guard has closed the channel, or died."""


class Loop:
    """The channel is stdin and stdout. A message without a handler is for a run that has ended, and is dropped."""

    def __init__(self) -> None:
        self._incoming, self._outgoing = os.dup(0), os.dup(1)
        self._unpacker = Unpacker()
        self._messages: list[Message] = []
        self.handlers: dict[str, Callable[..., object]] = {}
        self._poll = select.poll()
        self._watchers: dict[int, Callable[[int], object]] = {}
        self.watch(self._incoming, self._receive)

    def send(self, *message: object) -> None:
        data = memoryview(pack(*message))
        try:
            while data:
                data = data[os.write(self._outgoing, data) :]
        except OSError:
            raise GuardGone from None

    def watch(self, descriptor: int, watcher: Callable[[int], object], events: int = select.POLLIN) -> None:
        """The watcher is called with the events that happened."""
        self._watchers[descriptor] = watcher
        self._poll.register(descriptor, events)

    def forget(self, descriptor: int) -> None:
        if self._watchers.pop(descriptor, None):
            self._poll.unregister(descriptor)

    def turn(self, seconds: float | None) -> None:
        """Handles one thing at a time, so that a handler can change how the next message is handled."""
        if self._messages:
            kind, *values = self._messages.pop(0)
            if handler := self.handlers.get(kind):
                handler(*values)
            return
        ready = self._poll.poll(None if seconds is None else max(seconds, 0) * 1000)
        for descriptor, events, watcher in [(number, events, self._watchers[number]) for number, events in ready]:
            if self._watchers.get(descriptor) is watcher:  # an earlier watcher may have closed it
                watcher(events)

    def _receive(self, _events: int) -> None:
        try:
            data = os.read(self._incoming, 1 << 16)
        except OSError:
            data = b""
        if not data:
            raise GuardGone
        self._messages += self._unpacker.feed(data)
