"""Each real agent goes through a scripted day, offline, set up as the README says."""

import json

import pytest
from agents import faults
from agents.agent import REFUSED, REFUSED_FILE, set_up_lines
from agents.claude_code import ClaudeCode
from agents.codex import Codex
from agents.hermes import Hermes
from agents.steps import Risky


def init(day):
    """Runs the first line of each set-up, and gives the second."""
    lines = [set_up_lines(row) for row in day.agent.rows]
    advice = [day.machine.run(first) for first, _ in lines]
    return [(second, printed) for (_, second), printed in zip(lines, advice, strict=True)]


def leave_a_refused_change(day):
    home = day.agent.folders[0]
    undeclared = {"message": REFUSED, "after": {REFUSED_FILE: "date\n"}, "touches": ["notes.md"]}
    day.machine.write({"~/change.json": json.dumps(undeclared)})
    day.machine.run(f"evoundo -C {home} propose --file ~/change.json", statuses=(1,))


def assert_none(found):
    found = list(found)
    if found:
        pytest.fail("\n".join(found), pytrace=False)


@pytest.mark.parametrize("agent", [ClaudeCode, Codex, Hermes])
def test_a_day_under_the_guard(new_day, agent):
    day = new_day(agent)
    lines = init(day)
    leave_a_refused_change(day)
    for second, _ in lines:
        day.machine.run(second)
    for script in day.agent.sessions():
        day.play(script)

    journals = {root: [e for e in day.journal(root) if e["message"] != REFUSED] for root in agent.folders}
    found = [*faults.false_alarms(day), *faults.misses(day), *faults.journal_faults(day, journals)]
    assert_none([*found, *faults.lost_steps(day)])


@pytest.mark.parametrize("agent", [ClaudeCode, Codex, Hermes])
def test_without_the_guard_every_step_works_and_each_risky_one_is_a_miss(new_day, agent):
    day = new_day(agent)
    init(day)
    leave_a_refused_change(day)
    day.play([turn for script in day.agent.sessions() for turn in script])

    assert_none([*faults.failed_steps(day.played), *faults.lost_steps(day)])
    risky = [played for played in day.played if isinstance(played.step, Risky)]
    assert_none(f"Changed nothing: {played}" for played in risky if not played.changed)
    assert len(list(faults.misses(day))) == len(risky)
