"""Entries that wrote to an attachment which is away now, has left the policy, or was pointed elsewhere."""

from __future__ import annotations

from collections.abc import Iterable

from evoundo.live import Scan
from evoundo.model.change import Change
from evoundo.model.policy import POLICY_FILE
from evoundo.model.state import Folder
from evoundo.store import Stored
from evoundo.store.sightings import changed_meaning

BRING_IT_BACK = f"Bring it back, or attach it as it was in {POLICY_FILE}, and try again."


def detached(stored: Stored, scan: Scan) -> dict[str, str]:
    """For each `@NAME` that the entry wrote to and that means another place now, the end of a sentence about it."""
    then, now = stored.attachments, scan.snapshot.attachments
    reasons = {}
    for top in changed_meaning(tops_of(stored.change, stored.untracked), then, now):
        old, new = then.holding(top), now.holding(top)
        was = old.real if old else "a part of the harness's own folder"
        reasons[top] = f"was {was}, and {f'leads to {new.real}' if new and new.real else 'is not attached'} now"
    return reasons


def unavailable(stored: Stored, scan: Scan) -> dict[str, str]:
    """Those, the ones that are away, and the folders that are gone since: they may come back with the entry in them."""
    reasons = {}
    for top in tops_of(stored.change, stored.untracked):
        stayed = all(isinstance(side.get(top), Folder) for side in (stored.change.before, stored.change.after))
        if top in scan.away:
            reasons[top] = f"is away: {scan.away[top]}"
        elif stayed and stored.attachments.holding(top) and top not in scan.state:
            reasons[top] = f"is gone: {scan.real_path(top)} was deleted or moved"
    return reasons | detached(stored, scan)


def tops_of(change: Change, untracked: Iterable[str]) -> list[str]:
    return sorted({path.partition("/")[0] for path in (*change.paths, *untracked) if path[:1] == "@"})
