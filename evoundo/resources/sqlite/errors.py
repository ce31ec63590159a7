"""Tells a damaged database from a fault of the machine."""

import sqlite3
import tempfile

from evoundo.model.errors import MachineError, NoRoom

# SQLite's message for a damaged schema quotes the damage, which Python may then fail to decode.
DAMAGE = (sqlite3.DatabaseError, UnicodeDecodeError)
_MACHINE_FAULTS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)


def blame_machine(error: Exception) -> None:
    """Raises where the fault lies with the disk, so that it never passes for a damaged database or a conflict."""
    if getattr(error, "sqlite_errorcode", 0) & 0xFF in _MACHINE_FAULTS:
        raise (NoRoom if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL else MachineError)(
            f"SQLite cannot work on a copy of a database: {error}.",
            f"Make room in {tempfile.gettempdir()}, or set TMPDIR to a folder that has room for two copies.",
        ) from error
