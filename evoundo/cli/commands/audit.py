"""`evoundo audit`: judge every change of a log."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from evoundo.cli import options

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from evoundo.audit.readers.log import AtHand
    from evoundo.audit.readers.sources import Source
    from evoundo.audit.record import AuditResult
    from evoundo.audit.reports.report import AuditReport
    from evoundo.audit.reports.totals import Totals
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
@click.option("--skip", metavar="GLOB", multiple=True, help="In a folder, leave these files out.")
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
    skip: tuple[str, ...],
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
    stdin. Its kind is told from its content. The default is this folder's journal and its own agent's sessions. An
    audit that was cut short resumes when it is run again.
    """
    import shlex
    from pathlib import Path

    from evoundo.audit.database import default_path
    from evoundo.audit.judge import AuditSettings
    from evoundo.audit.reports.report import AuditReport, fails
    from evoundo.audit.reports.totals import Totals
    from evoundo.audit.use_cases import auditing
    from evoundo.cli.terminal import say, say_json
    from evoundo.model.text import plural

    sources, settings = chosen_sources(logs, git, paths, base, skip), AuditSettings(seed, states)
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
    db = str(path) if file or options.given_folder() else ""
    _say_summary(AuditReport([], unread=audit.unread, database=db, totals=totals), err=as_json)
    report = f"evoundo report --db {shlex.quote(db)}" if db else "evoundo report"
    say((f"Saved as run {audit.run} in {path}. Next: {report}", "dim"), err=as_json)
    if fail_on:
        _gate(fail_on, failures, sum(file.may_be_log for file in audit.unread), totals)


def _gate(fail_on: tuple[str, ...], failures: int, missed: int, totals: Totals) -> None:
    """An audit cannot vouch for a log that it did not read to its end."""
    from evoundo.cli.terminal import say
    from evoundo.model.text import plural

    reasons = {
        f"{plural(failures, 'change')} met --fail-on {' or '.join(fail_on)}.": failures,
        f"--fail-on could not look at {plural(missed, 'possible log')}. If it is none, add --skip GLOB.": missed,
        f"--fail-on could not read {plural(totals['cut_off'], 'log')} to the end.": totals["cut_off"],
    }
    for reason in filter(reasons.get, reasons):
        say((f"Failed: {reason}", "red"), err=True)
    if any(reasons.values()):
        raise click.exceptions.Exit(1)
    if "irreversible" in fail_on and "unknown" not in fail_on and totals["unknown"]:
        unjudged = plural(totals["unknown"], "unknown change")
        say((f"Passed, but {unjudged} may be irreversible. Add --fail-on unknown to fail then.", "yellow"), err=True)


def _say_summary(report: AuditReport, *, err: bool) -> None:
    import shutil
    import sys

    from evoundo.audit.reports import screen
    from evoundo.cli.terminal import say

    columns = max(shutil.get_terminal_size().columns, 40) if (sys.stderr if err else sys.stdout).isatty() else None
    for line in screen.summary(report, columns):
        say(*line, err=err, whole=True)


def at_hand() -> AtHand:
    from evoundo.audit.readers.log import AtHand

    return AtHand(options.find_root(), is_named=bool(options.given_folder()))


def guarded_root() -> Path | None:
    root = options.find_root()
    return root if (root / ".evoundo").is_dir() else None


def with_progress(audit: Audit, results: Iterator[AuditResult]) -> Iterator[AuditResult]:
    """Of many logs the bar counts the logs, since to count their records would be to read them twice."""
    import sys

    from evoundo.cli.terminal import progress

    places = {source.name: place for place, source in enumerate(audit.sources)} if len(audit.sources) > 9 else {}
    can_count = sys.stderr.isatty() and not places and not any(source.is_pipe for source in audit.sources)
    total = sum(1 for source in audit.sources for _ in source.read()) if can_count else len(places) or None
    with progress("Auditing logs" if places else "Auditing", total) as advance:
        for done, result in enumerate(results, 1):
            advance(places.get(result.source, 0) if places else done)
            yield result


def print_result(result: AuditResult, salvage: str = "") -> None:
    import shlex
    from dataclasses import replace

    from evoundo.audit.reports.rows import happened, whereabouts
    from evoundo.cli import views
    from evoundo.cli.terminal import say
    from evoundo.model.text import shorten

    verdict = result.verdict
    say((happened(result), "bold"), (f" ({', '.join(whereabouts(result))})" if result.context.time else "", "dim"))
    findings = [replace(f, replay=f.replay and shlex.join([verdict.id, f.replay])) for f in verdict.findings]
    views.print_verdict(replace(verdict, id=shorten(verdict.id, 100), findings=tuple(findings)), limit=None)
    if verdict.later:
        how = ", with a warning" if result.stranded else " cleanly"
        say("  Later edits block its undo:" if result.conflicts else f"  It can still be undone{how}.")
    for conflict in result.conflicts:
        say(f"  {conflict}.")
        views.print_values({"before": conflict.before, "after": conflict.after, "now": conflict.now})
    if result.context.remedy:
        say(f"  {result.context.remedy}", whole=True)
    if salvage:
        say("  The log holds a copy: ", (salvage, "cyan"), whole=True)
    session = f", session {result.context.session}" if result.context.session else ""
    session += f" in {result.context.folder}" if result.context.folder else ""
    say((f"  From {result.source}, {result.origin}{session}", "dim"))
    views.print_diff(result.diff)


def _replay(sources: list[Source], id: str, token: str, as_json: bool) -> None:
    from evoundo.audit.run import replay
    from evoundo.cli.terminal import say_json

    for result in replay(sources, id, token):
        if as_json:
            say_json(result.to_json())
        else:
            print_result(result)


def chosen_sources(
    logs: tuple[str, ...],
    git: str | None = None,
    paths: tuple[str, ...] = (),
    base: str | None = None,
    skip: tuple[str, ...] = (),
) -> list[Source]:
    from pathlib import Path

    from evoundo.audit.readers.own_logs import own_sources
    from evoundo.audit.readers.sources import find_sources, git_source

    if git and (logs or base or skip):
        raise click.UsageError("--git takes no LOG, --base or --skip. To choose files in the repository, use --path.")
    if git:
        return [git_source(Path(git), paths)]
    if paths:
        raise click.UsageError("--path goes with --git.")
    if logs:
        return find_sources(map(Path, logs), Path(base) if base else None, skip, at_hand())
    return own_sources(options.find_root(), skip, at_hand())
