"""Comparison by place: which folders, files, lists and tables hold something that they did not hold before."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import reduce
from operator import and_
from typing import Any

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.state import Database, File, Folder, Inode, Link, State
from evoundo.resources.files.oracle.documents import document
from evoundo.resources.files.oracle.encoding import text_of
from evoundo.resources.files.oracle.text import unnumbered
from evoundo.resources.files.oracle.values import Tagged, frozen

Holdings = dict[str, Counter[Hashable]]
TOP = "."  # the address of the harness's own folder


def gains(start: State, end: State) -> set[tuple[str, bool]]:
    """The address of every place that gained something, and whether that was a folder.

    The two are told apart, since notes that went to a new subfolder have not reached the folder itself.
    """
    places = set()
    for path in start.differing(end):
        if path in end and path not in start:
            places.add((address.join(path.rpartition("/")[0]) or TOP, isinstance(end[path], Folder)))
        old = holdings(path, start.get(path))
        places |= {(p, False) for p, held in holdings(path, end.get(path), old).items() if held - old.get(p, Counter())}
    return places


def losses(start: State, end: State, *others: State) -> Iterator[str]:
    """The files and tables that lose something between the two states, which all the `others` hold there too."""
    for path in start.differing(end):
        had, left, *elsewhere = (holdings(path, state.get(path)) for state in (start, end, *others))
        for place in [address.join(path)] if address.join(path) in had else had:
            shared = reduce(and_, (held.get(place, Counter()) for held in elsewhere), had[place])
            if shared - left.get(place, Counter()):
                yield place


def holdings(path: str, inode: Inode | None, earlier: Holdings | None = None) -> Holdings:
    """What the file holds, and each list, map or table in it, by address.

    Items keep their index only while their list keeps its `earlier` length. Otherwise they are no places.
    """
    match inode:
        case Database(Content() as content):
            from evoundo.resources.sqlite.oracle import comparison as database

            return database.holdings(path, content)
        case Link(target):
            return {address.join(path): Counter([target])}
        case File(content):
            if not (decoded := text_of(inode)):
                return {address.join(path): Counter([content.id])}
            if not (parsed := document(path, decoded.text)):
                return {address.join(path): Counter(filter(None, map(str.strip, unnumbered(decoded.text).split("\n"))))}
            inner = dict(_containers(path, (), parsed.value, earlier))
            return inner | {address.join(path): Counter(_leaves((), parsed.value))}
    return {}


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
