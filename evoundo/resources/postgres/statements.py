"""Reads the SQL that Postgres prints, and writes the tables of an image as Postgres would define them.

Postgres prints keywords in upper case, and each name of the user's with its schema.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from evoundo.resources.postgres import image
from evoundo.resources.postgres.image import PostgresColumn, PostgresObject

_TOKEN = re.compile(r"""'((?:[^']|'')*)'::regclass|('(?:[^']|'')*'|"(?:[^"]|"")*"|\d+\.\d+|[\w$]+|::|[<>]=|<>|\S)""")
_GROUPS = {"materialized view": "view", "enum": "type", "domain": "type", "sequence owner": "sequence"}
_NOW = re.compile(
    r"(timezone\('\w+'::text, |\()?(now\(\)|\w+_timestamp\(\)|(CURRENT_|LOCAL)(TIMESTAMP|DATE)(\(\d\))?)"
    r"( AT TIME ZONE '\w+'::text)?\)?"
)
_BY_NAME = ("index", "view", "materialized view", "trigger")


@lru_cache(maxsize=1024)
def tokens(sql: str) -> tuple[str, ...]:
    """With their quotes. The name in `nextval('public.s'::regclass)` counts as a name."""
    found = _TOKEN.findall(sql)
    return tuple(token for name, own in found for token in (tokens(name.replace("''", "'")) if name else [own]))


def bare(token: str) -> str:
    return token[1:-1].replace('""', '"') if token[:1] == '"' else token


def label(made: PostgresObject) -> tuple[str, str] | None:
    """The two parts of an address such as `index:by_date`. None for what belongs to the constraints of its table."""
    if made.relation and made.kind not in _BY_NAME:
        return None
    name = re.sub(r'"((?:[^"]|"")*)"', lambda match: bare(match[0]), made.name.removeprefix("public."))
    return _GROUPS.get(made.kind, made.kind).replace(" ", "-"), name


def column_text(column: PostgresColumn) -> str:
    clauses = {"COLLATE": column.collation, "GENERATED ALWAYS AS": column.generated, "DEFAULT": column.default}
    words = [_name(image.unescaped(column.name)), column.type.removeprefix("public.")]
    words += [f"{word} {text}" for word, text in clauses.items() if text]
    return " ".join(words) + " NOT NULL" * column.required


def table_text(name: str, columns: Iterable[PostgresColumn]) -> str:
    schema, own = image.split_name(name)
    prefix = "" if schema == "public" else f"{_name(schema)}."
    return f"CREATE TABLE {prefix}{_name(own)} ({', '.join(map(column_text, columns))})"


def _name(name: str) -> str:
    return name if re.fullmatch(r"[a-z_][a-z0-9_]*", name) else image.quote(name)


def made_by_default(column: PostgresColumn) -> str | None:
    """SQLite's expression for a default that is the time or a random id, with the text that Postgres would print."""
    if _NOW.fullmatch(column.default) and column.type.startswith(("timestamp", "date")):
        zone = " || '+00'" * column.type.endswith(" with time zone")
        return "date('now')" if column.type == "date" else f"datetime('now'){zone}"
    if column.type == "uuid" and re.fullmatch(r"(gen_random_uuid|uuidv4|\w+\.uuid_generate_v4)\(\)", column.default):
        digits = [f"substr(hex(randomblob(6)), 1, {count})" for count in (8, 4, 3, 3, 12)]
        return f"lower(printf('%s-%s-4%s-8%s-%s', {', '.join(digits)}))"
    return None
