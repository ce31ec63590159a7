"""Carries out the steps of a plan that lie inside a database."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable

from evoundo.model import address
from evoundo.model.errors import InputError
from evoundo.model.plan import Step
from evoundo.resources.sqlite.merge import dependents, fulltext, places, triggers
from evoundo.resources.sqlite.merge.describe import rows_at
from evoundo.resources.sqlite.merge.rows import Row, Rows
from evoundo.resources.sqlite.merge.schema import PRAGMAS, Schema, Table, drop_table, read_schema
from evoundo.resources.sqlite.merge.sql import quote

_HINT = (
    "In a database, `remove` takes any place, and `set` takes a row (an object of columns) or a pragma (an integer)."
)


def covering(steps: Iterable[Step]) -> Callable[[str], bool]:
    """Whether one of these steps names a place, or the table or the file that holds it."""
    named = {address.split(step.address)[1] for step in steps}
    return lambda place: not named.isdisjoint(("", place, place.partition("/")[0]))


def write(db: sqlite3.Connection, step: Step) -> None:
    """A `remove` or a `set`. No trigger fires: a plan names every place that it changes."""
    type, name, rest = places.parts(address.split(step.address)[1])
    schema = read_schema(db)
    table = schema.tables.get(name) if type == "table" else None
    if type == "pragma" and name in PRAGMAS and isinstance(value := 0 if step.op == "remove" else step.value, int):
        db.execute(f"PRAGMA {name} = {int(value)}")
    elif table and table.columns and rest and not rest.startswith("."):
        _write_row(db, schema, table, rest, step)
    elif step.op != "remove":
        raise InputError(f"Cannot carry out `{step.op} {step.address}`.", _HINT)
    elif table and not rest:
        drop_table(db, table)
    elif table:
        for column in table.definitions:
            if places.of_column(name, column).endswith(f"/{rest}"):
                db.execute(f"ALTER TABLE {quote(name)} DROP COLUMN {quote(column)}")
    elif dependent := schema.dependents.get((type, name)):
        dependents.drop(db, dependent)


def _write_row(db: sqlite3.Connection, schema: Schema, table: Table, name: str, step: Step) -> None:
    cells = step.value
    plain = isinstance(cells, dict) and not any(isinstance(value, dict | list) for value in cells.values())
    if step.op != "remove" and not (step.op == "set" and plain and cells and cells.keys() <= set(table.columns)):
        raise InputError(f"Cannot carry out `{step.op} {step.address}`.", _HINT)
    silent = triggers.on(schema, table.name)
    for trigger in silent:
        dependents.drop(db, trigger)
    rows = Rows(db, table)
    found = rows_at(rows, name)
    for row in found:
        if step.op == "remove":
            rows.delete(row)
        else:
            rows.update(row, cells)
    if step.op == "set" and not found:
        key = {} if name.startswith("@") else dict(zip(table.key, places.key_in(name), strict=False))
        rows.insert(Row(key | cells))
    for trigger in silent:
        db.execute(trigger.sql)
    for index in fulltext.indexes_of(schema, table.name):
        fulltext.rebuild_index(db, index)
