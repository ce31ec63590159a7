"""Proposals, probes and wrapped agents on the private copy of a server, from start to end."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack

import pytest
from driver import EVOUNDO, FEW_STATES, probe, python
from sandboxes import wait_until
from servers import PASSWORD, PostgresDaemon, RedisDaemon

import evoundo
from evoundo.guard.full import FullGuard
from evoundo.model.errors import MachineError, ServerAway
from evoundo.resources.redis.client.private import PrivateRedis

CACHE = '[[attach]]\nname = "cache"\nurl = "$REDIS_URL"\n'
MEMORY = '[[attach]]\nname = "memory"\nurl = "$DATABASE_URL"\n'
ONCE = "[verify]\nstates = 4\nreruns = 0\n"


def on_redis(words):
    return f'redis-cli -e -u "$REDIS_URL" {words}'


def on_postgres(*statements):
    connect = "import os, psycopg\nc = psycopg.connect(os.environ['DATABASE_URL'], autocommit=True)"
    return python("\n".join([connect, *(f"c.execute({sql!r})" for sql in statements)]))


@pytest.mark.long
def test_a_check_sees_the_state_at_hand_also_before_an_undo(harness, redis):
    redis.mset({"model": "small", "small": "1", "large": "1"})
    check = probe(on_redis(f"EXISTS $({on_redis('GET model')}) | grep 1"))
    guard = harness.guard({}, ONCE + CACHE + check)
    assert [one.kind for one in guard.propose(run=on_redis("SET model none")).findings] == ["check"]
    verdict = guard.propose(run=on_redis("SET model large"))
    assert (verdict.decision, verdict.outside, redis.get("model")) == ("accepted", (), b"large")
    redis.delete("small")
    with pytest.raises(evoundo.Conflict, match="would fail after the undo"):
        guard.undo(verdict.id)


@pytest.mark.long
def test_a_supplied_undo_and_a_workload_run_on_copies(harness, redis):
    redis.set("model", "small")
    guard = harness.guard({}, FEW_STATES + CACHE + probe(on_redis("RPUSH notes one"), "workload"))
    change = on_redis("SET model large KEEPTTL")
    capture = on_redis("GET model > $EVOUNDO_WITNESS/old")
    undo = "old=$(cat $EVOUNDO_WITNESS/old); " + on_redis('$([ "$old" ] && echo SET || echo DEL) model "$old" KEEPTTL')
    verdict = guard.propose(run=change, capture=capture, undo=undo)
    assert (verdict.decision, verdict.supplied_undo) == ("accepted", "passed"), verdict.explain()
    assert redis.keys() == [b"model"]


@pytest.mark.long
def test_a_state_that_no_server_holds_is_no_evidence_and_is_named(harness, redis, monkeypatch):
    load, known = PrivateRedis.load, []

    def load_only_the_first_two(server, image):
        known.append(image)
        if image not in list(dict.fromkeys(known))[:2]:
            raise MachineError("It is too large.")
        load(server, image)

    monkeypatch.setattr(PrivateRedis, "load", load_only_the_first_two)
    redis.set("model", "small")
    guard = harness.guard({}, "[verify]\nstates = 3\nreruns = 1\n" + CACHE)
    change, undo = on_redis("SET model large"), on_redis("SET model small")
    verdict = guard.propose(run=change, undo=undo)
    assert (verdict.decision, verdict.supplied_undo) == ("accepted", "passed")
    assert any("gave no evidence" in note and "It is too large." in note for note in verdict.not_checked)


def test_the_private_address_is_never_kept(harness, redis):
    guard = harness.guard({}, '[harness]\nignore = ["*.log", ".env", "@cache#seen"]\n' + ONCE + CACHE)
    for command, place in [
        ("echo $REDIS_URL > start.sh", "start.sh"),
        ("echo URL=$REDIS_URL > .env", ".env"),
        (on_redis("SET a $REDIS_URL"), "@cache"),
    ]:
        verdict = guard.propose(run=command)
        assert (verdict.decision, [one.address for one in verdict.findings]) == ("rejected", [place])
        assert "$REDIS_URL" in verdict.findings[0].hint
    volatile = "echo $REDIS_URL > run.log; " + on_redis("MSET seen $REDIS_URL a 1")
    assert guard.propose(run=volatile).decision == "accepted"


def test_a_wrapped_run_that_wrote_only_ignored_keys_keeps_them_without_an_entry(harness, redis):
    guard = harness.guard({}, '[harness]\nignore = ["@cache#session:*"]\n' + ONCE + CACHE)
    assert harness.cli("wrap", "--", on_redis("SET session:1 x EX 500")).returncode == 0
    assert (redis.get("session:1"), redis.ttl("session:1") > 0, guard.log()) == (b"x", True, [])


def test_a_server_that_is_down_gives_an_error_or_a_check_without_an_answer(harness, monkeypatch):
    with RedisDaemon.running() as server:
        monkeypatch.setenv("REDIS_URL", server.url())
        guard = harness.guard({}, ONCE + CACHE + probe(on_redis("PING"), when=["checked"]))
    assert guard.propose(run="echo 1 > free").decision == "accepted"
    with pytest.raises(ServerAway, match="@cache"):
        guard.propose(run=f"echo 1 > other; {on_redis('PING')} || true")
    verdict = guard.propose(after={"checked": "1"})
    assert (verdict.recoverability, verdict.findings[0].kind) == ("unknown", "missing-evidence")
    assert ("@cache" in verdict.findings[0].message, verdict.mended_checks) == (True, ())
    done = harness.cli("wrap", "--", f"echo 1 > work; {on_redis('PING')} || true")
    assert (done.returncode, "are kept as" in done.stderr) == (3, True), done.stderr
    assert "will fail to connect to 127.84.0.1" in done.stderr.splitlines()[0]
    assert sorted(harness.tree()) == ["free"]


def test_a_server_that_is_not_attached_is_named_as_one(harness, redis, redis_daemon):
    harness.guard({})
    flush, how = on_redis("FLUSHALL"), 'url = "$REDIS_URL"'
    assert how in evoundo.Guard(harness.root).propose(run=flush).findings[0].hint
    harness.write({"evoundo.toml": f'[sandbox]\nallow_hosts = ["127.0.0.1:{redis_daemon.port}"]\n'})
    output = harness.cli("propose", "--", flush).stdout
    assert "recoverable in the harness only (outside, for good: reached 127.0.0.1" in output.splitlines()[0]
    assert how in output and "No undo brings back the data" in output


@pytest.mark.long
def test_a_wrapped_agent_merges_with_what_others_wrote_meanwhile(harness, postgres):
    postgres("CREATE TABLE notes (id int PRIMARY KEY, body text); INSERT INTO notes VALUES (1, 'a'), (2, 'b')")
    postgres("CREATE TABLE checkpoints (id int PRIMARY KEY)")
    guard = harness.guard({"logs/old": ""}, '[harness]\nignore = ["logs/", "@memory#checkpoints"]\n' + ONCE + MEMORY)

    def wrapped(number, own, meanwhile):
        agent = on_postgres(own, f"INSERT INTO checkpoints VALUES ({number})")
        waiting = f"touch logs/wrote{number}; until [ -e logs/go{number} ]; do sleep 0.05; done"
        command = [*EVOUNDO, "-C", harness.root, "wrap", "--json", "--", f"{agent}; {waiting}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            try:
                wait_until((harness.root / f"logs/wrote{number}").exists)
                postgres(meanwhile)
            finally:
                harness.write({f"logs/go{number}": ""})
            return json.load(process.stdout)["verdicts"][-1]

    first = wrapped(1, "UPDATE notes SET body = 'mine' WHERE id = 1", "UPDATE notes SET body = 'theirs' WHERE id = 2")
    assert postgres("SELECT body FROM notes ORDER BY id") == [("mine",), ("theirs",)]
    guard.undo(first["id"])
    second = wrapped(2, "UPDATE notes SET body = 'x' WHERE id = 2", "UPDATE notes SET body = 'y' WHERE id = 2")
    assert (second["decision"], second["findings"][0]["kind"]) == ("rejected", "stale")
    assert wrapped(3, "SELECT 1", "INSERT INTO checkpoints VALUES (9)")["effects"] == []
    assert postgres("SELECT body FROM notes ORDER BY id") == [("a",), ("y",)]
    assert postgres("SELECT id FROM checkpoints ORDER BY id") == [(1,), (2,), (3,), (9,)]


@pytest.mark.parametrize("files", ["true", "echo 1 > work"])
def test_a_killed_guard_says_what_it_could_not_keep(harness, redis, files):
    harness.guard({"logs/old": ""}, '[harness]\nignore = ["logs/"]\n' + ONCE + CACHE)
    agent = f"{files}; {on_redis('SET a 1')}; touch logs/wrote; sleep 50"
    with subprocess.Popen([*EVOUNDO, "-C", harness.root, "wrap", "--", agent]) as process:
        try:
            wait_until((harness.root / "logs/wrote").exists)
        finally:
            os.kill(process.pid, signal.SIGKILL)
    told = harness.cli("log").stderr
    assert "Whatever the agent wrote to @cache is lost" in told
    assert ("`approve`" in told, redis.keys()) == (files != "true", [])


def test_a_transaction_judges_files_and_says_so(harness, redis):
    guard = harness.guard({}, ONCE + CACHE)
    with guard.transaction("a note") as tx:
        assert not (tx.path / "@cache").exists()
        (tx.path / "note").write_text("1")
    assert [effect.address for effect in tx.verdict.effects] == ["note"]
    assert any("@cache" in note for note in tx.verdict.not_checked)


def test_doctor_says_what_each_server_needs(harness, redis, monkeypatch):
    monkeypatch.delenv("DATABASE_URL", raising=False)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{harness.outside}/none")
    harness.guard({}, CACHE + MEMORY)
    output = harness.cli("doctor", "--json").stdout
    cache, memory = json.loads(output)["servers"]
    assert (cache["name"], cache["kind"], cache["usable"], memory["usable"]) == ("@cache", "redis", True, False)
    assert "$DATABASE_URL is not set" in memory["needs"][0]["problem"]
    text = harness.cli("doctor").stdout
    assert all(need["what"] in text for need in cache["needs"])
    assert PASSWORD not in output + text


STORE = """CREATE TABLE store (prefix text, key text, value jsonb, PRIMARY KEY (prefix, key));
    CREATE TABLE store_vectors (prefix text, key text, field text, embedding real[], PRIMARY KEY (prefix, key, field),
        FOREIGN KEY (prefix, key) REFERENCES store ON DELETE CASCADE);
    INSERT INTO store VALUES ('rules', 'agent', '1'); INSERT INTO store_vectors VALUES ('rules', 'agent', 't', '{1}')"""


@pytest.mark.long
def test_a_memory_and_its_vector_stay_beside_a_held_rewrite(harness, postgres):
    postgres(STORE)
    guard = harness.guard({}, '[harness]\nreview = ["@memory#store/rules,agent"]\n' + ONCE + MEMORY)
    rewrite = "UPDATE store SET value = '2'; UPDATE store_vectors SET embedding = '{2}'"
    memory = "INSERT INTO store VALUES ('mem', 'a', '3'); INSERT INTO store_vectors VALUES ('mem', 'a', 't', '{3}')"
    kept, held = FullGuard(harness.root).wrap(on_postgres(rewrite, memory))
    query = "SELECT value, embedding FROM store FULL JOIN store_vectors USING (prefix, key) ORDER BY 1"
    assert (kept.decision, held.decision, postgres(query)) == ("accepted", "held", [(1, [1]), (3, [3])])
    assert "sets value = '2' in it" in held.explain()
    assert "(@memory#store/mem,a," in kept.message and "(@memory#store/rules,agent," in held.message
    guard.approve(held.id)
    guard.undo(kept.id)
    assert postgres(query) == [(2, [2])]


@pytest.mark.long
def test_a_run_whose_server_goes_down_is_saved_without_listing_ignored_rows(harness, postgres, monkeypatch):
    with ExitStack() as running:
        database = running.enter_context(PostgresDaemon.running()).new_database()
        monkeypatch.setenv("DATABASE_URL", database.url)
        database("CREATE TABLE notes (id int PRIMARY KEY); CREATE TABLE checkpoints (id int PRIMARY KEY)")
        harness.guard({"logs/old": ""}, '[harness]\nignore = ["logs/", "@memory#checkpoints"]\n' + ONCE + MEMORY)
        agent = on_postgres("INSERT INTO checkpoints SELECT generate_series(1, 20); INSERT INTO notes VALUES (1)")
        waiting = "touch logs/wrote; until [ -e logs/go ]; do sleep 0.05; done"
        command = [*EVOUNDO, "-C", harness.root, "wrap", "--", f"{agent}; {waiting}"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                wait_until((harness.root / "logs/wrote").exists)
                running.close()
            finally:
                harness.write({"logs/go": ""})
            said = process.stderr.read()
    assert "created  @memory#notes/1" in said and "@memory#checkpoints/" not in said, said
    assert "--force" in said and "again" not in said
