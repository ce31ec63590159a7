"""What a carry makes of databases, and where it refuses."""

import sqlite3
from contextlib import closing

import pytest
from carrying import carried, files_of, refusal, settings

NOTES = "CREATE TABLE {0} (id INTEGER PRIMARY KEY AUTOINCREMENT, {1} TEXT NOT NULL UNIQUE);"
TAGS = "CREATE TABLE tags (note INTEGER REFERENCES notes, tag TEXT);"
INDEXES = {
    "external": """CREATE VIRTUAL TABLE {0}_fts USING fts5({1}, content={0}, content_rowid=id);
        CREATE TRIGGER {0}_in AFTER INSERT ON {0}
        BEGIN INSERT INTO {0}_fts (rowid, {1}) VALUES (new.id, new.{1}); END;""",
    "own": """CREATE VIRTUAL TABLE {0}_fts USING fts5({1});
        CREATE TRIGGER {0}_in AFTER INSERT ON {0}
        BEGIN INSERT INTO {0}_fts (rowid, {1}) VALUES (new.id, new.{1}); END;""",
}


def database(script, start=None):
    with closing(sqlite3.connect(":memory:")) as db:
        if start:
            db.deserialize(start)
        db.executescript(script)
        return db.serialize()


def query(data, *statements):
    with closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(data)
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert not db.execute("PRAGMA foreign_key_check").fetchall()
        return [db.execute(statement).fetchall() for statement in statements]


def add(table, *texts):
    return "".join(f"INSERT INTO {table} VALUES (NULL, '{text}');" for text in texts)


def moved(schema, old, later):
    before = settings(file="a.db") | {"a.db": database(schema + old)}
    return carried(before, settings(file="b.db"), {"b.db": database(schema + later)}, ("b.db#notes", "a.db#notes"))


@pytest.mark.parametrize("index", INDEXES)
def test_rows_get_free_ids_and_their_references_and_index_follow(index):
    schema = (NOTES + INDEXES[index]).format("notes", "text") + TAGS
    old, later = (
        add("notes", *texts) + f"INSERT INTO tags VALUES (1, '{texts[0]}');" for texts in (["tea"], ["jam", "figs"])
    )

    result = moved(schema, old, later)

    assert files_of(result).keys() == {"a.db", "settings.yaml"}
    assert query(
        files_of(result)["a.db"],
        "SELECT * FROM notes",
        "SELECT * FROM tags",
        "SELECT rowid FROM notes_fts WHERE notes_fts MATCH 'jam'",
        "SELECT seq FROM sqlite_sequence",
    ) == [[(1, "tea"), (2, "jam"), (3, "figs")], [(1, "tea"), (2, "jam")], [(2,)], [(3,)]]
    assert "2 later rows got the next free id" in result.done[-1]


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("is_dropped", [False, True])
@pytest.mark.parametrize("column", ["text", "body"])
def test_a_copied_table_comes_back_with_edits_and_deletions(column, is_dropped, index):
    schema = NOTES + INDEXES[index] + "CREATE INDEX {0}_by ON {0} ({1});"
    old = database(schema.format("notes", "text") + add("notes", "tea", "jam", "figs") + "CREATE TABLE log (line);")
    copy = schema.format("memos", column) + "INSERT INTO memos SELECT * FROM notes;"
    after = database(copy + "DROP TABLE notes; DROP TABLE notes_fts;" * is_dropped, old)
    edits = (
        f"DELETE FROM memos WHERE id = 1; UPDATE memos SET {column} = 'jelly' WHERE id = 2; INSERT INTO log VALUES (1);"
    )
    before, change = (
        settings(table="notes", key="text") | {"m.db": old},
        settings(table="memos", key=column) | {"m.db": after},
    )

    result = carried(
        before, change, {"m.db": database(edits + add("memos", "nuts"), after)}, ("m.db#memos", "m.db#notes")
    )

    names = "SELECT replace(sql, '\"', '') FROM sqlite_master ORDER BY name"
    assert query(
        files_of(result)["m.db"],
        "SELECT * FROM notes",
        "SELECT * FROM log",
        "SELECT rowid FROM notes_fts WHERE notes_fts MATCH 'nuts'",
        names,
    ) == [
        [(2, "jelly"), (3, "figs"), (4, "nuts")],
        [(1,)],
        [(4,)],
        *query(old, names),
    ]


def test_a_column_that_took_the_place_of_another_gives_its_values_back():
    old = database("CREATE TABLE notes (id INTEGER PRIMARY KEY, text);" + add("notes", "tea") + TAGS)
    after = database("ALTER TABLE notes ADD COLUMN body;", old)
    now = database("INSERT INTO notes (body) VALUES ('jam'); INSERT INTO tags VALUES (2, 'sweet');", after)

    result = carried(
        settings(key="text") | {"m.db": old}, settings(key="body") | {"m.db": after}, {"m.db": now}, "m.db#notes"
    )

    assert query(files_of(result)["m.db"], "SELECT * FROM notes", "SELECT * FROM tags") == [
        [(1, "tea"), (2, "jam")],
        [(2, "sweet")],
    ]


def test_a_table_that_the_old_agent_had_not_made_yet_keeps_its_indexes_or_stays():
    def carried_with(more):
        now = database(NOTES.format("memos", "text") + more.format("memos", "text") + add("memos", "tea"))
        return carried(settings(table="notes"), settings(table="memos"), {"m.db": now}, ("m.db#memos", "m.db#notes"))

    data = files_of(carried_with("CREATE INDEX by_text ON {0} ({1});"))["m.db"]
    assert query(data, "SELECT * FROM notes INDEXED BY by_text") == [[(1, "tea")]]
    assert "has not made its table notes" in refusal(carried_with(INDEXES["external"]))


@pytest.mark.parametrize("is_copied", [False, True])
def test_rows_that_came_in_the_entry_of_the_change_are_carried_too(is_copied):
    old = database(NOTES.format("notes", "text") + add("notes", "tea", "jam"))
    first = database(add("notes", "figs", "nuts"), old if is_copied else database(NOTES.format("notes", "text")))
    before, change = settings(file="a.db") | {"a.db": old}, settings(file="b.db") | {"b.db": first}
    result = carried(before, change, {"b.db": database(add("notes", "oats"), first)}, ("b.db#notes", "a.db#notes"))
    assert query(files_of(result)["a.db"], "SELECT group_concat(text) FROM notes NOT INDEXED") == [
        [("tea,jam,figs,nuts,oats",)]
    ]


def test_a_column_with_a_default_need_not_have_been_copied():
    old = database("CREATE TABLE notes (text, box DEFAULT 1); INSERT INTO notes VALUES ('tea', 3);")
    after = database("CREATE VIRTUAL TABLE memos USING fts5(text); INSERT INTO memos SELECT text FROM notes;", old)
    before, change = settings(table="notes") | {"m.db": old}, settings(table="memos") | {"m.db": after}
    now = database("INSERT INTO memos VALUES ('jam');", after)
    result = carried(before, change, {"m.db": now}, ("m.db#memos", "m.db#notes"))
    assert query(files_of(result)["m.db"], "SELECT * FROM notes") == [[("tea", 3), ("jam", 1)]]


def test_the_undo_of_a_carry_can_carry_too():
    old = database("".join(NOTES.format(name, "text") + add(name, name) for name in ("notes", "memos")))
    after = database("DROP TABLE memos;" + add("notes", "memos"), old)
    before, change = settings(table="memos") | {"m.db": old}, settings(table="notes") | {"m.db": after}
    result = carried(before, change, {"m.db": database(add("notes", "jam"), after)}, ("m.db#notes", "m.db#memos"))
    assert query(files_of(result)["m.db"], "SELECT * FROM notes", "SELECT * FROM memos") == [
        [(1, "notes")],
        [(1, "memos"), (3, "jam")],
    ]


def test_equal_rows_without_a_key_are_two_rows():
    result = moved("CREATE TABLE notes (v);", *(f"INSERT INTO notes VALUES ('fed'), ('{v}');" for v in "ab"))
    assert query(files_of(result)["a.db"], "SELECT group_concat(v) FROM notes") == [[("fed,a,fed,b",)]]


def test_other_triggers_do_not_fire_for_carried_rows():
    schema = NOTES.format("notes", "text") + "CREATE TABLE seen (text);"
    schema += "CREATE TRIGGER tell AFTER INSERT ON notes BEGIN INSERT INTO seen VALUES (new.text); END;"
    result = moved(schema, add("notes", "tea"), add("notes", "jam"))
    assert query(
        files_of(result)["a.db"], "SELECT * FROM seen", "SELECT name FROM sqlite_master WHERE type = 'trigger'"
    ) == [[("tea",), ("jam",)], [("tell",)]]


@pytest.mark.parametrize(
    ("schema", "old", "later", "why"),
    [
        (
            "CREATE TABLE notes (key TEXT PRIMARY KEY ON CONFLICT REPLACE, v);",
            "('k', 'a')",
            "('k', 'b')",
            "would overwrite",
        ),
        ("CREATE TABLE notes (id INTEGER PRIMARY KEY, v);", "(4711, 'a')", "(4711, 'b')", "may be the same one"),
        ("CREATE TABLE notes (id INTEGER PRIMARY KEY, v);", "(1, 'a'), (2, 'b')", "(1, 'a'), (2, 'c')", "the same one"),
        ("CREATE TABLE notes (user INTEGER PRIMARY KEY, v);", "(7, 'a')", "(7, 'b')", "would overwrite"),
        (
            "CREATE TABLE notes (id INTEGER PRIMARY KEY, v UNIQUE ON CONFLICT REPLACE);",
            "(1, 'a')",
            "(2, 'a')",
            "UNIQUE",
        ),
        ("CREATE TABLE notes (id INTEGER PRIMARY KEY, parent_id);", "(1, NULL)", "(1, 1)", "without a foreign key"),
    ],
)
def test_no_row_is_overwritten_or_left_pointing_at_another(schema, old, later, why):
    assert why in refusal(moved(schema, f"INSERT INTO notes VALUES {old};", f"INSERT INTO notes VALUES {later};"))
