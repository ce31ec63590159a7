"""Lowers a filter of jq. Any one of its values stands for a stream of them."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping

from evoundo.stranding.code.shell.forms import IT, after, given, word
from evoundo.stranding.code.tree import Expression, Index, ListOf, Literal, Op, RecordOf

_TOKEN = re.compile(r'#.*|("(?:\\\([^)]*+\)|\\.|[^"\\])*+"|\d+(?:\.\d+)?|[.$@]?[^\W\d]\w*|//=?|[-+*/|<>=!]=|\S)')
# From the loosest to the tightest.
_LEVELS = ("|", ",", "//", "= |= += -= //=", "or", "and", "== != < <= > >=", "+ -", "* / %")
_KEEP_ITEMS = {"select", "sort", "sort_by", "unique", "unique_by", "reverse", "del", "tostring", "tonumber", "values"}
_WORDS = {"length": "count", "now": "clock", "ascii_downcase": "lower", "tojson": "dump", "fromjson": "parse"}
_WORDS |= {"first": "first", "last": "first", "max_by": "first", "keys": "items", "split": "split", "join": "concat"}


def lower_filter(text: str, variables: Mapping[str, Expression]) -> Expression | None:
    """What it makes of `IT`, or None if it has syntax that is not known here."""
    try:
        return _JqFilter(text, variables).whole()
    except (ValueError, LookupError):
        return None


class _JqFilter:
    def __init__(self, text: str, variables: Mapping[str, Expression]) -> None:
        self.tokens = ["", *reversed([token for token in _TOKEN.findall(text) if token])]
        self.variables = variables

    def takes(self, *tokens: str) -> str:
        return self.tokens.pop() if self.tokens[-1] in tokens else ""

    def whole(self, end: str = "") -> Expression:
        found = self.level(0)
        if self.tokens.pop() != end:
            raise ValueError(end)
        return found

    def level(self, level: int) -> Expression:
        if level == len(_LEVELS):
            return self.path()
        found = self.level(level + 1)
        while sign := self.takes(*_LEVELS[level].split()):
            found = _combined(sign, found, self.level(level + 1))
        return found

    def path(self) -> Expression:
        found = self.term(self.tokens.pop())
        while self.tokens[-1][:1] in (".", "[", "?"):
            token = self.tokens.pop()
            if token == "[" and self.takes("]"):
                found = word("first", found)
            elif token == "[" and ":" in self.tokens[-4:]:  # a slice is a limit
                while self.tokens.pop() != "]":
                    pass
            elif token == "[":
                found = Index(found, self.whole("]"))
            elif token[1:] or self.tokens[-1][:1] == '"':
                found = Index(found, Literal(token[1:]) if token[1:] else self.term(self.tokens.pop()))
        return found

    def term(self, token: str) -> Expression:
        match token[0]:
            case ".":
                self.tokens.append(token)
                return IT
            case "$":
                return self.variables[token[1:]]
            case '"':
                pieces = enumerate(re.split(r"\\\(([^)]*+)\)", token[1:-1]))
                parts = (
                    _JqFilter(e, self.variables).whole() if at % 2 else Literal(json.loads(f'"{e}"'))
                    for at, e in pieces
                )
                return Op("text", tuple(parts))
            case "(":
                return self.whole(")")
            case "[":
                items = () if self.takes("]") else (self.whole("]"),)
                return ListOf(items[0].parts if items and isinstance(items[0], Op) and items[0].name == "," else items)
            case "{":
                return self.record()
            case "-":
                return Op("-", (self.path(),))
        if token[0].isdecimal() or token in ("true", "false", "null", "empty"):
            return Literal(json.loads(token.replace("empty", "null")))
        if token == "if":
            test, then = self.whole("then"), self.level(0)
            if self.takes("elif"):
                return Op("if", (test, then, self.term("if")))
            return Op("if", (test, then, self.whole("end") if self.takes("else", "end") == "else" else IT))
        if not token.lstrip("@").isidentifier():
            raise ValueError(token)
        arguments = (self.whole(")"),) if self.takes("(") else ()
        if token == "map":
            return ListOf((given(word("first", IT), *arguments[:1] or [IT]),))
        if token in _KEEP_ITEMS:
            return after(arguments if token == "select" else (), IT)
        return word(_WORDS[token], IT, *arguments) if token in _WORDS else Op(f".search {token}", (IT, *arguments))

    def record(self) -> RecordOf:
        pairs = []
        while not self.takes("}"):
            token = self.tokens.pop()
            is_named = token[0] not in '("' and not (token[0] == "$" and self.tokens[-1] == ":")
            key = Literal(token.lstrip("$")) if is_named else self.term(token)
            value = self.level(2) if self.takes(":") else self.term(token) if token[0] == "$" else Index(IT, key)
            pairs.append((key, value))
            self.takes(",")
        return RecordOf(tuple(pairs))


def _combined(sign: str, left: Expression, right: Expression) -> Expression:
    if sign == "|":
        return given(left, right)
    if sign == "," and isinstance(left, Op) and left.name == ",":
        return Op(",", (*left.parts, right))
    if sign in ("+", "*") and isinstance(right, RecordOf):
        return RecordOf(((None, left), (None, right)))
    if sign not in _LEVELS[3].split():
        return Op("??" if sign == "//" else sign, (left, right))
    value = right if sign == "=" else given(left, right) if sign == "|=" else _combined(sign[:-1], left, right)
    return after([word("put", left.of, left.key, value)], IT) if isinstance(left, Index) else value
