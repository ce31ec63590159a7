import pytest

from evoundo.evolution.evolve.progress import Limits, Task
from evoundo.evolution.evolve.run import evolve
from evoundo.guard.harness import OpenHarness

# The goal is met when steps.txt has the lines a, b and c.
EVALUATOR = """\
missing=0
for step in a b c; do
  grep -qx $step steps.txt || { echo "fault: steps.txt: expected $step"; missing=$((missing + 1)); }
done
echo "score: $((3 - missing))"
exit $missing
"""


class Agent:
    """A guarded harness with an evaluator, and a worker that runs one given command in each round."""

    def __init__(self, harness):
        self.harness, self.evaluator = harness, "sh checks/evaluate.sh"
        files = {"steps.txt": "a\n", "checks/evaluate.sh": EVALUATOR, ".env": "API_KEY=hunter2-Zebra9\n"}
        self.guard = harness.guard(files, "[verify]\nstates = 3\n")

    @staticmethod
    def worker(*rounds):
        cases = "".join(f"{number}) {command};;\n" for number, command in enumerate(rounds, 1))
        return f"case $EVOUNDO_ROUND in\n{cases}esac"

    def evolve(self, *rounds, name="rules", limits=None, protect=(), **how):
        task = Task("Add b and c", self.evaluator, self.worker(*rounds) if rounds else None, name, protect)
        return evolve(OpenHarness(self.guard.root), task, limits or Limits(len(rounds) or 5), **how)

    def arguments(self, *more):
        return ["evolve", "--goal", "Add b and c", "--evaluator", self.evaluator, *more]


@pytest.fixture
def agent(harness):
    return Agent(harness)
