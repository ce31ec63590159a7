import click

from evoundo.cli.options import as_json, examples, given_folder


@click.command("init", epilog=examples("evoundo -C ~/.hermes init"))
@as_json
def command(as_json: bool) -> None:
    """Start guarding a folder.

    Writes a commented evoundo.toml, unless one is there, and takes a first snapshot into .evoundo/.
    """
    from evoundo.cli.commands.status import describe_size
    from evoundo.cli.terminal import say, say_json
    from evoundo.guard.guard import Guard
    from evoundo.guard.harness import Harness
    from evoundo.guard.overview import status

    found = status(Harness(Guard.init(given_folder() or ".").root))
    if as_json:
        say_json(found.to_json())
        return
    say(f"Guarding {found.root}: {describe_size(found)}.")
    say("The policy is evoundo.toml. Next: `evoundo propose -- COMMAND`, `evoundo wrap -- AGENT` or `evoundo watch`.")
