"""One run as the guard sees it: it answers the helper, and gathers what that reports."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from evoundo.sandbox.channel import Channel
from evoundo.sandbox.hosts import Hosts

if TYPE_CHECKING:
    from evoundo.sandbox.inside.paths import FileEnd

_KEPT_OUTPUT, _LONGEST_LINE = 1 << 16, 1 << 20
_PERIOD = 0.25  # seconds


class HelperFailed(Exception):
    def __init__(self, reason: str, started: bool) -> None:
        super().__init__(reason)
        self.started = started


@dataclass(slots=True)
class Observations:
    hosts: Hosts
    exit_code: int = 0
    limit: str | None = None
    output: bytes = b""
    touched: set[str] = field(default_factory=set)  # paths in the harness that it opened or tried to change
    appended: dict[str, FileEnd] = field(default_factory=dict)  # where each ended when it was first opened to append
    rewritten: set[str] = field(default_factory=set)  # written in another way; `periodic` takes out those it copied
    blocked: dict[tuple[str, str], None] = field(default_factory=dict)
    served: set[str | int] = field(default_factory=set)  # its own sockets and ports
    allowed: list[str] = field(default_factory=list)  # what it changed in an allowed folder, live
    live: list[str] = field(default_factory=list)  # the ignored files that it changed in a folder that is shared
    leftovers: dict[str, bytes | None] = field(default_factory=dict)  # what it wrote where that is thrown away
    discarded: set[str] = field(default_factory=set)  # paths in the harness that it moved there


@dataclass(slots=True)
class Listeners:
    echo: Callable[[str], None] | None
    must_stop: Callable[[str], bool]  # is asked about each path as it is touched
    stream: Callable[[int, bytes], None] | None = None  # a relayed terminal's output
    periodic: Callable[[Observations], None] | None = None  # is called a few times a second, and at the end


def exchange(channel: Channel, hosts: Hosts, listeners: Listeners) -> Observations:
    observed, started, unfinished, due = Observations(hosts), False, b"", time.monotonic() + _PERIOD
    while True:
        # Never waits for good: a signal that lands in a relay thread is handled only once this one wakes.
        match channel.receive(_PERIOD):
            case ("started",):
                started = True
            case ("output", data):
                observed.output = (observed.output + data)[-_KEPT_OUTPUT:]
                unfinished = _echo(unfinished + data, listeners.echo) if listeners.echo else b""
            case ("opened" | "wrote", path):
                observed.touched.add(path)
                if listeners.must_stop(path):
                    channel.send("stop")
            case ("writing", path, None):
                observed.rewritten.add(path)
            case ("writing", path, end):
                observed.appended.setdefault(path, end)
            case ("blocked", what, where):
                observed.blocked[what, where] = None
            case ("served", name):
                observed.served.add(name)
            case ("allowed", path):
                observed.allowed.append(path)
            case ("live", path):
                observed.live.append(path)
            case ("discarded", path):
                observed.discarded.add(path)
            case ("leftover", path, data):
                observed.leftovers[path] = data
            case ("data", 1 | 2 as number, data) if listeners.stream:
                listeners.stream(number, data)
            case ("resolve" | "dial" | "data" | "datagram" as kind, *values):
                getattr(hosts, kind)(*values)
            case ("failed", reason):
                raise HelperFailed(reason, started)
            case ("ended", exit_code, limit):
                observed.exit_code, observed.limit = exit_code, limit
                if unfinished and listeners.echo:
                    _echo(unfinished + b"\n", listeners.echo)
                if listeners.periodic:
                    listeners.periodic(observed)
                return observed
        if listeners.periodic and time.monotonic() > due:
            listeners.periodic(observed)
            due = time.monotonic() + _PERIOD


def _echo(data: bytes, echo: Callable[[str], None]) -> bytes:
    """Passes on the whole lines, so that a secret is never cut in two before it is masked. Returns the rest."""
    lines, newline, rest = data.rpartition(b"\n")
    if not newline and len(rest) > _LONGEST_LINE:
        lines, newline, rest = rest, b"\n", b""
    if newline:
        echo((lines + newline).decode(errors="replace"))
    return rest
