import json
import os
import signal
import subprocess
import sys
from itertools import count

import pytest

from evoundo.evolution.evolve import run
from evoundo.model.errors import InputError

ROUNDS = ("echo b >> steps.txt", "echo x > steps.txt", "echo c >> steps.txt")
WHOLE = ["verify", "advance", "verify", "advance", "verify", "undo", "verify", "advance", "verify", "stop"]
KILLED_AFTER_THE_COMMIT = """
import os, signal
from evoundo.cli.main import main
from evoundo.evolution.evolve import run
commit = run.commit_or_record
run.commit_or_record = lambda *args: (commit(*args), os.kill(os.getpid(), signal.SIGKILL))
main()
"""


class Killed(BaseException):
    pass


def assert_whole(agent, actions):
    assert actions == WHOLE
    assert [entry.kind for entry in agent.guard.log()] == ["mutation", "mutation", "undo", "mutation"]
    ((actor, session),) = {(entry.actor, entry.session) for entry in agent.guard.log()}
    assert actor == "evolve" and session.startswith("evolve-")
    assert agent.harness.read("steps.txt") == "a\nb\nc\n"


@pytest.mark.long
def test_a_run_cut_short_at_every_save_neither_repeats_nor_loses_a_step(agent, monkeypatch):
    """Each save is cut short once before it writes, and once after."""
    save, seen = run.save, set()

    def dying(harness, progress):
        place = (len(progress.steps), bool(progress.pending), sum(1 for _ in harness.store.entries()))
        for moment in ("before", "after"):
            if moment == "after":
                save(harness, progress)
            if (place, moment) not in seen:
                seen.add((place, moment))
                raise Killed

    monkeypatch.setattr(run, "save", dying)
    for kills in count():
        try:
            result = agent.evolve(*ROUNDS)
        except Killed:
            continue
        assert kills >= 4 * len(WHOLE)
        break
    assert_whole(agent, [step.action for step in result.progress.steps])


def test_a_real_kill_between_the_commit_and_its_record(agent):
    arguments = ["-C", str(agent.harness.root), *agent.arguments("--worker", agent.worker(*ROUNDS), "--json")]
    killed = subprocess.run([sys.executable, "-c", KILLED_AFTER_THE_COMMIT, *arguments], capture_output=True)
    assert (killed.returncode, agent.harness.read("steps.txt")) == (-signal.SIGKILL, "a\nb\n")
    assert_whole(agent, [step["action"] for step in json.loads(agent.harness.cli(*arguments[2:]).stdout)["steps"]])


def test_an_ended_run_is_not_run_again_but_its_pass_is_not_trusted_for_ever(agent):
    steps = agent.evolve(*ROUNDS).progress.steps
    assert agent.evolve(*ROUNDS).progress.steps == steps
    agent.harness.write({"steps.txt": "a\n"})
    assert not agent.evolve(*ROUNDS).success


def test_a_saved_pass_is_measured_again_since_an_evaluator_outside_may_have_changed(agent):
    (script := agent.harness.outside / "evaluate.sh").write_text("true")
    agent.evaluator = f"sh {script}"
    assert agent.evolve("true").success
    script.write_text("false")
    assert not agent.evolve("true").success


def test_an_unfinished_run_gives_way_to_another_only_when_asked(agent):
    agent.evolve("true")
    with pytest.raises(InputError, match="--restart"):
        agent.evolve(*ROUNDS)
    assert agent.evolve(*ROUNDS, restart=True).success


def test_one_run_at_a_time(agent):
    with pytest.raises(InputError, match="Another"):
        agent.evolve("true", on_step=lambda step: agent.evolve("true"))


@pytest.mark.parametrize(
    ("saved", "error"), [('{"version": 2}', "version 2"), ('{"version": 1}', "damaged"), ("[", "damaged")]
)
def test_a_saved_run_that_cannot_be_read(agent, saved, error):
    agent.harness.write({".evoundo/evolve.json": saved})
    with pytest.raises(InputError, match=error):
        agent.evolve("true")
    agent.evolve("true", restart=True)
    assert os.stat(agent.harness.root / ".evoundo/evolve.json").st_mode & 0o077 == 0


def test_forgetting_a_file_drops_the_saved_output_that_quotes_it(agent):
    agent.evaluator = "cat steps.txt; false"
    agent.evolve("echo private >> steps.txt")
    assert "private" in agent.harness.read(".evoundo/evolve.json")
    assert "starts a new run" in agent.harness.cli("forget", "steps.txt").stdout
    assert not (agent.harness.root / ".evoundo/evolve.json").exists()
