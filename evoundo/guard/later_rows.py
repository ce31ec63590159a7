"""One dataset as it stood at an earlier entry, at a cost that has a bound: a large or very busy one is sampled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from evoundo.guard import journal
from evoundo.guard.harness import OpenHarness
from evoundo.guard.rewind import rewind
from evoundo.live import Scan, pacing
from evoundo.model import address
from evoundo.model.errors import MachineError
from evoundo.model.state import Dataset, Image, Inode, content_of
from evoundo.resources.table import DATASETS
from evoundo.store.journal import JournalCommit
from evoundo.store.records import inodes_of, is_dataset

SAMPLE = 500  # rows at each end of a table, and entries at each end of its history
_MOST_REWOUND = 64 << 20  # bytes of excerpts


@dataclass(frozen=True, slots=True)
class RowsSince:
    then: Inode | None
    sample: Image | None = None  # of the dataset as it is now, if `then` was made from that and not from all of it


def rows_since(
    harness: OpenHarness, scan: Scan, path: str, commits: Sequence[JournalCommit], *, whole: bool
) -> RowsSince:
    """`commits` are the accepted ones since that moment, newest first. Raises MachineError if it cannot be had."""
    commits = [commit for commit in commits if path in commit.delta.before]
    is_dear = is_large(scan, path) or (len(commits) > 2 * SAMPLE and isinstance(scan.state.get(path), Dataset))
    if whole or not is_dear:
        now = scan.state.load([path], scan.read_image).get(path)
        return RowsSince(rewind(harness.store, scan, commits, [path])[0].get(path, now))
    commits = _at_the_ends(commits, path)
    sides = (inodes_of({path: commit.delta.after[path]}, harness.store.objects)[path] for commit in commits)
    if sum(content.size for content in map(content_of, sides) if content) > _MOST_REWOUND:
        raise MachineError(f"They are more than {_MOST_REWOUND >> 20} MB.")
    sample = _sample_of_the_copy(harness, scan, path)
    then = rewind(harness.store, replace(scan, images={path: sample}), commits, [path])[0].get(path, sample)
    return RowsSince(then, sample)


def sampled(inode: Inode | None) -> Inode | None:
    if not isinstance(inode, Image):
        return inode
    return replace(inode, content=DATASETS[inode.kind].merger.ends(inode.content, SAMPLE))


def is_large(scan: Scan, path: str) -> bool:
    """Whether a live dataset stands there whose image is dear."""
    return isinstance(scan.state.get(path), Dataset) and scan.dataset_size(path) > pacing.SMALL


def table_of(place: str) -> str:
    path, inner = address.split(place)
    return address.join(path, inner.partition("/")[0])


def _sample_of_the_copy(harness: OpenHarness, scan: Scan, path: str) -> Image:
    """The store's copy is read where it lies, so nothing is copied."""
    store, known = harness.store, scan.state[path]
    assert isinstance(known, Dataset)
    with nullcontext() if harness.live.is_locked_by_this_thread() else harness.live.locked_unscanned():
        if not ((name := store.snapshot().copies.get(path)) and store.copies.has(name)):
            raise MachineError("The store has no copy of it.")
        return Image(known.kind, DATASETS[known.kind].merger.ends(store.copies.content(name), SAMPLE), known.mode)


def _at_the_ends(commits: Sequence[JournalCommit], path: str) -> list[JournalCommit]:
    """Those that can have written the rows of a sample, and those in which the dataset came or went."""
    by_table = defaultdict(list)
    for commit in commits:
        for table in set(map(table_of, journal.addresses(commit.entry))):
            by_table[table].append(commit.id)
    chosen = {id for ids in by_table.values() for id in (*ids[:SAMPLE], *ids[-SAMPLE:])}
    return [one for one in commits if one.id in chosen or not is_dataset(one.delta.before[path])]
