"""Moves paths within a state."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from evoundo.model.state import Folder, Inode, State, parents

Moves = Mapping[str, str]  # old path to new. A folder takes along what has no move of its own.


def moved(path: str, moves: Moves) -> str:
    """Where a path is after these moves."""
    if moves:
        for old in (path, *parents(path)):
            if old in moves:
                return moves[old] + path[len(old) :]
    return path


def inverse(moves: Moves) -> dict[str, str]:
    return {new: old for old, new in moves.items()}


def inside(state: State, roots: Iterable[str]) -> list[str]:
    """These paths, where they exist, and all that they hold."""
    found = [root for root in roots if root in state]
    folders = {root for root in found if isinstance(state[root], Folder)}
    if folders:
        found += [path for path in state if not folders.isdisjoint(parents(path))]
    return sorted(set(found))


def obstruction(state: State, path: str) -> str | None:
    """The file or link that stands where `path` needs a folder."""
    return next((above for above in parents(path) if not isinstance(state.get(above), Folder | None)), None)


def with_folders(state: State, edits: Mapping[str, Inode | None], like: State) -> State:
    """Like `State.edit`, but a folder that has to be made gets the mode that it has in `like`."""
    needed = {above for path, inode in edits.items() if inode for above in parents(path)}
    folders = {
        path: folder
        for path in needed
        if not isinstance(edits.get(path, state.get(path)), Folder) and isinstance(folder := like.get(path), Folder)
    }
    return state.edit({**edits, **folders}) if edits else state


def relocate(state: State, moves: Moves, like: State) -> State:
    """The state with all these moves made at once."""
    # Where two paths meet, the one with a move of its own is written last.
    paths = sorted(inside(state, moves), key=moves.__contains__)
    return with_folders(state, {**dict.fromkeys(paths), **{moved(path, moves): state[path] for path in paths}}, like)
