"""The oracle of Redis. It shares the image's format with the merger, and nothing else."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.drift import Aim
from evoundo.model.errors import DamagedDataset
from evoundo.model.mismatch import Mismatch
from evoundo.model.resource import Holdings
from evoundo.model.scope import Scope
from evoundo.model.state import Excerpt, Image
from evoundo.resources.redis.image import EXPIRY, GROUP, MAPS, RedisKey, ServerClock, opened, place_of, shown_time
from evoundo.resources.redis.oracle.drift import KeyDrifts, left_at

_WHOLE = 128 << 10  # bytes, up to which an image is its own sample
_CHANGED, _STEADY, _MEMBERS = 48, 200, 100  # how many a sample keeps


def aims(change: Change, paths: Sequence[str], scope: Scope) -> Iterator[Aim]:
    for path in paths:
        match change.before.get(path), change.after.get(path):
            case (Image("redis") | Excerpt("redis")) as before, (Image("redis") | Excerpt("redis")) as after:
                yield from KeyDrifts(path, before, after, scope.ignored_in(path)).aims()


def _differing(one: Content | None, other: Content) -> Iterator[tuple[str, RedisKey | None, RedisKey | None]]:
    with opened(one) as first, opened(other) as second:
        now = max(first.clock.time, second.clock.time)
        for name, old, new in first.unlike(second):
            if (old := left_at(old, now)) != (new := left_at(new, now)):
                yield name, old, new


def _parts(name: str, key: RedisKey | None) -> dict[str, Any]:
    if key is None:
        return {}
    place = place_of(name)
    members = {place_of(name, member): value for member, value in key.value.items()} if key.type in MAPS else {}
    return {place: key.type if key.type in MAPS else key.value, **members, f"{place}/{EXPIRY}": shown_time(key.expires)}


def _text(value: Any) -> str | None:
    text = value if isinstance(value, str) else repr(value)
    return None if value is None else text.encode(errors="backslashreplace").decode()


def mismatches(path: str, expected: Content, actual: Content, *, exact: bool) -> Iterator[Mismatch]:
    for name, old, new in _differing(expected, actual):
        wanted, found = _parts(name, old), _parts(name, new)
        if not (old and new and old.type == new.type):
            wanted, found = ({place_of(name): f"{key.type} {_text(key.value)}"} if key else {} for key in (old, new))
        yield from _unlike(path, wanted, found)


def writes(path: str, earlier: Content | None, content: Content) -> Iterator[Mismatch]:
    for name, old, new in _differing(earlier, content):
        yield from _unlike(path, _parts(name, old), _parts(name, new))


def _unlike(path: str, one: dict[str, Any], other: dict[str, Any]) -> Iterator[Mismatch]:
    places = (place for place in one | other if one.get(place) != other.get(place))
    return (Mismatch(address.join(path, place), _text(one.get(place)), _text(other.get(place))) for place in places)


def holdings(path: str, content: Content, earlier: Holdings | None) -> Holdings:
    """Keys count together up to the first `:`, since the rest of a name may differ in each run."""
    found: Holdings = {}
    with opened(content) as image:
        now = image.clock.time
        for name, stored in image:
            if key := left_at(stored, now):
                items = key.value.items() if key.type in MAPS else key.value if key.type == "list" else [key.value]
                start, colon, _ = name.partition(":")
                held = found.setdefault(address.join(path, place_of(start + ":*" * len(colon))), Counter())
                held.update(hash((name, repr(item))) for item in items)
    return found


def sample(before: Content, after: Content) -> tuple[Content, Content]:
    if max(before.size, after.size) <= _WHOLE:
        return before, after
    with opened(before) as old, opened(after) as new, opened(None) as one, opened(None) as other:
        one.clock = other.clock = ServerClock(max(old.clock.time, new.clock.time), new.clock.ahead)
        counts: Counter[object] = Counter()
        for name, was, now in _differing(before, after):
            counts[sort := (was and was.type, now and now.type)] += 1
            if counts[sort] <= max(2, _CHANGED // len(counts)):
                for table, key in zip((one, other), _shortened(was, now), strict=True):
                    table.put(name, key)
        for name, key in islice(((name, key) for name, key in old if key == new.get(name)), _STEADY):
            if len(repr(key.value)) <= _WHOLE // 16:
                one.put(name, key)
                other.put(name, key)
        return one.finish(), other.finish()


def _shortened(old: RedisKey | None, new: RedisKey | None) -> list[RedisKey | None]:
    """Without the middle of the members that both have, or of all in a key that came or went."""
    like = old or new
    if not like or like.type not in (*MAPS, "list") or (one := old or like).type != (other := new or like).type:
        return [old, new]
    first, second = (Counter(key.value) if like.type == "list" else key.value for key in (one, other))
    steady = [member for member in first if first[member] == second.get(member)]
    surplus = {member for member in steady[_MEMBERS:-_MEMBERS] if not member.startswith(GROUP)}

    def shortened(key: RedisKey) -> RedisKey:
        left = [member for member in key.value if member not in surplus]
        return replace(key, value=left if key.type == "list" else {member: key.value[member] for member in left})

    return [key and shortened(key) for key in (old, new)]


def is_valid(path: str, content: Content) -> bool:
    return not gaps(content)


def gaps(content: Content) -> list[str]:
    try:
        with opened(content) as image:
            Counter(type for _, type in image.types())
    except DamagedDataset as error:
        return [f"cannot be read ({error.message})"]
    return []
