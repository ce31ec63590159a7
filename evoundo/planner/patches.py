"""Applies a unified diff, from git or from `diff -u`, to a state. A hunk may have shifted, but must match exactly."""

from __future__ import annotations

from dataclasses import replace

from evoundo.model import address
from evoundo.model.change import Obstacle
from evoundo.model.errors import Conflict, InputError
from evoundo.model.state import File, Inode, Link, State, parents
from evoundo.planner.hunks import patched
from evoundo.planner.moves import obstruction, with_folders
from evoundo.planner.patch_headers import read_patch
from evoundo.planner.steps import without_empty
from evoundo.resources.inodes import inode_holding

_LINK = "120000"


def apply_patch(state: State, patch: str) -> State:
    """InputError if the text is no diff or names a path outside the harness; Conflict if it does not apply."""
    files = read_patch(patch, state)
    original = state
    # git describes renames and copies against the tree as it was before the whole patch, so two files may swap.
    leaving = {h.source for h, _ in files if h.source and h.source != h.target and not h.is_copy}
    emptied = {folder for path in leaving if path in original for folder in parents(path)}
    state = without_empty(state.edit(dict.fromkeys(leaving)), emptied)
    for header, file in files:
        path = header.source or header.target or ""
        old = (state if header.source == header.target else original).get(path) if header.source else None
        if header.source and not isinstance(old, File | Link):
            raise _conflict(path, "is not a file that the patch can change" if old else "does not exist")
        data = patched(path, _bytes(old), file)
        if header.target is None:
            if data:
                raise _conflict(path, "holds more than the patch deletes")
        elif header.source != header.target and header.target in state:
            raise _conflict(header.target, "exists already")
        elif above := obstruction(state, header.target):
            raise _conflict(above, "is not a folder")
        else:
            state = with_folders(state, {header.target: _inode(data, old, header.mode)}, original)
    return state


def _bytes(inode: Inode | None) -> bytes:
    if isinstance(inode, Link):
        return inode.target.encode(errors="surrogateescape")
    return inode.content.read() if isinstance(inode, File) else b""


def _inode(data: bytes, old: Inode | None, mode: str | None) -> Inode:
    if mode == _LINK or (mode is None and isinstance(old, Link)):
        if not data or b"\0" in data:
            raise InputError("The patch makes a link with no usable target.", "Give the path that it points to.")
        return Link(data.decode(errors="surrogateescape"))
    inode = inode_holding(data, old)
    if mode is None:
        return inode
    # git knows only whether a file is executable, so a private file stays private.
    plain = inode.mode & ~0o111
    return replace(inode, mode=plain | (plain & 0o444) >> 2 if mode.endswith("755") else plain)


def _conflict(path: str, reason: str) -> Conflict:
    return Conflict([Obstacle(address.join(path), reason)], hint="Make the patch again from the harness as it is now.")
