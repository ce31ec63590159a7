"""Hands the guard's terminal to a wrapped agent for as long as it runs."""

from __future__ import annotations

import fcntl
import os
import select
import shlex
import signal
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

Send = Callable[..., None]  # to the helper


def without_shell(text: str) -> str:
    """A lone program replaces its shell, which would otherwise die of a signal that the agent takes in its stride."""
    with suppress(ValueError):
        if (words := shlex.split(text)) and shlex.join(words) == text and "=" not in words[0]:
            return f"exec {text}"
    return text


def is_interactive() -> bool:
    return os.isatty(0) and os.isatty(1)


@contextmanager
def handed_over(send: Send, *, relayed: bool) -> Iterator[None]:
    """A signal to the guard goes to the agent, which decides whether to end; the guard then judges what it did."""

    def forward(number: int) -> None:
        # A terminal has sent its own signals to the whole job already.
        if relayed or number not in (signal.SIGINT, signal.SIGQUIT) or not _is_in_foreground():
            _send_soon(send, "signal", number)

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP):
            _handle(stack, number, forward)
        if _is_in_foreground():
            stack.callback(_take_foreground)
        yield


@contextmanager
def relayed_input(send: Send) -> Iterator[None]:
    """For a helper that cannot inherit descriptors: keys and the window's size travel on the channel."""

    def forward() -> None:
        with suppress(OSError):
            while not done.is_set():
                if select.select([0], [], [], 0.05)[0]:
                    if not (data := os.read(0, 1 << 16)):
                        break
                    send("data", 0, data)
        send("data", 0, b"")

    done, forwarder = threading.Event(), threading.Thread(target=forward, daemon=True)
    with ExitStack() as stack:
        if is_interactive():
            stack.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0, termios.TCSANOW)
            _handle(stack, signal.SIGWINCH, lambda _: _send_soon(send, "resize", window_size()))
        forwarder.start()
        stack.callback(forwarder.join)
        stack.callback(done.set)
        yield


def window_size() -> bytes:
    return fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8))


def write_stream(number: int, data: bytes) -> None:
    with suppress(OSError):
        while data:
            data = data[os.write(number, data) :]


def _handle(stack: ExitStack, number: int, handler: Callable[[int], None]) -> None:
    if threading.current_thread() is threading.main_thread() and signal.getsignal(number) != signal.SIG_IGN:
        stack.callback(signal.signal, number, signal.signal(number, lambda caught, _frame: handler(caught)))


def _send_soon(send: Send, *message: object) -> None:
    """From another thread, since a signal may have interrupted this one halfway through a message."""
    threading.Thread(target=send, args=message, daemon=True).start()


def _take_foreground() -> None:
    """An agent with job control cannot give the terminal back to a process group that it cannot see."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        try:
            os.killpg(os.tcgetpgrp(terminal.fileno()), 0)
        except ProcessLookupError:
            os.tcsetpgrp(terminal.fileno(), os.getpgrp())
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _is_in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
