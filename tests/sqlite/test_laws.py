"""The laws, on random edits and under the guard's own generated drift."""

import sqlite3

import pytest
from cases import CLEAN
from databases import KEEPERS, NOTES, PATH, SEARCH, assert_sound, query, run, undo
from hypothesis import given
from hypothesis import strategies as st

from evoundo.model.draw import Draw
from evoundo.model.state import Image
from evoundo.resources.sqlite import merge as database
from evoundo.resources.sqlite.oracle.comparison import holdings, mismatches
from evoundo.resources.sqlite.oracle.drift import aims_at

START = run(f"""{NOTES} {SEARCH} {KEEPERS}
    CREATE TABLE bag (body, n); INSERT INTO bag VALUES (1, 1), (1, 1), ('a', NULL);
    CREATE TABLE named (id TEXT PRIMARY KEY, body UNIQUE, n); INSERT INTO named VALUES ('1', 1, 1), (NULL, 2, 2);
    CREATE TABLE child (id INTEGER PRIMARY KEY, body, n REFERENCES notes ON DELETE CASCADE ON UPDATE CASCADE);
    INSERT INTO child VALUES (1, 1, 1), (2, 2, 2);
    CREATE TABLE pairs (id, body, n, PRIMARY KEY (id, n)) WITHOUT ROWID; INSERT INTO pairs VALUES (1, 1, 1);
    CREATE VIRTUAL TABLE texts USING fts5(body, n); INSERT INTO texts VALUES ('a', 1);""")
ROW_EDITS = [
    "INSERT INTO {t} (body, n) VALUES ({v}, {k})",
    "INSERT INTO {t} (id, body, n) VALUES ({k}, {v}, {k})",
    "UPDATE {t} SET body = {v} WHERE n = {k}",
    "UPDATE {t} SET n = {k} WHERE body = {v}",
    "UPDATE {t} SET id = {k} WHERE n = 1",
    "DELETE FROM {t} WHERE n = {k}",
]
SCHEMA_EDITS = [
    "ALTER TABLE {t} ADD x DEFAULT {k}",
    "UPDATE {t} SET x = {v}",
    "ALTER TABLE {t} DROP n",
    "ALTER TABLE {t} RENAME n TO m",
    "ALTER TABLE {t} RENAME TO spare",
    "CREATE TABLE spare AS SELECT * FROM {t}",
    "CREATE UNIQUE INDEX i{k} ON {t} (n)",
    "CREATE VIEW v{k} AS SELECT n FROM {t}",
    "DROP TABLE {t}",
    "PRAGMA user_version = {k}",
    "VACUUM",
]
VALUES = ["1", "1.0", "'1'", "x'31'", "NULL", "'a'", "2", "CAST(x'ff' AS TEXT)"]


def edits(tables=("notes", "bag", "named", "child", "pairs", "texts", "spare"), forms=ROW_EDITS * 2 + SCHEMA_EDITS):
    parts = {"t": st.sampled_from(tables), "v": st.sampled_from(VALUES), "k": st.integers(1, 3)}
    # The index reads `notes` by name, so a database without that table is broken before any undo.
    usable = st.builds(str.format, st.sampled_from(forms), **parts).filter(
        lambda sql: sql not in ("DROP TABLE notes", "ALTER TABLE notes RENAME TO spare")
    )
    return st.lists(usable, min_size=1, max_size=6)


def edited(content, statements):
    for statement in statements:
        try:
            content = run(f"PRAGMA foreign_keys = ON; {statement}", content)
        except sqlite3.Error:
            continue
    return content


def assert_equivalent(expected, actual):
    assert list(mismatches(PATH, expected, actual)) == []


@given(edits(), edits())
@pytest.mark.long
def test_round_trip_in_both_directions(earlier, mutation):
    before = edited(START, earlier)
    after = edited(before, mutation)
    result, conflicts = undo(before, after, after)
    assert conflicts == []
    assert_equivalent(before, result)
    result, conflicts = database.merge(PATH, *database.excerpt(before, after), before, "raise", forward=True)
    assert conflicts == []
    assert_equivalent(after, result)


@given(edits(("notes", "child", "bag"), ROW_EDITS), edits(("named", "pairs", "texts"), ROW_EDITS))
@pytest.mark.long
def test_later_work_in_other_tables_is_kept(mutation, later):
    after = edited(START, mutation)
    result, conflicts = undo(START, after, edited(after, later))
    assert conflicts == []
    assert_equivalent(edited(START, later), result)


@given(edits(), edits(), st.sampled_from(["raise", "keep-later", "force"]))
@pytest.mark.long
def test_whatever_came_later_the_database_stays_sound(mutation, later, way):
    after = edited(START, mutation)
    current = edited(after, later)
    result, conflicts = undo(START, after, current, way)
    assert_sound(result)
    assert all("#" in conflict.address for conflict in conflicts)
    if conflicts and way == "raise":
        assert result is current


@pytest.mark.parametrize("case", CLEAN.values(), ids=CLEAN)
@pytest.mark.long
def test_generated_drift_raises_no_false_alarm(case):
    before = run(case[0])
    after = run(case[1], before)
    kept = 0
    for number, aim in enumerate(aims_at(PATH, Image("sqlite", before), Image("sqlite", after))):
        if edit := aim.make(Draw(0, number)):
            without, mutated = edit.without.content, edit.mutated.content
            if aim.reach == "mutated":
                assert undo(before, after, mutated)[1] == [], edit.words
                continue
            assert list(mismatches(PATH, before, without)), edit.words
            result, conflicts = undo(without if aim.reach == "own" else before, after, mutated)
            kept += not conflicts
            assert conflicts or list(mismatches(PATH, without, result)) == [], edit.words
    assert kept >= 2


@pytest.mark.parametrize(
    "mutation, bad_undo, kind",
    [
        ("UPDATE notes SET body = 'x' WHERE id = 1", "UPDATE notes SET body = 'tea' WHERE id = 1", "other value"),
        ("DELETE FROM notes WHERE id = 1", "INSERT INTO notes VALUES (1, 'tea', 1)", "absent"),
        ("REPLACE INTO notes VALUES (3, 'x', 3)", "DELETE FROM notes WHERE id = 3", "exists already"),
        ("CREATE TABLE IF NOT EXISTS t (a)", "DROP TABLE t", "exists already"),
        ("INSERT INTO notes VALUES (3, 'x', 3)", "DELETE FROM notes WHERE id > 2", "new row"),
        ("UPDATE notes SET n = 5 WHERE id = 1", f"DROP TABLE notes; {NOTES}", "sibling row"),
    ],
)
def test_generated_drift_catches_an_undo_that_passes_the_round_trip(mutation, bad_undo, kind):
    before = run(NOTES)
    after = run(mutation, before)
    assert_equivalent(before, run(bad_undo, after))
    (aim,) = (aim for aim in aims_at(PATH, Image("sqlite", before), Image("sqlite", after)) if aim.kind == kind)
    edit = aim.make(Draw(0, 0))
    mutated = run(mutation, edit.without.content) if aim.reach == "own" else edit.mutated.content
    assert list(mismatches(PATH, edit.without.content, run(bad_undo, mutated)))


def test_drift_after_stays_out_of_what_the_mutation_created_and_names_no_stored_value():
    before = run("CREATE TABLE keys (name TEXT PRIMARY KEY, v); INSERT INTO keys VALUES ('hunter2', 'hunter2')")
    after = run(
        """CREATE TABLE log (v); ALTER TABLE keys ADD seen;
        CREATE TRIGGER t AFTER INSERT ON keys BEGIN INSERT INTO log VALUES (1); END""",
        before,
    )
    made = [
        (aim, aim.make(Draw(1, n)))
        for aim in aims_at(PATH, Image("sqlite", before), Image("sqlite", after))
        for n in range(5)
    ]
    assert {aim.kind for aim, edit in made if edit} == {"new row", "sibling row", "new table", "exists already"}
    for _, edit in made:
        assert "hunter2" not in edit.words
        assert query(edit.mutated.content, "SELECT v FROM log UNION SELECT 1 FROM keys WHERE seen NOT NULL") == []


@pytest.mark.parametrize(
    "change, places",
    [
        ("UPDATE notes SET n = 1.0 WHERE id = 1", ["notes/1"]),
        ("INSERT INTO bag VALUES (1, 1)", ["bag"]),
        ("DROP TRIGGER au", ["trigger:au"]),
        ("PRAGMA user_version = 1", ["pragma:user_version"]),
        ("INSERT INTO search(search) VALUES ('delete-all')", ["search"]),
        ("DELETE FROM texts", ["texts"]),
        ("UPDATE bag SET rowid = rowid + 9; ANALYZE; INSERT INTO texts(texts) VALUES ('optimize'); VACUUM", []),
        ("ALTER TABLE bag RENAME TO x; ALTER TABLE x RENAME TO bag", []),
    ],
)
def test_equivalence(change, places):
    assert [m.address for m in mismatches(PATH, START, run(change, START))] == [f"{PATH}#{p}" for p in places]


def test_holdings_show_which_table_gained():
    old, new = holdings(PATH, START), holdings(PATH, run("INSERT INTO bag VALUES (1, 1); DELETE FROM child", START))
    assert [place for place in new if new[place] - old[place]] == [f"{PATH}#bag"]
