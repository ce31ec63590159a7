"""The row of SQLite in the table of resources."""

import sys
from collections.abc import Callable
from pathlib import Path

from evoundo.model.resource import DatasetDriver, DatasetMerger, DatasetOracle
from evoundo.resources.sqlite.stamps import stamp

_HEADER = b"SQLite format 3\0"


class SqliteResource:
    kind, letter, largest = "sqlite", "s", sys.maxsize
    noun, title = "database", "SQLite database"
    suffixes: tuple[str, ...] = (".db", ".db3", ".sqlite", ".sqlite3", ".sqlcipher", ".duckdb")
    companions: tuple[str, ...] = ("-wal", "-shm", "-journal")
    lock_companions: tuple[str, ...] = ("-shm",)

    def recognises(self, header: bytes, has_companion: Callable[[str], bool]) -> bool:
        """A large first transaction writes later pages while the header is still a hole."""
        return header.startswith(_HEADER) or (not any(header[: len(_HEADER)]) and has_companion("-journal"))

    def stamp(self, live: Path) -> str:
        return stamp(str(live))

    @property
    def merger(self) -> DatasetMerger:
        from evoundo.resources.sqlite import merge

        return merge

    @property
    def oracle(self) -> DatasetOracle:
        from evoundo.resources.sqlite import oracle

        return oracle

    @property
    def driver(self) -> DatasetDriver:
        from evoundo.resources.sqlite import driver

        return driver
