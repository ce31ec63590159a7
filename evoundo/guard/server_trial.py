"""A server has constraints and rights that no merge can judge. So a dry run asks it, in a transaction that it drops."""

from __future__ import annotations

from evoundo.guard.later_rows import is_large
from evoundo.guard.writing import refused_by_server
from evoundo.live import Scan
from evoundo.live.servers import reach
from evoundo.model.change import Change
from evoundo.model.errors import ServerAway
from evoundo.model.secrets import Secrets
from evoundo.model.state import Image
from evoundo.resources.table import excerpt_of


def try_on_servers(scan: Scan, change: Change, secrets: Secrets) -> list[str]:
    """Raises what the commit would. A trial holds locks, so a large database gets a note in its place."""
    notes = []
    for one in scan.scope.attachments.servers:
        before, after = change.before.get(one.top), change.after.get(one.top)
        if one.top not in change.paths or not (isinstance(before, Image) and isinstance(after, Image)):
            continue
        if is_large(scan, one.top):
            notes.append(f"{one.top} is large, so this was not tried on its server, which may still refuse it.")
            continue
        resource, server = reach(one)
        try:
            refusals = resource.client.try_edit(server, *excerpt_of(one.kind, before.content, after.content))
        except ServerAway as error:
            notes.append(f"This could not be tried on {one.top}, which may still refuse it. {error.message}")
            continue
        if refusals:
            raise refused_by_server(secrets.masked(refusals))
    return notes
