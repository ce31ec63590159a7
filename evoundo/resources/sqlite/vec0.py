"""The extension sqlite-vec: how it is loaded, and which tables hold what it stores."""

from __future__ import annotations

import os
import re
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec

_INSTALL = "install '.[sqlite-vec]' in EvoUndo's source folder, by `uv tool install` or `pip install`"
_USES = re.compile(
    r"(?i)\busing\W+vec0\b|\bvec_(length|type|f32|int8|bit|add|sub|slice|normalize|to_json|(distance|quantize)_\w+)\s*\("
)
_TABLE = re.compile(r"(?is)CREATE VIRTUAL TABLE .*\busing\W+vec0\W*?\(")
_SHADOW = r"_(info|chunks|rowids|(vector_chunks|vectors|metadatachunks|metadatatext|(rescore|diskann|ivf)_\w+)\d\d{})"
# vec0 gives even one row room for a thousand. So an excerpt has an ordinary table in its place, which starts like this.
STAND_IN = "/* stands in for a vec0 table, format 1: {} */"
_STAND_IN = re.compile(re.escape(STAND_IN).replace(r"\{\}", "([0-9a-f]+)"))
CACHE_KB = 32_000  # to read one vector, SQLite walks the pages of its whole chunk


def is_table(sql: str) -> bool:
    return bool(_TABLE.match(sql))


def definition(sql: str) -> str:
    """That of the vec0 table for which this one stands in, or else its own."""
    return bytes.fromhex(found[1]).decode() if (found := _STAND_IN.search(sql)) else sql


def shadows(name: str, sql: str, tables: Iterable[str]) -> list[str]:
    pattern = re.compile(re.escape(name) + _SHADOW.format("|auxiliary" * ("+" in sql)))
    return list(filter(pattern.fullmatch, tables))


def is_loaded(db: sqlite3.Connection) -> bool:
    with suppress(sqlite3.OperationalError):
        return bool(db.execute("SELECT vec_version()").fetchall())
    return False


def load_for(db: sqlite3.Connection, statements: Iterable[object]) -> str:
    """Loads it if one of the statements needs it. Returns why it cannot, with the way on."""
    if not any(isinstance(sql, str) and _USES.search(sql) for sql in statements) or is_loaded(db):
        return ""
    if not hasattr(db, "enable_load_extension"):
        return f"this Python cannot load SQLite extensions, as /usr/bin/python3 can: with that one, {_INSTALL}"
    # To import the package would import numpy.
    if not ((spec := find_spec("sqlite_vec")) and spec.origin):
        return f"sqlite-vec is not installed: {_INSTALL}"
    db.enable_load_extension(True)
    try:
        db.load_extension(os.path.join(os.path.dirname(spec.origin), "vec0"))
    except sqlite3.OperationalError as error:
        return f"sqlite-vec does not load, with {error}: {_INSTALL}"
    finally:
        db.enable_load_extension(False)
    return ""


def why_closed(db: sqlite3.Connection, side: str, name: str, sql: str) -> str:
    """Why the rows of a vec0 table cannot be read. Nothing if they can."""
    if reason := load_for(db, [sql]):
        return reason
    quoted = name.replace('"', '""')
    try:
        # An excerpt that was cut without the extension has only those rows of the shadow tables that changed.
        is_complete = db.execute(f"""SELECT 1 FROM {side}."{quoted}_info" WHERE key LIKE '%MAJOR'""").fetchall()
        db.execute(f'PRAGMA {side}.table_xinfo("{quoted}")').fetchall()
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
            raise
        return f"sqlite-vec cannot read it, with {error}"
    db.execute(f"PRAGMA {side}.cache_size = -{CACHE_KB}")
    return "" if is_complete else "it was journalled without sqlite-vec"
