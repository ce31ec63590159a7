"""Tells from the pages that changed which rows may have.

A row is as it was if its page is in its table's tree on both sides, and neither that page nor any of the row's overflow
pages changed. An overflow page does not name its row, so each changed page must be given its part in the old file.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Mapping, Set

from evoundo.resources.sqlite.pages.header import HEADER_SIZE, FileHeader, MalformedFile

Key = int | float | str | bytes
Suspects = tuple[set[int], set[int]]  # the pages of one tree whose rows may differ, on the old side and on the new

_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_NUMBER = struct.Struct(">I")
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}  # by serial type


class PageFile:
    """Its methods raise MalformedFile, IndexError or struct.error on pages that break the format."""

    def __init__(self, read: Callable[[int], bytes], header: FileHeader) -> None:
        self._read, self.header = read, header

    def _page(self, number: int) -> bytes:
        if not 0 < number <= self.header.page_count:
            raise MalformedFile(f"it refers to page {number}, which it does not have")
        return self._read(number)

    def _node(self, number: int) -> tuple[bytes, int, tuple[int, ...]]:
        """The page, its type, and where each cell starts."""
        page, start = self._page(number), HEADER_SIZE if number == 1 else 0
        type, count = struct.unpack_from(">B2xH", page, start)
        if type not in (_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF):
            raise MalformedFile(f"page {number} is no part of a tree")
        start += 8 if type >= _INDEX_LEAF else 12
        cells = struct.unpack_from(f">{count}H", page, start)
        if cells and min(cells) < start + 2 * count:
            raise MalformedFile(f"page {number} has a cell in its header")
        return page, type, cells

    def tree(self, root: int) -> set[int]:
        """Its pages, without overflow pages. All leaves lie at one depth, so only one of them is read."""
        found, level = {root}, [root]
        while self._node(level[0])[1] < _INDEX_LEAF:
            level, count = [child for number in level for child in self._children(number)], len(found)
            found.update(level)
            if len(found) != count + len(level):
                raise MalformedFile(f"the tree at page {root} has a page twice")
        return found

    def _children(self, number: int) -> list[int]:
        page, type, cells = self._node(number)
        if type >= _INDEX_LEAF:
            raise MalformedFile(f"page {number} is a leaf at the wrong depth")
        return [_NUMBER.unpack_from(page, at)[0] for at in (*cells, 8 + (HEADER_SIZE if number == 1 else 0))]

    def keys(self, number: int) -> Iterator[Key]:
        """Of each row on the page: its rowid or, in a table that has none, the first value of its key."""
        page, type, cells = self._node(number)
        for cell in () if type == _TABLE_INTERIOR else cells:
            rowid, start, local, size = self._cell(page, type, cell)
            if type == _TABLE_LEAF:
                yield rowid - (rowid >> 63 << 64)
            else:
                rest = b"".join(
                    self._page(n)[4 : self.header.usable_size] for n in self._chain(page, start, local, size)
                )
                yield _first_value(page[start : start + local] + rest)

    def overflow(self, number: int) -> Iterator[int]:
        """The overflow pages of this page's cells."""
        page, type, cells = self._node(number)
        for cell in () if type == _TABLE_INTERIOR else cells:
            _, start, local, size = self._cell(page, type, cell)
            if size > local:
                yield from self._chain(page, start, local, size)

    def _cell(self, page: bytes, type: int, cell: int) -> tuple[int, int, int, int]:
        """Its rowid, where its record starts, how many bytes of that are on this page, and how many there are."""
        size, start = _varint(page, cell + 4 if type == _INDEX_INTERIOR else cell)
        rowid, start = _varint(page, start) if type == _TABLE_LEAF else (0, start)
        usable = self.header.usable_size
        most = usable - 35 if type == _TABLE_LEAF else (usable - 12) * 64 // 255 - 23
        if size <= most:
            return rowid, start, size, size
        least = (usable - 12) * 32 // 255 - 23
        local = least + (size - least) % (usable - 4)
        return rowid, start, local if local <= most else least, size

    def _chain(self, page: bytes, start: int, local: int, size: int) -> Iterator[int]:
        length = -((local - size) // (self.header.usable_size - 4))
        number = _NUMBER.unpack_from(page, start + local)[0] if length else 0
        for _ in range(min(length, self.header.page_count)):
            yield number
            (number,) = _NUMBER.unpack_from(self._page(number))
        if number:
            raise MalformedFile("a row has more overflow pages than its size needs")

    def free(self) -> set[int]:
        found: set[int] = set()
        trunk = self.header.first_free_trunk
        while trunk and trunk not in found:
            page = self._page(trunk)
            found.add(trunk)
            trunk, count = struct.unpack_from(">II", page)
            found.update(struct.unpack_from(f">{count}I", page, 8))
        if len(found) != self.header.free_count:
            raise MalformedFile("its list of free pages has the wrong length")
        return found

    def holds_no_data(self, number: int) -> bool:
        """The lock page and, with `auto_vacuum`, the maps from pages to their parents."""
        lock = self.header.lock_page
        map_page = number - (number - 2) % (self.header.usable_size // 5 + 1)
        return number == lock or (self.header.has_pointer_maps and number == map_page + (map_page == lock))


def suspect_pages(
    old: PageFile, new: PageFile, changed: Set[int], roots: Mapping[str, tuple[int, int]]
) -> dict[str, Suspects]:
    """For each tree that may differ. `roots` must name every tree, with its first page on both sides."""
    old_trees, suspects = {}, {}
    for name, (old_root, new_root) in roots.items():
        was, now = old.tree(old_root), new.tree(new_root)
        both = was & now & changed
        old_trees[name], suspects[name] = was, ((was - now) | both, (now - was) | both)

    unexplained = {n for n in changed if n <= old.header.page_count and not old.holds_no_data(n)} - old.free()
    for was, _ in suspects.values():
        unexplained -= was
    for was, _ in suspects.values():
        for number in was if unexplained else ():
            unexplained.difference_update(old.overflow(number))
    # What is left was overwritten in place, in a row whose own page did not change. Small tables are searched first.
    others = ((name, n) for name in sorted(roots, key=lambda name: len(old_trees[name])) for n in old_trees[name])
    for name, number in others:
        if not unexplained:
            break
        if hit := unexplained.intersection(old.overflow(number)):
            unexplained -= hit
            for side in suspects[name]:
                side.add(number)
    if unexplained:
        raise MalformedFile(f"page {min(unexplained)} has no part in it")

    # Damage to the new side must not pass for a change.
    new.free()
    for _, now in suspects.values():
        for number in now:
            list(new.overflow(number))
    return {name: pages for name, pages in suspects.items() if any(pages)}


def _first_value(record: bytes) -> Key:
    """Text is read as UTF-8."""
    start, at = _varint(record, 0)
    type, _ = _varint(record, at)
    if type >= 12:
        data = record[start : start + (type - 12) // 2]
        return data.decode() if type % 2 else data
    if type == 7:
        return float(struct.unpack_from(">d", record, start)[0])
    if type in (8, 9):
        return type - 8
    if type not in _INTEGER_SIZES:
        raise MalformedFile("a key is NULL")
    return int.from_bytes(record[start : start + _INTEGER_SIZES[type]], signed=True)


def _varint(page: bytes, start: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for at in range(start, start + 8):
        value = value << 7 | page[at] & 0x7F
        if page[at] < 0x80:
            return value, at + 1
    return value << 8 | page[start + 8], start + 9
