"""Names the data that was written under a refused change. The take-back has come first, and waits for none of this."""

from __future__ import annotations

from contextlib import suppress
from itertools import takewhile

from evoundo.guard.harness import OpenHarness
from evoundo.guard.later_data import accepted_since, files_of, writes_from
from evoundo.guard.later_rows import is_large
from evoundo.live import Scan
from evoundo.model.entry import Entry
from evoundo.model.errors import EvoUndoError
from evoundo.model.text import plural

_NAMED = 3


def left_behind(harness: OpenHarness, scan: Scan, take_back: Entry, first: str) -> str:
    """Masked sentences, or none. `first` is the oldest entry of the edit, which may itself hold some of the data."""
    with suppress(EvoUndoError):  # as when an entry was erased meanwhile
        undo, unread = harness.store.load(take_back.id).change, _with_unread_rows(scan)
        commits = accepted_since(harness.store, harness.store.snapshot(), first, inclusive=True)
        under_it = takewhile(lambda commit: commit.entry.id != take_back.id, reversed(commits))
        if not unread and all(set(undo.paths).issuperset(commit.delta.before) for commit in under_it):
            return ""
        with harness.live.locked(harness.scope, writing=unread) as scan:
            pass
        writes = writes_from(harness, scan, undo.reversed(), first)
        found = writes.stranded(*(scan.state.edit(files_of(undo, side)) for side in (undo.before, undo.after)))
        told = [writes.fault] if writes.fault else [one.as_warning() for one in found[:_NAMED]]
        told += [f"And data in {plural(len(found) - _NAMED, 'more place')}."] * (len(found) > _NAMED)
        return harness.secrets(scan.state, undo).mask(" ".join(told))
    return ""


def tell_owner(harness: OpenHarness, take_back: Entry, text: str) -> None:
    harness.notifier().tell("taken-back", f"{text} The take-back is {take_back.id}.", f"undo {take_back.id}")


def _with_unread_rows(scan: Scan) -> list[str]:
    """A watcher and a hook read rows only now and then."""
    readable = (path for path, last in scan.readings.items() if not (last.problem or is_large(scan, path)))
    return [path for path in readable if not scan.is_as_read(path)]
