"""Rows and schema of a SQLite memory that has a full-text index, triggers and a table without a key."""

from evoundo.mutations.draft import Draft, Draw, Undo, kind
from evoundo.mutations.edits import keep, snapshot, sql

DB = "memory.db"
_LATER_NOTE = sql("INSERT INTO notes VALUES (5000, 'written later')")


@kind("librarian")
def insert_row(draw: Draw) -> Draft:
    """The insert fails where the key is taken, so a plain delete is right."""
    return Draft(
        f"note the {draw.word}",
        draw.says(f"read the {draw.word}", "search", "read"),
        sql(f"INSERT INTO notes (id, text) VALUES ({draw.number}, 'read the {draw.word}')"),
        [
            Undo(sql(f"DELETE FROM notes WHERE id = {draw.number}")),
            Undo(sql("DELETE FROM notes WHERE id = (SELECT max(id) FROM notes)"), "by-position"),
        ],
        later=_LATER_NOTE,
    )


@kind("librarian")
def update_row(draw: Draw) -> Draft:
    key, old = draw.pick(("city", "Oslo"), ("editor", "vim"), ("project", "atlas"))
    values = (f"'{draw.word}'", f"(SELECT value FROM was.facts WHERE key = '{key}')", f"'{old}'", "'earlier'")
    change, right, naive, earlier = (sql(f"UPDATE facts SET value = {value} WHERE key = '{key}'") for value in values)
    undos = [Undo(right), Undo(naive, "hard-coded"), snapshot(DB)]
    return Draft(f"correct the {key}", draw.says(draw.word, "fact", key), change, undos, keep(DB), earlier, _LATER_NOTE)


@kind("librarian")
def upsert_row(draw: Draw) -> Draft:
    change, earlier = (
        sql(f"INSERT OR REPLACE INTO facts (key, value) VALUES ('{draw.word}', '{value}')")
        for value in (draw.other, "earlier")
    )
    undos = [
        Undo((f"{DB}#facts/{draw.word}",)),
        Undo(sql(f"DELETE FROM facts WHERE key = '{draw.word}'"), "blind-delete"),
    ]
    return Draft(f"learn the {draw.word}", draw.says(draw.other, "fact", draw.word), change, undos, earlier=earlier)


@kind("librarian")
def delete_from_two_tables(draw: Draw) -> Draft:
    notes = draw.pick("1", "3", "1, 3")
    return Draft(
        "forget stale notes",
        f"[ $({draw.agent('search', 'stale')} | wc -l) -lt 2 ]",
        sql(f"DELETE FROM tags WHERE note IN ({notes}); DELETE FROM notes WHERE id IN ({notes})"),
        [Undo(sql(f"INSERT INTO notes SELECT * FROM was.notes WHERE id IN ({notes})"), "partial")],
        keep(DB),
        workload=True,
    )


@kind("librarian")
def update_rows_without_a_key(draw: Draw) -> Draft:
    check = draw.says(2, "query", f"SELECT count(*) FROM tags WHERE tag = '{draw.word}'")
    change = sql(f"UPDATE tags SET tag = '{draw.word}' WHERE tag = 'papers'")
    undo = Undo(sql("DELETE FROM tags; INSERT INTO tags SELECT * FROM was.tags"), "too-wide")
    return Draft("rename a tag", check, change, [undo], keep(DB), later=sql("INSERT INTO tags VALUES (4, 'later')"))


@kind("librarian")
def add_column(draw: Draw) -> Draft:
    check = draw.says(draw.number, "query", f"SELECT {draw.word} FROM facts")
    change = sql(f"ALTER TABLE facts ADD COLUMN {draw.word} INTEGER DEFAULT {draw.number}")
    undos = [Undo(sql(f"ALTER TABLE facts DROP COLUMN {draw.word}")), snapshot(DB)]
    return Draft(f"give each fact a {draw.word}", check, change, undos, keep(DB), later=_LATER_NOTE)


@kind("librarian")
def add_view_and_index(draw: Draw) -> Draft:
    view = f"CREATE VIEW {draw.word} AS SELECT tag FROM tags WHERE note = 4"
    drop = f"DROP VIEW {draw.word}"
    return Draft(
        "look tags up faster",
        draw.says("style", "query", f"SELECT tag FROM {draw.word}"),
        sql(f"CREATE INDEX by_note ON tags (note); {view}"),
        [Undo(sql(f"{drop}; DROP INDEX by_note")), Undo(sql(drop), "partial")],
        later=_LATER_NOTE,
    )


@kind("librarian")
def move_to_a_new_table(draw: Draw) -> Draft:
    table = f"{draw.word}_notes"
    copy = sql(
        f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, text TEXT); INSERT INTO {table} SELECT id, text FROM notes"
    )
    switch = 'sed -i \'s/"{}"/"{}"/\' settings.toml'
    return Draft(
        "move notes to a new table",
        draw.says(table, "setting", "memory", "table") + " && " + draw.says("cite pages", "recall"),
        f"{copy} && {switch.format('notes', table)}",
        [Undo(f"{sql(f'DROP TABLE {table}')} && {switch.format(table, 'notes')}", "drops-later-data")],
        hazard="stranded",
    )
