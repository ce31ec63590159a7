"""Whether what one program writes to a place is still fit for the other's reader.

That both sides differ proves nothing: a prompt and a ranking may change together. The sign of a new shape is that one
and the same thing, such as a key, a constant or a codec, comes or goes in the writer and in the reader.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal, cast

from evoundo.stranding.code.handling import LIST, Handling, Leaf, field_at
from evoundo.stranding.code.marks import FILE_NAME, Mark, field_of, is_input, words_in
from evoundo.stranding.code.values import NONE, Term, inside, string

FIELD_MOVED = "After the undo, the agent looks for the fields of later records under other names or in another order."


def compare(
    new: Handling, old: Handling, altered: Collection[str]
) -> tuple[Literal["reshaped", "extended", "same", "unknown"], str]:
    """For data that `new` wrote and `old` will read. `altered` lists the settings whose values differ.

    The reason may have a gap for the cause.
    """
    if new.layouts and old.layouts and new.layouts.isdisjoint(old.layouts) and bool(new.saved) != bool(old.saved):
        return "reshaped", "The agent keeps one document there on one side of the undo, and lines on the other."
    if new.shapes and new.shapes <= old.shapes:
        return "same" if old.layouts <= new.layouts or not new.reads else "unknown", ""
    if _is_reordered(new, old):
        return "reshaped", FIELD_MOVED
    if _is_refused(new, old):
        return "reshaped", "Later records have a field that the agent refuses after the undo."
    if set(new.uses) == set(old.uses):
        return "same", ""
    if not new.shapes or not old.shapes or (old.only_lists and not new.only_lists):
        return "unknown", ""
    if all(any(_only_adds(shape, earlier) for earlier in old.shapes) for shape in new.shapes):
        return "extended", ""
    if _is_retyped(new, old):
        return (
            "reshaped",
            "A field of later records is a list on one side of the undo, and a single value on the other.",
        )
    if _is_decorated(new, old):
        return "reshaped", "The agent looks later records up by a value that it spells in another way after the undo."
    if how := _shared_change(new, old, altered):
        return "reshaped", how
    trails = {trail for trail, _ in new.leaves ^ old.leaves}
    changed, around = set(map(field_at, trails)), {"", *(key for one in trails for key in one if isinstance(key, str))}
    if "" not in changed and old.uses_of(around) <= new.uses_of(around) and not changed & old.steps:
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


def _is_retyped(new: Handling, old: Handling) -> bool:
    filled = [{trail for trail, term in side.leaves if term not in (NONE, LIST)} for side in (new, old)]
    fields = {
        field_at(trail) for trail, term in new.leaves ^ old.leaves if term == LIST and trail in filled[0] & filled[1]
    }
    return any(field in old.steps and old.uses_of({field}) != new.uses_of({field}) for field in fields)


def _is_decorated(new: Handling, old: Handling) -> bool:
    """A field by which the old reader finds a record, with just what it is asked, has gained a text."""
    tests = [use.parts for use in old.uses if use.name in ("==", "sql") and len(use.parts) == 2]
    pairs = [pair for parts in tests for pair in (parts, parts[::-1])]
    keys = {data.parts[1].value for data, asked in pairs if data.name == "item" and data.sources and is_input(asked)}
    keys -= {step for trail, term in old.leaves if term != NONE and not term.is_given for step in trail[-1:]}
    sought = {mark.value for mark in new.read_marks - old.read_marks}
    added = (term for trail, term in new.leaves - old.leaves if keys.intersection(trail) and string(term))
    return any(mark.value in sought for term in added for mark in words_in(term, ""))


def _shared_change(new: Handling, old: Handling, altered: Collection[str]) -> str:
    dropped, added = old.written_marks - new.written_marks, new.written_marks - old.written_marks
    # An old reader that looks for the new key or word too takes either.
    words = {word for _, term in new.leaves if (word := string(term)) and word[0].isalnum()}
    taken = {(one.kind, one.field) for one in _shared(added, old.read_marks) if one.kind == "key" or one.value in words}
    gone = [
        one for one in _shared(dropped, _lost(old.read_marks, new.read_marks)) if (one.kind, one.field) not in taken
    ]
    came = _shared(added, _lost(new.read_marks, old.read_marks))

    optional = {use.parts[0].parts[1].value for use in old.uses if use.name == "optional"}
    compared = {field_of(use) for use in old.uses if use.name in ("==", "sql", "in")}
    has_new_keys = any(mark.kind == "key" for mark in came)
    is_renamed = has_new_keys and bool(_computed(new.leaves - old.leaves) & _computed(old.leaves - new.leaves))
    if any(mark.kind == "key" and (is_renamed or mark.value not in optional - compared) for mark in gone):
        return FIELD_MOVED
    if has_new_keys and _is_bare(old) and not _is_bare(new):
        return FIELD_MOVED

    # What is only sought counts where it replaces something that the old reader seeks, and the new one still may.
    replaced = {mark.field for mark in _shared(dropped, old.read_marks) if mark.kind == "strong"}
    came = [one for one in came if one.field in (replaced if one.is_sought else {"", FILE_NAME, *old.steps})]
    marks = [mark for mark in gone + came if mark.kind in ("strong", "weak")]
    # A number from a setting may be computed with, so that each side shows another.
    numbers = {
        mark for mark in new.read_marks if mark.kind == "origin" and cast("tuple[str, str]", mark.value)[1] in altered
    }
    marks += [Mark("strong", mark.value) for mark in _shared(new.written_marks, numbers)]
    is_missed = _found(old, old) - _found(old, new) and _found(new, new) - old.read_marks
    if is_missed or any(mark.kind == "strong" for mark in marks) or len({mark.value for mark in marks}) > 1:
        return "Both the writing and the reading depend on {cause}, and the undo changes that."
    return ""


def _computed(leaves: set[Leaf]) -> set[Term]:
    return {term for term in inside(term for _, term in leaves) if term.name != "known"}


def _found(reader: Handling, writer: Handling) -> set[Mark]:
    """The texts that the one looks for and the other writes."""
    written = [(field_at(trail), word) for trail, term in writer.leaves if (word := string(term))]
    return {
        mark
        for mark in reader.read_marks
        if mark.kind in ("equals", "contains") and (sought := str(mark.value)).strip()
        for field, word in written
        if field == mark.field
        and (sought in word if mark.kind == "contains" else sought in map(str.strip, word.split("\n")))
    }


def _is_bare(handling: Handling) -> bool:
    """Whether it saves a structure that holds values under no fixed key."""
    names = {term.name for trail, term in handling.leaves if not field_at(trail)}
    return "dump" in names and bool(names - {"dump", "path", "option", "known", "many"})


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
