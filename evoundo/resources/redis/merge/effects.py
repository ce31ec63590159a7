"""Which keys differ between two images, at which places, and what stands there."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple
from zlib import crc32

from evoundo.resources.redis.image import (
    EXPIRY,
    KNOWN,
    MAPS,
    KeyTable,
    RedisKey,
    alive,
    as_bytes,
    name_in,
    place_of,
    shown_time,
    with_fields_alive,
)
from evoundo.resources.redis.merge.lists import readings


class KeyChange(NamedTuple):
    name: str
    old: RedisKey | None
    new: RedisKey | None


def changed_keys(before: KeyTable, after: KeyTable) -> Iterator[KeyChange]:
    """A key that has expired by the later of their times counts as absent, unless it lives on in the other."""
    now = max(before.clock.time, after.clock.time)
    for name, old, new in before.unlike(after):
        if (pair := (alive(old, now), alive(new, now)))[0] == pair[1]:
            continue
        if old and new and not all(pair) and have_in_common(old, new):
            pair = with_fields_alive(old, now), with_fields_alive(new, now)
        yield KeyChange(name, *pair)


def have_in_common(one: RedisKey, other: RedisKey) -> bool:
    if one.type != other.type or one.type not in (*MAPS, "list"):
        return (one.type, one.value) == (other.type, other.value)
    if one.type == "list":
        return not set(one.value).isdisjoint(other.value)
    return any(other.value.get(member) == value for member, value in one.value.items())


def places(name: str, old: RedisKey | None, new: RedisKey | None) -> Iterator[tuple[str, Any, Any]]:
    """Each with its two values. An item of a list has its index in the list that holds it."""
    if not (old and new) or old.type != new.type or (old.type not in (*MAPS, "list") and old.value != new.value):
        yield place_of(name), old, new
        return
    was, now = (old.value, new.value) if old.type in MAPS else ({}, {})
    if old.type == "list":
        pairs = kept_items(old, new)
        was, now = dict(enumerate(old.value)), dict(enumerate(new.value))
        for i, j in pairs:
            del was[i], now[j]
    for member in was | now:
        if old.type == "list" or was.get(member) != now.get(member):
            yield place_of(name, str(member)), was.get(member), now.get(member)
    if old.expires != new.expires:
        yield f"{place_of(name)}/{EXPIRY}", shown_time(old.expires), shown_time(new.expires)


def kept_items(old: RedisKey, new: RedisKey) -> list[tuple[int, int]]:
    return readings(old.value, new.value)[0]


def standing_at(key: RedisKey | None, part: str) -> Any:
    if key is None or not part:
        return key
    if part == EXPIRY:
        return shown_time(key.expires)
    if key.type == "list":
        return key.value[int(part)] if part.isdecimal() and int(part) < len(key.value) else None
    return key.value.get(name_in(part)) if key.type in MAPS else None


def shown(value: Any) -> str | None:
    """A key, or what stands at a place in one, as text for people."""
    if value is None:
        return None
    if isinstance(value, RedisKey):
        if value.expires is not None:
            return f"{shown(replace(value, expires=None))} (expires {shown_time(value.expires)})"
        if value.type not in KNOWN:
            return f"a value of the type {value.type}, whose dump has the checksum {crc32(as_bytes(value.value)):08x}"
        inner = list(value.value) if value.type == "set" else value.value
        return shown(inner) if value.type == "string" else f"{value.type} {shown(inner)}"
    text = value if isinstance(value, str) else "a member" if value is True else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace").replace("\0", "\\x00")
