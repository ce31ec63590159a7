"""What the merge does differently for a vec0 table."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Mapping

from evoundo.resources.sqlite import vec0
from evoundo.resources.sqlite.merge.sql import Value, identical_sql, names, quote, split_list, words

_SIDES = ("base", "target")
_CONSTRUCTORS = {"int8": "vec_int8", "i8": "vec_int8", "bit": "vec_bit"}


def constructors(sql: str) -> dict[str, str]:
    """For each vector column, in lower case, the function without which a blob would be taken for floats."""
    declared = (words(item.replace("[", " ( ")) for item in split_list(sql)[1] if "[" in item)
    return {name: _CONSTRUCTORS.get(type, "vec_f32") for name, type, *_ in declared}


def stand_in(name: str, sql: str, columns: tuple[str, ...]) -> str:
    mark = vec0.STAND_IN.format(sql.encode().hex())
    return f"CREATE TABLE {quote(name)} ({mark} {quote(columns[0])} PRIMARY KEY, {names(columns[1:])})"


def suspects(
    db: sqlite3.Connection, name: str, shadows: Iterable[str], rowids: Mapping[str, Iterable[Value]] | None
) -> list[Value]:
    """The keys of all rows that may differ between base and target, which is far quicker than to read each vector.

    `rowids` has, for each shadow table that was written to, all rows that may have been.
    """
    chunks, rows = set[int](), set[int]()
    for shadow in shadows:
        if (suffix := shadow.removeprefix(name)) != "_info" and (rowids is None or shadow in rowids):
            found = chunks if "chunks" in suffix else rows
            found.update(_differing(db, shadow, None if rowids is None else rowids[shadow]))
    condition = f"chunk_id IN ({_listed(chunks)}) OR rowid IN ({_listed(rows)})"
    queries = (f"SELECT ifnull(id, rowid) FROM {side}.{quote(name + '_rowids')} WHERE {condition}" for side in _SIDES)
    return [key for (key,) in db.execute(" UNION ".join(queries))]


def _differing(db: sqlite3.Connection, table: str, among: Iterable[Value] | None) -> set[int]:
    columns = [quote(column[1]) for column in db.execute(f"PRAGMA base.table_info({quote(table)})")]
    same = identical_sql(*([f"{alias}.{column}" for column in columns] for alias in "ab"))
    chosen = "1" if among is None else f"a._rowid_ IN ({_listed(among)})"
    one, other = (f"{side}.{quote(table)}" for side in _SIDES)
    twin = "SELECT 1 FROM {} b WHERE b._rowid_ = a._rowid_"
    edited = f"SELECT a._rowid_ FROM {one} a WHERE {chosen} AND NOT EXISTS ({twin.format(other)} AND {same})"
    added = f"SELECT a._rowid_ FROM {other} a WHERE {chosen} AND NOT EXISTS ({twin.format(one)})"
    return {rowid for (rowid,) in db.execute(f"{edited} UNION ALL {added}")}


def _listed(numbers: Iterable[Value]) -> str:
    return ", ".join(str(number) for number in numbers if isinstance(number, int))
