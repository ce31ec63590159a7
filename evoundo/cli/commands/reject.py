import click

from evoundo.cli.options import as_json, entry_id, examples, open_guard


@click.command("reject", epilog=examples("evoundo reject k3f9"))
@entry_id
@as_json
def command(id: str, as_json: bool) -> None:
    """Drop a held change."""
    from evoundo.cli.terminal import say, say_json
    from evoundo.cli.views import outside_note
    from evoundo.model.outside import unchanged

    answer = open_guard().reject(id)
    if as_json:
        say_json(answer.to_json())
    else:
        say(f"Rejected {answer.resolves}. {unchanged(answer.outside)}", outside_note(answer.outside))
