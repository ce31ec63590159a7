"""Takes a change back, or makes it anew, on a harness that has moved on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

from evoundo.model.address import checked_path
from evoundo.model.answers import NO_ANSWERS, Answers
from evoundo.model.change import Change, OnConflict, Outcome
from evoundo.model.errors import Conflict, InputError, unknown_name
from evoundo.model.plan import Plan
from evoundo.model.scope import Scope
from evoundo.model.state import Readable, State, parents
from evoundo.planner import answering, mentions, steps, units
from evoundo.planner.folders import TreeMerge
from evoundo.planner.ignoring import tracked_part, with_ignored_from, with_present_values
from evoundo.planner.later_history import LaterHistory
from evoundo.planner.moves import Moves, inside
from evoundo.planner.tracking import Tracker
from evoundo.resources.inodes import state_of


def revert(
    plan: Plan,
    change: Change,
    current: State,
    on_conflict: OnConflict = "raise",
    *,
    history: LaterHistory | None = None,
    scope: Scope | None = None,
    answers: Answers | None = None,
    origin: State | None = None,
) -> Outcome:
    """Runs the plan where the mutation ended, then makes the same edit on `current`.

    A conflict is reported in the outcome. InputError means that a step of the plan cannot be carried out.
    `history` is what the journal shows of the way from the change to `current`.
    The places that `scope` ignores keep their present values.
    For a part of a change, `origin` is the state before all of it: the rest may need that part, as later work may.
    With `answers`, even none, each conflict is listed by an address that can answer it; `on_conflict` settles the rest.
    """
    target, moves = steps.run(plan, change)
    edit = Change(change.after, target)
    if scope:  # it may ignore more than when the change was made
        edit = with_present_values(tracked_part(edit.reversed(), scope).reversed(), current, scope)
    outcome = _merge(edit, moves, current, on_conflict, history=history, answers=answers, origin=origin)
    state = with_ignored_from(outcome.state, current, outcome.used.values(), scope) if scope else outcome.state
    notes = (f"The ignored keys of {path} keep their present values." for path in state.differing(outcome.state))
    return outcome if state is outcome.state else replace(outcome, state=state, warnings=(*outcome.warnings, *notes))


def rebase(change: Change, current: State, on_conflict: OnConflict = "raise", *, scope: Scope | None = None) -> Outcome:
    """Makes the change on a state other than the one that it was made on.

    At a place that `scope` ignores, a later write wins, and is no conflict.
    """
    if scope is None:
        return _merge(change, Tracker(change).moves, current, on_conflict, forward=True)
    tracked = tracked_part(change, scope)
    written = Change(change.before, tracked.before)
    start = _merge(written, {}, current, "keep-later", forward=True).state if written.paths else current
    outcome = rebase(with_present_values(tracked, start, scope), start, on_conflict)
    return replace(outcome, state=current) if outcome.conflicts and on_conflict == "raise" else outcome


def recover(
    before: Mapping[str, bytes],
    after: Mapping[str, bytes],
    current: Mapping[str, bytes],
    on_conflict: OnConflict = "raise",
) -> dict[str, bytes]:
    """The files of `current` with the change from `before` to `after` taken back, and all later work kept.

    Each argument maps a relative path to its bytes; an absent path is an absent file. Where later work is in the way,
    "raise" raises Conflict, "keep-later" undoes only the other parts, and "force" puts the old value back.
    """
    if on_conflict not in get_args(OnConflict):
        raise unknown_name("on_conflict", str(on_conflict), get_args(OnConflict))
    change = Change(_state("before", before), _state("after", after))
    now = _state("current", current)
    # The change's own moves are inferred, and nothing here rehearses the result. So a file that it put at a new path
    # counts as created, and a later edit of it is a conflict.
    moves = {
        new: old
        for old, new in Tracker(change).moves.items()
        if all(now.get(path) in (None, change.after[path]) for path in inside(change.after, [new]))
    }
    outcome = _merge(change.reversed(), moves, now, on_conflict)
    if outcome.conflicts and on_conflict == "raise":
        raise Conflict(outcome.conflicts, hint='Pass on_conflict="keep-later" or "force" to go on regardless.')
    spelling = {checked_path(path): path for files in (before, current) for path in files}
    return {
        spelling.get(path, path): inode.content.read()
        for path, inode in sorted(outcome.state.items())
        if isinstance(inode, Readable)
    }


def _merge(
    edit: Change,
    moves: Moves,
    current: State,
    on_conflict: OnConflict,
    *,
    forward: bool = False,
    history: LaterHistory | None = None,
    answers: Answers | None = None,
    origin: State | None = None,
) -> Outcome:
    alone = edit.after if origin is None and current != edit.before else origin
    merge = TreeMerge(edit, moves, current, on_conflict, forward=forward, history=history, answers=answers)
    outcome = answering.finish(merge, edit, current, answers or NO_ANSWERS, on_conflict, alone)
    if outcome.conflicts and on_conflict == "raise":
        return replace(outcome, state=current)
    made = Change(current, outcome.state)
    warnings = [] if alone is None else [*mentions.dangling(made, alone), *units.warnings(made, alone)]
    return replace(outcome, warnings=(*merge.warnings, *warnings))


def _state(name: str, files: object) -> State:
    hint = 'For example: {"config.yaml": b"retries: 3\\n"}. Leave out a file that is absent.'
    if not isinstance(files, Mapping):
        raise InputError(f"{name} must map paths to bytes, but is {type(files).__name__}.", hint)
    checked = {}
    for path, data in files.items():
        if not isinstance(path, str) or not isinstance(data, bytes | bytearray | memoryview):
            raise InputError(f"{name} must map paths to bytes, but maps {path!r} to {type(data).__name__}.", hint)
        checked[checked_path(path)] = bytes(data)
    if len(checked) < len(files):
        raise InputError(f"Two paths in {name} name the same file.", "Give each file once.")
    if clash := next((folder for path in checked for folder in parents(path) if folder in checked), None):
        raise InputError(f"{clash!r} is both a file and a folder in {name}.", "Drop one.")
    return state_of(checked)
