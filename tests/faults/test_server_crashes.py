"""A commit to files, Postgres and Redis at once is cut short at every point in turn."""

import os
from contextlib import suppress
from itertools import count

import pytest
from injection import Injection
from servers import PostgresDaemon, attach_server
from stores import import_all, in_child

from evoundo import Guard, MachineError
from evoundo.live import intent
from evoundo.store import Store

pytestmark = pytest.mark.long

POLICY = "[verify]\nstates = 1\nreruns = 0\n" + attach_server("memory", "DATABASE_URL")
SCHEMA = """
    CREATE TABLE notes (id serial PRIMARY KEY, body text);
    INSERT INTO notes (body) VALUES ('a'), ('b');
    CREATE TABLE events (what text);
    INSERT INTO events VALUES ('woke'), ('woke')
"""
# A row without a key and an item of a list would show if an edit were made twice.
SQL = "DELETE FROM notes WHERE id = 1; UPDATE notes SET body = 'B'; INSERT INTO events VALUES ('woke')"
CHANGE = f'echo new > c.md; echo n > n.md; psql "$DATABASE_URL" -qc "{SQL}"'


def rows(database):
    return database("SELECT * FROM notes ORDER BY id"), database("SELECT * FROM events")


@pytest.mark.parametrize(("fault", "step"), [("kill", 1), ("interrupt", 5)])
def test_all_three_are_old_or_all_are_new(harness, postgres, redis, monkeypatch, fault, step):
    import_all("evoundo.live", "evoundo.store", "evoundo.resources.postgres", "evoundo.resources.redis")
    postgres(SCHEMA)
    redis.rpush("queue", "x", "y")
    redis.set("mood", "calm")
    guard = harness.guard({"c.md": "old\n"}, POLICY + attach_server("cache", "REDIS_URL"))

    def picture():
        return harness.tree(), rows(postgres), redis.lrange("queue", 0, -1), redis.get("mood")

    old = picture()
    keys = 'redis-cli -u "$REDIS_URL" rpush queue z; redis-cli -u "$REDIS_URL" del mood'
    assert guard.propose(run=f"{CHANGE}; {keys}").decision == "accepted"
    new = picture()
    assert all(one != other for one, other in zip(old, new, strict=True))

    def undo_the_last(point):
        injection = Injection(harness.root, fault, point)
        with suppress(KeyboardInterrupt):
            Guard(harness.root).undo(log[-1].id)
        return injection.calls

    landed, waited = set(), set()
    for point in count(1, step):
        log = guard.log()
        status, calls = in_child(lambda point=point: undo_the_last(point))
        assert status in (0, -9), calls
        if status == 0 and len(calls) < point:
            break
        with monkeypatch.context() as patch:
            patch.delenv(away := ("DATABASE_URL", "REDIS_URL")[point % 2])
            guard.log()
            waited |= {away for name in os.listdir(harness.root / ".evoundo") if name.startswith("postponed")}
        entries = guard.log()
        assert picture() == (new if len(entries) % 2 else old), point
        assert "outside" not in {entry.kind for entry in entries}, point
        landed.add(entries[-1].id != log[-1].id)
    assert calls.count(("commit", "database")) == 2 and landed == {False, True}
    assert len(waited) == (2 if fault == "kill" else 0)


def test_a_commit_that_others_have_reverted_is_not_made_again(harness, postgres, monkeypatch):
    postgres(SCHEMA)
    guard = harness.guard({"c.md": "old\n"}, POLICY)
    id = guard.propose(run=CHANGE.replace(SQL, "UPDATE notes SET body = 'x'")).id
    move_head = Store.move_head

    def fail(store, head):
        if not (store.folder / "decided").exists():
            return move_head(store, head)
        monkeypatch.setattr(Store, "move_head", move_head)
        postgres("UPDATE notes SET body = 'x'")
        raise KeyboardInterrupt

    monkeypatch.setattr(Store, "move_head", fail)
    with pytest.raises(KeyboardInterrupt):
        guard.undo(id)
    assert [entry.kind for entry in guard.log()] == ["mutation", "undo", "outside"]
    assert postgres("SELECT body FROM notes") == [("x",), ("x",)]


def test_a_server_that_stops_before_its_commit_gets_its_part_when_it_is_back(harness, monkeypatch):
    with PostgresDaemon.running() as server:
        database = server.new_database()
        monkeypatch.setenv("DATABASE_URL", database.url)
        database(SCHEMA)
        guard, old = harness.guard({"c.md": "old\n"}, POLICY), rows(database)
        id = guard.propose(run=CHANGE).id

        swap_in = intent._Log._swap_in
        with monkeypatch.context() as patch, pytest.raises(MachineError, match="@memory has yet to get its part"):
            patch.setattr(intent._Log, "_swap_in", lambda log: (swap_in(log), server.stop()))
            guard.undo(id)
        assert harness.read("c.md") == "old\n"
        assert "a committed change that it still lacks" in harness.cli("status").stdout.replace("\n", " ")

        server.start()
        database("INSERT INTO notes (body) VALUES ('later')")
        assert [entry.kind for entry in guard.log()] == ["mutation", "undo", "outside"]
        assert rows(database) == ([*old[0], (3, "later")], old[1])
