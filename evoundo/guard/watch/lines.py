"""What an enforcing watcher says of the entries that are not outside edits, its own above all."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, islice

from evoundo.guard import journal
from evoundo.guard.from_git import notice
from evoundo.guard.harness import OpenHarness
from evoundo.guard.results import WatchedEntry
from evoundo.guard.watch.pending import is_outside_edit
from evoundo.model.entry import AGAIN, Entry
from evoundo.model.text import listed
from evoundo.store import Store

_NAMED = 5


def lines_of(harness: OpenHarness, oldest_first: Sequence[Entry]) -> Iterator[WatchedEntry]:
    """An outside edit gets its line when its verdict is known: here if a part is taken back, else after the laws."""
    evoundo, is_kept = f"evoundo -C {shlex.quote(str(harness.root))}", False
    for number, entry in enumerate(oldest_first):
        is_kept = entry.decision != "accepted" and (is_kept or oldest_first[max(number - 1, 0)].is_guards_undo)
        if entry.is_guards_undo:
            kept = next((one for one in oldest_first[number + 1 : number + 2] if one.decision != "accepted"), None)
            for edit in _not_reported(harness.store, entry):
                verdict = replace(kept.verdict, id=edit.id) if kept and kept.verdict else None
                yield WatchedEntry(edit, verdict)
            yield WatchedEntry(entry, notice=_what_stays(entry))
        elif is_kept and not entry.resolves:
            force = " --force" * (entry.decision == "rejected")
            yield WatchedEntry(entry, entry.verdict, f"To bring it back: {evoundo} approve {entry.id}{force}")
        elif not is_outside_edit(harness.store, entry):
            yield WatchedEntry(entry, notice=notice(harness, entry) if entry.is_from_git and not entry.erased else None)


def _not_reported(store: Store, undo: Entry) -> list[Entry]:
    """An earlier stage may have taken back another part of the same edit."""
    wanted, found = set(undo.undoes), list[Entry]()
    for entry in islice(dropwhile(lambda entry: entry.id != undo.id, store.entries()), 1, None):
        wanted.difference_update(entry.undoes if entry.is_guards_undo else ())
        if entry.id in wanted:
            wanted.remove(entry.id)
            found += [entry] * is_outside_edit(store, entry)
        if not wanted:
            break
    return found[::-1]


def _what_stays(undo: Entry) -> str | None:
    divided = set(map(journal.file_address, journal.addresses(undo)))
    left = [f"the other changes in {file}" if file in divided else file for file in undo.left]
    stays = f"The rest stays: {listed(left, _NAMED)}." if left else ""
    again = "The same change was taken back before, and is still kept." if undo.message.startswith(AGAIN) else ""
    return f"{again} {stays}".strip() or None
