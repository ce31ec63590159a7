"""Says afterwards whose an outside edit was. Any command may scan first, so the scan itself cannot know."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import takewhile

from evoundo.live.scan import Scan, outside_entry
from evoundo.model.entry import Entry
from evoundo.model.state import parents
from evoundo.store import Store
from evoundo.store.commits import write_commit
from evoundo.store.journal import Delta, write_entry
from evoundo.store.records import inodes_of, letter_of

# Some paths of an entry, and what makes the entry of their owner from an outside one.
Share = tuple[Collection[str], Callable[[Entry], Entry]]


def attribute(store: Store, scan: Scan, id: str, shares: Sequence[Share]) -> list[Entry | None]:
    """Under the lock: divides an outside entry in its place, and gives each share's entry, or None if it has no path.

    No state of the journal changes. The paths of no share come last, and stay an outside edit. The last piece keeps
    the id, so that whoever has seen the entry has seen all of them.
    """
    state = store.load(id).change.before
    later = list(takewhile(lambda commit: commit.entry.id != id, store.commits()))
    whole = next(commit for commit in store.commits() if commit.entry.id == id)
    groups = _grouped(whole.delta, [paths for paths, _ in shares])
    lost = [()] * len(shares) + [whole.entry.lost]
    last = max(number for number, paths in enumerate(groups) if paths or lost[number])
    entries: list[Entry | None] = [None] * len(groups)
    with store.objects.writing() as writer:
        journal = whole.git.parent
        for number, paths in enumerate(groups):
            if not (paths or lost[number]):
                continue
            before, after = ({path: side[path] for path in paths} for side in (whole.delta.before, whole.delta.after))
            state = state.edit(inodes_of(after, store.objects))
            entry = outside_entry(store, state, before, after, lost[number], "", whole.entry.moment)
            entry = replace(entry, id=id, message=whole.entry.message) if number == last else entry
            entries[number] = entry = shares[number][1](entry) if number < len(shares) else entry
            journal = write_entry(writer, journal, entry, Delta(before, after), whole.sightings)
        for commit in reversed(later):
            journal = write_commit(
                writer, f"{commit.entry.kind} {commit.entry.id}", commit.git._replace(parent=journal)
            )
        head = replace(scan.snapshot, journal=journal).write(writer)
    store.move_head(head)
    return entries[:-1]


def _grouped(delta: Delta, shares: Sequence[Collection[str]]) -> list[list[str]]:
    """A new folder comes with the first thing in it, and one that is gone goes with the last."""
    numbers = dict.fromkeys(delta.after, len(shares))
    numbers.update({path: number for number, paths in enumerate(shares) for path in paths if path in numbers})
    for path in sorted(numbers, reverse=True):
        for folder in parents(path):
            if folder in numbers and (was := letter_of(delta.before[folder])) != letter_of(delta.after[folder]):
                numbers[folder] = (max if was == "d" else min)(numbers[folder], numbers[path])
    return [[path for path in numbers if numbers[path] == number] for number in range(len(shares) + 1)]
