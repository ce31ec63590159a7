"""Undo at the level of files: each row is before, after, now, and the right result or the addresses in conflict."""

import sqlite3
from contextlib import closing

import pytest

from evoundo import Conflict, planner
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.state import File, Folder, Image, Link, State, Unread
from evoundo.resources.inodes import with_files


def state(files):
    return State().edit({path: File(Content(v.encode())) if isinstance(v, str) else v for path, v in files.items()})


def file(text, mode):
    return File(Content(text.encode()), mode)


def undo(before, after, now, on_conflict="raise"):
    change = Change(state(before), state(after))
    return planner.revert(planner.plan(change), change, state(now), on_conflict)


DEPLOY = "# Deploy\n\nBuild the image.\nRun the tests %s.\nTag the release.\nPush the tag.\n"
ONCE, TWICE, MORE = DEPLOY % "once", DEPLOY % "twice", "Tell the team.\n"
FORM = (
    "Follow the house rules at all times.\nAsk before you delete anything.\nRun the tests %s.\nReport what you did.\n"
)
VENV = {"env/pyvenv.cfg": "home = /usr\n", "env/lib/a.py": "a = 1\n"}

UNDONE = {
    "already put back": ({"a": "1"}, {"a": "2", "b": "x"}, {"a": "1", "b": "x"}, {"a": "1"}),
    "created and removed since": ({}, {"a.md": ONCE}, {"b.md": "Other words.\n"}, {"b.md": "Other words.\n"}),
    "created and moved since": ({}, {"a.md": ONCE}, {"b.md": ONCE}, {}),
    "an empty file is no evidence": ({}, {"a/__init__.py": ""}, {"b/__init__.py": ""}, {"b/__init__.py": ""}),
    "a later file in a created folder": ({}, {"s/a/x": "1"}, {"s/a/x": "1", "s/a/y": "2"}, {"s/a/y": "2"}),
    "a folder that was there stays": ({"s": Folder()}, {"s/a/x": "1"}, {"s/a/x": "1"}, {"s": Folder()}),
    "a private folder comes back private": (
        *[{"s": Folder(0o700), "s/x": "1"}, {}, {}],
        {"s": Folder(0o700), "s/x": "1"},
    ),
    "mode back, later text kept": ({"a": "1"}, {"a": file("1", 0o755)}, {"a": file("2", 0o755)}, {"a": "2"}),
    "text back, later mode kept": ({"a": "1"}, {"a": "2"}, {"a": file("2", 0o600)}, {"a": file("1", 0o600)}),
    "link": ({"l": Link("a")}, {"l": Link("b")}, {"l": Link("b"), "x": "1"}, {"l": Link("a"), "x": "1"}),
    "file that became a folder": ({"a": "1"}, {"a/x": "1"}, {"a/x": "1", "b": "2"}, {"a": "1", "b": "2"}),
    "moved since": ({"a.md": ONCE}, {"a.md": TWICE}, {"b.md": TWICE}, {"b.md": ONCE}),
    "moved and edited since": ({"a.md": ONCE}, {"a.md": TWICE}, {"d/b.md": TWICE + MORE}, {"d/b.md": ONCE + MORE}),
    "copied since": ({"a.md": ONCE}, {"a.md": TWICE}, {"a.md": TWICE, "b.md": TWICE}, {"a.md": ONCE, "b.md": TWICE}),
    "a small file follows its folder": (
        {"a/S.md": ONCE, "a/c.json": '{"n": 1}'},
        {"a/S.md": ONCE, "a/c.json": "{}"},
        {"b/S.md": ONCE, "b/c.json": "{}"},
        {"b/S.md": ONCE, "b/c.json": '{"n": 1}'},
    ),
    "a deleted file returns to its moved folder": (
        {"a/S.md": ONCE, "a/x": "1"},
        {"a/S.md": ONCE},
        {"b/S.md": ONCE},
        {"b/S.md": ONCE, "b/x": "1"},
    ),
    "a move takes later edits back with it": (
        {"a.md": ONCE},
        {"b.md": TWICE},
        {"b.md": TWICE + MORE},
        {"a.md": ONCE + MORE},
    ),
    "a folder takes later files back with it": (
        {"a/S.md": ONCE, "a/x": "1"},
        {"b/S.md": ONCE, "b/x": "1"},
        {"b/S.md": ONCE, "b/y": "2"},
        {"a/S.md": ONCE, "a/y": "2"},
    ),
    "a folder made inside a moved one": ({"a/S.md": ONCE}, *[{"b/S.md": ONCE, "b/d/x": "1"}] * 2, {"a/S.md": ONCE}),
    "moved back already": ({"a.md": ONCE}, {"b.md": TWICE}, {"a.md": TWICE}, {"a.md": ONCE}),
    "a rename in a folder moved since": (
        {"a/x.md": ONCE},
        {"a/y.md": ONCE},
        {"b/y.md": ONCE},
        {"b/x.md": ONCE},
    ),
    "a virtual environment": (
        VENV,
        {**VENV, "env/lib/b.py": ""},
        {**VENV, "env/lib/b.py": "", "x": "1"},
        {**VENV, "x": "1"},
    ),
}
CONFLICTS = {
    "created and edited since": ({}, {"a.md": ONCE}, {"a.md": ONCE + MORE}, "a.md"),
    "created, moved and edited since": ({}, {"a.md": ONCE}, {"b.md": ONCE + MORE}, "b.md"),
    "created, and folded into another file": (
        {"b.md": MORE},
        {"a.md": ONCE, "b.md": MORE},
        {"b.md": MORE + ONCE},
        "a.md",
    ),
    "the added line went to another file": (
        {"a.md": ONCE},
        {"a.md": ONCE + FORM},
        {"a.md": ONCE, "b.md": FORM},
        "a.md",
    ),
    "archived, and begun afresh": (
        {"a.md": ONCE + MORE},
        {"a.md": ONCE},
        {"a.md": "# Notes\n", "old.md": ONCE},
        "a.md",
    ),
    "changed and removed since": ({"a": "1"}, {"a": "2"}, {}, "a"),
    "deleted and made anew": ({"a": "1"}, {}, {"a": "2"}, "a"),
    "moved to two places": ({"a.md": ONCE}, {"a.md": TWICE}, {"b.md": TWICE, "c.md": TWICE}, "a.md"),
    "a look-alike under another title": (
        {"a.md": ONCE},
        {"a.md": TWICE},
        {"b.md": TWICE.replace("Deploy", "Publish").replace("Push the tag", "Upload it")},
        "a.md",
    ),
    "a look-alike from the same template": (
        {"s/a/S.md": "Lint.\n" + FORM % "once", "s/k/S.md": "Keep.\n" + FORM % "often"},
        {"s/a/S.md": "Lint.\n" + FORM % "twice", "s/k/S.md": "Keep.\n" + FORM % "often"},
        {
            "s/b/S.md": "Translate the whole manual into Welsh.\nCheck it.\n" + FORM % "twice",
            "s/k/S.md": "Keep.\n" + FORM % "often",
        },
        "s/a/S.md",
    ),
    "the same settings in another skill": (
        {"a/S.md": ONCE, "a/c.yaml": "on: false\n"},
        {"a/S.md": ONCE, "a/c.yaml": "on: true\n"},
        {"b/S.md": FORM, "b/c.yaml": "on: true\n"},
        "a/c.yaml",
    ),
    "moved, and removed since": ({"a.md": ONCE}, {"b.md": ONCE}, {}, "b.md"),
    "moved again": ({"a.md": ONCE}, {"b.md": ONCE}, {"c.md": ONCE}, "c.md"),
    "the old name is taken": ({"a.md": ONCE}, {"b.md": ONCE}, {"a.md": "new", "b.md": ONCE}, "a.md"),
    "mode changed again": ({"a": "1"}, {"a": file("1", 0o755)}, {"a": file("1", 0o700)}, "a"),
    "a link in place of the file": ({"a": "1"}, {"a": "2"}, {"a": Link("/etc/motd")}, "a"),
    "a link in place of the folder": ({"d/a": "1", "d/b": ""}, {"d/b": ""}, {"d": Link("..")}, "d"),
    "a later file in a folder that must become a file": ({"a": "1"}, {"a/x": "2"}, {"a/x": "2", "a/y": "3"}, "a"),
    "an environment with another interpreter": (
        VENV,
        {**VENV, "env/lib/b.py": ""},
        {**VENV, "env/lib/b.py": "", "env/pyvenv.cfg": "home = /opt\n"},
        "env",
    ),
}


@pytest.mark.parametrize("row", UNDONE)
def test_undone(row):
    *case, expected = UNDONE[row]
    outcome = undo(*case)
    assert (outcome.conflicts, dict(outcome.state)) == ((), dict(state(expected)))


@pytest.mark.parametrize("row", CONFLICTS)
def test_a_conflict_is_named_and_keeps_later_work(row):
    *case, place = CONFLICTS[row]
    outcome = undo(*case)
    assert [conflict.address for conflict in outcome.conflicts] == [place]
    assert outcome.state == state(case[2])
    later = {path: inode for path, inode in state(case[2]).items() if state(case[1]).get(path) != inode}
    assert later.items() <= undo(*case, "keep-later").state.items()


@pytest.mark.parametrize(
    "row",
    [
        "created and edited since",
        "created, moved and edited since",
        "changed and removed since",
        "deleted and made anew",
        "moved again",
        "the old name is taken",
        "mode changed again",
        "a link in place of the file",
        "a later file in a folder that must become a file",
        "an environment with another interpreter",
    ],
)
def test_force_puts_the_old_value_back(row):
    *case, _ = CONFLICTS[row]
    assert dict(undo(*case, "force").state) == dict(state(case[0]))


def test_force_replaces_a_link_and_does_not_write_through_it():
    *case, _ = CONFLICTS["a link in place of the folder"]
    assert undo(*case, "force").state == state({"d/a": "1"})


def test_keep_later_undoes_the_edit_of_a_file_that_cannot_move_back():
    outcome = undo({"a.md": ONCE}, {"b.md": TWICE}, {"a.md": "new", "b.md": TWICE}, "keep-later")
    assert outcome.state == state({"a.md": "new", "b.md": ONCE})


def test_carry_moves_a_folder_with_what_it_has_gained():
    change = Change(state({"a/S.md": ONCE}), state({"b/S.md": TWICE}))
    outcome = planner.rebase(change, state({"a/S.md": ONCE + MORE, "a/x": "1"}))
    assert outcome.state == state({"b/S.md": TWICE + MORE, "b/x": "1"})


EFFECTS = {
    "a new skill": ({}, {"s/a/S.md": ONCE}, [("s/a/S.md", "created", None)]),
    "empty folders": ({"a": Folder()}, {"b/c": Folder()}, [("a", "deleted", None), ("b/c", "created", None)]),
    "a mode": ({"a": "1"}, {"a": file("1", 0o755)}, [("a", "modified", None)]),
    "a type": ({"a": "1"}, {"a": Link("b")}, [("a", "modified", None)]),
    "a file moved": ({"a.md": ONCE}, {"d/b.md": ONCE}, [("d/b.md", "moved", "a.md")]),
    "a folder moved": ({"s/a/S.md": ONCE, "s/a/e": ""}, {"s/b/S.md": ONCE, "s/b/e": ""}, [("s/b", "moved", "s/a")]),
    "an environment": ({}, VENV, [("env", "created", None)]),
    "node_modules": (
        {"node_modules/a": "1"},
        {"node_modules/b/c": "2"},
        [("node_modules/a", "deleted", None), ("node_modules/b", "created", None)],
    ),
    "a hash in a name": ({}, {"c#.md": "x"}, [("c%23.md", "created", None)]),
}


@pytest.mark.parametrize("row", EFFECTS)
def test_effects(row):
    before, after, expected = EFFECTS[row]
    assert [(e.address, e.change, e.source) for e in planner.effects(Change(state(before), state(after)))] == expected


SKILL = {"skills/deploy/SKILL.md": ONCE, "skills/deploy/run.sh": "make\n"}


@pytest.mark.parametrize(
    "line, lost",
    [
        ("See [it](skills/deploy/SKILL.md).", "the skill skills/deploy"),
        ("Use the `deploy` skill.", "the skill skills/deploy"),
        ("skills: [lint, deploy]", "the skill skills/deploy"),
        ('"command": "$HOME/agent/skills/deploy/run.sh"', "skills/deploy/run.sh"),
        ("Never deploy on a Friday.", None),
        ("See other/SKILL.md and run.sh.", None),
    ],
)
def test_a_later_reference_to_what_goes_is_a_warning(line, lost):
    outcome = undo({"A.md": ""}, {"A.md": "", **SKILL}, {"A.md": line, **SKILL})
    assert outcome.state == state({"A.md": line})
    assert outcome.warnings == ((f"A.md refers to {lost}, which will be gone.",) if lost else ())


def database(*rows):
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY)")
    db.executemany("INSERT INTO notes VALUES (?)", [[row] for row in rows])
    db.commit()
    image = db.serialize()
    db.close()
    return Image("sqlite", Content(image))


def test_a_row_is_taken_back_and_a_later_one_stays():
    result = undo({"m.db": database(1)}, {"m.db": database(1, 2)}, {"m.db": database(1, 2, 3)}).state
    assert [planner.value_at(result, f"m.db#notes/{row}") is not None for row in (1, 2, 3)] == [True, False, True]


def test_a_created_database_goes_unless_it_has_gained_rows():
    assert undo({}, {"m.db": database(1, 2)}, {"m.db": database(2, 1)}).state == State()
    assert undo({}, {"m.db": database(1)}, {"m.db": database(1, 2)}).conflicts[0].address == "m.db"


def test_recover_takes_the_bytes_of_a_database():
    result = planner.recover(*({"m.db": database(*rows).content.read()} for rows in ([1], [1, 2], [1, 2, 3])))
    with closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(result["m.db"])
        assert db.execute("SELECT id FROM notes").fetchall() == [(1,), (3,)]


def test_recover_takes_a_rename_back_only_if_the_file_is_as_it_was_left():
    before, after = {"a.md": ONCE.encode()}, {"b.md": ONCE.encode()}
    assert planner.recover(before, after, after) == before
    with pytest.raises(Conflict, match="was changed since"):
        planner.recover(before, after, {"b.md": TWICE.encode()})


def test_an_unread_database_is_left_alone():
    marker = {"m.db": Unread("sqlite")}
    assert undo(marker, {**marker, "a": "1"}, {**marker, "a": "1"}).state == state(marker)
    forced = undo({"m.db": database(1)}, {"m.db": database(2)}, marker, "force")
    assert forced.conflicts and forced.state == state(marker)


def test_files_that_nobody_changed_are_not_read():
    def refuse():
        raise AssertionError("read")

    base = State({f"m{n}.py": File(Content.lazy(refuse, size=9, id=str(n))) for n in range(5)})
    before = with_files(base, {"tools.py": b"a = 1\n"})
    change = Change(before, with_files(before, {"tools.py": b"a = 1\nb = 2\n", "new.md": b"x"}))
    outcome = planner.revert(planner.plan(change), change, with_files(change.after, {"later.py": b"b = 3\n"}))
    assert before.differing(outcome.state) == ["later.py"]
