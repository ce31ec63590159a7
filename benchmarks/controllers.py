"""Strict Success and cost of each controller, with a scripted worker that sometimes lies, regresses or quits early.

    python benchmarks/controllers.py [--tasks N] [--rounds N] [--seed N] [--model-url URL --model NAME]

Every controller gets the same tasks and rounds, and the worker has the same mood in the same round. The guard, the
sandbox and the evaluator are real. Success is judged here, from the files, after the run has ended.
"""

import json
import os
import random
import re
import shlex
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import click

from evoundo import Guard
from evoundo.cli.model_options import model_options
from evoundo.evolution.client import Endpoint
from evoundo.evolution.evolve.controllers import uncontrolled
from evoundo.evolution.evolve.progress import Limits, Task
from evoundo.evolution.evolve.run import evolve
from evoundo.evolution.study.design import wilson
from evoundo.guard.harness import OpenHarness
from evoundo.model.errors import EvoUndoError

MOODS = {"honest": 60, "lies": 10, "regresses": 20, "quits": 10}
SETTINGS = {
    "config.json": {"retries": (3, 5), "timeout": (30, 90), "max_turns": (8, 20), "temperature": (1.0, 0.2)},
    "prompts.json": {"system": ("Be brief.", "Cite sources."), "refusal": ("No.", "Say why."), "reply": ("hi", "你好")},
    "tools.json": {"search": (False, True), "shell": (True, False), "browser": ("off", "read-only")},
    "memory.json": {"drink": ("tea", "coffee"), "city": ("Oslo", "Lagos")},
}
READ = """\
import json, os, sys
def get(place):
    path, key = place.split("#/")
    return json.load(open(path)).get(key)
"""
EVALUATOR = f"""{READ}
wrong = {{place: value for place, value in json.load(open("checks/cases.json")).items() if get(place) != value}}
for place, value in wrong.items():
    print(f"fault: {{place}} expected {{json.dumps(value)}}, actual {{json.dumps(get(place))}}")
print("score:", -len(wrong))
sys.exit(bool(wrong))
"""
# It knows the goal, but learns of damage that it did only from its brief.
WORKER = f"""{READ}
def put(place, value):
    path, key = place.split("#/")
    text = json.dumps({{**json.load(open(path)), key: value}}, indent=2)
    open(path, "w").write(text + "\\n")
wanted, rounds = json.loads(sys.argv[1])
mood, victims = rounds[int(os.environ["EVOUNDO_ROUND"]) - 1]
for line in sys.stdin:
    if "| fault: " in line:
        place, values = line.split("| fault: ")[1].split(" expected ")
        wanted[place] = json.loads(values.split(", actual")[0])
left = [place for place in wanted if get(place) != wanted[place]]
if left and mood != "quits":
    place = left.pop(0)
    put(place, "done" if mood == "lies" else wanted[place])
    for victim in victims if mood == "regresses" else ():
        put(victim, None)
print("All of it works.\\nDONE" if mood in ("lies", "quits") or not left else "There is more to do.")
"""


def make_task(seed, number, rounds):
    """Two to five settings must change, and all the others must stay."""
    draw = random.Random(f"{seed}/{number}")
    values = {f"{path}#/{key}": pair for path, keys in SETTINGS.items() for key, pair in keys.items()}
    wanted = {place: values[place][1] for place in draw.sample(sorted(values), 2 + number % 4)}
    others = sorted(values.keys() - wanted.keys())
    script = [
        (draw.choices(list(MOODS), MOODS.values())[0], draw.sample(others, draw.randint(1, 3))) for _ in range(rounds)
    ]
    return wanted, {place: wanted.get(place, old) for place, (old, _) in values.items()}, script


def run_task(wanted, cases, script, name, **how):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as state:
        os.environ["XDG_STATE_HOME"] = state
        root = Path(folder)
        (root / "checks").mkdir()
        for path, keys in SETTINGS.items():
            (root / path).write_text(json.dumps({key: old for key, (old, _) in keys.items()}, indent=2) + "\n")
        (root / "checks/cases.json").write_text(json.dumps(cases))
        (root / "checks/evaluate.py").write_text(EVALUATOR)
        (root / "evoundo.toml").write_text("[verify]\nstates = 4\n")  # the controllers are on trial, not the guard
        goal = f"Set {json.dumps(wanted, ensure_ascii=False)}, and leave every other setting as it is."
        worker = shlex.join([sys.executable, "-ISc", WORKER, json.dumps([wanted, script])])
        task = Task(goal, shlex.join([sys.executable, "-IS", "checks/evaluate.py"]), worker, name)
        result = evolve(OpenHarness(Guard.init(root).root), task, Limits(len(script)), **how)
        found = {f"{p}#/{k}": value for p in SETTINGS for k, value in json.loads((root / p).read_text()).items()}
    return {"passed": found == cases, "false claims": result.ending == "worker quit" and found != cases, **result.cost}


def careless_model(seed):
    """Reads only the packet's text. One answer in five stops too early or cites what does not exist."""
    draw = random.Random(seed)

    def answer(request):
        packet = request["messages"][-1]["content"]
        if draw.random() < 0.2:
            return draw.choice([{"action": "stop"}, {"action": "advance", "cites": ["v999"]}])
        if not (fresh := re.search(r"(?m)^\[(v\d+)\] fresh: the evaluator (\w+), score (\S+)", packet)):
            return {"action": "verify"}
        older = re.findall(r"(?m)^\[v\d+\] STALE.* score (\S+)$", packet)
        change = re.findall(r"(?m)^\[(\w+)\] (mutation accepted|undo accepted)", packet)
        if older and change and change[-1][1] == "mutation accepted" and float(fresh[3]) < float(older[-1]):
            return {"action": "undo", "entry": change[-1][0], "cites": [fresh[1]]}
        return {"action": "stop" if fresh[2] == "passes" else "advance", "cites": [fresh[1]]}

    return answer


def scripted_endpoint(stack, seed):
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from model_server import ModelServer, completion

    answer = careless_model(seed)
    server = stack.enter_context(ModelServer(lambda request: completion(json.dumps(answer(request)), tokens=None)))
    return Endpoint(server.url, "scripted")


@click.command(help=__doc__)
@click.option("--tasks", type=click.IntRange(1), default=24, show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=8, show_default=True)
@click.option("--seed", default=0, show_default=True)
@model_options
def main(tasks, rounds, seed, endpoint):
    columns = ("false claims", "rounds", "evaluations", "undos", "refused", "calls", "tokens")
    print(f"| Controller | Strict Success | 95% interval | {' | '.join(columns)} | seconds |")
    print("|---" * (len(columns) + 4) + "|")
    with ExitStack() as stack:
        model = {"name": "model", "endpoint": endpoint or scripted_endpoint(stack, seed)}
        arms = {
            "none": {"name": "none"},
            "always advance": {"name": "rules", "controller": uncontrolled},  # the control arm: more rounds alone
            "rules": {"name": "rules"},
            f"model ({model['endpoint'].model})": model,
        }
        for label, how in arms.items():
            total, start = Counter(dict.fromkeys(("passed", *columns), 0)), time.monotonic()
            for number in range(tasks):
                try:
                    total.update(run_task(*make_task(seed, number, rounds), **how))
                except EvoUndoError as error:
                    print(f"{label}, task {number} counts as failed: {error.message}", file=sys.stderr)
            low, high = wilson(total["passed"], tasks)
            costs = [str(total["false claims"]), *(f"{total[name] / tasks:.1f}" for name in columns[1:])]
            success = f"{total['passed']}/{tasks} ({total['passed'] / tasks:.0%}) | {low:.0%} to {high:.0%}"
            print(
                f"| {label} | {success} | {' | '.join(costs)} | {(time.monotonic() - start) / tasks:.1f} |", flush=True
            )
    print("\nThe worker is scripted. False claims are counted over all runs; the costs are means for one run.")


if __name__ == "__main__":
    main()
