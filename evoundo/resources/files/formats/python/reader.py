"""Python, from `ast`: statements, the names of an import, and the items of lists, dictionaries and calls."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from evoundo.resources.files.formats.ini import reader as ini
from evoundo.resources.files.formats.node import MAX_DEPTH, Malformed, Node, TooDeep, indent_at, segment
from evoundo.resources.files.formats.python.parsing import parse
from evoundo.resources.files.formats.reader import FormatReader
from evoundo.resources.files.formats.text.reader import ITEM
from evoundo.resources.files.formats.trivia import HASH, entry, leaf

_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_COMMENT_LINE = re.compile(r"(?:[ \t]*+\r?\n)+([ \t]*+)#[^\r\n]*+")
_SIGNATURE_END = re.compile(r":(?=(?:\s|#[^\n]*+)*\Z)")


def read(text: str) -> Node:
    source = text.encode(errors="replace").decode()  # a byte of a legacy encoding keeps its one column
    try:
        module, source = parse(source)
        with warnings.catch_warnings(action="ignore"):
            # Only the compiler sees a parameter given twice, or `await` in a function that is not `async`.
            compile(source, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError as error:
        raise Malformed(f"line {error.lineno or 1}: {error.msg}") from None
    except ValueError as error:
        raise Malformed(str(error)) from None
    except (RecursionError, MemoryError):
        raise TooDeep from None
    return _StatementReader(text, source).module(module)


class _StatementReader:
    """What cannot be taken apart, such as `a; b` or `(a), b`, stays one node and is merged as text."""

    def __init__(self, text: str, source: str) -> None:
        self.text = text
        self.lines = _LINE.findall(source)
        self.starts = [0, *accumulate(map(len, self.lines))]

    def module(self, module: ast.Module) -> Node:
        statements = [self.statement(statement, "", 0) for statement in module.body]
        root = HASH.code(self.text, statements, 0, 0, len(self.text), flow=False)
        root.value = self.text
        return root

    def statement(self, statement: ast.stmt, dot: str | None, depth: int) -> Node:
        """`dot` leads the label of a named statement. It is None inside a function, where nothing has an address."""
        start, end = self.span(statement)
        if decorators := getattr(statement, "decorator_list", None):
            start = self.text.rfind("@", 0, self.span(decorators[0])[0])
        name = self.name(statement)
        body = getattr(statement, "body", None)
        if (
            body
            and depth < MAX_DEPTH
            and not any(getattr(statement, part, 0) for part in ("orelse", "handlers", "finalbody"))
        ):
            inner = "." if dot is not None and isinstance(statement, ast.ClassDef) else None
            node = self.block(start, [self.statement(child, inner, depth + 1) for child in body])
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            node = self.items(start, end, [self.alias(alias) for alias in statement.names], None)
        else:
            node = self.expression(getattr(statement, "value", None), start, end, depth, dot is not None and bool(name))
        entry(self.text, start, node, name, None if name is None or dot is None else dot + name)
        node.value, node.group = node.text, type(statement).__name__
        if isinstance(statement, ast.Import | ast.ImportFrom):
            node.group = ITEM
        if dot is None or node.group == ITEM:
            node.key = name if isinstance(statement, _DEFINITIONS) else None  # these may be repeated
        return node

    def name(self, statement: ast.stmt) -> str | None:
        match statement:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                return name
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                return name
            case ast.Import(names=[first, *_]):
                return f"import {first.name}"
            case ast.ImportFrom(module=module, level=level):
                return f"from {'.' * level}{module or ''}"
        alias = getattr(statement, "name", None)  # `type A = B`, from Python 3.12 on
        return alias.id if isinstance(alias, ast.Name) else None

    def block(self, start: int, statements: list[Node]) -> Node:
        signature = _SIGNATURE_END.search(self.text, start, statements[0].start)
        end = HASH.line_end(self.text, statements[-1].end)
        indent = indent_at(self.text, statements[0].start)
        while indent and (comment := _COMMENT_LINE.match(self.text, end)) and comment[1].startswith(indent):
            end = comment.end()  # a comment that is indented like the block's statements is its last line
        if not signature or "\n" not in self.text[signature.end() : statements[0].start]:
            return leaf(self.text, start, statements[-1].end)
        return HASH.code(
            self.text, statements, signature.end(), HASH.line_end(self.text, signature.end()), end, flow=False
        )

    def expression(self, value: ast.AST | None, start: int, end: int, depth: int, addressed: bool) -> Node:
        """The text from `start` to `end`, taken apart if `value`, which stands in it, has items."""
        parts: Sequence[tuple[Any, Any]] = ()
        match value:
            case ast.List(elts=items) | ast.Set(elts=items) | ast.Tuple(elts=items):
                parts = [(item, item) for item in items]
            case ast.Dict(keys=keys, values=values) if None not in keys:
                parts = list(zip(keys, values, strict=True))
            case ast.Call(args=arguments, keywords=keywords):
                parts = [(item, item) for item in arguments] + [(item, item.value) for item in keywords]
            case _:
                return leaf(self.text, start, end)
        opening, closing = self.span(value)
        if isinstance(value, ast.Call):
            opening = HASH.skip(self.text, self.span(value.func)[1])
        bracketed = self.text[opening] in "([{" and (not parts or opening < self.span(parts[0][0])[0])
        if depth >= MAX_DEPTH or not bracketed:
            return leaf(self.text, start, end)
        entries = [self.item(i, first, item, depth + 1, addressed) for i, (first, item) in enumerate(parts)]
        node = self.items(start, end, entries, opening)
        if node.frame:
            empty = f"set(){self.text[closing:end]}" if isinstance(value, ast.Set) else ""
            node.frame = replace(node.frame, lone_comma=isinstance(value, ast.Tuple), empty=empty)
        return node

    def item(self, index: int, first: ast.AST, value: ast.AST, depth: int, addressed: bool) -> Node:
        start, end = self.span(first)[0], self.span(value)[1]
        key = first.arg if isinstance(first, ast.keyword) else None
        if first is not value and not isinstance(first, ast.keyword):
            key = self.text[start : self.span(first)[1]].strip("\"'")
        label = segment(str(index) if key is None else key) if addressed else None
        node = entry(self.text, start, self.expression(value, start, end, depth, addressed), key, label)
        node.value, node.rank = node.text, int(isinstance(first, ast.keyword))
        return node

    def alias(self, alias: ast.alias) -> Node:
        node = leaf(self.text, *self.span(alias))
        node.key = node.group = alias.asname or alias.name
        return node

    def items(self, start: int, end: int, entries: list[Node], bracket: int | None) -> Node:
        if bracket is None:
            found = self.text.find("(", start, entries[0].start)
            bracket = found if found >= 0 else len(self.text[: entries[0].start].rstrip()) - 1
        node = HASH.code(self.text, entries, bracket, HASH.line_end(self.text, bracket + 1), end, flow=True)
        return node if node.frame else leaf(self.text, start, end)

    def span(self, node: Any) -> tuple[int, int]:
        return self.offset(node.lineno, node.col_offset), self.offset(node.end_lineno, node.end_col_offset)

    def offset(self, number: int, column: int) -> int:
        line = self.lines[number - 1]
        return self.starts[number - 1] + (column if line.isascii() else len(line.encode()[:column].decode()))


READER = FormatReader(read, ini.spell, ini.spell_entry, spaced=True)  # a keyword argument is spelled like a setting
