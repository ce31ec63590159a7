"""Take back one entry on the harness as it is now."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from evoundo import planner
from evoundo.guard import journal
from evoundo.guard.detached import BRING_IT_BACK
from evoundo.guard.harness import OpenHarness
from evoundo.guard.propose import replaced_whole
from evoundo.guard.undo_preview import UndoPreview
from evoundo.guard.writing import PreparedCommit, check_and_commit
from evoundo.live import Scan
from evoundo.live.reach import check_reach
from evoundo.model import address
from evoundo.model.change import Change, Obstacle, OnConflict, Outcome
from evoundo.model.entry import Entry, timestamp
from evoundo.model.errors import Conflict, EvoUndoError, InputError
from evoundo.model.outside import Outside, for_good, merged, named_in_errors
from evoundo.model.secrets import Secrets
from evoundo.model.state import Image
from evoundo.model.verdict import Undone
from evoundo.store import Stored
from evoundo.verify import Rehearsal
from evoundo.verify.policy import PolicyCheck


@dataclass(frozen=True, slots=True)
class _Work:
    """An undo that has been worked out."""

    entries: list[Entry]  # newest first
    change: Change
    outcome: Outcome
    rehearsal: Rehearsal
    left: Sequence[Obstacle]  # the conflicts at which nothing is put back


def undo(
    harness: OpenHarness,
    id: str,
    *,
    cascade: bool = False,
    on_conflict: OnConflict = "raise",
    dry_run: bool = False,
    permit: Callable[[Change], None] | None = None,
    because: str = "",
) -> Undone:
    """`permit` sees the change before any check runs, and raises if the caller may not make it.

    `because` is for an undo that the guard makes by itself, and is its reason.
    """

    def prepare(scan: Scan) -> PreparedCommit[Undone] | Undone:
        target, later = _standing_for(harness, id)
        if target.outside and not (target.effects or target.lost or target.undone_by_command):
            warnings = f"{target.id} changed no tracked file, so nothing was undone.", for_good(target.outside)
            return harness.secrets(scan.state).masked(Undone(None, "undone", warnings=warnings, outside=target.outside))
        with harness.sandbox(scan, dry_run=dry_run) as sandbox:
            preview = UndoPreview(harness, scan, sandbox, target, later)
            by = journal.undone_by(later).get(target.id)
            if by and not preview.left_part(target, by):
                warning = f"{target.id} was already undone by {by}."
                return Undone(by, "undone", (target.id,), warnings=(warning,), outside=target.outside)
            work = _worked_out(preview, cascade, on_conflict, permit)
            entries, change = work.entries, work.change
            outside.extend([*(one for entry in entries for one in entry.outside), *sandbox.outside])
            secrets = harness.secrets(scan.state, change, *(preview.load(entry.id).change for entry in entries))
            secrets.learn(scan.state, (address.split(obstacle.address)[0] for obstacle in work.outcome.conflicts))
            others = preview.cascade_past(work.outcome.conflicts)
            conflicts = tuple(_blaming(found, others) for found in work.outcome.conflicts)
            work = replace(work, outcome=replace(work.outcome, conflicts=conflicts))
            _stop_at_a_conflict(preview, work, others, on_conflict, secrets)
        check_reach(scan, change)
        result = _result(work, on_conflict, merged(outside))
        if dry_run:
            return replace(secrets.masked(result), diff=planner.diff(change, secrets))
        message = f"undo {target.id} {target.message}".rstrip() + f": {secrets.mask(because)}" * bool(because)
        plan = planner.plan(change)

        def commit(now: Scan, notes: tuple[str, ...]) -> Undone:
            entry = Entry(harness.store.new_id(), "undo", timestamp(), "accepted", message, result.effects)
            left = tuple(obstacle.address for obstacle in work.left)
            entry = replace(entry, plan=plan, undoes=result.undoes, left=left, outside=result.outside)
            entry = replace(entry, actor="evoundo" if because else None)
            harness.commit(now, _answering(harness, Stored(entry, change), [] if left else entries))
            return secrets.masked(replace(result, id=entry.id, warnings=(*result.warnings, *notes)))

        ran_commands = harness.has_checks or any(entry.undone_by_command for entry in entries)
        return PreparedCommit(commit, change.paths, result.undoes, ran_commands)

    with named_in_errors() as outside:
        return check_and_commit(harness, prepare, dry_run=dry_run)


def _answering(harness: OpenHarness, undo: Stored, undone: Sequence[Entry]) -> list[Stored]:
    """The undo of a take-back approves what that held, which then no longer waits. An entry answers only one."""
    take_backs = " ".join(entry.message for entry in undone if entry.is_take_back)
    waiting = journal.waiting(harness.store.entries()) if take_backs else []
    if not (ids := [entry.id for entry in waiting if f"held as {entry.id}" in take_backs]):
        return [undo]
    message, nothing = f"brought back by {undo.entry.id}", Change(undo.change.after, undo.change.after)
    others = (
        Entry(harness.store.new_id(), "mutation", timestamp(), "accepted", message, resolves=id) for id in ids[1:]
    )
    return [replace(undo, entry=replace(undo.entry, resolves=ids[0])), *(Stored(one, nothing) for one in others)]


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
) -> _Work:
    needed = [preview.target]
    mended = preview.target.verdict.mended_checks if preview.target.verdict else ()
    while True:
        entries = preview.in_the_way_of(needed) if cascade else needed
        change, outcome = preview.revert_all(entries, on_conflict)
        if outcome.conflicts and on_conflict == "raise":
            return _Work(entries, change, outcome, Rehearsal(), outcome.conflicts)
        if permit:
            permit(change)
        rehearsal = preview.rehearsal(change, entries, mended)
        dependent = preview.first_to_depend_on(entries) if rehearsal.obstacles and on_conflict == "raise" else None
        if not (cascade and dependent):
            break
        needed = [dependent, *needed]
    rehearsal.obstacles = [
        replace(obstacle, by=dependent.id if dependent else None) for obstacle in rehearsal.obstacles
    ]
    left = preview.beyond_force(entries, outcome) if on_conflict == "force" else outcome.conflicts
    return _Work(entries, change, outcome, rehearsal, left)


def _stop_at_a_conflict(
    preview: UndoPreview, work: _Work, others: Sequence[Entry], on_conflict: OnConflict, secrets: Secrets
) -> None:
    """Raises Conflict, with only those ways on that were tried and lead somewhere. A cascade would undo `others`."""
    target, conflicts, broken = preview.target, work.outcome.conflicts, tuple(work.rehearsal.obstacles)
    by_hand = f"Put it back yourself: `evoundo show {target.id}` has the diff."
    if preview.is_detached(target):
        by_hand = BRING_IT_BACK
    if target.lost and not preview.load(target.id).change.paths:
        raise _conflict(target, conflicts, [], secrets, "Restore it from a backup of your own.")
    if conflicts and on_conflict == "raise":
        raise _conflict(target, conflicts, [*_cascade(others), *_ways_past(preview)], secrets, by_hand)
    # Where not even force would change anything, no later work is being kept: the entry is out of reach.
    if work.left and not work.change.paths and not any(_ways_past(preview)):
        raise _conflict(target, conflicts, [], secrets, by_hand)
    if broken and not (on_conflict == "force" and work.rehearsal.may_force):
        ways = [
            *_cascade(preview.cascade_past(broken)),
            *["--force to undo it all the same"] * work.rehearsal.may_force,
        ]
        raise _conflict(target, broken, ways, secrets, by_hand)
    if clashes := preview.name_clashes(work.change):
        raise _conflict(target, clashes, [], secrets, "Rename or remove the later one, and try again.")


def _ways_past(preview: UndoPreview) -> Iterator[str]:
    """The checks are left out of these trials: they may be slow, and force overrides them."""
    entries = [preview.target]
    change, _ = preview.revert_all(entries, "keep-later")
    if change.paths and not preview.rehearsal(change, entries, checks=False).obstacles:
        yield "--keep-later to undo only the rest"
    change, forced = preview.revert_all(entries, "force")
    overcomes_one = len(preview.beyond_force(entries, forced)) < len(forced.conflicts)
    if change.paths and overcomes_one and preview.rehearsal(change, entries, checks=False).may_force:
        yield "--force to put the old state back"


def _blaming(obstacle: Obstacle, cascade: Sequence[Entry]) -> Obstacle:
    """An entry that the cascade can spare shaped the obstacle, as by adding a look-alike, but is not in the way."""
    if not (cascade and obstacle.by) or any(entry.id == obstacle.by for entry in cascade):
        return obstacle
    places = obstacle.address, journal.file_address(obstacle.address)
    suspects = (entry.id for place in places for entry in cascade if journal.touches(entry, place))
    return replace(obstacle, by=next(suspects, cascade[0].id))


def _cascade(others: Sequence[Entry]) -> Iterator[str]:
    if others:
        yield f"--cascade to undo {', '.join(entry.id for entry in others)} too"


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


def _result(work: _Work, on_conflict: OnConflict, outside: tuple[Outside, ...]) -> Undone:
    change, outcome = work.change, work.outcome
    warnings = [*outcome.warnings, *work.rehearsal.warnings, *replaced_whole(change), *_reopen(change)]
    if on_conflict == "force":
        warnings += [f"{obstacle.address} is left as it is: not even --force can undo it." for obstacle in work.left]
    if outside:
        warnings.append(for_good(outside))
    elif not (change.paths or outcome.conflicts):
        had_effects = any(entry.effects for entry in work.entries)
        warnings.append("Nothing of it was left to take back." if had_effects else "It had changed no tracked file.")
    ids, conflicts = tuple(entry.id for entry in work.entries), (*outcome.conflicts, *work.rehearsal.obstacles)
    return Undone(None, "undone", ids, planner.effects(change), conflicts, tuple(warnings), outside=outside)


def _reopen(change: Change) -> Iterator[str]:
    for path in change.paths:
        if isinstance(change.after.get(path), Image) and not isinstance(change.before.get(path), Image):
            yield f"{path} is back as a new file. Restart any program that still has the old one open."


def _conflict(
    target: Entry, obstacles: tuple[Obstacle, ...], ways: list[str], secrets: Secrets, otherwise: str
) -> Conflict:
    obstacles, target = secrets.masked((obstacles, target))
    ways = [*ways[:-1], f"or {ways[-1]}"] if len(ways) > 1 else ways
    way_on = f"Add {', '.join(ways)}." if ways else otherwise
    return Conflict(obstacles, f"Cannot undo {target.title}: {obstacles[0]}.", f"Nothing was changed. {way_on}")
