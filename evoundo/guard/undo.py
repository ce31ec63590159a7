"""Take back one entry on the harness as it is now."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from evoundo import planner
from evoundo.formats import syntax_error
from evoundo.guard import journal
from evoundo.guard.commit import broken_by
from evoundo.guard.harness import Harness, timestamp
from evoundo.guard.reversal import Reversal
from evoundo.live import Scan
from evoundo.model import address
from evoundo.model.change import Change, Obstacle, OnConflict, Outcome
from evoundo.model.entry import Entry
from evoundo.model.errors import Conflict, InputError
from evoundo.model.secrets import Secrets
from evoundo.model.verdict import Undone
from evoundo.store import Stored


def undo(
    harness: Harness,
    id: str,
    *,
    cascade: bool = False,
    on_conflict: OnConflict = "raise",
    dry_run: bool = False,
    permit: Callable[[Change], None] | None = None,
) -> Undone:
    """`permit` sees the change under the lock, and raises if the caller may not make it."""

    def attempt(scan: Scan) -> Undone:
        target, later = _standing_for(harness, id)
        with harness.sandbox(scan) as sandbox:
            reversal = Reversal(harness, scan, sandbox, later)
            by = journal.undone_by(later).get(target.id)
            if by and not reversal.left_part(target, by):
                return Undone(by, "undone", (target.id,), warnings=(f"{target.id} was already undone by {by}.",))
            entries = reversal.in_the_way_of(target) if cascade else [target]
            change, outcome = reversal.revert_all(entries, on_conflict)
        secrets = harness.secrets(scan.state, change, *(reversal.load(entry.id).change for entry in entries))
        if outcome.conflicts and on_conflict == "raise":
            raise _conflict(target, outcome.conflicts, secrets)
        if permit:
            permit(change)
        broken = _rehearse(harness, scan, change)
        if broken and not (on_conflict == "force" and _may_force(broken, reversal.load(target.id).change, change)):
            raise _conflict(target, broken, secrets)
        result = secrets.masked(_result(entries, change, replace(outcome, conflicts=(*outcome.conflicts, *broken))))
        if dry_run:
            return replace(result, diff=planner.diff(change, secrets))
        message = f"undo {target.id} {target.message}".rstrip()
        entry = Entry(harness.store.new_id(), "undo", timestamp(), "accepted", message, result.effects)
        harness.live.commit(scan, [Stored(replace(entry, plan=planner.plan(change), undoes=result.undoes), change)])
        return replace(result, id=entry.id)

    return harness.write(attempt)


def _standing_for(harness: Harness, id: str) -> tuple[Entry, list[Entry]]:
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


def _rehearse(harness: Harness, scan: Scan, change: Change) -> list[Obstacle]:
    return [
        Obstacle(finding.address, f"would be broken by the undo: {finding.message}", now=finding.actual)
        for finding in broken_by(harness, scan, change, scored=False)
    ]


def _may_force(broken: list[Obstacle], original: Change, change: Change) -> bool:
    """Force overrides a failing check. It leaves a file unparsable only if that is how the entry found it."""
    for path in {address.split(obstacle.address)[0] for obstacle in broken}.intersection(change.paths):
        old, new = original.before.read(path), change.after.read(path)
        if new is not None and syntax_error(path, new) and not (old is not None and syntax_error(path, old)):
            return False
    return True


def _result(entries: list[Entry], change: Change, outcome: Outcome) -> Undone:
    idle = () if change.paths or outcome.conflicts else ("All of it had been put back already.",)
    ids = tuple(entry.id for entry in entries)
    return Undone(None, "undone", ids, planner.effects(change), outcome.conflicts, (*outcome.warnings, *idle))


def _conflict(target: Entry, obstacles: tuple[Obstacle, ...] | list[Obstacle], secrets: Secrets) -> Conflict:
    first = (obstacles := secrets.masked(tuple(obstacles)))[0]
    blockers = ", ".join(dict.fromkeys(obstacle.by for obstacle in obstacles if obstacle.by))
    ways = [f"--cascade to undo {blockers} too"] if blockers else []
    ways += ["--keep-later to undo only the rest", "or --force to put the old state back"]
    return Conflict(obstacles, f"Cannot undo {target.title}: {first}.", f"Nothing was changed. Add {', '.join(ways)}.")
