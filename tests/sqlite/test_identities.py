"""Histories in which each row and column has an identity that the database does not show.

An undo may answer with a conflict. Any other answer must be right for the history, or for one that is no longer and
leaves the same database. Run this file with seeds to try more: 0 20000.
"""

import sys
from collections import Counter
from itertools import product
from random import Random

import pytest
from databases import query, run, undo

TABLES = {
    "keyed": ("CREATE TABLE t (id INTEGER PRIMARY KEY, a, b, c);", 3),
    "keyless": ("CREATE TABLE t (a, b);", 2),
}
VALUES = (0, 1, 2)
LATER_VALUES = "holds later values, which would be lost with it"

# A table is a dict from a row's identity to its rowid and its cells. An edit is (identity, column, value) for one
# cell, (identity, None, cells) for a new row, and (identity, None, None) for a deletion.


def edits(table, width, identity):
    yield from ((identity, None, cells) for cells in product(VALUES, repeat=width))
    for row, (_, cells) in table.items():
        yield row, None, None
        yield from ((row, column, value) for column in range(width) for value in VALUES if cells[column] != value)


def edited(table, edit):
    row, column, value = edit
    if column is not None:
        rowid, cells = table[row]
        return {**table, row: (rowid, (*cells[:column], value, *cells[column + 1 :]))}
    if value is None:
        return {other: held for other, held in table.items() if other != row}
    return {**table, row: (max((rowid for rowid, _ in table.values()), default=0) + 1, value)}


def histories(table, width, length, name):
    """Every table that so many edits, or fewer, can make of this one."""
    yield table
    for edit in edits(table, width, (name, length)) if length else ():
        yield from histories(edited(table, edit), width, length - 1, name)


def drawn(random, table, width, length, name):
    for number in range(length):
        kind = random.choice([(True, True), (True, False), (False, False)])  # a deletion, a new row, a cell
        choices = list(edits(table, width, (name, number)))
        table = edited(table, random.choice([e for e in choices if (e[1] is None, e[2] is None) == kind] or choices))
    return table


def shown(table, keyed):
    return sorted((rowid, *cells) if keyed else cells for rowid, cells in table.values())


def image(schema, table):
    columns = "abc"[: len(next(iter(table.values()))[1])] if table else ""
    rows = (f"INSERT INTO t (rowid, {', '.join(columns)}) VALUES {(rowid, *cells)};" for rowid, cells in table.values())
    return run(schema + "".join(rows))


def undone(before, after, now, keyed):
    """The right results. There is none where later work is in the way."""
    result = {row: held for row, held in now.items() if row in before or row not in after}
    for row in after.keys() & now.keys():
        if row not in before:
            if after[row] != now[row]:
                return []
            continue
        cells = list(zip(before[row][1], after[row][1], now[row][1], strict=True))
        if any(old != new and present not in (old, new) for old, new, present in cells):
            return []
        result[row] = now[row][0], tuple(present if old == new else old for old, new, present in cells)
    # A row that later work made just like one that is to come back may be that row put back.
    deleted = Counter(shown({row: held for row, held in before.items() if row not in after}, keyed))
    later = Counter(shown({row: held for row, held in now.items() if held != after.get(row)}, keyed))
    return [sorted([*shown(result, keyed), *back.elements()]) for back in (deleted, deleted - later)]


def by_key(table):
    return {rowid: (rowid, cells) for rowid, cells in table.values()}


def trial(seed):
    """Whether the undo was made. It raises if that was wrong."""
    random = Random(seed)
    kind = random.choice(list(TABLES))
    (schema, width), keyed = TABLES[kind], kind == "keyed"
    before = {row: (row, tuple(random.choices(VALUES[:2], k=width))) for row in range(1, random.randint(2, 4))}
    lengths = random.randint(1, 2), random.randint(1, 2)
    after = drawn(random, before, width, lengths[0], "mutation")
    after = by_key(after) if keyed else after  # a row that the mutation replaces under one key counts as edited
    now = drawn(random, after, width, lengths[1], "later")
    content, conflicts = undo(*(image(schema, table) for table in (before, after, now)))
    if conflicts:
        return False
    result = sorted(query(content, "SELECT * FROM t"))
    alike = (
        undone(before, one, other, keyed)
        for one in ([after] if keyed else histories(before, width, lengths[0], "mutation"))
        if shown(one, keyed) == shown(after, keyed)
        for other in histories(one, width, lengths[1], "later")
        if shown(other, keyed) == shown(now, keyed)
    )
    is_right = result in undone(before, after, now, keyed) or any(result in right for right in alike)
    assert is_right, f"seed {seed}, {kind}: {[list(table.values()) for table in (before, after, now)]} gave {result}"
    return True


@pytest.mark.long
def test_an_undo_never_takes_one_row_for_another():
    assert sum(map(trial, range(300))) > 150


def test_an_undo_leaves_alone_a_new_row_that_got_a_deleted_ones_number():
    before = run("CREATE TABLE t (id INTEGER PRIMARY KEY, body, day, open); INSERT INTO t VALUES (1, 'tea', 5, 0)")
    after = run("UPDATE t SET open = 1", before)
    (conflict,) = undo(before, after, run("DELETE FROM t; INSERT INTO t VALUES (NULL, 'cat', 6, 1)", after))[1]
    assert "may be another row" in conflict.reason


@pytest.mark.parametrize(
    ("column", "old", "new", "merges"),
    [
        ("who TEXT", "'Alice'", "'Bob'", False),
        ("who", "x'01'", "x'02'", False),
        ("who", "'2024-01-01 Alice'", "'2024-01-02 Bob'", False),
        ("who REFERENCES people", 1, 2, False),
        ("who, FOREIGN KEY (who) REFERENCES people", 1, 2, False),
        ("badge UNIQUE", 1, 2, False),
        ("user_id", 1, 2, False),
        ("userId", 1, 2, False),
        ("created_at", "'2024-01-01'", "'2024-01-02'", False),
        ("hits", 1, 2, True),
        ("paid", 1, 0, True),
        ("active", "'true'", "'false'", True),
        ("seen", 1.5e9, 1.6e9, True),
        ("seen", "'2024-01-01 10:00:00'", "'2024-01-02T11:00:00.5+01:00'", True),
        ("note", "NULL", "'hot'", True),
    ],
)
def test_one_other_column_tells_rows_apart_unless_it_is_a_counter_a_time_or_a_flag(column, old, new, merges):
    people = "CREATE TABLE people (id INTEGER PRIMARY KEY); INSERT INTO people VALUES (1), (2);"
    table = f"CREATE TABLE t (id INTEGER PRIMARY KEY, drink, {column}); INSERT INTO t VALUES (1, 'tea', {old})"
    after = run("UPDATE t SET drink = 'coffee'", before := run(people + table))
    content, conflicts = undo(before, after, run(f"DELETE FROM t; INSERT INTO t VALUES (NULL, 'coffee', {new})", after))
    if merges:
        assert not conflicts and query(content, "SELECT * FROM t") == query(content, f"SELECT 1, 'tea', {new}")
    else:
        assert ["may be another row" in conflict.reason for conflict in conflicts] == [True]


def test_a_number_that_is_never_reused_names_the_same_row():
    before = run("CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, who, n); INSERT INTO t VALUES (1, 'Al', 1)")
    after = run("UPDATE t SET n = 2", before)
    content, conflicts = undo(before, after, run("UPDATE t SET who = 'Alice'", after))
    assert (conflicts, query(content, "SELECT * FROM t")) == ([], [(1, "Alice", 1)])


@pytest.mark.parametrize("is_last", [True, False])
@pytest.mark.parametrize("kind", ["TEXT", "INTEGER DEFAULT 0", "INTEGER NOT NULL DEFAULT 1"])
@pytest.mark.parametrize("held", [(), ("DEFAULT",), (0, 1), (7, 8)])
@pytest.mark.parametrize("filled", ["", "UPDATE t SET sandbox = 1", "UPDATE t SET sandbox = 7"])
def test_later_values_of_an_added_column_never_go_to_a_dropped_one(is_last, kind, held, filled):
    columns = ["name", f"telemetry {kind}"][:: 1 if is_last else -1]
    rows = ("(name) VALUES ('a')" if v == "DEFAULT" else f"(name, telemetry) VALUES ({v}, {v})" for v in held)
    before = run(f"CREATE TABLE t ({', '.join(columns)});" + "".join(f"INSERT INTO t {row};" for row in rows))
    after = run(f"ALTER TABLE t DROP telemetry; ALTER TABLE t ADD sandbox {kind}; {filled}", before)
    later = run("INSERT INTO t (name, sandbox) VALUES ('later', 9)", after)
    assert [conflict.reason for conflict in undo(before, after, later)[1]] == [LATER_VALUES]


@pytest.mark.parametrize(
    ("columns", "values"),
    [
        ("(id INTEGER PRIMARY KEY, done INTEGER DEFAULT 0)", "(1, 0), (2, 1), (3, 1)"),
        ("(id INTEGER PRIMARY KEY, done INTEGER)", "(1, NULL), (2, 1)"),
        ("(\n  id INTEGER PRIMARY KEY,\n  done INTEGER DEFAULT 0\n)", "(1, 0)"),
        ("(\n  id INTEGER PRIMARY KEY,\n  done INTEGER\n)", "(1, NULL)"),
        ("(id INTEGER PRIMARY KEY, done date)", "(1, 5)"),
        ("(id INTEGER PRIMARY KEY, done UNIQUE)", "(1, NULL)"),
    ],
)
def test_later_rows_follow_a_last_column_that_was_renamed(columns, values):
    before = run(f"CREATE TABLE t {columns}; INSERT INTO t VALUES {values}")
    after = run("ALTER TABLE t RENAME done TO date", before)
    content, conflicts = undo(before, after, run("INSERT INTO t VALUES (9, 1)", after))
    assert not conflicts and query(content, "SELECT id, done FROM t") == [*query(before, "SELECT * FROM t"), (9, 1)]


@pytest.mark.parametrize("columns", ["(a, telemetry DEFAULT 0)", "(\n  a,\n  telemetry DEFAULT 0\n)"])
def test_a_flag_that_is_set_in_every_row_shows_no_rename(columns):
    before = run(f"CREATE TABLE t {columns}; INSERT INTO t VALUES ('x', 1), ('y', 1)")
    after = run("ALTER TABLE t DROP telemetry; ALTER TABLE t ADD sandbox DEFAULT 0; UPDATE t SET sandbox = 1", before)
    (conflict,) = undo(before, after, run("INSERT INTO t VALUES ('z', 1)", after))[1]
    assert conflict.reason == LATER_VALUES


@pytest.mark.parametrize("later", ["UPDATE t SET finished = 0", "INSERT INTO t VALUES (2, NULL)"])
def test_no_later_value_is_dropped_in_silence_where_a_rename_is_in_doubt(later):
    before = run("CREATE TABLE t (id INTEGER PRIMARY KEY, done DEFAULT 0); INSERT INTO t VALUES (1, 1)")
    after = run("ALTER TABLE t RENAME done TO finished", before)
    assert undo(before, after, run(later, after))[1]
    assert not undo(before, after, run("INSERT INTO t (id) VALUES (2)", after))[1]


def test_later_rows_of_a_new_table_never_go_to_an_empty_one_that_was_dropped():
    before = run("CREATE TABLE errors (id, text)")
    after = run("DROP TABLE errors; CREATE TABLE notes (id, text)", before)
    (conflict,) = undo(before, after, run("INSERT INTO notes VALUES (1, 'tea')", after))[1]
    assert conflict.reason == "has rows that were written since"


def test_an_added_column_that_was_renamed_is_not_taken_for_removed():
    before = run("CREATE TABLE t (a)")
    after = run("ALTER TABLE t ADD b TEXT", before)
    (conflict,) = undo(before, after, run("ALTER TABLE t RENAME b TO c", after))[1]
    assert conflict.reason == "is gone, and may live on as t/.c"


if __name__ == "__main__":
    print(sum(map(trial, range(int(sys.argv[1]), int(sys.argv[2])))), "undos were made, and all were right")
