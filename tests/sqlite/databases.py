"""Builds images with plain SQL, and reads them without any of the product's code."""

import sqlite3
from contextlib import closing

from evoundo.model.content import Content
from evoundo.model.plan import Step
from evoundo.resources.sqlite import merge as database

PATH = "memory.db"
NOTES = (
    "CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT, n); INSERT INTO notes VALUES (1, 'tea', 1), (2, 'cat', 2);"
)
SEARCH = """
    CREATE VIRTUAL TABLE search USING fts5(body, content=notes, content_rowid=id);
    INSERT INTO search(search) VALUES ('rebuild');"""
KEEPERS = """
    CREATE TRIGGER ai AFTER INSERT ON notes BEGIN INSERT INTO search(rowid, body) VALUES (new.id, new.body); END;
    CREATE TRIGGER ad AFTER DELETE ON notes BEGIN
        INSERT INTO search(search, rowid, body) VALUES ('delete', old.id, old.body); END;
    CREATE TRIGGER au AFTER UPDATE ON notes BEGIN
        INSERT INTO search(search, rowid, body) VALUES ('delete', old.id, old.body);
        INSERT INTO search(rowid, body) VALUES (new.id, new.body); END;"""


def connect(content=None):
    db = sqlite3.connect(":memory:", isolation_level=None)
    db.text_factory = lambda data: data.decode(errors="surrogateescape")
    if content:
        data = content.read()
        db.deserialize(data[:18] + b"\1\1" + data[20:])
    return db


def run(script, content=None):
    with closing(connect(content)) as db:
        db.executescript(script)
        return Content(db.serialize())


def query(content, sql):
    with closing(connect(content)) as db:
        return db.execute(sql).fetchall()


def assert_sound(content):
    assert query(content, "PRAGMA integrity_check") == [("ok",)]
    assert query(content, "PRAGMA foreign_key_check") == []
    for name, sql in query(content, "SELECT name, sql FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL%fts%'"):
        rank = (", rank", ", 1") if "fts5" in sql else ("", "")
        if "fts5" in sql or "content=''" not in sql:
            query(content, f"INSERT INTO {name} ({name}{rank[0]}) VALUES ('integrity-check'{rank[1]})")


def undo(before, after, current, on_conflict="raise"):
    """As the guard does it: from the stored excerpts, by way of a plan."""
    old, new = database.excerpt(before, after)
    effects = database.differences(PATH, before, after)
    assert database.differences(PATH, old, new) == effects
    target = database.run_steps(PATH, [Step("restore", effect.address) for effect in effects], old, new)
    return database.merge(PATH, new, target, current, on_conflict, forward=False)
