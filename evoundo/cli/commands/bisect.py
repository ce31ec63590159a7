from __future__ import annotations

from typing import TYPE_CHECKING

import click

from evoundo.cli.options import TAKES_COMMAND, as_json, examples, open_guard, shell_text

if TYPE_CHECKING:
    from evoundo.model.entry import Entry


@click.command("bisect", context_settings=TAKES_COMMAND, epilog=examples("evoundo bisect -- python agent.py --test"))
@as_json
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(words: tuple[str, ...], as_json: bool) -> None:
    """Find the entry that made a command start failing.

    The command runs in the sandbox on past states; the live harness is not touched. If it fails in all of them, the
    exit status is 1.
    """
    from evoundo.cli.terminal import coloured, say, say_json
    from evoundo.cli.views import print_entry

    def report(entry: Entry | None, passed: bool) -> None:
        when = f"after {entry.title}" if entry else "before the first entry"
        say(coloured("passed" if passed else "failed"), f" {when}", err=True)

    culprit = open_guard().bisect(shell_text(words), report)
    if as_json:
        say_json(culprit.to_json() if culprit else {"id": None})
    elif culprit:
        say("The command started failing with:")
        print_entry(culprit)
        say(f"To take it back: evoundo undo {culprit.id}")
    else:
        say("The command fails in every state that the journal has, so no entry is to blame.")
    raise SystemExit(culprit is None)
