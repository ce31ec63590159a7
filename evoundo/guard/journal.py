"""Questions put to the journal: what still stands, what waits, what touched a place."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import takewhile

from evoundo.model import address
from evoundo.model.entry import Entry
from evoundo.store import Store


def since(store: Store, id: str | None) -> list[Entry]:
    """The entries after this one, newest first."""
    return list(takewhile(lambda entry: entry.id != id, store.entries()))


def undone_by(newest_first: Iterable[Entry]) -> dict[str, str]:
    """Maps each entry that is undone to its undo. An undo that was itself undone does not count."""
    undone: dict[str, str] = {}
    for entry in newest_first:
        if entry.id not in undone:
            for id in entry.undoes:
                undone.setdefault(id, entry.id)
    return undone


def parts_undone(newest_first: Iterable[Entry]) -> dict[str, set[str]]:
    """For each entry that is undone by parts alone, its own addresses that those undos took back."""
    undone: set[str] = set()
    whole: set[str] = set()
    parts: dict[str, set[str]] = {}
    for entry in newest_first:
        if entry.id not in undone:
            undone.update(entry.undoes)
            whole.update(set(entry.undoes).difference(id for id, _ in entry.parts))
            for id, places in entry.parts:
                parts.setdefault(id, set()).update(places)
    return {id: places for id, places in parts.items() if id not in whole}


def partly_undone(newest_first: Sequence[Entry]) -> set[str]:
    """The undone entries of which something still stands."""
    by_id, parts = {entry.id: entry for entry in newest_first}, parts_undone(newest_first)

    def has_rest(id: str, undo: Entry) -> bool:
        if id in parts and id in by_id:
            return not parts[id].issuperset(effect.address for effect in by_id[id].effects)
        return bool(undo.left and not undo.parts)

    return {id for id, by in undone_by(newest_first).items() if has_rest(id, by_id[by])}


def standing(newest_first: Sequence[Entry], in_part: Collection[str] = ()) -> list[Entry]:
    """Those that are neither undone nor the undo of others among them. The ones that stand `in_part` count too."""
    ids, undone = {entry.id for entry in newest_first}, undone_by(newest_first).keys() - in_part
    return [one for one in newest_first if one.id not in undone and not (one.undoes and ids.issuperset(one.undoes))]


def waiting(newest_first: Iterable[Entry]) -> list[Entry]:
    """The held changes that nobody has approved or rejected, oldest first."""
    entries = list(newest_first)
    resolved = {entry.resolves for entry in entries}
    return [entry for entry in reversed(entries) if entry.decision == "held" and entry.id not in resolved]


def approval_of(entry: Entry, later: Iterable[Entry]) -> Entry | None:
    return next((other for other in later if other.resolves == entry.id and other.decision == "accepted"), None)


def addresses(entry: Entry) -> Iterator[str]:
    for effect in entry.effects:
        yield effect.address
        if effect.source:
            yield effect.source


def moves(entry: Entry) -> dict[str, str]:
    """The new path of each file or folder that it moved."""
    return {address.split(one.source)[0]: address.split(one.address)[0] for one in entry.effects if one.source}


def files(entry: Entry) -> set[str]:
    return set(map(file_address, addresses(entry)))


def touches(entry: Entry, place: str) -> bool:
    return entry.decision == "accepted" and any(address.overlap(own, place) for own in addresses(entry))


def file_address(place: str) -> str:
    """The address of the file that holds a place."""
    return place.partition("#")[0]
