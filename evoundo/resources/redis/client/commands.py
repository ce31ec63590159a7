"""The commands that turn one version of a key into another. They touch only what differs, where Redis has a way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from evoundo.resources.redis.client.connection import Command
from evoundo.resources.redis.image import GROUP, KNOWN, RedisKey
from evoundo.resources.redis.merge.effects import kept_items
from evoundo.resources.redis.merge.keys import id_order

_AT_ONCE = 1000  # arguments of one command. It is even, so that no pair is split.
_MOST_IN_PLACE = 200  # edits inside a list, each of which has to walk it


def commands(name: str, old: RedisKey | None, new: RedisKey | None) -> list[Command]:
    """If the key must be made anew, the first one is UNLINK."""
    if new is None:
        return [("UNLINK", name)] if old else []
    if new.type not in KNOWN and not (old and old.value == new.value):  # if the server refuses it, the old value stays
        return [("RESTORE", name, new.expires or 0, new.value, "REPLACE", "ABSTTL")]
    if new.type == "string" and not (old and (old.type, old.value) == (new.type, new.value)):
        return [("SET", name, new.value, *(("PXAT", new.expires) if new.expires else ()))]
    if not old or old.type != new.type or (edits := _edits(name, old, new)) is None:
        whole = _stream(name, new) if new.type == "stream" else _edits(name, RedisKey(new.type, type(new.value)()), new)
        edits, old = [*([("UNLINK", name)] if old else []), *(whole or ())], None
    if new.expires != (old.expires if old else None):
        edits.append(("PEXPIREAT", name, new.expires) if new.expires else ("PERSIST", name))
    return edits


def _in_parts(word: str, name: str, arguments: Sequence[Any]) -> Iterator[Command]:
    return ((word, name, *arguments[start : start + _AT_ONCE]) for start in range(0, len(arguments), _AT_ONCE))


def _edits(name: str, old: RedisKey, new: RedisKey) -> list[Command] | None:
    """None if it cannot be edited in place. What comes is added first, since a key that is empty loses its expiry."""
    if old.value == new.value:
        return []
    if new.type == "list":
        return _list_edits(name, old, new)
    gone = [member for member in old.value if member not in new.value]
    come = {member: value for member, value in new.value.items() if old.value.get(member) != value}
    if new.type == "set":
        return [*_in_parts("SADD", name, list(come)), *_in_parts("SREM", name, gone)]
    if new.type == "zset":
        scored = [one for member, score in come.items() for one in (score, member)]
        return [*_in_parts("ZADD", name, scored), *_in_parts("ZREM", name, gone)]
    if new.type == "hash":
        texts = [one for field, value in come.items() for one in (field, value if isinstance(value, str) else value[0])]
        times = [
            ("HPEXPIREAT", name, one[1], "FIELDS", 1, field) for field, one in come.items() if isinstance(one, list)
        ]
        return [*_in_parts("HSET", name, texts), *_in_parts("HDEL", name, gone), *times]
    return _stream_edits(name, old, new, gone, come)


def _list_edits(name: str, old: RedisKey, new: RedisKey) -> list[Command] | None:
    """Items are named by value and not by index, so these hold while others push and pop."""
    if not old.value:
        return list(_in_parts("RPUSH", name, new.value))
    pairs = kept_items(old, new)
    if not pairs or len(old.value) - len(pairs) > _MOST_IN_PLACE:
        return None
    items, edits = list(old.value), list[Command]()
    for index in sorted(set(range(len(items))) - {i for i, _ in pairs}, reverse=True):
        item = items.pop(index)
        is_last = item not in items[index:]
        if not is_last and item in items[:index]:
            return None
        edits.append(("LREM", name, -1 if is_last and (2 * index > len(items) or item in items) else 1, item))
    for (_, start), (_, end) in pairwise(pairs):
        if end > start + 1 and (
            new.value.index(new.value[end], pairs[0][1]) != end or len(edits) + end - start > _MOST_IN_PLACE
        ):
            return None
        edits += [("LINSERT", name, "BEFORE", new.value[end], item) for item in new.value[start + 1 : end]]
    head, tail = new.value[: pairs[0][1]], new.value[pairs[-1][1] + 1 :]
    return [*edits, *_in_parts("LPUSH", name, head[::-1]), *_in_parts("RPUSH", name, tail)]


def _stream_edits(
    name: str, old: RedisKey, new: RedisKey, gone: list[str], come: dict[str, Any]
) -> list[Command] | None:
    groups = [member for member in come if member.startswith(GROUP)]
    ids = sorted(come.keys() - set(groups), key=id_order)
    if ids and id_order(ids[0]) <= id_order(old.counters["last"]):
        return None
    if any(id not in old.value and id not in come for group in groups for id in come[group]["pending"]):
        return None
    edits: list[Command] = [("XADD", name, id, *come[id]) for id in ids]
    if id_order(new.counters["last"]) > id_order(ids[-1] if ids else old.counters["last"]):
        edits.append(("XSETID", name, new.counters["last"]))
    replaced = [member for member in (*gone, *groups) if member.startswith(GROUP) and member in old.value]
    edits += [("XGROUP", "DESTROY", name, group.removeprefix(GROUP)) for group in replaced]
    edits += [command for group in groups for command in _group(name, new, group)]
    return [*edits, *_in_parts("XDEL", name, [id for id in gone if not id.startswith(GROUP)])]


def _stream(name: str, key: RedisKey) -> list[Command]:
    """An entry can be pending though it is deleted. It can be made pending only while it is there."""
    groups = [member for member in key.value if member.startswith(GROUP)]
    entries = {id: entry for id, entry in key.value.items() if not id.startswith(GROUP)}
    deleted = {id: ["", ""] for group in groups for id in key.value[group]["pending"] if id not in entries}
    all_entries = sorted((entries | deleted).items(), key=lambda one: id_order(one[0]))
    last = max([key.counters["last"], *(id for id, _ in all_entries[-1:])], key=id_order)
    added = max(key.counters["added"], len(all_entries))
    counters = "XSETID", name, last, "ENTRIESADDED", added, "MAXDELETEDID", key.counters["deleted"]
    return [
        ("XGROUP", "CREATE", name, "-", "0", "MKSTREAM"),
        ("XGROUP", "DESTROY", name, "-"),
        *(("XADD", name, id, *entry) for id, entry in all_entries),
        counters,
        *(command for group in groups for command in _group(name, key, group)),
        *_in_parts("XDEL", name, list(deleted)),
        counters,
    ]


def _group(name: str, key: RedisKey, member: str) -> Iterator[Command]:
    group, state, counters = member.removeprefix(GROUP), key.value[member], key.counters.get(member, {})
    count = () if counters.get("read") is None else ("ENTRIESREAD", counters["read"])
    yield "XGROUP", "CREATE", name, group, state["read"], *count
    yield from (("XGROUP", "CREATECONSUMER", name, group, consumer) for consumer in state["consumers"])
    for id, (consumer, deliveries) in state["pending"].items():
        time = counters.get("times", {}).get(id, -1)
        if consumer in state["consumers"]:
            yield "XCLAIM", name, group, consumer, 0, id, "TIME", time, "RETRYCOUNT", deliveries, "FORCE", "JUSTID"
        else:  # a consumer has handed it back
            yield "XNACK", name, group, "FAIL", "IDS", 1, id, "RETRYCOUNT", deliveries, "FORCE"
