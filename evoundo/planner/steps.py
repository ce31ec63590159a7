"""Runs a plan on the state that the mutation left, with the state before it as witness."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, groupby

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.errors import InputError
from evoundo.model.plan import Plan, Step
from evoundo.model.state import Folder, Inode, Readable, State, Unread, content_of, parents
from evoundo.model.vector_store import VectorStoreKind
from evoundo.planner import units
from evoundo.planner.moves import Moves, inside, moved, obstruction, relocate, with_folders
from evoundo.resources.inodes import inode_holding
from evoundo.resources.table import BUNDLES, RESOURCES


def run(plan: Plan, change: Change) -> tuple[State, Moves]:
    """The state that the plan aims at, and the moves on the way. InputError for a step that cannot be carried out."""
    moves = _moves([step for step in plan if step.op == "move"], change.after)
    state = relocate(change.after, moves, change.before)
    places = {one.address: units.unit_at(one.address, state, change.before) for one in plan if one.op == "restore"}
    state = units.restored(state, change.before, filter(None, places.values()), with_lines=False)
    others = (step for step in plan if step.op != "move" and not (step.op == "restore" and places[step.address]))
    # Each run of steps is one edit of the state, so a long plan does not copy it once a step.
    for op, steps in groupby(others, key=lambda step: None if address.split(step.address)[1] else step.op):
        state = _RUNNERS[op](list(steps), state, change.before)
    return without_emptied_folders(state, change, moves), moves


def _moves(steps: Sequence[Step], state: State) -> Moves:
    moves: dict[str, str] = {}
    taken = set()
    for step in steps:
        (old, old_place), (new, new_place) = address.split(step.address), address.split(step.to or "")
        if old_place or new_place:
            raise _cannot(step, "only a whole file or folder can be moved", "Use restore for a place inside a file.")
        if old not in state or old in moves:
            raise _cannot(step, f"nothing stands at {old}", "Move each path once, from where the mutation left it.")
        if new in state or new in taken or obstruction(state, new) or old in parents(new):
            raise _cannot(step, f"{new} is not free", "Use restore to put back a file that was overwritten.")
        moves[old] = new
        taken.add(new)
    return moves


def _restore(steps: Sequence[Step], state: State, witness: State) -> State:
    roots = [address.split(step.address)[0] for step in steps]
    stores = {root: BUNDLES.get(address.bundle_kind(root, state, witness) or "") for root in roots}
    beside = (kind.paths(root, state, witness) for root, kind in stores.items() if isinstance(kind, VectorStoreKind))
    edits = {path: witness.get(path) for path in chain(inside(state, roots), inside(witness, roots), *beside)}
    for step, root in zip(steps, roots, strict=True):
        if root in witness and (above := obstruction(state, root)) and above not in edits:
            raise _cannot(step, f"{above} is not a folder", f"Restore {above} first.")
    return with_folders(state, edits, witness)


def _remove(steps: Sequence[Step], state: State, witness: State) -> State:
    return state.edit(dict.fromkeys(address.split(step.address)[0] for step in steps))


def _set(steps: Sequence[Step], state: State, witness: State) -> State:
    for step in steps:
        path = address.split(step.address)[0]
        if not isinstance(step.value, str):
            raise _cannot(step, "a whole file takes text", "Give its text, or name a key as in config.yaml#/retries.")
        if above := obstruction(state, path):
            raise _cannot(step, f"{above} is not a folder", f"Remove {above} first.")
        try:
            data = step.value.encode()
        except UnicodeEncodeError:
            raise _cannot(step, "its text holds half of a surrogate pair", "Give whole characters.") from None
        state = with_folders(state, {path: inode_holding(data, state.get(path) or witness.get(path))}, witness)
    return state


def _within_files(steps: Sequence[Step], state: State, witness: State) -> State:
    by_path = defaultdict(list)
    for step in steps:
        by_path[address.split(step.address)[0]].append(step)
    return state.edit({path: _within(path, own, witness.get(path), state.get(path)) for path, own in by_path.items()})


def _within(path: str, steps: Sequence[Step], before: Inode | None, after: Inode | None) -> Inode:
    if isinstance(after, Readable) and not isinstance(before, Unread):
        witness = content_of(before) if before and before.kind == after.kind else None
        return replace(after, content=RESOURCES[after.kind].merger.run_steps(path, steps, witness, after.content))
    hint = "Name a place in a file that the mutation left, or restore the whole path."
    raise _cannot(steps[0], f"there is no file to edit at {path}", hint)


_RUNNERS = {"restore": _restore, "remove": _remove, "set": _set, None: _within_files}


def without_emptied_folders(state: State, change: Change, moves: Moves) -> State:
    """A folder that the mutation made goes with the last thing in it."""
    paths = [path for path in change.paths if path in change.after]
    filled = {folder for path in {*paths, *(moved(path, moves) for path in paths)} for folder in parents(path)}
    made = {path for path in filled if path not in change.before and isinstance(state.get(path), Folder)}
    return without_empty(state, made)


def without_empty(state: State, folders: set[str]) -> State:
    """The state without those of these folders that hold nothing but one another."""
    if not folders:
        return state
    needed = {folder for path in inside(state, folders) if path not in folders for folder in parents(path)}
    return state.edit(dict.fromkeys(folders - needed))


def _cannot(step: Step, cause: str, hint: str) -> InputError:
    return InputError(f"The plan cannot {step.op} {step.address}: {cause}.", hint)
