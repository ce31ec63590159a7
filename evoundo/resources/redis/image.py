"""The image of a Redis database: a SQLite file with one row for each key, and the time at which it was so.

Names and values are text here, in which a byte that is no UTF-8 stands as a lone surrogate.
"""

from __future__ import annotations

import json
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from evoundo.model.content import Content
from evoundo.model.errors import DamagedDataset
from evoundo.model.time_limit import check_time
from evoundo.resources.spool import IN_MEMORY, Spool
from evoundo.resources.sqlite.errors import DAMAGE, blame_machine

VERSION = 1
MAPS = ("hash", "set", "zset", "stream")
KNOWN = ("string", "list", *MAPS)
GROUP = "group:"  # starts the name of a consumer group among the ids of a stream
EXPIRY = "~expiry"  # the place of a key's expiry, which no escaped name can spell

_SCHEMA = f"""
PRAGMA user_version = {VERSION};
CREATE TABLE keys (name BLOB PRIMARY KEY, type TEXT, value BLOB, expires INTEGER, counters BLOB);
CREATE TABLE clock (time INTEGER, ahead INTEGER, runs INTEGER);
INSERT INTO clock VALUES (0, 0, 0);
"""
_ESCAPED = re.compile("[~/\0-\x1f\x7f\udc80-\udcff]|^ | $")
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


@dataclass(frozen=True, slots=True)
class RedisKey:
    """Its `value`, by its type:

    string   text
    list     a list of texts
    hash     by field: its text, or [text, expiry] if the field has an expiry of its own
    set      by member: True
    zset     by member: its score
    stream   by id: [field, value, ...], and by `group:NAME`: {"read": id, "consumers": [...], "pending": {...}}
    others   what DUMP gives
    """

    type: str
    value: Any
    expires: int | None = None  # in milliseconds since 1970, by the live server's clock
    # What a stream counts, such as its last id. It is kept, but never a change: an undo does not wind it back.
    counters: dict[str, Any] = field(default_factory=dict, compare=False)


class ServerClock(NamedTuple):
    time: int = 0  # of the live server, in milliseconds. A key that expires by then counts as absent.
    ahead: int = 0  # of this machine's clock
    runs: bool = False  # the image stands for the live server as it is now, and not for one moment

    def now(self) -> int:
        return max(self.time, time.time_ns() // 1_000_000 + self.ahead) if self.runs else self.time


def alive(key: RedisKey | None, now: int) -> RedisKey | None:
    """What is left of it at that time."""
    if key is None or (key.expires is not None and key.expires <= now):
        return None
    return with_fields_alive(key, now)


def with_fields_alive(key: RedisKey, now: int) -> RedisKey | None:
    if key.type != "hash" or list not in map(type, key.value.values()):
        return key
    left = {name: one for name, one in key.value.items() if isinstance(one, str) or one[1] > now}
    return replace(key, value=left) if left else None


def place_of(*names: str) -> str:
    """As in a JSON Pointer, and `~xFF` for a byte that would not show."""

    def escape(match: re.Match[str]) -> str:
        return {"~": "~0", "/": "~1"}.get(match[0]) or f"~x{ord(match[0]) & 0xFF:02X}"

    return "/".join(_ESCAPED.sub(escape, name) or "~empty" for name in names)


def name_in(part: str) -> str:
    def unescape(match: re.Match[bytes]) -> bytes:
        return {b"0": b"~", b"1": b"/"}.get(match[1]) or bytes.fromhex(match[1][1:].decode())

    return "" if part == "~empty" else _text(re.sub(rb"~(0|1|x[0-9A-Fa-f]{2})", unescape, as_bytes(part)))


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _key(type: str, value: bytes, expires: int | None, counters: bytes | None) -> RedisKey:
    parsed = _text(value) if type == "string" else json.loads(_text(value))
    return RedisKey(type, parsed, expires, json.loads(_text(counters)) if counters else {})


class KeyTable:
    """An open image."""

    def __init__(self, db: sqlite3.Connection, spool: Spool | None) -> None:
        self._db, self._spool = db, spool

    @property
    def clock(self) -> ServerClock:
        return ServerClock(*self._db.execute("SELECT * FROM clock").fetchone())

    @clock.setter
    def clock(self, clock: ServerClock) -> None:
        self._db.execute("UPDATE clock SET time = ?, ahead = ?, runs = ?", clock)

    def get(self, name: str) -> RedisKey | None:
        row = self._db.execute("SELECT * FROM keys WHERE name = ?", [as_bytes(name)]).fetchone()
        return _key(*row[1:]) if row else None

    def put(self, name: str, key: RedisKey | None) -> None:
        if key is None:
            self._db.execute("DELETE FROM keys WHERE name = ?", [as_bytes(name)])
            return
        value: Any = dict.fromkeys(sorted(key.value), True) if key.type == "set" else key.value
        data = as_bytes(value if key.type == "string" else _ENCODER.encode(value))
        counters = as_bytes(_ENCODER.encode(key.counters)) if key.counters else None
        row = as_bytes(name), key.type, data, key.expires, counters
        self._db.execute("INSERT OR REPLACE INTO keys VALUES (?, ?, ?, ?, ?)", row)

    def types(self) -> Iterator[tuple[str, str]]:
        """Of each key by its name, with no value read."""
        rows = self._db.execute("SELECT name, type FROM keys ORDER BY name")
        return ((_text(name), type) for name, type in rows)

    def names_from(self, start: str, count: int) -> list[str]:
        rows = self._db.execute("SELECT name FROM keys WHERE name >= ? ORDER BY name LIMIT ?", [as_bytes(start), count])
        return [_text(name) for (name,) in rows]

    def __iter__(self) -> Iterator[tuple[str, RedisKey]]:
        return ((_text(row[0]), _key(*row[1:])) for row in self._rows())

    def unlike(self, other: KeyTable) -> Iterator[tuple[str, RedisKey | None, RedisKey | None]]:
        """The keys whose rows are not the same bytes in both."""
        mine, theirs = self._rows(), other._rows()
        one, two = next(mine, None), next(theirs, None)
        while one or two:
            if one == two:
                one, two = next(mine, None), next(theirs, None)
                continue
            check_time()
            name = min(row[0] for row in (one, two) if row)
            left, right = (row if row and row[0] == name else None for row in (one, two))
            yield _text(name), _key(*left[1:]) if left else None, _key(*right[1:]) if right else None
            one, two = next(mine, None) if left else one, next(theirs, None) if right else two

    def _rows(self) -> Iterator[Any]:
        return self._db.execute("SELECT * FROM keys ORDER BY name")

    def finish(self) -> Content:
        self._db.commit()
        return self._spool.content() if self._spool else Content(self._db.serialize())


@contextmanager
def opened(content: Content | None, *, to_write: bool = False, gain: int = 0) -> Iterator[KeyTable]:
    """None gives a new, empty image. `gain` is about how many bytes may be written. Raises DamagedDataset."""
    spool, target = None, ":memory:"
    if max(content.size if content else 0, gain) > IN_MEMORY:
        if content and content.path and not to_write:
            target = f"{Path(content.path).absolute().as_uri()}?immutable=1"
        else:
            spool = Spool.of(content) if content else Spool()
            target = spool.path
    db = sqlite3.connect(target, uri=True)
    try:
        if spool:
            db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        elif content and content.size and target == ":memory:":
            db.deserialize(content.read())
        if content is None:
            db.executescript(_SCHEMA)
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) != VERSION:
            message = f"The image of a Redis database has the format {version}, and this release reads {VERSION}."
            raise DamagedDataset(message, "If a later release wrote it, use that.")
        yield KeyTable(db, spool)
    except (*DAMAGE, json.JSONDecodeError) as error:
        blame_machine(error)
        raise DamagedDataset(f"The image of a Redis database is damaged: {error}.") from None
    finally:
        db.close()


def shown_time(time: int | None) -> str | None:
    if time is None or time > 250_000_000_000_000:  # Redis counts further than a calendar does
        return time if time is None else f"{time} ms after 1970"
    return f"{datetime.fromtimestamp(time // 1000, UTC):%Y-%m-%d %H:%M:%S}.{time % 1000:03} UTC"
