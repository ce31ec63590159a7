"""The outline of Python: statements by the name that they bind, and the literals that they assign."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from itertools import accumulate

from evoundo.resources.files.formats.python.blanks import blank_newer_syntax
from evoundo.resources.files.oracle.outline import OutlineNode, Unreadable

_ALIAS = re.compile(r"type\s+(\w+)\s*[\[=]")


def parse_python(text: str) -> ast.Module:
    return _parsed(text)[0]


def python_outline(text: str) -> OutlineNode:
    module, parsed = _parsed(text)
    return OutlineNode("map", 0, len(text), 0, children=_Outliner(text, parsed).body(module.body))


def _parsed(text: str) -> tuple[ast.Module, str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            try:
                return ast.parse(text), text
            except SyntaxError:
                text = blank_newer_syntax(text)
                return ast.parse(text), text
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise Unreadable from None


def _constants(source: ast.AST) -> Iterator[ast.Constant]:
    pending = [source]
    while pending:
        if isinstance(node := pending.pop(), ast.Constant):
            yield node
        elif not isinstance(node, ast.JoinedStr):  # whose parts have no true position before Python 3.12
            pending += ast.iter_child_nodes(node)


class _Outliner:
    def __init__(self, text: str, parsed: str) -> None:
        self.text = text
        self.lines = re.split(r"(?<=\n)|(?<=\r)(?!\n)", parsed)
        self.starts = [0, *accumulate(map(len, self.lines))]

    def offset(self, line: int, column: int) -> int:
        """`ast` counts columns in bytes."""
        return self.starts[line - 1] + len(self.lines[line - 1].encode()[:column].decode())

    def opaque(self, source: ast.stmt | ast.expr) -> OutlineNode:
        start = self.offset(source.lineno, source.col_offset)
        end = self.offset(source.end_lineno or 0, source.end_col_offset or 0)
        return OutlineNode("opaque", start, end, start, self.text[start:end])

    def body(self, statements: list[ast.stmt]) -> list[OutlineNode]:
        return [self.statement(statement) for statement in statements]

    def statement(self, source: ast.stmt) -> OutlineNode:
        node = self.opaque(source)
        match source:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                node.kind, node.key, node.children = "map", source.name, self.body(source.body)
                node.is_function = not isinstance(source, ast.ClassDef)
                node.spacing = 1 if source.col_offset else 2
                if source.decorator_list:
                    node.start = self.text.rindex("@", 0, self.opaque(source.decorator_list[0]).start)
                node.raw = self.text[node.start : node.children[0].start].rstrip()
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                statement, node = node, self.literal(value)
                if node.end != statement.end:  # in parentheses
                    node = statement
                node.start, node.key = statement.start, name
            case ast.Expr(ast.Constant()) | ast.ImportFrom("__future__"):
                node.leads = True
            case _ if alias := _ALIAS.match(node.raw):
                node.key = alias[1]
        if node.kind == "opaque":
            node.children = [self.literal(constant) for constant in _constants(source)]
        return node

    def literal(self, source: ast.expr) -> OutlineNode:
        node = self.opaque(source)
        match source:
            case ast.Constant(str()) if node.raw[0] in "\"'":
                node.kind = "text"
            case ast.Constant(int() | float() | None):
                node.kind = "atom"
            case ast.List(items) | ast.Set(items) | ast.Tuple(items) if node.raw[0] in "[({":
                node.kind, node.commas, node.children = "list", True, [self.literal(item) for item in items]
            case ast.Dict(keys, values) if all(keys):
                pairs = [self.pair(key, value) for key, value in zip(keys, values, strict=True) if key]
                node.kind, node.commas, node.children = "map", True, pairs
        return node

    def pair(self, key: ast.expr, value: ast.expr) -> OutlineNode:
        name, node = self.literal(key), self.literal(value)
        node.start, node.key = name.start, name.raw.strip("\"'")
        node.key_span = (name.start + 1, name.end - 1) if name.kind == "text" else None
        return node
