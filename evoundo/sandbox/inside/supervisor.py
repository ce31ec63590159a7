"""One run, from the start of its command to the end of its last process."""

from __future__ import annotations

import errno
import fcntl
import os
import select
import termios
import time
from contextlib import ExitStack, suppress
from functools import cache

from . import kernel, seccomp
from .launch import launch
from .private_copies import PrivateCopies
from .processes import Process, Processes
from .relay import Relay, Stream
from .sockets import Sockets
from .writes import WriteObserver

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .attached import CopiedAttachments
    from .landlock import Landlock
    from .loop import Loop
    from .namespaces import Namespaces
    from .protocol import Request

_TICK = 0.02  # seconds between looks at the limits
# Some processes end by themselves just after their parent. A busy one, or a wrapped agent's, gets longer.
_GRACE, _LONG_GRACE = 0.25, 2.0


@cache
def _program(reads: bool) -> bytes:
    return seccomp.program((*WriteObserver.CALLS, *Sockets.CALLS, *Processes.CALLS), reads=reads)


class Supervisor:
    def __init__(
        self, request: Request, loop: Loop, confinement: Namespaces | Landlock, attached: CopiedAttachments
    ) -> None:
        self._attached = attached
        self._request, self._loop, self._confinement = request, loop, confinement
        copies = PrivateCopies(request)
        self._writes = WriteObserver(request, loop, copies, attached, isolated=confinement.isolated)
        self._relay = Relay(loop, request["servers"])
        self._sockets = Sockets(loop, self._writes, self._relay, isolated=confinement.isolated)
        self._processes = Processes(loop, isolated=confinement.isolated)
        observers = (self._writes, self._sockets, self._processes, copies)
        self._observers = {name: observer.observe for observer in observers for name in observer.CALLS}
        self._limit: str | None = None
        self._printed = 0

    def run(self) -> None:
        self._loop.handlers |= {"stop": self._stop, "signal": self._signal, "resize": self._resize}
        with ExitStack() as cleanup:
            self._attached.copy_in()
            cleanup.callback(self._attached.copy_out)
            cleanup.callback(self._writes.finish)
            cleanup.callback(self._relay.close)
            try:
                self._start(cleanup)
                self._wait()
            finally:
                self._processes.end_all()
            self._limit = self._limit or self._passed_limit([])
        self._loop.send("ended", self._processes.exit_code, self._limit)
        if self._sockets.serving:
            self._confinement.renew_network()  # or a port that it used would stay taken for a minute

    def _start(self, cleanup: ExitStack) -> None:
        def watch(descriptor: int, watcher: Callable[[int], object]) -> None:
            cleanup.callback(os.close, descriptor)
            cleanup.callback(self._loop.forget, descriptor)
            self._loop.watch(descriptor, watcher)

        if self._request["terminal"]:
            streams = self._terminal(self._request["terminal"])
        else:
            output, printing = os.pipe()
            os.set_blocking(output, False)
            streams = [os.open(os.devnull, os.O_RDONLY), printing, printing]
            watch(output, lambda _: self._read_output(output))
            cleanup.callback(self._read_output, output)
        try:
            program = _program(self._writes.sees_reads)
            self._processes.shell, listener = launch(self._request, streams, self._confinement.restrict, program)
        finally:
            for stream in set(streams):
                os.close(stream)
        self._loop.send("started")
        if isinstance(self._request["terminal"], list):
            os.setpgid(0, 0)  # the agent stays in the guard's job; the helper must outlive a kill of that job
        shell = kernel.call("pidfd_open", self._processes.shell, 0)
        watch(shell, lambda _: self._shell_ended(shell))
        watch(listener, lambda events: self._observe(listener, events))

    def _terminal(self, terminal: list[int] | bytes | str) -> list[int]:
        if isinstance(terminal, list):
            for descriptor in terminal:
                os.set_inheritable(descriptor, False)
            return terminal
        if isinstance(terminal, bytes):
            ours, theirs = os.openpty()
            self._relay.streams[0] = Stream(self._loop, 1, ours)
            self._resize(terminal)
            return [theirs] * 3
        streams = []
        for number in range(3):
            ours, theirs = os.pipe()[:: 1 if number else -1]
            self._relay.streams[number] = Stream(self._loop, number, ours, reads=number > 0, writes=number == 0)
            streams.append(theirs)
        return streams

    def _wait(self) -> None:
        started, timeout = time.monotonic(), self._request["timeout"]
        due = started + _TICK
        while self._processes.exit_code is None and not self._limit:
            self._loop.turn(due - time.monotonic())
            if (now := time.monotonic()) >= due and not self._limit:
                spent = time.process_time()
                self._processes.reap()
                taken = now - started - self._relay.waited()
                late = timeout is not None and taken > timeout and self._processes.exit_code is None
                self._limit = "timeout" if late else self._passed_limit(self._processes.alive())
                due = now + min(max(_TICK, 20 * (time.process_time() - spent)), 1)
        ended = time.monotonic()
        while not self._limit and self._processes.reap():
            self._loop.turn(0.005)
            left = self._processes.alive()
            self._limit = self._limit or self._passed_limit(left)
            busy = any(process.state in b"RD" for process in left)
            if time.monotonic() - ended > (_LONG_GRACE if busy or self._request["terminal"] else _GRACE):
                for process in left:
                    self._loop.send("blocked", "process", process.command_line())
                return

    def _passed_limit(self, processes: list[Process]) -> str | None:
        limits = self._request["limits"]
        if len(processes) > limits["processes"]:
            return "processes"
        most = limits["memory_mb"] << 20
        if sum(one.resident for one in processes) > most and sum(one.own_memory() for one in processes) > most:
            return "memory_mb"
        nameless = {inode: size for one in processes for inode, size in one.nameless_files()}
        return "write_mb" if self._writes.written.growth() + sum(nameless.values()) > limits["write_mb"] << 20 else None

    def _shell_ended(self, shell: int) -> None:
        self._loop.forget(shell)
        self._processes.reap()

    def _observe(self, listener: int, events: int) -> None:
        if not events & select.POLLIN:  # no process is left under the filter
            self._loop.forget(listener)
            return
        try:
            notice = seccomp.Notice(listener)
        except FileNotFoundError:  # the caller was killed meanwhile
            return
        try:
            self._observers[notice.name](notice)
        except OSError as error:
            if isinstance(error, PermissionError) and str(error.filename).startswith("/proc/"):
                self._loop.send("blocked", "unseen", Process(notice.pid).command_line())
            notice.finish(error.errno or errno.EIO)
        except RecursionError:
            notice.finish(errno.ENAMETOOLONG)

    def _read_output(self, output: int) -> None:
        with suppress(BlockingIOError):
            data = os.read(output, 1 << 20)
            if not data:
                self._loop.forget(output)
                return
            self._printed += len(data)
            self._loop.send("output", data)
            if self._printed > self._request["limits"]["output_mb"] << 20:
                self._limit = self._limit or "output_mb"

    def _stop(self) -> None:
        self._limit = "stopped"

    def _signal(self, number: int) -> None:
        """Goes to the whole command, as a terminal's signal would."""
        for process in self._processes.alive():
            with suppress(ProcessLookupError):
                os.kill(process.pid, number)

    def _resize(self, size: bytes) -> None:
        with suppress(KeyError, OSError, ValueError):
            fcntl.ioctl(self._relay.streams[0].descriptor, termios.TIOCSWINSZ, size)
