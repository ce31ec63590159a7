"""What a file holds, and each list and map in it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.resource import Holdings
from evoundo.model.state import File
from evoundo.resources.files.oracle.documents import document
from evoundo.resources.files.oracle.encoding import text_of
from evoundo.resources.files.oracle.text import unnumbered
from evoundo.resources.files.oracle.values import Tagged, frozen


def holdings(path: str, content: Content, earlier: Holdings | None) -> Holdings:
    """Items keep their index only while their list keeps its `earlier` length. Otherwise they are no places."""
    if not (decoded := text_of(File(content))):
        return {address.join(path): Counter([content.id])}
    if not (parsed := document(path, decoded.text)):
        return {address.join(path): Counter(filter(None, map(str.strip, unnumbered(decoded.text).split("\n"))))}
    inner = dict(_containers(path, (), parsed.value, earlier))
    return inner | {address.join(path): Counter(_leaves((), parsed.value))}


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
