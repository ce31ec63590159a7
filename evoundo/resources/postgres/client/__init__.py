"""The client of Postgres. Every command asks it for the private URL, so psycopg is loaded only to connect."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from evoundo.model.errors import MachineError
from evoundo.model.server import Need, PrivateServer, Server, ServerImage
from evoundo.resources.postgres import urls

if TYPE_CHECKING:
    from collections.abc import Callable

    from evoundo.model.change import Obstacle
    from evoundo.model.content import Content


class OpenEdit(NamedTuple):
    conflicts: tuple[Obstacle, ...]
    commit: Callable[[], None]
    receipt: str


def is_unchanged(server: Server, stamp: str) -> bool:
    from evoundo.resources.postgres.client import connection, reading

    with connection.connected(server) as session:
        return reading.is_as_at(session, server.only, stamp)


def read(server: Server, last: ServerImage | None) -> ServerImage:
    from evoundo.resources.postgres.client import connection, reading

    with connection.connected(server) as session:
        return reading.read_image(session, server.only, last)


@contextmanager
def prepare(server: Server, before: Content, after: Content) -> Iterator[OpenEdit]:
    from evoundo.resources.postgres.client import commits, connection, editing

    with connection.connected(server) as session, commits.begun(session) as receipt:

        def commit() -> None:
            with connection.explained(server):
                session.commit()

        conflicts = editing.apply_edit(session, server.top, before, after, only=server.only)
        yield OpenEdit(tuple(conflicts), commit, receipt)


def try_edit(server: Server, before: Content, after: Content) -> tuple[Obstacle, ...]:
    from evoundo.resources.postgres.client import commits, connection, editing

    with connection.connected(server) as session, commits.begun(session):
        edit = editing.PostgresEdit(session, server.top, server.only, is_replay=False, is_trial=True)
        return tuple(one for one in edit.run(before, after) if one.reason != editing.CHANGED)


def replay(server: Server, before: Content, after: Content, receipt: str = "") -> tuple[Obstacle, ...]:
    from evoundo.resources.postgres.client import commits, connection, editing

    with connection.connected(server) as session, commits.begun(session):
        if commits.has_landed(session, receipt):
            return ()
        conflicts = editing.apply_edit(session, server.top, before, after, only=server.only, is_replay=True)
        session.commit()
        return tuple(conflicts)


def private_url(server: Server, host: str) -> str:
    return urls.private_url(server.url, host)


def start_private(server: Server) -> PrivateServer:
    from evoundo.resources.postgres import private

    return private.start(server)


def needs(server: Server) -> list[Need]:
    from evoundo.resources.postgres import private
    from evoundo.resources.postgres.client import connection, rights

    try:
        with connection.connected(server) as session:
            found = rights.needs(session, server.only)
    except MachineError as error:
        return [Need("a connection to the database", f"{error.message} {error.hint}")]
    return [*found, *private.needs(server)]
