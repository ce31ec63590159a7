"""The things in a term that shape data: constants, the words and signs in them, codecs and arithmetic."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from evoundo.stranding.code.values import NOTHING, Term, inside, known, string

_CODEC = re.compile(
    r"(?i)hashlib|hmac|zlib|base64|binascii|crypt|isoformat|hex$|pack$|compress|quote|uuid[35]|btoa|atob"
    r"|URIComponent|openssl|\dsum$|xxd"
)
FILE_NAME = "/"  # the file's name, as a field
_CASES = ("lower", "upper", "casefold")
_PACKING = ("gzip", "bz2", "lzma")
_ARITHMETIC = ("*", "%", "^", "//", "-", "ord", "len", "slice", ".split")
_SEARCH = re.compile(r"in$|re\.|\.(r?split|r?partition|(starts|ends)[wW]ith|r?find|index|includes|match|search|test)")
_TIDYING = re.compile(r"\.(l?r?strip|remove|replace|pad)|re\.sub|format$")


@dataclass(frozen=True)
class Mark:
    """One thing that shapes data, in one field of a record, or with "" in any."""

    kind: Literal["key", "strong", "weak", "origin", "equals", "contains"]
    value: object
    field: str = ""
    is_sought: bool = False  # it is one of several, or is looked for in a text: a reader that lacks it loses nothing


def marks_of_use(use: Term, operands: Sequence[Term], field: str) -> Iterator[Mark]:
    """`operands` are its parts other than the data."""
    if not _decides(use, operands):
        return
    if use.name[1:] not in _CASES:
        yield from (mark for mark in marks_in(use, field) if mark.kind == "strong")
    terms = list(inside(operands, but=is_input))
    coded = set(inside(term for term in terms if _CODEC.search(term.name)))
    choices = {part for term in terms if term.name in ("either", "list") for part in term.parts if part.name == "known"}
    is_search = bool(_SEARCH.match(use.name)) or (use.name in ("==", "sql") and all(map(string, operands)))
    for word in filter(None, map(string, (*operands, *choices))) if is_search else ():
        yield Mark("equals" if use.name in ("==", "sql") else "contains", word.strip("\n"), field)
    for term in terms:
        is_sought = term not in coded and (is_search or term in choices or term.name == "table")
        for mark in (*marks_in(term, field), *(words_in(term, field) if _is_near(term, operands) else ())):
            yield Mark(mark.kind, mark.value, field, is_sought)


def _decides(use: Term, others: Sequence[Term]) -> bool:
    """Whether it finds or decodes data. A threshold does not, nor does work on the output."""
    is_threshold = use.name in ("<", "<=", ">", ">=") and all(part.name == "known" for part in others)
    return (use.is_raw or use.name == "path") and not is_threshold and not _TIDYING.match(use.name)


def is_input(term: Term) -> bool:
    """How the program takes its arguments has no part in how it stores them."""
    while term.name in ("each", "parse") or (term.name == "item" and term.parts[1].name == "known"):
        term = term.parts[0]
    term = term.parts[0] if term.name == "slice" and term.parts[0].name == "library" else term
    return term.name in ("input", "library") or bool(re.search(r"argv|stdin|parse_?[aA]rgs", term.name))


def _is_near(term: Term, operands: Sequence[Term]) -> bool:
    """Whether a string is an operand, or spells one. The words of a long list, such as stop words, are not."""
    level = list(operands)
    for _ in range(4):
        if term in level:
            return True
        level = [part for one in level if one.name == "text" or len(one.parts) < 5 for part in one.parts]
    return False


def marks_in(term: Term, field: str) -> Iterator[Mark]:
    value = term.value
    if term.name == "known" and isinstance(value, str):
        yield from [Mark("strong", value.strip("\n"), field)] * bool(value.strip("\n "))
        yield from [Mark("strong", "\n\n", field)] * ("\n\n" in value)
    elif term.name == "known" and isinstance(value, int | float) and value != 0.5:
        yield Mark("strong" if term.origins or abs(value) > 3 else "weak", abs(value), field)
        yield from (Mark("origin", origin, field) for origin in term.origins)
    elif term.name in ("dump", "parse", "contents", "width"):
        yield Mark("strong", ("width", value) if term.name == "width" else (value,), field)
    elif term.name in _PACKING or term.name[1:] in _CASES or _CODEC.search(term.name):
        stem = re.sub(r"(?i)from|to|de|en|un", "", term.name.rpartition(".")[2])
        yield Mark("strong", ("".join(sorted(stem.replace("casefold", "lower"))),), field)
    elif term.name == "reverse" or (term.name == "slice" and term.parts[3:] == (known(-1),)):
        yield Mark("strong", ("reverse",), field)
    elif term.name == "table":
        yield from (Mark("strong", pair, field) for pair in term.value)
    elif term.name in _ARITHMETIC:
        yield Mark("weak", (term.name,), field)


def words_in(term: Term, field: str) -> Iterator[Mark]:
    """The words and signs in a string, which may be a regular expression."""
    letters = re.sub(r"\\[A-Za-su-z]|\(\?P?(?:<\w+>|\w*:?)", " ", (string(term) or "")[:2000]).replace("\\t", "\t")
    for found in re.finditer(r"[^\W_]+|([^ \n\\])\1*", letters):
        if (
            found[0][0] not in "^$.*+?()[]{}"
            or "\\" + found[0][0] in letters
            or not re.search(r"[\\^]|\.[*+]", term.value)
        ):
            yield Mark("strong", found[0], field)


def field_of(term: Term) -> str:
    """The innermost key by which this was taken from a record."""
    while term.parts:
        if term.name in ("path", "listed"):
            return FILE_NAME
        if term.name == "item" and (key := string(term.parts[1])) is not None:
            return key
        term = next((part for part in term.parts if part.sources), NOTHING)
    return ""
