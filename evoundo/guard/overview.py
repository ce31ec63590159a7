"""Read-only views of a harness: its status, its journal, one entry in full."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Literal

from evoundo import planner
from evoundo.git.repository import CONFLICT
from evoundo.guard import journal
from evoundo.guard.attachment_rules import attachment_warnings
from evoundo.guard.harness import OpenHarness
from evoundo.guard.listing import EntryFilter
from evoundo.guard.present_checks import present_checks
from evoundo.guard.results import AttachmentStatus, Details, LogLine, Status
from evoundo.guard.watchers import live_watcher
from evoundo.live import Scan
from evoundo.live.mirroring import tell
from evoundo.model.entry import Entry
from evoundo.model.errors import MachineError
from evoundo.model.policy import POLICY_FILE
from evoundo.model.secrets import Secrets
from evoundo.model.state import Dataset, File, State
from evoundo.store import disk
from evoundo.store.summary import JournalSummary, commit_at, summary_of

_SHOWN, _LATELY = 5, timedelta(days=7)
_CAUGHT_UP = 3000  # entries
_NO_POLICY = f"{POLICY_FILE} is gone, so the last one holds. `evoundo log {POLICY_FILE}` shows what removed it."
DISK_FULL = (
    "The disk is full, so the latest edits are not in the journal. `evoundo gc` makes room, and more with --older-than."
)
_IN_CONFLICT = f"{POLICY_FILE} has git's conflict markers in it, so the last one holds until they are resolved."


def log(harness: OpenHarness, wanted: EntryFilter, count: int | None = None) -> list[LogLine]:
    """The last `count` of the wanted entries, oldest first."""
    state, entries = look(harness).state, list(harness.store.entries())
    wanted = replace(wanted, addresses=[*map(harness.address_of, wanted.addresses)])
    undone, secrets = journal.undone_by(entries), harness.past_secrets(state)
    partial = journal.partly_undone(entries)
    return [
        LogLine(secrets.masked(entry), undone.get(entry.id), entry.id in partial)
        for entry in wanted.apply(entries[::-1])[-(count or 0) :]
    ]


def status(harness: OpenHarness, *, checks: Literal["none", "quickly", "afresh"] = "none") -> Status:
    scan = harness.look(or_last=True)
    state = scan.state
    store, secrets = harness.store, harness.secrets(state)
    summary = _summary(harness)
    assert summary
    harness.learn_versions(secrets, state, {*map(tuple, summary.secret_versions)})
    held = tuple(commit_at(store, id).entry for id in [*summary.waiting.values()][-_SHOWN:])
    since = (datetime.now(UTC) - _LATELY).isoformat()
    taken_back = tuple(entry for id in summary.taken_back if (entry := commit_at(store, id).entry).time > since)
    latest = tuple(islice(store.entries(), _SHOWN))[::-1]
    watcher = live_watcher(store.folder)
    sizes = [inode.content.size for inode in state.values() if isinstance(inode, File)]
    databases = sum(isinstance(inode, Dataset) for inode in state.values())
    unread = tuple(sorted(set(scan.unreadable) - scan.away.keys()))
    attachments = tuple(
        AttachmentStatus(one.top, one.path or one.real, one.only, one.top in state, scan.away.get(one.top))
        for one in harness.scope.attachments.found
    )
    warnings = (*pattern_warnings(harness, scan), *[_NO_POLICY] * (POLICY_FILE not in state))
    warnings += unread_rows(scan)
    warnings += (DISK_FULL,) * scan.is_behind
    warnings += (_IN_CONFLICT,) * bool(CONFLICT.search(state.read(POLICY_FILE) or b""))
    (notifier := harness.notifier()).resume()
    warnings += tuple(notifier.problems(quickly=True))
    return Status(
        str(harness.root),
        len(sizes),
        sum(sizes),
        databases,
        summary.count,
        tuple(summary.waiting),
        secrets.masked(latest),
        unread,
        warnings,
        attachments,
        harness.live.mirror,
        watcher=watcher,
        enforcer_down=(store.folder / disk.ENFORCED).exists() and not (watcher and watcher.mode == "enforce"),
        held=secrets.masked(held),
        taken_back=secrets.masked(taken_back),
        checks=() if checks == "none" else present_checks(harness, scan, afresh=checks == "afresh"),
        notify=tuple(notifier.deliveries()),
    )


def unread_rows(scan: Scan) -> tuple[str, ...]:
    return tuple(f"{path} is not fully journalled now: it {why}." for path, why in scan.unread_rows.items())


def keep_status_quick(harness: OpenHarness) -> None:
    """For a watcher, so that a `status` after a month has little to read. It never takes long itself."""
    _summary(harness, _CAUGHT_UP)


def _summary(harness: OpenHarness, most: int | None = None) -> JournalSummary | None:
    return summary_of(harness.store, Secrets(harness.scope).is_secret, repr(harness.policy.harness.secrets), most)


def pattern_warnings(harness: OpenHarness, scan: Scan) -> tuple[str, ...]:
    from evoundo.guard.dead_tables import table_warnings
    from evoundo.resources.files.dead_patterns import policy_warnings

    scope, state = harness.scope, scan.state
    found = (*policy_warnings(scope, state), *table_warnings(scan), *attachment_warnings(harness.root, scope, state))
    return harness.secrets(state).masked(found) if found else ()


def show(harness: OpenHarness, id: str) -> Details:
    from evoundo.guard.undoability import UndoForecast

    scan = look(harness)
    details = _details(harness, scan.state, harness.store.entry(id))
    return replace(details, undo=UndoForecast(harness, scan, explain=True).of(id))


def review(harness: OpenHarness) -> list[Details]:
    state = look(harness).state
    return [_details(harness, state, entry) for entry in journal.waiting(harness.store.entries())]


def look(harness: OpenHarness) -> Scan:
    """For a reader, who gets an answer on a full disk too."""
    if (scan := harness.look(or_last=True)).is_behind:
        tell(f"Warning: {DISK_FULL}")
    for top in filter(harness.scope.attachments.server_at, scan.away):
        tell(f"Warning: the journal may lack the latest writes to {top}, which is away: {scan.away[top]}.")
    return scan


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
