"""What an expression stands for while a program is followed: a constant, or the operations that would compute it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from evoundo.stranding.code import tree
from evoundo.stranding.code.budget import spend

MAX_OPTIONS = 24
MAX_TEXT = 1 << 18


@dataclass(eq=False)
class Access:
    """One place at which the program reads or writes, or which it hands to a library that we do not know."""

    kind: Literal["read", "write", "handed"]
    path: Term
    table: Term | None = None
    data: tuple[Term, ...] = ()  # what is written
    guards: tuple[Term, ...] = ()  # the tests that decide whether it is
    uses: list[Term] = field(default_factory=list)  # the operations on what is read
    asides: list[Term] = field(default_factory=list)  # those of them that only rank or label it
    shown: list[Term] = field(default_factory=list)  # the output that holds some of it
    edits: list[Term] = field(default_factory=list)  # what is put into it, and so is saved with it


class Term:
    """An immutable value. Terms are equal if they are computed alike, whatever the names of variables and functions."""

    __slots__ = ("_hash", "is_given", "is_raw", "name", "origins", "parts", "sources", "value")

    def __init__(
        self,
        name: str,
        parts: tuple[Term, ...] = (),
        value: Any = None,
        origins: frozenset[str] = frozenset(),
        source: Access | None = None,
    ) -> None:
        spend()
        self.name, self.parts, self.value = name, parts, value
        self.origins = origins  # the addresses of the settings and constants in it
        self.sources: frozenset[Access] = frozenset([source] if source else ())  # the reads in it
        self.is_raw = bool(source)  # it holds stored data that has not been set in a text for output
        self.is_given = name in ("input", "library")  # it depends on what the program is asked
        for part in parts:
            self.is_given |= part.is_given
            if part.origins and len(self.origins) < 32:
                self.origins = self.origins | part.origins if self.origins else part.origins
            self.sources = self.sources | part.sources if part.sources else self.sources
            self.is_raw |= part.is_raw and name != "text"
        self._hash = hash((name, repr(value), frozenset(parts) if name in ("either", "record") else parts))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        # Parts are shared, so a comparison of them could take exponential time.
        return isinstance(other, Term) and self._hash == other._hash

    def __repr__(self) -> str:
        return repr(self.value) if self.name == "known" else f"{self.name}{self.value or ''}{list(self.parts) or ''}"


@dataclass(eq=False)
class Items:
    items: list[Value]
    is_open: bool = False  # each item stands for any number of its kind, at no known position


@dataclass(eq=False)
class Fields:
    """A record, an object of a class, a row of a query, or the sections of an INI file."""

    pairs: dict[Term, Value]
    kind: Literal["record", "row", "ini"] | Template = "record"


@dataclass(eq=False)
class Choice:
    options: list[Value]


@dataclass(eq=False)
class Variables:
    path: str
    outer: Variables | None = None
    names: dict[str, Value] = field(default_factory=dict)


@dataclass(eq=False)
class Closure:
    function: tree.Function
    variables: Variables
    owner: Template | None = None
    receiver: Value | None = None


@dataclass(eq=False)
class Template:
    """A class."""

    node: tree.Class
    bases: list[Template]
    members: dict[str, Value]

    def line(self) -> list[Template]:
        spend()
        return list(dict.fromkeys([self, *(one for base in self.bases for one in base.line())]))


Value = Term | Items | Fields | Choice | Closure | Template

NOTHING = Term("nothing")  # a missing key or file, which yields to any default
INPUT = Term("input")
NONE = Term("known")
SPREAD = Term("spread")  # the key under which a record holds fields that we cannot list


def known(value: Any, *made_of: Term) -> Term:
    value = value.decode("latin-1") if isinstance(value, bytes) else value
    if (isinstance(value, str) and len(value) > MAX_TEXT) or (isinstance(value, int) and value.bit_length() > 512):
        return Term("large", made_of)
    return Term("known", (), value, frozenset().union(*(term.origins for term in made_of)))


def is_a(value: Value | None, *names: str) -> bool:
    return isinstance(value, Term) and value.name in names


def string(value: Value | None) -> str | None:
    return value.value if isinstance(value, Term) and value.name == "known" and isinstance(value.value, str) else None


def unsure(value: Value) -> Value:
    """A default or a start value: it names a place and shapes data, but decides no test."""
    return Term("unsure", (value,)) if isinstance(value, Term) and value.name == "known" else value


def options(value: Value) -> list[Value]:
    return value.options if isinstance(value, Choice) else [value]


def either(values: Iterable[Value]) -> Value:
    # Equal terms may come from different reads.
    distinct = {(one, getattr(one, "sources", None)): one for value in values for one in options(value)}
    spend(len(distinct) // 4)
    found = [one for one in distinct.values() if one is not NOTHING]
    found = [one for one in found if not is_a(one, "unset")] or found
    if len(found) > MAX_OPTIONS:
        return Term("either", tuple(map(frozen, found)))
    return Choice(found) if len(found) > 1 else found[0] if found else NOTHING


def frozen(value: Value, seen: dict[Value, Term] | None = None) -> Term:
    """The value as it is now."""
    if isinstance(value, Term):
        return value
    seen = {} if seen is None else seen
    if value not in seen:
        seen[value] = Term("code")  # which also stands for a value inside itself
        if isinstance(value, Items):
            items = tuple(frozen(item, seen) for item in value.items)
            seen[value] = Term("many", (Term("either", items),)) if value.is_open else Term("list", items)
        elif isinstance(value, Fields):
            seen[value] = record((key, frozen(item, seen)) for key, item in value.pairs.items())
        elif isinstance(value, Choice):
            seen[value] = Term("either", tuple(frozen(one, seen) for one in value.options))
    return seen[value]


def record(pairs: Iterable[tuple[Term, Term]]) -> Term:
    return Term("record", tuple(Term("pair", pair) for pair in pairs))


def text(values: Iterable[Value]) -> Term:
    """One form for every way to put a string together."""
    parts: list[Term] = []
    for term in map(frozen, values):
        for part in term.parts if term.name == "text" else (term,):
            if part.name != "known":
                parts.append(part)
            elif parts and parts[-1].name == "known":
                parts[-1] = known(parts[-1].value + str(part.value), parts[-1], part)
            elif part.value != "":
                parts.append(known(str(part.value), part))
    if len(parts) > 200:
        return Term("large", tuple(parts))
    return Term("text", tuple(parts)) if len(parts) > 1 else parts[0] if parts else known("")


def truth(value: Value) -> bool | None:
    if isinstance(value, Choice):
        answers = set(map(truth, value.options))
        return answers.pop() if len(answers) == 1 else None
    if isinstance(value, Term):
        return bool(value.value) if value.name == "known" or value is NOTHING else None
    if isinstance(value, Items):
        return True if value.items and not value.is_open else None
    return None if isinstance(value, Fields) and value.kind == "record" and not value.pairs else True


def inside(terms: Iterable[Term], but: Callable[[Term], bool] = lambda term: False) -> Iterator[Term]:
    """Each term and its parts, once."""
    pending, seen = list(terms), set()
    while pending:
        term = pending.pop()
        if id(term) not in seen and not but(term):
            seen.add(id(term))
            yield term
            pending += term.parts
