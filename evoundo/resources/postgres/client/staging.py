"""Brings one table's changed rows to the server, and spells the statements that check and write them all at once."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, count, islice
from typing import NamedTuple

from evoundo.resources.postgres import image
from evoundo.resources.postgres.client.catalog import PostgresCatalog
from evoundo.resources.postgres.client.connection import Session, value_of
from evoundo.resources.postgres.image import PostgresColumn, literal
from evoundo.resources.sqlite.merge.comparison import TablePair
from evoundo.resources.sqlite.merge.sql import Value

_INLINE_ROWS = 200
_FIELDS = "n int, place text, old jsonb, new jsonb, was int, will int"
_numbers = count()


class StagedChange(NamedTuple):
    """A row with a key has only its key and the cells that change. One without has all, and is there `was` times."""

    place: str
    old: str | None
    new: str | None
    was: int
    will: int


def text_of(cell: str) -> str:
    """As COPY prints it. A cast to text differs for some types, and `IS NULL` is true of a composite of NULLs."""
    return f"""(CASE WHEN num_nulls({cell}) = 0 THEN format('%s', {cell}) END COLLATE "C")"""


def _json(cells: Mapping[str, Value]) -> str:
    return json.dumps(
        {name: value if value is None else str(value) for name, value in cells.items()}, ensure_ascii=False
    )


class StagedRows:
    """In the statements, `s` is a staged change and `t` a row of the table."""

    def __init__(self, session: Session, pair: TablePair, catalog: PostgresCatalog, *, keyed: bool) -> None:
        self.name, self.table, self._pair = pair.name, catalog.tables[pair.name], pair
        self.columns = {name: column for name, column in catalog.columns(pair.name).items() if name in pair.columns}
        self.key = pair.key if keyed else ()
        self.events: Counter[str] = Counter()
        self.updated: set[str] = set()
        self.staged = self._send(session, self._keyed() if keyed else self._keyless())

    def _keyed(self) -> Iterator[StagedChange]:
        for change in self._pair.changes() if self.key else ():
            if change.keyed:
                self.updated.update(changed := change.columns)
                self.events["UPDATE" if changed else "DELETE" if change.old else "INSERT"] += 1
                names = [*self.key, *changed] if changed else self.columns
                old, new = (
                    row and _json({name: row.cells[name] for name in names}) for row in (change.old, change.new)
                )
                yield StagedChange(change.place, old or None, new or None, int(bool(old)), int(bool(new)))

    def _keyless(self) -> Iterator[StagedChange]:
        pair, places, gains = self._pair, dict[str, str](), Counter[str]()
        if pair.key and all(self.columns[name].required for name in pair.key):
            return
        for change in pair.changes():
            for row, gain in () if change.keyed else ((change.old, -1), (change.new, 1)):
                if row:
                    places.setdefault(cells := _json({name: row.cells[name] for name in self.columns}), change.place)
                    gains[cells] += gain
        copies = Counter({cells: -gain for cells, gain in gains.items() if not pair.new})
        for row in pair.keyless_rows(0) if gains and pair.old and pair.new else ():
            if (cells := _json({name: row.cells[name] for name in self.columns})) in gains:
                copies[cells] += 1
        for cells, gain in gains.items():
            if gain:
                self.events["INSERT" if gain > 0 else "DELETE"] += 1
                yield StagedChange(places[cells], cells, cells, copies[cells], copies[cells] + gain)

    def _send(self, session: Session, changes: Iterator[StagedChange]) -> str:
        """Many rows go into a temporary table, if the role may make one."""
        rows = ((number, *change) for number, change in enumerate(changes))
        first = list(islice(rows, _INLINE_ROWS))
        if len(first) == _INLINE_ROWS and value_of(
            session, "SELECT has_database_privilege(current_database(), 'TEMP')"
        ):
            name = f"pg_temp.evoundo_rows_{next(_numbers)}"
            session.execute(f"CREATE TABLE {name} ({_FIELDS}) ON COMMIT DROP")
            with session.cursor().copy(f"COPY {name} FROM STDIN") as copy:
                for row in chain(first, rows):
                    copy.write_row(row)
            session.execute(f"ANALYZE {name} (was, will)")
            return name
        values = (
            f"({n}, {literal(place)}, {literal(old or 'null')}::jsonb, {literal(new or 'null')}::jsonb, {was}, {will})"
            for n, place, old, new, was, will in chain(first, rows)
        )
        return f"(SELECT * FROM (VALUES {', '.join(values)}) v (n, place, old, new, was, will))"

    def leave_out(self, numbers: list[int]) -> None:
        self.staged = f"(SELECT * FROM {self.staged} v WHERE n <> ALL ('{{{','.join(map(str, numbers))}}}'::int[]))"

    @property
    def _cells(self) -> str:
        is_partial = self.key and set(self.events) == {"UPDATE"}
        columns = [c for name, c in self.columns.items() if not is_partial or name in (*self.key, *self.updated)]
        texts = ", ".join(text_of(f"t.{column.sql_name}") for column in columns)
        return f"jsonb_object(ARRAY[{', '.join(literal(column.name) for column in columns)}], ARRAY[{texts}])"

    @property
    def _match(self) -> str:
        """The equality of a built-in type finds the row by its index, and that of the texts makes it exact."""
        terms = []
        for column in map(self.columns.__getitem__, self.key):
            value = f"coalesce(s.old ->> {literal(column.name)}, s.new ->> {literal(column.name)})"
            terms += [f"t.{column.sql_name} = {value}::{column.type}"] if "." not in column.type else []
            terms += [f"{text_of(f't.{column.sql_name}')} = {value}"] if column.type not in image.INTEGERS else []
        return " AND ".join(terms) or f"{self._cells} = s.old"

    def lock(self) -> str:
        rows = f"SELECT FROM {self.table.source} t JOIN {self.staged} s ON {self._match} FOR NO KEY UPDATE OF t"
        return f"SELECT count(*) FROM ({rows}) locked"

    def states(self) -> str:
        """For each change: what stands there now, and whether that is as before it, and as after it."""
        joined = f"{self.staged} s LEFT JOIN {self.table.source} t ON {self._match}"
        if not self.key:
            counted = f"SELECT s.n, s.place, s.was, s.will, count(t.ctid) AS now FROM {joined} GROUP BY 1, 2, 3, 4"
            copies = ", ".join(f"{name} || ' such rows' AS {name}" for name in ("was", "will", "now"))
            return f"SELECT n, place, {copies}, now = was AS is_before, now = will AS is_after FROM ({counted}) c"
        found = f"SELECT s.*, CASE WHEN t.ctid IS NOT NULL THEN {self._cells} END AS now FROM {joined} OFFSET 0"
        return (
            "SELECT n, place, old AS was, new AS will, now, "
            "coalesce(now @> old, was = 0 AND now IS NULL) AS is_before, "
            f"coalesce(now @> new, will = 0 AND now IS NULL) AS is_after FROM ({found}) c"
        )

    def _new(self, column: PostgresColumn, kept: str = "") -> str:
        value = f"(s.new ->> {literal(column.name)})::{column.type}"
        return f"CASE WHEN s.new ? {literal(column.name)} THEN {value} ELSE {kept} END" if kept else value

    def delete(self) -> str:
        if self.key:
            condition = f"s.will = 0 AND {self._match}"
            return f"DELETE FROM {self.table.source} t USING {self.staged} s WHERE {condition} RETURNING 1"
        copies = (
            "SELECT t.tableoid AS part, t.ctid AS spot, s.was - s.will AS surplus, "
            "row_number() OVER (PARTITION BY s.n) AS nth "
            f"FROM {self.table.source} t JOIN {self.staged} s ON s.was > s.will AND {self._match}"
        )
        condition = "(t.tableoid, t.ctid) = (s.part, s.spot) AND s.nth <= s.surplus"
        return f"DELETE FROM {self.table.source} t USING ({copies}) s WHERE {condition} RETURNING 1"

    def update(self, values: Mapping[str, str] | None = None) -> str:
        columns = [self.columns[name] for name in sorted(self.updated)]
        values = values or {column.name: self._new(column, f"t.{column.sql_name}") for column in columns}
        settings = ", ".join(f"{self.columns[name].sql_name} = {value}" for name, value in values.items())
        condition = f"s.was = s.will AND {self._match}"
        return f"UPDATE {self.table.source} t SET {settings} FROM {self.staged} s WHERE {condition} RETURNING 1"

    def insert(self) -> str:
        values = ", ".join(map(self._new, self.columns.values()))
        copies = "WHERE was = 0" if self.key else ", generate_series(1, will - was)"
        return self._into(f"SELECT {values} FROM {self.staged} s {copies} ORDER BY n")

    def take_out(self) -> str:
        """Deletes the rows that are to be updated, and gives them as they are to be."""
        values = ", ".join(self._new(column, f"t.{column.sql_name}") for column in self.columns.values())
        condition = f"s.was = s.will AND {self._match}"
        return f"DELETE FROM {self.table.source} t USING {self.staged} s WHERE {condition} RETURNING {values}"

    def put_back(self, taken: str) -> str:
        return self._into(f"SELECT * FROM {taken}")

    def _into(self, rows: str) -> str:
        names = ", ".join(column.sql_name for column in self.columns.values())
        return f"INSERT INTO {image.sql_name(self.name)} ({names}) OVERRIDING SYSTEM VALUE {rows} RETURNING 1"
