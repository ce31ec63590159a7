"""Finds the patterns that miss the table, row or key of a database that their writer meant.

The names come from the store's copy, so no server is asked. One that is not there yet, and is like no other, is fine.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from evoundo.live import Scan
from evoundo.model import address
from evoundo.model.errors import MachineError
from evoundo.model.ignored_places import IgnoredPlaces, keys_of, place_patterns
from evoundo.model.patterns import GLOB, PlacePattern, Rule
from evoundo.model.state import Dataset
from evoundo.resources.files.dead_patterns import PatternFault, is_slip, own_patterns, pattern_warning
from evoundo.resources.table import DATASETS

Outline = Mapping[str, tuple[str, ...]]  # the columns of each table's key
_READ = 20  # of the databases that one glob names


def table_warnings(scan: Scan) -> Iterator[str]:
    scope, settings = scan.scope, scan.scope.settings
    if not (datasets := [path for path, inode in scan.state.items() if isinstance(inode, Dataset)]):
        return
    # The `only` of a file is carried out as patterns of `ignore`, which nobody wrote.
    derived = tuple(f"{sign}/{path}#" for path in filter(scope.is_partly_attached, datasets) for sign in ("", "!"))
    ignore = [rule.written for _, rule in place_patterns(settings.ignore) if not rule.written.startswith(derived)]
    for key, patterns in ("protect", settings.protect), ("review", settings.review), ("ignore", ignore):
        rules = [Rule.parse(written, settings.location) for written in own_patterns(patterns, scope)]
        for rule in (rule for rule in rules if rule.place):
            paths = [path for path in datasets if address.covers(rule.path.lstrip("/"), path)][:_READ]
            outline = {name: k for path in paths for name, k in (_outline(scan, path, rule.place) or {}).items()}
            others = [other.place for other in rules if other.path == rule.path and other is not rule]
            if fault := _of_place(rule.place, outline, others, is_literal=key == "ignore"):
                likely = f"{'!' * rule.is_exception}{rule.path}#{fault.likely}"
                yield pattern_warning(key, rule.written, fault._replace(likely=likely))
    for one in scope.attachments.found:
        if one.only and one.top in datasets and (names := _outline(scan, one.top, "")) is not None:
            # The copy of a server holds nothing but what `only` names.
            yield from _of_only(one.top, one.only, names) if one.is_file or not names else ()


def _outline(scan: Scan, path: str, place: str) -> Outline | None:
    with suppress(OSError, MachineError):
        if copy := scan.stored_copy(path):
            return DATASETS[scan.state[path].kind].merger.outline(copy, GLOB.split(place.strip("/").split("/")[0])[0])
    return None


def _of_only(top: str, only: Sequence[str], outline: Outline) -> Iterator[str]:
    places = [place.lstrip("#") for place in only if not place.startswith("!")]
    faults = [(place, fault) for place in places if (fault := _of_place(place, outline, places, is_literal=True))]
    yield from (pattern_warning("only", place, fault) for place, fault in faults)
    if not (faults or any(_names(place, name, is_literal=True) for place in places for name in outline)):
        yield f"Nothing of {top} is guarded, since it has nothing that `only` names: {', '.join(only)}. Is that a slip?"


def _of_place(place: str, outline: Outline, others: Sequence[str], *, is_literal: bool) -> PatternFault | None:
    """`is_literal` is for `ignore` and `only`, which guess nothing. `others` are the places of the same list."""
    head, slash, rest = place.removeprefix("/").partition("/")
    if head in outline and not is_literal:
        return _of_row(head, rest, outline[head])
    if any(_names(place, name, is_literal=is_literal) for name in outline):
        return None
    for name in outline:
        # Beside a pattern for `note`, one for `notes` is meant for another table.
        if (likely := _likely_name(head, name)) and likely + slash + rest not in others:
            row = None if is_literal else _of_row(likely, rest, outline[name])
            return PatternFault("matches nothing", row.likely if row else likely + slash + rest)
    return None


def _names(place: str, name: str, *, is_literal: bool) -> bool:
    """Whether the pattern's place is this table or key, or lies in it."""
    if is_literal:
        return IgnoredPlaces(((True, keys_of(place)[:1]),)).covers(keys_of(name))
    pattern = PlacePattern(place.removeprefix("/").partition("/")[0], dots_nest=True, ignore_case=True)
    return pattern.covers(name) or pattern.lies_in(name)


def _likely_name(written: str, name: str) -> str | None:
    if not (start := GLOB.split(bare := written.removeprefix("public."))[0]):
        return bare if bare != written and "." not in name else None
    if start == bare:
        is_without_schema = name.rpartition(".")[2] == bare
        return name if is_without_schema or is_slip(bare, name) else f"{bare}.*" * name.startswith(f"{bare}.") or None
    if name.startswith(start):
        return bare if bare != written else None
    # Of a glob such as `sesion:*`, the part before it is held against the start of the name.
    starts = (name[: len(start) + more] for more in (0, 1, -1))
    return next((one + bare[len(start) :] for one in starts if one[-1:] == start[-1] and is_slip(start, one)), None)


def _of_row(table: str, row: str, key: Sequence[str]) -> PatternFault | None:
    if not row or row.startswith((".", "@")) or "*" in row or row.count(",") + 1 >= len(key):
        return None
    values = re.split("[,/]", row, maxsplit=len(key) - 1)
    likely = ",".join(values + ["*"] * (len(values) < len(key)))
    return PatternFault(f"names no row, since a row of {table} is named by {','.join(key)}", f"{table}/{likely}")
