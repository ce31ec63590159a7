"""What `gc` and `forget` print, and how they ask."""

from __future__ import annotations

import sys
from collections.abc import Callable

import click

from evoundo.cli.terminal import say, say_json, warn
from evoundo.guard.results import HARNESS, RUN_FILE, Consent, Erasure
from evoundo.model.text import plural

_SHOWN = 10
_NO_ENTRY = "Erased only what no entry needs."


def run_erasure(erase: Callable[[Consent], Erasure], *, dry_run: bool, yes: bool, as_json: bool) -> None:
    def consent(erasure: Erasure) -> bool:
        _list(erasure, err=as_json)
        is_harmless = not (erasure.entries or erasure.files or erasure.mirrors)
        return not dry_run and is_confirmed("Erase for good?", yes=yes or is_harmless)

    erasure = erase(consent)
    if as_json:
        say_json(erasure.to_json())
    elif erasure.erased:
        lost = f"Erased the content of {plural(len(erasure.entries), 'entry')}." if erasure.entries else _NO_ENTRY
        say(f"{lost} Freed {erasure.freed / 1e6:,.1f} MB.")
    else:
        say("Nothing was erased.")
    warn(erasure.warnings, err=True)
    if not (erasure.erased or dry_run):
        raise SystemExit(1)


def is_confirmed(question: str, *, yes: bool) -> bool:
    """Without a terminal nobody is asked."""
    return yes or not (sys.stdin.isatty() and sys.stderr.isatty()) or click.confirm(question, err=True)


def _list(erasure: Erasure, *, err: bool) -> None:
    headings = {True: "These can no longer be undone:", False: "These can no longer be approved:"}
    for accepted, heading in headings.items():
        if entries := [entry for entry in erasure.entries if (entry.decision == "accepted") == accepted]:
            say(heading, err=err)
            for entry in entries:
                say(f"  {entry.time[:10]}  {entry.kind:8}  {entry.title}", err=err)
    for name in erasure.files:
        after = (
            "`evoundo evolve` then starts a new run" if name.endswith(RUN_FILE) else "`evoundo audit` makes it again"
        )
        say(f"{name} may quote this content, and is deleted too. {after}.", err=err)
    for folder in erasure.mirrors:
        say(f"{folder} is a mirror that the policy no longer names, and is deleted too.", err=err)
    for each in erasure.stays[:_SHOWN]:
        if each.needed_by == HARNESS:
            stays = f"What {each.path} holds now stays. If that must go too, edit or delete the file, then"
        else:
            stays = f"A copy stays: {each.needed_by} has it at {each.path}. To erase that too,"
        say(f"{stays} run `evoundo forget` on that path.", err=err)
    if len(erasure.stays) > _SHOWN:
        say(f"{plural(len(erasure.stays) - _SHOWN, 'more copy')} stay; --json lists them all.", err=err)
