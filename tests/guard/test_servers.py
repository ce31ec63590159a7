"""What the guard does with any attached server. Redis stands for both, since it is the quicker one."""

import json
import shutil
import signal
import threading
import zlib

import pytest
from driver import FEW_STATES
from servers import PASSWORD, RedisDaemon, attach_server, free_port

from evoundo import Conflict, Guard, InputError, MachineError
from evoundo.guard.full import FullGuard
from evoundo.guard.harness import OpenHarness
from evoundo.guard.service import service_for
from evoundo.guard.watch.follow import Watcher
from evoundo.live import asking, servers
from evoundo.model.errors import ServerAway
from evoundo.model.policy import parse_policy

POLICY = FEW_STATES + attach_server("cache", "REDIS_URL")
SET = 'redis-cli -u "$REDIS_URL" set '


def addresses(entry):
    return [effect.address for effect in entry.effects]


@pytest.mark.parametrize(
    "table",
    [f'url = "redis://:{PASSWORD}@host"', f'path = "redis://:{PASSWORD}@host"', 'url = "$A/0"', "url = 1"],
)
def test_a_url_must_be_one_variable_and_is_never_quoted(table):
    with pytest.raises(InputError, match=r'write url = "\$DATABASE_URL"') as raised:
        parse_policy(f'[[attach]]\nname = "cache"\n{table}')
    assert PASSWORD not in str(raised.value)


def test_one_database_cannot_be_attached_twice(harness, redis, monkeypatch):
    monkeypatch.setenv("OTHER", redis.url.replace("127.0.0.1", "localhost"))
    with pytest.raises(InputError, match="@cache and @other name the same database"):
        harness.guard({}, POLICY + attach_server("other", "OTHER"))


def test_what_others_write_is_one_entry_with_the_files_and_can_be_undone(harness, redis):
    redis.set("mood", "calm")
    guard = harness.guard({"a.md": "a\n"}, POLICY)
    assert not guard.log()
    redis.set("mood", "cross")
    harness.write({"b.md": "b\n"})
    (entry,) = guard.log()
    assert addresses(entry) == ["@cache#mood", "b.md"]
    redis.set("later", "kept")
    guard.undo(entry.id)
    assert redis.mget("mood", "later") == [b"calm", b"kept"] and list(harness.tree()) == ["a.md"]
    assert [one.kind for one in guard.log()] == ["outside", "outside", "undo"]


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("", r"\$REDIS_URL is not set"),
        ("mysql://host/db", r"\$REDIS_URL holds no valid URL"),
        ("redis://default:Wr0ng-word@127.0.0.1:{port}/0", "password"),
    ],
)
def test_a_server_that_is_away_blocks_only_what_touches_it(
    harness, redis, redis_daemon, monkeypatch, caplog, url, reason
):
    guard = harness.guard({"a.md": "a\n"}, POLICY)
    redis.set("mood", "calm")
    (entry,) = guard.log()
    with monkeypatch.context() as patch:
        patch.setenv("REDIS_URL", url.format(port=redis_daemon.port))
        redis.set("meanwhile", "1")
        with pytest.raises(MachineError, match=f"@cache is away: .*{reason}") as raised:
            guard.undo(entry.id)
        assert guard.log() == [entry] and "may lack the latest writes to @cache" in caplog.text
        assert "Wr0ng" not in str(raised.value) + caplog.text
        assert guard.propose(after={"a.md": "b\n"}).decision == "accepted"
    assert addresses(guard.log()[-1]) == ["@cache#meanwhile"]
    guard.undo(entry.id)
    assert redis.keys() == [b"meanwhile"]


def test_nothing_that_needs_a_server_is_half_done_while_it_is_away(harness, redis, monkeypatch):
    guard = harness.guard({"a.md": "a\n"}, '[harness]\nreview = ["@cache#rule"]\n' + POLICY)
    held = guard.propose(run=f"{SET} rule 1").id
    redis.set("mood", "calm")
    harness.write({"a.md": "b\n"})
    id = guard.log()[-1].id
    with monkeypatch.context() as patch:
        patch.delenv("REDIS_URL")
        for command in ("approve", held), ("undo", id, "--dry-run"), ("restore", held, "--yes"):
            assert harness.cli(*command).returncode == 3, command
        assert FullGuard(harness.root).undoability()(id).outcome == "unknown"
        guard.undo(id, only=["a.md"])
    assert harness.read("a.md") == "a\n"
    guard.undo(id)
    assert not redis.keys()


def test_keys_that_went_with_a_wipe_can_be_undone_after_the_restore(harness, redis):
    redis.set("mood", "calm")
    harness.guard({"a.md": "a\n"}, POLICY)
    shutil.rmtree(harness.root)
    redis.flushall()
    said = harness.cli("restore").stdout.replace("\n", " ")
    id = (guard := Guard(harness.root)).log()[0].id
    assert f"evoundo undo {id} --only @cache" in said
    guard.undo(id, only=["@cache"])
    assert redis.get("mood") == b"calm" and harness.read("a.md") == "a\n"


def test_a_part_that_waits_for_a_server_is_not_erased_and_follows_a_new_variable(harness, redis, monkeypatch):
    guard = harness.guard({}, POLICY)
    redis.set("mood", "calm")
    (entry,) = guard.log()

    def lose_the_connection(edit):
        monkeypatch.delenv("REDIS_URL")
        raise ServerAway("Gone.")

    with monkeypatch.context() as patch, pytest.raises(MachineError, match="has yet to get its part"):
        patch.setattr("evoundo.resources.redis.client.edit.RedisEdit.commit", lose_the_connection)
        guard.undo(entry.id)
    erasing = harness.cli("forget", entry.id, "--yes")
    assert erasing.returncode == 3 and "still lacks its part" in erasing.stderr.replace("\n", " ")
    monkeypatch.setenv("OTHER", redis.url)
    harness.write({"evoundo.toml": FEW_STATES + attach_server("cache", "OTHER")})
    assert all(place.startswith("evoundo.toml") for place in addresses(Guard(harness.root).log()[-1]))
    assert not redis.keys()


def test_a_server_that_hangs_is_not_asked_under_the_lock(harness, monkeypatch):
    monkeypatch.setattr(asking, "_PATIENCE", 0.05)
    monkeypatch.setattr("evoundo.resources.redis.client.connection.SECONDS", 0.3)
    with RedisDaemon.running() as server:
        monkeypatch.setenv("REDIS_URL", server.url())
        harness.guard({}, POLICY)
        watching = OpenHarness(harness.root)
        watching.live.rows = "due"
        monkeypatch.setattr(servers.Reading, "is_pause_over", True)
        monkeypatch.setattr(servers.ServerScan, "_read", lambda *_: pytest.fail("It was read under the lock."))
        server.process.send_signal(signal.SIGSTOP)
        try:
            harness.write({"a.md": "a\n"})
            assert addresses(watching.look().outside) == ["a.md"]
            assert "@cache" in OpenHarness(harness.root).look().away
        finally:
            server.process.send_signal(signal.SIGCONT)


def test_a_server_that_is_first_reached_later_makes_no_entry(harness, redis, monkeypatch):
    redis.set("mood", "calm")
    with monkeypatch.context() as patch:
        patch.delenv("REDIS_URL")
        guard = harness.guard({}, POLICY)
    assert not guard.log()
    redis.delete("mood")
    assert addresses(guard.log()[0]) == ["@cache#mood"]


def test_no_undo_writes_to_another_database(harness, redis, redis_daemon, monkeypatch):
    redis.set("mood", "calm")
    guard = harness.guard({}, POLICY)
    redis.delete("mood")
    (entry,) = guard.log()
    with monkeypatch.context() as patch:
        patch.setenv("REDIS_URL", redis_daemon.url(1))
        with pytest.raises(Conflict, match="leads to redis://"):
            guard.undo(entry.id)
    guard.undo(entry.id)
    assert list(redis.info("keyspace")) == ["db0"] and redis.get("mood") == b"calm"


def test_a_wider_only_makes_no_entry_and_keeps_earlier_undos(harness, redis):
    redis.mset({"a:1": "old", "b:1": "old"})
    guard = harness.guard({}, attach_server("cache", "REDIS_URL", only=["a:*"]))
    redis.mset({"a:1": "new", "b:1": "new"})
    (entry,) = guard.log()
    harness.write({"evoundo.toml": attach_server("cache", "REDIS_URL", only=["a:*", "b:*"])})
    assert {place.partition("#")[0] for place in addresses(guard.log()[-1])} == {"evoundo.toml"}
    guard.undo(entry.id)
    assert redis.mget("a:1", "b:1") == [b"old", b"new"]


@pytest.mark.parametrize("after", [{"@cache": None}, {"@cache": "text"}, {"@cache/file": "text"}])
def test_no_file_takes_a_servers_place(harness, redis, after):
    redis.set("mood", "calm")
    verdict = harness.guard({}, POLICY).propose(after=after)
    assert verdict.decision == "rejected" and redis.get("mood") == b"calm" and not harness.tree()


def test_the_password_reaches_neither_the_store_nor_the_output(harness, redis, state_home):
    guard = harness.guard({}, POLICY)
    verdict = guard.propose(run=f"redis-cli -u {redis.url} set a 1; echo {PASSWORD}; false", message=f"use {PASSWORD}")
    assert verdict.decision == "rejected" and not redis.keys()
    assert PASSWORD not in json.dumps(verdict.to_json())
    files = [path for top in (harness.root, state_home) for path in top.rglob("*") if path.is_file()]
    stored = [zlib.decompress(p.read_bytes()) if p.parent.parent.name == "objects" else p.read_bytes() for p in files]
    assert any(b"redis-cli" in data for data in stored) and not any(PASSWORD.encode() in data for data in stored)


def test_a_password_beside_the_url_is_not_stored_and_reaches_the_service(harness, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"postgresql://agent@127.0.0.1:{free_port()}/memory")
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    guard = harness.guard({}, attach_server("memory", "DATABASE_URL"))
    guard.propose(after={"a.md": "a\n"}, message=f"use {PASSWORD}")
    opened = OpenHarness(harness.root)
    assert [entry.proposal.message for entry in opened.store.entries()] == ["use [masked]"]
    unit, secrets = service_for(opened, "systemd").files
    assert PASSWORD not in unit.text and f'PGPASSWORD="{PASSWORD}"' in secrets.text


def test_a_wiped_harness_comes_back_with_its_undos(harness, redis):
    guard = harness.guard({"a.md": "a\n"}, POLICY)
    id = guard.propose(run=f"{SET} mood calm").id
    shutil.rmtree(harness.root)
    assert harness.cli("restore").returncode == 0
    redis.set("later", "kept")
    Guard(harness.root).undo(id)
    assert redis.keys() == [b"later"] and harness.read("a.md") == "a\n"


@pytest.mark.long
@pytest.mark.parametrize(("later", "left"), [({"other": "1"}, [b"other"]), ({"excuse": "1"}, [b"excuse", b"mood"])])
def test_undo_broken_takes_back_keys_that_fail_a_check_unless_that_is_mended(harness, redis, later, left):
    check = 'test "$(redis-cli -u $REDIS_URL mget mood excuse)" != cross'
    harness.guard({}, f"{POLICY}[[probes]]\nname = 'mood'\nrun = '{check}'\n")
    redis.set("mood", "cross")
    events = Watcher(OpenHarness(harness.root), undo_broken=True, settle=0).events(stop := threading.Event())
    assert next(filter(None, events)).verdict.findings[0].kind == "check"
    redis.mset(later)
    stop.set()
    list(events)
    assert sorted(redis.keys()) == left


@pytest.mark.long
def test_a_watcher_journals_keys_and_says_once_that_the_server_is_away(harness, monkeypatch):
    monkeypatch.setattr("evoundo.live.servers._PAUSE_WHILE_AWAY", 0.1)
    with RedisDaemon.running() as server:
        monkeypatch.setenv("REDIS_URL", server.url())
        harness.guard({}, POLICY)
        giving_up = threading.Timer(60, (stop := threading.Event()).set)
        giving_up.daemon = True
        giving_up.start()
        events = Watcher(OpenHarness(harness.root), settle=0.1).events(stop)
        assert next(events) is None
        server.client().set("mood", "calm")
        seen = next(events)
        assert addresses(seen.entry) == ["@cache#mood"] and seen.verdict.recoverability == "recoverable"
        server.stop()
        assert "@cache is away" in str(next(events))
        harness.write({"a.md": "a\n"})
        assert addresses(next(events).entry) == ["a.md"]
        server.start()
        server.client().set("back", "1")
        assert addresses(next(events).entry) == ["@cache#back"]
        events.close()


@pytest.mark.parametrize(("file", "text"), [("c.yaml", "prefix: {}\n"), ("prefix.txt", "{}\n")])
def test_keys_under_a_name_from_a_setting_are_stranded_though_no_code_shows_it(harness, redis, monkeypatch, file, text):
    redis.mset({"note:1": "tea", "note:2": "rye"})
    guard = harness.guard({file: text.format("note")}, POLICY)
    id = guard.propose(after={file: text.format("memo")}).id
    redis.mset({"memo:3": "milk", "memo:4": "eggs"})
    with monkeypatch.context() as patch:
        patch.delenv("REDIS_URL")
        assert "@cache since were not looked at" in " ".join(guard.undo(id, dry_run=True).warnings)
    with pytest.raises(Conflict) as raised:
        guard.undo(id)
    assert [(one.address, one.count) for one in raised.value.stranded] == [("@cache#memo:*", 2)]
