"""A person's answer to a change that was held or rejected. Each answer is a new entry that `resolves` it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from evoundo import planner
from evoundo.guard import journal
from evoundo.guard.commit import broken_by, entry_of, final, rebased, written_since
from evoundo.guard.detached import BRING_IT_BACK, unavailable
from evoundo.guard.enforced import fault_of_policy
from evoundo.guard.harness import OpenHarness
from evoundo.guard.propose import judge
from evoundo.guard.writing import PreparedCommit, check_and_commit
from evoundo.live import Scan
from evoundo.live.repositories import git_writes
from evoundo.model.answers import KEY_TAKEN, NUMBER_TAKEN
from evoundo.model.change import Change, Obstacle, OnConflict
from evoundo.model.entry import Entry, timestamp
from evoundo.model.errors import Conflict, InputError
from evoundo.model.outside import HeldWrite, innermost, named_in_errors
from evoundo.model.policy import POLICY_FILE
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.secrets import Secrets
from evoundo.model.state import parents
from evoundo.model.verdict import CHECKS_SKIPPED, CUT_SHORT, LAWS_SKIPPED, Finding, Verdict
from evoundo.resources.versions import overtaken, version_of
from evoundo.sandbox.layout import allowed_path
from evoundo.store import Stored
from evoundo.verify import Verification, said_in_advance

_SKIPPED = frozenset({CHECKS_SKIPPED, LAWS_SKIPPED})
_AFRESH = "Propose it again on the harness as it is now."
_NEW_KEY = "To keep both rows, propose it afresh, so that its row gets a new key. "
_WAYS_ON = {
    "raise": "Add --keep-later to apply only the rest, or --overwrite to put it over the later work.",
    "keep-later": f"No part of it is left to apply. {_AFRESH}",
    "force": _AFRESH,
}


def approve(harness: OpenHarness, id: str, *, force: bool = False, on_conflict: OnConflict = "raise") -> Verdict:
    """`force` overrides the verdict and the checks. It overrides later work only where the verdict named that work."""

    def prepare(scan: Scan) -> PreparedCommit[Verdict] | Verdict:
        entry, verdict, is_waiting = _refused(harness, id)
        if not (is_waiting or force):
            raise InputError(
                f"{entry.title} was rejected.",
                f"`evoundo show {entry.id}` says why. Add --force to apply it all the same.",
            )
        stored = harness.store.load(entry.id)
        outside.extend(entry.outside)
        secrets = harness.secrets(scan.state, stored.change)
        scan.check_servers(stored.change.paths)
        if elsewhere := tuple(Obstacle(*each) for each in unavailable(stored, scan).items()):
            raise _conflict(entry, elsewhere, BRING_IT_BACK, secrets)
        # The store and git's history are beyond any undo, so not even a person's approval rewrites them.
        git = git_writes(scan, stored.untracked, stored.scanned)
        untracked = {path: inode for path, inode in git.others.items() if not harness.scope.reserved(path)}
        if not (stored.change.paths or untracked or stored.held or git.pointers):
            raise InputError(f"{entry.title} changed no file, so there is nothing to apply.", "Propose it afresh.")
        plan = entry.plan if entry.plan is not None or entry.undone_by_command else planner.plan(stored.change)
        verification = Verification(verdict, stored.change, plan, untracked, entry.workload_places, stored.witness)
        how = "force" if on_conflict == "raise" and force and _was_named(scan, verification, secrets) else on_conflict
        _check_allowed(harness, stored.held, secrets)
        held = _still_to_write(scan, stored, on_conflict)
        if obstacles := written_since(
            held if held or stored.change.paths or untracked or git.pointers else stored.held
        ):
            raise _conflict(entry, obstacles, _WAYS_ON[on_conflict], secrets)
        try:
            verification = rebased(harness, scan, replace(verification, held=held), entry.proposal, scan.state, how)
        except Conflict as conflict:
            is_taken = how == "raise" and conflict.conflicts[0].reason in (KEY_TAKEN, NUMBER_TAKEN)
            raise _conflict(entry, conflict.conflicts, _NEW_KEY * is_taken + _WAYS_ON[how], secrets) from None
        if (
            not force
            and POLICY_FILE in verification.change.paths
            and (fault := fault_of_policy(verification.change.after.read(POLICY_FILE)))
        ):
            way_on = f"Make the edit again without that fault, and drop this one with `evoundo reject {entry.id}`."
            raise _conflict(entry, (Obstacle(POLICY_FILE, f"would be invalid: {fault}"),), way_on, secrets)
        if not force and _is_unverified(verdict):
            verification = _verified(harness, scan, entry, verification, secrets)
        elif not force and (broken := broken_by(harness, scan, verification.change, held, outside)):
            obstacles = tuple(Obstacle(found.address, f"would be broken: {found.message}") for found in broken)
            raise _conflict(entry, obstacles, "Add --force to apply it all the same.", secrets)

        def commit(now: Scan, notes: tuple[str, ...]) -> Verdict:
            git = git_writes(now, stored.untracked, stored.scanned)  # the repository may have moved again
            approved = replace(verification, verdict=replace(verification.verdict, decision="accepted"))
            accepted = final(approved, harness.store.new_id(), (*notes, *git.remarks), outside)
            accepted = secrets.masked(replace(accepted, held_back=innermost(stored.held.keys() - held.keys())))
            approval = replace(entry_of(accepted, entry.proposal, verification), resolves=entry.id)
            approval = replace(approval, actor=entry.actor, session=entry.session)
            # No undo brings back an ignored file, so one that was written while the change waited is left alone.
            judged = replace(now, time=stored.scanned, images={})
            record = Stored(approval, verification.change, stored.witness, held=held)
            harness.commit(now, [record], untracked, judged=judged, git=git)
            return accepted

        return PreparedCommit(
            commit, verification.change.paths, [entry.id], ran_commands=harness.has_checks and not force
        )

    with named_in_errors() as outside:
        return check_and_commit(harness, prepare)


def _is_unverified(verdict: Verdict) -> bool:
    """A run that was cut short, or a part that a watcher took back in haste."""
    return _is_cut_short(verdict) or not _SKIPPED.isdisjoint(verdict.not_checked)


def _is_cut_short(verdict: Verdict) -> bool:
    return any(finding.message == CUT_SHORT for finding in verdict.findings)


def _verified(harness: OpenHarness, scan: Scan, entry: Entry, held: Verification, secrets: Secrets) -> Verification:
    """It gets its whole verdict now. The approval answers for what that would hold, and no more."""
    run = Run(held.change.before, held.change.after, untracked=held.untracked)
    found = judge(harness, scan, entry.proposal or Proposal(), observed=run, seed=held.verdict.seed)
    verdict = replace(found.verdict, message=held.verdict.message)
    # A watcher holds an edit of the policy, which any other verdict rejects.
    for_review = [one for one in held.verdict.findings if (one.kind, one.address) == ("review", POLICY_FILE)]
    answered = [one for one in verdict.findings if for_review and one.kind == "protected" and _is_in_policy(one)]
    findings = [one for one in verdict.findings if one not in answered]
    only_the_policy = (
        answered
        and verdict.recoverability == "recoverable"
        and all(one.kind in ("residue", "review") for one in findings)
    )
    if verdict.decision == "rejected" and not only_the_policy:
        faults = sorted(findings, key=lambda finding: finding.kind == "review")
        obstacles = tuple(Obstacle(one.address or "the change", f"is refused: {one.message}") for one in faults)
        raise _conflict(entry, obstacles, "Add --force to apply it all the same.", secrets)
    verdict = replace(verdict, findings=(*for_review, *findings))
    if _is_cut_short(held.verdict):  # what it did outside is not known
        notes = (*held.verdict.not_checked, *verdict.not_checked)
        verdict = replace(verdict, recoverability="unknown", not_checked=notes)
    return said_in_advance(replace(found, verdict=verdict), harness.policy)


def _is_in_policy(finding: Finding) -> bool:
    return journal.file_address(finding.address) == POLICY_FILE


def reject(harness: OpenHarness, id: str) -> Entry:
    with harness.live.locked(harness.scope) as scan:
        entry, _, is_waiting = _refused(harness, id)
        if not is_waiting:
            raise InputError(f"{entry.title} was rejected already.", "`evoundo review` lists what waits.")
        message = f"reject {entry.id} {entry.message}".rstrip()
        answer = Entry(harness.store.new_id(), "mutation", timestamp(), "rejected", message, resolves=entry.id)
        answer = replace(answer, outside=entry.outside, session=entry.session)
        harness.commit(scan, [Stored(answer, Change(scan.state, scan.state))])
        return harness.secrets(scan.state).masked(answer)


def _check_allowed(harness: OpenHarness, held: Mapping[str, HeldWrite], secrets: Secrets) -> None:
    allowed = {allowed_path(harness.root, folder) for folder in harness.policy.sandbox.allow_writes}
    if barred := [path for path in held if allowed.isdisjoint([path, *parents(path)])]:
        hint = f"Nothing was changed. Put its folder back in {POLICY_FILE}, or propose the change afresh."
        raise InputError(f"The change writes to {secrets.mask(barred[0])}, which allow_writes no longer covers.", hint)


def _still_to_write(scan: Scan, stored: Stored, how: OnConflict) -> Mapping[str, HeldWrite]:
    """No undo brings back what they replace, so only `--overwrite` puts them over later work."""
    held = stored.held
    if how == "force":
        return {path: replace(write, version=version_of(path)) for path, write in held.items()}
    if how == "keep-later" and held and (overtaken(held) or _in_the_way(scan, stored.change)):
        # The part that is left out may be where a file was moved to, so nothing may be removed or replaced.
        held = {path: write for path, write in held.items() if write.version is None}
        while later := set(overtaken(held)):
            held = {path: write for path, write in held.items() if path not in later}
    return held


def _in_the_way(scan: Scan, change: Change) -> tuple[Obstacle, ...]:
    return planner.rebase(change, scan.state.load(change.paths, scan.read_image), scope=scan.scope).conflicts


def _was_named(scan: Scan, verification: Verification, secrets: Secrets) -> bool:
    """Whether the change was rejected as stale, and all that is in its way is as the verdict showed it."""
    if not (
        named := {(found.address, found.actual) for found in verification.verdict.findings if found.kind == "stale"}
    ):
        return False
    conflicts = secrets.masked(_in_the_way(scan, verification.change))
    return all((obstacle.address, obstacle.now) in named for obstacle in conflicts)


def _conflict(entry: Entry, obstacles: tuple[Obstacle, ...], way_on: str, secrets: Secrets) -> Conflict:
    obstacles, entry = secrets.masked((obstacles, entry))
    return Conflict(obstacles, f"Cannot approve {entry.title}: {obstacles[0]}.", f"Nothing was changed. {way_on}")


def _refused(harness: OpenHarness, id: str) -> tuple[Entry, Verdict, bool]:
    """An entry that has not reached the harness, its verdict, and whether it still waits for an answer."""
    entry = harness.store.entry(id)
    later = journal.since(harness.store, entry.id)
    applied = entry if entry.decision == "accepted" else journal.approval_of(entry, later)
    if applied:
        raise InputError(f"{entry.title} is applied already.", f"`evoundo undo {applied.id}` takes it back.")
    if entry.verdict is None:
        raise InputError(f"{entry.id} is the answer to {entry.resolves}, not a change.", f"Give {entry.resolves}.")
    return entry, entry.verdict, entry in journal.waiting([*later, entry])
