"""What `protect` and `review` reach besides the paths that they spell: link targets, and places inside a file."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from evoundo import planner
from evoundo.model import address
from evoundo.model.change import Change, Effect
from evoundo.model.content import Content
from evoundo.model.links import links_on_the_way
from evoundo.model.patterns import GLOB, GuardedKeys, PlacePattern, Rule, RuleSet, path_matcher
from evoundo.model.policy import POLICY_FILE, Location
from evoundo.model.scope import Scope
from evoundo.model.state import Dataset, Excerpt, File, Folder, Image, Inode, Link, State, content_of
from evoundo.planner.inodes import differences
from evoundo.resources.files.guarded_values import guarded_values, has_keys, is_judged_by_value, values_touched
from evoundo.resources.files.includes import changed_among, included
from evoundo.resources.files.lookup import KeyedFile, NotByKey
from evoundo.resources.table import DATASETS

_EXPIRY = "/~expiry"  # of a key in Redis, whose fields all go with it
_CELL = re.compile(r"(\w+)/\*/.")  # as in `jobs/*/spec/command`: a table, any row, a column, and keys of its JSON


def through_links(scope: Scope, change: Change) -> Scope:
    """A write through a link is observed at its target, so a pattern that names a link must guard that too."""
    settings = scope.settings
    protect, review = (
        tuple(target for state in (change.before, change.after) for target in _targets(rules, state, settings.location))
        for rules in (
            [Rule(POLICY_FILE, POLICY_FILE), *_with_inner_links(scope.protect, change.before)],
            _with_inner_links(scope.review, change.before),
        )
    )
    if not (protect or review):
        return scope
    return Scope(replace(settings, protect=settings.protect + protect, review=settings.review + review))


def _with_inner_links(rules: RuleSet, state: State) -> list[Rule]:
    """The rules, and one more for each guarded link in a folder that they name."""
    named = {GLOB.split(rule.stem)[0].rstrip("/") for rule in rules.rules}
    folders = tuple(f"{path}/" for path in named if isinstance(state.get(path), Folder))
    links = [path for path in state if path.startswith(folders) and isinstance(state[path], Link)] if folders else []
    whole = [Rule(link, link) for link in links if rules.cover(link, True)]
    inner = (replace(rule, path=link) for link in links for rule in rules.places_in(link))
    return [*rules.with_exceptions, *whole, *inner]


def _targets(rules: Iterable[Rule], state: State, location: Location) -> Iterator[str]:
    """Each link on the way, and where it leads in the harness."""
    for rule in rules:
        for link, path in links_on_the_way(state.get, rule.stem, location):
            if not rule.is_exception:
                yield f"/{link}"
            if path:
                yield "!" * rule.is_exception + address.join(f"/{path}", rule.place)


def places_touched(change: Change, path: str, rules: Sequence[Rule]) -> dict[str, str]:
    """The addresses at which the change of one file touches these rules. Each has a reason, unless that is evident."""
    old, new = change.before.get(path), change.after.get(path)
    guarding = [rule for rule in rules if not rule.is_exception]
    if isinstance(old, Dataset | None) and isinstance(new, Dataset) and len(guarding) < len(rules):
        try:
            return _in_tables(change, path, rules)
        except NotByKey as error:
            return whole_file(path, str(error), guarding)
    by_value = []
    if isinstance(old, File | None) and isinstance(new, File | None):
        by_value = [rule for rule in rules if is_judged_by_value(path, rule, rules)]
    try:
        hits = values_touched(path, content_of(old), content_of(new), by_value)
    except NotByKey as error:
        return whole_file(path, str(error), guarding)
    others = [rule for rule in guarding if rule not in by_value]
    return hits | (_effects_touching(change, path, others) if others else {})


def touches_any(change: Change, patterns: Sequence[str], *, if_unread: bool) -> bool:
    """Whether the change touches a place that these addresses name, also in a file that their file includes."""
    rules = RuleSet(patterns, Location())
    files = [rule.path for rule in rules.rules]
    if not (changed := changed_among(files, change)):
        return False
    for path in filter(path_matcher(files), {*change.after, *changed}):
        own = rules.places_in(path)
        if not has_keys(path):
            if path in changed and places_touched(change, path, own):
                return True
            continue
        try:
            was, now = (_values_at(state, path, own) for state in (change.before, change.after))
        except NotByKey:
            if if_unread:
                return True
        else:
            if was != now:
                return True
    return False


def _values_at(state: State, path: str, rules: Sequence[Rule]) -> list[dict[str, list[str]]]:
    parts = [(path, ""), *included(state, path)]
    found = (guarded_values(file, content_of(state.get(file)), rules, under)[0] for file, under in parts)
    return [values for values in found if values]


def _in_tables(change: Change, path: str, rules: Sequence[Rule]) -> dict[str, str]:
    """For a dataset that has an exception. The rows of a table whose cells a pattern names are judged by value."""
    old, new = change.before.get(path), change.after[path]
    coarse = [rule for rule in rules if not _CELL.match(rule.place)]
    if old is None:  # as for a new settings file, only what it holds counts
        filled = DATASETS[new.kind].merger.filled(new.content) if isinstance(new, Image) else None
        if filled is None:
            raise NotByKey(_what_became_of(old, new))
        hits = {address.join(path, table): "" for table in filled}
    else:
        hits = _effects_touching(change, path, [rule for rule in coarse if not rule.is_exception])
    keys = GuardedKeys(coarse, ignore_case=True)
    hits = {hit: why for hit, why in hits.items() if keys.may_lie_in(address.split(hit)[1].removesuffix(_EXPIRY))}
    for table in dict.fromkeys(cell[1] for rule in rules if (cell := _CELL.match(rule.place))):
        was, now = _rows(old, table), _rows(new, table)
        for row in (row for row in was | now if was.get(row) != now.get(row)):
            sides = (
                Content(json.dumps({table: {"row": side[row]} if row in side else {}}).encode()) for side in (was, now)
            )
            if values_touched("row.json", next(sides), next(sides), rules):
                hits.setdefault(address.join(path, row), "")
            else:
                hits.pop(address.join(path, row), None)
    return hits


def _rows(inode: Inode | None, table: str) -> dict[str, dict[str, object]]:
    if inode is None:
        return {}
    rows = DATASETS[inode.kind].merger.rows(inode.content, table) if isinstance(inode, Image | Excerpt) else None
    if rows is None:
        raise NotByKey("cannot be read row by row")
    return rows


def _effects_touching(change: Change, path: str, rules: Sequence[Rule]) -> dict[str, str]:
    """The effects do not show all: a value also changes with its alias, or when its list shifts. So what stands at each
    guarded place is compared too, and if that cannot be read, the whole file counts.
    """
    old, new = change.before.get(path), change.after.get(path)
    try:
        if isinstance(old, File) and isinstance(new, File) and old.mode == new.mode:
            places = dict(_in_file(path, old, new, rules))
        elif isinstance(old, Dataset) and isinstance(new, Dataset):
            places = dict(_in_dataset(change, path, rules))
        else:
            raise NotByKey(_what_became_of(old, new))
    except NotByKey as error:
        return whole_file(path, str(error), rules)
    return {address.join(path, place): why for place, why in places.items()}


def whole_file(path: str, cause: str, rules: Sequence[Rule]) -> dict[str, str]:
    names = ", ".join(dict.fromkeys(address.join(path, rule.place) for rule in rules))
    return {address.join(path): f"It {cause}, so the change counts as touching {names}."}


def _what_became_of(old: Inode | None, new: Inode | None) -> str:
    if old is None or new is None:
        return "was created or moved here" if new else "was deleted or moved away"
    if old.kind != new.kind:
        return f"was replaced by a {new.kind}"
    return "leads elsewhere now" if isinstance(new, Link) else "had its mode changed"


def _in_file(path: str, old: File, new: File, rules: Sequence[Rule]) -> Iterator[tuple[str, str]]:
    before, after = KeyedFile(path, old.content), KeyedFile(path, new.content)
    values = [(before.values(rule.place), after.values(rule.place)) for rule in rules]
    effects = [] if before.meaning == after.meaning else differences(path, old, new)
    places = _places(effects)
    for rule, (was, now) in zip(rules, values, strict=True):
        pattern = before.pattern(rule.place)
        named = [place for place in places if pattern.covers(place) or pattern.lies_in(place)]
        moved = [place for place in was | now if was.get(place) != now.get(place)]
        # An effect above the guarded place says less than the place does.
        named = [place for place in named if not any(inner.startswith(f"{place}/") for inner in moved)]
        yield from ((place, "") for place in named)
        for place in moved:
            if not any(_overlap(path, place, other) for other in named):
                is_evident = any(_overlap(path, place, other) for other in places)
                yield place, "" if is_evident else "An edit elsewhere in the file changes what stands here."
        was, now = before.overrides(rule.place), after.overrides(rule.place)
        for place in was | now:
            if was.get(place) != now.get(place) and not (named or moved):
                guarded = address.join(path, rule.place)
                yield place, f"A spread, or a computed or repeated key, changed here. It may replace {guarded}."


def _in_dataset(change: Change, path: str, rules: Sequence[Rule]) -> Iterator[tuple[str, str]]:
    effects = differences(path, change.before[path], change.after[path])
    places = _places(effects)
    for rule in rules:
        pattern = PlacePattern(rule.place, dots_nest=True, ignore_case=True)
        if named := [place for place in places if pattern.covers(place) or pattern.lies_in(place)]:
            yield from ((place, "") for place in named)
            continue
        table, _, part = rule.place.removeprefix("/").partition("/")
        in_table = PlacePattern(table, ignore_case=True).covers
        for place, effect in zip(places, effects, strict=True):
            if not in_table(place):
                continue
            if "/" not in place.removesuffix(_EXPIRY):
                yield place, f"That takes in {address.join(path, rule.place)}."
            # Rows and columns cross, and an effect names only one of the two.
            elif part.startswith(".") and "/." not in place and effect.change == "modified":
                yield place, f"The row was edited, which counts as touching {address.join(path, rule.place)}."
            elif not part.startswith(".") and "/." in place and _row_differs(change, path, f"{table}/{part}"):
                yield place, f"The column is part of {address.join(path, rule.place)}."


def _row_differs(change: Change, path: str, row: str) -> bool:
    old, new = (planner.value_at(state, address.join(path, row)) for state in (change.before, change.after))
    return old != new or old is None or bool(GLOB.search(row))


def _places(effects: Sequence[Effect]) -> list[str]:
    places = [address.split(effect.address)[1] for effect in effects]
    if not all(places):
        raise NotByKey("changed in a way that has no finer address than the file")
    return places


def _overlap(path: str, one: str, other: str) -> bool:
    return address.overlap(address.join(path, one), address.join(path, other))
