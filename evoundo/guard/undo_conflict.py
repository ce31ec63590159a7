"""Says why an undo cannot be made, with only those ways on that were tried and lead somewhere."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evoundo.guard import journal
from evoundo.guard.detached import BRING_IT_BACK
from evoundo.guard.undo_data import holds
from evoundo.guard.undo_preview import UndoPreview
from evoundo.guard.undo_trial import UndoTrial
from evoundo.model import address
from evoundo.model.change import Change, Obstacle, OnConflict, Outcome
from evoundo.model.entry import Entry
from evoundo.model.errors import Conflict
from evoundo.model.secrets import Secrets
from evoundo.model.stranded import Stranded

_EXPLAINED = 3
_CARRY = "--carry to take that data back with it"
_CONVERT = "--convert FILE to convert it with a script"
_LEAVE = "--leave-data to undo it and leave that data where it is"


def stop_at_a_conflict(preview: UndoPreview, trial: UndoTrial, others: Sequence[Entry], secrets: Secrets) -> None:
    """Raises Conflict if anything stops the trial. A cascade would undo `others`."""
    if not (found := _in_the_way(preview, trial, others)):
        return
    (obstacles, hint), data = found, trial.data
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
    targets, conflicts = preview.targets, trial.outcome.conflicts
    shown = f"`evoundo show {targets[0].id}` has the diff" if len(targets) == 1 else "`evoundo diff` has the changes"
    by_hand = f"Put it back yourself: {shown}."
    if any(preview.undo_of(target.id).away for target in targets):
        by_hand = BRING_IT_BACK
    if all(target.lost and not preview.undo_of(target.id).change.paths for target in targets):
        return conflicts, "Restore it from a backup of your own."
    if trial.is_stopped_by_merge:
        return conflicts, _add([*_cascade(others), *_ways_past(preview)]) or by_hand
    if trial.is_stopped_by_data:
        return (), ""
    # Where not even force would change anything, no later work is being kept: the entry is out of reach.
    if trial.left and not trial.change.paths and not any(_ways_past(preview)):
        return conflicts, by_hand
    if trial.is_stopped_by_rehearsal:
        broken = tuple(trial.rehearsal.obstacles)
        force = ["--force to undo it all the same"] * trial.rehearsal.may_force
        return broken, _add([*_cascade(preview.cascade_past(broken)), *force]) or by_hand
    if clashes := preview.name_clashes(trial.change):
        return clashes, "Rename or remove the later one, and try again."
    return None


def _ways_past(preview: UndoPreview) -> Iterator[str]:
    """The checks are left out of these trials: they may be slow, and force overrides them."""
    entries = preview.targets
    change, _, _ = preview.revert_all(entries, "keep-later")
    if change.paths and not preview.rehearsal(change, entries, checks=False).obstacles:
        yield "--keep-later to undo only the rest"
    change, forced, _ = preview.revert_all(entries, "force")
    overcomes_one = len(preview.beyond_force(entries, forced)) < len(forced.conflicts)
    if change.paths and overcomes_one and preview.rehearsal(change, entries, checks=False).may_force:
        yield "--force to put the old state back"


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
