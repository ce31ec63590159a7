"""Entries that wrote to an attachment which has since left the policy, or has been pointed elsewhere."""

from __future__ import annotations

from evoundo.live import Scan
from evoundo.store import Stored
from evoundo.store.sightings import changed_meaning


def detached(stored: Stored, scan: Scan) -> dict[str, str]:
    """For each `@NAME` that the entry wrote to and that means another place now, the end of a sentence about it."""
    then, now = stored.attachments, scan.snapshot.attachments
    tops = {path.partition("/")[0] for path in (*stored.change.paths, *stored.untracked)}
    reasons = {}
    for top in changed_meaning(sorted(tops), then, now):
        old, new = then.holding(top), now.holding(top)
        was = old.real if old else "a part of the harness's own folder"
        reasons[top] = f"was {was}, and {f'leads to {new.real}' if new else 'is not attached'} now"
    return reasons
