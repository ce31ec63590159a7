import click

from evoundo.cli.options import examples, find_root


@click.command("mcp", epilog=examples("evoundo -C ~/agent mcp"))
def command() -> None:
    """Serve propose, undo, log and show to an agent over MCP.

    The server speaks on stdin and stdout. Its client cannot approve or force a change, or undo what the policy guards.
    """
    from evoundo.integrations.mcp import server_for

    server_for(find_root()).run()
