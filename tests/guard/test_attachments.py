import json

import pytest
from driver import FEW_STATES

import evoundo


def attach(name, path, **more):
    keys = {"name": name, "path": str(path), **more}
    return "[[attach]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def addresses(record):
    return [effect.address for effect in record.effects]


@pytest.fixture
def skills(harness):
    folder = harness.outside / "skills"
    folder.mkdir()
    (folder / "web.md").write_text("- Search first.\n")
    return folder


def test_a_folder_is_changed_and_undone_with_the_harness_as_one_entry(harness, skills):
    guard = harness.guard({"c.yaml": "a: 1\n"}, FEW_STATES + attach("skills", skills))
    verdict = guard.propose(after={"@skills/web.md": "- Search first.\n- Guess.\n", "c.yaml": "a: 2\n"})
    assert verdict.decision == "accepted"
    (skills / "web.md").write_text("- Cite.\n" + (skills / "web.md").read_text())
    guard.undo(verdict.id)
    assert ((skills / "web.md").read_text(), harness.read("c.yaml")) == ("- Cite.\n- Search first.\n", "a: 1\n")
    assert [entry.kind for entry in guard.log()] == ["mutation", "outside", "undo"]
    assert set(harness.tree()) == {"c.yaml"}


def test_a_file_is_read_in_the_format_of_its_own_name(harness):
    file = harness.outside / "state.json"
    file.write_text('{"starts": 1, "servers": {}}')
    guard = harness.guard({}, FEW_STATES + attach("state", file))
    file.write_text('{"starts": 1, "servers": {"notes": 1}}')
    (entry,) = guard.log()
    assert addresses(entry) == ["@state#/servers/notes"]
    file.write_text('{"starts": 2, "servers": {"notes": 1}}')
    guard.undo(entry.id)
    assert json.loads(file.read_text()) == {"starts": 2, "servers": {}}


def test_no_undo_writes_to_an_attachment_that_was_pointed_elsewhere(harness, skills):
    guard = harness.guard({}, FEW_STATES + attach("skills", skills))
    id = guard.propose(after={"@skills/web.md": "- Guess.\n"}).id
    (other := harness.outside / "other").mkdir()
    (other / "web.md").write_text("- Guess.\n")
    harness.write({"evoundo.toml": FEW_STATES + attach("skills", other)})
    with pytest.raises(evoundo.Conflict, match="leads to"):
        evoundo.Guard(harness.root).undo(id)
    assert (other / "web.md").read_text() == (skills / "web.md").read_text() == "- Guess.\n"
