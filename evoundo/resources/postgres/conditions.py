"""Says a CHECK of Postgres in SQLite's terms, where it is so plain that both must give the same answer."""

from __future__ import annotations

import re
from collections.abc import Iterable

from evoundo.resources.postgres import image
from evoundo.resources.postgres.image import PostgresColumn, PostgresObject
from evoundo.resources.postgres.statements import bare, tokens

_TEXT = re.compile(r"text|character varying(\(\d+\))?")
_NUMBER = re.compile(r"smallint|integer|bigint|double precision|numeric(\([\d,]+\))?")
_TO_NUMBER = re.compile(r"'(-?[\d.]+)'::(?:integer|bigint|numeric)\b|'(?:[^']|'')*'")
_CAST = re.compile(r"::(?:text|character varying|numeric|double precision)(?:\[\])?(?![\w(])|('(?:[^']|'')*')")
_LIST = re.compile(r"(= ANY|<> ALL) \(ARRAY\[((?:'(?:[^']|'')*'|[^]'])*)\]\)|('(?:[^']|'')*')")
_ORDER = ("<", ">", "<=", ">=")
_SAME = {"(", ")", ",", "=", "<>", *_ORDER, "AND", "OR", "NOT", "IS", "NULL", "IN", "true", "false"}
_FUNCTIONS = {"length": "length", "char_length": "length", "btrim": "trim"}


def condition_of(check: PostgresObject, columns: Iterable[PostgresColumn]) -> str | None:
    """None where only Postgres can judge it."""
    if not (found := re.fullmatch(r"(?s).*? CHECK (\(.*\))", check.sql)):
        return None
    sql = _TO_NUMBER.sub(lambda match: f"({match[1]})" if match[1] else match[0], found[1])
    sql = _CAST.sub(lambda match: match[1] or "", sql)
    sql = _LIST.sub(lambda match: match[3] or f"{'IN' if match[1] == '= ANY' else 'NOT IN'} ({match[2]})", sql)
    known = {image.unescaped(column.name): column for column in columns if not column.generated}
    parts, words, kinds = tokens(sql), list[str](), set[str]()
    for before, token, after in zip(("", *parts), parts, (*parts[1:], ""), strict=False):
        if after == "(" and token in _FUNCTIONS:
            words.append(_FUNCTIONS[token])
        elif token in _SAME or re.fullmatch(r"[\d.]+", token) or (before, token) == ("(", "-") or token[0] == "'":
            words.append(token)
            kinds |= {"text"} if token[0] == "'" else set()
        elif not (column := known.get(bare(token))):
            return None
        elif _NUMBER.fullmatch(column.type):
            words.append(f"(+CAST({image.quote(column.name)} AS NUMERIC))")
            kinds.add("number")
        elif column.type == "boolean":
            words.append(f"({image.quote(column.name)} = 't')")
        elif after == "IS" or (_TEXT.fullmatch(column.type) and not column.collation):
            words.append(image.quote(column.name))
            kinds |= set() if after == "IS" or {"length", "char_length"} & set(parts) else {"text"}
        else:
            return None
    # The order of texts depends on a collation, and a cast may have stood between a text and a number.
    is_unsure = "text" in kinds and ("number" in kinds or not set(parts).isdisjoint(_ORDER))
    return None if is_unsure else " ".join(words)
