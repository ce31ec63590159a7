"""Drifts of several edits, which Hypothesis composes and shrinks."""

import json
import random
import subprocess
import sys

import pytest

from evoundo import planner
from evoundo.model.change import Outcome
from evoundo.resources.inodes import with_files
from evoundo.verify import Method, composition
from evoundo.verify.undos import PlanUndo

BEFORE = {"a.json": json.dumps({"retries": 3, "name": "x"}, indent=2), "notes.md": "- one\n- two\n"}
RAISED = {"after": {"a.json": BEFORE["a.json"].replace("3", "5")}}
FEW = "[verify]\nstates = 20"


def composed(verdict):
    return sum(count for kind, count in verdict.states.kinds.items() if kind.endswith("several edits"))


class WrongAfterTwoEdits(Method):
    """Its undo is right after any single drift."""

    class Undo(PlanUndo):
        def revert(self, plan, change, current):
            state = planner.revert(plan, change, current).state
            return Outcome(with_files(state, {"junk": b""}) if len(change.after.differing(current)) > 1 else state)

    def undos(self, proposal, runner):
        return [self.Undo()]


def test_they_follow_the_single_ones_for_a_command_or_a_supplied_undo_and_otherwise_when_deep(judge):
    plan = [{"op": "restore", "address": "a.json#/retries"}]
    for proposal, deep, extra in [
        (RAISED, False, 0),
        (RAISED, True, 20),
        (RAISED | {"plan": plan}, False, 4),
        ({"run": "sed -i 's/3/5/' a.json"}, False, 4),
    ]:
        verdict = judge(BEFORE, proposal, FEW, deep=deep).verdict
        assert composed(verdict) == extra
        assert (verdict.decision, verdict.states.passed) == ("accepted", 20 + composed(verdict))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.long
def test_a_fault_that_needs_two_edits_is_found_shrunk_and_replayed(judge, seed, monkeypatch):
    assert judge(BEFORE, RAISED, FEW, seed=seed, method=WrongAfterTwoEdits()).verdict.decision == "accepted"
    (finding,) = judge(BEFORE, RAISED, FEW, seed=seed, method=WrongAfterTwoEdits(deep=True)).verdict.findings
    assert (finding.address, finding.law, finding.drift.count(";")) == ("junk", "drift after", 1)

    monkeypatch.delattr(composition, "_search")
    replayed = judge(BEFORE, RAISED, FEW, replay=finding.replay, method=WrongAfterTwoEdits()).verdict
    assert (replayed.findings, replayed.states.tried) == ((finding,), 1)


def test_shrinking_drops_every_edit_that_does_not_matter():
    failing = max(composition.choices(1, 30), key=lambda choice: len(choice[1]))
    culprit = failing[1][-1]
    assert len(failing[1]) > 3
    assert composition.shrink(1, 30, failing, lambda choice: culprit in choice[1]) == (failing[0], (culprit,))


def test_the_seed_alone_decides_and_the_caller_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state = random.getstate()
    one, other, third = (composition.choices.__wrapped__(seed, 30) for seed in (4, 4, 5))
    assert one == other != third
    assert random.getstate() == state and list(tmp_path.iterdir()) == []


def test_what_the_interpreter_prints_at_its_start_is_passed_over(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('hello'); print('more', end='')")
    quiet = composition.choices.__wrapped__(4, 30)
    monkeypatch.syspath_prepend(tmp_path)
    assert composition.choices.__wrapped__(4, 30) == quiet


@pytest.mark.parametrize("interpreter", [sys.executable, "/no/such/python"], ids=["broken library", "no interpreter"])
def test_the_verdict_says_so_when_hypothesis_cannot_run(judge, tmp_path, monkeypatch, interpreter):
    (tmp_path / "hypothesis.py").write_text("raise ImportError")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "executable", interpreter)
    verdict = judge(BEFORE, RAISED, FEW, deep=True, seed=987).verdict
    assert (verdict.decision, verdict.states.tried) == ("accepted", 20)
    assert any("No drift of several edits was tried" in line for line in verdict.not_checked)


def test_an_edit_of_a_text_file_loads_no_library_that_it_does_not_need(tmp_path):
    source = """import evoundo, sys
evoundo.Guard.init(".").propose(after={"a.md": "text"})
print(sorted({"hypothesis", "sqlite3"} & sys.modules.keys()))"""
    assert subprocess.check_output([sys.executable, "-c", source], cwd=tmp_path) == b"[]\n"
