"""Knows a database server by its address: an attached one, which no command may reach, and one that could be."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable, Iterator, Sequence

from evoundo.resources.table import SERVERS
from evoundo.sandbox.server_variables import endpoints_in
from evoundo.sandbox.servers import ServerRoute

_LOCALHOST = ("localhost", "127.0.0.1", "::1")


def attached_at(
    routes: Sequence[ServerRoute], names: Sequence[str], port: int | None, look_up: Callable[[str], list[str]]
) -> ServerRoute | None:
    """The server that listens there. `names` are an address and those that led to it; a look-up has no port."""
    for route in routes:
        for host, live_port in _hosts_of(SERVERS[route.kind].endpoints(route.server.url)):
            if port in (None, live_port) and host in names:
                return route
            found = look_up(host) if port == live_port else []
            # A server on this machine may listen on each of its addresses.
            if set(found) & set(names) or (any(map(_is_local, found)) and any(map(_is_local, names))):
                return route
    return None


def attached_at_socket(routes: Sequence[ServerRoute], path: str) -> ServerRoute | None:
    """A server on this machine may have a socket that its URL does not name, with its port at the end."""
    for route in routes:
        endpoints = SERVERS[route.kind].endpoints(route.server.url)
        if any(os.path.realpath(one) == path for one in endpoints if one.startswith("/")):
            return route
        if any(host in _LOCALHOST and path.endswith(f".{port}") for host, port in _hosts_of(endpoints)):
            return route
    return None


def how_to_attach(host: str, port: int) -> str | None:
    """For what is evidently a database server, by a variable that holds its URL or by its port."""
    hosts = _LOCALHOST if host in _LOCALHOST else (host,)
    by_variable = (
        (resource, name)
        for resource in SERVERS.values()
        for name, value in sorted(os.environ.items())
        if any(one in hosts and number == port for one, number in _hosts_of(endpoints_in(resource, value)))
    )
    by_port = ((resource, "") for resource in SERVERS.values() if resource.default_port == port)
    for resource, variable in (*by_variable, *by_port):
        url = f'url = "${variable}"' if variable else 'url = "$VARIABLE", for the variable that holds its URL'
        return (
            f"It seems to be a {resource.title}. To have changes to it verified and undone, attach it: "
            f'add [[attach]] to evoundo.toml, with name = "{resource.kind}" and {url}.'
        )
    return None


def _hosts_of(endpoints: Sequence[str]) -> Iterator[tuple[str, int]]:
    """A socket that is named after a port stands for that port on this machine too."""
    for one in endpoints:
        host, _, port = one.rpartition("." if one.startswith("/") else ":")
        if port.isdigit():
            yield "localhost" if one.startswith("/") else host.strip("[]").lower(), int(port)


def _is_local(address: str) -> bool:
    """Whether this machine has the address. Binding to it sends nothing, and a name is not looked up."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        socket.inet_pton(family, address)
        if address not in ("::1", "::"):
            with socket.socket(family) as probe:
                probe.bind((address, 0))
    except OSError:
        return False
    return True
