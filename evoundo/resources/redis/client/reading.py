"""Reads keys from a server. Each is read at one moment, and other clients run between any two."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from evoundo.resources.redis.client.connection import Command, RedisLink, as_map
from evoundo.resources.redis.image import GROUP, RedisKey

_READS: dict[str, tuple[str | int, ...]] = {
    "none": ("EXISTS",),
    "string": ("GET",),
    "hash": ("HGETALL",),
    "list": ("LRANGE", 0, -1),
    "set": ("SMEMBERS",),
    "zset": ("ZRANGE", 0, -1, "WITHSCORES"),
}
_BATCH, _TRIES = 200, 5
_SORTED = 100_000  # names at a time. Images whose rows lie in order are compared much faster.
# Counting a HyperLogLog writes the count into its header, so the header is read as saying "not counted".
_SKETCHES, _NOT_COUNTED = ("HYLL\0\0\0\0", "HYLL\1\0\0\0"), b"\0\0\0\0\0\0\0\x80"


def read_all(link: RedisLink) -> Iterator[tuple[str, RedisKey | None]]:
    """Those that are attached. One may come twice."""
    for pattern in link.server.only or ["*"]:
        cursor, names = "", []
        while cursor != "0":
            cursor, found = link.ask("SCAN", cursor or "0", "MATCH", pattern, "COUNT", 1000)
            names += found
            if cursor == "0" or len(names) >= _SORTED:
                yield from read_keys(link, sorted(names))
                names = []


def read_keys(link: RedisLink, names: Sequence[str]) -> Iterator[tuple[str, RedisKey | None]]:
    """In any order. Nothing else may use the link meanwhile."""
    for start in range(0, len(names), _BATCH):
        waiting = list(names[start : start + _BATCH])
        for tries in count(1):
            types = dict(zip(waiting, link.ask_all(("TYPE", name) for name in waiting), strict=True))
            replies = link.replies(
                # No MULTI holds the three together, since a server whose memory is full refuses that.
                command
                for name, type in types.items()
                for command in (("PEXPIRETIME", name), query(name, type), ("PEXPIRETIME", name))
            )
            waiting, hashes = [], {}
            for name, type in types.items():
                earlier, value, expires = link.checked(next(replies)), next(replies), link.checked(next(replies))
                is_gone = value in (None, []) or (isinstance(value, Exception) and "no such key" in str(value))
                if type == "none" or -2 in (earlier, expires) or is_gone:
                    yield name, None
                elif _is_of_another_type(value) or (earlier != expires and tries < _TRIES):
                    waiting.append(name)
                elif type == "hash":
                    hashes[name] = key_in(type, link.checked(value), expires)
                else:
                    yield name, key_in(type, link.checked(value), expires)
            yield from _with_expiry_of_fields(link, hashes)
            if not waiting:
                break


def query(name: str, type: str) -> Command:
    word, *rest = _READS.get(type, ("DUMP",))
    return ("XINFO", "STREAM", name, "FULL", "COUNT", 0) if type == "stream" else (word, name, *rest)


def _is_of_another_type(reply: Any) -> bool:
    return isinstance(reply, Exception) and "WRONGTYPE" in str(reply)


def key_in(type: str, reply: Any, expires: int = -1) -> RedisKey:
    value, counters = _stream_in(reply) if type == "stream" else (reply, {})
    if type == "string" and reply.startswith(_SKETCHES):
        data = reply.encode(errors="surrogateescape")
        value = (data[:8] + _NOT_COUNTED + data[16:]).decode(errors="surrogateescape") if len(data) > 16 else reply
    elif type in ("hash", "zset"):
        value = as_map(reply) if type == "hash" else {member: float(score) for member, score in as_map(reply).items()}
    elif type == "set":
        value = dict.fromkeys(reply, True)
    return RedisKey(type, value, None if expires < 0 else expires, counters)


def _stream_in(reply: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    info = as_map(reply)
    value = dict(info["entries"])
    counters = {
        "last": info["last-generated-id"],
        "added": info["entries-added"],
        "deleted": info["max-deleted-entry-id"],
    }
    for group in map(as_map, info["groups"]):
        name, pending = GROUP + group["name"], group["pending"]
        value[name] = {
            "read": group["last-delivered-id"],
            "consumers": sorted(as_map(consumer)["name"] for consumer in group["consumers"]),
            "pending": {id: [consumer, deliveries] for id, consumer, _, deliveries in pending},
        }
        counters[name] = {"read": group["entries-read"], "times": {id: time for id, _, time, _ in pending}}
    return value, counters


def _with_expiry_of_fields(link: RedisLink, hashes: dict[str, RedisKey]) -> Iterator[tuple[str, RedisKey | None]]:
    queries: Iterator[Any] = (
        ("HPEXPIRETIME", name, "FIELDS", len(key.value), *key.value) for name, key in hashes.items()
    )
    for (name, key), times in zip(hashes.items(), link.replies(queries), strict=True):
        if _is_of_another_type(times) or (isinstance(times, Exception) and "unknown command" in str(times)):
            yield name, key  # before Redis 7.4 no field expires
            continue
        # A field that has gone since it was read has the time -2.
        fields = zip(key.value.items(), link.checked(times), strict=False)
        value = {field: text if time == -1 else [text, time] for (field, text), time in fields if time != -2}
        yield name, replace(key, value=value) if value else None
