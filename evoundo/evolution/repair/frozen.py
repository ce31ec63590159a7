"""The sandbox of one repair: it holds the mutation still, and gives a model's commands less than a user's."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import replace

from evoundo.evolution.environment import without
from evoundo.model.policy import SandboxSettings
from evoundo.model.proposal import Proposal
from evoundo.model.run import Command, LiveSnapshot, Run
from evoundo.model.scope import Scope
from evoundo.model.state import State
from evoundo.sandbox import Sandbox, open_sandbox
from evoundo.sandbox.table import candidates


class FrozenSandbox(Sandbox):
    """The mutation runs once in each state, so every round judges the same effect, even of a command that varies.

    An undo or a capture that is not the proposal's own gets no allowance, and none of the variables in `withheld`.
    """

    def __init__(
        self,
        proposal: Proposal,
        state: State,
        settings: SandboxSettings,
        scope: Scope,
        ground: LiveSnapshot | None = None,
        withheld: Iterable[str] = (),
        *,
        dry_run: bool = False,
    ) -> None:
        super().__init__(candidates(settings), settings, scope, ground, dry_run=dry_run)
        self._proposal, self._state = proposal, state
        self._runs: dict[Hashable, Run] = {}
        self._closed = open_sandbox(replace(settings, allow_hosts=(), allow_writes=()), scope, ground)
        self._withheld = tuple(withheld)

    def __exit__(self, kind: object = None, error: BaseException | None = None, trace: object = None) -> None:
        self._closed.__exit__()
        super().__exit__(kind, error, trace)

    def run(self, command: Command, state: State) -> Run:
        if command.is_mutation:
            return self._mutated(command, state)
        if command.witness is None or command.text in (self._proposal.undo, self._proposal.capture):
            return super().run(command, state)
        return self._closed.run(replace(command, text=without(self._withheld, command.text)), state)

    def _mutated(self, command: Command, state: State) -> Run:
        key = tuple((path, state.get(path)) for path in self._state.differing(state))
        if key not in self._runs:
            self._runs[key] = super().run(command, state)
        return self._runs[key]
