"""Makes an edit on a server, in one MULTI and EXEC."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Literal

from evoundo.model.change import Obstacle
from evoundo.resources.redis.client.commands import commands
from evoundo.resources.redis.client.connection import Command, RedisLink, is_attached
from evoundo.resources.redis.client.reading import key_in, query, read_keys
from evoundo.resources.redis.image import GROUP, MAPS, RedisKey, alive, place_of
from evoundo.resources.redis.merge.effects import KeyChange
from evoundo.resources.redis.merge.keys import Key, KeyMerge

_WATCHED_TRIES = 20
_SECONDS = 30.0  # for which it tries to get in between another client's writes
_NEED_A_WATCH = ("UNLINK", "SET", "RESTORE", "XADD", "XSETID")  # the others name single members

# In the first try, a key that has the edit already is a conflict. After a crash, it may be a sign of the commit.
Try = Literal["first", "again", "after a crash"]


class RedisEdit:
    """Its commands are queued, so the server has checked the rights and the memory for them. None has run.

    `writer` watches the keys and holds the queue.
    """

    def __init__(self, reader: RedisLink, writer: RedisLink, changes: Sequence[KeyChange], which: Try) -> None:
        self._reader, self._writer, self._changes = reader, writer, changes
        self._attached = [change.name for change in changes if is_attached(reader.server, change.name)]
        self._results: dict[str, Key] = {}
        self.conflicts: tuple[Obstacle, ...] = ()
        self._queue(which, self._attached)

    def _queue(self, which: Try, watched: list[str]) -> None:
        reader, writer = self._reader, self._writer
        writer.ask_all([("UNWATCH",), *(("WATCH", name) for name in watched)])
        current = dict(read_keys(reader, self._attached))
        merge = KeyMerge(reader.server.top, reader.clock().time, lambda address: False, forward=False)
        queue = self._commands(merge, current, which)
        words = {name: {command[0] for command in own} for name, own in queue.items()}
        self._needs_watch = [name for name in queue if not words[name].isdisjoint(_NEED_A_WATCH)]
        if not set(self._needs_watch) <= set(watched):
            self._queue(which, self._attached)
            return
        # WATCH does not see a consumer read or acknowledge. What it may miss is read once more, in the transaction.
        rebuilt = [name for name in queue if words[name] & {"UNLINK", "XGROUP"}]
        streams = {name: key for name in rebuilt if (key := current[name]) and key.type == "stream"}
        loose = {name: key for name in queue.keys() - watched if (key := current[name]) and key.type in MAPS}
        self._checked = loose | streams
        writer.ask_all(
            chain([("MULTI",)], (query(name, key.type) for name, key in self._checked.items()), *queue.values())
        )
        # One that does not stand still for as long as this took could not be rebuilt after the decision either.
        for name, key in read_keys(reader, list(streams) if which == "first" else []):
            if key != current[name]:
                merge.conflict(place_of(name), None, None, None, "must be rebuilt, and is written to without a pause")
        self.conflicts = tuple(merge.obstacles)

    def _commands(self, merge: KeyMerge, current: dict[str, Key], which: Try) -> dict[str, list[Command]]:
        queue, is_made = {}, False
        for name, base, target in self._changes:
            if name not in current:
                merge.conflict(place_of(name), base, target, None, "lies outside the attachment's `only`")
                continue
            found, known = current[name], len(merge.obstacles)
            if which == "again" and found and found.type == "list" and (pushes := _pushes(name, base, target)):
                queue[name] = pushes  # an item like these is another client's
            elif found != target and (result := merge.merged(name, base, target, found)) != alive(found, merge.now):
                queue[name], self._results[name] = commands(name, found, result), result
            elif len(merge.obstacles) == known and alive(base, merge.now) != alive(target, merge.now):
                is_made = True
                if which == "first":
                    merge.conflict(place_of(name), base, target, found)
        # If it was committed, a list that lacks the edit has been popped or pushed since.
        lists = {name for name, base, target in self._changes if (key := base or target) and key.type == "list"}
        return {} if which == "after a crash" and is_made and lists.issuperset(queue) else queue

    def commit(self) -> None:
        deadline, tries = time.monotonic() + _SECONDS, 0
        while (replies := self._writer.ask("EXEC")) is None:
            if time.monotonic() > deadline:
                raise self._writer.away("has a client that writes to the same keys without a pause", "Pause it.")
            # A key that never stands still would keep the edit out for good.
            self._queue("again", self._attached if (tries := tries + 1) < _WATCHED_TRIES else self._needs_watch)
        for reply in replies[len(self._checked) :]:
            self._writer.checked(reply)
        missed = [
            change
            for (name, read), reply in zip(self._checked.items(), replies, strict=False)
            if isinstance(reply, list)
            if (change := _overwritten(name, read, key_in(read.type, reply), self._results[name])).old != change.new
        ]
        if missed:
            RedisEdit(self._reader, self._writer, missed, "again").commit()


def _overwritten(name: str, read: RedisKey, seen: RedisKey, result: Key) -> KeyChange:
    """Makes again what others did to a key between its reading and the transaction, where that wrote over it."""
    if read.type == "stream":
        groups = {member: value for member, value in seen.value.items() if member.startswith(GROUP)}
        return KeyChange(name, read, replace(read, value=read.value | groups, counters=seen.counters))
    ours = result.value if result else {}
    theirs = ours | {
        member: seen.value.get(member)
        for member in read.value | ours
        # `seen` lacks the expiry of fields, so one that has it would always differ.
        if not isinstance(old := read.value.get(member), list) and old not in (ours.get(member), seen.value.get(member))
    }
    return KeyChange(
        name, replace(read, value=ours), replace(read, value={m: v for m, v in theirs.items() if v is not None})
    )


def _pushes(name: str, base: Key, target: Key) -> list[Command]:
    """The commands of an edit that only adds at the ends of a list. None for any other."""
    own = commands(name, base, target) if target and target.type == "list" else []
    return own if all(command[0] in ("LPUSH", "RPUSH") for command in own) else []
