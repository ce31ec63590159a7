"""Asks each resource what an undo would break elsewhere, and leaves in what that needs."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial

from evoundo.model import address
from evoundo.model.change import Change, Dependent
from evoundo.model.plan import Step
from evoundo.model.state import File, State
from evoundo.planner import units
from evoundo.planner.moves import Moves, inverse, moved, with_folders
from evoundo.resources.table import RESOURCES, resources_at, with_locked_package


def broken(edit: Change, target: State, moves: Moves) -> list[Dependent]:
    """`target` is the result with no later work in it. What fails there too is not the edit's doing."""
    origin_of = partial(moved, moves=inverse(moves))
    mergers = (resource.merger for resource in resources_at(edit, edit.paths))
    in_files = [dependent for merger in mergers for dependent in merger.broken_uses(edit, target, origin_of)]
    return [*in_files, *units.broken_uses(edit, target)]


def keep(
    edit: Change, target: State, moves: Moves, is_kept: Callable[[Dependent], bool], fixed: Collection[str]
) -> State:
    """The result of the edit with what later code needs left in: definitions if possible, else whole files.

    That is done only for the uses that `is_kept` picks, and in no path that is `fixed`.
    """
    now, state = edit.before, edit.after
    tried: set[str] = set()

    def needs() -> set[str]:
        uses = filter(is_kept, broken(Change(now, state), target, moves))
        return {place for use in uses for place in use.needs if address.split(place)[0] not in fixed}

    while needed := needs():
        if needed <= tried:
            needed = {address.join(address.split(place)[0]) for place in needed}
            if needed <= tried:
                break
        for place in sorted(needed - tried):
            state = _put_back(place, now, state)
        tried |= needed
    return state


def _put_back(place: str, now: State, state: State) -> State:
    if unit := units.unit_at(place, now, state):
        return units.restored(state, now, [unit], with_lines=True)
    if (kept := with_locked_package(place, state, now)) is not None:
        return kept
    path, inner = address.split(place)
    old, new = now.get(path), state.get(path)
    if not (inner and isinstance(old, File) and isinstance(new, File)):
        return with_folders(state, {path: old}, now)
    merger = RESOURCES[new.kind].merger
    steps = [
        Step("restore", effect.address)
        for effect in merger.differences(path, old.content, new.content)
        if address.overlap(effect.address, place)
    ]
    return state.edit({path: File(merger.run_steps(path, steps, old.content, new.content), new.mode)})
