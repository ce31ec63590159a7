"""Reads what a database holds apart from its rows."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from evoundo.resources.postgres import image
from evoundo.resources.postgres.client.connection import Session
from evoundo.resources.postgres.image import PostgresColumn, PostgresObject, literal, quote

Key = tuple[str, str]  # the kind and the name of an object

_TABLES = """
    SELECT c.oid, nspname, relname, relkind = 'p' FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^pg_' AND nspname <> 'information_schema'
    AND c.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')
    ORDER BY nspname, relname"""
_COLUMNS = """
    SELECT attrelid, attnum, attname, format_type(atttypid, atttypmod),
        attnotnull AND (attrelid, ARRAY[attnum]) NOT IN (
            SELECT conrelid, conkey FROM pg_constraint WHERE contype = 'n' AND NOT convalidated), attgenerated,
        coalesce(nullif(attcollation, typcollation)::regcollation::text, ''), coalesce(pg_get_expr(adbin, adrelid), '')
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = ANY (%s::oid[]) AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum"""
_KEYS = """
    SELECT indrelid, indisprimary, (indkey::int2[])[:indnkeyatts - 1], 0::oid, NULL::int2[] FROM pg_index
    WHERE indisunique AND indisvalid AND indpred IS NULL AND NOT indisexclusion
    UNION SELECT conrelid, false, conkey, confrelid, confkey FROM pg_constraint
    WHERE contype = 'f' AND conparentid = 0"""
_USED_SEQUENCES = """
    SELECT refobjid FROM pg_depend JOIN pg_attrdef d ON (classid, objid) = (d.tableoid, d.oid)
    WHERE refclassid = 'pg_class'::regclass AND adrelid = ANY (%s::oid[])"""
_QUOTED = r"'(?:[^']|'')*'"
_CONSTANT = re.compile(rf"({_QUOTED})::[\w .\"]+(?:\([\d,]+\))?(?:\[\])?|(\d+(?:\.\d+)?|true|false)")
_ITEM = rf"{_QUOTED}::character varying"
_LIST = re.compile(rf"\(ARRAY\[({_ITEM}(?:, {_ITEM})*)\]\)::text\[\]|{_QUOTED}|\"[^\"]*\"")


class LiveTable(NamedTuple):
    oid: int
    source: str  # to select its own rows from, without those of tables that inherit from it
    columns: dict[int, PostgresColumn]  # by their numbers


class LiveObject(NamedTuple):
    drop: str | None
    address: tuple[int | None, int | None]  # as in pg_depend
    is_covered: bool  # a type or function outside `only` is read all the same, since a table may need it


@dataclass
class PostgresCatalog:
    tables: dict[str, LiveTable] = field(default_factory=dict)
    statements: dict[str, str] = field(default_factory=dict)  # that make the tables of the image
    objects: dict[Key, PostgresObject] = field(default_factory=dict)
    live: dict[Key, LiveObject] = field(default_factory=dict)

    def columns(self, table: str) -> dict[str, PostgresColumn]:
        return {column.name: column for column in self.tables[table].columns.values()}


def list_tables(session: Session, only: Collection[str]) -> dict[str, LiveTable]:
    """Without their columns."""
    found = [row for row in session.execute(_TABLES) if image.is_covered(row[1], row[2], only)]
    names = image.table_names((schema, name) for _, schema, name, _ in found)
    return {
        name: LiveTable(oid, ("" if is_partitioned else "ONLY ") + image.sql_name(name), {})
        for name, (oid, _, _, is_partitioned) in zip(names, found, strict=True)
    }


def read_catalog(
    session: Session,
    only: Collection[str],
    user: str | None = None,
    also: Collection[Key] = (),
    objects: dict[Key, PostgresObject] | None = None,
) -> PostgresCatalog:
    """What belongs to `user`, or else to the role of the session, has no row for its owner. `only` spares `also`.

    A caller that knows the `objects` saves the slowest query, and gets nothing in `live`.
    """
    catalog = PostgresCatalog(list_tables(session, only))
    names = {table.oid: name for name, table in catalog.tables.items()}
    _read_columns(session, catalog, names)
    if objects is None:
        _read_objects(session, catalog, names, only, user, set(also))
    catalog.objects |= objects or {}
    for name, table in list(catalog.tables.items()):
        if all(column.generated for column in table.columns.values()):
            catalog.objects["other", f"table {name}"] = PostgresObject("other", f"table {name}", "", "-- no columns")
            del catalog.tables[name], names[table.oid]
    keys = _read_keys(session, catalog, names)
    for name, table in catalog.tables.items():
        catalog.statements[name] = image.table_sql(name, table.columns.values(), sorted(keys[name]))
    return catalog


def _read_columns(session: Session, catalog: PostgresCatalog, names: dict[int, str]) -> None:
    found = defaultdict(list)
    for oid, *row in session.execute(_COLUMNS, [list(names)]):
        found[oid].append(row)
    for oid, rows in found.items():
        for name, row in zip(image.column_names(row[1] for row in rows), rows, strict=True):
            number, _, type, required, storage, collation, expression = row
            column, expression = PostgresColumn(name, type, collation, required=required), settled(expression)
            if storage:
                column = column._replace(generated=f"({expression}) {'STORED' if storage == 's' else 'VIRTUAL'}")
            else:
                column = column._replace(default=expression, constant=_constant(expression, type))
            catalog.tables[names[oid]].columns[number] = column


def _constant(expression: str, type: str) -> str | None:
    """The text of a default that is a plain value. It is not evaluated, since a cast can call any function."""
    if not (match := _CONSTANT.fullmatch(expression)):
        return None
    text = match[1][1:-1].replace("''", "'") if match[1] else match[2]
    if scale := re.fullmatch(r"numeric\(\d+,(\d+)\)", type):
        return f"{Decimal(text):.{scale[1]}f}"
    if width := re.fullmatch(r"character\((\d+)\)", type):
        return text.ljust(int(width[1]))
    if type in ("real", "double precision"):
        return repr(float(text)).removesuffix(".0") if text[-1].isdigit() else text
    return text[0] if type == "boolean" else text


def settled(sql: str) -> str:
    """Postgres prints `IN` over varchar in one way, and in another once it has parsed its own print."""

    def respelled(match: re.Match[str]) -> str:
        return f"ARRAY[{re.sub(_ITEM, lambda item: f'({item[0]})::text', match[1])}]" if match[1] else match[0]

    return _LIST.sub(respelled, sql)


def _read_objects(
    session: Session,
    catalog: PostgresCatalog,
    names: dict[int, str],
    only: Collection[str],
    user: str | None,
    also: set[Key],
) -> None:
    used = {oid for (oid,) in session.execute(_USED_SEQUENCES, [list(names)])} if only else set()
    query = Path(__file__).with_name("objects.sql").read_text().replace("$user", literal(user) if user else "NULL")
    for kind, name, sql, drop, table, oid, relation, schema, relation_name in session.execute(query):
        is_covered = image.is_covered(schema or "", relation_name or "", only) or bool({relation, oid} & used)
        if is_covered or (kind, name) in also or not (relation or kind == "other"):
            sql = sql if kind == "function" else settled(sql)
            catalog.objects[kind, name] = PostgresObject(kind, name, names.get(relation, ""), sql)
            catalog.live[kind, name] = LiveObject(drop, (table, oid), is_covered)


def _read_keys(session: Session, catalog: PostgresCatalog, names: dict[int, str]) -> dict[str, set[str]]:
    """As SQLite spells them. It can have none on an expression, or on a column whose values the image lacks."""

    def listed(oid: int, numbers: list[int]) -> str | None:
        columns = catalog.tables[names[oid]].columns if oid in names else {}
        is_plain = all(number in columns and not columns[number].generated for number in numbers)
        return ", ".join(quote(columns[number].name) for number in numbers) if is_plain else None

    keys = defaultdict(set)
    for oid, is_primary, numbers, parent, targets in session.execute(_KEYS):
        if not (own := listed(oid, numbers)):
            continue
        if not parent:
            keys[names[oid]].add(f"{'PRIMARY KEY' if is_primary else 'UNIQUE'} ({own})")
        elif theirs := listed(parent, targets):
            keys[names[oid]].add(f"FOREIGN KEY ({own}) REFERENCES {quote(names[parent])} ({theirs})")
    return keys
