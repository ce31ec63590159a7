"""Picks a backend, and turns a run in it into states. `Run.before` is what the command saw, or the run is stale."""

from __future__ import annotations

import errno
import threading
from collections.abc import Sequence
from functools import partial
from typing import Self

from evoundo.model.errors import InputError, MachineError
from evoundo.model.policy import SandboxSettings
from evoundo.model.run import Command, LiveSnapshot, Run
from evoundo.model.scope import Scope
from evoundo.model.state import State
from evoundo.resources.inodes import same
from evoundo.sandbox import findings
from evoundo.sandbox.backends import DESIGNS, Unusable, candidates
from evoundo.sandbox.cell import Attempt, Cell
from evoundo.sandbox.exchange import HelperFailed
from evoundo.sandbox.folders import Untracked, read_changes
from evoundo.sandbox.pinning import Pinning, lacks_image
from evoundo.sandbox.untracked import really_changed
from evoundo.sandbox.views import Pins

_MOST_MOVES = 5  # times that a command is run again because the live folder moved beneath it
_WITHOUT_A_SANDBOX = "Patches, new file contents and undo need no sandbox. `evoundo doctor` tries each backend."


def open_sandbox(settings: SandboxSettings, scope: Scope, scan: LiveSnapshot | None = None) -> Sandbox:
    """Nothing starts until the first run. Without a scan, the harness stands at a made-up path: an audit."""
    return Sandbox(candidates(settings), settings, scope, scan)


class Sandbox:
    """Threads may run commands at once; each then gets a helper of its own."""

    def __init__(
        self, backends: Sequence[str], settings: SandboxSettings, scope: Scope, scan: LiveSnapshot | None
    ) -> None:
        self._backends, self._settings, self._scope, self._scan = backends, settings, scope, scan
        self.refusals: dict[str, str] = {}  # why each backend that was tried cannot run here
        self._idle: list[Cell] = []
        self._lock = threading.Lock()
        self._pinning = Pinning(scan, scope)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            self._idle.pop().close()

    def run(self, command: Command, state: State) -> Run:
        if "\0" in command.text:
            raise InputError("The command has a NUL character, which no shell can be given.", "Take it out.")
        for name in self._backends:
            if name not in self.refusals:
                try:
                    return self._run_in(name, command, state)
                except Unusable as error:
                    self.refusals[name] = f"{error.message.rstrip('.')}. {DESIGNS[name].fix}"
        reasons = "".join(f"\n  {name}: {self.refusals[name]}" for name in self._backends)
        raise MachineError(f"No sandbox works here, so the command was not run.{reasons}", _WITHOUT_A_SANDBOX)

    def _run_in(self, name: str, command: Command, state: State) -> Run:
        cell = self._take(name, command.wrapped)
        try:
            run = self._run(cell, command, state)
        except BaseException as error:
            cell.close()
            if isinstance(error, HelperFailed) and not error.started:
                raise Unusable(str(error)) from None
            if isinstance(error, HelperFailed):
                raise MachineError(f"The sandbox failed: {error}", "Nothing was changed. Try again.") from None
            raise
        if command.wrapped:
            cell.close()
        else:
            self._idle.append(cell)
        return run

    def _take(self, name: str, wrapped: bool) -> Cell:
        with self._lock:
            if self._idle and not wrapped and self._idle[-1].design is DESIGNS[name]:
                return self._idle.pop()
        try:
            return Cell(DESIGNS[name], self._settings, self._scope, self._scan, wrapped=wrapped)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise Unusable(str(error)) from None

    def _run(self, cell: Cell, command: Command, state: State) -> Run:
        # What has reached the outside must not be run twice, so it gets every dataset before it starts.
        once = command.wrapped or command.all_hosts or bool(self._settings.allow_hosts or self._settings.allow_writes)
        pinning, moves = self._pinning, 0
        state = pinning.prepare(state, every_dataset=once or not cell.design.overlay)
        while True:
            pins = pinning.pins(state)
            attempt = cell.attempt(command, state, pins, partial(lacks_image, state, pins))
            may_repeat = not (command.wrapped or attempt.allowances)
            # An agent that only read a file which has changed since has done what it would do unguarded.
            seen = {*attempt.changes, *(attempt.report.touched if may_repeat else ())}
            if may_repeat and pinning.add_images(seen, state, pins, attempt.changes, cell.view.folder):
                continue
            moved = pinning.add_moved(seen, state, cell.view)
            if not (moved and may_repeat and moves < _MOST_MOVES):
                break
            moves += 1
        before = pinning.loaded(state, {*attempt.changes, *attempt.report.touched})
        after, untracked = self._read(cell, attempt, before, pins)
        stale = findings.stale(moved[0]) if moved else None
        return Run(
            before,
            after,
            exit_code=attempt.report.exit_code,
            output=attempt.report.output.decode(errors="replace"),
            witness=cell.witness(),
            untracked=cell.volatile.finish(untracked, after, cell.view.folder) if cell.volatile else untracked,
            escapes=findings.escapes(attempt.report, cell.layout),
            stopped=findings.stop(attempt.report.limit, command.timeout, self._settings) or stale,
            allowances=attempt.allowances,
        )

    def _read(self, cell: Cell, attempt: Attempt, before: State, pins: Pins) -> tuple[State, Untracked]:
        if attempt.report.limit == "write_mb":
            return before, {}  # keeping it would fill the store in place of the sandbox
        after, untracked = read_changes(cell.view.folder, attempt.changes, before, self._scope)
        if not self._scan:
            return after, untracked
        written = {path: new for path, new in untracked.items() if not ((old := pins.get(path)) and same(old, new))}
        return after, really_changed(written, attempt.changes, self._scan, self._scope, attempt.started)
