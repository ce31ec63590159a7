"""Read-only views of a harness: its status, its journal, one entry in full."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from evoundo import planner
from evoundo.guard import journal
from evoundo.guard.harness import OpenHarness
from evoundo.model.entry import Entry
from evoundo.model.errors import MachineError
from evoundo.model.state import Dataset, File, State


@dataclass(frozen=True, slots=True)
class Status:
    root: str
    files: int
    bytes: int
    databases: int
    entries: int
    waiting: tuple[str, ...]
    latest: tuple[Entry, ...]  # oldest first
    unread: tuple[str, ...]  # paths that this user cannot read, and that are therefore not guarded

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"latest": [entry.to_json() for entry in self.latest]}


@dataclass(frozen=True, slots=True)
class Details:
    entry: Entry
    diff: str
    undone_by: str | None = None
    resolved_by: str | None = None

    def to_json(self) -> dict[str, Any]:
        entry = self.entry
        return {
            **(entry.verdict.to_json() if entry.verdict else {}),
            **entry.to_json(),
            "proposal": entry.proposal.to_json() if entry.proposal else None,
            "plan": None if entry.plan is None else [step.to_json() for step in entry.plan],
            "undone_by": self.undone_by,
            "resolved_by": self.resolved_by,
            "diff": self.diff,
        }


def log(harness: OpenHarness) -> list[Entry]:
    state = harness.look().state
    return harness.past_secrets(state).masked(list(harness.store.entries())[::-1])


def status(harness: OpenHarness) -> Status:
    scan = harness.look()
    state = scan.state
    entries = list(harness.store.entries())
    sizes = [inode.content.size for inode in state.values() if isinstance(inode, File)]
    databases = sum(isinstance(inode, Dataset) for inode in state.values())
    waiting = tuple(entry.id for entry in journal.waiting(entries))
    latest = harness.past_secrets(state).masked(tuple(entries[:5][::-1]))
    unread = tuple(sorted(scan.unread))
    return Status(str(harness.root), len(sizes), sum(sizes), databases, len(entries), waiting, latest, unread)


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
        diff = planner.diff(change, secrets)
    except MachineError as error:
        secrets, diff = harness.past_secrets(state), f"No diff: {error.message}"
    answer = next((other.id for other in later if other.resolves == entry.id), None)
    return Details(secrets.masked(entry), diff, journal.undone_by(later).get(entry.id), answer)
