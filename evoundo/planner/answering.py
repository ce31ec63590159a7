"""Finishes a merge as a person has answered: puts in their own files, and sorts out the conflicts that are open."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from evoundo.model import address
from evoundo.model.answers import RENUMBERED, Answers, PlaceAnswer
from evoundo.model.change import Answered, Change, Dependent, Obstacle, OnConflict, Outcome
from evoundo.model.errors import InputError
from evoundo.model.state import File, State
from evoundo.model.vector_files import HALF
from evoundo.planner import dependents, inodes
from evoundo.planner.bundles import vector_store_of
from evoundo.planner.folders import TreeMerge
from evoundo.planner.moves import inverse, moved, obstruction, with_folders
from evoundo.resources.inodes import inode_holding


def finish(
    merge: TreeMerge, edit: Change, current: State, answers: Answers, rest: OnConflict, alone: State | None
) -> Outcome:
    """`rest` settles the places that have no answer. The state is of no use where it is "raise" and one is open.

    `alone` is the result with no other work in it, or None if there is no other work that could need what goes.
    """

    def broken(state: State) -> list[Dependent]:
        return [] if alone is None else dependents.broken(Change(current, state), alone, merge.made)

    homes = {given: merge.home_of(given) for given in answers.use}
    touched = merge.homes() if homes else set()
    if not touched.issuperset(homes.values()):  # their file may also replace code that the undo would break
        touched |= {_path(use.obstacle.address) for use in broken(merge.state)}
    used = {given: home for given, home in homes.items() if home in touched}
    own = {home: _own_file(given, home, answers.use[given], merge, edit, current) for given, home in used.items()}
    state = with_folders(merge.state, own, edit.after)

    uses = {use: _answer_to(use, answers) for use in broken(state)}
    is_kept = partial(_is_kept, answers=answers, rest=rest)
    if (kept := list(filter(is_kept, uses))) and alone is not None:
        state = dependents.keep(Change(current, state), alone, merge.made, is_kept, fixed=own)
    needed = [place for use in kept for place in use.needs]
    unmet = set(filter(is_kept, broken(state))) if own and kept else set()  # their file lacks what it needs

    found = [_sorted(obstacle, answers, used, merge, needed) for obstacle in merge.obstacles]
    for use, answer in uses.items():
        if use in unmet:
            found.append(replace(use.obstacle, reason=f"{use.obstacle.reason}, since your file lacks it"))
        else:
            found.append(Answered(use.obstacle, answer) if answer else use.obstacle)
    conflicts = tuple(one for one in found if isinstance(one, Obstacle))
    return Outcome(state, conflicts, answered=tuple(one for one in found if isinstance(one, Answered)), used=used)


def _sorted(
    obstacle: Obstacle, answers: Answers, used: Mapping[str, str], merge: TreeMerge, needed: Sequence[str]
) -> Obstacle | Answered:
    """A conflict stays open if its answer could not be carried out. `needed` are the places that later code keeps."""
    home = merge.home_of(_path(obstacle.address)) if used else None
    if given := next((given for given in used if used[given] == home), None):
        return Answered(obstacle, PlaceAnswer("use", given))
    if obstacle.reason.startswith(RENUMBERED):
        return Answered(obstacle, PlaceAnswer("carry", obstacle.address))
    if not (answer := answers.to(obstacle.address)) or (answer.how == "restore" and not obstacle.can_restore):
        return obstacle
    if answer.how == "restore" and any(address.overlap(obstacle.address, place) for place in needed):
        return replace(obstacle, reason=f"{obstacle.reason}, and later code that stays needs it", can_restore=False)
    return Answered(obstacle, answer)


def _answer_to(use: Dependent, answers: Answers) -> PlaceAnswer | None:
    """The conflict is at the code that would break. To keep the very definition that it needs answers it too."""
    named = (PlaceAnswer("keep", place) for place in use.needs if place in answers.keep)
    return answers.to(use.obstacle.address) or next(named, None)


def _is_kept(use: Dependent, answers: Answers, rest: OnConflict) -> bool:
    return answer.how == "keep" if (answer := _answer_to(use, answers)) else rest == "keep-later"


def _own_file(given: str, home: str, data: bytes, merge: TreeMerge, edit: Change, current: State) -> File:
    """It keeps the mode that the file has, or had."""
    standing = current.get(moved(home, inverse(merge.made))) or merge.state.get(home) or edit.after.get(home)
    like = merge.state[home] if isinstance(merge.state.get(home), File) else standing or edit.before.get(given)
    file = inode_holding(data, like)
    if above := obstruction(merge.state, home):
        why = f"{above} is no folder, and nothing is written through it"
    elif any(vector_store_of(home, state) for state in (current, merge.state)):
        why = f"it is a part of a vector store, which would be left {HALF}"
    elif standing and not isinstance(standing, File):
        why = f"it is {inodes.describe(standing)}, and only an ordinary file can be given whole"
    elif isinstance(file, File):
        return file
    else:
        why = f"the file that was given for it is {inodes.describe(file)}"
    raise InputError(
        f"Cannot use a file of your own for {given}: {why}.", "Answer its places with --keep or --restore."
    )


def _path(place: str) -> str:
    return address.split(place)[0]
