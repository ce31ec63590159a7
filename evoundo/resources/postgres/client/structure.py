"""The part of an edit that is not rows.

It works out what the catalog is to hold, and then drops and makes whatever differs from that. So an object that only
stands in the way, such as a view of a column whose type changes, is dropped too, and comes back with its grants.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from evoundo.resources.postgres import image
from evoundo.resources.postgres.client import refusals
from evoundo.resources.postgres.client.catalog import Key, PostgresCatalog, read_catalog
from evoundo.resources.postgres.client.connection import Session, value_of
from evoundo.resources.postgres.client.loading import (
    AFTER_ROWS,
    BEFORE_ROWS,
    column_sql,
    in_order,
    run_all,
    table_objects,
)
from evoundo.resources.postgres.client.refusals import UnsupportedEdit
from evoundo.resources.postgres.client.staging import text_of
from evoundo.resources.postgres.image import OBJECTS, PostgresColumn, PostgresObject, literal, quote
from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.comparison import ImageComparison, TablePair

_DEPENDENTS = """
    WITH RECURSIVE links AS (
        SELECT classid, objid, objsubid, refclassid, refobjid, refobjsubid FROM pg_depend WHERE objid >= 16384
        UNION ALL SELECT 'pg_class'::regclass, ev_class, 0, tableoid, oid, 0 FROM pg_rewrite WHERE rulename = '_RETURN'
    ), found (class, id, part) AS (
        SELECT * FROM unnest(%s::oid[], %s::oid[], %s::int[])
        UNION SELECT classid, objid, objsubid FROM links JOIN found ON (refclassid, refobjid) = (class, id)
        WHERE part IN (0, refobjsubid)
    ) SELECT class, id FROM found WHERE part = 0"""
_PG_CLASS = 1259
_TYPES = ("enum", "domain", "type")
_IN_PLACE = {"sequence": "ALTER", "function": "CREATE"}  # the first word of the statement that changes one
_LATER_VALUES = "holds later values, which would be lost with it"

Columns = dict[str, PostgresColumn]


class Misfit(Exception):
    """Its arguments are a place, and why the edit does not fit there."""


class SchemaPart(NamedTuple):
    place: str
    is_before: bool
    is_after: bool


def _by_name(columns: Iterable[PostgresColumn]) -> Columns:
    return {column.name: column for column in columns}


class StructureEdit:
    def __init__(self, session: Session, comparison: ImageComparison, only: Collection[str]) -> None:
        self._session, self._comparison, self._only = session, comparison, only
        self.old, self.new = (image.schema_in(comparison.db, side) for side in ("base", "target"))
        self.pairs = [pair for pair in comparison.tables if pair.name not in image.OWN_TABLES and pair.changed]
        old, new = self.old.objects, self.new.objects
        self._changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
        self._tables = [name for name in {**self.old.tables, **self.new.tables} if self._differs(name)]
        self.is_needed = bool(self._changed or self._tables)
        self.catalog = PostgresCatalog()

    def _differs(self, table: str) -> bool:
        return set(self.old.tables.get(table, ())) != set(self.new.tables.get(table, ()))

    def lock(self) -> None:
        self._read()
        for mode, names in ("ACCESS EXCLUSIVE", self._tables), ("ROW EXCLUSIVE", [pair.name for pair in self.pairs]):
            if sources := [self.catalog.tables[name].source for name in names if name in self.catalog.tables]:
                self._session.execute(f"LOCK {', '.join(sources)} IN {mode} MODE")
        self._read()

    def _read(self) -> None:
        self.catalog = read_catalog(self._session, self._only)

    def parts(self) -> Iterator[SchemaPart]:
        """Each table that the edit touches, and each object that it changes."""
        for name in sorted({*self._tables, *(pair.name for pair in self.pairs)}):
            now = set(self.catalog.columns(name).values()) if name in self.catalog.tables else set()
            yield SchemaPart(places.of_table(name), *(now == set(s.tables.get(name, ())) for s in (self.old, self.new)))
        for key in self._changed:
            found = self.catalog.objects.get(key)
            yield SchemaPart(places.of_row(OBJECTS, key), *(found == s.objects.get(key) for s in (self.old, self.new)))

    def refuse_the_rest(self, *, may_add_code: bool) -> None:
        for name in {*self._tables, *(pair.name for pair in self.pairs)}:
            if not image.is_covered(*image.split_name(name), self._only):
                raise UnsupportedEdit(f"the table {name} is outside `only`", "Add it to `only`.")
        for key in self._changed:
            kind, name = key
            if kind in ("other", "extension"):
                raise UnsupportedEdit(f"it cannot make or take back {'the extension ' * (kind != 'other')}{name}")
            if key in self.catalog.live and not self.catalog.live[key].is_covered:
                raise UnsupportedEdit(f"the {kind} {name} is outside `only`", "Add its schema to `only`.")
            if kind == "function" and key in self.new.objects and not may_add_code:
                raise refusals.refuse_code(f"it defines the function {name}")
        if not may_add_code:
            made = [self.new.objects[key] for key in self._changed if key in self.new.objects]
            expressions = [
                (f"the {one.kind} {one.name}", one.sql) for one in made if one.kind not in ("comment", "grant")
            ]
            for name in self._tables:
                known = {column.default + column.generated for column in self.old.tables.get(name, ())}
                added = {column.default + column.generated for column in self.new.tables.get(name, ())} - known
                expressions += [(f"a column of {name}", sql) for sql in added]
            refusals.check_calls(self._session, expressions)

    def before_rows(self) -> None:
        """Afterwards a table has its old and its new columns, and one whose type changes is text."""
        kept = {key: made for key, made in self.catalog.objects.items() if key not in self._changed}
        self._objects = kept | {key: self.new.objects[key] for key in self._changed if key in self.new.objects}
        self._columns = {name: self.catalog.columns(name) for name in self.catalog.tables if name not in self._tables}
        self._columns |= {name: _by_name(self.new.tables[name]) for name in self._tables if name in self.new.tables}
        self._rename()
        self._drop(self._in_the_way(), AFTER_ROWS)
        # A partition whose bounds change is made anew, so it must be empty.
        self._drop([key for key in self._stale() if key in self._objects], ("partition",))
        created = {name: columns.values() for name, columns in self._columns.items() if name not in self.catalog.tables}
        self._make([*self._missing(), *table_objects(created, self._objects)], BEFORE_ROWS)
        for pair in self.pairs:
            if pair.old and pair.new:
                self._add_columns(pair)
        for name, column, wanted in self._differing_columns():
            self._loosen(name, column, wanted)
        self._read()

    def after_rows(self) -> None:
        for pair in self.pairs:
            self._check_nothing_is_lost(pair)
        for name, column, wanted in self._differing_columns():
            self._tighten(name, column, wanted)
        for name, columns in self._columns.items():
            for added in columns.keys() - self.catalog.columns(name).keys():
                self._alter(name, f"ADD {column_sql(columns[added])}")
        if gone := [image.sql_name(name) for name in self.catalog.tables if name not in self._columns]:
            self._session.execute(f"DROP TABLE {', '.join(gone)}")
        self._read()
        self._drop(self._stale(), BEFORE_ROWS)
        self._make(self._missing(), BEFORE_ROWS + AFTER_ROWS)
        # Default privileges may have granted more on a new table than it had.
        if extra := [key for key in self._stale() if key[0] == "grant"]:
            self._drop(extra, AFTER_ROWS)
            self._make(self._missing(), AFTER_ROWS)
        self._verify()

    def _rename(self) -> None:
        """A type that changes steps aside. Its columns then differ from what is wanted, and are converted."""
        for rename in self._comparison.renames:
            if rename.table:
                old, new = (quote(image.unescaped(name)) for name in (rename.old, rename.new))
                if old != new:
                    self._alter(rename.table, f"RENAME {old} TO {new}")
                continue
            (old_schema, old), (schema, new) = image.split_name(rename.old), image.split_name(rename.new)
            if old_schema != schema:
                self._make(self._missing(), ("schema",))
                self._alter(rename.old, f"SET SCHEMA {quote(schema)}")
            if old != new:
                self._session.execute(f"ALTER TABLE {quote(schema)}.{quote(old)} RENAME TO {quote(new)}")
        self._read()
        for key in self._stale():
            if key[0] in _TYPES and key in self._objects:
                self._session.execute(f"ALTER TYPE {key[1]} RENAME TO evoundo_old_{self.catalog.live[key].address[1]}")
        self._read()

    def _stale(self) -> list[Key]:
        return [key for key, made in self.catalog.objects.items() if self._objects.get(key) != made]

    def _missing(self) -> list[PostgresObject]:
        now = self.catalog.objects
        changed = [made for key, made in self._objects.items() if key in now and now[key].sql != made.sql]
        return [made for key, made in self._objects.items() if key not in now] + [
            made._replace(sql=made.sql.replace("CREATE", _IN_PLACE[made.kind], 1))
            for made in changed
            if made.kind in _IN_PLACE
        ]

    def _in_the_way(self) -> list[Key]:
        """What goes or changes, and all that depends on it. Later work that is dropped here must come back."""
        stale, live = self._stale(), self.catalog.live
        seeds = [(*live[key].address, 0) for key in stale if key[0] in AFTER_ROWS and live[key].address[0]]
        for name, column, wanted in self._differing_columns():
            if (
                not wanted
                or _is_replaced(column, wanted)
                or (column.type, column.collation) != (wanted.type, wanted.collation)
            ):
                table = self.catalog.tables[name]
                seeds += [(_PG_CLASS, table.oid, number) for number, own in table.columns.items() if own == column]
        found = set(self._session.execute(_DEPENDENTS, [[seed[n] for seed in seeds] for n in range(3)]))
        return [key for key in live if key in stale or live[key].address in found]

    def _drop(self, keys: Iterable[Key], kinds: tuple[str, ...]) -> None:
        doomed = in_order(map(self.catalog.objects.__getitem__, keys), kinds)[::-1]
        for made in doomed:
            if made.kind == "partition" and value_of(self._session, f"SELECT EXISTS (TABLE {made.name})"):
                raise Misfit(places.of_row(OBJECTS, made[:2]), "has rows, which would be lost with it")
        failed = run_all(self._session, [made._replace(sql=self.catalog.live[made[:2]].drop or "") for made in doomed])
        self._read()
        for made, error in failed.items():
            if made[:2] in self.catalog.objects:
                raise error

    def _make(self, objects: list[PostgresObject], kinds: tuple[str, ...]) -> None:
        """Before the rows, a function may fail for want of a table. It is tried again after them."""
        for made, error in run_all(self._session, in_order(objects, kinds)).items():
            if made.kind != "function" or kinds != BEFORE_ROWS:
                if made[:2] in self._changed or made.kind == "table":
                    raise error
                raise Misfit(places.of_row(OBJECTS, made[:2]), "depends on what would change") from error
        self._read()

    def _alter(self, table: str, *actions: str) -> None:
        self._session.execute(f"ALTER TABLE {image.sql_name(table)} {', '.join(actions)}")

    def _differing_columns(self) -> Iterator[tuple[str, PostgresColumn, PostgresColumn | None]]:
        """Generated columns come first, since they depend on others."""
        for name in sorted(self._columns.keys() & self.catalog.tables.keys()):
            for column in sorted(self.catalog.columns(name).values(), key=lambda column: not column.generated):
                if column != (wanted := self._columns[name].get(column.name)):
                    yield name, column, wanted

    def _add_columns(self, pair: TablePair) -> None:
        """A row that the edit does not name gets the value that the image gives it."""
        assert pair.new
        now = self.catalog.columns(pair.name)
        for name in [name for name in pair.new.columns if name not in now or now[name].generated]:
            column, value = self._columns[pair.name][name], pair.new.default(name)
            added = column._replace(default="NULL" if value is None else literal(str(value)), required=False)
            self._alter(pair.name, *[f"DROP {column.sql_name}"] * (name in now), f"ADD {column_sql(added)}")
        self._read()

    def _loosen(self, table: str, column: PostgresColumn, wanted: PostgresColumn | None) -> None:
        name, goes = column.sql_name, not wanted or _is_replaced(column, wanted)
        if column.generated:
            self._alter(table, f"DROP {name}")
        elif column.required and (goes or not (wanted and wanted.required)):
            self._alter(table, f"ALTER {name} DROP NOT NULL")
        if wanted and not (goes or column.generated) and column.type != wanted.type:
            self._alter(table, f"ALTER {name} DROP DEFAULT", f"ALTER {name} TYPE text USING {text_of(name)}")

    def _check_nothing_is_lost(self, pair: TablePair) -> None:
        """By now the rows that the edit names are gone from a table that goes, and blank in a column that goes."""
        if not pair.old:
            return
        source, columns = self.catalog.tables[pair.name].source, self.catalog.columns(pair.name)
        if not pair.new and value_of(self._session, f"SELECT EXISTS (SELECT FROM {source})"):
            raise Misfit(pair.place, "has rows that were written since")
        for name in set(pair.old.columns) - set(pair.new.columns) if pair.new else ():
            blank, text = pair.old.default(name), text_of(columns[name].sql_name)
            condition = f"{text} IS NOT NULL" if blank is None else f"{text} <> {literal(str(blank))}"
            if value_of(self._session, f"SELECT EXISTS (SELECT FROM {source} WHERE {condition})"):
                raise Misfit(places.of_column(pair.name, name), _LATER_VALUES)

    def _tighten(self, table: str, column: PostgresColumn, wanted: PostgresColumn | None) -> None:
        name = column.sql_name
        if not wanted or _is_replaced(column, wanted):
            self._alter(table, f"DROP {name}", *([f"ADD {column_sql(wanted)}"] if wanted else []))
            return
        if (column.type, column.collation) != (wanted.type, wanted.collation):
            cast, source = f"{name}::{wanted.type}", self.catalog.tables[table].source
            if value_of(
                self._session, f"SELECT EXISTS (SELECT FROM {source} WHERE {text_of(cast)} <> {text_of(name)})"
            ):
                raise Misfit(
                    places.of_column(table, column.name), f"holds later values, which {wanted.type} would alter"
                )
            self._alter(
                table, f"ALTER {name} TYPE {wanted.type}{re.sub('^(?=.)', ' COLLATE ', wanted.collation)} USING {cast}"
            )
        if column.default != wanted.default:
            self._alter(table, f"ALTER {name} {f'SET DEFAULT {wanted.default}' if wanted.default else 'DROP DEFAULT'}")
        if wanted.required and not column.required:
            self._alter(table, f"ALTER {name} SET NOT NULL")

    def _verify(self) -> None:
        """The server may spell a new object otherwise than the private copy did, so that need only be there."""
        now = self.catalog.objects
        for key in sorted({*now, *self._objects}):
            is_made = key in self._changed and key in now and key in self._objects and key[0] != "partitioning"
            if is_made or now.get(key) == self._objects.get(key):
                continue
            if key in self._changed:
                raise UnsupportedEdit(f"it cannot make the {key[0]} {key[1]} as the change has it")
            raise Misfit(places.of_row(OBJECTS, key), "depends on what would change")


def _is_replaced(column: PostgresColumn, wanted: PostgresColumn) -> bool:
    return bool(column.generated or wanted.generated)
