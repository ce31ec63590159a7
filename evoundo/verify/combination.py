"""Makes several edits at once. Each was drawn against the same file, so those that do not meet can be joined."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rapidfuzz.distance import Postfix, Prefix

from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.drift import Edit
from evoundo.model.state import File, Folder, Inode, State, parents
from evoundo.resources.table import FILES

_Splice = tuple[int, int, bytes]


def compatible(change: Change, edits: list[Edit]) -> list[Edit]:
    """The edits, without those that get in the way of an earlier one. None of them, if together they break a file."""
    if len(edits) < 2:
        return edits
    kept: list[Edit] = []
    for edit in edits:
        if not any(_meet(change, edit, earlier) for earlier in kept):
            kept.append(edit)
    return kept if drifted(change, kept) else []


def drifted(change: Change, edits: Sequence[Edit]) -> Change | None:
    """The two worlds after these edits."""
    without = _edited(change.before, [(edit.path, edit.without) for edit in edits])
    mutated = _edited(change.after, [(edit.path, edit.mutated) for edit in edits])
    if without is None or mutated is None:
        return None
    # A folder that an edit needs, and that the mutation made, is made alike in both worlds.
    needed = {folder for edit in edits if edit.without for folder in parents(edit.path) if folder not in change.before}
    return Change(without.edit({f: made for f in needed if isinstance(made := change.after.get(f), Folder)}), mutated)


def _edited(state: State, edits: list[tuple[str, Inode | None]]) -> State | None:
    by_path: dict[str, list[Inode | None]] = defaultdict(list)
    for path, inode in edits:
        if inode != state.get(path):
            by_path[path].append(inode)
    result: dict[str, Inode | None] = {}
    for path, inodes in by_path.items():
        result[path], original = inodes[0], state.get(path)
        if len(inodes) > 1 and isinstance(original, File):
            data = original.content.read()
            for start, end, new in sorted(filter(None, (_splice(original, inode) for inode in inodes)), reverse=True):
                data = data[:start] + new + data[end:]
            result[path] = joined = replace(original, content=Content(data))
            if FILES.oracle.is_valid(path, original.content) and not FILES.oracle.is_valid(path, joined.content):
                return None
    return state.edit(result)


def _meet(change: Change, one: Edit, other: Edit) -> bool:
    if one.path != other.path:
        return one.path in parents(other.path) or other.path in parents(one.path)
    for state, inodes in ((change.before, (one.without, other.without)), (change.after, (one.mutated, other.mutated))):
        if (original := state.get(one.path)) not in inodes:
            first, second = (_splice(original, inode) for inode in inodes)
            if not (first and second) or (first[0] <= second[1] and second[0] <= first[1]):
                return True
    return False


def _splice(original: Inode | None, edited: Inode | None) -> _Splice | None:
    """The one stretch of bytes that an edit replaced. None if it did more than that."""
    if not (isinstance(original, File) and isinstance(edited, File) and original.mode == edited.mode):
        return None
    old, new = original.content.read(), edited.content.read()
    head = Prefix.similarity(old, new)
    tail = Postfix.similarity(old[head:], new[head:])
    return head, len(old) - tail, new[head : len(new) - tail]
