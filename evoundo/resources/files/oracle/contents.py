"""What a file holds, and each list and map in it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import zip_longest
from typing import Any

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.mismatch import Mismatch
from evoundo.model.resource import Holdings
from evoundo.model.state import File
from evoundo.model.text import shared_start
from evoundo.resources.files.oracle.documents import document
from evoundo.resources.files.oracle.encoding import text_of
from evoundo.resources.files.oracle.text import lines_of, unnumbered
from evoundo.resources.files.oracle.values import Tagged, frozen, shown


def holdings(path: str, content: Content, earlier: Holdings | None) -> Holdings:
    """Items keep their index only while their list keeps its `earlier` length. Otherwise they are no places."""
    if not (decoded := text_of(File(content))):
        return {address.join(path): Counter([content.id])}
    if not (parsed := document(path, decoded.text)):
        return {address.join(path): Counter(filter(None, map(str.strip, unnumbered(decoded.text).split("\n"))))}
    inner = dict(_containers(path, (), parsed.value, earlier))
    return inner | {address.join(path): Counter(_leaves((), parsed.value))}


def writes(path: str, earlier: Content | None, content: Content) -> Iterator[Mismatch]:
    old, new = (text_of(File(side)) if side else None for side in (earlier, content))
    if not new:
        yield Mismatch(address.join(path), None, f"the bytes {content.id}")
    elif parsed := document(path, new.text):
        was = document(path, old.text) if old else None
        had, has = (dict(_values((), side.value)) if side else {} for side in (was, parsed))
        for keys in had | has:
            if had.get(keys) != has.get(keys):
                yield Mismatch(address.join(path, address.pointer(*keys)), had.get(keys), has.get(keys))
        said, says = (
            Counter(" ".join(text.split()) for text in side.comments) if side else Counter() for side in (was, parsed)
        )
        yield from (Mismatch(address.join(path), None, comment) for comment in says - said)
        yield from (Mismatch(address.join(path), comment, None) for comment in said - says)
    else:
        yield from _lines_written(path, lines_of(old.text if old else ""), lines_of(new.text))


def _lines_written(path: str, old: list[str], new: list[str]) -> Iterator[Mismatch]:
    """Those from the first difference to the last."""
    head = shared_start(old, new)
    tail = shared_start(old[head:][::-1], new[head:][::-1])
    gone, come = ([line.removesuffix("\n") for line in lines[head : len(lines) - tail]] for lines in (old, new))
    for number, (was, line) in enumerate(zip_longest(gone, come), head + 1):
        yield Mismatch(address.join(path), was, line, number)


def _values(keys: tuple[Any, ...], value: Any) -> Iterator[tuple[tuple[Any, ...], str | None]]:
    """A list of numbers, such as a vector, is one value."""
    if value and isinstance(value, dict):
        for key, item in value.items():
            yield from _values((*keys, key), item)
    elif isinstance(value, list) and not all(type(item) is float for item in value):
        for index, item in enumerate(value):
            yield from _values((*keys, index), item)
    else:
        yield keys, shown(value)


def _containers(
    path: str, keys: tuple[Any, ...], value: Any, earlier: Holdings | None
) -> Iterator[tuple[str, Counter[Hashable]]]:
    place = address.join(path, address.pointer(*keys))
    if isinstance(value, Tagged):
        yield from _containers(path, keys, value.value, earlier)
    elif isinstance(value, list):
        yield place, Counter(map(frozen, value))
        # What the whole file holds is counted by leaf, so the length of a list at its top is not known.
        if keys and (earlier is None or earlier.get(place, Counter()).total() == len(value)):
            for index, item in enumerate(value):
                yield from _containers(path, (*keys, index), item, earlier)
    elif isinstance(value, dict):
        yield place, Counter(value.keys())
        for key, item in value.items():
            yield from _containers(path, (*keys, key), item, earlier)


def _leaves(keys: tuple[Any, ...], value: Any) -> Iterator[Hashable]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves((*keys, key), item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(keys, item)
    else:
        yield keys, frozen(value)
