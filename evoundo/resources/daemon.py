"""A server process of the guard's own, in a private temporary folder."""

from __future__ import annotations

import fcntl
import json
import os
import pwd
import shutil
import stat
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from evoundo.model.errors import MachineError
from evoundo.resources.spool import sweep

_PREFIX = "evoundo-server-"
_LONGEST_PARENT = 60  # the path of a socket has at most 107 bytes
_START_SECONDS = 60
_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C"}
_HINT = "Put that right and try again. As root, the program must be one that the user `nobody` can run."


class Daemon:
    """Its process and folder go with `close`, with the last reference to it, and when the guard is killed.

    Programs run in `folder`, with none of the guard's variables, and as `nobody` if the guard is root.
    """

    def __init__(self, title: str) -> None:
        self._title = title
        self._user = _user()
        parent = _parent(for_others=bool(self._user))
        sweep(parent, _PREFIX, self._user.get("user", os.getuid()))
        self.folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        self.log = self.folder / "log"  # all that the server prints
        self._keepers: list[subprocess.Popen[bytes]] = []
        lock = os.open(self.folder, os.O_RDONLY)
        self._discard = weakref.finalize(self, _discard, self._keepers, self.folder, lock, os.getpid())
        fcntl.flock(lock, fcntl.LOCK_SH)
        self._hand_over(self.folder)

    def write(self, name: str, text: str) -> Path:
        """Makes a file in the folder, which the server may read."""
        path = self.folder / name
        path.write_text(text, encoding="utf-8")
        self._hand_over(path)
        return path

    def run(self, command: Sequence[str], *, stdin: Any = subprocess.DEVNULL, stdout: Any = subprocess.DEVNULL) -> None:
        """Runs a program to its end, such as one that makes the server's files."""
        options = {"cwd": self.folder, "env": _ENVIRONMENT, "stdin": stdin, "stdout": stdout, **self._user}
        try:
            done = subprocess.run(command, stderr=subprocess.PIPE, timeout=_START_SECONDS, **options)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise self._failure(str(error)) from None
        if done.returncode:
            raise self._failure(done.stderr.decode(errors="replace"))

    def start(self, command: Sequence[str], *, stop: int, is_ready: Callable[[], bool]) -> None:
        """`stop` is the signal that ends it at once. It must stay in the foreground."""
        job = {"command": list(command), "stop": stop, "user": self._user, "guard": os.getpid()}
        script = Path(__file__).with_name("daemon_keeper.py")
        with open(self.log, "ab") as log:
            keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", script, self.folder, json.dumps(job)],
                env={**_ENVIRONMENT, **{name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # so that it outlives a signal to the guard's group, and clears up
            )
        self._keepers.append(keeper)
        deadline = time.monotonic() + _START_SECONDS
        while not is_ready():
            if keeper.poll() is not None or time.monotonic() > deadline:
                raise self._failure(self.log.read_text(errors="replace") or "It does not answer.")
            time.sleep(0.005)

    def close(self) -> None:
        self._discard()

    def _hand_over(self, path: Path) -> None:
        if self._user:
            try:
                os.chown(path, self._user["user"], self._user["group"])
            except OSError as error:
                raise self._failure(f"Its folder cannot be given to `nobody`: {error.strerror}.") from None

    def _failure(self, output: str) -> MachineError:
        cause = " ".join(output.strip().splitlines()[-4:])[-600:]
        return MachineError(f"The private {self._title} server cannot start: {cause}", _HINT)


def _user() -> dict[str, Any]:
    """As `subprocess` takes it."""
    if os.geteuid() != 0:
        return {}
    try:
        user, group = pwd.getpwnam("nobody")[2:4]
    except KeyError:
        user = group = 65534
    return {"user": user, "group": group, "extra_groups": []}


def _parent(*, for_others: bool) -> str:
    for name in (tempfile.gettempdir(), "/tmp", "/var/tmp"):
        path = Path(name).resolve()
        if len(os.fsencode(path)) > _LONGEST_PARENT or not os.access(path, os.W_OK):
            continue
        if not for_others or all(one.stat().st_mode & stat.S_IXOTH for one in (path, *path.parents)):
            return str(path)
    hint = f"Set TMPDIR to a folder that every user can enter, with a path of at most {_LONGEST_PARENT} characters."
    raise MachineError("No temporary folder can hold the socket of a private server.", hint)


def _discard(keepers: list[subprocess.Popen[bytes]], folder: Path, lock: int, owner: int) -> None:
    # A forked worker inherits the reference, but the server is still its parent's.
    if os.getpid() == owner:
        for keeper in keepers:
            keeper.communicate(b"stop\n")
        shutil.rmtree(folder, ignore_errors=True)
    os.close(lock)
