"""Drift in a Redis database: at the places that a mutation changed, beside them, and in other keys."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from evoundo.model import address
from evoundo.model.draw import Draw
from evoundo.model.drift import Aim, Edit, Reach
from evoundo.model.ignored_places import IgnoredPlaces
from evoundo.model.state import Excerpt, Image
from evoundo.resources.redis.image import GROUP, KNOWN, MAPS, RedisKey, ServerClock, opened, place_of

Key = RedisKey | None
Drawn = tuple[str, str, Key, Key]  # a key's name, what became of it in words, and the key in each world

_MOST_KEYS, _MOST_MEMBERS = 24, 6
_DAY = 86_400_000


def left_at(key: Key, now: int) -> Key:
    if key and key.type == "hash":
        fields = {name: value for name, value in key.value.items() if not (isinstance(value, list) and value[1] <= now)}
        key = replace(key, value=fields) if fields else None
    return key if key and (key.expires is None or key.expires > now) else None


def _with(key: RedisKey, member: str, value: Any) -> Key:
    members = {name: one for name, one in (key.value | {member: value}).items() if one is not None}
    return replace(key, value=members) if members or key.type == "stream" else None


def _new_value(type: str, old: Any, draw: Draw) -> Any:
    """A number stays one, so that a command can still count with it."""
    if type == "zset" or (isinstance(old, str) and old.isascii() and old.isdecimal() and len(old) < 18):
        return float(draw.number(1, 10**6)) if type == "zset" else str(int(old) + draw.number(1, 999))
    return True if type == "set" else ["text", draw.sentence()] if type == "stream" else draw.sentence()


class KeyDrifts:
    def __init__(self, path: str, before: Image | Excerpt, after: Image | Excerpt, ignored: IgnoredPlaces) -> None:
        self._path, self._before, self._after, self._ignored = path, before, after, ignored
        with opened(before.content) as old, opened(after.content) as new:
            self._clock = ServerClock(now := max(old.clock.time, new.clock.time), new.clock.ahead)
            self._old, self._new = ({n: left for n, key in side if (left := left_at(key, now))} for side in (old, new))

    def aims(self) -> Iterator[Aim]:
        names = [name for name in self._old | self._new if not self._ignored.covers((name,))]
        changed = [name for name in names if self._old.get(name) != self._new.get(name)]
        for name in changed[:_MOST_KEYS]:
            yield from self._at(name, self._old.get(name), self._new.get(name))
            yield self._aim("sibling key", "near", self._new_key, name + "_")
        for name in [name for name in names if self._old.get(name) == self._new.get(name)][:_MOST_KEYS]:
            if self._old[name].type in KNOWN:
                yield self._aim("distant key", "far", self._other_key, name)
        yield self._aim("new row", "far", self._new_key, "")

    def _at(self, name: str, old: Key, new: Key) -> Iterator[Aim]:
        if (like := old or new) and like.type in KNOWN:
            yield self._aim("other value" if old else "exists already", "own", self._own_key, name, like)
        if old and new and old.type == new.type and old.type in (*MAPS, "list"):
            yield from self._inside(name, old, new)
        elif old:
            yield self._aim("absent", "own", lambda draw: (name, "is absent", None, new))
        if old and new and old.expires == new.expires:
            yield self._aim("other expiry", "near", self._expiry, name, old, new)
        elif old:
            yield self._aim("other expiry", "own", self._expiry, name, old, None)

    def _inside(self, name: str, old: RedisKey, new: RedisKey) -> Iterator[Aim]:
        if old.type == "list":
            # Only where both lists end alike, or one just goes on, is it beyond doubt where a later push belongs.
            for kind, step in (("item in front", -1), ("item behind", 1)):
                if set(old.value) & set(new.value):
                    yield self._aim(kind, "near", self._push, name, old, new, step)
            if min(len(old.value), len(new.value)) > 2:
                for at in (0, -1):
                    item = old.value[at]
                    if item == new.value[at] and Counter(old.value + new.value)[item] == 2:
                        yield self._aim("item popped", "near", self._pop, name, old, new, item)
            return
        members = [member for member in old.value | new.value if not member.startswith(GROUP) or old.type != "stream"]
        steady = [member for member in members if old.value.get(member) == new.value.get(member)]
        for member in [one for one in members if old.value.get(one) != new.value.get(one)][:_MOST_MEMBERS]:
            if old.type != "stream":
                kind = "other value" if member in old.value else "exists already"
                yield self._aim(kind, "own", self._member, name, member, old, None, True)
            if member in old.value:
                yield self._aim("absent", "own", self._member, name, member, old, None, False)
        yield self._aim("new row", "near", self._member, name, None, old, new, True)
        for member in steady[:_MOST_MEMBERS]:
            if old.type in ("hash", "zset"):
                yield self._aim("sibling values", "near", self._member, name, member, old, new, True)
            if len(steady) > 1:
                yield self._aim("sibling removed", "near", self._member, name, member, old, new, False)

    def _aim(self, kind: str, reach: Reach, drawn: Callable[..., Drawn], *arguments: Any) -> Aim:
        return Aim(kind, self._path, partial(self._edit, partial(drawn, *arguments), reach), reach)

    def _edit(self, drawn: Callable[[Draw], Drawn], reach: Reach, draw: Draw) -> Edit | None:
        name, words, without, mutated = drawn(draw)
        if without == self._old.get(name) or self._ignored.covers((name,)):
            return None
        after = self._after if reach == "own" else self._put(self._after, name, mutated)
        words = f"{address.join(self._path, place_of(name))} {words}"
        return Edit(words, self._path, self._put(self._before, name, without), after)

    def _put(self, side: Image | Excerpt, name: str, key: Key) -> Image | Excerpt:
        with opened(side.content, to_write=True) as image:
            image.put(name, key)
            image.clock = self._clock
            return replace(side, content=image.finish())

    def _new_key(self, start: str, draw: Draw) -> Drawn:
        type = draw.pick(("string", "hash", "list", "set", "zset"))
        value = _new_value(type, None, draw)
        value = value if type == "string" else [value] if type == "list" else {draw.word(): value}
        key = RedisKey(type, value, draw.pick([None, self._clock.time + _DAY]))
        return start + draw.word(), f"is a new {type}", key, key

    def _grown(self, key: RedisKey, draw: Draw) -> Key:
        if key.type in MAPS:
            return self._member("", None, key, key, True, draw)[2]
        return replace(
            key, value=[*key.value, draw.sentence()] if key.type == "list" else _new_value("", key.value, draw)
        )

    def _own_key(self, name: str, like: RedisKey, draw: Draw) -> Drawn:
        return name, "holds another value", self._grown(like, draw), None

    def _other_key(self, name: str, draw: Draw) -> Drawn:
        key = self._grown(self._old[name], draw) if draw.number(0, 3) else None
        return name, "was written to" if key else "was deleted", key, key

    def _expiry(self, name: str, old: RedisKey, new: Key, draw: Draw) -> Drawn:
        expires = self._clock.time + _DAY + draw.number(0, _DAY)
        return name, "has another expiry", replace(old, expires=expires), new and replace(new, expires=expires)

    def _push(self, name: str, old: RedisKey, new: RedisKey, step: int, draw: Draw) -> Drawn:
        item = draw.sentence()
        without, mutated = (replace(key, value=[*key.value[::step], item][::step]) for key in (old, new))
        return name, f"has a new {'last' if step > 0 else 'first'} item", without, mutated

    def _pop(self, name: str, old: RedisKey, new: RedisKey, item: str, draw: Draw) -> Drawn:
        without, mutated = (replace(key, value=[one for one in key.value if one != item]) for key in (old, new))
        return name, "has lost the item at one end", without, mutated

    def _member(self, name: str, member: str | None, old: RedisKey, new: Key, stays: bool, draw: Draw) -> Drawn:
        """With no `member`, a new one is added. Its name may be a secret, so the words leave it out."""
        words = "has a new member" if member is None else "has another value in it" if stays else "has lost a member"
        if member is None and old.type == "stream":
            time = max(int(key.counters["last"].partition("-")[0]) for key in (old, new) if key) + draw.number(1, 999)
            member = f"{min(time, 2**64 - 1)}-0"
            old, new = self._counted(old, member), new and self._counted(new, member)
        member = draw.word() if member is None else member
        value = _new_value(old.type, old.value.get(member), draw) if stays else None
        return name, words, _with(old, member, value), new and _with(new, member, value)

    @staticmethod
    def _counted(key: RedisKey, id: str) -> RedisKey:
        return replace(key, counters=key.counters | {"last": id, "added": key.counters["added"] + 1})
