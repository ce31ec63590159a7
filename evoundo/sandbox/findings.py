"""What the observer reported, in words. Noise is dropped here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import islice

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.outside import HeldWrite
from evoundo.model.policy import SandboxSettings
from evoundo.model.run import Command
from evoundo.model.scope import STORE, is_noise
from evoundo.model.verdict import Finding
from evoundo.presets.programs import agents_in
from evoundo.sandbox.exchange import Observations
from evoundo.sandbox.hosts import endpoint
from evoundo.sandbox.layout import MachineLayout, is_within
from evoundo.sandbox.live_servers import attached_at_socket, how_to_attach
from evoundo.sandbox.servers import ServerRoute

_MOST_OF_A_KIND = 20
_LOCALHOST = ("localhost", "127.0.0.1", "::1")

# Where the C library asks for users, groups and hosts before it reads the files itself.
_NAME_SERVICES = (
    "/nscd/socket",
    "/systemd/userdb/",
    "/systemd/resolve/",
    "/avahi-daemon/socket",
    "/sss/pipes/",
    "/nslcd/socket",
    "/winbindd/pipe",
)
_ALLOW_HOST = "If it needs this host, add it with its port to allow_hosts under [sandbox] in evoundo.toml."
_REGISTRIES = (("pypi.org", "files.pythonhosted.org"), ("registry.npmjs.org",))  # an install needs each host of one
_BLOCKED = {
    "write": (
        "outside-write",
        "The command tried to write outside the harness.",
        "Keep its writes inside, or add the folder to allow_writes under [sandbox] in evoundo.toml.",
    ),
    "link": (
        "outside-write",
        "The command tried to make a hard link to this file, which would let the harness change it.",
        "Copy the file, or make a symbolic link.",
    ),
    "own path": (
        "outside-write",
        "The command tried to write to the live harness by its full path, and the copy backend runs it elsewhere.",
        "Use paths relative to the harness, or from `~` or the variable in home_variable under [sandbox].",
    ),
    "attached path": (
        "outside-write",
        "The command tried to write to an attachment by its full path, and the copy backend keeps its copy elsewhere.",
        "Reach it through `~`, a variable that holds its path, or a path relative to the harness. Or use another "
        "backend, or propose its new contents under its address.",
    ),
    "unreached": (
        "outside-write",
        "The command tried to write to an attachment of which it got no copy: it is away, or in an allowed folder.",
        "Bring it back, or narrow allow_writes under [sandbox] in evoundo.toml to leave it out.",
    ),
    "attached name": (
        "outside-write",
        "The command tried to make this in the harness, where the name stands for an attachment.",
        "Write to the attachment's own path.",
    ),
    "other harness": (
        "outside-write",
        "The command tried to change the store or the policy of another harness, which no allowance opens.",
        "Do that outside the guard. To `git clean`, give `-e .evoundo -e evoundo.toml`.",
    ),
    "agent's home": (
        "outside-write",
        "The command tried to change the agent's own folder, which is not guarded, so no undo could take that back.",
        "Run `evoundo init` in that folder, and wrap it with --project.",
    ),
    "gone": (
        "outside-write",
        "The command tried to write to a folder of allow_writes that does not exist.",
        "Make the folder first.",
    ),
    "shared scratch": (
        "outside-write",
        "The command tried to change a temporary file that was there before it.",
        "Use mktemp or $TMPDIR: the copy backend cannot make /tmp copy-on-write.",
    ),
    "unseen": (
        "outside-write",
        "This process could not be observed, so its writes and connections were refused.",
        "Make its program readable, or use another backend.",
    ),
    "unix socket": (
        "network",
        "The command tried to reach a Unix socket.",
        "What another program does for it cannot be undone. Do that outside the guard.",
    ),
    "socket": ("network", "The command tried to reach a socket outside.", "Do that outside the guard."),
    "process": (
        "process",
        "The command left this process running. It was ended.",
        "Wait for it, or start it outside the guard.",
    ),
    "signal": ("process", "The command tried to signal a process that it did not start.", "Do that outside the guard."),
}
_MAY_BE_QUIET = ("write", "agent's home")
_LIMITS = {
    "memory_mb": "used more than {} MB of memory",
    "processes": "ran more than {} processes at once",
    "output_mb": "printed more than {} MB",
    "write_mb": "wrote more than {} MB",
}


def escapes(
    observed: Observations, layout: MachineLayout, command: str, change: Change, held: Mapping[str, HeldWrite]
) -> tuple[Finding, ...]:
    found = list(_escapes(observed, layout))
    if observed.leftovers:
        from evoundo.sandbox.leftovers import losses

        found += losses(observed, change, held, command, layout)
    kinds: dict[str, dict[Finding, None]] = {}
    for finding in found:
        kinds.setdefault(finding.kind, {})[finding] = None
    return tuple(finding for findings in kinds.values() for finding in islice(findings, _MOST_OF_A_KIND))


def withheld(observed: Observations) -> tuple[str, ...]:
    paths = [where for what, where in observed.blocked if what == "withheld" and not is_noise(where)]
    return (*observed.hosts.withheld, *paths)


def take_out_quiet(observed: Observations, layout: MachineLayout, command: Command) -> tuple[str, ...]:
    """Removes the attempts that are the agent's own doing, and returns them.

    A mutation that is not the agent needs what it calls, and is half done without it.
    """
    if not (observed.hosts.refused or observed.blocked):
        return ()
    if command.is_mutation and not command.wrapped and not agents_in(command.text):
        return ()
    hosts = {one for one in observed.hosts.refused if _is_quiet(*one, layout.settings)} - observed.hosts.live.keys()
    writes = {one: path for one in observed.blocked if one[0] in _MAY_BE_QUIET and (path := layout.quiet_write(one[1]))}
    observed.hosts.refused = [one for one in observed.hosts.refused if one not in hosts]
    observed.blocked = {one: None for one in observed.blocked if one not in writes}
    return (*sorted({endpoint(*one) for one in hosts}), *sorted(set(writes.values())))


def stop(limit: str | None, timeout: float | None, settings: SandboxSettings) -> Finding | None:
    if limit == "timeout":
        hint = "If it needs longer, raise timeout under [verify] in evoundo.toml."
        return Finding("timeout", "", f"The command did not end within {timeout:g} seconds.", hint=hint)
    if limit in _LIMITS:
        message = f"The command {_LIMITS[limit].format(getattr(settings, limit))}, and was stopped."
        return Finding("limit", "", message, hint=f"If it needs more, raise {limit} under [sandbox] in evoundo.toml.")
    return None


def stale(path: str) -> Finding:
    message = "The live harness changed here while the command ran, so what the command saw is not known."
    return Finding("stale", address.join(path), message, hint="Run it again.")


def _escapes(observed: Observations, layout: MachineLayout) -> Iterator[Finding]:
    allowed = observed.hosts.used | observed.hosts.withheld
    for host, port in observed.hosts.refused:
        # A client may try its own server before that listens, or after it has closed.
        is_own = port in observed.served and (host.startswith("127.") or host in (*_LOCALHOST, "::", "0.0.0.0"))
        # One that is told `localhost` tries each address of that name, until it gets to the allowed one.
        is_detour = host in _LOCALHOST and any(endpoint(one, port) in allowed for one in _LOCALHOST)
        if is_own or is_detour:
            continue
        if route := observed.hosts.live.get((host, port)):
            yield _live_server(endpoint(host, port), route)
        else:
            hint = (port and how_to_attach(host, port)) or _how_to_allow(host)
            tried = "look up a host" if port is None else "reach the network"
            yield Finding("network", endpoint(host, port), f"The command tried to {tried}.", hint=hint)
    for what, where in observed.blocked:
        if what == "unix socket" and (where in observed.served or any(part in where for part in _NAME_SERVICES)):
            continue
        if what == "withheld" or (what in ("write", "link", "shared scratch") and layout.is_noise(where)):
            continue
        if what == "unix socket" and (route := attached_at_socket(observed.hosts.copies.routes, where)):
            yield _live_server(where, route)
            continue
        kind, message, hint = _BLOCKED[_cause(what, where, layout)]
        yield Finding(kind, where[:200] if what == "process" else layout.name_of(where), message, hint=hint)


def _live_server(where: str, route: ServerRoute) -> Finding:
    top, variable = route.server.top, route.server.variable
    message = f"The command tried to reach the live server of {top}, where nothing that it does could be undone."
    hint = f"Have it read the URL from ${variable}, which leads to a private copy. No allowance opens the live server."
    return Finding("network", where, message, hint=hint)


def _how_to_allow(host: str) -> str:
    if hosts := [f'"{one}:443"' for registry in _REGISTRIES if host in registry for one in registry]:
        return f"To let it install packages, add {' and '.join(hosts)} to allow_hosts under [sandbox] in evoundo.toml."
    return _ALLOW_HOST


def _cause(what: str, where: str, layout: MachineLayout) -> str:
    if what == "unreached" and layout.shown_at(where) != where:
        return "attached path"
    if what == "write" and layout.is_live(layout.name_of(where)):
        return "own path" if layout.is_live(where) else "unreached"
    if what == "write" and f"/{STORE}/" in f"{where}/" and layout.is_allowed(where):
        return "other harness"
    return "gone" if what == "write" and any(is_within(layout.name_of(where), one) for one in layout.gone) else what


def _is_quiet(host: str, port: int | None, settings: SandboxSettings) -> bool:
    """A look-up has no port, and a pattern without one covers them all."""
    for pattern in settings.quiet_hosts:
        name, _, number = pattern.lower().rpartition(":")
        if not number.isdigit() or (":" in name and not name.endswith("]")):
            name, number = pattern.lower(), ""
        if fnmatchcase(host, name.strip("[]")) and (port is None or number in ("", str(port))):
            return True
    return False
