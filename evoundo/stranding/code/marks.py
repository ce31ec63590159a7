"""The things in a term that shape data: constants, the words and signs in them, codecs and arithmetic."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from evoundo.stranding.code.values import NONE, NOTHING, Term, inside, known, string

_CODEC = re.compile(
    r"(?i)hashlib|hmac|zlib|base64|binascii|crypt|hex$|pack$|compress|quote|uuid[35]|btoa|atob"
    r"|URIComponent|openssl|\dsum$|xxd|cipher|fernet|codecs|translate|^(?:tr|gpg|age)\(|^iconv"
)
FILE_NAME = "/"  # the file's name, as a field
_CASES = ("lower", "upper", "casefold")
_PACKING = ("gzip", "bz2", "lzma")
_ARITHMETIC = ("*", "%", "^", "//", "-", "ord", "len", "slice", ".split")
_SEARCH = re.compile(r"in$|re\.|\.(r?split|r?partition|(starts|ends)[wW]ith|r?find|index|includes|match|search|test)")
_FINDS = re.compile(rf"(?:==|sql|item|path|matches)$|{_SEARCH.pattern}")
_DECODES = re.compile(r"(?:[-+*/%^]|//|\$\(\(.*|slice|parse|option|recode|named|int|.*parseInt)$|.*(?:strptime|unpack)")
_NEITHER = re.compile(r"[<>]=?$|\.(l?r?strip|remove|replace|pad)|re\.sub|format$")
_SUMS = {"+": "+", "-": "+", "*": "*", "/": "*", "//": "*"}  # each with the one that it can undo
_TIME_ZONE = re.compile(r"(?i).*(?:zoneinfo|timezone|gettz)$")
_SHAPING_OPTION = re.compile(r"(?i)model|dim|feature|seed|normal")


@dataclass(frozen=True)
class Mark:
    """One thing that shapes data, in one field of a record, or with "" in any."""

    kind: Literal["key", "strong", "weak", "origin", "equals", "contains"]
    value: object
    field: str = ""
    is_sought: bool = False  # it is one of several, or is looked for in a text: a reader that lacks it loses nothing


def marks_of_use(use: Term, operands: Sequence[Term], field: str) -> Iterator[Mark]:
    """`operands` are its parts other than the data."""
    if not (use.is_raw or use.name == "path") or _NEITHER.match(use.name):
        return  # a threshold, or work on the output
    if use.name in _SUMS and any(map(_is_number, operands)):
        yield from marks_in(use, field)  # not the bare number, which the writer may only have stored
        return
    if use.name[1:] not in _CASES:
        yield from (mark for mark in marks_in(use, field) if mark.kind == "strong")
    if not (_FINDS.match(use.name) or _DECODES.match(use.name) or _CODEC.search(use.name)):
        # What else a call does with a constant is not known. It may compare the data with a query's vector, though.
        operands = [one for one in operands if one.is_given or any(_CODEC.search(part.name) for part in inside([one]))]
    terms = shaping(operands, is_coded=bool(_CODEC.search(use.name)) or use.name == "named")
    coded = set(inside(term for term in terms if _CODEC.search(term.name)))
    choices = {part for term in terms if term.name in ("either", "list") for part in term.parts if part.name == "known"}
    is_search = bool(_SEARCH.match(use.name)) or (use.name in ("==", "sql") and all(map(string, operands)))
    for word in filter(None, map(string, (*operands, *choices))) if is_search else ():
        yield Mark("equals" if use.name in ("==", "sql") else "contains", word.strip("\n"), field)
    for term in terms:
        is_sought = term not in coded and (is_search or term in choices or term.name == "table")
        for mark in (*marks_in(term, field), *(words_in(term, field) if _is_near(term, operands) else ())):
            yield Mark(mark.kind, mark.value, field, is_sought)


def shaping(terms: Sequence[Term], *, is_coded: bool = False) -> list[Term]:
    """The terms and those of their parts that may shape the result. Every option of a codec does."""
    found = list(inside(terms, but=_is_incidental))
    given = [*terms] * is_coded + [part for term in found if _CODEC.search(term.name) for part in term.parts]
    return found + list(inside((one.parts[0] for one in given if one.name == "named"), but=_is_incidental))


def _is_incidental(term: Term) -> bool:
    """Whether it takes part in computing a value, with no sign that it shapes it."""
    if term.name == "known":  # the address of a service, or a whole file of settings
        word, is_file = string(term) or "", any("#" not in origin for origin in term.origins)
        return word.startswith(("http://", "https://")) or (is_file and "\n" in word.strip())
    if term.name in ("named", "pair") and not term.is_given:  # an option, such as a timeout
        label = term.value or term.parts[0].value
        return not _SHAPING_OPTION.search(str(label))
    if term.name == "slice" and term.parts[1:2] in ((NONE,), (known(0),)) and term.parts[3:] != (known(-1),):
        return is_input(term.parts[0])  # a limit on its length
    is_all_settings = term.name == "record" and not term.is_given and len(term.parts) > 2
    return is_all_settings or is_input(term) or bool(_TIME_ZONE.match(term.name))


def is_input(term: Term) -> bool:
    """How the program takes its arguments has no part in how it stores them."""
    while term.name in ("each", "parse") or (term.name == "item" and term.parts[1].name == "known"):
        term = term.parts[0]
    term = term.parts[0] if term.name == "slice" and term.parts[0].name == "library" else term
    return term.name in ("input", "library")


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
    elif _is_number(term):
        yield from _marks_of_number(term, "", field)
    elif term.name in ("dump", "parse", "width"):
        yield Mark("strong", ("width", value) if term.name == "width" else (value,), field)
    elif term.name == "text" and sum(part.name != "known" for part in term.parts) > 1:  # as a key of several parts
        yield Mark("strong", tuple(map(string, term.parts)), field)
    elif term.name in _PACKING or term.name[1:] in _CASES or _CODEC.search(term.name):
        stem = re.sub(r"(?i)from|to|de|en|un", "", term.name.rpartition(".")[2])
        yield Mark("strong", ("".join(sorted(stem.replace("casefold", "lower"))),), field)
    elif term.name == "reverse" or (term.name == "slice" and term.parts[3:] == (known(-1),)):
        yield Mark("strong", ("reverse",), field)
    elif term.name == "table":
        yield from (Mark("strong", pair, field) for pair in term.value)
    elif term.name in (".index", ".indexOf") and term.parts[0].name == "list":  # a position stands for a constant
        yield from (Mark("strong", (at, one.value), field) for at, one in enumerate(term.parts[0].parts))
    elif term.name in _ARITHMETIC:
        yield Mark("weak", (term.name,), field)
    for number in filter(_is_number, term.parts) if term.name in _SUMS else ():
        yield from _marks_of_number(number, _SUMS[term.name], field)


def _is_number(term: Term) -> bool:
    return term.name == "known" and isinstance(term.value, int | float) and term.value != 0.5


def _marks_of_number(term: Term, sign: str, field: str) -> Iterator[Mark]:
    yield Mark("strong" if term.origins or abs(term.value) > 3 else "weak", (sign, abs(term.value)), field)
    yield from (Mark("origin", (sign, origin), field) for origin in term.origins)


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
