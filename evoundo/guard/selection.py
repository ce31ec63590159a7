"""Which entries a person means: by id, by session or by time."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import dropwhile

from evoundo.guard import journal
from evoundo.model.entry import Entry
from evoundo.model.errors import InputError
from evoundo.model.text import listed
from evoundo.model.times import doubt_on, is_since, past_time
from evoundo.store import Store

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
SHORT_SESSION = 8  # a session that is named by a UUID may be given by this many of its first characters
_LISTED = 5


@dataclass(frozen=True, slots=True)
class Selection:
    """Either ids, or a session, a time or both. `only` narrows each entry to some addresses or globs."""

    ids: Sequence[str] = ()
    session: str | None = None
    since: datetime | None = None
    only: Sequence[str] = ()
    until: str | None = None  # the id of the newest entry that a session or a time may take in

    def __post_init__(self) -> None:
        is_range = self.session is not None or self.since is not None
        if self.ids and is_range:
            raise InputError("Ids do not go with a session or a time.", "Give either the ids, or the session or time.")
        if not (self.ids or is_range):
            raise InputError(
                "No entry was named.",
                "Give an id, a session or a time. `evoundo log` lists them, and `evoundo blame` finds a line's.",
            )

    @classmethod
    def of(
        cls,
        ids: str | Iterable[str] = (),
        session: str | None = None,
        since: datetime | str | None = None,
        only: str | Iterable[str] | None = None,
    ) -> Selection:
        """From a caller's arguments. A time without a zone is local."""
        if not (parts := () if only is None else texts("only", only)) and only is not None:
            raise InputError("`only` is empty, so it names no part.", "Leave it out to undo all of the selection.")
        return cls(texts("id", ids), session, moment_of(since), parts)

    def title(self, targets: Sequence[Entry]) -> str:
        """How a message names it."""
        words = [listed([entry.id for entry in reversed(targets)], _LISTED)] if self.ids else []
        if self.ids and len(targets) == 1:
            words = [targets[0].title]
        if self.session is not None:
            words += [f"session {next((entry.session for entry in targets), self.session)}"]
        if self.since:
            words += ["everything"] * (not words) + [f"since {self.since.astimezone().isoformat(' ', 'seconds')}"]
        return " ".join(words)


def texts(name: str, given: str | Iterable[str]) -> tuple[str, ...]:
    """One text or several. An empty one, as from a shell variable that is not set, would name everything."""
    found = (given,) if isinstance(given, str) or not isinstance(given, Iterable) else tuple(given)
    if bad := [one for one in found if not (isinstance(one, str) and one.strip())]:
        raise InputError(f"{bad[0]!r} cannot be given as {name}.", "Give a text that is not empty.")
    return found


def moment_of(given: datetime | str | None) -> datetime | None:
    return None if given is None else past_time(given)


def matching(entries: Sequence[Entry], session: str | None = None, since: datetime | None = None) -> list[Entry]:
    """In their order, and whatever their decision. A session that the journal lacks is an error."""
    name = None if session is None else _session_named(session, entries)
    return [entry for entry in entries if name in (None, entry.session) and (since is None or is_since(entry, since))]


def select(store: Store, selection: Selection) -> tuple[list[Entry], list[str]]:
    """The entries to undo, newest first, and notes on those that are left out. There is at least one of the two."""
    entries = list(store.entries())
    ids, notes = {_standing_for(store, id).id for id in selection.ids}, list[str]()
    if not selection.ids:
        known = list(dropwhile(lambda entry: selection.until not in (None, entry.id), entries))
        found = _accepted(matching(known, selection.session, selection.since), selection)
        every = {entry.id for entry in found}
        # To undo one of these would bring back what the guard refused, or remove what a disaster removed.
        repairs = [one for one in found if (one.is_guards_undo or one.is_recovery) and not every.issuperset(one.undoes)]
        notes += [f"{entry.title} stays, since it mends an earlier edit. To undo it, give its id." for entry in repairs]
        notes += filter(None, [doubt_on(found[-1]) if selection.since else None])
        ids = every.difference(entry.id for entry in repairs)
    if len(ids) > 1 and (pairs := list(_cancelling(entries, ids))):
        notes += [f"These cancel out: {listed([f'{id} and its undo {undo}' for id, undo in pairs], _LISTED)}."]
        ids.difference_update(*pairs)
    return [entry for entry in entries if entry.id in ids], notes


def _accepted(found: Sequence[Entry], selection: Selection) -> list[Entry]:
    if not (accepted := [entry for entry in found if entry.decision == "accepted"]):
        what = "No change was accepted" if found else "The journal has no entry"
        where = "in " * (selection.session is not None) + selection.title(found).removeprefix("everything ")
        raise InputError(f"{what} {where}.", "`evoundo log` lists the entries.")
    return accepted


def _session_named(given: str, entries: Sequence[Entry]) -> str:
    """Only a UUID may be shortened: `run-1` must never stand for `run-12`."""
    names = list(dict.fromkeys(entry.session for entry in entries if entry.session is not None))
    if given in names:
        return given
    found = [name for name in names if len(given) >= SHORT_SESSION and name.startswith(given) and _UUID.fullmatch(name)]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"{given!r} is the start of several sessions: {listed(found, _LISTED)}.", "Give more of it.")
    from difflib import get_close_matches

    near = [name for name in names if given and given.lower() in name.lower()] or get_close_matches(given, names)
    hint = f"Did you mean {listed(near, _LISTED)}?" if near else "`evoundo log` lists the sessions."
    raise InputError(f"The journal has no session {given!r}.", hint)


def _standing_for(store: Store, id: str) -> Entry:
    """The entry that changed the harness. A held change's id stands for its approval."""
    entry = store.entry(id)
    if entry.decision == "accepted":
        return entry
    if approval := journal.approval_of(entry, journal.since(store, entry.id)):
        return approval
    raise InputError(
        f"{entry.id} was {entry.decision}: it never changed the harness, so there is nothing to undo.",
        "`evoundo log` lists the entries that did.",
    )


def _cancelling(newest_first: Sequence[Entry], ids: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each selected entry whose whole undo is selected too, and was the next to touch its files.

    The two add up to nothing, so later work at their places is in nobody's way.
    """
    last: dict[str, str] = {}
    own = {entry.id: journal.files(entry) for entry in newest_first if entry.id in ids}
    undone = journal.undone_by(newest_first)
    for entry in reversed(newest_first):
        files = journal.files(entry) if entry.decision == "accepted" else set()
        if entry.id in ids and len(entry.undoes) == 1 and not (entry.left or entry.parts):
            id = entry.undoes[0]
            if id in ids and undone.get(id) == entry.id and {last.get(file) for file in files | own[id]} == {id}:
                yield id, entry.id
        last |= dict.fromkeys(files, entry.id)
