import click

from evoundo.cli.options import as_json, entry_id, examples, open_guard


@click.command("show", epilog=examples("evoundo show k3f9"))
@entry_id
@click.option(
    "-v", "--verbose", is_flag=True, help="Also print every effect, the states that were tried, and the plan."
)
@as_json
def command(id: str, verbose: bool, as_json: bool) -> None:
    """Print one entry, and whether it can still be undone."""
    from evoundo.cli.journal_views import print_details
    from evoundo.cli.terminal import say_json

    details = open_guard().show(id)
    if as_json:
        say_json(details.to_json())
    else:
        print_details(details, with_plan=verbose, with_states=verbose)
