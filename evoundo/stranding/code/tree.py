"""The small tree to which each language lowers its syntax. It keeps how values flow, and drops the rest.

Syntax that has no node here becomes an `Op` of its parts, so that the values in it are still followed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from evoundo.model.state import State


@dataclass(frozen=True, slots=True)
class Literal:
    value: str | bytes | int | float | bool | None


@dataclass(frozen=True, slots=True)
class Name:
    """A variable. One that nothing binds is a name of the language's library, such as `open` or `JSON`."""

    name: str


@dataclass(frozen=True, slots=True)
class Attribute:
    of: Expression
    name: str


@dataclass(frozen=True, slots=True)
class Index:
    of: Expression
    key: Expression


@dataclass(frozen=True, slots=True)
class Call:
    """A call of a function or a method, or the making of an object."""

    function: Expression
    arguments: tuple[Expression, ...] = ()
    named: tuple[tuple[str, Expression], ...] = ()


@dataclass(frozen=True, slots=True)
class Op:
    """An operator. These are computed: `+ - * / // % == != < <= > >= in not and or ??`.

    `text` joins its parts as strings, `if` is (test, then, otherwise), and `spread` unpacks its one part into a list,
    a record or a call. Any other name is an operation that is only compared.
    """

    name: str
    parts: tuple[Expression, ...] = ()


@dataclass(frozen=True, slots=True)
class ListOf:
    items: tuple[Expression, ...]


@dataclass(frozen=True, slots=True)
class RecordOf:
    """Keys with their values. A key of None unpacks its value."""

    pairs: tuple[tuple[Expression | None, Expression], ...]


@dataclass(frozen=True, slots=True)
class Function:
    """Each parameter is a target and its default. The target `Op("spread", (Name,))` takes the remaining arguments."""

    name: str
    parameters: tuple[tuple[Expression, Expression | None], ...]
    body: tuple[Statement, ...]
    is_property: bool = False


@dataclass(frozen=True, slots=True)
class Class:
    """The body assigns methods and fields. A method's first parameter is the object, and `__init__` makes one.

    Without `__init__`, the arguments fill `fields` in order, as in a dataclass.
    """

    name: str
    bases: tuple[Expression, ...]
    body: tuple[Statement, ...]
    fields: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Import:
    """A module of the harness if `Language.locate` finds it, else the library of that name."""

    module: str


@dataclass(frozen=True, slots=True)
class Assign:
    """The target is a Name, an Attribute, an Index, or a ListOf of targets.

    A name is bound in the function that assigns it. With `is_outer`, it is set where it was bound before.
    """

    target: Expression
    value: Expression
    is_outer: bool = False


@dataclass(frozen=True, slots=True)
class If:
    test: Expression
    then: tuple[Statement, ...]
    otherwise: tuple[Statement, ...] = ()


@dataclass(frozen=True, slots=True)
class For:
    """Runs the body with the target bound to each item of `source`. Any other loop is an `If`."""

    target: Expression
    source: Expression
    body: tuple[Statement, ...]


@dataclass(frozen=True, slots=True)
class Try:
    body: tuple[Statement, ...]
    handler: tuple[Statement, ...]


@dataclass(frozen=True, slots=True)
class Return:
    """With `goes_on`, a generator's `yield`."""

    value: Expression
    goes_on: bool = False


@dataclass(frozen=True, slots=True)
class Leave:
    """Ends this way through the block, as `continue`, `break` and `raise` do."""


Expression = Literal | Name | Attribute | Index | Call | Op | ListOf | RecordOf | Function | Class | Import
Statement = Expression | Assign | If | For | Try | Return | Leave
Lower = Callable[[str, str], tuple[Statement, ...] | None]


@dataclass(frozen=True)
class Language:
    # The statements of a file's text, or None if it does not parse.
    lower: Lower
    # The paths at which the module that a file imports may lie, best first: (module, path of that file, state).
    locate: Callable[[str, str, State], Iterable[str]]
    # The dotted names of its library that mean a word of `library/`, such as "fs.readFileSync": "read".
    # A name that begins with a dot is a method of any value, which is then the first argument.
    words: Mapping[str, str] = field(default_factory=dict)


def names_in(node: object) -> set[str]:
    """The variables and attributes that a node, or a tuple of nodes, mentions."""
    return {one.name for one in _nodes(node) if isinstance(one, Name | Attribute)}


def assigned_in(node: object) -> set[str]:
    return {one.target.name for one in _nodes(node) if isinstance(one, Assign) and isinstance(one.target, Name)}


def _nodes(node: object) -> Iterator[object]:
    pending = [node]
    while pending:
        if isinstance(one := pending.pop(), tuple):
            pending += one
        elif slots := getattr(one, "__slots__", ()):
            yield one
            pending += [getattr(one, name) for name in slots]
