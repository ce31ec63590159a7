"""Carries out the steps of a plan that lie inside one key."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from evoundo.model.errors import InputError
from evoundo.model.plan import Step
from evoundo.resources.redis.image import EXPIRY, MAPS, RedisKey, name_in
from evoundo.resources.redis.merge.effects import kept_items


def with_parts_of(key: RedisKey | None, source: RedisKey | None, parts: Collection[str]) -> RedisKey | None:
    """The key with these places in it as `source` has them. The empty one stands for all of it."""
    if "" in parts or not (like := key or source) or (key and source and key.type != source.type):
        return source if "" in parts else key
    nothing = replace(like, value=[] if like.type == "list" else {} if like.type in MAPS else like.value)
    own, other = key or nothing, source or nothing
    value = own.value
    if like.type == "list":
        value, i, j = [], 0, 0
        for next_i, next_j in (*kept_items(other, own), (len(other.value), len(own.value))):
            value += [other.value[at] for at in range(i, next_i) if str(at) in parts]
            value += [own.value[at] for at in range(j, next_j) if str(at) not in parts] + own.value[next_j : next_j + 1]
            i, j = next_i + 1, next_j + 1
    elif like.type in MAPS:
        value = own.value | {name_in(part): other.value.get(name_in(part)) for part in parts if part != EXPIRY}
        value = {member: one for member, one in value.items() if one is not None}
    if value in ([], {}) and not (like.type == "stream" and key and source):
        return None
    result = replace(own, value=value, expires=other.expires if EXPIRY in parts else own.expires)
    return result if key or like.type in (*MAPS, "list") else None


def written(key: RedisKey | None, part: str, step: Step) -> RedisKey | None:
    """A `remove` or a `set`."""
    if step.op == "remove" and part == EXPIRY:
        return replace(key, expires=None) if key else None
    if step.op == "remove":
        return with_parts_of(key, replace(key, value={}) if key and part and key.type == "stream" else None, [part])
    if step.op == "set" and isinstance(step.value, str) and step.value.encode(errors="replace").decode() == step.value:
        if not part:
            return RedisKey("string", step.value, key.expires if key else None)
        if part != EXPIRY and (own := key or RedisKey("hash", {})).type == "hash":
            return replace(own, value=own.value | {name_in(part): step.value})
    hint = "In Redis, `restore` and `remove` take any place, and `set` takes text for a string or a field of a hash."
    raise InputError(f"Cannot carry out `{step.op} {step.address}`.", hint)
