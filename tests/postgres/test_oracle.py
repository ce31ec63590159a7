"""The laws on images of Postgres: ordinary changes pass, faults are caught, and a real server can hold all drift."""

from dataclasses import replace

import pytest
from postgres_images import POSTGRES, TOP, Memory, mismatches

from evoundo.model.draw import Draw
from evoundo.model.policy import parse_policy
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.scope import Scope
from evoundo.model.state import Image
from evoundo.resources.postgres import image
from evoundo.resources.postgres.merge import defaults, jsonb
from evoundo.resources.postgres.merge.objects import PostgresObjectMerge
from evoundo.resources.sqlite.merge.rows import Rows
from evoundo.verify import verify

psycopg = pytest.importorskip("psycopg")
SCHEMA = """
    CREATE TYPE mood AS ENUM ('calm', 'it''s fine');
    CREATE DOMAIN mail AS text NOT NULL CHECK (VALUE LIKE '%@%');
    CREATE TABLE users (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), mail mail, name varchar(4), code char(3),
        nick text CHECK (nick ~ '^[a-z]+$'), during int4range, EXCLUDE USING gist (during WITH &&));
    CREATE UNIQUE INDEX one_name ON users (lower(name));
    CREATE TABLE notes (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, author uuid REFERENCES users,
        body text NOT NULL CHECK (length(body) > 2), kind varchar(9) NOT NULL DEFAULT 'a' CHECK (kind IN ('a', 'b')),
        stars smallint CHECK (stars BETWEEN -1 AND 5), price numeric(4,2), weight real, mood mood, tags text[],
        data jsonb, raw json, bytes bytea, v vector(3), day date, span interval, done boolean, ip inet,
        updated_at timestamptz NOT NULL DEFAULT now(), size int GENERATED ALWAYS AS (length(body)) STORED);
    CREATE INDEX by_day ON notes (day);
    CREATE TABLE log (line text, at timestamp(0));"""
ROWS = """
    INSERT INTO users (mail, name, nick, during) VALUES ('a@b', 'Ann', 'ann', '[1,2)'), ('c@d', 'Bob', 'bob', '[3,4)');
    INSERT INTO notes (author, body, stars, mood, data, v, ip)
        SELECT id, 'by ' || name, 3, 'calm', '{"tone": "calm", "rules": ["a"], "limits": {"n": 1.10}}',
            '[1,2,3]', '::1' FROM users;
    INSERT INTO log VALUES ('a', now()), ('a', now());"""
EDIT_JSON = """UPDATE notes SET data = data || '{"tone": "rude"}', updated_at = now() WHERE id = 1"""
ADD_ITEM = """UPDATE notes SET data = data || '{"rules": ["a", "b"]}' WHERE id = 1"""
ON_ANY = {
    "insert": "INSERT INTO notes (body) VALUES ('new'); INSERT INTO users (mail) VALUES ('e@f')",
    "new table": "CREATE TYPE k AS ENUM ('x'); CREATE TABLE t (id serial PRIMARY KEY, k k, n bigint REFERENCES notes)",
    "new column": "ALTER TABLE notes ADD rank int NOT NULL DEFAULT 0, ADD u uuid NOT NULL DEFAULT gen_random_uuid()",
    "new index": "CREATE INDEX by_body ON notes (body); DROP INDEX by_day",
    "dropped table": "DROP TABLE notes",
    "dropped column": "ALTER TABLE notes DROP stars, DROP updated_at",
    "renames": "ALTER TABLE notes RENAME TO memos; ALTER TABLE log RENAME line TO text",
    "other types": "ALTER TABLE notes ALTER stars TYPE bigint, ALTER v TYPE vector(4) USING NULL",
}
ON_ROWS = {
    "update": "UPDATE notes SET body = 'new', v = '[0,0,1]'; UPDATE users SET nick = 'x', name = name || 'y'",
    "jsonb": EDIT_JSON,
    "list": ADD_ITEM,
    "backfill": "ALTER TABLE notes ADD due timestamptz DEFAULT now(); UPDATE notes SET due = '2101-01-01'",
    "delete": "DELETE FROM notes WHERE id = 2; DELETE FROM log",
    "upsert": """INSERT INTO users (id, mail) SELECT id, 'x@y' FROM users UNION SELECT gen_random_uuid(), 'z@y'
        ON CONFLICT (id) DO UPDATE SET mail = excluded.mail""",
}
CHANGES = {
    **{name: (SCHEMA + ROWS, sql) for name, sql in (ON_ANY | ON_ROWS).items()},
    **{f"{name}, empty": (SCHEMA, sql) for name, sql in [*ON_ANY.items()][:3]},
    "first table": ("", "CREATE TABLE facts (fact text)"),
}


@pytest.fixture(scope="module")
def memory(postgres_daemon):
    return Memory.with_vectors(postgres_daemon)


def changed(memory, start, sql):
    memory.reset(start)
    return memory.change(sql)


def verdict_of(change, states=50):
    policy, run = parse_policy(f"[verify]\nstates = {states}"), Run(change.before, change.after)
    return verify(Proposal(), run.before, policy=policy, sandbox=None, observed=run).verdict


def assert_loads(memory, inode):
    """Its values must be the very texts that Postgres prints for them."""
    from evoundo.resources.postgres.client import connection, loading, reading

    with connection.connected(memory.server) as session:
        session.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        unmade = loading.load_image(
            session, inode.content, lambda made: made.kind in ("extension", "owner", "grant") or made.name == "kept"
        )
        assert unmade == []
        memory.known = None
        loaded = reading.read_image(session, (), None).content
    assert mismatches({TOP: inode}, {TOP: replace(inode, content=loaded)}) == []


@pytest.mark.long
@pytest.mark.parametrize("name", CHANGES)
def test_an_ordinary_change_is_recoverable(memory, name):
    verdict = verdict_of(changed(memory, *CHANGES[name]))
    assert (verdict.recoverability, verdict.findings, verdict.states.passed) == ("recoverable", (), 50)


@pytest.mark.long
@pytest.mark.parametrize("name", ["insert, empty", "new table", "other types", "update", "jsonb"])
def test_postgres_can_hold_every_drift(memory, name):
    change = changed(memory, *CHANGES[name])
    aims = [*POSTGRES.oracle.aims(change, [TOP], Scope())]
    edits = [edit for number, aim in enumerate(aims) if aim.reach != "mutated" and (edit := aim.make(Draw(0, number)))]
    assert any(edit.words.endswith("notes gains a row") for edit in edits)
    for edit in edits:
        print(edit.words)
        assert_loads(memory, edit.without)


@pytest.mark.parametrize(
    "sql", ["ALTER TABLE t DROP body", "ALTER TABLE t ALTER v TYPE vector(3) USING '[1,2,3]'"], ids=["column", "vector"]
)
def test_a_change_that_every_later_row_would_block_is_irreversible(memory, sql):
    start = "CREATE TABLE t (id int PRIMARY KEY, body text NOT NULL, v vector(2) NOT NULL)"
    assert verdict_of(changed(memory, start, sql), states=4).recoverability == "irreversible"


def old_cell(base, target, now):
    return jsonb.MergedValue(target, target, [])


def old_list(texts, on_conflict):
    return texts[1], False


def without_objects(self, old, new, final):
    pass


def all_rows(self, row):
    self.db.execute(f'DELETE FROM "{self.table.name}"')


@pytest.mark.parametrize(
    ("sql", "fault", "place"),
    [
        (EDIT_JSON, (jsonb, "merge", old_cell), "notes/1"),
        (ADD_ITEM, (jsonb, "_merged_items", old_list), "notes/1"),
        (ON_ANY["new column"], (defaults, "recogniser", lambda *_: None), "notes/.u"),
        ("CREATE INDEX by_body ON notes (body)", (PostgresObjectMerge, "_merge", without_objects), "index:by_body"),
        ("INSERT INTO log VALUES ('b')", (Rows, "delete", all_rows), "log"),
    ],
)
def test_the_laws_catch_a_fault_in_the_merger(memory, monkeypatch, sql, fault, place):
    change = changed(memory, SCHEMA + ROWS, sql)
    monkeypatch.setattr(*fault)
    verdict = verdict_of(change)
    assert (verdict.recoverability, verdict.findings[0].address) == ("irreversible", f"{TOP}#{place}")


@pytest.mark.long
def test_a_sample_has_the_whole_schema_and_no_row_without_its_parent(memory):
    start = "".join(f"CREATE TABLE t{n} (id serial PRIMARY KEY);" for n in range(12))
    start += """CREATE TABLE chain (id int PRIMARY KEY, parent int REFERENCES chain, body text);
        INSERT INTO chain SELECT n, nullif(n - 1, 0), repeat('x', 99) FROM generate_series(1, 3000) n"""
    change = changed(memory, start, "UPDATE chain SET body = '' WHERE id IN (50, 3000)")
    sampled = change.with_datasets(Image, lambda _, *pair: POSTGRES.oracle.sample(*pair))
    assert len(POSTGRES.merger.rows(sampled.after[TOP].content, "chain")) < 3000
    assert image.schema_of(sampled.after[TOP].content) == image.schema_of(change.after[TOP].content)
    assert {one.address for one in mismatches(sampled.before, sampled.after)} == {
        f"{TOP}#chain/{n}" for n in (50, 3000)
    }
    assert_loads(memory, sampled.after[TOP])
