"""The folder that an enforcing watcher has, which may be removed or moved from under it."""

from __future__ import annotations

import os
import time
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta
from itertools import dropwhile, takewhile
from pathlib import Path

from evoundo.guard.disaster import Disaster, disaster_of, removed_by
from evoundo.guard.enforced import commits_since
from evoundo.guard.harness import OpenHarness
from evoundo.guard.restore import bring_back
from evoundo.guard.watch.changes import Changes
from evoundo.guard.watchers import watching
from evoundo.live.revival import is_gone
from evoundo.model.entry import Entry
from evoundo.model.errors import EvoUndoError, MachineError
from evoundo.model.policy import POLICY_FILE
from evoundo.model.scope import STORE
from evoundo.store import Store
from evoundo.store.journal import JournalCommit
from evoundo.store.marks import has_lost_object_folders

_LONGEST_REMOVAL = 120  # seconds
_GOES_ON = timedelta(seconds=5)  # a removal so soon after the harness was brought back is the same one


class WatchedFolder:
    """It holds the watcher's lock, until `stack` is closed."""

    def __init__(self, root: Path, stack: ExitStack) -> None:
        self._root, self._store = root, root / STORE
        stack.enter_context(watching(self._store, "enforce"))
        self._lock = os.stat(self._store / "watcher-enforce")
        self._fd = os.open(root, os.O_RDONLY)
        stack.callback(os.close, self._fd)
        self._whole_at = time.monotonic()
        if has_lost_object_folders(self._store):  # and the mirror has not made up for them
            raise MachineError("A part of its store has been removed.", "`evoundo doctor` says what is missing.")

    def has_its_store(self) -> bool:
        with suppress(OSError):
            is_the_same = os.path.samestat(self._lock, os.stat(self._store / "watcher-enforce"))
            return is_the_same and not (is_gone(self._store) or has_lost_object_folders(self._store))
        return False

    def is_being_removed(self, changes: Changes, settle: float) -> bool:
        """What is put back while `rm -rf` runs would only be removed again."""
        now, has_store = time.monotonic(), self.has_its_store()
        if has_store and os.path.lexists(self._root / POLICY_FILE):
            self._whole_at = now
            return False
        latest = changes.latest_removal if has_store else changes.latest_removal_anywhere
        return now - max(latest, self._whole_at) < max(settle, 1) and now - self._whole_at < _LONGEST_REMOVAL

    def check_not_moved(self) -> None:
        """Bringing a moved folder back would make two of it. The mirror learns its place, so a restart does not."""
        if self._is_at(self._root) or not os.access(f"{STORE}/HEAD", os.F_OK, dir_fd=self._fd):
            return
        hint = "Put it back, or start the watcher in its new place."
        if not self._is_at(place := Path(f"/proc/self/fd/{self._fd}").resolve()):
            raise MachineError("It was moved away or unmounted.", hint)
        with suppress(OSError, EvoUndoError):
            OpenHarness(place).look()
        raise MachineError(f"It was moved to {place}.", hint)

    def _is_at(self, path: Path) -> bool:
        with suppress(OSError):
            return os.path.samestat(os.fstat(self._fd), path.stat())
        return False


def bring_back_since(harness: OpenHarness, id: str | None) -> dict[str, str]:
    """What a disaster after this entry removed. Gives what the owner was told, by the id of the entry that did it."""
    fresh = commits_since(harness.store, id) or []
    undone = {id for commit in fresh for id in commit.entry.undoes}
    for commit in (one for one in fresh if one.entry.kind == "outside" and one.entry.id not in undone):
        if not removed_by(commit) or not (disaster := _disaster(harness.store, commit)):
            continue
        if (restored := bring_back(harness, disaster, actor="evoundo")).id:
            opening = f"In {harness.root}, {disaster.reason}. All that the guard kept is back."
            harness.notifier().tell(
                "brought-back", text := " ".join([opening, *restored.warnings]), f"show {restored.id}"
            )
            return {restored.id: text}
    return {}


def _disaster(store: Store, commit: JournalCommit) -> Disaster | None:
    if disaster := disaster_of(store, commit.entry.id):
        return disaster
    if not any(commit.delta.after.values()) and _follows_a_disaster(store, commit.entry):
        return Disaster((commit.entry.id,), "the removal went on")
    return None


def _follows_a_disaster(store: Store, entry: Entry) -> bool:
    """Whether the watcher had only just brought things back."""
    since = datetime.fromisoformat(entry.time) - _GOES_ON
    earlier = dropwhile(lambda one: one.id != entry.id, store.entries())
    recent = takewhile(lambda one: datetime.fromisoformat(one.time) >= since, earlier)
    return any(one.is_guards_undo and one.is_recovery for one in recent)
