"""The part of an edit that is not rows.

It works out what the catalog is to hold, and then drops and makes whatever differs from that. So an object that only
stands in the way, such as a view of a column whose type changes, is dropped too, and comes back with its grants.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from evoundo.resources.postgres import image
from evoundo.resources.postgres.client import columns
from evoundo.resources.postgres.client.catalog import Key, list_tables, read_catalog
from evoundo.resources.postgres.client.connection import Session, value_of
from evoundo.resources.postgres.client.loading import (
    AFTER_ROWS,
    BEFORE_ROWS,
    column_sql,
    in_order,
    run_all,
    table_objects,
)
from evoundo.resources.postgres.client.reach import PG_CLASS, EditReach, dependents
from evoundo.resources.postgres.client.refusals import Misfit, UnsupportedEdit
from evoundo.resources.postgres.image import PostgresColumn, PostgresObject, quote
from evoundo.resources.postgres.merge.comparison import place_of
from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.comparison import ImageComparison, TablePair

_TYPES = ("enum", "domain", "type")
_IN_PLACE = {"sequence": "ALTER", "function": "CREATE"}  # the first word of the statement that changes one
_DEPENDS = "depends on what would change"


class StructureEdit:
    def __init__(self, session: Session, comparison: ImageComparison, only: Collection[str]) -> None:
        self._session, self._renames, self._only = session, comparison.renames, only
        self.old, self.new = old, new = [image.schema_in(comparison.db, side) for side in ("base", "target")]
        self.pairs = [pair for pair in comparison.tables if pair.name not in image.OWN_TABLES and pair.changed]
        self.keys = [key for key in old.objects | new.objects if old.objects.get(key) != new.objects.get(key)]
        self.redefined = [
            name for name in old.tables | new.tables if set(old.tables.get(name, ())) != set(new.tables.get(name, ()))
        ]
        self.tables = sorted({*self.redefined, *(pair.name for pair in self.pairs)})
        self.is_needed = bool(self.keys or self.redefined)

    def lock(self) -> None:
        tables = list_tables(self._session, self._only)
        for mode, names in ("ACCESS EXCLUSIVE", self.redefined), ("ROW EXCLUSIVE", self.tables):
            if sources := [tables[name].source for name in names if name in tables]:
                self._session.execute(f"LOCK {', '.join(sources)} IN {mode} MODE")
        self._read_catalog(self.keys)

    def _read_catalog(self, also: Collection[Key]) -> None:
        # Printing a view locks its tables, and only a rollback lets go of them.
        with self._session.transaction(force_rollback=True):
            self.catalog = read_catalog(self._session, self._only, also=also)

    def changed_meanwhile(self) -> Iterator[str]:
        """Each table that the edit touches, and each object that it changes, whose definition is not as it was."""
        for name in self.tables:
            now = set(self.catalog.columns(name).values()) if name in self.catalog.tables else set()
            if now != set(self.old.tables.get(name, ())):
                yield places.of_table(name)
        for key in self.keys:
            if self.catalog.objects.get(key) != self.old.objects.get(key):
                yield place_of(self.old.objects.get(key) or self.new.objects[key])

    def check_is_covered(self) -> None:
        for name in self.tables:
            if not image.is_covered(*image.split_name(name), self._only):
                raise UnsupportedEdit(f"the table {name} is outside `only`", "Add it to `only`.")
        for key in self.keys:
            if key in self.catalog.live and not self.catalog.live[key].is_covered:
                raise UnsupportedEdit(f"the {key[0]} {key[1]} is outside `only`", "Add its schema to `only`.")

    def before_rows(self) -> None:
        """Afterwards each table has both its old and its new columns."""
        self._reach = EditReach(self._session, self.catalog, self.keys, self.redefined)
        self._now = self._reach.objects(self.catalog)
        self._wanted = {key: made for key, made in self._now.items() if key not in self.keys}
        self._wanted |= {key: self.new.objects[key] for key in self.keys if key in self.new.objects}
        self._columns = {name: self.catalog.columns(name) for name in self._reach.tables - set(self.redefined)}
        for name in self.new.tables.keys() & self.redefined:
            self._columns[name] = {column.name: column for column in self.new.tables[name]}
        self._rename()
        self._drop(self._in_the_way(), AFTER_ROWS)
        # A partition whose bounds change is made anew, so it must be empty.
        self._drop([key for key in self._stale() if key in self._wanted], ("partition",))
        created = {pair.name: self.new.tables[pair.name] for pair in self.pairs if not pair.old}
        self._make([*self._missing(), *table_objects(created, self._wanted)], BEFORE_ROWS)
        for name, column, wanted in self._differing_columns():
            columns.loosen(self._session, name, column, wanted)
        for pair in self.pairs:
            for name in pair.new.columns if pair.old and pair.new else ():
                if pair.new and name not in pair.shared:
                    columns.add(self._session, pair.name, self._columns[pair.name][name], pair.new.default(name))
        self._read()

    def after_rows(self) -> None:
        for pair in self.pairs:
            self._check_nothing_is_lost(pair)
        for name, column, wanted in self._differing_columns():
            columns.tighten(self._session, name, column, wanted)
        for name, all_wanted in self._columns.items():
            for added in [own for key, own in all_wanted.items() if key not in self.catalog.columns(name)]:
                columns.alter(self._session, name, f"ADD {column_sql(added)}")
        if gone := [image.sql_name(pair.name) for pair in self.pairs if not pair.new]:
            self._session.execute(f"DROP TABLE {', '.join(gone)}")
        self._read()
        self._drop(self._stale(), BEFORE_ROWS)
        self._make(self._missing(), BEFORE_ROWS + AFTER_ROWS)
        # Default privileges may have granted more on a new table than it had.
        self._drop(self._stale(), ("grant",))
        self._make(self._missing(), ("grant",))
        self._verify()

    def _read(self) -> None:
        self._read_catalog({*self._now, *self._wanted})
        self._now = self._reach.objects(self.catalog)

    def _rename(self) -> None:
        """A type that changes steps aside. Its columns then differ from what is wanted, and are converted."""
        for key in self._stale():
            if key[0] in _TYPES and key in self._wanted:
                self._session.execute(f"ALTER TYPE {key[1]} RENAME TO evoundo_old_{self.catalog.live[key].address[1]}")
        for rename in self._renames:
            if rename.table:
                old, new = (quote(image.unescaped(name)) for name in (rename.old, rename.new))
                columns.alter(self._session, rename.table, f"RENAME {old} TO {new}")
                continue
            (old_schema, old), (schema, new) = image.split_name(rename.old), image.split_name(rename.new)
            if old_schema != schema:
                self._make(self._missing(), ("schema",))
                columns.alter(self._session, rename.old, f"SET SCHEMA {quote(schema)}")
            if old != new:
                self._session.execute(f"ALTER TABLE {quote(schema)}.{quote(old)} RENAME TO {quote(new)}")
        self._read()

    def _stale(self) -> list[Key]:
        return [key for key, made in self._now.items() if key not in self._wanted or self._wanted[key].sql != made.sql]

    def _missing(self) -> list[PostgresObject]:
        changed = [self._wanted[key] for key in self._stale() if key in self._wanted and key[0] in _IN_PLACE]
        in_place = [made._replace(sql=made.sql.replace("CREATE", _IN_PLACE[made.kind], 1)) for made in changed]
        return [made for key, made in self._wanted.items() if key not in self._now] + in_place

    def _differing_columns(self) -> Iterator[tuple[str, PostgresColumn, PostgresColumn | None]]:
        """Generated columns come first, since they depend on others."""
        for name in sorted(self._columns.keys() & self.catalog.tables.keys()):
            for column in sorted(self.catalog.columns(name).values(), key=lambda column: not column.generated):
                if column != (wanted := self._columns[name].get(column.name)):
                    yield name, column, wanted

    def _in_the_way(self) -> list[Key]:
        """What goes or changes, and all that depends on it. Later work that is dropped here must come back."""
        stale, parts = self._stale(), []
        for name, column, wanted in self._differing_columns():
            if not (wanted and columns.stays(column, wanted)) or columns.is_retyped(column, wanted):
                table = self.catalog.tables[name]
                parts += [(PG_CLASS, table.oid, number) for number, own in table.columns.items() if own == column]
        found = dependents(self._session, self.catalog, [key for key in stale if key[0] in AFTER_ROWS], parts)
        return [key for key in self._now if key in stale or (*self.catalog.live[key].address, 0) in found]

    def _drop(self, keys: Iterable[Key], kinds: tuple[str, ...]) -> None:
        if not (doomed := in_order((self._now[key] for key in keys), kinds)[::-1]):
            return
        for made in doomed:
            if made.kind == "partition" and value_of(self._session, f"SELECT EXISTS (TABLE {made.name})"):
                raise Misfit(place_of(made), "has rows, which would be lost with it")
        failed = run_all(self._session, [made._replace(sql=self.catalog.live[made[:2]].drop or "") for made in doomed])
        self._read()
        for made, error in failed.items():
            if made[:2] in self._now:
                raise error

    def _make(self, objects: list[PostgresObject], kinds: tuple[str, ...]) -> None:
        """Before the rows, a function may fail for want of a table. It is tried again after them."""
        if not (objects := in_order(objects, kinds)):
            return
        for made, error in run_all(self._session, objects).items():
            if made.kind != "function" or kinds != BEFORE_ROWS:
                if made[:2] in self.keys or made.kind == "table":
                    raise error
                raise Misfit(place_of(made), _DEPENDS)
        self._read()

    def _check_nothing_is_lost(self, pair: TablePair) -> None:
        if not pair.new:
            if value_of(self._session, f"SELECT EXISTS (SELECT FROM {self.catalog.tables[pair.name].source})"):
                raise Misfit(pair.place, "has rows that were written since")
        elif pair.old:
            for name in set(pair.old.columns) - set(pair.shared):
                column = self.catalog.columns(pair.name)[name]
                columns.check_is_blank(self._session, pair.name, column, pair.old.default(name))

    def _verify(self) -> None:
        """The server may spell a new object otherwise than the private copy did, so that need only be there."""
        for key in sorted({*self._stale(), *self._wanted.keys() - self._now.keys()}):
            if key not in self.keys:
                raise Misfit(place_of(self._now.get(key) or self._wanted[key]), _DEPENDS)
            if key not in self._now or key not in self._wanted or key[0] == "partitioning":
                raise UnsupportedEdit(f"it cannot make the {key[0]} {key[1]} as the change has it")
        self.check_is_covered()
