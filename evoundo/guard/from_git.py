"""What a person is told of content that git brought."""

from __future__ import annotations

from evoundo.guard.harness import OpenHarness
from evoundo.model.entry import Entry
from evoundo.model.text import listed
from evoundo.verify.policy import PolicyCheck

_NAMED = 5


def notice(harness: OpenHarness, entry: Entry) -> str | None:
    """None unless the entry touches an address that the policy protects or reviews."""
    change = harness.store.load(entry.id).change
    check = PolicyCheck(change, entry.effects, {}, harness.scope)
    if not (places := list(dict.fromkeys(found.address for found in (*check.breaches(None), *check.holds())))):
        return None
    return harness.secrets(change.after, change).mask(
        f"`{entry.message}` changed {listed(places, _NAMED)}, which the policy guards. "
        f"EvoUndo leaves what git brings as it is. `evoundo show {entry.id}` has the change."
    )
