"""Builds the tables and objects of an image in a database."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Callable, Iterable, Mapping

import psycopg

from evoundo.model.content import Content
from evoundo.resources.postgres import image
from evoundo.resources.postgres.client import counters
from evoundo.resources.postgres.client.catalog import Key, list_tables
from evoundo.resources.postgres.client.connection import Session, is_outage, reason_of, value_of
from evoundo.resources.postgres.image import PostgresColumn, PostgresObject, quote

# The kinds of object, in the order in which they are made. Those that are dropped go in reverse.
BEFORE_ROWS = ("schema", "extension", "enum", "domain", "type", "function", "sequence", "table", "partition")
AFTER_ROWS = (
    *("identity", "sequence owner", "key", "check", "view", "materialized view", "index", "foreign key"),
    *("trigger", "rule", "policy", "setting", "comment", "grant", "owner", "default privileges"),
)
_ROLE = r'("(?:[^"]|"")*"|\w+)'
_MOST_ARGUMENTS, _BLOCK, _MOST_ROWS = 100, 1 << 16, 256


def in_order(objects: Iterable[PostgresObject], kinds: tuple[str, ...]) -> list[PostgresObject]:
    return sorted((made for made in objects if made.kind in kinds), key=lambda made: kinds.index(made.kind))


def column_sql(column: PostgresColumn) -> str:
    clauses = {"COLLATE": column.collation, "DEFAULT": column.default, "GENERATED ALWAYS AS": column.generated}
    parts = [column.sql_name, column.type, *(f"{word} {text}" for word, text in clauses.items() if text)]
    return " ".join(parts) + " NOT NULL" * column.required


def table_objects(
    tables: Mapping[str, Iterable[PostgresColumn]], objects: Mapping[Key, PostgresObject]
) -> list[PostgresObject]:
    tails = {made.relation: made.sql for made in objects.values() if made.kind == "partitioning"}
    heads = {name: f"{image.sql_name(name)} ({', '.join(map(column_sql, tables[name]))})" for name in tables}
    return [PostgresObject("table", name, name, f"CREATE TABLE {heads[name]} {tails.get(name, '')}") for name in tables]


def run_all(session: Session, objects: Iterable[PostgresObject]) -> dict[PostgresObject, psycopg.Error]:
    """Runs the statement of each, and gives those that fail. One may need another, so they are tried in rounds."""
    waiting = list(objects)
    while True:
        failed = {}
        for made in waiting:
            try:
                with session.transaction():
                    session.execute(made.sql)
            except psycopg.Error as error:
                if is_outage(error):
                    raise
                failed[made] = error
        if len(failed) in (0, len(waiting)):
            return failed
        waiting = list(failed)


def roles_in(content: Content) -> list[str]:
    """Those that own something, or that a grant or a policy names."""
    found = []
    for kind, _, _, sql in image.schema_of(content).objects.values():
        if kind in ("owner", "grant", "default privileges", "policy"):
            for listed in re.findall(
                rf" (?:TO|{'TO' if kind == 'policy' else 'FROM|ROLE'}) ((?:{_ROLE}(?:, )?)+)", sql
            ):
                found += [name for name in re.findall(_ROLE, listed[0]) if name != "PUBLIC"]
    return sorted({name[1:-1].replace('""', '"') if name[0] == '"' else name for name in found})


def load_image(
    session: Session, content: Content, as_owner: Callable[[PostgresObject], bool] = lambda made: False
) -> list[tuple[PostgresObject, str]]:
    """Into an empty database. Gives what cannot be made, and why. `as_owner` is true for what it has seen to itself."""

    def make(objects: list[PostgresObject]) -> dict[PostgresObject, psycopg.Error]:
        failed: dict[PostgresObject, psycopg.Error] = {}
        for kind in dict.fromkeys(made.kind for made in objects):
            own = [made for made in objects if made.kind == kind and (kind == "table" or not as_owner(made))]
            failed |= run_all(session, own)
        return run_all(session, failed)

    with image.opened(content) as db:
        schema = image.schema_in(db)
        objects = [made for made in schema.objects.values() if made[:2] != ("schema", "public")]
        failed = make(in_order([*objects, *table_objects(schema.tables, schema.objects)], BEFORE_ROWS))
        if error := next((error for made, error in failed.items() if made.kind in ("table", "partition")), None):
            raise error
        for name, columns in schema.tables.items():
            _copy_rows(session, db, name, [column for column in columns if not column.generated])
    failed |= make(in_order(objects, AFTER_ROWS[:1]))
    _set_counters(session, schema)
    failed |= make(in_order(objects, AFTER_ROWS[1:]))
    unmade = [(made, reason_of(error)) for made, error in run_all(session, failed).items()]
    return unmade + [(made, "it cannot be copied") for made in objects if made.kind == "other"]


def _copy_rows(session: Session, db: sqlite3.Connection, table: str, columns: list[PostgresColumn]) -> None:
    """SQLite spells each row as CSV, far faster than Python. Frozen rows are written once, and to no log."""
    target, cells = image.sql_name(table), [quote(column.name) for column in columns]
    groups = (cells[at : at + _MOST_ARGUMENTS] for at in range(0, len(cells), _MOST_ARGUMENTS))
    line = " || ',' || ".join(f"printf('{','.join(['%Q'] * len(group))}', {', '.join(group)})" for group in groups)
    is_plain = value_of(session, f"SELECT relkind = 'r' FROM pg_class WHERE oid = {image.literal(target)}::regclass")
    options = f"""FORMAT csv, QUOTE '''', NULL 'NULL', FREEZE {is_plain}"""
    with session.transaction():
        session.execute(f"TRUNCATE {target}")
        names = ", ".join(column.sql_name for column in columns)
        with session.cursor().copy(f"COPY {target} ({names}) FROM STDIN ({options})") as copy:
            rows = f"SELECT _rowid_ AS n, {line} AS line FROM {quote(table)} WHERE _rowid_ > ? ORDER BY _rowid_ LIMIT ?"
            query = f"SELECT max(n), CAST(group_concat(line, char(10)) || char(10) AS BLOB) FROM ({rows})"
            last, block = db.execute(query, [float("-inf"), count := 1]).fetchone()
            while block:
                copy.write(block)
                count = min(2 * count, _MOST_ROWS, count * _BLOCK // len(block) + 1)
                last, block = db.execute(query, [last, count]).fetchone()


def _set_counters(session: Session, schema: image.PostgresSchema) -> None:
    """Also past the ids that are there: the role may not read a counter, and a drifted state has rows of its own."""
    values, names = dict(schema.counters), {table.oid: name for name, table in list_tables(session, ()).items()}
    fed = counters.fed_columns(session)
    sequences = counters.read_sequences(session, {name for name, _, _ in fed})
    for name, oid, number in fed:
        column = schema.tables[names[oid]][number - 1] if oid in names else None
        if column and column.type in image.INTEGERS and (step := sequences[name].step) > 0:
            start, table = values.get(name, sequences[name].start), image.sql_name(names[oid])
            query = f"SELECT max({column.sql_name}) FROM {table}"
            if (highest := value_of(session, query)) is not None and highest >= start:
                reach = start + step * (counters.NEAR + value_of(session, f"SELECT count(*) FROM {table}"))
                highest = value_of(session, f"{query} WHERE {column.sql_name} < {reach}")
            if highest is not None and highest + step <= sequences[name].highest:
                values[name] = max(start, highest + step)
    counters.set_counters(session, values)
