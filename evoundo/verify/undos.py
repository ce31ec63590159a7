"""The two sorts of undo that face the laws: a plan, and a supplied command with its capture."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from evoundo import planner
from evoundo.model.change import Change, Outcome
from evoundo.model.errors import Conflict, InputError
from evoundo.model.outside import some_of
from evoundo.model.plan import Plan
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.state import Excerpt, State
from evoundo.model.verdict import Finding
from evoundo.resources.table import excerpt_of
from evoundo.verify.runner import Runner, failure


class UndoFailed(Exception):
    """The undo failed or escaped, so it left no state to compare."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        self.findings = findings


class CaptureFailed(UndoFailed):
    """It could not even note the old values."""


@dataclass(frozen=True, slots=True)
class CapturedUndo:
    """An undo that has taken its witnesses in one state. `run` raises Conflict or UndoFailed."""

    run: Callable[[State], State]
    plan: Plan | None = None
    witness: State = field(default_factory=State)
    keeping_later: Callable[[State], State] | None = None  # for the planner's: it leaves what stands at a conflict


@dataclass(frozen=True)
class PlanUndo:
    """A supplied plan, or else the planner's, made afresh in each state."""

    given: Plan | None = None

    @property
    def supplied(self) -> bool:
        return self.given is not None

    @property
    def name(self) -> str:
        return "The supplied plan" if self.supplied else "The planner's undo"

    def capture(self, change: Change) -> CapturedUndo:
        plan = self.plan(change) if self.given is None else self.given
        # The undo that runs later has only what the store keeps of a dataset.
        stored = change.with_datasets(Excerpt, excerpt_of)

        def keeping_later(current: State) -> State:
            return planner.revert(plan, stored, current, "keep-later").state

        return CapturedUndo(
            partial(self._run, plan, stored), plan, keeping_later=None if self.supplied else keeping_later
        )

    def plan(self, change: Change) -> Plan:
        return planner.plan(change)

    def revert(self, plan: Plan, change: Change, current: State) -> Outcome:
        return planner.revert(plan, change, current)

    def _run(self, plan: Plan, change: Change, current: State) -> State:
        try:
            outcome = self.revert(plan, change, current)
        except InputError as error:
            message = f"{self.name} cannot be carried out. {error.message}"
            raise UndoFailed([Finding("failed", "", message, hint=error.hint)]) from None
        if outcome.conflicts:
            raise Conflict(outcome.conflicts)
        return outcome.state


@dataclass(frozen=True, slots=True)
class CommandUndo:
    proposal: Proposal
    runner: Runner
    supplied = True
    name = "The supplied undo"

    def capture(self, change: Change) -> CapturedUndo:
        if not self.proposal.capture:
            return CapturedUndo(partial(self.run, State()))
        run = self.runner.run(self.proposal.capture, change.before, witness=State())
        if faults := _faults(run, "capture", "It must succeed, and save what it needs in $EVOUNDO_WITNESS."):
            raise CaptureFailed(faults)
        return CapturedUndo(partial(self.run, run.witness), witness=run.witness)

    def run(self, witness: State, current: State) -> State:
        run = self.runner.run(self.proposal.undo or "", current, witness=witness, reach="none")
        if run.allowances and not run.escapes:
            message = f"{self.name} was kept from {some_of(run.allowances)}: an undo gets no allowance."
            hint = "Write an undo that stays inside the harness."
            raise UndoFailed([Finding("missing-evidence", "", message, hint=hint)])
        if faults := _faults(run, "undo", "It must succeed wherever the mutation does, and after later edits."):
            raise UndoFailed(faults)
        return run.after


Undo = PlanUndo | CommandUndo


def _faults(run: Run, field_name: str, hint: str) -> list[Finding]:
    escapes = [replace(escape, message=f"In the supplied {field_name}: {escape.message}") for escape in run.escapes]
    return escapes or list(filter(None, [failure(run, f"The supplied {field_name}", hint)]))
