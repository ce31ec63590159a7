"""Random histories on a real server. The undo of one step must equal a replay without it, or be a conflict."""

import os
import random
from contextlib import suppress
from itertools import count

import pytest
from postgres_images import Memory, mismatches

psycopg = pytest.importorskip("psycopg")
HISTORIES = int(os.environ.get("EVOUNDO_TEST_HISTORIES", "12"))
START = """
    CREATE TABLE notes (id int PRIMARY KEY, body text, data jsonb DEFAULT '{}', score numeric(5,2) CHECK (score > 0));
    CREATE TABLE tags (note int REFERENCES notes, tag text, PRIMARY KEY (note, tag));
    CREATE TABLE log (line text);
    INSERT INTO notes (id, body, score) SELECT n, 'note ' || n, n FROM generate_series(1, 5) n;
    INSERT INTO tags VALUES (1, 'first'); INSERT INTO log VALUES ('twice'), ('twice'), ('once');"""
# A step writes values of its own, to rows that it names, so it does the same in a history without another step.
STEPS = [
    "INSERT INTO notes (id, body) VALUES ({own}, 'step {own}')",
    "UPDATE notes SET body = 'step {own}' WHERE id = {row}",
    "UPDATE notes SET score = {own}.1 WHERE id = {row}",
    """UPDATE notes SET data = data || '{{"{name}": {own}.10}}' WHERE id = {few}""",
    """UPDATE notes SET data = data || '{{"key {own}": [{own}]}}' WHERE id = {few}""",
    "DELETE FROM notes WHERE id = {row}",
    "INSERT INTO tags VALUES ({row}, 'step {own}')",
    "INSERT INTO log VALUES ('step {own}'), ('step {own}')",
    "DELETE FROM log WHERE line = 'twice'",
    "ALTER TABLE notes ADD {name} text DEFAULT 'step {own}'",
    "ALTER TABLE notes ADD {name} int REFERENCES notes",
    "UPDATE notes SET {name} = '{own}' WHERE id = {row}",
    "ALTER TABLE notes DROP score",
    "ALTER TABLE notes ALTER body TYPE varchar({own}0)",
    "ALTER TABLE notes ADD CONSTRAINT u{own} UNIQUE (body)",
    "CREATE INDEX i{own} ON notes ({name})",
    "CREATE INDEX i{own} ON notes (body)",
    "CREATE VIEW v{own} AS SELECT id, {name} FROM notes",
    "CREATE TABLE {name} (id serial PRIMARY KEY, note int REFERENCES notes, c{own} text)",
    "INSERT INTO {name} (id, note) VALUES ({own}, {row})",
    "CREATE VIEW v{own} AS SELECT id FROM {name}",
    "DROP TABLE tags",
]


def history(memory, draw, at):
    """Six steps that each did something, and the change of one of them."""
    memory.reset(START)
    steps, change, numbers = [], None, count(10)
    while len(steps) < 6:
        own = next(numbers)
        rows = {"row": draw.choice([1, 2, 3, 10, 11]), "few": draw.choice([1, 2])}
        sql = draw.choice(STEPS).format(own=own, name=draw.choice(["alpha", "beta"]), **rows)
        with suppress(psycopg.Error):
            if len(steps) == at:
                change = memory.change(sql)
                steps += [sql] * bool(mismatches(change.before, change.after))
            elif memory.sql(f"{sql} RETURNING 1" if sql.startswith(("UPDATE", "DELETE")) else sql) != []:
                steps.append(sql)
    return steps, change


@pytest.mark.long
def test_an_undo_is_a_history_without_that_step(postgres_daemon):
    memory, replay, compared = Memory(postgres_daemon.new_database()), Memory(postgres_daemon.new_database()), 0
    for seed in range(HISTORIES):
        draw = random.Random(seed)
        steps, change = history(memory, draw, at := draw.randrange(4))
        others = steps[:at] + steps[at + 1 :]
        print(f"Seed {seed} undoes step {at} of", *steps, sep="\n")
        if memory.undo(change):
            memory.undo(change, draw.choice(["keep-later", "force"]))  # the server must take this too
            continue
        try:
            replay.reset(";".join([START, *others]))
        except psycopg.Error:
            assert any(one.startswith(("DELETE", "DROP", "ALTER")) for one in steps)
            continue
        assert mismatches(replay.state(), memory.state()) == []
        compared += 1
    assert compared > HISTORIES / 2
