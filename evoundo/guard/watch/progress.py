"""How far each stage has come, and when a slow one takes its next turn."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from evoundo.guard.enforced import commits_since
from evoundo.guard.harness import OpenHarness
from evoundo.guard.results import WatchedEntry
from evoundo.guard.watch.judging import Judged, Turn
from evoundo.guard.watch.pending import is_outside_edit
from evoundo.guard.watch.stages import Stage
from evoundo.guard.watch.worker import StageProcess, as_error
from evoundo.model.errors import EvoUndoError, MachineError

Report = WatchedEntry | EvoUndoError | None
# For how many seconds a hook or a plugin may keep a refused edit from being taken back, since it will answer for it.
HookDelay = Callable[[], float]

_GIVE_UP = 15  # seconds of failing again and again
_OUTRUN, _OUTRUN_TURNS = 90, 10  # seconds and turns of trying in vain to take a refused change back
_BETWEEN_TURNS = 0.5  # seconds, after one that left its work unfinished
# A busy database brings rows without end. Beyond a few seconds' work, judging only those takes a 40th of a core.
_REST, _WITHOUT_REST, _LONGEST_REST = 40, 4, 300


class PassedOver(MachineError):
    """What a stage could not judge or take back. The watcher goes on guarding the rest."""


@dataclass
class StageProgress:
    """Of one stage. It moves past an entry only when its verdict has been carried out."""

    judged: str | None
    unfinished_since: float = 0
    failing_since: float = 0
    not_before: float = 0
    _has_told: bool = False
    _unfinished_turns: int = 0

    @property
    def waited(self) -> float:
        """For how long its work has been unfinished."""
        return time.monotonic() - self.unfinished_since if self.unfinished_since else 0

    def end(self, turn: Turn, result: Judged) -> None:
        if result.is_done:
            self.judged, self.unfinished_since, self._unfinished_turns = turn.until, 0, 0
        else:
            now = time.monotonic()
            self.unfinished_since, self.not_before = self.unfinished_since or now, now + _BETWEEN_TURNS
            self._unfinished_turns += 1

    def check_not_outrun(self, settle: float) -> None:
        if self._unfinished_turns > _OUTRUN_TURNS and self.waited > settle + _OUTRUN:
            raise MachineError(
                "A refused change cannot be taken back: its file is never at rest, or its database stays locked.",
                "Stop the agent.",
            )

    def trying(self, work: Iterator[Report]) -> Iterator[Report]:
        """An error may pass, so the same work is tried again, after a longer pause each time."""
        try:
            yield from work
        except Exception as cause:
            now, error = time.monotonic(), as_error(cause)
            failing = now - (self.failing_since or now)
            if failing >= _GIVE_UP:
                raise MachineError(error.message, error.hint) from cause
            if failing and not self._has_told:  # not at once, since the store may just be being removed
                yield MachineError(error.message, "The watcher tries again.")
            self.failing_since, self._has_told = self.failing_since or now, bool(failing)
            self.not_before = now + min(max(failing, _BETWEEN_TURNS), 4)


@dataclass
class _SlowProgress(StageProgress):
    running: tuple[StageProcess, Turn] | None = None
    began: float = 0
    paid_off: float = 0  # when its work on rows will have been made up for by rest


class SlowStages:
    """The checks and the laws. Each has a process while it works, so neither delays the other."""

    def __init__(self, judged: str | None, hook_delay: HookDelay) -> None:
        self._checks, self._laws, self._hook_delay = _SlowProgress(judged), _SlowProgress(judged), hook_delay
        self._idle: StageProcess | None = None

    @property
    def judged(self) -> str | None:
        return self._laws.judged

    def start(self, harness: OpenHarness, until: str | None, policy: bytes, last_write: float) -> None:
        """For the edits up to `until`, which have passed the rules. `last_write` is when a file was last written."""
        checks, laws = self._checks, self._laws
        if not (harness.has_checks or harness.store.snapshot().copies):
            checks.judged = until
        stages: list[tuple[Stage, _SlowProgress, str | None]] = [
            ("checks", checks, until),
            ("laws", laws, checks.judged),
        ]
        for stage, progress, until in stages:
            now = time.monotonic()
            is_resting = now < progress.paid_off - _REST * _WITHOUT_REST and last_write < progress.began
            if not (progress.running or progress.judged == until or now < progress.not_before or is_resting):
                self._start(harness, progress, stage, until, policy)

    def results(self) -> Iterator[Report]:
        for progress in self._checks, self._laws:
            yield from progress.trying(self._result(progress))
            progress.check_not_outrun(0)

    def close(self) -> None:
        """A turn that is cut short is taken again. So are the last checks, which may have met a half-removed folder."""
        self._checks.judged = self._laws.judged
        for progress in self._checks, self._laws:
            if progress.running:
                progress.running[0].close()
            progress.running = None
        if self._idle:
            self._idle.close()
        self._idle = None

    def _start(
        self, harness: OpenHarness, progress: _SlowProgress, stage: Stage, until: str | None, policy: bytes
    ) -> None:
        fresh = commits_since(harness.store, progress.judged) or ()
        if not any(is_outside_edit(harness.store, commit.entry) for commit in fresh):
            progress.judged = until
            return
        is_hooks_first, is_second_look = progress.waited < self._hook_delay(), bool(progress.unfinished_since)
        if not (is_hooks_first and is_second_look):
            turn = Turn(stage, progress.judged, until, policy, is_second_look, is_hooks_first)
            process, self._idle = self._idle or StageProcess(), None
            progress.running, progress.began = (process, turn), time.monotonic()
            process.start(harness, turn)

    def _result(self, progress: _SlowProgress) -> Iterator[Report]:
        if not (progress.running and (result := progress.running[0].result())):
            return
        (process, turn), progress.running = progress.running, None
        if self._idle or process.is_spent or isinstance(result, EvoUndoError):
            process.close()
        else:
            self._idle = process
        if isinstance(result, EvoUndoError):
            raise result
        progress.end(turn, result)
        now, progress.failing_since = time.monotonic(), 0
        paid_off = max(progress.paid_off, now) + _REST * result.cpu_seconds * result.is_only_rows
        progress.paid_off = min(paid_off, now + _REST * _WITHOUT_REST + _LONGEST_REST)
        yield from result.lines
        yield from map(PassedOver, result.problems)
