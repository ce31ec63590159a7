from __future__ import annotations

from typing import TYPE_CHECKING

import click

from evoundo.cli.options import NumberRange, as_json, examples, open_guard

if TYPE_CHECKING:
    from evoundo.guard.results import WatchedEntry


@click.command("watch", epilog=examples("evoundo -C ~/.openclaw watch --undo-broken"))
@click.option("--undo-broken", is_flag=True, help="Take back a change that breaks a file's syntax or a check.")
@click.option(
    "--settle",
    type=NumberRange(0, 60),
    default=1.0,
    metavar="SECONDS",
    show_default=True,
    help="How long the files must be quiet before a change counts as finished.",
)
@as_json
def command(undo_broken: bool, settle: float, as_json: bool) -> None:
    """Journal and verify each change of an agent that never stops.

    Prints one line when it is ready, and one for each entry. Ctrl-C or SIGTERM ends it.
    """
    import signal
    from threading import Event

    from evoundo.cli.terminal import report_error, say, say_json

    guard, stop = open_guard(), Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    for event in guard.watch(stop, undo_broken=undo_broken, settle=settle):
        if isinstance(event, Exception):
            report_error(event)
        elif event is None and as_json:
            say_json({"watching": str(guard.root)})
        elif event is None:
            say(f"Watching {guard.root}")
        elif as_json:
            say_json(event.to_json())
        else:
            _print(event)


def _print(watched: WatchedEntry) -> None:
    from evoundo.cli.views import one_line, print_entry

    note = f"  {one_line(watched.notice, 600)}" if watched.notice else ""
    if verdict := watched.verdict:
        note = f"  {verdict.recoverability}" + "".join(
            f"; {one_line(str(found), 200)}" for found in verdict.findings[:3]
        )
    print_entry(watched.entry, note)
