"""Makes several edits at once. Each was drawn against the same file, so those that do not meet can be joined."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice, product

from rapidfuzz.distance import Postfix, Prefix

from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.drift import Edit
from evoundo.model.state import File, Folder, Inode, State, parents
from evoundo.resources.table import FILES

_Splice = tuple[int, int, bytes]
_MAX_ORDERS, _MAX_PARSED = 5000, 500  # each is a copy of the file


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
            result[path] = joined = replace(original, content=Content(_joined(original, inodes)))
            if FILES.oracle.is_valid(path, original.content) and not FILES.oracle.is_valid(path, joined.content):
                return None
    return state.edit(result)


def in_the_order_of(actual: State, expected: State, original: State, edits: Sequence[Edit]) -> State | None:
    """Where both sides insert at one spot there are several right results. Gives the one that `actual` has, if any.

    None if it has none of those that could be worked out, and there are more.
    """
    for path in dict.fromkeys(edit.path for edit in edits):
        found, wanted = actual.get(path), expected.get(path)
        if not (isinstance(found, File) and isinstance(wanted, File)) or found == wanted:
            continue
        own = [edit for edit in edits if edit.path == path]
        orders = list(islice(own[0].also() if len(own) == 1 else _joint_orders(original[path], own), _MAX_ORDERS))
        parsed = [
            wanted.content,
            *(Content(order) for order in dict.fromkeys(orders[:_MAX_PARSED]) if order is not None),
        ]
        if found.content.read() in orders or any(
            not any(FILES.oracle.mismatches(path, order, found.content, exact=False)) for order in parsed
        ):
            expected = expected.edit({path: replace(found, mode=wanted.mode)})
        elif len(own) > 1 and (None in orders or len(orders) > _MAX_PARSED):
            return None
    return expected


def _joint_orders(original: Inode, edits: Sequence[Edit]) -> Iterator[bytes | None]:
    """Each edit in each of its places. None where two of them would then meet."""
    assert isinstance(original, File)  # edits of anything else always meet
    places = [
        dict.fromkeys(
            [edit.without, *(replace(original, content=Content(o)) for o in islice(edit.also(), _MAX_PARSED))]
        )
        for edit in edits
    ]
    for inodes in product(*places):
        meet = any(_overlap(original, *pair) for pair in combinations(inodes, 2))
        yield None if meet else _joined(original, inodes)


def _joined(original: File, inodes: Sequence[Inode | None]) -> bytes:
    data = original.content.read()
    for start, end, new in sorted(filter(None, (_splice(original, inode) for inode in inodes)), reverse=True):
        data = data[:start] + new + data[end:]
    return data


def _meet(change: Change, one: Edit, other: Edit) -> bool:
    if one.path != other.path:
        return one.path in parents(other.path) or other.path in parents(one.path)
    before, after = change.before.get(one.path), change.after.get(one.path)
    return _overlap(before, one.without, other.without) or _overlap(after, one.mutated, other.mutated)


def _overlap(original: Inode | None, one: Inode | None, other: Inode | None) -> bool:
    if original in (one, other):
        return False
    first, second = _splice(original, one), _splice(original, other)
    return not (first and second) or (first[0] <= second[1] and second[0] <= first[1])


def _splice(original: Inode | None, edited: Inode | None) -> _Splice | None:
    """The one stretch of bytes that an edit replaced. None if it did more than that."""
    if not (isinstance(original, File) and isinstance(edited, File) and original.mode == edited.mode):
        return None
    old, new = original.content.read(), edited.content.read()
    head = Prefix.similarity(old, new)
    tail = Postfix.similarity(old[head:], new[head:])
    return head, len(old) - tail, new[head : len(new) - tail]
