"""Decides whether a mutation is recoverable, and by which undo."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.errors import InputError, MachineError
from evoundo.model.plan import Plan
from evoundo.model.policy import Policy
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.scope import Scope
from evoundo.model.state import Dataset, State, content_of
from evoundo.model.verdict import Finding, Recoverability, States
from evoundo.resources.table import DATASETS
from evoundo.verify.cases import Cases, Token
from evoundo.verify.laws import Trial
from evoundo.verify.mutation import Reruns
from evoundo.verify.options import DRIFT_AFTER, DRIFT_BEFORE, LAWS, Options
from evoundo.verify.runner import Runner, failure
from evoundo.verify.undos import CommandUndo, PlanUndo, Undo
from evoundo.verify.workloads import Workload

_NO_VERDICT = frozenset({"missing-evidence", "timeout", "limit", "stale"})  # these say nothing against an undo


@dataclass(frozen=True, slots=True)
class Evidence:
    recoverability: Recoverability
    findings: Sequence[Finding] = ()  # why it is not recoverable
    remarks: Sequence[Finding] = ()  # what is worth knowing all the same: residue, and why a supplied undo failed
    not_checked: Sequence[str] = ()
    states: States = field(default_factory=States)
    supplied_undo: Literal["passed", "failed", "none"] = "none"
    plan: Plan | None = None
    workload_places: tuple[str, ...] = ()
    witness: State = field(default_factory=State)


def without_sandbox(what: str, error: MachineError) -> Finding:
    hint = "`evoundo doctor` says what this machine lacks. A policy without probes needs no sandbox for files."
    return Finding("missing-evidence", "", f"No sandbox could run {what}. {error.message}", hint=hint)


class Inquiry:
    def __init__(
        self,
        proposal: Proposal,
        run: Run,
        policy: Policy,
        scope: Scope,
        runner: Runner,
        seed: int,
        options: Options,
        *,
        repeatable: bool,
    ) -> None:
        self._proposal, self._run, self._policy, self._scope = proposal, run, policy, scope
        self._runner, self._seed, self._options = runner, seed, options
        self._change = Change(run.before, run.after)
        self._command = proposal.run if repeatable and not run.allowances else None
        self._reruns = Reruns(self._command, policy.verify.reruns, runner)
        self._supplied: Undo | None = None
        if proposal.undo is not None:
            self._supplied = CommandUndo(proposal, runner)
        elif proposal.plan is not None:
            self._supplied = PlanUndo(options, proposal.plan)
        self._notes: list[str] = []

    def gather(self, history: Sequence[State], replay: Token | None) -> Evidence:
        evidence = self._gathered(history, replay)
        if evidence.plan is None and (evidence.recoverability != "recoverable" or not self._proposal.undo):
            # A person may apply it by force, and will then want the best way back that there is.
            evidence = replace(evidence, plan=PlanUndo(self._options).arm(self._change).plan)
        return replace(evidence, not_checked=self._notes)

    def _gathered(self, history: Sequence[State], replay: Token | None) -> Evidence:
        fault = failure(self._run, "The command", "Correct it and run it again.")
        if self._run.escapes:
            return self._escaped([*self._run.escapes, *filter(None, [fault])])
        if gaps := [fault] if fault else list(_unreadable(self._change)):
            self._notes.append("No undo was tried.")
            return Evidence("unknown", gaps)
        try:
            workloads = self._workloads()
        except MachineError as error:
            workloads, gaps = [], [without_sandbox("the workloads", error)]
            self._notes.append("The workloads were not run.")
        for number, workload in enumerate(workloads):
            if escapes := workload.new_escapes:
                token = str(Token(self._seed, "w", number))
                return self._escaped([replace(e, law=DRIFT_AFTER, drift=workload.words, replay=token) for e in escapes])
            self._notes += workload.not_checked()
            gaps += filter(None, [workload.fault])
        evidence = self._tried(history, [] if gaps else workloads, replay)
        if gaps and evidence.recoverability == "recoverable":
            return replace(evidence, recoverability="unknown", findings=gaps)
        return replace(evidence, findings=[*evidence.findings, *gaps])

    def _workloads(self) -> list[Workload]:
        if not self._change.paths or DRIFT_AFTER not in self._options.laws:
            return []
        probes = [probe for probe in self._policy.probes if probe.role == "workload"]
        if not probes:
            self._notes.append("The policy has no workload, so what the agent will write later was not tried.")
        return [Workload(probe, self._change, self._policy, self._runner) for probe in probes]

    def _tried(self, history: Sequence[State], workloads: list[Workload], replay: Token | None) -> Evidence:
        """The supplied undo goes first, so that shrinking its failure finds some of the reruns unspent."""
        cases = Cases(self._change, history, self._scope, self._seed, self._options)
        supplied = planned = None
        try:
            supplied = self._supplied and self._trial(self._supplied, cases, workloads, replay)
        except MachineError as error:
            if not self._options.stand_in:
                raise
            self._notes.append(without_sandbox("the supplied undo", error).message)
        if not (supplied and (supplied.tally.escaped or not self._options.stand_in)):
            planned = self._trial(PlanUndo(self._options), cases, workloads, replay)
        self._notes += self._limits(replay)
        trials = [trial for trial in (planned, supplied) if trial]
        if escaped := next((trial for trial in trials if trial.tally.escaped), None):
            return replace(self._escaped(escaped.tally.findings), states=escaped.tally.states)

        findings = [finding for trial in trials for finding in trial.tally.findings]
        used = next((trial for trial in trials if not trial.tally.findings), None)
        evidence = Evidence("recoverable", states=(used or trials[0]).tally.states)
        if supplied:
            evidence = replace(evidence, supplied_undo="failed" if supplied.tally.findings else "passed")
        if not used:
            open_question = any({f.kind for f in trial.tally.findings} <= _NO_VERDICT for trial in trials)
            return replace(evidence, recoverability="unknown" if open_question else "irreversible", findings=findings)
        evidence = replace(evidence, plan=used.armed.plan, remarks=used.tally.residue)
        if used is planned:
            return replace(evidence, remarks=[*findings, *used.tally.residue])
        return replace(evidence, workload_places=used.workload_places, witness=used.armed.witness)

    def _trial(self, undo: Undo, cases: Cases, workloads: list[Workload], replay: Token | None) -> Trial:
        workload_places = tuple(dict.fromkeys(carry for workload in workloads for carry in workload.workload_places))
        trial, laws = Trial(undo, self._change, cases, self._reruns, self._seed, workload_places), self._options.laws
        if not replay:
            diverges = self._change.paths and laws & {DRIFT_BEFORE, DRIFT_AFTER}
            trial.run(
                laws, workloads, self._policy.verify.states if diverges else 0, exhaustive=self._options.exhaustive
            )
        elif replay.sort == "t" or trial.armed.unready:
            trial.tally.add(None, trial.round_trip())
        elif replay.sort == "w" and replay.number < len(workloads):
            trial.tally.add("workload", trial.workload(replay.number, workloads[replay.number]))
        elif replay.sort != "w" and (case := cases.find(replay)):
            trial.tally.add(case.kind, trial.case(case, shrink=False, rerun=replay.rerun))
        else:
            hint = "Replay a token with the proposal and the harness that gave it."
            raise InputError(f"This proposal has no state {replay}.", hint)
        return trial

    def _escaped(self, findings: list[Finding]) -> Evidence:
        """No undo can take back what left the harness."""
        return Evidence("irreversible", findings, supplied_undo="failed" if self._supplied else "none")

    def _limits(self, replay: Token | None) -> Iterator[str]:
        if replay:
            yield f"Only the state {replay} was tried."
        if not self._change.paths:
            yield "Nothing that is tracked changed, so no divergent state was tried."
        elif self._proposal.run is not None and not (self._command and self._policy.verify.reruns):
            yield "The command ran once. In other states its effect was applied by address."
        elif stopped := self._reruns.cut_short:
            yield f"In one other state the command was stopped, and it was not run again. {stopped.message}"
        if self._supplied and self._change.paths and not (self._command and self._policy.verify.reruns):
            yield "The supplied undo was not tried with other old values, since no command ran in other states."
        yield from (f"The law of {law} was left out." for law in LAWS if law not in self._options.laws)


def _unreadable(change: Change) -> Iterator[Finding]:
    for path in change.paths:
        for inode in (change.before.get(path), change.after.get(path)):
            if isinstance(inode, Dataset):
                resource, content = DATASETS[inode.kind], content_of(inode)
                reasons = resource.oracle.gaps(content) if content else [f"is a live {resource.noun} that was not read"]
                hint = f"Change it with a command that opens it as a {resource.title}, with the extensions it needs."
                yield from (Finding("missing-evidence", address.join(path), f"It {why}.", hint=hint) for why in reasons)
