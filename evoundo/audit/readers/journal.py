"""A guarded harness's journal. A proposal keeps the verdict that it got, since only then did its command run."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from evoundo.audit.readers.log import Log
from evoundo.audit.record import Context, Deferred, Record, UndoNow
from evoundo.model.errors import Conflict, MachineError
from evoundo.model.proposal import Proposal
from evoundo.model.scope import STORE

if TYPE_CHECKING:
    from evoundo.guard.harness import OpenHarness


def detect(log: Log) -> bool:
    return log.is_folder and os.path.isdir(log.path / STORE)


def covers(log: Log) -> list[Path]:
    return [log.path / STORE]


def read(log: Log) -> list[Deferred]:
    """Oldest first. A change that was approved later is listed once, as its approval."""
    from evoundo.guard.journal import undone_by

    harness = opened(log.path.resolve())
    secrets = harness.secrets(harness.look().state)
    entries = list(harness.store.entries())
    approved = {entry.resolves for entry in entries if entry.decision == "accepted"}
    undone, records = undone_by(entries), []
    for entry in reversed(entries):
        if entry.id not in approved and (entry.verdict or entry.decision == "accepted"):
            origin = (
                f"{entry.kind}, {entry.time}" if entry.decision == "accepted" else f"{entry.decision}, never applied"
            )
            origin += f", undone by {undone[entry.id]}" if entry.id in undone else ""
            load = partial(_load, harness.root, entry.id, origin, undone.get(entry.id))
            version = f"{entry.time} {entries[0].id}"
            records.append(Deferred(entry.id, origin, secrets.mask(entry.message), load, version))
    return records


def opened(root: Path) -> OpenHarness:
    from evoundo.guard.harness import OpenHarness, open_live

    return OpenHarness(root, open_live(root, "evoundo audit"))


def _load(root: Path, id: str, origin: str, undone_by: str | None) -> Record:
    from evoundo.guard.selection import Selection
    from evoundo.guard.undo import undo

    harness = opened(root)
    entry = harness.store.entry(id)
    record = Record(
        id,
        origin,
        Proposal(message=entry.message),
        verdict=entry.verdict,
        context=Context.of(entry.moment, entry.session, entry.actor),
    )
    record = replace(record, applied=entry.decision == "accepted", undone_by=undone_by)
    try:
        change = harness.store.load(id).change
    except MachineError:
        if record.applied:
            raise
        return record
    # Probes belong to today's harness, so they judge the undo below, and not an old edit.
    record = replace(record, before=change.before, after=change.after, policy=replace(harness.policy, probes=()))
    if undone_by or not record.applied:
        return record
    try:
        undone = undo(harness, Selection([id]), dry_run=True)
    except Conflict as conflict:
        return replace(record, undo_now=UndoNow(conflict.conflicts, conflict.stranded))
    remedy = f"`evoundo undo {id}` takes it back." if any(path not in change.after for path in change.paths) else ""
    return replace(record, undo_now=UndoNow((), undone.stranded), context=replace(record.context, remedy=remedy))
