"""Run an unmodified agent on a copy-on-write view, and judge what it did when it ends."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from random import SystemRandom

from evoundo import planner
from evoundo.guard import journal, wrap_start
from evoundo.guard.bookkeeping import write_bookkeeping
from evoundo.guard.commit import carry_over, commit_or_record
from evoundo.guard.cut_short import keeping
from evoundo.guard.harness import OpenHarness
from evoundo.guard.propose import judge, unrecorded
from evoundo.guard.wrap_parts import accepted_parts, sorted_parts, with_waiting
from evoundo.live import Scan
from evoundo.model.author import new_session
from evoundo.model.change import Change
from evoundo.model.outside import Outside, amend, merged
from evoundo.model.policy import Policy
from evoundo.model.proposal import Proposal
from evoundo.model.run import Command, Run
from evoundo.model.scope import Scope
from evoundo.model.verdict import Finding, Recoverability, Verdict
from evoundo.presets.programs import agents_in
from evoundo.sandbox import open_sandbox
from evoundo.sandbox.layout import is_within
from evoundo.verify import Verification

_MOST_PROJECT_PATHS = 100  # more are listed by the project's top entries


def wrap(
    harness: OpenHarness,
    agent: str,
    *,
    message: str = "",
    all_hosts: bool = False,
    project: str | None = None,
    session: str | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> list[Verdict]:
    """One verdict for each entry; a run that ends well and changes nothing makes none, and has no id.

    The agent starts in `project`, and writes there live. `tell` gets what the user should know before it starts.
    """
    session = session or new_session("wrap")
    proposal = Proposal.from_json({"run": agent, "message": message or f"wrap: {agent}", "session": session})
    proposal = replace(proposal, actor=(actor := wrap_start.actor_of(harness, agent)))
    folder = None if project is None else wrap_start.project_folder(project)
    live = wrap_start.written_live(harness, folder) if folder else []
    # Only the agent gets the project. The checks that judge its run do not.
    settings = replace(harness.policy.sandbox, allow_writes=(*harness.policy.sandbox.allow_writes, *live))
    if home := wrap_start.own_home(harness, actor):
        settings = home.added_to(settings)
        tell(f"{home.path} is not guarded: its settings, instructions and skills are read-only, and the rest is live.")
    if harness.policy.notify.run.strip():
        for warning in harness.notifier().note_writable(settings.allow_writes):
            tell(warning)
    scan = harness.look()
    for notice in wrap_start.notices(harness, settings, agent, folder, scan.away):
        tell(notice)
    if agents_in(agent) and not (settings.allow_hosts or all_hosts):
        tell("The agent cannot reach a model. Add its host to allow_hosts under [sandbox], or give --all-hosts.")
    command = Command(agent, None, wrapped=True, folder=folder, all_hosts=all_hosts)
    command = replace(command, read_only=home.read_only) if home else command
    seed = SystemRandom().randrange(1, 1 << 31)
    with keeping(harness, scan, proposal, seed) as kept_in:
        if not kept_in:
            tell("No folder has room to keep this run in, so it is lost if the guard is killed or cannot journal it.")
        with open_sandbox(settings, harness.scope, scan) as sandbox:
            run = sandbox.run(replace(command, kept_in=kept_in), scan.state)
        outside = _without_volatile(run.outside, home.path, home.policy) if home else run.outside
        run = replace(run, outside=_in_brief(outside, live))
        verdicts = _judge_and_commit(harness, scan, proposal, run, seed, message or f"wrap: {proposal.actor}", live)
        if run.unserved:
            kept = f"The run's changes are not applied, and are kept as {verdicts[-1].id}."
            raise type(run.unserved)(run.unserved.message, f"{run.unserved.hint} {kept}".lstrip())
        return verdicts


def _judge_and_commit(
    harness: OpenHarness, scan: Scan, proposal: Proposal, run: Run, seed: int, title: str, live: list[str]
) -> list[Verdict]:
    newest = harness.store.newest_id()

    def judged(part: Run) -> Verification:
        return judge(harness, scan, proposal, observed=part, seed=seed)

    try:
        rest, waiting = write_bookkeeping(harness, scan, run)
        run = replace(rest, untracked={**rest.untracked, **waiting})
        whole = judged(rest)
        stamps = Change(run.before, _tracked(harness, run).before)
        if whole.verdict.decision != "accepted":
            parts = sorted_parts(rest, whole, judged, harness.scope, title)
            if stamps.paths:
                carry_over(harness, stamps)  # its counters and its login do not depend on the verdict
        elif whole.untracked or _leaves_a_trace(_tracked(harness, run), live):
            parts = accepted_parts(rest, whole, judged, harness.scope, title)
        else:
            if whole.change.paths:
                carry_over(harness, whole.change)
            return [unrecorded(harness, scan, whole, "")]
        verdicts = commit_or_record(harness, scan, proposal, with_waiting(parts, waiting))
        if stamps.paths and whole.verdict.decision == "accepted" and verdicts[0].decision != "accepted":
            carry_over(harness, stamps)  # the run has turned out stale
        return verdicts
    except (Exception, KeyboardInterrupt) as error:
        # The run may be hours of work. Its seed tells if it was journalled already.
        seeds = {entry.verdict.seed for entry in journal.since(harness.store, newest) if entry.verdict}
        if not _leaves_a_trace(run, live) or seed in seeds:
            amend(error, run.outside)
            raise
        return commit_or_record(harness, scan, proposal, [_unjudged(harness, proposal, run, error)])


def _leaves_a_trace(run: Run, project: list[str]) -> bool:
    """A run that only talked to its model and worked on the project is not worth an entry."""
    written = [one.address for one in run.outside if one.kind == "write"]
    return run.before != run.after or any(not any(is_within(path, own) for own in project) for path in written)


def _without_volatile(outside: tuple[Outside, ...], home: str, policy: Policy) -> tuple[Outside, ...]:
    """Without the agent's transcripts and folders in its own home."""
    scope = Scope(policy.harness)

    def is_volatile(path: str) -> bool:
        return path.startswith(f"{home}/") and (os.path.isdir(path) or scope.ignored(path.removeprefix(f"{home}/")))

    return tuple(one for one in outside if not is_volatile(one.address))


def _in_brief(outside: tuple[Outside, ...], project: list[str]) -> tuple[Outside, ...]:
    """A commit or an install writes many files, for which their folder stands."""

    def shortened(one: Outside) -> Outside:
        folder = next((folder for folder in project if one.address.startswith(f"{folder}/")), None)
        if folder is None:
            return one
        path = "".join(one.address.partition("/.git/")[:2]).rstrip("/")
        if len(outside) > _MOST_PROJECT_PATHS and path != folder:
            path = f"{folder}/{one.address.removeprefix(folder).split('/')[1]}"
        return one if path == one.address else Outside("write", path)

    return merged(map(shortened, outside))


def _unjudged(harness: OpenHarness, proposal: Proposal, run: Run, error: BaseException) -> Verification:
    cause = "It was interrupted." if isinstance(error, KeyboardInterrupt) else str(error) or repr(error)
    change = tracked = Change(run.before, run.after)
    with suppress(Exception):  # this may be what failed, and the run must be saved all the same
        tracked = planner.tracked_part(change, harness.scope)
    findings = (*run.escapes, Finding("missing-evidence", "", f"The run could not be verified and committed. {cause}"))
    recoverability: Recoverability = "irreversible" if run.escapes else "unknown"
    verdict = Verdict("", "rejected", recoverability, proposal.message, planner.effects(tracked), findings)
    return Verification(verdict.letting_out(run.outside), change, None, run.untracked)


def _tracked(harness: OpenHarness, run: Run) -> Run:
    """Without its writes to ignored keys."""
    return replace(run, before=planner.tracked_part(Change(run.before, run.after), harness.scope).before)
