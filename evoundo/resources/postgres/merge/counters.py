"""The counters of sequences. One comes and goes with its sequence, is never a conflict, and never goes back."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable

from evoundo.resources.postgres import image
from evoundo.resources.postgres.image import PostgresColumn, PostgresObject, PostgresSchema, quote
from evoundo.resources.postgres.merge.comparison import PostgresComparison, place_of
from evoundo.resources.postgres.statements import bare, tokens
from evoundo.resources.sqlite.merge.attempt import EditAttempt


def merged(attempt: EditAttempt, comparison: PostgresComparison, final: PostgresSchema) -> dict[str, int]:
    found = {}
    is_renamed = bool(comparison.base.counters.keys() - comparison.target.counters.keys())
    for made in sequences(final):
        mine, wanted = final.counters.get(made.name), comparison.target.counters.get(made.name)
        values = [mine, wanted if mine is None or attempt.selected(place_of(made)) else None]
        if mine is None and (is_renamed or made.relation in attempt.schema.tables):  # later rows have numbers too
            values += past_its_rows(attempt.db, made, final)
        if (value := furthest(made, values)) is not None:
            found[made.name] = value
    return found


def sequences(schema: PostgresSchema) -> list[PostgresObject]:
    return [made for made in schema.objects.values() if made.kind in ("sequence", "identity")]


def furthest(sequence: PostgresObject, values: Iterable[int | None]) -> int | None:
    return (min if _falls(sequence) else max)((value for value in values if value is not None), default=None)


def feeds(sequence: PostgresObject, table: str, column: PostgresColumn) -> bool:
    if sequence.kind != "identity":
        return column.default == f"nextval({image.literal(sequence.name)}::regclass)"
    words = tokens(sequence.sql)
    return (sequence.relation, bare(words[words.index("ADD") - 1])) == (table, image.unescaped(column.name))


def past_its_rows(db: sqlite3.Connection, sequence: PostgresObject, schema: PostgresSchema) -> list[int | None]:
    """For each column that takes its values, the first that lies beyond those of the rows."""
    query = "SELECT min({}) - 1 FROM {}" if _falls(sequence) else "SELECT max({}) + 1 FROM {}"
    return [
        db.execute(query.format(quote(column.name), quote(table))).fetchone()[0]
        for table, columns in schema.tables.items()
        for column in columns
        if column.type in image.INTEGERS and feeds(sequence, table, column)
    ]


def _falls(sequence: PostgresObject) -> bool:
    return "INCREMENT -" in sequence.sql
