from __future__ import annotations

from typing import TYPE_CHECKING

import click

from evoundo.cli.options import (
    as_json,
    examples,
    open_guard,
    optional_entry_id,
    read_time,
    single_option,
)

if TYPE_CHECKING:
    from evoundo.guard.results import Restored


@click.command(
    "restore", epilog=examples("evoundo restore", "evoundo restore k3f9 --dry-run", "evoundo restore --at yesterday")
)
@optional_entry_id
@single_option("--at", "when", metavar="WHEN", help="A time in place of ID: 2030-01-31T09:30, 2h, yesterday, tuesday.")
@click.option("--dry-run", is_flag=True, help="Show the diff, and change nothing.")
@click.option(
    "-y", "--yes", is_flag=True, help="Do not ask before giving up later work. Without a terminal it never does."
)
@as_json
def command(id: str | None, when: str | None, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Bring back what a disaster removed, or put the harness as it once was.

    Alone, it brings back the files, databases and policy that `rm -rf`, `git clean` or the like removed, and keeps what
    was written since. With ID or --at it puts the whole harness as it stood just after that entry or at that time, and
    gives up all later work. Either way it is one entry, which can be undone.
    """
    from evoundo.cli.erasing import is_confirmed
    from evoundo.cli.journal_views import print_intention, print_restored_changes
    from evoundo.cli.terminal import coloured, say, say_json, say_notes

    if id is not None and when is not None:
        raise click.UsageError("Give an ID or --at, not both.")

    told: set[str] = set()

    def consent(planned: Restored) -> bool:
        told.update(planned.undoes)
        print_intention(planned, err=as_json)
        print_restored_changes(planned, err=as_json)
        return is_confirmed("Go on?", yes=yes)

    moment = read_time(when, err=as_json, day_starts=False) or id
    guard = open_guard()
    done = (
        guard.bring_back(dry_run=dry_run)
        if moment is None
        else guard.restore_with_consent(moment, None if dry_run else consent)
    )
    if as_json:
        say_json(done.to_json())
    elif done.outcome == "nothing":
        say(done.message)
        say_notes(done.warnings)
    else:
        if done.id:
            say(coloured("restored"), done.message.removeprefix("restore"), ", as entry ", (done.id, "bold"))
        elif dry_run:
            print_intention(done, err=False)
        if told and (more := [id for id in done.undoes if id not in told]):
            say(f"It also gave up what came meanwhile: {', '.join(more)}.")
        if moment is None or dry_run:
            print_restored_changes(done, err=False)
        say(f"To take that back: evoundo undo {done.id}" if done.id else "No file of the harness was changed.")
    raise SystemExit(done.outcome == "would-restore" and not dry_run)
