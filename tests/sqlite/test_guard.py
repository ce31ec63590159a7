"""The whole guard, used from inside the process that holds the database open."""

import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from cases import ADD, CHURN, FAMILY
from databases import KEEPERS, NOTES, PATH, SEARCH
from driver import FEW_STATES, probe, python

import evoundo


def sql(script):
    return python(f"import sqlite3; db = sqlite3.connect({PATH!r}); db.executescript({script!r}); db.close()")


@pytest.fixture
def agent(harness):
    with closing(sqlite3.connect(harness.root / PATH, isolation_level=None, timeout=30)) as db:
        db.executescript("PRAGMA journal_mode = WAL;" + FAMILY + SEARCH + KEEPERS)
        yield db


def ids(db):
    return [id for (id,) in db.execute("SELECT id FROM notes")]


@pytest.mark.long
def test_a_mutation_is_undone_and_redone_while_the_agent_writes(harness, agent):
    guard, done, written = harness.guard({}), threading.Event(), []

    def write():
        with closing(sqlite3.connect(harness.root / PATH, isolation_level=None, timeout=30)) as db:
            while not done.wait(0.01):
                written.append(100 + len(written))
                db.execute("INSERT INTO notes (id, body) VALUES (?, 'later')", written[-1:])

    (writer := threading.Thread(target=write)).start()
    try:
        verdict = guard.propose(run=sql("DELETE FROM notes WHERE id = 1; ALTER TABLE notes ADD tag"))
        assert verdict.decision == "accepted", verdict.explain()
        assert {effect.address for effect in verdict.effects} == {f"{PATH}#notes/1", f"{PATH}#notes/.tag"}
        undone = guard.undo(verdict.id)
        assert ids(agent)[:2] == [1, 2]
        guard.undo(undone.id)
    finally:
        done.set()
        writer.join()
    assert ids(agent) == [2, *written]
    agent.execute("INSERT INTO search(search, rank) VALUES ('integrity-check', 1)")
    outside = [(e.address, e.change) for entry in guard.log() if entry.kind == "outside" for e in entry.effects]
    assert sorted(outside) == sorted((f"{PATH}#notes/{id}", "created") for id in written)


def test_the_agent_keeps_its_lock(harness, agent):
    guard = harness.guard({"prompt.md": "Be brief.\n"})
    agent.executescript(f"BEGIN; {ADD}")
    assert guard.propose(run=sql("SELECT * FROM notes") + " && echo more >> prompt.md").decision == "accepted"
    # Were the lock gone, this would take the log for abandoned and delete it.
    rival = f"import sqlite3; sqlite3.connect({PATH!r}, timeout=0).execute('PRAGMA journal_mode = DELETE')"
    done = subprocess.run([sys.executable, "-c", rival], cwd=harness.root, capture_output=True, text=True)
    assert "database is locked" in done.stderr
    agent.execute("COMMIT")
    assert ids(agent) == [1, 2, 9]


def test_a_transaction_writes_rows(harness, agent):
    guard = harness.guard({})
    with guard.transaction("tidy memory") as tx, closing(sqlite3.connect(tx.path / PATH)) as db:
        db.executescript(CHURN)
    assert tx.verdict.decision == "accepted" and ids(agent) == [2, 3]
    guard.undo(tx.verdict.id)
    assert ids(agent) == [1, 2]


def test_a_row_written_during_the_verification_makes_the_change_stale(harness, agent):
    guard = harness.guard({})
    with guard.transaction() as tx, closing(sqlite3.connect(tx.path / PATH)) as db:
        db.executescript("UPDATE notes SET n = 5 WHERE id = 1")
        agent.execute("UPDATE notes SET n = 7 WHERE id = 1")
    assert (tx.verdict.decision, tx.verdict.findings[0].kind) == ("rejected", "stale")
    assert agent.execute("SELECT n FROM notes WHERE id = 1").fetchall() == [(7,)]


def test_checks_see_the_rows_written_during_the_verification(harness, agent):
    any_note = python(f"import sqlite3; assert sqlite3.connect({PATH!r}).execute('SELECT * FROM notes').fetchall()")
    guard = harness.guard({}, FEW_STATES + probe(any_note))
    with guard.transaction() as tx, closing(sqlite3.connect(tx.path / PATH)) as db:
        db.executescript("DELETE FROM notes WHERE id = 1")
        agent.execute("DELETE FROM notes WHERE id = 2")
    assert (tx.verdict.decision, ids(agent)) == ("rejected", [1])
    assert tx.verdict.findings[0].kind == "check"


def test_a_later_child_row_is_a_conflict_and_never_a_cascade(harness, agent):
    guard = harness.guard({})
    verdict = guard.propose(run=sql(ADD))
    agent.execute("INSERT INTO links VALUES (1, 9)")
    with pytest.raises(evoundo.Conflict, match="notes/9 is referred to by a row of links that was written since"):
        guard.undo(verdict.id)
    assert ids(agent) == [1, 2, 9] and agent.execute("SELECT * FROM links").fetchall() == [(1, 9)]


@pytest.mark.long
def test_a_supplied_undo_faces_drift_in_rows(harness, agent):
    guard, change = harness.guard({}), sql("UPDATE notes SET n = 5 WHERE id = 1")
    blind = guard.propose(run=change, undo=sql("UPDATE notes SET n = 1 WHERE id = 1"), dry_run=True)
    assert (blind.recoverability, blind.supplied_undo) == ("recoverable", "failed")
    attach = (
        f"import os, sqlite3; db = sqlite3.connect({PATH!r})\n"
        "db.execute('ATTACH ? AS old', [os.environ['EVOUNDO_WITNESS'] + '/old.db']); db.executescript(%r)"
    )
    careful = guard.propose(
        run=change,
        capture=python(attach % "CREATE TABLE old.notes AS SELECT id, n FROM main.notes WHERE id = 1"),
        undo=python(attach % "UPDATE main.notes SET n = (SELECT n FROM old.notes) WHERE id = 1"),
    )
    assert careful.supplied_undo == "passed", careful.explain()


@pytest.mark.parametrize(
    "mutation, recoverability",
    [("DELETE FROM notes WHERE id = 1", "recoverable"), ("CREATE TABLE inbox (body)", "irreversible")],
)
def test_a_workload_that_writes_rows_shows_what_would_be_stranded(harness, agent, mutation, recoverability):
    remember = python(
        f"import sqlite3; db = sqlite3.connect({PATH!r})\n"
        "table = 'inbox' if db.execute(\"SELECT 1 FROM sqlite_master WHERE name = 'inbox'\").fetchone() else 'notes'\n"
        "db.execute(f\"INSERT INTO {table} (body) VALUES ('new')\"); db.commit()"
    )
    guard = harness.guard({}, FEW_STATES + probe(remember, "workload"))
    verdict = guard.propose(run=sql(mutation))
    assert verdict.recoverability == recoverability, verdict.explain()


def test_a_virtual_table_that_cannot_be_read_gives_unknown(harness):
    with closing(sqlite3.connect(harness.root / PATH)) as db:
        db.executescript(f"""{NOTES} PRAGMA writable_schema = ON;
            INSERT INTO sqlite_master VALUES ('table', 'v', 'v', 0, 'CREATE VIRTUAL TABLE v USING vss0(e float[3])')""")
    verdict = harness.guard({}).propose(run=sql(ADD))
    assert verdict.recoverability == "unknown" and "vss0" in verdict.explain()


def test_a_created_database_goes_unless_it_was_written_to(harness):
    guard = harness.guard({})
    verdict = guard.propose(run=sql("PRAGMA journal_mode = WAL;" + NOTES))
    with closing(sqlite3.connect(harness.root / PATH, isolation_level=None)) as db:
        db.execute(ADD)
        with pytest.raises(evoundo.Conflict):
            guard.undo(verdict.id)
        db.execute("DELETE FROM notes WHERE id = 9")
    guard.undo(verdict.id)
    assert harness.tree() == {}
