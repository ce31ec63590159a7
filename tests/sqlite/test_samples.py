"""The oracle's small stand-ins for a large database."""

import pytest
from cases import CLEAN
from databases import KEEPERS, NOTES, PATH, SEARCH, assert_sound, query, run, undo

from evoundo.resources.sqlite import merge, oracle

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
