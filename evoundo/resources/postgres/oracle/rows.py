"""One world's copy of a small image, which takes an edit only if Postgres surely would."""

from __future__ import annotations

import re
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence

from evoundo.model.state import Excerpt, Image
from evoundo.resources.postgres import image
from evoundo.resources.postgres.conditions import condition_of
from evoundo.resources.postgres.statements import bare, made_by_default, tokens
from evoundo.resources.sqlite.oracle.rows import Cells, DatabaseRows
from evoundo.resources.sqlite.oracle.tables import StoredTable, quoted, tables

# What may raise an error for a value of the right type: a cast, or arithmetic.
_MAY_FAIL = re.compile(r"::(?!text|regconfig|character varying|\"char\")| [*/%^] ")


def own_tables(db: sqlite3.Connection) -> dict[str, StoredTable]:
    return {name: table for name, table in tables(db).items() if name not in image.OWN_TABLES}


class PostgresRows(DatabaseRows):
    """For each table, `conditions` are the checks that can be judged here. The rest is judged by the rows that exist:
    the columns of a `bound` group may hold only what they hold together in some row, and those of a `distinct` group
    are covered by a unique or exclusion constraint that the image does not repeat.
    """

    def __init__(self, inode: Image | Excerpt) -> None:
        super().__init__(inode)
        self.schema = image.schema_of(inode.content)
        self.tables = {name: table for name, table in self.tables.items() if name in self.schema.tables}
        self.columns = {name: {one.name: one for one in columns} for name, columns in self.schema.tables.items()}
        self.conditions: dict[str, list[str]] = {name: [] for name in self.tables}
        self.bound: dict[str, list[list[str]]] = {name: [] for name in self.tables}
        self.distinct: dict[str, list[list[str]]] = {name: [] for name in self.tables}
        for name, columns in self.schema.tables.items():
            self.required[name] -= {column.name for column in columns if made_by_default(column)}
            failing = (c for c in columns if c.generated and (c.required or _MAY_FAIL.search(c.generated)))
            self.bound[name] += [self._named(name, column.generated) for column in failing]
        for made in (made for made in self.schema.objects.values() if made.relation in self.tables):
            self._note(made, made.relation)

    def _note(self, made: image.PostgresObject, name: str) -> None:
        rest = made.sql[max(made.sql.find("("), 0) :]
        named, is_unique = self._named(name, rest), made.kind == "key" or made.sql.startswith("CREATE UNIQUE INDEX")
        if made.kind == "foreign key":  # the image repeats none that has a generated column or leaves `only`
            own = self._named(name, rest.partition(")")[0])
            self.bound[name] += [own] if set(own) - self.links[name] else []
        elif made.kind == "check" and (condition := condition_of(made, self.schema.tables[name])):
            self.conditions[name].append(condition)
        elif made.kind in ("check", "partitioning") or (made.kind == "index" and _MAY_FAIL.search(rest)):
            self.bound[name].append(named)
        is_repeated = re.fullmatch(r"\([^()]*\)", rest) and not re.search("EXCLUDE|NOT DISTINCT", made.sql)
        if is_unique and named and not (is_repeated and set(named) <= self.unique[name]):
            self.distinct[name].append(named)
            self.unique[name].add(named[0])

    def _named(self, table: str, sql: str) -> list[str]:
        """The columns that it reads. A generated one stands for those from which it is made."""
        columns = {image.unescaped(name): column for name, column in self.columns[table].items()}
        found = [columns[word] for word in map(bare, tokens(sql)) if word in columns]
        made_of = {word for column in found for word in map(bare, tokens(column.generated))}
        found += [column for word, column in columns.items() if word in made_of]
        return list(dict.fromkeys(column.name for column in found if not column.generated))

    def checks_refuse_defaults(self, table: StoredTable, columns: Sequence[str], made_up: Cells) -> bool:
        rows = self.rows[table.name] or [made_up]
        blanks = {column: self.columns[table.name][column].constant for column in columns}
        cells = ", ".join(f"? AS {quoted(column)}" for column in table.columns)
        conditions = [one for one in self.conditions[table.name] if any(quoted(column) in one for column in columns)]
        query = f"SELECT 1 FROM (SELECT {cells}) WHERE NOT ({' AND '.join(conditions) or 1})"
        with self._holding(table, None) as db:
            return all(db.execute(query, [*(row | blanks).values()]).fetchone() for row in rows)

    def accepts(self, db: sqlite3.Connection) -> bool:
        present = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        return not any(any(self._breaches(db, name)) for name in self.tables if name in present)

    def _breaches(self, db: sqlite3.Connection, name: str) -> Iterator[bool]:
        def counts(group: list[str]) -> tuple[Counter[tuple[object, ...]], ...]:
            now = db.execute(f"SELECT {', '.join(map(quoted, group))} FROM {quoted(name)}")
            return Counter(tuple(row[column] for column in group) for row in self.rows[name]), Counter(now)

        for condition in self.conditions[name]:
            yield bool(db.execute(f"SELECT 1 FROM {quoted(name)} WHERE NOT {condition}").fetchone())
        for was, now in map(counts, filter(None, self.bound[name])):
            yield not now.keys() <= was.keys()
        for group in self.distinct[name]:
            was, now = counts(group)
            firsts = Counter(str(values[0]).lower() for values in now.elements())
            is_plain = self.columns[name][group[0]].type in ("text", "uuid", *image.INTEGERS)
            is_plain |= self.columns[name][group[0]].type.startswith("character")
            yield any(not is_plain or firsts[str(values[0]).lower()] > 1 for values in now - was)
