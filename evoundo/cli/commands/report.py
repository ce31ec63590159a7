"""`evoundo report`: what an audit found."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from evoundo.cli import options
from evoundo.cli.commands.audit import STATUS, database_file, guarded_root, print_result, with_progress

if TYPE_CHECKING:
    from pathlib import Path

    from evoundo.audit.database import QueryRows
    from evoundo.audit.reports.report import AuditReport
    from evoundo.audit.use_cases import Reports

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
@click.option("--search", "words", metavar="TEXT", multiple=True, help="Only those with it in a path, session or date.")
@click.option("--since", metavar="WHEN", help="Only those from this time on, such as 7d or tuesday.")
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
    """Show what was lost, and what can still be done.

    With an ID, as a report shows it or in full, it shows that change in full, with its diff.
    """
    from pathlib import Path

    from evoundo.audit.database import default_path
    from evoundo.audit.reports import documents, report
    from evoundo.audit.use_cases import open_reports
    from evoundo.cli.terminal import say, warn
    from evoundo.model.times import past_time

    whole_database = [runs, sql is not None, parquet]
    if sum(map(bool, [*whole_database, run, compare])) > 1 or (any(whole_database) and any([ids, *filters.values()])):
        raise click.UsageError("Give one of --run, --compare, --runs, --sql and --parquet; the last three unfiltered.")
    form = "json" if as_json else form or _format_of(Path(output or ""))
    filters["since"] = None if filters["since"] is None else past_time(filters["since"])
    only, root = report.Filter(**filters), guarded_root()
    if live and (file or not root):
        raise click.UsageError("--live needs a guarded harness, and takes no --db.")
    with open_reports(Path(file) if file else None, root, live, with_progress) as reports:
        if output:
            _check_output(Path(output), reports)
        if parquet:
            for exported in reports.export_parquet(Path(parquet)):
                say(f"Wrote {exported}")
        elif compare:
            _write_table(reports.compare(*compare, only), form, output)
        elif runs or sql is not None:
            _write_table(reports.runs() if sql is None else reports.query(sql), form, output)
        else:
            # A document is read in any folder, so its commands name the database in full.
            db = Path(file) if file else default_path(root)
            named = db.absolute() if output or form != "text" else db if file or options.given_folder() else ""
            found = reports.report(ids, only, run, diffs=form == "html", db=str(named))
            if form == "csv":  # it has a row for each change, and no place for these
                warn((f"{one.path} was not read: {one.reason}." for one in found.unread if one.may_be_log), err=True)
            if form != "text":
                _write(documents.FORMATS[form](found), output)
            elif ids and not output:
                for result in found.results:
                    print_result(result, found.salvage(result))
            else:
                _write_screen(found, output, everything)


def _format_of(output: Path) -> str:
    suffix = output.suffix[1:].lower() or "txt"
    if not (form := _SUFFIXES.get("html" if suffix == "htm" else suffix)):
        way_on = "Use --parquet DIR." if suffix == "parquet" else f"Add --format, or use .{', .'.join(_SUFFIXES)}."
        raise click.UsageError(f"No report format ends in .{suffix}. {way_on}")
    return form


def _check_output(output: Path, reports: Reports) -> None:
    if not output.parent.is_dir():
        raise click.UsageError(f"-o names a file in {output.parent}, and there is no such folder.")
    if loss := reports.loss_at(output):
        raise click.UsageError(f"-o names {loss}.")


def _write_screen(report: AuditReport, output: str | None, everything: bool) -> None:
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
        say(*line, whole=True)


def _write_table(table: QueryRows, form: str, output: str | None) -> None:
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
