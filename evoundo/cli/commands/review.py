import click

from evoundo.cli.options import as_json, examples, open_guard


@click.command("review", epilog=examples("evoundo review"))
@as_json
def command(as_json: bool) -> None:
    """List the changes that wait for a person, with diff, plan and findings."""
    from evoundo.cli.journal_views import print_details
    from evoundo.cli.terminal import say, say_json

    held = open_guard().review()
    if as_json:
        say_json({"held": [details.to_json() for details in held]})
        return
    for details in held:
        print_details(details, with_plan=True, with_states=False)
        say(f"Answer with `evoundo approve {details.entry.id}` or `evoundo reject {details.entry.id}`.\n")
    if not held:
        say("Nothing waits for review.")
