"""Reads the symbols of Python code. libcst says which scope holds each name; the values of names are ours to find."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import libcst as cst
from libcst import metadata
from libcst.helpers import get_full_name_for_node
from libcst.metadata import ExpressionContext, ExpressionContextProvider, PositionProvider, Scope, ScopeProvider

from evoundo.resources.files.code.python.symbols import (
    AWAIT,
    IMPORT,
    Chain,
    NameReference,
    Namespace,
    Signature,
    Symbols,
    Use,
    Value,
)

_CONSTANTS = ("None", "True", "False")  # names to libcst


def read_symbols(source: str, written: str) -> Symbols | None:
    """Uses quote their lines from `written`, of which `source` is the simplified form."""
    visitor = _SymbolVisitor(written)
    try:
        with warnings.catch_warnings(action="ignore"):
            metadata.MetadataWrapper(cst.parse_module(source), unsafe_skip_copy=True).visit(visitor)
    # The scope analysis answers `nonlocal` outside a function with NotImplementedError.
    except (cst.ParserSyntaxError, cst.CSTValidationError, cst.CSTLogicError, NotImplementedError, RecursionError):
        return None
    return visitor.symbols


def _string(node: cst.CSTNode | None) -> str | None:
    value = node.evaluated_value if isinstance(node, cst.SimpleString | cst.ConcatenatedString) else None
    return value if isinstance(value, str) else None


def _positional(call: cst.Call) -> list[cst.BaseExpression]:
    return [argument.value for argument in call.args if not argument.keyword and argument.star != "**"]


def _chain(node: cst.CSTNode | None) -> Chain:
    """Empty for an expression that does not start at a name or a module."""
    match node:
        case cst.Name(value=name):
            return () if name in _CONSTANTS else (name,)
        case cst.Attribute(value=value, attr=cst.Name(value=name)):
            return (*head, name) if (head := _chain(value)) else ()
        case cst.Subscript(value=value, slice=[cst.SubscriptElement(slice=cst.Index(value=index))]):
            return (*head, f"[{key}]") if (key := _string(index)) is not None and (head := _chain(value)) else ()
        case cst.Call(func=function):
            match function.attr if isinstance(function, cst.Attribute) else function, _positional(node):
                case cst.Name(value="import_module"), [module] if (dotted := _string(module)) is not None:
                    return (IMPORT + dotted,)
                case cst.Name(value="getattr"), [value, index] if isinstance(function, cst.Name) and (
                    key := _string(index)
                ):
                    return (*head, key) if (head := _chain(value)) else ()
            return _chain(function)
        case cst.Await(expression=value):
            return _chain(value)
        case cst.BinaryOperation(left=value, operator=cst.BitOr(), right=cst.Name(value="None")):
            return _chain(value)
    return ()


def _annotated(node: cst.CSTNode | None) -> Chain:
    node = node.annotation if isinstance(node, cst.Annotation) else node
    if (dotted := _string(node)) is not None:
        return tuple(dotted.split("."))
    return _chain(node.value if isinstance(node, cst.Subscript) else node)


class _SymbolVisitor(cst.CSTVisitor):
    METADATA_DEPENDENCIES = (ScopeProvider, ExpressionContextProvider, PositionProvider)

    def __init__(self, source: str) -> None:
        self.lines = source.split("\n")
        self.symbols = Symbols()
        self.spaces: dict[Scope, Namespace] = {}
        self.updated: set[cst.CSTNode] = set()  # `x += 1` needs x, and does not define it
        self.labels: set[cst.CSTNode] = set()  # names that stand for no variable
        self.default_scope: Scope | None = None  # libcst gives the default of a type parameter no scope

    def scope(self, node: cst.CSTNode) -> Scope | None:
        return self.get_metadata(ScopeProvider, node, self.default_scope)

    def space(self, scope: Scope | None) -> Namespace:
        if scope is None or isinstance(scope, metadata.GlobalScope | metadata.BuiltinScope):
            return self.symbols.namespaces[0]
        if scope not in self.spaces:
            place = ".".join(filter(None, (self.space(scope.parent).place, getattr(scope, "name", None))))
            self.spaces[scope] = Namespace("class" if isinstance(scope, metadata.ClassScope) else "function", place)
            self.symbols.namespaces.append(self.spaces[scope])
        return self.spaces[scope]

    def refer(self, chain: Chain, node: cst.CSTNode) -> NameReference | None:
        if not chain or not (scope := self.scope(node)):
            return None
        holder = next((assignment.scope for assignment in scope[chain[0]]), scope.globals)
        # In a class, a statement that is not read with this one may bind the name.
        return NameReference(chain, self.space(scope if isinstance(scope, metadata.ClassScope) else holder))

    def use(self, chain: Chain, node: cst.CSTNode) -> None:
        if reference := self.refer(chain, node):
            line = self.lines[self.get_metadata(PositionProvider, node).start.line - 1]
            self.symbols.uses.append(Use(self.space(self.scope(node)).place, reference, line.strip()))

    def bind(self, name: str, value: Value, node: cst.CSTNode) -> None:
        """A name that is declared global or nonlocal is not defined by its assignment: it may be read first."""
        if (scope := self.scope(node)) and name in scope.assignments:
            self.space(scope).bind(name, value)

    def provide(self, name: str, value: Value, node: cst.CSTNode) -> None:
        """Binds a name that libcst knows nothing of."""
        if scope := self.scope(node):
            scope.record_assignment(name, node)
            self.bind(name, value, node)

    def assign(self, target: cst.CSTNode, value: Value) -> None:
        if isinstance(target, cst.Name):
            self.bind(target.value, value, target)
        elif len(chain := _chain(target)) == 2 and (reference := self.refer(chain, target)):
            self.symbols.additions.append((reference, value))

    def visit_Name(self, node: cst.Name | cst.Attribute | cst.Subscript) -> None:
        context = self.get_metadata(ExpressionContextProvider, node, None)
        if context is ExpressionContext.STORE and node not in self.updated:
            self.assign(node, None)
        elif node not in self.labels:
            self.use(_chain(node), node)

    visit_Subscript = visit_Name

    def visit_Attribute(self, node: cst.Attribute) -> None:
        self.labels.add(node.attr)
        self.visit_Name(node)

    def visit_Call(self, node: cst.Call) -> None:
        if (chain := _chain(node)) != (callee := _chain(node.func)):
            self.use(chain, node)
        keywords = [f"{argument.keyword.value}=" for argument in node.args if argument.keyword]
        for keyword in keywords if callee else ():
            self.use((*callee, keyword), node)
        if callee and not any(argument.star for argument in node.args) and not isinstance(node.func, cst.Call):
            self.use((*callee, f"({', '.join(['_'] * len(_positional(node)) + keywords)})"), node)

    def visit_Await(self, node: cst.Await) -> None:
        if isinstance(node.expression, cst.Call) and (callee := _chain(node.expression.func)):
            self.use((*callee, AWAIT), node)

    def visit_Assign(self, node: cst.Assign | cst.AnnAssign | cst.NamedExpr) -> None:
        annotation = _annotated(node.annotation) if isinstance(node, cst.AnnAssign) else ()
        for target in [each.target for each in node.targets] if isinstance(node, cst.Assign) else [node.target]:
            value: Value = self.refer(_chain(node.value) or annotation, node)
            if isinstance(node.value, cst.Dict) and isinstance(target, cst.Name):
                keys = (_string(each.key) for each in node.value.elements if isinstance(each, cst.DictElement))
                place = f"{self.space(self.scope(node)).place}.{target.value}".lstrip(".")
                value = Namespace("dict", place, {f"[{key}]": None for key in keys if key is not None})
                self.symbols.namespaces.append(value)
            self.assign(target, value)
            self.export(target, node.value)

    visit_AnnAssign = visit_NamedExpr = visit_Assign

    def visit_AugAssign(self, node: cst.AugAssign) -> None:
        self.updated.add(node.target)
        self.export(node.target, node.value)

    def export(self, target: cst.CSTNode, value: cst.CSTNode | None) -> None:
        if _chain(target) == ("__all__",) and isinstance(value, cst.List | cst.Tuple):
            for item in value.elements:
                self.use(_annotated(item.value), item)

    def visit_WithItem(self, node: cst.WithItem) -> None:
        if node.asname:
            self.assign(node.asname.name, self.refer(_chain(node.item), node))

    def visit_Import(self, node: cst.Import) -> None:
        for alias in node.names:
            bound = alias.evaluated_name if alias.asname else alias.evaluated_name.partition(".")[0]
            self.bind(alias.evaluated_alias or bound, self.refer((IMPORT + bound,), node), node)
            self.use((IMPORT + alias.evaluated_name,), node)

    def visit_ImportFrom(self, node: cst.ImportFrom) -> None:
        module = IMPORT + "." * len(node.relative) + (get_full_name_for_node(node.module or "") or "")
        if isinstance(node.names, cst.ImportStar):
            self.space(self.scope(node)).fallbacks += filter(None, [self.refer((module,), node)])
            self.use((module,), node)
            return
        for alias in node.names:
            chain = (module, alias.evaluated_name)
            self.bind(alias.evaluated_alias or alias.evaluated_name, self.refer(chain, node), node)
            self.use(chain, node)

    def visit_ClassDef(self, node: cst.ClassDef) -> None:
        space = self.space(self.scope(node.body.body[0]))
        space.fallbacks += filter(None, (self.refer(_annotated(base.value), base) for base in node.bases))
        self.bind(node.name.value, space, node)

    def visit_FunctionDef(self, node: cst.FunctionDef) -> None:
        outer, space = self.space(self.scope(node)), self.space(self.scope(node.body))
        self.bind(node.name.value, space, node)
        space.fallbacks += filter(None, [self.refer(_annotated(node.returns), node.returns or node)])
        positional = [*node.params.posonly_params, *node.params.params]
        static = ("staticmethod",) in (_chain(each.decorator) for each in node.decorators)
        if outer.kind == "class" and positional and not static:
            space.bind(positional.pop(0).name.value, outer)
            self.provide("super", next(iter(outer.fallbacks), None), node.body)
        required = (each for each in (*positional, *node.params.kwonly_params) if not each.default)
        variadic = isinstance(node.params.star_arg, cst.Param)
        space.signature = Signature(
            _names(positional), frozenset(_names([*required])), variadic, bool(node.asynchronous)
        )

    def visit_Parameters(self, node: cst.Parameters) -> None:
        keywords = frozenset(f"{name}=" for name in _names([*node.params, *node.kwonly_params]))
        self.space(self.scope(node)).keywords = None if node.star_kwarg else keywords

    def visit_Param(self, node: cst.Param) -> None:
        self.bind(node.name.value, self.refer(_annotated(node.annotation), node.annotation or node), node)

    def visit_Return(self, node: cst.Return) -> None:
        self.space(self.scope(node)).fallbacks += filter(None, [self.refer(_chain(node.value), node)])

    def visit_TypeAlias(self, node: cst.TypeAlias) -> None:
        self.bind(node.name.value, self.refer(_annotated(node.value), node.value), node)

    def visit_TypeParam(self, node: cst.TypeParam) -> None:
        self.bind(node.param.name.value, None, node)

    def visit_TypeParam_default(self, node: cst.TypeParam) -> None:
        self.default_scope = self.scope(node)

    def leave_TypeParam_default(self, node: cst.TypeParam) -> None:
        self.default_scope = None

    def visit_MatchAs(self, node: cst.MatchAs | cst.MatchStar | cst.MatchMapping) -> None:
        if name := node.rest if isinstance(node, cst.MatchMapping) else node.name:
            self.provide(name.value, None, node)

    visit_MatchStar = visit_MatchMapping = visit_MatchAs

    def visit_MatchKeywordElement(self, node: cst.MatchKeywordElement) -> None:
        self.labels.add(node.key)


def _names(parameters: Sequence[cst.Param]) -> tuple[str, ...]:
    return tuple(parameter.name.value for parameter in parameters)
