"""Whether what one program writes to a place is still fit for the other's reader.

That both sides differ proves nothing: a prompt and a ranking may change together. The sign of a new shape is that one
and the same thing, such as a key, a constant or a codec, comes or goes in the writer and in the reader.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal

from evoundo.stranding.code.handling import Handling, Leaf, field_at
from evoundo.stranding.code.marks import FILE_NAME, Mark, field_of
from evoundo.stranding.code.values import NONE

FIELD_MOVED = "After the undo, the agent looks for their fields under other names or in another order."


def compare(
    new: Handling, old: Handling, altered: Collection[str]
) -> tuple[Literal["reshaped", "extended", "same", "unknown"], str]:
    """For data that `new` wrote and `old` will read. `altered` lists the settings whose values differ."""
    if new.shapes and new.shapes <= old.shapes:
        return "same", ""
    if _is_reordered(new, old):
        return "reshaped", FIELD_MOVED
    if _is_refused(new, old):
        return "reshaped", "They have a field that the agent refuses after the undo."
    if set(new.uses) == set(old.uses):
        return "same", ""
    if not new.shapes or not old.shapes:
        return "unknown", ""
    if all(any(_only_adds(shape, earlier) for earlier in old.shapes) for shape in new.shapes):
        return "extended", ""
    if how := _shared_change(new, old, altered):
        return "reshaped", how
    changed = {field_at(trail) for trail, _ in new.leaves ^ old.leaves}
    if "" not in changed and old.uses_of({*changed, ""}) <= new.uses_of({*changed, ""}) and not changed & old.steps:
        return "same", ""
    return "unknown", ""


def _only_adds(shape: frozenset[Leaf], earlier: frozenset[Leaf]) -> bool:
    fields = {"", *(field_at(trail) for trail, _ in earlier)}
    return shape >= earlier and all(field_at(trail) not in fields for trail, _ in shape - earlier)


def _is_refused(new: Handling, old: Handling) -> bool:
    """The old reader makes an object of each record, and takes no key but those that it lists."""
    keys = {(mark.field, mark.value) for mark in new.written_marks - old.written_marks if mark.kind == "key"}
    listings = [use for use in old.uses if use.name == "only" and use not in new.uses]
    return any(field == field_of(use) and key not in use.value for use in listings for field, key in keys)


def _is_reordered(new: Handling, old: Handling) -> bool:
    """A value went to another key or position, and the reader followed it."""
    if set(new.uses) == set(old.uses) and new.shown == old.shown:
        return False
    written = {trail[-1] for trail, _ in new.leaves if trail}
    came = [(trail[-1], term) for trail, term in new.leaves - old.leaves if trail and term != NONE]
    gone = [(trail[-1], term) for trail, term in old.leaves - new.leaves if trail]
    return any(
        term == other
        and was != now
        and was in old.steps
        and now in new.steps
        and (was in written or now not in old.steps)
        for now, term in came
        for was, other in gone
    )


def _shared_change(new: Handling, old: Handling, altered: Collection[str]) -> str:
    gone = _shared(old.written_marks - new.written_marks, _lost(old.read_marks, new.read_marks))
    came = _shared(new.written_marks - old.written_marks, _lost(new.read_marks, old.read_marks))
    optional = {use.parts[0].parts[1].value for use in old.uses if use.name == "optional"}
    compared = {field_of(use) for use in old.uses if use.name in ("==", "sql", "in")}
    has_new_keys = any(mark.kind == "key" for mark in came)
    # A reader that asks for the new name too takes either.
    taken = {one.field for one in new.written_marks - old.written_marks if one.kind == "key" and one in old.read_marks}
    keys = [mark.value for mark in gone if mark.kind == "key" and mark.field not in taken]
    if any(has_new_keys or key not in optional - compared for key in keys):
        return FIELD_MOVED
    # A number from a setting may be computed with, so that each side shows another.
    numbers = _shared(new.written_marks, {mark for mark in new.read_marks if mark.kind == "origin"})
    marks = [mark for mark in gone if mark.kind in ("strong", "weak")]
    marks += [Mark("strong", mark.value) for mark in numbers if mark.value in altered]
    marks += [
        one
        for one in came
        if one.kind in ("strong", "weak") and not one.is_sought and one.field in {"", FILE_NAME, *old.steps}
    ]
    if any(mark.kind == "strong" for mark in marks) or len({mark.value for mark in marks}) > 1:
        return "The undo takes back a value or a step with which the agent both writes and reads there."
    return ""


def _lost(marks: set[Mark], others: set[Mark]) -> set[Mark]:
    kept = {(mark.kind, mark.value, mark.field) for mark in others}
    return {mark for mark in marks if (mark.kind, mark.value, mark.field) not in kept}


def _shared(written: set[Mark], read: set[Mark]) -> list[Mark]:
    fields: dict[tuple[str, object], set[str]] = {}
    for mark in written:
        fields.setdefault((mark.kind, mark.value), set()).add(mark.field)
    return [
        Mark(mark.kind, mark.value, mark.field or field, mark.is_sought)
        for mark in read
        for field in fields.get((mark.kind, mark.value), ())
        if field == mark.field
        or (mark.kind != "key" and "" in (field, mark.field) and FILE_NAME not in (field, mark.field))
    ]
