"""A child process that takes the slow stages' turns, so that the watcher stays free to act and its memory flat."""

from __future__ import annotations

import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from evoundo.guard.harness import OpenHarness, open_live
from evoundo.guard.watch.caches import drop_caches
from evoundo.guard.watch.judging import Judged, Turn, take_turn
from evoundo.live import Live
from evoundo.live.revival import is_gone
from evoundo.model.errors import EvoUndoError, MachineError, machine_error
from evoundo.model.scope import STORE
from evoundo.store.marks import has_lost_object_folders

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_MOST_TURNS = 30
_LAST_WORDS = 2.0  # seconds that it gets to clear its sandbox away


class StageProcess:
    def __init__(self) -> None:
        self._turns = 0
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-X", "utf8", "-c", _START, *filter(None, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd="/",
            start_new_session=True,  # Ctrl-C is for the watcher to act on
        )

    @property
    def is_spent(self) -> bool:
        return self._turns >= _MOST_TURNS or self._process.poll() is not None

    def start(self, harness: OpenHarness, turn: Turn) -> None:
        assert self._process.stdin
        self._turns += 1
        with suppress(BrokenPipeError):  # `result` says so
            pickle.dump((harness.root, harness.policy, turn), self._process.stdin)
            self._process.stdin.flush()

    def result(self) -> Judged | EvoUndoError | None:
        """None while it works."""
        assert self._process.stdout
        if not select.select([self._process.stdout], [], [], 0)[0]:
            return None
        try:
            result: Judged | EvoUndoError = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            return MachineError(f"The process that verifies changes ended with status {self._process.wait()}.")
        return result

    def close(self) -> None:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        try:
            self._process.wait(_LAST_WORDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._process.stdout.close()


def serve() -> None:
    """It ends when the pipe closes, also in the middle of a turn, so it never outlives the watcher."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    threading.Thread(target=_end_with_the_pipe, args=(requests.fileno(),), daemon=True).start()
    with suppress(EOFError, KeyboardInterrupt, BrokenPipeError):
        while True:
            root, policy, turn = pickle.load(requests)
            answer: Judged | EvoUndoError
            try:
                signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the sandbox is cleared away
                harness = OpenHarness(root, _live_at(root), policy=policy)
                began = sum(os.times()[:4])
                answer = take_turn(harness, harness.look(), turn)
                answer = replace(answer, cpu_seconds=sum(os.times()[:4]) - began)
            except Exception as cause:
                error = as_error(cause)
                answer = MachineError(error.message, error.hint)
            finally:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
            answers.write(pickle.dumps(answer))
            answers.flush()
            drop_caches()


@cache
def _live_at(root: Path) -> Live:
    """It is for the watcher to say whether a store that is gone comes back."""
    if is_gone(root / STORE) or has_lost_object_folders(root / STORE):
        raise MachineError(f"The store of {root} is gone.")
    live = open_live(root, "evoundo watch")
    live.rows, live.revives = "due", False
    return live


def _end_with_the_pipe(fd: int) -> None:
    poll = select.poll()
    poll.register(fd, select.POLLHUP)
    poll.poll()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def as_error(error: Exception) -> EvoUndoError:
    if isinstance(error, EvoUndoError):
        return error
    if isinstance(error, OSError):
        return machine_error(error)
    if os.environ.get("EVOUNDO_DEBUG"):
        traceback.print_exception(error)
    hint = "This is a bug in EvoUndo. Start the watcher with EVOUNDO_DEBUG=1 for a traceback to report."
    return MachineError(f"Unexpected {type(error).__name__}: {error}", hint)
