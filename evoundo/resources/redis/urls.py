"""The URL of a Redis database, read as redis-py reads it."""

from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from evoundo.model.errors import InputError

PORT = 6379


class RedisUrl(NamedTuple):
    host: str
    port: int
    socket: str  # if there is one, the host and the port mean nothing
    database: int
    has_tls: bool
    options: dict[str, str]  # with the user's name and password

    @property
    def address(self) -> str:
        return self.socket or (f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}")


def parsed(url: str) -> RedisUrl:
    try:
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query))
        options |= {name: unquote(value) for name in ("username", "password") if (value := getattr(parts, name))}
        socket = unquote(parts.path) if parts.scheme == "unix" else ""
        number = options.pop("db", "" if socket else parts.path.strip("/")) or "0"
        # An unescaped `/`, `?` or `#` in a password would make a host of the user's name, and a port of its start.
        is_sound = "@" not in parts.fragment + parts.query.partition("=")[0] and number.isdecimal()
        if is_sound and (parts.scheme != "unix" or socket.startswith("/")):
            has_tls = parts.scheme in ("rediss", "valkeys")
            return RedisUrl(parts.hostname or "localhost", parts.port or PORT, socket, int(number), has_tls, options)
    except ValueError:
        pass
    hint = "Write redis://USER:PASSWORD@HOST:PORT/NUMBER or unix:///PATH?db=NUMBER, and percent-encode the password."
    raise InputError("The URL of the Redis server is malformed.", hint)
