"""Keeps full-text indexes of other tables' rows in step, while every other trigger is silent."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection, Iterator

from evoundo.planner.database.schema import Dependent, Schema, Table
from evoundo.planner.database.sql import quote, words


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


def keepers(schema: Schema, table: str, index: Table, events: Collection[str]) -> list[Dependent]:
    """The table's own triggers that keep this index and write nothing else, if they cover these events.

    They know what the application indexes, and cost only the rows that change. Without them the index is rebuilt.
    """
    found = [
        trigger
        for trigger in schema.dependents.values()
        if trigger.type == "trigger"
        and trigger.table.lower() == table.lower()
        and written_by(trigger) == {index.name.lower()}
        and "raise" not in words(trigger.sql)
    ]
    return found if set(events) <= set(map(_event, found)) else []


def _event(trigger: Dependent) -> str:
    return next(word for word in words(trigger.sql)[3:] if word in ("insert", "update", "delete"))


def written_by(trigger: Dependent) -> set[str]:
    """The tables that a trigger writes to, in lower case."""
    body = words(trigger.sql)
    body = body[body.index("begin") :]
    written = set()
    for position, word in enumerate(body[:-2]):
        if word == "into" or (word == "from" and body[position - 1] == "delete"):
            written.add(body[position + 1])
        elif word == "update" and body[position - 1] != "do":
            written.add(body[position + (3 if body[position + 1] == "or" else 1)])
    return written
