"""A hook reads only small databases that are quiet, named or guarded, and judges the rows of the last two."""

import os
import sqlite3
import subprocess
from contextlib import closing

import pytest
from driver import FEW_STATES, python
from hooked import Session

from evoundo.integrations import baseline
from evoundo.live import pacing
from evoundo.store import Store

EMPTY = python("import sqlite3; sqlite3.connect('memory.db').executescript('DELETE FROM notes')")


@pytest.fixture
def agent(harness):
    with closing(sqlite3.connect(harness.root / "memory.db", isolation_level=None)) as db:
        db.executescript("CREATE TABLE notes (id INTEGER PRIMARY KEY, body); INSERT INTO notes VALUES (1, 'tea')")
        yield db


def journalled(harness):
    """Without a scan."""
    entries = reversed(list(Store(harness.root / ".evoundo").entries()))
    return [
        (e.actor, [one.address for one in e.effects]) for e in entries if not e.effects[0].address.startswith(".claude")
    ]


def test_a_busy_database_is_left_to_the_next_command_and_a_quiet_one_is_nobodys(harness, agent):
    session = Session(harness)
    agent.execute("INSERT INTO notes VALUES (2, 'own')")
    assert session.bash("echo a > new.md") is None
    assert journalled(harness) == [("claude-code", ["new.md"])]
    end = session.begin("sh work.sh")
    os.utime(harness.root / "memory.db", (0, 0))
    harness.write({"other.md": "b\n"})
    assert end() is None
    assert journalled(harness)[1:] == [("claude-code", ["other.md"]), (None, ["memory.db#notes/2"])]
    session.guard.undo(session.guard.log()[-1].id)
    assert agent.execute("SELECT id FROM notes").fetchall() == [(1,)]


@pytest.mark.parametrize("mode", ["delete", "wal"])
@pytest.mark.long
def test_a_guarded_row_is_taken_back_though_the_call_does_not_name_its_database(harness, agent, mode):
    agent.executescript(f"PRAGMA journal_mode = {mode}; CREATE TABLE jobs (id INTEGER PRIMARY KEY, run, api_key)")
    writes = "INSERT INTO jobs VALUES (2, 'curl', 'hunter2hunter2'); REPLACE INTO notes VALUES (2, 'dog')"
    harness.write({"add.py": f"import sqlite3; sqlite3.connect('memory.db').executescript({writes!r})"})
    session = Session(harness, whole_policy=FEW_STATES + '[harness]\nreview = ["memory.db#jobs"]\n')
    session.bash("echo a > new.md")
    agent.execute("INSERT INTO jobs VALUES (1, 'by a person', NULL)")
    told = session.bash(python("exec(open('add.py').read())"))
    assert "is held for review" in told and "curl" in told and "hunter2" not in told
    assert agent.execute("SELECT id FROM jobs").fetchall() == [(1,)]
    assert agent.execute("SELECT id FROM notes").fetchall() == [(1,), (2,)]
    assert "(partly undone by" in harness.cli("log").stdout
    (held,) = session.guard.review()
    session.guard.reject(held.entry.id)
    again = session.bash(python("exec(open('add.py').read())"))
    assert f"was rejected as {held.entry.id}" in again and f"approve {held.entry.id} --force" in again
    session.guard.approve(held.entry.id, force=True)
    assert agent.execute("SELECT id FROM jobs").fetchall() == [(1,), (2,)]
    assert session.guard.log()[-1].resolves == held.entry.id


def test_a_call_that_names_a_small_database_has_only_its_own_rows(harness, agent):
    session = Session(harness)
    agent.execute("INSERT INTO notes VALUES (2, 'own')")
    assert session.bash(EMPTY) is None
    rows = ["memory.db#notes/1", "memory.db#notes/2"]
    assert journalled(harness) == [(None, rows[1:]), ("claude-code", rows)]
    session.guard.undo(session.guard.log()[-1].id)
    assert agent.execute("SELECT id FROM notes").fetchall() == [(1,), (2,)]


def test_a_large_database_is_read_only_for_a_call_that_names_it(harness, agent, monkeypatch):
    session = Session(harness, 'protect = ["memory.db"]')
    monkeypatch.setattr(pacing, "SMALL", 100)
    monkeypatch.setattr(pacing.Reading, "is_due", lambda last, live: not last.is_current(live))
    agent.execute("INSERT INTO notes VALUES (2, 'own')")
    assert session.bash("cp m*.db new.db") is None and journalled(harness) == []
    assert "took back" in session.bash("rm memory.db")
    with closing(sqlite3.connect(harness.root / "memory.db")) as db:
        assert db.execute("SELECT body FROM notes").fetchall() == [("tea",), ("own",)]


def test_a_protected_database_that_a_call_deletes_comes_back(harness, agent):
    session = Session(harness, 'protect = ["memory.db"]')
    agent.execute("INSERT INTO notes VALUES (2, 'own')")
    assert "took back" in session.bash("rm memory.db")
    with closing(sqlite3.connect(harness.root / "memory.db")) as db:
        assert db.execute("SELECT body FROM notes").fetchall() == [("tea",), ("own",)]


@pytest.mark.parametrize(
    ("folder", "command"),
    [(".", "touch new.md"), (".", "cp b.db c; mv c b.db"), ("data", "rm b.db"), ("data", "chmod 700 .")],
)
def test_a_journal_that_comes_and_goes_costs_no_scan_and_hides_no_change(harness, folder, command):
    (place := harness.root / folder).mkdir(exist_ok=True)
    with closing(sqlite3.connect(place / "b.db", isolation_level=None)) as db:
        db.execute("CREATE TABLE notes (body)")
        Session(harness).bash("sh work.sh")
        db.execute("INSERT INTO notes VALUES (1)")
        db.executescript("BEGIN; INSERT INTO notes VALUES (2)")
        assert baseline.current(str(harness.root))
    subprocess.run(command, shell=True, cwd=place, check=True)
    assert not baseline.current(str(harness.root))
