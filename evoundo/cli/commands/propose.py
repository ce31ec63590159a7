from __future__ import annotations

from typing import TYPE_CHECKING, Any, BinaryIO

import click

from evoundo.cli.model_options import model_options, required
from evoundo.cli.options import TAKES_COMMAND, as_json, examples, message, open_guard, shell_text

if TYPE_CHECKING:
    from evoundo.evolution.client import Endpoint

_REPAIR_SETTINGS = ("feedback", "language", "rounds", "feedback_tokens")


@click.command(
    "propose",
    context_settings=TAKES_COMMAND,
    epilog=examples(
        "evoundo propose -m 'raise retries' -- sed -i 's/retries: 3/retries: 5/' config.yaml",
        "git diff | evoundo propose --patch -",
        "evoundo propose --dry-run --file proposal.json",
        "evoundo propose --repair --model-url http://127.0.0.1:8080/v1 --model NAME -- ./migrate.sh",
    ),
)
@message
@click.option("--actor", metavar="NAME", help="Who makes the change, such as an agent's name.")
@click.option("--session", metavar="NAME", help="The run or conversation that the change belongs to.")
@click.option("--patch", type=click.File("rb"), metavar="FILE", help="A unified diff; - reads stdin.")
@click.option("--file", type=click.File("rb"), metavar="FILE", help="A proposal in JSON; - reads stdin.")
@click.option("--undo", metavar="COMMAND", help="Your own way back, as shell text. It faces the same laws.")
@click.option("--capture", metavar="COMMAND", help="Runs first, and saves what --undo needs in $EVOUNDO_WITNESS.")
@click.option("--touches", multiple=True, metavar="ADDRESS", help="An address or glob that the change may touch.")
@click.option("--dry-run", is_flag=True, help="Give the verdict, but commit and journal nothing.")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Draw the same states as the verdict with this seed.")
@click.option("--replay", metavar="TOKEN", help="Try only the state that a finding names. Implies --dry-run.")
@click.option(
    "--deep",
    is_flag=True,
    help="Also try drifts of several edits at once, composed by Hypothesis. "
    "A command or a supplied undo always gets some.",
)
@click.option("--repair", is_flag=True, help="If it is rejected, ask a model for a plan, an undo or `touches`.")
@click.option("--feedback", type=click.Choice(["exact", "coarse", "none"]), help="What it is told.  [default: exact]")
@click.option("--language", type=click.Choice(["L0", "L1", "shell"]), help="What it may write.  [default: shell]")
@click.option("--rounds", type=click.IntRange(1), metavar="N", help="How many answers it may give.  [default: 4]")
@click.option("--feedback-tokens", type=click.IntRange(1), metavar="N", help="For one message.  [default: 1500]")
@model_options
@as_json
@click.argument("words", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED)
def command(
    actor: str | None,
    dry_run: bool,
    seed: int | None,
    replay: str | None,
    deep: bool,
    repair: bool,
    endpoint: Endpoint | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Verify one change in the sandbox, and commit it if its undo works.

    The change is a command, a patch or a proposal file. Exit status 1 means that it was rejected or held.
    """
    from evoundo.cli.terminal import say, say_json
    from evoundo.cli.views import print_next_step, print_verdict
    from evoundo.model.author import Author
    from evoundo.model.proposal import Proposal

    def echo(text: str) -> None:
        say(text.removesuffix("\n").replace("\r\n", "\n"), err=True)

    settings = {name: value for name in _REPAIR_SETTINGS if (value := given.pop(name))}
    if (settings and not repair) or (repair and replay):
        raise click.UsageError("--repair goes with --feedback, --language, --rounds and the like, but not --replay.")
    fields, repaired = _fields(**given), None
    proposal = Proposal.from_json(fields)  # first, so that a file cannot name another keyword of `propose`
    guard = open_guard()
    guard.author = Author(actor or guard.author.actor, guard.author.session)
    if repair:
        from evoundo.cli.repair_views import print_repair, print_round
        from evoundo.evolution.repair.prompt import Settings
        from evoundo.evolution.repair.propose import propose_with_repair

        verdict, repaired = propose_with_repair(
            guard.opened(),
            proposal,
            required(endpoint, "--repair"),
            Settings(**settings),
            dry_run=dry_run,
            seed=seed,
            echo=echo,
            deep=deep,
            on_round=print_round,
        )
    else:
        verdict = guard.propose(**fields, dry_run=dry_run, seed=seed, replay=replay, echo=echo, deep=deep)
    if as_json:
        say_json(verdict.to_json() | ({"repair": repaired.to_json()} if repaired else {}))
    else:
        print_verdict(verdict)
        if repaired:
            print_repair(repaired)
        if dry_run or replay:
            say("This was a dry run. Nothing was changed.")
        else:
            print_next_step(verdict)
    if repaired and repaired.error:
        raise repaired.error
    raise SystemExit(verdict.decision != "accepted")


def _fields(words: tuple[str, ...], patch: BinaryIO | None, file: BinaryIO | None, **flags: Any) -> dict[str, Any]:
    from evoundo.model.proposal import read_patch, read_proposal

    if bool(words) + bool(patch) + bool(file) != 1:
        raise click.UsageError("Give one change: a command after --, or --patch FILE, or --file PROPOSAL.json.")
    data = read_proposal(file) if file else {"patch": read_patch(patch)} if patch else {"run": shell_text(words)}
    return data | {name: value for name, value in flags.items() if value}
