import click

from evoundo.cli.options import as_json, examples, open_guard


@click.command("service", epilog=examples("evoundo -C ~/.openclaw service", "evoundo service --launchd --print"))
@click.option("--systemd", "manager", flag_value="systemd", help="Write a user unit. This is the default on Linux.")
@click.option("--launchd", "manager", flag_value="launchd", help="Write a launch agent. This is the default on macOS.")
@click.option("--print", "only_print", is_flag=True, help="Print the file, without secrets, and write nothing.")
@as_json
def command(manager: str | None, only_print: bool, as_json: bool) -> None:
    """Write the service file that keeps `watch --enforce` running.

    It starts nothing, and prints the commands that start and remove the service. The service gets this shell's PATH
    and the variables that the policy names, so run it again when those change.
    """
    import sys

    from evoundo.cli.terminal import say, say_json, warn

    service = open_guard().service(manager, write=not only_print)
    if as_json:
        say_json(service.to_json(with_text=only_print))
        return
    first, names = service.files[0], ", ".join(service.variables)
    if only_print:
        sys.stdout.write(first.text)
        say(f"Save it as {first.path}.", err=True)
        if names:
            say(f"Set {names} in {service.files[-1].path}, and let only yourself read that.", err=True)
    else:
        say(f"Wrote {first.path}. Nothing has been started.")
        if names:
            say(f"Saved {names} in {service.files[-1].path}, which only you can read.")
    at_boot = " (with linger it starts at boot, and goes on after you log out)" * (service.manager == "systemd")
    steps = {f"start it{at_boot}": service.start, "read its output": (service.output,), "remove it": service.remove}
    for purpose, commands in steps.items():
        say(f"To {purpose}:", err=only_print)
        for line in commands:
            say(f"  {line}", err=only_print)
    warn(service.warnings, err=True)
