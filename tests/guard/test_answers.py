"""`keep`, `restore` and `use` on a harness. tests/planner/test_answers.py has the merge's side."""

import sqlite3
from contextlib import closing

import pytest
from driver import FEW_STATES, probe

import evoundo
from evoundo.guard.journal import partly_undone


def history(harness, first, *later, policy=FEW_STATES):
    """A guard, and the id of each later edit."""
    guard, ids = harness.guard(first, policy), []
    for files in later:
        harness.write(files)
        ids.append(guard.log()[-1].id)
    return guard, ids


def config(a, b, c):
    return {"c.yaml": f"a: {a}\nb: {b}\nc: {c}\n"}


def refusal(guard, ids, error=evoundo.Conflict, **how):
    with pytest.raises(error) as raised:
        guard.undo(ids, **how)
    return raised.value


def places(conflict):
    return [one.address for one in conflict.conflicts]


def test_each_place_gets_its_own_answer_and_a_kept_one_can_follow(harness):
    guard, (id, _) = history(harness, config(1, 1, 1), config(2, 2, 2), config(3, 3, 2))
    conflict = refusal(guard, id, keep="c.yaml#/a")
    assert places(conflict) == list(conflict.answerable) == ["c.yaml#/b"] and "--restore 'c.yaml#/b' " in conflict.hint
    undone = guard.undo(id, keep="c.yaml#/a", restore="*.yaml")
    assert (undone.kept, undone.restored, undone.conflicts) == (("c.yaml#/a",), ("c.yaml#/b",), ())
    assert harness.read("c.yaml") == config(3, 1, 1)["c.yaml"] and partly_undone(guard.log()[::-1]) == {id}
    guard.undo(id, restore="c.yaml#/a")
    assert harness.read("c.yaml") == config(1, 1, 1)["c.yaml"] and not partly_undone(guard.log()[::-1])


def test_an_own_file_finishes_the_entry_and_leaves_an_ignored_key_alone(harness):
    policy = FEW_STATES + '[harness]\nignore = ["c.yaml#/c"]\n'
    guard, (id, _) = history(harness, config(1, 1, 1), config(2, 2, 1), config(3, 2, 5), policy=policy)
    (note,) = guard.undo(id, keep="c.yaml", dry_run=True).warnings
    assert note == "--keep answers conflicts only, so the parts that had none go all the same: c.yaml#/b."
    assert "ignored keys of c.yaml keep" in guard.undo(id, use=config(4, 1, 1)).warnings[0]
    assert harness.read("c.yaml") == config(4, 1, 5)["c.yaml"] and "already undone" in guard.undo(id).warnings[0]


@pytest.mark.long
def test_restore_does_not_give_up_stranded_data(harness):
    first = {"c.yaml": "store: notes.md\n", "notes.md": "- one\n- two\n"}
    notes = {"memo.md": "# Notes\n\n- first fact\n- second fact\n- third fact\n"}
    guard, (id, _) = history(harness, first, {"c.yaml": "store: memo.md\n", "memo.md": "# Notes\n"}, notes)
    assert refusal(guard, id, restore="memo.md").stranded
    assert "Overwritten by --restore" in guard.undo(id, restore="memo.md", leave_data=True).warnings[0]


@pytest.mark.long
def test_restore_opens_the_code_that_needs_it(harness):
    code = {"lib.py": "def f():\n    return 2\n", "a.py": "import lib\n\nlib.f()\n"}
    guard, ids = history(harness, {"lib.py": ""}, {"lib.py": "def f():\n    return 1\n"}, code)
    assert "--restore 'lib.py#f'" in refusal(guard, ids[0]).hint
    assert places(refusal(guard, ids[0], restore="lib.py#f")) == ["a.py"]
    assert "needs it" in refusal(guard, ids[0], restore="lib.py#f", keep_later=True).message
    assert "your file lacks it" in refusal(guard, ids[0], use={"lib.py": b""}, keep="a.py").message
    undone = guard.undo(ids[0], restore=["lib.py#f", "a.py"])
    assert undone.restored == ("lib.py#f",) and "a.py is left as it is, and may now fail" in undone.warnings[-1]


def test_a_conflict_names_a_third_entry_whose_line_lies_in_the_place(harness):
    lines = "- likes tea\n", "- hates tea\n", "- loathes tea and coffee\n", "- loathes tea and coffee\n- no nuts\n"
    guard, ids = history(harness, *({"m.md": f"# Memory\n{one}- lives in Oslo\n"} for one in lines))
    (place,) = refusal(guard, ids[0]).conflicts
    assert place.by == ids[1] and ("no nuts" in place.now) == (ids[2] in place.reason)


@pytest.mark.long
def test_after_keep_and_use_only_the_kept_place_is_left(harness):
    guard, (id, _) = history(harness, *({**config(n, 1, 1), "d.yaml": f"d: {n}\n"} for n in (1, 2, 3)))
    guard.undo(id, keep="c.yaml", use={"d.yaml": b"d: 4\n"})
    assert places(refusal(guard, id)) == ["c.yaml#/a"]


def test_an_answer_to_no_conflict_changes_nothing(harness):
    guard, (id, _) = history(harness, {**config(1, 1, 1), "d.md": "x\n"}, config(2, 2, 2), config(3, 2, 2))
    tree = harness.tree()
    for how, words in [
        ({"keep": "c.yaml#/aa", "force": True}, "In conflict: c.yaml#/a."),
        ({"keep": ["c.yaml#/a", "c.yaml#/b"]}, "name the rest with --only"),
        ({"keep": "./c.yaml#/a", "restore": "c.yaml#/a"}, "both kept and restored"),
        ({"keep": "c.*", "restore": "*.yaml"}, "both answer c.yaml#/a"),
        ({"keep": ""}, "not empty"),
        ({"use": {"d.md": b""}, "force": True}, "no file of this undo"),
        ({"use": {"../c.yaml": b""}}, "not a path inside the harness"),
        ({"use": {"c.yaml#/a": b"4"}}, "takes a whole file"),
        ({"use": {"c.yaml": None}}, "must map paths to their bytes"),
    ]:
        assert words in str(refusal(guard, id, evoundo.InputError, **how))
    assert harness.tree() == tree


def test_an_own_file_must_parse_and_follows_the_undo_of_a_rename(harness):
    text = "".join(f"key{number}: {number}\n" for number in range(9))
    edits = {"a.yaml": f"{text}x: 2\n"}, {"a.yaml": None, "b.yaml": f"{text}x: 2\n"}, {"b.yaml": f"{text}x: 3\n"}
    guard, ids = history(harness, {"a.yaml": f"{text}x: 1\n"}, *edits)
    (harness.root / "b.yaml").chmod(0o600)
    assert "no longer parse" in refusal(guard, ids[:2], use={"b.yaml": b"x: ["}, force=True).message
    assert guard.undo(ids[:2], use={"b.yaml": b"x: 4\r\n"}).used == ("a.yaml",)
    assert harness.tree() == {"a.yaml": (0o100600, b"x: 4\r\n")}
    assert not partly_undone(guard.log()[::-1])


def test_the_places_of_all_entries_are_asked_at_once_and_each_only_once(harness):
    def files(top, word, a):
        return {"n.txt": f"{top}one\n\nThe {word} pot.\n\nlast\n", **config(a, 1, 1)}

    edits = files("", "tea", 2), files("new\n\n", "coffee", 2), files("new\n\n", "cocoa", 3)
    guard, ids = history(harness, files("", "milk", 1), *edits)
    conflict = refusal(guard, ids[:2])
    assert [(one.address, one.before) for one in conflict.conflicts] == [
        ("n.txt#L5", "The milk pot."),
        ("c.yaml#/a", "1"),
    ]
    guard.undo(ids[:2], keep="n.txt#L5", restore="c.yaml#/a")
    assert {name: harness.read(name) for name in ("n.txt", "c.yaml")} == files("", "cocoa", 1)


@pytest.mark.long
def test_restore_does_not_override_a_check(harness):
    policy = FEW_STATES + probe("! (grep -q 'a: 1' c.yaml && grep -q 'c: 3' c.yaml)")
    guard, (id, _) = history(harness, config(1, 1, 1), config(2, 1, 1), config(3, 1, 3), policy=policy)
    for how in ({"restore": "c.yaml"}, {"use": config(1, 1, 3)}):
        conflict = refusal(guard, id, **how)
        assert "check" in conflict.message and "Change your answers" in conflict.hint and not conflict.answerable


def execute(harness, script):
    with closing(sqlite3.connect(harness.root / "m.db")) as db:
        db.executescript(script)
        return db.execute("SELECT * FROM notes").fetchall()


@pytest.mark.long
def test_rows_are_answered_one_by_one_and_a_database_takes_no_file(harness):
    execute(harness, "CREATE TABLE notes (id INTEGER PRIMARY KEY, n); INSERT INTO notes VALUES (1, 1), (2, 1), (3, 1)")
    guard, _ = history(harness, {})
    execute(harness, "UPDATE notes SET n = 2")
    id = guard.log()[-1].id
    execute(harness, "UPDATE notes SET n = 3 WHERE id < 3")
    assert "only an ordinary file" in refusal(guard, id, evoundo.InputError, use={"m.db": b""}).message
    assert "--use" not in refusal(guard, id).hint
    guard.undo(id, keep="m.db#notes", restore="m.db#notes/2")
    assert execute(harness, "DELETE FROM notes WHERE id = 3") == [(1, 3), (2, 1)]
    id = guard.log()[-1].id
    execute(harness, "INSERT INTO notes (n) VALUES (9)")
    assert "--carry to keep both" in refusal(guard, id).hint
    assert "m.db#notes/3 to notes/4" in guard.undo(id, carry=True).carried[0]
    assert execute(harness, "") == [(1, 3), (2, 1), (3, 1), (4, 9)]


def test_keeping_later_work_says_so_when_all_of_the_change_stays(harness):
    verdict = harness.guard({"c.yaml": "a: 1\n"}).propose(after={"c.yaml": "a: 2\n"})
    harness.write({"c.yaml": "a: 3\n"})
    assert "No part of it could be undone." in harness.cli("undo", verdict.id, "--keep-later").stdout
