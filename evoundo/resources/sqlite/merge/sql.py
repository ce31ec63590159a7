"""SQL text and values, kept exactly: quoted names, tokens, storage classes, and text that is not UTF-8."""

from __future__ import annotations

import hashlib
import re
import sqlite3
from collections.abc import Iterable
from functools import lru_cache


class RawText(bytes):
    """A TEXT value that is not valid UTF-8."""


Value = int | float | str | bytes | None

TOKEN = re.compile(
    r"""\s+|--[^\n]*|/\*.*?(?:\*/|\Z)"""
    r"""|('(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\]|[\w$\x80-\U0010ffff]+|.)""",
    re.S | re.A,
)


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def names(columns: Iterable[str]) -> str:
    return ", ".join(map(quote, columns))


def unquote(token: str) -> str:
    if token[0] == "[":
        return token[1:-1]
    return token[1:-1].replace(token[0] * 2, token[0]) if token[0] in "\"'`" else token


@lru_cache(maxsize=1024)
def tokens(sql: str) -> tuple[str, ...]:
    """A statement without its layout, comments and quotes around names, which ALTER TABLE rewrites."""
    found = [token for token in TOKEN.findall(sql) if token]
    # A table's own name may stand in the quotes of a string.
    return tuple(t if t[0] == "'" and found[at - 1] != "TABLE" else unquote(t) for at, t in enumerate(found))


def words(sql: str) -> list[str]:
    """The tokens in lower case and with no quotes at all, to look for a name or a keyword."""
    return [unquote(token).lower() for token in TOKEN.findall(sql) if token]


def alike(one: str | None, other: str | None) -> bool:
    return one == other or (one is not None and other is not None and tokens(one) == tokens(other))


def split_list(sql: str) -> tuple[str, list[str], str]:
    """What precedes the first bracket, the items inside it, and what follows it."""
    depth, head = 0, sql
    items: list[list[re.Match[str]]] = [[]]
    tail = ""
    for match in TOKEN.finditer(sql):
        depth -= match[1] == ")"
        if depth == 0 and match[1] == ")":
            tail = sql[match.end() :]
            break
        if depth == 0 and match[1] == "(":
            head = sql[: match.start()]
        elif depth == 1 and match[1] == ",":
            items.append([])
        elif depth and match[1]:
            items[-1].append(match)
        depth += match[1] == "("
    return head, [sql[item[0].start() : item[-1].end()] for item in items if item], tail


def read_text(data: bytes) -> str | RawText:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return RawText(data)


def mark(value: Value) -> str:
    """The placeholder that binds this value in its own storage class."""
    return "CAST(? AS TEXT)" if isinstance(value, RawText) else "?"


def identical(one: Value, other: Value) -> bool:
    """Unlike Python and SQL, tells 1 from 1.0."""
    return type(one) is type(other) and one == other


def identical_sql(one: Iterable[str], other: Iterable[str]) -> str:
    """`identical` as a condition on two lists of expressions, whatever their affinities and collations."""
    terms = [
        f"(+{a} IS +{b} COLLATE BINARY AND typeof({a}) = typeof({b}))" for a, b in zip(one, other, strict=True)
    ] or ["1"]
    # Nested in groups, because SQLite allows more columns in a table than levels in an expression.
    return "(" + " AND ".join(f"({' AND '.join(terms[i : i + 50])})" for i in range(0, len(terms), 50)) + ")"


def literal(value: Value) -> str:
    match value:
        case None:
            return "NULL"
        case RawText():
            return f"CAST(x'{value.hex()}' AS TEXT)"
        case bytes():
            return f"x'{value.hex()}'"
        case str() if "\0" in value:
            return literal(RawText(value.encode()))
        case str():
            return "'" + value.replace("'", "''") + "'"
    return repr(value).replace("inf", "9e999")


def digest(values: Iterable[Value]) -> bytes:
    return hashlib.blake2b(",".join(map(literal, values)).encode(), digest_size=16).digest()


def exists(db: sqlite3.Connection, query: str) -> bool:
    return bool(db.execute(f"SELECT EXISTS ({query})").fetchone()[0])
