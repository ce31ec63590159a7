"""Ordinary changes reach all their drifted states, and faults that are planted in the merger are caught there."""

from dataclasses import replace

import pytest
from redis_server.keyspace import verdict_on

from evoundo.resources.redis.merge import lists
from evoundo.resources.redis.merge.keys import KeyMerge

MANY = 'EVAL "for i = 1, {} do redis.call({}) end" 0'


@pytest.mark.parametrize(
    ("start", "script"),
    [
        ("", "SET k 1 EX 60"),
        ("SET k 1 EX 60; HSET h a 1", "DEL k; HSET h a 2 b 2; EXPIRE h 99"),
        ("RPUSH l a b c a; RPUSH m x", "LPUSH l a; LTRIM l 0 3; LSET m 0 y"),
        ("SADD s a; ZADD z 1 a 2 b", "SMOVE s t a; ZINCRBY z 1 a"),
        ("XADD x 1-0 a 1; XGROUP CREATE x g 0", "XADD x * a 2; XREADGROUP GROUP g w STREAMS x >; XDEL x 1-0"),
        (MANY.format(2000, "'rpush', 'l', string.rep(i, 30)"), "RPUSH l x; LPOP l"),
        pytest.param(MANY.format(10_000, "'set', 'note:' .. i, i"), "FLUSHALL", marks=pytest.mark.long),
    ],
)
def test_an_ordinary_change_is_recoverable(keys, start, script):
    verdict = verdict_on(keys, start, script)
    assert verdict.recoverability == "recoverable" and verdict.states.passed >= 50


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (KeyMerge, "_members", lambda self, name, base, target, current: target),
        (KeyMerge, "_expiry", lambda self, place, base, target, current: target.expires),
        (KeyMerge, "_as_stream", lambda self, name, base, target, current, result: replace(result, value={})),
        (lists, "merged", lambda base, target, current, forward: (current[:-1], "")),
    ],
)
def test_a_planted_fault_is_caught(keys, monkeypatch, owner, name, fault):
    monkeypatch.setattr(owner, name, fault)
    verdict = verdict_on(keys, "HSET h a 1; RPUSH l a; XADD x 1-0 a 1", "HSET h a 2; RPUSH l b; XADD x 2-0 a 1")
    assert verdict.recoverability == "irreversible" and verdict.findings[0].kind == "not-restored"
