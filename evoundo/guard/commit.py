"""Puts verified effects on the harness as it is by then, and everything judged into the journal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from evoundo import planner
from evoundo.guard.clashes import name_clashes
from evoundo.guard.excerpts import for_probes
from evoundo.guard.harness import OpenHarness
from evoundo.guard.writing import PreparedCommit, check_and_commit
from evoundo.live import Moved, Scan
from evoundo.live.repositories import git_writes
from evoundo.model import address
from evoundo.model.answers import KEY_TAKEN, NUMBER_TAKEN
from evoundo.model.change import Change, Effect, Obstacle, OnConflict
from evoundo.model.entry import Entry, timestamp
from evoundo.model.errors import Conflict
from evoundo.model.outside import ONCE_APPLIED, HeldWrite, Outside, named_in_errors, released
from evoundo.model.proposal import Proposal
from evoundo.model.secrets import Secrets
from evoundo.model.state import Dataset, State
from evoundo.model.verdict import Finding, Verdict
from evoundo.resources.versions import overtaken
from evoundo.store import Stored
from evoundo.verify import Verification, regressions, said_in_advance
from evoundo.verify.policy import PolicyCheck

_AGAIN = "That was edited while this change was verified. Propose it again."
_TAKEN = (
    "Another writer took that key while this change was verified. Propose it again. If that writer never rests, pause "
    "it, or give new rows a key that is not counted up, such as a UUID."
)


def commit_or_record(
    harness: OpenHarness, judged: Scan, proposal: Proposal, verifications: Sequence[Verification]
) -> list[Verdict]:
    """`verifications` are the parts of one change: first the accepted ones, which land together or not at all."""
    verifications = [said_in_advance(part, harness.policy) for part in verifications]
    with named_in_errors(one for part in verifications for one in part.verdict.outside) as outside:
        return _commit_or_record(harness, judged, _to_store(harness, proposal, verifications), verifications, outside)


def _to_store(harness: OpenHarness, proposal: Proposal, verifications: Sequence[Verification]) -> Proposal:
    """A supplied undo that has passed must run as it was verified, so it keeps every word."""
    hide = Secrets(harness.scope).without_server_passwords
    run, undo, capture = (text and hide(text) for text in (proposal.run, proposal.undo, proposal.capture))
    if not any(part.verdict.supplied_undo == "passed" for part in verifications):
        proposal = replace(proposal, undo=undo, capture=capture)
    return replace(proposal, run=run, message=hide(proposal.message), patch=None, after=None)


def _commit_or_record(
    harness: OpenHarness,
    judged: Scan,
    proposal: Proposal,
    verifications: Sequence[Verification],
    outside: list[Outside],
) -> list[Verdict]:
    accepted = [part for part in verifications if part.verdict.decision == "accepted"]
    refused = verifications[len(accepted) :]

    def record(parts: Sequence[Verification], scan: Scan, notes: tuple[str, ...] = ()) -> list[Verdict]:
        git = git_writes(
            scan, parts[-1].untracked if parts and parts[0].verdict.decision == "accepted" else {}, judged.time
        )
        parts = [*parts, *refused]
        secrets = harness.secrets(scan.state, *(part.change for part in parts))
        notes = (*notes, *git.remarks)
        verdicts = [secrets.masked(final(part, harness.store.new_id(), notes, outside)) for part in parts]
        records = [
            Stored(entry_of(verdict, proposal, part), part.change, part.witness, part.untracked, judged.time, part.held)
            for verdict, part in zip(verdicts, parts, strict=True)
        ]
        harness.commit(scan, records, git.others, judged=judged, git=git)
        return verdicts

    def refuse(parts: Sequence[Verification]) -> list[Verdict]:
        """It writes only the journal, so it needs no turn, and it does not matter what has moved."""
        with harness.live.locked(harness.scope) as scan:
            return record(parts, scan)

    def prepare(scan: Scan) -> PreparedCommit[list[Verdict]] | list[Verdict]:
        has_moved = touches_dataset or scan.state != judged.state or overtaken(accepted[-1].held)
        parts = _checked_again(harness, scan, proposal, accepted, outside) if has_moved else accepted
        if parts[0].verdict.decision != "accepted":
            return refuse(parts)
        paths = [path for part in parts for path in part.change.paths]
        return PreparedCommit(partial(record, parts), paths, ran_commands=harness.has_checks and bool(paths))

    if not accepted:
        return refuse([])
    # A state does not show the rows of a dataset, so one that the change touches may always have moved.
    changes = (part.change for part in accepted)
    touches_dataset = any(isinstance(change.before.get(path), Dataset) for change in changes for path in change.paths)
    try:
        return check_and_commit(harness, prepare, None if touches_dataset else judged)
    except Conflict as conflict:  # a server refuses it
        return refuse(_rejected(harness, accepted, _stale(conflict)))


def carry_over(harness: OpenHarness, change: Change) -> None:
    """Writes a change of ignored places alone. Nothing of it can be undone, so it makes no entry."""
    with suppress(Moved), harness.live.locked(harness.scope) as scan:
        now = scan.state.load(change.paths, scan.read_image)
        result = planner.rebase(change, now, scope=harness.scope).state
        harness.commit(scan, [], {path: result.get(path) for path in now.differing(result)})


def final(verification: Verification, id: str, notes: Sequence[str], outside: Sequence[Outside]) -> Verdict:
    """The verdict as it is journalled. With an accepted one, the held writes go out."""
    verdict = verification.verdict
    verdict = replace(verdict, id=id, not_checked=(*verdict.not_checked, *notes))
    if verdict.decision == "accepted":
        still_true = tuple(note for note in verdict.not_checked if not note.startswith(ONCE_APPLIED))
        verdict = replace(verdict, held_back=(), not_checked=still_true).letting_out(released(verification.held))
    return verdict.letting_out(outside)


def entry_of(verdict: Verdict, proposal: Proposal | None, verification: Verification) -> Entry:
    """`verdict` is masked. The effects are not: conflicts and `blame` are traced by their addresses."""
    return Entry(
        verdict.id,
        "mutation",
        timestamp(),
        verdict.decision,
        verdict.message,
        verification.verdict.effects,
        verdict,
        proposal,
        verification.plan,
        verification.workload_places,
        outside=verdict.outside,
        actor=proposal.actor if proposal else None,
        session=proposal.session if proposal else None,
    )


def rebased(
    harness: OpenHarness,
    scan: Scan,
    verification: Verification,
    proposal: Proposal | None,
    state: State,
    on_conflict: OnConflict = "raise",
) -> Verification:
    """The same effect on `state`, with addresses and plan as they are there. Raises Conflict."""
    state = state.load(verification.change.paths, scan.read_image)
    outcome = planner.rebase(verification.change, state, on_conflict, scope=harness.scope)
    if outcome.conflicts and (on_conflict == "raise" or outcome.state == state):
        raise Conflict(outcome.conflicts)
    made = Change(state, outcome.state)
    old, change = (planner.tracked_part(one, harness.scope) for one in (verification.change, made))
    if old.paths and verification.verdict.effects and not change.paths:
        raise Conflict([Obstacle(verification.verdict.effects[0].address, "was given this same change meanwhile")])
    if clashes := name_clashes(harness, change, verification.untracked):
        raise Conflict([Obstacle(place, reason) for place, reason in clashes.items()])
    effects = planner.effects(change)
    # Following a moved file or key must not lead into a place that the policy guards.
    if guarded := _guarded(harness, change, effects):
        judged = _guarded(harness, old, verification.verdict.effects)
        reason = "is touched by this change on the harness as it is now, and the policy guards it"
        if obstacles := [Obstacle(found.address, reason) for key, found in guarded.items() if key not in judged]:
            raise Conflict(obstacles)
    supplied = verification.plan is None or (proposal is not None and verification.plan == proposal.plan)
    plan = verification.plan if supplied and effects == verification.verdict.effects else None
    if plan is None and (verification.plan is not None or outcome.conflicts):
        plan = planner.plan(change)
    return replace(verification, change=made, plan=plan, verdict=replace(verification.verdict, effects=effects))


def _guarded(harness: OpenHarness, change: Change, effects: Sequence[Effect]) -> dict[tuple[str, str], Finding]:
    """A finding of the policy for each kind and path. The place in a file is left out, since its number may shift."""
    check = PolicyCheck(change, effects, {}, harness.scope)
    return {(found.kind, address.split(found.address)[0]): found for found in (*check.breaches(None), *check.holds())}


def written_since(held: Mapping[str, HeldWrite]) -> tuple[Obstacle, ...]:
    return tuple(Obstacle(path, "was changed since, or its folder is gone") for path in overtaken(held))


def broken_by(
    harness: OpenHarness, scan: Scan, change: Change, held: Mapping[str, HeldWrite], outside: list[Outside]
) -> list[Finding]:
    """The files that stop parsing and the checks that stop passing. What those let out is added to `outside`."""
    change, _ = for_probes(change, scan, harness.policy)
    with harness.sandbox(scan) as sandbox:
        findings = regressions(change, policy=harness.policy, sandbox=sandbox, held=held)
    outside += sandbox.outside
    return findings


def _checked_again(
    harness: OpenHarness, scan: Scan, proposal: Proposal, parts: Sequence[Verification], outside: list[Outside]
) -> list[Verification]:
    moved: list[Verification] = []
    try:
        if obstacles := written_since(parts[-1].held):
            raise Conflict(obstacles)
        for part in parts:
            moved.append(rebased(harness, scan, part, proposal, moved[-1].change.after if moved else scan.state))
        findings = broken_by(harness, scan, _whole(moved), parts[-1].held, outside)
    except Conflict as conflict:
        findings = _stale(conflict)
    return _rejected(harness, parts, findings) if findings else moved


def _stale(conflict: Conflict) -> list[Finding]:
    hints = dict.fromkeys((KEY_TAKEN, NUMBER_TAKEN), _TAKEN)
    return [
        Finding("stale", c.address, c.reason, c.before, c.now, hints.get(c.reason, _AGAIN)) for c in conflict.conflicts
    ]


def _rejected(harness: OpenHarness, parts: Sequence[Verification], findings: Sequence[Finding]) -> list[Verification]:
    last, made = parts[-1], _whole(parts)
    change = planner.tracked_part(made, harness.scope)
    verdict = replace(
        last.verdict, decision="rejected", effects=planner.effects(change), findings=(*findings, *last.verdict.findings)
    )
    return [replace(last, verdict=verdict, change=made, plan=planner.plan(change) if len(parts) > 1 else last.plan)]


def _whole(parts: Sequence[Verification]) -> Change:
    """A part may have read a dataset that the first had not, so each path's witness comes from its first part."""
    witnesses = {path: part.change.before.get(path) for part in reversed(parts) for path in part.change.paths}
    return Change(parts[0].change.before.edit(witnesses), parts[-1].change.after)
