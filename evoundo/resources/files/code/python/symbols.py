"""What is known of Python code: the names that each scope binds, and the names that it uses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

# The way to a value: a name, then attributes, keys as `[key]` and keyword arguments as `key=`. Calls are left out, so
# a class stands for its instances. It may start at a module instead of a name, written `import ..package.module`.
# It may end in how a function is called: `await`, or the arguments, as `(_, _, key=)`.
Chain = tuple[str, ...]
IMPORT = "import "
AWAIT = "await"


@dataclass(frozen=True, slots=True)
class NameReference:
    """The first name of the chain is in `scope`, or else in the module."""

    chain: Chain
    scope: Namespace


@dataclass(frozen=True, slots=True)
class Signature:
    """What a call must give, leaving out `self`."""

    positional: tuple[str, ...]
    required: frozenset[str]
    variadic: bool
    awaited: bool

    def accepts(self, call: str) -> bool:
        if call == AWAIT:
            return self.awaited
        arguments = call.strip("()").replace(",", "").split()
        count = arguments.count("_")
        given = {*self.positional[:count], *(argument.removesuffix("=") for argument in arguments[count:])}
        return (self.variadic or count <= len(self.positional)) and self.required <= given


@dataclass(eq=False, slots=True)
class Namespace:
    """A scope, or a dict with literal keys. A name bound to None has a value that cannot be told."""

    kind: Literal["module", "class", "function", "dict"]
    place: str
    names: dict[str, Value] = field(default_factory=dict)
    # Where else to look: a module's star imports, a class's bases, what a function returns.
    fallbacks: list[NameReference] = field(default_factory=list)
    # The keyword arguments that a function takes, or None if it takes any.
    keywords: frozenset[str] | None = frozenset()
    signature: Signature | None = None

    def bind(self, name: str, value: Value) -> None:
        if self.names.get(name) is None or isinstance(value, Namespace):
            self.names[name] = value


Value = Namespace | NameReference | None


@dataclass(frozen=True, slots=True)
class Use:
    place: str
    reference: NameReference
    line: str


class Definition(NamedTuple):
    """A name that the code at `owner` offers. `*` stands for names that come from elsewhere.

    The kind is that of the namespace, or one of `addition`, `call` (a keyword), `signature`, `file`, `folder` and
    `unread` (a name in code that cannot be read). `detail` tells two definitions of one name apart.
    """

    owner: str
    name: str
    kind: str
    detail: object = None

    @property
    def place(self) -> str:
        is_member = self.kind in ("module", "class", "unread") and self.name.isidentifier()
        return f"{self.owner}.{self.name}".lstrip(".") if is_member else self.owner


@dataclass(slots=True)
class Symbols:
    """Those of one statement. The first namespace is the module's."""

    namespaces: list[Namespace] = field(default_factory=lambda: [Namespace("module", "")])
    uses: list[Use] = field(default_factory=list)
    # `self.a = 1` and `TOOLS["a"] = 1` add to a class or a dict that another statement may define.
    additions: list[tuple[NameReference, Value]] = field(default_factory=list)

    def definitions(self) -> Iterator[Definition]:
        for target, _ in self.additions:
            yield Definition(target.scope.place, target.chain[1], "addition", target.chain[0])
        for space in self.namespaces:
            for name, value in space.names.items():
                imported = isinstance(value, NameReference) and value.chain[0].startswith(IMPORT)
                yield Definition(space.place, name, space.kind, IMPORT if imported else None)
            if space.kind != "function":
                yield from (Definition(space.place, "*", space.kind, source.chain) for source in space.fallbacks)
                continue
            keywords = ("*",) if space.keywords is None else space.keywords
            yield from (Definition(space.place, keyword, "call") for keyword in keywords)
            if space.signature:
                for name in {each.rpartition(".")[2] for each in (space.place, space.place.removesuffix(".__init__"))}:
                    yield Definition(space.place, name, "signature", space.signature)

    def aliases(self) -> Iterator[tuple[str, Chain]]:
        """The names by which other statements reach a value that is defined elsewhere, each with the way to it."""
        bound = [each for space in self.namespaces if space.kind != "function" for each in space.names.items()]
        for name, value in (*bound, *((target.chain[1], value) for target, value in self.additions)):
            if isinstance(value, NameReference):
                yield name, value.chain
