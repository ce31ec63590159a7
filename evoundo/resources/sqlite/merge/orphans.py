"""Finds the rows that an edit would leave without their parent, and the parts of the edit to blame."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.attempt import EditAttempt
from evoundo.resources.sqlite.merge.comparison import RowChange
from evoundo.resources.sqlite.merge.references import ForeignKey, references
from evoundo.resources.sqlite.merge.rows import pick
from evoundo.resources.sqlite.merge.schema import read_schema
from evoundo.resources.sqlite.merge.sql import Value

Key = tuple[Value, ...]
Orphans = dict[ForeignKey, Counter[Key]]


def new_orphans(attempt: EditAttempt) -> Orphans:
    """Those that the database has now and the target has not. Many programs leave foreign keys unenforced."""
    comparison = attempt.comparison
    found: Orphans = {}
    changed = {pair.name for pair in comparison.tables if pair.changed}
    for reference in references(attempt.db, read_schema(attempt.db)):
        if {reference.child, reference.parent} & changed and (orphans := reference.orphans(attempt.db)):
            orphans -= reference.orphans(comparison.db, "target")
            found |= {reference: orphans} if orphans else {}
    return found


def bar_orphaning(attempt: EditAttempt, orphans: Orphans) -> bool:
    """With the edit rolled back, bars what made orphans. False if they all were orphans before."""
    known = len(attempt.barred)
    for reference, counts in orphans.items():
        tolerated = reference.orphans(attempt.comparison.db, "target")
        keys = set(counts + tolerated - reference.orphans(attempt.db)) & set(counts)
        child, parent = places.of_table(reference.child), places.of_table(reference.parent)
        blamed = len(attempt.barred)
        for change in _moving(attempt, reference.parent, reference.targets, keys, 0):
            attempt.bar(change.place, f"is referred to by a row of {child} that was written since")
        for change in _moving(attempt, reference.child, reference.columns, keys, 1):
            attempt.bar(change.place, f"would refer to a row of {parent} that is gone", None, None, change.new)
        for place in attempt.replacing if keys and len(attempt.barred) == blamed else ():
            attempt.bar(place, f"clashes with a later row that {child} refers to")
    return len(attempt.barred) > known


def bar_adoption(attempt: EditAttempt) -> bool:
    """Bars the children of a row that stays away, which would else belong to the later row that has its key."""
    known = len(attempt.barred)
    for reference in references(attempt.comparison.db, attempt.comparison.new, "target") if attempt.displaced else ():
        keys = {tuple(pick(row, reference.targets).values()) for row in attempt.displaced.get(reference.parent, ())}
        reason = f"would refer to a row of {places.of_table(reference.parent)} whose key another row has now"
        for change in _moving(attempt, reference.child, reference.columns, keys, 1):
            attempt.bar(change.place, reason, None, None, change.new)
    return len(attempt.barred) > known


def _moving(
    attempt: EditAttempt, table: str, columns: tuple[str, ...], keys: set[Key], side: int
) -> Iterator[RowChange]:
    """The changes that take one of these keys away (side 0) or bring one (side 1)."""
    # SQLite matches '7' in a child with 7 in its parent, and 'A' with 'a' under NOCASE.
    loose = {str(tuple(map(str, key))).lower() for key in keys}
    for pair in attempt.comparison.tables:
        for change in pair.changes() if keys and pair.name == table and set(columns) <= set(pair.columns) else ():
            row = (change.old, change.new)[side]
            moves = not (change.old and change.new) or set(columns) & set(change.columns)
            key = tuple(row.cells[name] for name in columns) if row else ()
            if moves and (key in keys or str(tuple(map(str, key))).lower() in loose):
                yield change
