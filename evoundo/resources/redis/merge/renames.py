"""A renamed key is one that went and one that came. Later work on either end stands in the way of the edit."""

from __future__ import annotations

import json
from collections.abc import Sequence

from evoundo.resources.redis.image import KeyTable, RedisKey, alive, place_of
from evoundo.resources.redis.merge.effects import KeyChange

_DISTINCTIVE = 18  # characters of a value, which then does not turn up under two names by chance


def _identity(key: RedisKey) -> tuple[str, str]:
    return key.type, json.dumps(key.value, sort_keys=True)


def renames_in_the_way(changes: Sequence[KeyChange], current: KeyTable, now: int) -> dict[str, str]:
    """The reason for a conflict, for each key that has one."""
    coming = {_identity(new): name for name, old, new in changes if new and not old}
    reasons, missing = {}, {}
    for name, old, new in changes:
        if not (old and alive(old, now)) or ((found := alive(current.get(name), now)) and found.value == old.value):
            continue
        identity = _identity(old)
        is_distinctive = len(identity[1]) >= _DISTINCTIVE
        if not new and identity in coming and (found or is_distinctive):
            deed = "was changed again" if found else "was removed since"
            reasons[name] = f"{deed}, and is the key that the change renamed from {place_of(coming[identity])}"
        elif not found and is_distinctive:
            missing[identity] = name
    touched, types = {change.name for change in changes}, {type for type, _ in missing}
    for other, type in current.types() if missing else ():
        key = alive(current.get(other), now) if type in types and other not in touched else None
        if key and (name_then := missing.get(_identity(key))) is not None:
            reasons[name_then] = f"was removed since, and seems to live on as {place_of(other)}"
    return reasons
