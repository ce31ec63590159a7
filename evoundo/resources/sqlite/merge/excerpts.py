"""Cuts a pair of images down to small databases that differ in just the same way."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache

from evoundo.model.content import Content
from evoundo.resources.spool import IN_MEMORY
from evoundo.resources.sqlite import vec0
from evoundo.resources.sqlite.merge.comparison import ImageComparison, TablePair, compare
from evoundo.resources.sqlite.merge.fulltext import rebuild_index
from evoundo.resources.sqlite.merge.images import WorkingCopy, reading
from evoundo.resources.sqlite.merge.renames import FIRST_RELEASE
from evoundo.resources.sqlite.merge.rows import Row, Rows
from evoundo.resources.sqlite.merge.schema import create_table, raise_sequence, read_schema
from evoundo.resources.sqlite.merge.sql import Value, digest, quote
from evoundo.resources.sqlite.pages.narrowing import narrow_to_changed_pages

Pair = tuple[Content, Content]


def small(before: Content, after: Content) -> Pair:
    """The pair itself, or the excerpts of a large one, which is then read once however often it is asked about.

    Where one side is small, nearly all of a large other side differs, and there is little to cut.
    """
    return (before, after) if min(before.size, after.size) <= IN_MEMORY else cut(before, after)


def cut(before: Content, after: Content) -> Pair:
    """The excerpts of a pair of files are kept, if they are small."""
    slot = _slot(_stamp(before.path), _stamp(after.path)) if before.path and after.path else []
    if slot:
        return slot[0]
    with compare(before, after) as comparison:
        if before.path and after.path and not narrow_to_changed_pages(comparison, before.path, after.path):
            comparison = ImageComparison(comparison.db)
        pair = halves(comparison, before, after)
    if max(content.size for content in pair) <= IN_MEMORY:
        slot.append(pair)
    return pair


def halves(comparison: ImageComparison, before: Content, after: Content) -> Pair:
    """The images give only their encoding, their journal mode and a bound on the size."""
    return _half(comparison, 0, before), _half(comparison, 1, after)


def marked(before: Content, after: Content) -> Pair:
    """Excerpts of the first release, with the mark by which they are read as it read them."""
    with reading(base=before, target=after) as db:
        old, new = (read_schema(db, side).tables for side in ("base", "target"))
    if all(table.columns == new[name].columns for name, table in old.items() if name in new):
        return before, after
    return _with_mark(before), _with_mark(after)


def _with_mark(content: Content) -> Content:
    with closing(WorkingCopy(content)) as copy:
        copy.db.execute(f"CREATE TABLE {quote(FIRST_RELEASE)} (unused)")
        return copy.finish()


def _stamp(path: str) -> tuple[str, int, int]:
    status = os.stat(path)
    return path, status.st_ino, status.st_mtime_ns


@lru_cache(maxsize=4)
def _slot(before: object, after: object) -> list[Pair]:
    """Keyed by file rather than by content, so that it keeps no temporary image alive."""
    return []


def _half(comparison: ImageComparison, side: int, like: Content) -> Content:
    """One side's schema, its changed rows, and the rows that those depend on."""
    with closing(WorkingCopy(like, empty=True)) as copy:
        _write(copy.db, comparison, side)
        return copy.finish()


def _write(db: sqlite3.Connection, comparison: ImageComparison, side: int) -> None:
    schema = (comparison.stored, comparison.new)[side]
    # Shadow tables are of use only whole, and all together.
    owners = {pair.owner for pair in comparison.tables if pair.owner and not pair.is_separate and pair.changed}
    db.execute("PRAGMA ignore_check_constraints = ON")
    db.execute("BEGIN")
    for table in schema.tables.values():
        if table.is_separate or not table.owner or table.owner in owners:
            create_table(db, table, in_excerpt=True)
    for pair in comparison.tables:
        # Merely to select from a contentless index takes a pass over all of it.
        if not pair.changed and pair.new and pair.new.kind == "contentless":
            continue
        if source := pair.rows[side]:
            is_cut = pair.is_separate or not pair.owner
            rows = _needed(comparison, pair, side) if is_cut else source.select() if pair.owner in owners else ()
            Rows(db, source.table).insert_new(rows)
    for name in schema.sequences.keys() & schema.tables.keys():
        raise_sequence(db, name, schema.sequences[name])
    vec0.load_for(db, (dependent.sql for dependent in schema.dependents.values()))
    for dependent in schema.dependents.values():
        db.execute(dependent.sql)
    for name, value in schema.pragmas.items():
        db.execute(f"PRAGMA {name} = {value}")
    for table in schema.tables.values():
        rebuild_index(db, table)
    db.execute("COMMIT")


def _needed(comparison: ImageComparison, pair: TablePair, side: int) -> Iterator[Row]:
    """Rows as this side stores them. One may come twice."""
    source, other, table = pair.rows[side], pair.rows[1 - side], (pair.old, pair.new)[side]
    assert source and table
    stored = dict(zip(table.columns, source.table.columns, strict=True))

    def as_stored(row: Row) -> Row:
        return Row({stored[name]: row.cells[name] for name in stored}, row.rowid)

    # How many copies of a keyless row there were tells a copy that was put back from one that always stayed.
    if pair.changed:
        yield from map(as_stored, pair.changed_rows(side))
    if not other:
        return
    for rename in comparison.renames:
        if pair.name == (rename.new if rename.table is None else rename.table):
            yield from (row for cells in rename.evidence for row in source.matching(cells[side]))
    for cells in _related(comparison, pair):
        if cells.keys() <= set(pair.shared):
            yield from source.matching({stored[name]: value for name, value in cells.items()})


def _related(comparison: ImageComparison, pair: TablePair) -> Iterator[dict[str, Value]]:
    """What to look up in this table so that a row is an orphan in an excerpt only where it is one in the image."""
    db = comparison.db
    changed = {other.name: other for other in comparison.tables if other.changed}
    for reference in comparison.references:
        if reference.parent == pair.name and (child := changed.get(reference.child)):
            for change in child.changes():
                for row in filter(None, (change.old, change.new)):
                    values = [row.cells.get(name) for name in reference.columns]
                    if None not in values:
                        yield dict(zip(reference.targets, values, strict=True))
        parent = changed.get(reference.parent)
        if reference.child == pair.name and parent and (pair.redefined or _changes_a_key(parent, reference.targets)):
            orphaned = reference.orphans(db, "base").keys() ^ reference.orphans(db, "target").keys()
            for key in sorted(orphaned, key=digest):
                yield dict(zip(reference.columns, key, strict=True))


def _changes_a_key(parent: TablePair, key: tuple[str, ...]) -> bool:
    """Otherwise only a row that changed itself can have become an orphan, or stopped being one."""
    if parent.redefined or not (parent.old and parent.new) or parent.stored != parent.old:
        return True
    return any(not (change.old and change.new) or set(change.columns) & set(key) for change in parent.changes())
