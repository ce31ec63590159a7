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
    is_moved = is_apart or any(table != home for table, home in homes.items())
    present = _values(merger, later, homes)
    defaults = _filled_by_default(merger, route.home, before, present, words) if is_moved and before else ()
    olds = {
        one: one for one in (before and merger.own_tables(before)) or () if one in homes.values() or words.touches(one)
    }
    earlier, untouched = (_values(merger, side, olds, defaults) for side in (before, after))
    others = _values(merger, was, {table: home for table, home in homes.items() if is_apart or table != home})
    is_left = is_moved and earlier == untouched
    names = learn(StoreValues(earlier, _values(merger, base, homes), present, others, is_left), words, route)
    homes = {table: names.get((1, home), home) for table, home in homes.items()}
    columns = {new: old for (depth, new), old in names.items() if depth == 2}
    keys = {(depth - 3, new): old for (depth, new), old in names.items() if depth > 2}
    if not (is_apart or columns or keys or any(table != home for table, home in homes.items())):
        raise NotMechanical("nothing shows a move or a rename that would make it readable")
    old = _undone(merger, route.home, before, after, now)
    result, notes = later, list[str]()
    if old or names or route.places:
        then, since = (renamed(_values(merger, side, homes), names) for side in (old and base, later))
        job = RowsToCarry(old, base if old else None, later, homes, columns, keys=keys)
        if is_moved and tally(then) - (copies := tally(earlier)) - tally(renamed(others, names)):
            # The agent may have written its first rows in the entry of the change.
            if tally(others):
                raise NotMechanical(f"{route.source} held other rows before the change, which added more")
            then = [{name: [row for row in rows if ((name,), spelt(row)) in copies] for name, rows in then[0].items()}]
            job = job._replace(origin=before)
        result, renumbered, refusal = merger.with_rows_of(job)
        if refusal:
            raise NotMechanical(refusal)
        ours, left = (_values(merger, side, {one: one for one in homes.values()}, defaults) for side in (old, result))
        known = checks.every_record_once(ours, then, since, left, renumbered=bool(renumbered))
        notes = notes_on(route.home, "row", known, renumbered)
    there = moments.now.get(route.home) or moments.before.get(route.home)
    edits: dict[str, Inode | None] = {route.source: moments.before.get(route.source)}
    edits[route.home] = replace(there if isinstance(there, Image) else image, content=result)
    return Way(edits, names, present, notes)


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


def _values(
    merger: DatasetMerger, content: Content | None, names: Mapping[str, str], without: Collection[str] = ()
) -> list[Any]:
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
        ids = {*without, *ids & {"id", "rowid"}}
        cells = [
            {name: one for name, one in row.items() if name not in ids and one not in (None, "''")}
            for row in rows.values()
        ]
        value.setdefault(names[table], []).extend(cells)
    return [value]
