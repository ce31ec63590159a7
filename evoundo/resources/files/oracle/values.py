"""Structured files are equivalent when they hold the same values and comments."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from evoundo.model import address
from evoundo.model.mismatch import Mismatch

QUOTED = r""""(?:[^"\\]|\\[\s\S])*+\""""
_ABSENT = object()


@dataclass(frozen=True, slots=True)
class ParsedValues:
    value: Any
    comments: list[str]


@dataclass(frozen=True, slots=True)
class Tagged:
    """A value with its YAML tag or anchor."""

    label: str
    value: Any


def unique(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """A map in which a repeated key does not hide the value before it."""
    values: dict[Any, Any] = {}
    for key, value in pairs:
        values[key] = Tagged("repeated", [values[key], value]) if key in values else value
    return values


def frozen(value: Any) -> Hashable:
    """Equal for equal values. Unlike Python, it tells 1 from 1.0 and from true, and takes NaN for NaN."""
    if isinstance(value, dict):
        return frozenset((repr(key), frozen(item)) for key, item in value.items())
    if isinstance(value, Tagged):
        return Tagged(value.label, frozen(value.value))
    return tuple(map(frozen, value)) if isinstance(value, list) else repr(value)


def document_mismatches(path: str, expected: ParsedValues, actual: ParsedValues) -> Iterator[Mismatch]:
    yield from _mismatches(path, (), expected.value, actual.value)
    wanted, found = (Counter(" ".join(text.split()) for text in side.comments) for side in (expected, actual))
    if wanted != found:
        yield Mismatch(address.join(path), "\n".join(wanted - found) or None, "\n".join(found - wanted) or None)


def _mismatches(path: str, keys: tuple[Any, ...], expected: Any, actual: Any) -> Iterator[Mismatch]:
    if isinstance(expected, Tagged) and isinstance(actual, Tagged) and expected.label == actual.label:
        yield from _mismatches(path, keys, expected.value, actual.value)
    elif isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected | actual:
            yield from _mismatches(path, (*keys, key), expected.get(key, _ABSENT), actual.get(key, _ABSENT))
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from _mismatches(path, (*keys, index), *pair)
    elif frozen(expected) != frozen(actual):
        yield Mismatch(address.join(path, address.pointer(*keys)), shown(expected), shown(actual))


def shown(value: Any) -> str | None:
    return None if value is _ABSENT else json.dumps(_plain(value), ensure_ascii=False, default=str)


def _plain(value: Any) -> Any:
    if isinstance(value, Tagged):
        return value.label if value.value is None else {value.label: _plain(value.value)}
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value
