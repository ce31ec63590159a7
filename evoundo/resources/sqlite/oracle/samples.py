"""Small stand-ins for a large pair of databases: both schemas, and the same choice of rows from each."""

from __future__ import annotations

import re
import sqlite3
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from itertools import groupby

from evoundo.model.content import Content
from evoundo.resources.sqlite import vec0
from evoundo.resources.sqlite.errors import DAMAGE, blame_machine
from evoundo.resources.sqlite.oracle.comparison import in_step
from evoundo.resources.sqlite.oracle.tables import (
    StoredTable,
    Values,
    connect,
    definitions,
    lexemes,
    opened,
    quoted,
    rows,
    schema,
    tables,
)
from evoundo.resources.sqlite.oracle.unlike_rows import unlike_rows
from evoundo.resources.sqlite.oracle.vectors import equals, placeholder, with_small_chunks

_SAMPLED_ABOVE = 256 << 10
_CHANGED, _FIRST = 100, 20  # rows of each table
_OTHER_TABLES = 8  # of those that have nothing to do with the change
_PARENTS = 2000  # rows in all that are taken because a foreign key leads to them
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")

_Choice = dict[str, dict[Values, None]]  # for each table, the keys of its rows, in order


def sample(before: Content, after: Content, whole: Collection[str] = ()) -> tuple[Content, Content]:
    """A pair that cannot be copied row by row is kept whole. The tables in `whole` describe the others, so all stay."""
    if max(before.size, after.size) <= _SAMPLED_ABOVE:
        return before, after
    try:
        with opened(before, other=after) as old_db, opened(after, other=before) as new_db:
            unlike = unlike_rows(before, after)
            old, new = _Source(old_db, unlike), _Source(new_db, unlike)
            if old.contentless_index_differs(new) or new.contentless_index_differs(old):
                return before, after
            choice: _Choice = defaultdict(dict)
            for one, other in ((old, new), (new, old)):
                for name, table in one.with_rows.items():
                    keys = one.keys(table) if name in whole else one.keys_of_note(table, other.with_rows.get(name))
                    choice[name] |= dict.fromkeys(keys)
            _add_parents(choice, (old, new))
            pair = old.copy(choice), new.copy(choice)
            return pair if whole else _with_few_tables(*pair)
    except (*DAMAGE, UnicodeEncodeError) as error:
        blame_machine(error)
        return before, after


def _with_few_tables(before: Content, after: Content) -> tuple[Content, Content]:
    """Each state costs time for every table, and some agents keep over a hundred in one database."""
    with opened(before, writable=True) as old, opened(after, writable=True) as new:
        sides = [_tables_with_their_parts(db) for db in (old, new)]
        names = sorted(sides[0].keys() | sides[1].keys())
        words = {name: {word for side in sides for word in side.get(name, (set(), ()))[0]} for name in names}
        needed = {name for name in names if sides[0].get(name) != sides[1].get(name) or "virtual" in words[name]}
        while tied := {a for a in names for b in needed if a not in needed and (a in words[b] or b in words[a])}:
            needed |= tied
        # One that refers to another, or has a trigger or a view, goes only together with those.
        others = [name for name in names if name not in needed]
        alone = [a for a in others if not any(a in words[b] or b in words[a] for b in others if b != a)]
        if len(others) <= _OTHER_TABLES:
            return before, after
        for db in old, new:
            for type, name in db.execute(
                "SELECT type, name FROM sqlite_master WHERE type IN ('table', 'view')"
            ).fetchall():
                if name.lower() in others and name.lower() not in alone[:_OTHER_TABLES]:
                    db.execute(f"DROP {type} {quoted(name)}")
            db.execute("VACUUM")
        return Content(old.serialize()), Content(new.serialize())


def _tables_with_their_parts(db: sqlite3.Connection) -> dict[str, tuple[set[str], object]]:
    """For each table and view: the words that define it, its indexes and its triggers, and all that may change."""
    stored, views = tables(db), schema(db, "view")
    found: dict[str, tuple[set[str], object]] = {}
    for name in (*stored, *views):
        query = "SELECT sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND sql NOT NULL ORDER BY name"
        sql = [text for (text,) in db.execute(query, [name])]
        words = {word.strip("'").lower() for text in sql for word in lexemes(text)}
        found[name.lower()] = words, (sql, repr(list(rows(db, stored[name]))) if name in stored else "")
    return found


def _add_parents(choice: _Choice, sources: Sequence[_Source]) -> None:
    """Without them a row would be an orphan, which no undo may bring back."""
    pending, added = deque((name, key) for name, keys in choice.items() for key in keys), 0
    while pending and added < _PARENTS:
        child = pending.popleft()
        for name, key in [parent for source in sources for parent in source.parents_of(*child)]:
            if key not in choice[name]:
                choice[name][key], added = None, added + 1
                pending.append((name, key))


class _Source:
    """One of the pair. The other is attached to its connection."""

    def __init__(self, db: sqlite3.Connection, unlike: dict[str, str]) -> None:
        self._db, self._tables, self._unlike = db, tables(db), unlike
        self.with_rows = {name: table for name, table in self._tables.items() if table.columns}

    def contentless_index_differs(self, other: _Source) -> bool:
        """Such an index has no rows that could be copied."""
        pairs = ((table, other._tables.get(name)) for name, table in self._tables.items() if table.content == "")
        return any(not theirs or not in_step(rows(self._db, own), rows(other._db, theirs)) for own, theirs in pairs)

    def keys(self, table: StoredTable) -> Iterator[Values]:
        return self._db.execute(f"SELECT {_listed(_key(table))} FROM main.{quoted(table.name)}")

    def keys_of_note(self, table: StoredTable, theirs: StoredTable | None) -> Iterator[Values]:
        """Those of its first rows, and of rows that the other side lacks or has with other values."""
        select = f"SELECT {_listed(_key(table))} FROM main.{quoted(table.name)} AS own"
        if theirs is None or len(_key(theirs)) != len(_key(table)):
            yield from self._db.execute(f"{select} LIMIT {_CHANGED}")
            return
        yield from self._db.execute(f"{select} LIMIT {_FIRST}")
        yield from self._db.execute(f"{self._differing(select, table, theirs)} LIMIT {_CHANGED}")
        for column in (quoted(column) for column in table.columns if column not in theirs.columns):
            yield from self._db.execute(f"{select} WHERE {column} IS NOT NULL LIMIT {_CHANGED}")

    def _differing(self, select: str, table: StoredTable, theirs: StoredTable) -> str:
        """Each row is looked up by its key. Where no index serves that, both tables are sorted instead."""
        if table.module == "vec0":
            self._db.execute(f"PRAGMA other.cache_size = -{vec0.CACHE_KB}")
        name, shared = quoted(table.name), [quoted(column) for column in table.columns if column in theirs.columns]
        keys = [[quoted(column) for column in _key(side)] for side in (table, theirs)]
        equal = [f"their.{b} {equals(theirs)} own.{a}" for a, b in zip(*keys, strict=True)]
        equal += [f"+their.{c} IS +own.{c} COLLATE BINARY AND typeof(their.{c}) = typeof(own.{c})" for c in shared]
        twin = f"SELECT 1 FROM other.{name} AS their WHERE {' AND '.join(equal)}"
        lookup = f"{select} WHERE {self._unlike.get(table.name, 1)} AND NOT EXISTS ({twin})"
        plan = [step[-1] for step in self._db.execute(f"EXPLAIN QUERY PLAN {lookup}")]
        if table.module or not any(step.startswith("SCAN their") for step in plan):
            return lookup
        values = "".join(f", {c} COLLATE BINARY, typeof({c})" for c in shared)
        own, other = (", ".join(f"{column} AS k{n}" for n, column in enumerate(key)) + values for key in keys)
        wanted = ", ".join(f"k{n}" for n in range(len(keys[0])))
        return f"SELECT {wanted} FROM (SELECT {own} FROM main.{name} EXCEPT SELECT {other} FROM other.{name})"

    def parents_of(self, name: str, key: Values) -> Iterator[tuple[str, Values]]:
        query = """SELECT id, lower("table"), "from", "to" FROM pragma_foreign_key_list(?, 'main') ORDER BY id, seq"""
        links = self._db.execute(query, [name]).fetchall() if name in self.with_rows else []
        for (_, parent_name), group in groupby(links, lambda link: link[:2]):
            _, _, sources, targets = zip(*group, strict=True)
            for parent in (table for table in self.with_rows.values() if table.name.lower() == parent_name):
                for values in self._select(self.with_rows[name], sources, _key(self.with_rows[name]), key):
                    found = self._select(parent, _key(parent), _key(parent) if None in targets else targets, values)
                    yield from ((parent.name, parent_key) for parent_key in found if None not in values)

    def copy(self, choice: _Choice) -> Content:
        with closing(connect()) as db:
            db.execute("PRAGMA ignore_check_constraints = ON")
            for name in ("encoding", "user_version", "application_id"):
                db.execute(f"PRAGMA {name} = '{self._db.execute(f'PRAGMA {name}').fetchone()[0]}'")
            for sql in definitions(self._db, "table"):
                vec0.load_for(db, [sql])
                db.execute(with_small_chunks(sql) if vec0.is_table(sql) else sql)
            for name, table in self.with_rows.items():
                self._copy_rows(db, table, choice[name])
            if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence'").fetchone():
                db.execute("DELETE FROM sqlite_sequence")
                sequences = self._db.execute("SELECT name, seq FROM main.sqlite_sequence")
                db.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", sequences)
            # Triggers come last, so that the copying fires none.
            for sql in definitions(self._db, "index", "view", "trigger"):
                vec0.load_for(db, [sql])
                db.execute(sql)
            for index in (quoted(name) for name, table in self._tables.items() if table.content):
                db.execute(f"INSERT INTO {index} ({index}) VALUES ('rebuild')")
            return Content(db.serialize())

    def _copy_rows(self, db: sqlite3.Connection, table: StoredTable, keys: dict[Values, None]) -> None:
        has_rowid = not table.module and "rowid" not in map(str.lower, lexemes(table.sql.rpartition(")")[2]))
        columns = list(dict.fromkeys([*["_rowid_"] * has_rowid, *_key(table), *table.columns]))
        for row in (row for key in keys for row in self._select(table, columns, _key(table), key)):
            marks, values = zip(*map(_parameter, row), strict=True)
            marks = tuple(placeholder(table, column, mark) for column, mark in zip(columns, marks, strict=True))
            insert = f"INSERT OR IGNORE INTO {quoted(table.name)} ({_listed(columns)}) VALUES ({', '.join(marks)})"
            db.execute(insert, values)

    def _select(self, table: StoredTable, columns: Sequence[str], by: Sequence[str], values: Values) -> list[Values]:
        if len(by) != len(values):  # a key of the other side's
            return []
        marks, values = zip(*map(_parameter, values), strict=True)
        where = " AND ".join(f"{quoted(column)} {equals(table)} {mark}" for column, mark in zip(by, marks, strict=True))
        query = f"SELECT {_listed(columns)} FROM main.{quoted(table.name)} WHERE {where} LIMIT {_CHANGED}"
        return self._db.execute(query, values).fetchall()


def _parameter(value: object) -> tuple[str, object]:
    """How a statement takes this value. Text that is not UTF-8 can be bound only as bytes."""
    if isinstance(value, str) and _ESCAPED_BYTE.search(value):
        return "CAST(? AS TEXT)", value.encode(errors="surrogateescape")
    return "?", value


def _key(table: StoredTable) -> tuple[str, ...]:
    return table.key or ("_rowid_",)


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(map(quoted, columns))
