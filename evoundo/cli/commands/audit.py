"""`evoundo audit`: judge every change of a log."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from evoundo.cli import options

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from evoundo.audit.readers.sources import Source
    from evoundo.audit.record import AuditResult
    from evoundo.audit.run import Audit

# What `--fail-on` and `report --only` take; repeated here so that --help need not import the reports.
STATUS = click.Choice(["irreversible", "unknown", "blocked", "rejected", "wrong-undo", "stranding", "recoverable"])
database_file = click.option(
    "--db",
    "file",
    metavar="FILE",
    type=click.Path(dir_okay=False),
    help="The audit database. By default evoundo-audit.duckdb, or .evoundo/audit.duckdb in a harness.",
)


@click.command(
    "audit",
    epilog=options.examples(
        "evoundo audit changes.jsonl.gz --fail-on irreversible",
        "evoundo audit --git . --path skills/ --path '*.yaml'",
        "evoundo audit patches/ --base agent-v1/",
    ),
)
@click.argument("logs", metavar="[LOG]...", nargs=-1, type=click.Path(allow_dash=True))
@click.option("--git", metavar="REPO", type=click.Path(exists=True, file_okay=False), help="Audit its commits.")
@click.option("--path", "paths", metavar="GLOB", multiple=True, help="With --git: only these files are the harness.")
@click.option("--base", type=click.Path(exists=True, file_okay=False), help="The harness before the first patch.")
@database_file
@click.option("-j", "--jobs", metavar="N", type=click.IntRange(1, 1024), help="Records at once. By default one a core.")
@click.option("--scheduler", metavar="ADDRESS", help="Judge the records on this Dask cluster.")
@click.option("--seed", metavar="N", type=click.IntRange(0, (1 << 63) - 1), default=0, help="Of the drift. Default 0.")
@click.option("--states", metavar="N", type=click.IntRange(1, 100_000), help="States for each record. Default 50.")
@click.option("--fail-on", type=click.Choice(STATUS.choices[:-1]), multiple=True, help="Exit 1 if any change is so.")
@click.option("--replay", metavar="ID TOKEN", nargs=2, help="Try one failed state of one record again; save nothing.")
@options.as_json
def command(
    logs: tuple[str, ...],
    git: str | None,
    paths: tuple[str, ...],
    base: str | None,
    file: str | None,
    jobs: int | None,
    scheduler: str | None,
    seed: int,
    states: int | None,
    fail_on: tuple[str, ...],
    replay: tuple[str, str] | None,
    as_json: bool,
) -> None:
    """Find out which past changes cannot be undone.

    A LOG is an EvoUndo log, another agent's transcript, a guarded harness, a folder of patches or of logs, or - for
    stdin. Its kind is told from its content. In a harness, the default is its journal. An audit that was cut short
    resumes when it is run again.
    """
    import shlex
    from pathlib import Path

    from evoundo.audit.database import default_path
    from evoundo.audit.judge import AuditSettings
    from evoundo.audit.reports.report import Totals, fails
    from evoundo.audit.use_cases import auditing
    from evoundo.cli.terminal import say, say_json
    from evoundo.model.text import plural

    sources, settings = _sources(logs, git, paths, base), AuditSettings(seed, states)
    if replay:
        _replay(sources, *replay, as_json)
        return
    totals, failures, path = Totals(), 0, Path(file) if file else default_path(guarded_root())
    with auditing(sources, settings, path, jobs, scheduler) as (audit, results):
        for result in with_progress(audit, results):
            totals.add(result)
            failures += fails(result, fail_on)
            if as_json:
                say_json(result.to_json())
    if audit.resumed:
        say(f"Resumed run {audit.run} after {plural(audit.resumed, 'record')}.", err=True)
    for sentence in totals.sentences():
        say(sentence, err=as_json)
    report = f"evoundo report --db {shlex.quote(str(path))}" if file or options.given_folder() else "evoundo report"
    say((f"Saved as run {audit.run} in {path}. Next: {report}", "dim"), err=as_json)
    if failures:
        say((f"Failed: {plural(failures, 'change')} met --fail-on {' or '.join(fail_on)}.", "red"), err=True)
        raise click.exceptions.Exit(1)
    if "irreversible" in fail_on and "unknown" not in fail_on and totals["unknown"]:
        unjudged = plural(totals["unknown"], "unknown change")
        say((f"Passed, but {unjudged} may be irreversible. Add --fail-on unknown to fail then.", "yellow"), err=True)


def guarded_root() -> Path | None:
    root = options.find_root()
    return root if (root / ".evoundo").is_dir() else None


def with_progress(audit: Audit, results: Iterator[AuditResult]) -> Iterator[AuditResult]:
    import sys

    from evoundo.audit.readers.sources import count_records
    from evoundo.cli.terminal import progress

    with progress("Auditing", count_records(audit.sources) if sys.stderr.isatty() else None) as advance:
        for done, result in enumerate(results, 1):
            advance(done)
            yield result


def print_result(result: AuditResult) -> None:
    import shlex
    from dataclasses import replace

    from evoundo.cli import views
    from evoundo.cli.terminal import say

    verdict = result.verdict
    findings = [replace(f, replay=f.replay and shlex.join([verdict.id, f.replay])) for f in verdict.findings]
    views.print_verdict(replace(verdict, findings=tuple(findings)), limit=None)
    if verdict.later:
        how = ", with a warning" if result.stranded else " cleanly"
        say("  Later edits block its undo:" if result.conflicts else f"  It can still be undone{how}.")
    for conflict in result.conflicts:
        say(f"  {conflict}.")
        views.print_values({"before": conflict.before, "after": conflict.after, "now": conflict.now})
    say((f"  From {result.source}, {result.origin}", "dim"))
    views.print_diff(result.diff)


def _replay(sources: list[Source], id: str, token: str, as_json: bool) -> None:
    from evoundo.audit.run import replay
    from evoundo.cli.terminal import say_json

    for result in replay(sources, id, token):
        if as_json:
            say_json(result.to_json())
        else:
            print_result(result)


def _sources(logs: tuple[str, ...], git: str | None, paths: tuple[str, ...], base: str | None) -> list[Source]:
    from pathlib import Path

    from evoundo.audit.readers.sources import find_sources, git_source

    if git and (logs or base):
        raise click.UsageError("--git takes no LOG and no --base. To choose files in the repository, use --path.")
    if git:
        return [git_source(Path(git), paths)]
    if paths:
        raise click.UsageError("--path goes with --git.")
    if logs:
        return find_sources(map(Path, logs), Path(base) if base else None)
    if root := guarded_root():
        return find_sources([root])
    raise click.UsageError("Name a LOG, or a repository with --git.")
