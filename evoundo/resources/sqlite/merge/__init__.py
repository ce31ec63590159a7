"""SQLite databases, compared and merged by schema and rows. Everything here takes images or excerpts of them."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from itertools import groupby

from evoundo.model import address
from evoundo.model.change import Effect, Obstacle, OnConflict
from evoundo.model.content import Content
from evoundo.model.errors import InputError
from evoundo.model.plan import Step
from evoundo.resources.sqlite.merge.comparison import compare
from evoundo.resources.sqlite.merge.describe import Difference, describe, text_at
from evoundo.resources.sqlite.merge.edit import begin, edit
from evoundo.resources.sqlite.merge.excerpts import Pair, cut, sampled, small
from evoundo.resources.sqlite.merge.images import Draft, blame_machine, connect, from_file, reading
from evoundo.resources.sqlite.merge.schema import clone_schema, read_schema
from evoundo.resources.sqlite.merge.steps import covering, write

__all__ = [
    "apply_steps",
    "diff",
    "differences",
    "excerpt",
    "from_file",
    "merge",
    "same",
    "sample",
    "unreadable",
    "value_at",
]

# SQLite's message for a damaged schema quotes the damage, which Python may then fail to decode.
DAMAGE = (sqlite3.DatabaseError, UnicodeDecodeError)
_SAMPLED_ABOVE = 256 << 10


def same(one: Content, other: Content) -> bool:
    """Whether the schema and the rows are the same, however the pages lie."""
    if one is other:
        return True
    try:
        with compare(*small(one, other)) as comparison:
            return not comparison.differs
    except DAMAGE as error:
        blame_machine(error)
        return one == other


def differences(path: str, before: Content, after: Content) -> list[Effect]:
    return [
        Effect(address.join(path, d.place), "created" if d.old is None else "deleted" if d.new is None else "modified")
        for d in {d.place: d for d in _described(before, after) if not d.detail}.values()
    ]


def diff(path: str, before: Content, after: Content) -> str:
    """The differences for people, as hunks headed by their addresses. Not masked."""
    lines = []
    for difference in _described(before, after):
        lines.append(f"@@ {address.join(path, difference.place)} @@\n")
        for sign, text in (("-", difference.old), ("+", difference.new)):
            lines += [f"{sign}{line}\n" for line in (text or "").splitlines()]
    return "".join(lines)


def _described(before: Content, after: Content) -> list[Difference]:
    try:
        with compare(*small(before, after)) as comparison:
            return list(describe(comparison))
    except DAMAGE as error:
        blame_machine(error)
        sizes = f"a database of {before.size:,} bytes", f"a database of {after.size:,} bytes ({error})"
        return [] if before == after else [Difference("", *sizes)]


def merge(
    path: str, base: Content, target: Content, current: Content, on_conflict: OnConflict = "raise"
) -> tuple[Content, list[Obstacle]]:
    """Makes the edit from `base` to `target` on `current`. With "raise" and a conflict, `current` comes back."""
    if current is base:
        return target, []
    try:
        pair = small(base, target)
        with closing(Draft(current)) as draft:
            begin(draft.db)
            edited = edit(draft.db, path, *pair, force=on_conflict == "force")
            if not edited.made or (edited.obstacles and on_conflict == "raise"):
                return current, edited.obstacles
            draft.db.execute("COMMIT")
            return draft.finish(), edited.obstacles
    except DAMAGE as error:
        blame_machine(error)
        if current in (base, target):
            return target, []
        return current, [Obstacle(address.join(path), f"cannot be merged row by row: {error}")]


def apply_steps(path: str, steps: Sequence[Step], before: Content | None, after: Content) -> Content:
    """What these steps make of `after`, with `before` as witness."""
    try:
        result = after
        for restoring, group in groupby(steps, key=lambda step: step.op == "restore"):
            pair = small(result, before or Content(b"")) if restoring else None
            with closing(Draft(result)) as draft:
                begin(draft.db)
                # A step that would leave the database unsound is left out, which the laws then show.
                if pair:
                    edit(draft.db, path, *pair, selected=covering(group))
                for step in () if pair else group:
                    write(draft.db, step)
                draft.db.execute("COMMIT")
                result = draft.finish()
        return result
    except (*DAMAGE, OverflowError, UnicodeEncodeError) as error:
        blame_machine(error)
        raise InputError(
            f"The plan cannot be carried out in {path}: {error}.", "Restore the places that changed."
        ) from None


def value_at(content: Content, place: str) -> str | None:
    try:
        with reading(image=content) as db:
            return text_at(db, "image", place)
    except DAMAGE as error:
        blame_machine(error)
        return None


def excerpt(before: Content, after: Content) -> Pair:
    """Two small databases that differ as these do. A pair that cannot be read row by row is kept whole."""
    try:
        return cut(before, after)
    except DAMAGE as error:
        blame_machine(error)
        return before, after


def sample(before: Content, after: Content) -> Pair:
    """Stand-ins for a large pair: its schemas, and some of each table's changed and unchanged rows."""
    if max(before.size, after.size) <= _SAMPLED_ABOVE:
        return before, after
    try:
        return sampled(before, after)
    except DAMAGE as error:
        blame_machine(error)
        return before, after


def unreadable(content: Content) -> list[str]:
    """Why this database cannot be judged. Each reason completes a sentence that starts with its path."""
    try:
        with reading(image=content) as db:
            schema = read_schema(db, "image")
            missing = [table for table in schema.tables.values() if table.kind == "missing"]
            if missing:
                return [f"has a virtual table {t.name} that cannot be opened ({t.options['error']})" for t in missing]
            with closing(connect()) as clone:
                try:
                    clone_schema(clone, schema)
                except sqlite3.OperationalError as error:
                    return [f"needs something that only its own program supplies ({error})"]
            db.execute("PRAGMA ignore_check_constraints = ON")
            (verdict,) = db.execute("PRAGMA image.quick_check(1)").fetchone()
            return [] if verdict == "ok" else [f"is damaged ({' '.join(str(verdict).splitlines()[-1:])})"]
    except DAMAGE as error:
        blame_machine(error)
        return [f"is damaged or encrypted ({error})"]
