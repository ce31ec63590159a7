"""Writes to the terminal. Users' text stays text: no markup is read in it, and control characters are escaped."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from evoundo.model.errors import EvoUndoError, InputError, machine_error
from evoundo.model.secrets import Secrets

Part = str | tuple[str, str]  # text, or text with a rich style

COLOURS = {
    **dict.fromkeys(("accepted", "recoverable", "passed", "created", "undone", "clean"), "green"),
    **dict.fromkeys(("rejected", "irreversible", "failed", "deleted", "conflict"), "red"),
    **dict.fromkeys(("held", "unknown", "modified", "moved"), "yellow"),
}
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def coloured(word: str, width: int = 0) -> Part:
    return word.ljust(width), COLOURS.get(word, "")


def say(*parts: Part, err: bool = False, end: str = "\n", whole: bool = False) -> None:
    """Prints one line. A terminal gets colour and wrapping at words; a pipe gets the plain line, and skips rich.

    A line that is to be copied into a shell stays `whole`.
    """
    stream = sys.stderr if err else sys.stdout
    styled = [(printable(part), "") if isinstance(part, str) else (printable(part[0]), part[1]) for part in parts]
    if stream.isatty():
        from rich.console import Console
        from rich.text import Text

        console = Console(stderr=err)
        line = Text.assemble(*styled)
        console.print(line, soft_wrap=whole or line.cell_len <= console.width)
    else:
        stream.write("".join(text for text, _ in styled) + end)
        stream.flush()


def room_after(*parts: Part) -> int | None:
    """How many columns of the terminal such a line leaves free. None if stdout is no terminal."""
    if not sys.stdout.isatty():
        return None
    from shutil import get_terminal_size

    from rich.cells import cell_len

    return get_terminal_size().columns - sum(cell_len(printable(p if isinstance(p, str) else p[0])) for p in parts)


def cut(text: str, columns: int | None) -> str:
    """A few columns are always kept, so that a very narrow terminal wraps what it cannot hold."""
    from rich.text import Text

    (line := Text(printable(text))).truncate(max(columns or 0, 16), overflow="ellipsis")
    return line.plain


def warn(warnings: Iterable[str], *, err: bool = False) -> None:
    for warning in warnings:
        say(("Warning: ", "yellow"), warning, err=err)


def say_notes(notes: Iterable[str], *, err: bool = False, indent: str = "") -> None:
    for note in notes:
        say(indent, ("Note: ", "yellow"), note, err=err)


def say_json(data: object) -> None:
    sys.stdout.write(json.dumps(data) + "\n")
    sys.stdout.flush()


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A bar on stderr, if that is a terminal. Call what it yields with the number done so far."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)


def report_error(error: Exception) -> int:
    """Prints the cause and the way on, and returns the exit status."""
    if isinstance(error, FileNotFoundError) and _working_folder_is_gone():
        error = InputError("The current folder has been deleted.", "`cd` to one that exists, and try again.")
    elif isinstance(error, OSError):
        error = machine_error(error)
    elif not isinstance(error, EvoUndoError):
        hint = "This is a bug in EvoUndo. Run the command again with EVOUNDO_DEBUG=1 for a traceback to report."
        error = EvoUndoError(f"Unexpected {type(error).__name__}: {error}", hint)
    secrets = Secrets()
    say((secrets.mask(error.message), "bold red"), err=True)
    if error.hint:
        say(secrets.mask(error.hint), err=True)
    return error.exit_status


def _working_folder_is_gone() -> bool:
    try:
        os.getcwd()
    except FileNotFoundError:
        return True
    return False
