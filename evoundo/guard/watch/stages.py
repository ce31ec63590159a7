"""The verdict of `wrap` in three stages, so that what is quick to find is not kept waiting by what is slow."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from evoundo import planner
from evoundo.guard.attachment_rules import rest_wiped
from evoundo.guard.harness import OpenHarness
from evoundo.guard.propose import judge
from evoundo.guard.take_back import is_large
from evoundo.live import Scan
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.errors import MachineError
from evoundo.model.policy import POLICY_FILE, Policy, Probe
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.state import Excerpt, State
from evoundo.model.verdict import Decision, Finding, Verdict
from evoundo.probes.catalogue import CHANGE_CHECKS, READY_MADE
from evoundo.resources.files.includes import changed_among
from evoundo.resources.table import DATASETS
from evoundo.sandbox import Sandbox, chosen
from evoundo.verify import Verification
from evoundo.verify.checks import run_checks, syntax_findings
from evoundo.verify.evidence import NO_SANDBOX
from evoundo.verify.policy import PolicyCheck
from evoundo.verify.runner import Runner, needs_sandbox

Stage = Literal["rules", "checks", "laws"]  # the policy and syntax; the user's checks; the undo in drifted states

_SMALL = 8 << 20  # bytes; in a larger dataset, rows that are only written do not face the laws
_SKIPPED = {
    "rules": "The checks and the undo's laws were not tried, so that it could be taken back at once.",
    "checks": "The undo's laws were not tried, so that it could be taken back at once.",
}
_POLICY_EDIT = Finding(
    "review",
    POLICY_FILE,
    "It changes the policy that is enforced.",
    hint="A person must approve or reject it: see `evoundo review`.",
)


class _RememberingRunner(Runner):
    """In a search for the part that fails a check, each trial would run the check on the same earlier state."""

    def __init__(self, sandbox: Sandbox, policy: Policy) -> None:
        super().__init__(sandbox, policy)
        self._passed: dict[str, tuple[State, Run]] = {}
        self.earlier: State | None = None

    def probe(self, probe: Probe, state: State, witness: State | None = None) -> Run:
        if (known := self._passed.get(repr(probe))) and known[0] is state:
            return known[1]
        if (run := super().probe(probe, state, witness)).succeeded and state is self.earlier:
            self._passed[repr(probe)] = state, run
        return run


@contextmanager
def stage_judge(harness: OpenHarness, scan: Scan, stage: Stage) -> Iterator[StageJudge]:
    with harness.sandbox(scan) as sandbox:
        yield StageJudge(harness, scan, stage, sandbox)


class StageJudge:
    """Gives the verdict of one stage, which includes that of the rules. It raises where the machine gives none."""

    def __init__(self, harness: OpenHarness, scan: Scan, stage: Stage, sandbox: Sandbox) -> None:
        self._harness, self._scan, self._stage, self._sandbox = harness, scan, stage, sandbox
        self._runner = _RememberingRunner(sandbox, harness.policy)

    def twice(self, change: Change) -> Verification:
        """A check that fails only now and then must not cost a good write."""
        verification = self(change)
        return self(change) if any(found.kind == "check" for found in verification.verdict.findings) else verification

    def datasets_to_read(self, changes: Sequence[Change], state: State) -> set[str]:
        """Those on which the verdict may turn. An image of a large one is dear, so most writes of rows need none."""
        if self._stage == "laws":
            return {change.paths[-1] for change in changes if not self._may_skip(change)}
        # The watcher itself must stay free, so it leaves the rules on a large one's rows to the next stage.
        own = (change for change in changes if self._stage == "checks" or not self._edits_a_large_one(change))
        guarded = (change for change in own if self._harness.scope.guarded(change.paths[-1]))
        refused = {change.paths[-1] for change in guarded if self._by_rules(change).verdict.findings}
        if self._stage == "rules":
            return refused
        if changes and self._a_check_fails(changes, state):
            return {change.paths[-1] for change in changes}
        return refused | {change.paths[-1] for change in changes if not self._may_skip(change)}

    def __call__(self, change: Change) -> Verification:
        if self._stage == "laws":
            run = Run(change.before, change.after)
            verification = judge(self._harness, self._scan, Proposal(), observed=run, sandbox=self._sandbox)
            self._check_evidence(verification.verdict.findings, verification.verdict.not_checked)
            return verification
        verification = self._by_rules(change)
        if self._stage == "rules" or verification.verdict.decision == "rejected":
            return verification
        self._runner.earlier = change.before
        checked = run_checks(change, self._harness.policy, self._runner)
        self._check_evidence(checked.findings, checked.left_out)
        verdict = replace(
            verification.verdict,
            decision="rejected" if checked.findings else verification.verdict.decision,
            findings=(*checked.findings, *verification.verdict.findings),
            not_checked=(_SKIPPED["checks"], *checked.not_checked),
            scores=tuple(checked.scores),
        )
        return replace(verification, verdict=verdict.letting_out(self._sandbox.outside))

    def _by_rules(self, change: Change) -> Verification:
        scope, policy = self._harness.scope, self._harness.policy
        tracked = planner.tracked_part(change, scope)
        effects = planner.effects(tracked)
        check = PolicyCheck(tracked, effects, {}, scope)
        faults = [*check.breaches(None), *syntax_findings(tracked, policy)]
        holds = [*check.holds(), *rest_wiped(change, scope)]
        if POLICY_FILE in change.paths:
            faults, holds = list(_apart_from_the_policy(faults)), [_POLICY_EDIT, *_apart_from_the_policy(holds)]
        decision: Decision = "rejected" if faults else "held" if holds else "accepted"
        verdict = Verdict("", decision, "unknown", "", effects, (*faults, *holds), not_checked=(_SKIPPED["rules"],))
        return Verification(verdict, change, None)

    def _check_evidence(self, findings: Sequence[Finding], notes: Sequence[str]) -> None:
        """A fault of the machine, or a check that never answers, is no reason to take back all the agent's work."""
        probes = self._harness.policy.probes
        if left_out := next((needs_sandbox(probe) for probe in probes if needs_sandbox(probe) in notes), None):
            raise MachineError(left_out)
        for finding in (finding for finding in findings if finding.kind == "missing-evidence"):
            if finding.message.startswith(NO_SANDBOX):
                raise MachineError(finding.message, finding.hint)
            if any(probe.role == "check" and probe.name == finding.address for probe in probes):
                raise MachineError(f"{finding.address}: {finding.message}", finding.hint)

    def _a_check_fails(self, changes: Sequence[Change], state: State) -> bool:
        return any(
            not self._runner.probe(probe, state).succeeded
            for probe in self._harness.policy.probes
            if probe.role == "check" and probe.use not in CHANGE_CHECKS
            if not probe.when or any(changed_among(probe.when, change) for change in changes)
        )

    def _edits_a_large_one(self, change: Change) -> bool:
        return isinstance(change.after.get(path := change.paths[-1]), Excerpt) and is_large(self._scan, path)

    def _may_skip(self, change: Change) -> bool:
        path = change.paths[-1]
        before, after = change.before.get(path), change.after.get(path)
        if not (isinstance(before, Excerpt) and isinstance(after, Excerpt)):
            return False
        if self._stage == "checks":
            return True
        real = self._scan.real_path(path)
        size = max(before.content.size, os.path.getsize(real) if os.path.exists(real) else 0)
        return size > _SMALL and DATASETS[after.kind].merger.same_schema(before.content, after.content)


def check_sandbox(harness: OpenHarness) -> None:
    """Raises if the policy has a probe that this machine cannot run."""
    for probe in harness.policy.probes:
        if probe.use not in CHANGE_CHECKS and not (probe.use in READY_MADE and READY_MADE[probe.use].only_reads):
            if not chosen(harness.policy.sandbox):
                message = f"The {probe.role} {probe.name!r} needs a sandbox, and none works here."
                raise MachineError(message, "`evoundo doctor` says why.")
            return


def _apart_from_the_policy(findings: Sequence[Finding]) -> Iterator[Finding]:
    return (finding for finding in findings if address.split(finding.address)[0] != POLICY_FILE)
