"""Cuts a change into the smallest pieces that may stay or go alone: some files, or some places in one file."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product

from evoundo.model import address
from evoundo.model.change import Change, Effect
from evoundo.model.plan import Step
from evoundo.model.policy import POLICY_FILE
from evoundo.model.state import Dataset, Excerpt, File, Image, State
from evoundo.model.suffixes import holds_settings
from evoundo.planner import steps
from evoundo.planner.inodes import text_of, value_at
from evoundo.planner.parts import PROSE, imports, split, tied_together
from evoundo.resources.table import DATASETS

_SCRIPTS = (".sh", ".bash", ".sql")
_LARGEST_SCRIPT = 1 << 20


@dataclass(frozen=True)
class Piece:
    places: tuple[str, ...]  # addresses, of whole files too
    removes: bool  # it deletes a file, a key or a name at the top of one, or more than half of its text

    @cached_property
    def paths(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(address.split(place)[0] for place in self.places))


def pieces(change: Change, effects: Sequence[Effect], apart: Collection[str]) -> list[Piece]:
    """Settings are cut by their top keys, code by its names, and a dataset by its tables and the rows `apart`."""
    by_path: dict[str, list[Effect]] = defaultdict(list)
    for effect in effects:
        by_path[address.split(effect.address)[0]].append(effect)
    groups: list[list[str]] = []
    for part in split(change, finely=True):
        cut = _places(change, path := part.paths[0], by_path[path], apart) if len(part.paths) == 1 else []
        groups += cut if len(cut) > 1 else [[*map(address.join, part.paths)]]
    places = [place for group in groups for place in group]
    ties = [*((group[0], place) for group in groups for place in group), *_ties_to_code(change, by_path, set(places))]
    ties += _ties_to_modules(change, by_path, set(places))
    if _is_a_wipe(change):  # where a part of it is refused, the rest is no work that stands alone
        deleted = (address.split(effect.address) for effect in effects if effect.change == "deleted")
        ties += [(address.join(path), "/deleted") for path, place in deleted if not place]
    removed = {effect.address for effect in effects if effect.change == "deleted" and _is_at_the_top(change, effect)}
    removed |= {address.join(path) for path in change.paths if _is_removed(change, path)}
    return [Piece(tuple(group), not removed.isdisjoint(group)) for group in tied_together(places, ties)]


def with_pieces(change: Change, chosen: Collection[Piece], every: Sequence[Piece]) -> State:
    """The state before the change, with only these of its pieces made. InputError if a file cannot be cut so."""
    chosen, paths = set(chosen), {path for piece in chosen for path in piece.paths}
    state = change.before.edit({path: change.after.get(path) for path in paths})
    left_out = (place for piece in every if piece not in chosen for place in piece.places)
    plan = tuple(Step("restore", place) for place in left_out if address.split(place)[0] in paths)
    return steps.run(plan, Change(change.before, state))[0] if plan else state


def _is_a_wipe(change: Change) -> bool:
    """Whether it removes the policy, or most of what stands at the top."""
    gone = [path for path in change.paths if "/" not in path and path not in change.after]
    return POLICY_FILE in gone or (len(gone) > 1 and 2 * len(gone) > sum("/" not in path for path in change.before))


def _ties_to_code(
    change: Change, by_path: Mapping[str, Sequence[Effect]], places: Collection[str]
) -> Iterator[tuple[str, str]]:
    """A key, a table or a column that comes or goes belongs with the code that starts or ceases to name it."""
    named: dict[tuple[str, str], list[str]] = defaultdict(list)
    for path, effects in by_path.items():
        is_dataset = isinstance(change.after.get(path), Dataset)
        for effect in effects if is_dataset or holds_settings(path) else ():
            above, _, name = address.split(effect.address)[1].rpartition("/")
            is_row = is_dataset and above and not name.startswith(".")
            if effect.change != "modified" and not is_row and name.lstrip(".")[:1].isidentifier():
                place = effect.address if effect.address in places else address.join(path)
                named[effect.change, name.lstrip(".")].append(place)
    for path in change.paths if named else ():
        if address.is_code(path) or path.endswith(_SCRIPTS):
            texts = (text_of(state.get(path), _LARGEST_SCRIPT) or "" for state in (change.before, change.after))
            old, new = (Counter(re.findall(r"\w+(?:-\w+)*", text)) for text in texts)
            uses = [*(("deleted", word) for word in old - new), *(("created", word) for word in new - old)]
            if used := [place for use in uses for place in named.get(use, ())]:
                yield from ((address.join(path), place) for place in (*used, *(one.address for one in by_path[path])))


def _ties_to_modules(
    change: Change, by_path: Mapping[str, Sequence[Effect]], places: Collection[str]
) -> Iterator[tuple[str, str]]:
    """A file belongs with what it names in a module that it imports. A module that comes or goes counts whole."""

    def own(path: str) -> list[str]:
        return [one.address for one in by_path[path] if one.address in places] or [address.join(path)]

    sides = change.before, change.after
    files = [
        path for path in change.file_paths if not (path.lower().endswith(PROSE) or address.bundle_of(path, *sides))
    ]
    for user, module in set(imports(change, files)):
        text = "\n".join(text_of(state.get(user), _LARGEST_SCRIPT) or "" for state in sides)
        words = set(re.findall(r"[\w$]+", text))
        names = {one.address: _top_name(one.address) for one in by_path[module]} or {address.join(module): ""}
        used = (place for place, name in names.items() if name in words or not name.isidentifier())
        if user != module:
            yield from product(own(user), {place if place in places else address.join(module) for place in used})


def _top_name(place: str) -> str:
    return re.split(r"[./]", address.split(place)[1])[0]


def _is_at_the_top(change: Change, effect: Effect) -> bool:
    """What is deleted from one section or one table is a single piece already."""
    path, place = address.split(effect.address)
    return isinstance(change.after.get(path), File) and "/" not in place.lstrip("/")


def _is_removed(change: Change, path: str) -> bool:
    old, new = change.before.get(path), change.after.get(path)
    return new is None or (isinstance(old, File) and isinstance(new, File) and 2 * new.content.size < old.content.size)


def _places(change: Change, path: str, effects: Sequence[Effect], apart: Collection[str]) -> list[list[str]]:
    old, new = change.before.get(path), change.after.get(path)
    if len(effects) < 2 or any(effect.source or not address.split(effect.address)[1] for effect in effects):
        return []
    if isinstance(old, File) and isinstance(new, File) and holds_settings(path):
        ties = _ties_of_keys(change, path, effects)
    elif isinstance(old, File) and isinstance(new, File) and address.is_code(path):
        ties = _ties_of_symbols(change, path, effects)
    elif isinstance(old, Image | Excerpt) and isinstance(new, Image | Excerpt):
        merger = DATASETS[new.kind].merger
        declared = merger.tied_tables(old.content) + merger.tied_tables(new.content)
        tied = merger.tied_changes(old.content, new.content) + merger.moved_values(old.content, new.content)
        ties = _ties_of_rows(path, effects, apart, _tied_places(effects, declared, tied))
    else:
        return []
    return tied_together([effect.address for effect in effects], ties)


def _ties_of_keys(change: Change, path: str, effects: Sequence[Effect]) -> Iterator[tuple[str, str]]:
    """The keys of a section, such as a model and its provider, make sense only together. So do most items of a list."""
    created = {one.address: one.address.rpartition("/")[2] for one in effects if one.change == "created"}
    for effect in effects:
        top = address.split(effect.address)[1].lstrip("/").partition("/")[0]
        if not _is_appended_record(change, effect):
            yield effect.address, path if top.isdigit() else address.join(path, f"/{top}")
        if effect.change == "deleted":  # it may be one of the new keys under another name
            yield from ((effect.address, new) for new in created)
        elif created:  # it may point at one of them
            words = set(re.findall(r"[\w-]+", value_at(change.after, effect.address) or ""))
            yield from ((effect.address, new) for new, name in created.items() if name in words)


def _is_appended_record(change: Change, effect: Effect) -> bool:
    """Such as a job: an item with an id of its own, at the end of a list at the top."""
    is_new_item = effect.change == "created" and re.fullmatch(r"(/[^/]+)?/\d+", address.split(effect.address)[1])
    if not is_new_item or value_at(change.before, effect.address) is not None:
        return False
    return value_at(change.after, f"{effect.address}/id") is not None


def _ties_of_symbols(change: Change, path: str, effects: Sequence[Effect]) -> Iterator[tuple[str, str]]:
    """A function or a class goes with each changed name that it uses or used. An import goes with all."""
    tops = {effect.address: _top_name(effect.address) for effect in effects}
    for place, top in tops.items():
        text = " ".join(value_at(state, address.join(path, top)) or "" for state in (change.before, change.after))
        used = {top, *re.findall(r"[\w$]+", text)} if top.isidentifier() and text.strip() else set(tops.values())
        yield from ((place, name) for name in used.intersection(tops.values()))
    deleted, created = ([one.address for one in effects if one.change == kind] for kind in ("deleted", "created"))
    yield from product(deleted, created)  # one may be the other under a new name


def _tied_places(
    effects: Sequence[Effect], declared: Sequence[tuple[str, str]], tied: Sequence[tuple[str, str]]
) -> list[tuple[str, str]]:
    """The rows and whole tables that go together. `declared` has the tables that a foreign key or a trigger joins."""
    places = [address.split(effect.address)[1].partition("/") for effect in effects]
    reshaped = {table for table, _, row in places if not row or row.startswith(".")}
    changed = {table for table, _, _ in places}
    pairs = [*tied, *(pair for pair in declared if reshaped.intersection(pair))]
    # Such as notes_fts or vec_notes: an index that the program keeps itself. Nothing says which rows belong together.
    alike = ((one, other) for one, other in permutations(changed, 2) if f"_{one}_" in f"_{other}_")
    pairs += [pair for pair in alike if pair[::-1] not in declared]
    pairs = [pair for pair in pairs if all(place.partition("/")[0] in changed for place in pair)]
    return pairs + [(table, "/schema") for table in reshaped]


def _ties_of_rows(
    path: str, effects: Sequence[Effect], apart: Collection[str], tied: Sequence[tuple[str, str]]
) -> Iterator[tuple[str, str]]:
    """A table's new rows are one piece, and its other rows another, but for those that go with what is `apart`."""
    by_place = {address.split(effect.address)[1]: effect for effect in effects}
    tables, ends = {place: place.partition("/")[0] for place in by_place}, set[str]().union(*tied)
    in_whole_tables = [(place, table) for place, table in tables.items() if table in ends]
    for group in tied_together([*by_place], [*tied, *in_whole_tables]):
        yield from ((by_place[group[0]].address, by_place[place].address) for place in group)
        named = [one for one in group if by_place[one].address in apart or address.join(path, tables[one]) in apart]
        for place in named or group:
            effect = by_place[place]
            kind = "apart" if effect.address in apart else "new" if effect.change == "created" else "old"
            yield effect.address, f"{tables[place]}/{kind}"
