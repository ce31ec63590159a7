"""Cuts a module into statements, so that libcst, which is slow, reads each once for all versions of the file."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import decode_source
from itertools import zip_longest

from evoundo.model.content import Content
from evoundo.resources.files.formats.python.parsing import MAX_NESTING, nesting, parse

_LARGEST_FILE = 2 << 20
_LARGEST_STATEMENT = 256 << 10
_DEEPEST = 250  # libcst's visitors take three of Python's 1,000 frames for each level


@dataclass(frozen=True, slots=True)
class Statement:
    """A statement of a module, or of the class that `header` opens there. With no `text`, that class itself."""

    text: str
    header: str = ""

    @property
    def source(self) -> str:
        return self.header + (self.text or " pass\n")


@lru_cache(maxsize=256)
def statements_of(source: Content) -> tuple[Statement, ...] | None:
    """None for a file that does not parse."""
    if source.size > _LARGEST_FILE:
        return None
    try:
        text = decode_source(source.read())
        return tuple(_cut(parse(text)[0].body, text.split("\n"), 0, ""))
    except (SyntaxError, ValueError, LookupError, RecursionError, MemoryError):
        return None


def _cut(body: list[ast.stmt], lines: list[str], start: int, header: str) -> Iterator[Statement]:
    for node, following in zip_longest(body, body[1:]):
        end = node.end_lineno or 0
        if following and following.lineno == end:  # `a; b`
            continue
        if not header and isinstance(node, ast.ClassDef) and (inside := _first_line(node.body[0], lines)):
            opening = _joined(lines[start : inside - 1])
            yield Statement("", opening)
            yield from _cut(node.body, lines, inside - 1, opening)
        else:
            yield Statement(_joined(lines[start:end]), header)
        start = end


def _joined(lines: list[str]) -> str:
    return "\n".join(lines).lstrip("\n") + "\n"


def _first_line(node: ast.stmt, lines: list[str]) -> int | None:
    """None unless the statement is the first thing on that line."""
    first = getattr(node, "decorator_list", None) or [node]
    return first[0].lineno if lines[first[0].lineno - 1][: node.col_offset].isspace() else None


def lone_function(statement: Statement) -> str | None:
    """The name of a function of the module that defines nothing else, as `TOOLS["a"] = 1` in it would."""
    match parse(statement.source)[0].body:
        case [ast.FunctionDef() | ast.AsyncFunctionDef() as function]:
            targets = (node for node in ast.walk(function) if isinstance(node, ast.Attribute | ast.Subscript))
            return None if any(isinstance(node.ctx, ast.Store) for node in targets) else function.name
    return None


def safe_for_libcst(source: str) -> bool:
    """Whether it is small and shallow enough: libcst takes minutes over huge input, and deep input ends the process."""
    if len(source) > _LARGEST_STATEMENT:
        return False
    pending: list[tuple[ast.AST, int]] = [(parse(source)[0], 0)]
    while pending:
        node, depth = pending.pop()
        # Flat here, these are nested in libcst, which also parses a string that may be an annotation.
        depth += 1 + len(node.values if isinstance(node, ast.BoolOp) else getattr(node, "generators", ()))
        if depth > _DEEPEST or (isinstance(node, ast.Constant) and nesting(str(node.value)) > MAX_NESTING):
            return False
        prose = isinstance(node, ast.Expr | ast.Assign | ast.Return | ast.JoinedStr | ast.Dict)
        pending += [(each, depth) for each in ast.iter_child_nodes(node) if not (prose and type(each) is ast.Constant)]
    return True
