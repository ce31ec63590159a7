"""The verdict of `wrap` in three stages, so that what is quick to find is not kept waiting by what is slow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from evoundo import planner
from evoundo.guard.attachment_rules import rest_wiped
from evoundo.guard.enforced import fault_of_policy
from evoundo.guard.harness import OpenHarness
from evoundo.guard.propose import judge
from evoundo.live import Scan
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.errors import MachineError
from evoundo.model.policy import POLICY_FILE, Policy, Probe
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.state import State
from evoundo.model.verdict import CHECKS_SKIPPED, LAWS_SKIPPED, Decision, Finding, Verdict
from evoundo.probes.catalogue import CHANGE_CHECKS, READY_MADE
from evoundo.sandbox import Sandbox, chosen
from evoundo.verify import Verification
from evoundo.verify.checks import run_checks, syntax_findings
from evoundo.verify.evidence import NO_SANDBOX
from evoundo.verify.policy import PolicyCheck
from evoundo.verify.runner import Runner, needs_sandbox

Stage = Literal["rules", "checks", "laws"]  # the policy and syntax; the user's checks; the undo in drifted states

_POLICY_EDIT = Finding(
    "review",
    POLICY_FILE,
    "It changes the policy that is enforced.",
    hint="A person must approve or reject it: see `evoundo review`.",
)


class _OutOfOrder(MachineError):
    def __init__(self, probe: Probe, finding: Finding) -> None:
        super().__init__(finding.message, finding.hint)
        self.probe = probe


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
        self.harness, self._scan, self._stage, self._sandbox = harness, scan, stage, sandbox
        self.problems: list[str] = []  # one for each probe that `harness` has lost
        self._runner = _RememberingRunner(sandbox, harness.policy)

    def whole(self, change: Change) -> Verification:
        """The first verdict of a turn.

        A probe that is out of order with or without the change is left out from here on, so that the others still
        judge. A check that fails is run again, so that one that fails only now and then costs no good write.
        """
        try:
            verification = self(change)
            return self(change) if any(one.kind == "check" for one in verification.verdict.findings) else verification
        except _OutOfOrder as error:
            probes = tuple(probe for probe in self.harness.policy.probes if probe != error.probe)
            self.harness = OpenHarness(
                self.harness.root, self.harness.live, policy=replace(self.harness.policy, probes=probes)
            )
            self.problems.append(f"{error.message} Changes are judged without that {error.probe.role} until it works.")
            return self.whole(change)

    def accepts(self, change: Change) -> bool:
        return self(change).verdict.decision == "accepted"

    def __call__(self, change: Change) -> Verification:
        if self._stage == "laws":
            run = Run(change.before, change.after)
            verification = judge(self.harness, self._scan, Proposal(), observed=run, sandbox=self._sandbox)
            self._check_evidence(verification.verdict.findings, verification.verdict.not_checked)
            return verification
        verification = by_rules(self.harness, change)
        if self._stage == "rules" or verification.verdict.decision == "rejected":
            return verification
        self._runner.earlier = change.before
        checked = run_checks(change, self.harness.policy, self._runner)
        self._check_evidence(checked.findings, checked.left_out)
        verdict = replace(
            verification.verdict,
            decision="rejected" if checked.findings else verification.verdict.decision,
            findings=(*checked.findings, *verification.verdict.findings),
            not_checked=(LAWS_SKIPPED, *checked.not_checked),
            scores=tuple(checked.scores),
        )
        return replace(verification, verdict=verdict.letting_out(self._sandbox.outside))

    def _check_evidence(self, findings: Sequence[Finding], notes: Sequence[str]) -> None:
        """A fault of the machine or of a probe is no reason to take back all the agent's work."""
        probes = self.harness.policy.probes
        if left_out := next((needs_sandbox(probe) for probe in probes if needs_sandbox(probe) in notes), None):
            raise MachineError(left_out)
        for finding in (finding for finding in findings if finding.kind == "missing-evidence"):
            if finding.message.startswith(NO_SANDBOX):
                raise MachineError(finding.message, finding.hint)
            for probe in probes:
                if probe.role == "check" and probe.name == finding.address:
                    raise _OutOfOrder(probe, replace(finding, message=f"{probe.name}: {finding.message}"))
                if finding.message.startswith(f"The workload {probe.name!r}, even without"):
                    raise _OutOfOrder(probe, finding)


def by_rules(harness: OpenHarness, change: Change) -> Verification:
    """The policy and syntax. It runs no command."""
    tracked = planner.tracked_part(change, harness.scope)
    effects = planner.effects(tracked)
    check = PolicyCheck(tracked, effects, {}, harness.scope)
    faults = [*check.breaches(None), *syntax_findings(tracked, harness.policy)]
    holds = [*check.holds(), *rest_wiped(change, harness.scope)]
    if POLICY_FILE in change.paths:
        fault = fault_of_policy(change.after.read(POLICY_FILE))
        edit = replace(_POLICY_EDIT, message=f"It would make the policy invalid. {fault}") if fault else _POLICY_EDIT
        faults, holds = list(_apart_from_the_policy(faults)), [edit, *_apart_from_the_policy(holds)]
    decision: Decision = "rejected" if faults else "held" if holds else "accepted"
    verdict = Verdict("", decision, "unknown", "", effects, (*faults, *holds), not_checked=(CHECKS_SKIPPED,))
    return Verification(verdict, change, None)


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
