"""Tells, once each time, that a watcher has lost sight of an attached server."""

from __future__ import annotations

from collections.abc import Iterator

from evoundo.guard.harness import OpenHarness
from evoundo.live import Scan
from evoundo.model.errors import ServerAway


class ServerWarnings:
    def __init__(self) -> None:
        self._told: set[str] = set()

    def new(self, harness: OpenHarness, scan: Scan) -> Iterator[ServerAway]:
        problems = {one.top: scan.readings[one.top].problem for one in scan.scope.attachments.servers}
        earlier, self._told = self._told, {top for top, problem in problems.items() if problem}
        for top in sorted(self._told - earlier):
            error = ServerAway(
                f"{top} {problems[top]}.", "The watcher guards the rest, and catches up once it is back."
            )
            harness.notifier().tell("cannot-guard", f"{error.message} {error.hint}")
            yield error
