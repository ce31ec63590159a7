"""The part of a scan that reads attached servers. Each is compared with the store's copy of it, as a dataset is.

A server never comes or goes in an entry: it gets its record and its copy when it is first reached, and keeps them
while it is away.
"""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from evoundo.live import pacing
from evoundo.live.pacing import Reading, WantedRows
from evoundo.model.attachments import Attached
from evoundo.model.content import Content
from evoundo.model.errors import DamagedCopy, MachineError, ServerAway, is_no_room
from evoundo.model.scope import Scope
from evoundo.model.server import Server, ServerImage, ServerResource
from evoundo.model.state import Unread
from evoundo.resources.spool import Spool, file_of
from evoundo.resources.table import SERVERS, server_named_by
from evoundo.store import Store
from evoundo.store.copies import Copies
from evoundo.store.records import record_of

MODE = 0o600
_PAUSE_WHILE_AWAY = 10.0  # seconds
# By the name of the copy, which changes with its bytes. A commit mostly finds the one that its proposal started from.
_spools = WeakValueDictionary[str, Spool]()


class ServerScan:
    """It amends `records` and `copies`. The copies themselves change only once HEAD names the new ones."""

    def __init__(
        self, store: Store, scope: Scope, records: dict[str, str], copies: dict[str, str], wanted: WantedRows
    ) -> None:
        self._store, self._scope, self._records, self._copies = store, scope, records, copies
        self.excerpts: dict[str, tuple[Content, Content]] = {}
        self.readings: dict[str, Reading] = {}
        self.away: dict[str, str] = {}  # why each that was asked for could not be read
        known = pacing.read_readings(store.folder) if scope.attachments.servers else {}
        for one in scope.attachments.servers:
            last = known.get(one.top)
            if last is None or last.copy != copies.get(one.top, ""):
                last = Reading(one.kind, copies.get(one.top, ""))
            started = time.monotonic()
            try:
                if why := wanted.servers.get(one.top):
                    raise why
                if one.top in wanted.servers:
                    last = self._read(one, last)
            except MachineError as error:
                if is_no_room(error):
                    raise
                reason = self.away[one.top] = " ".join(str(error).split()).removesuffix(".")
                pause = max(_PAUSE_WHILE_AWAY, 5 * (time.monotonic() - started))  # the store was locked meanwhile
                last = replace(last, time=time.time(), pause=pause, problem=f"is away: {reason}")
            self.readings[one.top] = last

    def _read(self, one: Attached, last: Reading) -> Reading:
        (resource, server), copies, name, started = reach(one), self._store.copies, last.copy, time.time()
        if name and copies.is_behind(name):
            raise MachineError("The store's copy of it cannot be updated.", "Make room on the disk.")
        if name and not (copies.has(name, last.checksum) or copies.mend(name, last.checksum)):
            name = ""
        known = ServerImage(copies.content(name), last.stamp) if name and last.stamp else None
        image = _latest(resource, server, known)
        if not (known and image.content is known.content):
            try:
                name = self._compare(resource, one.top, image.content, name)
            except DamagedCopy:
                name = self._compare(resource, one.top, _latest(resource, server, None).content, "")
        self._copies[one.top], self._records[one.top] = name, str(record_of(Unread(one.kind, MODE)))
        busy_since = (last.busy_since if last.is_still_busy else started) if name != last.copy else 0
        # The server's own work shows in no CPU time of ours. A first copy says nothing about the next reading.
        cost = time.time() - started if known else 0
        is_urgent = self._scope.guarded(one.top) or image.content.size <= pacing.SMALL
        pause = pacing.pause_after(min(cost, last.cost), busy_since, is_urgent=is_urgent)
        checksum = last.checksum if name == last.copy else None
        return Reading(one.kind, name, image.stamp, 0, time.time(), cost, pause, busy_since, checksum=checksum)

    def _compare(self, resource: ServerResource, top: str, image: Content, name: str) -> str:
        """Notes what differs from the copy of this name, and returns the name of the copy that is up to date."""
        copies = self._store.copies
        with file_of(image) as file, copies.draft() as update:
            copy = copies.file(name) if name else update.with_suffix(".none")
            found = resource.driver.compare(Path(file), copy, update, ignored := self._scope.ignored_in(top))
            if found.excerpts:
                old, new = found.excerpts  # only the merger knows all that goes with an ignored place
                old = (resource.merger.with_ignored_from(top, old, new, ignored) if ignored else None) or old
                self.excerpts |= {} if resource.merger.same(old, new) else {top: (old, new)}
            return copies.add_update(resource, update, name or None) if found.updated else name


def reach(one: Attached) -> tuple[ServerResource, Server]:
    """ServerAway unless its variable names it now."""
    server = one.server
    if not server.url:
        raise ServerAway(f"${one.variable} is not set.", "Set it to the server's URL, as it is for the agent.")
    if not (found := server_named_by(server.url)):
        schemes = " or ".join(f"{resource.schemes[0]}://" for resource in SERVERS.values())
        raise ServerAway(f"${one.variable} holds no valid URL.", f"Set it to one that starts with {schemes}.")
    if found[1] != one.real:
        raise ServerAway(f"${one.variable} names {found[1]} now.", f"Set it to {one.real} again.")
    return found[0], server


def image_of(one: Attached, last: Reading | None, copies: Copies) -> Content:
    """As the server is now. It takes no lock, and starts from the store's copy if that stands still meanwhile."""
    known = None
    if last and last.stamp:
        with suppress(FileNotFoundError):
            spool = _spools.get(last.copy) or Spool.of(copies.content(last.copy))
            if copies.is_at_rest(last.copy):
                known, _spools[last.copy] = ServerImage(spool.content(), last.stamp), spool
    return _latest(*reach(one), known).content


def _latest(resource: ServerResource, server: Server, known: ServerImage | None) -> ServerImage:
    if known and resource.client.is_unchanged(server, known.stamp):
        return known
    return resource.client.read(server, known)
