import json
import sqlite3
from contextlib import closing

import pytest
from driver import FEW_STATES, probe

import evoundo


def steps(harness, name, first, *rest, policy=FEW_STATES):
    """A guard, and the id of each later version of one file."""
    guard = harness.guard({name: first}, policy)
    verdicts = [guard.propose(after={name: text}) for text in rest]
    assert {verdict.decision for verdict in verdicts} == {"accepted"}
    return guard, [verdict.id for verdict in verdicts]


def conflicts(guard, id, **how):
    with pytest.raises(evoundo.Conflict) as raised:
        guard.undo(id, **how)
    return raised.value.conflicts


def tools(*items):
    return json.dumps({"tools": [{"name": name, "limit": limit} for name, limit in items]}, indent=2)


def test_a_conflict_shows_three_values_and_the_last_writer(harness):
    guard, ids = steps(harness, "c.yaml", *(f"x: {x}\ny: {y}\n" for x, y in [(1, 1), (2, 1), (3, 1), (4, 1), (4, 2)]))
    (obstacle,) = conflicts(guard, ids[0])
    assert (obstacle.address, obstacle.before, obstacle.after, obstacle.now) == ("c.yaml#/x", "1", "2", "4")
    assert obstacle.by == ids[2]


def test_the_entry_responsible_is_found_though_the_list_shifted(harness):
    versions = [[("web", 1)], [("web", 2)], [("web", 3)], [("ask", 1), ("web", 3)], [("ask", 7), ("web", 3)]]
    guard, ids = steps(harness, "t.json", *(tools(*items) for items in versions))
    assert [obstacle.by for obstacle in conflicts(guard, ids[0])] == [ids[1]]
    assert guard.undo(ids[0], cascade=True).undoes == (ids[1], ids[0])
    assert harness.read("t.json") == tools(("ask", 7), ("web", 1))


def test_cascade_follows_a_chain_and_is_undone_as_one(harness):
    values = [(1, 1, 1), (2, 1, 1), (3, 2, 1), (3, 2, 2), (3, 3, 2)]
    guard, ids = steps(harness, "c.toml", *("x = {}\ny = {}\nz = {}\n".format(*row) for row in values))
    undone = guard.undo(ids[0], cascade=True)
    assert (undone.undoes, harness.read("c.toml")) == ((ids[3], ids[1], ids[0]), "x = 1\ny = 1\nz = 2\n")
    guard.undo(undone.id)
    assert harness.read("c.toml") == "x = 3\ny = 3\nz = 2\n"


def test_cascade_takes_the_caller_of_a_function_with_it(harness):
    guard = harness.guard({"lib.py": "A = 1\n", "main.py": "import lib\n"})
    added = guard.propose(after={"lib.py": "A = 1\n\n\ndef fetch():\n    return 2\n"}).id
    caller = guard.propose(after={"main.py": "import lib\n\nlib.fetch()\n"}).id
    assert [obstacle.by for obstacle in conflicts(guard, added)] == [caller]
    guard.undo(added, cascade=True)
    assert (harness.read("lib.py"), harness.read("main.py")) == ("A = 1\n", "import lib\n")


def test_undoing_twice_does_not_remove_what_was_added_again(harness):
    guard, (first,) = steps(harness, "m.md", "- tea\n", "- tea\n- jazz\n")
    undone = guard.undo(first)
    guard.propose(after={"m.md": "- tea\n- jazz\n"})
    again = guard.undo(first)
    assert (again.id, again.effects, harness.read("m.md")) == (undone.id, (), "- tea\n- jazz\n")


def test_an_entry_can_be_undone_again_after_a_redo(harness):
    guard, (first,) = steps(harness, "c.yaml", "x: 1\n", "x: 2\n")
    guard.undo(guard.undo(first).id)
    guard.undo(first)
    assert harness.read("c.yaml") == "x: 1\n"


def test_what_keep_later_left_can_still_be_forced(harness):
    guard, ids = steps(harness, "c.yaml", "x: 1\ny: 1\n", "x: 2\ny: 2\n", "x: 3\ny: 2\n")
    assert [kept.address for kept in guard.undo(ids[0], keep_later=True).conflicts] == ["c.yaml#/x"]
    assert harness.read("c.yaml") == "x: 3\ny: 1\n"
    guard.undo(ids[0], force=True)
    assert harness.read("c.yaml") == "x: 1\ny: 1\n"


def test_an_undo_that_would_fail_a_check_is_a_conflict_until_forced(harness):
    check = probe("! grep -q cache: c.yaml || grep -q 'size: 2' c.yaml")
    guard, ids = steps(harness, "c.yaml", "size: 1\n", "size: 2\n", "size: 2\ncache: on\n", policy=FEW_STATES + check)
    for how in ({}, {"keep_later": True}):
        assert "would be broken" in conflicts(guard, ids[0], **how)[0].reason
    guard.undo(ids[0], force=True)
    assert harness.read("c.yaml") == "size: 1\ncache: on\n"


def test_only_force_brings_back_a_file_that_was_broken(harness):
    guard, (repair,) = steps(harness, "c.json", '{"x": ', '{"x": 1}')
    assert conflicts(guard, repair)
    guard.undo(repair, force=True)
    assert harness.read("c.json") == '{"x": '


def test_a_dry_run_gives_the_diff_and_changes_nothing(harness):
    guard, (first,) = steps(harness, "c.yaml", "x: 1\n", "x: 2\n")
    assert "-x: 2\n+x: 1" in guard.undo(first, dry_run=True).diff
    assert (harness.read("c.yaml"), len(guard.log())) == ("x: 2\n", 1)


def test_a_rejected_entry_has_nothing_to_undo(harness):
    guard = harness.guard({"c.json": "{}"})
    with pytest.raises(evoundo.InputError, match="never changed the harness"):
        guard.undo(guard.propose(after={"c.json": "{"}).id)


def test_two_ways_on_at_once_are_refused(harness):
    with pytest.raises(evoundo.InputError, match="Choose one"):
        harness.guard({}).undo("abcd", force=True, cascade=True)


def test_cascade_takes_the_entry_that_a_check_ties_to_the_target(harness):
    guard = harness.guard({"c.yaml": "size: 1\n"}, FEW_STATES + probe("! test -e cache || grep -q 'size: 2' c.yaml"))
    files = [{"c.yaml": "size: 2\n"}, {"a.md": "a\n"}, {"cache": "on\n"}, {"b.md": "b\n"}]
    target, _, dependent, _ = (guard.propose(after=after).id for after in files)
    assert [obstacle.by for obstacle in conflicts(guard, target)] == [dependent]
    assert guard.undo(target, cascade=True).undoes == (dependent, target)
    assert (harness.read("c.yaml"), set(harness.tree())) == ("size: 1\n", {"c.yaml", "a.md", "b.md"})


def test_nobody_is_blamed_where_the_target_itself_mended_the_check(harness):
    guard, (repair,) = steps(harness, "c.yaml", "on: 0\n", "on: 1\n", policy=FEW_STATES + probe("grep -q 1 c.yaml"))
    guard.propose(after={"a.md": "a\n"})
    with pytest.raises(evoundo.Conflict, match=r"Add --force to undo it all the same\.$") as raised:
        guard.undo(repair, cascade=True)
    assert [obstacle.by for obstacle in raised.value.conflicts] == [None]


def test_cascade_takes_what_keep_later_left_of_a_later_entry(harness):
    guard, ids = steps(harness, "c.yaml", *(f"x: {x}\n" for x in (1, 2, 3, 4)))
    guard.undo(ids[1], keep_later=True)
    assert guard.undo(ids[0], cascade=True).undoes == tuple(reversed(ids))
    assert harness.read("c.yaml") == "x: 1\n"


def test_a_file_that_is_ignored_now_does_not_count_as_put_back(harness):
    guard = harness.guard({})
    id = guard.propose(after={"notes.md": "a\n", "b.md": "b\n"}).id
    harness.write({"evoundo.toml": '[harness]\nignore = ["notes.md"]\n'})
    assert [obstacle.address for obstacle in conflicts(guard, id)] == ["notes.md"]
    guard.undo(id, keep_later=True)
    assert set(harness.tree()) == {"notes.md"}


def test_a_database_deleted_outside_is_journalled_and_never_claimed_to_be_back(harness):
    with closing(sqlite3.connect(harness.root / "memory.db")) as db:
        db.execute("CREATE TABLE notes (body)")
    guard = harness.guard({"a.md": "a\n"})
    harness.write({"memory.db": None, "a.md": None})
    (entry,) = guard.log()
    assert "no copy" in entry.message and {effect.address for effect in entry.effects} == {"memory.db", "a.md"}
    assert [obstacle.address for obstacle in conflicts(guard, entry.id)] == ["memory.db"]
    assert [obstacle.address for obstacle in guard.undo(entry.id, keep_later=True).conflicts] == ["memory.db"]
    assert set(harness.tree()) == {"a.md"}


def test_an_encrypted_database_is_replaced_with_a_warning(harness):
    guard = harness.guard({"memory.db": bytes(range(256))})
    verdict = guard.propose(after={"memory.db": bytes(range(255))})
    assert "replaced whole" in verdict.not_checked[-1] and "replaced whole" in guard.undo(verdict.id).warnings[0]
