import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from driver import FEW_STATES, Harness, probe, python

import evoundo
from evoundo.model.change import Obstacle
from evoundo.store.mirror import Mirror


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
        assert "passes now and would fail after the undo" in conflicts(guard, ids[0], **how)[0].reason
    guard.undo(ids[0], force=True)
    assert harness.read("c.yaml") == "size: 1\ncache: on\n"


def test_a_repair_is_undone_with_a_warning(harness):
    guard, (repair,) = steps(harness, "c.json", '{"x": ', '{"x": 1}')
    guard.propose(after={"a.md": "a\n"})
    assert "c.json does not parse" in guard.undo(repair).warnings[0]
    assert harness.read("c.json") == '{"x": '


def test_only_force_breaks_a_repaired_file_that_was_edited_since(harness):
    broken, mended = "a = (\n\n\n\nb = {}\n", "a = 1\n\n\n\nb = {}\n"
    guard, (repair, _) = steps(harness, "c.toml", broken.format(1), mended.format(1), mended.format(2))
    assert conflicts(guard, repair)[0].reason.startswith("would no longer parse after the undo")
    guard.undo(repair, force=True)
    assert harness.read("c.toml") == broken.format(2)


@pytest.mark.parametrize("home", ["c.json", "moved.json"])
def test_comments_come_back_to_a_file_that_was_made_plain_json(harness, home):
    commented, plain = '{\n  // quiet at night\n  "emoji": false,\n%s}\n', '{\n  "emoji": true,\n%s}\n'
    rest = "".join(f'  "setting number {n}": {n},\n' for n in range(4)) + '  "last": %d\n'
    guard, (rewrite,) = steps(harness, "c.json", commented % rest % 1, plain % rest % 1)
    harness.write({"c.json": None} | {home: plain % rest % 2})
    assert guard.undo(rewrite).warnings == ()
    assert harness.read(home) == commented % rest % 2


def test_the_verdict_names_a_check_that_the_undo_will_fail_again(harness):
    guard = harness.guard({"c.yaml": "on: 0\n"}, FEW_STATES + probe("grep -q 1 c.yaml"))
    verdict = guard.propose(after={"c.yaml": "on: 1\n"})
    assert "An undo makes the check 'check' fail" in verdict.not_checked[-1]
    assert guard.undo(verdict.id).warnings == ("The check 'check' fails without the change, as its verdict said.",)


def test_a_check_that_later_ignored_data_makes_fail_is_no_repair(harness):
    policy = '[harness]\nignore = ["data"]\n' + FEW_STATES + probe("! test -e data || grep -q 1 c.yaml")
    guard, (first,) = steps(harness, "c.yaml", "on: 0\n", "on: 1\n", policy=policy)
    harness.write({"data": "new format"})
    assert [obstacle.address for obstacle in conflicts(guard, first)] == ["check"]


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


def lose_copies(harness):
    for folder in harness.root / ".evoundo", *(mirror.folder for mirror in Mirror.all()):
        shutil.rmtree(folder / "copies")


def test_a_database_deleted_with_its_copy_is_journalled_and_never_claimed_to_be_back(harness):
    with closing(sqlite3.connect(harness.root / "memory.db")) as db:
        db.execute("CREATE TABLE notes (body)")
    guard = harness.guard({"a.md": "a\n"})
    lose_copies(harness)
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


def with_notes(harness, *more):
    """A guard, and an entry that edits a row of its database and runs these commands."""
    with closing(sqlite3.connect(harness.root / "memory.db")) as db:
        db.executescript("CREATE TABLE notes (id INTEGER PRIMARY KEY, body); INSERT INTO notes VALUES (1, 'tea')")
    guard = harness.guard({})
    return guard, guard.propose(run=" && ".join([sql("UPDATE notes SET body = 'milk'"), *more])).id


def sql(script):
    return python(f"import sqlite3; sqlite3.connect('memory.db').executescript({script!r})")


def notes(harness):
    with closing(sqlite3.connect(harness.root / "memory.db")) as db:
        return db.execute("SELECT body FROM notes").fetchall()


@pytest.mark.parametrize("how", [{}, {"force": True}, {"keep_later": True}, {"cascade": True}])
@pytest.mark.long
def test_no_way_on_is_offered_or_taken_for_a_database_that_is_gone_with_its_copy(harness, how):
    guard, id = with_notes(harness)
    lose_copies(harness)
    harness.write({"memory.db": None})
    with pytest.raises(evoundo.Conflict) as raised:
        guard.undo(id, **how)
    assert "--" not in raised.value.hint and not any(entry.undoes for entry in guard.log())


def test_force_says_what_it_left_and_can_finish_later(harness):
    guard, id = with_notes(harness, "touch a.md")
    (harness.root / "memory.db").rename(harness.outside / "memory.db")
    with pytest.raises(
        evoundo.Conflict, match=r"there\n  --keep-later to undo only the rest\n  --cascade to undo \w+ too$"
    ):
        guard.undo(id)
    assert guard.undo(id, force=True).warnings == ("memory.db is left as it is: not even --force can undo it.",)
    (harness.outside / "memory.db").rename(harness.root / "memory.db")
    guard.undo(id)
    assert (notes(harness), set(harness.tree())) == ([("tea",)], {"memory.db"})


@pytest.mark.long
def test_a_row_that_keep_later_left_can_still_be_forced(harness):
    guard, id = with_notes(harness, "touch a.md")
    guard.propose(run=sql("UPDATE notes SET body = 'cocoa'"))
    guard.undo(id, keep_later=True)
    assert (guard.undo(id, force=True).warnings, notes(harness)) == ((), [("tea",)])


def test_only_the_ways_on_that_lead_somewhere_are_offered(harness):
    guard, ids = steps(harness, "c.yaml", *(f"x: {x}\ny: {y}\n" for x, y in [(1, 1), (2, 1), (3, 2), (3, 3)]))
    with pytest.raises(evoundo.Conflict) as raised:
        guard.undo(ids[0])
    assert raised.value.hint.splitlines() == [
        "Nothing was changed. Add one of these:",
        "  --restore 'c.yaml#/x' to put the old state back there",
        "  --use c.yaml=FILE to give a file of your own",
        "  --force to put the old state back",
        f"  --cascade to undo {ids[2]}, {ids[1]} too",
    ]


def test_a_hint_does_not_search_a_long_cascade_to_its_end(harness):
    guard = harness.guard({"c.yaml": "x: 0\n"})
    for number in range(1, 14):
        harness.write({"c.yaml": f"x: {number}\n"})
        ids = [entry.id for entry in guard.log()]
    with pytest.raises(evoundo.Conflict, match=f"--cascade to undo {ids[-1]} too, and all that .* .not tried"):
        guard.undo(ids[0])
    assert guard.undo(ids[0], cascade=True).undoes == tuple(reversed(ids)) and harness.read("c.yaml") == "x: 0\n"


@pytest.mark.parametrize(
    "reason, sentence",
    [
        ("was changed again", "a was changed again by p8c1"),
        ("was changed again, and is binary", "a was changed again by p8c1, and is binary"),
        ("uses f, which would be gone", "a uses f, which would be gone. The entry in the way is p8c1"),
    ],
)
def test_an_entry_is_said_to_have_done_only_what_it_did(reason, sentence):
    assert str(Obstacle("a", reason, by="p8c1")) == sentence


def test_a_dependent_is_shown_without_empty_values(harness):
    guard = harness.guard({"lib.py": "A = 1\n"})
    added = guard.propose(after={"lib.py": "A = 1\nB = 2\n"}).id
    harness.write({"main.py": "from lib import B\n"})
    shown = harness.cli("undo", added).stderr
    assert "from lib import B" in shown and "(nothing)" not in shown


def test_a_file_that_the_journal_shows_deleted_is_not_followed_into_a_later_one(harness):
    text = "model: the large one\nretries: {}\ntimeout: 30 seconds\nregion: {}\n".format
    guard, (first,) = steps(harness, "eu.yaml", text(3, "eu"), text(5, "eu"))
    guard.propose(after={"eu.yaml": None})
    guard.propose(after={"us.yaml": text(5, "us")})
    assert conflicts(guard, first)[0].reason == "is gone, and may live on in us.yaml"


def test_a_small_file_that_was_deleted_is_not_found_again_in_an_equal_one(harness):
    guard, (entry,) = steps(harness, "telemetry.json", '{"enabled": false}', '{"enabled": true}')
    guard.propose(after={"telemetry.json": None})
    guard.propose(after={"sandbox.json": '{"enabled": true}'})
    assert conflicts(guard, entry)[0].reason == "is gone, and may live on in sandbox.json"


def test_a_folder_that_stays_for_its_ignored_files_is_not_reported_deleted(harness):
    guard = harness.guard({}, '[harness]\nignore = ["*.log"]\n' + FEW_STATES)
    id = guard.propose(run="mkdir -p runs/today; touch a.md").id
    harness.write({"runs/today/first.log": "line\n"})
    assert [effect.address for effect in guard.undo(id).effects] == ["a.md"]


def test_a_folder_that_cannot_become_a_file_again_says_why(harness):
    guard = harness.guard({"notes": "tea\n"}, '[harness]\nignore = ["*.log"]\n' + FEW_STATES)
    id = guard.propose(after={"notes": None, "notes/a.md": "cocoa\n"}).id
    harness.write({"notes/b.md": "jazz\n"})
    assert [obstacle.reason for obstacle in conflicts(guard, id)] == ["is a folder that holds later work"]
    harness.write({"notes/b.md": None, "notes/b.log": "jazz\n"})
    with pytest.raises(evoundo.MachineError, match="notes holds ignored files"):
        guard.undo(id, dry_run=True)


def test_the_longest_path_that_is_accepted_can_be_undone(home_folder):
    (parent := home_folder / ("p" * 200)).mkdir()
    harness = Harness(parent)
    guard = harness.guard({})
    guard.undo(guard.propose(after={"/".join(["a" * 248] * 16) + "/f": "x\n"}).id)
    assert harness.tree() == {}
    with pytest.raises(evoundo.InputError, match="4,000"):
        guard.propose(after={"/".join(["é" * 120] * 20): "x\n"})


def test_the_entry_in_the_way_is_the_one_that_a_cascade_takes(harness):
    texts = "m: a\nt: false\n", "m: a\nt: true\n", "# t: true\nm: a\n", "# t: true\nm: a\ns: true\n"
    guard, (first, removal, look_alike) = steps(harness, "c.yaml", *texts)
    with pytest.raises(evoundo.Conflict, match=f"--cascade to undo {removal} too") as raised:
        guard.undo(first)
    assert [found.by for found in raised.value.conflicts] == [removal] and look_alike not in str(raised.value)
    for way in ("keep_later", "force"):
        assert [found.by for found in guard.undo(first, dry_run=True, **{way: True}).conflicts] == [removal]
    assert guard.undo(first, cascade=True).undoes == (removal, first)


@pytest.mark.parametrize("blank", ["", "\n", " \n\n"])
@pytest.mark.parametrize("name", ["notes.md", "notes.txt", "run.sh"])
@pytest.mark.long
def test_what_was_appended_to_a_blanked_page_follows_the_text_that_returns(harness, name, blank):
    guard, ids = steps(harness, name, "# Rules\n\n- a\n", blank, policy="[verify]\nstates = 20\n")
    harness.write({name: blank + "- later\n"})
    guard.undo(ids[0])
    assert harness.read(name) == "# Rules\n\n- a\n- later\n"
