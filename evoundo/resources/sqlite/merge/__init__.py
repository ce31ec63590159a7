"""The merger of SQLite: databases compared and merged by schema and rows. It takes images or excerpts of them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import groupby

from evoundo.model import address
from evoundo.model.answers import NO_ANSWERS, Answers
from evoundo.model.change import Change, Dependent, Effect, Obstacle, OnConflict
from evoundo.model.content import Content
from evoundo.model.errors import DamagedDataset, InputError
from evoundo.model.ignored_places import IgnoredPlaces, Keys
from evoundo.model.plan import Step
from evoundo.model.resource import RowsToCarry
from evoundo.model.state import State
from evoundo.resources.sqlite.errors import DAMAGE, blame_machine
from evoundo.resources.sqlite.merge import carrying, places, ties
from evoundo.resources.sqlite.merge.combining import combine
from evoundo.resources.sqlite.merge.describe import DescribedChange, text_at
from evoundo.resources.sqlite.merge.dialect import SQLITE, MergeDialect
from evoundo.resources.sqlite.merge.edit import begin, edit
from evoundo.resources.sqlite.merge.ends import first_and_last
from evoundo.resources.sqlite.merge.excerpts import Pair, cut, marked, small
from evoundo.resources.sqlite.merge.ignoring import with_cells_of, with_tables_of
from evoundo.resources.sqlite.merge.images import WorkingCopy, reading
from evoundo.resources.sqlite.merge.references import references
from evoundo.resources.sqlite.merge.schema import read_schema
from evoundo.resources.sqlite.merge.sql import Value, literal, quote
from evoundo.resources.sqlite.merge.steps import covering, write

_DISTINCTIVE = 18  # characters of a quoted text, which then does not turn up in two rows by chance


def same(one: Content, other: Content, dialect: MergeDialect = SQLITE) -> bool:
    """Whether the schema and the rows are the same, however the pages lie."""
    if one is other:
        return True
    try:
        with dialect.compare(*small(one, other)) as comparison:
            return not comparison.differs
    except DAMAGE as error:
        blame_machine(error)
        return one == other


def same_schema(one: Content, other: Content) -> bool:
    try:
        with reading(base=one, target=other) as db:
            old, new = read_schema(db, "base"), read_schema(db, "target")
            return (old.tables, old.dependents, old.pragmas) == (new.tables, new.dependents, new.pragmas)
    except DAMAGE as error:
        blame_machine(error)
        return False


def differences(path: str, before: Content, after: Content, dialect: MergeDialect = SQLITE) -> list[Effect]:
    return [
        Effect(address.join(path, d.place), "created" if d.old is None else "deleted" if d.new is None else "modified")
        for d in {d.place: d for d in _described(before, after, dialect) if not d.detail}.values()
    ]


def diff(path: str, before: Content, after: Content, dialect: MergeDialect = SQLITE) -> str:
    lines = []
    for difference in _described(before, after, dialect):
        lines.append(f"@@ {address.join(path, difference.place)} @@\n")
        for sign, text in (("-", difference.old), ("+", difference.new)):
            lines += [f"{sign}{line}\n" for line in (text or "").splitlines()]
    return "".join(lines)


def _described(before: Content, after: Content, dialect: MergeDialect) -> list[DescribedChange]:
    try:
        with dialect.compare(*small(before, after)) as comparison:
            return list(dialect.describe(comparison))
    except DAMAGE as error:
        blame_machine(error)
        sizes = f"a database of {before.size:,} bytes", f"a database of {after.size:,} bytes ({error})"
        return [] if before == after else [DescribedChange("", *sizes)]


def merge(
    path: str,
    base: Content,
    target: Content,
    current: Content,
    on_conflict: OnConflict,
    *,
    forward: bool,
    answers: Answers | None = None,
    dialect: MergeDialect = SQLITE,
) -> tuple[Content, list[Obstacle]]:
    if current is base:
        return target, []
    try:
        pair, given = small(base, target), NO_ANSWERS if answers is None else answers
        with closing(WorkingCopy(current, gain=pair[1].size)) as copy:
            begin(copy.db)
            edited = edit(copy.db, path, *pair, force=on_conflict == "force", answers=given, dialect=dialect)
            if not edited.made or (edited.obstacles and on_conflict == "raise" and answers is None):
                return current, edited.obstacles
            copy.db.execute("COMMIT")
            return copy.finish(), edited.obstacles
    except DAMAGE as error:
        blame_machine(error)
        if current in (base, target):
            return target, []
        return current, [Obstacle(address.join(path), f"cannot be merged row by row: {error}", can_restore=False)]


def rewound(
    path: str, current: Content, changes: Iterable[Pair], dialect: MergeDialect = SQLITE
) -> tuple[Content, bool]:
    try:
        with closing(WorkingCopy(current)) as copy:
            begin(copy.db)
            is_whole = True
            for before, after in changes:
                if edit(copy.db, path, after, before, force=True, dialect=dialect).obstacles:
                    is_whole &= not edit(copy.db, path, after, before, dialect=dialect).obstacles
            copy.db.execute("COMMIT")
            return copy.finish(), is_whole
    except DAMAGE as error:
        blame_machine(error)
        return current, False


def ends(content: Content, count: int) -> Content:
    try:
        return first_and_last(content, count)
    except DAMAGE as error:
        blame_machine(error)
        raise DamagedDataset(f"The database cannot be read: {error}.") from None


def combined(path: str, old: Content, new: Content) -> tuple[Content, bool]:
    try:
        return combine(path, old, new)
    except DAMAGE as error:
        blame_machine(error)
        return old, False


def own_tables(content: Content) -> list[str]:
    try:
        with reading(image=content) as db:
            return [places.of_table(table.name) for table in carrying.own_tables(read_schema(db, "image"))]
    except DAMAGE as error:
        blame_machine(error)
        return []


def without_later_rows(
    path: str, after: Content | None, now: Content, tables: Iterable[str], dialect: MergeDialect = SQLITE
) -> tuple[Content, list[str]]:
    try:
        return carrying.without_later_rows(path, after, now, set(tables), dialect)
    except DAMAGE as error:
        blame_machine(error)
        return now, []


def with_rows_of(job: RowsToCarry) -> tuple[Content, int, str]:
    if job.keys:
        return job.later, 0, "a key was renamed inside the JSON of its cells"
    try:
        return *carrying.with_rows_of(job), ""
    except (*DAMAGE, carrying.CannotCarry) as error:
        blame_machine(error)
        return job.later, 0, str(error)


def run_steps(
    path: str, steps: Sequence[Step], before: Content | None, after: Content, dialect: MergeDialect = SQLITE
) -> Content:
    try:
        result = after
        for restoring, group in groupby(steps, key=lambda step: step.op == "restore"):
            pair = small(result, before or Content(b"")) if restoring else None
            with closing(WorkingCopy(result, gain=pair[1].size if pair else 0)) as copy:
                begin(copy.db)
                # A step that would leave the database unsound is left out, which the laws then show.
                if pair:
                    edit(copy.db, path, *pair, selected=covering(group), dialect=dialect)
                for step in () if pair else group:
                    write(copy.db, step)
                copy.db.execute("COMMIT")
                result = copy.finish()
        return result
    except (*DAMAGE, OverflowError, UnicodeEncodeError) as error:
        blame_machine(error)
        raise InputError(
            f"The plan cannot be carried out in {path}: {error}.", "Restore the places that changed."
        ) from None


def with_ignored_from(
    path: str, own: Content | None, source: Content, ignored: IgnoredPlaces, dialect: MergeDialect = SQLITE
) -> Content | None:
    """A table that cannot be copied alone, as where a tracked row refers to it, stays as it is."""
    try:
        result = own and with_tables_of(
            path, own, source, lambda table: ignored.covers((table,)), set(_stamped(own, source, ignored)), dialect
        )
    except DAMAGE as error:
        blame_machine(error)
        return None
    return source if result and result is not own and same(result, source, dialect) else result


def _stamped(one: Content, other: Content, ignored: IgnoredPlaces) -> Iterator[str]:
    """The rows that differ, and only in ignored cells or in ignored keys of a cell's JSON."""
    for table in _with_ignored_cells(ignored):
        was, now = rows(one, table) or {}, rows(other, table) or {}
        for row in (row for row in was.keys() & now.keys() if was[row] != now[row]):
            if _tracked(was[row], (table, row), ignored) == _tracked(now[row], (table, row), ignored):
                yield row


def with_ignored_cells_of(excerpt: Content, present: Content, ignored: IgnoredPlaces) -> Content:
    def is_stamp(table: str, column: str, one: Value, other: Value) -> bool:
        old, new = (_tracked({column.lower(): _cell(value)}, (table, "*"), ignored) for value in (one, other))
        return old == new and _cell(one) != _cell(other)

    try:
        return with_cells_of(excerpt, present, _with_ignored_cells(ignored), is_stamp)
    except DAMAGE as error:
        blame_machine(error)
        return excerpt


def _with_ignored_cells(ignored: IgnoredPlaces) -> set[str]:
    return {keys[0] for ignores, keys in ignored.patterns if ignores and keys[1:2] == ("*",) and keys[2:]}


def _tracked(value: object, place: Keys, ignored: IgnoredPlaces) -> object:
    if not (isinstance(value, dict | list) and ignored.divide(place)):
        return json.dumps(value)
    items = value.items() if isinstance(value, dict) else enumerate(value)
    inside = ((key, inner, (*place, str(key))) for key, inner in items)
    return {key: _tracked(inner, keys, ignored) for key, inner, keys in inside if not ignored.covers(keys)}


def value_at(path: str, content: Content, place: str) -> str | None:
    try:
        with reading(image=content) as db:
            return text_at(db, "image", place)
    except DAMAGE as error:
        blame_machine(error)
        return None


def filled(content: Content) -> list[str] | None:
    try:
        with reading(image=content) as db:
            tables = read_schema(db, "image").tables
            return [places.of_table(t) for t in tables if db.execute(f"SELECT 1 FROM image.{quote(t)}").fetchone()]
    except DAMAGE as error:
        blame_machine(error)
        return None


def outline(content: Content, near: str) -> dict[str, tuple[str, ...]] | None:
    try:
        with reading(image=content) as db:
            return {places.of_table(name): table.key for name, table in read_schema(db, "image").tables.items()}
    except DAMAGE as error:
        blame_machine(error)
        return None


def tied_tables(content: Content) -> list[tuple[str, str]]:
    try:
        with reading(image=content) as db:
            schema = read_schema(db, "image")
            pairs = [(key.child, key.parent) for key in references(db, schema, "image")]
    except DAMAGE as error:
        blame_machine(error)
        return []
    return [*((places.of_table(one), places.of_table(other)) for one, other in pairs), *ties.by_triggers(schema)]


def tied_changes(before: Content, after: Content, dialect: MergeDialect = SQLITE) -> list[tuple[str, str]]:
    try:
        with dialect.compare(*small(before, after)) as pair:
            return [*ties.by_triggers(pair.stored), *ties.by_triggers(pair.new), *ties.by_foreign_keys(pair)]
    except DAMAGE as error:
        blame_machine(error)
        return tied_tables(before) + tied_tables(after)


def moved_values(before: Content, after: Content, dialect: MergeDialect = SQLITE) -> list[tuple[str, str]]:
    lost, gained = dict[str, str](), dict[str, str]()
    for change in _described(before, after, dialect):
        old, new = (set(re.findall(r"'(?:[^']|'')*'", row or "")) for row in (change.old, change.new))
        lost |= dict.fromkeys(old - new, table := change.place.partition("/")[0])
        gained |= dict.fromkeys(new - old, table)
    return [(lost[text], gained[text]) for text in lost.keys() & gained.keys() if len(text) >= _DISTINCTIVE]


def rows(content: Content, table: str) -> dict[str, dict[str, object]] | None:
    try:
        with reading(image=content) as db:
            found = (one for one in read_schema(db, "image").tables.values() if one.name.lower() == table.lower())
            if not (known := next(found, None)):
                return {}
            key = known.key or (known.rowid or "rowid",)
            selected = db.execute(f"SELECT {', '.join(map(quote, key))}, * FROM image.{quote(table)}")
            columns = [column[0].lower() for column in selected.description[len(key) :]]
            return {
                places.of_row(table, row[: len(key)]) if known.key else places.of_keyless_row(table, row[0]): dict(
                    zip(columns, map(_cell, row[len(key) :]), strict=True)
                )
                for row in selected
            }
    except DAMAGE as error:
        blame_machine(error)
        return None


def _cell(value: Value) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return None if value is None else literal(value)


def excerpt(before: Content, after: Content) -> Pair:
    """Two small databases that differ as these do. A pair that cannot be read row by row is kept whole."""
    return _unless_damaged(cut, before, after)


def upgraded(before: Content, after: Content) -> Pair:
    return _unless_damaged(marked, before, after)


def _unless_damaged(make: Callable[[Content, Content], Pair], before: Content, after: Content) -> Pair:
    try:
        return make(before, after)
    except DAMAGE as error:
        blame_machine(error)
        return before, after


def broken_uses(edit: Change, target: State, origin_of: Callable[[str], str]) -> list[Dependent]:
    """Views, triggers and foreign keys reach no other file, so `merge` has seen to them."""
    return []
