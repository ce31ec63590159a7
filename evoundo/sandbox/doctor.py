"""What each backend can do on this machine, found by really running a command in it."""

from __future__ import annotations

from dataclasses import dataclass

from evoundo.model.errors import MachineError
from evoundo.model.policy import SandboxSettings
from evoundo.model.run import Command
from evoundo.model.scope import Scope
from evoundo.model.state import State
from evoundo.sandbox.backend import Backend
from evoundo.sandbox.sandbox import Sandbox
from evoundo.sandbox.table import BACKENDS, candidates


@dataclass(frozen=True, slots=True)
class BackendStatus:
    name: str
    usable: bool
    detail: str  # what it does, or why it cannot and the fix


def survey(settings: SandboxSettings) -> list[BackendStatus]:
    return [_examine(backend, settings) for backend in BACKENDS.values()]


def chosen(settings: SandboxSettings) -> str | None:
    """The backend that a command would run in."""
    return next((backend.name for backend in candidates(settings) if _examine(backend, settings).usable), None)


def _examine(backend: Backend, settings: SandboxSettings) -> BackendStatus:
    name, sandbox = backend.name, Sandbox([backend], settings, Scope(), None)
    try:
        with sandbox:
            run = sandbox.run(Command("mkdir a && rmdir a", 30), State())
    except MachineError as error:
        return BackendStatus(name, False, sandbox.refusals.get(name, error.message))
    if not run.succeeded:
        return BackendStatus(name, False, f"A trial command failed: {run.stopped or run.output.strip()}")
    return BackendStatus(name, True, backend.summary)
