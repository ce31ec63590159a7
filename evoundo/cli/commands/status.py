from __future__ import annotations

from typing import TYPE_CHECKING

import click

from evoundo.cli.options import as_json, examples, open_guard

if TYPE_CHECKING:
    from evoundo.guard.results import Status
    from evoundo.model.state_folder import MirrorState


@click.command("status", epilog=examples("evoundo status"))
@click.option("--recheck", is_flag=True, help="Run the checks afresh, with their allowances and all of their time.")
@as_json
def command(recheck: bool, as_json: bool) -> None:
    """Say whether a watcher is alive, what waits, and which checks fail.

    Also says what is tracked, what was taken back lately, and whether the owner could be told.
    """
    from evoundo.cli.terminal import say, say_json, warn
    from evoundo.cli.views import print_entry
    from evoundo.model.text import listed, plural

    found = open_guard().status(recheck=recheck)
    if as_json:
        say_json(found.to_json())
        return
    say(f"Guarding {found.root}: {describe_size(found)}.")
    print_attachments(found)
    print_mirror(found.mirror)
    _print_watcher(found)
    if found.unread:
        say((f"Not guarded, because they cannot be read: {', '.join(found.unread[:10])}", "yellow"))
    warn(found.warnings)
    for one in found.notify:
        unsent = f" Not sent yet: {plural(one.unsent, 'notice')}." * bool(one.unsent)
        if one.error:
            say((f"[notify] {one.target} failed at {_clock(one.time or '')}. {one.error}{unsent}", "red"))
        elif unsent:
            say(f"[notify] {one.target} has {plural(one.unsent, 'notice')} to send.")
    _print_checks(found)
    if found.waiting:
        say((f"{plural(len(found.waiting), 'change')} held for `evoundo review`: {listed(found.waiting)}", "yellow"))
    for entry in found.held:
        print_entry(entry)
    if found.taken_back:
        say(("Taken back lately:", "yellow"))
    for entry in found.taken_back:
        print_entry(entry)
    say(f"The journal has {plural(found.entries, 'entry')}{'. The latest:' if found.entries else '.'}")
    for entry in found.latest:
        print_entry(entry)


def _print_watcher(found: Status) -> None:
    from evoundo.cli.terminal import say

    if watcher := found.watcher:
        doing = {
            "enforce": "and enforces the policy",
            "undo-broken": "and takes back only what breaks a file's syntax or a check",
            "watch": "and takes nothing back",
        }
        say(f"A watcher is alive{f' (pid {watcher.pid})' if watcher.pid else ''}, {doing[watcher.mode]}.")
    if found.enforcer_down:
        say(("NOT ENFORCED: the watcher that enforced the policy is not running. A bad change now stands.", "bold red"))
        say("Start `evoundo watch --enforce` or its service. To stop for good, run `evoundo watch --stop-enforcing`.")
    elif not watcher:
        say("No watcher is running.")


def _print_checks(found: Status) -> None:
    from evoundo.cli.terminal import say
    from evoundo.model.text import plural

    if passing := sum(check.result == "passes" for check in found.checks):
        say(f"{plural(passing, 'check')} passed at {_clock(found.checks[0].time)}.")
    for check in found.checks:
        if check.result == "fails":
            say((f"The check {check.name!r} fails: ", "red"), check.detail)
        elif check.result == "unknown":
            say((f"The check {check.name!r} has no result: ", "yellow"), check.detail)


def _clock(time: str) -> str:
    return f"{time[:16].replace('T', ' ')} UTC"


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
