"""What a module defines and uses. Nothing changes these records once `scopes.py` has returned them."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple


class Meaning(IntEnum):
    """One name can stand for a value and for a type. Each is a bit."""

    VALUE = 1
    TYPE = 2
    ANY = 3


class Invocation(NamedTuple):
    new: bool
    arguments: int | None = None  # None if they cannot be counted


class Parameter(NamedTuple):
    position: int


class ImportedModule(NamedTuple):
    specifier: str


INSTANCE, RESULT = Invocation(new=True), Invocation(new=False)
ASSIGN = "="
Step = str | Invocation | Parameter  # a string is the name of a member, or ASSIGN


@dataclass(eq=False, slots=True)
class Shape:
    """Anything that has members: a module's exports, a class, an instance, an interface, an object, a function."""

    place: str
    members: dict[Step, list[Binding]] = field(default_factory=dict)  # also parameters, and what a call gives
    bases: list[Reference] = field(default_factory=list)  # where its other members come from
    signatures: list[range] = field(default_factory=list)  # how many arguments each takes
    is_async: bool = False


@dataclass(eq=False, slots=True)
class NameScope:
    parent: NameScope | None
    this: Reference | None = None
    is_function: bool = False  # its code runs at another time than the code around it
    prefix: str | None = None  # leads the address of its names. None where they have none.
    exports: Shape | None = None
    names: dict[Step, list[Binding]] = field(default_factory=dict)
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        self.depth = self.parent.depth + 1 if self.parent else 0

    @property
    def function(self) -> NameScope:
        """The scope that a `var` in this one belongs to."""
        scope = self
        while not scope.is_function and scope.parent:
            scope = scope.parent
        return scope


@dataclass(frozen=True, slots=True)
class Reference:
    """An expression such as `new tools.Search().run`: where it starts, and the steps from there."""

    root: str | ImportedModule | Shape
    steps: tuple[Step, ...] = ()
    scope: NameScope | None = None
    meaning: Meaning = Meaning.ANY  # of its last name

    def then(self, *steps: Step) -> Reference:
        return Reference(self.root, (*self.steps, *steps), self.scope, self.meaning)

    @property
    def words(self) -> tuple[Step | ImportedModule, ...]:
        """The same in each version of a file that has the expression."""
        return "this" if isinstance(self.root, Shape) else self.root, *self.steps


@dataclass(frozen=True, slots=True)
class Binding:
    place: str
    value: Reference | None = None
    meaning: Meaning = Meaning.ANY
    repeatable: bool = False  # as `var`, an overload or an interface is
    constant: bool = False
    ready_at: int = 0  # the offset before which `let` or `const` has not run


class Occurrence(NamedTuple):
    reference: Reference
    place: str
    offset: int
    line: str


@dataclass(eq=False, slots=True)
class ScriptModule:
    exports: Shape
    globals: Shape  # what it declares for all other files
    usages: list[Occurrence] = field(default_factory=list)
    doubles: dict[tuple[str, str], str] = field(default_factory=dict)  # for each place and name, the second line
    # What other files may rely on: the words by which they would (`*` for any), its place, and what it is.
    surface: set[tuple[str, str, object]] = field(default_factory=set)
