from __future__ import annotations

import os
import sys
from typing import IO, TYPE_CHECKING, Any

import click

from evoundo.cli.model_options import model_options
from evoundo.cli.options import (
    address_option,
    as_addresses,
    as_json,
    entry_ids,
    examples,
    open_guard,
    read_time,
    single_option,
)

if TYPE_CHECKING:
    from evoundo.evolution.client import Endpoint
    from evoundo.model.errors import Conflict


def _own_files(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, IO[bytes]]:
    files = {}
    for one in given:
        # Either name may hold an equals sign.
        ways = [(one[:n], os.path.expanduser(one[n + 1 :])) for n in range(1, len(one) - 1) if one[n] == "="]
        if not ways:
            raise click.BadParameter(f"{one!r} is not PATH=FILE, as in config.yaml=/tmp/merged.yaml.")
        path, file = next((way for way in ways if os.path.exists(way[1])), ways[0])
        (path,) = as_addresses(ctx, param, (path,))
        if path in files:
            raise click.BadParameter(f"Two files were given for {path}.")
        files[path] = click.File("rb").convert(file, param, ctx)
    return files


@click.command(
    "undo",
    epilog=examples(
        "evoundo undo k3f9 --dry-run",
        "evoundo undo k3f9 --only 'config.yaml#/retries'",
        "evoundo undo --since tuesday",
        "evoundo undo k3f9 --keep 'config.yaml#/retries' --edit",
    ),
)
@entry_ids
@single_option("--session", metavar="NAME", help="In place of ids: all that this session changed.")
@single_option("--since", metavar="WHEN", help="In place of ids: all since 2030-01-31T09:30, 2h, yesterday or tuesday.")
@address_option("--only", help="Only the part at this address, glob or FILE:LINE. Repeatable.")
@click.option("--dry-run", is_flag=True, help="Show the diff, and change nothing.")
@address_option("--keep", help="Leave the later work at this conflict. Repeatable.")
@address_option("--restore", help="Put the old state back at this one. Repeatable.")
@click.option("--use", multiple=True, metavar="PATH=FILE", callback=_own_files, help="Make PATH hold your FILE.")
@click.option("--edit", is_flag=True, help="Merge the places in conflict in your editor, or in git's merge tool.")
@click.option("--cascade", is_flag=True, help="On a conflict, also undo the later entries in the way.")
@click.option("--keep-later", is_flag=True, help="On a conflict, undo only the parts that do not conflict.")
@click.option("--force", is_flag=True, help="On a conflict, put the old value back over the later one.")
@click.option("--carry", is_flag=True, help="Take along the later data that the agent could no longer read.")
@click.option("--leave-data", is_flag=True, help="Go ahead, and leave such data where it is.")
@click.option(
    "--convert",
    type=click.File("rb"),
    metavar="FILE",
    help="Carry, and run this script in the sandbox on the data that cannot be carried mechanically.",
)
@model_options
@as_json
def command(ids: tuple[str, ...], edit: bool, as_json: bool, endpoint: Endpoint | None, **asked: Any) -> None:
    """Take back entries, a session or all since a time, and keep all else.

    All of it goes as one entry, or nothing does. An undo can itself be undone.
    If later work is in the way, a terminal is asked about each place. Otherwise the exit status is 1.
    A model can propose a merge, and with --carry a conversion for data that cannot be carried mechanically.
    """
    from evoundo.cli.conflict_questions import Dialogue, Quit, is_askable
    from evoundo.cli.conflict_views import print_undone
    from evoundo.cli.editing import made_from
    from evoundo.cli.terminal import say, say_json
    from evoundo.model.errors import Conflict
    from evoundo.model.text import decode
    from evoundo.model.verdict import Undone

    if edit and asked["cascade"]:
        raise click.UsageError("--edit and --cascade are two different ways on. Choose one of them.")
    script, own, dry_run = asked["convert"], asked["use"], asked["dry_run"]
    asked["since"], asked["only"] = read_time(asked["since"], err=as_json), asked["only"] or None
    asked["convert"] = script and decode(script.read(), script.name).replace("\r\n", "\n")
    asked["use"] = {path: file.read() for path, file in own.items()}
    origins = {path: origin for path, file in own.items() if (origin := made_from(file)) is not None}
    guard, offer = open_guard(), dict[str, object]()
    dialogue = Dialogue(lambda: guard.questions(ids, origins, **asked), endpoint)
    can_ask = not (as_json or dry_run) and sys.stdin.isatty() and sys.stdout.isatty()

    def attempt(script: str | None, dry_run: bool = dry_run) -> Undone:
        arguments: dict[str, Any] = asked | {"convert": script, "dry_run": dry_run}
        if origins:
            return guard.questions(ids, origins, **arguments).undo(dry_run=dry_run)
        return guard.undo(ids, **arguments)

    def undo() -> Undone:
        if edit:
            return dialogue.edit(can_ask=can_ask, dry_run=dry_run)
        try:
            return attempt(asked["convert"])
        except Conflict as conflict:
            if endpoint and conflict.conversion_request:
                from evoundo.cli.conversion import offer_conversion

                script, found = offer_conversion(conflict, endpoint, attempt, dry_run=dry_run, as_json=as_json)
                offer.update(found)
                if script:
                    return attempt(script)
            elif is_askable(conflict) and not (asked["cascade"] or dry_run):
                if can_ask:
                    return dialogue.ask(conflict)
                if endpoint and (merges := dialogue.offer_merges(conflict)):
                    offer["merges"] = merges
            raise

    try:
        if as_json:
            say_json(undo().to_json())
        else:
            print_undone(undo(), forced=asked["force"])
    except Quit as ending:
        say(str(ending), err=True, whole=True)
        raise SystemExit(1) from None
    except Conflict as conflict:
        _report(conflict, offer, as_json=as_json, offers_editor=not edit)
        raise SystemExit(1) from None
    finally:
        for note in dialogue.keep_work():
            say(note, err=True, whole=True)


def _report(conflict: Conflict, offer: dict[str, Any], *, as_json: bool, offers_editor: bool) -> None:
    from dataclasses import replace

    from evoundo.cli.conflict_views import doubts_in, print_conflict
    from evoundo.cli.terminal import say_json
    from evoundo.model.verdict import Undone

    if as_json:
        refused = Undone(None, "conflict", conflicts=conflict.conflicts, outside=conflict.outside)
        say_json(replace(refused, stranded=conflict.stranded, warnings=doubts_in(conflict)).to_json() | offer)
    else:
        is_editable = offers_editor and conflict.answerable
        edit = "=FILE to give a file of your own", "=FILE to give a file of your own, or --edit to open your editor"
        print_conflict(conflict, hint=conflict.hint.replace(*edit) if is_editable else "")
