"""Tells from the pages that changed which rows may have.

A row is as it was if its page is in its table's tree on both sides, and neither that page nor any of the row's overflow
pages changed. An overflow page does not name its row, so each changed page must be given its part in the old file.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from itertools import chain, pairwise
from math import inf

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

    def tree(self, root: int, changed: Set[int] | None = None) -> set[int]:
        """Its pages, without overflow pages. All leaves lie at one depth, so only one of them is read.

        It checks the pages among `changed`, and that they fit in with those around them.
        """
        found, level = {root}, [root]
        interior: dict[int, list[int]] = {}
        while self._node(level[0])[1] < _INDEX_LEAF:
            interior |= {number: self._children(number) for number in level}
            level, count = [child for number in level for child in interior[number]], len(found)
            found.update(level)
            if len(found) != count + len(level):
                raise MalformedFile(f"the tree at page {root} has a page twice")
        if changed and (on_the_way := found & changed):
            for number, children in reversed(interior.items()):
                if not on_the_way.isdisjoint(children):
                    on_the_way.add(number)
            self._check(root, interior, changed, on_the_way)
        return found

    def _check(self, root: int, interior: Mapping[int, list[int]], changed: Set[int], on_the_way: Set[int]) -> None:
        is_table = self._node(root)[1] in (_TABLE_INTERIOR, _TABLE_LEAF)
        inner, leaf = (_TABLE_INTERIOR, _TABLE_LEAF) if is_table else (_INDEX_INTERIOR, _INDEX_LEAF)
        pending = [(root, -inf, inf)]
        while pending:
            number, low, high = pending.pop()
            page, type, cells = self._node(number)
            if type != (inner if number in interior else leaf):
                raise MalformedFile(f"page {number} is of the wrong type")
            if number in changed:
                self._check_layout(number)
            cells = cells if number in on_the_way else cells[:1] + cells[1:][-1:]
            rowids: list[float] = [self._cell(page, type, cell)[0] for cell in cells] if is_table else []
            if any(one >= other for one, other in pairwise([low, *rowids, high + 1])):
                raise MalformedFile(f"page {number} has a rowid out of order")
            for at, child in enumerate(interior.get(number, ()) if number in on_the_way else ()):
                if number in changed or child in on_the_way:
                    pending.append(
                        (child, rowids[at - 1] if rowids and at else low, (rowids[at : at + 1] or [high])[0])
                    )

    def _check_layout(self, number: int) -> None:
        """Its cells and free blocks must fill the end of the page, but for the stray bytes that its header counts."""
        page, type, cells = self._node(number)
        block, content, stray = struct.unpack_from(">xH2xHB", page, HEADER_SIZE if number == 1 else 0)
        edges, spans = [content or 65536], []
        for cell in cells:
            _, start, local, size = self._cell(page, type, cell)
            spans.append((cell, max(start + local + 4 * (size > local), cell + 4)))
        while block:
            following, size = struct.unpack_from(">HH", page, block)
            if 0 < following <= block:
                raise MalformedFile(f"page {number} has its free blocks out of order")
            spans.append((block, block + size))
            block = following
        edges += [*chain.from_iterable(sorted(spans)), self.header.usable_size]
        gaps = [start - end for end, start in zip(edges[::2], edges[1::2], strict=True)]
        if min(gaps) < 0 or sum(gaps) != stray:
            raise MalformedFile(f"the cells of page {number} do not fit it")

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
                yield rowid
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
        start = cell if type >= _INDEX_LEAF else cell + 4
        size, start = (0, start) if type == _TABLE_INTERIOR else _varint(page, start)
        rowid, start = _varint(page, start) if type in (_TABLE_INTERIOR, _TABLE_LEAF) else (0, start)
        rowid -= rowid >> 63 << 64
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
        if len(found) != self.header.free_count or not all(1 < page <= self.header.page_count for page in found):
            raise MalformedFile("its list of free pages is wrong")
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
    # Damage to the new side must not pass for a change.
    old_trees, suspects, taken = {}, {}, new.free()
    for name, (old_root, new_root) in roots.items():
        was, now = old.tree(old_root), new.tree(new_root, changed)
        _take(taken, now)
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

    for _, now in suspects.values():
        _take(taken, [page for number in now for page in new.overflow(number)])
    return {name: pages for name, pages in suspects.items() if any(pages)}


def _take(taken: set[int], pages: Collection[int]) -> None:
    count = len(taken)
    taken.update(pages)
    if len(taken) != count + len(pages):
        raise MalformedFile("a page is in use twice")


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
