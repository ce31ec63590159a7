"""A read that starts from the last image finds all that a whole read finds."""

import random
from contextlib import suppress

import pytest
from postgres_edits import NOTES, attached, commit, contents, excerpts, read

from evoundo.model.errors import ServerAway
from evoundo.model.server import ServerImage
from evoundo.resources.postgres import client, image
from evoundo.resources.sqlite import merge

psycopg = pytest.importorskip("psycopg")

TABLES = """create type mood as enum ('a', 'b');
    create table keyed (k int primary key, v int unique, m mood default 'a'); create table keyless (k int, v int);
    create table named (k text, v int, primary key (v, k));
    create table parted (k int primary key, v int) partition by hash (k);
    create table part0 partition of parted for values with (modulus 2, remainder 0);
    create table part1 partition of parted for values with (modulus 2, remainder 1)"""
WRITES = [
    *["insert into {table} (k, v) values ({k}, {v})"] * 4,
    "update {table} set v = {v} where k = '{k}'",
    "update {table} set k = {k} where v = {v}",
    "delete from {table} where k = '{k}'",
    "delete from {table} where k = '{k}'; insert into {table} (k, v) values ({v}, {k})",
]
SILENT_WRITES = [
    "truncate {table}",
    "vacuum freeze {table}",
    "vacuum full {table}",
    "alter table keyless drop v; alter table keyless add v int",
    "alter table keyless alter v type int using v + 1",
    "alter type mood rename value 'a' to 'c'; alter type mood rename value 'b' to 'a';"
    "alter type mood rename value 'c' to 'b'",
    "alter table keyless rename k to x; alter table keyless rename v to k; alter table keyless rename x to v",
]


@pytest.mark.long
@pytest.mark.parametrize("seed", range(2))
def test_no_history_hides_a_change(postgres, seed):
    postgres(TABLES)
    dice, server = random.Random(seed), attached(postgres)
    last = client.read(server, None)
    options = {"autocommit": True, "options": "-c lock_timeout=5"}
    with psycopg.connect(postgres.url, **options) as quick, psycopg.connect(postgres.url, **options) as slow:
        for _ in range(30):
            if slow.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                slow.execute("begin")
            for _ in range(dice.randrange(8)):
                session = dice.choice([quick, slow])
                sql = dice.choice(SILENT_WRITES if session is quick and dice.random() < 0.3 else WRITES)
                table = dice.choice(["keyed", "keyless", "named", "parted"])
                sql = sql.format(table=table, k=dice.randrange(5), v=dice.randrange(5))
                with suppress(psycopg.IntegrityError, psycopg.OperationalError):
                    if session is quick:
                        quick.execute(sql)
                    else:
                        with slow.transaction(force_rollback=dice.random() < 0.2):
                            slow.execute(sql)
            if dice.random() < 0.4:
                slow.execute(dice.choice(["commit", "commit", "rollback"]))
            whole = contents(read(postgres))
            assert whole == contents(last.content) or not client.is_unchanged(server, last.stamp)
            last = client.read(server, last)
            assert contents(last.content) == whole


def test_only_new_rows_are_read_and_an_unchanged_image_is_the_last_one(postgres):
    postgres(NOTES)
    server = attached(postgres)
    first = client.read(server, None)
    assert client.is_unchanged(server, client.read(server, first).stamp)
    postgres("update notes set body = body where id = 2")
    assert not client.is_unchanged(server, first.stamp)
    assert client.read(server, first).content is first.content

    postgres("update notes set body = 'mark' where id = 1")
    marked = read(postgres)
    postgres("update notes set body = 'a' where id = 1")
    stamp = client.read(server, None).stamp
    postgres("insert into notes (body) values ('c')")
    with image.opened(client.read(server, ServerImage(marked, stamp)).content) as db:
        assert db.execute("select * from notes").fetchall() == [(1, "mark"), (2, "b"), (3, "c")]


def test_a_stamp_of_another_database_is_not_trusted(postgres, postgres_daemon):
    other = postgres_daemon.new_database()
    postgres(NOTES)
    other(NOTES.replace("'a'", "'z'"))
    last = client.read(attached(other), None)
    assert not client.is_unchanged(attached(postgres), last.stamp)
    assert contents(client.read(attached(postgres), last).content) == contents(read(postgres))


def test_a_counter_that_moves_without_a_transaction_is_noticed(postgres):
    postgres(NOTES)
    last = client.read(attached(postgres), None)
    postgres("select nextval('notes_id_seq')")
    assert not client.is_unchanged(attached(postgres), last.stamp)
    assert image.schema_of(client.read(attached(postgres), last).content).counters == {"public.notes_id_seq": 4}


def test_a_column_whose_not_null_is_not_valid_may_hold_null(postgres):
    if int(postgres("show server_version_num")[0][0]) >= 180000:
        postgres(f"{NOTES} update notes set body = null; alter table notes add not null body not valid")
        assert not image.schema_of(read(postgres)).tables["notes"][1].required


def test_the_last_image_may_hold_an_edit_that_came_after_its_stamp(postgres):
    postgres(f"{NOTES} create table t (a int); insert into t values (1), (1)")
    before = read(postgres)
    postgres("insert into t values (1); delete from notes where id = 1")
    after = client.read(attached(postgres), None)
    undo = excerpts(after.content, before)
    assert commit(postgres, *undo) == []
    edited, _ = merge.merge("", *undo, after.content, "force", forward=True)
    assert contents(edited) == contents(read(postgres))
    postgres("insert into t values (2)")
    assert contents(client.read(attached(postgres), ServerImage(edited, after.stamp)).content) == contents(
        read(postgres)
    )


@pytest.mark.parametrize(
    "hide",
    [
        "revoke select on notes from current_user",
        "alter table notes enable row level security, force row level security",
    ],
)
def test_rows_that_the_role_cannot_see_are_an_error(postgres, hide):
    postgres(f"{NOTES} create table open (a int)")
    last = client.read(attached(postgres), None)
    postgres(hide)
    for start in (None, last):
        with pytest.raises(ServerAway, match=r"notes[\s\S]*") as raised:
            client.read(attached(postgres), start)
        assert "`only`" in raised.value.hint
    assert "notes" not in str(image.schema_of(read(postgres, "open")))
