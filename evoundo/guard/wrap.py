"""Run an unmodified agent on a copy-on-write view, and judge what it did when it ends."""

from __future__ import annotations

from dataclasses import replace
from random import SystemRandom

from evoundo import planner
from evoundo.guard import journal
from evoundo.guard.commit import carry_over, commit_or_record
from evoundo.guard.harness import OpenHarness
from evoundo.guard.propose import judge, unrecorded
from evoundo.live import Scan
from evoundo.model.change import Change
from evoundo.model.outside import amend
from evoundo.model.proposal import Proposal
from evoundo.model.run import Command, Run
from evoundo.model.verdict import Finding, Recoverability, Verdict
from evoundo.verify import Verification

_MAX_PARTS = 32  # each part is verified on its own, so a run that touched more lands as one entry


def wrap(harness: OpenHarness, agent: str, *, message: str = "", all_hosts: bool = False) -> list[Verdict]:
    """One verdict for each entry; a run that ends well and changes nothing makes none, and has no id."""
    proposal = Proposal.from_json({"run": agent, "message": message or f"wrap: {agent}"})
    scan = harness.look()
    with harness.sandbox(scan) as sandbox:
        run = sandbox.run(Command(agent, None, wrapped=True, all_hosts=all_hosts), scan.state)
    newest, seed = next((entry.id for entry in harness.store.entries()), None), SystemRandom().randrange(1, 1 << 31)
    try:
        return _judge_and_commit(harness, scan, proposal, run, seed)
    except (Exception, KeyboardInterrupt) as error:
        # The run may be hours of work, and the view that held it is gone. Its seed tells if it was journalled already.
        seeds = {entry.verdict.seed for entry in journal.since(harness.store, newest) if entry.verdict}
        if not _leaves_a_trace(run) or seed in seeds:
            amend(error, run.outside)
            raise
        return commit_or_record(harness, scan, proposal, [_unjudged(proposal, run, error)])


def _leaves_a_trace(run: Run) -> bool:
    """A run that only talked to its model is not worth an entry."""
    return run.before != run.after or any(one.kind == "write" for one in run.outside)


def _unjudged(proposal: Proposal, run: Run, error: BaseException) -> Verification:
    cause = "It was interrupted." if isinstance(error, KeyboardInterrupt) else str(error) or repr(error)
    change = Change(run.before, run.after)
    findings = (*run.escapes, Finding("missing-evidence", "", f"The run could not be verified and committed. {cause}"))
    recoverability: Recoverability = "irreversible" if run.escapes else "unknown"
    verdict = Verdict("", "rejected", recoverability, proposal.message, planner.effects(change), findings)
    return Verification(verdict.letting_out(run.outside), change, None, run.untracked)


def _judge_and_commit(harness: OpenHarness, scan: Scan, proposal: Proposal, run: Run, seed: int) -> list[Verdict]:
    whole = judge(harness, scan, proposal, observed=run, seed=seed)
    if whole.verdict.decision != "accepted":
        return commit_or_record(harness, scan, proposal, [whole])
    tracked = planner.tracked_part(whole.change, harness.scope)
    if not (_leaves_a_trace(replace(run, before=tracked.before)) or whole.untracked):
        if whole.change.paths:
            carry_over(harness, whole.change)
        return [unrecorded(harness, scan, whole, "")]
    return commit_or_record(harness, scan, proposal, _parts(harness, scan, proposal, run, whole))


def _parts(harness: OpenHarness, scan: Scan, proposal: Proposal, run: Run, whole: Verification) -> list[Verification]:
    """The run as several entries, if each passes the laws and the checks without those that follow it."""
    changes = planner.split(planner.tracked_part(whole.change, harness.scope))
    if not 1 < len(changes) <= _MAX_PARTS:
        return [whole]
    changes[0] = Change(whole.change.before, changes[0].after)  # it brings the writes to ignored places
    parts = []
    for change in changes:
        untracked = run.untracked if change is changes[-1] else {}
        alone = replace(run, before=change.before, after=change.after, untracked=untracked)
        parts.append(judge(harness, scan, proposal, observed=alone, seed=whole.verdict.seed))
        if parts[-1].verdict.decision != "accepted":
            return [whole]
    return parts
