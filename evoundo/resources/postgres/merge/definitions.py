"""Merges three definitions of a table. The keys that are repeated for SQLite follow the objects that they stand for."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from evoundo.resources.postgres import image
from evoundo.resources.postgres.merge.comparison import PostgresComparison, place_of
from evoundo.resources.postgres.statements import made_by_default
from evoundo.resources.sqlite.merge.attempt import EditAttempt
from evoundo.resources.sqlite.merge.definitions import merged_definition
from evoundo.resources.sqlite.merge.schema import Table
from evoundo.resources.sqlite.merge.sql import split_list, tokens


def merged_table(attempt: EditAttempt, old: Table, new: Table, now: Table, in_use: Callable[[str], bool]) -> str:
    comparison = attempt.comparison
    assert isinstance(comparison, PostgresComparison)
    one, other, mine = (_without_keys(table) for table in (old, new, now))
    merged = {c.name: c for c in image.columns_in(merged_definition(attempt, one, other, mine, in_use))}
    columns = [merged[name] for name in dict.fromkeys([*now.definitions, *merged]) if name in merged]  # added last
    keys, own = _keys(now), (made for pair in comparison.objects for made in pair if made)
    if all(attempt.wants(place_of(made)) for made in own if made.relation == now.name and _is_key(made)):
        staying = merged.keys() - new.definitions.keys()
        going = {key for key in _keys(old) - _keys(new) if staying.isdisjoint(_columns_of(key))}
        keys = keys - going | _keys(new) - _keys(old)
    sql = image.table_sql(now.name, columns, sorted(key for key in keys if _columns_of(key) <= merged.keys()))
    return now.sql if tokens(sql) == tokens(now.sql) else sql


def defaults_in(sql: str) -> list[tuple[str, str]]:
    return [(c.name, value) for c in image.columns_in(sql) if c.required and (value := made_by_default(c))]


def _is_key(made: image.PostgresObject) -> bool:
    return made.kind in ("key", "foreign key") or bool(re.match("CREATE UNIQUE INDEX", made.sql))


def _without_keys(table: Table) -> Table:
    """And in one order of columns."""
    columns = sorted(image.columns_in(table.sql))
    definitions = {column.name: column.definition for column in columns}
    return replace(table, sql=image.table_sql(table.name, columns), definitions=definitions)


def _keys(table: Table) -> set[str]:
    return set(split_list(table.sql)[1][len(table.definitions) :])


def _columns_of(key: str) -> set[str]:
    return {tokens(name)[0] for name in split_list(key)[1]}
