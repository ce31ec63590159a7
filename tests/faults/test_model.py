"""Random proposals, outside edits, undos and erasures, against a model: a dictionary, and a list of its changes."""

import json
import shutil
import tempfile
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest
from driver import Harness
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from evoundo import Conflict, MachineError
from evoundo.guard import erase
from evoundo.guard.harness import OpenHarness

# A slot is a key of config.json or a whole file. No value is used twice, so an undo has exactly one right answer.
KEYS, FILES = ["a", "b", "c"], ["x.txt", "y.txt"]
EDITS = st.sets(st.sampled_from(KEYS + FILES), min_size=1, max_size=3).map(sorted)


@dataclass
class Step:
    id: str
    before: dict
    after: dict
    erased: bool = False
    undone: bool = False


class GuardedFolder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.harness = Harness(Path(tempfile.mkdtemp()))
        self.numbers = count(100)
        self.values = {slot: next(self.numbers) for slot in KEYS + FILES}
        self.steps = []
        self.guard = self.harness.guard(self.files(self.values), "[verify]\nstates = 1\n")

    def teardown(self):
        shutil.rmtree(self.harness.root.parent)

    def files(self, values):
        config = json.dumps({key: values[key] for key in KEYS}, indent=2)
        return {"config.json": config, **{name: f"{values[name]}\n" for name in FILES}}

    def record(self, id, after):
        self.steps.append(Step(id, {slot: self.values[slot] for slot in after}, after))
        self.values |= after

    @rule(slots=EDITS)
    def propose(self, slots):
        after = {slot: next(self.numbers) for slot in slots}
        verdict = self.guard.propose(after=self.files(self.values | after))
        assert verdict.decision == "accepted"
        self.record(verdict.id, after)

    @rule(slots=EDITS)
    def edit_outside(self, slots):
        after = {slot: next(self.numbers) for slot in slots}
        self.harness.write(self.files(self.values | after))
        self.record(self.guard.log()[-1].id, after)

    @precondition(lambda self: any(not step.undone for step in self.steps))
    @rule(data=st.data())
    def undo(self, data):
        step = data.draw(st.sampled_from([step for step in reversed(self.steps) if not step.undone]))
        pending = {slot: old for slot, old in step.before.items() if self.values[slot] != old}
        if step.erased:
            with pytest.raises(MachineError, match="erased"):
                self.guard.undo(step.id)
        elif any(self.values[slot] != step.after[slot] for slot in pending):
            with pytest.raises(Conflict):
                self.guard.undo(step.id)
        else:
            self.record(self.guard.undo(step.id).id, pending)
            step.undone = True

    @rule()
    def gc(self):
        assert erase.gc(OpenHarness(self.harness.root), lambda erasure: True).entries == ()

    @precondition(lambda self: len(self.steps) > 4)
    @rule(name=st.sampled_from([*FILES, None]))
    def erase(self, name):
        """Forgets one file, or gives up every undo."""
        internals, agree = OpenHarness(self.harness.root), lambda erasure: True
        erasure = erase.forget(internals, name, agree) if name else erase.gc(internals, agree, timedelta(0))
        listed = {entry.id for entry in erasure.entries}
        for step in self.steps:
            assert step.id in listed or step.erased or (name and name not in step.after)
            step.erased |= step.id in listed

    @invariant()
    def the_folder_and_the_journal_agree_with_the_model(self):
        assert {name: self.harness.read(name) for name in ["config.json", *FILES]} == self.files(self.values)
        assert [(entry.id, entry.erased) for entry in self.guard.log()] == [(s.id, s.erased) for s in self.steps]
        assert OpenHarness(self.harness.root).store.problems() == []


TestGuardedFolder = pytest.mark.long(GuardedFolder.TestCase)
TestGuardedFolder.settings = settings(max_examples=8, stateful_step_count=25)
