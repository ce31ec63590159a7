import click

from evoundo.cli.options import as_json, command_name, examples, open_guard


@click.command("deinit", epilog=examples("evoundo deinit", "evoundo deinit --erase"))
@click.option("--erase", is_flag=True, help="Erase the mirror too, so that nothing is left of the journal.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask. Without a terminal it never does.")
@as_json
def command(erase: bool, yes: bool, as_json: bool) -> None:
    """Stop guarding a folder.

    Removes .evoundo/ so that no command brings it back. It also uninstalls the folder's hooks. The mirror is kept, and
    so are the folder's own files and evoundo.toml. Stop its watcher and disable the Hermes plugin first.
    """
    from evoundo.cli.erasing import is_confirmed
    from evoundo.cli.terminal import say, say_json, warn
    from evoundo.guard.mirrors import ready_to_stop, stop_guarding
    from evoundo.integrations.hook.agents import AGENTS
    from evoundo.integrations.hook.install import set_hook
    from evoundo.model.errors import EvoUndoError

    ready_to_stop(root := (guard := open_guard()).root, command_name(), erasing=erase)
    if not is_confirmed(f"Stop guarding {root}{', and erase its journal for good' * erase}?", yes=yes):
        say("Nothing was changed.", err=as_json)
        raise SystemExit(1)
    for agent in AGENTS.values():  # a hook that stayed would block every call
        try:
            if (done := set_hook(agent, guard.opened(), installed=False)).changed:
                say(f"Removed the hook from {done.file}. Restart {agent.title}.", err=as_json)
        except (EvoUndoError, OSError) as error:
            warn([f"If {agent.title} has a hook for this folder, take it out of its settings. {error}"], err=True)
    kept, unreached = stop_guarding(root, command_name(), erasing=erase)
    if as_json:
        say_json({"root": str(root), "kept": kept, "unreached": unreached})
        return
    say(f"{root} is no longer guarded.")
    for id in kept:
        say(f"`evoundo mirror restore {id}` brings its journal back, and `evoundo mirror erase {id}` erases it.")
    warn(f"The mirror {one} cannot be reached. Erase it once it is back, or the store returns." for one in unreached)
