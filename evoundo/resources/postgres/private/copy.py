"""Puts an image on the private server, and finds out what a command has made of it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import psycopg

from evoundo.model import address
from evoundo.model.change import Obstacle
from evoundo.model.content import Content
from evoundo.model.errors import MAKE_ROOM, MachineError, NoRoom
from evoundo.model.server import Server, ServerRun
from evoundo.model.text import listed
from evoundo.model.verdict import Finding
from evoundo.resources.postgres.client import counters, editing, loading, reading
from evoundo.resources.postgres.client.connection import Session, reason_of
from evoundo.resources.postgres.image import PostgresObject, sql_name
from evoundo.resources.postgres.private.catalogs import Census, Facts, differing, digests, next_transaction
from evoundo.resources.postgres.private.cluster import PostgresCluster
from evoundo.resources.postgres.private.log import LoggedAttempts, attempts_in
from evoundo.resources.postgres.private.original import original_of
from evoundo.resources.postgres.private.rehearsal import RehearsedSide, fault_of
from evoundo.resources.postgres.resource import PostgresResource
from evoundo.resources.postgres.urls import user_and_database
from evoundo.resources.spool import IN_MEMORY

_COSTLY_INDEX = re.compile(r"CREATE INDEX (?!.* WHERE ).* USING (hnsw|ivfflat|diskann|gin) \(.*", re.S)
# The catalogs then show the real index, which no query uses and no write maintains.
_LEAVE_UNBUILT = """
    WITH unbuilt AS (UPDATE pg_index SET indpred = NULL, indislive = false
        WHERE indexrelid = (SELECT max(indexrelid) FROM pg_index) RETURNING indrelid)
    UPDATE pg_class SET relhasindex = true WHERE oid IN (TABLE unbuilt)
"""
_GAP_HINT = "Make that part of the change outside the guard, and propose the rest."


@dataclass(frozen=True, slots=True)
class LoadedImage:
    content: Content
    baseline: reading.LoadedBaseline
    unmade: list[tuple[PostgresObject, str]]  # and why
    transaction: str  # every row that is written later has a later one
    census: Census
    facts: Facts
    rows: Facts

    @property
    def is_large(self) -> bool:
        return self.content.size > IN_MEMORY


class PrivatePostgres:
    def __init__(self, server: Server) -> None:
        self._server, self._original = server, original_of(server)
        self._user, database = user_and_database(server.url)
        with self._failing("cannot be made"):
            self._cluster = PostgresCluster(self._original, self._user, database)
        self.socket = self._cluster.socket
        self._loaded: LoadedImage | None = None
        self._is_empty = True
        self._untouched: Content | None = None  # what it holds, if no command has written since it was loaded

    def load(self, image: Content) -> None:
        untouched, self._untouched = self._untouched, None
        with self._failing("cannot hold its data"):
            session = self._cluster.only_session()
            if untouched is not image:
                self._loaded = None
                if not self._is_empty:
                    self._cluster.empty()
                    session = self._cluster.only_session()
                self._is_empty = False
                self._loaded = self._filled(session, image)
        os.truncate(self._cluster.daemon.log, 0)

    def collect(self, *, rehearse: bool) -> ServerRun:
        loaded = self._loaded
        assert loaded
        with self._failing("cannot be read"):
            session = self._cluster.only_session()
            attempts = attempts_in(self._cluster.daemon.log, self._server, self._original)
            if attempts.undefined and (lack := self.lack()):
                raise lack
            try:
                content, fault = self._changes(session, loaded, rehearse=rehearse and not attempts.escapes)
            except psycopg.ProgrammingError as error:  # as when the role has taken a right from itself
                content, fault = loaded.content, f"what it left cannot be read: {reason_of(error)}"
        fault = fault or _unseen_effect(loaded, attempts, has_written=content is not loaded.content)
        message = f"The command did something in this database that EvoUndo cannot take back: {fault}."
        hint = _GAP_HINT + " A new table must be named in `only` in evoundo.toml." * bool(self._server.only)
        gap = Finding("missing-evidence", address.join(self._server.top), message, hint=hint) if fault else None
        return ServerRun(content, tuple(attempts.escapes), gap)

    def close(self) -> None:
        self._cluster.close()

    def lack(self) -> MachineError | None:
        return self._cluster.lack(self._server.top)

    def _filled(self, session: Session, image: Content) -> LoadedImage:
        cluster = self._cluster
        cluster.add_roles(loading.roles_in(image))
        try:
            unmade = loading.load_image(session, image, partial(self._is_seen_to, session))
        except psycopg.ProgrammingError as error:
            raise self.lack() or error from None
        baseline = reading.baseline_of(session, image, user=self._user)
        rows = digests(session, only_counts=image.size > IN_MEMORY)
        census, transaction = cluster.catalogs.census(), next_transaction(cluster.admin)
        return LoadedImage(image, baseline, unmade, transaction, census, cluster.catalogs.facts(census), rows)

    def _is_seen_to(self, session: Session, made: PostgresObject) -> bool:
        """The command's role owns all that is loaded. The extensions are there already."""
        if made.kind == "index" and _COSTLY_INDEX.fullmatch(made.sql):
            query = "SELECT 1 FROM pg_class WHERE oid = %s::regclass AND relkind = 'r'"
            if session.execute(query, [sql_name(made.relation)]).fetchall():
                session.execute(f"{made.sql} WHERE false")
                self._cluster.admin.execute(_LEAVE_UNBUILT)
                return True
        return made.kind in ("extension", "owner")

    def _changes(self, session: Session, loaded: LoadedImage, *, rehearse: bool) -> tuple[Content, str | None]:
        server, catalogs = self._server, self._cluster.catalogs
        last = loaded.baseline.image
        read = reading.read_image(session, (), last, user=self._user, baseline=loaded.baseline)
        content, is_as_loaded = read.content, catalogs.census() == loaded.census
        facts = loaded.facts if is_as_loaded else catalogs.facts()
        altered = differing(loaded.facts, facts)
        if content is loaded.content:
            if is_as_loaded:
                self._untouched = content
            return content, f"it changed {listed(altered, 3)}" if altered else None
        if wound_back := counters.wound_back(loaded.content, content):
            return content, f"it set the sequence {listed(wound_back, 3)} back"
        # Only a rehearsal tells whether the image holds all of a change to the catalogs.
        if not (rehearse or altered):
            return content, None
        # Where the tables are as they were, a row that is older than the command is too.
        since = loaded.transaction if loaded.is_large and not altered else None
        old, new = PostgresResource().merger.excerpt(loaded.content, content)
        before = RehearsedSide(
            old, loaded.facts | loaded.rows, lambda: catalogs.facts() | digests(session, only_counts=loaded.is_large)
        )
        after = RehearsedSide(new, facts | digests(session, since), lambda: catalogs.facts() | digests(session, since))

        def edit(start: Content, end: Content) -> list[Obstacle]:
            if start is old:  # the live server has not given out the command's ids
                counters.set_counters(session, loaded.baseline.counters)
            may_add_code = self._original.may_add_code
            return editing.apply_edit(session, server.top, start, end, only=server.only, may_add_code=may_add_code)

        return content, fault_of(session, edit, before, after)

    @contextmanager
    def _failing(self, how: str) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            message = f"The private copy of {self._server.top} {how}: {reason_of(error)}."
            if isinstance(error, psycopg.errors.DiskFull):
                raise NoRoom(message, MAKE_ROOM) from None
            hint = f"Use Postgres {self._original.major} on this machine, or attach fewer tables with `only`."
            raise MachineError(message, hint) from None


def _unseen_effect(loaded: LoadedImage, attempts: LoggedAttempts, *, has_written: bool) -> str | None:
    """Why the command would have done more, or something else, on the live server."""
    if attempts.has_notified:
        return "it sent a notification (NOTIFY), which no listener of the live server would get"
    if attempts.has_refreshed:
        return "it refreshed a materialized view"
    for made, reason in loaded.unmade:
        if made.kind in ("schema", "comment", "grant", "default privileges", "foreign key"):
            continue
        name = re.compile(rf"\b{re.escape(made.name.partition('(')[0].rpartition('.')[2].strip(chr(34)))}\b")
        if (has_written and made.kind in ("trigger", "rule")) or any(map(name.search, attempts.undefined)):
            return f"it may need the {made.kind} {made.name}, which its private copy lacks ({reason})"
    return None
