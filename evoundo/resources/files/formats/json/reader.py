"""JSON, JSONC and JSON5, whatever the file is called."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate

from evoundo.model.suffixes import named
from evoundo.resources.files.formats.node import (
    MAX_DEPTH,
    Frame,
    Malformed,
    Node,
    TooDeep,
    indent_at,
    quote,
    segment,
    string,
    take,
)
from evoundo.resources.files.formats.reader import FormatReader
from evoundo.resources.files.formats.trivia import Trivia, entry

TRIVIA = Trivia(r"//[^\r\n]*+|/\*(?s:.*?)\*/")
_STRING = re.compile(r""""(?:[^"\\\n]++|\\\r?[\s\S])*"|'(?:[^'\\\n]++|\\\r?[\s\S])*'""")
_NAME = re.compile(r"(?:[\w$\\]|[^\x00-\x7f\s\ufeff])++")
_ATOM = re.compile(r"[-+]?(?:0[xX]\w++|[\d.]++(?:[eE][-+]?\d++)?|[A-Za-z]++)")
_PLAIN = re.compile(r"true|false|null|0|-?[1-9][0-9]*")
_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*"|([][{}])')
_COMMENT = re.compile(rf"({_STRING.pattern})|//[^\r\n]*+|/\*(?s:.*?)(?:\*/|\Z)")
_DECODE = json.JSONDecoder().raw_decode
meaning_of = json.JSONEncoder(ensure_ascii=False, sort_keys=True).encode


def read(text: str) -> Node:
    start = TRIVIA.skip(text, 0)
    value = _plain(text, start) if _is_plain(text) else _value(text, start, 0)
    if (rest := TRIVIA.skip(text, value.end)) < len(text):
        raise Malformed.at(text, rest, "more follows the value")
    return TRIVIA.container(text, "map", [entry(text, start, value, "", "")], start=0, inside=0, end=len(text))


def _strict_error(text: str) -> str | None:
    """Why a reader of plain JSON would refuse the text."""
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return f"line {error.lineno}: this is no longer plain JSON ({error.msg})"
    except (ValueError, RecursionError) as error:
        return str(error)
    return None


def _dialect_error(path: str, was: str, text: str) -> str | None:
    """A `.json` file may hold comments or JSON5, but not if it was plain JSON: its program may know nothing else."""
    return _strict_error(text) if named(path).lower().endswith(".json") and not _strict_error(was) else None


def _whole_records(lines: list[str], start: int, end: int) -> tuple[int, int]:
    """The part of a stretch of JSON that is items of one list, each with its comma. It may be empty."""
    items = [i for i in range(start, end) if lines[i].lstrip().startswith("{") and lines[i - 1].endswith(",")]
    margin = min((lines[i].index("{") for i in items), default=0)
    outermost = [i for i in items if lines[i].index("{") == margin] or [start]
    first, last = outermost[0], outermost[-1]
    return (start, start) if _strict_error("[" + "\n".join(lines[first:last]) + "0]") else (first, last)


def _in_one_dialect(texts: Sequence[str]) -> list[str]:
    """If later work turned JSON5 into plain JSON, what returns must be plain too."""
    base, target, current = texts
    if _strict_error(target) and not _strict_error(current) and _strict_error(_COMMENT.sub(r"\1", base)):
        import pyjson5

        with suppress(pyjson5.Json5Exception, ValueError):
            values = [pyjson5.decode(text, MAX_DEPTH) for text in (base, target)]
            base, target = (json.dumps(value, ensure_ascii=False, indent=2) + "\n" for value in values)
    return [base, target, current]


def spell(node: Node) -> str:
    """A value on one line. YAML reads it too."""
    if not node.frame:
        return node.value
    parts = ", ".join(spell_entry(child, node.frame) for child in node.children if not child.verbatim)
    return node.frame.mark + (f"{{{parts}}}" if node.frame.kind == "map" else f"[{parts}]")


def spell_entry(node: Node, frame: Frame) -> str:
    return spell(node) if node.key is None else f"{quote(node.key)}: {spell(node)}"


def _is_plain(text: str) -> bool:
    """Whether the standard library's reader, which is far faster, sees all that there is to see."""

    def unique(pairs: list[tuple[str, object]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise ValueError

    try:
        json.loads(text, object_pairs_hook=unique)
    except (ValueError, RecursionError):
        return False
    return not too_deep(text)


def too_deep(plain: str) -> bool:
    if plain.count("[") + plain.count("{") <= MAX_DEPTH:
        return False
    steps = (1 if bracket in "[{" else -1 for bracket in _BRACKET.findall(plain) if bracket)
    return max(accumulate(steps), default=0) > MAX_DEPTH


def _plain(text: str, at: int) -> Node:
    """A value of plain JSON, which is taken apart only when an edit has to go inside it."""
    value, end = _DECODE(text, at)
    if isinstance(value, str):
        return string(value, text[at:end], at)
    node = Node("", text[at:end], meaning_of(value), start=at)
    return node.deferred(partial(container, text, at, None)) if isinstance(value, dict | list) else node


def _value(text: str, at: int, depth: int | None) -> Node:
    """`depth` is None in text that is known to be plain JSON."""
    if depth is None:
        return _plain(text, at)
    if text.startswith(("{", "["), at):
        return container(text, at, depth + 1)
    if written := take(_STRING, text, at):
        return string(_unquoted(text, at, written), written, at)
    written = take(_ATOM, text, at)
    return Node("", written, written if _PLAIN.fullmatch(written) else meaning_of(_scalar(text, at, written)), start=at)


def container(text: str, start: int, depth: int | None) -> Node:
    if depth and depth > MAX_DEPTH:
        raise TooDeep
    closer = "}" if text[start] == "{" else "]"
    entries: list[Node] = []
    at = TRIVIA.skip(text, start + 1)
    while not text.startswith(closer, at):
        key, value_at = _key(text, at) if closer == "}" else (None, at)
        label = f"/{len(entries)}" if key is None else segment(key)
        entries.append(entry(text, at, _value(text, value_at, depth), key, label, indent_at(text, at)))
        if "/" in (head := entries[-1].head):
            entries[-1].aside = "\n".join(found[0] for found in _COMMENT.finditer(head) if not found[1])
        at = TRIVIA.skip(text, entries[-1].end)
        if text.startswith(",", at):
            at = TRIVIA.skip(text, at + 1)
        elif not text.startswith(closer, at):
            raise Malformed.at(text, at, f"expected , or {closer}")
    inside = TRIVIA.line_end(text, start + 1)
    return TRIVIA.container(
        text, "map" if closer == "}" else "list", entries, start=start, inside=inside, end=at + 1, flow=True
    )


def _key(text: str, at: int) -> tuple[str, int]:
    """The key at an offset, and where its value starts."""
    written = take(_STRING, text, at) or take(_NAME, text, at)
    colon = TRIVIA.skip(text, at + len(written))
    if not written or not text.startswith(":", colon):
        raise Malformed.at(text, colon, "expected a key and a colon")
    return (_unquoted if written[0] in "\"'" else _identifier)(text, at, written), TRIVIA.skip(text, colon + 1)


def _identifier(text: str, at: int, written: str) -> str:
    """A key without quotes. It may hold escapes, and letters and marks of any script."""
    if written.isascii() and written.replace("$", "_").isidentifier():
        return written
    import pyjson5

    try:
        return str(next(iter(pyjson5.decode(f"{{{written}: 0}}"))))
    except (pyjson5.Json5Exception, ValueError):
        raise Malformed.at(text, at, "this key needs quotes") from None


def _unquoted(text: str, at: int, written: str) -> str:
    return str(_scalar(text, at, written)) if "\\" in written else written[1:-1]


def _scalar(text: str, at: int, written: str) -> object:
    try:
        return json.loads(written)
    except ValueError:
        import pyjson5

    try:
        return pyjson5.decode(written)
    except (pyjson5.Json5Exception, ValueError):
        raise Malformed.at(text, at, "expected a value") from None


READER = FormatReader(
    read, spell, spell_entry, dialect_error=_dialect_error, in_one_dialect=_in_one_dialect, whole_records=_whole_records
)
