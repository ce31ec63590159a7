"""Gives a command a private copy of each attached server. None is read or started before a command connects to it."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from evoundo.model.attachments import Attached
from evoundo.model.errors import MachineError, machine_error
from evoundo.model.run import LiveSnapshot, Run
from evoundo.model.server import PrivateServer, Server
from evoundo.model.state import Image, State, Unread
from evoundo.model.verdict import Finding
from evoundo.resources.table import SERVERS, server_named_by
from evoundo.sandbox.kept import note_server


@dataclass(frozen=True, slots=True)
class ServerRoute:
    """How a command reaches the copy of one server."""

    server: Server
    kind: str
    host: str  # nothing listens there: the relay knows it

    @property
    def port(self) -> int:
        return SERVERS[self.kind].default_port


def routes_to(servers: Iterable[Attached]) -> list[ServerRoute]:
    """Where the variable holds no URL, the known place stands in: a command may read the URL from a file."""
    routes = []
    for number, one in enumerate(servers, 1):
        server = one.server if server_named_by(one.server.url) else replace(one.server, url=one.real)
        routes += [ServerRoute(server, one.kind, f"127.84.0.{number}")] if one.kind else []
    return routes


@dataclass
class RunningServers:
    """Those of one worker, which keeps them between its runs."""

    started: dict[ServerRoute, PrivateServer] = field(default_factory=dict)

    def get(self, route: ServerRoute) -> PrivateServer:
        if route not in self.started:
            self.started[route] = SERVERS[route.kind].client.start_private(route.server)
        return self.started[route]

    def close(self) -> None:
        while self.started:
            self.started.popitem()[1].close()


class ServerCopies:
    """For one attempt at a command, in one state. Those that are `ahead` are loaded before it starts."""

    def __init__(
        self,
        routes: list[ServerRoute],
        running: RunningServers,
        scan: LiveSnapshot | None,
        state: State,
        *,
        ahead: Iterable[ServerRoute],
        kept_in: str | None,
    ) -> None:
        self.routes, self._running, self._scan, self._state = routes, running, scan, state
        self._kept_in = kept_in
        self.loaded: dict[ServerRoute, Image] = {}
        self.failed: dict[ServerRoute, MachineError] = {}
        self.waited = 0.0  # seconds
        for route in ahead:
            self.copy_of(route)

    def copy_of(self, route: ServerRoute) -> PrivateServer | None:
        """None if there can be no copy. `failed` then says why."""
        if route not in self.loaded and route not in self.failed:
            started = time.monotonic()
            try:
                image = self._image(route.server.top)
                self._running.get(route).load(image.content)
                if self._kept_in:
                    note_server(self._kept_in, route.server.top)
                self.loaded[route] = image
            except (MachineError, OSError) as error:
                self.failed[route] = machine_error(error) if isinstance(error, OSError) else error
            self.waited += time.monotonic() - started
        return self._running.get(route) if route in self.loaded else None

    def added_to(self, run: Run, *, is_first: bool, is_check: bool) -> Run:
        """The run of the files, with what the command did to each server."""
        before, after = {}, {}
        for route, image in self.loaded.items():
            top, done = route.server.top, self._running.get(route).collect(rehearse=is_first)
            if is_first or top in self._state:  # a state from before it was attached stays without it
                before[top], after[top] = image, replace(image, content=done.content)
            gap = None if is_check else done.gap
            run = replace(run, escapes=(*run.escapes, *done.escapes), stopped=run.stopped or gap)
            run = replace(run, notes=(*run.notes, *done.notes))
        for route, error in self.failed.items():
            message = f"The command could get no private copy of {route.server.top}. {error.message}"
            stopped = Finding("missing-evidence", route.server.top, message, hint=error.hint)
            run = replace(run, stopped=stopped, unserved=error)
        return replace(run, before=run.before.edit(before), after=run.after.edit(after)) if before else run

    def _image(self, top: str) -> Image:
        assert self._scan
        inode = self._state.get(top)
        if isinstance(inode, Image):
            return inode
        image = self._scan.read_image(top)
        return replace(image, mode=inode.mode) if isinstance(inode, Unread) else image
