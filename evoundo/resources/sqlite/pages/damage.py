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


def damage(path: str) -> str | None:
    """A broken constraint is none, nor is a collation, function or module that this SQLite lacks."""
    if not os.path.getsize(path):
        return "it is empty"
    try:
        with closing(sqlite3.connect(f"{Path(path).absolute().as_uri()}?immutable=1", uri=True)) as db:
            db.execute("PRAGMA ignore_check_constraints = ON")
            reports = [text for (text,) in db.execute("PRAGMA quick_check") if text.startswith("***")]
    except DAMAGE as error:
        blame_machine(error)
        return None if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_ERROR else str(error)
    return next((line for text in reports for line in text.splitlines() if not _HARMLESS.fullmatch(line)), None)
