"""Reads a SQLite image for the right side of a law."""

from __future__ import annotations

import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evoundo.model.content import Content
from evoundo.resources.sqlite import vec0

IN_MEMORY = 16 << 20
Values = tuple[Any, ...]

_LEXEME = re.compile(r"""--.*|/\*[\s\S]*?\*/|('(?:''|[^'])*')|"((?:""|[^"])*)"|`([^`]*)`|\[([^\]]*)]|(\w+|\S)""")
_SHADOW = re.compile(r"(.*)_(data|idx|content|docsize|config|segments|segdir|stat|node|rowid|parent)", re.S)


@dataclass(frozen=True)
class StoredTable:
    name: str
    sql: str
    columns: tuple[str, ...]  # none where the rows cannot be selected
    key: tuple[str, ...]
    module: str  # of a virtual table
    content: str | None  # of a full-text index that keeps no text itself: the table that does, or ""
    error: str = ""  # why it cannot be opened


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def lexemes(sql: str) -> list[str]:
    """Without layout, comments and the quotes around names."""
    return [text.replace('""', '"') for found in _LEXEME.findall(sql) if (text := "".join(found))]


@contextmanager
def opened(content: Content, *, writable: bool = False, other: Content | None = None) -> Iterator[sqlite3.Connection]:
    """Never the image itself for writing. A second image may be attached, as the schema `other`."""
    with ExitStack() as stack:
        db = stack.enter_context(closing(connect(_location(stack, content, writable))))
        _fill(db, "main", content)
        if other:
            db.execute("ATTACH ? AS other", [_location(stack, other, writable)])
            _fill(db, "other", other)
        yield db


def connect(target: str = ":memory:") -> sqlite3.Connection:
    """Text that is not UTF-8 is read with surrogate escapes."""
    db = sqlite3.connect(target, uri=True, isolation_level=None)
    db.text_factory = lambda data: data.decode(errors="surrogateescape")
    return db


def _location(stack: ExitStack, content: Content, writable: bool) -> str:
    if content.size <= IN_MEMORY:
        return ":memory:"
    if content.path and not writable:
        return f"{Path(content.path).absolute().as_uri()}?immutable=1"
    target = f"{stack.enter_context(tempfile.TemporaryDirectory(prefix='evoundo-'))}/image"
    with content.open() as source, open(target, "wb") as copy:
        shutil.copyfileobj(source, copy)
    return target


def _fill(db: sqlite3.Connection, name: str, content: Content) -> None:
    if content.size <= IN_MEMORY and (data := content.read()):
        db.deserialize(data[:18] + b"\1\1" + data[20:], name=name)  # in memory there is no WAL mode


def schema(db: sqlite3.Connection, type: str) -> dict[str, str]:
    query = r"SELECT name, sql FROM sqlite_master WHERE type = ? AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"
    return dict(db.execute(query, [type]))


def tables(db: sqlite3.Connection) -> dict[str, StoredTable]:
    statements = schema(db, "table")
    vec0.load_for(db, (sql for (sql,) in db.execute("SELECT sql FROM sqlite_master").fetchall()))
    found = {name: _table(db, name, sql) for name, sql in statements.items()}
    for name in [name for name, table in found.items() if table.module == "vec0"]:
        for shadow in vec0.shadows(name, statements[name], statements):
            del found[shadow]

    def is_shadow(name: str) -> bool:
        owner = found.get(match[1]) if (match := _SHADOW.fullmatch(name)) else None
        return bool(owner and owner.module.startswith(("fts", "rtree", "geopoly")) and owner.content != name)

    return {name: table for name, table in found.items() if not is_shadow(name)}


def definitions(db: sqlite3.Connection, *types: str) -> Iterator[str]:
    """The statements that make these parts of the schema. A virtual table may read another, so it comes after."""
    for type in types:
        if type == "table":
            yield from (table.sql for table in sorted(tables(db).values(), key=lambda table: bool(table.module)))
        else:
            yield from schema(db, type).values()


def _table(db: sqlite3.Connection, name: str, sql: str) -> StoredTable:
    if vec0.is_table(sql) and (reason := vec0.why_closed(db, "main", name, sql)):
        return StoredTable(name, sql, (), (), "missing", None, reason)
    try:
        info = db.execute("SELECT name, pk FROM pragma_table_xinfo(?) WHERE NOT hidden", [name]).fetchall()
    except sqlite3.OperationalError as error:
        return StoredTable(name, sql, (), (), "missing", None, str(error))
    columns = tuple(column for column, _ in info)
    if vec0.is_table(own := vec0.definition(sql)):
        return StoredTable(name, own, columns, columns[:1], "vec0", None)
    if not sql.startswith("CREATE VIRTUAL"):
        return StoredTable(name, sql, columns, tuple(c for c, pk in sorted(info, key=lambda c: c[1]) if pk), "", None)
    parts = lexemes(sql)
    module = parts[[part.lower() for part in parts].index("using", 4) + 1].lower()
    option = re.search(r"""(?i)[(,]\s*content\s*=\s*('(?:''|[^'])*'|"(?:""|[^"])*"|[^\s,)]*)""", sql)
    content = option[1].strip("'\"`[]") if option else None
    stored = content is None and module in ("fts3", "fts4", "fts5", "rtree", "rtree_i32", "geopoly")
    return StoredTable(name, sql, columns if stored else (), columns[:1] if "rtree" in module else (), module, content)


def rows(db: sqlite3.Connection, table: StoredTable, where: str = "1") -> Iterator[Values]:
    """Those of a contentless index are its terms, each with where it stands."""
    if table.columns:
        return db.execute(f"SELECT {', '.join(map(quoted, table.columns))} FROM {quoted(table.name)} WHERE {where}")
    if table.content != "":
        return iter(())
    terms, name = quoted(f"terms of {table.name}"), quoted(table.name)
    reader = f"fts5vocab(main, {name}, instance)" if table.module == "fts5" else f"fts4aux(main, {name})"
    db.execute(f"CREATE VIRTUAL TABLE IF NOT EXISTS temp.{terms} USING {reader}")
    return db.execute(f"SELECT * FROM temp.{terms}")


def is_sound(db: sqlite3.Connection, table: StoredTable) -> bool:
    """Whether a full-text index passes its own check, against its content table too. It needs a writable copy."""
    name = quoted(table.name)
    columns, values = (
        (f"{name}, rank", "'integrity-check', 1") if table.module == "fts5" else (name, "'integrity-check'")
    )
    try:
        db.execute(f"INSERT INTO {name} ({columns}) VALUES ({values})")
    except sqlite3.DatabaseError:
        return False
    return True


def place(table: str, key: Values = ()) -> str:
    """An address's place, as far as plain names and keys go."""
    head = table.replace("%", "%25").replace("/", "%2F").replace(":", "%3A")
    parts = (f"x'{value.hex()}'" if isinstance(value, bytes) else str(value) for value in key)
    return f"{head}/{','.join(part.replace('%', '%25').replace('/', '%2F') for part in parts)}" if key else head
