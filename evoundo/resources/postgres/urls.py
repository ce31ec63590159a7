"""Reads the URL of a database as libpq does, without loading it."""

from __future__ import annotations

import getpass
import os
import re
from urllib.parse import quote, unquote, urlencode

from evoundo.model.errors import InputError

PORT = 5432
_URL = re.compile(r"(postgres(?:ql)?(?:\+\w+)?)://(?:([^:@/]*)(?::([^@/]*))?@)?([^@/?]*)(?:/([^@?]*))?(?:\?(.*))?")
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:\[\]]*))(?::(\d*))?")
_VARIABLES = {"host": "PGHOST", "hostaddr": "PGHOSTADDR", "port": "PGPORT", "user": "PGUSER", "dbname": "PGDATABASE"}
_SOCKET_FOLDERS = ("/var/run/postgresql", "/tmp")
# Options that say where the live server is, or how to prove who one is to it.
_OF_THE_LIVE_SERVER = re.compile(r"host.*|port|user|dbname|pass.*|service|ssl.*|gss.*|krb.*|require.*|channel_binding")


def options_in(url: str) -> dict[str, str]:
    """By libpq's keywords. No error repeats any of the URL, since a stray `@` or `/` spreads its password over it."""
    match = _URL.fullmatch(url)
    hosts = [_HOST.fullmatch(host) for host in match[4].split(",")] if match else []
    pairs = [pair.partition("=") for pair in (match[6] or "").split("&") if pair] if match else []
    if not match or not all(hosts) or not all(equals for _, equals, _ in pairs):
        raise InputError(
            "The URL of the Postgres database is malformed.",
            "Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with %40 for @ and %2F for / in the password.",
        )
    options = {"user": match[2], "password": match[3], "dbname": match[5]}
    options["host"] = ",".join(host[1] or host[2] for host in hosts if host)
    options["port"] = ",".join(host[3] or "" for host in hosts if host)
    options |= {unquote(key): value for key, _, value in pairs}
    if "+" in match[1] and options.get("options"):
        options["options"] = options["options"].replace("+", " ")  # as SQLAlchemy reads it
    return {key: unquote(value) for key, value in options.items() if value and value.strip(",")}


def _with_defaults(url: str) -> dict[str, str]:
    options = {key: value for key, name in _VARIABLES.items() if (value := os.environ.get(name))} | options_in(url)
    options["user"] = options.get("user") or getpass.getuser()
    return {"dbname": options["user"]} | options


def user_and_database(url: str) -> tuple[str, str]:
    options = _with_defaults(url)
    return options["user"], options["dbname"]


def _addresses(options: dict[str, str], key: str) -> list[tuple[str, str]]:
    hosts, ports = options.get(key, "").split(","), options.get("port", "").split(",")
    return [(host, port or str(PORT)) for host, port in zip(hosts, ports * len(hosts), strict=False)]


def _joined(host: str, port: str) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def place(url: str) -> str:
    options, hosts = _with_defaults(url), []
    for host, port in _addresses(options, "hostaddr" if "hostaddr" in options else "host"):
        host = quote(os.path.normpath(host), safe="") if host.startswith("/") else host.lower()
        hosts.append(_joined("localhost" if host in ("", "127.0.0.1", "::1") else host, port))
    return f"postgresql://{','.join(hosts)}/{quote(options['dbname'], safe='')}"


def endpoints(url: str) -> list[str]:
    options, found = _with_defaults(url), []
    for key in [key for key in ("host", "hostaddr") if key in options] or ["host"]:
        for host, port in _addresses(options, key):
            if host and not host.startswith("/"):
                found.append(_joined(host, port))
            else:
                found += [os.path.join(folder, f".s.PGSQL.{port}") for folder in ([host] if host else _SOCKET_FOLDERS)]
    return found


def private_url(url: str, host: str) -> str:
    scheme, (user, database) = url.partition(":")[0], user_and_database(url)
    kept = {key: value for key, value in options_in(url).items() if not _OF_THE_LIVE_SERVER.fullmatch(key)}
    if "sslmode" in options_in(url) or "PGSSLMODE" in os.environ:
        kept["sslmode"] = "disable"
    query = f"?{urlencode(kept, quote_via=quote)}" if kept else ""
    return f"{scheme}://{quote(user, safe='')}@{host}:{PORT}/{quote(database, safe='')}{query}"
