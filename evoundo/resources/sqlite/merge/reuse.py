"""Tells an edited row from a new one that got a deleted row's number, and moves such a one out of the way."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count

from evoundo.model import address
from evoundo.resources.sqlite.merge import fulltext, places, triggers
from evoundo.resources.sqlite.merge.attempt import EditAttempt
from evoundo.resources.sqlite.merge.comparison import TablePair
from evoundo.resources.sqlite.merge.references import ForeignKey, references
from evoundo.resources.sqlite.merge.rows import Row, Rows
from evoundo.resources.sqlite.merge.schema import Table, read_schema
from evoundo.resources.sqlite.merge.sql import Value, identical, quote, split_list, words

_TIME_OR_FLAG = re.compile(r"(?i)\d{4}-\d\d-\d\d([T ]\d\d:[\d:.Z +-]+(UTC)?)?|true|false|yes|no|on|off")
# The name of an identifier, or of a time that is written once.
_SET_ONCE = re.compile(r"(?i:(^|_)[ug]?id$|^(created|inserted))|[a-z]I[dD]$")


def may_be_another(table: Table, key: Sequence[str], others: Sequence[str], old: Row, now: Row) -> bool:
    """`others` are the columns that the edit leaves alone. Later work seldom rewrites them all."""
    if not _is_given_out(table, key, now):
        return False
    telling = [name for name in others if old.cells[name] not in (None, table.default(name))]
    if any(identical(old.cells[name], now.cells[name]) for name in telling):
        return False
    return len(telling) > 1 or any(_identifies(table, name, old.cells[name], now.cells[name]) for name in telling)


def _is_given_out(table: Table, key: Sequence[str], row: Row) -> bool:
    """Whether the key is a number that SQLite gives to the next row once it is free."""
    is_number = len(key) == 1 and type(row.cells[key[0]]) is int and not table.rowid
    return is_number and not {"autoincrement", "without"} & set(words(table.sql))


class NewNumbers:
    """Gives a later row another number, where nothing in the database knows it by the one that it has."""

    def __init__(self, attempt: EditAttempt, pair: TablePair, rows: Rows) -> None:
        self.attempt, self.pair, self.rows = attempt, pair, rows

    def make_way(self, place: str, old: Row, now: Row) -> str | None:
        """Moves `now` from the place of `old`, and says where to. None if it has to stay."""
        attempt, table, key = self.attempt, self.rows.table, self.pair.key
        if attempt.answers.to(address.join(attempt.path, place)) or not _is_given_out(table, key, now):
            return None
        if table.kind != "ordinary" or self._is_copied or self.rows.successor(old) or self._is_referred_to(now):
            return None
        self.rows.delete(now)
        self.rows.insert(Row({**now.cells, key[0]: (number := next(self._free))}))
        return places.of_row(self.pair.name, [number])

    def _is_referred_to(self, row: Row) -> bool:
        """A row that the target has too is the old one's, and has only come back before it."""
        wanted = {pair.name: pair.rows[1] for pair in self.attempt.comparison.tables}
        for link, children in self._children:
            target = wanted.get(link.child)
            for child in children.select(f"{quote(link.columns[0])} = ?", [row.cells[link.targets[0]]]):
                if not (target and target.table.columns == children.table.columns and target.matching(child.cells)):
                    return True
        return False

    @cached_property
    def _children(self) -> list[tuple[ForeignKey, Rows]]:
        schema, own = read_schema(db := self.attempt.db), (self.pair.name, self.pair.key)
        links = (link for link in references(db, schema) if (link.parent, link.targets) == own)
        return [(link, Rows(db, schema.tables[link.child])) for link in links]

    @cached_property
    def _is_copied(self) -> bool:
        """Whether a trigger may have written its number elsewhere. An index of the table's text follows the row."""
        schema, name = self.attempt.schema, self.pair.name
        indexes = {index.name.lower() for index in fulltext.indexes_of(schema, name)}
        return any(triggers.written_by(trigger) - indexes - {name.lower()} for trigger in triggers.on(schema, name))

    @cached_property
    def _free(self) -> Iterator[int]:
        (key,) = self.pair.key
        (highest,) = self.attempt.db.execute(f"SELECT max({quote(key)}) FROM {self.rows.source}").fetchone()
        coming = (change.new.cells[key] for change in self.pair.changes() if change.new)
        return count(max(number for number in (highest, *coming) if isinstance(number, int)) + 1)


def _identifies(table: Table, column: str, *values: Value) -> bool:
    """Whether the column may say whose row it is, unlike a counter, a timestamp or a flag."""
    if _SET_ONCE.search(column) or not all(map(is_number_time_or_flag, values)):
        return True
    items = map(words, split_list(table.sql)[1])
    return any(column.lower() in item and {"references", "unique"} & set(item) for item in items)


def is_number_time_or_flag(value: Value) -> bool:
    return bool(_TIME_OR_FLAG.fullmatch(value)) if isinstance(value, str) else not isinstance(value, bytes)
