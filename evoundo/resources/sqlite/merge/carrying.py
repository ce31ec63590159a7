"""Takes the rows that were written to some tables over to others, with their edits and deletions."""

from __future__ import annotations

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field

from evoundo.model.content import Content
from evoundo.model.ids import REFERENCE, is_count
from evoundo.model.resource import RowsToCarry
from evoundo.resources.sqlite.merge import fulltext, places, triggers
from evoundo.resources.sqlite.merge.dependents import drop
from evoundo.resources.sqlite.merge.dialect import MergeDialect
from evoundo.resources.sqlite.merge.ignoring import with_tables_of
from evoundo.resources.sqlite.merge.images import WorkingCopy, reading
from evoundo.resources.sqlite.merge.references import ForeignKey, references
from evoundo.resources.sqlite.merge.rows import Row, Rows
from evoundo.resources.sqlite.merge.schema import (
    Schema,
    SchemaObject,
    Table,
    create_table,
    drop_table,
    raise_sequence,
    read_schema,
)
from evoundo.resources.sqlite.merge.sql import Value, digest, quote, words

Cells = dict[str, Value]


class CannotCarry(Exception):
    """Its text can follow "because"."""


def own_tables(schema: Schema) -> list[Table]:
    """All but the full-text indexes that follow another table by themselves."""
    kept = {name for one in _index_triggers(schema) for name in triggers.written_by(one)}
    return [t for t in schema.tables.values() if not t.owner and t.kind != "external" and t.name.lower() not in kept]


def _index_triggers(schema: Schema) -> list[SchemaObject]:
    indexes = {name.lower() for name, table in schema.tables.items() if table.kind != "ordinary"}
    found = (one for one in schema.dependents.values() if one.type == "trigger")
    return [one for one in found if (written := triggers.written_by(one)) and written <= indexes]


def without_later_rows(
    path: str, after: Content | None, now: Content, named: Iterable[str], dialect: MergeDialect
) -> tuple[Content, list[str]]:
    with reading(now=now) as db:
        schema = read_schema(db, "now")
        keys = list(references(db, schema, "now"))
    group = {name for name in schema.tables if places.of_table(name) in named}
    while more := {key.child for key in keys if key.parent in group} - group:
        group |= more
    own = [places.of_table(name) for name in sorted(group)]
    indexed = {name for one in _index_triggers(schema) if one.table in group for name in triggers.written_by(one)}
    indexed |= {index.name.lower() for name in group for index in fulltext.indexes_of(schema, name)}
    group |= {name for name in schema.tables if name.lower() in indexed}
    known: Mapping[str, Table] = {}
    if after:
        with reading(after=after) as db:
            known = read_schema(db, "after").tables
    with closing(WorkingCopy(now)) as copy:
        for name in group - known.keys():  # the agent made it when it first wrote
            drop_table(copy.db, schema.tables[name])
        now = copy.finish()
    return with_tables_of(path, now, after, group.__contains__, (), dialect) if after else now, own


@dataclass
class _TableCarry:
    source: Table
    home: Table
    base: list[Cells]  # under the old names
    later: list[Cells]
    ours: list[Row]
    number: str | None  # the column in which rows are counted
    numbers: dict[Value, Value] = field(default_factory=dict)  # at home, for those of the source that differ


def with_rows_of(job: RowsToCarry) -> tuple[Content, int]:
    """Also how many rows got another id. Raises CannotCarry."""
    images = {name: one for name, one in {"later": job.later, "base": job.base, "origin": job.origin}.items() if one}
    with closing(WorkingCopy(job.home or job.later, empty=not job.home, gain=job.later.size)) as copy:
        db = copy.db
        with reading(**images) as source:
            carries = [
                _read(db, source, job, table)
                for table in own_tables(read_schema(source, "later"))
                if places.of_table(table.name) in job.tables
            ]
            sequences = read_schema(source, "later").sequences
        schema = read_schema(db)
        keys = list(references(db, schema))
        orphans = [key.orphans(db) for key in keys]
        silenced = [
            one for one in schema.dependents.values() if one.type == "trigger" and one not in _index_triggers(schema)
        ]
        db.execute("BEGIN")
        for trigger in silenced:
            drop(db, trigger)
        renumbered = sum(_renumber(carry, keys, schema.sequences.get(carry.home.name, 0)) for carry in carries)
        _check_references(carries, keys)
        for carry in carries:
            _write(db, carry, {column: parent.numbers for column, parent in _parents(carry, carries, keys)})
            if "autoincrement" in words(carry.home.sql):
                raise_sequence(db, carry.home.name, sequences.get(carry.source.name))
        for carry in carries:
            for index in fulltext.indexes_of(schema, carry.home.name):
                fulltext.rebuild_index(db, index)
        for trigger in silenced:
            db.execute(trigger.sql)
        for key, known in zip(keys, orphans, strict=True):
            if key.orphans(db) - known:
                raise CannotCarry(f"rows of {key.child} would refer to rows that {key.parent} does not have")
        db.execute("COMMIT")
        return copy.finish(), renumbered


def _read(db: sqlite3.Connection, source: sqlite3.Connection, job: RowsToCarry, table: Table) -> _TableCarry:
    name = places.parts(job.tables[places.of_table(table.name)])[1]
    if table.kind not in ("ordinary", "virtual"):
        raise CannotCarry(f"the rows of {table.name} cannot be read")
    if name not in read_schema(db).tables:
        _create(db, read_schema(source, "later"), table, name, job)
    home = read_schema(db).tables[name]
    then = read_schema(source, "base").tables.get(table.name) if job.base else None
    base, later = (
        [_cells(row, own, home, job.columns) for row in Rows(source, own, side).select()] if own else []
        for own, side in ((then, "base"), (table, "later"))
    )
    is_counted = len(home.key) == 1 and not home.rowid and "rowid" not in words(home.sql)[-1:]
    is_counted &= bool(
        re.fullmatch(rf"(?i)id|rowid|pk|seq|no?|num|{re.escape(name.rstrip('s'))}_?id", "".join(home.key))
    )
    number = home.key[0] if home.key and (is_counted or "autoincrement" in words(home.sql)) else None
    if number and any(number not in cells for cells in later):
        number = None
    if job.origin and base:
        columns = [column for column in base[0] if column != number]
        first = read_schema(source, "origin").tables.get(name)
        held = {_identity(row.cells, columns) for row in Rows(source, first, "origin").select()} if first else ()
        base = [cells for cells in base if _identity(cells, columns) in held]
    return _TableCarry(table, home, base, later, list(Rows(db, home).select()), number)


def _create(db: sqlite3.Connection, source: Schema, table: Table, name: str, job: RowsToCarry) -> None:
    """The old agent had not made its table yet. A rename does not reach into a trigger or a full-text index."""
    renamed = {new.lower() for new, old in job.tables.items() if new not in (old, table.name)}
    is_tied = triggers.on(source, table.name) or any(fulltext.indexes_of(source, table.name))
    if is_tied or renamed & {*words(table.sql)} or (table.kind != "ordinary" and job.columns):
        raise CannotCarry(f"the old agent has not made its table {name} yet, and other tables or triggers go with it")
    create_table(db, table)
    for index in (one for one in source.dependents.values() if one.type == "index" and one.table == table.name):
        db.execute(index.sql)
    columns = job.columns
    if name != table.name:
        db.execute(f"ALTER TABLE {quote(table.name)} RENAME TO {quote(name)}")
    for column in (column for column in table.columns if column.lower() in columns):
        db.execute(f"ALTER TABLE {quote(name)} RENAME {quote(column)} TO {quote(columns[column.lower()])}")


def _cells(row: Row, source: Table, home: Table, columns: Mapping[str, str]) -> Cells:
    """Where a table has both the old column and the new one, the new one counts unless nothing was written to it."""
    spelt, cells = {name.lower(): name for name in home.columns}, Cells()
    for column in sorted(row.cells, key=lambda column: column.lower() in columns):
        name, value = spelt.get(columns.get(column.lower(), column.lower())), row.cells[column]
        is_written = value is not None and value != source.default(column)
        if name and (is_written or name not in cells):
            cells[name] = value
        elif is_written and (column, source.kind) != ("rowid", "virtual"):
            raise CannotCarry(f"{home.name} has no column for what was written to `{column}`")
    return cells


def _identity(cells: Cells, columns: Iterable[str]) -> bytes:
    return digest(cells.get(column) for column in columns)


def _renumber(carry: _TableCarry, keys: list[ForeignKey], highest: int) -> int:
    """Finds the number at home of each copied row, and new numbers for the later rows if theirs are taken."""
    if not (number := carry.number) or any(k.child == carry.home.name and k.columns == (number,) for k in keys):
        return 0
    columns = [column for column in next(iter(carry.later + carry.base), ()) if column != number]
    at_home = {row.cells[number]: _identity(row.cells, columns) for row in carry.ours}
    then = {cells[number]: _identity(cells, columns) for cells in carry.base}
    free = defaultdict(list)
    for own, identity in at_home.items():
        if then.get(own) != identity:
            free[identity].append(own)
    for own, identity in then.items():
        if at_home.get(own) != identity and free[identity]:
            carry.numbers[own] = free[identity].pop(0)
    later = {cells[number]: _identity(cells, columns) for cells in carry.later}
    added = [own for own, identity in later.items() if own not in then and at_home.get(own) != identity]
    if not at_home.keys() & added:
        return 0
    is_mixed = any(own not in then and at_home.get(own) == identity for own, identity in later.items())
    numbers = [[one for one in side if isinstance(one, int)] for side in (added, (*then, *later))]
    if is_mixed or not ("autoincrement" in words(carry.source.sql) or is_count(*numbers)):
        place = places.of_row(carry.home.name, [next(own for own in added if own in at_home)])
        raise CannotCarry(f"both places have a row {place}, which may be the same one")
    first = max(highest, *(n for n in (*at_home, *then) if isinstance(n, int))) + 1
    carry.numbers |= {own: new for new, own in enumerate(added, first)}
    return len(added)


def _parents(
    child: _TableCarry, carries: list[_TableCarry], keys: list[ForeignKey]
) -> Iterator[tuple[str, _TableCarry]]:
    """Each column that holds the numbers of some table's rows, be it its own."""
    if child.number and child.numbers:
        yield child.number, child
    for key in (key for key in keys if key.child == child.home.name):
        for column, target in zip(key.columns, key.targets, strict=True):
            yield from ((column, one) for one in carries if one.home.name == key.parent and one.number == target)


def _check_references(carries: list[_TableCarry], keys: list[ForeignKey]) -> None:
    """A reference that the schema does not declare cannot follow a row to its new number."""
    for parent in (carry for carry in carries if carry.numbers):
        for child in carries:
            declared = {column for column, _ in _parents(child, carries, keys)} | {child.number}
            declared |= {column for key in keys if key.child == child.home.name for column in key.columns}
            for column in sorted(set(child.home.columns) - declared):
                is_named = REFERENCE.fullmatch(column) or column[:4].lower() == parent.home.name[:4].lower()
                if is_named and any(cells.get(column) in parent.numbers for cells in child.later):
                    raise CannotCarry(
                        f"some ids are taken in {parent.home.name}, and `{column}` of {child.home.name} may refer to "
                        "them without a foreign key"
                    )
            shared = child.numbers.keys() & parent.numbers.keys()
            if child.home.kind == "virtual" and any(child.numbers[one] != parent.numbers[one] for one in shared):
                raise CannotCarry(f"the index {child.home.name} would no longer match the ids of {parent.home.name}")


def _write(db: sqlite3.Connection, carry: _TableCarry, numbers: Mapping[str, Mapping[Value, Value]]) -> None:
    rows, home = Rows(db, carry.home), carry.home
    sides = [carry.base, carry.later]
    if carry.number:  # a row that is no copy and stays, may have the number that a copy has at home
        same = set.intersection(*({_identity(cells, sorted(cells)) for cells in side} for side in sides))
        sides = [[cells for cells in side if _identity(cells, sorted(cells)) not in same] for side in sides]
    base, later = (
        [
            {name: numbers[name].get(one, one) if name in numbers else one for name, one in cells.items()}
            for cells in side
        ]
        for side in sides
    )
    columns = list(next(iter(later + base), ()))
    key = home.key if home.key and set(home.key) <= set(columns) else columns
    at_home, then = defaultdict(list), defaultdict(list)
    for row in carry.ours:
        at_home[_identity(row.cells, key)].append(row)
    for cells in base:
        then[_identity(cells, key)].append(cells)
    edits, added = [], []
    if key is columns and not base:  # without a key, equal rows are copies only if the agent copied them all
        theirs = {_identity(cells, key) for cells in later}
        at_home = at_home if len(at_home) > 1 and at_home.keys() <= theirs else defaultdict(list)
    for cells in later:
        twins = at_home[identity := _identity(cells, key)]
        was = then[identity].pop() if then[identity] else None
        twin = twins.pop() if twins else None
        if cells == was or (twin and _identity(twin.cells, columns) == _identity(cells, columns)):
            continue
        changed = {name: one for name, one in cells.items() if was is None or was.get(name) != one}
        if twin and (was is None or _identity(twin.cells, was) != _identity(was, was)):
            place = places.of_row(home.name, [cells[name] for name in key])
            raise CannotCarry(f"both places have a row {place}, and one would overwrite the other")
        edits += [(twin, changed)] if twin else []
        added += [] if twin else [cells]
    for identity, deleted in then.items():
        for cells, twin in zip(deleted, at_home[identity], strict=False):
            if _identity(twin.cells, columns) == _identity(cells, columns):
                rows.delete(twin)
    try:
        for twin, changed in edits:
            rows.update(twin, changed)
        for cells in added:
            rows.insert(Row(cells))
    except sqlite3.IntegrityError as error:
        raise CannotCarry(f"a later row does not fit {home.name} ({error})") from None
