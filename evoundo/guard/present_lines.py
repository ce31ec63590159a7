"""Follows a line of a file, as a person sees it now, back through the journal."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from evoundo import planner
from evoundo.guard import journal
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.state import State
from evoundo.planner.inodes import text_of
from evoundo.planner.moves import inverse, moved
from evoundo.resources.files.formats.syntax import MAX_SIZE
from evoundo.resources.files.merge.align import common, hunks
from evoundo.resources.inodes import inode_holding
from evoundo.store import Store

LINE = re.compile(r"([^#]+?)(?:#L|:)([1-9][0-9]*)")  # MEMORY.md:12 or MEMORY.md#L12


def followed_back(change: Change, path: str, lines: list[int]) -> tuple[list[int], str | None, str | None]:
    """Where those lines that are not new stood before the change, and their text on both sides if it differs."""
    old, new = ([*map(_bare, _lines(side, path))] for side in (change.before, change.after))
    lines, was = [line for line in lines if line < len(new)], list[int | None](range(len(old)))
    for start, end, first, last in reversed(hunks(common(old, new), len(old), len(new))):
        is_edit = end - start == last - first == 1
        was[start:end] = [
            start if is_edit else _likest(new[line], old, start, end) if line in lines else None
            for line in range(first, last)
        ]
    earlier = [n for line in lines if (n := was[line]) is not None and any(old)]
    if [old[n] for n in earlier] == [new[n] for n in lines]:
        return earlier, None, None
    old, new = _lines(change.before, path), _lines(change.after, path)
    return earlier, "\n".join(old[n] for n in earlier) or None, "\n".join(new[n] for n in lines) or None


def places_of(store: Store, given: str, newest_first: Iterable[Entry]) -> Iterator[tuple[str, tuple[str, int]]]:
    """Each entry that changed the line which `given` names, with the address and the index that the line had then."""
    if not (named := LINE.fullmatch(given)):
        return
    path, lines = address.split(named[1])[0], [int(named[2]) - 1]
    for entry in newest_first:
        if lines and journal.touches(entry, address.join(path)):
            change, origin = store.load(entry.id).change, moved(path, inverse(journal.moves(entry)))
            edit = Change(change.before.edit({path: change.before.get(origin)}), change.after)
            earlier, before, after = followed_back(edit, path, lines)
            if before != after and (place := _address_of_line(change.after, path, lines[0])):
                yield entry.id, (place, lines[0])
            path, lines = origin, earlier


def at_one_line(edit: Change, path: str, index: int) -> State:
    """The result of an edit of one file, with only what it does at this line of the file as it was."""
    old, new = ([*map(_bare, _lines(side, path))] for side in (edit.before, edit.after))
    found = hunks(common(old, new), len(old), len(new))
    if len(own := [hunk for hunk in found if hunk[0] <= index < hunk[1]]) == len(found):
        return edit.after
    lines, others = ((side.read(path) or b"").split(b"\n") for side in (edit.before, edit.after))
    for start, end, first, last in own:
        lines[start:end] = others[first:last]
    return edit.before.edit({path: inode_holding(b"\n".join(lines), edit.before.get(path))})


def _address_of_line(state: State, path: str, index: int) -> str | None:
    """None unless the line is a place of its own, as an item or a key is, and a line in a function is not."""
    lines = _lines(state, path)
    rest = [*lines[:index], *lines[index + 1 :]]
    if index and rest[index:] and rest[index].strip()[:1] in ("}", "]"):  # the last item of JSON
        rest[index - 1] = rest[index - 1].rstrip().removesuffix(",")
    sides = (inode_holding("\n".join(side).encode(), None) for side in (rest, lines))
    match planner.effects(Change(*(State().edit({path: side}) for side in sides))):
        case [effect] if effect.change == "created" and planner.value_at(state, effect.address):
            return effect.address
    return None


def _lines(state: State, path: str) -> list[str]:
    return re.split("\r?\n", text_of(state.get(path), MAX_SIZE) or "")


def _bare(line: str) -> str:
    """Without the number and the comma that change when a neighbour comes or goes."""
    return re.sub(r"^(\s*)\d+(?=[.)] )|,$", r"\1", line)


def _likest(line: str, old: list[str], start: int, end: int) -> int | None:
    """Which of the replaced lines it was, if just one is much like it."""
    like = get_close_matches(line, old[start:end], 2, 0.75)
    return old.index(like[0], start) if len(like) == 1 else None
