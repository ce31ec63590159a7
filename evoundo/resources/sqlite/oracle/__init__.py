"""The oracle of SQLite. It reads databases with code of its own, so that it can disagree with the merger."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing

from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.drift import Aim
from evoundo.model.scope import Scope
from evoundo.model.state import Excerpt, Image
from evoundo.resources.sqlite import vec0
from evoundo.resources.sqlite.errors import DAMAGE, blame_machine
from evoundo.resources.sqlite.oracle.comparison import holdings, mismatches, writes
from evoundo.resources.sqlite.oracle.drift import aims_at
from evoundo.resources.sqlite.oracle.samples import sample
from evoundo.resources.sqlite.oracle.tables import connect, definitions, opened, tables

__all__ = ["aims", "gaps", "holdings", "is_valid", "mismatches", "sample", "writes"]


def aims(change: Change, paths: Sequence[str], scope: Scope) -> Iterator[Aim]:
    for path in paths:
        match change.before.get(path), change.after.get(path):
            case (
                (None | Image("sqlite") | Excerpt("sqlite")) as before,
                (None | Image("sqlite") | Excerpt("sqlite")) as after,
            ):
                yield from aims_at(path, before, after)


def is_valid(path: str, content: Content) -> bool:
    return not gaps(content)


def gaps(content: Content) -> list[str]:
    try:
        with opened(content) as db:
            if missing := [table for table in tables(db).values() if table.error]:
                return [f"has a virtual table {t.name} that cannot be opened ({t.error})" for t in missing]
            with closing(connect()) as blank:
                reason = ""
                try:
                    for sql in definitions(db, "table", "index", "view", "trigger"):
                        reason = vec0.load_for(blank, [sql])
                        blank.execute(sql)
                except sqlite3.OperationalError as error:
                    return [f"needs something that only its own program supplies ({reason or error})"]
            db.execute("PRAGMA ignore_check_constraints = ON")
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
            return [] if verdict == "ok" else [f"is damaged ({' '.join(str(verdict).splitlines()[-1:])})"]
    except (*DAMAGE, UnicodeEncodeError) as error:
        blame_machine(error)
        return [f"is damaged or encrypted ({error})"]
