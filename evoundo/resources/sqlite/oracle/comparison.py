"""Compares databases: the same schema and rows, without shadow tables, `sqlite_*` tables and implicit rowids."""

from __future__ import annotations

import marshal
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from hashlib import blake2b
from itertools import islice, zip_longest
from typing import NamedTuple

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.mismatch import Mismatch
from evoundo.model.resource import Holdings
from evoundo.resources.sqlite.oracle.tables import (
    StoredTable,
    Values,
    connect,
    is_sound,
    lexemes,
    opened,
    place,
    rows,
    schema,
    tables,
)
from evoundo.resources.sqlite.oracle.unlike_rows import unlike_rows

# Rows are summed into buckets by their hash, so that a table of any size takes little memory.
_BUCKETS = 1 << 17
_REPORTED = 200  # differing buckets of one table
_Found = tuple[str, str | None, str | None]


class ImageReader(NamedTuple):
    """Another database that keeps its image in a SQLite file has one of its own."""

    tables: Callable[[sqlite3.Connection], dict[str, StoredTable]]
    in_schema: Callable[[sqlite3.Connection, sqlite3.Connection], Iterator[_Found]]


def _in_schema(expected: sqlite3.Connection, actual: sqlite3.Connection) -> Iterator[_Found]:
    for type in ("table", "index", "view", "trigger"):
        one, other = (
            {name: table.sql for name, table in tables(db).items()} if type == "table" else schema(db, type)
            for db in (expected, actual)
        )
        for name in one | other:
            if _meaning(one.get(name, "")) != _meaning(other.get(name, "")):
                yield f"{type}:".removeprefix("table:") + place(name), one.get(name), other.get(name)
    for name in ("user_version", "application_id"):
        wanted, found = (str(db.execute(f"PRAGMA {name}").fetchone()[0]) for db in (expected, actual))
        if wanted != found:
            yield f"pragma:{name}", wanted, found


_SQLITE = ImageReader(tables, _in_schema)


def mismatches(
    path: str, expected: Content, actual: Content, *, exact: bool = False, reader: ImageReader = _SQLITE
) -> Iterator[Mismatch]:
    """Row for row is as exact as a database gets."""
    try:
        with opened(expected) as one, opened(actual) as other:
            found = [*reader.in_schema(one, other), *_in_rows(one, other, reader, unlike_rows(expected, actual))]
            indexes = [t for t in tables(other).values() if t.module in ("fts3", "fts4", "fts5")]
        found += _in_indexes(indexes, expected, actual)
    except (sqlite3.DatabaseError, UnicodeError) as error:
        found = [] if expected == actual else [("", "a database", f"other bytes, and one cannot be read: {error}")]
    return (Mismatch(address.join(path, inner), wanted, got) for inner, wanted, got in found)


def holdings(path: str, content: Content, earlier: Holdings | None = None, reader: ImageReader = _SQLITE) -> Holdings:
    """For each table, how many of its rows fall in each bucket: a row that it gains raises one of the counts."""
    try:
        with opened(content) as db:
            return {
                address.join(path, place(name)): Counter(_hash(row) % _BUCKETS for row in rows(db, table))
                for name, table in reader.tables(db).items()
            }
    except (sqlite3.DatabaseError, UnicodeError):
        return {address.join(path): Counter([content.id])}


def writes(path: str, earlier: Content | None, content: Content, reader: ImageReader = _SQLITE) -> Iterator[Mismatch]:
    try:
        with opened(earlier) if earlier else closing(connect()) as one, opened(content) as other:
            unlike, old = unlike_rows(earlier, content) if earlier else {}, reader.tables(one)
            found = [*reader.in_schema(one, other), *_in_rows(one, other, reader, unlike, most=None)]
            for name, table in reader.tables(other).items():
                if name not in old or len(old[name].columns) != len(table.columns):
                    new = _by_key(table, Counter((repr(row), row) for row in rows(other, table)))
                    found += ((place(name, key), None, text) for key, texts in new.items() for text in texts)
    except (sqlite3.DatabaseError, UnicodeError):
        found = [("", None, f"the bytes {content.id}")]
    return (Mismatch(address.join(path, inner), old, new) for inner, old, new in found)


def _meaning(sql: str) -> list[str]:
    """Keywords and names have no case. Strings do, though a table's own name may be written as one."""
    parts = [part if part[0] == "'" else part.lower() for part in lexemes(sql)]
    return [part.strip("'").lower() for part in parts[:3]] + parts[3:]


def _exact(value: Values | list[Values]) -> bytes:
    """Tells 1, 1.0, '1' and b'1' apart. Version 2 writes equal values alike, however they are shared."""
    return marshal.dumps(value, 2)


def _hash(row: Values) -> int:
    return int.from_bytes(blake2b(_exact(row), digest_size=12).digest())


def in_step(one: Iterator[Values], other: Iterator[Values]) -> bool:
    """Whether the same rows come in the same order. They mostly do, and this is far quicker than hashing them."""
    while True:
        first, second = list(islice(one, 64)), list(islice(other, 64))
        if not first or _exact(first) != _exact(second):
            return not (first or second)


def _sums(db: sqlite3.Connection, table: StoredTable, where: str) -> Counter[int]:
    sums: Counter[int] = Counter()
    for number in map(_hash, rows(db, table, where)):
        sums[number % _BUCKETS] += number
    return sums


def _in_rows(
    expected: sqlite3.Connection,
    actual: sqlite3.Connection,
    reader: ImageReader,
    unlike: dict[str, str],
    most: int | None = _REPORTED,
) -> Iterator[_Found]:
    theirs = reader.tables(actual)
    for name, table in reader.tables(expected).items():
        if (other := theirs.get(name)) is None or len(other.columns) != len(table.columns):
            continue
        other = replace(other, columns=table.columns) if {*other.columns} == {*table.columns} else other
        where = unlike.get(name, "1")
        sides = (expected, table, where), (actual, other, where)
        if in_step(*(rows(*side) for side in sides)):
            continue
        first, second = (_sums(*side) for side in sides)
        differing = set(islice((n for n in first.keys() | second.keys() if first[n] != second[n]), most))
        if not differing:
            continue
        wanted, found = (
            Counter((repr(row), row) for row in rows(*side) if _hash(row) % _BUCKETS in differing) for side in sides
        )
        missing, surplus = _by_key(table, wanted - found), _by_key(table, found - wanted)
        for key in missing | surplus:
            for one, another in zip_longest(missing.get(key, ()), surplus.get(key, ())):
                yield place(name, key), one, another


def _by_key(table: StoredTable, counted: Counter[tuple[str, Values]]) -> dict[Values, list[str]]:
    shown: dict[Values, list[str]] = {}
    for _, row in counted:
        cells = dict(zip(table.columns or ("term", "row", "column", "offset"), row, strict=False))
        text = ", ".join(f"{column} = {_literal(value)}" for column, value in cells.items())
        shown.setdefault(tuple(cells[column] for column in table.key), []).append(text)
    return shown


def _literal(value: object) -> str:
    return "NULL" if value is None else f"x'{value.hex()}'" if isinstance(value, bytes) else repr(value)


def _in_indexes(indexes: list[StoredTable], expected: Content, actual: Content) -> Iterator[_Found]:
    """An index that fails its check counts only where the expected one passes."""
    if not indexes:
        return
    with opened(actual, writable=True) as db:
        unsound = [index for index in indexes if not is_sound(db, index)]
    for index in unsound:
        with opened(expected, writable=True) as db:
            if is_sound(db, index):
                yield place(index.name), "a full-text index that passes its integrity check", "one that fails it"
