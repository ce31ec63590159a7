"""Compares the shape of later records with that of earlier ones: keys, types, vector length, delimiter."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evoundo.stranding.records import BINARY, StoredRecord

SAMPLE = 200  # the newest records of each side
_DELIMITERS = {"\t": "tabs", "\x1f": "unit separators", "|": "`|`", "::": "`::`", ";": "`;`", ",": "commas"}
_NUMBER = r"-?(?:\d++(?:\.\d++)?|\.\d++)(?:e[-+]?\d++)?"
_VECTOR = re.compile(rf"{_NUMBER}(?:[ ,]++{_NUMBER}){{3,}}")
_KINDS = {
    "a time in milliseconds": re.compile(r"1\d{12}(?:\.\d+)?"),
    "a time in seconds": re.compile(r"1\d{9}(?:\.\d+)?"),
    "a number": re.compile(_NUMBER),
    "a date": re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?"),
    "encoded text": re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[\w+/-]{20,}=*|[\w+/-]{6,}=+"),
}
_HEX, _JOINED = re.compile(r"[0-9a-f]{8,}"), re.compile(r"[a-z]\w*(?::[\w-]+)+")
_WHOLE, _KEY = "the content", "the key"

Shape = dict[str, str]  # what kind of value each field holds


@dataclass(frozen=True, slots=True)
class ShapeChange:
    count: int  # of later records that show it
    sentence: str
    words: tuple[str, ...]  # that a change which brings it about is likely to have in its lines
    is_exact: bool = False  # the earlier records were too regular to be free text


def shape_change(earlier: Sequence[StoredRecord], later: Sequence[StoredRecord]) -> ShapeChange | None:
    """What all earlier records have, and most later ones lack. A further field is no change."""
    if not earlier:
        return None
    delimiter = _delimiter(earlier[-SAMPLE:])
    old = [_shape(record, delimiter) for record in earlier[-SAMPLE:]]
    new_delimiter = _delimiter(later[-SAMPLE:])
    new = [_shape(record, delimiter, new_delimiter) for record in later[-SAMPLE:]]
    for field, kind in old[0].items():
        is_fixed = len(old) > 1 or not kind.endswith(
            ("bytes", "hex digits", "parts")
        )  # one record shows no fixed length
        lacking = [shape for shape in new if shape.get(field) != kind]
        if not (is_fixed and all(shape.get(field) == kind for shape in old) and 2 * len(lacking) > len(new)):
            continue
        count, example = len(later) * len(lacking) // len(new), lacking[-1]
        if other := example.get(field):
            sentence = f"In earlier records {field} is {kind}, and in later ones it is {other}."
            is_exact = delimiter not in (None, ",", ";") or not {kind, other}.isdisjoint(("a map", "encoded text"))
            return ShapeChange(count, sentence, tuple(re.findall(r"\d+", f"{kind} {other}")), is_exact)
        gained = [name for name in example if not any(name in shape for shape in old)]
        instead = f", and have {gained[0]}" if gained else ""
        sentence = f"Later records lack {field}, which all earlier ones have{instead}."
        return ShapeChange(count, sentence, tuple(name.strip("`").rpartition(".")[2] for name in (field, *gained)))
    return None


def fields(value: object, prefix: str = "") -> Iterator[tuple[str, object]]:
    """The values of a map, and of the maps in it, by their dotted names."""
    for key, one in value.items() if isinstance(value, dict) else ():
        yield f"{prefix}{key}", one
        if not prefix:
            yield from fields(one, f"{key}.")


def _is_line(record: StoredRecord) -> bool:
    return record.key is None and not isinstance(record.value, dict | list)


def _delimiter(records: Sequence[StoredRecord]) -> str | None:
    is_lines = all(map(_is_line, records))
    return next((one for one in _DELIMITERS if is_lines and all(one in record.text for record in records)), None)


def _shape(record: StoredRecord, *delimiters: str | None) -> Shape:
    value = record.value
    if _is_line(record) and (delimiter := next((one for one in delimiters if one and one in record.text), None)):
        cells = record.text.split(delimiter)
        if delimiter == "," and any(cell.startswith('"') for cell in cells):
            cells = re.findall(r'(?:^|,)("(?:[^"]|"")*"|[^,]*)', record.text)
        shape = {f"field {number}": _kind(cell.strip(' "')) for number, cell in enumerate(cells[:20], 1)}
        return {_WHOLE: f"parted by {_DELIMITERS[delimiter]}", **shape}
    shape = {_WHOLE: _kind(value)}
    if isinstance(value, list) and shape[_WHOLE] == "a list":
        shape |= {f"item {number}": _kind(item) for number, item in enumerate(value[:20], 1)}
    if record.key and _HEX.fullmatch(record.key):
        shape[_KEY] = _kind(record.key)
    elif record.key and _JOINED.fullmatch(record.key):
        shape[_KEY] = f"made of {record.key.count(':') + 1} parts"
    return shape | {f"`{name}`": _kind(one) for name, one in fields(value) if one is not None}


def _kind(value: object) -> str:
    if isinstance(value, dict):
        return "a map"
    if isinstance(value, list):
        is_vector = len(value) > 2 and all(isinstance(item, int | float) for item in value)
        return f"a vector of {len(value)} numbers" if is_vector else "a list"
    if isinstance(value, bool):
        return "true or false"
    if (text := str(value)) == BINARY:
        return "binary data"
    if text.startswith("X'"):  # a row's cells are SQL literals
        return f"{(len(text) - 3) // 2} bytes"
    if _VECTOR.fullmatch(text := text.strip("'[]")):
        return f"a vector of {len(re.split('[ ,]+', text))} numbers"
    kind = next((kind for kind, pattern in _KINDS.items() if len(text) < 4096 and pattern.fullmatch(text)), None)
    return kind or (f"{len(text)} hex digits" if _HEX.fullmatch(text) else "text")
