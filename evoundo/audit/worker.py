"""A process that judges records one at a time, so that a crash costs one record and is known by name."""

from __future__ import annotations

import gc
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from evoundo.audit.judge import AuditSettings, judge, undecided
from evoundo.audit.record import AuditResult, Deferred, Record
from evoundo.model.verdict import Finding

TIME_LIMIT = 1800  # seconds for one record
ATTEMPTS = 2  # a worker may die for a reason that has nothing to do with its record
DIED = Finding(
    "failed",
    "",
    "Each worker that tried this record died.",
    hint="If memory ran out, lower --jobs. Otherwise this is a bug in EvoUndo.",
)
_GRACE = 5


class AuditWorker:
    """The process starts with the first record, and again after a death."""

    def __init__(self, time_limit: float = TIME_LIMIT) -> None:
        self._time_limit = time_limit
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._closed = False

    def judge(self, record: Record | Deferred, settings: AuditSettings) -> AuditResult:
        for _ in range(ATTEMPTS):
            if not (process := self._running()):
                break
            assert process.stdin and process.stdout
            with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
                pickle.dump((record, settings), process.stdin)
                process.stdin.flush()
                if not select.select([process.stdout], [], [], self._time_limit)[0]:
                    self.stop()
                    message = f"The record was not judged within {self._time_limit:g} seconds."
                    return undecided(record, Finding("timeout", "", message, hint="Lower its [verify] settings."))
                result: AuditResult = pickle.load(process.stdout)
                return result
            self.stop()
        return undecided(record, DIED)

    def interrupt(self) -> None:
        """Makes a `judge` that another thread is in return soon."""
        with self._lock:
            self._closed = True
            if self._process:
                self._process.terminate()

    def stop(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process:
            process.terminate()
            with suppress(BrokenPipeError), process:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_GRACE)
                process.kill()

    def _running(self) -> subprocess.Popen[bytes] | None:
        with self._lock:
            if not self._closed and not self._process:
                # -P: the current folder may be a harness, whose json.py must not be imported. With a session of its
                # own, the worker leaves Ctrl-C to its parent.
                command = [sys.executable, "-P", "-X", "utf8", "-m", __name__]
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
            return None if self._closed else self._process


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    gc.set_threshold(50_000)  # the trees of large files are many objects, and few of them are garbage
    with suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, _unwind)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
            while True:
                pickle.dump(judge(*pickle.load(sys.stdin.buffer)), answers)
                answers.flush()
        _unwind()


def _unwind(*_: object) -> None:
    """So that a sandbox is cleared away. It acts once: the parent's signal and the end of its pipe come together."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt


def _end_with_parent() -> None:
    hang_up = select.poll()
    hang_up.register(0, select.POLLHUP)
    hang_up.poll()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


if __name__ == "__main__":
    _serve()
