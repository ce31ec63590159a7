"""The `evoundo` command: finds the subcommand, and turns every error into a message and an exit status."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Any

import click

from evoundo.cli.streams import open_streams, stdout_error

SECTIONS = {
    "Guard an agent": (
        "init",
        "policy",
        "propose",
        "wrap",
        "watch",
        "service",
        "review",
        "approve",
        "reject",
        "hook",
        "mcp",
    ),
    "Take a change back": ("undo", "restore", "status", "log", "show", "diff", "blame", "bisect"),
    "Audit past changes": ("audit", "report", "salvage", "suite"),
    "With a model": ("study", "evolve"),
    "Upkeep": ("demo", "doctor", "notify", "gc", "forget", "mirror", "deinit", "completion"),
}
COMMANDS = [name for names in SECTIONS.values() for name in names]
_CHANGING = (
    "init",
    "propose",
    "wrap",
    "watch",
    "approve",
    "reject",
    "hook",
    "undo",
    "restore",
    "salvage",
    "evolve",
    "gc",
    "forget",
    "deinit",
)
_NARROW = 60  # columns


class _Formatter(click.HelpFormatter):
    """click takes every terminal to be at least 50 columns wide, and may give 34 of those to an option's name."""

    def __init__(self, **settings: Any) -> None:
        from shutil import get_terminal_size

        super().__init__(**settings)
        self.width = min(self.width, max(get_terminal_size().columns, 30))

    def write_dl(self, rows: Iterable[tuple[str, str]], col_max: int = 30, col_spacing: int = 2) -> None:
        super().write_dl(list(rows), 10 if self.width < _NARROW else col_max, col_spacing)


class _Context(click.Context):
    formatter_class = _Formatter


class _Commands(click.Group):
    context_class = _Context
    invoked: str | None = None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            command: click.Command = import_module(f"evoundo.cli.commands.{cmd_name}").command
            command.context_class = _Context
            return command
        if not (ctx.resilient_parsing or cmd_name.startswith("-")):
            from evoundo.model.errors import unknown_name

            if cmd_name == "help":
                ctx.fail("Help is an option: `evoundo --help`, or `evoundo COMMAND --help`.")
            ctx.fail(str(unknown_name("command", cmd_name, COMMANDS)))
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            commands = {name: command for name in names if (command := self.get_command(ctx, name))}
            with formatter.section(title):
                formatter.write_dl([(f"{n:10}", command.get_short_help_str(100)) for n, command in commands.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            if error.option_name == "-C":
                ctx.fail(f"-C goes before the command: `evoundo -C DIR {ctx.invoked_subcommand}`.")
            raise
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)
        except Exception as error:
            if os.environ.get("EVOUNDO_DEBUG"):
                raise
            from evoundo.cli.terminal import report_error

            ctx.exit(report_error(error))


@click.group(
    "evoundo",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  evoundo init\n  evoundo propose -m 'raise retries' -- sed -i s/3/5/ config.yaml",
)
@click.option(
    "-C",
    "folder",
    metavar="DIR",
    type=click.Path(file_okay=False),
    help="The harness. By default, the nearest guarded folder at or above this one.",
)
@click.version_option(package_name="evoundo-guard", message="evoundo %(version)s")
@click.pass_context
def cli(ctx: click.Context, folder: str | None) -> None:
    """Accept an agent's change to itself only after its undo has worked, and take it back weeks later."""
    # A hook still names the place from which its project has moved.
    may_be_gone = ctx.invoked_subcommand in ("hook", "mirror")
    if folder is not None and not (may_be_gone or os.path.isdir(folder) or _has_mirror(folder)):
        raise click.BadParameter(f"Directory {click.format_filename(folder)!r} does not exist.", param_hint="'-C'")
    ctx.obj, _Commands.invoked = folder, ctx.invoked_subcommand


def _has_mirror(folder: str) -> bool:
    from pathlib import Path

    from evoundo.guard.full import FullGuard

    return FullGuard.has_mirror(Path(folder).resolve())


def main() -> None:
    # The store and the sandbox read file names as UTF-8, whatever the locale. Python decides that when it starts.
    if sys.getfilesystemencoding() != "utf-8" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # Most of a short command is imports. They make many objects and no garbage, so collect seldom, and not at the end.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    open_streams()
    try:
        cli(prog_name="evoundo")
    except SystemExit as ending:
        sys.exit(_with_lost_output(ending.code))


def _with_lost_output(status: str | int | None) -> str | int | None:
    """The status says what was done. So lost output alters it only where printing was all there was to do."""
    error = stdout_error()
    if not error or isinstance(error, BrokenPipeError):  # the reader has had what it wanted
        return status
    click.echo(f"The output could not be written: {error.strerror}.", err=True)
    return status or (0 if _Commands.invoked in _CHANGING else 3)
