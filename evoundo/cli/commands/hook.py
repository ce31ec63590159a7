import sys

import click

from evoundo.cli.options import examples, given_folder, open_guard
from evoundo.cli.streams import stdout_error


@click.command(
    "hook", epilog=examples("evoundo -C ~/.claude hook claude-code --install", "evoundo hook codex --install")
)
@click.argument("agent", type=click.Choice(["claude-code", "codex"]))
@click.option("--install/--uninstall", default=None, help="Add the hook to the agent's settings, or remove it.")
def command(agent: str, install: bool | None) -> None:
    """Judge each tool call of Claude Code or Codex.

    Without an option it answers one event, read from stdin. Any error gives exit status 2, which blocks the call.
    Without -C it guards the folder that holds the call's file, or else the session's working folder.
    """
    if install is not None:
        _set_up(agent, install)
    elif sys.stdin.isatty():
        raise click.UsageError("The agent runs this command, with an event on stdin. To set that up, add --install.")
    else:
        _answer(agent)


def _set_up(name: str, install: bool) -> None:
    from evoundo.cli.terminal import say
    from evoundo.integrations.hook.agents import AGENTS
    from evoundo.integrations.hook.install import set_hook

    done = set_hook(agent := AGENTS[name], open_guard().opened(), installed=install)
    if done.changed:
        say(f"{'Added the hook to' if install else 'Removed the hook from'} {done.file}. Restart {agent.title}.")
    else:
        say(f"The hook is {'already' if install else 'not'} in {done.file}.")
    for note in done.notes if install else ():
        say(note)


def _answer(name: str) -> None:
    try:
        import json

        from evoundo.integrations.hook.agents import AGENTS
        from evoundo.integrations.hook.answer import answer

        if reply := answer(AGENTS[name], given_folder(), sys.stdin.buffer.read()):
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
