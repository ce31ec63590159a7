import json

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
    for how in ({}, {"keep_later": True}, {"cascade": True}):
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
