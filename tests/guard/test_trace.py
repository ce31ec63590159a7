import json

import pytest


@pytest.fixture
def ids(harness):
    """Six changes: the second adds `mode`, the fourth spoils it."""
    guard = harness.guard({"c.yaml": "step: 0\n"})
    modes = ["", "mode: good\n", "mode: good\n", "mode: bad\n", "mode: bad\n", "mode: bad\n"]
    return [guard.propose(after={"c.yaml": f"step: {n}\n{mode}"}).id for n, mode in enumerate(modes, 1)]


def test_blame_names_the_last_entry_that_changed_a_place(harness, ids):
    found = json.loads(harness.cli("blame", "--json", "--all", "c.yaml#/mode").stdout)
    assert found["id"] == ids[3]
    assert [(e["id"], e["before"], e["after"]) for e in found["entries"]] == [
        (ids[3], "good", "bad"),
        (ids[1], None, "good"),
    ]
    assert ids[5] in harness.cli("blame", "./c.yaml").stdout
    assert harness.cli("blame", "c.yaml#/mood").returncode == 2


@pytest.mark.parametrize(
    "command, culprit", [("grep -q good c.yaml", 3), ("grep -q 'step: 0' c.yaml", 0), ("! grep -q 6 c.yaml", 5)]
)
@pytest.mark.long
def test_bisect_finds_the_entry_and_leaves_the_harness_alone(harness, ids, command, culprit):
    before = harness.tree()
    done = harness.cli("bisect", "--json", "--", f"touch litter; {command}")
    assert (json.loads(done.stdout)["id"], harness.tree()) == (ids[culprit], before)


def test_bisect_blames_nobody_without_a_turn_from_pass_to_fail(harness, ids):
    assert [harness.cli("bisect", "--", command).returncode for command in ("false", "true")] == [1, 2]
