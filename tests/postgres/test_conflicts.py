"""What others write between a read and a commit stays, and what cannot be made faithfully is refused."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from postgres_edits import NOTES, attached, commit, contents, excerpts, read
from servers import Database

from evoundo.model.errors import InputError, MachineError, ServerAway
from evoundo.model.plan import Step
from evoundo.resources.postgres import client, image, merge

psycopg = pytest.importorskip("psycopg")

from evoundo.resources.postgres.client import connection, counters, loading, refusals, structure  # noqa: E402

CHILD = "create table child (note int references notes on delete {});"
TRIGGER = """create function same() returns trigger language plpgsql as 'begin return new; end';
    create trigger kept before update on notes for each row execute function same();"""


@pytest.fixture(scope="module")
def database(postgres_daemon):
    return postgres_daemon.new_database()


@pytest.fixture
def notes(database):
    database.admin("drop schema public cascade")
    database(f"create schema public; {NOTES}")
    return database


def undo_of(database, change, *only):
    before = read(database, *only)
    database(change)
    return excerpts(read(database, *only), before)


def test_other_rows_and_cells_stay(notes):
    notes("alter table notes add seen int")
    undo = undo_of(notes, "update notes set body = 'x' where id = 1")
    notes("update notes set seen = 1; insert into notes (body) values ('c')")
    assert commit(notes, *undo) == []
    assert notes("select body, seen from notes order by id") == [("a", 1), ("b", 1), ("c", None)]


@pytest.mark.parametrize(
    ("setup", "change", "later", "conflict"),
    [
        ("", "update notes set body = 'x'", "update notes set body = 'y' where id = 2", "notes/2 was changed"),
        ("", "delete from notes", "insert into notes values (1, 'a')", "notes/1 was changed"),
        ("", "delete from notes", "alter table notes add a int", "notes was changed"),
        ("", "delete from notes", "alter table notes add check (id > 1)", "notes does not fit"),
        ("", "create table t (a int)", "insert into t values (1)", "t has rows"),
        ("", "create table t (a int)", "create view v as table t", "other objects depend on it"),
        ("", "create table t (a int)", "create index i on t (a)", "i depends on"),
        ("", "alter table notes add a int", "update notes set a = 1", "notes/.a holds later values"),
        ("", "create index i on notes (id)", "drop index i", "index:i was changed"),
        ("create table t (a int);", "insert into t values (1), (1)", "delete from t where ctid = '(0,1)'", "t/@"),
        ("create table t (a varchar(1));", "alter table t alter a type text", "insert into t values ('ab')", "alter"),
        *(
            (CHILD.format(action), "insert into notes values (3)", "insert into child values (3)", "child")
            for action in ("cascade", "set null", "no action deferrable initially deferred")
        ),
    ],
)
def test_later_work_in_the_way_is_a_conflict(notes, setup, change, later, conflict):
    notes(f"{setup} select")
    undo = undo_of(notes, change)
    notes(later)
    now = contents(read(notes))
    with client.prepare(attached(notes), *undo) as prepared:
        assert len(prepared.conflicts) == 1 and conflict in str(prepared.conflicts[0])
        prepared.commit()
    assert contents(read(notes)) == now


def test_no_cascade_reaches_a_table_that_the_role_cannot_see(notes):
    undo = undo_of(notes, "insert into notes values (3)", "notes")
    notes.admin(f"{CHILD.format('cascade')} insert into child values (3)")
    assert "cascade" in commit(notes, *undo, "notes")[0]
    assert notes.admin("table child") == [(3,)]


def test_a_table_comes_back_under_only(notes):
    undo = undo_of(notes, "drop table notes", "notes")
    assert commit(notes, *undo, "notes") == []
    assert notes("insert into notes default values returning id") == [(3,)]
    notes("delete from notes where id = 3")
    assert commit(notes, *undo[::-1], "notes") == []
    assert notes("select to_regclass('notes_id_seq')") == [(None,)]


def test_what_another_session_defines_during_an_edit_stays(notes, monkeypatch):
    notes("create table other (a int); create view gone as table other")
    undo, after_rows = undo_of(notes, "alter table notes add a int"), structure.StructureEdit.after_rows
    meanwhile = """set lock_timeout = '5s'; create table new (a int); create index on other (a);
        alter table other add b int; drop view gone"""
    monkeypatch.setattr(structure.StructureEdit, "after_rows", lambda edit: (notes(meanwhile), after_rows(edit)))
    assert commit(notes, *undo) == []
    found = notes(
        "select to_regclass('new')::text, to_regclass('other_a_idx')::text, to_regclass('gone'), max(b) from other"
    )
    assert found == [("new", "other_a_idx", None, None)]


def test_replaced_rows_are_locked_until_the_end_and_a_held_lock_is_an_error(notes, monkeypatch):
    monkeypatch.setattr(connection, "LOCK_SECONDS", 0.1)
    undo = undo_of(notes, "update notes set body = 'x' where id = 1")
    with client.prepare(attached(notes), *undo):
        notes("update notes set body = 'y' where id = 2")
        with pytest.raises(ServerAway, match="lock timeout"):
            commit(notes, *undo)
    assert notes("select body from notes order by id") == [("x",), ("y",)]


def test_a_replay_makes_what_is_missing_and_keeps_later_work(notes):
    notes("create table t (a int); insert into t values (1), (1)")
    undo = undo_of(notes, "delete from t where ctid = '(0,1)'; update notes set body = 'x'")
    notes("update notes set body = 'y' where id = 2")
    assert [conflict.address for conflict in client.replay(attached(notes), *undo)] == ["@memory#notes/2"]
    notes("update notes set body = 'z' where id = 2")
    client.replay(attached(notes), *undo)
    assert (notes("table t"), notes("select body from notes order by id")) == ([(1,), (1,)], [("a",), ("z",)])


@pytest.mark.parametrize(("is_committed", "later", "result"), [(True, "x", "xx"), (False, "a", "ab")])
def test_a_replay_asks_the_server_whether_the_edit_was_committed(notes, is_committed, later, result):
    undo = undo_of(notes, "update notes set body = 'x'")
    with client.prepare(attached(notes), *undo) as prepared:
        if is_committed:
            prepared.commit()
    notes(f"update notes set body = 'x'; update notes set body = '{later}' where id = 1")
    assert client.replay(attached(notes), *undo, prepared.receipt) == ()
    assert notes("select string_agg(body, '' order by id) from notes") == [(result,)]


@pytest.mark.parametrize("setup", ["", TRIGGER])
def test_an_edit_gives_way_to_a_transaction_that_wants_its_rows(notes, setup):
    notes(f"{setup} alter table notes add seen int")
    undo = undo_of(notes, "update notes set body = 'x'")
    waiting = "select 1 from pg_stat_activity where wait_event_type = 'Lock' and datname = current_database()"
    with ThreadPoolExecutor() as pool, psycopg.connect(notes.url) as agent:
        agent.execute("update notes set seen = 1 where id = 2")
        result = pool.submit(commit, notes, *undo)
        while not (notes.admin(waiting) or result.done()):
            pass
        agent.execute("update notes set seen = 1 where id = 1")
    assert result.result() == []
    assert notes("select body, seen from notes order by id") == [("a", 1), ("b", 1)]


def test_sequences_go_past_new_ids_and_never_back(notes):
    undo = undo_of(notes, "insert into notes (body) values ('c'), ('d')")
    assert counters.wound_back(*undo) == ["public.notes_id_seq"] and not counters.wound_back(*undo[::-1])
    assert commit(notes, *undo) == []
    assert notes("select last_value from notes_id_seq") == [(4,)]
    notes("select setval('notes_id_seq', 3)")
    with psycopg.connect(notes.url) as agent:
        agent.execute("select nextval('notes_id_seq')")
        assert "given out the same values" in commit(notes, *undo[::-1])[0]
    notes("select setval('notes_id_seq', 2)")
    with client.prepare(attached(notes), *undo[::-1]):
        pass
    assert commit(notes, *undo[::-1]) == []
    assert notes("select nextval('notes_id_seq')") == [(5,)]


def test_an_id_far_ahead_moves_no_sequence(notes):
    notes("insert into notes values (999999, 'by hand')")
    assert commit(notes, *undo_of(notes, "delete from notes")) == []
    with connection.connected(attached(notes)) as session:
        loading._set_counters(session, image.schema_of(read(notes)))
    assert notes("select nextval('notes_id_seq')") == [(3,)]


def test_an_undo_brings_code_back_for_a_superuser(notes):
    notes(TRIGGER)
    before = contents(read(notes.admin))
    assert commit(notes.admin, *undo_of(notes.admin, "drop table notes; drop function same")) == []
    assert contents(read(notes.admin)) == before


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (TRIGGER.replace("begin", "begin NEW.body := now();\n"), None),
        (TRIGGER.replace("begin", "begin new.body = timezone(''utc''::text, now());"), None),
        (TRIGGER.replace("begin", "begin new.body = now(); perform pg_sleep(0);"), "function public.same()"),
        (TRIGGER.replace("begin", "begin new.body = now(); checkpoint;"), "runs same()"),
        ("create rule r as on insert to notes do nothing", "rule"),
        ("alter table notes alter body set default pg_read_file('x')", "runs pg_read_file"),
        ("alter table notes add check (query_to_xml(body, true, true, '') is null) not valid", "runs query_to_xml"),
        ("create view v as table pg_authid", "view"),
    ],
)
def test_code_that_does_more_than_compute_is_found(notes, change, reason):
    after, before = map(image.schema_of, undo_of(notes.admin, change))
    with connection.connected(attached(notes)) as session:
        found = refusals.new_code(session, before, after)
    assert reason in found if reason else found is None


def test_a_name_that_differs_from_another_only_in_case_is_refused(notes):
    notes('create table "Tags" (a int)')
    with pytest.raises(MachineError, match="only in case"):
        commit(notes, *undo_of(notes, "create table tags (b int)"))


def test_a_role_that_only_has_grants_edits_rows(notes, postgres_daemon):
    name = notes("select current_database()")[0][0]
    notes.admin(f"create role {name}_user login password '{notes.url.split(':')[2].partition('@')[0]}'")
    notes(f"revoke temp on database {name} from public; grant usage on schema public to public")
    notes("grant select, insert, update, delete on notes to public; grant usage on notes_id_seq to public")
    user = Database(postgres_daemon.url(name, f"{name}_user"))
    undo = undo_of(user, "insert into notes select g, 'x' from generate_series(3, 300) g; update notes set body = 'y'")
    assert commit(user, *undo) == commit(user, *undo[::-1]) == []
    assert user("insert into notes default values returning id") == [(301,)]
    notes(TRIGGER)
    with pytest.raises(MachineError, match=r"trigger kept .* would fire again"):
        commit(user, *undo)
    assert any("notes" in need.problem for need in client.needs(attached(user)) if "triggers" in need.what)


def test_a_table_comes_back_with_its_owner_and_without_default_privileges(notes):
    before = read(notes.admin)
    notes.admin("drop table notes")
    undo = excerpts(read(notes.admin), before)
    notes.admin("alter default privileges in schema public grant select on tables to public")
    assert commit(notes.admin, *undo) == []
    notes.admin("alter default privileges in schema public revoke select on tables from public")
    assert contents(read(notes.admin)) == contents(before)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("create extension citext", "extension citext"),
        ("create statistics s on id, body from notes", "statistics"),
        ("create aggregate total(int) (sfunc = int4pl, stype = int)", "aggregate"),
        ("alter table notes alter body set storage plain", "storage of"),
        ("create table empty ()", "table empty"),
    ],
)
def test_what_cannot_be_made_faithfully_is_refused(notes, change, reason):
    before = read(notes.admin)
    notes.admin(change)
    after = read(notes.admin)
    notes.admin("drop schema public cascade")
    notes(f"create schema public; {NOTES}")
    with pytest.raises(MachineError, match=reason):
        commit(notes.admin, *excerpts(before, after))


@pytest.mark.parametrize("later", ["insert into t (a) values (2)", "select nextval('t_id_seq')"])
def test_two_rows_never_get_one_serial_number(notes, later):
    notes("create table t (id serial, a int); insert into t (a) values (0)")
    edit = undo_of(notes, "insert into t (a) values (1)")[::-1]
    notes(f"delete from t where a = 1; select setval('t_id_seq', 1); {later}")
    _, conflicts = merge.merge("@memory", *edit, read(notes), "raise", forward=True)
    assert [conflict.address for conflict in conflicts] == ["@memory#t"] * ("insert" in later)


def test_no_plan_writes_a_statement_for_the_live_server(notes):
    step = Step("set", "@memory#pg_objects/comment,x", {"relation": "", "sql": "drop table notes"})
    with pytest.raises(InputError, match="pg_objects"):
        merge.run_steps("@memory", [step], None, read(notes))
