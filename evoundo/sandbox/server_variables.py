"""Leads a command's variables to the private copies of the servers, and takes the live passwords out of them."""

from __future__ import annotations

import re
from collections.abc import Mapping

from evoundo.model.errors import MachineError
from evoundo.model.server import ServerResource
from evoundo.resources.table import SERVERS, server_named_by
from evoundo.sandbox.servers import ServerRoute

# A client takes these for what its URL leaves open. They would lead past the copy, or ask it for a login or for TLS.
_CLIENT_SETTINGS = {
    "postgres": "PGPASSWORD PGPASSFILE PGHOSTADDR PGSERVICE PGSSLMODE PGSSLROOTCERT PGSSLNEGOTIATION PGREQUIRESSL "
    "PGGSSENCMODE PGCHANNELBINDING PGREQUIREAUTH",
    "redis": "REDISCLI_AUTH VALKEYCLI_AUTH",
}
_PASSWORD = re.compile(r"://[^:/@]*:([^/]+)@|[?&]password=([^&]+)")
_NAMES_A_PASSWORD = re.compile(r"PASS|AUTH|SECRET|_PW", re.IGNORECASE)


def led_to_copies(variables: Mapping[str, str], routes: list[ServerRoute]) -> dict[str, str]:
    led = dict(variables)
    for route in routes:
        live, private = route.server.url, _private_url(route)
        passwords = route.server.passwords
        for name, value in led.items():
            if value in passwords and _NAMES_A_PASSWORD.search(name):
                led[name] = ""
            elif (named := server_named_by(value.strip())) is None:
                led[name] = re.sub(rf"{re.escape(live)}(?![\w/.-])", private.replace("\\", r"\\"), value)
            elif named == server_named_by(live):
                scheme = value.strip().partition(":")[0]  # SQLAlchemy names its driver there
                led[name] = f"{scheme}:{private.partition(':')[2]}" if "+" in scheme else private
        for name in _CLIENT_SETTINGS.get(route.kind, "").split():
            led.pop(name, None)
    for route in routes:  # last, since another database of the same server may be attached too
        resource = SERVERS[route.kind]
        for name, value in led.items():
            if endpoints_in(resource, value) == resource.endpoints(route.server.url):
                led[name] = _PASSWORD.sub(lambda found: found[0].replace(found[1] or found[2], "x"), value)
    return led


def endpoints_in(resource: ServerResource, value: str) -> list[str]:
    """None unless the value of a variable is a URL of this kind of server."""
    named = server_named_by(value.strip())
    return resource.endpoints(value.strip()) if named and named[0] is resource else []


def _private_url(route: ServerRoute) -> str:
    try:
        return SERVERS[route.kind].client.private_url(route.server, route.host)
    except MachineError:  # its extra is missing, which only a command that connects needs to hear
        return f"{SERVERS[route.kind].schemes[0]}://{route.host}:{route.port}"
