"""Comparison by place: which folders, files, lists and tables hold something that they did not hold before."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import reduce
from operator import and_

from evoundo.model import address
from evoundo.model.resource import Holdings
from evoundo.model.state import Folder, Inode, Link, Readable, State
from evoundo.resources.table import RESOURCES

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
    if isinstance(inode, Readable):
        return RESOURCES[inode.kind].oracle.holdings(path, inode.content, earlier)
    return {address.join(path): Counter([inode.target])} if isinstance(inode, Link) else {}
