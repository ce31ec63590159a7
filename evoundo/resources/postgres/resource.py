"""The row of Postgres in the table of resources."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import cast

from evoundo.model.errors import MachineError, install_hint
from evoundo.model.resource import DatasetDriver, DatasetMerger, DatasetOracle
from evoundo.model.server import ServerClient
from evoundo.resources.postgres import urls
from evoundo.resources.sqlite.stamps import stamp


class PostgresResource:
    kind, letter, largest = "postgres", "p", sys.maxsize
    noun, title = "database", "Postgres database"
    suffixes: tuple[str, ...] = ()
    companions: tuple[str, ...] = ()
    lock_companions: tuple[str, ...] = ()
    schemes: tuple[str, ...] = (
        "postgresql",
        "postgres",
        *(f"postgresql+{driver}" for driver in ("psycopg", "psycopg2", "psycopg_async", "asyncpg", "pg8000")),
    )
    default_port = urls.PORT

    def recognises(self, header: bytes, has_companion: Callable[[str], bool]) -> bool:
        return False

    def stamp(self, live: Path) -> str:
        return stamp(str(live))

    def place(self, url: str) -> str:
        return urls.place(url)

    def endpoints(self, url: str) -> list[str]:
        return urls.endpoints(url)

    @property
    def merger(self) -> DatasetMerger:
        from evoundo.resources.postgres import merge

        return merge

    @property
    def oracle(self) -> DatasetOracle:
        from evoundo.resources.postgres import oracle

        return oracle

    @property
    def driver(self) -> DatasetDriver:
        from evoundo.resources.sqlite import driver

        return driver

    @property
    def client(self) -> ServerClient:
        if not find_spec("psycopg"):
            raise MachineError(
                "An attached Postgres database needs psycopg, which is not installed.",
                install_hint("postgres"),
            )
        return cast(ServerClient, import_module("evoundo.resources.postgres.client"))
