"""Comparison by place: which folders, files, lists and tables hold something that they did not hold before."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.state import Database, File, Inode, Link, State
from evoundo.verify.equivalence.documents import document
from evoundo.verify.equivalence.states import text_of
from evoundo.verify.equivalence.text import unnumbered
from evoundo.verify.equivalence.values import Tagged, frozen

Holdings = dict[str, Counter[Hashable]]
TOP = "."  # the address of the harness's own folder


def gains(start: State, end: State) -> list[str]:
    """The address of every place that gained something, outer ones first."""
    places: dict[str, None] = {}
    for path in start.differing(end):
        if path in end and path not in start:
            places[address.join(path.rpartition("/")[0]) or TOP] = None
        old = holdings(path, start.get(path))
        places |= {p: None for p, held in holdings(path, end.get(path)).items() if held - old.get(p, Counter())}
    return list(places)


def holdings(path: str, inode: Inode | None) -> Holdings:
    """What the file holds, and each list, map or table in it, by address."""
    match inode:
        case Database(Content() as content):
            from evoundo.verify.equivalence import database

            return database.holdings(path, content)
        case Link(target):
            return {address.join(path): Counter([target])}
        case File(content):
            if not (decoded := text_of(inode)):
                return {address.join(path): Counter([content.id])}
            if not (parsed := document(path, decoded.text)):
                return {address.join(path): Counter(filter(None, map(str.strip, unnumbered(decoded.text).split("\n"))))}
            return dict(_containers(path, (), parsed.value)) | {address.join(path): Counter(_leaves((), parsed.value))}
    return {}


def _containers(path: str, keys: tuple[Any, ...], value: Any) -> Iterator[tuple[str, Counter[Hashable]]]:
    """Items have no lasting index, so whatever is inside one counts towards its list."""
    place = address.join(path, address.pointer(*keys))
    if isinstance(value, Tagged):
        yield from _containers(path, keys, value.value)
    elif isinstance(value, list):
        yield place, Counter(map(frozen, value))
    elif isinstance(value, dict):
        yield place, Counter(value.keys())
        for key, item in value.items():
            yield from _containers(path, (*keys, key), item)


def _leaves(keys: tuple[Any, ...], value: Any) -> Iterator[Hashable]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves((*keys, key), item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(keys, item)
    else:
        yield keys, frozen(value)
