"""Makes an edit on a server, in one MULTI and EXEC."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from evoundo.model.change import Obstacle
from evoundo.resources.redis.client.commands import commands
from evoundo.resources.redis.client.connection import Command, RedisLink, is_attached
from evoundo.resources.redis.client.reading import read_keys, stream_in, stream_query
from evoundo.resources.redis.image import GROUP, RedisKey, alive, place_of
from evoundo.resources.redis.merge.effects import KeyChange
from evoundo.resources.redis.merge.keys import KeyMerge

_WATCHED_TRIES = 20
_SECONDS = 30.0  # for which it tries to get in between another client's writes
_WHOLE = ("UNLINK", "SET", "RESTORE")


class RedisEdit:
    """Its commands are queued, so the server has checked the rights and the memory for them. None has run.

    `writer` watches the keys and holds the queue. With `is_first`, a key that has the edit already is a conflict.
    """

    def __init__(self, reader: RedisLink, writer: RedisLink, changes: Sequence[KeyChange], *, is_first: bool) -> None:
        self._reader, self._writer, self._changes = reader, writer, {change.name: change for change in changes}
        self._watched = self._attached = [name for name in self._changes if is_attached(reader.server, name)]
        self.conflicts = self._queue(is_first)

    def _queue(self, is_first: bool) -> tuple[Obstacle, ...]:
        reader, writer = self._reader, self._writer
        watches = (("WATCH", *self._watched[start : start + 1000]) for start in range(0, len(self._watched), 1000))
        list(map(writer.checked, writer.replies(watches)))
        current = dict(read_keys(reader, self._attached))
        now = reader.clock().time
        merge = KeyMerge(reader.server.top, now, lambda address: False, forward=False)
        self._streams: dict[str, RedisKey] = {}
        self._replaced: list[str] = []
        queue: list[Command] = []
        for name, base, target in self._changes.values():
            if name not in current:
                merge.conflict(place_of(name), base, target, None, "lies outside the attachment's `only`")
                continue
            found, known = current[name], len(merge.obstacles)
            result = merge.merged(name, base, target, found)
            if result == alive(found, now):
                if is_first and len(merge.obstacles) == known and alive(base, now) != alive(target, now):
                    merge.conflict(place_of(name), base, target, found)
                continue
            own = commands(name, found, result)
            self._replaced += [name] * any(command[0] in _WHOLE for command in own)
            if found and found.type == "stream" and any(command[0] in ("UNLINK", "XGROUP") for command in own):
                self._streams[name] = found
            queue += own
        for reply in list(writer.replies([("MULTI",), *map(stream_query, self._streams), *queue])):
            writer.checked(reply)
        return tuple(merge.obstacles)

    def commit(self) -> None:
        deadline = time.monotonic() + _SECONDS
        for tries in count(1):
            if (replies := self._writer.ask("EXEC")) is not None:
                break
            if time.monotonic() > deadline:
                raise self._writer.away("has a client that writes to the same keys without a pause", "Pause it.")
            # A key that never stands still would keep the edit out. Commands for single members need no watch.
            if tries >= _WATCHED_TRIES:
                was_watched, self._watched = self._watched, self._replaced
                self.conflicts = self._queue(False)
                if set(self._replaced) <= set(self._watched):
                    continue
                self._writer.ask("DISCARD")
                self._watched = list({*was_watched, *self._replaced})
            self.conflicts = self._queue(False)
        for reply in replies[len(self._streams) :]:
            self._writer.checked(reply)
        self._mend_groups(replies)

    def _mend_groups(self, replies: Sequence[object]) -> None:
        """WATCH does not see a consumer read or acknowledge. What one did since the stream was read is made again."""
        missed = []
        for (name, read), reply in zip(self._streams.items(), replies, strict=False):
            if isinstance(reply, list):
                seen = stream_in(reply)
                groups = {member: value for member, value in seen.value.items() if member.startswith(GROUP)}
                if (mended := replace(read, value=read.value | groups, counters=seen.counters)) != read:
                    missed.append(KeyChange(name, read, mended))
        if missed:
            RedisEdit(self._reader, self._writer, missed, is_first=False).commit()
