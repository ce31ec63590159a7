"""vec0 tables, written and searched with the real extension."""

import random
import sqlite3
import sys
from contextlib import closing, contextmanager, suppress

import pytest
from driver import python

import evoundo
from evoundo.guard.doctor import diagnose
from evoundo.model.content import Content
from evoundo.resources.sqlite import merge, oracle, vec0

sqlite_vec = pytest.importorskip("sqlite_vec")

PATH = "memory.db"
POLICY = "[verify]\nstates = 12\nreruns = 1\n"
ITEMS = """
    CREATE VIRTUAL TABLE vec_items USING vec0(embedding float[2], chunk_size=8);
    INSERT INTO vec_items (rowid, embedding) VALUES (1, '[1, 0]'), (2, '[0, 1]');"""
ADD = "INSERT INTO vec_items (rowid, embedding) VALUES (7, '[5, 5]');"
LATER = "INSERT INTO vec_items (rowid, embedding) VALUES (8, '[4, 4]');"
EVERYTHING = """CREATE VIRTUAL TABLE v USING vec0(
    user integer partition key, id text primary key, small int8[3] distance_metric=cosine, bits bit[8], e FLOAT[2],
    genre text, score float, seen boolean, +body text, chunk_size=8);"""
# As OpenClaw keeps its memory: a table of chunks, a full-text table that triggers fill, and vectors under the same ids.
OPENCLAW = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE chunks (chunk_rowid INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, text TEXT NOT NULL) STRICT;
    CREATE VIRTUAL TABLE chunks_fts USING fts5(text, id UNINDEXED);
    CREATE TRIGGER ai AFTER INSERT ON chunks BEGIN
        INSERT INTO chunks_fts (rowid, text, id) VALUES (NEW.chunk_rowid, NEW.text, NEW.id); END;
    CREATE VIRTUAL TABLE IF NOT EXISTS chunks_vec USING vec0(\n  id TEXT PRIMARY KEY,\n  embedding FLOAT[1536]\n);"""


def row(id, n=1):
    return f"""INSERT INTO v VALUES ('{id}', {n % 3}, vec_int8('[{n}, 2, 3]'), vec_bit(x'{n:02x}'), '[{n}, 1]',
        '{"a genre with a long name " * (n % 2)}{n}', {n}.5, {n % 2}, 'body {n}');"""


def chunk(id, n):
    return f"""INSERT INTO chunks (id, text) VALUES ('{id}', 'about {id}');
        INSERT INTO chunks_vec VALUES ('{id}', '{[n] * 1536}');"""


def connect(path=":memory:"):
    db = sqlite3.connect(path, isolation_level=None)
    db.enable_load_extension(True)
    sqlite_vec.load(db)
    return db


def command(script):
    return python(
        f"import sqlite3; db = sqlite3.connect({PATH!r}); db.enable_load_extension(True)\n"
        f"db.load_extension({sqlite_vec.loadable_path()!r}); db.executescript({script!r})"
    )


@pytest.fixture
def db(harness):
    with closing(connect(harness.root / PATH)) as db:
        yield db


def nearest(db):
    return [id for (id,) in db.execute("SELECT rowid FROM vec_items WHERE embedding MATCH '[5, 6]' AND k = 9")]


def outside(guard, db, script):
    db.executescript(script)
    return guard.log()[-1]


def addresses(entry):
    return [effect.address.removeprefix(f"{PATH}#") for effect in entry.effects]


@contextmanager
def without_extension(tmp_path):
    """For the guard's child processes too, which get its path."""
    (tmp_path / "sqlite_vec.py").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        patch.delitem(sys.modules, "sqlite_vec")
        yield


@pytest.mark.long
def test_a_row_is_undone_beside_a_later_one_and_the_search_shows_it(harness, db):
    db.executescript(ITEMS)
    guard = harness.guard({}, POLICY)
    verdict = guard.propose(run=command(ADD))
    assert (verdict.recoverability, addresses(verdict)) == ("recoverable", ["vec_items/7"]), verdict.explain()
    assert {"after: new row", "after: sibling row"} <= verdict.states.kinds.keys()
    assert addresses(outside(guard, db, LATER)) == ["vec_items/8"] and nearest(db) == [7, 8, 2, 1]
    undone = guard.undo(verdict.id)
    assert nearest(db) == [8, 2, 1]
    guard.undo(undone.id)
    db.execute("UPDATE vec_items SET embedding = '[9, 9]' WHERE rowid = 7")
    with pytest.raises(evoundo.Conflict, match="vec_items/7 was changed since"):
        guard.undo(verdict.id)


@pytest.mark.long
@pytest.mark.parametrize(
    "start, script, effects",
    [
        (EVERYTHING + row("a") + row("b", 2), "DELETE FROM v WHERE id = 'a';" + row("a", 5), ["v/a"]),
        (ITEMS, "DROP TABLE vec_items", ["vec_items"]),
        ("CREATE TABLE t (a);", EVERYTHING + row("a"), ["v"]),
        (ITEMS, "DROP TABLE vec_items; CREATE VIRTUAL TABLE vec_items USING vec0(embedding float[3])", ["vec_items"]),
        (OPENCLAW + chunk("a", 1), chunk("b", 2), ["chunks/2", "chunks_fts/2", "chunks_vec/b"]),
        (
            "CREATE TABLE t (id INTEGER PRIMARY KEY, e CHECK (vec_length(e) = 1));",
            "INSERT INTO t VALUES (1, '[1]')",
            ["t/1"],
        ),
    ],
    ids=["every kind of column", "dropped", "created", "another length", "openclaw", "a function alone"],
)
def test_a_change_is_verified_made_and_undone(harness, db, start, script, effects):
    db.executescript(start)
    guard, before = harness.guard({}, POLICY), rows_in(db)
    verdict = guard.propose(run=command(script))
    assert (verdict.decision, addresses(verdict)) == ("accepted", effects), verdict.explain()
    assert rows_in(db) != before and (effects != ["v/a"] or "after: new row" in verdict.states.kinds)
    guard.undo(verdict.id)
    assert rows_in(db) == before
    assert [entry.kind for entry in guard.log()] == ["mutation", "undo"]


def rows_in(db):
    names = "SELECT name, sql FROM sqlite_master WHERE name IN ('t', 'v', 'vec_items', 'chunks', 'chunks_vec')"
    return {sql: sorted(db.execute(f"SELECT * FROM {name}")) for name, sql in db.execute(names).fetchall()}


@pytest.mark.long
def test_the_journal_has_just_the_rows_that_were_written_and_takes_them_back(harness, db):
    db.executescript(EVERYTHING + "".join(row(f"k{n}", n) for n in range(40)))
    guard, chance, history = harness.guard({}), random.Random(4), []
    edits = ["e = '[7, 7]'", "genre = 'a genre with a long name, and more'", "seen = NOT seen", "body = NULL"]
    for number, edit in enumerate([*edits, None, None]):
        ids, before = chance.sample([id for (id,) in db.execute("SELECT id FROM v ORDER BY id")], 3), rows_in(db)
        write = f"UPDATE v SET {edit}" if edit else "DELETE FROM v"
        script = "".join(f"{write} WHERE id = '{id}';" for id in ids) + ("" if edit else row(f"n{number}", number))
        entry = outside(guard, db, script)
        (was,), (now,) = before.values(), rows_in(db).values()
        assert set(addresses(entry)) == {f"v/{cells[0]}" for cells in set(was) ^ set(now)}
        history.append((entry.id, before))
    for id, before in reversed(history):
        guard.undo(id)
        assert rows_in(db) == before


def test_the_oracle_sees_one_changed_vector_in_a_large_database_and_samples_it():
    with closing(connect()) as db:
        db.executescript(OPENCLAW + "".join(chunk(f"k{n}", n) for n in range(60)))
        before = Content(db.serialize())
        db.execute("UPDATE chunks_vec SET embedding = ? WHERE id = 'k50'", [str([0.5] * 1536)])
        after = Content(db.serialize())
    for pair in (before, after), oracle.sample(before, after), merge.excerpt(before, after):
        assert [found.address for found in oracle.mismatches(PATH, *pair)] == [f"{PATH}#chunks_vec/k50"]
    assert max(side.size for side in (*oracle.sample(before, after), *merge.excerpt(before, after))) < 400_000


def test_doctor_says_that_the_extension_is_missing(harness, db, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    db.executescript(ITEMS)
    harness.guard({})
    with without_extension(tmp_path):
        (warning,) = diagnose(harness.root, "test").warnings
    assert warning.startswith(f"{PATH} has a virtual table vec_items") and "[sqlite-vec]" in warning


def test_without_the_extension_the_verdict_and_the_undo_say_what_to_install(harness, db, tmp_path):
    db.executescript(ITEMS)
    guard = harness.guard({})
    entry, run = outside(guard, db, ADD), command(LATER)
    with without_extension(tmp_path):
        verdict = guard.propose(run=run)
        assert verdict.recoverability == "unknown" and "install '.[sqlite-vec]'" in verdict.explain()
        for way in {}, {"force": True}:
            with pytest.raises(evoundo.Conflict, match=r"install '\.\[sqlite-vec\]'"):
                guard.undo(entry.id, **way)
    assert nearest(db) == [7, 2, 1]
    guard.undo(entry.id)
    assert nearest(db) == [2, 1]


@pytest.mark.parametrize("script", [ADD, "UPDATE vec_items SET embedding = '[5, 6]' WHERE rowid = 1"])
def test_what_was_journalled_without_it_is_undone_whole_or_not_at_all(harness, db, tmp_path, script):
    db.executescript(ITEMS)
    guard = harness.guard({})
    with without_extension(tmp_path):
        entry = outside(guard, db, script)
    assert addresses(entry) == ["vec_items"]
    undone = guard.undo(entry.id)
    assert nearest(db) == [2, 1]
    guard.undo(undone.id)
    db.executescript(LATER)
    now = rows_in(db), nearest(db)
    for way in {}, {"keep_later": True}, {"force": True}:
        with suppress(evoundo.Conflict) if way else pytest.raises(evoundo.Conflict, match="cannot be told apart"):
            guard.undo(entry.id, **way)
        assert (rows_in(db), nearest(db)) == now


def test_a_python_that_cannot_load_extensions_is_named_as_the_cause():
    class WithoutExtensions(sqlite3.Connection):
        enable_load_extension = property()

    with closing(sqlite3.connect(":memory:", factory=WithoutExtensions)) as db:
        assert "this Python cannot load SQLite extensions" in vec0.load_for(db, [ITEMS])


def test_the_undo_of_a_rename_makes_the_table_work_again(harness, db):
    db.executescript(ITEMS)
    guard = harness.guard({})
    guard.undo(outside(guard, db, "ALTER TABLE vec_items RENAME TO other").id)
    assert nearest(db) == [2, 1]


def test_a_table_dropped_without_it_comes_back_without_it(harness, db, tmp_path):
    db.executescript(ITEMS)
    guard = harness.guard({})
    with without_extension(tmp_path):
        guard.undo(outside(guard, db, "DROP TABLE vec_items").id)
    db.executescript(ADD)
    assert nearest(db) == [7, 2, 1]
