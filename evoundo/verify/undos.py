"""The two sorts of undo that face the laws: a plan, and a supplied command with its capture."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from evoundo import planner
from evoundo.model.change import Change, Obstacle
from evoundo.model.errors import InputError
from evoundo.model.plan import Plan
from evoundo.model.proposal import Proposal
from evoundo.model.state import State
from evoundo.model.verdict import Finding
from evoundo.verify.options import Options
from evoundo.verify.runner import Runner, failure


@dataclass(frozen=True, slots=True)
class Attempt:
    """What an undo made of a state."""

    state: State
    conflicts: tuple[Obstacle, ...] = ()
    faults: tuple[Finding, ...] = ()  # it failed or escaped, so `state` means nothing
    seen: State | None = None  # what a command started from, with an image of each dataset that it opened


@dataclass(frozen=True, slots=True)
class Armed:
    """An undo that has taken its witnesses in one state. With `unready` it could not, and says why."""

    undo: Callable[[State], Attempt]
    plan: Plan | None = None
    witness: State = field(default_factory=State)
    unready: tuple[Finding, ...] = ()


@dataclass(frozen=True, slots=True)
class PlanUndo:
    """A supplied plan, or else the planner's, made afresh in each state."""

    options: Options
    given: Plan | None = None

    @property
    def supplied(self) -> bool:
        return self.given is not None

    @property
    def name(self) -> str:
        return "The supplied plan" if self.supplied else "The planner's undo"

    def arm(self, change: Change) -> Armed:
        plan = self.options.planner.plan(change, self.options.level) if self.given is None else self.given
        return Armed(partial(self._undo, plan, change), plan)

    def _undo(self, plan: Plan, change: Change, current: State) -> Attempt:
        if self.supplied and self.options.level == "L0" and (reasons := planner.beyond_l0(plan, change)):
            return Attempt(current, faults=tuple(Finding("failed", "", reason) for reason in reasons))
        try:
            outcome = self.options.planner.revert(plan, change, current)
        except InputError as error:
            message = f"{self.name} cannot be carried out. {error.message}"
            return Attempt(current, faults=(Finding("failed", "", message, hint=error.hint),))
        return Attempt(outcome.state, outcome.conflicts)


@dataclass(frozen=True, slots=True)
class CommandUndo:
    proposal: Proposal
    runner: Runner
    supplied = True
    name = "The supplied undo"

    def arm(self, change: Change) -> Armed:
        if not self.proposal.capture:
            return Armed(partial(self.undo, State()))
        run = self.runner.run(self.proposal.capture, change.before, witness=State())
        fault = failure(run, "The supplied capture", "It must succeed, and save what it needs in $EVOUNDO_WITNESS.")
        unready = _blamed("capture", run.escapes) or ((fault,) if fault else ())
        return Armed(partial(self.undo, run.witness), witness=run.witness, unready=unready)

    def undo(self, witness: State, current: State) -> Attempt:
        run = self.runner.run(self.proposal.undo or "", current, witness=witness)
        fault = failure(run, self.name, "It must succeed wherever the mutation does, and after later edits.")
        faults = _blamed("undo", run.escapes) or ((fault,) if fault else ())
        if run.allowances and not faults:
            message = f"{self.name} used {', '.join(run.allowances)}, so it cannot be run again in other states."
            faults = (Finding("missing-evidence", "", message, hint="Write an undo that stays inside the harness."),)
        return Attempt(run.after, faults=faults, seen=run.before)


Undo = PlanUndo | CommandUndo


def _blamed(field_name: str, escapes: tuple[Finding, ...]) -> tuple[Finding, ...]:
    return tuple(replace(escape, message=f"In the supplied {field_name}: {escape.message}") for escape in escapes)
