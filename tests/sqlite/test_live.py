"""The live write, against a connection that stays open as an agent's does."""

import sqlite3
import threading
from contextlib import closing

import pytest
from cases import ADD, CHURN, TAGS
from databases import KEEPERS, NOTES, PATH, SEARCH, assert_sound, run

from evoundo.model.errors import MachineError
from evoundo.resources.sqlite import driver as live
from evoundo.resources.sqlite import merge as database
from evoundo.resources.sqlite import oracle

START = NOTES + SEARCH + KEEPERS + TAGS
MUTATION = CHURN + "; INSERT INTO tags VALUES ('a', 1); ALTER TABLE notes ADD x; PRAGMA user_version = 2"


@pytest.fixture(params=["wal", "delete"])
def path(request, tmp_path):
    path = tmp_path / "a ?#%20é" / PATH
    path.parent.mkdir()
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"PRAGMA journal_mode = {request.param}; {START}")
    return path


@pytest.fixture
def agent(path):
    with closing(sqlite3.connect(path, isolation_level=None, timeout=30, check_same_thread=False)) as db:
        db.execute("SELECT * FROM search('tea')").fetchall()
        yield db


@pytest.fixture(scope="module")
def pair():
    return database.excerpt(run(START), run(START + MUTATION))


def assert_holds(path, script):
    image = live.read(path)
    assert database.differences(PATH, run(script), image) == []
    assert_sound(image)


def test_an_image_leaves_the_folder_as_it_was(path):
    data = path.read_bytes()
    assert_holds(path, START)
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == data


def test_a_write_is_in_place_and_keeps_another_writers_rows(path, agent, pair):
    inode = path.stat().st_ino
    agent.execute(ADD)
    with live.prepare(path, *pair):
        pass
    assert agent.execute("SELECT id FROM notes").fetchall() == [(1,), (2,), (9,)]
    with live.prepare(path, *pair) as prepared:
        assert prepared.conflicts == ()
        prepared.commit()
    assert agent.execute("SELECT rowid FROM search('tea OR dog')").fetchall() == [(2,), (9,)]
    assert_holds(path, f"{START} {MUTATION}; {ADD}")
    assert path.stat().st_ino == inode


def test_a_row_that_moved_is_seen_before_anything_is_written(path, agent, pair):
    agent.execute("DELETE FROM notes WHERE id = 1")
    with live.prepare(path, *pair) as prepared:
        assert [conflict.address for conflict in prepared.conflicts] == [f"{PATH}#notes/1"]


@pytest.mark.parametrize("landed", [False, True])
def test_replay_ends_in_the_same_place_however_often_it_runs(path, agent, pair, landed):
    with live.prepare(path, *pair) as prepared:
        if landed:
            prepared.commit()
    later = ADD + "; DELETE FROM notes WHERE id = 3" * landed
    agent.executescript(later)
    assert live.replay(path, *pair) == live.replay(path, *pair) == ()
    assert_holds(path, f"{START} {MUTATION}; {later}")


def test_a_write_waits_for_the_agents_transaction_but_not_for_ever(path, agent, pair, monkeypatch):
    agent.executescript(f"BEGIN; {ADD}")
    with monkeypatch.context() as patch, pytest.raises(MachineError, match="keeps a transaction open"):
        patch.setattr(live, "BUSY_SECONDS", 0.05)
        live.replay(path, *pair)
    timer = threading.Timer(0.5, agent.execute, ["COMMIT"])
    timer.start()
    live.replay(path, *pair)
    timer.join()
    assert_holds(path, f"{START} {MUTATION}; {ADD}")


def test_a_damaged_database_is_named(tmp_path, pair):
    (path := tmp_path / PATH).write_bytes(b"SQLite format 3\0" + b"\7" * 999)
    assert oracle.gaps(live.read(path)) == ["is damaged or encrypted (file is not a database)"]
    with pytest.raises(MachineError, match=r"Cannot write the database .*: file is not a database"):
        live.replay(path, *pair)
