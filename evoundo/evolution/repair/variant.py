"""The ways in which repair and the study verify differently from the guard."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from evoundo.evolution.levels import Level, beyond_l0, plan_at
from evoundo.model.change import Change, Outcome
from evoundo.model.plan import Plan
from evoundo.model.proposal import Proposal
from evoundo.model.state import State
from evoundo.model.verdict import Finding
from evoundo.verify import Case, Method
from evoundo.verify.runner import Runner
from evoundo.verify.undos import PlanUndo, Undo, UndoFailed


@dataclass(frozen=True)
class Variant(Method):
    stand_in: bool = True  # the planner may stand in for a supplied undo that fails
    level: Level = "L1"
    exhaustive: bool = False  # go on after the first failing state, to count them
    composes: bool = True  # drifts of several edits follow the single ones
    select: Callable[[Iterator[Case]], Iterator[Case]] = iter  # which of the drawn states are tried

    def undos(self, proposal: Proposal, runner: Runner) -> list[Undo]:
        undos = super().undos(proposal, runner)[: None if self.stand_in else 1]
        return [_PlanAtL0(undo.given) if self.level == "L0" and isinstance(undo, PlanUndo) else undo for undo in undos]

    def cases(self, drawn: Iterator[Case]) -> Iterator[Case]:
        return self.select(drawn)

    def composed_states(self, proposal: Proposal, states: int) -> int:
        return super().composed_states(proposal, states) if self.composes else 0

    def stops_at_a_failure(self) -> bool:
        return not self.exhaustive


class _PlanAtL0(PlanUndo):
    def plan(self, change: Change) -> Plan:
        return plan_at(change, "L0")

    def revert(self, plan: Plan, change: Change, current: State) -> Outcome:
        if self.supplied and (reasons := beyond_l0(plan, change)):
            raise UndoFailed([Finding("failed", "", reason) for reason in reasons])
        return super().revert(plan, change, current)
