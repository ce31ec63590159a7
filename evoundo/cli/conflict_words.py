"""The three values of a place as word differences, cut to the parts that differ."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence, Set

from evoundo.cli.terminal import Part

# A word, with the space before it. Where there are no spaces, as in Chinese or in packed JSON, it is less.
_WORD = re.compile(r"\s*(?:[^\s\u2e80-\u9fff]{1,30}(?!\S)|[^\W\u2e80-\u9fff]{1,80}|\S)|\s+")
_AROUND = 6  # the words shown on each side of a difference
_SHORT = 24  # a value of no more words is shown whole
_LONGEST = 240  # characters of one difference
_MARKS = {"red": ("[-", "-]"), "green": ("{+", "+}")}

_Span = tuple[int, int, int, int]  # words `start:end` of the middle value became words `first:last` of another


def word_differences(before: str | None, after: str | None, now: str | None) -> dict[str, list[Part]]:
    """`before` marks what the change took out, `after` what it put in, and `now` what has happened to that since."""
    old, middle, new = (_WORD.findall((text or "").replace("\r\n", "\n").rstrip("\n")) for text in (before, after, now))
    middle = old if after is None else middle
    undone, later = _differences(middle, old), _differences(middle, new)
    shown = set(range(len(middle)) if len(middle) <= _SHORT or not (undone or later) else ())
    for start, end, _, _ in (*undone, *later):
        shown.update(range(start - _AROUND, start + _AROUND), range(end - _AROUND, end + _AROUND))
    rows = {
        "before": (before, _row(middle, old, undone, shown, "", "red")),
        "after": (after, _row(middle, old, undone, shown, "green", "")),
        "now": (now, _row(middle, new, later, shown, "red", "green")),
    }
    return {
        name: ["(nothing)"] if value is None else list(parts) if value.strip() else ["(blank)"]
        for name, (value, parts) in rows.items()
    }


def _differences(one: Sequence[str], other: Sequence[str]) -> list[_Span]:
    """One equal word between two differences is mostly chance, so those are joined."""
    from rapidfuzz.distance import Levenshtein

    if not (one and other):
        return []
    spans: list[_Span] = []
    bare = [word.strip() for word in one], [word.strip() for word in other]  # a new line break changes no word
    for tag, start, end, first, last in Levenshtein.opcodes(*((one, other) if bare[0] == bare[1] else bare)).as_list():
        if tag != "equal":
            if spans and start - spans[-1][1] <= 1:
                start, _, first, _ = spans.pop()
            spans.append((start, end, first, last))
    return spans


def _row(
    middle: Sequence[str], other: Sequence[str], spans: Sequence[_Span], shown: Set[int], gone: str, come: str
) -> Iterator[Part]:
    """`gone` and `come` colour the words that only `middle` or only `other` has. With no colour, they are left out."""
    if not middle or spans == [(0, len(middle), 0, len(other))]:  # marks would say nothing
        yield _cut("".join(other if come else middle))
        return
    position = 0
    for start, end, first, last in (*spans, (len(middle), len(middle), 0, 0)):
        yield "".join(
            middle[n] if n in shown else (" …" if n else "…") * (n == position or n - 1 in shown)
            for n in range(position, start)
        )
        for number, (words, colour) in enumerate(((middle[start:end], gone), (other[first:last], come))):
            if colour and (text := "".join(words)):
                space = text[: len(text) - len(text.lstrip())] if text.strip() else ""
                is_second = number and gone and end > start
                yield "" if is_second else space
                yield _cut(text.removeprefix(space)).join(_MARKS[colour]), colour
        position = end


def _cut(text: str) -> str:
    if len(text) <= _LONGEST:
        return text
    return f"{text[: _LONGEST // 2].rsplit(' ', 1)[0]} … {text[-_LONGEST // 2 :].split(' ', 1)[-1]}"
