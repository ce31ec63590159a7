"""Connections that give up on a silent server, and errors that hold no password."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import psycopg
from psycopg.abc import RV, PQGen

from evoundo.model.errors import MachineError, ServerAway
from evoundo.model.server import Server
from evoundo.resources.postgres import urls
from evoundo.resources.postgres.image import SETTINGS, literal

Session = psycopg.Connection[Any]

ANSWER_SECONDS = 5
LOCK_SECONDS = 10
STATEMENT_SECONDS = 600
_HINTS = {
    "password": "Check the user and the password in ${variable}.",
    "does not exist": "Create it, or correct ${variable}.",
    "lock timeout": "Another program keeps a transaction open. Let that end first.",
    "for encoding": "Mend the text that is not valid UTF-8, or leave its table out with `only`.",
    "deadlock": "It met the transaction of another program, which is unlikely to happen twice.",
    "row-level security": "Attach it as a role that sees every row, or leave the table out with `only`.",
    "permission denied": "Grant that right to the role in ${variable}, or leave the table out with `only`.",
    "": "Check that the server is running and that ${variable} names it.",
}


class WatchedConnection(psycopg.Connection[Any]):
    """A timeout on the server is of no use once the server hangs, so a second connection asks after a long silence."""

    options: dict[str, Any]

    def wait(self, gen: PQGen[RV], *args: Any, **keywords: Any) -> RV:
        return super().wait(self._watched(gen), *args, **keywords)

    def _watched(self, steps: PQGen[RV]) -> PQGen[RV]:
        try:
            wanted, heard, asked = next(steps), time.monotonic(), 0
            while True:
                if ready := (yield wanted):
                    heard, asked = time.monotonic(), 0
                elif (silence := time.monotonic() - heard) > ANSWER_SECONDS * (asked + 1):
                    asked += 1
                    if silence > STATEMENT_SECONDS + ANSWER_SECONDS or not self._is_at_work():
                        self.close()
                        raise psycopg.OperationalError("it has stopped answering")
                wanted = steps.send(ready)
        except StopIteration as end:
            result: RV = end.value
            return result

    def _is_at_work(self) -> bool:
        if not hasattr(self, "options"):
            return False
        query = "SELECT FROM pg_stat_activity WHERE pid = %s AND state LIKE 'idle%%' AND state_change < now() - %s"
        try:
            with closing(WatchedConnection.connect(**self.options)) as other:
                return not other.execute(
                    f"{query} * interval '1s'", [self.info.backend_pid, ANSWER_SECONDS / 2]
                ).rowcount
        except psycopg.OperationalError as error:
            return "too many" in str(error) or "slots" in str(error)


@contextmanager
def connected(server: Server) -> Iterator[Session]:
    """Whatever is not committed at the end is rolled back."""
    given = urls.options_in(server.url)
    # A URL may also have options for the agent's own library.
    known = {option.keyword.decode() for option in psycopg.pq.Conninfo.parse(b"")}
    options: dict[str, Any] = {key: value for key, value in given.items() if key in known}
    options |= {"connect_timeout": ANSWER_SECONDS, "application_name": "evoundo", "client_encoding": "UTF8"}
    options |= {"autocommit": True, "prepare_threshold": None}
    with explained(server), closing(WatchedConnection.connect(**options)) as session:
        session.options = options
        yield session


@contextmanager
def explained(server: Server) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        reason, given = reason_of(error), urls.options_in(server.url)
        hint = next(hint for sign, hint in _HINTS.items() if sign in reason).format(variable=server.variable)
        for secret in filter(None, (given.get("password"), given.get("sslpassword"))):
            reason = reason.replace(secret, "***")
        is_away = is_outage(error) or error.sqlstate == "42501"
        # The error of a failed connection holds its options.
        raise (ServerAway if is_away else MachineError)(
            f"Cannot use the Postgres database at {urls.place(server.url)}: {reason}.", hint
        ) from None


def is_outage(error: psycopg.Error) -> bool:
    """Whether the fault lies with the connection, a lock or the server's machine, and not with the statement."""
    return not error.sqlstate or error.sqlstate.startswith(("08", "25", "40", "53", "55P03", "57", "58", "XX"))


def reason_of(error: psycopg.Error) -> str:
    text = error.diag.message_primary or str(error).partition("\n")[0].rpartition("failed: ")[2]
    return text.removeprefix("FATAL:").strip().removesuffix(".")


def configure(session: Session, scope: str = "SESSION") -> None:
    """With row security off, a policy that would hide a row is an error."""
    settings = SETTINGS | {"row_security": "off", "check_function_bodies": "off", "jit": "off"}
    settings |= {"lock_timeout": f"{LOCK_SECONDS}s", "statement_timeout": f"{STATEMENT_SECONDS}s"}
    settings |= {"idle_in_transaction_session_timeout": f"{STATEMENT_SECONDS}s", "default_tablespace": ""}
    values = {name: value if name == "search_path" else literal(value) for name, value in settings.items()}
    session.execute("; ".join(f"SET {scope} {name} = {value}" for name, value in values.items()))


@contextmanager
def transaction(session: Session, mode: str) -> Iterator[None]:
    """It is rolled back unless its body commits. Its settings end with it, as a pool of connections needs."""
    session.execute(f"BEGIN ISOLATION LEVEL {mode}")
    try:
        configure(session, "LOCAL")
        yield
    finally:
        with suppress(psycopg.Error):
            session.rollback()


def value_of(session: Session, query: str) -> Any:
    return session.execute(query).fetchall()[0][0]
