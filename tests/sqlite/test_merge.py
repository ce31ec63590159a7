import pytest
from cases import ADD, AUDIT, CLEAN, CONFLICTS, FAMILY
from databases import KEEPERS, NOTES, PATH, SEARCH, assert_sound, query, run, undo

from evoundo.resources.sqlite import merge as database
from evoundo.resources.sqlite.oracle.comparison import mismatches


@pytest.mark.parametrize("case", CLEAN.values(), ids=CLEAN)
def test_an_undo_gives_the_world_without_the_mutation(case):
    start, mutation, later = case[:3]
    before = run(start)
    after = run(mutation, before)
    assert list(mismatches(PATH, before, after)) and not database.same(before, after)
    for current, expected in ((after, before), (run(later, after), run(case[-1], before))):
        result, conflicts = undo(before, after, current)
        assert conflicts == []
        assert list(mismatches(PATH, expected, result)) == []
        assert_sound(result)


@pytest.mark.parametrize("case", CLEAN.values(), ids=CLEAN)
def test_excerpts_carry_the_mutation_forward(case):
    before = run(case[0])
    after = run(case[1], before)
    result, conflicts = database.merge(PATH, *database.excerpt(before, after), before, "raise", forward=True)
    assert conflicts == []
    assert list(mismatches(PATH, after, result)) == []
    assert database.same(after, result)
    assert_sound(result)


@pytest.mark.parametrize("start, mutation, later, place", CONFLICTS.values(), ids=CONFLICTS)
def test_later_work_in_the_way_is_named_and_every_way_on_is_sound(start, mutation, later, place):
    before = run(start + "CREATE TABLE elsewhere (a);")
    after = run(mutation + "; INSERT INTO elsewhere VALUES (1)", before)
    current = run(later, after)
    result, conflicts = undo(before, after, current)
    assert [conflict.address for conflict in conflicts] == [f"{PATH}#{place}"]
    assert result is current
    for way in ("keep-later", "force"):
        result, conflicts = undo(before, after, current, way)
        assert f"{PATH}#{place}" in [conflict.address for conflict in conflicts]
        assert query(result, "SELECT * FROM elsewhere") == []
        assert_sound(result)


@pytest.mark.parametrize(
    "name, sql, kept, forced",
    [
        ("same cell", "SELECT n FROM notes", [6, 2], [1, 2]),
        ("changed row removed", "SELECT n FROM notes", [2], [1, 2]),
        ("key reused", "SELECT body FROM notes", ["tea", "new"], ["tea", "cat"]),
        ("UNIQUE value taken", "SELECT id FROM users ORDER BY id", [2, 3], [1, 2]),
        ("keyless row edited again", "SELECT n FROM tags", [1, 1, 6], [1, 1, 2]),
        ("later child", "SELECT note FROM links JOIN notes ON note = notes.id", [9], [9]),
        ("later rows", "SELECT name FROM sqlite_master", ["notes", "tags", "i"], ["notes"]),
        ("later values", "SELECT count(*) FROM pragma_table_info('notes')", [4], [3]),
        ("later view", "SELECT name FROM sqlite_master", ["notes", "tags", "v"], ["notes"]),
    ],
)
def test_keep_later_keeps_and_force_puts_back(name, sql, kept, forced):
    start, mutation, later, _ = CONFLICTS[name]
    before = run(start)
    after = run(mutation, before)
    results = [undo(before, after, run(later, after), way)[0] for way in ("keep-later", "force")]
    assert [[value for (value,) in query(result, sql)] for result in results] == [kept, forced]


def test_a_replaced_row_that_was_put_back_is_skipped():
    before = run("CREATE TABLE facts (id INTEGER PRIMARY KEY, name UNIQUE); INSERT INTO facts VALUES (5, 'city')")
    after = run("REPLACE INTO facts VALUES (2, 'city')", before)
    result, conflicts = undo(before, after, run("REPLACE INTO facts VALUES (5, 'city'), (9, 'pet')", after))
    assert (query(result, "SELECT id FROM facts ORDER BY id"), conflicts) == ([(5,), (9,)], [])


@pytest.mark.parametrize(
    "mutation, later, reason",
    [
        ("UPDATE notes SET n = 7", "ALTER TABLE notes DROP n", "has a value for notes/.n, which is not there now"),
        ("ALTER TABLE notes DROP n", "ALTER TABLE notes ADD n TEXT", "exists again, with another definition"),
        ("DROP VIEW v; CREATE VIEW v AS SELECT 2", "DROP VIEW v", "was dropped or renamed since"),
        ("ALTER TABLE notes RENAME TO facts", "DROP TABLE facts", "facts was dropped or renamed since"),
        ("CREATE TABLE t AS SELECT 1 AS a", "UPDATE t SET a = 2", "has rows that were written since"),
    ],
)
def test_a_reason_says_what_happened(mutation, later, reason):
    before = run(NOTES + "CREATE VIEW v AS SELECT 1")
    after = run(mutation, before)
    assert undo(before, after, run(later, after))[1][0].reason.endswith(reason)


def test_a_row_that_was_deleted_since_does_not_keep_a_column_away():
    before = run(NOTES)
    after = run("ALTER TABLE notes DROP body", before)
    result, conflicts = undo(before, after, run("DELETE FROM notes WHERE id = 1", after))
    assert (query(result, "SELECT * FROM notes"), conflicts) == ([(2, "cat", 2)], [])


def test_a_conflict_shows_the_three_values():
    before = run(NOTES)
    after = run("UPDATE notes SET n = 5 WHERE id = 1", before)
    (conflict,) = undo(before, after, run("UPDATE notes SET n = '5', body = 'x'", after))[1]
    assert (conflict.before, conflict.after, conflict.now) == ("n = 1", "n = 5", "n = '5'")


@pytest.mark.parametrize("mutation", ["INSERT INTO t (v) VALUES (3)", "ALTER TABLE t DROP v", "DROP TABLE t"])
def test_autoincrement_never_gives_a_key_twice(mutation):
    before = run("""CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, v, w);
        INSERT INTO t (id) VALUES (1), (40); DELETE FROM t WHERE id = 40""")
    after = run(mutation, before)
    result = run("INSERT INTO t (w) VALUES (0)", undo(before, after, after)[0])
    assert query(result, "SELECT id FROM t") == [(1,), (42 if mutation.startswith("INSERT") else 41,)]


def test_orphans_that_the_harness_had_are_no_conflict():
    before = run(FAMILY + "INSERT INTO links VALUES (1, 9), (2, 1);")
    after = run(ADD + "; DELETE FROM notes WHERE id = 1", before)
    for base, target in (database.excerpt(before, after), database.excerpt(after, before)):
        current = before if database.value_at(PATH, base, "notes/1") else after
        assert database.merge(PATH, base, target, current, "raise", forward=True)[1] == []


def test_triggers_keep_their_order_and_still_fire():
    before = run(NOTES + AUDIT + "CREATE TRIGGER a3 AFTER INSERT ON notes BEGIN INSERT INTO audit VALUES (3); END;")
    after = run("DROP TRIGGER a1; DELETE FROM notes WHERE id = 1", before)
    result, _ = undo(before, after, run("CREATE TABLE t (a)", after))
    assert query(run(ADD, result), "SELECT * FROM audit") == query(run(ADD, before), "SELECT * FROM audit")


def test_an_index_of_some_rows_only_stays_so():
    partial = KEEPERS.replace("INSERT ON notes", "INSERT ON notes WHEN new.body != 'private'")
    before = run(NOTES + SEARCH + partial + "INSERT INTO notes VALUES (3, 'private', 3);")
    after = run("DELETE FROM notes WHERE id = 1", before)
    result, _ = undo(before, after, run(ADD, after))
    assert query(result, "SELECT rowid FROM search('tea OR private')") == [(1,), (9,)]


def test_keep_later_gives_no_child_to_a_stranger_with_its_parents_key():
    before = run(FAMILY + "INSERT INTO links VALUES (1, 2);")
    after = run("PRAGMA foreign_keys = ON; DELETE FROM notes WHERE id = 2", before)
    result, conflicts = undo(before, after, run("INSERT INTO notes (body) VALUES ('new')", after), "keep-later")
    assert sorted(conflict.address for conflict in conflicts) == [f"{PATH}#links/1", f"{PATH}#notes/2"]
    assert query(result, "SELECT * FROM links") == []
