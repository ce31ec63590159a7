"""What a person is told of content that git brought."""

from __future__ import annotations

from evoundo.guard.harness import OpenHarness, last_policy
from evoundo.model.entry import Entry
from evoundo.model.policy import POLICY_FILE
from evoundo.model.text import listed
from evoundo.verify.policy import PolicyCheck

_NAMED = 5


def notice(harness: OpenHarness, entry: Entry) -> str | None:
    """None unless the entry touches an address that the policy protects or reviews."""
    change = harness.store.load(entry.id).change
    check = PolicyCheck(change, entry.effects, {}, harness.scope)
    places = list(dict.fromkeys(found.address for found in (*check.breaches(None), *check.holds())))
    # A policy that git takes away stays in force, so neither that nor its return is news.
    if POLICY_FILE in places and (
        POLICY_FILE not in change.after
        or change.after.read(POLICY_FILE) == (last_policy(harness.store, entry.id) or b"")
    ):
        places.remove(POLICY_FILE)
    if not places:
        return None
    return harness.secrets(change.after, change).mask(
        f"`{entry.message}` changed {listed(places, _NAMED)}, which the policy guards. "
        f"EvoUndo leaves what git brings as it is. `evoundo show {entry.id}` has the change."
    )
