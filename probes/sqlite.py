"""Check: every SQLite database is intact, with its foreign keys, views and full-text indexes."""

from __future__ import annotations

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing

from evoundo.probes.faults import DISK, Fault

_HEADER = b"SQLite format 3\0"
_SUFFIXES = (".db", ".sqlite", ".sqlite3")
# Other stores that are named `.db`: Windows' thumbnails, GNU dbm, DuckDB and Berkeley DB.
_OTHER_STORE = re.compile(
    rb"\xd0\xcf\x11\xe0|[\xcd-\xcf]\x9a\x57\x13|.{8}DUCK|(.{12})?[ab][\x15\x31][\x05\x06]\0", re.S
)
# The agent loads an extension or registers a function that is absent here. That says nothing about the data.
_NEEDS_THE_AGENT = re.compile(r"no such (module|function|collation|tokenizer)|unknown (function|tokenizer)")


def main(args: list[str]) -> int:
    return DISK.report([*DISK.unmatched(args), *(fault for path in DISK.matching(args) for fault in _faults(path))])


def _faults(path: str) -> Iterator[Fault]:
    if not os.access(path, os.R_OK):
        return
    with open(path, "rb") as file:
        start = file.read(len(_HEADER))
    if start == _HEADER:
        with closing(sqlite3.connect(os.path.abspath(path), isolation_level=None)) as db:
            db.text_factory = lambda data: data.decode(errors="replace")
            try:
                yield from _faults_inside(path, db)
            except sqlite3.Error as error:
                yield path, str(error)
    elif start and path.endswith(_SUFFIXES) and not _OTHER_STORE.match(start):
        yield path, "is not a SQLite database"


def _faults_inside(path: str, db: sqlite3.Connection) -> Iterator[Fault]:
    questions = [(path, "SELECT * FROM pragma_integrity_check WHERE integrity_check != 'ok' LIMIT 10")]
    for kind, name, sql in db.execute("SELECT type, name, coalesce(sql, '') FROM sqlite_master").fetchall():
        table, text = '"{}"'.format(name.replace('"', '""')), "'{}'".format(name.replace("'", "''"))
        if kind == "view":
            question = f"SELECT * FROM {table} LIMIT 0"
        elif kind == "table" and re.search(r"(?i)\busing\s+fts5\b", sql):
            question = f"INSERT INTO {table}({table}, rank) VALUES ('integrity-check', 1)"
        elif kind == "table" and "references" in sql.lower():
            question = (
                "SELECT 'row ' || coalesce(k.rowid, '?') || ' refers to a missing row of ' || k.parent "
                f"FROM pragma_foreign_key_check({text}) AS k"
            )
        else:
            continue
        questions.append((f"{path}#{name}", question))
    db.execute("BEGIN")  # never committed
    for where, question in questions:
        try:
            yield from [(where, answer) for (answer,) in db.execute(question)]
        except sqlite3.Error as error:
            if _NEEDS_THE_AGENT.search(str(error)) or "readonly" in str(error):
                print(f"not checked: {where}: {error}")
            else:
                yield where, "the full-text index does not match its rows" if "INSERT" in question[:6] else str(error)
