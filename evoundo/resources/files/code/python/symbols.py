"""Reads a Python module: the names that each scope binds, and the names that its code uses."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from evoundo.model.content import Content

# The way to a value: a name, then attributes, keys as `[key]` and keyword arguments as `key=`. Calls are left out, so
# a class stands for its instances. It may start at a module instead of a name, written `import ..package.module`.
# It may end in how a function is called: `await`, or the arguments, as `(_, _, key=)`.
Chain = tuple[str, ...]
IMPORT = "import "
AWAIT = "await"
_LARGEST = 2 << 20


@dataclass(frozen=True, slots=True)
class Reference:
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
    parent: Namespace | None = None
    names: dict[str, Namespace | Reference | None] = field(default_factory=dict)
    # Where else to look: a module's star imports, a class's bases, what a function returns.
    fallbacks: list[Reference] = field(default_factory=list)
    # The keyword arguments that a function takes, or None if it takes any.
    keywords: frozenset[str] | None = None
    signature: Signature | None = None
    shared: set[str] = field(default_factory=set)  # declared global or nonlocal


@dataclass(frozen=True, slots=True)
class Use:
    place: str
    reference: Reference
    line: int


@dataclass(frozen=True, slots=True)
class Module:
    top: Namespace
    uses: tuple[Use, ...]
    namespaces: tuple[Namespace, ...]

    def definitions(self) -> Iterator[tuple[str, str]]:
        """Each name with the place that holds it. `*` stands for the names that come from elsewhere."""
        for space in self.namespaces:
            yield from ((space.place, name) for name in (*space.names, *(space.keywords or ())))
            if space.kind != "function":
                yield from ((f"{space.place} {source.chain}", "*") for source in space.fallbacks)
            elif space.keywords is None:
                yield space.place, "*"
            if space.signature:
                yield from ((f"{space.place} {space.signature}", name) for name in space.place.split("."))


@lru_cache(maxsize=256)
def read_module(source: Content) -> Module | None:
    """None for a file that does not parse."""
    if source.size > _LARGEST:
        return None
    reader = _Reader()
    try:
        with warnings.catch_warnings(action="ignore"):
            reader.visit(ast.parse(source.read()))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return Module(reader.spaces[0], tuple(reader.uses), tuple(reader.spaces))


def chain_of(node: ast.AST | None) -> Chain:
    """Empty for an expression that does not start at a name or a module."""
    match node:
        case ast.Name(name):
            return (name,)
        case ast.Call(ast.Name("import_module") | ast.Attribute(_, "import_module"), [ast.Constant(str(name))]):
            return (IMPORT + name,)
        case ast.Attribute(value, name) | ast.Call(ast.Name("getattr"), [value, ast.Constant(str(name))]):
            return (*head, name) if (head := chain_of(value)) else ()
        case ast.Subscript(value, ast.Constant(str(key))):
            return (*head, f"[{key}]") if (head := chain_of(value)) else ()
        case ast.Call(value) | ast.Await(value) | ast.BinOp(value, ast.BitOr(), ast.Constant(None)):
            return chain_of(value)
    return ()


def _annotated(node: ast.expr | None) -> Chain:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return tuple(node.value.split("."))
    return chain_of(node.value if isinstance(node, ast.Subscript) else node)


def _signature(node: ast.FunctionDef | ast.AsyncFunctionDef, positional: list[str]) -> Signature:
    arguments = node.args
    named = (each.arg for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not default)
    required = frozenset([*positional[: max(0, len(positional) - len(arguments.defaults))], *named])
    return Signature(tuple(positional), required, bool(arguments.vararg), isinstance(node, ast.AsyncFunctionDef))


class _Reader(ast.NodeVisitor):
    def __init__(self) -> None:
        self.scope = Namespace("module", "")
        self.spaces = [self.scope]
        self.uses: list[Use] = []

    def use(self, chain: Chain, node: ast.expr | ast.stmt) -> None:
        if chain:
            self.uses.append(Use(self.scope.place, Reference(chain, self.scope), node.lineno))

    def refer(self, chain: Chain) -> Reference | None:
        return Reference(chain, self.scope) if chain else None

    def bind(self, name: str, value: Namespace | Reference | None, scope: Namespace | None = None) -> None:
        scope = scope or self.scope
        if name not in scope.shared and (scope.names.get(name) is None or isinstance(value, Namespace)):
            scope.names[name] = value

    def open(self, kind: Literal["class", "function", "dict"], name: str) -> Namespace:
        self.spaces.append(Namespace(kind, ".".join(filter(None, (self.scope.place, name))), self.scope))
        return self.spaces[-1]

    def read(self, nodes: Iterable[ast.AST | None], scope: Namespace | None = None) -> None:
        outer, self.scope = self.scope, scope or self.scope
        for node in filter(None, nodes):
            self.visit(node)
        self.scope = outer

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self.bind(node.id, None)
        else:
            self.use((node.id,), node)

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> None:
        if isinstance(node.ctx, ast.Store):
            self.assign(node, None)
        else:
            self.use(chain_of(node), node)
        self.generic_visit(node)

    visit_Subscript = visit_Attribute

    def visit_Call(self, node: ast.Call) -> None:
        if (chain := chain_of(node)) != (callee := chain_of(node.func)):
            self.use(chain, node)
        for keyword in node.keywords:
            if callee and keyword.arg:
                self.use((*callee, f"{keyword.arg}="), node)
        spread = any(isinstance(each, ast.Starred) for each in node.args) or not all(k.arg for k in node.keywords)
        if callee and not spread and not isinstance(node.func, ast.Call):
            arguments = ["_"] * len(node.args) + [f"{keyword.arg}=" for keyword in node.keywords]
            self.use((*callee, f"({', '.join(arguments)})"), node)
        self.generic_visit(node)

    def visit_Await(self, node: ast.Await) -> None:
        if isinstance(node.value, ast.Call) and (callee := chain_of(node.value.func)):
            self.use((*callee, AWAIT), node)
        self.generic_visit(node)

    def assign(self, target: ast.expr, value: Namespace | Reference | None) -> None:
        match chain_of(target):
            case (name,) if isinstance(target, ast.Name):
                self.bind(name, value)
            case (owner, name):
                holder = self.scope.names.get(owner) or self.spaces[0].names.get(owner)
                if isinstance(holder, Namespace) and holder.kind != "function":
                    self.bind(name, value, holder)

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign | ast.NamedExpr) -> None:
        annotation = _annotated(node.annotation) if isinstance(node, ast.AnnAssign) else ()
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            value: Namespace | Reference | None = self.refer(chain_of(node.value) or annotation)
            if isinstance(node.value, ast.Dict) and isinstance(target, ast.Name):
                value = self.open("dict", target.id)
                keys = (key.value for key in node.value.keys if isinstance(key, ast.Constant))
                value.names = {f"[{key}]": None for key in keys if isinstance(key, str)}
            self.assign(target, value)
            self.export(target, node.value)
        self.generic_visit(node)

    visit_AnnAssign = visit_NamedExpr = visit_Assign

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self.use(chain_of(node.target), node)
        self.export(node.target, node.value)
        self.read([node.value])

    def export(self, target: ast.expr, value: ast.expr | None) -> None:
        if chain_of(target) == ("__all__",) and isinstance(value, ast.List | ast.Tuple):
            for item in value.elts:
                self.use(_annotated(item), item)

    def visit_withitem(self, node: ast.withitem) -> None:
        if node.optional_vars:
            self.assign(node.optional_vars, self.refer(chain_of(node.context_expr)))
        self.generic_visit(node)

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            bound = alias.name if alias.asname else alias.name.partition(".")[0]
            self.bind(alias.asname or bound, self.refer((IMPORT + bound,)))
            self.use((IMPORT + alias.name,), node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = IMPORT + "." * node.level + (node.module or "")
        for alias in node.names:
            if alias.name == "*":
                self.scope.fallbacks.append(Reference((module,), self.scope))
            else:
                self.bind(alias.asname or alias.name, self.refer((module, alias.name)))
            self.use((module,) if alias.name == "*" else (module, alias.name), node)

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self.read([*node.decorator_list, *node.bases, *node.keywords])
        scope = self.open("class", node.name)
        scope.fallbacks = [base for base in map(self.refer, map(_annotated, node.bases)) if base]
        self.bind(node.name, scope)
        self.read(node.body, scope)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        scope = self.function(node.name, node.args)
        self.read([*node.decorator_list, node.returns])
        self.bind(node.name, scope)
        scope.fallbacks += filter(None, [self.refer(_annotated(node.returns))])
        positional = [*node.args.posonlyargs, *node.args.args]
        if self.scope.kind == "class" and positional and ("staticmethod",) not in map(chain_of, node.decorator_list):
            scope.names[positional.pop(0).arg] = self.scope
            scope.names["super"] = next(iter(self.scope.fallbacks), None)
        scope.signature = _signature(node, [argument.arg for argument in positional])
        self.read(node.body, scope)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Return(self, node: ast.Return) -> None:
        self.scope.fallbacks += filter(None, [self.refer(chain_of(node.value))])
        self.generic_visit(node)

    def visit_Lambda(self, node: ast.Lambda) -> None:
        self.read([node.body], self.function("", node.args))

    def function(self, name: str, arguments: ast.arguments) -> Namespace:
        named = [*arguments.args, *arguments.kwonlyargs]
        every = [*arguments.posonlyargs, *named, *filter(None, (arguments.vararg, arguments.kwarg))]
        self.read([*arguments.defaults, *arguments.kw_defaults, *(argument.annotation for argument in every)])
        scope = self.open("function", name)
        scope.names = {argument.arg: self.refer(_annotated(argument.annotation)) for argument in every}
        scope.keywords = None if arguments.kwarg else frozenset(f"{argument.arg}=" for argument in named)
        return scope

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> None:
        first, *others = node.generators
        self.read([first.iter])
        items = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        scope = self.open("function", "")
        scope.keywords = frozenset()
        self.read([first.target, *first.ifs, *others, *items], scope)

    visit_SetComp = visit_GeneratorExp = visit_DictComp = visit_ListComp

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> None:
        self.scope.shared.update(node.names if self.scope.parent else ())

    visit_Nonlocal = visit_Global

    def visit_ExceptHandler(self, node: ast.ExceptHandler | ast.MatchAs | ast.MatchStar) -> None:
        if node.name:
            self.bind(node.name, None)
        self.generic_visit(node)

    visit_MatchAs = visit_MatchStar = visit_ExceptHandler
