import click

from evoundo.cli.options import as_json, examples, open_guard


@click.command("log", epilog=examples("evoundo log -n 20", "evoundo log skills/"))
@click.argument("places", metavar="[ADDRESS]...", nargs=-1)
@click.option("-n", "count", type=click.IntRange(1), metavar="N", help="Only the last N entries.")
@as_json
def command(places: tuple[str, ...], count: int | None, as_json: bool) -> None:
    """List the journal, oldest first.

    With addresses or globs, only the entries that touched them. Times are UTC.
    """
    from evoundo.cli.terminal import say, say_json
    from evoundo.cli.views import print_entry

    guard = open_guard()
    lines = guard.log_lines(places, count)
    for line in lines:
        if as_json:
            say_json(line.to_json())
        else:
            partly = "partly " * line.is_partly_undone
            print_entry(line.entry, f"  ({partly}undone by {line.undone_by})" if line.undone_by else "")
    if not (lines or as_json):
        nothing = "No entry touched that. An address starts at the top of the harness."
        say(nothing if guard.ids() else "The journal is empty.", err=True)
