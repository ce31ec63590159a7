"""The row of Redis in the table of resources."""

import os
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

from evoundo.model.errors import MachineError, install_hint
from evoundo.model.resource import DatasetDriver, DatasetMerger, DatasetOracle
from evoundo.model.server import ServerClient
from evoundo.resources.redis.urls import PORT, parsed
from evoundo.resources.server_row import ServerRow
from evoundo.resources.sqlite.stamps import stamp


class RedisResource(ServerRow):
    kind, letter = "redis", "r"
    noun, title = "database", "Redis database"
    schemes: tuple[str, ...] = ("redis", "rediss", "valkey", "valkeys", "unix")
    default_port = PORT

    def stamp(self, live: Path) -> str:
        return stamp(str(live))

    def place(self, url: str) -> str:
        found = parsed(url)
        if found.socket:
            return f"unix://{quote(os.path.normpath(found.socket))}?db={found.database}"
        host = "localhost" if found.host in ("127.0.0.1", "::1") else found.host
        return f"redis://{found._replace(host=host).address}/{found.database}"

    def endpoints(self, url: str) -> list[str]:
        return [parsed(url).address]

    @property
    def merger(self) -> DatasetMerger:
        from evoundo.resources.redis import merge

        return merge

    @property
    def oracle(self) -> DatasetOracle:
        from evoundo.resources.redis import oracle

        return oracle

    @property
    def driver(self) -> DatasetDriver:
        from evoundo.resources.redis import driver

        return driver

    @property
    def client(self) -> ServerClient:
        if not find_spec("redis"):
            raise MachineError("A Redis attachment needs the library redis-py.", install_hint("redis"))
        from evoundo.resources.redis import client

        return client
