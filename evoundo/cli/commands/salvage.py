"""`evoundo salvage`: write out what logs hold of lost files."""

from __future__ import annotations

import click

from evoundo.cli import options
from evoundo.cli.commands.audit import at_hand, chosen_sources, database_file, guarded_root


@click.command(
    "salvage",
    epilog=options.examples(
        "evoundo salvage -o salvaged",
        "evoundo salvage --id Lj7vZBh7",
        "evoundo salvage ~/.claude/projects -o ~/salvaged",
    ),
)
@click.argument("logs", metavar="[LOG]...", nargs=-1, type=click.Path(allow_dash=True))
@click.option("--id", "ids", metavar="ID", multiple=True, help="Only this change, as a report names it.")
@click.option("-o", "--output", metavar="DIR", type=click.Path(file_okay=False), help="By default ./salvaged.")
@click.option("--git", metavar="REPO", type=click.Path(exists=True, file_okay=False), help="Read its commits.")
@click.option("--path", "paths", metavar="GLOB", multiple=True, help="With --git: only these files.")
@click.option("--base", type=click.Path(exists=True, file_okay=False), help="The harness before the first patch.")
@click.option("--skip", metavar="GLOB", multiple=True, help="In a folder, leave these files out.")
@database_file
@options.as_json
def command(
    logs: tuple[str, ...],
    ids: tuple[str, ...],
    output: str | None,
    git: str | None,
    paths: tuple[str, ...],
    base: str | None,
    skip: tuple[str, ...],
    file: str | None,
    as_json: bool,
) -> None:
    """Write what logs hold of lost files into a folder.

    It takes the same logs as `audit`. Without any, it reads those that were audited. It overwrites nothing, and the
    files hold their secrets unmasked, so only you can read them.
    """
    from pathlib import Path

    from evoundo.audit.database import default_path
    from evoundo.audit.reports.rows import short_id, when_and_who
    from evoundo.audit.salvage import LostFiles, write
    from evoundo.cli.terminal import say, say_json, warn
    from evoundo.model.text import plural

    root, is_named = guarded_root(), logs or git or paths or base or skip
    folder, db = Path(output or "salvaged"), default_path(root)
    if file and is_named:
        raise click.UsageError("Give logs or --db, not both.")
    if file or (db.exists() and not is_named):
        found = LostFiles.of_audit(Path(file or db), ids, at_hand())
    else:
        found = LostFiles(chosen_sources(logs, git, paths, base, skip), ids)
    rows = []
    for lost in found:
        (path, is_new), original, context = write(lost, folder), lost.original, lost.context
        row = {"id": lost.id, "address": lost.address, "file": str(path), "bytes": len(original.content)}
        row |= {"is_exact": not original.doubt, "doubt": original.doubt, "is_new": is_new}
        rows.append(row | {"time": context.time, "session": context.session, "folder": lost.folder})
        if not as_json:
            say((str(path), "bold"), "" if is_new else " (already there)", whole=True)
            facts = [plural(len(original.content), "byte"), *when_and_who(context), f"id {short_id(lost.id)}"]
            say((f"  {lost.address}: {', '.join(facts)}", "dim"))
            sure = (f"In doubt: {original.doubt}", "yellow") if original.doubt else ("Exactly as it stood.", "green")
            rest = f" The log may not hold all of {lost.folder}." if lost.folder else ""
            say("  The whole file. ", sure, rest)
    new, exact = (sum(bool(row[name]) for row in rows) for name in ("is_new", "is_exact"))
    if as_json:
        say_json({"files": rows, "problems": found.problems})
    elif rows:
        kept = f", where {len(rows) - new:,} more lay already" if new < len(rows) else ""
        doubts = f" {exact:,} exact, {len(rows) - exact:,} in doubt: check those first." if exact < len(rows) else ""
        say(f"Wrote {plural(new, 'file')} to {folder}{kept}.{doubts} Copy back what you need.")
    elif not found.problems:
        say("The logs hold no content of a lost file, so nothing was written.")
    if new and root and folder.resolve().is_relative_to(root.resolve()):
        warn([f"{folder} lies in the harness, where the agent can read it. Remove it when you are done."], err=True)
    warn(found.problems, err=True)
    if found.problems or not rows:
        raise click.exceptions.Exit(1)
