"""What each backend can do on this machine, found by really running a command in it."""

from __future__ import annotations

from dataclasses import dataclass

from evoundo.model.errors import MachineError
from evoundo.model.policy import SandboxSettings
from evoundo.model.run import Command
from evoundo.model.scope import Scope
from evoundo.model.state import State
from evoundo.sandbox.backends import DESIGNS, candidates
from evoundo.sandbox.sandbox import Sandbox


@dataclass(frozen=True, slots=True)
class Backend:
    name: str
    usable: bool
    detail: str  # what it does, or why it cannot and the fix


def survey(settings: SandboxSettings) -> list[Backend]:
    return [_examine(name, settings) for name in DESIGNS]


def chosen(settings: SandboxSettings) -> str | None:
    """The backend that a command would run in."""
    return next((name for name in candidates(settings) if _examine(name, settings).usable), None)


def _examine(name: str, settings: SandboxSettings) -> Backend:
    sandbox = Sandbox([name], settings, Scope(), None)
    try:
        with sandbox:
            run = sandbox.run(Command("mkdir a && rmdir a", 30), State())
    except MachineError as error:
        return Backend(name, False, sandbox.refusals.get(name, error.message))
    if run.exit_code or run.stopped:
        return Backend(name, False, f"A trial command failed: {run.stopped or run.output.strip()}")
    return Backend(name, True, DESIGNS[name].summary)
