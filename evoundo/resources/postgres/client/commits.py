"""The transaction of an edit, and whether an earlier one was committed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from evoundo.resources.postgres.client.connection import Session, transaction, value_of

# A server that has crashed, or was restored, may give out a transaction's id again. It then resets its statistics.
_RECEIPT = """
    SELECT concat_ws(' ', oid, pg_stat_get_bgwriter_stat_reset_time(), pg_current_xact_id())
    FROM pg_database WHERE datname = current_database()"""
# The intent log forgets an edit once it is committed, so the server must not.
_DURABLE = "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"


@contextmanager
def begun(session: Session) -> Iterator[str]:
    """Gives its receipt. It waits for any other edit, since the session of a killed guard may still be committing."""
    with transaction(session, "READ COMMITTED READ WRITE"):
        session.execute(f"{_DURABLE}; SELECT pg_advisory_xact_lock(hashtext('evoundo'), 0)")
        yield value_of(session, _RECEIPT)


def has_landed(session: Session, receipt: str) -> bool:
    """False where the server can no longer tell."""
    (server, _, id), (now, _, latest) = receipt.rpartition(" "), value_of(session, _RECEIPT).rpartition(" ")
    if server != now or int(id) >= int(latest):
        return False
    return bool(value_of(session, f"SELECT pg_xact_status('{int(id)}') = 'committed'"))
