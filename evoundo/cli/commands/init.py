import click

from evoundo.cli.options import as_json, command_name, examples, given_folder


@click.command("init", epilog=examples("evoundo -C ~/.hermes init", "evoundo init --preset codex-project"))
@click.option("--preset", "presets", metavar="NAME", multiple=True, help="Use this preset, whatever the folder holds.")
@as_json
def command(presets: tuple[str, ...], as_json: bool) -> None:
    """Start guarding a folder.

    Writes a commented evoundo.toml, unless one is there, and takes a first snapshot into .evoundo/. In the folder of
    an agent that EvoUndo knows, the policy names that agent's preset.
    """
    import os
    import shlex

    from rich.filesize import decimal

    from evoundo.cli.commands.status import describe_size, print_attachments, print_mirror
    from evoundo.cli.terminal import say, say_json, warn
    from evoundo.guard.full import FullGuard
    from evoundo.model.policy import POLICY_FILE
    from evoundo.model.text import plural, shorten

    setup = FullGuard.set_up(given_folder() or ".", command_name(), presets)
    if as_json:
        say_json(setup.to_json())
        return
    root, policy = setup.status.root, setup.policy
    say(f"Guarding {root}: {describe_size(setup.status)}.")
    for part in setup.largest:
        say(f"  {decimal(part.bytes):>9}  {part.path}", f" ({plural(part.files, 'file')})" * part.path.endswith("/"))
    print_attachments(setup.status)
    print_mirror(setup.status.mirror)
    if setup.links_out:
        say(f"  Not guarded, being behind links that leave the folder: {shorten(', '.join(setup.links_out))}")
    say(
        f"Wrote {POLICY_FILE} for {setup.policy_for}."
        if setup.policy_for
        else f"Kept the {POLICY_FILE} that was there."
    )
    for label, names in {
        "Preset": policy.presets,
        "Probes": [probe.name for probe in policy.probes],
        "Hosts allowed": policy.sandbox.allow_hosts or [f"none (see allow_hosts in {POLICY_FILE})"],
    }.items():
        if names:
            say(f"  {label}: {', '.join(names)}")
    if setup.advice:
        say(f"  {setup.advice}")
    evoundo = "evoundo" if os.path.samefile(root, ".") else f"evoundo -C {shlex.quote(root)}"
    if policy.presets:
        say(f"  `{evoundo} policy` prints what is ignored, checked and held for review.")
    for text in setup.unguarded:
        say(f"Not guarded from here: {text}")
    warn(setup.status.warnings)
    for step in setup.next_steps:
        say(f"Next: {step.format(evoundo=evoundo)}")
