"""Other programs' writes to a database are journalled, and can be undone."""

import os
import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
from driver import FEW_STATES, attach, probe, python
from stores import store_bytes

import evoundo
from evoundo.guard import erase, trace
from evoundo.guard.harness import OpenHarness
from evoundo.guard.overview import status
from evoundo.guard.propose import judge
from evoundo.guard.restore import bring_back
from evoundo.live import pacing, rows
from evoundo.live.swap import Swap
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run

NOTES = "CREATE TABLE notes (id INTEGER PRIMARY KEY, body); INSERT INTO notes VALUES (1, 'tea'), (2, 'cat');"
WAL = "PRAGMA journal_mode = WAL;"
NO_MIRROR = FEW_STATES + "[mirror]\nenabled = false\n"
BOTH = {1: "tea", 2: "cat"}


def execute(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def notes(path):
    with closing(sqlite3.connect(path)) as db:
        return dict(db.execute("SELECT id, body FROM notes"))


def effects(entry):
    return [(effect.address, effect.change) for effect in entry.effects]


def copies(harness):
    return sorted((harness.root / ".evoundo/copies").iterdir())


@pytest.fixture
def db(harness):
    execute(path := harness.root / "memory.db", WAL + NOTES)
    return path


@pytest.fixture
def guard(harness, db):
    return harness.guard({"a.md": "a\n"})


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("DELETE FROM notes WHERE id = 1", [("memory.db#notes/1", "deleted")]),
        ("UPDATE notes SET body = 'dog' WHERE id = 2", [("memory.db#notes/2", "modified")]),
        ("DROP TABLE notes", [("memory.db#notes", "deleted")]),
        ("ALTER TABLE notes DROP body", [("memory.db#notes/.body", "deleted")]),
    ],
)
@pytest.mark.long
def test_rows_are_journalled_and_undone_and_the_undo_is_not_journalled_again(guard, db, script, expected):
    execute(db, script)
    [entry] = guard.log()
    assert (entry.kind, effects(entry)) == ("outside", expected)
    guard.undo(entry.id)
    assert notes(db) == BOTH and [entry.kind for entry in guard.log()] == ["outside", "undo"]


def test_a_conflict_names_the_later_write_and_a_cascade_undoes_it(guard, db):
    for body in "one", "two":
        execute(db, f"UPDATE notes SET body = '{body}' WHERE id = 1")
        guard.log()
    execute(db, "INSERT INTO notes VALUES (3, 'stays')")
    first, second, _ = guard.log()
    with pytest.raises(evoundo.Conflict) as raised:
        guard.undo(first.id)
    assert [(one.address, one.by) for one in raised.value.conflicts] == [("memory.db#notes/1", second.id)]
    guard.undo(first.id, cascade=True)
    assert notes(db) == BOTH | {3: "stays"}


def cut_short(path):
    os.truncate(path, 5000)


LOSSES = {
    "deleted": os.unlink,
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": cut_short,
    "overwritten": lambda path: path.write_bytes(b"garbage" * 999),
}


@pytest.mark.parametrize("lose", LOSSES.values(), ids=LOSSES)
@pytest.mark.long
def test_a_lost_database_comes_back_as_last_seen_and_keeps_its_history(harness, guard, db, lose):
    execute(db, "INSERT INTO notes VALUES (3, 'new')")
    guard.log()
    lose(db)
    inserted, lost = guard.log()
    assert [effect.address for effect in lost.effects] == ["memory.db"] and not copies(harness)
    guard.undo(lost.id)
    assert notes(db) == BOTH | {3: "new"}
    guard.undo(inserted.id)
    assert notes(db) == BOTH and len(guard.log()) == 4


def test_a_deleted_database_comes_back_while_its_program_holds_it_open(harness, guard, db, monkeypatch):
    def apply_after_a_write(swap, root, apply=Swap.apply):
        agent.execute("INSERT INTO notes (body) VALUES ('unseen')")
        apply(swap, root)

    monkeypatch.setattr(Swap, "apply", apply_after_a_write)
    with closing(sqlite3.connect(db, isolation_level=None)) as agent:
        agent.execute("INSERT INTO notes VALUES (3, 'seen')")
        guard.log()
        db.unlink()
        for id in 4, 5:
            agent.execute("INSERT INTO notes VALUES (?, 'unseen')", [id])
            _, deleted = guard.log()
        assert effects(deleted) == [("memory.db", "deleted")]
        assert "Restart" in guard.undo(deleted.id).warnings[0]
        assert sorted(harness.tree()) == ["a.md", "memory.db"]
    assert notes(db) == BOTH | {3: "seen"}


@pytest.mark.parametrize("script", ["", WAL + "CREATE TABLE notes (id INTEGER PRIMARY KEY, body)"])
def test_an_empty_database_that_was_made_since_is_not_in_the_way(guard, db, script):
    db.unlink()
    [deleted] = guard.log()
    with closing(sqlite3.connect(db, isolation_level=None)) as agent:
        agent.executescript(script)
        guard.undo(deleted.id)
        assert dict(agent.execute("SELECT * FROM notes")) == notes(db) == BOTH


def test_a_new_database_with_rows_is_in_the_way(guard, db):
    db.unlink()
    guard.log()
    execute(db, "CREATE TABLE notes (id INTEGER PRIMARY KEY, body); INSERT INTO notes VALUES (1, 'later')")
    deleted, created = guard.log()
    with pytest.raises(evoundo.Conflict) as raised:
        guard.undo(deleted.id)
    assert [one.by for one in raised.value.conflicts] == [created.id] and notes(db) == {1: "later"}
    guard.undo(deleted.id, cascade=True)
    assert notes(db) == BOTH


def test_a_moved_database_keeps_its_copy_and_its_history(harness, guard, db):
    execute(db, "DELETE FROM notes WHERE id = 1")
    guard.log()
    kept = copies(harness)
    db.rename(moved := harness.root / "moved.db")
    deleted, move = guard.log()
    assert [(e.source, e.address) for e in move.effects] == [("memory.db", "moved.db")] and copies(harness) == kept
    guard.undo(deleted.id)
    assert notes(moved) == BOTH
    guard.undo(move.id)
    assert notes(db) == BOTH and not moved.exists() and len(guard.log()) == 4


def test_an_attached_database_has_a_history(harness):
    execute(db := harness.outside / "memory.db", NOTES)
    guard = harness.guard({}, FEW_STATES + attach("memory", db))
    execute(db, "DELETE FROM notes WHERE id = 2")
    guard.log()
    db.unlink()
    rows, deleted = guard.log()
    assert (effects(rows), effects(deleted)) == ([("@memory#notes/2", "deleted")], [("@memory", "deleted")])
    guard.undo(rows.id, cascade=True)
    assert notes(db) == BOTH


def test_writes_to_ignored_tables_and_cells_make_no_entry_and_come_back_with_the_database(harness, db):
    execute(db, "CREATE TABLE chat (line); ALTER TABLE notes ADD used")
    guard = harness.guard({}, FEW_STATES + '[harness]\nignore = ["memory.db#chat", "memory.db#notes/*/used"]\n')
    execute(db, "INSERT INTO chat VALUES ('a transcript'); UPDATE notes SET used = 1")
    assert guard.log() == []
    execute(db, "INSERT INTO chat VALUES ('more talk'); DELETE FROM notes WHERE id = 1")
    [entry] = guard.log()
    change = OpenHarness(harness.root).store.load(entry.id).change
    assert effects(entry) == [("memory.db#notes/1", "deleted")]
    assert not any(b"more talk" in side["memory.db"].content.read() for side in (change.before, change.after))
    db.unlink()
    guard.undo(guard.log()[-1].id)
    assert b"more talk" in db.read_bytes()


def flip(path):
    path.write_bytes(path.read_bytes().replace(b"tea", b"tee"))


@pytest.mark.parametrize("harm", [os.unlink, cut_short, flip])
def test_a_missing_or_damaged_copy_is_taken_again_without_an_entry(harness, db, harm):
    guard = harness.guard({}, NO_MIRROR)
    harm(*copies(harness))
    os.utime(db)
    assert guard.log() == []
    execute(db, "DELETE FROM notes WHERE id = 2")
    assert [effects(entry) for entry in guard.log()] == [[("memory.db#notes/2", "deleted")]]


@pytest.mark.parametrize("gone", [".evoundo/copies", ".evoundo"])
def test_the_mirror_has_the_copy_as_last_seen(harness, guard, db, gone):
    for id in 3, 4:
        execute(db, f"INSERT INTO notes VALUES ({id}, 'new')")
        last = guard.log()[-1]
    guard.undo(last.id)
    shutil.rmtree(harness.root / gone)
    db.unlink()
    guard.undo(guard.log()[-1].id)
    assert notes(db) == BOTH | {3: "new"}


def test_a_database_that_goes_with_its_copy_is_journalled_as_lost(harness, db):
    guard = harness.guard({}, NO_MIRROR)
    shutil.rmtree(harness.root / ".evoundo/copies")
    db.unlink()
    [entry] = guard.log()
    with pytest.raises(evoundo.Conflict, match="no copy"):
        guard.undo(entry.id)


def test_a_database_that_is_ignored_and_tracked_again_makes_no_entry(harness, guard, db):
    for ignore, count in ('"memory.db"', 0), ("", 1):
        harness.write({"evoundo.toml": f"[harness]\nignore = [{ignore}]\n"})
        execute(db, "UPDATE notes SET body = body || '!'")
        assert {e.address.partition("#")[0] for entry in guard.log() for e in entry.effects} == {"evoundo.toml"}
        assert len(copies(harness)) == count


def test_a_check_sees_journalled_rows_as_they_were_before_and_after(harness, db):
    check = python("import sqlite3; assert sqlite3.connect('memory.db').execute('SELECT * FROM notes').fetchall()")
    guard = harness.guard({}, FEW_STATES + probe(check))
    execute(db, "DELETE FROM notes")
    [entry] = guard.log()
    change = (opened := OpenHarness(harness.root)).store.load(entry.id).change
    verdict = judge(opened, opened.look(), Proposal(), observed=Run(change.before, change.after)).verdict
    assert (verdict.recoverability, [finding.kind for finding in verdict.findings]) == ("recoverable", ["check"])


def test_a_later_write_to_an_ignored_cell_is_no_conflict_and_keeps_its_value(harness, db):
    execute(db, "ALTER TABLE notes ADD used; ALTER TABLE notes ADD meta")
    ignore = '[harness]\nignore = ["memory.db#notes/*/used", "memory.db#notes/*/meta/seen"]\n'
    guard = harness.guard({}, FEW_STATES + ignore)
    execute(
        db, """UPDATE notes SET body = 'milk', used = 1 WHERE id = 1; INSERT INTO notes VALUES (3, 'new', 1, '{}')"""
    )
    guard.log()
    execute(db, """UPDATE notes SET used = 2; UPDATE notes SET meta = '{"seen": 2}' WHERE id = 3""")
    [entry] = guard.log()
    guard.undo(entry.id)
    with closing(sqlite3.connect(db)) as reader:
        assert reader.execute("SELECT body, used FROM notes").fetchall() == [("tea", 2), ("cat", 2)]


def test_a_locked_database_holds_up_nothing_and_is_named(harness, monkeypatch):
    monkeypatch.setitem(rows._WAITS, "all", 0.01)
    execute(db := harness.root / "memory.db", NOTES)
    guard = harness.guard({})
    with closing(sqlite3.connect(db, isolation_level=None)) as agent:
        agent.executescript("PRAGMA cache_size = 1; BEGIN EXCLUSIVE; INSERT INTO notes VALUES (3, zeroblob(99999))")
        harness.write({"a.md": "a\n"})
        assert status(OpenHarness(harness.root)).warnings == (
            "memory.db is not fully journalled now: it cannot be read: it is locked.",
        )
        agent.commit()
    assert [effects(entry) for entry in guard.log()] == [[("a.md", "created")], [("memory.db#notes/3", "created")]]
    assert status(OpenHarness(harness.root)).warnings == ()


@pytest.mark.parametrize("by_id", [False, True])
def test_forget_leaves_no_deleted_row_in_the_store_or_its_mirror(harness, guard, db, state_home, by_id):
    execute(db, "INSERT INTO notes VALUES (3, 'hunter2 ' || hex(zeroblob(9000))), (4, 'stays')")
    [inserted] = guard.log()
    execute(db, "PRAGMA secure_delete = OFF; DELETE FROM notes WHERE id = 3")
    erasure = erase.forget(OpenHarness(harness.root), inserted.id if by_id else "memory.db", lambda erasure: True)
    assert len(erasure.entries) == len(guard.log()) == 2 and "VACUUM" in erasure.warnings[0]
    mirrored = b"".join(path.read_bytes() for path in state_home.rglob("copies/*"))
    assert b"hunter2" in db.read_bytes() and b"hunter2" not in store_bytes(harness.root) + mirrored
    execute(db, "DELETE FROM notes WHERE id = 1")
    assert effects(guard.log()[-1]) == [("memory.db#notes/1", "deleted")] and b"stays" in mirrored


def test_doctor_replaces_a_damaged_copy_and_no_row_is_missed(harness, guard, db):
    flip(*copies(harness))
    assert "The store's copy of memory.db was damaged" in harness.cli("doctor").stdout
    execute(db, "DELETE FROM notes WHERE id = 1")
    flip(*copies(harness))
    guard.undo(guard.log()[-1].id)
    assert notes(db) == BOTH


def test_a_watcher_gathers_the_rows_of_a_busy_database_and_sees_a_quiet_one_at_once(harness, db, monkeypatch):
    execute(db, "CREATE TABLE chat (line)")
    harness.guard({}, FEW_STATES + '[harness]\nignore = ["memory.db#chat"]\n')
    opened, now = OpenHarness(harness.root), [time.time()]
    opened.live.rows = "due"
    for module in pacing, rows:
        monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: now[0]))
    monkeypatch.setattr(pacing, "_PAUSE_PER_COST", 0)

    def after(seconds, script=""):
        now[0] += seconds
        execute(db, script)
        return opened.look()

    insert = "INSERT INTO notes (body) VALUES ('more')"
    assert after(2, insert).outside and not after(0.1, insert).outside
    assert len((scan := after(2)).outside.effects) == 1
    pauses = [(scan := after(10, insert)).readings["memory.db"].pause for _ in range(3)]
    assert pauses == sorted(set(pauses)) and not opened.live.rows_due(scan)
    execute(db, insert)
    assert not opened.live.rows_due(scan)
    now[0] += pauses[-1]
    assert opened.live.rows_due(scan) and after(0).outside
    head = opened.store.head()
    assert not after(60, "INSERT INTO chat VALUES ('talk')").outside and opened.store.head() == head
    assert not after(301).outside and b"talk" in copies(harness)[0].read_bytes()


def test_entries_that_list_only_a_table_are_blamed_only_for_their_own_rows(harness, guard, db):
    many = "WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 1001) INSERT INTO notes (body) SELECT i FROM n;"
    for script in (
        "UPDATE notes SET body = 'one' WHERE id = 1",
        many + "UPDATE notes SET body = 'two' WHERE id = 1",
        many,
    ):
        execute(db, script)
        guard.log()
    first, second, third = guard.log()
    assert effects(third) == [("memory.db#notes", "modified")]
    assert [found.entry for found in trace.blame(OpenHarness(harness.root), "memory.db#notes/1")] == [second, first]
    with pytest.raises(evoundo.Conflict) as raised:
        guard.undo(first.id)
    assert [one.by for one in raised.value.conflicts] == [second.id]


def test_bisect_finds_the_write_that_lost_a_row(harness, guard, db):
    for script in "INSERT INTO notes VALUES (3, 'new')", "DELETE FROM notes WHERE id = 1", "DROP TABLE notes":
        execute(db, script)
        guard.log()
    has_tea = python("import sqlite3; assert (1, 'tea') in sqlite3.connect('memory.db').execute('SELECT * FROM notes')")
    assert trace.bisect(OpenHarness(harness.root), has_tea, lambda *trial: None) == guard.log()[1]


def test_a_store_from_before_there_were_copies_gets_one_without_an_entry(harness, guard, db):
    store = OpenHarness(harness.root).store
    with store.objects.writing() as writer:
        head = replace(store.snapshot(), copies={}).write(writer)
    store.move_head(head)
    (store.folder / "version").write_text("2\n")
    execute(db, "DELETE FROM notes WHERE id = 1")
    assert guard.log() == [] and len(copies(harness)) == 1
    db.unlink()
    guard.undo(guard.log()[0].id)
    assert notes(db) == {2: "cat"}


def paused(harness, pace):
    """As beside a busy database, whose next reading is far off."""
    (opened := OpenHarness(harness.root)).look()
    last = pacing.read_readings(opened.store.folder)["memory.db"]
    pacing.write_readings(opened.store.folder, {"memory.db": replace(last, pause=600)})
    opened.live.rows = pace
    return opened


@pytest.mark.parametrize("pace", ["due", "cheap"])
def test_rows_come_back_after_a_wipe_though_the_database_was_made_anew_at_once(harness, db, pace):
    harness.guard({f"{n}.md": "a\n" for n in range(4)})
    opened = paused(harness, pace)
    for path in harness.root.glob("[!.]*"):
        path.unlink()
    execute(db, NOTES + "DELETE FROM notes; INSERT INTO notes VALUES (3, 'new')")
    opened.look()
    bring_back(OpenHarness(harness.root))
    assert notes(db) == BOTH | {3: "new"}


def test_a_database_that_is_replaced_is_read_without_a_pause(harness, guard, db):
    opened = paused(harness, "due")
    execute(other := harness.outside / "other.db", NOTES + "DELETE FROM notes WHERE id = 1")
    other.replace(db)
    assert effects(opened.look().outside) == [("memory.db#notes/1", "deleted")]
