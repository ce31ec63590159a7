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
    from evoundo.guard import journal
    from evoundo.model.address import covers, within

    entries = open_guard().log()
    undone = journal.undone_by(reversed(entries))
    shown = [
        entry
        for entry in entries
        if not places or any(covers(p, own) or within(p, own) for p in places for own in journal.addresses(entry))
    ]
    for entry in shown[-(count or 0) :]:
        if as_json:
            say_json(entry.to_json() | {"undone_by": undone.get(entry.id)})
        else:
            print_entry(entry, f"  (undone by {undone[entry.id]})" if entry.id in undone else "")
    if not (shown or as_json):
        nothing = "No entry touched that. An address starts at the top of the harness."
        say(nothing if entries else "The journal is empty.", err=True)
