"""What a database holds apart from its rows."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

from evoundo.resources.sqlite import vec0
from evoundo.resources.sqlite.merge import vectors
from evoundo.resources.sqlite.merge.images import connect
from evoundo.resources.sqlite.merge.sql import Value, quote, split_list, tokens, unquote, words

Kind = Literal[
    "ordinary",
    "virtual",  # read and written like a table: FTS with its own content, R*Tree, vec0
    "external",  # a full-text index of another table's rows
    "contentless",  # a full-text index whose rows are read back as their terms
    "opaque",  # has no rows of its own: whatever it holds is in its shadow tables
    "missing",  # its module is not in this SQLite
]
PRAGMAS = ("user_version", "application_id")
_FTS3 = ("content", "segments", "segdir", "docsize", "stat")
_RTREE = ("node", "rowid", "parent")
_SHADOWS = {
    "fts5": ("data", "idx", "content", "docsize", "config"),
    **dict.fromkeys(("fts3", "fts4"), _FTS3),
    **dict.fromkeys(("rtree", "rtree_i32", "geopoly"), _RTREE),
}
# With these the terms of a contentless index do not give a text that is indexed in the same way again.
_LOSSY = re.compile(r"porter|trigram|tokenchars|categories|detail|columnsize|unindexed|tokendata|locale")


@dataclass(frozen=True)
class Table:
    name: str
    sql: str
    kind: Kind = "ordinary"
    columns: tuple[str, ...] = ()  # those that are written: a generated column is not
    key: tuple[str, ...] = ()
    rowid: str | None = None  # the name of its implicit rowid
    definitions: dict[str, str] = field(default_factory=dict)  # of each column of an ordinary table
    options: dict[str, str] = field(default_factory=dict)  # of a virtual table
    owner: str | None = None  # the virtual table that makes and drops this shadow table
    is_separate: bool = False  # its owner is missing, so it is made, dropped and cut like any other
    vectors: dict[str, str] = field(default_factory=dict)  # of a vec0 table: the constructor of each vector column

    def default(self, column: str) -> Value:
        """What a row holds in a column that nobody wrote to. NULL where that is not a constant."""
        return _default(self.definitions.get(column, ""))


@dataclass(frozen=True)
class SchemaObject:
    """An index, a view or a trigger."""

    type: str
    name: str
    table: str
    sql: str


@dataclass(frozen=True)
class Schema:
    tables: Mapping[str, Table]
    dependents: dict[tuple[str, str], SchemaObject]  # by type and name, oldest first
    pragmas: dict[str, int]
    sequences: dict[str, int]  # the highest key that each AUTOINCREMENT table has given out


def sql_of(defined: Table | SchemaObject | None) -> str | None:
    return defined.sql if defined else None


def read_schema(
    db: sqlite3.Connection, side: str = "main", without: Container[tuple[str, str]] = (), closed: Container[str] = ()
) -> Schema:
    """`without` has the types and names of what to leave out. A table takes its indexes and triggers with it.

    The vec0 tables in `closed` are read as if the extension were missing.
    """
    found = db.execute(f"SELECT type, name, tbl_name, sql FROM {side}.sqlite_master WHERE sql NOT NULL")
    listed = [entry for entry in found if entry[:2] not in without and ("table", entry[2]) not in without]
    if not all(isinstance(text, str) for entry in listed for text in entry):
        raise sqlite3.DatabaseError("its schema is not valid UTF-8")
    statements = {name: sql for type, name, _, sql in listed if type == "table"}
    vec0.load_for(db, (entry[3] for entry in listed))
    missing = {
        name: reason
        for name, sql in statements.items()
        if vec0.is_table(sql) and ((reason := vec0.why_closed(db, side, name, sql)) or name in closed)
    }
    known = _tables_of(tuple(statements.items()), tuple(missing.items()))
    if not known:
        known.append(_read_tables(db, side, statements, missing))
    counted = "sqlite_sequence" in statements
    return Schema(
        known[0],
        {(entry[0], entry[1]): SchemaObject(*entry) for entry in listed if entry[0] != "table"},
        {name: db.execute(f"PRAGMA {side}.{name}").fetchone()[0] for name in PRAGMAS},
        dict(db.execute(f"SELECT name, seq FROM {side}.sqlite_sequence")) if counted else {},
    )


@lru_cache(maxsize=32)
def _tables_of(statements: object, missing: object) -> list[Mapping[str, Table]]:
    """Where the tables that these statements make are kept, since every drifted state asks for the same ones."""
    return []


def _read_tables(
    db: sqlite3.Connection, side: str, statements: Mapping[str, str], missing: Mapping[str, str]
) -> Mapping[str, Table]:
    own = {name: sql for name, sql in statements.items() if not name.lower().startswith("sqlite_")}
    virtual = {
        name: Table(name, sql, "missing", options={"error": missing[name]})
        if name in missing
        else _virtual(db, side, name, sql)
        for name, sql in own.items()
        if vec0.definition(sql).startswith("CREATE VIRTUAL")
    }
    shadows = {
        f"{name}_{suffix}": (table, suffix)
        for name, table in virtual.items()
        for suffix in _SHADOWS.get(_module(table.sql), ())
        if table.kind != "missing" and not (suffix == "content" and "content" in table.options)
    }
    for name in (name for name in virtual if vec0.is_table(own[name])):
        shadows |= dict.fromkeys(vec0.shadows(name, own[name], own), (virtual[name], ""))
    tables = dict(virtual)
    for name, sql in own.items():
        owner, suffix = shadows.get(name, (None, ""))
        if name not in virtual and (owner is None or owner.kind in ("opaque", "missing") or suffix == "config"):
            table = _ordinary(db, side, name, sql)
            tables[name] = replace(table, owner=owner.name, is_separate=owner.kind == "missing") if owner else table
    return tables


def shadows_of(table: Table) -> list[str]:
    """The names under which a virtual table may keep what it holds."""
    return [f"{table.name}_{suffix}" for suffix in _SHADOWS.get(_module(table.sql), ())]


def _ordinary(db: sqlite3.Connection, side: str, name: str, sql: str) -> Table:
    info = db.execute(f"PRAGMA {side}.table_xinfo({quote(name)})").fetchall()
    indexes = db.execute(f"PRAGMA {side}.index_list({quote(name)})").fetchall()
    columns = tuple(column[1] for column in info if not column[6])
    key = tuple(column[1] for column in sorted(info, key=lambda column: column[5]) if column[5])
    _, items, tail = split_list(sql)
    origins = {index[3]: index[1] for index in indexes}
    rowid = None
    if "rowid" not in words(tail) and (not key or "pk" in origins):
        taken = {column[1].lower() for column in info}
        if not (rowid := next((alias for alias in ("rowid", "_rowid_", "oid") if alias not in taken), None)):
            raise sqlite3.DatabaseError(f"table {name} hides its rowid behind columns named rowid, _rowid_ and oid")
    if not key and "u" in origins:
        unique = tuple(part[2] for part in db.execute(f"PRAGMA {side}.index_info({quote(origins['u'])})"))
        key = unique if set(unique) <= set(columns) else ()
    definitions = {column[1]: item for column, item in zip(info, items, strict=False)}
    return Table(name, sql, "ordinary", columns, key, rowid, definitions)


def _module(sql: str) -> str:
    return words(split_list(sql)[0])[-1]


def _virtual(db: sqlite3.Connection, side: str, name: str, sql: str) -> Table:
    try:
        info = db.execute(f"PRAGMA {side}.table_xinfo({quote(name)})").fetchall()
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_ERROR or "constructor failed" in str(error):
            raise
        return Table(name, sql, "missing", options={"error": str(error)})
    if vec0.is_table(own := vec0.definition(sql)):
        columns = tuple(column[1] for column in info if not column[6])
        return Table(name, own, "virtual", columns, columns[:1], vectors=vectors.constructors(own))
    module, items = _module(sql), split_list(sql)[1]
    settings = [parts for parts in map(tokens, items) if parts[1:2] == ("=",)]
    options = {parts[0].lower(): unquote(parts[2]) if parts[2:] and parts[2] else "" for parts in settings}
    columns = tuple(column[1] for column in info if not column[6] or column[1] == options.get("languageid"))
    if module.startswith("rtree"):
        return Table(name, sql, "virtual", columns, columns[:1])
    if options.get("content") and module in _SHADOWS:
        return Table(name, sql, "external", options=options)
    contentless = "content" in options
    if module not in _SHADOWS or (contentless and (module != "fts5" or _LOSSY.search(",".join(items).lower()))):
        return Table(name, sql, "opaque", options=options)
    return Table(
        name, sql, "contentless" if contentless else "virtual", ("rowid", *columns), ("rowid",), options=options
    )


@lru_cache(maxsize=256)
def _default(definition: str) -> Value:
    if "default" not in words(definition) or re.search(r"(?i)current_(time|date)|random|'now'", definition):
        return None
    db = connect()
    try:
        # Only the type and the default are wanted: a constraint may name other columns.
        db.execute("PRAGMA ignore_check_constraints = ON")
        parts = re.split(r"(?i)\bCHECK\s*\(", definition)
        db.execute(f"CREATE TABLE t ({parts[0] if 'default' in words(parts[0]) else definition})")
        db.execute("INSERT INTO t DEFAULT VALUES")
        value: Value = db.execute("SELECT * FROM t").fetchone()[0]
        return value
    except sqlite3.Error:
        return None
    finally:
        db.close()


def create_table(db: sqlite3.Connection, table: Table, *, in_excerpt: bool = False) -> None:
    """Makes it empty. A shadow table is there already, with the rows that its owner starts with."""
    if table.owner and not table.is_separate:
        db.execute(f"DELETE FROM {quote(table.name)}")
    elif table.kind == "missing":
        _rewrite(db, "INSERT INTO sqlite_master VALUES ('table', ?1, ?1, 0, ?2)", table.name, table.sql)
    elif table.vectors and in_excerpt:
        db.execute(vectors.stand_in(table.name, table.sql, table.columns))
    else:
        vec0.load_for(db, [table.sql])
        db.execute(table.sql)


def drop_table(db: sqlite3.Connection, table: Table) -> None:
    if table.kind == "missing":
        _rewrite(db, "DELETE FROM sqlite_master WHERE type = 'table' AND name = ?", table.name)
    elif table.is_separate or not table.owner:
        db.execute(f"DROP TABLE {quote(table.name)}")


def _rewrite(db: sqlite3.Connection, statement: str, *values: str) -> None:
    """Without its module, a virtual table can only be entered in the schema, or struck from it."""
    db.execute("PRAGMA writable_schema = ON")
    db.execute(statement, values)
    db.execute(f"PRAGMA schema_version = {db.execute('PRAGMA schema_version').fetchone()[0] + 1}")
    db.execute("PRAGMA writable_schema = RESET")


def raise_sequence(db: sqlite3.Connection, table: str, highest: int | None) -> None:
    """Never lowers it: AUTOINCREMENT promises that a key is not given out twice."""
    if highest is not None:
        mine = db.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = ?", [table]).fetchone()[0]
        db.execute("DELETE FROM sqlite_sequence WHERE name = ?", [table])
        db.execute("INSERT INTO sqlite_sequence VALUES (?, max(?, ?))", [table, highest, mine or 0])


def clone_schema(db: sqlite3.Connection, schema: Schema) -> None:
    for table in schema.tables.values():
        if table.is_separate or not table.owner:
            create_table(db, table, in_excerpt=True)
    vec0.load_for(db, (dependent.sql for dependent in schema.dependents.values()))
    for dependent in schema.dependents.values():
        db.execute(dependent.sql)
