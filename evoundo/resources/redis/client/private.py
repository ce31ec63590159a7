"""A Redis server of the guard's own, which holds the copy that a command gets."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from urllib.parse import quote

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.errors import MachineError, ServerAway, is_no_room
from evoundo.model.server import Server, ServerRun
from evoundo.model.verdict import Finding
from evoundo.resources.daemon import Daemon
from evoundo.resources.redis.client.commands import commands
from evoundo.resources.redis.client.connection import Command, RedisLink, is_attached
from evoundo.resources.redis.client.edit import RedisEdit
from evoundo.resources.redis.client.escapes import IN_VAIN, escapes_in, notes_on, tried_in_vain
from evoundo.resources.redis.client.reading import read_all, read_keys
from evoundo.resources.redis.image import KNOWN, KeyTable, RedisKey, ServerClock, alive, opened, place_of
from evoundo.resources.redis.merge.effects import KeyChange, changed_keys
from evoundo.resources.redis.urls import parsed

PROGRAMS = ("redis-server", "valkey-server")
INSTALL = "Install redis-server or valkey-server, version 7 or later, and put it on PATH."

_DENIED = "@admin select move swapdb migrate publish spublish script|debug function"
_HARMLESS = "config|get client|list module|list slowlog|get lastsave role function|list function|stats"
_SECONDS = 60.0
_BY_HAND = "Make this change by hand, outside the guard."
_STAND_IN = RedisKey("string", "EvoUndo's private server cannot hold the value of this key.")


def program() -> str | None:
    return next((os.path.abspath(path) for path in map(shutil.which, PROGRAMS) if path), None)


class PrivateRedis:
    """The command is its user `default`. The guard's own user has a password that only this process knows."""

    def __init__(self, server: Server) -> None:
        self._live, self._number = server, parsed(server.url).database
        self._image: Content | None = None
        self._clock = ServerClock()
        # The keys that it may give back in another form: as the image has each, and as it gave that back at first.
        self._odd: dict[str, tuple[RedisKey, RedisKey | None]] = {}
        self._refused: set[str] = set()  # those of them that it cannot hold
        self._hidden: dict[str, RedisKey] = {}
        self._errors: Counter[bytes] = Counter()
        self._start()

    def _start(self) -> None:
        if not (path := program()):
            message = f"A command needs a private copy of {self._live.top}, and no Redis server is installed."
            raise MachineError(message, INSTALL)
        self._daemon, password = Daemon("Redis"), os.urandom(24).hex()
        self.socket = str(self._daemon.folder / "socket")
        url = f"unix://guard:{password}@{quote(self.socket)}?db={self._number}"
        self._server = replace(self._live, url=url, only=())
        # One connection serves from `load` to `collect`, since the errors of a handshake would count as the command's.
        self._link = RedisLink(self._server, _SECONDS)
        settings = [
            *("port 0", "unixsocket socket", "unixsocketperm 700", 'save ""', "appendonly no", "loglevel warning"),
            *(f"databases {max(16, self._number + 1)}", "sanitize-dump-payload yes", "user default off"),
            f"user guard on #{hashlib.sha256(password.encode()).hexdigest()} ~* &* +@all",
        ]
        file = self._daemon.write("redis.conf", "\n".join(settings))
        self._daemon.start([path, str(file)], stop=signal.SIGKILL, is_ready=self._answers)
        # A rule cannot hold a space. Keys that `?` lets through in its place are found afterwards.
        only = ["*"] if "*" in self._live.only else self._live.only or ["*"]
        rules = [
            *("reset", "on", "nopass", "&*", *("~" + re.sub(r"[\s\0]", "?", pattern) for pattern in only), "+@all"),
            *(f"-{one}" for one in _DENIED.split()),
            *(f"+{one}" for one in (*_HARMLESS.split(), f"select|{self._number}")),
        ]
        with self._linked() as link:
            link.check_kind()
            link.ask("ACL", "SETUSER", "default", *rules)

    def _answers(self) -> bool:
        with suppress(MachineError), self._linked() as link:
            return os.path.exists(self.socket) and bool(link.ask("PING"))
        return False

    @contextmanager
    def _linked(self) -> Iterator[RedisLink]:
        try:
            yield self._link
        except ServerAway as error:
            raise MachineError(
                error.message.replace(f"Redis server at {self.socket}", "private Redis server"), INSTALL
            ) from None

    def close(self) -> None:
        self._link.close()
        self._daemon.close()

    def hear(self, replies: bytes) -> None:
        self._errors.update(IN_VAIN.findall(replies))

    def load(self, image: Content) -> None:
        self._image, self._hidden, odd, names = None, {}, dict[str, RedisKey](), list[str]()

        def loading(table: KeyTable, now: int) -> Iterator[Command]:
            for name, stored in table:
                if not is_attached(self._live, name):  # drift made it, and the command would never see such a key
                    self._hidden[name] = stored
                elif key := self._here(alive(stored, now)):
                    own = commands(name, None, key)
                    names.extend([name] * len(own))
                    odd.update({} if key.type in KNOWN else {name: stored})
                    yield from own

        self._link.close()  # an error may have left replies unread
        with opened(image) as table, self._linked() as link:
            link.ask_all(map(str.split, ("CLIENT KILL USER default", "FLUSHALL", "ACL LOG RESET", "SCRIPT FLUSH")))
            self._clock = table.clock
            replies = enumerate(link.replies(loading(table, self._now(link))))
            self._refused = {names[at] for at, reply in replies if isinstance(reply, Exception)}
            for name in self._refused:
                odd[name] = key = table.get(name) or _STAND_IN
                if key.type not in KNOWN:
                    list(link.replies(commands(name, None, self._here(replace(_STAND_IN, expires=key.expires)))))
            self._odd = {name: (odd[name], key) for name, key in read_keys(link, list(odd))}
            link.ask("CONFIG", "RESETSTAT")
        self._image, self._errors = image, Counter()

    def collect(self, *, rehearse: bool) -> ServerRun:
        assert self._image
        try:
            with self._linked() as link:
                return self._collect(link, self._image, rehearse)
        except MachineError as error:
            if is_no_room(error):
                raise
            self.close()  # a script that never ends cannot be stopped otherwise
            self._start()
            return ServerRun(self._image, gap=self._gap("", error.message))

    def _collect(self, link: RedisLink, image: Content, rehearse: bool) -> ServerRun:
        link.ask("CLIENT", "KILL", "USER", "default")
        used = link.info("memory", "stats", "commandstats", "errorstats")
        with opened(image) as before, opened(None, gain=int(used["used_memory_dataset"])) as after:
            for name, key in chain(self._hidden.items(), read_all(link)):
                after.put(name, self._as_in_the_image(name, key))
            after.clock = ServerClock(self._now(link), self._clock.ahead)
            changes = list(changed_keys(before, after))
            gap = next(self._gaps(before, after, changes, used), None)
            if rehearse and changes and not gap:
                gap = next(self._rehearsed(link, changes), None)
            escapes = tuple(escapes_in(link, used, self._live, [change.name for change in changes]))
            return ServerRun(after.finish() if changes else image, escapes, gap, tuple(notes_on(used, self._live)))

    def _as_in_the_image(self, name: str, key: RedisKey | None) -> RedisKey | None:
        stored, loaded = self._odd.get(name, (None, None))
        key_there = _shifted(key, self._clock.ahead)
        if key and key_there and stored and loaded and (key.type, key.value) == (loaded.type, loaded.value):
            return replace(stored, expires=key_there.expires)
        return key_there

    def _gaps(
        self, before: KeyTable, after: KeyTable, changes: list[KeyChange], used: dict[str, str]
    ) -> Iterator[Finding]:
        if error := tried_in_vain(used, self._errors):
            message = f'The private server answered "{error}", so the command may do more on the live one.'
            hint = "The copy has no modules, functions or cached scripts, and it may be of an older version."
            yield self._gap("", message, f"{hint} {_BY_HAND}")
        for name, old, new in changes:
            if type := next((key.type for key in (old, new) if key and key.type not in KNOWN), ""):
                yield self._gap(name, f"It changes a value of the type {type}, which cannot be compared.")
            elif name in self._refused or (new and new.value == _STAND_IN.value):
                message = "The private server cannot hold what stands at this key, or lacks the module for it."
                yield self._gap(name, message, "Install the version of Redis that the live server has.")
        for name, old, new in before.unlike(after):
            is_alike = old and new and old == new and old.counters.get("added") == new.counters.get("added")
            if old and new and is_alike and old.counters.get("last") != new.counters.get("last"):
                yield self._gap(name, "It moves only the last id of this stream, which no undo winds back.")

    def _rehearsed(self, link: RedisLink, changes: list[KeyChange]) -> Iterator[Finding]:
        olds = {name: self._here(old) for name, old, _ in changes}
        news = found = {name: self._here(new) for name, _, new in changes}
        for targets in (olds, news):
            edit = [KeyChange(name, found[name], target) for name, target in targets.items()]
            with RedisLink(self._server, _SECONDS) as writer:
                RedisEdit(link, writer, edit, "again").commit()
            found, now = dict(read_keys(link, list(targets))), link.clock().time
            for name, _, target in edit:
                if alive(target, now) != alive(found[name], now):
                    yield self._gap(name, "This key came out wrong when its edit was tried on the private copy.")

    def _gap(self, name: str, message: str, hint: str = _BY_HAND) -> Finding:
        return Finding("missing-evidence", address.join(self._live.top, name and place_of(name)), message, hint=hint)

    def _now(self, link: RedisLink) -> int:
        return max(self._clock.time, link.clock().time + self._clock.ahead)

    def _here(self, key: RedisKey | None) -> RedisKey | None:
        return _shifted(key, -self._clock.ahead)


def _shifted(key: RedisKey | None, by: int) -> RedisKey | None:
    """For another clock."""
    if not (key and by):
        return key
    value = key.value
    if key.type == "hash":
        value = {field: one if isinstance(one, str) else [one[0], one[1] + by] for field, one in value.items()}
    return replace(key, value=value, expires=key.expires and key.expires + by)
