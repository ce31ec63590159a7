"""Which undos a verification tries, and in which states. The guard has one way; experiments subclass it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from evoundo.model.proposal import Proposal
from evoundo.verify.cases import Case
from evoundo.verify.runner import Runner
from evoundo.verify.undos import CommandUndo, PlanUndo, Undo


@dataclass(frozen=True)
class Method:
    deep: bool = False

    def undos(self, proposal: Proposal, runner: Runner) -> list[Undo]:
        """The supplied undo goes first, so that shrinking its failure finds some of the reruns unspent."""
        if proposal.undo is not None:
            return [CommandUndo(proposal, runner), PlanUndo()]
        return [PlanUndo()] if proposal.plan is None else [PlanUndo(proposal.plan), PlanUndo()]

    def cases(self, drawn: Iterator[Case]) -> Iterator[Case]:
        return drawn

    def composed_states(self, proposal: Proposal, states: int) -> int:
        """How many drifts of several edits follow the single ones. Code that the proposal brings always gets some."""
        brings_code = any(part is not None for part in (proposal.run, proposal.undo, proposal.plan))
        return states if self.deep else states // 5 if brings_code else 0

    def stops_at_a_failure(self) -> bool:
        return True
