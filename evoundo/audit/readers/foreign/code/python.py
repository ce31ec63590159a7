"""Follows Python's syntax tree with the values that its text shows. Whatever is not understood may do anything."""

from __future__ import annotations

import ast
import operator
import posixpath
import re
import warnings
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from evoundo.audit.readers.foreign.calls import Act, UnknownCause
from evoundo.audit.readers.foreign.code import python_names as names
from evoundo.audit.readers.foreign.code.effects import ROUGHLY, UNSEEN, CodeEffects, is_literal, is_seen, spelled
from evoundo.audit.readers.foreign.code.interpreters import UNPARSED
from evoundo.audit.readers.foreign.code.python_calls import OpenFile, PythonCalls

_MAX_STEPS = 50_000
_MAX_ROUNDS = 40  # of a loop over a literal list
_MAX_TEXT = 1 << 20
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    **dict.fromkeys((ast.Eq, ast.Is), operator.eq),
    **dict.fromkeys((ast.NotEq, ast.IsNot), operator.ne),
}


def python_acts(source: str, depth: int = 0) -> list[Act]:
    """No acts if it only reads, and a `run` among them if any part is not understood."""
    effects = CodeEffects("python", depth)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source.removeprefix("\ufeff"))
        _Walk(tree, effects).block(tree.body)
    except SyntaxError:
        return [Act("run", UNPARSED, note=UnknownCause.CODE)]
    except (ValueError, RecursionError, MemoryError):
        effects.doubt()
    return effects.acts


def cell_acts(source: str) -> list[Act]:
    """Of an IPython cell, where `!` starts a shell command."""
    if source.startswith(("%%bash\n", "%%sh\n")):
        return python_acts(f"import os; os.system({source.partition(chr(10))[2]!r})")
    shell = re.compile(r"^([ \t]*)(?:!|%(?=pip |ls\b|pwd\b|cat ))(.*)", re.MULTILINE)
    return python_acts(shell.sub(lambda line: f"{line[1]}import os; os.system({line[2]!r})", source))


@dataclass(frozen=True, slots=True)
class _Imported:
    name: str  # with its module: "os.path.join"


@dataclass(frozen=True, slots=True, eq=False)
class _Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: ChainMap[str, Any]
    defaults: dict[str, Any]


class _Walk:
    def __init__(self, tree: ast.Module, effects: CodeEffects) -> None:
        nodes = list(ast.walk(tree))
        self.effects, self.calls = effects, PythonCalls(effects)
        self.scope: ChainMap[str, Any] = ChainMap({"__name__": "__main__", "__file__": UNSEEN})
        self.shared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
        self.takes_arguments = any(getattr(node, "attr", "") in ("argv", "parse_args") for node in nodes)
        self.running: list[_Function] = []
        self.returned: list[Any] = []
        self.steps = self.jumps = 0

    def block(self, body: Sequence[ast.stmt]) -> bool:
        """Whether it always jumps away before its end."""
        return any(self._statement(node) for node in body)

    def _statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.Assign(targets, value):
                result = self._reference(value) if isinstance(value, ast.Call | ast.Lambda) else self._value(value)
                for target in targets:
                    self._bind(target, result)
            case ast.AnnAssign(target, _, value):
                self._bind(target, self._value(value) if value else UNSEEN)
            case ast.AugAssign(target, op, value):
                self._bind(target, self._operation(old := self._value(target), op, self._value(value)))
                self.calls.spoil(old)
            case ast.FunctionDef() | ast.AsyncFunctionDef() if not node.decorator_list:
                self.scope[node.name] = self._function(node)
            case ast.If(test, body, otherwise):
                if is_literal(condition := self._value(test)) and self.effects.is_likely:  # a callback runs later
                    return self.block(body if condition else otherwise)
                for branch in (body, otherwise):
                    with self._perhaps(is_likely=not self.takes_arguments):
                        self.block(branch)
            case ast.For(target, items, body, otherwise) | ast.AsyncFor(target, items, body, otherwise):
                self._loop(node, target, self._value(items), lambda: self.block(body))
                with self._perhaps():
                    self.block(otherwise)
            case ast.While(test, body, otherwise):
                self._loop(node, None, UNSEEN, lambda: self.block([ast.Expr(test), *body, *otherwise]))
            case ast.With(items, body) | ast.AsyncWith(items, body):
                for item in items:
                    self._bind(item.optional_vars, self._reference(item.context_expr))
                return self.block(body)
            case ast.Try(body, handlers, otherwise, final):
                earlier = set(self.scope)
                with self._perhaps():
                    self.block([*body, *otherwise])
                self._unsettle(body, earlier)  # it may have stopped anywhere
                for handler in handlers:
                    with self._perhaps(is_likely=False):
                        self.scope[handler.name or ""] = UNSEEN
                        self.block(handler.body)
                self.block(final)
            case ast.Return() | ast.Break() | ast.Continue():
                self.returned.append(self._value(getattr(node, "value", None)))
                self.jumps += 1
                return True
            case ast.Expr() | ast.Assert() | ast.Raise() | ast.Delete() | ast.Pass() | ast.Global() | ast.Nonlocal():
                for target in getattr(node, "targets", ()):
                    self._bind(target, UNSEEN)
                self._children(node)
            case _:
                self.effects.doubt()
        return False

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            is_from = isinstance(node, ast.ImportFrom)
            name = f"{'.' * node.level}{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            top = name.partition(".")[0]
            if top not in names.MODULES or alias.name == "*" or "__main__" in name:
                self.effects.doubt()
            bound = alias.asname or (alias.name if is_from else top)
            self.scope[bound] = _Imported(name if is_from or alias.asname else top)

    def _bind(self, target: ast.expr | None, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.scope[name] = _either(value, UNSEEN) if name in self.shared else value
            case ast.Tuple(parts) | ast.List(parts):
                fits = isinstance(value, list) and len(value) == len(parts) and UNSEEN not in value
                for at, part in enumerate(parts):
                    self._bind(part, value[at] if fits else UNSEEN)
            case ast.Starred(inner):
                self._bind(inner, UNSEEN)
            case ast.Attribute(_, "method" | "get_method" | "data"):  # of a request
                self.effects.doubt()
            case ast.Attribute() | ast.Subscript() if isinstance(value, _Imported | _Function):
                self._hand_over(value)
            case ast.Attribute(owner) | ast.Subscript(owner):
                self.calls.spoil(self._reference(owner))
                self._value(getattr(target, "slice", None))

    @contextmanager
    def _perhaps(self, *, is_likely: bool = True) -> Iterator[None]:
        """For code that may not run: afterwards, what it assigned has either value."""
        effects, before, jumps = self.effects, dict(self.scope.maps[0]), self.jumps
        with effects.perhaps(is_likely=is_likely):
            yield
        if self.jumps != jumps:
            effects.is_sure = False
            effects.is_likely &= is_likely or not self.takes_arguments
        self.scope.update({name: _either(old, self.scope[name]) for name, old in before.items()})

    def _loop(self, node: ast.AST, target: ast.expr | None, items: Any, body: Callable[[], object]) -> None:
        inner = list(ast.walk(node))
        is_listed = isinstance(items, list) and 0 < len(items) <= _MAX_ROUNDS
        if is_listed and all(map(is_seen, items)) and not any(isinstance(n, ast.Break | ast.Continue) for n in inner):
            for item in list(items):
                self._bind(target, item)
                body()
            return
        self._unsettle([node], set(self.scope))  # an earlier round may have changed them
        for item in list(items) if is_listed else [UNSEEN]:
            with self._perhaps():
                self._bind(target, item)
                body()

    def _unsettle(self, nodes: Sequence[ast.AST], among: set[str]) -> None:
        """Forgets the values of those names that this code assigns."""
        for one in (one for node in nodes for one in ast.walk(node)):
            if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store) and one.id in among:
                self.scope[one.id] = _either(self.scope[one.id], UNSEEN)

    def _value(self, node: ast.expr | None) -> Any:
        """A text, a number, a list, a dict, an open file or `UNSEEN`."""
        value = self._reference(node)
        if isinstance(node, ast.Attribute) and names.WRITING_METHODS.fullmatch(node.attr):
            self.effects.doubt()
        if isinstance(value, OpenFile):  # whoever gets it may write to it
            self.calls.spoil(value)
        if not isinstance(value, _Imported | _Function):
            return value
        self._hand_over(value)
        return UNSEEN

    def _hand_over(self, value: _Imported | _Function) -> None:
        """Whoever gets it may call it, with anything."""
        if isinstance(value, _Function):
            with self._perhaps(is_likely=False):
                self._run(value, None, {})
        elif not (names.is_harmless(value.name) or names.CONSTANT.fullmatch(value.name)):
            self.effects.doubt()

    def _reference(self, node: ast.expr | None) -> Any:
        """A value, or a module or a function where it is only called or asked for an attribute."""
        self.steps += 1
        if self.steps > _MAX_STEPS:
            raise RecursionError
        match node:
            case None:
                return None
            case ast.Constant(value):
                if isinstance(value, bytes):  # good for a request's body, but not as a file's text
                    return value.decode(errors="replace") + UNSEEN
                return value if is_seen(value) else UNSEEN
            case ast.Name(name):
                if name not in self.scope and name not in names.BUILTINS:  # from an earlier cell
                    self.effects.doubt()
                return self.scope.get(name, _Imported(f"builtins.{name}"))
            case ast.Attribute(owner, name):
                return self._attribute(self._reference(owner), name)
            case ast.Call():
                return self._call(node)
            case ast.Lambda():
                return self._function(node)
            case ast.JoinedStr(parts):
                return _bounded("".join(spelled(self._value(part)) for part in parts))
            case ast.FormattedValue(value, -1, None) | ast.Await(value):
                return self._value(value)
            case ast.BinOp(left, op, right):
                return self._operation(self._value(left), op, self._value(right))
            case ast.List(parts) | ast.Tuple(parts):
                return [self._value(part) for part in parts]
            case ast.Dict(keys, values):
                return {spelled(self._value(k)): self._value(v) for k, v in zip(keys, values, strict=True)}
            case ast.NamedExpr(target, value):
                self._bind(target, _either(self.scope.get(target.id, result := self._value(value)), result))
                return result
            case ast.Compare(left, [op], [right]) if type(op) in _COMPARISONS:
                sides = self._value(left), self._value(right)
                return _COMPARISONS[type(op)](*sides) if all(map(is_literal, sides)) else UNSEEN
            case ast.IfExp(test, body, otherwise):
                if is_literal(condition := self._value(test)):
                    return self._value(body if condition else otherwise)
                with self._perhaps(is_likely=not self.takes_arguments):
                    return _either(self._value(body), self._value(otherwise))
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                self.scope = self.scope.new_child()
                self._comprehension(node, node.generators)
                self.scope = self.scope.parents
            case ast.UnaryOp(ast.Not(), operand):
                return not value if is_literal(value := self._value(operand)) else UNSEEN
            case ast.BoolOp():
                with self._perhaps(is_likely=not self.takes_arguments):
                    self._children(node)
            case _:
                self._children(node)
        return UNSEEN

    def _children(self, node: ast.AST) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self._value(child)

    def _comprehension(self, node: ast.expr, clauses: list[ast.comprehension]) -> None:
        def body() -> None:
            with self._perhaps():
                self.block([ast.Expr(test) for test in clauses[0].ifs])
                self._comprehension(node, clauses[1:])

        if clauses:
            self._loop(node, clauses[0].target, self._value(clauses[0].iter), body)
        else:
            self._children(node)

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, _Imported):
            return _Imported(f"{owner.name}.{name}")
        if name == "parent" and isinstance(owner, str) and is_seen(owner):
            return posixpath.dirname(owner) + ROUGHLY if "/" in owner[1:] else f"{owner}/.."
        return UNSEEN

    def _operation(self, left: Any, op: ast.operator, right: Any) -> Any:
        if isinstance(op, ast.Add) and isinstance(left, list) and isinstance(right, list):
            return left + right if len(left) < _MAX_STEPS else UNSEEN
        if isinstance(left, str) and isinstance(right, str) and (left, right) != (UNSEEN, UNSEEN):
            if isinstance(op, ast.Add):
                return _bounded(left + right)
            if isinstance(op, ast.Div):
                return _bounded(posixpath.join(left, right) + ROUGHLY)
        return left.partition("%")[0] + UNSEEN if isinstance(op, ast.Mod) and isinstance(left, str) else UNSEEN

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> _Function:
        given = node.args
        pairs = [
            *zip(reversed([*given.posonlyargs, *given.args]), reversed(given.defaults), strict=False),
            *zip(given.kwonlyargs, given.kw_defaults, strict=True),
        ]
        return _Function(node, self.scope, {one.arg: self._value(default) for one, default in pairs})

    def _call(self, node: ast.Call) -> Any:
        owner = self._reference(node.func.value) if isinstance(node.func, ast.Attribute) else None
        method = node.func.attr if isinstance(node.func, ast.Attribute) else ""
        callee = self._attribute(owner, method) if method else self._reference(node.func)
        given = [self._value(one) for one in node.args]
        named = {one.arg or "**": self._value(one.value) for one in node.keywords}
        is_spread = "**" in named or any(isinstance(one, ast.Starred) for one in node.args)
        if isinstance(callee, _Function):
            return self._run(callee, None if is_spread else given, named)
        if is_spread:
            named["**"] = UNSEEN
        if not isinstance(callee, _Imported):
            return self.calls.method(owner, method, given, named)
        if callee.name in ("requests.Session", "requests.session", "httpx.Client"):
            return _Imported("requests")  # it has the module's functions
        if (
            callee.name in ("builtins.__import__", "importlib.import_module")
            and spelled(*given[:1] or [""]) in names.MODULES
        ):
            return _Imported(given[0])
        if callee.name in ("sys.exit", "builtins.exit", "builtins.quit"):
            self.jumps += not given or given[0] in (0, None, UNSEEN)  # after a failure nothing is taken as sure
            return UNSEEN
        return self.calls.function(callee.name, given, named)

    def _run(self, function: _Function, given: list[Any] | None, named: dict[str, Any]) -> Any:
        """With `given` None, for any arguments."""
        if self.running.count(function) > 1:
            return UNSEEN
        node = function.node
        values = dict.fromkeys((one.arg for one in ast.walk(node.args) if isinstance(one, ast.arg)), UNSEEN)
        if given is not None and function not in self.running:
            positional = (one.arg for one in (*node.args.posonlyargs, *node.args.args))
            values |= function.defaults | dict(zip(positional, given, strict=False))
            values |= {name: value for name, value in named.items() if name in values}
        outer = self.scope, self.returned
        self.scope, self.returned = function.scope.new_child(values), []
        self.running.append(function)
        always_returns = self.block([ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body)
        self.running.pop()
        results = self.returned
        self.scope, self.returned = outer
        self.jumps -= len(results)
        return results[0] if always_returns and len(results) == 1 else UNSEEN


def _either(one: Any, other: Any) -> Any:
    """What a name holds that may hold either."""
    if one is other or (type(one) is type(other) and (is_seen(one) or isinstance(one, _Imported)) and one == other):
        return one
    modules = [value for value in (one, other) if isinstance(value, _Imported)]
    return UNSEEN if not modules else _Imported("") if modules[1:] else modules[0]


def _bounded(text: str) -> str:
    return text if len(text) <= _MAX_TEXT else UNSEEN
