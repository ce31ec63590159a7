"""The client of Redis. It loads redis-py only when it connects."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from urllib.parse import urlencode

from evoundo.model.change import Obstacle
from evoundo.model.content import Content
from evoundo.model.errors import ServerAway
from evoundo.model.resource import Prepared
from evoundo.model.server import Need, PrivateServer, Server, ServerImage
from evoundo.resources.redis.client.connection import RedisLink
from evoundo.resources.redis.client.edit import RedisEdit, Try
from evoundo.resources.redis.client.private import INSTALL, PrivateRedis, program
from evoundo.resources.redis.client.reading import read_all
from evoundo.resources.redis.image import opened
from evoundo.resources.redis.merge import changes_between
from evoundo.resources.redis.urls import PORT, parsed

# Each write moves the first of the counters. A save sets that back, and moves one of the others.
_COUNTERS = ("run_id", "rdb_changes_since_last_save", "rdb_last_save_time", "rdb_saves", "rdb_bgsave_in_progress")
_HARMLESS_OPTIONS = ("protocol", "decode_responses", "encoding", "encoding_errors", "client_name")
_COMMIT_SECONDS = 30.0


def _stamp(link: RedisLink) -> str:
    """Empty if the server does not show its counters."""
    info = link.info("server", "persistence", "stats", "replication", "commandstats")
    if info.get("role") != "master" or not all(name in info for name in _COUNTERS):
        return ""
    others = "evicted_keys", "master_replid", "cmdstat_flushall", "cmdstat_debug"  # the last two may save uncounted
    return json.dumps([*map(info.get, (*_COUNTERS, *others)), link.server.only])


def is_unchanged(server: Server, stamp: str) -> bool:
    with RedisLink(server) as link:
        return bool(stamp) and stamp == _stamp(link)


def read(server: Server, last: ServerImage | None) -> ServerImage:
    with RedisLink(server) as link:
        link.check_kind()
        stamp, size = _stamp(link), link.info("memory").get("used_memory_dataset", "")
        with opened(None, gain=int(size) if size.isdecimal() else 1 << 40) as image:
            for name, key in read_all(link):
                image.put(name, key)
            # Taken last, so that a key which expired while the others were read does not pass for deleted.
            image.clock = link.clock()._replace(runs=True)
            if last:
                with opened(last.content) as known:
                    if known.clock[1:] == image.clock[1:] and not any(known.unlike(image)):
                        return ServerImage(last.content, stamp)
            return ServerImage(image.finish(), stamp)


@contextmanager
def _editing(server: Server, before: Content, after: Content, which: Try) -> Iterator[RedisEdit]:
    """A transaction that is only queued ends with its connection."""
    with RedisLink(server) as reader, RedisLink(server, _COMMIT_SECONDS) as writer:
        reader.check_kind()
        yield RedisEdit(reader, writer, list(changes_between(before, after)), which)


def prepare(server: Server, before: Content, after: Content) -> AbstractContextManager[Prepared]:
    return _editing(server, before, after, "first")


def try_edit(server: Server, before: Content, after: Content) -> tuple[Obstacle, ...]:
    """Redis has no constraints."""
    return ()


def replay(server: Server, before: Content, after: Content, receipt: str = "") -> tuple[Obstacle, ...]:
    with _editing(server, before, after, "after a crash") as edit:
        edit.commit()
        return edit.conflicts


def private_url(server: Server, host: str) -> str:
    url = parsed(server.url)
    options = urlencode({name: url.options[name] for name in _HARMLESS_OPTIONS if name in url.options})
    return f"redis://{host}:{PORT}/{url.database}" + f"?{options}" * bool(options)


def start_private(server: Server) -> PrivateServer:
    return PrivateRedis(server)


def needs(server: Server) -> list[Need]:
    problem = ""
    try:
        with RedisLink(server) as link:
            link.check_kind()
            link.ask("SCAN", 0, "COUNT", 1)
            link.ask_all([("MULTI",), ("EXEC",)])
    except ServerAway as error:
        problem = f"{error.message} {error.hint}"
    return [
        Need("a single server of Redis 7 or later, with the rights @read, @write and @transaction", problem),
        Need(
            "redis-server or valkey-server, for the private copy", "" if program() else f"Neither is found. {INSTALL}"
        ),
    ]
