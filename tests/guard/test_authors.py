"""Each entry says whose it is, so that a session can be taken back whole."""

import os

import pytest
from driver import FEW_STATES
from hooked import SETTINGS, Session

from evoundo import Guard, InputError


def names(entries):
    return [(entry.actor, entry.session) for entry in entries]


def test_a_guard_signs_its_own_entries_and_no_others(harness):
    person = harness.guard({"a.md": "1\n"}, FEW_STATES + '[harness]\nreview = ["held.md"]\n')
    guard = Guard(harness.root, actor="bot", session="one")
    held = guard.propose(after={"held.md": "1\n"})
    harness.write({"a.md": "2\n"})
    other = guard.propose(after={"b.md": "1\n"}, actor="helper", session="two")
    guard.tool(lambda root: (root / "c.md").write_text("1\n"))()
    with guard.transaction(session="three") as transaction:
        (transaction.path / "d.md").write_text("1\n")
    guard.restore(guard.undo(other.id).undoes[0])
    Guard(harness.root, actor="reviewer", session="later").approve(held.id)
    own = ("bot", "one")
    assert names(person.log()) == [own, (None, None), ("helper", "two"), own, ("bot", "three"), own, own, own]


@pytest.mark.parametrize("given", [{"actor": "evoundo"}, {"actor": "git"}, {"actor": 1}, {"session": " "}])
def test_a_name_that_would_mislead_is_refused(harness, given):
    with pytest.raises(InputError):
        Guard(harness.root, **given)


@pytest.mark.parametrize("answer", ["approve", "reject", "undo the take-back"])
def test_a_session_has_its_take_backs_and_their_answers(harness, answer):
    hooked = Session(harness)
    guard, before, start = hooked.guard, harness.tree(), len(hooked.guard.log())
    hooked.bash("""echo '{"a": 1}' > .mcp.json; echo more >> CLAUDE.md""")
    take_back, held = guard.log()[-2:]
    guard.undo(take_back.id) if answer.startswith("undo") else getattr(guard, answer)(held.id)
    assert {entry.session for entry in guard.log()[start:] if entry.kind != "undo" or entry.actor} == {"one"}
    guard.undo(session="one")
    assert harness.tree() == before


def test_a_command_that_an_agent_runs_is_its_own_and_cannot_switch_the_hook_off(harness):
    hooked = Session(harness)
    settings = harness.read(SETTINGS)

    def propose(command):
        done = harness.cli("propose", "--", command, env=os.environ | {"SOME_SESSION_ID": "one"})
        assert done.returncode == 0, done.stdout
        return names(hooked.guard.log()[-1:])

    end = hooked.begin("evoundo propose ...")
    assert propose(f"rm {SETTINGS}") == [("claude-code", "one")]
    assert "would switch EvoUndo off" in end() and harness.read(SETTINGS) == settings
    assert propose("echo 1 > b.md") == [(None, None)]
