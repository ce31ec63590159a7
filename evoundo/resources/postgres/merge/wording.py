"""Rewrites what SQLite's merger says of an image, so that it shows the types and values of Postgres."""

from __future__ import annotations

import re

from evoundo.resources.postgres import image
from evoundo.resources.postgres.image import PostgresSchema
from evoundo.resources.postgres.statements import column_text, table_text
from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.sql import tokens

_NUMBER = re.compile(r"real|double precision|numeric(\([\d,]+\))?")
_VECTOR = re.compile(r"'\[((?:[-+.\de]+,){3})(?:[-+.\de]+,){5,}[-+.\de]+\]'")


def shown(text: str | None, place: str, *schemas: PostgresSchema) -> str | None:
    """`text` is what stands at the place, in one of these."""
    if not text or places.parts(place)[0] != "table":
        return text
    if re.match(r'(CREATE TABLE "([^"]|"")*" \()?"([^"]|"")*" (INTEGER|TEXT) CONSTRAINT \'', text):
        columns = image.columns_in(text)
        return column_text(columns[0]) if text[0] == '"' else table_text(tokens(text)[2], columns)
    table = places.parts(place)[1]
    types = {column.name: column.type for schema in schemas for column in schema.tables.get(table, ())}
    cell = rf"(^|, )({'|'.join(map(re.escape, types))}) = ('(?:[^']|'')*+')"
    return re.sub(cell, lambda found: f"{found[1]}{found[2]} = {_value(found[3], types.get(found[2], ''))}", text)


def _value(literal: str, type: str) -> str:
    if type == "boolean":
        return {"'t'": "true", "'f'": "false"}.get(literal, literal)
    if _NUMBER.fullmatch(type) and literal[-2:-1].isdigit():
        return literal[1:-1]
    if type == "bytea" and len(literal) > 132:
        return f"<{len(literal) // 2 - 2:,} bytes>"
    if re.search(r"\b(vector|halfvec)\b", type) and (vector := _VECTOR.fullmatch(literal)):
        return f"'[{vector[1]}…]' ({literal.count(',') + 1:,} numbers)"
    return literal
