"""Gives one image the ignored tables of another, and some of its rows."""

from __future__ import annotations

from collections.abc import Callable, Container
from contextlib import closing

from evoundo.model.content import Content
from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.comparison import compare
from evoundo.resources.sqlite.merge.edit import begin, edit
from evoundo.resources.sqlite.merge.excerpts import small
from evoundo.resources.sqlite.merge.images import WorkingCopy


def with_tables_of(
    path: str, own: Content, source: Content, is_ignored: Callable[[str], bool], rows: Container[str]
) -> Content:
    """An index or a trigger goes with its table. Dropping a table is no volatile write, so it stays a difference."""
    pair = small(own, source)
    with compare(*pair) as comparison:
        # Under an ignored name, a tracked table would vanish without an effect.
        if any(one.table is None and is_ignored(one.old) != is_ignored(one.new) for one in comparison.renames):
            return own
        dropped = comparison.old.tables.keys() - comparison.new.tables.keys()
        tables = {key: one.table for side in (comparison.old, comparison.new) for key, one in side.dependents.items()}

    def is_selected(place: str) -> bool:
        type, name, _ = places.parts(place)
        table = name if type == "table" else tables.get((type, name), place)
        return (is_ignored(table) or place in rows) and table not in dropped

    with closing(WorkingCopy(own)) as copy:
        begin(copy.db)
        if not edit(copy.db, path, *pair, selected=is_selected).made:
            return own
        copy.db.execute("COMMIT")
        return copy.finish()
