"""Puts the symbols of a module together from those of its statements."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from evoundo.model.content import Content
from evoundo.model.state import File, State
from evoundo.resources.files.code.python.statements import Statement, safe_for_libcst, statements_of
from evoundo.resources.files.code.python.symbols import Namespace, Symbols, Use

_DEFINED = re.compile(r"^(?:[ \t]*(?:async def|def|class) +|(?=\w+ *(?::.*)?=))(\w+)", re.MULTILINE)


class PythonModule:
    """`unread` is the text of the statements that libcst could not be given."""

    def __init__(self, statements: Iterable[Statement]) -> None:
        self.top = Namespace("module", "")
        self.uses: list[Use] = []
        self.unread = ""
        self._whole: dict[Namespace, Namespace] = {}
        opened = self.top
        for statement in statements:
            if not (symbols := symbols_of(statement)):
                self.unread += statement.text or statement.header
                holder = opened if statement.header and statement.text else self.top
                for name in apparent_names(statement.text or statement.header):
                    holder.bind(name, None)
                continue
            top, *others = symbols.namespaces
            # Copies, because the symbols of a statement serve every version of the file.
            self._whole |= {each: replace(each, names=dict(each.names)) for each in others if each.kind != "function"}
            own = next((each for each in others if each.kind == "class"), top)
            if statement.header and statement.text:
                self._whole[top] = self.top
                self._add(own, opened)
            else:
                self._add(top, self.top)
                self.top.fallbacks += top.fallbacks
                opened = self.whole(own)
            for target, value in symbols.additions:
                owner, name = target.chain
                found = self.whole(target.scope).names.get(owner) or self.top.names.get(owner)
                if isinstance(found, Namespace) and found.kind != "function":
                    self.whole(found).bind(name, value)
            self.uses += symbols.uses

    def _add(self, part: Namespace, whole: Namespace) -> None:
        self._whole[part] = whole
        for name, value in part.names.items():
            whole.bind(name, value)

    def whole(self, space: Namespace) -> Namespace:
        """The namespace of one statement, with what the others add to it."""
        return self._whole.get(space, space)


def source_at(state: State, path: str) -> Content | None:
    inode = state.get(path)
    return inode.content if path.endswith(".py") and isinstance(inode, File) else None


def module_at(state: State, path: str) -> PythonModule | None:
    source = source_at(state, path)
    return _module_of(source) if source else None


@lru_cache(maxsize=256)
def _module_of(source: Content) -> PythonModule | None:
    statements = statements_of(source)
    return None if statements is None else PythonModule(statements)


@lru_cache(maxsize=1 << 14)
def symbols_of(statement: Statement) -> Symbols | None:
    from evoundo.resources.files.code.python.scopes import read_symbols

    return read_symbols(statement.source) if safe_for_libcst(statement.source) else None


def apparent_names(text: str) -> set[str]:
    """The functions, classes and constants that code seems to define, for code that cannot be read."""
    return set(_DEFINED.findall(text))
