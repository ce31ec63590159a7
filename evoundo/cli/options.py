"""Options and arguments that several commands share."""

from __future__ import annotations

import os
import re
from functools import partial
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from datetime import datetime
    from pathlib import Path

    from evoundo.guard.full import FullGuard

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON on stdout.")
message = click.option("-m", "--message", default="", metavar="TEXT", help="What the change is for.")
# Everything from the first word of the command on belongs to the command, with or without `--`.
TAKES_COMMAND = {"allow_interspersed_args": False}


def _complete_id(ctx: click.Context, param: click.Parameter, prefix: str) -> list[str]:
    from evoundo.model.errors import EvoUndoError

    try:
        ctx.find_root().obj = ctx.find_root().params.get("folder")
        with ctx.scope(cleanup=False):
            return open_guard().ids(prefix)
    except (EvoUndoError, OSError):
        return []


entry_id = click.argument("id", shell_complete=_complete_id)
entry_ids = click.argument("ids", metavar="[ID]...", nargs=-1, shell_complete=_complete_id)
optional_entry_id = click.argument("id", required=False, shell_complete=_complete_id)


def _only_one(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> str | None:
    if len(set(given)) > 1:
        raise click.BadParameter("It can be given only once. To select several entries, give their ids.")
    return next(iter(given), None)


def as_addresses(ctx: click.Context, param: click.Parameter | None, given: tuple[str, ...]) -> tuple[str, ...]:
    """A path as the shell completes it will do too: a full one, or one that leads somewhere only from this folder."""

    def address(text: str) -> str:
        path = re.sub(r"(?s)#.*|:[0-9]+$", "", text)
        is_from_here = not given_folder() and os.path.lexists(path) and not os.path.lexists(root / path)
        folder, name = os.path.split(os.path.abspath(path)) if is_from_here or os.path.isabs(path) else ("/", "")
        inside = os.path.relpath(os.path.join(os.path.realpath(folder), name), root)
        return text if not name or inside.split("/")[0] == ".." else inside + text[len(path) :]

    root = find_root()
    return tuple(map(address, given))


# Of an option that is given twice, click would drop the first.
single_option = partial(click.option, multiple=True, callback=_only_one)
address_option = partial(click.option, multiple=True, metavar="ADDRESS", callback=as_addresses)


class NumberRange(click.FloatRange):
    """click's own lets `nan` through, since it is beyond neither end."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if number != number:
            self.fail("nan is not a number.", param, ctx)
        return number


def examples(*lines: str) -> str:
    """The end of a command's help."""
    return f"\b\nExample{'s' * (len(lines) > 1)}:\n" + "\n".join(f"  {line}" for line in lines)


def given_folder() -> str | None:
    """The value of -C."""
    folder: str | None = click.get_current_context().find_root().obj
    return folder


def find_root() -> Path:
    """The folder given with -C, else the nearest guarded or wiped one at or above this one, else this one."""
    from pathlib import Path

    from evoundo.guard.wiped import is_wiped

    if folder := given_folder():
        return Path(folder).resolve()
    try:
        here = Path.cwd()
    except FileNotFoundError:  # the shell still knows where it was
        here = Path(os.path.realpath(last)) if os.path.isabs(last := os.environ.get("PWD", "")) else Path("/")
    guarded = (one for one in (here, *here.parents) if os.path.isdir(one / ".evoundo") or is_wiped(str(one)))
    return next(guarded, None) or Path.cwd()


def read_time(text: str | None, *, err: bool, day_starts: bool = True) -> datetime | None:
    """Prints how it was read."""
    if text is None:
        return None
    from evoundo.cli.terminal import say
    from evoundo.model.times import how_read, past_time

    say(how_read(text, moment := past_time(text, day_starts=day_starts)), err=err)
    return moment


def command_name() -> str:
    """What another process is told while it waits for this one."""
    return f"evoundo {click.get_current_context().info_name}"


def open_guard() -> FullGuard:
    from evoundo.guard.full import FullGuard

    ctx = click.get_current_context()
    dry_run = bool(ctx.params.get("dry_run") or ctx.params.get("replay"))
    guard = FullGuard(find_root(), command_name(), reviving=ctx.info_name == "restore", dry_run=dry_run)
    if ctx.info_name in ("propose", "undo", "restore"):
        from evoundo.integrations.calls import running_this
        from evoundo.model.author import Author

        if call := running_this(str(guard.root)):
            guard.author = Author(call.actor, call.session)
    return guard


def folder_inside(root: Path) -> str:
    """Where in the harness a command or a path is meant: at the top with -C, else in the current folder."""
    return "." if given_folder() else os.path.relpath(os.getcwd(), root)


def shell_text(words: tuple[str, ...], start: str | None = None) -> str:
    """One word is shell text, unless it names a file. From a folder inside the harness, the command runs there.

    `start` is another folder, in which the caller will start it.
    """
    import shlex

    if not words[0].strip():
        raise click.UsageError("The command is empty. If a shell variable was to hold it, check that it is set.")
    root = find_root()
    inside = "." if start else folder_inside(root)
    is_text = len(words) == 1 and not os.path.isfile(os.path.join(start or root / inside, words[0]))
    text = words[0] if is_text else shlex.join(words)
    return text if inside == "." else f"cd {shlex.quote(f'./{inside}')} || exit\n{text}"
