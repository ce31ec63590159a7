"""Whether what one program writes to a place is still fit for the other's reader.

That both sides differ proves nothing: a prompt and a ranking may change together. The sign of a new shape is that one
and the same thing, such as a key, a constant or a codec, comes or goes in the writer and in the reader.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

from evoundo.stranding.code.places import globs
from evoundo.stranding.code.values import NONE, NOTHING, SPREAD, Access, Term, inside, known, string, text

Trail = tuple[str | int, ...]  # the keys and positions that lead to a part of a record
Leaf = tuple[Trail, Term]

_CODEC = re.compile(
    r"(?i)hashlib|hmac|zlib|base64|binascii|crypt|isoformat|hex$|pack$|compress|quote|uuid[35]|btoa|atob"
    r"|URIComponent|openssl|\dsum$|xxd"
)
FIELD_MOVED = "After the undo, the agent looks for their fields under other names or in another order."
_NAME = "/"  # the file's name, as a field
_CASES = ("lower", "upper", "casefold")
_PACKING = ("gzip", "bz2", "lzma")
_ARITHMETIC = ("*", "%", "^", "//", "-", "ord", "len", "slice", ".split")
_SEARCH = re.compile(r"in$|re\.|\.(r?split|r?partition|(starts|ends)[wW]ith|r?find|index|includes|match|search|test)")
_TIDYING = re.compile(r"\.(l?r?strip|remove|replace|pad)|re\.sub|format$")


@dataclass(frozen=True)
class Mark:
    """One thing that shapes data, in one field of a record, or with "" in any."""

    kind: Literal["key", "strong", "weak", "origin"]
    value: object
    field: str = ""
    is_sought: bool = False  # it is one of several, or is looked for in a text: a reader that lacks it loses nothing


@dataclass
class Handling:
    """All that one program does with one place."""

    reads: Sequence[Access]
    writes: Sequence[Access]
    elsewhere: Sequence[Access] = ()  # all its writes, since a value may come here through a cache

    @cached_property
    def _own(self) -> frozenset[Access]:
        return frozenset(self.reads)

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
        if term.name == "known" and string(term) is not None:
            yield from [(trail, known(term.value.strip("\n"), term))] * bool(term.value.strip("\n"))
        elif term.name == "record":
            for key, value in (pair.parts for pair in term.parts):
                is_named = string(key) is not None
                if not is_named and key is not SPREAD and not self._is_kept(key):
                    yield trail, Term("key", (key,))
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
    def steps(self) -> set[str | int]:
        """The keys and positions that the reader asks for."""
        steps = {use.parts[1].value for use in self.uses if use.name == "item" and use.parts[1].name == "known"}
        widths = {term.value for _, term in self.leaves if term.name == "width"}
        return steps | {width + step for width in widths for step in steps if isinstance(step, int) and step < 0}

    @cached_property
    def shown(self) -> set[Term]:
        return {term for read in self.reads for term in read.shown}

    def uses_of(self, fields: set[str]) -> set[Term]:
        return {use for use in self.uses if _field(use) in fields}

    @cached_property
    def written_marks(self) -> set[Mark]:
        marks = set()
        for trail, term in self.leaves:
            keys = ["", *(key for key in trail if isinstance(key, str))]
            marks |= {Mark("key", key, outer) for outer, key in pairwise(keys)}
            field = _NAME if term.name == "path" else keys[-1]
            for part in inside([term], but=_is_input):
                marks |= {*_marks(part, field), *_words(part, field)}
        return marks

    @cached_property
    def read_marks(self) -> set[Mark]:
        """Without what only serves a write, such as a test for a duplicate, or only ranks or labels what is found."""
        saved = {source for write in self.writes for term in write.data for source in term.sources}
        reads = [read for read in self.reads if read not in saved] or self.reads
        aside = {id(term) for term in inside(guard for write in self.writes for guard in write.guards)}
        aside |= {id(term) for read in reads for term in read.asides}
        limited = {use for use in self.uses if use.name == ".split" and use.parts[2:]}
        marks = set()
        for use in (use for read in reads for use in _uses(read)):
            data = [part for part in use.parts if part.sources & self._own]
            others = [part for part in use.parts if not part.sources & self._own]
            field, is_sought = _field(data[0] if data else use), bool(_SEARCH.match(use.name))
            if use.name == "item" and string(use.parts[1]) is not None:
                marks.add(Mark("key", use.parts[1].value, field))
            elif use.name == "unpack":
                marks |= {Mark("strong", ("width", use.value), field, True)} if use.parts[0] not in limited else set()
            elif id(use) not in aside and _decides(use, others):
                marks |= {mark for mark in _marks(use, field) if mark.kind == "strong" and use.name[1:] not in _CASES}
                choices = {part for term in inside(others) if term.name == "either" for part in term.parts}
                for term in inside(others, but=_is_input):
                    found = [*_marks(term, field), *(_words(term, field) if _is_near(term, others) else ())]
                    is_one_of_many = term.name == "table" or (term.name == "known" and term in choices)
                    marks |= {Mark(mark.kind, mark.value, field, is_sought or is_one_of_many) for mark in found}
        return marks


def compare(
    new: Handling, old: Handling, altered: Collection[str]
) -> tuple[Literal["reshaped", "extended", "same", "unknown"], str]:
    """For data that `new` wrote and `old` will read. `altered` lists the settings whose values differ."""
    if new.shapes and new.shapes <= old.shapes:
        return "same", ""
    if _is_reordered(new, old):
        return "reshaped", FIELD_MOVED
    if _is_refused(new, old):
        return "reshaped", "They have a field that the agent refuses after the undo."
    if set(new.uses) == set(old.uses):
        return "same", ""
    if not new.shapes or not old.shapes:
        return "unknown", ""
    if all(any(_only_adds(shape, earlier) for earlier in old.shapes) for shape in new.shapes):
        return "extended", ""
    if how := _shared_change(new, old, altered):
        return "reshaped", how
    changed = {_field_at(trail) for trail, _ in new.leaves ^ old.leaves}
    if "" not in changed and old.uses_of({*changed, ""}) <= new.uses_of({*changed, ""}) and not changed & old.steps:
        return "same", ""
    return "unknown", ""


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


def _only_adds(shape: frozenset[Leaf], earlier: frozenset[Leaf]) -> bool:
    fields = {"", *(_field_at(trail) for trail, _ in earlier)}
    return shape >= earlier and all(_field_at(trail) not in fields for trail, _ in shape - earlier)


def _is_refused(new: Handling, old: Handling) -> bool:
    """The old reader makes an object of each record, and takes no key but those that it lists."""
    keys = {(mark.field, mark.value) for mark in new.written_marks - old.written_marks if mark.kind == "key"}
    listings = [use for use in old.uses if use.name == "only" and use not in new.uses]
    return any(field == _field(use) and key not in use.value for use in listings for field, key in keys)


def _is_reordered(new: Handling, old: Handling) -> bool:
    """A value went to another key or position, and the reader followed it."""
    if set(new.uses) == set(old.uses) and new.shown == old.shown:
        return False
    written = {trail[-1] for trail, _ in new.leaves if trail}
    came = [(trail[-1], term) for trail, term in new.leaves - old.leaves if trail and term != NONE]
    gone = [(trail[-1], term) for trail, term in old.leaves - new.leaves if trail]
    return any(
        term == other
        and was != now
        and was in old.steps
        and now in new.steps
        and (was in written or now not in old.steps)
        for now, term in came
        for was, other in gone
    )


def _shared_change(new: Handling, old: Handling, altered: Collection[str]) -> str:
    gone = _shared(old.written_marks - new.written_marks, _lost(old.read_marks, new.read_marks))
    came = _shared(new.written_marks - old.written_marks, _lost(new.read_marks, old.read_marks))
    optional = {use.parts[0].parts[1].value for use in old.uses if use.name == "optional"}
    compared = {_field(use) for use in old.uses if use.name in ("==", "sql", "in")}
    has_new_keys = any(mark.kind == "key" for mark in came)
    # A reader that asks for the new name too takes either.
    taken = {one.field for one in new.written_marks - old.written_marks if one.kind == "key" and one in old.read_marks}
    keys = [mark.value for mark in gone if mark.kind == "key" and mark.field not in taken]
    if any(has_new_keys or key not in optional - compared for key in keys):
        return FIELD_MOVED
    # A number from a setting may be computed with, so that each side shows another.
    numbers = _shared(new.written_marks, {mark for mark in new.read_marks if mark.kind == "origin"})
    marks = [mark for mark in gone if mark.kind in ("strong", "weak")]
    marks += [Mark("strong", mark.value) for mark in numbers if mark.value in altered]
    marks += [
        one
        for one in came
        if one.kind in ("strong", "weak") and not one.is_sought and one.field in {"", _NAME, *old.steps}
    ]
    if any(mark.kind == "strong" for mark in marks) or len({mark.value for mark in marks}) > 1:
        return "The undo takes back a value or a step with which the agent both writes and reads there."
    return ""


def _lost(marks: set[Mark], others: set[Mark]) -> set[Mark]:
    kept = {(mark.kind, mark.value, mark.field) for mark in others}
    return {mark for mark in marks if (mark.kind, mark.value, mark.field) not in kept}


def _shared(written: set[Mark], read: set[Mark]) -> list[Mark]:
    fields: dict[tuple[str, object], set[str]] = {}
    for mark in written:
        fields.setdefault((mark.kind, mark.value), set()).add(mark.field)
    return [
        Mark(mark.kind, mark.value, mark.field or field, mark.is_sought)
        for mark in read
        for field in fields.get((mark.kind, mark.value), ())
        if field == mark.field
        or (mark.kind != "key" and "" in (field, mark.field) and _NAME not in (field, mark.field))
    ]


def _decides(use: Term, others: Sequence[Term]) -> bool:
    """Whether it finds or decodes data. A threshold does not, nor does work on the output."""
    is_threshold = use.name in ("<", "<=", ">", ">=") and all(part.name == "known" for part in others)
    return (use.is_raw or use.name == "path") and not is_threshold and not _TIDYING.match(use.name)


def _is_input(term: Term) -> bool:
    """How the program takes its arguments has no part in how it stores them."""
    while term.name in ("each", "parse") or (term.name == "item" and term.parts[1].name == "known"):
        term = term.parts[0]
    term = term.parts[0] if term.name == "slice" and term.parts[0].name == "library" else term
    return term.name in ("input", "library") or bool(re.search(r"argv|stdin|parse_?[aA]rgs", term.name))


def _is_near(term: Term, operands: Sequence[Term]) -> bool:
    """Whether a string is an operand, or spells one. The words of a long list, such as stop words, are not."""
    level = list(operands)
    for _ in range(4):
        if term in level:
            return True
        level = [part for one in level if one.name == "text" or len(one.parts) < 5 for part in one.parts]
    return False


def _marks(term: Term, field: str) -> Iterator[Mark]:
    value = term.value
    if term.name == "known" and isinstance(value, str):
        yield from [Mark("strong", value.strip("\n"), field)] * bool(value.strip("\n "))
    elif term.name == "known" and isinstance(value, int | float) and value != 0.5:
        yield Mark("strong" if term.origins or abs(value) > 3 else "weak", abs(value), field)
        yield from (Mark("origin", origin, field) for origin in term.origins)
    elif term.name in ("dump", "parse", "contents", "width"):
        yield Mark("strong", ("width", value) if term.name == "width" else (value,), field)
    elif term.name in _PACKING or term.name[1:] in _CASES or _CODEC.search(term.name):
        stem = re.sub(r"(?i)from|to|de|en|un", "", term.name.rpartition(".")[2])
        yield Mark("strong", ("".join(sorted(stem.replace("casefold", "lower"))),), field)
    elif term.name == "reverse" or (term.name == "slice" and term.parts[3:] == (known(-1),)):
        yield Mark("strong", ("reverse",), field)
    elif term.name == "table":
        yield from (Mark("strong", pair, field) for pair in term.value)
    elif term.name in _ARITHMETIC:
        yield Mark("weak", (term.name,), field)


def _words(term: Term, field: str) -> Iterator[Mark]:
    """The words and signs in a string, which may be a regular expression."""
    letters = re.sub(r"\\[A-Za-su-z]|\(\?P?(?:<\w+>|\w*:?)", " ", (string(term) or "")[:2000]).replace("\\t", "\t")
    for found in re.finditer(r"[^\W_]+|([^ \n\\])\1*", letters):
        if (
            found[0][0] not in "^$.*+?()[]{}"
            or "\\" + found[0][0] in letters
            or not re.search(r"[\\^]|\.[*+]", term.value)
        ):
            yield Mark("strong", found[0], field)


def _field(term: Term) -> str:
    """The innermost key by which this was taken from a record."""
    while term.parts:
        if term.name in ("path", "listed"):
            return _NAME
        if term.name == "item" and (key := string(term.parts[1])) is not None:
            return key
        term = next((part for part in term.parts if part.sources), NOTHING)
    return ""


def _field_at(trail: Trail) -> str:
    return next((key for key in reversed(trail) if isinstance(key, str)), "")
