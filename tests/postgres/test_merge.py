"""Undos on a real server. Each result is compared with a history in which the change never happened."""

import json
import random

import pytest
from postgres_images import POSTGRES, TOP, Memory, mismatches

from evoundo import planner
from evoundo.model.answers import Answers
from evoundo.resources.postgres import image
from evoundo.resources.postgres.merge import jsonb

NOTES = """
    CREATE TABLE notes (id serial PRIMARY KEY, body text NOT NULL, done boolean DEFAULT false, score numeric(5,2));
    INSERT INTO notes (body) VALUES ('one'), ('two');"""
TAGS = (
    NOTES
    + """CREATE TABLE tags (note int REFERENCES notes ON DELETE CASCADE, tag text);
    INSERT INTO tags VALUES (1, 'a');"""
)
STORE = """
    CREATE TABLE store (prefix text, key text, value jsonb NOT NULL, updated_at timestamptz, PRIMARY KEY (prefix, key));
    INSERT INTO store VALUES ('agent', 'self', '{"tone": "calm", "rules": ["a"], "limits": {"n": 1.10}}',
        '2020-01-01');"""
LOG = "CREATE TABLE log (level text, line text); INSERT INTO log VALUES ('info', 'a'), ('info', 'b'), ('warn', 'c');"
NEW_NOTE = "INSERT INTO notes (id, body) VALUES (9, 'later')"


def put(value, year):
    return f"UPDATE store SET value = {value}, updated_at = '{year}-01-01'"


# A start, a change, and later work that stays.
MERGES = {
    "another column": (NOTES, "UPDATE notes SET done = true", "UPDATE notes SET body = 'new', score = 1 WHERE id = 1"),
    "a deleted parent": (TAGS, "DELETE FROM notes WHERE id = 1", NEW_NOTE),
    "a sibling key": (STORE, put("""value || '{"tone": "rude"}'""", 2021), put("""value || '{"é": 2.50}'""", 2022)),
    "a nested key": (
        STORE,
        put("jsonb_set(value - 'rules', '{limits,n}', '1.1')", 2021),
        put("jsonb_set(value, '{limits,m}', '1e3')", 2022),
    ),
    "a list": (
        STORE,
        put("""value || '{"rules": ["a", "b"]}'""", 2021),
        put("""jsonb_insert(value, '{rules,-1}', '{"n": 1.50, "é": "\\n"}', true)""", 2022),
    ),
    "rows with no key": (LOG, "UPDATE log SET level = 'x' WHERE line = 'a'", "DELETE FROM log WHERE line = 'b'"),
    "a column with a default": (NOTES, "ALTER TABLE notes ADD rank real NOT NULL DEFAULT 0.5", NEW_NOTE),
    "a column with the time": (
        NOTES,
        "ALTER TABLE notes ADD created_at timestamptz NOT NULL DEFAULT now(), ADD updated_at timestamp DEFAULT now()",
        NEW_NOTE,
    ),
    "columns that Postgres fills": (
        NOTES,
        """ALTER TABLE notes ADD seen timestamp DEFAULT (now() AT TIME ZONE 'utc'), ADD day date DEFAULT CURRENT_DATE,
            ADD u uuid DEFAULT gen_random_uuid(), ADD n serial, ADD i int GENERATED ALWAYS AS IDENTITY,
            ADD tags text[] DEFAULT ARRAY['a']""",
        NEW_NOTE,
    ),
    "a later column that Postgres fills": (NOTES, NEW_NOTE, "ALTER TABLE notes ADD i int GENERATED ALWAYS AS IDENTITY"),
    "other columns redefined": (
        NOTES + "ALTER TABLE notes ADD n int;",
        "ALTER TABLE notes ADD tag text",
        "ALTER TABLE notes DROP body, ALTER n TYPE text; UPDATE notes SET n = 'x'",
    ),
    "a new key": (LOG, "ALTER TABLE log ADD id serial PRIMARY KEY", "DELETE FROM log WHERE line = 'b'"),
    "a dropped key": (
        NOTES,
        "ALTER TABLE notes DROP CONSTRAINT notes_pkey",
        "UPDATE notes SET body = 'new' WHERE id = 1; " + NEW_NOTE,
    ),
    "a dropped column": (NOTES + "UPDATE notes SET done = true;", "ALTER TABLE notes DROP done", NEW_NOTE),
    "a renamed column": (NOTES, "ALTER TABLE notes RENAME body TO text", "INSERT INTO notes VALUES (9, 'later')"),
    "two keys": (
        TAGS,
        "ALTER TABLE notes ADD parent int REFERENCES notes",
        "ALTER TABLE notes ADD UNIQUE (body); CREATE INDEX by_score ON notes (score)",
    ),
    "a dropped table": (TAGS, "DROP TABLE notes CASCADE", "INSERT INTO tags VALUES (2, 'b')"),
    "a new table with a type": (
        NOTES,
        "CREATE SCHEMA other; CREATE TYPE other.mood AS ENUM ('a'); CREATE TABLE other.moods (id serial, m other.mood)",
        NEW_NOTE,
    ),
    "a wider type": (NOTES, "ALTER TABLE notes ALTER score TYPE numeric(9,2)", "UPDATE notes SET score = 2.5"),
    "a view of a namesake": (
        TAGS,
        "ALTER TABLE notes ADD tag text",
        "CREATE VIEW v AS SELECT n.body, t.tag FROM notes n JOIN tags t ON t.note = n.id",
    ),
}
DROPPED_CHECK = NOTES + "ALTER TABLE notes ADD CONSTRAINT low CHECK (score < 10);"
NEW_TABLE = "CREATE TABLE facts (id serial PRIMARY KEY, fact text)"
# The same, then the conflict, and what --force makes of the start. None if it can do no more than --keep-later.
CONFLICTS = {
    "the same key": (
        STORE,
        put("""value || '{"tone": "rude"}'""", 2021),
        put("""value || '{"tone": "kind", "new": 1}'""", 2022),
        "store/agent,self was changed again",
        put("""value || '{"new": 1}'""", 2022),
    ),
    "a list of numbers": (
        STORE + put("""value || '{"v": [1, 2]}'""", 2020),
        put("""value || '{"v": [3, 2]}'""", 2021),
        put("""value || '{"v": [3, 4]}'""", 2022),
        "store/agent,self was changed again",
        "",
    ),
    "an item": (
        STORE,
        put("""value || '{"rules": ["a", {"id": 1}]}'""", 2021),
        put("""value || '{"rules": ["c", "a", {"id": 1, "n": 2}]}'""", 2022),
        "store/agent,self was changed again",
        put("""value || '{"rules": ["c", "a"]}'""", 2022),
    ),
    "a time that went back": (STORE, put("value", 2021), put("value", 2010), "store/agent,self was changed again", ""),
    "a text that SQLite takes for a number": (
        NOTES + "ALTER TABLE notes ADD n int;",
        "ALTER TABLE notes ALTER n TYPE text",
        "UPDATE notes SET n = '007' WHERE id = 1",
        "notes/.n holds a later value that does not fit integer",
        None,
    ),
    "a later generated column": (
        NOTES,
        "ALTER TABLE notes ALTER score TYPE numeric(9,2)",
        "ALTER TABLE notes ADD twice numeric GENERATED ALWAYS AS (score * 2) STORED",
        "notes/.score is used by notes/.twice",
        None,
    ),
    "an edited row with no key": (
        LOG,
        "INSERT INTO log VALUES ('debug', 'd')",
        "UPDATE log SET line = 'e' WHERE line = 'd'",
        "log/@4 was changed or removed since",
        "",
    ),
    "a later child": (
        TAGS,
        NEW_NOTE,
        "INSERT INTO tags VALUES (9, 'b')",
        "notes/9 is referred to by a row of tags that was written since",
        None,
    ),
    "later rows": (NOTES, NEW_TABLE, "INSERT INTO facts DEFAULT VALUES", "facts has rows that were written since", ""),
    "a later view": (NOTES, NEW_TABLE, "CREATE VIEW v AS TABLE facts", "facts is used by view:v", ""),
    "a later foreign key": (
        NOTES,
        NEW_TABLE,
        "ALTER TABLE notes ADD fact int REFERENCES facts",
        "facts is used by the foreign key notes.notes_fact_fkey",
        None,
    ),
    "a later index": (
        NOTES,
        "ALTER TABLE notes ADD tag text",
        "CREATE UNIQUE INDEX by_tag ON notes (tag)",
        "notes/.tag is used by index:by_tag",
        "",
    ),
    "a later column of its type": (
        NOTES,
        "CREATE TYPE mood AS ENUM ('a')",
        "ALTER TABLE notes ADD m mood",
        "type:mood is used by notes/.m",
        None,
    ),
    "later values": (
        NOTES,
        "ALTER TABLE notes ADD n serial",
        "INSERT INTO notes (id, body, n) VALUES (9, 'later', 100)",
        "notes/.n holds later values, which would be lost with it",
        NEW_NOTE,
    ),
    "a required column": (
        NOTES,
        "ALTER TABLE notes DROP body",
        "INSERT INTO notes DEFAULT VALUES",
        "notes has a later row with no value for the required column body, which would return",
        None,
    ),
    "a value that would be rounded": (
        NOTES,
        "ALTER TABLE notes ALTER score TYPE numeric",
        "UPDATE notes SET score = 1.234",
        "notes/.score holds a later value that does not fit numeric(5,2)",
        None,
    ),
    "a later key column": (
        LOG,
        "DELETE FROM log WHERE line = 'c'",
        "ALTER TABLE log ADD id serial PRIMARY KEY",
        "log/@3 cannot be written now (it has no value for the later column id)",
        None,
    ),
    "a label": (
        NOTES + "CREATE TYPE mood AS ENUM ('a'); ALTER TABLE notes ADD m mood;",
        "ALTER TYPE mood ADD VALUE 'b'",
        "UPDATE notes SET m = 'b'",
        "type:mood would lack a label that notes/.m holds",
        None,
    ),
    "a later function": (
        NOTES,
        NEW_TABLE,
        FUNCTION := "CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS 'BEGIN DELETE FROM facts; END'",
        "facts is used by function:f()",
        FUNCTION,
    ),
    "a later trigger": (
        NOTES,
        "ALTER TABLE notes ADD tag text",
        """CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.tag = 1; RETURN NEW; END';
        CREATE TRIGGER t BEFORE INSERT ON notes FOR EACH ROW EXECUTE FUNCTION f()""",
        "notes/.tag is used by trigger:notes.t",
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.tag = 1; RETURN NEW; END'",
    ),
    "a check": (
        DROPPED_CHECK,
        "ALTER TABLE notes DROP CONSTRAINT low",
        "UPDATE notes SET score = 11",
        "notes/. has a later row that breaks the check low",
        None,
    ),
    "a foreign key": (
        TAGS,
        "ALTER TABLE tags DROP CONSTRAINT tags_note_fkey",
        "INSERT INTO tags VALUES (7, 'b')",
        "tags/. has a later row that refers to no row of notes",
        None,
    ),
    "an index under a new name": (
        NOTES,
        "ALTER TABLE notes RENAME TO memos",
        "CREATE INDEX by_body ON memos (body)",
        "notes cannot be renamed as needed: memos is used by index:by_body",
        "",
    ),
}


@pytest.fixture(scope="module")
def memory(postgres_daemon):
    return Memory.with_vectors(postgres_daemon)


def state_after(memory, *statements):
    memory.reset(";".join(statements))
    return memory.state()


@pytest.mark.parametrize("name", MERGES)
def test_later_work_stays(memory, name):
    start, sql, later = MERGES[name]
    expected = state_after(memory, start, later)
    memory.reset(start)
    change = memory.change(sql)
    memory.sql(later)
    assert memory.undo(change) == ()
    assert mismatches(expected, memory.state()) == []


@pytest.mark.parametrize("name", CONFLICTS)
def test_a_conflict_names_its_place_and_has_ways_on(memory, name):
    start, sql, later, said, forced = CONFLICTS[name]
    expected = None if forced is None else state_after(memory, start, forced)
    memory.reset(start)
    change = memory.change(sql)
    now = memory.change(later).after
    conflicts = memory.undo(change, "keep-later")
    assert [str(one) for one in conflicts] == [f"{TOP}#{said}"]
    assert "CONSTRAINT '" not in repr(conflicts)
    assert mismatches(now, memory.state()) == []
    memory.undo(change, "force")
    assert mismatches(expected or now, memory.state()) == []


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("created_at timestamptz DEFAULT now()", "now() - interval '1 hour'"),
        ("created_at timestamptz DEFAULT now()", "now() + interval '1 week'"),
        ("created_at timestamptz DEFAULT now()", "date_trunc('second', now()) + interval '1 hour'"),
        ("run uuid DEFAULT gen_random_uuid()", "'017c963c-f432-4bc8-a8fc-e4e2b0fc5f8b'"),
    ],
)
def test_a_chosen_value_is_not_taken_for_the_default(memory, column, value):
    memory.reset(NOTES)
    change, name = memory.change(f"ALTER TABLE notes ADD {column}"), column.split()[0]
    memory.sql(f"INSERT INTO notes (body, {name}) VALUES ('a', {value}), ('b', {value})")
    assert [one.address for one in memory.undo(change)] == [f"{TOP}#notes/.{name}"]


def test_each_row_takes_its_own_answer(memory):
    memory.reset(NOTES)
    change = memory.change("UPDATE notes SET body = 'changed'")
    memory.sql("UPDATE notes SET body = 'later'")
    assert memory.undo(change, answers=Answers(keep=(f"{TOP}#notes/1",), restore=(f"{TOP}#notes/2",))) == ()
    assert memory.sql("SELECT body FROM notes ORDER BY id") == [("later",), ("two",)]


def test_a_table_returns_without_the_rows_whose_parent_is_gone(memory):
    memory.reset(TAGS + "INSERT INTO tags VALUES (2, 'b')")
    change = memory.change("DROP TABLE tags")
    memory.sql("DELETE FROM notes WHERE id = 1")
    assert [one.address for one in memory.undo(change, "keep-later")] == [f"{TOP}#tags/@1"]
    assert memory.sql("TABLE tags") == [(2, "b")]


def test_a_required_time_returns_to_later_rows_too(memory):
    memory.reset(
        NOTES
        + "ALTER TABLE notes ADD at timestamptz NOT NULL DEFAULT now(), ADD u uuid NOT NULL DEFAULT gen_random_uuid()"
    )
    change = memory.change("ALTER TABLE notes DROP at, DROP u")
    memory.sql(NEW_NOTE)
    assert memory.undo(change) == ()
    assert memory.sql("SELECT count(at), count(DISTINCT u) FROM notes") == [(3, 3)]


def test_a_counter_is_no_effect_and_never_goes_back(memory):
    memory.reset(NOTES)
    assert planner.effects(memory.change("SELECT nextval('notes_id_seq')")) == ()
    change = memory.change("INSERT INTO notes (body) VALUES ('four')")
    now = memory.change("INSERT INTO notes (body) VALUES ('five')").after
    sides = (state[TOP].content for state in (change.after, change.before, now))
    merged, conflicts = POSTGRES.merger.merge(TOP, *sides, "raise", forward=False)
    assert (image.schema_of(merged).counters, conflicts) == ({"public.notes_id_seq": 6}, [])


def test_effects_and_diffs_speak_of_postgres(memory):
    memory.reset(NOTES + "ALTER TABLE notes ADD v vector(12)")
    change = memory.change(f"""
        UPDATE notes SET done = true, score = 1.1, v = '{[*range(12)]}' WHERE id = 1;
        ALTER TABLE notes ADD at timestamptz, ADD CHECK (id > 0);
        CREATE UNIQUE INDEX by_body ON notes (body); {NEW_TABLE}""")
    assert {effect.address.removeprefix(TOP): effect.change for effect in planner.effects(change)} == {
        "#facts": "created",
        "#notes/.at": "created",
        "#notes/1": "modified",
        "#notes/.": "modified",
        "#index:by_body": "created",
    }
    diff = POSTGRES.merger.diff(TOP, change.before[TOP].content, change.after[TOP].content)
    assert "+done = true, score = 1.10, v = '[0,1,2,…]' (12 numbers)\n" in diff
    assert "+at timestamp with time zone\n" in diff and "+CREATE TABLE facts (id integer DEFAULT nextval(" in diff
    assert not any(word in diff for word in ("pg_objects", "pg_counters", "CONSTRAINT '", "TEXT"))


def test_merged_jsonb_is_the_text_that_postgres_prints(memory):
    draw = random.Random(1)
    keys = ["a", "B", "é", "zz", 'q"', "a\\", "\n", "{,", "", "😀"]
    values = ["1.10", "1e2", '"x, \\"y\\": }"', "null", "[1, {}]", '{"k": {"l": []}}']

    def document(chosen):
        return "{" + ",".join(f"{json.dumps(key)}:{draw.choice(values)}" for key in chosen) + "}"

    query = """SELECT (a || b)::text, (a || c)::text, (a || b || d)::text, (a || c || d)::text
        FROM unnest(%s::jsonb[], %s::jsonb[], %s::jsonb[], %s::jsonb[]) AS parts (a, b, c, d)"""
    parts = [
        [*map(document, (mixed[:3], mixed[3:6], mixed[4:7], mixed[2:3] + mixed[7:]))]
        for mixed in (draw.sample(keys, len(keys)) for _ in range(200))
    ]
    for base, target, now, expected in memory.sql(query, [*map(list, zip(*parts, strict=True))]):
        assert jsonb.merge(base, target, now) == (expected, expected, [])


@pytest.mark.parametrize("now", ['{"new": 2}', '{"newer": 1}'])
def test_a_renamed_key_never_ends_with_two_names(now):
    merged = jsonb.merge('{"new": 1}', '{"old": 1}', now)
    assert merged.clashes and merged.kept == now


def test_a_key_that_was_moved_down_is_not_taken_for_gone():
    assert jsonb.merge('{"a": {}, "x": 1}', '{"a": {}}', '{"a": {"x": 1}}').clashes
