"""Cuts a module into statements, so that libcst, which is slow, reads only those that a question needs."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import decode_source
from itertools import zip_longest

from evoundo.model.content import Content
from evoundo.resources.files.formats.python.parsing import parse

_LARGEST_FILE = 2 << 20


@dataclass(frozen=True, slots=True)
class Statement:
    """A statement of a module, or of the class that `header` opens there. With no `text`, that class itself."""

    text: str
    header: str = ""

    @property
    def source(self) -> str:
        return self.header + (self.text or " pass\n")

    @property
    def is_member(self) -> bool:
        return bool(self.header and self.text)

    def mentions(self, name: str) -> bool:
        return any(lines_with(name, self.text or self.header)) and any(lines_with(name, _code_of(self)))


def lines_with(name: str, text: str) -> Iterator[str]:
    """The lines that have the name as a word. It may be written as in a chain: `[key]` or `keyword=`."""
    word = re.sub(r"^\[|[\]=]$", "", name)
    for found in re.finditer(rf"(?<!\w){re.escape(word)}(?!\w).*", text) if word in text else ():
        yield text[text.rfind("\n", 0, found.start()) + 1 : found.end()].strip()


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
    decorators = getattr(node, "decorator_list", None)
    line: int = decorators[0].lineno if decorators else node.lineno
    while decorators and not lines[line - 1].lstrip().startswith("@"):  # `@(` may end its line
        line -= 1
    return line if lines[line - 1][: node.col_offset].isspace() else None


@lru_cache(maxsize=64)
def tree_of(statement: Statement) -> tuple[ast.Module, str] | None:
    """As `parse` gives it. None for the rare statement that does not parse apart from its file."""
    try:
        return parse(statement.source)
    except (SyntaxError, RecursionError, MemoryError):
        return None


@lru_cache(maxsize=1 << 14)
def bound_by(statement: Statement) -> frozenset[str]:
    """The names that it may bind outside its functions. A star import binds `*`."""
    if not (parsed := tree_of(statement)):
        return frozenset(re.findall(r"\w+|\*", statement.source))
    names = set()
    pending: list[ast.AST] = [parsed[0]]
    while pending:
        match node := pending.pop():
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                names.add(node.name)
                pending += [node.args, *node.decorator_list]
                continue
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
            case ast.Name(id=name, ctx=ast.Store()) | ast.MatchMapping(rest=str(name)):
                names.add(name)
            case _ if isinstance(label := getattr(node, "name", None), str):  # a class, `except as`, a pattern
                names.add(label)
        pending += ast.iter_child_nodes(node)
    return frozenset(names)


@lru_cache(maxsize=1 << 14)
def stored_by(statement: Statement) -> frozenset[str]:
    """The attributes and keys that it assigns anywhere, as `self.a = 1` and `TOOLS["a"] = 1` do."""
    names = set()
    for node in ast.walk(parsed[0]) if (parsed := tree_of(statement)) else ():
        match node:
            case ast.Attribute(attr=name, ctx=ast.Store()):
                names.add(name)
            case ast.Subscript(slice=ast.Constant(value=str(key)), ctx=ast.Store()):
                names.add(f"[{key}]")
    return frozenset(names)


@lru_cache(maxsize=1 << 14)
def _code_of(statement: Statement) -> str:
    """Its names, keys and one-word strings, without comments and prose. All of it, if the tree hides newer syntax."""
    parsed = tree_of(statement)
    if not parsed or parsed[1] != statement.source:
        return statement.source
    nodes = list(ast.walk(parsed[0]))
    keys = {node.slice for node in nodes if isinstance(node, ast.Subscript)}
    strings = ((node, value) for node in nodes for _, value in ast.iter_fields(node) if isinstance(value, str))
    return " ".join(value for node, value in strings if node in keys or len(value.split()) == 1)


def lone_function(statement: Statement) -> str | None:
    """The name of a function of the module that defines nothing else."""
    match tree_of(statement):
        case ast.Module(body=[ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name)]), _:
            return None if stored_by(statement) else name
    return None
