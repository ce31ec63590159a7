"""TOML. `tomli` judges the syntax; this finds where each key and table stands."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import tomli

from evoundo.resources.files.formats.node import (
    MAX_DEPTH,
    Frame,
    Malformed,
    Node,
    TooDeep,
    names_in,
    segment,
    string,
    take,
)
from evoundo.resources.files.formats.reader import FormatReader
from evoundo.resources.files.formats.toml.spelling import dotted, spelled_alike
from evoundo.resources.files.formats.trivia import HASH, entry

_BASIC, _LITERAL = r'"(?:[^"\\\n]++|\\.)*"', r"'[^'\n]*+'"
_PART = re.compile(rf"[\w-]++|{_BASIC}|{_LITERAL}")
_KEY = re.compile(rf"(?:[ \t.]*+(?:{_PART.pattern}))+[ \t]*+")
_EQUALS = re.compile(r"=[ \t]*+")
_SCALAR = re.compile(
    rf'"""(?:[^"\\]++|\\[\s\S]|"(?!""))*"{{3,5}}|\'\'\'[\s\S]*?\'{{3,5}}'
    rf"|{_BASIC}|{_LITERAL}|[\w:.+-]++(?: \d[\w:.+-]*+)?"
)
_LONG_KEY = re.compile(rf"(?m)^[ \t\[]*+(?:(?:{_PART.pattern})[ \t]*+\.[ \t]*+){{{MAX_DEPTH}}}")


def read(text: str) -> Node:
    if _LONG_KEY.search(text):  # tomli needs quadratic memory for these
        raise TooDeep
    try:
        tomli.loads(text)
    except ValueError as error:
        raise Malformed(str(error)) from None
    except RecursionError:
        raise TooDeep from None
    return HASH.container(text, "map", _entries(text, 0, "", 0), start=0, inside=0, end=len(text))


def spell(node: Node) -> str:
    if not node.frame:
        return node.value
    parts = ", ".join(spell_entry(child, node.frame) for child in node.children if not child.verbatim)
    return f"{{ {parts} }}" if node.frame.kind == "map" else f"[{parts}]"


def spell_entry(node: Node, frame: Frame) -> str:
    if node.key is None:
        return spell(node)
    return f"{dotted(names_in(node.label or ''))} = {spell(node)}"


def _in_one_spelling(texts: Sequence[str]) -> Sequence[str]:
    try:
        return spelled_alike([READER.read(text) for text in texts])
    except Malformed:
        return texts


def _entries(text: str, at: int, array: str | None, depth: int) -> list[Node]:
    """The keys from `at` on, then the tables below `array`: all of them at the top, and none in a plain table."""
    entries: list[Node] = []
    counts: Counter[str] = Counter()
    while (at := HASH.skip(text, at)) < len(text):
        if text[at] != "[":
            entries.append(_pair(text, at, depth))
        else:
            brackets = 2 if text.startswith("[[", at) else 1
            path, key_end = _path(text, at + brackets)
            if array is None or not path.startswith(array + "/"):
                break
            table = _table(text, key_end + brackets, path if brackets == 2 else None, depth + 1)
            path = _in_last_items(path.removeprefix(array), counts)
            if brackets == 2:
                table.group = path
                entries.append(entry(text, at, table, None, f"{path}/{counts[path]}"))
                counts[path] += 1
            else:
                entries.append(entry(text, at, table, path[1:], path))
        at = entries[-1].end
    return entries


def _in_last_items(path: str, counts: Counter[str]) -> str:
    """`[a.b]` belongs to the last `[[a]]` above it, even if other tables stand between the two."""
    found = ""
    for name in path.split("/")[1:]:
        found += f"/{counts[found] - 1}/{name}" if found in counts else f"/{name}"
    return found


def _table(text: str, start: int, array: str | None, depth: int) -> Node:
    inside = HASH.line_end(text, start)
    entries = _entries(text, inside, array, depth)
    end = HASH.line_end(text, entries[-1].end) if entries else inside
    table = HASH.container(text, "map", entries, start=start, inside=inside, end=end)
    table.rank = 1
    return table


def _pair(text: str, at: int, depth: int) -> Node:
    path, equals = _path(text, at)
    return entry(text, at, _value(text, equals + len(take(_EQUALS, text, equals)), depth), path[1:], path)


def _path(text: str, at: int) -> tuple[str, int]:
    """A dotted key as a JSON Pointer, and the offset past it."""
    written = take(_KEY, text, at)
    names = [str(_load(part)) if part[0] in "\"'" else part for part in _PART.findall(written)]
    return "".join(map(segment, names)), at + len(written)


def _value(text: str, start: int, depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise TooDeep
    if text[start] not in "[{":
        written = take(_SCALAR, text, start)
        value = _load(written)
        if isinstance(value, str):
            return string(value, written, start)
        return Node("", written, written if isinstance(value, bool) else str(value), start=start)
    is_map = text[start] == "{"
    entries: list[Node] = []
    at = HASH.skip(text, start + 1)
    while text[at] not in "]}":
        if is_map:
            entries.append(_pair(text, at, depth + 1))
        else:
            entries.append(entry(text, at, _value(text, at, depth + 1), None, f"/{len(entries)}"))
        at = HASH.skip(text, entries[-1].end)
        at = HASH.skip(text, at + (text[at] == ","))
    inside = HASH.line_end(text, start + 1)
    return HASH.container(text, "map" if is_map else "list", entries, start=start, inside=inside, end=at + 1, flow=True)


def _load(written: str) -> Any:
    return tomli.loads(f"v = {written}")["v"]


READER = FormatReader(read, spell, spell_entry, in_one_dialect=_in_one_spelling)
