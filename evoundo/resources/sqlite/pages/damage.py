"""Tells whether the pages of a closed database fit together."""

from __future__ import annotations

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

from evoundo.resources.sqlite.errors import DAMAGE, blame_machine

# A page that nothing uses loses no row.
_HARMLESS = re.compile(r"\*\*\* in database.*|Page \d+(:| is) never used")
_MISSING = re.compile(r"no such collation sequence: (?P<collation>.+)|unknown function: (?P<function>.+)\(\)")


def damage(path: str) -> str | None:
    """A broken constraint is none, nor is a collation, function, module or syntax that this SQLite lacks."""
    if not os.path.getsize(path):
        return "it is empty"
    try:
        with closing(sqlite3.connect(f"{Path(path).absolute().as_uri()}?immutable=1", uri=True)) as db:
            db.execute("PRAGMA ignore_check_constraints = ON")
            db.execute(f"PRAGMA writable_schema = {_is_by_newer_sqlite(path)}")  # it then skips what it cannot parse
            for name, sql in db.execute("SELECT name, CAST(sql AS TEXT) FROM sqlite_master WHERE sql NOT NULL"):
                if not (sql.upper().startswith("CREATE") and sqlite3.complete_statement(f"{sql}\n;")):
                    return f"the definition of {name} is garbled"
            reports = _page_reports(db)
    except (*DAMAGE, ValueError) as error:
        blame_machine(error)
        return None if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_ERROR else str(error)
    return next((line for text in reports for line in text.splitlines() if not _HARMLESS.fullmatch(line)), None)


def _is_by_newer_sqlite(path: str) -> bool:
    with open(path, "rb") as file:
        major, minor, _ = sqlite3.sqlite_version_info
        return int.from_bytes(file.read(100)[96:]) // 1000 > major * 1000 + minor


def _page_reports(db: sqlite3.Connection) -> list[str]:
    """The check does not start without each collation and function, but what it says of pages depends on none."""
    supplied = set()
    while True:
        try:
            return [text for (text,) in db.execute("PRAGMA quick_check") if text.startswith("***")]
        except sqlite3.OperationalError as error:
            if not (missing := _MISSING.fullmatch(str(error))) or missing[0] in supplied:
                raise
            supplied.add(missing[0])
            if missing["collation"]:
                db.create_collation(missing["collation"], lambda one, other: 0)
            else:
                db.create_function(missing["function"], -1, lambda *values: None, deterministic=True)
