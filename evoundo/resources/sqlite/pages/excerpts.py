"""Cuts the excerpts between a copy and what an update would make of it. The live database has no part in this."""

from __future__ import annotations

import os
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from evoundo.model.ignored_places import IgnoredPlaces
from evoundo.resources.spool import content_at
from evoundo.resources.sqlite import merge
from evoundo.resources.sqlite.errors import DAMAGE, blame_machine
from evoundo.resources.sqlite.merge.comparison import ImageComparison
from evoundo.resources.sqlite.merge.excerpts import Pair, halves
from evoundo.resources.sqlite.merge.images import connect, encoding_of
from evoundo.resources.sqlite.pages import updates
from evoundo.resources.sqlite.pages.btrees import PageFile, suspect_pages
from evoundo.resources.sqlite.pages.damage import damage
from evoundo.resources.sqlite.pages.header import HEADER_SIZE, FileHeader, MalformedFile
from evoundo.resources.sqlite.pages.narrowing import narrow, roots
from evoundo.resources.sqlite.pages.snapshot import copy_file
from evoundo.resources.sqlite.pages.unusable import gap_for, unusable_parts
from evoundo.resources.sqlite.pages.wal import write_log

_FEW_BYTES = 1 << 20  # above this, an update is small if it is under a quarter of the copy


class MalformedCopy(Exception):
    """The damage is in the copy, and not in what was read of the live database."""


class FoundRows(NamedTuple):
    pair: Pair | None  # None if nothing that is tracked differs
    gap: str  # what this SQLite cannot compare, though both sides are sound


def excerpts_of(copy: str, update: str, ignored: IgnoredPlaces) -> FoundRows:
    """The names of its scratch files start with that of `update`."""
    if os.path.getsize(update) <= max(os.path.getsize(copy) // 4, _FEW_BYTES):
        # Whatever is in doubt here, the full comparison settles.
        with suppress(*DAMAGE, OSError, IndexError, struct.error):
            return by_changed_pages(copy, update, ignored)
    return by_all_rows(copy, update, ignored)


def by_changed_pages(copy: str, update: str, ignored: IgnoredPlaces) -> FoundRows:
    with open(update, "rb") as file, open(copy, "rb") as kept:
        listed = updates.PageList(file)
        size, offsets = listed.page_size, listed.offsets()

        def old_page(number: int) -> bytes:
            return os.pread(kept.fileno(), size, (number - 1) * size)

        def new_page(number: int) -> bytes:
            return os.pread(file.fileno(), size, offsets[number]) if number in offsets else old_page(number)

        old = PageFile(old_page, FileHeader.parse(kept.read(HEADER_SIZE), os.path.getsize(copy)))
        new = PageFile(new_page, FileHeader.parse(new_page(1), listed.page_count * size))
        if (old.header.page_size, old.header.usable_size) != (size, new.header.usable_size):
            raise MalformedFile("the page size changed")
        # Under a second name, and with the pages as its log, the copy reads as the new state.
        os.link(copy, later := f"{update}.linked")
        with updates.create(f"{later}-wal") as log:
            write_log(log, listed, page_size=size, page_count=listed.page_count)
        with _attached(copy, later, "mode=ro") as db:
            suspects = suspect_pages(old, new, offsets.keys(), roots(db))
            comparison = ImageComparison(db, unusable := unusable_parts(db, "base", "target"))
            for pair in comparison.tables:
                narrow(pair, suspects, old, new)
            return FoundRows(_tracked(comparison, copy, copy, ignored), gap_for(unusable, ignored))


def by_all_rows(copy: str, update: str, ignored: IgnoredPlaces) -> FoundRows:
    copy_file(copy, later := f"{update}.whole")
    updates.apply(update, later, durable=False)
    if reason := damage(later):
        raise MalformedFile(reason)
    if reason := damage(copy):
        raise MalformedCopy(reason)
    try:
        with _attached(copy, later, "immutable=1") as db:
            comparison = ImageComparison(db, unusable := unusable_parts(db, "base", "target"))
            return FoundRows(_tracked(comparison, copy, later, ignored), gap_for(unusable, ignored))
    except DAMAGE as error:
        blame_machine(error)
        return FoundRows(None, f"cannot be compared row by row: {error}")


@contextmanager
def _attached(copy: str, later: str, access: str) -> Iterator[sqlite3.Connection]:
    with closing(connect(encoding=encoding_of(content_at(copy)))) as db:
        db.execute("PRAGMA writable_schema = ON")  # so that it passes over what only a newer SQLite can parse
        for side, path, query in (("base", copy, "immutable=1"), ("target", later, access)):
            db.execute(f"ATTACH ? AS {side}", [f"{Path(path).absolute().as_uri()}?{query}"])
        yield db


def _tracked(comparison: ImageComparison, before: str, after: str, ignored: IgnoredPlaces) -> Pair | None:
    def is_ignored(name: str) -> bool:
        return ignored.covers((name,)) and not ignored.divide((name,))

    for pair in comparison.tables:
        # The rows of a table that is dropped, or renamed from a tracked name, are needed to bring it back.
        if pair.new and all(is_ignored(table.owner or table.name) for table in (pair.stored, pair.new) if table):
            pair.leave_out()
    if not comparison.differs:
        return None
    old, new = halves(comparison, content_at(before), content_at(after))
    if not ignored:
        return old, new
    old = merge.with_ignored_from("", old, new, ignored) or old
    return None if old is new else (old, new)
