"""The tool calls that have begun and not ended, one file each. It imports nothing slow."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from evoundo.integrations.baseline import STORE, Baseline, read_record, write_record

CALLS, _VERSION = f"{STORE}/calls", 3
_STILL_RUNNING = 3600  # seconds
_ABANDONED = 86400  # seconds; a call that the user refuses has no end
_WHILE_RUNNING, _WHILE_JUDGED = 5, 60  # seconds


class OpenCall(NamedTuple):
    key: str  # the same before and after the call, and fit for a file's name
    actor: str
    session: str | None
    note: str  # for the journal
    command: str = ""
    cwd: str = ""
    subagent: str = ""
    turn: str = ""
    began: float = 0  # 0 if its start was not seen
    entry: str | None = None  # the journal's newest when it began
    seen: str | None = None  # the newest that has been examined while it goes on
    policy: str | None = None
    ignore: Sequence[str] = ()  # as in its baseline
    # For a tool that names all that it writes: each path, with the id of its content before and after. Those are
    # empty if nothing stands there, and None if they are not known.
    edits: dict[str, list[str | None]] | None = None
    verdict: dict[str, Any] | None = None  # on those edits. If it says "held", the person was asked.
    offered: Sequence[str] = ()  # the rules that the agent writes if the person allows such calls for good
    is_background: bool = False  # it has returned, and goes on
    settings: dict[str, str | None] | None = None  # the files that keep the hook on, by full path, in Latin-1
    git: dict[str, Any] | None = None  # the repository's hooks and risky settings

    def begin(self, root: str, known: Baseline) -> OpenCall:
        """Each call keeps its own start, since one that runs beside it moves the latest baseline on."""
        call = self._replace(began=time.time(), entry=known.entry, policy=known.policy, ignore=known.ignore)
        call.save(root)
        return call

    @property
    def is_recent(self) -> bool:
        """Whether it is believed to run, though nothing has reported its end."""
        return self.began > time.time() - _STILL_RUNNING

    def save(self, root: str) -> None:
        os.makedirs(f"{root}/{CALLS}", 0o700, exist_ok=True)
        write_record(f"{root}/{CALLS}/{self.key}", self._asdict(), _VERSION)

    def end(self, root: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(f"{root}/{CALLS}/{self.key}")


def find(root: str, key: str) -> OpenCall | None:
    fields = read_record(f"{root}/{CALLS}/{key}", _VERSION)
    return OpenCall(**fields) if fields.keys() == {*OpenCall._fields} else None


def open_calls(root: str) -> list[OpenCall]:
    found = []
    for name in os.listdir(f"{root}/{CALLS}") if os.path.isdir(f"{root}/{CALLS}") else ():
        with suppress(FileNotFoundError):
            if os.stat(file := f"{root}/{CALLS}/{name}").st_mtime < time.time() - _ABANDONED:
                os.unlink(file)
            elif "." not in name and (call := find(root, name)):
                found.append(call)
    return found


def hook_delay(root: str) -> float:
    """For how many seconds a watcher leaves a refused edit to the hook, which can also tell the agent."""
    import fcntl

    with suppress(OSError), open(f"{root}/{STORE}/hook", "rb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return _WHILE_JUDGED
    return _WHILE_RUNNING if any(call.is_recent and not call.is_background for call in open_calls(root)) else 0


def running_this(root: str) -> OpenCall | None:
    """The agent's call that started this process. Agents give their commands the session's id in some variable.

    The variable alone says too little: a person's terminal may have inherited it from a session that is long over.
    """
    return next((call for call in open_calls(root) if call.command and call.session in os.environ.values()), None)
