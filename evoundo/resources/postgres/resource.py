"""The row of Postgres in the table of resources."""

from importlib.util import find_spec
from pathlib import Path

from evoundo.model.errors import MachineError, install_hint
from evoundo.model.resource import DatasetDriver, DatasetMerger, DatasetOracle
from evoundo.model.server import ServerClient
from evoundo.resources.postgres import urls
from evoundo.resources.server_row import ServerRow
from evoundo.resources.sqlite.stamps import stamp


class PostgresResource(ServerRow):
    kind, letter = "postgres", "p"
    noun, title = "database", "Postgres database"
    schemes: tuple[str, ...] = (
        "postgresql",
        "postgres",
        *(f"postgresql+{driver}" for driver in ("psycopg", "psycopg2", "psycopg_async", "asyncpg", "pg8000")),
    )
    default_port = urls.PORT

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
        from evoundo.resources.postgres import client

        return client
