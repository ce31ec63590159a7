"""What a trigger does, as far as its text says."""

from __future__ import annotations

from evoundo.resources.sqlite.merge.schema import Schema, SchemaObject
from evoundo.resources.sqlite.merge.sql import words


def on(schema: Schema, table: str) -> list[SchemaObject]:
    return [d for d in schema.dependents.values() if d.type == "trigger" and d.table.lower() == table.lower()]


def event_of(trigger: SchemaObject) -> str:
    return next(word for word in words(trigger.sql)[3:] if word in ("insert", "update", "delete"))


def written_by(trigger: SchemaObject) -> set[str]:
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


def counters(schema: Schema) -> dict[str, set[str]]:
    """For each table, the columns in which a trigger keeps a total with `SET n = n + ...`."""
    found: dict[str, set[str]] = {}
    for trigger in (dependent for dependent in schema.dependents.values() if dependent.type == "trigger"):
        body = words(trigger.sql)
        summed = {word for at, word in enumerate(body) if body[at + 1 : at + 4] in (["=", word, "+"], ["=", word, "-"])}
        for name, table in schema.tables.items() if summed else ():
            if name.lower() in written_by(trigger):
                found.setdefault(name, set()).update(column for column in table.columns if column.lower() in summed)
    return found
