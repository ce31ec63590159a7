"""Carries a database, or some of its tables."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.resource import DatasetMerger, RowsToCarry
from evoundo.model.state import Image, Inode, State
from evoundo.resources.table import DATASETS
from evoundo.stranding.carry import checks
from evoundo.stranding.carry.evidence import StoreValues, learn
from evoundo.stranding.carry.files import emptied
from evoundo.stranding.carry.routes import Route, Way, notes_on
from evoundo.stranding.carry.values import NotMechanical, fields, renamed, spelt, tally
from evoundo.stranding.carry.words import UndoneWords
from evoundo.stranding.later import Moments


def carried(moments: Moments, route: Route, words: UndoneWords, state: State, written: Collection[str]) -> Way:
    """`written` are the paths of `state` to which something has been carried already."""
    sides = moments.before, moments.after, moments.now
    was, base, later, before, after, now = (_image(side, path) for path in (route.source, route.home) for side in sides)
    image = moments.now[route.source]
    assert later and isinstance(image, Image)
    merger, is_apart = DATASETS[image.kind].merger, route.source != route.home
    if is_apart and was and merger.filled(was) and not before:
        raise NotMechanical(f"{route.source} held other rows before the change, and the two cannot be told apart")
    if route.home in written or (is_apart and now and not after):
        raise NotMechanical(f"{route.home} has been written anew since")
    tables = [table for one in (base, later) if one for table in merger.filled(one) or ()]
    if not is_apart:
        places = [address.split(finding.address)[1] for finding in route.findings]
        tables = places if all(places) else tables
        tables += [table for table in merger.filled(later) or () if words.brings(table)]
        now, tables = merger.without_later_rows(route.home, base, later, tables)
    homes = {table: route.places.get(table, table) for table in tables}
    present = _values(merger, later, homes)
    earlier = _values(merger, before, {table: table for table in merger.filled(before) or ()} if before else {})
    others = _values(merger, was, {table: home for table, home in homes.items() if is_apart or table != home})
    is_moved = is_apart or any(table != home for table, home in homes.items())
    unwritten = _filled_by_default(merger, route.home, before, present, words) if is_moved and before else set()
    earlier, migrated = _among(_without(earlier, unwritten), homes, words), _values(merger, base, homes)
    left = _among(_without(_values(merger, after, {home: home for home in homes.values()}), unwritten), homes, words)
    is_left = is_moved and tally(left) == tally(earlier)
    names = learn(StoreValues(earlier, migrated, present, others, is_left), words, route)
    homes = {table: names.get((1, home), home) for table, home in homes.items()}
    columns = {new: old for (depth, new), old in names.items() if depth == 2}
    if not (is_apart or columns or any(table != home for table, home in homes.items())):
        raise NotMechanical("nothing shows a move or a rename that would make it readable")
    old = _undone(merger, route.home, before, after, now)
    result, notes = later, list[str]()
    if old or names or route.places:
        then, since = ([renamed(one, names) for one in _values(merger, side, homes)] for side in (old and base, later))
        # The agent may have written its first rows in the entry of the change.
        has_own = is_moved and not tally(others) and tally(then) - tally(earlier)
        if has_own:
            copies = tally(earlier)
            then = [{name: [row for row in rows if ((name,), spelt(row)) in copies] for name, rows in then[0].items()}]
        job = RowsToCarry(old, base if old else None, later, homes, columns, before if has_own else None)
        result, renumbered, refusal = merger.with_rows_of(job)
        if refusal:
            raise NotMechanical(refusal)
        own = {home: home for home in homes.values()}
        ours, left = (_without(_values(merger, side, own), unwritten) for side in (old, result))
        known = checks.every_record_once(ours, then, since, left, renumbered=bool(renumbered))
        notes = notes_on(route.home, "row", known, renumbered)
    there = moments.now.get(route.home) or moments.before.get(route.home)
    edits: dict[str, Inode | None] = {route.source: moments.before.get(route.source)}
    edits[route.home] = replace(there if isinstance(there, Image) else image, content=result)
    return Way(edits | emptied(state.edit(edits), edits, moments.before), names, present, notes)


def _image(state: State, path: str) -> Content | None:
    if not isinstance(inode := state.get(path), Image | None):
        raise NotMechanical(f"{path} has not been read as a whole")
    return inode.content if inode else None


def _undone(
    merger: DatasetMerger, path: str, before: Content | None, after: Content | None, now: Content | None
) -> Content | None:
    """The database at home with the change undone, and none of the later rows that are to be carried."""
    if not (before and after and now):
        return now if after or not before else now or before
    content, obstacles = merger.merge(path, after, before, now, "raise", forward=False)
    if obstacles:
        raise NotMechanical(str(obstacles[0]))
    return content


def _filled_by_default(
    merger: DatasetMerger, path: str, before: Content, present: list[Any], words: UndoneWords
) -> set[str]:
    """The old columns that have a default, which the old agent relies on and the later rows can too."""
    schema = " ".join(
        merger.value_at(path, before, table) or "" for table in present[0] if table in merger.own_tables(before)
    )
    found = re.findall(r"""(?i)[(,]\s*["`[]?(\w+)[^,]*?\bdefault\b""", schema)
    written = {name for _, name in fields(present)}
    return {name for name in map(str.lower, found) if name not in written and not words.touches(name)}


def _without(values: list[Any], columns: set[str]) -> list[Any]:
    def cut(rows: list[dict[str, object]]) -> list[dict[str, object]]:
        return [{name: one for name, one in row.items() if name not in columns} for row in rows]

    return [{table: cut(rows) for table, rows in one.items()} for one in values] if columns else values


def _among(earlier: list[Any], homes: Mapping[str, str], words: UndoneWords) -> list[Any]:
    """The old tables from which the rows may stem."""
    return [
        {name: rows for name, rows in one.items() if name in homes.values() or words.touches(name)} for one in earlier
    ]


def _values(merger: DatasetMerger, content: Content | None, names: Mapping[str, str]) -> list[Any]:
    """The tables under these names, as lists of maps. Empty cells and row numbers are left out."""
    if not content:
        return []
    value: dict[str, list[dict[str, object]]] = {}
    for table in (table for table in merger.own_tables(content) if table in names):
        if (rows := merger.rows(content, table)) is None:
            raise NotMechanical(f"the table {table} cannot be read")
        first = next(iter(rows.values()), {})
        ids = {
            name
            for name in first
            if all(at == f"{table}/{row[name]}" and str(row[name]).isdigit() for at, row in rows.items())
        }
        ids = {name for name in ids if name in ("id", "rowid")}
        cells = [
            {name: one for name, one in row.items() if name not in ids and one not in (None, "''")}
            for row in rows.values()
        ]
        value.setdefault(names[table], []).extend(cells)
    return [value]
