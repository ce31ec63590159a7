"""One audit: every record of its sources is judged once and stored, in order, however often the run is cut short."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from evoundo.audit.database import DETAILS, release_memory, scalar, unread
from evoundo.audit.judge import AuditSettings, judge
from evoundo.audit.pool import Pool
from evoundo.audit.readers.sources import Source, records_in
from evoundo.audit.record import AuditResult, Deferred, Record
from evoundo.model.errors import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

_NOW = "date_trunc('second', make_timestamp(epoch_us(now())))"  # UTC


class _Place(NamedTuple):
    position: int
    source: str
    fingerprint: str


class Audit:
    """Resumes the last run of these sources if that was cut short and had the same settings."""

    def __init__(self, db: Connection, sources: Sequence[Source], settings: AuditSettings) -> None:
        self._db, self.sources = db, sources
        self._names = [_storable(source.name) for source in sources]
        self.resumed = 0  # how many verdicts came from the run that was cut short
        same = (self._names, settings.seed, settings.states, version("evoundo-guard"))
        self.run: int = scalar(
            db,
            """SELECT run FROM runs WHERE sources = $1 AND seed = $2 AND states IS NOT DISTINCT FROM $3 AND release = $4
               AND finished IS NULL AND run = (SELECT max(run) FROM runs WHERE list_has_any(sources, $1))""",
            *same,
        ) or scalar(
            db,
            f"INSERT INTO runs SELECT coalesce(max(run), 0) + 1, {_NOW}, NULL, $1, $2, $3, $4 FROM runs RETURNING run",
            *same,
        )
        self._shapes = {
            table: json.dumps([{name: kind for name, kind, *_ in db.execute(f"DESCRIBE {table}").fetchall()}])
            for table in ("verdicts", *DETAILS, "unread")
        }
        db.execute("DELETE FROM unread WHERE run = ?", [self.run])
        files = [{"run": self.run, "source": one.name, **asdict(file)} for one in sources for file in one.unread]
        self._insert("unread", _storable(files))
        self.unread = unread(db, self.run)

    def results(self, pool: Pool) -> Iterator[AuditResult]:
        """Each result is on disk before it is given."""
        jobs = self._jobs()
        for job in jobs:
            # What is stored counts only as long as the log still has the same records in the same places.
            if result := self._stored(job[0]):
                self.resumed += 1
                yield result
            else:
                jobs = chain([job], jobs)
                break
        for table in ("verdicts", "replaced_verdicts", *DETAILS):
            self._db.execute(f"DELETE FROM {table} WHERE run = ? AND position > ?", [self.run, self.resumed])
        for batch in pool.judge_all(jobs):
            if batch:
                yield from self._store(batch)
        self._db.begin()
        self._replace("list_contains($2, source)", self._names)
        self._db.execute(f"UPDATE runs SET finished = {_NOW} WHERE run = ?", [self.run])
        self._db.commit()

    def _jobs(self) -> Iterator[tuple[_Place, Record | Deferred]]:
        for position, (source, record) in enumerate(records_in(self.sources), 1):
            yield _Place(position, _storable(source.name), record.fingerprint()), record

    def _stored(self, place: _Place) -> AuditResult | None:
        sql = "SELECT verdict FROM verdicts WHERE run = ? AND position = ? AND source = ? AND fingerprint = ?"
        found = scalar(self._db, sql, self.run, *place)
        return AuditResult.from_json(json.loads(found)) if found else None

    def _store(self, batch: list[tuple[_Place, AuditResult]]) -> list[AuditResult]:
        rows: dict[str, list[dict[str, Any]]] = {table: [] for table in self._shapes}
        for place, result in batch:
            data = _storable(result.to_json()) | {"source": place.source}
            key = {"run": self.run, "position": place.position, "id": data["id"]}
            own = {"fingerprint": place.fingerprint, "diff": _storable(result.diff), "verdict": data}
            rows["verdicts"].append(data | data["states"] | key | own)
            rows["effects"] += [key | effect | {"moved_from": effect["source"]} for effect in data["effects"]]
            rows["findings"] += [key | finding for finding in data["findings"]]
            rows["conflicts"] += [key | conflict | {"blocked_by": conflict["by"]} for conflict in data["conflicts"]]
        self._db.begin()
        for table, new in rows.items():
            self._insert(table, new)
        self._replace(
            """EXISTS (FROM verdicts new WHERE new.run = $1 AND new.position >= $2 AND new.id = verdicts.id
                       AND (new.source = verdicts.source OR new.fingerprint = verdicts.fingerprint))""",
            batch[0][0].position,
        )
        self._db.commit()
        release_memory(self._db)
        return [AuditResult.from_json(row["verdict"], row["diff"]) for row in rows["verdicts"]]

    def _insert(self, table: str, rows: list[dict[str, Any]]) -> None:
        if rows:
            # One JSON parameter: DuckDB takes a millisecond for each row that is bound on its own.
            sql = f"INSERT INTO {table} SELECT unnest(from_json(?, ?), max_depth := 2)"
            self._db.execute(sql, [json.dumps(rows), self._shapes[table]])

    def _replace(self, condition: str, parameter: object) -> None:
        """Moves other runs' verdicts that meet the condition out of `verdicts`."""
        rows, parameters = f"FROM verdicts WHERE run != $1 AND {condition}", [self.run, parameter]
        if scalar(self._db, f"SELECT count(*) {rows}", *parameters):
            for table in DETAILS:
                self._db.execute(
                    f"DELETE FROM {table} WHERE (run, position) IN (SELECT run, position {rows})", parameters
                )
            self._db.execute(f"INSERT INTO replaced_verdicts {rows}", parameters)
            self._db.execute(f"DELETE {rows}", parameters)


def replay(sources: Sequence[Source], id: str, token: str) -> list[AuditResult]:
    """Judges each record with this id in the one state that a finding's token names."""
    records = [(source, record) for source, record in records_in(sources) if record.id == id]
    if not records:
        raise InputError(f"No record has the id {id!r}.", "Give the log that the report names, and the whole id.")
    return [replace(judge(record, AuditSettings(replay=token)), source=source.name) for source, record in records]


def _storable(value: Any) -> Any:
    """DuckDB holds only valid Unicode, and a file's name may be any bytes."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {key: _storable(item) for key, item in value.items()}
    return [_storable(item) for item in value] if isinstance(value, list) else value
