"""Makes the image of a database from one snapshot, and reads again only the rows that were written since the last."""

from __future__ import annotations

import hashlib
import json
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import psycopg

from evoundo.model.content import Content
from evoundo.model.server import ServerImage
from evoundo.resources.postgres import image
from evoundo.resources.postgres.client.catalog import Key, LiveTable, PostgresCatalog, list_tables, read_catalog
from evoundo.resources.postgres.client.connection import Session, transaction, value_of
from evoundo.resources.postgres.client.counters import read_counters
from evoundo.resources.postgres.client.draft import ImageDraft
from evoundo.resources.postgres.image import COUNTERS, OBJECTS, PostgresColumn, PostgresObject, quote
from evoundo.resources.sqlite.errors import blame_machine

_SNAPSHOT = "REPEATABLE READ READ ONLY"
# Transaction ids mean something only on one server, and only until it is restored, which takes a restart.
# The snapshot of a standby does not list the open transactions, so it may stay the same when one of them ends.
_MOMENT = """
    SELECT concat_ws(' ', pg_postmaster_start_time(), pg_stat_get_bgwriter_stat_reset_time(), oid, current_user),
        pg_current_snapshot()::text || CASE WHEN pg_is_in_recovery() THEN clock_timestamp()::text ELSE '' END
    FROM pg_database WHERE datname = current_database()"""
# Whatever changes a table's rows without giving them a new transaction id changes its files or its columns.
# The text of an enum, a composite or a `regclass` can also change with another object.
_STORAGE = """
    SELECT t, concat_ws(' ', t,
        (SELECT array_agg(pg_relation_filenode(relid) ORDER BY relid) FROM (
            SELECT relid::oid FROM pg_partition_tree(t) UNION SELECT t) parts),
        array_agg((attnum, atttypid, attmissingval)::text ORDER BY attnum)),
        bool_or(y.typtype <> 'b' OR e.typtype <> 'b' OR y.typname ~ '^_?(reg|aclitem)')
    FROM unnest(%s::oid[]) t JOIN pg_attribute ON attrelid = t AND attnum > 0 JOIN pg_type y ON y.oid = atttypid
    LEFT JOIN pg_type e ON e.oid = y.typelem GROUP BY t"""
_NAMES = """
    SELECT md5(concat((SELECT array_agg((oid, enumlabel) ORDER BY oid) FROM pg_enum),
        (SELECT array_agg((attrelid, attnum, attisdropped) ORDER BY attrelid, attnum)
        FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE relkind = 'c')))"""
_MOST_TRANSACTIONS = 1 << 30  # a row keeps only 32 bits of its transaction's id


class ReadStamp(NamedTuple):
    server: str
    snapshot: str
    counters: dict[str, int]
    sequences: list[str]
    tables: dict[str, str]  # a digest of how each is stored

    @property
    def horizon(self) -> int:
        """Every transaction before this one had ended. A savepoint has a later id than its transaction."""
        return int(self.snapshot.partition(":")[0])


class LoadedBaseline(NamedTuple):
    """How a private copy showed an image just after loading it. It may lack an object, or spell one otherwise."""

    image: ServerImage
    catalog: PostgresCatalog
    counters: dict[str, int]


def _parsed(stamp: str) -> ReadStamp | None:
    try:
        return ReadStamp(*json.loads(stamp)[f"postgres {image.VERSION}"])
    except (ValueError, TypeError, KeyError):
        return None


def _text(stamp: ReadStamp) -> str:
    return json.dumps({f"postgres {image.VERSION}": stamp})


def _digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=10).hexdigest()


def _moment(session: Session, only: Collection[str]) -> tuple[str, str]:
    server, snapshot = session.execute(_MOMENT).fetchall()[0]
    return _digest(server, sorted(only)), snapshot


def is_as_at(session: Session, only: Collection[str], stamp: str) -> bool:
    """No transaction that wrote has ended on the whole server, and no counter has moved."""
    if not (seen := _parsed(stamp)):
        return False
    with transaction(session, _SNAPSHOT):
        is_quiet = _moment(session, only) == (seen.server, seen.snapshot)
        return is_quiet and read_counters(session, seen.sequences) == seen.counters


@contextmanager
def _snapshot(
    session: Session, only: Collection[str], user: str | None, known: dict[Key, PostgresObject] | None
) -> Iterator[tuple[PostgresCatalog, ReadStamp]]:
    """The tables are locked first: one that is truncated or rewritten after a snapshot looks empty in it."""
    for is_last in (False, False, False, True):
        with transaction(session, _SNAPSHOT):
            listed = list_tables(session, only)
        with transaction(session, _SNAPSHOT):
            try:
                if listed:
                    session.execute(f"LOCK {', '.join(table.source for table in listed.values())} IN ACCESS SHARE MODE")
                if list_tables(session, only) != listed:
                    raise psycopg.errors.UndefinedTable("its tables keep changing")
                catalog = read_catalog(session, only, user, objects=known)
                stamp = _stamp(session, only, catalog)
            except (psycopg.errors.UndefinedTable, psycopg.errors.InvalidSchemaName, psycopg.errors.InternalError_):
                if is_last:
                    raise
                continue
            yield catalog, stamp
            return


def _stamp(session: Session, only: Collection[str], catalog: PostgresCatalog) -> ReadStamp:
    names = {table.oid: name for name, table in catalog.tables.items()}
    rest = _digest(value_of(session, _NAMES), catalog.objects, catalog.statements)
    tables = {
        names[oid]: _digest(storage, catalog.statements[names[oid]], rest if depends_on_names else "")
        for oid, storage, depends_on_names in session.execute(_STORAGE, [list(names)])
    }
    sequences = [name for kind, name in catalog.objects if kind in ("sequence", "identity")]
    return ReadStamp(*_moment(session, only), read_counters(session, set(sequences)), sequences, tables)


def baseline_of(
    session: Session, loaded: Content, *, user: str | None = None, known: dict[Key, PostgresObject] | None = None
) -> LoadedBaseline:
    with _snapshot(session, (), user, known) as (catalog, stamp):
        return LoadedBaseline(ServerImage(loaded, _text(stamp)), catalog, stamp.counters)


def read_image(
    session: Session,
    only: Collection[str],
    last: ServerImage | None,
    *,
    user: str | None = None,
    baseline: LoadedBaseline | None = None,
    known: dict[Key, PostgresObject] | None = None,
) -> ServerImage:
    with _snapshot(session, only, user, known) as (catalog, stamp), closing(ImageDraft(last and last.content)) as draft:
        seen = last and _parsed(last.stamp)
        if seen and not (seen.server == stamp.server and 0 <= stamp.horizon - seen.horizon < _MOST_TRANSACTIONS):
            seen = None
        try:
            objects, counters = _as_loaded(catalog, stamp, baseline) if baseline else (catalog.objects, stamp.counters)
            draft.fill(OBJECTS, set(objects.values()))
            draft.fill(COUNTERS, set(counters.items()))
            for name in draft.statements.keys() - catalog.tables.keys() - image.OWN_TABLES.keys():
                draft.writable().execute(f"DROP TABLE image.{quote(name)}")
            for name, table in catalog.tables.items():
                is_same = seen and seen.tables.get(name) == stamp.tables[name] and name in draft.statements
                sql = catalog.statements[name]
                if baseline and baseline.catalog.statements.get(name) == sql:
                    sql = draft.statements.get(name, sql)
                if not (
                    seen and is_same and draft.statements[name] == sql and _catch_up(session, draft, name, table, seen)
                ):
                    draft.replace(name, sql, _rows(session, table.source, _stored(table)))
            return ServerImage(draft.finish(), _text(stamp))
        except sqlite3.Error as error:
            blame_machine(error)
            raise


def _as_loaded(
    catalog: PostgresCatalog, stamp: ReadStamp, baseline: LoadedBaseline
) -> tuple[dict[Key, PostgresObject], dict[str, int]]:
    """Those of the image, with what has changed since it was loaded."""

    def rebased(own: dict[Any, Any], was: dict[Any, Any], now: dict[Any, Any]) -> dict[Any, Any]:
        kept = {key: value for key, value in own.items() if was.get(key) == now.get(key)}
        return kept | {key: value for key, value in now.items() if was.get(key) != value}

    loaded = image.schema_of(baseline.image.content)
    objects = rebased(loaded.objects, baseline.catalog.objects, catalog.objects)
    # What goes with a table goes when that does, though the copy never had it.
    objects = {key: made for key, made in objects.items() if not made.relation or made.relation in catalog.tables}
    return objects, rebased(loaded.counters, baseline.counters, stamp.counters)


def _stored(table: LiveTable) -> list[PostgresColumn]:
    return [column for column in table.columns.values() if not column.generated]


def _rows(session: Session, source: str, columns: list[PostgresColumn]) -> Iterator[tuple[Any, ...]]:
    query = f"COPY (SELECT {', '.join(column.sql_name for column in columns)} FROM {source}) TO STDOUT"
    with session.cursor().copy(query) as copy:
        yield from copy.rows()


def _catch_up(session: Session, draft: ImageDraft, name: str, table: LiveTable, seen: ReadStamp) -> bool:
    """False if it must be read whole. A row that was written since has a later id, and a count shows deletions."""
    is_fresh = f"age(xmin) <= age('{seen.horizon % (1 << 32)}'::xid)"
    query = f"SELECT ARRAY[count(*), count(*) FILTER (WHERE {is_fresh})] FROM {table.source}"
    (count, fresh), own, columns = value_of(session, query), f"image.{quote(name)}", _stored(table)
    if not fresh and count == draft.count(name):
        return True
    key = [
        row[0]
        for row in draft.db.execute("SELECT name FROM pragma_table_info(?, 'image') WHERE pk ORDER BY pk", [name])
    ]
    rows, listed = _rows(session, f"{table.source} WHERE {is_fresh}", columns), _names(columns)
    if not key:
        if draft.count(name) != count - fresh:
            return False
        draft.append(name, rows)
        return True
    with draft.scratch(name, listed, rows) as written:
        same = " AND ".join(f"a.{quote(column.name)} IS b.{quote(column.name)}" for column in columns)
        draft.db.execute(f"DELETE FROM {written} AS a WHERE EXISTS (SELECT 1 FROM {own} b WHERE {same})")
        if draft.db.execute(f"SELECT 1 FROM {written}").fetchone():
            draft.writable().execute(f"INSERT OR REPLACE INTO {own} ({listed}) SELECT * FROM {written}")
    if draft.count(name) > count:
        columns = [column for column in columns if column.name in key]
        listed = _names(columns)
        with draft.scratch(name, listed, _rows(session, table.source, columns)) as kept:
            gone = f"SELECT {listed} FROM {own} EXCEPT SELECT * FROM {kept}"
            draft.writable().execute(f"DELETE FROM {own} WHERE ({listed}) IN ({gone})")
    return bool(draft.count(name) == count)


def _names(columns: list[PostgresColumn]) -> str:
    return ", ".join(quote(column.name) for column in columns)
