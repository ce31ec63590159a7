"""Puts the symbols of a module together from those of its statements, one name at a time."""

from __future__ import annotations

import ast
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, lru_cache

from evoundo.model.content import Content
from evoundo.model.state import File, State
from evoundo.resources.files.code.python.simplify import simplified
from evoundo.resources.files.code.python.statements import Statement, bound_by, statements_of, stored_by
from evoundo.resources.files.code.python.symbols import IMPORT, NameReference, Namespace, Symbols, Use

_LOCK = threading.Lock()


class PythonModule:
    """A namespace has a name only once `has` was asked for it: a statement is read when it may bind that name."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self.statements = statements
        self.top = Namespace("module", "")
        self._whole: dict[Namespace, Namespace] = {}
        self._headers = {self.top: ""}
        self._asked: set[tuple[Namespace, str]] = set()
        self._read: dict[Statement, Symbols | None] = {}

    def whole(self, space: Namespace) -> Namespace:
        """The namespace of one statement, with what the others add to it."""
        return self._whole.get(space, space)

    def read(self, statement: Statement) -> Symbols | None:
        if statement not in self._read:
            symbols = self._read[statement] = symbols_of(statement)
            if symbols:
                self._join(statement, symbols)
        return self._read[statement]

    def _join(self, statement: Statement, symbols: Symbols) -> None:
        top, *others = symbols.namespaces
        self._whole[top] = self.top
        # Copies, because the symbols of a statement serve every version of the file.
        self._whole |= {each: replace(each, names=dict(each.names)) for each in others if each.kind != "function"}
        if not statement.text:
            self._headers[self.whole(_class_of(symbols))] = statement.header
        elif statement.header and (opening := self.read(Statement("", statement.header))):
            self._whole[_class_of(symbols)] = self.whole(_class_of(opening))

    def has(self, space: Namespace, name: str) -> bool:
        if space.kind != "function" and (space, name) not in self._asked:
            self._asked.add((space, name))
            for statement in self.statements:
                if name.strip("[]") in statement.source:
                    self._bind(space, name, statement)
        return name in space.names

    def _bind(self, space: Namespace, name: str, statement: Statement) -> None:
        header = statement.header if statement.is_member else ""
        if self._headers.get(space) == header and name in bound_by(statement):
            if not (symbols := self.read(statement)):
                space.bind(name, None)
                return
            part = _class_of(symbols) if header else symbols.namespaces[0]
            if name == "*":
                space.fallbacks += part.fallbacks
            elif name in part.names:
                space.bind(name, part.names[name])
        if space is not self.top and name in stored_by(statement) and (symbols := self.read(statement)):
            for target, value in symbols.additions:
                if target.chain[1] == name and self._owner(target) is space:
                    space.bind(name, value)

    def _owner(self, addition: NameReference) -> Namespace | None:
        scope, name = self.whole(addition.scope), addition.chain[0]
        found = next((each.names[name] for each in (scope, self.top) if self.has(each, name)), None)
        return self.whole(found) if isinstance(found, Namespace) else None

    def fallbacks(self, space: Namespace) -> list[NameReference]:
        if space is self.top:
            self.has(space, "*")
        return space.fallbacks

    def uses(self, statement: Statement) -> list[Use]:
        return symbols.uses if (symbols := self.read(statement)) else []

    def counterpart(self, use: Use, statement: Statement) -> Use | None:
        """The same use in this version of the file. `statement` has it in another version."""
        words = re.findall(r"\w+", f"{use.place} {use.reference.chain[0].removeprefix(IMPORT)}")
        likely = (each for each in self.statements if all(word in each.source for word in words))
        uses = (
            found for each in ([statement] if statement in self.statements else likely) for found in self.uses(each)
        )
        return next(
            (each for each in uses if (each.place, each.reference.chain) == (use.place, use.reference.chain)), None
        )


def _class_of(symbols: Symbols) -> Namespace:
    return next(space for space in symbols.namespaces if space.kind == "class")


@contextmanager
def fresh_modules() -> Iterator[None]:
    """Modules fill as they are asked, so a search must not meet one that another thread or search left half filled."""
    with _LOCK:
        _module_of.cache_clear()
        yield


def source_at(state: State, path: str) -> Content | None:
    inode = state.get(path)
    return inode.content if path.endswith(".py") and isinstance(inode, File) else None


@lru_cache(maxsize=1 << 10)
def is_same_code(one: Content | None, other: Content | None) -> bool:
    """Whether they differ only in layout and comments, as after a formatter. That spares reading their symbols."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
        return bool(one and other and ast.dump(ast.parse(one.read())) == ast.dump(ast.parse(other.read())))
    return False


def module_at(state: State, path: str) -> PythonModule | None:
    source = source_at(state, path)
    return _module_of(source) if source else None


@cache
def _module_of(source: Content) -> PythonModule | None:
    statements = statements_of(source)
    return None if statements is None else PythonModule(statements)


@lru_cache(maxsize=1 << 14)
def symbols_of(statement: Statement) -> Symbols | None:
    from evoundo.resources.files.code.python.scopes import read_symbols

    source = simplified(statement)
    return read_symbols(source, statement.source) if source else None
