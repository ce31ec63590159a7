"""Turns journal records into objects, and into the intent to write the accepted ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from evoundo import planner
from evoundo.live.intent import apply_intent
from evoundo.live.pacing import read_readings, write_readings
from evoundo.live.places import Moved
from evoundo.live.reach import check_reach
from evoundo.live.repositories import GitWrites
from evoundo.live.scan import Scan
from evoundo.live.survey import Survey
from evoundo.live.writes import Writes, snapshot_record_of
from evoundo.model.change import Change
from evoundo.model.errors import MachineError
from evoundo.model.scope import Scope
from evoundo.model.state import Dataset, Excerpt, File, Folder, Image, Inode, State, Unread, parents
from evoundo.resources.table import DATASETS, excerpt_of
from evoundo.store import Store, Stored
from evoundo.store.journal import write_delta, write_entry
from evoundo.store.snapshot import Snapshot

_Sides = dict[str, tuple[Inode | None, Inode | None]]


def commit(
    store: Store,
    scan: Scan,
    records: Sequence[Stored],
    untracked: Mapping[str, Inode | None],
    judged: Scan,
    git: GitWrites | None,
) -> None:
    snapshot = store.snapshot()
    sides: _Sides = {}
    is_in_no_entry = False  # some new content, which the snapshot's own tree must then keep alive
    excerpt = cache(excerpt_of)  # the journal and the intent want the same one, and it reads both images
    with store.objects.writing() as writer:
        journal = snapshot.journal
        for stored in records:
            change = _loaded(scan, stored.change)
            if stored.entry.decision == "accepted":
                now = snapshot.state.edit({path: after for path, (_, after) in sides.items()})
                change = _over_later_stamps(change, now, scan.scope)
            for path in change.paths if stored.entry.decision == "accepted" else ():
                before = change.before.get(path)
                first, current = sides.get(path) or (before, snapshot.state.get(path))
                if snapshot_record_of(before) != snapshot_record_of(current):
                    raise Moved(f"{path} was edited")
                sides[path] = first, change.after.get(path)
            # Untracked and held writes are kept only until they are approved: they are never undone.
            kept = replace(stored, untracked={}, held={}) if stored.entry.decision == "accepted" else stored
            if stored.entry.decision == "accepted":
                whole, change = change, planner.tracked_part(change, scan.scope)
                for path in set(whole.paths) - set(change.paths):
                    if isinstance(inode := whole.after.get(path), File):
                        writer.add_content(inode.content)
                        is_in_no_entry = True
            delta = write_delta(writer, replace(kept, change=change.with_datasets(Excerpt, excerpt)))
            journal = write_entry(writer, journal, stored.entry, delta, snapshot.sightings)
        old, new = (scan.state.edit({path: both[side] for path, both in sides.items()}) for side in (0, 1))
        check_reach(scan, Change(old, new), untracked)
        edits = {path: snapshot_record_of(after) for path, (_, after) in sides.items()}
        for path, inode in sorted(untracked.items()):  # an agent's own folders: no entry has them, now or later
            if isinstance(inode, Folder) and path not in new and scan.scope.tracked(path, True):
                above = (edits.get(folder, snapshot.records.get(folder)) or "" for folder in parents(path))
                edits |= {path: snapshot_record_of(inode)} if all(one[:1] == "d" for one in above) else {}
        writes = Writes(scan, writer, excerpt)
        for path, (before, after) in sides.items():
            writes.tracked(path, before, after)
        for path, inode in sorted(untracked.items()):
            writes.untracked(path, inode, judged)
        if git:
            writes.git(git)
        for stored in records:
            for path, write in stored.held.items() if stored.entry.decision == "accepted" else ():
                writes.outside(path, write)
        copies = _copies_after(store, snapshot.copies, sides, writes)
        head = replace(snapshot.edited(edits), journal=journal, copies=copies).write(writer, whole=is_in_no_entry)
    apply_intent(scan.root, store, writes.intent(head), writes.inodes)
    store.settle_copies(keep_updates=True)
    _keep_server_stamps(store, snapshot, copies)
    if any(one.top in edits for one in snapshot.attachments):
        with suppress(OSError, MachineError):  # the commit stands, and the next scan does this too
            _sight_again(store, scan)


def _copies_after(store: Store, known: Mapping[str, str], sides: _Sides, writes: Writes) -> dict[str, str]:
    """The copies get just what the commit writes. So the next scan finds all that others wrote, and nothing else."""
    copies = dict(known)
    for path, (before, after) in sides.items():
        if not isinstance(after, Dataset):
            copies.pop(path, None)
        elif isinstance(after, Image) and not (before and before.kind == after.kind):
            copies[path] = store.copies.add(DATASETS[after.kind], after.content)
        elif path in writes.excerpts and (name := copies.pop(path, None)) and store.copies.has(name):
            resource = DATASETS[after.kind]
            with store.copies.draft() as update:
                is_new = resource.driver.update_for(store.copies.file(name), update, *writes.excerpts[path])
                copies[path] = store.copies.add_update(resource, update, name) if is_new else name
    return copies


def _keep_server_stamps(store: Store, before: Snapshot, copies: Mapping[str, str]) -> None:
    """A stamp holds for a copy with the commit's edit on it too. So the next scan need not read the whole server."""
    if edited := [one.top for one in before.attachments.servers if copies.get(one.top) != before.copies.get(one.top)]:
        readings = read_readings(store.folder)
        for top in edited:
            if top in copies and (last := readings.get(top)) and last.copy == before.copies.get(top):
                readings[top] = replace(last, copy=copies[top], checksum=None)
        write_readings(store.folder, readings)


def _over_later_stamps(change: Change, now: State, scope: Scope) -> Change:
    """A running agent keeps writing ignored keys. They bear on no check, so they are merged in at the last moment."""
    for path in filter(scope.ignored_in, change.paths):
        old, new, found = (state.get(path) for state in (change.before, change.after, now))
        if old == found or not all(isinstance(inode, File) for inode in (old, new, found)):
            continue
        start = change.before.edit({path: found})
        if not planner.tracked_part(Change(change.before, start), scope).paths:
            outcome = planner.rebase(Change(change.before, change.before.edit({path: new})), start, scope=scope)
            if not outcome.conflicts:
                change = Change(start, change.after.edit({path: outcome.state.get(path)}))
    return change


def _sight_again(store: Store, scan: Scan) -> None:
    """An attachment that was made or replaced has a new inode, by which a scan knows it if it goes away."""
    snapshot = store.snapshot()
    survey = Survey(snapshot.attachments, snapshot, scan.time)
    with store.objects.writing() as writer:
        head = replace(snapshot, sightings=survey.sightings).write(writer)
    store.move_head(head)


def _loaded(scan: Scan, change: Change) -> Change:
    """The same change, with an image of each dataset that it alters or removes, and without those that it only read."""
    only_read: dict[str, Inode] = {}
    replaced, moved_in = [], []
    for path in change.paths:
        old, new = change.before.get(path), change.after.get(path)
        if isinstance(old, Unread | Image) and isinstance(new, Unread):
            only_read[path] = Unread(old.kind, old.mode)
        elif isinstance(new, Unread):
            moved_in.append(path)
        elif isinstance(old, Unread) and isinstance(scan.state.get(path), Dataset):
            replaced.append(path)
    if not (only_read or replaced or moved_in):
        return change
    before = change.before.edit(only_read).load(replaced, scan.read_image)
    return Change(before, change.after.load(moved_in, scan.read_image))
