import sqlite3
from contextlib import closing
from dataclasses import astuple

import pytest
from stores import Guarded

from evoundo.live import Moved, intent
from evoundo.model.change import Change
from evoundo.model.state import Unread
from evoundo.resources.inodes import inode_holding, with_files
from evoundo.resources.sqlite import driver

SCHEMA = "CREATE TABLE notes (id INTEGER PRIMARY KEY, body); INSERT INTO notes VALUES (1, 'tea'), (2, 'untouched');"


def connect(path, script=""):
    db = sqlite3.connect(path, isolation_level=None)
    db.executescript(script)
    return db


def rows(db):
    return dict(db.execute("SELECT * FROM notes"))


@pytest.fixture
def guarded(tmp_path):
    return Guarded(tmp_path, {"a.md": "a"})


@pytest.fixture
def agent(guarded):
    with closing(connect(guarded.root / "memory.db", "PRAGMA journal_mode = WAL;" + SCHEMA)) as db:
        yield db


@pytest.fixture
def edited(tmp_path):
    connect(tmp_path / "edited.db", SCHEMA + "UPDATE notes SET body = 'coffee' WHERE id = 1").close()
    return inode_holding((tmp_path / "edited.db").read_bytes())


def commit_after(guarded, edits, meanwhile):
    with guarded.live.locked(guarded.scope) as scan:
        before = scan.state.edit({"memory.db": scan.read_image("memory.db")})
        record = guarded.record(Change(before, with_files(before.edit(edits), {"a.md": b"A"})))
        meanwhile()
        guarded.live.commit(scan, [record])
    return record.entry.id


def test_rows_change_in_place_and_only_they_are_stored(guarded, agent, edited):
    id = commit_after(guarded, {"memory.db": edited}, lambda: agent.execute("INSERT INTO notes VALUES (3, 'mine')"))
    assert (rows(agent), guarded.read("a.md")) == ({1: "coffee", 2: "untouched", 3: "mine"}, "A")
    stored = guarded.store.load(id).change.after["memory.db"].content.read()
    assert b"coffee" in stored and b"untouched" not in stored
    scan = guarded.scan()
    assert scan.state["memory.db"] == Unread("sqlite")
    assert [effect.address for effect in scan.outside.effects] == ["memory.db#notes/3"]


@pytest.mark.parametrize("deleting", [False, True])
def test_a_row_written_since_the_scan_stops_the_files_too(guarded, agent, edited, deleting):
    edits = {"memory.db": None if deleting else edited}
    with pytest.raises(Moved):
        commit_after(guarded, edits, lambda: agent.execute("UPDATE notes SET body = 'mine' WHERE id = 1"))
    assert (rows(agent)[1], guarded.read("a.md")) == ("mine", "a")


def test_a_deleted_database_takes_its_log_along_and_comes_back_with_the_rows_in_it(guarded, agent):
    id = commit_after(guarded, {"memory.db": None}, lambda: None)
    assert set(guarded.files()) == {"a.md"}
    guarded.write({"memory.db-wal": "stale"})
    guarded.commit(lambda state: state.edit({"memory.db": guarded.store.load(id).change.before["memory.db"]}))
    assert set(guarded.files()) == {"a.md", "memory.db"}
    with closing(connect(guarded.root / "memory.db")) as db:
        assert rows(db) == {1: "tea", 2: "untouched"}


def test_an_ignored_database_is_written_through_sqlite_too(guarded, agent, edited):
    guarded.ignore("memory.db")
    (judged := guarded.scan()).read_image("memory.db")
    agent.execute("INSERT INTO notes VALUES (3, 'mine')")
    guarded.commit({}, untracked={"memory.db": edited}, judged=judged)
    assert rows(agent) == {1: "coffee", 2: "untouched", 3: "mine"}
    assert set(guarded.scan().state) == {"a.md"}


def test_a_commit_that_the_first_release_left_unfinished_is_finished(guarded, agent, edited, monkeypatch):
    """Its log names no resource for an edit."""

    def as_released(written):
        *rest, edits = astuple(written)
        return *rest, [edit[:3] for edit in edits]

    def interrupted(transaction):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(intent, "astuple", as_released)
    monkeypatch.setattr(driver._Transaction, "commit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        commit_after(guarded, {"memory.db": edited}, lambda: None)
    assert (rows(agent), guarded.read("a.md")) == ({1: "coffee", 2: "untouched"}, "A")
