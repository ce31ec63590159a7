"""The guard with Redis attached: real commands in the sandbox, the journal, and later data."""

import json

import pytest
from redis_server.keyspace import verdict_on
from servers import PASSWORD, program

import evoundo

CLI = 'redis-cli --no-auth-warning -u "$REDIS_URL" '
AGENT = """import os, sys, uuid, redis

r = redis.Redis.from_url(os.environ["REDIS_URL"])
{}
"""


def guarded(harness, files=None, rules="", **keys):
    program("redis-cli")
    attached = "".join(f"{key} = {json.dumps(value)}\n" for key, value in {"url": "$REDIS_URL", **keys}.items())
    policy = f'[harness]\n{rules}\n[verify]\nstates = 14\nreruns = 6\n[[attach]]\nname = "cache"\n{attached}'
    return harness.guard(files or {}, policy)


def run(script):
    return "; ".join(CLI + command for command in script.split(";"))


@pytest.mark.long
def test_a_change_is_verified_committed_and_undone_beside_later_writes(harness, keys):
    keys("HSET user name Sam city Porto; RPUSH log a")
    guard = guarded(harness, rules='ignore = ["@cache#session:*"]')
    verdict = guard.propose(run=run("HSET user city Oslo; RPUSH log b; SET mood calm EX 60; SET session:1 x"))
    assert verdict.decision == "accepted" and 0 < keys("TTL mood") <= 60
    assert [effect.address for effect in verdict.effects] == ["@cache#log/1", "@cache#mood", "@cache#user/city"]
    keys("HSET user pet cat; RPUSH log c; SET session:2 y")
    guard.undo(verdict.id, only=["@cache#log/1"])
    assert keys("LRANGE log 0 -1") == [b"a", b"c"] and keys("HGET user city") == b"Oslo"
    keys("HSET user city Rome")
    with pytest.raises(evoundo.Conflict, match="user/city was changed again"):
        guard.undo(verdict.id)
    guard.undo(verdict.id, restore=["@cache#user/city"])
    assert keys.contents() == keys.after(
        "HSET user name Sam city Porto pet cat; RPUSH log a c; MSET session:1 x session:2 y"
    )
    assert not any(PASSWORD.encode() in path.read_bytes() for path in harness.root.rglob("*") if path.is_file())


def test_flushall_takes_only_what_is_attached_and_says_so(harness, keys):
    keys("SET agent:a 1 EX 999; HSET agent:b f 1; SET other 1; SET moved 1; MOVE moved 1")
    expected, guard = keys.contents(), guarded(harness, only=["agent:*"])
    verdict = guard.propose(run=run("FLUSHALL"))
    assert verdict.decision == "accepted" and any("outside its `only`" in note for note in verdict.not_checked)
    assert set(keys.contents()) == {b"other"} and "db1" in keys.client.info("keyspace")
    guard.undo(verdict.id)
    assert keys.contents() == expected


def test_a_command_of_a_module_gets_unknown_though_its_error_is_ignored(harness, keys):
    verdict = guarded(harness).propose(run=run("JSON.SET doc . 1; SET k 1"))
    assert verdict.recoverability == "unknown" and "JSON.SET" in verdict.findings[0].message and not keys.contents()


@pytest.mark.parametrize(
    ("script", "decision"),
    [
        *(("DEL user:1", "rejected"), ("EXPIRE user:1 99", "rejected"), ("HDEL user:1 role", "rejected")),
        *(("SET prompt:a/b x", "held"), ("HSET user:1 city Oslo", "accepted")),
    ],
)
def test_rules_name_keys_and_fields(keys, script, decision):
    policy = '[harness]\nprotect = ["@cache#user:*/role"]\nreview = ["@cache#prompt:*"]\n[verify]\nstates = 2'
    assert verdict_on(keys, "HSET user:1 role admin city Porto", script, policy).decision == decision


@pytest.mark.parametrize(
    ("line", "old", "new", "script", "place"),
    [
        ('r.set("{}:" + uuid.uuid4().hex, sys.argv[1])', "note", "memo", "SET {0}:{1} text{1}", "memo:*"),
        ('r.rpush("agent:{}", sys.argv[1])', "history", "journal", "RPUSH agent:{0} text{1}", "agent:journal"),
    ],
)
def test_later_keys_under_a_name_that_the_change_brought_in_are_stranded(harness, keys, line, old, new, script, place):
    keys("; ".join(script.format(old, number) for number in range(3)))
    guard = guarded(harness, {"agent.py": AGENT.format(line.format(old))})
    verdict = guard.propose(after={"agent.py": AGENT.format(line.format(new))})
    keys("; ".join(script.format(new, number) for number in range(3, 7)))
    with pytest.raises(evoundo.Conflict) as raised:
        guard.undo(verdict.id)
    assert [(one.address, one.count) for one in raised.value.stranded] == [(f"@cache#{place}", 4)]


def test_later_keys_that_owe_nothing_to_a_change_do_not_stop_its_undo(harness, keys):
    keys("SET note:1 a; SET note:2 b; RPUSH log a")
    guard = guarded(harness, {"agent.py": AGENT.format('r.set("note:1", "hello")')})
    verdict = guard.propose(after={"agent.py": AGENT.format('r.set("note:1", "welcome")')})
    keys("SET note:3 c; HSET user:7 name Sam; RPUSH log b; XADD events * kind login")
    assert not guard.undo(verdict.id).warnings
