"""One helper with its workspace and its view. It runs one command at a time."""

from __future__ import annotations

import os
import shlex
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from evoundo.model.policy import SandboxSettings
from evoundo.model.run import Command, LiveSnapshot
from evoundo.model.scope import Scope
from evoundo.model.state import State
from evoundo.sandbox import terminal
from evoundo.sandbox.backends import Design
from evoundo.sandbox.copy import CopyView
from evoundo.sandbox.exchange import Listeners, Report, exchange
from evoundo.sandbox.folders import CLOCK_LAG, Changes, read_changes, walk_own, write_inodes
from evoundo.sandbox.hosts import Hosts
from evoundo.sandbox.inside.paths import remove
from evoundo.sandbox.layout import Layout
from evoundo.sandbox.line import Line, LocalLine
from evoundo.sandbox.overlay import OverlayView, is_light
from evoundo.sandbox.views import Pins, View
from evoundo.sandbox.volatile import Volatile
from evoundo.sandbox.workspace import Workspace

if TYPE_CHECKING:
    from evoundo.sandbox.inside.protocol import Request

_LIMITS = ("memory_mb", "processes", "output_mb", "write_mb")
_LONGEST_ARGUMENT = 100_000  # Linux passes 128 kB at most, and a command may carry a whole file


@dataclass(frozen=True, slots=True)
class Attempt:
    report: Report
    changes: Changes
    allowances: tuple[str, ...]
    started: int  # by the clock of file times


class Cell:
    """One that is `wrapped` serves a single run."""

    def __init__(
        self, design: Design, settings: SandboxSettings, scope: Scope, scan: LiveSnapshot | None, *, wrapped: bool
    ) -> None:
        self.design, self._settings, self._scan = design, settings, scan
        root = scan.root.resolve() if scan else None
        with ExitStack() as stack:
            light = design.overlay and not wrapped and (scan is None or is_light(scan.state))
            memory_mb = 2 * settings.write_mb if light else None
            workspace = stack.enter_context(closing(Workspace(root, overlay=design.overlay, memory_mb=memory_mb)))
            self.layout = Layout(workspace.path, root, design, settings)
            self.volatile = Volatile(scan, scope, self.layout.copy, mounts=design.mounts) if scan and wrapped else None
            self._terminal = [os.dup(number) for number in range(3)] if wrapped and not design.container else []
            for descriptor in self._terminal:
                stack.callback(os.close, descriptor)
            # The helper starts first, so that it loads while the view is written.
            self._line = stack.enter_context(closing(self._start_helper(workspace)))
            self.view: View
            if design.overlay:
                self.view = OverlayView(workspace.path, scan, scope, wrapped=wrapped)
            else:
                self.view = CopyView(self.layout.copy, scan, scope)
                self.layout.link_neighbours()
            self.close = stack.pop_all().close

    def attempt(self, command: Command, state: State, pins: Pins, must_stop: Callable[[str], bool]) -> Attempt:
        for name in os.listdir(self.layout.private):
            remove(f"{self.layout.private}/{name}")
        if command.witness is not None:
            os.mkdir(witness := f"{self.layout.private}/witness")
            write_inodes(command.witness, witness, None)
        started = time.time_ns() - CLOCK_LAG
        request = self._request(
            command, self.view.show(state, {**pins, **(self.volatile.pins if self.volatile else {})})
        )
        listeners = Listeners(command.echo, must_stop)
        with ExitStack() as stack:
            allowed = self._settings.allow_hosts if self._scan else ()
            hosts = stack.enter_context(closing(Hosts(allowed, self._line.send, everything=command.all_hosts)))
            if volatile := self.volatile:
                listeners.beat = lambda report: volatile.copy_changed(report, self.view.folder)
            if command.wrapped:
                stack.enter_context(terminal.handed_over(self._line, relayed=self.design.container))
            self._line.send("run", request)
            if command.wrapped and self.design.container:
                stack.enter_context(terminal.relayed_input(self._line))
                listeners.stream = terminal.write_stream
            report = exchange(self._line, hosts, listeners)
        allowances = (*hosts.used, *(self.layout.allowed[folder] for folder in report.allowed))
        return Attempt(report, self.view.changes(), allowances, started)

    def witness(self) -> State:
        folder = f"{self.layout.private}/witness"
        if os.path.islink(folder) or not os.path.isdir(folder):
            return State()
        after, untracked = read_changes(folder, dict(walk_own(folder)), State(), Scope())
        return after.edit(untracked)

    def _start_helper(self, workspace: Workspace) -> Line:
        if not self.design.container:
            return LocalLine(workspace, "namespaces" if self.design.mounts else "landlock", self._terminal)
        from evoundo.sandbox.container import start_container

        shared = [source for _, _, sources in self.volatile.places for source in sources] if self.volatile else []
        root = self._scan.root.resolve() if self._scan else None
        return start_container(workspace, self._settings.image, root, [*self.layout.allowed, *shared])

    def _text(self, command: Command) -> str:
        if len(data := os.fsencode(command.text)) <= _LONGEST_ARGUMENT:
            return terminal.without_shell(command.text) if command.wrapped else command.text
        (script := Path(self.layout.private, "command")).write_bytes(data)
        return f". {shlex.quote(str(script))}"

    def _request(self, command: Command, harness: tuple[str, ...]) -> Request:
        live = self.volatile.places if self.volatile else []
        request: Request = {
            "text": self._text(command),
            "folder": self.layout.harness,
            "environment": self.layout.environment(witness=command.witness is not None),
            "places": [(self.layout.harness, "harness", harness), *self.layout.places, *live],
            "unreadable": self.layout.unreadable,
            "report_reads": self.view.exposed and not command.wrapped,
            "foreign": self._scan is None or self.design.container,
            "user": None,
            "terminal": self._terminal or None,
            "timeout": None if command.wrapped else command.timeout,
            "limits": {name: getattr(self._settings, name) for name in _LIMITS},
        }
        if self.design.container:
            # The helper is root in its container; the command must own what the guard owns, and make files alike.
            os.mkdir(sample := f"{self.layout.private}/umask")
            request["user"] = os.geteuid(), os.getegid(), 0o777 & ~os.stat(sample).st_mode
            if command.wrapped:
                request["terminal"] = terminal.window_size() if terminal.is_interactive() else "pipes"
        return request
