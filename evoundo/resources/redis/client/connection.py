"""One connection to a Redis server. It gives the replies as they come, so no release of redis-py reshapes them."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from evoundo.model.errors import ServerAway
from evoundo.model.server import Server
from evoundo.resources.redis.image import ServerClock, as_bytes
from evoundo.resources.redis.urls import parsed

Command = Sequence[str | int | float]

SECONDS = 5.0  # to wait for a reply
_BATCH_BYTES = 64 << 10
_CLOSE_ENOUGH = 1000  # milliseconds, by which two clocks may differ and count as one
_TLS_OPTIONS = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile", "ssl_password", "ssl_cert_reqs")
_HINT = "Check that it runs and that ${} is right."


class RedisLink:
    def __init__(self, server: Server, seconds: float | None = None) -> None:
        import redis

        self.server, self._url = server, parsed(server.url)
        url, self._errors = self._url, (redis.RedisError, OSError, ValueError)
        names = ("username", "password", *(_TLS_OPTIONS if url.has_tls else ()))
        options: dict[str, Any] = {name: url.options[name] for name in names if name in url.options}
        options |= {"path": url.socket} if url.socket else {"host": url.host, "port": url.port}
        if url.has_tls:
            is_off = url.options.get("ssl_check_hostname", "").lower() in ("0", "f", "false", "n", "no")
            options["ssl_check_hostname"] = not is_off and options.get("ssl_cert_reqs") != "none"
        kind: Any = (
            redis.UnixDomainSocketConnection if url.socket else redis.SSLConnection if url.has_tls else redis.Connection
        )
        options |= {
            "socket_timeout": seconds or SECONDS,
            "decode_responses": True,
            "encoding_errors": "surrogateescape",
        }
        with self._reaching():
            self._connection = kind(db=url.database, protocol=2, **options)
        self._reply_error = redis.ResponseError

    def __enter__(self) -> RedisLink:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.disconnect()

    def replies(self, commands: Iterable[Command]) -> Iterator[Any]:
        """In a pipeline. An error that the server gives is a reply, as an exception."""
        with self._reaching():
            for batch in _batches(commands):
                self._connection.send_packed_command(self._connection.pack_commands(batch))
                for _ in batch:
                    try:
                        yield self._connection.read_response()
                    except self._reply_error as error:
                        yield error

    def tried(self, *command: str | int) -> Any:
        """None if the server refuses it."""
        (reply,) = self.replies([command])
        return None if isinstance(reply, Exception) else reply

    def ask(self, *command: str | int) -> Any:
        return self.ask_all([command])[0]

    def ask_all(self, commands: Iterable[Command]) -> list[Any]:
        return list(map(self.checked, self.replies(commands)))

    def checked(self, reply: Any) -> Any:
        if isinstance(reply, Exception):
            hint = "Put that right on the server, or narrow the attachment with `only`, and try again."
            raise self.away(f"refuses: {reply}", hint)
        return reply

    def info(self, *sections: str) -> dict[str, str]:
        lines = (line.partition(":") for line in (self.tried("INFO", *sections) or "").splitlines())
        return {name: value for name, colon, value in lines if colon}

    def clock(self) -> ServerClock:
        sent, reply, got = time.time_ns() // 1_000_000, self.tried("TIME"), time.time_ns() // 1_000_000
        now = int(reply[0]) * 1000 + int(reply[1]) // 1000 if reply else got
        ahead = 0 if sent - _CLOSE_ENOUGH < now < got + _CLOSE_ENOUGH else round(now - (sent + got) // 2, -3)
        return ServerClock(now, ahead)

    def check_kind(self) -> None:
        hello = as_map(self.tried("HELLO", 2) or [])
        if hello.get("mode", "standalone") != "standalone":
            hint = "Attach a single server. With Sentinel, give the address of the primary."
            raise self.away(f"runs in {hello['mode']} mode, in which no one transaction covers all keys", hint)
        if hello.get("role") == "replica":
            raise self.away("is a replica", f"Set ${self.server.variable} to the primary.")
        if int(hello.get("version", "7").partition(".")[0]) < 7:
            raise self.away("is older than Redis 7, and cannot tell when a key expires", "Upgrade it.")

    def away(self, cause: str, hint: str = "") -> ServerAway:
        for secret in filter(None, map(self._url.options.get, ("password", "ssl_password"))):
            cause = cause.replace(secret, "***")
        message = f"The Redis server at {self._url.address} {cause.rstrip('. ')}."
        return ServerAway(
            message.encode(errors="backslashreplace").decode(), hint or _HINT.format(self.server.variable)
        )

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            raise self.away(f"cannot be reached: {error}") from None


def _batches(commands: Iterable[Command]) -> Iterator[list[list[bytes]]]:
    batch, size = [], 0
    for command in commands:
        batch.append([as_bytes(str(word)) for word in command])
        if (size := size + sum(map(len, batch[-1]))) > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def as_map(flat: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


def is_attached(server: Server, name: str) -> bool:
    return not server.only or any(re.fullmatch(_expression(glob), as_bytes(name), re.S) for glob in server.only)


@cache
def _expression(glob: str) -> bytes:
    """Redis' own globs: `*`, `?`, `[a-c]`, `[^a]`, and `\\` before a character that stands for itself."""

    def inside(match: re.Match[bytes]) -> bytes:
        ends = sorted([match[1], match[2]]) if match[2] else [match[0][-1:]]
        return b"-".join(map(re.escape, ends))

    def translated(match: re.Match[bytes]) -> bytes:
        if match[2]:
            return b"[" + match[1] + re.sub(rb"\\.|(.)-(.)|.", inside, match[2], flags=re.S) + b"]"
        return {b"*": b".*", b"?": b"."}.get(match[0][:1]) or re.escape(match[0][-1:])

    return re.sub(rb"\[(\^?)((?:\\.|[^\]])+)\]|\*+|\\.|.", translated, as_bytes(glob), flags=re.S)
