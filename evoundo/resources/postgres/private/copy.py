"""Puts an image on the private server, and finds out what a command has made of it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
from evoundo.resources.postgres.client import columns, counters, editing, loading, reading, refusals
from evoundo.resources.postgres.client.connection import Session, configure, reason_of
from evoundo.resources.postgres.image import PostgresObject, schema_of, sql_name
from evoundo.resources.postgres.private.catalogs import Census, Facts, differing, digests, next_transaction
from evoundo.resources.postgres.private.cluster import PostgresCluster
from evoundo.resources.postgres.private.log import CALLED_FUNCTIONS, LoggedAttempts, attempts_in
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
_VIEWS = "SELECT oid, oid::regclass::text FROM pg_class WHERE relkind = 'm'"
_NEVER_MISSED = ("schema", "comment", "grant", "default privileges", "foreign key")
_MISPLACED = (
    "{} leaves the columns of {}#{} in another order, since Postgres adds a column last. That matters to `SELECT *`, "
    "and to an `INSERT` that names no columns."
)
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
    views: set[tuple[int, str]]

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
        self._held: Content | None = None  # what the last command left, if it changed nothing but rows

    def load(self, image: Content) -> None:
        loaded, held, self._loaded, self._held = self._loaded, self._held, None, None
        with self._failing("cannot hold its data"):
            session = self._cluster.only_session()
            if loaded and loaded.content is held is image:
                self._loaded = loaded
            else:
                like = loaded if loaded and _is_defined_alike(loaded.content, image) else None
                if like and held and self._edit_into(session, held, image):
                    self._loaded = self._noted(session, image, like.unmade, like)
                else:
                    self._loaded = self._filled(image, like)
            self._cluster.admin.execute("SELECT pg_stat_reset()")
        os.truncate(self._cluster.daemon.log, 0)

    def hear(self, replies: bytes) -> None:
        """Postgres logs every error."""

    def collect(self, *, rehearse: bool) -> ServerRun:
        loaded, server = self._loaded, self._server
        assert loaded
        with self._failing("cannot be read"):
            session = self._cluster.only_session()
            called = [code for (code,) in self._cluster.admin.execute(CALLED_FUNCTIONS)]
            attempts = attempts_in(self._cluster.daemon.log, called, server, self._original)
            if attempts.may_need_extension and (lack := self.lack()):
                raise lack
            notes = [f"The private copy of {server.top} had {what}." for what in self._cluster.differences]
            try:
                content, fault = self._changes(
                    session, loaded, attempts, notes, rehearse=rehearse and not attempts.escapes
                )
            except psycopg.ProgrammingError as error:  # as when the role has taken a right from itself
                content, fault = loaded.content, f"what it left cannot be read: {reason_of(error)}"
        fault = fault or _unseen_effect(loaded, attempts, has_written=content is not loaded.content)
        message = f"The command did something in this database that EvoUndo cannot take back: {fault}."
        hint = _GAP_HINT + " A new table must be named in `only` in evoundo.toml." * bool(server.only)
        gap = Finding("missing-evidence", address.join(server.top), message, hint=hint) if fault else None
        if attempts.notifiers and not gap:
            notes.append(f"The notifications that triggers in {server.top} sent reach no listener of the live server.")
        return ServerRun(content, tuple(attempts.escapes), gap, tuple(notes))

    def close(self) -> None:
        self._cluster.close()

    def lack(self) -> MachineError | None:
        return self._cluster.lack(self._server.top)

    def _filled(self, image: Content, like: LoadedImage | None) -> LoadedImage:
        catalogs, session = self._cluster.catalogs, self._cluster.emptied()
        like = like if catalogs is self._cluster.catalogs else None  # else the database itself is new
        self._cluster.add_roles(loading.roles_in(image))
        try:
            unmade = loading.load_image(session, image, partial(self._is_seen_to, session))
        except psycopg.ProgrammingError as error:
            raise self.lack() or error from None
        return self._noted(session, image, unmade, like if like and like.unmade == unmade else None)

    def _edit_into(self, session: Session, held: Content, image: Content) -> bool:
        """Probes run on several large images that differ in a few rows."""
        if min(held.size, image.size) <= IN_MEMORY:
            return False
        with suppress(psycopg.Error, MachineError):
            if not editing.apply_edit(session, self._server.top, *PostgresResource().merger.excerpt(held, image)):
                configure(session)
                counters.set_counters(session, schema_of(image).counters)
                return True
        return False

    def _noted(
        self, session: Session, image: Content, unmade: list[tuple[PostgresObject, str]], like: LoadedImage | None
    ) -> LoadedImage:
        """`like` was made by the same statements, so Postgres describes both in the same words."""
        catalogs, known = self._cluster.catalogs, like.baseline.catalog.objects if like else None
        baseline = reading.baseline_of(session, image, user=self._user, known=known)
        rows = digests(session, only_counts=image.size > IN_MEMORY)
        census, transaction = catalogs.census(), next_transaction(self._cluster.admin)
        facts = like.facts if like else catalogs.facts(census)
        return LoadedImage(image, baseline, unmade, transaction, census, facts, rows, set(session.execute(_VIEWS)))

    def _is_seen_to(self, session: Session, made: PostgresObject) -> bool:
        """The command's role owns all that is loaded. The extensions are there already."""
        if made.kind == "index" and _COSTLY_INDEX.fullmatch(made.sql):
            query = "SELECT 1 FROM pg_class WHERE oid = %s::regclass AND relkind = 'r'"
            if session.execute(query, [sql_name(made.relation)]).fetchall():
                session.execute(f"{made.sql} WHERE false")
                self._cluster.admin.execute(_LEAVE_UNBUILT)
                return True
        return made.kind in ("extension", "owner")

    def _changes(
        self, session: Session, loaded: LoadedImage, attempts: LoggedAttempts, notes: list[str], *, rehearse: bool
    ) -> tuple[Content, str | None]:
        """The new image, and why it is no evidence, if it is none. It adds to `notes`."""
        catalogs, last = self._cluster.catalogs, loaded.baseline.image
        census = catalogs.census()
        known = loaded.baseline.catalog.objects if census == loaded.census else None
        # Numbers that start again would be those of the rows that an undo brings back.
        if restarted := counters.keep_ahead(session, loaded.baseline.counters):
            notes.append(f"{self._server.top} does not restart {listed(restarted, 3)}, so that no id is given twice.")
        content = reading.read_image(session, (), last, user=self._user, baseline=loaded.baseline, known=known).content
        facts = loaded.facts if census == loaded.census else catalogs.facts(census)
        altered, fault = differing(loaded.facts, facts), None
        is_rewritten = content is not loaded.content and PostgresResource().merger.same(loaded.content, content)
        if is_rewritten:
            # No edit is made for counters alone. That loses nothing if only a refused row took a number.
            moved = schema_of(content).counters.items() - schema_of(loaded.content).counters.items()
            restarted = [*restarted, *(name for name, _ in moved if attempts.names_a_counter)]
            content = loaded.content
        views = set(session.execute(_VIEWS)) if known is None else loaded.views
        remade = sorted({name for _, name in loaded.views - views} & {name for _, name in views})
        if remade and altered:  # the commit makes only those anew that change, or stand in its way
            notes.append(f"The materialized view {listed(remade, 3)} in {self._server.top} may keep its old rows.")
        if remade and not altered:
            fault = f"it refreshed the materialized view {remade[0]}, by making it anew"
        elif content is loaded.content:
            altered += differing(loaded.rows, digests(session, only_counts=loaded.is_large)) if rehearse else []
            altered += [f"the sequence {name}" for name in restarted]
            fault = f"it changed {listed(altered, 3)}" if altered else None
        elif wound_back := counters.wound_back(loaded.content, content):
            fault = f"it set the sequence {listed(wound_back, 3)} back"
        elif altered and (theirs := _gone_of_other_owners(loaded.content, content)):
            fault = f"it dropped or renamed the {min(theirs, key=len)}, which another role owns"
        elif rehearse or altered:  # only a rehearsal tells whether the image holds all of a change to the catalogs
            fault = self._rehearsed(session, loaded, content, facts, notes)
        self._held = content if census == loaded.census and not (fault or is_rewritten) else None
        return content, fault

    def _rehearsed(
        self, session: Session, loaded: LoadedImage, content: Content, facts: Facts, notes: list[str]
    ) -> str | None:
        """Of a large image, the undone rows are only counted, but the forward edit checks each one that it replaces."""
        server, catalogs = self._server, self._cluster.catalogs
        since = loaded.transaction if loaded.is_large and facts == loaded.facts else None
        old, new = PostgresResource().merger.excerpt(loaded.content, content)
        if not self._original.may_add_code and (code := refusals.new_code(session, schema_of(old), schema_of(new))):
            return f"{code}, which is safe only if the whole database is attached as an ordinary role that owns it"
        for deed, pair in (("The commit", (old, new)), ("An undo", (new, old))) if facts != loaded.facts else ():
            notes += [_MISPLACED.format(deed, server.top, table) for table in columns.misplaced(*pair)]
        before = RehearsedSide(
            old, loaded.facts | loaded.rows, lambda: catalogs.facts() | digests(session, only_counts=loaded.is_large)
        )
        after = RehearsedSide(new, facts | digests(session, since), lambda: catalogs.facts() | digests(session, since))

        def edit(start: Content, end: Content) -> list[Obstacle]:
            if start is old:  # the live server has not given out the command's ids
                counters.set_counters(session, loaded.baseline.counters)
            return editing.apply_edit(session, server.top, start, end, only=server.only)

        return fault_of(session, edit, before, after)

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


def _is_defined_alike(one: Content, other: Content) -> bool:
    old, new = schema_of(one), schema_of(other)
    return (old.tables, old.objects) == (new.tables, new.objects)


def _gone_of_other_owners(before: Content, after: Content) -> list[str]:
    """On the copy they are the command's own, so no rehearsal shows whether they would return to their owners."""
    old = schema_of(before).objects.keys()
    gone = {name for _, name in old - schema_of(after).objects.keys()}
    return [name for kind, name in old if kind == "owner" and {name, name.partition(" ")[2]} & gone]


def _unseen_effect(loaded: LoadedImage, attempts: LoggedAttempts, *, has_written: bool) -> str | None:
    """Why the command would have done more, or something else, on the live server."""
    objects = loaded.baseline.catalog.objects.values()
    triggers = [_bare(made) for made in objects if made.kind == "function" and "RETURNS trigger" in made.sql]
    if any(not any(name.search(caller) for name in triggers) for caller in attempts.notifiers):
        return "it sent a notification (NOTIFY), which no listener of the live server would get"
    if attempts.shortage:
        return f"a statement failed on its private copy that may work on the live server ({attempts.shortage})"
    if attempts.has_refreshed:
        return "it refreshed a materialized view"
    for made, reason in loaded.unmade:
        is_missed = made.kind not in _NEVER_MISSED and any(map(_bare(made).search, attempts.undefined))
        if is_missed or (has_written and made.kind in ("trigger", "rule")):
            return f"it may need the {made.kind} {made.name}, which its private copy lacks ({reason})"
    return None


def _bare(made: PostgresObject) -> re.Pattern[str]:
    """Finds its name in a message, which may leave out the schema."""
    name = made.name.partition("(")[0].rpartition(".")[2].strip('"')
    return re.compile(rf"\b{re.escape(name)}\b")
