"""One helper with its workspace and its view. It runs one command at a time."""

from __future__ import annotations

import os
import shlex
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from evoundo.model.outside import Outside, writes_to
from evoundo.model.policy import POLICY_FILE, SandboxSettings
from evoundo.model.run import Command, LiveSnapshot
from evoundo.model.scope import CACHES, STORE, Scope, is_noise
from evoundo.model.state import State
from evoundo.model.suffixes import holds_settings
from evoundo.sandbox import terminal
from evoundo.sandbox.allowed import AllowedFolders, written_live
from evoundo.sandbox.backend import Backend
from evoundo.sandbox.exchange import Listeners, Observations, exchange
from evoundo.sandbox.folders import CLOCK_LAG, Changes, read_changes, walk_own, write_inodes
from evoundo.sandbox.hosts import Hosts
from evoundo.sandbox.inside.paths import remove, status_of
from evoundo.sandbox.kept import write_record
from evoundo.sandbox.parts import parts_of
from evoundo.sandbox.real_paths import take_out_root, take_out_root_live, with_root
from evoundo.sandbox.server_variables import led_to_copies
from evoundo.sandbox.servers import RunningServers, ServerCopies, ServerRoute
from evoundo.sandbox.views import Pins
from evoundo.sandbox.volatile import Volatile
from evoundo.sandbox.whole_view import WholeView

if TYPE_CHECKING:
    from evoundo.sandbox.inside.protocol import Location, Request

_LIMITS = ("memory_mb", "processes", "output_mb", "write_mb")
_LOGS = (".log", ".jsonl")
_LONGEST_ARGUMENT = 100_000  # Linux passes 128 kB at most, and a command may hold a whole file


@dataclass(frozen=True, slots=True)
class WorkerRun:
    observed: Observations
    changes: Changes
    outside: tuple[Outside, ...]
    started: int  # by the clock of file times


class Worker:
    """One that is `wrapped` serves a single run."""

    def __init__(
        self,
        backend: Backend,
        settings: SandboxSettings,
        scope: Scope,
        scan: LiveSnapshot | None,
        *,
        wrapped: bool,
        kept_in: str | None = None,
    ) -> None:
        self.backend, self._settings, self._scope, self._scan = backend, settings, scope, scan
        with ExitStack() as stack:
            workspace = stack.enter_context(
                closing(backend.workspace(scan, settings, wrapped=wrapped, kept_in=kept_in))
            )
            self.layout = backend.layout(workspace.path, scan.root if scan else None, settings, scope.settings)
            parts = parts_of(scan, scope) if scan else []
            self.allowed = AllowedFolders(self.layout, self.layout.repository if backend.holds_repository else "")
            self.volatile = Volatile(scan, scope, parts, self.layout) if scan and wrapped else None
            self._live = self.volatile.locations if self.volatile else []
            shared = [source for _, _, sources in self._live for source in sources]
            # The helper starts first, so that it loads while the view is written.
            self._channel = stack.enter_context(closing(backend.start(workspace, self.layout, shared, wrapped=wrapped)))
            make_view = partial(backend.view, self.layout, wrapped=wrapped)
            self.view = WholeView(self.layout, scan, scope, parts, make_view, wrapped=wrapped)
            self._has_made_up_paths = bool(scan) and not backend.mounts
            self._led = {}
            if scan and self._has_made_up_paths:
                self._led = with_root(self.layout, scan.state, scope.attachments, settings=wrapped)
            self.servers = stack.enter_context(closing(RunningServers()))
            self.close = stack.pop_all().close

    def attempt(
        self, command: Command, state: State, pins: Pins, copies: ServerCopies, must_stop: Callable[[str], bool]
    ) -> WorkerRun:
        for name in os.listdir(self.layout.private):
            remove(f"{self.layout.private}/{name}")
        if command.witness is not None:
            os.mkdir(witness := f"{self.layout.private}/witness")
            write_inodes(command.witness, witness, None)
        started = time.time_ns() - CLOCK_LAG
        scanned = self._scan.state if self._scan else state
        led = {path: inode for path, inode in self._led.items() if state.get(path) == scanned[path]}
        pins = {**pins, **led, **(self.volatile.pins if self.volatile else {})}
        request = self._request(command, self.view.show(state, pins), copies.routes)
        if command.kept_in:
            made_up_root = self.layout.made_up_root if self._has_made_up_paths else ""
            shared = list(self.volatile.pins) if self.volatile else []
            write_record(command.kept_in, self.layout.workspace, made_up_root, started, shared, self.view.records())
        listeners = Listeners(command.echo, must_stop, terminal.write_stream if command.wrapped else None)
        with ExitStack() as stack:
            allowed = self._settings.allow_hosts if self._scan else ()
            hosts = Hosts(
                allowed,
                self._channel.send,
                copies,
                everything=command.all_hosts,
                withholds=command.reach == "none",
                may_stop=not command.wrapped,
            )
            stack.callback(hosts.close)
            if volatile := self.volatile:
                listeners.periodic = lambda observed: volatile.copy_changed(observed, self.view.written_at)
            if command.wrapped:
                stack.enter_context(self._channel.run_on_terminal(request))
            else:
                self._channel.send("run", request)
            observed = exchange(self._channel, hosts, listeners)
        written = writes_to(written_live(observed.allowed), os.path.lexists)
        outside = (*written, *(Outside("host", host) for host in hosts.used))
        changes = self.view.changes()
        if self._has_made_up_paths:
            changes = self._with_real_paths(changes, observed)
        return WorkerRun(observed, changes, outside, started)

    def witness(self) -> State:
        folder = f"{self.layout.private}/witness"
        if os.path.islink(folder) or not os.path.isdir(folder):
            return State()
        after, untracked = read_changes(partial(os.path.join, folder), dict(walk_own(folder)), State(), Scope())
        return after.edit(untracked)

    def _with_real_paths(self, changes: Changes, observed: Observations) -> Changes:
        """A log stays as it is, since others may be appending to it."""
        root = self.layout.made_up_root
        take_out_root_live(root, observed.live, text=holds_settings)
        take_out_root_live(root, observed.allowed, text=lambda path: not path.endswith(_LOGS))
        resized = {}
        for path, status in changes.items():
            if status and not is_noise(path):
                is_wanted = self._scope.tracked(path) or path not in observed.appended
                take_out_root(root, written := self.view.written_at(path), text=is_wanted)
                if (now := status_of(written)) and now.st_size != status.st_size:
                    resized[path] = now
        return {**changes, **resized}

    def _text(self, command: Command) -> str:
        if len(data := os.fsencode(command.text)) <= _LONGEST_ARGUMENT:
            return terminal.without_shell(command.text) if command.wrapped else command.text
        (script := Path(self.layout.private, "command")).write_bytes(data)
        return f". {shlex.quote(str(script))}"

    def _request(self, command: Command, shown: list[Location], routes: list[ServerRoute]) -> Request:
        is_shown = command.folder and self.layout.is_live(command.folder)
        folder = self.layout.shown_at(command.folder or "") if is_shown else command.folder or self.layout.harness
        allowed = self.allowed.show(command.reach, command.held)
        variables = self.layout.environment(witness=command.witness is not None, folder=folder)
        return {
            "text": self._text(command),
            "folder": folder,
            "environment": led_to_copies(variables, routes),
            "servers": [route.host for route in routes],
            "locations": [*shown, *self.layout.locations, *allowed, *self._live],
            "attached": self.view.attached,
            "unreadable": self.layout.unreadable,
            "guards_own": (STORE, POLICY_FILE),
            "read_only": list(command.read_only),
            "unheld": "withheld" if command.reach == "none" else "allowed",
            "repository": self.allowed.repository,
            "report_reads": self.view.exposed and not command.wrapped,
            "caches": sorted(CACHES) if command.is_mutation else None,
            "foreign": self.layout.is_foreign,
            "user": self.layout.user(),
            "terminal": None,
            "timeout": None if command.wrapped else command.timeout,
            "limits": {name: getattr(self._settings, name) for name in _LIMITS},
        }
