"""The counters of sequences. One comes and goes with its sequence, and never goes back."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable

from evoundo.model.answers import NUMBER_TAKEN
from evoundo.resources.postgres import image
from evoundo.resources.postgres.image import PostgresColumn, PostgresObject, PostgresSchema, quote
from evoundo.resources.postgres.merge.comparison import PostgresComparison, place_of
from evoundo.resources.postgres.statements import bare, tokens
from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.attempt import EditAttempt


def merged(attempt: EditAttempt, comparison: PostgresComparison, final: PostgresSchema) -> dict[str, int]:
    found = {}
    is_renamed = bool(comparison.base.counters.keys() - comparison.target.counters.keys())
    for made in sequences(final):
        mine, wanted = final.counters.get(made.name), comparison.target.counters.get(made.name)
        _bar_shared_numbers(attempt, made, comparison, final)
        values = [mine, wanted if mine is None or attempt.selected(place_of(made)) else None]
        if mine is None and (is_renamed or made.relation in attempt.schema.tables):  # later rows have numbers too
            values += past_its_rows(attempt.db, made, final)
        if (value := furthest(made, values)) is not None:
            found[made.name] = value
    return found


def _bar_shared_numbers(
    attempt: EditAttempt, sequence: PostgresObject, comparison: PostgresComparison, final: PostgresSchema
) -> None:
    """The edit and another writer have taken the same number, for a column in which no key would show that."""
    first, end = (side.counters.get(sequence.name) for side in (comparison.base, comparison.target))
    if first is None or end is None or furthest(sequence, [first, end]) == first:
        return
    for table, columns in comparison.target.tables.items():
        for column in (c for c in columns if c in final.tables.get(table, ()) and feeds(sequence, table, c)):
            name, ends = quote(column.name), sorted([first, end])
            counts, among = f"SELECT {name}, count(*) FROM", f"{quote(table)} WHERE {name} BETWEEN ? AND ? GROUP BY 1"
            shared = dict(attempt.db.execute(f"{counts} main.{among} HAVING count(*) > 1", ends))
            own = comparison.db.execute(f"{counts} target.{among}", ends).fetchall() if shared else ()
            if any(shared.get(number, 0) > count for number, count in own if number != end):
                attempt.bar(places.of_table(table), NUMBER_TAKEN)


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
