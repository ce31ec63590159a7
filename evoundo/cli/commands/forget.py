import click

from evoundo.cli.options import as_json, examples, folder_inside, open_guard


@click.command("forget", epilog=examples("evoundo forget .env --dry-run", "evoundo forget k3f9"))
@click.argument("name", metavar="(ID | PATH)", type=click.Path(readable=False))
@click.option("--dry-run", is_flag=True, help="List what would be given up, and erase nothing.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask. Without a terminal it never does.")
@as_json
def command(name: str, **how: bool) -> None:
    """Erase an entry's content, or every past version of a path.

    The undos that need this content are listed, then given up. The harness itself is not changed: to be rid of a
    secret, take it out of the file first, then forget the file's path.
    """
    from evoundo.cli.erasing import run_erasure

    guard = open_guard()
    run_erasure(lambda consent: guard.forget(name, consent, folder=folder_inside(guard.root)), **how)
