"""Starts the command: its streams, its user, its confinement, and last the filter."""

from __future__ import annotations

import fcntl
import os
import signal
import socket
import termios
from contextlib import suppress

from . import kernel, seccomp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .protocol import Request


def launch(request: Request, streams: list[int], restrict: Callable[[], None], program: bytes) -> tuple[int, int]:
    """Returns the shell's pid and the listener. The child does little: each page that it touches is copied."""
    environment = {"PATH": os.environ.get("PATH", os.defpath), **request["environment"]}
    ours, theirs = socket.socketpair()
    drop_privileges = kernel.privilege_dropper()
    if not (pid := os.fork()):
        try:
            drop_privileges()  # first, while it is still root: a change of user would leave it nothing to keep
            _become_command(request, streams)
            restrict()
            seccomp.install(program, theirs)
            os.execve("/bin/sh", ["sh", "-c", request["text"]], environment)
        except BaseException as error:
            with suppress(OSError):
                os.write(2, f"{error}\n".encode())
                theirs.send(str(error).encode())
        finally:
            os._exit(126)
    theirs.close()
    with ours:
        return pid, seccomp.accept(ours)


def _become_command(request: Request, streams: list[int]) -> None:
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    if not isinstance(request["terminal"], list):
        os.setsid()
    if isinstance(request["terminal"], bytes):
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    if request["user"]:
        uid, gid, umask = request["user"]
        for number in (1, 2):
            os.fchown(number, uid, gid)  # or it could not open /dev/stdout
        os.umask(umask)
        os.setgroups([])
        os.setgid(gid)
        os.setuid(uid)
    kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)  # without namespaces, nothing else ends it with the helper
    os.chdir(request["folder"])
