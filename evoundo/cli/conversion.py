"""Has a model propose a conversion of stranded data, and lets a person see it before it is applied."""

from __future__ import annotations

import shlex
import sys
import tempfile
from collections.abc import Callable

import click

from evoundo.cli.terminal import say, say_notes
from evoundo.cli.views import print_diff
from evoundo.evolution.client import Client, Endpoint
from evoundo.evolution.conversion import propose_conversion
from evoundo.model.errors import Conflict
from evoundo.model.verdict import Undone

_SENT = "the diff of the change and samples of the data, with known secrets masked"


def offer_conversion(
    conflict: Conflict, endpoint: Endpoint, undo: Callable[..., Undone], *, dry_run: bool, as_json: bool
) -> tuple[str | None, dict[str, object]]:
    """The script, if a person has said yes to it. Otherwise the conflict's hint, and the JSON, say where it is."""
    say(f"Asking {endpoint.model} for a conversion. It is sent {_SENT}.", err=True)
    with Client(endpoint) as client:
        proposed = propose_conversion(client, conflict.conversion_request, lambda script: undo(script, dry_run=True))
    if isinstance(proposed, str):
        conflict.hint += f"\n{proposed}"
        return None, {}
    script, rehearsed = proposed
    if not as_json:
        say(("The model proposes this script, which has passed in the sandbox:", "bold"))
        for line in script.rstrip("\n").split("\n"):
            say(f"  {line}")
        say(("With it, the undo would make this change:", "bold"))
        print_diff(rehearsed.diff)
        say_notes(rehearsed.warnings)
    file = None
    if not dry_run:
        is_seen = not as_json and all(stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))
        if is_seen and click.confirm("Undo, and convert the data with this script?", err=True):
            return script, {}
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", prefix="evoundo-convert-", suffix=".sh", delete=False
        ) as saved:
            saved.write(script.rstrip("\n") + "\n")
        file = saved.name
        conflict.hint = (
            f"Nothing was changed. Read the model's script, and to apply it add --convert {shlex.quote(file)}"
        )
    else:
        conflict.hint = (
            "Nothing was changed. Without --dry-run the model is asked again, and its script is offered to you."
        )
    return None, {"conversion": {"script": script, "file": file, "diff": rehearsed.diff}}
