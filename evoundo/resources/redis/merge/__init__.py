"""The merger of Redis: databases compared and merged by key, field and item. It takes images or excerpts of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from evoundo.model import address
from evoundo.model.answers import NO_ANSWERS, Answers
from evoundo.model.change import Change, Dependent, Effect, Obstacle, OnConflict
from evoundo.model.content import Content
from evoundo.model.ignored_places import IgnoredPlaces
from evoundo.model.plan import Step
from evoundo.model.resource import RowsToCarry
from evoundo.model.state import State
from evoundo.resources.redis.image import EXPIRY, MAPS, RedisKey, ServerClock, alive, name_in, opened, place_of
from evoundo.resources.redis.merge.effects import KeyChange, changed_keys, places, shown, standing_at
from evoundo.resources.redis.merge.keys import KeyMerge
from evoundo.resources.redis.merge.renames import renames_in_the_way
from evoundo.resources.redis.merge.steps import with_parts_of, written
from evoundo.resources.redis.merge.tables import ends as ends
from evoundo.resources.redis.merge.tables import names_by_table
from evoundo.resources.redis.merge.tables import rows as rows

Pair = tuple[Content, Content]


def changes_between(before: Content, after: Content) -> Iterator[KeyChange]:
    with opened(before) as old, opened(after) as new:
        yield from changed_keys(old, new)


def _places(before: Content, after: Content) -> Iterator[tuple[str, Any, Any]]:
    return (place for change in changes_between(before, after) for place in places(*change))


def same(one: Content, other: Content) -> bool:
    return one is other or not any(changes_between(one, other))


def differences(path: str, before: Content, after: Content) -> list[Effect]:
    return [
        Effect(address.join(path, place), "created" if old is None else "deleted" if new is None else "modified")
        for place, old, new in _places(before, after)
    ]


def diff(path: str, before: Content, after: Content) -> str:
    lines = []
    for place, old, new in _places(before, after):
        lines.append(f"@@ {address.join(path, place)} @@\n")
        lines += [
            f"{sign}{line}\n" for sign, one in (("-", old), ("+", new)) for line in (shown(one) or "").splitlines()
        ]
    return "".join(lines)


def value_at(path: str, content: Content, place: str) -> str | None:
    name, _, part = place.partition("/")
    with opened(content) as image:
        return shown(standing_at(alive(image.get(name_in(name)), image.clock.time), part))


def excerpt(before: Content, after: Content) -> Pair:
    """The keys that differ, whole."""
    size = max(before.size, after.size)
    with opened(before) as old, opened(after) as new, opened(None, gain=size) as one, opened(None, gain=size) as other:
        one.clock = other.clock = ServerClock(max(old.clock.time, new.clock.time), new.clock.ahead)
        for name, was, now in changed_keys(old, new):
            one.put(name, was)
            other.put(name, now)
        return one.finish(), other.finish()


def merge(
    path: str,
    base: Content,
    target: Content,
    current: Content,
    on_conflict: OnConflict,
    *,
    forward: bool,
    answers: Answers | None = None,
) -> tuple[Content, list[Obstacle]]:
    """The time is that of the latest image. Only an image of the live server has a clock that runs."""
    if current is base:
        return target, []
    with opened(base) as old, opened(target) as new, opened(current, to_write=True, gain=target.size) as result:
        changes, now = list(changed_keys(old, new)), max(old.clock.time, new.clock.time, result.clock.now())
        keys = KeyMerge(path, now, partial((answers or NO_ANSWERS).restores, rest=on_conflict), forward=forward)
        renamed, is_edited = renames_in_the_way(changes, result, now), False
        for name, was, wanted in changes:
            found = alive(result.get(name), now)
            if name in renamed and not keys.conflict(place_of(name), was, wanted, found, renamed[name]):
                continue
            if (merged := keys.merged(name, was, wanted, found)) != found:
                result.put(name, merged)
                is_edited = True
        obstacles = list({one.address: one for one in reversed(keys.obstacles)}.values())[::-1]
        if not is_edited or (obstacles and on_conflict == "raise" and answers is None):
            return current, obstacles
        result.clock = ServerClock(now, result.clock.ahead)
        return result.finish(), obstacles


def rewound(path: str, current: Content, changes: Iterable[Pair]) -> tuple[Content, bool]:
    """The journal has whole keys, so each is simply put back."""
    with opened(current, to_write=True) as result:
        for before, after in changes:
            for name, old, _ in changes_between(before, after):
                result.put(name, old)
        result.clock = ServerClock(result.clock.now(), result.clock.ahead)
        return result.finish(), True


def run_steps(path: str, steps: Sequence[Step], before: Content | None, after: Content) -> Content:
    with opened(before) as witness, opened(after, to_write=True, gain=before.size if before else 0) as result:
        for restores, group in groupby(steps, key=lambda step: step.op == "restore"):
            parts = defaultdict(set)
            for step in group:
                name, _, part = address.split(step.address)[1].partition("/")
                if restores:
                    parts[name_in(name)].add(part)
                else:
                    result.put(name_in(name), written(result.get(name_in(name)), part, step))
            for name, own in parts.items():
                result.put(name, with_parts_of(result.get(name), witness.get(name), own))
        return result.finish()


def with_ignored_from(path: str, own: Content | None, source: Content, ignored: IgnoredPlaces) -> Content | None:
    if own is None:
        return None
    with opened(own) as old, opened(source) as new, opened(own, to_write=True, gain=source.size) as result:
        is_edited = False
        for name, key, other in changed_keys(old, new):
            if (wanted := _with_ignored_parts(name, key, other, ignored)) != key:
                result.put(name, wanted)
                is_edited = True
        content = result.finish() if is_edited else own
    return source if is_edited and same(content, source) else content


def _with_ignored_parts(
    name: str, key: RedisKey | None, other: RedisKey | None, ignored: IgnoredPlaces
) -> RedisKey | None:
    if not ignored.divide((name,)):
        return other if ignored.covers((name,)) else key
    members = {member for side in (key, other) if side and side.type in MAPS for member in side.value}
    if not members and ignored.covers_the_rest_of((name,)):
        return other
    parts = [place_of(member) for member in members if ignored.covers((name, member))]
    return with_parts_of(key, other, parts + [EXPIRY] * ignored.covers((name, EXPIRY)))


def outline(content: Content, near: str) -> dict[str, tuple[str, ...]] | None:
    with opened(content) as image:
        starts = (name_in(near)[:length] for length in (len(near), len(near) // 2, 2, 0))
        return {place_of(name): () for start in starts for name in image.names_from(start, 200)}


def filled(content: Content) -> list[str]:
    return list(names_by_table(content))


own_tables = filled


def without_later_rows(
    path: str, after: Content | None, now: Content, tables: Iterable[str]
) -> tuple[Content, list[str]]:
    tables = list(tables)
    with opened(after) as old, opened(now, to_write=True) as result:
        for names in (names_by_table(side).get(table, ()) for side in (after, now) if side for table in tables):
            for name in names:
                result.put(name, old.get(name))
        return result.finish(), tables


def with_rows_of(job: RowsToCarry) -> tuple[Content, int, str]:
    return job.later, 0, "keys in Redis cannot be carried"


def combined(path: str, old: Content, new: Content) -> tuple[Content, bool]:
    """An attached server is never made anew."""
    return old, False


def with_ignored_cells_of(excerpt: Content, present: Content, ignored: IgnoredPlaces) -> Content:
    """An ignored field is the same in both excerpts, so a merge passes over it."""
    return excerpt


def same_schema(one: Content, other: Content) -> bool:
    return True


def tied_tables(content: Content) -> list[tuple[str, str]]:
    return []


def tied_changes(before: Content, after: Content) -> list[tuple[str, str]]:
    return []


def moved_values(before: Content, after: Content) -> list[tuple[str, str]]:
    """The places of two keys, for each value that one has lost and the other gained, as by RENAME or LMOVE."""
    lost, gained = dict[str | None, str](), dict[str | None, str]()
    for place, old, new in _places(before, after):
        name, _, part = place.partition("/")
        if old is None or new is None:
            for value in _values(new if old is None else old, part):
                (lost if new is None else gained)[value] = name
    return [(lost[value], gained[value]) for value in lost.keys() & gained.keys()]


def _values(value: Any, part: str) -> list[str | None]:
    if isinstance(value, RedisKey):
        return list(value.value) if value.type in ("list", "set", "zset") else [shown(value)]
    return [name_in(part) if isinstance(value, bool | float) else shown(value)]


def upgraded(before: Content, after: Content) -> Pair:
    return before, after


def broken_uses(edit: Change, target: State, origin_of: Callable[[str], str]) -> list[Dependent]:
    return []
