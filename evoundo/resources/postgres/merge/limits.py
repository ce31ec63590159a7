"""Finds merged rows that Postgres would refuse or round, for a type, a CHECK or a foreign key.

What only Postgres can judge is left to the commit, where a refusal is a conflict too.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from evoundo.resources.postgres.conditions import condition_of
from evoundo.resources.postgres.image import PostgresSchema, quote, unescaped
from evoundo.resources.postgres.merge.comparison import place_of
from evoundo.resources.postgres.statements import bare, tokens
from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.attempt import EditAttempt, Retry
from evoundo.resources.sqlite.merge.comparison import TablePair
from evoundo.resources.sqlite.merge.references import references
from evoundo.resources.sqlite.merge.rows import Row, Rows, pick
from evoundo.resources.sqlite.merge.schema import read_schema
from evoundo.resources.sqlite.merge.sql import Value

_BITS = {"smallint": 15, "integer": 31, "bigint": 63}
_DAY = r"\d{4,}-\d\d-\d\d"
_FLOAT = r"-?\d+(\.\d*[1-9])?(e[+-]\d+)?|NaN|-?Infinity"
_SPELLINGS = {
    "boolean": "[tf]",
    "uuid": "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "date": f"{_DAY}( BC)?|-?infinity",
    "real": _FLOAT,
    "double precision": _FLOAT,
    "numeric": r"-?\d+(\.\d+)?|NaN|-?Infinity",
    "jsonb": r'(?s)[\[{"].*|-?[\d.]+|true|false|null',
}


def bar_breaches(attempt: EditAttempt, was: PostgresSchema, target: PostgresSchema, final: PostgresSchema) -> None:
    known = len(attempt.barred)
    for pair in (pair for pair in attempt.comparison.tables if pair.new and pair.name in final.tables):
        brings = any(made.relation == pair.name and was.objects.get(key) != made for key, made in final.objects.items())
        brings |= any(_is_relabelled(column.type, was, final) for column in final.tables[pair.name])
        for place, reason, row in _breaches(attempt, pair, was, target, final) if brings or pair.changed else ():
            attempt.bar(place, reason, None, None, row)
    if len(attempt.barred) > known:
        raise Retry


def _breaches(
    attempt: EditAttempt, pair: TablePair, was: PostgresSchema, target: PostgresSchema, final: PostgresSchema
) -> Iterator[tuple[str, str, Row | None]]:
    schema = read_schema(attempt.db)
    rows, columns = Rows(attempt.db, schema.tables[pair.name]), final.tables[pair.name]
    is_new = pair.name not in was.tables
    then, wanted = ({column.name: column.type for column in side.tables.get(pair.name, ())} for side in (was, target))
    for name, type in (column[:2] for column in columns if not column.generated):
        column, label = places.of_column(pair.name, name), type.removeprefix("public.")
        is_retyped = then.get(name, type) != type
        for other in (c for c in columns if is_retyped and c.generated and c in was.tables[pair.name]):
            if unescaped(name) in map(bare, tokens(other.generated)):
                yield column, f"is used by {places.of_column(pair.name, other.name)}", None
        if is_retyped or _is_relabelled(type, was, final):
            row = next((row for row in rows.select() if not _fits(row.cells[name], type, final)), None)
            if row and is_retyped:
                yield column, f"holds a later value that does not fit {label}", row
            elif row:
                yield place_of(final.objects["enum", type]), f"would lack a label that {column} holds", row
        elif wanted.get(name, type) != type or ("enum", type) in final.objects:
            for change in pair.changes():
                is_written = change.new and (not change.old or name in change.columns)
                if change.new and is_written and not _fits(change.new.cells[name], type, final):
                    yield change.place, f"has a value for {name} that does not fit its later type {label}", None
    for key, check in final.objects.items():
        if (check.kind, check.relation) == ("check", pair.name) and (condition := condition_of(check, columns)):
            name = tokens(check.name)[-1]
            for row in rows.select(f"NOT {condition} LIMIT 1000"):
                place = places.of_row(pair.name, pick(row, pair.key).values()) if pair.key else pair.place
                if was.objects.get(key) != check and not is_new:
                    yield places.of_constraints(pair.name), f"has a later row that breaks the check {name}", row
                elif any(change.place == place for change in pair.changes()) and place not in attempt.barred:
                    yield place, f"would break the check {name}", row
                else:
                    yield pair.place, f"would break the check {name}", row
    earlier = attempt.schema.tables.get(pair.name)
    for link in references(attempt.db, schema) if earlier and pair.redefined else ():
        spelt = f"FOREIGN KEY ({', '.join(map(quote, link.columns))}) REFERENCES {quote(link.parent)}"
        returns = earlier and link.child == pair.name and spelt not in earlier.sql
        if returns and link.orphans(attempt.db) - link.orphans(attempt.comparison.db, "target"):
            reason = f"has a later row that refers to no row of {places.of_table(link.parent)}"
            yield places.of_constraints(pair.name), reason, None


def _is_relabelled(type: str, was: PostgresSchema, final: PostgresSchema) -> bool:
    old, new = (side.objects.get(("enum", type)) for side in (was, final))
    return bool(old and new and old != new)


def _fits(value: Value, type: str, schema: PostgresSchema) -> bool:
    """Whether a column of this type could hold a value with just this text."""
    if value is None:
        return True
    if type in _BITS:
        return isinstance(value, int) and -(1 << _BITS[type]) <= value < 1 << _BITS[type]
    text, pattern = str(value), _SPELLINGS.get(type, "(?s).*")
    if enum := schema.objects.get(("enum", type)):
        return "'" + text.replace("'", "''") + "'" in tokens(enum.sql)
    if found := re.fullmatch(r"character( varying)?\((\d+)\)", type):
        return len(text) <= int(found[2])
    if found := re.fullmatch(r"\w+\.(?:vector|halfvec)\((\d+)\)", type):
        return text.startswith("[") and text.count(",") + 1 == int(found[1])
    if found := re.fullmatch(r"numeric\((\d+),(\d+)\)", type):
        whole, scale = max(int(found[1]) - int(found[2]), 0), int(found[2])
        pattern = rf"-?(0|\d{{0,{whole}}})" + rf"\.\d{{{scale}}}" * bool(scale) + "|NaN"
    if found := re.fullmatch(r"timestamp(?:\((\d)\))? with(out)? time zone", type):
        zone = "" if found[2] else r"\+00"
        pattern = rf"{_DAY} [\d:]{{8}}(\.\d{{0,{found[1] or 6}}})?{zone}( BC)?|-?infinity"
    return bool(re.fullmatch(pattern, text))
