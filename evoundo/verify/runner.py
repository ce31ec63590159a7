"""Runs the commands of one verification in the sandbox, and says why a run is no good."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from evoundo.model.policy import Policy
from evoundo.model.run import Command, Run
from evoundo.model.secrets import Secrets
from evoundo.model.state import Inode, State
from evoundo.model.verdict import Finding

if TYPE_CHECKING:
    from evoundo.sandbox import Sandbox

_SHOWN_LINES = 12


class Runner:
    def __init__(self, sandbox: Sandbox, policy: Policy) -> None:
        self._sandbox, self._timeout = sandbox, policy.verify.timeout
        self.allowances: dict[str, None] = {}
        self._images: dict[str, Inode | None] = {}

    def run(
        self, text: str, state: State, *, witness: State | None = None, echo: Callable[[str], None] | None = None
    ) -> Run:
        run = self._sandbox.run(Command(text, self._timeout, witness, echo), state)
        self.allowances |= dict.fromkeys(run.allowances)
        self._images |= {path: run.before.get(path) for path in state.differing(run.before)}
        return run

    def loaded(self, state: State) -> State:
        """The state with an image of each live dataset that some command has opened, so that two states compare."""
        return state.load(self._images, self._images.get)


def failure(run: Run, subject: str, hint: str = "") -> Finding | None:
    """Why the run did not end well, if it did not. `subject` starts a sentence: "The undo"."""
    if run.stopped or not run.exit_code:
        return run.stopped
    return Finding("failed", "", f"{subject} exited with status {run.exit_code}.", actual=last_lines(run), hint=hint)


def last_lines(run: Run) -> str | None:
    """Masked before the cut, since half of a private key would no longer be recognised."""
    return "\n".join(Secrets().mask(run.output).strip().splitlines()[-_SHOWN_LINES:]) or None
