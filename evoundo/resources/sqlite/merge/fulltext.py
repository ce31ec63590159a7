"""Keeps full-text indexes of other tables' rows in step, while every other trigger is silent."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator

from evoundo.resources.sqlite.merge import triggers
from evoundo.resources.sqlite.merge.comparison import ImageComparison, TablePair
from evoundo.resources.sqlite.merge.schema import Schema, SchemaObject, Table
from evoundo.resources.sqlite.merge.sql import quote, words


def rebuild_index(db: sqlite3.Connection, table: Table) -> None:
    if table.kind == "external":
        try:
            db.execute(f"INSERT INTO {quote(table.name)} ({quote(table.name)}) VALUES ('rebuild')")
        except sqlite3.OperationalError as error:
            # An index whose content table is gone has nothing to be in step with.
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise


def indexes_of(schema: Schema, table: str) -> Iterator[Table]:
    """The external-content indexes that read this table, directly or through views."""
    feeds = {table.lower()}
    views = {name.lower(): set(words(view.sql)) for (type, name), view in schema.dependents.items() if type == "view"}
    while more := {name for name, used in views.items() if used & feeds} - feeds:
        feeds |= more
    return (t for t in schema.tables.values() if t.kind == "external" and t.options["content"].lower() in feeds)


def upkeep(comparison: ImageComparison, pair: TablePair, now: Schema) -> tuple[list[SchemaObject], set[str]]:
    """The triggers to leave running while this table's rows are written, and the indexes to rebuild instead.

    The table's own triggers know what the application indexes, and cost only the rows that change. They serve if they
    write nothing else, cover every kind of write, and are not themselves part of the edit.
    """
    running, stale = [], set()
    name = pair.name.lower()
    edited = {d.table.lower() for both in comparison.dependents for d in both if d and d.type == "trigger"}
    edited |= {other.name.lower() for other in comparison.tables if other.redefined or not (other.old and other.new)}
    for index in indexes_of(now, pair.name):
        keepers = [
            trigger
            for trigger in triggers.on(now, name)
            if triggers.written_by(trigger) == {index.name.lower()} and "raise" not in words(trigger.sql)
        ]
        events = {"insert", "delete"} | ({"update"} if any(c.old and c.new for c in pair.changes()) else set())
        if edited.isdisjoint((name, index.name.lower())) and events <= set(map(triggers.event_of, keepers)):
            running += keepers
        else:
            stale.add(index.name)
    return running, stale
