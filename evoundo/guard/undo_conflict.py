"""Says why an undo cannot be made, with only those ways on that were tried and lead somewhere."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evoundo.guard import journal
from evoundo.guard.detached import BRING_IT_BACK
from evoundo.guard.undo_answers import once_each
from evoundo.guard.undo_data import holds
from evoundo.guard.undo_preview import UndoPreview
from evoundo.guard.undo_trial import UndoTrial
from evoundo.model import address
from evoundo.model.change import Change, Obstacle, OnConflict, Outcome
from evoundo.model.entry import Entry
from evoundo.model.errors import Conflict
from evoundo.model.secrets import Secrets
from evoundo.model.state import Dataset, File
from evoundo.model.stranded import Stranded

_EXPLAINED = 3
_CARRY = "--carry to take that data back with it"
_RENUMBER = "--carry to keep both rows by giving the later one a new number"
_CONVERT = "--convert FILE to convert it with a script"
_LEAVE = "--leave-data to undo it and leave that data where it is"


def stop_at_a_conflict(preview: UndoPreview, trial: UndoTrial, others: Sequence[Entry], secrets: Secrets) -> None:
    """Raises Conflict if anything stops the trial. A cascade would undo `others`."""
    if not (found := _in_the_way(preview, trial, others)):
        return
    (obstacles, hint), data = found, trial.data
    hint = secrets.mask(hint)
    if trial.is_stopped_by_data:
        obstacles = (*(_obstacle(one, trial) for one in data.sure), *data.failed_recalls, *obstacles)
        hint = secrets.mask(f"{hint} {_data_hint(preview, trial)}".strip())
    elif (
        others
        and trial.way.on_stranded == "raise"
        and (beyond := preview.revert_all(preview.with_targets(others))[2].sure)
    ):
        hint += secrets.mask(f" A cascade would strand data, and needs --carry or --leave-data too: {beyond[0]}")
    obstacles, stranded = secrets.masked((obstacles, data.stranded))
    sure = (str(one).removesuffix(".") for one in stranded if one.is_sure and trial.is_stopped_by_data)
    message = f"Cannot undo {preview.title(secrets)}: {next(sure, obstacles[0])}."
    conflict = Conflict(obstacles, message, f"Nothing was changed. {hint}")
    conflict.stranded = stranded
    conflict.entries = secrets.masked(preview.later_entries({one.by for one in obstacles}))
    conflict.answerable = secrets.masked(tuple(dict.fromkeys(one.address for one in trial.open_conflicts)))
    conflict.uncarried = tuple(secrets.mask(why) for _, why in data.uncarried)
    if data.conversion_request and trial.is_stopped_by_data and not (trial.is_stopped_by_merge or trial.way.cascade):
        conflict.conversion_request = "" if trial.way.convert else data.conversion_request(secrets)
    raise conflict


def blaming(obstacle: Obstacle, cascade: Sequence[Entry]) -> Obstacle:
    """An entry that the cascade can spare shaped the obstacle, as by adding a look-alike, but is not in the way."""
    if not (cascade and obstacle.by) or any(entry.id == obstacle.by for entry in cascade):
        return obstacle
    places = obstacle.address, journal.file_address(obstacle.address)
    suspects = (entry.id for place in places for entry in cascade if journal.touches(entry, place))
    return replace(obstacle, by=next(suspects, cascade[0].id))


def _in_the_way(
    preview: UndoPreview, trial: UndoTrial, others: Sequence[Entry]
) -> tuple[tuple[Obstacle, ...], str] | None:
    """The obstacles other than stranded data, and the way past them. None if nothing at all stops the trial."""
    targets, conflicts = preview.targets, once_each(trial.open_conflicts or trial.outcome.conflicts)
    shown = f"`evoundo show {targets[0].id}` has the diff" if len(targets) == 1 else "`evoundo diff` has the changes"
    by_hand = f"Put it back yourself: {shown}."
    if any(preview.undo_of(target.id).away for target in targets):
        by_hand = BRING_IT_BACK
    if all(target.lost and not preview.undo_of(target.id).change.paths for target in targets):
        return conflicts, "Restore it from a backup of your own."
    if trial.is_stopped_by_merge and preview.most_trials == 0:
        return conflicts, ""
    if trial.is_stopped_by_merge:
        ways, answers = _ways_past(preview, conflicts)
        ways = [*_cascade(others), *ways] if trial.way.on_conflict == "raise" else []
        return conflicts, " ".join(filter(None, [_add(answers), _add(ways, "Or add" if answers else "Add")])) or by_hand
    if trial.is_stopped_by_data:
        return (), ""
    # Where not even force would change anything, no later work is being kept: the entry is out of reach.
    if trial.left and not trial.change.paths and not _ways_past(preview, conflicts)[0]:
        return conflicts, by_hand
    if trial.is_stopped_by_rehearsal:
        broken = tuple(trial.rehearsal.obstacles)
        force = ["--force to undo it all the same"] * trial.rehearsal.may_force
        ways = [*_cascade(preview.cascade_past(broken)), *force]
        if trial.way.answers:
            return broken, f"Change your answers, or {_add(ways, 'add')}" if ways else "Change your answers."
        return broken, _add([*ways, *_own_file(trial.change, broken)]) or by_hand
    if clashes := preview.name_clashes(trial.change):
        return clashes, "Rename or remove the later one, and try again."
    return None


def _ways_past(preview: UndoPreview, conflicts: Sequence[Obstacle]) -> tuple[list[str], list[str]]:
    """The ways on for all these conflicts, and the answers for single ones. The checks may be slow, and are not run."""
    entries, ways, answers = preview.targets, [], []
    place = shlex.quote(conflicts[0].address) if len(conflicts) == 1 else "ADDRESS"
    there = "there" if len(conflicts) == 1 else "at a place"
    change, _, _ = preview.revert_all(entries, "keep-later")
    is_sound = not preview.rehearsal(change, entries, checks=False).obstacles
    ways += ["--keep-later to undo only the rest"] * bool(change.paths and is_sound)
    is_kept = all((answer := preview.answers.to(one.address)) and answer.how == "keep" for one in conflicts)
    if is_sound and not is_kept and (change.paths or len(conflicts) > 1):
        answers.append(f"--keep {place} to leave the later work {there}")

    if any(isinstance(change.before.get(_path(one)), Dataset) for one in conflicts) and not preview.answers.carry:
        carried = preview.revert_all(entries, answers=replace(preview.answers, carry=True))[1].answered
        ways += [_RENUMBER] * any(one.answer.how == "carry" for one in carried)

    change, forced, data = preview.revert_all(entries, "force")
    if not (answers or change.paths or is_kept) and all(one.can_restore for one in conflicts):
        return ways, [f"--keep {place} to leave it as it is, since nothing is left to put back there"]
    left, rehearsal = preview.beyond_force(entries, forced), preview.rehearsal(change, entries, checks=False)
    if change.paths and len(left) < len(forced.conflicts) and rehearsal.may_force:
        ways.append("--force to put the old state back")
        if not rehearsal.obstacles and _restores_one(preview, conflicts):
            answers.append(f"--restore {place}{' --leave-data' * bool(data.sure)} to put the old state back {there}")
    return ways, [*answers, *_own_file(change, [one for one in conflicts if one not in left])]


def _restores_one(preview: UndoPreview, conflicts: Sequence[Obstacle]) -> bool:
    """Force may do more than an answer can, such as bring back a whole file."""
    given, places = preview.answers, {one.address for one in conflicts if one.can_restore}
    answers = replace(given, restore=(*given.restore, *places.difference(given.keep)))
    return any(
        one.obstacle.address in places for one in preview.revert_all(preview.targets, answers=answers)[1].answered
    )


def _own_file(change: Change, obstacles: Sequence[Obstacle]) -> Iterator[str]:
    """`change` is one that the undo could make."""
    sides = {path: (change.before.get(path), change.after.get(path)) for path in map(_path, obstacles)}
    if paths := [path for path, (now, then) in sides.items() if isinstance(now or then, File)]:
        path = shlex.quote(address.join(paths[0])) if len(paths) == 1 else "PATH"
        yield f"--use {path}=FILE to give a file of your own"


def _path(obstacle: Obstacle) -> str:
    return address.split(obstacle.address)[0]


def _cascade(others: Sequence[Entry]) -> Iterator[str]:
    if others:
        yield f"--cascade to undo {', '.join(entry.id for entry in others)} too"


def _data_hint(preview: UndoPreview, trial: UndoTrial) -> str:
    """After a conflict of the merge, each way is tried as with --keep-later."""
    on_conflict: OnConflict = "keep-later" if trial.is_stopped_by_merge else trial.way.on_conflict

    def leads_on(change: Change, outcome: Outcome) -> bool:
        is_stopped = outcome.conflicts and on_conflict == "raise"
        return not (is_stopped or preview.rehearsal(change, trial.entries, checks=False).obstacles)

    ways, data = [], trial.data
    if trial.way.on_stranded != "carry":
        change, outcome, data = preview.revert_all(trial.entries, on_conflict, "offer")
        places = [one.address for one in (*trial.data.sure, *data.sure)]
        places += [failure.address for failure in trial.data.failed_recalls]
        is_all = all(any(address.overlap(place, one.address) for one in data.carried) for place in places)
        ways += [_CARRY] * (is_all and leads_on(change, outcome))
    ways += [_CONVERT] * bool(data.uncarried and not (trial.way.cascade or trial.way.convert))
    ways += [_LEAVE] * leads_on(*preview.revert_all(trial.entries, on_conflict, "leave")[:2])
    sure = {one.address for one in trial.data.sure}
    why_not = [f"{one.address} cannot be carried: {why}." for one, why in data.uncarried if one.address in sure]
    way_on = _add(ways, "Also add" if trial.is_stopped_by_merge else "Add")
    return " ".join([*why_not[:_EXPLAINED], way_on or "Make the undo by hand, and take that data along."])


def _obstacle(data: Stranded, trial: UndoTrial) -> Obstacle:
    by = next((conflict.by for conflict in trial.data.kept if holds(conflict, data)), None)
    return data.obstacle(by)


def _add(ways: Sequence[str], verb: str = "Add") -> str:
    ways = [*ways[:-1], f"or {ways[-1]}"] if len(ways) > 1 else ways
    return f"{verb} {', '.join(ways)}." if ways else ""
