"""The harness as it stood at an earlier moment, rows included: the present with the journal taken back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from evoundo.live import Scan
from evoundo.model import address
from evoundo.model.errors import MachineError
from evoundo.model.state import Dataset, Image, Inode, Readable, Unread, parents
from evoundo.model.vector_files import HALF, store_of
from evoundo.resources.table import DATASETS
from evoundo.store import Store
from evoundo.store.journal import JournalCommit
from evoundo.store.records import inodes_of
from evoundo.store.sightings import changed_meaning


def rewind(
    store: Store, scan: Scan, commits: Sequence[JournalCommit], paths: Collection[str] | None = None
) -> tuple[dict[str, Inode | None], list[str]]:
    """What stood before the last of `commits` at each path that they changed, and what could not be worked out.

    `commits` are all the accepted ones since then, newest first.
    """
    changed: dict[str, list[JournalCommit]] = defaultdict(list)
    notes = []
    for commit in commits:
        wanted = [path for path in commit.delta.before if paths is None or path in paths]
        elsewhere = set(changed_meaning(wanted, commit.attachments, scan.snapshot.attachments))
        for path in wanted:
            if (top := path.partition("/")[0]) in scan.away or path in elsewhere:
                notes.append(f"{top} is away, or is no longer attached as it was, so it is left as it is.")
            else:
                changed[path].append(commit)
    past, stores = {}, {path: store_of(path, changed, scan.state) for path in changed}
    left = stores_with_gaps(set(filter(None, stores.values())), commits, scan)
    notes += [f"The journal lacks some writes to {root}." for root in sorted(left)]
    for path, history in changed.items():
        past[path], is_exact = _earliest(store, scan, path, history)
        notes += [f"Not all rows of {address.join(path)} can be put back as they were."] * (not is_exact)
        left.update([root] if (root := stores[path]) and not is_exact else [])
    notes += [f"So {root} is left as it is, not {HALF}." for root in sorted(left)]
    past = {path: inode for path, inode in past.items() if stores[path] not in left}
    return past, list(dict.fromkeys(notes))


def stores_with_gaps(roots: Collection[str], commits: Sequence[JournalCommit], scan: Scan) -> set[str]:
    """Those vector stores that cannot go back past `commits`: one was erased, or the store was out of view since."""
    gaps, ids = scan.snapshot.store_gaps or {}, {commit.entry.id for commit in commits}
    erased = {address.split(one.address)[0] for c in commits if c.entry.erased for one in c.entry.effects}
    erased |= {root for path in erased if (root := store_of(path, scan.state))}
    return {root for root in roots if gaps.get(root) in ids or not erased.isdisjoint([root, *parents(root)])}


def _earliest(store: Store, scan: Scan, path: str, history: list[JournalCommit]) -> tuple[Inode | None, bool]:
    """The journal has each version of a file. Of a dataset it has the rows that changed, unless it came or went."""
    start, edits = scan.state.get(path), list[JournalCommit]()
    for commit in history:
        if commit.delta.edits_rows_of(path):
            edits.append(commit)
        else:
            start, edits = inodes_of({path: commit.delta.before[path]}, store.objects)[path], []
    if isinstance(start, Unread) and isinstance(scan.state.get(path), Dataset):
        start = scan.read_image(path)
    if not (edits and isinstance(start, Image)):
        return (scan.state.get(path), False) if edits or isinstance(start, Unread) else (start, True)
    merger, pairs, mode = DATASETS[start.kind].merger, [], start.mode
    for commit in edits:
        old, new = (inodes_of({path: side[path]}, store.objects)[path] for side in commit.delta.parts()[:2])
        mode = old.mode if isinstance(old, Dataset) else mode
        if isinstance(old, Readable) and isinstance(new, Readable):
            pair = old.content, new.content
            pairs.append(merger.upgraded(*pair) if commit.delta.has_old_excerpts else pair)
    content, is_exact = merger.rewound(path, start.content, pairs)
    return replace(start, content=content, mode=mode), is_exact


def check_kept(commits: Sequence[JournalCommit]) -> None:
    """Raises if one of them cannot be taken back, since the result would be a harness that never existed."""
    if erased := next((commit.entry for commit in commits if commit.entry.erased), None):
        raise MachineError(
            f"The content of {erased.id} was erased by `evoundo gc` or `evoundo forget`, and no restore goes past it.",
            f"The furthest is `evoundo restore {erased.id}`. `evoundo undo` takes back earlier entries one by one.",
        )
