"""Tries one undo in one state: makes the terms of a law, and compares the two sides of its claim."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from evoundo.model import address
from evoundo.model.change import Change, Obstacle
from evoundo.model.drift import POSITIONAL, Aim
from evoundo.model.errors import Conflict
from evoundo.model.state import State
from evoundo.model.verdict import Finding
from evoundo.verify import laws
from evoundo.verify.cases import Case, Cases
from evoundo.verify.combination import in_the_order_of
from evoundo.verify.comparison import mismatches
from evoundo.verify.findings import MAX_FINDINGS, blocked, not_restored
from evoundo.verify.laws import DRIFT_AFTER, ROUND_TRIP, Claim
from evoundo.verify.mutation import Reruns
from evoundo.verify.runner import Runner, failure
from evoundo.verify.supplied import later_decisions
from evoundo.verify.undos import CapturedUndo, CaptureFailed, CommandUndo, Undo, UndoFailed
from evoundo.verify.workload_places import written_elsewhere
from evoundo.verify.workloads import LATER_WRITES_HINT, Workload

_ALWAYS_HINT = "Every such write would block the undo. Make the change in smaller steps, or supply an undo."

Status = Literal[
    "passed",
    "failed",
    "escaped",
    "refused",  # the undo met a conflict, which is safe, but no evidence
    "mutation failed",  # or the undo's capture did
    "not applicable",  # the state can say nothing about this undo
]


@dataclass(frozen=True, slots=True)
class StateResult:
    status: Status
    findings: Sequence[Finding] = ()


class _NoClaim(Exception):
    """The state has its result before any undo has run."""

    def __init__(self, status: Status, findings: Sequence[Finding] = ()) -> None:
        self.result = StateResult(status, findings)


class LawCheck:
    """One undo of one mutation. `change` is the mutation as it happened on the real state."""

    def __init__(
        self, undo: Undo, change: Change, cases: Cases, reruns: Reruns, runner: Runner, workloads: Sequence[Workload]
    ) -> None:
        self.undo, self._change, self._cases, self._reruns, self._runner = undo, change, cases, reruns, runner
        self.workload_places = tuple(dict.fromkeys(p for workload in workloads for p in workload.workload_places))
        self.captured: CapturedUndo | None = None  # on the real state
        self.capture_faults: Sequence[Finding] = ()
        try:
            self.captured = undo.capture(change)
        except CaptureFailed as failed:
            self.capture_faults = failed.findings

    def round_trip(self) -> StateResult:
        try:
            claim = laws.round_trip(self._change.before, lambda s: self._change, self._capture)
        except UndoFailed as failed:
            return StateResult("failed", failed.findings)
        except Conflict as conflict:
            return StateResult("failed", blocked(self.undo, conflict.conflicts))
        return _result(self._differences(ROUND_TRIP, claim) or self._written_elsewhere(self._change.after, claim, ()))

    def workload(self, workload: Workload) -> StateResult:
        try:
            claim = laws.drift_after(self._change.before, lambda s: self._change, self._capture, workload.drift)
        except UndoFailed as failed:
            return StateResult("failed", failed.findings)
        except Conflict as conflict:
            keeping = self.captured and self.captured.keeping_later
            refusal = StateResult("failed", blocked(self.undo, conflict.conflicts, LATER_WRITES_HINT))
            if not keeping:
                return refusal
            claim = laws.drift_after(self._change.before, lambda s: self._change, lambda c: keeping, workload.drift)
            if not workload.may_leave(conflict.conflicts, claim.actual):
                return refusal
        if findings := self._written_elsewhere(workload.real.after, claim, workload.workload_places):
            return StateResult("failed", findings)
        found = workload.compare(self.undo, claim)
        return StateResult("failed", found.failures) if found.failures else StateResult("passed", found.residue)

    def ordinary_writes(self, aim: Aim) -> StateResult:
        """It fails if each later write of this aim, taken alone, makes the undo a conflict."""
        refusals = []
        for edit in self._cases.schedule.edits_of(aim):
            if not (conflicts := self._conflicts(self._cases.change.after.edit({edit.path: edit.mutated}))):
                return StateResult("not applicable")
            refusals.append(conflicts)
        if len(refusals) >= (1 if aim.is_needed else 2):
            return StateResult("failed", blocked(self.undo, refusals[0], aim.hint or _ALWAYS_HINT))
        if aim.is_needed:
            return StateResult(
                "failed", [Finding("missing-evidence", address.join(aim.path), aim.untried, hint=aim.hint)]
            )
        return StateResult("not applicable")

    def _conflicts(self, state: State) -> Sequence[Obstacle]:
        """Those that `evoundo undo` would name. A command is refused before it runs."""
        if isinstance(self.undo, CommandUndo):
            return list(later_decisions(self._cases.change, self.workload_places, state))
        try:
            with suppress(UndoFailed):  # a matter for the laws
                self._capture(self._cases.change)(state)
        except Conflict as conflict:
            return conflict.conflicts
        return ()

    def drifted(self, case: Case, *, rerun: bool) -> StateResult:
        """With `rerun`, the mutation's command runs again. Otherwise its effect is applied by address."""
        unserved = len(self._runner.unserved)
        try:
            claim = self._drift_after(case) if case.law == DRIFT_AFTER else self._drift_before(case, rerun)
        except _NoClaim as early:
            return early.result
        except UndoFailed as failed:
            could_not_start = isinstance(failed, CaptureFailed) and failed.findings[0].kind == "failed"
            could_not_start |= len(self._runner.unserved) > unserved  # no server would hold this made-up state
            return StateResult("mutation failed") if could_not_start else StateResult("failed", failed.findings)
        except Conflict:
            return StateResult("refused")
        return _result(self._differences(case.law, claim))

    def _drift_after(self, case: Case) -> Claim:
        if not self._applies(case, rerun=False):
            raise _NoClaim("not applicable")
        change, worlds = self._cases.change, self._worlds(case)

        def drift(state: State) -> State:
            return worlds.after if state is change.after else worlds.before

        claim = laws.drift_after(change.before, lambda s: change, self._capture, drift)
        if (expected := in_the_order_of(claim.actual, claim.expected, change.before, case.edits)) is None:
            raise _NoClaim("not applicable")
        return Claim(claim.actual, expected)

    def _drift_before(self, case: Case, rerun: bool) -> Claim:
        applies = self._applies(case, rerun=rerun)
        # A state that can say nothing about this undo may still provoke an escape.
        may_escape = rerun and case.is_own
        if not (applies or may_escape) or (rerun and not self._reruns.available(case.token)):
            raise _NoClaim("not applicable")
        worlds = Change(case.past, case.past) if case.past is not None and rerun else self._worlds(case)

        def by_address(state: State) -> Change:
            if not worlds.paths:  # the effect has nothing left to do here
                raise _NoClaim("not applicable")
            return worlds

        def run_again(state: State) -> Change:
            run = self._reruns.run(case.token, state)
            if run.escapes:
                raise _NoClaim("escaped", run.escapes)
            if not applies or failure(run, "It"):
                raise _NoClaim("mutation failed" if applies else "not applicable")
            return Change(run.before, run.after)

        mutate = run_again if rerun else by_address
        return laws.drift_before(self._cases.change.before, mutate, self._capture, lambda s: worlds.before)

    def _worlds(self, case: Case) -> Change:
        if not (worlds := self._cases.worlds(case)):
            raise _NoClaim("mutation failed")
        return worlds

    def _capture(self, change: Change) -> Callable[[State], State]:
        """A capture may be a command, so one that many states share runs once."""
        if self.captured is None:
            raise CaptureFailed(self.capture_faults)
        if change is self._change:
            return self.captured.run
        return self._captured_on_samples.run if change is self._cases.change else self.undo.capture(change).run

    @cached_property
    def _captured_on_samples(self) -> CapturedUndo:
        return self.undo.capture(self._cases.change)

    def _applies(self, case: Case, *, rerun: bool) -> bool:
        aims, is_command = case.aims, isinstance(self.undo, CommandUndo)
        if is_command and any(aim.plans_only or self._is_in_a_new_store(aim) for aim in aims):
            return False
        if rerun or not self.undo.supplied or case.law == DRIFT_AFTER:
            return True
        # Only a real run shows what the command does at its own addresses, or in a list that has shifted.
        return bool(aims) and not any(aim.reach == "own" or (is_command and aim.kind in POSITIONAL) for aim in aims)

    def _is_in_a_new_store(self, aim: Aim) -> bool:
        """In a new folder that the agent writes to, a right undo takes any file for the agent's and moves it back."""
        folder = f"{address.join(aim.path)}/"
        return aim.kind == "file in new folder" and any(place.startswith(folder) for place in self.workload_places)

    def _differences(self, law: str, claim: Claim) -> list[Finding]:
        """Where no later edit is merged in, the planner must give the very bytes back."""
        actual, expected = map(self._runner.loaded, claim)
        found = mismatches(expected, actual, exact=law != DRIFT_AFTER and not self.undo.supplied)
        return not_restored(self.undo, law, found, expected, actual)

    def _written_elsewhere(self, start: State, claim: Claim, places: Sequence[str]) -> list[Finding]:
        """When the time comes, a command that writes outside the effect's files will be refused."""
        if not isinstance(self.undo, CommandUndo):
            return []
        message = f"{self.undo.name} writes here, though the mutation does not."
        paths = written_elsewhere(self._change, places, self._runner.loaded(start), self._runner.loaded(claim.actual))
        return [Finding("not-restored", address.join(p), message, hint="Leave it alone.") for p in paths[:MAX_FINDINGS]]


def _result(findings: Sequence[Finding]) -> StateResult:
    return StateResult("failed" if findings else "passed", findings)
