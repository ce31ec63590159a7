"""The whole verification of one proposal."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from evoundo import planner
from evoundo.model.change import Change
from evoundo.model.errors import MachineError
from evoundo.model.outside import HeldWrite, innermost, once_applied
from evoundo.model.plan import Plan
from evoundo.model.policy import Policy
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.state import Inode, State
from evoundo.model.verdict import Decision, Verdict
from evoundo.verify.cases import ReplayToken
from evoundo.verify.checks import Checked, run_checks, syntax_findings, unread_syntax
from evoundo.verify.evidence import EvidenceSearch, without_sandbox
from evoundo.verify.git import check_git
from evoundo.verify.method import Method
from evoundo.verify.mutation import first_run
from evoundo.verify.policy import PolicyCheck
from evoundo.verify.runner import Runner, failure
from evoundo.verify.servers import private_addresses, unattached

if TYPE_CHECKING:
    from evoundo.live import Scan
    from evoundo.sandbox import Sandbox


@dataclass(frozen=True, slots=True)
class Verification:
    """The verdict has no id yet, and nothing in it is masked."""

    verdict: Verdict
    change: Change  # with its writes to ignored places, which the effects and the plan leave out
    plan: Plan | None  # None where the proposal's own `undo` command is the way back
    untracked: Mapping[str, Inode | None] = field(default_factory=dict)
    workload_places: tuple[str, ...] = ()
    witness: State = field(default_factory=State)
    held: Mapping[str, HeldWrite] = field(default_factory=dict)
    is_said_in_advance: bool = False  # see advance.py


def verify(
    proposal: Proposal,
    state: State,
    *,
    policy: Policy,
    sandbox: Sandbox,
    history: Sequence[State] = (),
    seed: int = 0,
    observed: Run | None = None,
    echo: Callable[[str], None] | None = None,
    replay: str | None = None,
    method: Method | None = None,
    deep: bool = False,
    scan: Scan | None = None,
) -> Verification:
    """Judges a mutation of `state`. The same arguments give the same verdict, as long as the commands do the same.

    `observed` is a run that has happened already, and is not run again. `replay` is the token of a finding: only that
    state is tried. Without the `scan` of a live harness, no write to a repository can be judged harmless.
    """
    token = None if replay is None else ReplayToken.parse(replay)
    seed = token.seed if token else seed
    runner = Runner(sandbox, policy)
    scope = runner.scope
    run = observed or first_run(proposal, state, scope, runner, echo)
    made = Change(run.before, run.after)
    change = planner.tracked_part(made, scope)
    run = replace(run, before=change.before)
    runner.show(run.held, run.before)
    effects = planner.effects(change)
    search = EvidenceSearch(
        proposal, run, policy, scope, runner, seed, method or Method(deep), repeatable=observed is None
    )
    evidence = search.gather(history, token)

    git = check_git(run.untracked, scan, has_run=bool(observed or proposal.run))
    policy_check = PolicyCheck(change, effects, git.for_the_policy, scope)
    faults = [*policy_check.breaches(proposal.touches), *git.findings]
    checked, unread = Checked(), Checked()
    if not failure(run, "It"):
        unread = unread_syntax(change, policy)
        faults += [*syntax_findings(change, policy), *unread.findings]
        faults += private_addresses(change, run, scope)
        checked = checked if run.escapes else _checked(change, policy, runner)
    faults += checked.findings
    holds = list(policy_check.holds())

    recoverability = evidence.recoverability
    if recoverability == "recoverable" and any(finding.kind == "missing-evidence" for finding in checked.findings):
        recoverability = "unknown"
    decision: Decision = "rejected" if faults or recoverability != "recoverable" else "held" if holds else "accepted"
    not_checked = [
        *unattached([*run.outside, *runner.outside]),
        *["No command ran, so only files were judged."] * (proposal.run is None),
        *once_applied(run.held),
        *[f"Blocked without a finding, as the agent's own doing: {', '.join(run.quiet)}."] * bool(run.quiet),
        *run.notes,
        *git.not_checked,
        *policy_check.not_checked(planner.ignored_writes(made, change)),
        *evidence.not_checked,
        *unread.not_checked,
        *checked.not_checked,
        *checked.left_out,
        *(f"An undo makes the check {name!r} fail, and after later edits needs --force." for name in checked.mended),
    ]
    verdict = Verdict(
        id="",
        decision=decision,
        recoverability=recoverability,
        message=proposal.message,
        effects=effects,
        findings=tuple(dict.fromkeys([*evidence.findings, *faults, *holds, *evidence.remarks])),
        states=evidence.states,
        supplied_undo=evidence.supplied_undo,
        not_checked=tuple(dict.fromkeys(not_checked)),
        scores=tuple(checked.scores),
        seed=seed,
        mended_checks=tuple(checked.mended),
        held_back=innermost(run.held),
    ).letting_out([*run.outside, *runner.outside])
    return Verification(
        verdict, made, evidence.plan, run.untracked, evidence.workload_places, evidence.witness, run.held
    )


def _checked(change: Change, policy: Policy, runner: Runner) -> Checked:
    try:
        return run_checks(change, policy, runner, both_ways=True)
    except MachineError as error:
        return Checked([without_sandbox("the checks", error)], [], ["The checks were not run."])
