"""What one program writes to one place, field by field, and what it does with what it reads there."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from evoundo.stranding.code.marks import (
    FILE_NAME,
    Mark,
    field_of,
    marks_in,
    marks_of_use,
    shaping,
    words_in,
)
from evoundo.stranding.code.places import globs
from evoundo.stranding.code.values import NONE, NOTHING, SPREAD, Access, Term, inside, known, string, text

Trail = tuple[str | int, ...]  # the keys and positions that lead to a part of a record
Leaf = tuple[Trail, Term]
_READ = Term("read")
LIST = Term("many")  # the leaf of a field that holds a list


@dataclass
class Handling:
    """All that one program does with one place."""

    reads: Sequence[Access]
    writes: Sequence[Access]
    elsewhere: Sequence[Access] = ()  # all its writes, since a value may come here through a cache

    @cached_property
    def _own(self) -> frozenset[Access]:
        return frozenset(self.reads)

    @property
    def writing(self) -> set[tuple[object, ...]]:
        """Equal for two programs that write in just the same way."""
        return {
            (one.path, one.data, *(edit for term in one.data for read in term.sources for edit in read.edits))
            for one in self.writes
        }

    @cached_property
    def shapes(self) -> set[frozenset[Leaf]]:
        """What each write adds. What it has only read from the place and writes back is left out."""
        found = set()
        for write in self.writes:
            edits = [edit for term in write.data for source in term.sources & self._own for edit in source.edits]
            leaves = {leaf for term in (*write.data, *edits) for leaf in self._leaves(term, (), set())}
            if leaves:
                found.add(frozenset(leaves | {((), name) for name in _name(write)}))
        return found

    @cached_property
    def leaves(self) -> set[Leaf]:
        return {leaf for shape in self.shapes for leaf in shape}

    def _leaves(self, term: Term, trail: Trail, seen: set[Leaf]) -> Iterator[Leaf]:
        if (trail, term) in seen or len(seen) > 2000 or term in (NOTHING, NONE) or self._is_kept(term):
            return
        seen.add((trail, term))
        parts = [part for part in term.parts if not self._is_kept(part)]
        yield from [(trail, LIST)] * (term.name in ("list", "many") and bool(trail) and not isinstance(trail[-1], int))
        if term.name == "known" and string(term) is not None:
            letters = term.value if "\n\n" in term.value else term.value.strip("\n")  # not the end of the line
            yield from [(trail, known(letters, term))] * bool(letters)
        elif term.name == "record":
            for key, value in (pair.parts for pair in term.parts):
                is_named = string(key) is not None
                if not is_named and key is not SPREAD and not self._is_kept(key):
                    yield trail, Term("key", (key,))
                    yield from [(trail, LIST)] * (value.name in ("list", "many"))
                yield from [((*trail, key.value), NONE)] * is_named
                yield from self._leaves(value, (*trail, key.value) if is_named else trail, seen)
        elif term.name == "list" or (term.name == "text" and (mark := _separator(parts))):
            columns = parts if term.name == "list" else _columns(parts, mark)
            yield from [(trail, known(mark))] if term.name == "text" else ()
            yield from [(trail, Term("width", (), len(columns)))] * (len(columns) > 1)
            for at, column in enumerate(columns):
                yield from self._leaves(column, (*trail, at) if len(columns) > 1 else trail, seen)
        elif term.name == "text":
            holes = [part for part in parts if part.name != "known"]
            for part in parts:
                is_column = len(holes) > 1 and part in holes
                yield from self._leaves(part, (*trail, holes.index(part)) if is_column else trail, seen)
        elif term.name in ("either", "unsure", "many", "concat", "dump"):
            yield from [(trail, Term("dump", (), term.value))] * (term.name == "dump")
            yield from (leaf for part in parts for leaf in self._leaves(part, trail, seen))
        else:
            yield trail, term
            paths = {source.path for source in term.sources - self._own}
            yield from ((trail, Term("cached", one.data)) for one in self.elsewhere if one.path in paths)

    def _is_kept(self, term: Term) -> bool:
        while term.name in ("item", "each", "parse") or term.name.startswith(".search for lines"):
            term = term.parts[0]
        return term.name == "read" and bool(term.sources & self._own)

    @cached_property
    def uses(self) -> list[Term]:
        return [use for read in self.reads for use in _uses(read)]

    @cached_property
    def saved(self) -> set[Access]:
        """The reads that load the store to add to it."""
        return {source for write in self.writes for term in write.data for source in term.sources & self._own}

    @property
    def only_lists(self) -> bool:
        """Whether it sees the file's name in a folder, and never opens the file."""
        return all(one.path.name == "listed" and not one.path.sources for one in self.reads)

    @property
    def recalling(self) -> Sequence[Access]:
        return [one for one in self.reads if one not in self.saved] or self.reads

    @cached_property
    def _recalling(self) -> list[Term]:
        return [use for read in self.recalling for use in _uses(read)]

    @cached_property
    def steps(self) -> set[str | int]:
        """The keys and positions that the reader asks for."""
        steps = {use.parts[1].value for use in self._recalling if use.name == "item" and use.parts[1].name == "known"}
        widths = {term.value for _, term in self.leaves if term.name == "width"}
        return steps | {width + step for width in widths for step in steps if isinstance(step, int) and step < 0}

    @cached_property
    def shown(self) -> set[Term]:
        return {term for read in self.reads for term in read.shown}

    @cached_property
    def layouts(self) -> set[bool]:
        """For each time that the file's text is parsed, whether that is line by line."""
        texts = (use.parts[0] for use in self.uses if use.name == "parse")
        return {text.name == "each" for text in texts if text in (_READ, Term("each", (_READ,)))}

    def uses_of(self, fields: set[str]) -> set[Term]:
        return {use for use in self.uses if field_of(use) in fields}

    @cached_property
    def written_marks(self) -> set[Mark]:
        marks = set()
        for trail, term in self.leaves:
            keys = ["", *(key for key in trail if isinstance(key, str))]
            marks |= {Mark("key", key, outer) for outer, key in pairwise(keys)}
            field = FILE_NAME if term.name == "path" else keys[-1]
            for part in shaping([term]):
                marks |= {*marks_in(part, field), *words_in(part, field)}
        return marks

    @cached_property
    def read_marks(self) -> set[Mark]:
        """Without what only decides whether to write, as a test for a duplicate does, or only ranks or labels."""
        aside = {id(term) for term in inside(guard for write in self.writes for guard in write.guards)}
        aside |= {id(term) for read in self.reads for term in read.asides}
        limited = {use for use in self.uses if use.name == ".split" and use.parts[2:]}
        marks = set()
        for use in self._recalling:
            data = [part for part in use.parts if part.sources & self._own]
            field = field_of(data[0] if data else use)
            if use.name == "item" and string(use.parts[1]) is not None:
                marks.add(Mark("key", use.parts[1].value, field))
            elif use.name == "unpack":
                marks |= {Mark("strong", ("width", use.value), field, True)} if use.parts[0] not in limited else set()
            elif id(use) not in aside:
                marks.update(marks_of_use(use, [part for part in use.parts if not part.sources & self._own], field))
        return marks


def _uses(read: Access) -> list[Term]:
    """A name that is computed to find a file is a key like any other."""
    return [*read.uses, *(name for name in _name(read) if not name.sources and read.path.name != "listed")]


def _name(access: Access) -> list[Term]:
    """How the file's name is computed, unless it is one of a few fixed ones."""
    return [Term("path", (access.path,))] * any("*" in glob for glob in globs(access.path))


def _separator(parts: Sequence[Term]) -> str:
    letters = " ".join(string(part) or "" for part in parts)
    return next((found[0] for sign in "\t\x1f|;," if (found := re.search(f"[{sign}]+", letters))), "")


def _columns(parts: Sequence[Term], separator: str) -> list[Term]:
    columns: list[list[Term]] = [[]]
    for part in parts:
        first, *others = [known(one, part) for one in part.value.split(separator)] if string(part) else [part]
        columns[-1].append(first)
        columns += [[one] for one in others]
    return list(map(text, columns))


def field_at(trail: Trail) -> str:
    return next((key for key in reversed(trail) if isinstance(key, str)), "")
