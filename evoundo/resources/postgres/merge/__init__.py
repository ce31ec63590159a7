"""The merger of Postgres. It is SQLite's, run on images, with the parts replaced in which the two differ."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from evoundo.model import address
from evoundo.model.answers import Answers
from evoundo.model.change import Obstacle, OnConflict
from evoundo.model.content import Content
from evoundo.model.errors import InputError
from evoundo.model.plan import Step
from evoundo.model.resource import RowsToCarry
from evoundo.resources.postgres import image
from evoundo.resources.postgres.image import COUNTERS, OBJECTS, PostgresSchema, quote
from evoundo.resources.postgres.merge import counters, jsonb
from evoundo.resources.postgres.merge.comparison import PostgresComparison, described, place_of
from evoundo.resources.postgres.merge.definitions import defaults_in, merged_table
from evoundo.resources.postgres.merge.objects import PostgresObjectMerge
from evoundo.resources.postgres.merge.rows import PostgresRowMerge
from evoundo.resources.postgres.merge.wording import shown
from evoundo.resources.sqlite import merge as sqlite
from evoundo.resources.sqlite.errors import DAMAGE, blame_machine
from evoundo.resources.sqlite.merge import places
from evoundo.resources.sqlite.merge.comparison import ImageComparison
from evoundo.resources.sqlite.merge.describe import DescribedChange
from evoundo.resources.sqlite.merge.dialect import MergeDialect
from evoundo.resources.sqlite.merge.images import WorkingCopy, reading


def _for_people(comparison: ImageComparison) -> Iterable[DescribedChange]:
    assert isinstance(comparison, PostgresComparison)
    for change in described(comparison):
        old, new = shown(change.old, change.place, comparison.base), shown(change.new, change.place, comparison.target)
        yield replace(change, old=old, new=new)


POSTGRES = MergeDialect(
    PostgresComparison, _for_people, merged_table, PostgresRowMerge, PostgresObjectMerge, defaults_in
)

same = partial(sqlite.same, dialect=POSTGRES)
differences = partial(sqlite.differences, dialect=POSTGRES)
diff = partial(sqlite.diff, dialect=POSTGRES)
moved_values = partial(sqlite.moved_values, dialect=POSTGRES)
tied_changes = partial(sqlite.tied_changes, dialect=POSTGRES)
rewound = partial(sqlite.rewound, dialect=POSTGRES)
with_ignored_from = partial(sqlite.with_ignored_from, dialect=POSTGRES)
broken_uses, ends, excerpt, rows = sqlite.broken_uses, sqlite.ends, sqlite.excerpt, sqlite.rows
tied_tables, with_ignored_cells_of = sqlite.tied_tables, sqlite.with_ignored_cells_of


def merge(
    path: str,
    base: Content,
    target: Content,
    current: Content,
    on_conflict: OnConflict,
    *,
    forward: bool,
    answers: Answers | None = None,
) -> tuple[Content, list[Obstacle]]:
    sides = base, target, current
    merged, obstacles = sqlite.merge(path, *sides, on_conflict, forward=forward, answers=answers, dialect=POSTGRES)
    schemas = [_schema(side) for side in sides if obstacles]

    def reworded(one: Obstacle) -> Obstacle:
        place = address.split(one.address)[1]
        before, after, now = (shown(text, place, *schemas) for text in (one.before, one.after, one.now))
        return replace(one, before=before, after=after, now=now)

    return merged, [*map(reworded, obstacles)]


def run_steps(path: str, steps: Sequence[Step], before: Content | None, after: Content) -> Content:
    """The image's own tables hold statements that the live server runs, so no plan may write to them."""
    for step in steps:
        if step.op != "restore" and places.parts(address.split(step.address)[1])[1] in image.OWN_TABLES:
            raise InputError(f"Cannot carry out `{step.op} {step.address}`.", "Restore the places that changed.")
    return sqlite.run_steps(path, steps, before, after, POSTGRES)


def _schema(content: Content) -> PostgresSchema:
    try:
        return image.schema_of(content)
    except DAMAGE as error:
        blame_machine(error)
        return PostgresSchema({}, {}, {})


def value_at(path: str, content: Content, place: str) -> str | None:
    schema, (type, name, rest) = _schema(content), places.parts(place)
    if not place:
        return f"a Postgres database with tables {', '.join(schema.tables)}"
    if type != "table" or rest == ".":
        return "\n".join(made.sql for made in schema.objects.values() if place_of(made) == place) or None
    return shown(sqlite.value_at(path, content, place), place, schema) if name in schema.tables else None


def same_schema(one: Content, other: Content) -> bool:
    try:
        with reading(base=one, target=other) as db:
            return not PostgresComparison(db).is_redefined
    except DAMAGE as error:
        blame_machine(error)
        return False


def filled(content: Content) -> list[str] | None:
    tables = sqlite.filled(content)
    return tables and [table for table in tables if table not in image.OWN_TABLES]


def outline(content: Content, near: str) -> dict[str, tuple[str, ...]] | None:
    tables = sqlite.outline(content, near)
    return tables and {table: key for table, key in tables.items() if table not in image.OWN_TABLES}


def own_tables(content: Content) -> list[str]:
    return [places.of_table(name) for name in _schema(content).tables]


def combined(path: str, old: Content, new: Content) -> tuple[Content, bool]:
    """A server is never deleted and made anew, as a file is."""
    return old, False


def upgraded(before: Content, after: Content) -> tuple[Content, Content]:
    return before, after


def without_later_rows(
    path: str, after: Content | None, now: Content, tables: Iterable[str]
) -> tuple[Content, list[str]]:
    content, found = sqlite.without_later_rows(path, after, now, tables, POSTGRES)
    return _settled(content), found


def with_rows_of(job: RowsToCarry) -> tuple[Content, int, str]:
    home, filled_later = _schema(job.home or Content(b"")), filled(job.later) or ()
    for source, table in job.tables.items():
        if source in filled_later and places.parts(table)[1] not in home.tables:
            return job.later, 0, f"the old agent has not made its table {table} yet"
    if job.keys:
        base, later = job.base and _with_old_keys(job.base, job), _with_old_keys(job.later, job)
        job = job._replace(base=base, later=later, keys={})
    content, renumbered, refusal = sqlite.with_rows_of(job)
    return content if refusal else _settled(content), renumbered, refusal


def _with_old_keys(content: Content, job: RowsToCarry) -> Content:
    with closing(WorkingCopy(content)) as copy:
        copy.db.create_function("renamed", 1, lambda text: jsonb.renamed(text, job.keys))
        for table, columns in image.schema_in(copy.db).tables.items():
            for name in (quote(c.name) for c in columns if c.type == "jsonb" and not c.generated):
                if places.of_table(table) in job.tables:
                    copy.db.execute(f"UPDATE {quote(table)} SET {name} = renamed({name})")
        return copy.finish()


def _settled(content: Content) -> Content:
    """Without the objects of tables that are gone, and with each counter past the rows that were carried."""
    with closing(WorkingCopy(content)) as copy:
        db = copy.db
        db.execute(f"DELETE FROM {OBJECTS} WHERE relation NOT IN (SELECT name FROM sqlite_master UNION SELECT '')")
        db.execute(f"DELETE FROM {COUNTERS} WHERE name NOT IN (SELECT name FROM {OBJECTS})")
        schema = image.schema_in(db)
        for made in counters.sequences(schema):
            values = [schema.counters.get(made.name), *counters.past_its_rows(db, made, schema)]
            db.execute(f"UPDATE {COUNTERS} SET next = ? WHERE name = ?", [counters.furthest(made, values), made.name])
        return copy.finish()
