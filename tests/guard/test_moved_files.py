"""Files that moved or went since, as the journal shows them. The rules are tested in tests/planner."""

import pytest
from driver import attach

import evoundo

POLICY = '[harness]\nignore = ["attic/"]\n[verify]\nstates = 1\n'
STEPS = "Build the image from a clean checkout.\nRun the tests on it.\nTag the release.\n"
OLD, NEW = (f"# Deploy\n\nTry {count} times before you give up on it.\n\n{STEPS}" for count in (3, 5))
MORE = "".join(f"\nRemember all that was said in meeting {number} about the release.\n" for number in range(9))


def edit(harness, files):
    """The id of an outside edit, which costs no verification."""
    harness.write(files)
    return evoundo.Guard(harness.root).log()[-1].id


def conflicts(guard, id, **how):
    with pytest.raises(evoundo.Conflict) as raised:
        guard.undo(id, **how)
    return raised.value.conflicts


@pytest.fixture
def changed(harness):
    guard = harness.guard({"a.md": OLD}, POLICY + attach("shared", harness.outside))
    return guard, edit(harness, {"a.md": NEW})


def test_the_entry_in_the_way_is_the_edit_and_not_a_rename(harness, changed):
    guard, id = changed
    edit(harness, {"a.md": None, "b.md": NEW})
    again = edit(harness, {"b.md": NEW.replace("5", "8")})
    edit(harness, {"b.md": NEW.replace("5", "8") + MORE})
    edit(harness, {"b.md": None, "c.md": NEW.replace("5", "8") + MORE})
    assert [(one.address[:4], one.by) for one in conflicts(guard, id)] == [("c.md", again)]
    assert guard.undo(id, cascade=True).undoes == (again, id) and harness.read("c.md") == OLD + MORE


def test_a_created_file_that_was_edited_is_asked_about_at_its_present_path(harness, changed):
    guard, _ = changed
    id = edit(harness, {"tool.md": STEPS})
    grown = edit(harness, {"tool.md": STEPS + MORE})
    edit(harness, {"tool.md": None, "tools/t.md": STEPS + MORE})
    assert [(one.address, one.by) for one in conflicts(guard, id)] == [("tools/t.md", grown)]
    guard.undo(id, restore=["tools/t.md"])
    assert not (harness.root / "tools/t.md").exists()


def test_an_edit_and_the_renames_after_it_go_together(harness, changed):
    guard, id = changed
    first = edit(harness, {"a.md": None, "b.md": NEW})
    grown = edit(harness, {"b.md": NEW + MORE})
    second = edit(harness, {"b.md": None, "c.md": NEW + MORE})
    guard.undo([id, first, grown, second])
    assert set(harness.tree()) == {"a.md"} and harness.read("a.md") == OLD


def test_a_file_is_followed_into_an_attachment(harness, changed):
    guard, id = changed
    (harness.root / "a.md").rename(harness.outside / "a.md")
    guard.log()
    (harness.outside / "a.md").write_text(NEW + MORE)
    guard.undo(id)
    assert (harness.outside / "a.md").read_text() == OLD + MORE


def test_a_file_in_an_ignored_folder_lives_on_and_is_followed_once_it_is_out(harness, changed):
    guard, id = changed
    moved = edit(harness, {"a.md": None, "attic/old.md": NEW})
    (found,) = conflicts(guard, id)
    assert (found.reason, found.by) == ("is gone, and may live on in the ignored attic/old.md", moved)
    edit(harness, {"attic/old.md": None, "b.md": NEW})
    guard.undo(id)
    assert harness.read("b.md") == OLD


def test_a_file_that_is_ignored_now_is_not_gone(harness, changed):
    guard, id = changed
    edit(harness, {"a.md": None, "b.md": NEW})
    harness.write({"evoundo.toml": POLICY.replace("attic/", "b.md") + attach("shared", harness.outside)})
    assert [(one.address, one.reason[:14]) for one in conflicts(guard, id)] == [("b.md", "is ignored now")]


def test_what_was_skipped_as_gone_can_be_undone_once_it_is_back(harness, changed):
    guard, id = changed
    removal = edit(harness, {"a.md": None})
    assert guard.undo(id).warnings[0].startswith(f"Skipped a.md, which {removal} removed.")
    guard.undo(removal)
    guard.undo(id)
    assert harness.read("a.md") == OLD


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("only", [None, ["c.yaml"]])
def test_a_skipped_key_is_undone_when_its_removal_is(harness, only, at_once):
    guard = harness.guard({"c.yaml": "a: 1\nretries: 3\n", "n": "1"}, POLICY)
    id = edit(harness, {"c.yaml": "a: 1\nretries: 50\n", "n": "2"})
    removal = edit(harness, {"c.yaml": "a: 1\n"})
    guard.undo(id, only=only)
    for ids in [[removal, id]] if at_once else [removal, id]:
        guard.undo(ids)
    assert harness.read("c.yaml") == "a: 1\nretries: 3\n"
    assert "already undone" in guard.undo(id).warnings[0]


def test_a_line_that_went_to_another_file_is_asked_about_there(harness, changed):
    guard, _ = changed
    id = edit(harness, {"a.md": f"{NEW}- never run the linter\n", "n": "1"})
    moved = edit(harness, {"a.md": NEW, "rules.json": '{"rules": ["Never run the linter."]}'})
    assert [(one.address, one.by, one.now) for one in conflicts(guard, id)] == [
        ("rules.json", moved, '{"rules": ["Never run the linter."]}')
    ]
    guard.undo(id, use={"rules.json": b'{"rules": []}'})
    assert (set(harness.tree()), harness.read("rules.json")) == ({"a.md", "rules.json"}, '{"rules": []}')


def test_stranded_data_is_found_after_the_settings_were_renamed(harness):
    text = "memory: memory/{}.md\nretries: 3\nmodel: the large one\nregion: somewhere in the north\n".format
    more = "".join(f"option_{number}: the usual value\n" for number in range(9))
    guard = harness.guard({"config.yaml": text("notes"), "memory/notes.md": "- likes tea\n"}, POLICY)
    id = edit(harness, {"config.yaml": text("n2")})
    edit(harness, {"memory/n2.md": "- owns a cat\n- lives in Oslo\n"})
    edit(harness, {"agent.yaml": text("n2")})
    edit(harness, {"config.yaml": None})
    edit(harness, {"agent.yaml": text("n2") + more})
    assert [one.address for one in conflicts(guard, id)] == ["memory/n2.md"]
    guard.undo(id, carry=True)
    assert harness.read("agent.yaml") == text("notes") + more and "cat" in harness.read("memory/notes.md")
