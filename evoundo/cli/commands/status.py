from __future__ import annotations

from typing import TYPE_CHECKING

import click

from evoundo.cli.options import as_json, examples, open_guard

if TYPE_CHECKING:
    from evoundo.guard.results import Status
    from evoundo.model.state_folder import MirrorState


@click.command("status", epilog=examples("evoundo status"))
@as_json
def command(as_json: bool) -> None:
    """Say what is tracked, what waits for review, and what happened last."""
    from evoundo.cli.terminal import say, say_json, warn
    from evoundo.cli.views import print_entry
    from evoundo.model.text import plural

    found = open_guard().status()
    if as_json:
        say_json(found.to_json())
        return
    say(f"Guarding {found.root}: {describe_size(found)}.")
    print_attachments(found)
    print_mirror(found.mirror)
    if found.unread:
        say((f"Not guarded, because they cannot be read: {', '.join(found.unread[:10])}", "yellow"))
    warn(found.warnings)
    if found.waiting:
        say((f"{plural(len(found.waiting), 'change')} held for `evoundo review`: {', '.join(found.waiting)}", "yellow"))
    say(f"The journal has {plural(found.entries, 'entry')}{'. The latest:' if found.entries else '.'}")
    for entry in found.latest:
        print_entry(entry)


def print_attachments(found: Status) -> None:
    from evoundo.cli.terminal import say
    from evoundo.model.text import listed

    for one in found.attachments:
        if one.away:
            say((f"  {one.address} is away: {one.away}. Only changes to it have to wait.", "yellow"))
        else:
            part = f", only {listed([_short(part) for part in one.only], 4)}" if one.only else ""
            say(f"  {one.address} is {one.path}{part}{'' if one.exists else ' (nothing is there now)'}")


def print_mirror(mirror: MirrorState | None) -> None:
    from evoundo.cli.terminal import say

    if mirror is None:
        return
    if mirror.problem:
        say((f"The mirror is not up to date. {mirror.problem}", "yellow"))
    else:
        say(f"The mirror is in {mirror.path}." if mirror.path else "The mirror is switched off.")
    for folder in mirror.earlier:
        say(f"  An earlier one stays in {folder} until the next `gc` or `forget`.")


def _short(part: str) -> str:
    """A key that is itself a path, as that of a project is, would fill the line. `evoundo policy` prints it."""
    return "/".join("…" if "~1" in key else key for key in part.split("/"))


def describe_size(found: Status) -> str:
    from rich.filesize import decimal

    from evoundo.model.text import plural

    databases = f" and {plural(found.databases, 'database')}" if found.databases else ""
    return f"{plural(found.files, 'file')} ({decimal(found.bytes)}){databases}"
