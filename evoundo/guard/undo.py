"""Take back the selected entries, as one, on the harness as it is now."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from evoundo import planner
from evoundo.guard import journal
from evoundo.guard.conflict_files import recoded
from evoundo.guard.harness import OpenHarness
from evoundo.guard.later_data import LaterWrites, accepted_since
from evoundo.guard.present_lines import LINE
from evoundo.guard.propose import replaced_whole
from evoundo.guard.selection import Selection, select
from evoundo.guard.server_trial import try_on_servers
from evoundo.guard.undo_answers import is_broken_code, is_unmet_need, notes_on, once_each, unmet_needs
from evoundo.guard.undo_conflict import stop_at_a_conflict, with_blame
from evoundo.guard.undo_data import holds
from evoundo.guard.undo_preview import UndoPreview
from evoundo.guard.undo_trial import Permit, UndoTrial, WayOn, try_undo
from evoundo.guard.whole_stores import check_closed, restart_notes
from evoundo.guard.writing import PreparedCommit, check_and_commit
from evoundo.live import Moved, Scan
from evoundo.live.reach import check_reach
from evoundo.model import address
from evoundo.model.answers import RENUMBERED
from evoundo.model.change import Change, Outcome
from evoundo.model.entry import LEFT_BEHIND, Entry, timestamp
from evoundo.model.outside import Outside, for_good, merged, named_in_errors
from evoundo.model.secrets import Secrets
from evoundo.model.state import Image
from evoundo.model.text import listed, plural
from evoundo.model.verdict import Undone
from evoundo.store import Stored

_NAMED = 5


def undo(
    harness: OpenHarness,
    selection: Selection,
    way: WayOn | None = None,
    *,
    dry_run: bool = False,
    permit: Permit | None = None,
    because: str = "",
    explain: bool = True,
    ask_servers: bool = True,
    revise: Callable[[UndoPreview], WayOn] | None = None,
) -> Undone:
    """`permit` sees the change and its entries before any check runs, and raises if the caller may not make it.

    `because` is for an undo that the guard makes by itself, and is its reason. Without `explain`, a conflict names
    neither the entries in the way nor the ways past them, which is faster. `revise` gives the way on anew for each
    state that is tried, so that no answer is applied to work that came after it. `ask_servers` is for a dry run.
    """
    way = way or WayOn()
    selection = replace(selection, only=[*map(harness.address_of, selection.only)])

    def prepare(scan: Scan) -> PreparedCommit[Undone] | Undone:
        selected, notes = select(harness.store, selection)
        if all(one.outside and not (one.effects or one.lost or one.undone_by_command) for one in selected):
            notes += [f"{entry.id} changed no tracked file, so nothing was undone." for entry in selected]
            return harness.secrets(scan.state).masked(_nothing(selected, notes, {}))
        with harness.sandbox(scan, dry_run=dry_run) as sandbox:
            preview = UndoPreview(harness, scan, sandbox, selection, selected, way.convert)
            notes += _already_undone(preview, selection, way)
            if not preview.targets:
                return harness.secrets(scan.state).masked(_nothing(selected, notes, preview.selected.undone_before))
            if way.on_conflict == "raise":
                scan.check_servers(top for target in preview.targets for top in preview.undo_of(target.id).away)
            trial = try_undo(preview, revise(preview) if revise else way, permit)
            outside.extend([*(one for entry in trial.entries for one in entry.outside), *sandbox.outside])
            secrets = _secrets(harness, scan, preview, trial)
            trial, cascade = with_blame(preview, trial) if explain else (trial, None)
            stop_at_a_conflict(preview, trial, cascade, secrets)
        if preview.selected.is_all_since and not (trial.change.paths or trial.left or outside):
            return secrets.masked(_nothing((), [*notes, "Those entries add up to no change."], {}))
        check_reach(scan, trial.change)
        notes += try_on_servers(scan, trial.change, secrets) if dry_run and ask_servers else []
        result = _result(trial, merged(outside), notes, "that part" if selection.only else "it")
        entry = _entry(preview, trial, result)
        result = replace(result, partly=preview.selected.with_a_rest(entry.parts))
        is_by_line = any("#" in one or LINE.fullmatch(one) for one in selection.only)  # a number is easily mistaken
        diff = planner.diff(trial.change, secrets) if dry_run or is_by_line else ""
        shown = replace(secrets.masked(result), diff=diff)
        if dry_run:
            return shown
        if not because:  # a take-back cannot wait for the agent to stop
            check_closed(trial.change, scan)
        message, actor = _message(preview, trial, secrets, because), "evoundo" if because else None
        entry = replace(entry, message=message, actor=actor, plan=planner.plan(trial.change))
        return _prepared(harness, scan, preview, trial, entry, shown, secrets)

    with named_in_errors() as outside:
        if_busy = "Stop the agent for a moment, and try again." if way.on_stranded == "carry" else ""
        return check_and_commit(harness, prepare, dry_run=dry_run, if_busy=if_busy)


def _prepared(
    harness: OpenHarness,
    scan: Scan,
    preview: UndoPreview,
    trial: UndoTrial,
    entry: Entry,
    result: Undone,
    secrets: Secrets,
) -> PreparedCommit[Undone]:
    writes = [preview.undo_of(target.id).writes for target in preview.targets]

    def commit(now: Scan, notes: tuple[str, ...]) -> Undone:
        _check_for_new_data(harness, scan, now, trial, writes)
        stored = Stored(replace(entry, id=harness.store.new_id(), time=timestamp()), trial.change)
        harness.commit(now, _answering(harness, stored, [] if entry.left or result.partly else trial.entries))
        return replace(result, id=stored.entry.id, warnings=(*result.warnings, *map(secrets.mask, notes)))

    has_command = trial.way.convert or any(one.undone_by_command or one.workload_places for one in trial.entries)
    ran_commands = bool(harness.has_checks or has_command or preview.has_recall(trial.entries))
    carried = {address.split(one.address)[0] for one in trial.data.carried}.intersection(scan.readings)
    watched = {path for one in writes for path in one.datasets_to_watch()}
    return PreparedCommit(commit, trial.change.paths, entry.undoes, ran_commands, watched | carried)


def _check_for_new_data(
    harness: OpenHarness, scan: Scan, now: Scan, trial: UndoTrial, writes: Sequence[LaterWrites]
) -> None:
    """Under the lock: raises Moved for more of the data that is carried, and for a table's first stranded rows.

    A file that is written to for the first time sends every writer back to its start anyway.
    """
    arrived = accepted_since(harness.store, now.snapshot, harness.store.newest_id(scan.snapshot))
    places = [place for commit in arrived for place in journal.addresses(commit.entry)]
    late = [one for one in trial.data.carried if any(address.overlap(one.address, place) for place in places)]
    if late := late or [found for one in writes for found in one.first_rows_stranded(trial.change, now, arrived)]:
        raise Moved(f"{late[0].address} was written to")


def _secrets(harness: OpenHarness, scan: Scan, preview: UndoPreview, trial: UndoTrial) -> Secrets:
    changes = (preview.undo_of(entry.id).change for entry in trial.entries)
    secrets = harness.past_secrets(scan.state, trial.change, *changes)
    places = [one.address for one in (*trial.outcome.conflicts, *trial.data.kept)]
    places += [one.obstacle.address for one in trial.outcome.answered]
    places += [one.address for one in trial.data.stranded]
    return secrets.learn(scan.state, (address.split(place)[0] for place in places))


def _entry(preview: UndoPreview, trial: UndoTrial, result: Undone) -> Entry:
    """It gets its id and its time under the lock."""
    kept = (one.obstacle for one in trial.outcome.answered if one.answer.how == "keep")
    left = [*trial.left, *trial.data.kept, *kept]
    parts = preview.selected.parts_taken(trial.entries, left, trial.change.after, trial.outcome.used)
    places = tuple(dict.fromkeys(one.address for one in left))
    return Entry(
        "", "undo", "", effects=result.effects, undoes=result.undoes, left=places, parts=parts, outside=result.outside
    )


def _message(preview: UndoPreview, trial: UndoTrial, secrets: Secrets, because: str) -> str:
    message = f"undo {preview.title(secrets, in_full=True)}" + f": {secrets.mask(because)}" * bool(because)
    if because and trial.data.stranded:  # nobody reads the result of such an undo
        message += f"{LEFT_BEHIND}{secrets.mask(' '.join(map(str, trial.data.stranded)))}"
    return message


def _answering(harness: OpenHarness, undo: Stored, undone: Sequence[Entry]) -> list[Stored]:
    """The undo of a take-back approves what that held, which then no longer waits. An entry answers only one."""
    going = {entry.id for entry in undone}  # what goes along with its take-back does not come back
    take_backs = " ".join(entry.message for entry in undone if entry.is_take_back and going.isdisjoint(entry.undoes))
    waiting = journal.waiting(harness.store.entries()) if take_backs else []
    if not (ids := [entry.id for entry in waiting if f"held as {entry.id}" in take_backs]):
        return [undo]
    message, nothing = f"brought back by {undo.entry.id}", Change(undo.change.after, undo.change.after)
    others = (
        Entry(harness.store.new_id(), "mutation", timestamp(), "accepted", message, resolves=id) for id in ids[1:]
    )
    return [replace(undo, entry=replace(undo.entry, resolves=ids[0])), *(Stored(one, nothing) for one in others)]


def _nothing(selected: Sequence[Entry], notes: Sequence[str], undone_by: Mapping[str, str]) -> Undone:
    """The result for entries that were undone already has the id of that undo."""
    outside = merged(*(entry.outside for entry in selected))
    warnings = (*notes, *[for_good(outside)] * bool(outside and not undone_by))
    return Undone(next(iter(undone_by.values()), None), "undone", (*undone_by,), warnings=warnings, outside=outside)


def _already_undone(preview: UndoPreview, selection: Selection, way: WayOn) -> Iterator[str]:
    by_undo = defaultdict(list)
    for id, by in preview.selected.undone_before.items():
        by_undo[by].append(id)
    for by, ids in by_undo.items():
        what = "That part of " * bool(selection.only) + listed(ids, _NAMED)
        again = f" To carry its data after all, undo {by}, and then undo that with --carry."
        verb = "was" if len(ids) == 1 or selection.only else "were"
        yield f"{what} {verb} already undone by {by}." + again * (way.on_stranded == "carry")


def _result(trial: UndoTrial, outside: tuple[Outside, ...], notes: Sequence[str], what: str) -> Undone:
    change, outcome, data = trial.change, trial.outcome, trial.data
    warnings = [*notes, *_left_behind(trial), *data.not_looked_at, *outcome.warnings, *trial.rehearsal.warnings]
    effects = planner.effects(change)
    warnings += [*replaced_whole(change), *_reopen(change), *notes_on(trial.way.answers, outcome, effects)]
    warnings += recoded(change, outcome.used.values())
    put_back = [one for one, answer in outcome.answered if answer.how == "restore"]
    warnings += unmet_needs(put_back)
    if trial.way.on_conflict == "force":
        warnings += unmet_needs(one for one in once_each(outcome.conflicts) if one not in trial.left)
        warnings += [f"{obstacle.address} is left as it is: not even --force can undo it." for obstacle in trial.left]
    if outside:
        warnings.append(for_good(outside))
    elif not (change.paths or outcome.conflicts or outcome.answered or data.kept):
        had_effects = any(entry.effects for entry in trial.entries)
        warnings.append(
            f"Nothing of {what} was left to take back." if had_effects else "It had changed no tracked file."
        )
    kept = (replace(obstacle, before=None, after=None, now=None) for obstacle in data.kept)
    ids, conflicts = (
        tuple(entry.id for entry in trial.entries),
        (*once_each(outcome.conflicts), *kept, *trial.rehearsal.obstacles),
    )
    warnings += [f"{failure}." for failure in data.failed_recalls]
    result = Undone(None, "undone", ids, effects, conflicts, tuple(warnings), outside=outside)
    stayed = tuple(dict.fromkeys(one.address for one, answer in outcome.answered if answer.how == "keep"))
    restored = tuple(dict.fromkeys(one.address for one in put_back if not (is_broken_code(one) or is_unmet_need(one))))
    result = replace(result, kept=stayed, restored=restored, used=tuple(map(address.join, outcome.used.values())))
    return replace(result, stranded=data.stranded, carried=(*data.done, *_renumbered(outcome)))


def _renumbered(outcome: Outcome) -> Iterator[str]:
    rows = [one.obstacle for one in outcome.answered if one.answer.how == "carry"]
    if moves := [f"{row.address} to {row.reason.removeprefix(RENUMBERED).strip()}" for row in rows]:
        yield f"Carried {plural(len(moves), 'later row')} to a new number, so that both rows stand: {listed(moves, 5)}."


def _left_behind(trial: UndoTrial) -> Iterator[str]:
    why_not = dict(trial.data.uncarried)
    overwritten = [one for one in trial.outcome.conflicts if one not in trial.left]
    flags = dict.fromkeys(overwritten, "force") | {
        one.obstacle: one.answer.how for one in trial.outcome.answered if one.answer.how == "restore"
    }
    for one in trial.data.stranded:
        if flag := next((flag for conflict, flag in flags.items() if holds(conflict, one)), None):
            yield f"Overwritten by --{flag}: {one} To have that data back, undo this undo."
        else:
            ending = f" That cannot be carried: {why_not[one]}." if one in why_not else ""
            yield one.as_warning() + ending
    if trial.way.convert and not (why_not or any(sentence.startswith("Converted") for sentence in trial.data.done)):
        yield "No later data needed a conversion, so the script was not run."


def _reopen(change: Change) -> Iterator[str]:
    yield from restart_notes(change)
    stores = planner.vector_stores(change)
    for path in change.paths:
        is_new = isinstance(change.after.get(path), Image) and not isinstance(change.before.get(path), Image)
        if is_new and address.bundle_of(path, change.after) not in stores:
            yield f"{path} is back as a new file. Restart any program that still has the old one open."
