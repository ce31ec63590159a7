"""The part of an entry that `--only` names, and the part that is left after such an undo.

Both are given by the entry's own addresses, as `show` lists them, so that they mean the same however much has gone.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from evoundo import planner
from evoundo.guard import journal
from evoundo.model import address
from evoundo.model.change import Change, Effect
from evoundo.model.entry import Entry
from evoundo.model.errors import InputError
from evoundo.model.plan import Step
from evoundo.model.state import State
from evoundo.model.text import listed
from evoundo.planner import steps
from evoundo.planner.moves import inverse, relocate
from evoundo.store import Store

_LINE = re.compile(r"([^#]*#)(L\d+)")  # a line, without the headings above it
_LISTED = 12


class Only:
    """What some addresses or globs name in each entry. `later` are the accepted entries, newest first."""

    def __init__(self, store: Store, patterns: Sequence[str], later: Iterable[Entry]) -> None:
        self._store, self._patterns = store, patterns
        self._names: dict[str, Mapping[str, Sequence[str]]] = {}
        self._found: dict[tuple[str, str], list[str]] = {}
        names: Mapping[str, Sequence[str]] = {one: [one.removeprefix("./").rstrip("/#")] for one in patterns}
        for entry in later:  # a file may be given by any name that it has had
            for effect in entry.effects:
                if old := effect.source:
                    names = {one: _with_both(known, old, effect.address) for one, known in names.items()}
            self._names[entry.id] = names

    def places_in(self, entry: Entry) -> list[str]:
        return list(dict.fromkeys(place for pattern in self._patterns for place in self._named(entry, pattern)))

    def check_each_names_some(self, entries: Sequence[Entry], title: str) -> None:
        """One that names nothing is a slip, and the undo would do less than was meant."""
        for pattern in self._patterns:
            if not any(self._named(entry, pattern) for entry in entries):
                places = list(dict.fromkeys(effect.address for entry in entries for effect in entry.effects))
                near = [place for place in places if journal.file_address(place) == journal.file_address(pattern)]
                hint = f"The parts are {listed(near or places, _LISTED)}." if places else "No tracked file was changed."
                raise InputError(f"{pattern!r} is no part of {title}.", hint)

    def _named(self, entry: Entry, pattern: str) -> list[str]:
        if (key := (entry.id, pattern)) not in self._found:
            names = self._names[entry.id][pattern]
            own = (*(effect.address for effect in entry.effects), *entry.lost)
            covered = [place for place in own if any(_covers(name, place) for name in names)]
            self._found[key] = covered or [place for name in names for place in self._inside_an_effect(entry, name)]
        return self._found[key]

    def _inside_an_effect(self, entry: Entry, name: str) -> Iterator[str]:
        """Such as one line of a new file, or one row of a table that is listed whole."""
        holder = journal.file_address(name) if _LINE.fullmatch(name) else name
        if "#" in name and any(address.overlap(holder, effect.address) for effect in entry.effects):
            change = _in_place(self._store.load(entry.id).change, entry.effects)
            with suppress(InputError):
                made = planner.effects(Change(_without_inner(change, entry.effects, name), change.after))
                places = (
                    [e.address for e in made if _covers(name, e.address)] if holder != name else [name] * bool(made)
                )
                yield from (
                    p for p in places if any(address.within(p, e.address) for e in entry.effects if not e.source)
                )


def cut(entry: Entry, change: Change, gone: Collection[str], going: Collection[str]) -> tuple[Entry, Change]:
    """The entry and its change, as if it had made only what is `going`, and never what is `gone`."""
    if entry.undone_by_command and not gone:
        raise InputError(f"{entry.id} is undone by its own command, which takes back all of it.", "Undo it whole.")
    before = _without(change, entry.effects, [*gone, *going])
    part = Change(before, _without(change, entry.effects, gone) if gone else change.after)
    lost = tuple(place for place in entry.lost if place in going)
    return replace(entry, effects=planner.effects(part), plan=planner.plan(part), workload_places=(), lost=lost), part


def _without(change: Change, effects: Sequence[Effect], places: Collection[str]) -> State:
    """The state after the change, with these places put back. InputError if a file cannot be cut so."""
    if all(effect.address in places for effect in effects):
        return change.before
    edit, edited = _in_place(change, effects), {effect.address for effect in effects if not effect.source}
    state = steps.run(tuple(Step("restore", place) for place in places if place in edited), edit)[0]
    own = {effect.address for effect in effects}
    for place in places:
        if place not in own and not any(address.within(place, other) for other in places if other != place):
            outcome = planner.rebase(Change(edit.after, _without_inner(edit, effects, place)), state)
            if outcome.conflicts:
                raise InputError(f"{place} cannot be told from the other parts.", "Name a larger place.")
            state = outcome.state
    back = {new: old for new, old in inverse(_moves(effects)).items() if address.join(new) in places}
    return steps.without_emptied_folders(relocate(state, back, change.before), change, back)


def _without_inner(edit: Change, effects: Sequence[Effect], place: str) -> State:
    holder = journal.file_address(place) if _LINE.fullmatch(place) else place
    is_new = any(effect.change == "created" and address.overlap(holder, effect.address) for effect in effects)
    return steps.run((Step("remove" if is_new else "restore", place),), edit)[0]


def _in_place(change: Change, effects: Sequence[Effect]) -> Change:
    """As if its moves had come before it. An edit of a moved file is listed under the new name."""
    return Change(relocate(change.before, _moves(effects), change.after), change.after)


def _moves(effects: Sequence[Effect]) -> dict[str, str]:
    return {address.split(one.source)[0]: address.split(one.address)[0] for one in effects if one.source}


def _with_both(names: Sequence[str], old: str, new: str) -> list[str]:
    pairs = (old, new), (new, old)
    others = (other + name[len(one) :] for name in names for one, other in pairs if address.within(name, one))
    return list(dict.fromkeys([*names, *others]))


def _covers(name: str, place: str) -> bool:
    line = _LINE.fullmatch(name)
    return address.names(name, place) or bool(line and place.startswith(line[1]) and place.endswith(f"/{line[2]}"))
