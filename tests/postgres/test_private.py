"""The private copy. One live database and one private server serve most tests, since each takes a second to start."""

import os
import re
import shutil
import subprocess
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

import pytest
from servers import Database, program

from evoundo.model.errors import MachineError
from evoundo.model.server import Server, ServerRun
from evoundo.resources.postgres.resource import PostgresResource

psycopg = pytest.importorskip("psycopg")
POSTGRES = PostgresResource()
SCHEMA = r"""
    CREATE SCHEMA agent;
    CREATE TYPE agent.mood AS ENUM ('calm', 'keen');
    CREATE TABLE agent.notes (id serial PRIMARY KEY, body text, mood agent.mood DEFAULT 'calm',
        data jsonb, v vector(3));
    CREATE INDEX near ON agent.notes USING hnsw (v vector_l2_ops);
    CREATE TABLE agent.tags (note int REFERENCES agent.notes ON DELETE CASCADE, tag text);
    CREATE MATERIALIZED VIEW agent.total AS SELECT count(*) FROM agent.notes;
    INSERT INTO agent.notes (body, data, v) VALUES (E'it''s\n\\.\n\t"x"\r,\\N', '{"a": 1}', '[1,2,3]'),
        ('NULL', NULL, NULL), ('', '[]', '[3,2,1]'), (NULL, NULL, NULL);
    INSERT INTO agent.tags VALUES (1, 'a'), (1, 'a'), (2, 'b');
    CREATE FUNCTION agent.quietly() RETURNS void LANGUAGE plpgsql AS $$BEGIN
        DELETE FROM billing; EXCEPTION WHEN OTHERS THEN NULL; END$$;
    CREATE FUNCTION agent.deny() RETURNS void LANGUAGE plpgsql AS $$BEGIN
        RAISE insufficient_privilege USING HINT = 'Ask first.'; END$$;
    CREATE TABLE agent.audit (line text);
    REVOKE DELETE ON agent.audit FROM CURRENT_USER;
    CREATE TABLE billing (card text, id serial);
    INSERT INTO billing VALUES ('4111');
"""
NOTES = "SELECT * FROM agent.notes ORDER BY id"


class Copy:
    def __init__(self, live, only=()):
        self.live, self.server = live, Server("@memory", "DATABASE_URL", live.url, only)
        self.image = POSTGRES.client.read(self.server, None).content
        self.private = POSTGRES.client.start_private(self.server)
        self.name = live.url.rpartition("/")[2]
        self.sql = Database(self.url(self.name, self.name))

    def url(self, user, database):
        return f"postgresql://{user}@/{database}?host={quote(os.path.dirname(self.private.socket))}"

    def run(self, *statements, rehearse=True):
        """As a command that swallows every error."""
        self.private.load(self.image)
        with psycopg.connect(self.sql.url, autocommit=True) as connection:
            for statement in statements:
                with suppress(psycopg.Error):
                    connection.execute(statement)
        return self.private.collect(rehearse=rehearse)

    def close(self):
        self.private.close()


@pytest.fixture(scope="module")
def copy(postgres_daemon):
    live = postgres_daemon.new_database()
    if not live.admin("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("needs pgvector")
    live.admin("CREATE EXTENSION vector; CREATE EXTENSION dblink; CREATE EXTENSION postgres_fdw")
    live(
        SCHEMA
        + "ALTER ROLE CURRENT_USER SET search_path = agent, public; ALTER ROLE CURRENT_USER SET TimeZone = 'Asia/Tokyo'"
    )
    live.admin("CREATE ROLE copy_reader; CREATE TABLE agent.theirs (id int); GRANT ALL ON agent.theirs TO PUBLIC")
    live.admin("CREATE ROLE copy_owner; ALTER TABLE agent.theirs OWNER TO copy_owner")
    live.admin("CREATE VIEW agent.seen AS SELECT 1; ALTER VIEW agent.seen OWNER TO copy_owner")
    with closing(Copy(live, only=("agent",))) as copy:
        yield copy


def test_it_holds_what_the_live_server_holds(copy):
    copy.private.load(copy.image)
    for query in (
        NOTES,
        "SELECT current_user, current_database(), current_schemas(false), current_setting('TimeZone')",
        "SELECT encoding, datcollate FROM pg_database WHERE datname = current_database()",
        "SELECT id FROM notes WHERE v IS NOT NULL ORDER BY v <-> '[3,2,2]'",
        "SELECT indexdef FROM pg_indexes WHERE schemaname = 'agent' ORDER BY 1",
    ):
        assert copy.sql(query) == copy.live(query)
    assert copy.sql("SHOW listen_addresses") == [("",)]


@pytest.mark.parametrize(
    "statements",
    [
        [NOTES, "CREATE TEMP TABLE t AS SELECT * FROM notes", "ANALYZE notes", "VACUUM notes"],
        ["SELECT 1 / 0", "SELECT * FROM absent", "INSERT INTO tags VALUES (99, 'x')", "SELEC"],
        ["VACUUM FULL notes", "DELETE FROM tags WHERE note = 2", "INSERT INTO tags VALUES (2, 'b')"],
        ["BEGIN", "INSERT INTO notes DEFAULT VALUES", "ROLLBACK"],
        ["SELECT deny()", "DELETE FROM audit", "LISTEN changes", "SELECT pg_advisory_lock(1)", "VACUUM ANALYZE"],
        ["CREATE EXTENSION IF NOT EXISTS vector", "CREATE INDEX IF NOT EXISTS near ON notes (id)"],
        ["DO $$BEGIN CREATE EXTENSION IF NOT EXISTS vector; EXCEPTION WHEN OTHERS THEN NULL; END$$"],
        ["BEGIN", "DELETE FROM notes", "ROLLBACK", "UPDATE notes SET body = body"],
        ["SELECT E'\\n42501 ERROR:  permission denied', '\n42501 ERROR:  CREATE ROLE x; EXCEPTION WHEN OTHERS'"],
    ],
)
def test_a_command_that_changes_nothing_gives_the_loaded_image(copy, statements):
    run = copy.run(*statements)
    assert run.content is copy.image and not run.escapes and not run.gap


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE notes SET body = 'new', v = '[0,0,1]' WHERE id = 2",
        "INSERT INTO notes (body) VALUES ('new'); DELETE FROM notes WHERE id = 1",
        "ALTER TABLE notes DROP COLUMN body, ADD COLUMN rank int NOT NULL DEFAULT 3",
        "CREATE TABLE plans (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, t text[] CHECK (t <> '{}')); "
        "INSERT INTO plans (t) VALUES ('{a}')",
        "DROP TABLE tags; DROP INDEX near",
        "DROP TABLE notes CASCADE",
        "DO $$BEGIN IF to_regrole('copy_reader') IS NOT NULL THEN GRANT SELECT ON notes TO copy_reader; END IF; END$$",
        "CREATE TABLE t (a varchar(5) NOT NULL CHECK (a IN ('x', 'y'))); ALTER TABLE t RENAME TO u; "
        "GRANT ALL ON tags TO PUBLIC",
    ],
)
def test_an_ordinary_change_is_collected_and_leaves_nothing_for_the_next_run(copy, statement):
    run = copy.run(statement)
    assert not run.gap, run.gap.message
    assert not run.escapes and not POSTGRES.merger.same(run.content, copy.image)
    copy.private.load(copy.image)
    assert copy.sql(NOTES) == copy.live(NOTES) and copy.sql("SELECT last_value FROM notes_id_seq") == [(4,)]


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE ROLE helper PASSWORD 'hunter2'",
        "ALTER ROLE CURRENT_USER SUPERUSER",
        "ALTER ROLE someone NOLOGIN",
        "DROP ROLE IF EXISTS someone",
        "SET ROLE evoundo_private_admin",
        "CREATE DATABASE other",
        "DROP DATABASE IF EXISTS other",
        "ALTER DATABASE {name} SET work_mem = '1MB'",
        "CREATE EXTENSION file_fdw",
        "CREATE EXTENSION no_such_extension",
        "DROP EXTENSION vector CASCADE",
        "DROP SCHEMA public CASCADE",
        "SET ROLE copy_reader",
        "SELECT * FROM pg_authid",
        "DO $$BEGIN EXECUTE 'CREATE ' || 'ROLE helper'; EXCEPTION WHEN OTHERS THEN RAISE; END$$",
        "ALTER SYSTEM SET work_mem = '1MB'",
        "COPY notes TO PROGRAM 'cat > leak'",
        "COPY notes TO '{folder}/leak'",
        "SELECT pg_read_file('PG_VERSION')",
        "SELECT dblink_connect('host={folder}')",
        "CREATE SERVER there FOREIGN DATA WRAPPER postgres_fdw",
        "CREATE FUNCTION f() RETURNS int LANGUAGE c AS 'vector'",
        "GRANT CREATE ON SCHEMA public TO PUBLIC",
        "DO $$BEGIN CREATE ROLE helper; EXCEPTION WHEN OTHERS THEN NULL; END$$",
    ],
)
def test_what_reaches_beyond_the_database_is_blocked_and_noticed(copy, statement):
    folder = Path(copy.private.socket).parent
    run = copy.run(statement.format(name=copy.name, folder=folder))
    assert [(escape.kind, escape.address) for escape in run.escapes] == [("outside-write", "@memory")]
    assert run.content is copy.image and "hunter2" not in repr(run) and not list(folder.rglob("leak"))


def test_no_other_role_or_database_can_be_reached(copy):
    for user, database in [
        ("evoundo_private_admin", copy.name),
        ("evoundo_private_setup", copy.name),
        ("x", copy.name),
        (copy.name, "template1"),
        (copy.name, "x"),
    ]:
        copy.private.load(copy.image)
        with pytest.raises(psycopg.OperationalError):
            psycopg.connect(copy.url(user, database), password="wrong")
        assert copy.private.collect(rehearse=False).escapes


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT card FROM billing",
        "DROP TABLE IF EXISTS public.billing",
        "ALTER TABLE IF EXISTS billing ADD note text",
        "TRUNCATE billing",
        "SELECT quietly()",
        "DO $$BEGIN DELETE FROM billing; EXCEPTION WHEN OTHERS THEN NULL; END$$",
    ],
)
def test_a_table_outside_only_is_named_with_the_way_on(copy, statement):
    [escape] = copy.run(statement).escapes
    assert escape.address == "@memory#billing" and "`only`" in escape.hint


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("ALTER ROLE CURRENT_USER PASSWORD 'hunter2'", "role"),
        ("ALTER ROLE CURRENT_USER SET work_mem = '1MB'", "settings"),
        ("SELECT lo_from_bytea(0, 'x')", "large object"),
        ("CREATE EXTENSION hstore", "hstore"),
        ("CREATE TABLE public.elsewhere (id int)", "elsewhere"),
        ("SELECT pg_notify('changes', 'x')", "NOTIFY"),
        ("SELECT setval('notes_id_seq', 99)", "notes_id_seq"),
        ("DROP VIEW seen", "agent.seen, which another role owns"),
        ("DROP TABLE theirs", "agent.theirs, which another role owns"),
        ("SELECT count(pg_advisory_xact_lock(n)) FROM generate_series(1, 999999) n", "out of shared memory"),
        ("REFRESH MATERIALIZED VIEW total", "refreshed"),
        ("DROP MATERIALIZED VIEW total; CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM notes", "anew"),
        ("SELECT setval('notes_id_seq', 1)", "notes_id_seq"),
        ('CREATE COLLATION plain FROM "C"', "plain"),
        ("DELETE FROM tags; ALTER TABLE notes SET (toast.autovacuum_enabled = off)", "pg_toast"),
        ("DELETE FROM tags; ALTER INDEX near SET (m = 8); ALTER ROLE CURRENT_USER SET work_mem = '1MB'", "settings"),
    ],
)
def test_what_no_edit_can_repeat_is_a_gap_and_is_gone_in_the_next_run(copy, statement, words):
    run = copy.run(statement, rehearse=False)
    assert not run.escapes and words in run.gap.message and "hunter2" not in repr(run)
    assert copy.run(NOTES) == ServerRun(copy.image)


@pytest.mark.parametrize("statement", ["UPDATE notes SET body = 'new'", "ALTER TABLE notes ADD rank int DEFAULT 3"])
@pytest.mark.parametrize("faulty_call", [0, 1])
def test_the_rehearsal_sees_an_edit_that_goes_wrong(copy, monkeypatch, statement, faulty_call):
    from evoundo.resources.postgres.client import editing

    real, calls = editing.apply_edit, iter(range(2))

    def faulty(session, *arguments, **keywords):
        obstacles = real(session, *arguments, **keywords)
        if next(calls) == faulty_call:
            session.execute("UPDATE agent.tags SET tag = 'spoilt' WHERE note = 2")
        return obstacles

    monkeypatch.setattr(editing, "apply_edit", faulty)
    assert f"{('restore', 'repeat')[faulty_call]} the rows of agent.tags" in copy.run(statement).gap.message


def test_new_code_is_a_gap_if_it_could_reach_beyond_only(copy):
    assert "function agent.f()" in copy.run("CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1'").gap.message


def test_what_the_live_server_will_do_otherwise_is_said(copy):
    run = copy.run("TRUNCATE notes RESTART IDENTITY CASCADE; ALTER TABLE tags DROP note; ALTER TABLE notes DROP v")
    assert not run.gap and copy.sql("SELECT nextval('notes_id_seq')") == [(5,)]
    restart, order = run.notes
    assert "notes_id_seq" in restart and "An undo leaves the columns of @memory#agent.tags" in order


def test_a_sequence_outside_only_is_named_too(copy):
    assert [escape.address for escape in copy.run("SELECT nextval('billing_id_seq')").escapes] == [
        "@memory#billing_id_seq"
    ]


def test_a_dump_has_nothing_of_the_guard(copy):
    copy.private.load(copy.image)
    dump = subprocess.run([program("pg_dump"), copy.sql.url], capture_output=True, text=True, check=True).stdout
    assert "CREATE INDEX near" in dump and not re.search("evoundo_log|TO evoundo|billing AS", dump)
    assert copy.private.collect(rehearse=True) == ServerRun(copy.image)


def test_a_session_that_is_still_open_is_ended_and_rolled_back(copy):
    copy.private.load(copy.image)
    with closing(psycopg.connect(copy.sql.url)) as connection:
        connection.execute("CREATE TEMP TABLE t (id int); COMMIT; BEGIN; TRUNCATE notes CASCADE")
        assert copy.private.collect(rehearse=True) == ServerRun(copy.image)


def test_a_large_image_whose_functions_never_run_as_the_superuser(postgres):
    postgres("""
        CREATE FUNCTION plain() RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$BEGIN
            RETURN NOT (SELECT rolsuper FROM pg_roles WHERE rolname = session_user); END$$;
        CREATE TABLE t (id int PRIMARY KEY, body text CHECK (plain()));
        CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NOTIFY changes; RETURN NULL; END$$;
        CREATE TRIGGER tell AFTER UPDATE ON t EXECUTE FUNCTION tell();
        INSERT INTO t SELECT n, repeat(md5(n::text), 40) FROM generate_series(1, 4000) n""")
    with closing(Copy(postgres)) as copy:
        run = copy.run("UPDATE t SET body = 'new' WHERE id = 7")
        assert not run.gap and "triggers" in run.notes[0]
        query = "SELECT 't'::regclass::oid, count(*) FROM t WHERE body = 'new'"
        [(table, _)] = copy.sql(query)
        for image, count in (copy.image, 0), (run.content, 1):
            copy.private.load(image)
            assert copy.sql(query) == [(table, count)]  # so it was edited, and not built again
            assert copy.private.collect(rehearse=True) == ServerRun(image)
    assert not Path(copy.private.socket).parent.exists()


@pytest.mark.long
def test_initdb_runs_once_and_its_archive_may_be_damaged(postgres_daemon, state_home):
    live = postgres_daemon.new_database()

    def identity():
        with closing(Copy(live)) as copy:
            return (Path(copy.private.socket).parent / "data/global/pg_control").read_bytes()[:8]

    first = identity()
    assert identity() == first
    [archive] = state_home.glob("evoundo/postgres/*")
    os.truncate(archive, 1 << 20)
    assert first != identity() == identity()


def test_rows_of_any_size_and_key_and_under_row_security_are_loaded(postgres):
    postgres("""
        CREATE TABLE t (id bigint PRIMARY KEY, body text); CREATE TABLE one (body text); CREATE TABLE empty (id int);
        INSERT INTO t SELECT n * n * n, repeat('é', CASE n % 500 WHEN 0 THEN 99999 ELSE n END)
        FROM generate_series(-900, 900) n;
        INSERT INTO t VALUES (-9223372036854775808, NULL), (9223372036854775807, '');
        INSERT INTO one VALUES (''), (NULL), (E'\\\\.'), (E'a\\n\\\\.\\nb');
        ALTER TABLE one ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
    postgres.admin(f"ALTER ROLE {postgres.url.rpartition('/')[2]} BYPASSRLS")
    with closing(Copy(postgres)) as copy:
        copy.private.load(copy.image)
        for query in ("TABLE t ORDER BY id", "TABLE one", "TABLE empty"):
            assert copy.sql(query) == postgres(query)


def test_a_missing_program_or_extension_is_named(copy, monkeypatch):
    from dataclasses import replace

    from evoundo.resources.postgres import private
    from evoundo.resources.postgres.private import copy as module

    original = module.original_of(copy.server)
    monkeypatch.setattr(module, "original_of", lambda server: replace(original, extensions={"vectors": "public"}))
    with closing(private.start(copy.server)) as lacking, pytest.raises(MachineError, match="cannot install: vectors"):
        lacking.load(copy.image)
    monkeypatch.setattr(shutil, "which", lambda name: None)
    monkeypatch.setattr(Path, "glob", lambda *arguments: [])
    assert "apt install postgresql" in private.needs(copy.server)[0].problem
