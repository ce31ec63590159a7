"""The entries that a person asks to see: by session, time, actor and address."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from evoundo.guard import journal
from evoundo.guard.selection import matching
from evoundo.model import address
from evoundo.model.address import within
from evoundo.model.entry import Entry
from evoundo.model.errors import InputError, unknown_name
from evoundo.model.times import is_after


@dataclass(frozen=True, slots=True)
class EntryFilter:
    """An entry must meet all that is given."""

    session: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    actor: str | None = None
    addresses: Sequence[str] = ()  # or globs

    def apply(self, oldest_first: Sequence[Entry]) -> list[Entry]:
        if self.actor is not None and self.actor not in (actors := {e.actor for e in oldest_first if e.actor}):
            nobody = InputError("No entry of the journal has an actor.", "`evoundo log` lists the entries.")
            raise unknown_name("actor", self.actor, actors) if actors else nobody
        names = names_by_entry(oldest_first, self.addresses)
        return [
            entry
            for entry in matching(oldest_first, self.session, self.since)
            if self.actor in (None, entry.actor)
            if not self.until or not is_after(entry, self.until)
            if not names or any(is_meant(own, names[entry.id]) for own in journal.addresses(entry))
        ]


def is_meant(place: str, patterns: Iterable[str]) -> bool:
    return any(address.names(pattern, place) or within(pattern, place) for pattern in patterns)


def names_by_entry(oldest_first: Sequence[Entry], places: Sequence[str]) -> dict[str, set[str]]:
    """For each entry, the places and the other names that their files had then. Empty without places."""
    given = {place.removeprefix("./").rstrip("/") for place in places}
    for glob in [place for place in given if "[" in place]:  # a set of characters only if nothing has that name
        known = {own for entry in oldest_first for own in journal.addresses(entry)}
        if not any(is_meant(own, [glob]) for own in known):
            given |= {own for own in known if address.covers(glob, own)}
    later = dict(_followed(oldest_first, given, forward=True)) if given else {}
    earlier = _followed(oldest_first[::-1], given, forward=False) if given else ()
    return {id: given | names | later[id] for id, names in earlier}


def _followed(entries: Sequence[Entry], given: set[str], *, forward: bool) -> Iterator[tuple[str, set[str]]]:
    """A name that a rename leads to holds until the file is gone from there, since another may then take it."""
    names: set[str] = set()
    for entry in entries:
        effects = entry.effects if entry.decision == "accepted" else ()
        moves = dict((e.source, e.address) if forward else (e.address, e.source) for e in effects if e.source)
        reached = {
            moves[start] + name.removeprefix(start)
            for name in ((given | names) if moves else ())
            if (start := max((one for one in moves if within(name, one)), key=len, default=None))
        }
        yield entry.id, names | reached
        ended = [e.address for e in effects if e.change == ("deleted" if forward else "created") if names]
        ended = [*moves, *(place for place in ended if "#" not in place)]
        names = reached | {name for name in names if not any(within(name, place) for place in ended)}
