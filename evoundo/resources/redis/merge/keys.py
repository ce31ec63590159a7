"""Makes the edit between two versions of a key on a third."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

from evoundo.model import address
from evoundo.model.change import Obstacle
from evoundo.model.content import Content
from evoundo.resources.redis.image import (
    EXPIRY,
    GROUP,
    MAPS,
    RedisKey,
    alive,
    as_bytes,
    place_of,
    shown_time,
    with_fields_alive,
)
from evoundo.resources.redis.merge import lists
from evoundo.resources.redis.merge.effects import have_in_common, shown

Key = RedisKey | None


def id_order(id: str) -> tuple[int, ...]:
    return tuple(map(int, id.split("-")))


class KeyMerge:
    """`restores` says for the address of a conflict whether the target's value is put there all the same."""

    def __init__(self, path: str, now: int, restores: Callable[[str], bool], *, forward: bool) -> None:
        self._path, self.now, self._restores, self._forward = path, now, restores, forward
        self.obstacles: list[Obstacle] = []

    def conflict(self, place: str, base: Any, target: Any, current: Any, reason: str = "") -> bool:
        """Notes one, and says whether the target wins."""
        reason = reason or ("was removed since" if current is None else "was changed again")
        reason = lists.BOTH_MAY_COUNT if self._forward and target is not None and current == target else reason
        where = address.join(self._path, place)
        self.obstacles.append(Obstacle(where, reason, shown(target), shown(base), shown(current)))
        return self._restores(where)

    def merged(self, name: str, base: Key, target: Key, current: Key) -> Key:
        now = self.now
        current = alive(current, now)
        base, target = (with_fields_alive(side, now) if side else None for side in (base, target))
        if base and not alive(base, now):
            if not (current and have_in_common(base, current)):
                base = None
            elif not target:
                reason = "has outlived the expiry that the change gave it, so it may be a later key"
                if not self.conflict(place_of(name), base, target, current, reason):
                    return current
        # A target whose time has passed would be gone by now, unless the key has been given more time since.
        has_more_time = base and current and current.expires != base.expires
        wanted = target if has_more_time else alive(target, now)
        if wanted == base:
            return current
        if wanted == current and not (wanted and (self._forward or (base and base.type == wanted.type == "list"))):
            return current
        result = wanted if current == base else self._three_ways(name, base, wanted, current)
        if result and base and not target and result != current and result.expires == base.expires:
            result = replace(result, expires=None)  # the later members stay, and the expiry came with the key
        if result and current and result.type == current.type == "stream":
            result = self._as_stream(name, base, wanted, current, result)
        return alive(result, now)

    def _three_ways(self, name: str, base: Key, target: Key, current: Key) -> Key:
        place, sides = place_of(name), (base, target, current)
        type, *others = {side.type for side in sides if side}
        if base and target and not current and (others or type != "list" or base.value == target.value):
            only_removes = type in MAPS and not others and target.value.items() < base.value.items()
            return target if not only_removes and self.conflict(place, *sides) else None
        if others or type not in (*MAPS, "list"):
            if (result := self._as_one_value(base, target, current)) is False:
                return target if self.conflict(place, *sides) else current
        elif type == "list":
            items, reason = lists.merged(*(side.value if side else [] for side in sides), forward=self._forward)
            if reason and not self.conflict(place, *sides, reason):
                return current
            result = RedisKey(type, items) if items else None
        else:
            members = self._members(name, *(side.value if side else {} for side in sides))
            counters = next(side.counters for side in (target, current, base) if side)
            result = RedisKey(type, members, None, counters) if members or (type == "stream" and target) else None
        return replace(result, expires=self._expiry(place, *sides)) if result else None

    def _as_one_value(self, base: Key, target: Key, current: Key) -> Key | Literal[False]:
        old, new, found = (replace(side, expires=None) if side else None for side in (base, target, current))
        if found == old or old == new or (found == new and not (new and self._may_count(new.value))):
            return found if old == new else new
        text = self._as_json(*(side.value if side and side.type == "string" else None for side in (old, new, found)))
        return RedisKey("string", text) if text else False

    def _members(self, name: str, base: dict[str, Any], target: dict[str, Any], current: dict[str, Any]) -> Any:
        result = dict(current)
        for member in base | target:
            old, new, found = base.get(member), target.get(member), current.get(member)
            if new == old or (new == found and not self._may_count(new)):
                continue
            if found != old and (text := self._as_json(old, new, found)):
                result[member] = text
            elif found == old or self.conflict(place_of(name, member), old, new, found):
                result[member] = new
        return {member: value for member, value in result.items() if value is not None}

    def _may_count(self, value: Any) -> bool:
        """If two clients have each added one to a number, the second has not merely repeated the first."""
        is_number = isinstance(value, float) or (isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d+)?", value))
        return self._forward and bool(is_number)

    def _expiry(self, place: str, base: Key, target: Key, current: Key) -> int | None:
        if not (target and current):
            return (target or current or RedisKey("", "")).expires
        if not base:  # it comes back beside later work
            return target.expires if current.expires is None else current.expires
        if current.expires == base.expires:
            return target.expires
        if target.expires in (base.expires, current.expires):
            return current.expires
        if base.expires and target.expires and current.expires and base.value != target.value:
            return (target if self._forward else current).expires  # each write renews it, and the last one holds
        times = (shown_time(side.expires) or "never" for side in (base, target, current))
        return target.expires if self.conflict(f"{place}/{EXPIRY}", *times) else current.expires

    def _as_stream(self, name: str, base: Key, target: Key, current: RedisKey, result: RedisKey) -> RedisKey:
        """Ids are never given out twice, and a new entry must not slip in where a group has read already."""
        value, theirs = dict(result.value), target.value if target and target.type == "stream" else {}
        last = id_order(base.counters.get("last", "0-0")) if base else (0, 0)
        groups = [group for group in value if group.startswith(GROUP) and value[group] != theirs.get(group)]
        read = max((id_order(value[group]["read"]) for group in groups), default=(0, 0))
        for id in [id for id in value if self._forward and id not in current.value and not id.startswith(GROUP)]:
            reason = "would never be delivered: a consumer group has read beyond it since"
            if last < id_order(id) <= read and not self.conflict(place_of(name, id), None, value[id], None, reason):
                del value[id]
        counters = result.counters | current.counters
        counters |= {g: result.counters[g] for g in result.counters if g in value and value[g] != current.value.get(g)}
        counters["last"] = max((side.counters["last"] for side in (result, current)), key=id_order)
        counters["added"] = max(
            result.counters["added"], current.counters["added"], len(value.keys() - counters.keys())
        )
        return replace(result, value=value, counters=counters)

    def _as_json(self, *texts: Any) -> str | None:
        """Texts that each hold a JSON object merge as such a file does. None if they do not, or on a conflict."""
        try:
            if not all(isinstance(text, str) and isinstance(json.loads(text), dict) for text in texts):
                return None
        except (ValueError, RecursionError):
            return None
        from evoundo.resources.files import merge as files

        base, target, current = (Content(as_bytes(text)) for text in texts)
        content, obstacles = files.merge("value.json", base, target, current, "raise", forward=self._forward)
        return None if obstacles else content.read().decode(errors="surrogateescape")
