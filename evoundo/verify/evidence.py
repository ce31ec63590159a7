"""Decides whether a mutation is recoverable, and by which undo."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Literal

from evoundo import planner
from evoundo.live.reach import out_of_an_undos_reach
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.errors import MachineError, NoSandbox
from evoundo.model.plan import Plan
from evoundo.model.policy import Policy
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.scope import Scope
from evoundo.model.state import Dataset, State, content_of, parents
from evoundo.model.text import listed, plural
from evoundo.model.verdict import Finding, Recoverability, States
from evoundo.resources.table import DATASETS, divided_bundles
from evoundo.verify.cases import Cases, ReplayToken
from evoundo.verify.checks import is_due
from evoundo.verify.findings import never_written
from evoundo.verify.laws import DRIFT_AFTER
from evoundo.verify.method import Method
from evoundo.verify.mutation import Reruns
from evoundo.verify.one_state import LawCheck
from evoundo.verify.runner import Runner, failure, needs_sandbox
from evoundo.verify.search import LawSearch
from evoundo.verify.workloads import Workload

_NO_VERDICT = frozenset({"missing-evidence", "timeout", "limit", "stale"})  # these say nothing against an undo


@dataclass(frozen=True, slots=True)
class LawEvidence:
    recoverability: Recoverability
    findings: Sequence[Finding] = ()  # why it is not recoverable
    remarks: Sequence[Finding] = ()  # what is worth knowing all the same: residue, and why a supplied undo failed
    not_checked: Sequence[str] = ()
    states: States = field(default_factory=States)
    supplied_undo: Literal["passed", "failed", "none"] = "none"
    plan: Plan | None = None
    workload_places: tuple[str, ...] = ()
    witness: State = field(default_factory=State)


NO_SANDBOX = "No sandbox could run"


def without_sandbox(what: str, error: MachineError) -> Finding:
    hint = "`evoundo doctor` says what this machine lacks. A policy without probes needs no sandbox for files."
    return Finding("missing-evidence", "", f"{NO_SANDBOX} {what}. {error.message}", hint=hint)


class EvidenceSearch:
    def __init__(
        self,
        proposal: Proposal,
        run: Run,
        policy: Policy,
        scope: Scope,
        runner: Runner,
        seed: int,
        method: Method,
        *,
        repeatable: bool,
    ) -> None:
        self._proposal, self._run, self._policy, self._scope = proposal, run, policy, scope
        self._runner, self._seed, self._method = runner, seed, method
        self._change = Change(run.before, run.after)
        # An install is slow, and in a made-up state it would ask its registry for other things.
        self._installs = divided_bundles(self._change)
        # A library would find a vector store damaged in a made-up state, which has only a sample of its rows.
        self._stores = planner.vector_stores(self._change)
        self._command = proposal.run if repeatable and not (run.allowances or self._installs or self._stores) else None
        self._reruns = Reruns(self._command, policy.verify.reruns, runner)
        self._is_supplied = proposal.undo is not None or proposal.plan is not None
        self._notes: list[str] = []

    def gather(self, history: Sequence[State], replay: ReplayToken | None) -> LawEvidence:
        evidence = self._gathered(history, replay)
        if evidence.plan is None and (evidence.recoverability != "recoverable" or not self._proposal.undo):
            # A person may apply it by force, and will then want the best way back that there is.
            evidence = replace(evidence, plan=planner.plan(self._change))
        return replace(evidence, not_checked=self._notes)

    def _gathered(self, history: Sequence[State], replay: ReplayToken | None) -> LawEvidence:
        fault = failure(self._run, "The command", "Correct it and run it again.")
        if self._run.escapes:
            return self._irreversible([*self._run.escapes, *filter(None, [fault])])
        if gaps := [fault] if fault else list(_unreadable(self._change)):
            self._notes.append("No undo was tried.")
            return LawEvidence("unknown", gaps)
        if out_of_reach := out_of_an_undos_reach(self._change, self._run.untracked, self._scope):
            self._notes.append("No undo was tried.")
            return self._irreversible(never_written(out_of_reach))
        try:
            workloads = self._workloads()
        except MachineError as error:
            workloads, gaps = [], [without_sandbox("the workloads", error)]
            self._notes.append("The workloads were not run.")
        for number, workload in enumerate(workloads):
            if escapes := workload.new_escapes:
                token = str(ReplayToken(self._seed, "w", number))
                return self._irreversible(
                    [replace(e, law=DRIFT_AFTER, drift=workload.words, replay=token) for e in escapes]
                )
            gaps += filter(None, [workload.fault])
        evidence = self._tried(history, [] if gaps else workloads, replay)
        self._notes += (note for workload in workloads for note in workload.not_checked())
        if gaps and evidence.recoverability == "recoverable":
            return replace(evidence, recoverability="unknown", findings=gaps)
        return replace(evidence, findings=[*evidence.findings, *gaps])

    def _workloads(self) -> list[Workload]:
        if not self._change.paths:
            return []
        probes = [probe for probe in self._policy.probes if probe.role == "workload"]
        which = " for this change" * bool(probes)
        if not (probes := [probe for probe in probes if is_due(probe, self._change)]):
            self._notes.append(f"The policy has no workload{which}, so what the agent will write later was not tried.")
        try:
            workloads = [Workload(probe, self._change, self._policy, self._runner) for probe in probes]
        except NoSandbox:
            self._notes += map(needs_sandbox, probes)
            return []
        notes = {one: one.why_not_tried for one in workloads}
        self._notes += filter(None, notes.values())
        return [workload for workload in workloads if not notes[workload]]

    def _tried(self, history: Sequence[State], workloads: list[Workload], replay: ReplayToken | None) -> LawEvidence:
        wanted = self._policy.verify.states if self._change.paths else 0
        composed = self._method.composed_states(self._proposal, wanted)
        sample = self._change
        for root, kind in () if self._is_supplied else self._installs.items():  # a supplied undo may need every file
            sample = kind.sample(root, sample)
        if sample is not self._change:
            self._notes.append("Only the round trip had all the installed files. Drifted states had a sample of them.")
        cases = Cases(sample, history, self._scope, self._seed, composed, self._method.cases)
        searches: list[LawSearch] = []
        known = len(self._runner.unserved)
        for undo in (undos := self._method.undos(self._proposal, self._runner)):
            try:
                check = LawCheck(undo, self._change, cases, self._reruns, self._runner, workloads)
                search = LawSearch(check, cases, self._reruns, workloads, self._seed)
                if replay:
                    search.replay(replay)
                else:
                    search.run(wanted, self._method)
            except MachineError as error:
                if undo is undos[-1]:
                    raise
                self._notes.append(without_sandbox("the supplied undo", error).message)
                continue
            searches.insert(0, search)
            if search.escaped:
                break
        self._notes += [*self._limits(replay), *cases.not_checked]
        if unserved := self._runner.unserved[known:]:
            self._notes.append(
                f"{plural(len(unserved), 'run')} in other states gave no evidence. {unserved[0].message}"
            )
        if wanted and not replay and (used := next((search for search in searches if not search.findings), None)):
            self._notes += _not_aimed_at(self._change, used.aimed_at, cases.schedule.opaque)
            self._notes += cases.schedule.untried()
            if self._installs:
                self._notes.append("No drifted state had a later package that needs one of these, or changes one.")
        return self._concluded(searches)

    def _concluded(self, searches: list[LawSearch]) -> LawEvidence:
        """The first undo that passed is the way back. The planner's stands first."""
        if escaped := next((search for search in searches if search.escaped), None):
            return replace(self._irreversible(escaped.findings), states=escaped.states)
        findings = [finding for search in searches for finding in search.findings]
        used = next((search for search in searches if not search.findings), None)
        evidence = LawEvidence("recoverable", states=(used or searches[0]).states)
        if searches[-1].check.undo.supplied:
            evidence = replace(evidence, supplied_undo="failed" if searches[-1].findings else "passed")
        if not (used and (captured := used.check.captured)):
            open_question = any({f.kind for f in search.findings} <= _NO_VERDICT for search in searches)
            return replace(evidence, recoverability="unknown" if open_question else "irreversible", findings=findings)
        evidence = replace(evidence, plan=captured.plan, remarks=used.residue)
        # A supplied undo that passed too is kept ready, for later data that the plan would strand.
        if evidence.supplied_undo == "passed" and (own := searches[-1].check).captured:
            evidence = replace(evidence, workload_places=own.workload_places, witness=own.captured.witness)
        return evidence if used.check.undo.supplied else replace(evidence, remarks=[*findings, *used.residue])

    def _irreversible(self, findings: list[Finding]) -> LawEvidence:
        """Whatever the undo: none takes back what left the harness, or what it cannot write to."""
        return LawEvidence("irreversible", findings, supplied_undo="failed" if self._is_supplied else "none")

    def _limits(self, replay: ReplayToken | None) -> Iterator[str]:
        for root, kind in self._stores.items():
            yield (
                f"{address.join(root)} is a {kind.noun}, which can only be taken back whole. No later write to it was "
                "tried: any makes the undo a conflict. A program that had it open meanwhile must be restarted."
            )
        if replay:
            yield f"Only the state {replay} was tried."
        if not self._change.paths:
            yield "Nothing that is tracked changed, so no drifted state was tried."
        elif self._proposal.run is not None and not (self._command and self._policy.verify.reruns):
            yield "The command ran once. In other states its effect was applied by address."
        elif stopped := self._reruns.cut_short:
            yield f"In one other state the command was stopped, and it was not run again. {stopped.message}"
        if self._is_supplied and self._change.paths and not (self._command and self._policy.verify.reruns):
            yield "The supplied undo was not tried with other old values, since no command ran in other states."


def _not_aimed_at(change: Change, aimed_at: Set[str], opaque: Set[str]) -> Iterator[str]:
    """A folder that came or went is covered by what it holds, and a bundle is one path."""
    holders = {folder for path in change.paths for folder in parents(path)}
    paths = (address.bundle_of(p, change.before, change.after) or p for p in change.paths if p not in holders)
    if missed := [address.join(path) for path in dict.fromkeys(paths) if path not in aimed_at]:
        yield f"No drifted state aimed at {listed(missed)}."
    sides = ((p, content_of(change.before.get(p)), content_of(change.after.get(p))) for p in sorted(opaque & aimed_at))
    if whole := [address.join(path) for path, old, new in sides if old and new and old != new]:
        yield f"No drifted state made a later edit inside {listed(whole)}."


def _unreadable(change: Change) -> Iterator[Finding]:
    for path in change.paths:
        for inode in (change.before.get(path), change.after.get(path)):
            if isinstance(inode, Dataset):
                resource, content = DATASETS[inode.kind], content_of(inode)
                reasons = resource.oracle.gaps(content) if content else [f"is a live {resource.noun} that was not read"]
                hint = f"Install what is missing, or change it with a command that opens it as a {resource.title}."
                yield from (Finding("missing-evidence", address.join(path), f"It {why}.", hint=hint) for why in reasons)
