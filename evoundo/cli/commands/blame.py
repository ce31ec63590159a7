import click

from evoundo.cli.options import as_addresses, as_json, examples, open_guard


@click.command("blame", epilog=examples("evoundo blame 'config.yaml#/retries'", "evoundo blame --all skills/deploy"))
@click.argument("address")
@click.option("--all", "everything", is_flag=True, help="Every entry that changed it, newest first.")
@as_json
def command(address: str, everything: bool, as_json: bool) -> None:
    """Say which entry last changed a place.

    ADDRESS is a folder, a file or a place in one, from the top of the harness.
    """
    from evoundo.cli.terminal import say, say_json
    from evoundo.cli.views import print_entry, print_values

    (address,) = as_addresses(click.get_current_context(), None, (address,))
    found = open_guard().blame(address, None if everything else 1)
    if as_json:
        changes = [change.to_json() for change in found]
        say_json({"address": address, "id": found[0].entry.id if found else None, "entries": changes})
        return
    for change in found:
        print_entry(change.entry)
        print_values({"before": change.before, "after": change.after})
    if not found:
        say(f"No entry changed {address}.")
