"""A row that a change edited, and that the journal shows to be gone for good, is skipped."""

from functools import partial
from itertools import pairwise

import pytest
from databases import PATH, query, run

from evoundo import planner
from evoundo.model.answers import Answers
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.state import File, Image, State, Unread
from evoundo.planner.later_history import LaterEntry, LaterHistory

START = """CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT); CREATE TABLE old (note TEXT);
    INSERT INTO notes (text) VALUES ('Deploy on Monday from main'), ('Be plain');"""
CHANGE = (
    "UPDATE notes SET text = 'Deploy on Friday from main' WHERE id = 1; UPDATE notes SET text = 'Be rude' WHERE id = 2"
)
DELETE = "DELETE FROM notes WHERE id = 1;"


def undone(*later, answers=None, change=CHANGE):
    """Each later entry is a script, or the bytes of a file beside the database."""
    states = [State({PATH: Image("sqlite", run(START))})]
    for step in (change, *later):
        if isinstance(step, bytes):
            states.append(states[-1].edit({"notes.md": File(Content(step))}))
        else:
            states.append(states[-1].edit({PATH: Image("sqlite", run(step, states[-1][PATH].content))}))
    entries = [
        LaterEntry(f"e{n}", {path: new[path] for path in old.differing(new)}, partial(Change, old, new))
        for n, (old, new) in enumerate(pairwise(states[1:]), 1)
    ]
    unread = states[-1].edit({PATH: Unread("sqlite")})  # as a scan has it
    entries.append(LaterEntry(None, {PATH: states[-1][PATH]}, partial(Change, unread, states[-1])))
    change, history = Change(*states[:2]), LaterHistory(states[1], entries)
    return planner.revert(planner.plan(change), change, states[-1], history=history, answers=answers)


def texts(outcome):
    return [text for (text,) in query(outcome.state[PATH].content, "SELECT text FROM notes")]


def test_the_other_rows_are_undone_and_a_note_names_the_entry():
    outcome = undone(DELETE, "INSERT INTO notes (text) VALUES ('Ana likes green tea')")
    assert (outcome.conflicts, texts(outcome)) == ((), ["Be plain", "Ana likes green tea"])
    assert [note for note in outcome.warnings if f"{PATH}#notes/1, which e1 removed" in note]


def test_an_answer_still_brings_it_back():
    outcome = undone(DELETE, answers=Answers(restore=(f"{PATH}#notes/1",)))
    assert texts(outcome) == ["Deploy on Monday from main", "Be plain"]


def test_a_value_lives_on_in_a_row_of_another_table():
    later = DELETE, b"1", b"2", "INSERT INTO old VALUES ('50')"
    assert undone(*later, change="UPDATE notes SET text = '50' WHERE id = 1").conflicts


@pytest.mark.parametrize(
    "later",
    [
        [DELETE + "INSERT INTO notes (text) VALUES ('Ship when the week ends')"],
        [DELETE, "INSERT INTO notes (text) VALUES ('We deploy from main, on Friday')"],
        ["INSERT INTO old SELECT text FROM notes WHERE id = 1;" + DELETE],
        ["CREATE TABLE moved AS SELECT * FROM notes", DELETE],
        [b"- Deploy on Friday from main.\n", DELETE],
    ],
)
def test_a_row_that_may_live_on_stays_a_conflict(later):
    assert [one.address for one in undone(*later).conflicts] == [f"{PATH}#notes/1"]
