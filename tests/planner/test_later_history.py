"""Files followed entry by entry. Each row is the later entries, and what the undo of one edit then does."""

import pytest

from evoundo import planner
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.state import File, Folder, Image, Link, State, parents
from evoundo.planner.later_history import LaterEntry, LaterHistory

STEPS = "Build the image from a clean checkout.\nRun the tests on it.\nTag the release.\nPush the tag to the server.\n"
RULE = "Never wait for the reviewer on a Friday afternoon.\n"
OLD, NEW = f"# Deploy\n\n{STEPS}", f"# Deploy\n\n{RULE}{STEPS}"
TWIN = NEW.replace("Tag the release", "Sign the archive")
OTHER = "# Garden\n\nWater the roses at dusk.\nPrune them in March.\n"
LICENCE = "".join(f"Clause {number} of the licence says what you may do.\n" for number in range(30))


def more(*topics):
    return "".join(f"Remember all that was said about {topic} in the {topic} meeting of {topic}.\n" for topic in topics)


def edited(state, files):
    """A folder goes with its last file."""
    state = state.edit({path: File(Content(v.encode())) if isinstance(v, str) else v for path, v in files.items()})
    held = {folder for path, inode in state.items() if not isinstance(inode, Folder) for folder in parents(path)}
    return state.edit({path: None for path, inode in state.items() if isinstance(inode, Folder) and path not in held})


def history_of(start, entries, loads=None):
    state, found = start, []
    for number, files in enumerate(entries, 1):
        change = Change(state, state := edited(state, files))

        def load(change=change, number=number):
            (loads if loads is not None else []).append(number)
            return change

        found.append(LaterEntry(f"e{number}", {path: state.get(path) for path in change.paths}, load))
    return LaterHistory(start, found), state


def undo(before, after, *entries, on_conflict="raise", loads=None):
    """The outcome, and the files that it changed."""
    change = Change(start := edited(State(), before), edited(start, after))
    history, now = history_of(change.after, entries, loads)
    outcome = planner.revert(planner.plan(change), change, now, on_conflict, history=history)
    written = {path: outcome.state.read(path) for path in Change(now, outcome.state).file_paths}
    return outcome, {path: data and data.decode() for path, data in written.items()}


def undo_rule(*entries, **how):
    twin = {"twin.md": TWIN} if "twin.md" in entries[-1] else {}
    return undo({"s/a.md": OLD, "garden.md": OTHER, **twin}, {"s/a.md": NEW}, *entries, **how)


def mv(old, new, text=NEW):
    return {old: None, new: text}


GROWN = [more("ants", "bees"), more("ants", "bees", "cats", "dogs", "eels", "fish", "gnus")]
FOLLOWED = {
    "a chain that outgrows the file": (
        [mv("s/a.md", "s/b.md"), {"s/b.md": NEW + GROWN[1]}, mv("s/b.md", "t/c.md", NEW + GROWN[1] + more("hens"))],
        {"t/c.md": OLD + GROWN[1] + more("hens")},
    ),
    "there and back": ([mv("s/a.md", "b.md"), mv("b.md", "s/a.md", NEW + GROWN[0])], {"s/a.md": OLD + GROWN[0]}),
    "a swap": ([{"s/a.md": OTHER, "garden.md": NEW}], {"garden.md": OLD}),
    "a swap with its twin, in steps": (
        [mv("s/a.md", "s/a.md.tmp"), mv("twin.md", "s/a.md", TWIN), mv("s/a.md.tmp", "twin.md")],
        {"twin.md": OLD},
    ),
    "moved over another": ([mv("s/a.md", "garden.md")], {"garden.md": OLD}),
    "a rotation": ([{"s/a.md": OTHER, "garden.md": None, "c.md": NEW}], {"c.md": OLD}),
    "with a new title": (
        [mv("s/a.md", "s/ship.md", NEW.replace("Deploy", "Ship"))],
        {"s/ship.md": OLD.replace("Deploy", "Ship")},
    ),
    "a new suffix": ([mv("s/a.md", "s/a.txt", NEW + GROWN[0])], {"s/a.txt": OLD + GROWN[0]}),
    "a longer name, written all through it": (
        [mv("s/a.md", "s/a-b.md", NEW.replace("the release", "a-b").replace("on it", "on a-b"))],
        {"s/a-b.md": OLD.replace("the release", "a-b").replace("on it", "on a-b")},
    ),
    "copied, then deleted": ([{"b.md": NEW}, *[{"n": str(n)} for n in range(5)], {"s/a.md": None}], {"b.md": OLD}),
    "deleted, then made": ([{"s/a.md": None}, *[{"n": str(n)} for n in range(5)], {"b.md": NEW}], {"b.md": OLD}),
    "deleted, then made with more": ([{"s/a.md": None}, {"b.md": NEW + GROWN[0]}], {"b.md": OLD + GROWN[0]}),
    "a deletion that was undone": ([{"s/a.md": None}, {"s/a.md": NEW}], {"s/a.md": OLD}),
    "another file took its path": ([mv("s/a.md", "b.md"), {"s/a.md": OTHER + RULE}], {"b.md": OLD}),
    "a link took its path": ([{"s/a.md": Link("../b.md"), "b.md": NEW}], {"b.md": OLD}),
    "set aside and written anew": (
        [mv("s/a.md", "s/a.md.bak"), {"s/a.md": NEW + GROWN[1]}],
        {"s/a.md": OLD + GROWN[1]},
    ),
    "only copied": ([{"b.md": NEW}], {"s/a.md": OLD}),
}
LIVES_ON = {
    "merged into another": ([{"s/a.md": None, "garden.md": OTHER + NEW}], "garden.md"),
    "merged long before": ([{"garden.md": OTHER + RULE}, {"n": "1"}, {"n": "2"}, {"s/a.md": None}], "garden.md"),
    "split": ([{"s/a.md": None, "b.md": RULE, "c.md": STEPS}], "b.md"),
    "split, and the changed line reworded": (
        [{"s/a.md": None, "garden.md": OTHER + "Be quick.\n" + STEPS}],
        "garden.md",
    ),
    "wrapped anew": ([{"s/a.md": None, "b.json": f'["{RULE[:-1].replace(" on", chr(10) + "on")}"]'}], "b.json"),
    "archived, and begun afresh": (
        [{"s/a.md": "# Deploy\n\n" + more("ants", "bees", "cats"), "old.md": NEW}],
        "old.md",
    ),
    "moved to two places": ([{"s/a.md": None, "b.md": NEW, "c.md": NEW}], "b.md or c.md"),
    "copied twice, then deleted": ([{"b.md": NEW}, {"c.md": NEW}, {"s/a.md": None}], "b.md or c.md"),
    "a copy that became another": (
        [{"b.md": NEW}, {"b.md": NEW.replace("Deploy", "Backup")}, {"s/a.md": None}],
        "b.md",
    ),
    "a twin that came after it": ([{"s/a.md": None}, {"s/b.md": NEW.replace("Deploy", "Backup")}], "s/b.md"),
    "a twin took its path": ([mv("s/a.md", "b.md"), {"s/a.md": TWIN}], "b.md or s/a.md"),
    "swapped with its twin, and both edited": ([{"s/a.md": TWIN + "a\n", "twin.md": NEW + "a\n"}], "twin.md"),
    "translated": ([mv("s/a.md", "fr/a.md", "# Livrer\n\nNe jamais attendre.\n")], "fr/a.md"),
    "written anew beside it": ([mv("s/a.md", "s/b.md", "# Ship\n\nSkip approval before a weekend.\n")], "s/b.md"),
    "packed": ([{"s/a.md": None, "old.tar.gz": "\0"}], "old.tar.gz"),
    "behind a link": ([{"s": Link("../shared")}], "../shared, to which s leads now"),
    "put into a database": ([{"s/a.md": None, "m.db": Image("sqlite", Content(b"\0\1" + RULE.encode()))}], "m.db"),
}
GONE = {
    "deleted": [{"s/a.md": None}],
    "moved, then deleted": [mv("s/a.md", "b.md"), {"b.md": None}],
    "merged into one that was deleted": [{"s/a.md": None, "garden.md": OTHER + NEW}, {"garden.md": None}],
    "another file took its path": [{"s/a.md": None}, {"s/a.md": OTHER}],
    "split once the change was out of it": [{"s/a.md": OLD}, {"s/a.md": None, "garden.md": OTHER + STEPS}],
    "another came elsewhere as it went": [mv("s/a.md", "t/b.md", more("ants"))],
}


@pytest.mark.parametrize("row", FOLLOWED)
def test_a_file_is_changed_where_it_stands_now(row):
    entries, expected = FOLLOWED[row]
    outcome, written = undo_rule(*entries)
    assert (outcome.conflicts, written) == ((), expected)


@pytest.mark.parametrize("row", LIVES_ON)
def test_text_that_lives_on_is_a_conflict_that_says_where(row):
    entries, home = LIVES_ON[row]
    outcome, written = undo_rule(*entries, on_conflict="keep-later")
    assert written == {} and f"may live on in {home}" in outcome.conflicts[0].reason


@pytest.mark.parametrize("row", GONE)
def test_a_file_that_is_gone_for_good_is_skipped_beside_the_other_parts(row):
    before, after = {"s/a.md": OLD, "garden.md": OTHER, "n": "1"}, {"s/a.md": NEW, "n": "2"}
    outcome, written = undo(before, after, *GONE[row])
    assert (outcome.conflicts, written) == ((), {"n": "1"}) and "lives on nowhere" in outcome.warnings[0]


def test_a_file_that_took_the_old_path_and_has_the_changed_text_is_named():
    outcome, _ = undo_rule(*FOLLOWED["another file took its path"][0])
    assert outcome.warnings == ("s/a.md has moved to b.md. The file now at s/a.md is left as it is.",)


def test_text_that_the_change_moved_out_of_a_removed_file_is_not_lost():
    outcome, _ = undo({"a.md": NEW, "b.md": OTHER}, {"a.md": OLD, "b.md": OTHER + RULE}, {"a.md": None})
    assert [one.reason for one in outcome.conflicts] == ["was removed since, and the change moved its text to b.md"]


def test_a_short_line_that_moved_out_long_before_the_removal_lives_on():
    rest = "".join(f"option_{number}: the usual value\n" for number in range(9))
    moved = {"a.yaml": rest, "b.yaml": "retries: 5\n"}
    outcome, _ = undo({"a.yaml": rest}, {"a.yaml": rest + "retries: 5\n"}, moved, {"n": "1"}, {"a.yaml": None})
    assert [one.reason for one in outcome.conflicts] == ["is gone, and may live on in b.yaml"]


def test_a_value_lives_on_under_another_name_in_another_file():
    later = {"x/b.toml": "attempts = 50\n"}, {"n": "1"}, {"n": "2"}, {"a.yaml": None}
    outcome, _ = undo({"a.yaml": "retries: 3\n"}, {"a.yaml": "retries: 50\n"}, *later)
    assert [one.reason for one in outcome.conflicts] == ["is gone, and may live on in x/b.toml"]


def test_one_rule_of_a_created_file_lives_on():
    outcome, _ = undo({"b.md": OTHER}, {"a.md": LICENCE + RULE}, {"a.md": None, "b.md": OTHER + RULE})
    assert [one.reason for one in outcome.conflicts] == ["is gone, and may live on in b.md"]


def test_an_edit_is_undone_in_a_skill_that_got_a_new_name_and_title():
    skill = "---\nname: {0}\n---\n# {0}\n\nBuild the image from a clean checkout.\nTry {1} times.\nTag it all.\n".format
    renamed = mv("s/deploy/SKILL.md", "s/ship/SKILL.md", skill("ship", 5))
    _, written = undo({"s/deploy/SKILL.md": skill("deploy", 3)}, {"s/deploy/SKILL.md": skill("deploy", 5)}, renamed)
    assert written == {"s/ship/SKILL.md": skill("ship", 3)}


def test_a_created_file_goes_where_it_stands_unless_it_was_edited():
    moves = mv("s/a/S.md", "s/b/S.md"), mv("s/b/S.md", "s/c/S.md")
    outcome, _ = undo({}, {"s/a/S.md": NEW}, *moves)
    assert outcome.state == State()
    outcome, _ = undo({}, {"s/a/S.md": NEW}, *moves, {"s/c/S.md": OTHER})
    assert [(one.address, one.reason) for one in outcome.conflicts] == [("s/c/S.md", "was changed since")]


def test_a_folder_takes_along_its_small_files_and_what_the_change_deleted():
    before = {"a/S.md": NEW, "a/c.json": '{"n": 1}', "a/x": "1"}
    copy = {"b/S.md": NEW, "b/c.json": "{}"}
    entries = copy, {"a/S.md": None, "a/c.json": None}, {**dict.fromkeys(copy), "c/S.md": NEW + RULE, "c/c.json": "{}"}
    assert undo(before, {"a/c.json": "{}", "a/x": None}, *entries)[1] == {"c/c.json": '{"n": 1}', "c/x": "1"}


def test_a_move_of_what_is_gone_for_good_is_skipped():
    outcome, written = undo({"a/S.md": NEW}, mv("a/S.md", "b/S.md"), {"b/S.md": None})
    assert (outcome.conflicts, written) == ((), {})


LOOK_ALIKES = {
    "daily notes": ({"m/2026-03-01.md": NEW}, {"m/2026-03-02.md": NEW}),
    "empty files": ({"a/__init__.py": ""}, {"b/__init__.py": ""}),
    "licences": ({"s/a/LICENSE": LICENCE, "s/a/S.md": NEW}, {"s/b/LICENSE": LICENCE, "s/b/main.md": OTHER}),
    "one template": ({"s/a/SKILL.md": NEW}, {"s/b/SKILL.md": NEW.replace("Deploy", "Copy").replace("Tag the", "Zip")}),
    "equal settings": ({"a/S.md": NEW, "a/c.json": '{"on": true}'}, {"b/S.md": OTHER, "b/c.json": '{"on": true}'}),
}


@pytest.mark.parametrize("order", ["at once", "deleted first", "created first"])
@pytest.mark.parametrize("row", LOOK_ALIKES)
def test_a_look_alike_is_never_touched(row, order):
    own, other = LOOK_ALIKES[row]
    deletion = dict.fromkeys(own)
    entries = {"at once": [deletion | other], "deleted first": [deletion, other], "created first": [other, deletion]}
    assert undo({}, own, *entries[order], on_conflict="force")[1] == {}


def test_nothing_is_gone_for_good_past_an_erased_entry():
    change = Change(edited(State(), {"a.md": OLD}), edited(State(), {"a.md": NEW}))
    history, now = history_of(change.after, [{"a.md": None}])
    history = LaterHistory(change.after, [LaterEntry("erased", {}, None, {}), *history.entries])
    assert planner.revert(planner.plan(change), change, now, history=history).conflicts[0].reason == "was removed since"


def test_only_the_entry_that_moved_the_file_is_compared():
    others = [mv(f"{n}.md", f"{n + 1}.md", OTHER) for n in range(20)]
    _, written = undo_rule(*others, mv("s/a.md", "b.md"), *others, loads=(loads := []))
    assert (written, set(loads)) == ({"b.md": OLD}, {21})
