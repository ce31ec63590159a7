"""Read-only views of a harness: its status, its journal, one entry in full."""

from __future__ import annotations

from collections.abc import Sequence

from evoundo import planner
from evoundo.git.repository import CONFLICT
from evoundo.guard import journal
from evoundo.guard.attachment_rules import attachment_warnings
from evoundo.guard.harness import OpenHarness
from evoundo.guard.results import AttachmentStatus, Details, LogLine, Status
from evoundo.model.address import covers, within
from evoundo.model.entry import Entry
from evoundo.model.errors import MachineError
from evoundo.model.policy import POLICY_FILE
from evoundo.model.state import Dataset, File, State

_NO_POLICY = f"{POLICY_FILE} is gone, so the last one holds. `evoundo log {POLICY_FILE}` shows what removed it."
_IN_CONFLICT = f"{POLICY_FILE} has git's conflict markers in it, so the last one holds until they are resolved."


def log(harness: OpenHarness) -> list[Entry]:
    state = harness.look().state
    return harness.past_secrets(state).masked(list(harness.store.entries())[::-1])


def log_lines(harness: OpenHarness, places: Sequence[str]) -> list[LogLine]:
    """Oldest first. With addresses or globs, only the entries that touched them."""
    entries, places = log(harness), [*map(harness.address_of, places)]
    undone = journal.undone_by(reversed(entries))
    return [
        LogLine(entry, undone.get(entry.id))
        for entry in entries
        if not places or any(covers(p, own) or within(p, own) for p in places for own in journal.addresses(entry))
    ]


def status(harness: OpenHarness) -> Status:
    scan = harness.look()
    state = scan.state
    entries = list(harness.store.entries())
    sizes = [inode.content.size for inode in state.values() if isinstance(inode, File)]
    databases = sum(isinstance(inode, Dataset) for inode in state.values())
    waiting = tuple(entry.id for entry in journal.waiting(entries))
    latest = harness.past_secrets(state).masked(tuple(entries[:5][::-1]))
    unread = tuple(sorted(set(scan.unreadable) - scan.away.keys()))
    attachments = tuple(
        AttachmentStatus(one.top, one.path, one.only, one.top in state, scan.away.get(one.top))
        for one in harness.scope.attachments
    )
    warnings = (*pattern_warnings(harness, state), *[_NO_POLICY] * (POLICY_FILE not in state))
    warnings += tuple(f"{path} {why}. Its rows are not journalled meanwhile." for path, why in scan.unread_rows.items())
    warnings += (_IN_CONFLICT,) * bool(CONFLICT.search(state.read(POLICY_FILE) or b""))
    return Status(
        str(harness.root),
        len(sizes),
        sum(sizes),
        databases,
        len(entries),
        waiting,
        latest,
        unread,
        warnings,
        attachments,
        harness.live.mirror,
    )


def pattern_warnings(harness: OpenHarness, state: State) -> tuple[str, ...]:
    from evoundo.resources.files.dead_patterns import policy_warnings

    found = (*policy_warnings(harness.scope, state), *attachment_warnings(harness.root, harness.scope, state))
    return harness.secrets(state).masked(found) if found else ()


def show(harness: OpenHarness, id: str) -> Details:
    state = harness.look().state
    return _details(harness, state, harness.store.entry(id))


def review(harness: OpenHarness) -> list[Details]:
    state = harness.look().state
    return [_details(harness, state, entry) for entry in journal.waiting(harness.store.entries())]


def _details(harness: OpenHarness, state: State, entry: Entry) -> Details:
    later = journal.since(harness.store, entry.id)
    try:
        change = harness.store.load(entry.id).change
        # The harness of that day may have held secrets that have been rotated since.
        secrets = harness.past_secrets(state, change).learn(change.before)
        shown = change if entry.decision == "accepted" else planner.tracked_part(change, harness.scope)
        diff = planner.diff(shown, secrets)
    except MachineError as error:
        secrets, diff = harness.past_secrets(state), f"No diff: {error.message}"
    answer = next((other.id for other in later if other.resolves == entry.id), None)
    return Details(secrets.masked(entry), diff, journal.undone_by(later).get(entry.id), answer)
