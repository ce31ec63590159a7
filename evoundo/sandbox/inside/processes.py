"""The processes below the helper: counts them, keeps their signals among them, and ends them."""

from __future__ import annotations

import errno
import os
import select
import signal
import time
from contextlib import suppress

from . import kernel
from .nested import has_own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .loop import Loop
    from .seccomp import Notice

_PAGE = os.sysconf("SC_PAGE_SIZE")
_ENDING = (signal.SIGTERM, signal.SIGKILL, signal.SIGHUP)


class Process:
    def __init__(self, pid: int) -> None:
        fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
        self.pid, self.state, self.parent, self.group = pid, fields[0], int(fields[1]), int(fields[2])
        self.resident = int(fields[21]) * _PAGE

    def command_line(self) -> str:
        return os.fsdecode(_read(f"/proc/{self.pid}/cmdline").replace(b"\0", b" ")).strip() or f"process {self.pid}"

    def own_memory(self) -> int:
        """Slower than `resident`, but a page that several processes share counts once, and mapped files do not."""
        rows = [line.split() for line in _read(f"/proc/{self.pid}/smaps_rollup").splitlines()]
        return 1024 * sum(int(row[1]) for row in rows if row[0] in (b"Pss_Anon:", b"Pss_Shmem:"))

    def nameless_files(self) -> Iterator[tuple[tuple[int, int], int]]:
        """The inode and the bytes of each open file that no folder lists, such as Python's `TemporaryFile`."""
        with suppress(OSError):
            for number in os.listdir(folder := f"/proc/{self.pid}/fd"):
                with suppress(OSError):
                    if not (status := os.stat(f"{folder}/{number}")).st_nlink:
                        yield (status.st_dev, status.st_ino), 512 * status.st_blocks


class Processes:
    CALLS = ("kill", "pidfd_send_signal")

    def __init__(self, loop: Loop, *, isolated: bool) -> None:
        self._loop, self._isolated = loop, isolated
        self.shell = 0
        self.exit_code: int | None = None

    def alive(self) -> list[Process]:
        children: dict[int, list[Process]] = {}
        for process in _all():
            children.setdefault(process.parent, []).append(process)
        found = children.get(os.getpid(), [])
        for process in found:
            found += children.pop(process.pid, [])
        return [process for process in found if process.state != b"Z"]

    def observe(self, notice: Notice) -> None:
        target = notice.integer(0) if notice.name == "kill" else int(notice.about_descriptor(0).get("Pid", 0))
        number = notice.integer(1)
        if self._isolated and has_own(notice.pid, "pid"):
            notice.proceed()  # its numbers are its own, and name nothing outside
        elif number and target and self._is_outside(target):
            self._loop.send("blocked", "signal", f"process {target}" if target > 0 else f"process group {-target}")
            notice.finish(errno.EPERM)
        elif number in _ENDING and target > 0 and _parent_of(target) == notice.pid:
            _end_child(target, number)
            notice.finish()
        else:
            notice.proceed()

    def reap(self) -> bool:
        """Collects the children that have ended. Returns whether any are left."""
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self.shell and self.exit_code is None:
                    code = os.waitstatus_to_exitcode(child[1])
                    self.exit_code = code if code >= 0 else 128 - code
        except ChildProcessError:
            return False
        return True

    def end_all(self) -> None:
        while self.reap():
            # For process 1 of a namespace, -1 means that namespace and nothing else.
            for pid in [-1] if self._isolated and os.getpid() == 1 else [process.pid for process in self.alive()]:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.001)

    def _is_outside(self, target: int) -> bool:
        if self._isolated:
            # A number that this namespace has not given out yet can only be from the machine: a pid file, say.
            return abs(target) == 1 or abs(target) > int(_read("/proc/loadavg").split()[-1])
        if target == -1:
            return True
        aimed = {one.pid for one in _all() if target in (one.pid, -one.group) and one.state != b"Z"}
        return bool(aimed - {process.pid for process in self.alive()}) and any(map(_is_alive, aimed))


def _end_child(pid: int, number: int) -> None:
    """Waits a moment for its end. Otherwise its SIGCHLD could interrupt the second call of a shell's `kill A B`."""
    process = kernel.call("pidfd_open", pid, 0)
    try:
        os.kill(pid, number)
        (ending := select.poll()).register(process)
        ending.poll(100)
    finally:
        os.close(process)


def _parent_of(pid: int) -> int | None:
    try:
        return Process(pid).parent
    except IndexError:
        return None


def _is_alive(pid: int) -> bool:
    try:
        return Process(pid).state != b"Z"
    except IndexError:
        return False


def _all() -> list[Process]:
    found = []
    for name in os.listdir("/proc"):
        if name.isdigit():
            with suppress(IndexError):  # it has ended meanwhile
                found.append(Process(int(name)))
    return found


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(4096)
    except OSError:
        return b""
