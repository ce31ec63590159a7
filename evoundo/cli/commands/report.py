"""`evoundo report`: what an audit found."""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from evoundo.cli import options
from evoundo.cli.commands.audit import STATUS, database_file, database_path, guarded_root, print_result, with_progress

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from evoundo.audit.database import Table
    from evoundo.audit.reports.report import Report

_SUFFIXES = {"txt": "text", "json": "json", "csv": "csv", "md": "markdown", "xml": "junit", "html": "html"}
_PAGE = (120, 40)  # the screen that a pipe or a file is taken to have


@click.command(
    "report",
    epilog=options.examples(
        "evoundo report --only irreversible --address 'skills/*'",
        "evoundo report -o report.html",
        "evoundo report --compare 1 2",
        "evoundo report --sql 'SELECT kind, count(*) FROM findings GROUP BY kind'",
    ),
)
@click.argument("ids", metavar="[ID]...", nargs=-1)
@database_file
@click.option("--live", is_flag=True, help="Audit this harness's journal now. The default if it has no database.")
@click.option("--format", "form", type=click.Choice(list(_SUFFIXES.values())), help="By default text, or as -o ends.")
@click.option("-o", "--output", metavar="FILE", type=click.Path(dir_okay=False), help="Write to this file.")
@click.option("--all", "everything", is_flag=True, help="List every change, not one screen.")
@click.option("--only", "statuses", type=STATUS, multiple=True, help="Only changes that are so.")
@click.option("--kind", "kinds", metavar="KIND", multiple=True, help="Only those with a finding of this kind.")
@click.option("--address", "addresses", metavar="GLOB", multiple=True, help="Only those that touch this address.")
@click.option("--search", "words", metavar="TEXT", multiple=True, help="Only those with it in id, message or log name.")
@click.option("--run", metavar="N", type=click.IntRange(1, 1 << 30), help="One run, not each record's latest verdict.")
@click.option("--runs", is_flag=True, help="List the runs.")
@click.option("--compare", metavar="OLD NEW", type=click.IntRange(1, 1 << 30), nargs=2, help="Compare two runs.")
@click.option("--sql", metavar="QUERY", help="Print the rows of a query that only reads.")
@click.option("--parquet", metavar="DIR", type=click.Path(file_okay=False), help="Export each table there.")
@options.as_json
def command(
    ids: tuple[str, ...],
    file: str | None,
    live: bool,
    form: str | None,
    output: str | None,
    everything: bool,
    run: int | None,
    runs: bool,
    compare: tuple[int, int] | None,
    sql: str | None,
    parquet: str | None,
    as_json: bool,
    **filters: Any,
) -> None:
    """Show what an audit found, and why.

    With an ID, or its start, it shows that change in full, with its diff.
    """
    from pathlib import Path

    from evoundo.audit import database
    from evoundo.audit.reports import documents, report
    from evoundo.cli.terminal import say

    whole_database = [runs, sql is not None, parquet]
    if sum(map(bool, [*whole_database, run, compare])) > 1 or (any(whole_database) and any([ids, *filters.values()])):
        raise click.UsageError("Give one of --run, --compare, --runs, --sql and --parquet; the last three unfiltered.")
    form = "json" if as_json else form or _format_of(Path(output or ""))
    only = report.Filter(**filters)
    with _database(file, live) as path, database.connect(path) as db:
        if output:
            _check_output(Path(output), path, database.sources(db))
        if parquet:
            for exported in database.export_parquet(db, Path(parquet)):
                say(f"Wrote {exported}")
        elif compare:
            old, new = (database.results(db, number) for number in compare)
            _write_table(report.compare(old, new, only), form, output)
        elif runs or sql is not None:
            _write_table(database.runs(db) if sql is None else database.query(db, sql), form, output)
        else:
            results = database.results(db, run, diffs=form == "html" or bool(ids))
            found = report.Report(report.with_ids(results, ids) if ids else results, only, database.unfinished(db, run))
            if path == database_path(None) and str(guarded_root()) in found.sources:
                found.notes.append("This is the harness as it was last audited. Add --live for how it stands now.")
            if form != "text":
                _write(documents.FORMATS[form](found), output)
            elif ids and not output:
                for result in found.results:
                    print_result(result)
            else:
                _write_screen(found, output, everything)


def _format_of(output: Path) -> str:
    suffix = output.suffix[1:].lower() or "txt"
    if not (form := _SUFFIXES.get("html" if suffix == "htm" else suffix)):
        way_on = "Use --parquet DIR." if suffix == "parquet" else f"Add --format, or use .{', .'.join(_SUFFIXES)}."
        raise click.UsageError(f"No report format ends in .{suffix}. {way_on}")
    return form


def _check_output(output: Path, database: Path, logs: list[str]) -> None:
    if not output.parent.is_dir():
        raise click.UsageError(f"-o names a file in {output.parent}, and there is no such folder.")
    if output.exists() and database.samefile(output):
        raise click.UsageError("-o names the database itself.")
    if output.is_file() and str(output.resolve()) in logs:
        raise click.UsageError("-o names a log that was audited, which the report would overwrite.")


@contextmanager
def _database(file: str | None, live: bool) -> Iterator[Path]:
    """A live harness is audited into a database that lasts as long as the report."""
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from evoundo.audit import database, judge, pool, run
    from evoundo.audit.readers.sources import find_sources

    path, root = database_path(file), guarded_root()
    if live and (file or not root):
        raise click.UsageError("--live needs a guarded harness, and takes no --db.")
    if file or not root or (path.exists() and not live):
        yield path
        return
    with TemporaryDirectory(prefix="evoundo-report-") as folder:
        path, settings = Path(folder, "live.duckdb"), judge.Settings()
        with pool.local_pool(settings) as workers, database.connect(path, write=True) as db:
            for _ in with_progress(run.Audit(db, find_sources([root]), settings), workers):
                pass
        yield path


def _write_screen(report: Report, output: str | None, everything: bool) -> None:
    import shutil
    import sys

    from evoundo.audit.reports import screen
    from evoundo.cli.terminal import say

    columns, rows = shutil.get_terminal_size() if sys.stdout.isatty() and not output else _PAGE
    # Two rows stay free for the command and the next prompt.
    lines = screen.render(report, *((None, None) if everything else (max(rows, 12) - 2, max(columns, 40))))
    if output:
        _write("".join("".join(text for text, _ in line) + "\n" for line in lines), output)
    for line in () if output else lines:
        say(*line)


def _write_table(table: Table, form: str, output: str | None) -> None:
    from evoundo.audit.reports.tables import FORMATS

    if form not in FORMATS:
        raise click.UsageError(f"A table can be written as {', '.join(FORMATS)}, but not as {form}.")
    _write(FORMATS[form](table), output)


def _write(document: str, output: str | None) -> None:
    from evoundo.cli.terminal import printable, say

    with click.open_file(output or "-", "wb") as stream:
        stream.write(printable(document.replace("\r\n", "\n")).encode(errors="backslashreplace"))
    if output:
        say(f"Wrote {output}", err=True)
