"""What there is to undo of the selected entries, given the undos that came since and `--only`."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import dropwhile, takewhile

from evoundo.guard import journal
from evoundo.guard.entry_parts import Only
from evoundo.guard.entry_undo import EntryUndo
from evoundo.guard.harness import OpenHarness
from evoundo.guard.later_data import accepted_since
from evoundo.guard.selection import Selection
from evoundo.live import Scan
from evoundo.model import address
from evoundo.model.change import Obstacle
from evoundo.model.entry import Entry
from evoundo.model.errors import InputError, MachineError
from evoundo.model.secrets import Secrets
from evoundo.model.state import Dataset, State
from evoundo.model.text import listed
from evoundo.planner.later_history import LaterEntry
from evoundo.sandbox import Sandbox

_UNNUMBERED = re.compile(r"[/#]L\d+$")  # a line's number differs from one entry to the next
_MOST_TRIALS = 24  # merges for one entry, to tell which of its parts an undo has taken


class Targets:
    """`selected` are the entries that `selection` stands for. `entries` are those of them with something to undo.

    `later` are the accepted entries after the oldest. All three are newest first.
    """

    def __init__(
        self, harness: OpenHarness, scan: Scan, sandbox: Sandbox, selection: Selection, selected: Sequence[Entry]
    ) -> None:
        self._harness, self._scan, self._sandbox = harness, scan, sandbox
        self._selection, self._selected, self.oldest = selection, selected, selected[-1]
        self.later = [entry for entry in journal.since(harness.store, self.oldest.id) if entry.decision == "accepted"]
        self.undo_of: Callable[[str], EntryUndo] = cache(self._undo_of)

        self._only = (
            Only(harness.store, selection.only, [*self.later, self.oldest], selected) if selection.only else None
        )
        if self._only:
            secrets = harness.secrets(scan.state)
            self._only.check_each_names_some(selected, selection.title(secrets.masked(selected)), secrets)
            selected = [entry for entry in selected if self._only.places_in(entry)]
        # An undo that goes too brings back what it took, before that has its turn.
        going = {entry.id for entry in selected}
        staying = [replace(entry, undoes=(), parts=()) if entry.id in going else entry for entry in self.later]
        self._gone, by = journal.parts_undone(staying), journal.undone_by(staying)
        for entry in (one for one in selected if one.id in by and not one.undone_by_command):
            if back := self._coming_back(entry, by[entry.id], going.union(by)):
                self._gone[entry.id] = self._gone.get(entry.id, set(journal.addresses(entry))) - back
        self.undone_before = {e.id: by[e.id] for e in selected if e.id in by and not self.has_rest(e, by[e.id])}
        self.entries = [entry for entry in selected if entry.id not in self.undone_before]

        # Whether these are several, and all that happened since the first of them. No later work stays then.
        others = journal.standing(staying, journal.partly_undone(staying))
        self.is_all_since = len(self.entries) > 1 and not self._only and going.issuperset(e.id for e in others)

    def title(self, secrets: Secrets, *, in_full: bool = False) -> str:
        """`in_full` gives a single entry's whole message, as the undo's own message has it."""
        if in_full and len(self._selection.ids) == 1 and not self._only:
            return f"{self.oldest.id} {self.oldest.message}".rstrip()
        part = f"{listed(self._selection.only, 3)} of " if self._only else ""
        return part + self._selection.title(secrets.masked(self._selected))

    def has_rest(self, entry: Entry, undo: str) -> bool:
        """Whether that undo left some of the entry, which may therefore be undone again."""
        with suppress(MachineError):  # it was erased
            if self.undo_of(entry.id).has_files_back_since(undo):
                return True
        if entry.id in self._gone:
            return bool(self.undo_of(entry.id).places)
        by = self._harness.store.entry(undo)
        if by.parts or (len(by.undoes) > 1 and not by.left):
            return False
        # The guard's own undos, and those of earlier releases, do not say which parts they took.
        left = {address.split(place)[0] for place in by.left}
        if left and by.actor == "evoundo":
            return True  # the guard took back only what it refused
        try:
            own, then = self.undo_of(entry.id), self._harness.store.load(undo).change.after
        except MachineError:  # it was erased
            return False
        if any(
            own.stored.attachments.holding(path) or isinstance(own.change.before.get(path), Dataset) for path in left
        ):
            return True  # it may have been detached then; and to try a dataset in a past state would cost a whole copy
        return not entry.undone_by_command and bool(
            own.conflicts_in_files(then, own.history.until(undo, inclusive=True))
        )

    def _coming_back(self, entry: Entry, undo: str, undone: Collection[str]) -> set[str]:
        """Its places that this undo passed over for the work of an entry that is undone since, or is about to be."""
        by, *older = dropwhile(lambda one: one.id != undo, self.later)
        between = journal.standing([*takewhile(lambda one: one.id != entry.id, older)])
        effects = (e for one in between if one.id in undone and one.id not in by.undoes for e in one.effects)
        works = ((_UNNUMBERED.sub("", one.address), one.change) for one in effects)
        passed = [place for place, change in works if change == "deleted" or not journal.touches(by, place)]
        return {own for own in journal.addresses(entry) if any(address.overlap(own, place) for place in passed)}

    def parts_taken(
        self, entries: Sequence[Entry], left: Sequence[Obstacle], result: State, used: Collection[str]
    ) -> tuple[tuple[str, tuple[str, ...]], ...]:
        """For each entry that does not go whole, its places that do. `left` are the conflicts at which it stays.

        A file that a person gave (`used`) may look like a conflict still, so its places are named as gone.
        """
        parts = {}
        for entry in entries:
            undo, own = self.undo_of(entry.id), [address.split(one.address)[0] for one in left if one.of == entry.id]
            if own and not entry.undone_by_command:
                datasets = {path for path in own if isinstance(result.get(path), Dataset)}
                places = [place for place in undo.places if address.split(place)[0] not in datasets]
                paths = {place: address.split(place)[0] for place in places} if used else {}
                given = [place for place, path in paths.items() if path in used or undo.history.of(path).path in used]
                parts[entry.id] = given + self._gone_from(result, entry.id, [one for one in places if one not in given])
            elif undo.is_part or (used and not entry.undone_by_command):
                parts[entry.id] = undo.places
        return tuple((id, tuple(places)) for id, places in parts.items())

    def with_a_rest(self, parts: Iterable[tuple[str, Sequence[str]]]) -> tuple[str, ...]:
        """The entries of which something stands once these parts have gone too."""
        stays = {id: self.undo_of(id).standing.difference(places) for id, places in parts}
        return tuple(id for id, places in stays.items() if places)

    def _gone_from(self, state: State, id: str, places: list[str]) -> list[str]:
        """Those of which nothing is left to undo. One that is left out is only tried again by the next undo."""
        gone, groups = [], [places] * bool(places)
        for _ in range(_MOST_TRIALS):
            if not groups:
                break
            group = groups.pop(0)
            try:
                part = self._part(id, group)
                outcome = part.by_plan(state)
                is_gone = not (outcome.conflicts or outcome.state.differing(state) or part.beyond_reach())
            except InputError:  # the file cannot be cut so
                is_gone = False
            if is_gone:
                gone += group
            elif half := len(group) // 2:
                groups += group[:half], group[half:]
        return gone

    def _undo_of(self, id: str) -> EntryUndo:
        return self._part(id, self._only.places_in(self._harness.store.entry(id)) if self._only else None)

    def _part(self, id: str, only: Sequence[str] | None) -> EntryUndo:
        is_named = bool(self._selection.ids) and [entry.id for entry in self._selected] == [id]
        given = self._harness, self._scan, self._sandbox, id, partial(self._entries_after, id)
        return EntryUndo(*given, is_target=is_named, gone=self._gone.get(id, ()), only=only)

    def _entries_after(self, id: str) -> list[LaterEntry]:
        return list(takewhile(lambda entry: entry.id != id, self._later_entries))[::-1]

    @cached_property
    def _later_entries(self) -> list[LaterEntry]:
        commits = accepted_since(self._harness.store, self._scan.snapshot, self.oldest.id)
        return [*map(self._harness.later_entry, commits)]
