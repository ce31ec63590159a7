import click

from evoundo.cli.options import as_json, examples, given_folder, open_harness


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
    import os

    from evoundo.cli.erasing import run_erasure
    from evoundo.guard.erase import forget

    harness = open_harness()
    folder = "" if given_folder() else os.path.relpath(os.getcwd(), harness.root)
    run_erasure(lambda consent: forget(harness, name, consent, folder=folder), **how)
