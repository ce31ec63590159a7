"""The image of a Postgres database: a SQLite file, whose `user_version` is the version of this format.

Each table is a table: `notes`, or `other.notes` outside the schema `public`. A partitioned table holds the rows of all
its partitions. What SQLite would fold or refuse in a name is written as `~` and two hex digits.

    CREATE TABLE "notes" ("id" INTEGER CONSTRAINT 'bigint' NOT NULL,
        "done" TEXT CONSTRAINT 'boolean' CONSTRAINT 'DEFAULT false' DEFAULT 'f', PRIMARY KEY ("id"))

Integers are integers, and every other value is the text that Postgres prints under `SETTINGS`. A column's Postgres type
and clauses are the names of empty constraints, so they go wherever its definition goes. A generated column has no
values. Keys, NOT NULL and constant defaults are repeated in SQLite's terms, for the merge. The order of columns is the
server's, but no edit can keep it: Postgres adds a column last.

`pg_objects` has a row for everything else, keys included. `pg_counters` has the next value of each sequence. A counter
that moves is no change, and an edit never winds one back.
"""

from __future__ import annotations

import re
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from evoundo.model.content import Content
from evoundo.model.errors import MachineError
from evoundo.resources.spool import IN_MEMORY, Spool

VERSION = 1
OBJECTS, COUNTERS = "pg_objects", "pg_counters"
OWN_TABLES = {
    OBJECTS: f"CREATE TABLE {OBJECTS} (kind TEXT, name TEXT, relation TEXT, sql TEXT, PRIMARY KEY (kind, name))",
    COUNTERS: f"CREATE TABLE {COUNTERS} (name TEXT PRIMARY KEY, next INTEGER)",
}
SETTINGS = {
    "search_path": "pg_catalog, pg_temp",
    "client_encoding": "UTF8",
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "TimeZone": "UTC",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "lc_monetary": "C",
    "xmloption": "content",
    "array_nulls": "on",
    "standard_conforming_strings": "on",
    "quote_all_identifiers": "off",
}
INTEGERS = ("smallint", "integer", "bigint")

_NAME, _TEXT = r'"(?:[^"]|"")*"', r"'(?:[^']|'')*'"
_COLUMN = re.compile(
    rf"({_NAME}) (?:INTEGER|TEXT)((?: CONSTRAINT {_TEXT})+)( NOT NULL)?(?: DEFAULT ({_TEXT}))?|{_NAME}|{_TEXT}"
)


class PostgresColumn(NamedTuple):
    name: str  # in the image
    type: str  # as Postgres spells it, with its schema unless it is built in
    collation: str = ""
    default: str = ""  # an expression
    generated: str = ""  # `(expression) STORED`
    required: bool = False
    constant: str | None = None  # the value of the default, if it is always the same

    @property
    def sql_name(self) -> str:
        return quote(unescaped(self.name))

    @property
    def definition(self) -> str:
        """In the image."""
        clauses = {"COLLATE": self.collation, "DEFAULT": self.default, "AS": self.generated}
        notes = [self.type, *(f"{word} {text}" for word, text in clauses.items() if text)]
        sql = f"{quote(self.name)} {'INTEGER' if self.type in INTEGERS else 'TEXT'}"
        sql += "".join(f" CONSTRAINT {literal(note)}" for note in notes)
        if self.generated:
            return sql + " CONSTRAINT 'REQUIRED yes'" * self.required + " AS (NULL)"
        sql += " NOT NULL" * self.required
        return sql if self.constant is None else f"{sql} DEFAULT {literal(self.constant)}"


class PostgresObject(NamedTuple):
    """A row of `pg_objects`. `client/objects.sql` has the kinds. One of the kind `other` is noticed, but never made."""

    kind: str
    name: str
    relation: str  # the name in the image of the table that it goes with, or ""
    sql: str  # makes it


@dataclass
class PostgresSchema:
    """All but the rows. That of an excerpt has every table, but only the objects and counters that changed."""

    tables: dict[str, list[PostgresColumn]]
    objects: dict[tuple[str, str], PostgresObject]  # by kind and name
    counters: dict[str, int]  # by the name of the sequence in SQL


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _escaped(text: str, pattern: str) -> str:
    return re.sub(pattern, lambda match: f"~{ord(match[0]):02X}", text)


def unescaped(name: str) -> str:
    return re.sub("~([0-9A-F]{2})", lambda match: chr(int(match[1], 16)), name)


def _distinct(names: list[str], reserved: str) -> list[str]:
    """SQLite takes names that differ only in case for one."""
    uses = Counter(name.lower() for name in names)
    names = [_escaped(name, "(?<!~)(?<!~.)[A-Z]") if uses[name.lower()] > 1 else name for name in names]
    return [_escaped(name, f"(?i)^(?={reserved}).") for name in names]


def table_names(tables: Iterable[tuple[str, str]]) -> list[str]:
    """The names in the image of all the tables of a database, each given with its schema first."""
    parts = (table[1:] if table[0] == "public" else table for table in tables)
    names = [".".join(_escaped(part, "[~.]") for part in table) for table in parts]
    return _distinct(names, f"sqlite_|evoundo_scratch_|{OBJECTS}$|{COUNTERS}$")


def column_names(columns: Iterable[str]) -> list[str]:
    return _distinct([_escaped(name, "~") for name in columns], "_rowid_$")


def split_name(table: str) -> tuple[str, str]:
    """The schema and the name that a table of the image has in Postgres."""
    schema, _, name = table.rpartition(".")
    return unescaped(schema or "public"), unescaped(name)


def sql_name(table: str) -> str:
    return ".".join(map(quote, split_name(table)))


def is_covered(schema: str, table: str, only: Collection[str]) -> bool:
    """`only` has schemas, tables with their schema, and tables of `public`."""
    return not only or schema in only or f"{schema}.{table}" in only or (schema == "public" and table in only)


def table_sql(name: str, columns: Iterable[PostgresColumn], keys: Iterable[str] = ()) -> str:
    return f"CREATE TABLE {quote(name)} ({', '.join([*(column.definition for column in columns), *keys])})"


def columns_in(sql: str) -> list[PostgresColumn]:
    """Those of a table of the image, from the statement that makes it."""
    columns = []
    for name, notes, required, constant in _COLUMN.findall(sql):
        if name:
            type, *rest = map(_unquoted, re.findall(_TEXT, notes))
            clauses = dict(note.split(" ", 1) for note in rest)
            collation, default, generated = (clauses.get(word, "") for word in ("COLLATE", "DEFAULT", "AS"))
            value, is_required = _unquoted(constant) if constant else None, bool(required) or "REQUIRED" in clauses
            columns.append(PostgresColumn(_unquoted(name), type, collation, default, generated, is_required, value))
    return columns


def _unquoted(token: str) -> str:
    return token[1:-1].replace(token[0] * 2, token[0])


@contextmanager
def opened(image: Content) -> Iterator[sqlite3.Connection]:
    """For reading."""
    spool = None if image.path or image.size <= IN_MEMORY else Spool.of(image)
    path = spool.path if spool else image.path
    with closing(sqlite3.connect(f"{Path(path).absolute().as_uri()}?immutable=1" if path else "", uri=True)) as db:
        if not path and image.size:
            db.deserialize(image.read())
        yield db


def schema_in(db: sqlite3.Connection, side: str = "main") -> PostgresSchema:
    if (version := db.execute(f"PRAGMA {side}.user_version").fetchone()[0]) > VERSION:
        raise MachineError(f"The store has an image of Postgres in format {version}.", "Upgrade EvoUndo.")
    tables = dict(db.execute(f"SELECT name, sql FROM {side}.sqlite_master WHERE type = 'table'"))
    objects = db.execute(f"SELECT * FROM {side}.{OBJECTS}") if OBJECTS in tables else ()
    return PostgresSchema(
        {name: columns_in(sql) for name, sql in tables.items() if name not in OWN_TABLES},
        {row[:2]: PostgresObject(*row) for row in objects},
        dict(db.execute(f"SELECT * FROM {side}.{COUNTERS}")) if COUNTERS in tables else {},
    )


def schema_of(image: Content) -> PostgresSchema:
    with opened(image) as db:
        return schema_in(db)
