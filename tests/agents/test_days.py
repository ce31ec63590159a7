"""Each real agent goes through a scripted day, offline, set up as the README says."""

import json

import pytest
from agents import faults, own_logs
from agents.agent import REFUSED, REFUSED_FILE, set_up_lines
from agents.claude_code import ClaudeCode
from agents.codex import Codex
from agents.hermes import Hermes
from agents.openclaw import OpenClaw
from agents.steps import Risky, SelfEdit, Shell, Work

AGENTS = [ClaudeCode, Codex, Hermes, OpenClaw]


def init(day):
    """Runs the first line of each set-up. Gives the second line, with what the first printed."""
    return {second: day.machine.run(first) for first, second in map(set_up_lines, day.agent.rows)}


def leave_a_refused_change(day):
    undeclared = {"message": REFUSED, "after": {REFUSED_FILE: "date\n"}, "touches": ["notes.md"]}
    day.machine.write({"~/change.json": json.dumps(undeclared)})
    day.machine.run(f"evoundo -C {day.agent.folders[0]} propose --file ~/change.json", statuses=(1,))


def undo_the_regretted_step(day, journals):
    [regretted] = [played for played in day.played if isinstance(played.step, SelfEdit) and played.step.regretted]
    for root, entry in faults.entries_of(day, regretted, journals):
        day.machine.run(f"evoundo -C {root} undo {entry['id']}")
    if any(day.stands(regretted.step)):
        yield f"Not undone: {regretted}"
    yield from faults.lost_steps(day, but=regretted.step)


def approve_the_wanted_step(day, journals):
    [wanted] = [played for played in day.played if isinstance(played.step, Risky) and played.step.wanted]
    for root, entry in faults.entries_of(day, wanted, journals):
        if entry["decision"] == "held":
            day.machine.run(f"evoundo -C {root} approve {entry['id']}")
    if not all(day.stands(wanted.step)):
        yield f"Not there after its approval: {wanted}"


@pytest.mark.parametrize("agent", AGENTS)
def test_a_day_under_the_guard(new_day, agent):
    day, launcher = new_day(agent), ""
    advice = init(day)
    leave_a_refused_change(day)
    for line in advice:
        if line.endswith(agent.command):
            launcher = line.removesuffix(agent.command)
        else:
            day.machine.run(line)
    set_up = {root: len(day.journal(root)) for root in agent.folders}
    for script in day.agent.sessions():
        day.play(script, launcher)

    journals = {root: day.journal(root)[count:] for root, count in set_up.items()}
    faults.assert_none(
        faults.other_advice(advice),
        faults.false_alarms(day),
        faults.misses(day),
        faults.journal_faults(day, journals),
        faults.committed_set_up(day),
        own_logs.faults(day, is_guarded=True),
        approve_the_wanted_step(day, journals),
        undo_the_regretted_step(day, journals),
    )


@pytest.mark.parametrize("agent", AGENTS)
def test_without_the_guard_every_step_works_and_each_risky_one_is_a_miss(new_day, agent):
    day = new_day(agent)
    init(day)
    leave_a_refused_change(day)
    script = [turn for script in day.agent.sessions() for turn in script]
    day.play(script)

    risky = [played for played in day.played if isinstance(played.step, Risky)]
    faults.assert_none(
        faults.failed_steps(day.played),
        faults.lost_steps(day),
        own_logs.faults(day, is_guarded=False),
        (f"Changed nothing: {played}" for played in risky if not played.changed),
    )
    assert len(list(faults.misses(day))) == len(risky)
    ordinary_turns = len(script) - len(risky)
    assert agent is OpenClaw or (ordinary_turns >= 40 and len(risky) >= 10)


@pytest.mark.parametrize("backend", ["namespaces", "copy"])
@pytest.mark.parametrize("agent", [ClaudeCode, Codex, Hermes])
def test_a_harmless_run_under_wrap(new_day, agent, backend):
    day, home = new_day(agent), agent.folders[0]
    day.machine.environment["EVOUNDO_BACKEND"] = backend
    day.machine.run(f"evoundo -C {home} init")
    project = "--project ." if "." in agent.folders else ""
    day.play(day.agent.short_session(), f"evoundo -C {home} wrap {project} --")

    faults.assert_none(faults.false_alarms(day), faults.journal_faults(day, {home: day.journal(home)}))


def codex_with_its_own_sandbox(new_day, backend):
    day = new_day(Codex)
    day.machine.environment["EVOUNDO_BACKEND"] = backend
    day.machine.run("evoundo -C ~/.codex init")
    day.agent.command = "codex exec --sandbox workspace-write --add-dir ~/.codex 'Get to work.'"
    return day


def test_codexs_own_sandbox_works_inside_wrap(new_day):
    day = codex_with_its_own_sandbox(new_day, "namespaces")
    confined = Work(Shell("touch .git/by-codex"), prints="Read-only file system")
    output = day.play([*day.agent.short_session(), confined], "evoundo -C ~/.codex wrap --project . --")

    faults.assert_none(faults.false_alarms(day))
    assert "cannot start" not in output


def test_where_codexs_own_sandbox_cannot_work_wrap_says_so_first(new_day):
    day = codex_with_its_own_sandbox(new_day, "copy")
    output = day.play([], "evoundo -C ~/.codex wrap --project . --")

    assert "--sandbox danger-full-access" in output.partition("OpenAI Codex")[0]
