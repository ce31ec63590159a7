import click

from evoundo.cli.options import as_json, examples, given_folder


@click.command("init", epilog=examples("evoundo -C ~/.hermes init"))
@as_json
def command(as_json: bool) -> None:
    """Start guarding a folder.

    Writes a commented evoundo.toml, unless one is there, and takes a first snapshot into .evoundo/. The policy is
    fitted to the folders of Hermes, OpenClaw, Claude Code and Codex.
    """
    import os
    import shlex
    from dataclasses import asdict

    from rich.filesize import decimal

    from evoundo.cli.commands.status import describe_size
    from evoundo.cli.terminal import say, say_json
    from evoundo.guard.guard import Guard
    from evoundo.guard.harness import OpenHarness
    from evoundo.guard.overview import status
    from evoundo.guard.starter.hosts import model_hosts
    from evoundo.guard.starter.layouts import UNKNOWN, detect
    from evoundo.guard.starter.sizes import largest_parts, links_out
    from evoundo.model.policy import POLICY_FILE
    from evoundo.model.text import plural, shorten

    folder = given_folder() or "."
    kept = os.path.lexists(os.path.join(folder, POLICY_FILE))
    harness = OpenHarness(Guard.init(folder).root)
    found, layout, state = status(harness), detect(harness.root), harness.look().state
    parts, links = largest_parts(state), links_out(harness.root, state)
    if as_json:
        agent = None if layout is UNKNOWN else layout.name
        say_json(found.to_json() | {"agent": agent, "largest": [asdict(part) for part in parts], "links_out": links})
        return
    say(f"Guarding {found.root}: {describe_size(found)}.")
    for part in parts:
        say(f"  {decimal(part.bytes):>9}  {part.path}", f" ({plural(part.files, 'file')})" * part.path.endswith("/"))
    if links:
        say(f"  Not guarded, being behind links that leave the folder: {shorten(', '.join(links))}")
    say(f"Kept the {POLICY_FILE} that was there." if kept else f"Wrote {POLICY_FILE} for {layout.name}.")
    policy = harness.policy
    for label, names in {
        "Held for review": policy.harness.review,
        "Probes": [probe.name for probe in policy.probes],
        "Hosts allowed": policy.sandbox.allow_hosts or [f"none (see allow_hosts in {POLICY_FILE})"],
    }.items():
        if names:
            say(f"  {label}: {', '.join(names)}")
    hosts, origin = model_hosts(harness.root, layout)
    if not kept and layout is not UNKNOWN and (advice := layout.other_hosts if hosts else origin):
        say(f"  {advice}")
    evoundo = "evoundo" if harness.root.samefile(".") else f"evoundo -C {shlex.quote(str(harness.root))}"
    say(f"Next: {layout.next_step.format(evoundo=evoundo)}")
