"""Cuts what a model is told to a budget of tokens, the same way every time and in every language."""

from __future__ import annotations

import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from evoundo.model.errors import InputError, MachineError
from evoundo.resources.files.formats.encoding import printable

_TOKENIZER = "EVOUNDO_TOKENIZER"
_LEAST = 24  # no part is cut to less content than this many Latin letters hold
_HEAD = 2 / 3  # the rest is taken from the end, where a command's output says what went wrong
_JOINER = "\u200d"
# Tokens for each character of a run, on the high side for a vocabulary made for English.
_RATES = {
    r"[A-Za-z]+": 1 / 5,
    r"[ \t]{2,}": 1 / 8,
    r"[\x00-\x1f!-@\[-`{-\x7f]+": 1.0,
    r"[\u0400-\u052f]+": 0.9,
    r"[\x80-\u07ff]+": 1.0,
    r"[\uac00-\ud7ff]+": 3.0,
    r"[\u0800-\uabff\ud800-\uffff]+": 2.0,
    r"[\U00010000-\U0010ffff]+": 3.0,
}
_RUN = re.compile("|".join(f"({run})" for run in _RATES))
# Words of other languages in Latin letters break into smaller pieces. Accents give such a text away.
_ACCENT, _ACCENTED_RATE = re.compile(r"[\xc0-\u024f\u1e00-\u1eff]"), 1 / 3
# Where a cut reads best, best first. Chinese and Japanese put no spaces between words or sentences.
_BREAKS = tuple(map(re.compile, (r"\n", r"[.!?]\s|[。！？।؟]", r"\s|[，、；：]")))


@dataclass(frozen=True, slots=True)
class Part:
    """The label, which may hold an address, always stays. So does a text that is marked `keep`: a failing value."""

    label: str
    text: str
    keep: bool = False


def estimate(text: str) -> int:
    """About how many tokens a model needs for this text, without its tokenizer."""
    rates = list(_RATES.values())
    if len(_ACCENT.findall(text)) > len(text) / 1000:
        rates[0] = _ACCENTED_RATE
    return sum(math.ceil(len(run[0]) * rates[(run.lastindex or 1) - 1]) for run in _RUN.finditer(text))


def fit(parts: Sequence[Part], tokens: int, count: Callable[[str], int] | None = None) -> str:
    """The parts in order, as "label: text", with the middle of the longest ones cut out and marked.

    Each part that is cut keeps the same amount of content, not of tokens, so a costly language does not pay for the
    others. The result passes the budget only if the labels, the kept parts and a few words of each other part do.
    """
    count = count or counter()

    def at(level: float) -> str:
        return "\n".join(_labelled(part.label, part.text if part.keep else _cut(part.text, level)) for part in parts)

    whole = "\n".join(_labelled(part.label, part.text) for part in parts)
    fits, too_much = _LEAST, 4 * max(tokens, _LEAST)
    while count(text := at(too_much)) <= tokens:
        if text == whole:
            return whole
        fits, too_much = too_much, 2 * too_much
    # A mark can cost more than the little that it replaces.
    if len(whole) <= 2 * len(text) and count(whole) <= tokens:
        return whole
    while too_much - fits > 1:
        middle = (fits + too_much) // 2
        fits, too_much = (middle, too_much) if count(at(middle)) <= tokens else (fits, middle)
    return at(fits)


def omitted(count: int, things: str) -> str:
    """The mark of a cut."""
    return f"[… {count} {things} cut …]"


def counter() -> Callable[[str], int]:
    """The tokenizer in $EVOUNDO_TOKENIZER, or else the estimate."""
    return counter_in(path) if (path := os.environ.get(_TOKENIZER)) else estimate


@cache
def counter_in(path: str) -> Callable[[str], int]:
    """Counts with the tokenizer that is saved in this file."""
    try:
        from tokenizers import Tokenizer
    except ImportError as error:
        hint = "Unset it, or run `pip install '.[tokenizers]'` in EvoUndo's source folder."
        raise MachineError(f"${_TOKENIZER} needs the extra `tokenizers`: {error}.", hint) from None
    try:
        tokenizer = Tokenizer.from_file(path)
    except Exception as error:  # the library raises nothing narrower
        hint = f"${_TOKENIZER} takes the path of a tokenizer.json."
        raise InputError(f"The tokenizer {path} cannot be used: {error}.", hint) from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return lambda text: len(tokenizer.encode(printable(text), add_special_tokens=False))


def _labelled(label: str, text: str) -> str:
    if not (label and text):
        return label or text
    return f"{label}:\n{text}" if "\n" in text else f"{label}: {text}"


def _cut(text: str, level: float) -> str:
    """A text of blank lines and one word must not come out as blank lines."""
    body = text.strip()
    start, end = _reach(body, level * _HEAD), len(body) - _reach(reversed(body), level * (1 - _HEAD))
    if start >= end:
        return text if len(text) - len(body) <= level else body
    start, end = _boundary(body, start, start * 2 // 3), _boundary(body, end, end + (len(body) - end) // 3)
    mark = omitted(end - start, "characters")
    return text if end - start <= len(mark) // 2 else f"{body[:start]}{mark}{body[end:]}"


def _reach(characters: Iterable[str], level: float) -> int:
    """How many of these characters hold this much content. An ideograph says about as much as three letters."""
    taken = 0
    for character in characters:
        if level <= 0:
            break
        level -= 3 if "\u3400" <= character <= "\u9fff" else 2 if unicodedata.east_asian_width(character) == "W" else 1
        taken += 1
    return taken


def _boundary(text: str, ideal: int, furthest: int) -> int:
    """The best place for a cut from `ideal` to `furthest`. It never parts a letter from its marks."""
    for pattern in _BREAKS:
        if places := [match.end() for match in pattern.finditer(text, min(ideal, furthest), max(ideal, furthest))]:
            return min(places, key=lambda place: abs(place - ideal))
    towards_the_cut = 1 if furthest < ideal else -1
    for _ in range(_LEAST):
        if not (0 < ideal < len(text) and _is_joined(text[ideal - 1], text[ideal])):
            break
        ideal += towards_the_cut
    return ideal


def _is_joined(left: str, right: str) -> bool:
    return _JOINER in (left, right) or unicodedata.category(right) in ("Mn", "Mc", "Me", "Sk")
