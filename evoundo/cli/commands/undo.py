from __future__ import annotations

from typing import TYPE_CHECKING, BinaryIO

import click

from evoundo.cli.model_options import model_options
from evoundo.cli.options import as_json, entry_ids, examples, open_guard

if TYPE_CHECKING:
    from evoundo.evolution.client import Endpoint


@click.command(
    "undo",
    epilog=examples(
        "evoundo undo k3f9 --dry-run",
        "evoundo undo k3f9 --only 'config.yaml#/retries'",
        "evoundo undo --since tuesday",
    ),
)
@entry_ids
@click.option("--session", metavar="NAME", help="In place of ids: all that this session changed.")
@click.option("--since", metavar="WHEN", help="In place of ids: all since 2030-01-31T09:30, 2h, yesterday or tuesday.")
@click.option("--only", multiple=True, metavar="ADDRESS", help="Only the part at this address or glob. Repeatable.")
@click.option("--dry-run", is_flag=True, help="Show the diff, and change nothing.")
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
def command(
    ids: tuple[str, ...],
    session: str | None,
    since: str | None,
    only: tuple[str, ...],
    as_json: bool,
    convert: BinaryIO | None,
    endpoint: Endpoint | None,
    **how: bool,
) -> None:
    """Take back entries, a session or all since a time, and keep all else.

    All of it goes as one entry, or nothing does. If later work is in the way, the exit status is 1.
    An undo can itself be undone.
    With a model, --carry has it propose a conversion for data that cannot be carried mechanically.
    """
    from dataclasses import replace
    from typing import Any

    from evoundo.cli.conflict_views import doubts_in, print_conflict, print_undone
    from evoundo.cli.terminal import say, say_json
    from evoundo.model.errors import Conflict
    from evoundo.model.text import decode
    from evoundo.model.times import how_read, past_time
    from evoundo.model.verdict import Undone

    moment = None if since is None else past_time(since)
    if since and moment:
        say(how_read(since, moment), err=as_json)
    guard, offer = open_guard(), dict[str, object]()
    script = decode(convert.read(), convert.name).replace("\r\n", "\n") if convert else None

    def undo(script: str | None, **more: bool) -> Undone:
        flags: dict[str, Any] = how | more
        return guard.undo(ids, session=session, since=moment, only=only, convert=script, **flags)

    try:
        try:
            undone = undo(script)
        except Conflict as conflict:
            if not (endpoint and conflict.conversion_request):
                raise
            from evoundo.cli.conversion import offer_conversion

            script, offer = offer_conversion(conflict, endpoint, undo, dry_run=how["dry_run"], as_json=as_json)
            if not script:
                raise
            undone = undo(script)
    except Conflict as conflict:
        if as_json:
            refused = Undone(None, "conflict", conflicts=conflict.conflicts, outside=conflict.outside)
            say_json(replace(refused, stranded=conflict.stranded, warnings=doubts_in(conflict)).to_json() | offer)
        else:
            print_conflict(conflict)
        raise SystemExit(1) from None
    if as_json:
        say_json(undone.to_json())
    else:
        print_undone(undone, forced=how["force"])
