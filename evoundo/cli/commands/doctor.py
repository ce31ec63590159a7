import click

from evoundo.cli.options import as_json, command_name, examples, find_root


@click.command("doctor", epilog=examples("evoundo doctor"))
@as_json
def command(as_json: bool) -> None:
    """Say which sandboxes work here, and verify every object in the store.

    Also says what each attached server needs, names the policy's probes that fail now and its patterns that match
    nothing, and says how to move it to a preset. The exit status is 3 if the store is damaged.
    """
    from dataclasses import asdict, replace

    from evoundo.cli.commands.status import print_mirror
    from evoundo.cli.terminal import say, say_json, warn
    from evoundo.guard.full import FullGuard
    from evoundo.integrations.hook import codex_trust

    found = FullGuard.diagnose(find_root(), command_name())
    found = replace(found, warnings=(*found.warnings, *codex_trust.warnings(find_root())))
    if as_json:
        say_json(asdict(found))
        raise SystemExit(3 if found.problems else 0)
    for backend in found.backends:
        state = "in use" if backend.name == found.backend else "works" if backend.usable else "no"
        say(f"{backend.name:12}", (f"{state:8}", "green" if backend.usable else "yellow"), backend.detail)
    if found.backend is None:
        say(
            (
                "No sandbox works here. The hooks, `watch`, file proposals and undo still do; commands are refused.",
                "yellow",
            )
        )
        say("A probe that needs a sandbox is left out, and each verdict says so.")
    for server in found.servers:
        say(f"{server.name}, the server in ${server.variable}, needs:")
        for need in server.needs:
            mark = ("  missing ", "yellow") if need["problem"] else ("  ok      ", "green")
            say(mark, need["what"], f". {need['problem']}" * bool(need["problem"]))
    if found.root is None:
        say("This folder is not guarded. `evoundo init` starts that.")
    elif not found.problems:
        say(f"The store of {found.root} is intact.")
    for problem in found.problems:
        say(("Damaged: ", "red"), problem)
    if found.problems and not any("mirror mend" in problem for problem in found.problems):
        say("`evoundo mirror mend` mends the store from its mirror.")
    print_mirror(found.mirror)
    for probe in found.failing:
        say(("This probe fails now: ", "yellow"), probe)
    for line in found.preset_advice:
        say(line)
    warn(found.warnings)
    raise SystemExit(3 if found.problems else 0)
