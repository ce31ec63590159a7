"""The private copy of a Postgres database, on which a command runs."""

from __future__ import annotations

from contextlib import closing

from evoundo.model.errors import MachineError, ServerAway
from evoundo.model.server import Need, Server
from evoundo.resources.postgres.private.copy import PrivatePostgres
from evoundo.resources.postgres.private.programs import find


def start(server: Server) -> PrivatePostgres:
    return PrivatePostgres(server)


def needs(server: Server) -> list[Need]:
    """It starts a private server, since only that shows which extensions it can hold."""
    programs = "`initdb` and `postgres`, for the private copy on which a command runs"
    try:
        try:
            copy = start(server)
        except ServerAway:  # which the client reports
            find(0)
            return [Need(programs)]
    except MachineError as error:
        return [Need(programs, f"{error.message} {error.hint}")]
    with closing(copy):
        lack = copy.lack()
    extensions = "its extensions on this machine, for the private copy"
    return [Need(programs), Need(extensions, f"{lack.message} {lack.hint}" if lack else "")]
