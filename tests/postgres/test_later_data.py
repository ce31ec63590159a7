"""Data that an agent wrote to Postgres after a change, and tables that the policy ignores."""

import subprocess
import sys

import pytest

import evoundo

AGENT = """import os, sys, psycopg
from psycopg.types.json import Jsonb

USER = "sam"
db, note = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True), sys.argv[1]
db.execute("INSERT INTO notes (owner, data) VALUES (%s, %s)", [USER, Jsonb({"text": note, "v": [1, 2, 3]})])
print([data["text"] for (data,) in db.execute("SELECT data FROM notes WHERE owner = %s", [USER])])
"""
TABLE = "CREATE TABLE {} (id serial PRIMARY KEY, owner text, data jsonb)"
RENAME = "UPDATE notes SET data = data - 'text' || jsonb_build_object('content', data->'text')"


def guarded(harness, rules=""):
    return harness.guard({"agent.py": AGENT}, f'[harness]\n{rules}\n[[attach]]\nname = "memory"\nurl = "$DATABASE_URL"')


def remember(harness, note):
    return subprocess.check_output([sys.executable, harness.root / "agent.py", note], text=True).strip()


def changed_under_later_notes(harness, postgres, old, new, sql):
    postgres(TABLE.format("notes"))
    guard = guarded(harness)
    remember(harness, "first"), remember(harness, "second")
    guard.log()
    (harness.root / "agent.py").write_text(AGENT.replace(old, new))
    postgres(sql)
    entry = [*guard.log()][-1]
    remember(harness, "third")
    return guard, entry.id


@pytest.mark.long
@pytest.mark.parametrize(
    ("old", "new", "sql"),
    [("notes", "memos", TABLE.format("memos")), ('"text"', '"content"', RENAME)],
    ids=["table", "key"],
)
def test_later_rows_are_a_conflict_and_can_be_carried(harness, postgres, old, new, sql):
    guard, id = changed_under_later_notes(harness, postgres, old, new, sql)
    with pytest.raises(evoundo.Conflict, match="1 row was written to @memory#"):
        guard.undo(id)
    guard.undo(id, carry=True)
    assert remember(harness, "fourth") == "['first', 'second', 'third', 'fourth']"


@pytest.mark.long
@pytest.mark.parametrize(("old", "new"), [("3]", "3, 4]"), ("sam", "kim")], ids=["vector", "owner"])
def test_later_rows_that_cannot_be_carried_stay_a_conflict(harness, postgres, old, new):
    guard, id = changed_under_later_notes(harness, postgres, old, new, "SELECT")
    with pytest.raises(evoundo.Conflict, match="1 row was written to @memory#notes"):
        guard.undo(id, carry=True)
    guard.undo(id, leave_data=True)
    assert postgres("SELECT count(*) FROM notes") == [(3,)]


def test_an_ignored_table_makes_no_entry_with_its_keys_or_its_counter(harness, postgres):
    guard = guarded(harness, 'ignore = ["@memory#runs"]')
    postgres(TABLE.format("runs") + "; CREATE INDEX ON runs (owner); INSERT INTO runs DEFAULT VALUES")
    assert not [*guard.log()]
    postgres("INSERT INTO runs DEFAULT VALUES")
    assert not [*guard.log()]


def outside_change(postgres, guard, sql):
    postgres(sql)
    return [*guard.log()][-1].id


@pytest.mark.parametrize(
    ("rule", "sql", "later"),
    [
        ("ALTER TABLE words ADD CONSTRAINT rule CHECK (word ~ '^a')", "ALTER TABLE words DROP CONSTRAINT rule", "b"),
        ("CREATE UNIQUE INDEX rule ON words (lower(word)) WHERE id > 0", "DELETE FROM words", "A"),
    ],
    ids=["check", "index"],
)
def test_what_only_the_server_can_refuse_is_a_conflict_in_a_dry_run_too(harness, postgres, rule, sql, later):
    postgres(f"CREATE TABLE words (id serial PRIMARY KEY, word text); INSERT INTO words VALUES (7, 'a'); {rule}")
    guard = guarded(harness)
    id = outside_change(postgres, guard, sql)
    guard.undo(id, dry_run=True)
    assert postgres("INSERT INTO words (word) VALUES (%s) RETURNING id", [later]) == [(1,)]
    for dry_run in (True, False):
        with pytest.raises(evoundo.Conflict, match=r"The server refuses .*rule"):
            guard.undo(id, dry_run=dry_run)


def test_a_dry_run_does_not_wait_for_the_agent(harness, postgres):
    postgres("CREATE TABLE notes (id int PRIMARY KEY)")
    guard = guarded(harness)
    id = outside_change(postgres, guard, "INSERT INTO notes VALUES (1)")
    with pytest.importorskip("psycopg").connect(postgres.url) as agent:
        agent.execute("SELECT FROM notes FOR UPDATE")
        assert "may still refuse it" in guard.undo(id, dry_run=True).warnings[0]


def test_a_parent_row_cannot_be_undone_without_its_child(harness, postgres):
    postgres("CREATE TABLE notes (id int PRIMARY KEY, parent int REFERENCES notes)")
    guard = guarded(harness)
    id = outside_change(postgres, guard, "INSERT INTO notes VALUES (1, NULL), (2, 1), (3, NULL)")
    with pytest.raises(evoundo.InputError, match="@memory#notes/1 cannot be undone alone"):
        guard.undo(id, only=["@memory#notes/1", "@memory#notes/3"])
    guard.undo(id, only=["@memory#notes/2"])
    guard.undo(id, only=["@memory#notes/1"])
    assert postgres("SELECT id FROM notes") == [(3,)]
