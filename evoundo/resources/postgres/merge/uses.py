"""Which names a database has, and which of them each object and column needs, as far as its text says."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from evoundo.resources.postgres import image
from evoundo.resources.postgres.image import PostgresObject, PostgresSchema
from evoundo.resources.postgres.merge.comparison import place_of
from evoundo.resources.postgres.statements import bare, column_text, tokens
from evoundo.resources.sqlite.merge import places

Name = tuple[str, ...]  # a schema, then a table, view, type, sequence or function in it, then a column
_NAMED = ("schema", "enum", "domain", "type", "function", "sequence", "view", "materialized view")
_BEFORE_NO_COLUMN = ("::", "AS", "CONSTRAINT", "INDEX", "USING", "TRIGGER", "POLICY", "RULE")


class NameUser(NamedTuple):
    """An object, or the definition of a column."""

    place: str
    table: str
    sql: str
    made: PostgresObject | None = None
    function: str = ""  # that a trigger runs

    def uses(self, name: Name) -> bool:
        if self.made and self.made.kind == "function":
            return _is_in_function(name, self.sql)
        is_own = bool(self.table) and image.split_name(self.table) == name[:2]
        own, _, parent = self.sql.partition(" REFERENCES ") if self.is_foreign_key else (self.sql, "", "")
        if len(name) < 3:
            return is_own or _has(self.sql, name)
        if is_own and re.search(rf'(?i)\b(new|old)\."?{re.escape(name[2])}\b', self.function):
            return True
        return any(
            _has_column(sql, name) for sql, own in ((own, is_own), (parent, False)) if own or _has(sql, name[:2])
        )

    @property
    def is_foreign_key(self) -> bool:
        return bool(self.made and self.made.kind == "foreign key")


def user_of(made: PostgresObject) -> NameUser:
    return NameUser(place_of(made), made.relation, made.sql, made)


def users_in(schema: PostgresSchema) -> Iterator[NameUser]:
    for made in schema.objects.values():
        called = re.search(r" EXECUTE FUNCTION (.*?)\(", made.sql) if made.kind == "trigger" else None
        function = called and schema.objects.get(("function", f"{called[1]}()"))
        yield user_of(made)._replace(function=function.sql if function else "")
    for table, columns in schema.tables.items():
        yield from (NameUser(places.of_column(table, c.name), table, _needs_of(c)) for c in columns)


def _needs_of(column: image.PostgresColumn) -> str:
    """Its text, with its type as a cast, in which no word is a column."""
    return column_text(column._replace(type=f"::{column.type}"))


def names_in(schema: PostgresSchema) -> dict[Name, str]:
    """With their places."""
    found: dict[Name, str] = {}
    for made in (made for made in schema.objects.values() if made.kind in _NAMED):
        found[tuple(map(bare, tokens(made.name)[:3:2]))] = place_of(made)
    for table, columns in schema.tables.items():
        found[own := image.split_name(table)] = places.of_table(table)
        found |= {(*own, image.unescaped(column.name)): places.of_column(table, column.name) for column in columns}
    return found


def _has(sql: str, name: Name) -> bool:
    words, wanted = [*map(bare, tokens(sql))], [name[0], ".", *name[1:]]
    return any(words[at : at + len(wanted)] == wanted for at, word in enumerate(words) if word == name[0])


def _has_column(sql: str, name: Name) -> bool:
    words = ["", "", *map(bare, tokens(sql)), "", ""]
    aliases = {words[at + 1] for at, word in enumerate(words) if word == name[1] and words[at - 1] == "."}
    return any(
        words[at - 2] in {name[1], "new", "old", *aliases} if words[at - 1] == "." else words[at + 1] not in ("(", ".")
        for at, word in enumerate(words)
        if word == name[2] and words[at - 1] not in _BEFORE_NO_COLUMN
    )


def _is_in_function(name: Name, sql: str) -> bool:
    """Its body is as its author wrote it, and may leave out the schema."""
    if len(name) == 1:
        return _has(sql, name)
    schema, table, *column = map(re.escape, name)
    reads = rf'(?i)\b(from|into|update|join)\s+("?{schema}"?\.)?"?{table}\b'
    if column:
        return any(re.search(reads, one) and re.search(rf"(?i)\b{column[0]}\b", one) for one in sql.split(";"))
    return bool(re.search(reads, sql)) or _has(sql, name)
