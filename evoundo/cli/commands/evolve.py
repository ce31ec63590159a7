from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from evoundo.cli.model_options import model_options, required
from evoundo.cli.options import as_json, examples, open_guard

if TYPE_CHECKING:
    from evoundo.evolution.client import Endpoint
    from evoundo.evolution.evolve.progress import SavedRound

_COUNT: dict[str, Any] = {"type": click.IntRange(1, 1_000_000), "metavar": "N", "show_default": True}


@click.command(
    "evolve",
    epilog=examples(
        "evoundo evolve --goal 'Answer in French' --evaluator 'python checks/french.py' --worker ./improve.sh",
        "evoundo evolve --goal 'Answer in French' --evaluator 'python checks/french.py' --controller model \\",
        "    --model-url http://127.0.0.1:8080/v1 --model NAME",
    ),
)
@click.option("--goal", required=True, metavar="TEXT", help="What the agent should become.")
@click.option("--evaluator", required=True, metavar="COMMAND", help="Exits 0 if the goal is met; may print `score: N`.")
@click.option("--worker", metavar="COMMAND", help="Edits the harness; its brief is on stdin.  [default: the model]")
@click.option("--controller", type=click.Choice(["none", "rules", "model"]), default="rules", show_default=True)
@click.option("--protect", multiple=True, metavar="PATTERN", help="More of the evaluator's files. May be repeated.")
@click.option("--rounds", **_COUNT, default=10, help="The most turns that the worker gets.")
@click.option("--packet-tokens", **_COUNT, default=2000, help="The budget of an evidence packet or a brief.")
@click.option(
    "--timeout",
    type=click.IntRange(1, 604_800),
    default=600,
    show_default=True,
    metavar="SECONDS",
    help="For one run of the worker's command or of the evaluator.",
)
@click.option("--restart", is_flag=True, help="Start a new run, even if the last one is unfinished.")
@model_options
@as_json
def command(
    rounds: int, packet_tokens: int, timeout: int, restart: bool, endpoint: Endpoint | None, as_json: bool, **task: Any
) -> None:
    """Steer a self-evolving agent toward a goal, on evidence alone.

    A worker proposes through the guard. A controller reads the journal and the probes, and picks advance, verify, undo
    or stop. Give the same command again to resume a run that was killed or ran out of rounds. The exit status is 0
    if the evaluator passes at the end.
    """
    from evoundo.cli.terminal import say, say_json
    from evoundo.cli.views import one_line
    from evoundo.evolution.evolve.progress import Limits, Task
    from evoundo.evolution.evolve.run import evolve

    def show(step: SavedRound) -> None:
        say((f"{step.number:>3} {step.action:8}", "bold"), step.outcome, err=True)

    if task["controller"] == "model":
        required(endpoint, "--controller model")
    if task["worker"] is None:
        required(endpoint, "Without --worker, a run")
    limits = Limits(rounds, packet_tokens, timeout)
    result = evolve(open_guard().opened(), Task(**task), limits, endpoint=endpoint, restart=restart, on_step=show)
    if as_json:
        say_json(result.to_json())
    else:
        for line in () if result.success else result.reading.failing or result.reading.output.splitlines()[-3:]:
            say(f"  | {one_line(line, 300)}")
        if any(step.entry for step in result.progress.steps):
            say(f"This run is one session. To list it: evoundo log --session {result.progress.session}")
        say((result.summary, "green" if result.success else "red"))
    raise SystemExit(not result.success)
