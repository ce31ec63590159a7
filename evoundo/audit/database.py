"""Opens an audit database, and reads it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evoundo.audit.record import AuditResult, UnreadFile
from evoundo.model.errors import InputError, MachineError
from evoundo.model.scope import STORE

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

SCHEMA_VERSION = 1
DETAILS = ("effects", "findings", "conflicts")  # each row belongs to a row of `verdicts`
_EXPORTED = ("runs", "verdicts", "replaced_verdicts", *DETAILS, "unread")
_UNREAD = "(run INTEGER, source VARCHAR, path VARCHAR, reason VARCHAR, may_be_log BOOLEAN)"
_ANOTHER = "Name another file with --db."
_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# Keeps memory flat: rows leave it at each checkpoint, and a vacuum would read them all back to merge them.
_FRUGAL = {"threads": 1, "checkpoint_threshold": "4MB", "max_vacuum_tasks": 0}


@dataclass(frozen=True, slots=True)
class QueryRows:
    columns: list[str]
    rows: list[tuple[Any, ...]]


def default_path(harness: Path | None) -> Path:
    """In a harness it lies in the store, where it does not count as an edit."""
    return harness / STORE / "audit.duckdb" if harness else Path("evoundo-audit.duckdb")


@contextmanager
def connect(path: Path, *, write: bool = False) -> Iterator[Connection]:
    """Only a writer makes the file. One writer, or any number of readers, may have it open."""
    import duckdb

    is_new = _check_file(path, write)
    try:
        config: dict[str, Any] = _OFFLINE | (_FRUGAL if write else {})
        with duckdb.connect(str(path.absolute()), read_only=not write, config=config) as db:
            if is_new:
                path.chmod(0o600)
            _check_schema(db, path, write)
            yield db
    except duckdb.Error as error:
        if "lock" in str(error).lower().replace("block", "").split():
            holder = "".join(f" (process {pid})" for pid in re.findall(r"\(PID (\d+)\)", str(error)))
            hint = "Wait until that audit ends or that program closes it, or name another file with --db."
            raise MachineError(f"{path} is in use by another program{holder}.", hint) from None
        raise MachineError(f"Cannot use {path}: {str(error).splitlines()[0]}", _ANOTHER) from None


def _check_file(path: Path, write: bool) -> bool:
    """Whether it has yet to be made. DuckDB would also open a CSV, JSON or SQLite file, each in its own way."""
    if path.exists() and (not path.is_file() or path.stat().st_size):
        with open(path if path.is_file() else os.devnull, "rb") as file:
            if file.read(12)[8:] != b"DUCK":
                raise InputError(f"{path} is not an audit database. It was left as it is.", _ANOTHER)
        return False
    if not write:
        raise InputError(f"There is no audit in {path}.", "Run `evoundo audit LOG` first, or name its file with --db.")
    path.unlink(missing_ok=True)  # DuckDB refuses an empty file, such as `mktemp` leaves
    path.parent.mkdir(parents=True, exist_ok=True)
    return True


def _check_schema(db: Connection, path: Path, write: bool) -> None:
    tables = {name for (name,) in db.execute("SELECT table_name FROM information_schema.tables").fetchall()}
    if write and not tables:
        db.execute(f"BEGIN; {Path(__file__).with_name('schema.sql').read_text()} COMMIT")
    elif "evoundo" not in tables:
        raise InputError(f"{path} is a DuckDB database, but not an audit's. It was left as it is.", _ANOTHER)
    elif (version := scalar(db, "SELECT max(schema_version) FROM evoundo")) != SCHEMA_VERSION:
        raise InputError(
            f"{path} has schema version {version}; this release reads version {SCHEMA_VERSION}.",
            "Upgrade EvoUndo, or name another file with --db.",
        )
    if "unread" not in tables:  # earlier releases made none, and they open a database that has one
        db.execute(f"CREATE {'' if write else 'TEMPORARY'} TABLE unread {_UNREAD}")


def release_memory(db: Connection) -> None:
    """DuckDB caches every block that it writes until it meets its limit. A lasting limit would fail a large record."""
    import duckdb

    with suppress(duckdb.OutOfMemoryException):
        db.execute("SET memory_limit = '16MB'")
    db.execute("RESET memory_limit")


def scalar(db: Connection, sql: str, *parameters: object) -> Any:
    rows = db.execute(sql, parameters).fetchall()
    return rows[0][0] if rows else None


def results(db: Connection, run: int | None = None, *, diffs: bool = False) -> list[AuditResult]:
    """The verdicts of one run, or the latest verdict of every record."""
    if run is not None and not scalar(db, "SELECT count(*) FROM runs WHERE run = ?", run):
        raise InputError(f"There is no run {run}.", "`evoundo report --runs` lists them.")
    rows = "verdicts" if run is None else f"all_verdicts WHERE run = {run:d}"
    db.execute(f"SELECT verdict, {'diff' if diffs else 'NULL'} FROM {rows} ORDER BY run, position")
    return [AuditResult.from_json(json.loads(verdict), diff or "") for verdict, diff in db.fetchall()]


def unread(db: Connection, run: int | None = None) -> list[UnreadFile]:
    """Those of one run, or those that no later run has looked at again. Possible logs come first."""
    latest = """NOT EXISTS (FROM (SELECT run, unnest(sources) AS name FROM runs) later WHERE later.run > unread.run
                AND (later.name = path OR later.name = source))"""
    sql = f"""SELECT path, arg_max(reason, run), arg_max(may_be_log, run) AS may FROM unread
              WHERE {latest if run is None else f"run = {run:d}"} GROUP BY path ORDER BY may DESC, path"""
    return [UnreadFile(*row) for row in db.execute(sql).fetchall()]


def unfinished(db: Connection, run: int | None = None) -> list[int]:
    """The runs that were cut short, among those that `results` draws on."""
    rows = "verdicts" if run is None else f"runs WHERE run = {run:d}"
    sql = f"SELECT run FROM runs WHERE finished IS NULL AND run IN (SELECT run FROM {rows}) ORDER BY run"
    return [number for (number,) in db.execute(sql).fetchall()]


def sources(db: Connection) -> list[str]:
    """The logs of all runs."""
    return [source for (source,) in db.execute("SELECT DISTINCT unnest(sources) FROM runs").fetchall()]


def runs(db: Connection) -> QueryRows:
    return query(
        db,
        """SELECT run, started, finished, seed, count(id) AS records,
                  count(*) FILTER (recoverability = 'irreversible') AS irreversible,
                  count(*) FILTER (recoverability = 'unknown') AS unknown, array_to_string(sources, ', ') AS sources
           FROM runs LEFT JOIN all_verdicts USING (run) GROUP BY ALL ORDER BY run""",
    )


def query(db: Connection, sql: str) -> QueryRows:
    """One statement that only reads. From here on the connection can reach no other file."""
    import duckdb

    try:
        statements = db.extract_statements(sql)
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise InputError("--sql takes one query that only reads.", "Start it with SELECT, FROM, WITH or DESCRIBE.")
        db.execute("SET enable_external_access = false")
        db.execute(statements[0])
        return QueryRows([column[0] for column in db.description], db.fetchall())
    except duckdb.Error as error:
        raise InputError(f"The query failed. {error}", "--sql 'SHOW TABLES' and 'DESCRIBE verdicts' help.") from None


def export_parquet(db: Connection, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"{table}.parquet" for table in _EXPORTED]
    for file in files:
        db.table(file.stem).write_parquet(str(file.absolute()))
    return files
