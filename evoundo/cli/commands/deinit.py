import click

from evoundo.cli.options import as_json, command_name, examples, find_root


@click.command("deinit", epilog=examples("evoundo deinit", "evoundo deinit --erase"))
@click.option("--erase", is_flag=True, help="Erase the mirror too, so that nothing is left of the journal.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask. Without a terminal it never does.")
@as_json
def command(erase: bool, yes: bool, as_json: bool) -> None:
    """Stop guarding a folder.

    Removes .evoundo/ so that no command brings it back. The mirror is kept, and so are the folder's own files and
    evoundo.toml. Uninstall its hooks and its service first.
    """
    from evoundo.cli.erasing import is_confirmed
    from evoundo.cli.terminal import say, say_json, warn
    from evoundo.guard.mirrors import stop_guarding

    root = find_root()
    if not is_confirmed(f"Stop guarding {root}{', and erase its journal for good' * erase}?", yes=yes):
        say("Nothing was changed.", err=as_json)
        raise SystemExit(1)
    kept, unreached = stop_guarding(root, command_name(), erasing=erase)
    if as_json:
        say_json({"root": str(root), "kept": kept, "unreached": unreached})
        return
    say(f"{root} is no longer guarded.")
    for id in kept:
        say(f"`evoundo mirror restore {id}` brings its journal back, and `evoundo mirror erase {id}` erases it.")
    warn(f"The mirror {one} cannot be reached. Erase it once it is back, or the store returns." for one in unreached)
