import click

from evoundo.cli.options import as_json, entry_id, examples, open_guard


@click.command("show", epilog=examples("evoundo show k3f9"))
@entry_id
@as_json
def command(id: str, as_json: bool) -> None:
    """Print one entry: its verdict, its plan and its diff."""
    from evoundo.cli.terminal import say_json
    from evoundo.cli.views import print_details

    details = open_guard().show(id)
    if as_json:
        say_json(details.to_json())
    else:
        print_details(details)
