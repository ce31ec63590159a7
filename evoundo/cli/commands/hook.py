import sys

import click

from evoundo.cli.options import examples, given_folder, open_guard
from evoundo.cli.streams import stdout_error


@click.command("hook", epilog=examples("evoundo -C ~/.claude hook claude-code --install"))
@click.argument("agent", type=click.Choice(["claude-code"]))
@click.option("--install/--uninstall", default=None, help="Add the hook to the agent's settings, or remove it.")
def command(agent: str, install: bool | None) -> None:
    """Judge each tool call of Claude Code.

    Without an option it answers one event, read from stdin. Any error gives exit status 2, which blocks the call.
    Without -C it guards the folder that holds the call's file, or else the session's working folder.
    """
    if install is not None:
        _set_up(install)
    elif sys.stdin.isatty():
        raise click.UsageError("Claude Code runs this command, with an event on stdin. To set that up, add --install.")
    else:
        _answer()


def _set_up(install: bool) -> None:
    from evoundo.cli.terminal import say
    from evoundo.integrations.claude_code.settings import set_hook

    file, changed = set_hook(open_guard().opened(), installed=install)
    if changed:
        say(f"{'Added the hook to' if install else 'Removed the hook from'} {file}. Restart Claude Code.")
    else:
        say(f"The hook is {'already' if install else 'not'} in {file}.")


def _answer() -> None:
    try:
        import json

        from evoundo.integrations.claude_code.hook import answer

        if reply := answer(given_folder(), sys.stdin.buffer.read()):
            click.echo(json.dumps(reply))
            if lost := stdout_error():  # silence would let the call through
                raise lost
    except (Exception, KeyboardInterrupt) as error:
        try:
            from evoundo.cli.terminal import report_error, say

            say("EvoUndo could not check this call. Stop, and tell the user:", err=True)
            report_error(error if isinstance(error, Exception) else InterruptedError("Interrupted"))
        finally:
            raise SystemExit(2)
