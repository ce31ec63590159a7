"""Picks a backend, and turns a run in it into states. `Run.before` is what the command saw, or the run is stale."""

from __future__ import annotations

import errno
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

from evoundo.model.change import Change
from evoundo.model.errors import InputError, MachineError, NoSandbox
from evoundo.model.outside import Outside, amend, merged
from evoundo.model.policy import SandboxSettings
from evoundo.model.run import Command, LiveSnapshot, Run
from evoundo.model.scope import Scope
from evoundo.model.state import Excerpt, State
from evoundo.resources.inodes import same
from evoundo.sandbox import findings
from evoundo.sandbox.backend import Backend
from evoundo.sandbox.exchange import HelperFailed
from evoundo.sandbox.folders import Untracked, read_changes
from evoundo.sandbox.pinning import Pinning, lacks_image
from evoundo.sandbox.servers import ServerCopies, ServerRoute, routes_to
from evoundo.sandbox.table import candidates
from evoundo.sandbox.untracked import really_changed
from evoundo.sandbox.views import Pins
from evoundo.sandbox.worker import Worker, WorkerRun

_MOST_MOVES = 5  # times that a command is run again because the live folder moved beneath it
_PATIENCE = 1  # seconds; a client may give up on a server that takes longer to load
_WITHOUT_A_SANDBOX = "Patches, new file contents and undo need no sandbox. `evoundo doctor` tries each backend."


class _Unusable(MachineError):
    """A backend could not start the command, so nothing has run."""


def open_sandbox(
    settings: SandboxSettings, scope: Scope, scan: LiveSnapshot | None = None, *, dry_run: bool = False
) -> Sandbox:
    """Nothing starts until the first run. Without a scan, the harness stands at a made-up path: an audit."""
    return Sandbox(candidates(settings), settings, scope, scan, dry_run=dry_run)


class Sandbox:
    """Threads may run commands at once; each then gets a helper of its own. In a `dry_run`, none lets anything out."""

    def __init__(
        self,
        backends: Sequence[Backend],
        settings: SandboxSettings,
        scope: Scope,
        scan: LiveSnapshot | None,
        *,
        dry_run: bool = False,
    ) -> None:
        self._dry_run = dry_run
        self.outside: list[Outside] = []  # what all runs so far have let out
        self._backends, self._settings, self._scope, self._scan = backends, settings, scope, scan
        self.refusals: dict[str, str] = {}  # why each backend that was tried cannot run here
        self._idle: list[Worker] = []
        self._lock = threading.Lock()
        self._pinning = Pinning(scan, scope)
        self._servers = [scan.last_seen(one) for one in scope.attachments.servers] if scan else []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object = None, error: BaseException | None = None, _trace: object = None) -> None:
        amend(error, merged(self.outside))
        while self._idle:
            self._idle.pop().close()

    def run(self, command: Command, state: State) -> Run:
        """If a mutation's first run can get no copy of a server, that is an error. Any other run is `unserved`."""
        if "\0" in command.text:
            raise InputError("The command has a NUL character, which no shell can be given.", "Take it out.")
        # No disk can hold an excerpt. The command sees the dataset as it is now, and its writes there are dropped.
        live = self._scan.state if self._scan else State()
        parts = {path: part for path in state.differing(live) if isinstance(part := state.get(path), Excerpt)}
        if parts:
            run = self.run(command, state.edit({path: live.get(path) for path in parts}))
            return replace(run, before=run.before.edit(parts), after=run.after.edit(parts))
        is_first = command.is_mutation and command.reach != "none"
        command = replace(command, reach="none") if self._dry_run else command
        for backend in self._backends:
            if backend.name not in self.refusals:
                try:
                    return self._run_in(backend, command, state, is_first)
                except _Unusable as error:
                    self.refusals[backend.name] = f"{error.message.rstrip('.')}. {backend.needs}"
        reasons = "".join(f"\n  {backend.name}: {self.refusals[backend.name]}" for backend in self._backends)
        raise NoSandbox(f"No sandbox works here, so the command was not run.{reasons}", _WITHOUT_A_SANDBOX)

    def _run_in(self, backend: Backend, command: Command, state: State, is_first: bool) -> Run:
        worker = self._take(backend, command)
        try:
            run = self._run(worker, command, state, is_first)
            if run.unserved and is_first and not command.wrapped:
                raise run.unserved
        except BaseException as error:
            worker.close()
            if isinstance(error, HelperFailed) and not error.started:
                raise _Unusable(str(error)) from None
            if isinstance(error, HelperFailed):
                raise MachineError(f"The sandbox failed: {error}", "The harness was not changed. Try again.") from None
            raise
        if command.wrapped:
            worker.close()
        else:
            self._idle.append(worker)
        return run

    def _take(self, backend: Backend, command: Command) -> Worker:
        wrapped = command.wrapped
        with self._lock:
            if self._idle and not wrapped and self._idle[-1].backend is backend:
                return self._idle.pop()
        try:
            return Worker(backend, self._settings, self._scope, self._scan, wrapped=wrapped, kept_in=command.kept_in)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise _Unusable(str(error)) from None

    def _run(self, worker: Worker, command: Command, whole: State, is_first: bool) -> Run:
        servers = {one.top: whole[one.top] for one in self._servers if one.top in whole}
        state = whole.edit(dict.fromkeys(servers)) if servers else whole  # no view ever has one
        routes, slow = routes_to(self._servers), list[ServerRoute]()
        # A command that has reached the outside must not be run twice, so it gets every dataset before it starts.
        once = command.wrapped or command.all_hosts or bool(self._settings.allow_hosts or self._settings.allow_writes)
        pinning, moves = self._pinning, 0
        # So does one in a view that hides the live folder, where its reads are not reported.
        state = pinning.prepare(state, lambda path: once or worker.view.is_copied(path))
        while True:
            pins = pinning.pins(state)
            copies = ServerCopies(routes, worker.servers, self._scan, whole, ahead=slow, kept_in=command.kept_in)
            attempt = worker.attempt(command, state, pins, copies, partial(lacks_image, state, pins))
            self.outside += attempt.outside
            may_repeat = not (command.wrapped or attempt.outside or copies.failed)
            has_failed = attempt.observed.exit_code and not attempt.observed.limit
            if may_repeat and has_failed and copies.waited > _PATIENCE and not slow:
                slow = list(copies.loaded)
                continue
            # An agent that only read a file which has changed since has done what it would do unguarded.
            seen = {*attempt.changes, *(attempt.observed.touched if may_repeat else ())}
            if may_repeat and pinning.add_images(seen, state, pins, attempt.changes, worker.view.written_at):
                continue
            moved = pinning.add_moved(seen, state, worker.view)
            if not (moved and may_repeat and moves < _MOST_MOVES):
                break
            moves += 1
        before = pinning.loaded(state, {*attempt.changes, *attempt.observed.touched})
        after, untracked = self._read(worker, attempt, before, pins)
        git = {} if attempt.observed.limit == "write_mb" else worker.allowed.git_writes()
        if worker.volatile:
            untracked = worker.volatile.finish(untracked, after, worker.view.written_at)
        stale = findings.stale(moved[0]) if moved else None
        held = {} if attempt.observed.limit == "write_mb" else worker.allowed.changes()
        quiet = findings.take_out_quiet(attempt.observed, worker.layout, command)
        run = Run(
            before.edit(servers) if servers else before,
            after.edit(servers) if servers else after,
            exit_code=attempt.observed.exit_code,
            output=attempt.observed.output.decode(errors="replace"),
            witness=worker.witness(),
            untracked={**untracked, **git},
            stopped=findings.stop(attempt.observed.limit, command.timeout, self._settings) or stale,
            outside=attempt.outside,
            held=held,
            withheld=findings.withheld(attempt.observed),
            quiet=quiet,
        )
        run = copies.added_to(run, is_first=is_first, is_check=command.is_check)
        escapes = findings.escapes(attempt.observed, worker.layout, command.text, Change(run.before, run.after), held)
        return replace(run, escapes=(*escapes, *run.escapes))

    def _read(self, worker: Worker, attempt: WorkerRun, before: State, pins: Pins) -> tuple[State, Untracked]:
        if attempt.observed.limit == "write_mb":
            return before, {}  # keeping it would fill the store in place of the sandbox
        after, untracked = read_changes(worker.view.written_at, attempt.changes, before, self._scope)
        if not self._scan:
            return after, untracked
        written = {path: new for path, new in untracked.items() if not ((old := pins.get(path)) and same(old, new))}
        return after, really_changed(written, attempt.changes, self._scan, self._scope, attempt.started)
