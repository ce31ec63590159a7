"""Patterns that miss a table, a row or a key of a database."""

import json
import sqlite3
from contextlib import closing

import pytest
from servers import attach_server

from evoundo.guard.full import FullGuard
from evoundo.model.errors import InputError
from evoundo.model.policy import parse_policy

TABLES = "CREATE TABLE store (prefix text, key text, value text, PRIMARY KEY (prefix, key)); CREATE TABLE notes(a int)"


def warnings(harness, attach="", **lists):
    harness.write(
        {"evoundo.toml": "[harness]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in lists.items()) + attach}
    )
    if not (harness.root / ".evoundo").exists():
        harness.guard({}, harness.read("evoundo.toml"))
    return FullGuard(harness.root).status().warnings


def guesses(harness, attach="", **lists):
    return {one.split('"')[1]: one.split('"')[-2] for one in warnings(harness, attach, **lists)}


def make(file):
    with closing(sqlite3.connect(file)) as db:
        db.executescript(TABLES)


@pytest.mark.parametrize("key", ["protect", "review"])
def test_a_guard_that_misses_its_table_or_row_gets_the_likely_one(harness, key):
    make(harness.root / "m.db")
    slips = {
        "m.db#store/instructions": "m.db#store/instructions,*",
        "m.db#store/a/b": "m.db#store/a,b",
        "m.db#stroe/a": "m.db#store/a,*",
        "m.db#note": "m.db#notes",
        "m.db/notes": "m.db#notes",
        "m.db:notes": "m.db#notes",
        "m.db/": "m.db",
    }
    fine = ["m.db#store/a,*", "m.db#store/a,b", "m.db#store/.value", "m.db#STORE", "m.db#st*", "m.db#later", "m.db.bak"]
    assert guesses(harness, **{key: [*slips, *fine]}) == slips


def test_ignore_and_only_are_held_to_the_very_name(harness):
    make(harness.root / "m.db")
    make(file := harness.outside / "other.db")
    attach = f'[[attach]]\nname = "other"\npath = "{file}"\nonly = ["stor", "notes", "later"]\n'
    slips = {"m.db#Notes": "m.db#notes", "m.db/store": "m.db#store"}
    assert guesses(harness, attach, ignore=[*slips, "m.db#later"]) == slips | {"stor": "store"}


@pytest.mark.long
def test_postgres(harness, postgres):
    postgres(f"{TABLES}; CREATE SCHEMA app; CREATE TABLE app.jobs (a text)")
    slips = {
        "@memory#store/instructions": "@memory#store/instructions,*",
        "@memory#public.store": "@memory#store",
        "@memory/store": "@memory#store",
        "@memory.store": "@memory#store",
        "memory#store": "@memory#store",
        "@memory#ntoes": "@memory#notes",
        "@memory#jobs": "@memory#app.jobs",
    }
    attach, ignored = attach_server("memory", "DATABASE_URL"), {"@memroy#notes": "@memory#notes"}
    assert guesses(harness, attach, protect=[*slips, "@memory#later"], ignore=[*ignored]) == slips | ignored


@pytest.mark.long
def test_the_pattern_that_is_offered_guards_the_row(harness, postgres):
    postgres(f"{TABLES}; INSERT INTO store VALUES ('instructions', 'main', 'be kind')")
    assert not warnings(harness, attach_server("memory", "DATABASE_URL"), protect=["@memory#store/instructions,*"])
    verdict = FullGuard(harness.root).propose(run="psql $DATABASE_URL -c \"UPDATE store SET value = 'x'\"")
    assert [(one.kind, one.address) for one in verdict.findings] == [("protected", "@memory#store/instructions,main")]


@pytest.mark.parametrize(("only", "count"), [(["stor"], 1), (["store", "later"], 0)])
def test_an_only_that_attaches_nothing(harness, postgres, only, count):
    postgres(TABLES)
    found = warnings(harness, attach_server("memory", "DATABASE_URL", only=only))
    assert [one.startswith("Nothing of @memory is guarded") for one in found] == [True] * count


def test_redis_also_among_many_keys_and_while_it_is_away(harness, redis, monkeypatch):
    redis.mset({f"{start}:{number}": "" for start in ("cache", "session") for number in range(500)})
    redis.hset("user", "role", "guest")
    slips = {"@cache#usre/role": "@cache#user/role", "@cache#sesion:*": "@cache#session:*"}
    lists = {"protect": [*slips, "@cache#session:499", "@cache#session:777"], "ignore": ["@cache#user/seen"]}
    assert guesses(harness, attach := attach_server("cache", "REDIS_URL"), **lists) == slips
    monkeypatch.delenv("REDIS_URL")
    assert sum("Did you mean" in one for one in warnings(harness, attach, **lists)) == len(slips)


def test_ignore_under_an_attachment_is_sent_to_its_section():
    with pytest.raises(InputError, match=r'(?s)under \[harness\].*ignore = \["@memory#'):
        parse_policy(attach_server("memory", "DATABASE_URL", ignore=["checkpoints"]))
