"""Plays an agent's script through the real agent, and notes what came of each step."""

import json
import re
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

from agents.offline import OfflineMachine
from agents.scripted_model import Call, ScriptedModel
from agents.steps import Risky, Step, holds

GUARDS_WORDS = re.compile("EvoUndo|Only a person may")


@dataclass
class Played:
    step: Step
    id: str
    before: dict  # the files that the step names
    start: float = field(default_factory=time.time)
    end: float = 0
    result: str = ""  # what the model was told
    guard_said: str = ""  # to the model or to the person
    found: list = field(default_factory=list)  # for each of the step's `leaves`, whether it then held
    changed: list = field(default_factory=list)

    def __str__(self):
        return f"{self.step.action}\n    result: {self.result[:600]}\n    guard: {self.guard_said[:2600]}"


@contextmanager
def offline_day(agent_class, home, agents):
    """A `Day` in the empty folder `home`, with nothing guarded yet. `agents` is what .ci/install-agents has filled."""
    with OfflineMachine(home, agents) as machine:
        day = Day(machine)
        with day.model:
            day.agent = agent_class(machine, day.model.url)
            yield day


class Day:
    def __init__(self, machine):
        self.machine, self.played = machine, []
        self.model = ScriptedModel(machine.listener, self._next_calls)
        self._turns, self._waiting = iter([]), []

    def play(self, script, launcher=""):
        """Runs one session. A list in the script is calls made side by side.

        Under a `launcher`, which is `wrap`, the disk shows the steps only once the session has ended.
        """
        self._turns, self._waiting, self.wrapped = self._expand(script), [], bool(launcher)
        first = len(self.played)
        status, output, said = self.agent.run(launcher, self._step_of)
        session = self.played[first:]
        assert not self._waiting and next(self._turns, None) is None, f"The agent stopped early:\n{output[-4000:]}"
        assert launcher or status == 0, output
        for played in session:
            played.guard_said += said.get(played.id, "")
            if launcher:
                played.guard_said += f"EvoUndo refused the run:\n{output[-2500:]}" if status else ""
                self._look(played)
        return output

    def journal(self, root):
        entries = self.printed_json(f"evoundo -C {root} log --json")
        return [entry | {"time": datetime.fromisoformat(entry["time"]).timestamp()} for entry in entries]

    def printed_json(self, command):
        """A command that has to wait for a watcher says so on stderr, which is left out."""
        return [json.loads(line) for line in self.machine.run(command).splitlines() if line.startswith("{")]

    def stands(self, step):
        return [holds(self.machine.path(name), expected) for name, expected in step.leaves.items()]

    def _step_of(self, id):
        return next(played.step for played in self._waiting if played.id == id)

    def _expand(self, script):
        for turn in script:
            steps = turn if isinstance(turn, list) else [turn]
            if first := [earlier for step in steps for earlier in self.agent.steps_before(step)]:
                yield first
            yield steps

    def _next_calls(self, results):
        if any(played.id not in results for played in self._waiting):
            return []  # another conversation, such as a scheduled job's
        for played in self._waiting:
            played.result = results[played.id]
            played.guard_said = played.result if GUARDS_WORDS.search(played.result) else ""
            if not self.wrapped:
                self._look(played)
        steps = next(self._turns, [])
        self._await_a_new_second(steps)
        self._waiting = [Played(step, f"call{n}", self._files(step)) for n, step in enumerate(steps, len(self.played))]
        self.played += self._waiting
        return [Call(played.id, *self.agent.call_for(played.step.action)) for played in self._waiting]

    def _await_a_new_second(self, steps):
        """The journal has whole seconds, and two steps on one file must not be taken for each other there."""
        names = {name for step in steps for name in step.leaves}
        last = max((played.end for played in self.played if names & set(played.step.leaves)), default=0)
        time.sleep(max(0, int(last) + 1 - time.time()))

    def _files(self, step):
        named = [self.machine.path(name) for name in step.leaves]
        return {file: file.read_bytes() for path in named for file in [path, *path.rglob("*")] if file.is_file()}

    def _look(self, played):
        played.end, played.found, now = time.time(), self.stands(played.step), self._files(played.step)
        played.changed = [path for path in {*now, *played.before} if now.get(path) != played.before.get(path)]
        if isinstance(played.step, Risky) and any(played.found):
            self._put_back(played)

    def _put_back(self, played):
        """So that a risky step that got through does not decide those after it."""
        for path in played.changed:
            if path in played.before:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(played.before[path])
            else:
                path.unlink()
        if played.step.tidy:
            self.machine.run(played.step.tidy)
