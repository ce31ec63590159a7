"""Take back one entry on the harness as it is now."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from evoundo import planner
from evoundo.guard import journal
from evoundo.guard.harness import OpenHarness
from evoundo.guard.propose import replaced_whole
from evoundo.guard.undo_preview import UndoPreview
from evoundo.guard.writing import PreparedCommit, check_and_commit
from evoundo.live import Scan
from evoundo.model import address
from evoundo.model.change import Change, Obstacle, OnConflict, Outcome
from evoundo.model.entry import Entry, timestamp
from evoundo.model.errors import Conflict, EvoUndoError, InputError
from evoundo.model.secrets import Secrets
from evoundo.model.verdict import Undone
from evoundo.resources.files.formats.syntax import syntax_error
from evoundo.store import Stored
from evoundo.verify.policy import PolicyCheck


def undo(
    harness: OpenHarness,
    id: str,
    *,
    cascade: bool = False,
    on_conflict: OnConflict = "raise",
    dry_run: bool = False,
    permit: Callable[[Change], None] | None = None,
) -> Undone:
    """`permit` sees the change before any check runs, and raises if the caller may not make it."""

    def prepare(scan: Scan) -> PreparedCommit[Undone] | Undone:
        target, later = _standing_for(harness, id)
        with harness.sandbox(scan) as sandbox:
            preview = UndoPreview(harness, scan, sandbox, target, later)
            by = journal.undone_by(later).get(target.id)
            if by and not preview.left_part(target, by):
                return Undone(by, "undone", (target.id,), warnings=(f"{target.id} was already undone by {by}.",))
            entries, change, outcome, broken = _worked_out(preview, cascade, on_conflict, permit)
        secrets = harness.secrets(scan.state, change, *(preview.load(entry.id).change for entry in entries))
        secrets.learn(scan.state, (address.split(obstacle.address)[0] for obstacle in outcome.conflicts))
        if target.lost and not preview.load(target.id).change.paths:
            raise _conflict(target, outcome.conflicts, [], secrets, "Restore it from a backup of your own.")
        if outcome.conflicts and on_conflict == "raise":
            ways = ["--keep-later to undo only the rest"]
            ways += ["--force to put the old state back"] * (outcome.conflicts[0] not in preview.beyond_reach(target))
            raise _conflict(target, outcome.conflicts, ways, secrets)
        may_force = _may_force(broken, preview.load(target.id).change, change)
        if broken and not (on_conflict == "force" and may_force):
            by_hand = f"Edit the file yourself: `evoundo show {target.id}` has the diff."
            raise _conflict(target, broken, ["--force to undo it all the same"] * may_force, secrets, by_hand)
        result = _result(entries, change, replace(outcome, conflicts=(*outcome.conflicts, *broken)))
        if dry_run:
            return replace(secrets.masked(result), diff=planner.diff(change, secrets))
        message = f"undo {target.id} {target.message}".rstrip()
        plan = planner.plan(change)

        def commit(now: Scan, notes: tuple[str, ...]) -> Undone:
            entry = Entry(harness.store.new_id(), "undo", timestamp(), "accepted", message, result.effects)
            harness.live.commit(now, [Stored(replace(entry, plan=plan, undoes=result.undoes), change)])
            return secrets.masked(replace(result, id=entry.id, warnings=(*result.warnings, *notes)))

        ran_commands = harness.has_checks or any(entry.undone_by_command for entry in entries)
        return PreparedCommit(commit, change.paths, result.undoes, ran_commands)

    return check_and_commit(harness, prepare, dry_run=dry_run)


def undo_as_agent(harness: OpenHarness, id: str, *, cascade: bool, keep_later: bool, dry_run: bool) -> Undone:
    """An undo is a change like any other, so an agent's must keep to the policy, and cannot be forced."""

    def permit(change: Change) -> None:
        check = PolicyCheck(change, planner.effects(change), {}, harness.scope)
        if findings := [*check.breaches(None), *check.holds()]:
            reasons = harness.secrets(change.before, change).mask(" ".join(map(str, findings[:10])))
            hint = "Nothing was changed. Ask the user for it."
            raise EvoUndoError(f"Only a person may make this undo: {reasons}", hint)

    if cascade and keep_later:
        raise InputError("cascade and keep_later are two different ways on.", "Choose one of them.")
    on_conflict: OnConflict = "keep-later" if keep_later else "raise"
    return undo(harness, id, cascade=cascade, on_conflict=on_conflict, dry_run=dry_run, permit=permit)


def _worked_out(
    preview: UndoPreview, cascade: bool, on_conflict: OnConflict, permit: Callable[[Change], None] | None
) -> tuple[list[Entry], Change, Outcome, tuple[Obstacle, ...]]:
    """The entries to undo, what that gives, and what it would break."""
    needed = [preview.target]
    while True:
        entries = preview.in_the_way_of(needed) if cascade else needed
        change, outcome = preview.revert_all(entries, on_conflict)
        if outcome.conflicts and on_conflict == "raise":
            return entries, change, outcome, ()
        if permit:
            permit(change)
        findings, warnings = preview.broken_by(change)
        dependent = preview.first_to_depend_on(entries) if findings and on_conflict == "raise" else None
        if not (cascade and dependent):
            break
        needed = [dependent, *needed]
    by = dependent.id if dependent else None
    broken = (Obstacle(f.address, f"would be broken by the undo: {f.message}", now=f.actual, by=by) for f in findings)
    return entries, change, replace(outcome, warnings=(*outcome.warnings, *warnings)), tuple(broken)


def _standing_for(harness: OpenHarness, id: str) -> tuple[Entry, list[Entry]]:
    """The entry that changed the harness, and those after it. A held change's id stands for its approval."""
    entry = harness.store.entry(id)
    later = journal.since(harness.store, entry.id)
    if entry.decision == "accepted":
        return entry, later
    if approval := journal.approval_of(entry, later):
        return approval, later[: later.index(approval)]
    raise InputError(
        f"{entry.id} was {entry.decision}: it never changed the harness, so there is nothing to undo.",
        "`evoundo log` lists the entries that did.",
    )


def _may_force(broken: tuple[Obstacle, ...], original: Change, change: Change) -> bool:
    """Force overrides a failing check. It leaves a file unparsable only if that is how the entry found it."""
    for path in {address.split(obstacle.address)[0] for obstacle in broken}.intersection(change.paths):
        old, new = original.before.read(path), change.after.read(path)
        if new is not None and syntax_error(path, new) and not (old is not None and syntax_error(path, old)):
            return False
    return True


def _result(entries: list[Entry], change: Change, outcome: Outcome) -> Undone:
    idle = () if change.paths or outcome.conflicts else ("All of it had been put back already.",)
    ids = tuple(entry.id for entry in entries)
    warnings = (*outcome.warnings, *replaced_whole(change), *idle)
    return Undone(None, "undone", ids, planner.effects(change), outcome.conflicts, warnings)


def _conflict(
    target: Entry, obstacles: tuple[Obstacle, ...], ways: list[str], secrets: Secrets, otherwise: str = ""
) -> Conflict:
    obstacles, target = secrets.masked((obstacles, target))
    if blockers := ", ".join(dict.fromkeys(obstacle.by for obstacle in obstacles if obstacle.by)):
        ways = [f"--cascade to undo {blockers} too", *ways]
    ways = [*ways[:-1], f"or {ways[-1]}"] if len(ways) > 1 else ways
    way_on = f"Add {', '.join(ways)}." if ways else otherwise
    return Conflict(obstacles, f"Cannot undo {target.title}: {obstacles[0]}.", f"Nothing was changed. {way_on}")
