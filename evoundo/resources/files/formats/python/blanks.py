"""Hides syntax that is newer than the interpreter from the outline. It shares nothing with `parsing.py`, on purpose.

It does without libcst, since drift also edits files that a proposal has nothing to do with.
A piece that these patterns miss leaves the file without an outline, and so with drift by line only.
"""

from __future__ import annotations

import ast
import re
from functools import lru_cache

_FIELD, _BRACKETS = r"\{[^{}]*+\}", r"\[[^][]*+\]"
for _ in range(5):
    _FIELD, _BRACKETS = rf"\{{(?>(?:[^{{}}]|{_FIELD})*)\}}", rf"\[(?>(?:\ \#[^\n]*|[^][]|{_BRACKETS})*)\]"
_QUOTE = "|".join(('"""', "'''", '"', "'"))
_PIECE = re.compile(
    rf"""\#[^\r\n]*
    | (?P<string>\b(?i:r?[ft]|[ft]r)(?P<f>{_QUOTE})(?>(?:\\[^{{]|\{{\{{|{_FIELD}|(?!(?P=f)).)*)(?P=f))
    | (?P<q>{_QUOTE})(?>(?:\\.|(?!(?P=q)).)*)(?P=q)
    | \b(?:def|class)\ +\w+\ *(?P<parameters>{_BRACKETS})
    | \b(?P<alias>type\ +\w+\ *(?:{_BRACKETS})?)\ *=(?!=)
    | \bexcept\*?\ +(?P<classes>[\w., ]+):""",
    re.VERBOSE | re.DOTALL,
)
# What stands in for each kind of piece, before and after the spaces.
_STAND_INS = {"string": ('f"', '"'), "parameters": ("", ""), "alias": ("_.", "_"), "classes": ("_", "")}
_FIELDS = re.compile(rf"\\N\{{|\{{\{{|({_FIELD})")


def blank_newer_syntax(text: str) -> str:
    """Text of the same length, in which everything else keeps its offset. A broken piece stays, and fails to parse."""
    return _PIECE.sub(_blanked, text)


def _blanked(found: re.Match[str]) -> str:
    for kind, (head, tail) in _STAND_INS.items():
        if found[kind] and _is_sound(kind, found[kind]):
            start, end = (offset - found.start() for offset in found.span(kind))
            return found[0][:start] + head.ljust(end - start - len(tail)) + tail + found[0][end:]
    return found[0]


@lru_cache(maxsize=4096)
def _is_sound(kind: str, piece: str) -> bool:
    """Each piece is tried as the older syntax that it resembles."""
    if kind == "classes":
        return _parses(f"({piece})")
    if kind == "string":
        return all(
            any(_parses(f"({field[1 : end.start()]})") for end in re.finditer("[!:=}]", field))
            for field in filter(None, _FIELDS.findall(piece))
        )
    parameters = piece.partition("[")[2].rpartition("]")[0]
    return _parses("def f({}): pass".format(re.sub(r"(^|[,=])(\s*)\*+", r"\1\2", parameters)))


def _parses(code: str) -> bool:
    try:
        return bool(ast.parse(blank_newer_syntax(code)))
    except SyntaxError:
        return False
