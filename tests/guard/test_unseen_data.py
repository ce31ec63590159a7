"""The memory lies where the journal does not look, or one move was made in two entries."""

import pytest
from driver import attach

import evoundo

POLICY = '[harness]\nignore = ["scratch/"]\n[verify]\nstates = 1\n'
OLD, NEW = "memory/notes.md", "memory/n2.md"
FILES = {"config.yaml": f"memory: {OLD}\n", OLD: "- likes tea\n- has a cat\n"}


AGENT = """import sys, yaml
path = yaml.safe_load(open("config.yaml"))["memory"]
print(open(path).read()) if len(sys.argv) < 2 else open(path, "a").write(sys.argv[1])
"""


def move_to(guard, path):
    return guard.propose(after={"config.yaml": f"memory: {path}\n"})


@pytest.mark.parametrize("is_written", [True, False])
@pytest.mark.parametrize("is_outside", [True, False])
def test_an_undo_warns_of_a_place_that_is_not_tracked_if_that_is_there(harness, is_outside, is_written):
    guard = harness.guard(FILES, POLICY)
    real = harness.outside / "notes.md" if is_outside else harness.root / "scratch/notes.md"
    verdict = move_to(guard, real if is_outside else "scratch/notes.md")
    assert ["not tracked" in finding.hint for finding in verdict.findings] == [True]
    if is_written:
        real.parent.mkdir(exist_ok=True)
        real.write_text("- rides a bike\n")
    assert ["not tracked" in warning for warning in guard.undo(verdict.id).warnings] == [True] * is_written


def test_a_full_path_into_an_attachment_is_tracked(harness):
    guard = harness.guard(FILES, POLICY + attach("data", harness.outside))
    (finding,) = move_to(guard, harness.outside / "notes.md").findings
    assert finding.address == "@data/notes.md" and "--carry" in finding.hint


def test_a_store_that_was_moved_after_its_setting_is_carried_back(harness):
    guard = harness.guard(FILES, POLICY)
    id = move_to(guard, NEW).id
    (harness.root / OLD).rename(harness.root / NEW)
    with pytest.raises(evoundo.Conflict, match="2 notes"):
        guard.undo(id)
    guard.undo(id, carry=True)
    assert harness.read(OLD) == FILES[OLD]


def test_a_store_that_was_moved_before_its_setting_gets_a_warning(harness):
    guard = harness.guard(FILES, POLICY)
    (harness.root / OLD).rename(harness.root / NEW)
    harness.write({"agent.py": AGENT})
    (warning,) = guard.undo(move_to(guard, NEW).id).warnings
    assert f"it looks in {OLD}, which is not there" in warning
