"""The oracle's small stand-ins for a large database."""

import sys

import pytest
from cases import CLEAN
from databases import KEEPERS, NOTES, PATH, SEARCH, assert_sound, query, run, undo

from evoundo.resources.sqlite import merge, oracle
from evoundo.resources.sqlite.oracle import unlike_rows
from evoundo.resources.sqlite.oracle.tables import connect

BULK = """
    CREATE TABLE bulk (id INTEGER PRIMARY KEY, body);
    WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
    INSERT INTO bulk SELECT i, printf('%0150d', i) FROM n;"""
CHILDREN = "CREATE TABLE child (name TEXT PRIMARY KEY, parent REFERENCES Bulk); INSERT INTO child VALUES ('a', 2500);"
KEYLESS = "CREATE TABLE bag AS SELECT body FROM bulk;"
LARGE = {
    "row far from the first": ("", "UPDATE bulk SET body = 'x' WHERE id = 2000"),
    "type alone": ("UPDATE bulk SET body = 1 WHERE id = 2000;", "UPDATE bulk SET body = 1.0 WHERE id = 2000"),
    "new row": ("", "INSERT INTO bulk VALUES (9000, 'x')"),
    "value in a new column": ("", "ALTER TABLE bulk ADD tag; UPDATE bulk SET tag = 1 WHERE id = 2000"),
    "row whose parent is far": (CHILDREN, "DELETE FROM child"),
    "key with a collation of its own": (
        "CREATE TABLE t (k TEXT, v, PRIMARY KEY (k COLLATE NOCASE)); INSERT INTO t SELECT id, 0 FROM bulk;",
        "UPDATE t SET v = 1 WHERE k = '999'",
    ),
    "keyless row": (KEYLESS, "DELETE FROM bag WHERE rowid = 2000"),
    "indexed text": (NOTES + SEARCH + KEEPERS, "DELETE FROM notes WHERE id = 1"),
    "renamed table": ("", "ALTER TABLE bulk RENAME TO notes"),
}


def assert_stands_in(before, after):
    old, new = oracle.sample(before, after)
    assert max(old.size, new.size) < before.size / 3
    assert merge.differences(PATH, old, new) == merge.differences(PATH, before, after)
    result, conflicts = undo(old, new, new)
    assert conflicts == [] and list(oracle.mismatches(PATH, old, result)) == []
    return old


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le"])
@pytest.mark.parametrize("case", LARGE.values(), ids=LARGE)
def test_a_sample_is_sound_and_differs_as_the_whole_does(case, encoding):
    before = run(f"PRAGMA encoding = '{encoding}'; {BULK} {case[0]}")
    old = assert_stands_in(before, run(case[1], before))
    assert_sound(old)
    assert query(old, "SELECT id FROM bulk WHERE id < 3") == [(1,), (2,)]


@pytest.mark.parametrize("case", CLEAN.values(), ids=CLEAN)
@pytest.mark.long
def test_every_kind_of_change_shows_in_a_sample_or_the_pair_stays_whole(case):
    before = run(case[0] + ";" + BULK)
    after = run(case[1], before)
    if "content=''" in case[0] + case[1]:  # an index that has no rows to copy
        assert oracle.sample(before, after) == (before, after)
    else:
        assert_stands_in(before, after)


def test_a_change_of_every_row_is_sampled_too():
    before = run(BULK)
    old, new = oracle.sample(before, run("UPDATE bulk SET body = 'x'", before))
    assert query(old, "SELECT id FROM bulk") == query(new, "SELECT id FROM bulk") == [(n,) for n in range(1, 101)]


def test_the_work_grows_with_the_rows_and_not_with_their_square(monkeypatch):
    def steps(count):
        setup, change = LARGE["key with a collation of its own"]
        before, counted = run(BULK.replace("3000", str(count)) + setup), []
        after = run(change, before)

        def counting(target):
            (db := connect(target)).set_progress_handler(lambda: counted.append(1), 1000)
            return db

        monkeypatch.setattr(sys.modules[connect.__module__], "connect", counting)
        oracle.sample(before, after)
        return len(counted)

    assert 0 < steps(4000) < 2.5 * steps(2000)


def test_a_sample_of_many_tables_keeps_those_that_are_tied_to_the_change():
    many = "".join(f"CREATE TABLE other{n} (a);" for n in range(40))
    ties = "CREATE TRIGGER log AFTER DELETE ON bulk BEGIN INSERT INTO other39 VALUES (1); END;"
    apart = "CREATE TABLE zone (a REFERENCES other0); CREATE VIEW seen AS SELECT * FROM other1;"
    before = run(BULK + CHILDREN + many + ties + apart)
    old = assert_stands_in(before, run("UPDATE bulk SET body = 'x' WHERE id = 2000", before))
    names = {name for (name,) in query(old, "SELECT tbl_name FROM sqlite_master")}
    assert {"bulk", "child", "other39"} <= names and len(names) == 3 + 8
    assert_sound(old)


@pytest.mark.parametrize("key", ["id INTEGER PRIMARY KEY", "id TEXT PRIMARY KEY", "id INTEGER"])
def test_passing_over_alike_rows_hides_no_difference(monkeypatch, key):
    before = run(BULK.replace("id INTEGER PRIMARY KEY, body", f"{key}, body TEXT COLLATE RTRIM"))
    for change in (
        "UPDATE bulk SET body = body || ' ' WHERE rowid = 2000",
        "UPDATE bulk SET body = CAST(body AS BLOB) WHERE rowid = 2000",
        "DELETE FROM bulk WHERE rowid IN (5, 2500); INSERT INTO bulk (rowid, id) VALUES (-1, -1), (9000, 9000)",
        "INSERT INTO bulk VALUES (9000, NULL)",
        "UPDATE bulk SET body = NULL WHERE rowid > 1500",
    ):
        pair, found = (before, run(change, before)), []
        for size in (sys.maxsize, 0):
            monkeypatch.setattr(unlike_rows, "IN_MEMORY", size)
            sides = (pair, pair[::-1])
            found.append(
                [(list(oracle.mismatches(PATH, *one)), merge.diff(PATH, *oracle.sample(*one))) for one in sides]
            )
        assert found[0] == found[1] and found[0][0][0] and (unlike_rows.unlike_rows(*pair) or "1500" in change)
