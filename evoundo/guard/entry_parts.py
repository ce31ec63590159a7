"""The part of an entry that `--only` names, and the part that is left after such an undo.

Both are given by the entry's own addresses, as `show` lists them, so that they mean the same however much has gone.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from evoundo import planner
from evoundo.guard import journal
from evoundo.guard.present_lines import LINE, at_one_line, places_of
from evoundo.model import address
from evoundo.model.bundle import Unit
from evoundo.model.change import Change, Effect
from evoundo.model.entry import Entry
from evoundo.model.errors import InputError
from evoundo.model.plan import Step
from evoundo.model.secrets import Secrets
from evoundo.model.state import Dataset, State
from evoundo.model.text import listed, shorten
from evoundo.model.vector_files import HALF
from evoundo.planner import steps, units
from evoundo.planner.moves import inverse, relocate
from evoundo.store import Store

_LISTED = 12
_AT_INDEX = "/@line"  # after an address, narrows it to what stands at the line with this index


class Only:
    """What some addresses or globs name in each entry. `later` are the accepted entries, newest first."""

    def __init__(
        self, store: Store, patterns: Sequence[str], later: Sequence[Entry], selected: Sequence[Entry]
    ) -> None:
        self._store, self._patterns = store, patterns
        self._names: dict[str, Mapping[str, Sequence[str]]] = {}
        self._found: dict[tuple[str, str], list[str]] = {}
        names: Mapping[str, Sequence[str]] = {one: [one.removeprefix("./"), _plain(one)] for one in patterns}
        for entry in later:  # a file may be given by any name that it has had
            for effect in entry.effects:
                if old := effect.source:
                    names = {one: _with_both(known, old, effect.address) for one, known in names.items()}
            self._names[entry.id] = names
        # A line's number counts in the file as it is now, unless it is a part's address just as `show` lists it.
        own = {place for entry in selected for place in (*journal.addresses(entry), *journal.files(entry))}
        lines = (one for one in patterns if LINE.fullmatch(one) and one.removeprefix("./") not in own)
        self._lines = {one: dict(places_of(store, one.removeprefix("./"), later)) for one in lines}

    def places_in(self, entry: Entry) -> list[str]:
        return list(dict.fromkeys(place for pattern in self._patterns for place in self._named(entry, pattern)))

    def check_each_names_some(self, entries: Sequence[Entry], title: str, secrets: Secrets) -> None:
        """One that names nothing is a slip, and the undo would do less than was meant."""
        for pattern in self._patterns:
            if not any(self._named(entry, pattern) for entry in entries):
                files = set(map(journal.file_address, self._names[entries[-1].id][pattern]))
                parts = [(entry, effect) for entry in entries for effect in entry.effects]
                parts = [part for part in parts if journal.file_address(part[1].address) in files] or parts
                rows = [self._described(*part, secrets) for part in parts[:_LISTED]]
                rows += [f"and {len(parts) - _LISTED:,} more"] * (len(parts) > _LISTED)
                hint = "\n  ".join(["Its parts are:", *rows]) if parts else "No tracked file was changed."
                raise InputError(f"{pattern!r} is no part of {title}.", hint)

    def _described(self, entry: Entry, effect: Effect, secrets: Secrets) -> str:
        change = self._store.load(entry.id).change
        side, is_inner = change.before if effect.change == "deleted" else change.after, "#" in effect.address
        value = (planner.value_at(side, effect.address) or "") if is_inner else ""
        text = secrets.learn_from(change).mask(f"{effect.address}  {value}").removeprefix(effect.address)
        return f"{effect.change:8} {secrets.mask(effect.address)}  {shorten(' '.join(text.split()), 60)}".rstrip()

    def _named(self, entry: Entry, pattern: str) -> list[str]:
        if (key := (entry.id, pattern)) not in self._found:
            names = self._names[entry.id][pattern]
            if pattern in self._lines:
                place, index = self._lines[pattern].get(entry.id, ("", 0))
                self._found[key] = [self._alone(entry, place, index)] if self._is_part(entry, place) else []
            else:
                own = (*(effect.address for effect in entry.effects), *entry.lost)
                covered = [place for place in own if any(address.names(name, place) for name in names)]
                self._found[key] = covered or [name for name in names if self._is_part(entry, name)]
        return self._found[key]

    def _alone(self, entry: Entry, place: str, index: int) -> str:
        """A deleted line is listed by the number that it had, and so may share its address with this line."""
        change, line = _in_place(self._store.load(entry.id).change, entry), f"{place}{_AT_INDEX}{index}"
        whole, alone = (_without_inner(change, entry.effects, one) for one in (place, line))
        return line if whole.differing(alone) else place

    def _is_part(self, entry: Entry, place: str) -> bool:
        """An effect, or what lies inside one: a line of a new file, or a row of a table that is listed whole."""
        holders = [one.address for one in entry.effects if not one.source and address.within(place, one.address)]
        if holders and "#" in place and place not in holders:
            change = _in_place(self._store.load(entry.id).change, entry)
            with suppress(InputError):
                return bool(_without_inner(change, entry.effects, place).differing(change.after))
        return place in holders


def cut(entry: Entry, change: Change, gone: Collection[str], going: Collection[str]) -> tuple[Entry, Change]:
    """The entry and its change, as if it had made only what is `going`, and never what is `gone`."""
    if entry.undone_by_command and not gone:
        raise InputError(f"{entry.id} is undone by its own command, which takes back all of it.", "Undo it whole.")
    before = _without(change, entry, [*gone, *going])
    part = Change(before, _without(change, entry, gone) if gone else change.after)
    for root, kind in planner.vector_stores(part).items():
        if not kind.same(*(Unit(kind.tree(state, root)) for state in (before, change.before))):
            hint = f"Name all of it, with --only {address.join(root)}."
            raise InputError(f"That would leave the {kind.noun} {root} {HALF}.", hint)
    effects, lost = planner.effects(part), tuple(place for place in entry.lost if place in going)
    _check_each_goes(Change(change.before, before), set(going).difference(effect.address for effect in effects))
    return replace(entry, effects=effects, plan=planner.plan(part), workload_places=(), lost=lost), part


def _check_each_goes(rest: Change, places: Collection[str]) -> None:
    """A database takes no step that would break one of its constraints, so that place is still in the `rest`."""
    paths = {path for path, _ in map(address.split, places) if isinstance(rest.after.get(path), Dataset)}
    left = [one.address for one in planner.effects(rest) if address.split(one.address)[0] in paths] if paths else []
    if stuck := [place for place in left if place in places]:
        others = listed([place for place in left if place not in places], _LISTED)
        raise InputError(
            f"{listed(stuck, _LISTED)} cannot be undone alone: the rest of the change would not fit without that.",
            f"Add the parts that go with it to --only, or undo it whole. The other parts there are {others}.",
        )


def _without(change: Change, entry: Entry, places: Collection[str]) -> State:
    """The state after the change, with these places put back. InputError if a file cannot be cut so."""
    effects = entry.effects
    if all(effect.address in places for effect in effects):
        return change.before
    edit, edited = _in_place(change, entry), {effect.address for effect in effects if not effect.source}
    state = steps.run(tuple(Step("restore", place) for place in places if place in edited), edit)[0]
    own = {effect.address for effect in effects}
    for place in places:
        if place not in own and not any(address.within(place, other) for other in places if other != place):
            outcome = planner.rebase(Change(edit.after, _without_inner(edit, effects, place)), state)
            if outcome.conflicts:
                raise InputError(f"{place} cannot be told from the other parts.", "Name a larger place.")
            state = outcome.state
    packages = (units.unit_at(place, edit.before, edit.after) for place in places)
    state = units.restored(state, edit.before, filter(None, packages), with_lines=True)
    back = {new: old for new, old in inverse(journal.moves(entry)).items() if address.join(new) in places}
    return steps.without_emptied_folders(relocate(state, back, change.before), change, back)


def _without_inner(edit: Change, effects: Sequence[Effect], place: str) -> State:
    if line := re.fullmatch(rf"(.*#.*){_AT_INDEX}(\d+)", place):
        whole = _without_inner(edit, effects, line[1])
        return at_one_line(Change(edit.after, whole), address.split(place)[0], int(line[2]))
    is_new = any(effect.change == "created" and address.within(place, effect.address) for effect in effects)
    return steps.run((Step("remove" if is_new else "restore", place),), edit)[0]


def _in_place(change: Change, entry: Entry) -> Change:
    """As if its moves had come before it. An edit of a moved file is listed under the new name."""
    return Change(relocate(change.before, journal.moves(entry), change.after), change.after)


def _plain(pattern: str) -> str:
    name = pattern.removeprefix("./").rstrip("/#")
    return f"{line[1]}#L{line[2]}" if (line := LINE.fullmatch(name)) else name


def _with_both(names: Sequence[str], old: str, new: str) -> list[str]:
    pairs = (old, new), (new, old)
    others = (other + name[len(one) :] for name in names for one, other in pairs if address.within(name, one))
    return list(dict.fromkeys([*names, *others]))
