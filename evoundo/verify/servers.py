"""What a verdict says of database servers, beyond the laws."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.outside import DATA_OUTSIDE, Outside
from evoundo.model.run import Run
from evoundo.model.scope import Scope
from evoundo.model.state import Dataset, Inode, content_of
from evoundo.model.suffixes import holds_settings
from evoundo.model.verdict import Finding
from evoundo.resources.table import SERVERS, excerpt_of

_CHUNK = 1 << 20


def private_addresses(change: Change, run: Run, scope: Scope) -> Iterator[Finding]:
    """Where the change writes down the address of a private copy. Of what is not tracked, only settings count."""
    if not scope.attachments.servers:
        return
    from evoundo.sandbox.servers import routes_to

    untracked = {**run.untracked, **{path: write.inode for path, write in run.held.items()}}
    written = {path: (None, inode) for path, inode in untracked.items() if holds_settings(path) or ".env" in path}
    edited = {path: (change.before.get(path), change.after.get(path)) for path in change.paths}
    for route in routes_to(scope.attachments.servers):
        message = (
            f"The change writes down {route.host}, the address of the private copy of {route.server.top}. "
            "Outside the sandbox it leads nowhere."
        )
        hint = f"Write the name ${route.server.variable}, not its value, and have the agent read the variable."
        for path, (old, new) in {**written, **edited}.items():
            if _gains(old, new, route.host.encode()):
                yield Finding("failed", address.join(path), message, hint=hint)


def unattached(outside: Iterable[Outside]) -> Iterator[str]:
    """A note for each allowed host that was reached, and is evidently a database server."""
    for host, _, port in (one.address.rpartition(":") for one in outside if one.kind == "host"):
        from evoundo.sandbox.live_servers import how_to_attach

        if how := how_to_attach(host.strip("[]"), int(port)):
            yield f"{DATA_OUTSIDE} {host}:{port}. {how}"


def _gains(old: Inode | None, new: Inode | None, text: bytes) -> bool:
    before, after = content_of(old), content_of(new)
    if not (after and new and (new.kind in SERVERS or _count(after, text))):
        return False
    if before and isinstance(old, Dataset) and isinstance(new, Dataset) and old.kind == new.kind:
        before, after = excerpt_of(new.kind, before, after)  # an image also has ignored tables and free pages
    return _count(after, text) > (_count(before, text) if before else 0)


def _count(content: Content, text: bytes) -> int:
    count, rest = 0, b""
    with content.open() as stream:
        while chunk := stream.read(_CHUNK):
            count += (rest + chunk).count(text)
            rest = chunk[1 - len(text) :]
    return count
