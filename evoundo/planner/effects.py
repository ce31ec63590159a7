"""The effects of a change: the addresses at which its two states differ."""

from __future__ import annotations

from posixpath import basename

from evoundo.model import address
from evoundo.model.change import Change, Effect
from evoundo.model.state import Folder, parents
from evoundo.planner import bundles, inodes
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
    roots = address.bundles_among(change.paths, change.before, change.after)
    listed = set()
    found = []
    for path in change.paths:
        if root := roots.get(path):
            found += bundles.differences(root, change) if root not in listed else []
            listed.add(root)
            continue
        before, after = change.before.get(path), change.after.get(path)
        if before and after and basename(path) == "uv.lock":  # one install changes hundreds of its lines
            found.append(Effect(address.join(path), "modified"))
        elif before and after:
            found += inodes.differences(path, before, after)
        elif path not in holders or not isinstance(before or after, Folder):
            found.append(Effect(address.join(path), "created" if after else "deleted"))
    return found
