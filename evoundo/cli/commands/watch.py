from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from evoundo.cli.options import NumberRange, as_json, examples, find_root, open_guard

if TYPE_CHECKING:
    from pathlib import Path

    from evoundo.guard.results import WatchedEntry

_SECONDS_TO_END = 2


@click.command("watch", epilog=examples("evoundo -C ~/.openclaw watch --enforce"))
@click.option(
    "--enforce",
    is_flag=True,
    help="Take back what wrap would reject or hold, keep the policy, and bring the harness back after a disaster.",
)
@click.option("--undo-broken", is_flag=True, help="Take back a change that breaks a file's syntax or a check.")
@click.option(
    "--settle",
    type=NumberRange(0, 60),
    default=1.0,
    metavar="SECONDS",
    show_default=True,
    help="How long the files must be quiet before a change counts as finished.",
)
@click.option("--stop-enforcing", is_flag=True, help="Let go of the policy that --enforce keeps, and exit.")
@as_json
def command(enforce: bool, undo_broken: bool, settle: float, stop_enforcing: bool, as_json: bool) -> None:
    """Journal and verify each change of an agent that never stops.

    Prints one line when it is ready, and one for each entry. Ctrl-C or SIGTERM ends it. With --enforce it exits with
    status 3 when it cannot guard.
    """
    import signal
    from functools import partial
    from threading import Event

    from evoundo.cli.streams import never_wait_for_readers
    from evoundo.cli.terminal import report_error, say, say_json
    from evoundo.guard.full import FullGuard

    if stop_enforcing and (enforce or undo_broken):
        raise click.UsageError("--stop-enforcing starts no watcher. Give it by itself.")
    root, stop = find_root(), Event()
    if stop_enforcing:
        _stop_enforcing(root, as_json)
        return

    def end(*_: object) -> None:
        """Work that does not end by itself is cut short, which a commit survives."""
        stop.set()
        signal.alarm(_SECONDS_TO_END)

    signal.signal(signal.SIGALRM, lambda *_: sys.exit(0))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, end)
    if enforce:
        from evoundo.integrations.calls import hook_delay

        never_wait_for_readers()
        events = FullGuard.enforce(root, stop, settle, partial(hook_delay, str(root)))
    else:
        events = open_guard().watch(stop, undo_broken=undo_broken, settle=settle)
    for event in events:
        if isinstance(event, Exception):
            report_error(event)
        elif event is None and as_json:
            say_json({"watching": str(root)})
        elif event is None:
            say(f"Watching {root}" + ", and enforcing its policy" * enforce)
        elif as_json:
            say_json(event.to_json())
        else:
            _print(event, enforce)


def _stop_enforcing(root: Path, as_json: bool) -> None:
    from evoundo.cli.terminal import say, say_json
    from evoundo.guard.full import FullGuard

    was_enforced = FullGuard.stop_enforcing(root)
    if as_json:
        say_json({"was_enforced": was_enforced})
    else:
        say("Enforcing has ended: evoundo.toml holds as it is." if was_enforced else "Nothing was enforced here.")


def _print(watched: WatchedEntry, enforce: bool) -> None:
    from evoundo.cli.views import one_line, print_entry

    entry, verdict, notes = watched.entry, watched.verdict, []
    if verdict and enforce and verdict.decision != "accepted":
        notes = [] if entry.kind == "outside" else [one_line(str(found), 200) for found in verdict.findings[:3]]
    elif verdict:
        notes = ["; ".join([verdict.recoverability, *(one_line(str(found), 200) for found in verdict.findings[:3])])]
    notes += [one_line(watched.notice, 600)] if watched.notice else []
    print_entry(entry, "".join(f"  {note}" for note in notes))
