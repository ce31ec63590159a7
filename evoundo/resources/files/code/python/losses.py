"""Finds the definitions that an edit takes from a module. Only the statements that differ are read."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from evoundo.model.change import Change
from evoundo.model.state import State
from evoundo.resources.files.code.broken_use import text_at
from evoundo.resources.files.code.python.modules import source_at, symbols_of
from evoundo.resources.files.code.python.statements import (
    Statement,
    bound_by,
    lines_with,
    lone_function,
    statements_of,
    stored_by,
)
from evoundo.resources.files.code.python.symbols import Definition

_HEADER = r"\b(?:def|class)\ +((\w+)[^(:\n]*(?:\((?:[^()]|\([^()]*\))*)?)"
_BINDING = re.compile(
    _HEADER
    + r"""| \bimport\b\ *(\([^)]*|.*) | \b(?:as|for)\ +(\w+)
    | (?:^|[:;])([\w\ \t,.*()]+)(?::[^=\n]*)?=(?!=) | ["']([\w\ ./-]+)["']\ *(?::|\]\ *=)""",
    re.MULTILINE | re.VERBOSE,
)


def statements_at(state: State, path: str) -> set[Statement] | None:
    source = source_at(state, path)
    statements = statements_of(source) if source else ()
    return None if statements is None else set(statements)


def lost_definitions(edit: Change, path: str) -> set[Definition]:
    """Code that names none of these, nor an alias of one, is not harmed."""
    if path not in edit.before:
        return set()
    folders = [] if path in edit.after else path.removesuffix(".py").removesuffix("/__init__").split("/")
    lost = {Definition("", name, "file" if name == folders[-1] else "folder") for name in folders}
    old, new, left = statements_at(edit.before, path), statements_at(edit.after, path), text_at(edit.after, path)
    if old is None or new is None:
        text = text_at(edit.before, path)
        names = _apparent_names(text) - _apparent_names(left)
        names |= {name for _, name in set(re.findall(_HEADER, text)) - set(re.findall(_HEADER, left))}
        return lost | {Definition("", name, "unread") for name in names}
    gone = set()
    for statement in old - new:
        if (name := lone_function(statement)) and not any(lines_with(name, left)):
            lost.add(Definition("", name, "module"))
        else:
            gone.add(statement)
    come = (new - old) | (new & {Statement("", statement.header) for statement in gone}) if gone else set()
    had, has = set(_definitions(gone)), set(_definitions(come))
    names = {each.name for each in had}
    lost |= (had - has) | {each for each in has if each.kind == "unread" and each.name in names}
    # The keywords, local names and bases of something that goes add nothing to its name.
    holders = tuple(f"{each.place}." for each in lost if each.kind in ("module", "class") and each.name != "*")
    inner = (each for each in lost if each.kind in ("function", "call") or each.name == "*")
    return lost - {each for each in inner if f"{each.owner}.".startswith(holders)}


def _definitions(statements: Iterable[Statement]) -> Iterator[Definition]:
    for statement in statements:
        if symbols := symbols_of(statement):
            yield from symbols.definitions()
        else:  # any of its names may have changed in any way
            yield from (Definition("", name, "unread") for name in bound_by(statement) | stored_by(statement))


def _apparent_names(text: str) -> set[str]:
    """The words that stand where a name is bound, for a file that does not parse."""
    return {word for found in _BINDING.findall(text) for word in re.findall(r"[^\W\d]\w*", " ".join(found))}
