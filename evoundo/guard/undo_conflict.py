"""Says why an undo cannot be made, with only those ways on that were tried and lead somewhere."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from evoundo.guard import journal
from evoundo.guard.detached import BRING_IT_BACK
from evoundo.guard.undo_answers import is_broken_code, is_unmet_need, once_each
from evoundo.guard.undo_cascade import Cascade, cascade_past
from evoundo.guard.undo_data import holds
from evoundo.guard.undo_preview import UndoPreview
from evoundo.guard.undo_trial import UndoTrial
from evoundo.model import address
from evoundo.model.answers import Answers
from evoundo.model.change import Change, Obstacle, OnConflict, Outcome
from evoundo.model.entry import Entry
from evoundo.model.errors import Conflict
from evoundo.model.secrets import Secrets
from evoundo.model.state import Dataset, File
from evoundo.model.stranded import Stranded
from evoundo.model.text import listed
from evoundo.model.vector_files import HALF, UNJOURNALLED

_EXPLAINED = 3
_CARRY = "--carry to take that data back with it"
_RENUMBER = "--carry to keep both rows by giving the later one a new number"
_CONVERT = "--convert FILE to convert it with a script"
_LEAVE = "--leave-data to undo it and leave that data where it is"


def with_blame(preview: UndoPreview, trial: UndoTrial) -> tuple[UndoTrial, Cascade]:
    """The trial with the entry in the way of each conflict, and the cascade that would clear them all."""
    conflicts, kept = (preview.blame.named(some, trial.entries) for some in (trial.outcome.conflicts, trial.data.kept))
    cascade = cascade_past(preview, conflicts, trial.way.answers)
    told = tuple(_with_what_goes_first(_blaming(one, cascade.others), trial.entries) for one in conflicts)
    outcome = replace(trial.outcome, conflicts=told)
    left = [new for old, new in zip(trial.outcome.conflicts, told, strict=True) if old in trial.left]
    return replace(trial, outcome=outcome, data=replace(trial.data, kept=kept), left=left), cascade


def stop_at_a_conflict(preview: UndoPreview, trial: UndoTrial, cascade: Cascade | None, secrets: Secrets) -> None:
    """Raises Conflict if anything stops the trial. With no `cascade`, the ways past a conflict are not tried."""
    if not (found := _in_the_way(preview, trial, cascade)):
        return
    (obstacles, hint), data = found, trial.data
    if trial.is_stopped_by_data:
        obstacles = (*(_obstacle(one, trial) for one in data.sure), *data.failed_recalls, *obstacles)
        hint = f"{hint}\n{_data_hint(preview, trial)}".strip()
    elif cascade and cascade.others and cascade.is_whole and trial.way.on_stranded == "raise":
        entries = preview.in_order({entry.id for entry in (*cascade.others, *preview.targets)})
        if beyond := preview.revert_all(entries, answers=trial.way.answers)[2].sure:
            hint += f"\nA cascade would strand data, and needs --carry or --leave-data too: {beyond[0]}"
    obstacles, stranded = secrets.masked((obstacles, data.stranded))
    sure = (str(one).removesuffix(".") for one in stranded if one.is_sure and trial.is_stopped_by_data)
    message = f"Cannot undo {preview.title(secrets)}: {next(sure, obstacles[0])}."
    conflict = Conflict(obstacles, message, f"Nothing was changed. {secrets.mask(hint)}")
    conflict.stranded = stranded
    conflict.entries = secrets.masked(preview.later_entries({one.by for one in obstacles}))
    conflict.answerable = secrets.masked(tuple(dict.fromkeys(one.address for one in trial.open_conflicts)))
    conflict.uncarried = tuple(secrets.mask(why) for _, why in data.uncarried)
    if data.conversion_request and trial.is_stopped_by_data and not (trial.is_stopped_by_merge or trial.way.cascade):
        conflict.conversion_request = "" if trial.way.convert else data.conversion_request(secrets)
    raise conflict


def _blaming(obstacle: Obstacle, cascade: Sequence[Entry]) -> Obstacle:
    """An entry that the cascade can spare shaped the obstacle, as by adding a look-alike, but is not in the way."""
    if not (cascade and obstacle.by) or any(entry.id == obstacle.by for entry in cascade):
        return obstacle
    places = obstacle.address, journal.file_address(obstacle.address)
    suspects = (entry.id for place in places for entry in cascade if journal.touches(entry, place))
    other = f", and holds later work of {obstacle.by} too" * ("\n" in (obstacle.now or "").strip())
    return replace(obstacle, by=next(suspects, cascade[0].id), reason=obstacle.reason + other)


def _with_what_goes_first(obstacle: Obstacle, going: Sequence[Entry]) -> Obstacle:
    """Its `now` is not the present value, if a newer entry of the same undo has written there."""
    newer = [*takewhile(lambda entry: entry.id != obstacle.of, going)] if obstacle.of and obstacle.now else []
    ids = [entry.id for entry in newer if journal.touches(entry, obstacle.address)]
    ending = f", and is shown as it stands once the undo has taken back {listed(ids, _EXPLAINED)}"
    return replace(obstacle, reason=obstacle.reason + ending) if ids else obstacle


def _in_the_way(
    preview: UndoPreview, trial: UndoTrial, cascade: Cascade | None
) -> tuple[tuple[Obstacle, ...], str] | None:
    """The obstacles other than stranded data, and the way past them. None if nothing at all stops the trial."""
    targets, conflicts = preview.targets, once_each(trial.open_conflicts or trial.outcome.conflicts)
    given = trial.way.answers
    shown = f"`evoundo show {targets[0].id}` has the diff" if len(targets) == 1 else "`evoundo diff` has the changes"
    by_hand = f"Put it back yourself: {shown}."
    if any(preview.undo_of(target.id).away for target in targets):
        by_hand = BRING_IT_BACK
    if any(HALF in one.reason for one in conflicts):
        by_hand = "Take the change out with the store's own library."
    if all(target.lost and not preview.undo_of(target.id).change.paths for target in targets):
        return conflicts, "Restore it from a backup of your own."
    if trial.is_stopped_by_merge and cascade is None:
        return conflicts, ""
    if trial.is_stopped_by_merge:
        ways, answers = _ways_past(preview, conflicts, given)
        ways = [*ways, *_cascade(cascade)] if trial.way.on_conflict == "raise" else []
        return conflicts, "\n".join([_add([*answers, *ways]) or by_hand, *_what_a_store_gives_up(conflicts, cascade)])
    if trial.is_stopped_by_data:
        return (), ""
    # Where not even force would change anything, no later work is being kept: the entry is out of reach.
    if trial.left and not trial.change.paths and not _ways_past(preview, conflicts, given)[0]:
        return conflicts, by_hand
    if trial.is_stopped_by_rehearsal:
        broken = tuple(trial.rehearsal.obstacles)
        force = ["--force to undo it all the same"] * trial.rehearsal.may_force
        ways = [*_cascade(cascade_past(preview, broken, given)), *force]
        if given:
            return broken, f"Change your answers, or {_add(ways, 'add')}" if ways else "Change your answers."
        return broken, _add([*ways, *_own_file(trial.change, broken)]) or by_hand
    if clashes := preview.name_clashes(trial.change):
        return clashes, "Rename or remove the later one, and try again."
    return None


def _what_a_store_gives_up(conflicts: Sequence[Obstacle], cascade: Cascade | None) -> Iterator[str]:
    if stores := [one for one in conflicts if HALF in one.reason and one.reason != UNJOURNALLED]:
        yield f"{listed([one.address for one in stores], _EXPLAINED)} can only be taken back whole:"
        yield "  --keep-later leaves it as it is now, with the change still in it."
        if all(one.can_restore for one in stores):
            yield "  --force returns it to how it was before the change, and gives up all that was written to it since."
        if cascade and cascade.others:
            yield "  --cascade gives up those writes too, and all else that their entries changed."
        yield "  To keep the later writes without the change, take that out with the store's own library."


def _ways_past(preview: UndoPreview, conflicts: Sequence[Obstacle], given: Answers) -> tuple[list[str], list[str]]:
    """The ways on for all these conflicts, and the answers for single ones. The checks may be slow, and are not run."""
    entries, ways, answers = preview.targets, [], []
    place = shlex.quote(conflicts[0].address) if len(conflicts) == 1 else "ADDRESS"
    there = "there" if len(conflicts) == 1 else "at a place"
    change, _, _ = preview.revert_all(entries, "keep-later", "skip", answers=given)
    is_sound = not preview.rehearsal(change, entries, checks=False).obstacles
    ways += ["--keep-later to undo only the rest"] * bool(change.paths and is_sound)
    is_kept = all((answer := given.to(one.address)) and answer.how == "keep" for one in conflicts)
    if is_sound and not is_kept and (change.paths or len(conflicts) > 1):
        answers.append(f"--keep {place} to leave the later work {there}")

    if any(isinstance(change.before.get(_path(one)), Dataset) for one in conflicts) and not given.carry:
        carried = preview.revert_all(entries, on_stranded="skip", answers=replace(given, carry=True))[1].answered
        ways += [_RENUMBER] * any(one.answer.how == "carry" for one in carried)

    change, forced, _ = preview.revert_all(entries, "force", "skip", answers=given)
    if not (answers or change.paths or is_kept) and all(one.can_restore for one in conflicts):
        return ways, [f"--keep {place} to leave it as it is, since nothing is left to put back there"]
    left, rehearsal = preview.beyond_force(entries, forced, given), preview.rehearsal(change, entries, checks=False)
    if change.paths and len(left) < len(forced.conflicts) and rehearsal.may_force:
        needy = [*dict.fromkeys(one.address for one in conflicts if is_unmet_need(one))]
        breaks = f"undo it all the same, which leaves {listed(needy, _EXPLAINED)} broken" if needy else ""
        ways.append(f"--force to {breaks or 'put the old state back'}")
        places = {one.address for one in conflicts if one.can_restore and not rehearsal.obstacles}
        if places:  # force may do more than an answer can, such as bring back a whole file
            restoring = replace(given, restore=(*given.restore, *places.difference(given.keep)))
            _, restored, data = preview.revert_all(
                entries, on_stranded="skip" if entries[1:] else "raise", answers=restoring
            )
            what = f"put the old state back {there}"
            if all(map(is_broken_code, conflicts)):
                what = f"undo it all the same, which breaks the code {there}"
            elif all(map(is_unmet_need, conflicts)):
                what = f"give up what {needy[0] if len(conflicts) == 1 else 'that'} needs, and leave it broken"
            elif needy:
                what += ", or to leave a package there without what it needs"
            way = f"--restore {place}{' --leave-data' * bool(data.sure)} to {what}"
            answers += [way] * any(one.obstacle.address in places for one in restored.answered)
    by_file = [one for one in conflicts if one not in left and HALF not in one.reason]
    return ways, [*answers, *_own_file(change, by_file)]


def _own_file(change: Change, obstacles: Sequence[Obstacle]) -> Iterator[str]:
    """`change` is one that the undo could make."""
    sides = {path: (change.before.get(path), change.after.get(path)) for path in map(_path, obstacles)}
    if paths := [path for path, (now, then) in sides.items() if isinstance(now or then, File)]:
        path = shlex.quote(address.join(paths[0])) if len(paths) == 1 else "PATH"
        yield f"--use {path}=FILE to give a file of your own"


def _path(obstacle: Obstacle) -> str:
    return address.split(obstacle.address)[0]


def _cascade(cascade: Cascade | None) -> Iterator[str]:
    if cascade and cascade.others:
        ids = [entry.id for entry in cascade.others]
        way = f"--cascade to undo {', '.join(ids) if cascade.is_whole else listed(ids, _EXPLAINED)} too"
        yield way + ", and all that is in their way (not tried; --dry-run shows it)" * (not cascade.is_whole)


def _data_hint(preview: UndoPreview, trial: UndoTrial) -> str:
    """After a conflict of the merge, each way is tried as with --keep-later."""
    on_conflict: OnConflict = "keep-later" if trial.is_stopped_by_merge else trial.way.on_conflict

    def leads_on(change: Change, outcome: Outcome) -> bool:
        is_stopped = outcome.conflicts and on_conflict == "raise"
        return not (is_stopped or preview.rehearsal(change, trial.entries, checks=False).obstacles)

    ways, data = [], trial.data
    if trial.way.on_stranded != "carry":
        change, outcome, data = preview.revert_all(trial.entries, on_conflict, "offer", answers=trial.way.answers)
        places = [one.address for one in (*trial.data.sure, *data.sure)]
        places += [failure.address for failure in trial.data.failed_recalls]
        is_all = all(any(address.overlap(place, one.address) for one in data.carried) for place in places)
        ways += [_CARRY] * (is_all and leads_on(change, outcome))
    ways += [_CONVERT] * bool(data.uncarried and not (trial.way.cascade or trial.way.convert))
    ways += [_LEAVE] * leads_on(*preview.revert_all(trial.entries, on_conflict, "leave", answers=trial.way.answers)[:2])
    sure = {one.address for one in trial.data.sure}
    why_not = [f"{one.address} cannot be carried: {why}." for one, why in data.uncarried if one.address in sure]
    way_on = _add(ways, "Also add" if trial.is_stopped_by_merge else "Add")
    return " ".join([*why_not[:_EXPLAINED], way_on or "Make the undo by hand, and take that data along."])


def _obstacle(data: Stranded, trial: UndoTrial) -> Obstacle:
    by = next((conflict.by for conflict in trial.data.kept if holds(conflict, data)), None)
    return data.obstacle(by)


def _add(ways: Sequence[str], verb: str = "Add") -> str:
    """A line for each, if there are several."""
    if len(ways) > 1:
        return "\n  ".join([f"{verb} one of these:", *ways])
    return f"{verb} {ways[0]}." if ways else ""
