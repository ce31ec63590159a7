from typing import Any

import click

from evoundo.cli.options import as_addresses, as_json, examples, open_guard, read_time, single_option


@click.command(
    "log", epilog=examples("evoundo log -n 20", "evoundo log skills/", "evoundo log --since tuesday --conflicts")
)
@click.argument("places", metavar="[ADDRESS]...", nargs=-1, callback=as_addresses)
@single_option("--session", metavar="NAME", help="Only the entries of this session.")
@single_option("--since", metavar="WHEN", help="Only those since 2030-01-31T09:30, 2h, yesterday or tuesday.")
@single_option("--until", metavar="WHEN", help="Only those up to this time.")
@single_option("--actor", metavar="NAME", help="Only those that this agent or person made.")
@click.option("-n", "count", type=click.IntRange(1), metavar="N", help="Only the last N entries.")
@click.option("--conflicts", is_flag=True, help="Mark the entries whose undo would conflict now.")
@click.option("--flat", is_flag=True, help="Keep the order of the journal, and name the session on each line.")
@as_json
def command(places: tuple[str, ...], conflicts: bool, flat: bool, as_json: bool, **wanted: Any) -> None:
    """List the journal by session, oldest first.

    With addresses or globs, only the entries that touched them, also under a file's other names. Times are local, and
    UTC in JSON.
    """
    from dataclasses import replace

    from evoundo.cli.journal_views import print_log
    from evoundo.cli.terminal import say, say_json
    from evoundo.guard.results import LogLine

    guard = open_guard()
    wanted |= {name: read_time(wanted[name], err=as_json) for name in ("since", "until")}
    lines = guard.log_lines(places, **wanted)
    undoability = guard.undoability() if conflicts else None
    not_checked: set[str] = set()

    def marked(line: LogLine) -> LogLine:
        undo = undoability(line.entry.id) if undoability else None
        not_checked.update(undo.not_checked if undo else ())
        return replace(line, undo=undo)

    if as_json:
        for line in lines:
            say_json(marked(line).to_json())
    elif lines:
        print_log(lines, marked, flat=flat)
        if not_checked:
            say("The policy's probes were not run, and may stop an undo that has no mark.", err=True)
    elif not guard.ids():
        say("The journal is empty.", err=True)
    else:
        say("No entry matches." + " An address starts at the top of the harness." * bool(places), err=True)
