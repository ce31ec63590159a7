"""The effects of a change: the addresses at which its two states differ."""

from __future__ import annotations

from evoundo.model import address
from evoundo.model.change import Change, Effect
from evoundo.model.state import Folder, parents
from evoundo.planner import inodes
from evoundo.planner.moves import relocate
from evoundo.planner.tracking import Tracker


def effects(change: Change) -> tuple[Effect, ...]:
    """Moves come first. What else happened to a moved file is listed at its new path."""
    moves = Tracker(change).moves
    found = [Effect(address.join(new), "moved", address.join(old)) for old, new in sorted(moves.items())]
    rest = Change(relocate(change.before, moves, change.after), change.after) if moves else change
    left = {folder for old in moves for folder in parents(old) if folder not in change.after}
    return (*found, *(effect for effect in in_place(rest) if address.split(effect.address)[0] not in left))


def in_place(change: Change) -> list[Effect]:
    """The effects, with no regard for moves. A folder that came or went is listed only if it is empty."""
    holders = {folder for path in change.paths for folder in parents(path)}
    bundles = set()
    found = []
    for path in change.paths:
        if bundle := address.bundle_of(path, change.before, change.after):
            if bundle in bundles:
                continue
            bundles.add(path := bundle)
        before, after = change.before.get(path), change.after.get(path)
        if before and after:
            found += [Effect(address.join(path), "modified")] if bundle else inodes.differences(path, before, after)
        elif bundle or path not in holders or not isinstance(before or after, Folder):
            found.append(Effect(address.join(path), "created" if after else "deleted"))
    return found
