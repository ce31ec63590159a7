"""The driver compares a live database with its copy, and brings the copy up to date."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, nullcontext

import pytest
from databases import NOTES, PATH, query, run
from sql_agent import Agent, rows_in

from evoundo.model.errors import DamagedCopy, DamagedDataset, MachineError
from evoundo.model.ignored_places import IgnoredPlaces
from evoundo.resources.sqlite import driver, merge
from evoundo.resources.sqlite.pages import snapshot, updates
from evoundo.resources.sqlite.stamps import stamp

FILL = """
    WITH RECURSIVE n(i) AS (SELECT 10 UNION ALL SELECT i + 1 FROM n WHERE i < 400)
    INSERT INTO notes SELECT i, hex(randomblob(300)), 0 FROM n;"""
ADD = "INSERT INTO notes VALUES (3, 'dog', 3)"
modes = pytest.mark.parametrize("mode", ["wal", "delete"])


class Kept:
    def __init__(self, folder):
        (folder / "a ?#%20é").mkdir()
        (folder / "store ?#").mkdir()
        self.live, self.copy, self.update = (
            folder / "a ?#%20é" / PATH,
            folder / "store ?#/copy",
            folder / "store ?#/new",
        )
        self.agent = Agent()

    def start(self, script="", mode="wal"):
        self.agent("open", str(self.live))
        self.agent.script(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = {mode}; {NOTES} {FILL} {script}")
        assert self.follow() == []

    def compare(self, *ignored):
        places = IgnoredPlaces(tuple((True, tuple(place.split("/"))) for place in ignored))
        return driver.compare(self.live, self.copy, self.update, places, wait=0.05)

    def follow(self, *ignored):
        """The places that changed."""
        self.last = self.compare(*ignored)
        if self.last.updated:
            driver.apply_update(self.update, self.copy)
            self.update.unlink()
        assert os.listdir(self.copy.parent) == ["copy"]
        effects = merge.differences(PATH, *self.last.excerpts) if self.last.excerpts else []
        return [effect.address.partition("#")[2] for effect in effects]

    def refuses(self, error, text):
        kept = self.copy.read_bytes()
        with pytest.raises(error, match=text):
            self.compare()
        assert os.listdir(self.copy.parent) == ["copy"] and self.copy.read_bytes() == kept


@pytest.fixture
def kept(tmp_path):
    kept = Kept(tmp_path)
    yield kept
    kept.agent.kill()


def files_in(folder):
    return {path.name: (path.read_bytes(), path.stat().st_ctime_ns) for path in folder.iterdir()}


def overwrite(path, start, data):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(data)


@modes
def test_only_the_changed_row_is_in_the_excerpts_and_the_live_files_are_left_alone(kept, mode):
    kept.start(mode=mode)
    kept.agent(ADD)
    for _ in ("while it is open", "after it is closed"):
        files, copy = files_in(kept.live.parent), kept.copy.read_bytes()
        before, after = kept.compare().excerpts
        assert (query(before, "SELECT id FROM notes"), query(after, "SELECT id FROM notes")) == ([], [(3,)])
        assert (files_in(kept.live.parent), kept.copy.read_bytes()) == (files, copy)
        assert kept.update.stat().st_size < 6 * 4096 and kept.update.stat().st_mode & 0o777 == 0o600
        kept.agent("open", None)


@modes
def test_the_stamp_holds_until_the_next_write(kept, mode):
    kept.start(mode=mode)
    time.sleep(0.02)
    assert not kept.compare().updated
    seen = kept.compare().stamp
    kept.agent("SELECT count(*) FROM notes")
    assert seen == stamp(str(kept.live))
    kept.agent("UPDATE notes SET n = 3 WHERE id = 2")
    assert seen != stamp(str(kept.live))


def test_an_update_can_be_applied_again_from_any_point_and_to_a_second_copy(kept, tmp_path):
    kept.start("PRAGMA auto_vacuum = FULL; VACUUM")
    shutil.copy(kept.copy, mirror := tmp_path / "mirror")
    kept.agent("DELETE FROM notes WHERE id > 380")
    kept.compare()
    driver.apply_update(kept.update, kept.copy)
    whole, old = kept.copy.read_bytes(), mirror.read_bytes()
    assert rows_in(kept.copy) == kept.agent("rows") and len(whole) < len(old)
    for cut in (0, 5000, len(whole) - 100, len(whole)):
        mirror.write_bytes(whole[:cut] + old[cut:])
        driver.apply_update(kept.update, mirror)
        assert mirror.read_bytes() == whole
    kept.update.write_bytes(kept.update.read_bytes()[:-1])
    with pytest.raises(DamagedCopy):
        driver.apply_update(kept.update, mirror)


def test_ignored_tables_and_cells_are_in_the_copy_and_not_in_the_excerpts(kept):
    kept.start("CREATE TABLE log (line); CREATE VIRTUAL TABLE found USING fts5(line)")
    ignored = "log", "found", "new_*", "notes/*/n"
    kept.agent.script("INSERT INTO log VALUES (1); INSERT INTO found VALUES ('a'); UPDATE notes SET n = 9 WHERE id = 1")
    assert kept.follow(*ignored) == [] and kept.last.excerpts is None
    kept.agent.script(f"CREATE TABLE new_log AS SELECT * FROM notes; INSERT INTO log VALUES (2); {ADD}")
    assert kept.follow(*ignored) == ["notes/3"]
    assert query(kept.last.excerpts[1], "SELECT * FROM log") == []
    assert rows_in(kept.copy) == kept.agent("rows")
    kept.agent("DROP TABLE log")
    assert "log" in kept.follow(*ignored)
    assert query(kept.last.excerpts[0], "SELECT * FROM log") == [(1,), (2,)]


def test_an_edit_of_the_guard_is_made_on_the_copy_so_that_only_the_agents_rows_are_found(kept):
    kept.start()
    pair = merge.excerpt(run(NOTES), run(NOTES + ADD))
    kept.agent.script(f"DELETE FROM notes WHERE id = 200; {ADD}")
    assert driver.update_for(kept.copy, kept.update, *pair)
    driver.apply_update(kept.update, kept.copy)
    assert not driver.update_for(kept.copy, kept.update, *pair)
    assert kept.follow() == ["notes/200"]


def test_a_commit_with_a_torn_frame_in_the_log_was_never_made(kept):
    kept.start()
    kept.agent.script(f"{ADD}; DELETE FROM notes WHERE id = 200")
    kept.agent.kill()
    kept.agent = Agent()
    overwrite(log := kept.live.with_name(f"{PATH}-wal"), log.stat().st_size - 9, b"torn")
    assert kept.follow() == ["notes/3"]


def test_an_image_of_a_database_at_rest_takes_no_lock(kept, tmp_path, monkeypatch):
    kept.start(mode="delete")
    monkeypatch.setattr(snapshot, "_UNLOCKED_SECONDS", 60)
    monkeypatch.setattr(snapshot, "_UNLOCKED_CPU_SECONDS", 60)
    monkeypatch.delattr(snapshot.locks, "share")
    snapshot.write_image(str(kept.live), str(tmp_path / "image"), wait=60)
    assert rows_in(tmp_path / "image") == kept.agent("rows")


def test_a_database_that_stays_locked_is_an_error(kept):
    kept.start(mode="delete")
    kept.agent.script("PRAGMA cache_size = 2; BEGIN; UPDATE notes SET n = 7")
    kept.refuses(MachineError, "it is locked")
    kept.agent.script("")  # commits
    assert len(kept.follow()) == 393


@pytest.mark.parametrize("harm", ["header", "leaf", "cut short", "ignored index"])
def test_damage_never_reaches_the_copy(kept, harm):
    kept.start("CREATE INDEX by_body ON notes (body)", mode="delete")
    size = kept.live.stat().st_size
    if harm == "cut short":
        os.truncate(kept.live, size - 4096)
    else:
        overwrite(kept.live, {"header": 0, "leaf": 20 * 4096, "ignored index": size - 4096}[harm], bytes(4096))
    kept.refuses(DamagedDataset, "it is damaged")
    kept.copy.unlink()
    with pytest.raises(DamagedDataset):
        kept.compare()
    assert os.listdir(kept.copy.parent) == []


def test_damage_to_the_copy_is_not_taken_for_a_change(kept):
    kept.start()
    assert driver.damage(kept.copy) is None
    overwrite(kept.copy, 20 * 4096, bytes(4096))
    kept.refuses(DamagedCopy, "copy of the database")
    assert driver.damage(kept.copy)


def define(kept, script):
    """As a program does that has its own collation and function, and the SQLite of a later year."""
    kept.agent("open", None)
    with closing(sqlite3.connect(kept.live)) as db:
        db.create_collation("odd", lambda a, b: (a < b) - (a > b))
        db.create_function("odd", 1, str, deterministic=True)
        db.executescript(f"PRAGMA writable_schema = ON; {script}")
    overwrite(kept.live, 96, (3_999_000).to_bytes(4))


VIEW = "INSERT INTO sqlite_master VALUES ('view', 'v', 'v', 0, '{}')"


@pytest.mark.parametrize(
    "part, script",
    [
        ("table w", "CREATE TABLE w (k PRIMARY KEY COLLATE odd); CREATE INDEX i ON w (k); INSERT INTO w VALUES ('a')"),
        ("index i", "CREATE INDEX i ON notes (odd(n))"),
        ("view v", VIEW.format("CREATE VIEW v AS SELECT 1 FROM notes IN A NEW WAY")),
    ],
)
@pytest.mark.long
def test_what_this_sqlite_cannot_read_is_named_and_hides_no_other_row_and_no_damage(kept, part, script):
    kept.start(mode="delete")
    define(kept, f"{script}; {ADD}")
    assert kept.follow() == ["notes/3"] and f"cannot read: {part} (" in kept.last.gap and "," not in kept.last.gap
    define(kept, "DELETE FROM notes WHERE id = 200")
    assert kept.follow() == ["notes/200"] and part in kept.last.gap
    assert kept.follow() == [] and not kept.last.updated and part in kept.last.gap
    kept.copy.unlink()
    assert kept.follow() == [] and part in kept.last.gap
    overwrite(kept.live, 20 * 4096, bytes(4096))
    kept.refuses(DamagedDataset, "it is damaged")


def test_a_garbled_definition_is_damage_even_from_a_newer_sqlite(kept):
    kept.start(mode="delete")
    define(kept, VIEW.format("SELECT 1"))
    kept.refuses(DamagedDataset, "the definition of v is garbled")


def test_the_rows_of_a_missing_module_are_those_of_its_tables(kept):
    kept.start("""
        CREATE TABLE v_chunks (id INTEGER PRIMARY KEY, data); PRAGMA writable_schema = ON;
        INSERT INTO sqlite_master VALUES ('table', 'v', 'v', 0, 'CREATE VIRTUAL TABLE v USING vss0(e float[4])')""")
    kept.agent("INSERT INTO v_chunks VALUES (1, x'00')")
    assert kept.follow() == ["v_chunks/1"] and not kept.last.gap


WRITER = """
import sqlite3, sys, time
db = sqlite3.connect(sys.argv[1], timeout=60)
db.executescript("PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 9")
print(flush=True)
for n in range(10**9):
    db.executescript(f'''BEGIN IMMEDIATE; UPDATE notes SET n = n + 1 WHERE id = {10 + n * 7 % 190};
        UPDATE notes SET n = n - 1 WHERE id = {200 + n * 11 % 190}; COMMIT''')
    time.sleep(0.0005)"""


@modes
def test_each_state_is_one_that_was_committed_while_a_writer_never_rests(kept, mode, monkeypatch):
    kept.start(mode=mode)
    monkeypatch.setattr(snapshot, "_UNLOCKED_SECONDS", 0.001)
    monkeypatch.setattr(snapshot, "_CHUNK", 4096)
    with subprocess.Popen([sys.executable, "-S", "-c", WRITER, kept.live], stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            states = 0
            while states < 40:
                assert writer.poll() is None
                states += bool(snapshot.write_changed_pages(*map(str, (kept.live, kept.copy, kept.update)), wait=60)[0])
                updates.apply(str(kept.update), str(kept.copy), durable=False)
                with closing(sqlite3.connect(f"{kept.copy.as_uri()}?immutable=1", uri=True)) as db:
                    assert db.execute("SELECT sum(n) FROM notes").fetchone() == (3,)
        finally:
            writer.kill()


@pytest.mark.parametrize("left", ["-journal", "-wal"])
@pytest.mark.parametrize("mode", ["memory", "off"])
def test_a_file_that_another_connection_left_does_not_hide_an_open_transaction(kept, mode, left):
    kept.start(mode="delete")
    kept.live.with_name(PATH + left).touch()
    os.utime(kept.live.with_name(PATH + left), (time.time() - 5,) * 2)
    kept.agent.script(f"PRAGMA journal_mode = {mode}; PRAGMA cache_size = 2; BEGIN; UPDATE notes SET n = 7")
    time.sleep(0.02)
    with pytest.raises(snapshot.Unsteady, match="it is locked"):
        snapshot.write_changed_pages(*map(str, (kept.live, kept.copy, kept.update)), wait=0)


@pytest.mark.parametrize("last", ["commit", "open transaction", "lock for its commit", "crash"])
def test_a_writer_with_no_busy_timeout_meets_no_lock_just_after_a(kept, last, monkeypatch):
    kept.start(mode="delete")
    kept.agent(ADD)
    committed = kept.agent("rows")
    if last == "open transaction":
        kept.agent.script("BEGIN; DELETE FROM notes WHERE id = 200")
    if last == "lock for its commit":
        kept.agent.script("PRAGMA synchronous = FULL; BEGIN EXCLUSIVE; DELETE FROM notes WHERE id = 200")
    if last == "crash":
        kept.agent.script("PRAGMA cache_size = 2; BEGIN; DELETE FROM notes WHERE id > 9")
        kept.agent.process.kill()
        kept.agent.process.wait()
        time.sleep(0.02)
    else:
        monkeypatch.setattr(snapshot, "is_settled", lambda *times: False)
    monkeypatch.delattr(snapshot.locks, "share")
    snapshot.write_changed_pages(*map(str, (kept.live, kept.copy, kept.update)), wait=5)
    updates.apply(str(kept.update), str(kept.copy), durable=False)
    assert rows_in(kept.copy) == committed


@pytest.mark.parametrize("end", ["COMMIT", "ROLLBACK", None])
def test_a_write_that_leaves_the_same_times_is_noticed(kept, end, monkeypatch):
    """As on a file system with a coarse clock. The transaction starts in the middle of the reading."""
    kept.start(mode="delete")
    status, fstat, differing = kept.live.stat(), os.fstat, snapshot._Attempt._differing

    def interrupted(*arguments):
        monkeypatch.setattr(snapshot._Attempt, "_differing", differing)
        for page in differing(*arguments):
            if page[0] == 1:
                kept.agent.script("PRAGMA cache_size = 2; BEGIN; UPDATE notes SET n = 7")
            yield page
        if end:
            kept.agent(end)

    kept.agent("UPDATE notes SET n = 5 WHERE id = 2")
    committed = kept.agent("rows")
    monkeypatch.setattr(os, "fstat", lambda fd: status if fstat(fd).st_ino == status.st_ino else fstat(fd))
    monkeypatch.setattr(snapshot, "is_settled", lambda *times: False)
    monkeypatch.setattr(snapshot, "_CHUNK", 4096)
    monkeypatch.setattr(snapshot._Attempt, "_differing", interrupted)
    with nullcontext() if end else pytest.raises(snapshot.Unsteady):
        snapshot.write_changed_pages(*map(str, (kept.live, kept.copy, kept.update)), wait=0)
        updates.apply(str(kept.update), str(kept.copy), durable=False)
        assert rows_in(kept.copy) == (kept.agent("rows") if end == "COMMIT" else committed)


def test_a_commit_in_exclusive_locking_mode_is_noticed_though_it_is_not_counted(kept, monkeypatch):
    kept.start("PRAGMA locking_mode = exclusive; PRAGMA synchronous = FULL;", mode="delete")
    kept.agent.script("UPDATE notes SET n = 5 WHERE id = 2; BEGIN; UPDATE notes SET n = 7 WHERE id = 200")
    status, fstat, write_update = kept.live.stat(), os.fstat, snapshot.write_update

    def interrupted(*arguments, **sizes):
        monkeypatch.setattr(snapshot, "write_update", write_update)
        count = write_update(*arguments, **sizes)
        kept.agent.script("BEGIN; UPDATE notes SET n = 8 WHERE id = 300")  # commits the first
        return count

    monkeypatch.setattr(os, "fstat", lambda fd: status if fstat(fd).st_ino == status.st_ino else fstat(fd))
    monkeypatch.setattr(snapshot, "is_settled", lambda *times: False)
    monkeypatch.setattr(snapshot, "write_update", interrupted)
    snapshot.write_changed_pages(*map(str, (kept.live, kept.copy, kept.update)), wait=5)
    updates.apply(str(kept.update), str(kept.copy), durable=False)
    kept.agent("ROLLBACK")
    assert rows_in(kept.copy) == kept.agent("rows")
