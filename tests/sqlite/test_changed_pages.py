"""The rows found by way of changed pages are those that the full comparison finds, and those that the agent wrote.

EVOUNDO_TEST_SEEDS=500 runs more histories.
"""

import os
import random
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest
from databases import connect
from sql_agent import Agent, rows_in, rows_of

from evoundo.model.ignored_places import IgnoredPlaces
from evoundo.resources.spool import content_at
from evoundo.resources.sqlite.merge import comparison
from evoundo.resources.sqlite.merge.excerpts import cut
from evoundo.resources.sqlite.pages import excerpts, updates
from evoundo.resources.sqlite.pages.damage import damage
from evoundo.resources.sqlite.pages.snapshot import Unsteady, write_changed_pages

SCHEMA = """
    CREATE TABLE notes (id INTEGER PRIMARY KEY, body, n);
    CREATE INDEX by_body ON notes (body);
    CREATE TABLE plain (id INTEGER PRIMARY KEY AUTOINCREMENT, body, n);
    CREATE TABLE named (id TEXT PRIMARY KEY COLLATE NOCASE, body, n);
    CREATE TABLE clustered (id, body, n, PRIMARY KEY (id DESC)) WITHOUT ROWID;
    CREATE TABLE keyless (id, body, n);
    CREATE TABLE children (id INTEGER PRIMARY KEY, body, n REFERENCES notes);
    CREATE VIRTUAL TABLE own USING fts5(id, body, n);
    CREATE VIRTUAL TABLE own4 USING fts4(id, body, n);
    CREATE VIRTUAL TABLE boxes USING rtree(id, low, high);
    CREATE VIRTUAL TABLE external USING fts5(body, content=notes, content_rowid=id);
    CREATE TRIGGER ai AFTER INSERT ON notes BEGIN
        INSERT INTO external (rowid, body) VALUES (new.id, new.body); INSERT INTO keyless VALUES (0, 'added', 0); END;
    CREATE TRIGGER ad AFTER DELETE ON notes BEGIN
        INSERT INTO external (external, rowid, body) VALUES ('delete', old.id, old.body); END;
    CREATE TRIGGER au AFTER UPDATE ON notes BEGIN
        INSERT INTO external (external, rowid, body) VALUES ('delete', old.id, old.body);
        INSERT INTO external (rowid, body) VALUES (new.id, new.body); END;"""
TABLES = ["notes", "plain", "named", "clustered", "keyless", "children", "own", "own4"]
MODES = ["wal", "delete", "wal", "persist", "wal", "truncate"]
NOTHING = IgnoredPlaces()


class History:
    """Random work of an agent. `committed` is what its own connection saw after its last commit."""

    def __init__(self, seed, path):
        self.random, self.path, self.agent = random.Random(seed), str(path), Agent()
        pick = self.random.choice
        self.settings = f"""
            PRAGMA page_size = {pick([512, 512, 1024, 4096, 65536])}; PRAGMA auto_vacuum = {seed % 5 % 3};
            PRAGMA encoding = '{pick(["UTF-8", "UTF-8", "UTF-16be"])}'; PRAGMA secure_delete = {pick([0, 0, 1])};
            PRAGMA locking_mode = {pick(["normal", "normal", "exclusive"])}; PRAGMA journal_mode = {MODES[seed % 6]};
            PRAGMA synchronous = OFF; PRAGMA cache_size = 2; PRAGMA wal_autocheckpoint = {pick([7, 100, 1000])};"""
        self.reopen()
        self.agent.script(f"BEGIN; {SCHEMA} COMMIT")
        self.agent("BEGIN")
        for table in TABLES:
            self.insert(table, 40)
        self.agent("COMMIT")
        self.committed = self.agent("rows")

    def reopen(self):
        self.agent("open", self.path)
        self.agent.script(self.settings)

    def value(self):
        pick = self.random.choice
        long = "w" * self.random.randrange(400, 6000)
        return pick([None, 1, 1.0, "1", b"1", "tea", f"cat {pick(range(99))}", long + "a", long.encode()])

    def insert(self, table, count):
        for _ in range(count):
            odd = [0.5, "", b"\0", "é\0", f"{'k' * 1200}{self.number()}"] if table in ("named", "clustered") else []
            ids = [None, *self.random.choices(range(-50, 300), k=12), -(2**62), 2**60, -70_000, 2**40, *odd]
            id = self.random.choice(ids)
            with suppress(sqlite3.IntegrityError):
                self.agent(f"INSERT INTO {table} (id, body, n) VALUES (?, ?, ?)", id, self.value(), self.number())

    def number(self):
        return self.random.randrange(2, 60)

    def write(self):
        table, pick, agent = self.random.choice(TABLES), self.random.choice, self.agent
        some = f"id % {pick([1, 2, 7, 30, 30, 90])} = {pick([0, 0, 1])}"
        match pick(["insert", "insert", "update", "in place", "in place", "delete", "key", "again", "blob", "box"]):
            case "insert":
                self.insert(table, pick([1, 1, 3, 25]))
            case "update":
                agent(f"UPDATE {table} SET body = ? WHERE {some}", self.value())
            case "in place":  # it keeps the size, so SQLite writes only the page with the row's end
                agent(f"UPDATE {table} SET n = ? WHERE {some} AND length(body) > 400", self.number())
            case "delete":
                agent(f"DELETE FROM {table} WHERE {pick([some, some, some, '1'])}")
            case "key":
                agent(f"UPDATE OR IGNORE {table} SET id = id + 1 WHERE {some}")
            case "again":
                agent(f"INSERT INTO keyless SELECT * FROM keyless WHERE {some} LIMIT 3")
                agent("DELETE FROM keyless WHERE rowid = (SELECT min(rowid) FROM keyless)")
            case "blob":
                for (id,) in agent("SELECT id FROM plain WHERE typeof(body) = 'blob' AND abs(id) < 999 LIMIT 2"):
                    agent("blob", "plain", "body", id)
            case "box":
                agent("INSERT OR REPLACE INTO boxes VALUES (?, 0, ?)", self.number(), self.number())

    def step(self):
        """Yields whenever the database is to be looked at: True if a transaction is open then."""
        pick, agent = self.random.choice, self.agent
        match pick(["write"] * 8 + ["rollback", "crash", "upkeep", "upkeep", "reopen", "schema"]):
            case "write":
                for _ in range(pick([1, 1, 2, 5])):
                    self.write()
            case "rollback" | "crash" as end:
                self.write()
                self.committed = agent("rows")
                agent("BEGIN")
                for _ in range(5):
                    self.write()
                if end == "crash":
                    agent.kill()
                    yield False
                    self.agent = Agent()
                    self.reopen()
                else:
                    yield True
                    agent(pick(["ROLLBACK", "ROLLBACK", "COMMIT"]))
            case "upkeep":
                self.write()
                checkpoint = f"PRAGMA wal_checkpoint({pick(['PASSIVE', 'RESTART', 'TRUNCATE'])})"
                optimize = "INSERT INTO own (own) VALUES ('optimize')"
                agent.script(pick([checkpoint, checkpoint, "VACUUM", "PRAGMA incremental_vacuum", optimize]))
            case "reopen":
                self.write()
                self.committed = agent("rows")
                agent("open", None)
                yield False
                self.reopen()
            case "schema":
                table = "CREATE TABLE IF NOT EXISTS extra AS SELECT * FROM plain"
                agent.script(pick([table, "DROP TABLE IF EXISTS extra", "PRAGMA page_size = 2048; VACUUM", "ANALYZE"]))
        self.committed = self.agent("rows")
        yield False


def rows(pair):
    found = []
    for content in pair or (None, None):
        with closing(connect(content)) as db:
            found.append(rows_of(db))
    return found


def shape(path):
    with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as db:
        return sorted(db.execute("SELECT name FROM sqlite_master")), db.execute("PRAGMA page_size").fetchall()


@pytest.mark.parametrize("seed", range(int(os.environ.get("EVOUNDO_TEST_SEEDS", "6"))))
@pytest.mark.long
def test_the_cheap_comparison_finds_what_the_full_one_does_and_what_the_agent_wrote(tmp_path, monkeypatch, seed):
    live, copy, later, update = (str(tmp_path / name) for name in ("live", "copy", "later", "update"))
    history, cheap = History(seed, live), 0
    try:
        open(copy, "w").close()
        write_changed_pages(live, copy, update, wait=5)
        updates.apply(update, copy, durable=False)
        before = rows_in(copy)
        assert before == history.committed
        for is_open in (is_open for _ in range(14) for is_open in history.step()):
            updates.remove_all(update)
            try:
                seen = write_changed_pages(live, copy, update, wait=0.03)
            except Unsteady:
                # An exclusive lock with no journal beside it could be a transaction that keeps its journal in memory.
                is_unclear = "exclusive" in history.settings and not os.path.exists(f"{live}-journal")
                assert (is_open or is_unclear) and MODES[seed % 6] != "wal"
                continue
            shutil.copy(copy, later)
            updates.apply(update, later, durable=False)
            after = rows_in(later)
            assert after == history.committed
            # With no change held in memory, the excerpts are cut as for a million rows.
            monkeypatch.setattr(comparison, "_HELD_BYTES", history.random.choice([0, 1 << 20]))
            old, new = full = rows(excerpts.by_all_rows(copy, update, NOTHING).pair)
            assert (old - new, new - old) == (before - after, after - before)
            monkeypatch.setattr(comparison, "_HELD_BYTES", history.random.choice([0, 1 << 20]))
            if seen.changed and shape(copy) == shape(later):
                assert rows(excerpts.by_changed_pages(copy, update, NOTHING).pair) == full
                assert rows(cut(content_at(copy), content_at(later)) if full[0] or full[1] else None) == full
                cheap += 1
            os.replace(later, copy)
            before = after
    finally:
        history.agent.kill()
    assert cheap >= 5


@pytest.mark.parametrize("seed", range(int(os.environ.get("EVOUNDO_TEST_SEEDS", "1"))))
def test_a_page_that_is_torn_misplaced_or_never_written_does_not_pass_for_a_change(tmp_path, seed):
    copy, live, update = (tmp_path / name for name in ("copy", "live", "update"))
    with closing(sqlite3.connect(live)) as db:
        db.executescript("""
            PRAGMA synchronous = OFF; PRAGMA page_size = 512;
            CREATE TABLE notes (id INTEGER PRIMARY KEY, body); CREATE TABLE log (line); CREATE INDEX i ON log (line);
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300)
            INSERT INTO notes SELECT i, printf('%.*c', iif(i % 20, 90, 1500), 'a') FROM n;
            INSERT INTO log SELECT 'line ' || id FROM notes; DELETE FROM notes WHERE id BETWEEN 100 AND 150""")
        shutil.copy(live, copy)
        db.executescript("""
            DELETE FROM notes WHERE id % 37 = 0 OR id BETWEEN 200 AND 230;
            INSERT INTO notes SELECT NULL, body FROM notes LIMIT 60; INSERT INTO log SELECT id FROM notes LIMIT 99""")
    old, new = ([data[at : at + 512] for at in range(0, len(data), 512)] for data in map(Path.read_bytes, (copy, live)))
    chance, refused = random.Random(seed), 0
    for _ in range(120):
        pages, at = list(new), chance.randrange(1, len(old))
        flipped = bytearray(new[at])
        flipped[chance.randrange(24)] ^= 1 << chance.randrange(8)
        pages[at] = chance.choice([new[at][:256] + bytes(256), chance.choice(new[1:]), old[at], bytes(flipped)])
        live.write_bytes(b"".join(pages))
        changed = [(n + 1, page) for n, page in enumerate(pages) if [page] != old[n : n + 1]]
        updates.remove_all(str(update))
        updates.write_update(str(update), changed, page_size=512, page_count=len(pages))
        if damage(str(live)):
            refused += 1
            with pytest.raises(sqlite3.DatabaseError):
                excerpts.excerpts_of(str(copy), str(update), IgnoredPlaces(((True, ("log",)),)))
    assert refused > 40
