"""Addresses, plans, excerpts, and databases that cannot be read."""

import gc
import os
import random
import sqlite3
import subprocess
import sys
import tempfile

import pytest
from cases import ADD, CHURN, ODD, TAGS
from databases import KEEPERS, NOTES, PATH, SEARCH, assert_sound, connect, query, run, undo

from evoundo.model.content import Content
from evoundo.model.errors import InputError
from evoundo.model.plan import Step
from evoundo.resources.sqlite import driver, oracle
from evoundo.resources.sqlite import merge as database
from evoundo.resources.sqlite.oracle.comparison import mismatches

MANY = """WITH RECURSIVE n(i) AS (SELECT 10 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
    INSERT INTO notes SELECT i, 'note ' || i, zeroblob(2000) FROM n;"""
WITHOUT_MODULE = """CREATE TABLE v_chunks (id INTEGER PRIMARY KEY, data); PRAGMA writable_schema = ON;
    INSERT INTO sqlite_master VALUES ('table', 'v', 'v', 0, 'CREATE VIRTUAL TABLE v USING vss0(e float[3])');"""


@pytest.mark.parametrize(
    "start, mutation, effects",
    [
        (NOTES, CHURN, {"notes/1": "deleted", "notes/2": "modified", "notes/3": "created"}),
        (NOTES + SEARCH + KEEPERS, ADD, {"notes/9": "created"}),
        (NOTES, TAGS + "CREATE INDEX i ON tags(n)", {"tags": "created", "index:i": "created"}),
        (NOTES, "ALTER TABLE notes ADD tag; UPDATE notes SET tag = 1", {"notes/.tag": "created"}),
        (NOTES + KEEPERS + SEARCH, "ALTER TABLE notes RENAME n TO m", {"notes/.n": "deleted", "notes/.m": "created"}),
        (TAGS, "UPDATE tags SET n = 0 WHERE rowid = 2", {"tags/@2": "modified"}),
        (TAGS, "PRAGMA user_version = 2", {"pragma:user_version": "modified"}),
        (ODD, 'DELETE FROM "a/b ""c"""', {'a%2Fb "c"/k%2F1': "deleted", "a%2Fb \"c\"/'7'": "deleted"}),
        (NOTES, MANY, {"notes": "modified"}),
        (NOTES + TAGS, "UPDATE notes SET n = n; UPDATE tags SET rowid = rowid + 5; ANALYZE; VACUUM", {}),
    ],
)
def test_effects_have_exact_addresses_at_which_values_can_be_read(start, mutation, effects):
    before = run(start)
    after = run(mutation, before)
    found = database.differences(PATH, before, after)
    assert {effect.address.removeprefix(f"{PATH}#"): effect.change for effect in found} == effects
    assert database.same(before, after) == (not effects)
    for place, change in effects.items():
        assert (database.value_at(PATH, before, place) is None) == (change == "created")
        assert (database.value_at(PATH, after, place) is None) == (change == "deleted")


def test_diff_shows_the_cells_that_changed():
    before = run(NOTES)
    after = run("UPDATE notes SET n = 1.0 WHERE id = 1", before)
    assert database.diff(PATH, before, after) == "@@ memory.db#notes/1 @@\n-n = 1\n+n = 1.0\n"


def test_a_plan_changes_only_the_places_that_it_names():
    before = run(NOTES + SEARCH + KEEPERS)
    after = run(CHURN + "; CREATE TABLE t (a); ALTER TABLE notes ADD x; PRAGMA user_version = 4", before)
    steps = [
        Step("restore", f"{PATH}#notes/1"),
        Step("set", f"{PATH}#notes/2", {"body": "owl"}),
        Step("set", f"{PATH}#notes/8", {"body": "bee"}),
        Step("set", f"{PATH}#pragma:user_version", 2),
        *(Step("remove", f"{PATH}#{place}") for place in ("t", "notes/.x", "notes/77")),
    ]
    result = database.run_steps(PATH, steps, before, after)
    assert query(result, "SELECT * FROM notes") == [(1, "tea", 1), (2, "owl", 2), (3, "fish", 3), (8, "bee", None)]
    assert [database.value_at(PATH, result, place) for place in ("t", "pragma:user_version")] == [None, "2"]
    assert_sound(result)


@pytest.mark.parametrize(
    "place, value", [("notes/1", "text"), ("notes/1", {"no": 1}), ("notes", 1), ("notes/1", {"id": 2})]
)
def test_a_step_that_cannot_be_carried_out_is_bad_input(place, value):
    with pytest.raises(InputError, match=r"memory\.db"):
        database.run_steps(PATH, [Step("set", f"{PATH}#{place}", value)], run(NOTES), run(NOTES))


def test_of_a_large_database_only_changed_rows_are_kept_and_no_copy_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = run(NOTES + SEARCH + KEEPERS + MANY)
    after = run("DELETE FROM notes WHERE id = 500", before)
    old, new = database.excerpt(before, after)
    assert (query(old, "SELECT id FROM notes"), query(new, "SELECT id FROM notes")) == ([(500,)], [])
    samples = oracle.sample(before, after)
    assert database.differences(PATH, *samples) == database.differences(PATH, before, after)
    assert samples[0].size < before.size / 20 and len(query(samples[1], "SELECT id FROM notes")) > 1

    result, conflicts = undo(before, after, run(ADD, after))
    assert result.path.startswith(str(tmp_path)) and conflicts == []
    assert list(mismatches(PATH, run(ADD, before), result)) == []
    del result
    gc.collect()
    assert list(tmp_path.iterdir()) == []


def test_many_rows_return_to_a_small_database_without_being_held_in_memory():
    before, after = database.excerpt(run(NOTES + MANY), run(NOTES))
    restored = database.run_steps(PATH, [Step("restore", f"{PATH}#notes")], before, after)
    merged, _ = database.merge(PATH, after, before, run(NOTES), "raise", forward=False)
    assert restored.path and merged.path and query(merged, "SELECT count(*) FROM notes") == [(2993,)]


def test_the_copy_that_a_killed_guard_left_is_removed_by_the_next(tmp_path):
    def spool(then):
        source = f"import os; from evoundo.resources.spool import Spool; s = Spool(); {then}"
        subprocess.run([sys.executable, "-c", source], env={**os.environ, "TMPDIR": str(tmp_path)}, check=True)

    spool("os._exit(0)")
    (left,) = tmp_path.iterdir()
    os.utime(left, (0, 0))
    spool("pass")
    assert list(tmp_path.iterdir()) == []


def test_a_private_file_is_read_with_its_log(tmp_path):
    db = sqlite3.connect(tmp_path / PATH, isolation_level=None)
    db.executescript("PRAGMA journal_mode = WAL;" + NOTES)
    assert database.same(driver.collect(str(tmp_path / PATH)), run(NOTES))
    db.close()


def test_a_virtual_table_without_its_module_is_reported_and_its_shadow_rows_still_come_back():
    before = run(NOTES + WITHOUT_MODULE)
    assert oracle.gaps(before) == ["has a virtual table v that cannot be opened (no such module: vss0)"]
    after = run("INSERT INTO v_chunks VALUES (1, x'00')", before)
    result, conflicts = undo(before, after, run(ADD, after))
    assert conflicts == [] and database.same(result, run(ADD, before))


def test_a_collation_that_only_the_agent_has_is_reported():
    db = connect()
    db.create_collation("mine", lambda a, b: 0)
    db.executescript("CREATE TABLE t (k TEXT COLLATE mine PRIMARY KEY)")
    (reason,) = oracle.gaps(Content(db.serialize()))
    assert "no such collation sequence: mine" in reason


def test_damage_anywhere_gets_an_answer_and_never_a_crash():
    before = run(NOTES + TAGS + SEARCH + KEEPERS)
    after, chance, noticed = run(CHURN, before), random.Random(1), 0
    assert oracle.gaps(after) == []
    for _ in range(40):
        data = bytearray(after.read())
        page = chance.randrange(len(data) // 4096) * 4096
        at = page + chance.choice([chance.randrange(16, 120), chance.randrange(3000, 4090)])
        data[at : at + 6] = chance.randbytes(6)
        damaged = Content(bytes(data[: chance.choice([len(data), len(data), page + 100])]))
        noticed += bool(oracle.gaps(damaged))
        assert database.differences(PATH, before, damaged)
        assert list(mismatches(PATH, before, damaged))
        database.excerpt(before, damaged)
        result, conflicts = database.merge(PATH, after, before, damaged, "raise", forward=True)
        assert not conflicts or result is damaged
    assert noticed > 10


def test_an_encrypted_database_is_reported():
    encrypted = Content(b"SQLite format 3\0" + random.Random(0).randbytes(4080))
    assert oracle.gaps(encrypted) == ["is damaged or encrypted (file is not a database)"]
