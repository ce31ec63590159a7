"""Narrows a comparison to the rows on the pages that differ."""

from __future__ import annotations

import os
import sqlite3
import struct
from collections.abc import Mapping
from itertools import chain
from typing import BinaryIO

from evoundo.resources.sqlite import vec0
from evoundo.resources.sqlite.errors import DAMAGE
from evoundo.resources.sqlite.merge.comparison import ImageComparison, TablePair
from evoundo.resources.sqlite.merge.schema import shadows_of
from evoundo.resources.sqlite.merge.sql import words
from evoundo.resources.sqlite.pages.btrees import PageFile, Suspects, suspect_pages
from evoundo.resources.sqlite.pages.header import HEADER_SIZE, FileHeader, MalformedFile

_MOST_PAGES = 20_000  # of one table. With more, it is cheaper to compare all its rows.
_CHUNK = 1 << 18


def narrow_to_changed_pages(comparison: ImageComparison, before: str, after: str) -> bool:
    """For two files of which one was made by editing the other. If it is false, the comparison is of no more use."""
    try:
        with open(before, "rb") as one, open(after, "rb") as other:
            trees, old, new = roots(comparison.db), _pages_of(one), _pages_of(other)
            if (old.header.page_size, old.header.usable_size) != (new.header.page_size, new.header.usable_size):
                return False
            suspects = suspect_pages(old, new, _differing_pages(one, other, new.header.page_size), trees)
            for pair in comparison.tables:
                narrow(pair, suspects, old, new)
    except (*DAMAGE, IndexError, struct.error):
        return False
    return True


def _pages_of(file: BinaryIO) -> PageFile:
    header = FileHeader.parse(os.pread(file.fileno(), HEADER_SIZE, 0), os.fstat(file.fileno()).st_size)
    return PageFile(lambda number: os.pread(file.fileno(), header.page_size, (number - 1) * header.page_size), header)


def _differing_pages(before: BinaryIO, after: BinaryIO, size: int) -> set[int]:
    found, first = set(), 1
    while new := after.read(_CHUNK):
        if (old := before.read(_CHUNK)) != new:
            starts = range(0, len(new), size)
            found |= {first + at // size for at in starts if old[at : at + size] != new[at : at + size]}
        if len(found) > _MOST_PAGES // 10:
            raise MalformedFile("too many pages differ")
        first += _CHUNK // size
    return found


def roots(db: sqlite3.Connection) -> dict[str, tuple[int, int]]:
    """The first page of each tree, on both sides."""
    old, new = (
        {(name, sql): root for name, sql, root in db.execute(f"SELECT name, sql, rootpage FROM {side}.sqlite_master")}
        for side in ("base", "target")
    )
    if old.keys() != new.keys():
        raise MalformedFile("the schema changed")
    return {"sqlite_master": (1, 1)} | {key[0]: (root, new[key]) for key, root in old.items() if root}


def narrow(pair: TablePair, suspects: Mapping[str, Suspects], old: PageFile, new: PageFile) -> None:
    """A table that it does not narrow is compared whole."""
    assert pair.new
    if pair.has_vectors:
        written = vec0.shadows(pair.name, pair.new.sql, suspects)
        rowids = {
            name: [
                key
                for file, pages in zip((old, new), suspects[name], strict=True)
                for n in pages
                for key in file.keys(n)
            ]
            for name in written
        }
        pair.narrow_vectors(rowids) if written else pair.leave_out()
        return
    is_ordinary = pair.new.kind == "ordinary"
    trees = [pair.name] if is_ordinary else shadows_of(pair.new)
    if not any(name in suspects for name in trees):
        pair.leave_out()
        return
    # A full-text table keeps its own rows in this one, under the same rowids.
    holder = pair.name if is_ordinary else f"{pair.name}_content"
    was, now = suspects.get(holder, ((), ()))
    has_readable_keys = new.header.is_utf8 or "without" not in words(pair.new.sql)
    has_own_rows = pair.new.kind in ("ordinary", "virtual") and holder in trees
    if has_own_rows and has_readable_keys and len(was) + len(now) <= _MOST_PAGES:
        pair.narrow(chain.from_iterable(map(old.keys, was)), chain.from_iterable(map(new.keys, now)))
