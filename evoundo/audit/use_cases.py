"""Auditing and reporting from end to end. `harness` is the guarded folder that the user stands in, if any."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from evoundo.audit import database
from evoundo.audit.record import AuditResult
from evoundo.audit.reports.report import AuditReport, Filter, compare

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

    from evoundo.audit.judge import AuditSettings
    from evoundo.audit.readers.sources import Source
    from evoundo.audit.run import Audit


@contextmanager
def auditing(
    sources: Sequence[Source],
    settings: AuditSettings,
    path: Path,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Iterator[tuple[Audit, Iterator[AuditResult]]]:
    """The audit, and its results as they come. Each is in the database at `path` by then."""
    from evoundo.audit import pool
    from evoundo.audit.run import Audit

    workers = pool.dask_pool(settings, scheduler, jobs) if scheduler else pool.local_pool(settings, jobs)
    with workers as running, database.connect(path, write=True) as db:
        audit = Audit(db, sources, settings)
        yield audit, audit.results(running)


class Reports:
    """The questions that `report` puts to one open database."""

    def __init__(self, db: Connection, path: Path, harness: Path | None) -> None:
        self._db, self._path, self._harness = db, path, harness

    def report(self, ids: Sequence[str], only: Filter, run: int | None, *, diffs: bool, db: str = "") -> AuditReport:
        """`db` names the database in the commands that the report prints."""
        results = database.results(self._db, run, diffs=diffs or bool(ids))
        unfinished, unread = database.unfinished(self._db, run), database.unread(self._db, run)
        found = AuditReport(results, only, unfinished, unread, db, ids)
        if self._path == database.default_path(self._harness) and str(self._harness) in found.sources:
            found.notes.append("This is the harness as it was last audited. Add --live for how it stands now.")
        return found

    def compare(self, old: int, new: int, only: Filter) -> database.QueryRows:
        return compare(database.results(self._db, old), database.results(self._db, new), only)

    def runs(self) -> database.QueryRows:
        return database.runs(self._db)

    def query(self, sql: str) -> database.QueryRows:
        return database.query(self._db, sql)

    def export_parquet(self, folder: Path) -> Iterator[Path]:
        yield from database.export_parquet(self._db, folder)

    def loss_at(self, output: Path) -> str | None:
        """What a report would destroy if it were written there."""
        if output.exists() and self._path.samefile(output):
            return "the database itself"
        if output.is_file() and str(output.resolve()) in database.sources(self._db):
            return "a log that was audited, which the report would overwrite"
        return None


@contextmanager
def open_reports(
    file: Path | None,
    harness: Path | None,
    live: bool,
    follow: Callable[[Audit, Iterator[AuditResult]], Iterator[AuditResult]],
) -> Iterator[Reports]:
    """With `live`, or without a database, the harness is audited now, into one that lasts as long as the block.

    The results of that audit pass through `follow`.
    """
    path = file or database.default_path(harness)
    with ExitStack() as stack:
        if harness and not file and (live or not path.exists()):
            from evoundo.audit.judge import AuditSettings
            from evoundo.audit.readers.own_logs import journal_source

            path = Path(stack.enter_context(TemporaryDirectory(prefix="evoundo-report-")), "live.duckdb")
            with auditing([journal_source(harness)], AuditSettings(), path) as (audit, results):
                for _ in follow(audit, results):
                    pass
        yield Reports(stack.enter_context(database.connect(path)), path, harness)
