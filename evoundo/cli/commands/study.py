from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

from evoundo.cli.model_options import model_options, required
from evoundo.cli.options import as_json, examples

if TYPE_CHECKING:
    from evoundo.evolution.client import Endpoint

_COUNT: dict[str, Any] = {"type": click.IntRange(1), "metavar": "N"}


@click.command(
    "study",
    epilog=examples(
        "evoundo study --rules",
        "evoundo study log.jsonl --model-url http://127.0.0.1:8080/v1 --model NAME --per-stratum 40",
    ),
)
@click.argument("logs", metavar="[LOG...]", nargs=-1, type=click.Path(exists=True))
@click.option("--rules", is_flag=True, help="Repair by fixed rules, which read the same prompts, instead of a model.")
@click.option("--out", default="study", show_default=True, type=click.Path(file_okay=False), help="For the results.")
@click.option("--arm", "arms", multiple=True, metavar="NAME", help="retry, coarse-L0, exact-L0, coarse-L1 or exact-L1.")
@click.option("--stratum", "strata", multiple=True, metavar="NAME", help="L0, L1 or neither.")
@click.option("--per-stratum", **_COUNT, help="Take only the first N failures of each.")
@click.option("--rounds", **_COUNT, default=3, show_default=True, help="Answers for one failure in one arm.")
@click.option("--feedback-tokens", **_COUNT, default=1500, show_default=True, help="The budget of one message.")
@click.option("--seed", default=0, show_default=True, help="Of the suite and of the states.")
@click.option("--jobs", type=click.IntRange(1, 64), default=1, metavar="N", help="Records to work on at once.")
@model_options
@as_json
def command(
    logs: tuple[str, ...], rules: bool, out: str, jobs: int, endpoint: Endpoint | None, as_json: bool, **given: Any
) -> None:
    """Measure how feedback and the recovery language help a model repair failed undos.

    It finds the failures in the logs, or in the task suite, and gives each to every arm. It writes report.md and
    plot.svg, and resumes from results.jsonl. --arm and --stratum may be repeated; the default is all.
    """
    from pathlib import Path

    from evoundo.cli.terminal import progress, say, say_json
    from evoundo.evolution.client import Client
    from evoundo.evolution.study.output import write_report
    from evoundo.evolution.study.results import Results
    from evoundo.evolution.study.rules import Rules
    from evoundo.evolution.study.run import Study, StudySettings, records_of

    endpoint = None if rules else required(endpoint, "Without --rules, a study")
    design, records = StudySettings.of(endpoint, **given), records_of(logs, given["seed"])
    with Client(endpoint) if endpoint else nullcontext(Rules()) as repairer:
        study = Study(design, Results(Path(out, "results.jsonl")), jobs)
        with progress("Finding failures") as done:
            study.screen(records, done)
        try:
            with progress("Repairing", len(study.failures)) as done:
                study.repair(repairer, done)
        finally:
            report = write_report(study, Path(out))
            if as_json:
                say_json(report.to_json())
            else:
                say(report.to_markdown())
            say(f"Wrote report.md, plot.svg and results.jsonl in {Path(out)}.", err=True)
