"""Turns journal records into objects, and into the intent to write the accepted ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from evoundo.live.intent import apply_intent
from evoundo.live.places import Moved
from evoundo.live.scan import Scan
from evoundo.live.writes import Excerpt, Writes, marker, only_mode
from evoundo.model.change import Change, Obstacle
from evoundo.model.content import Content
from evoundo.model.errors import Conflict, MachineError
from evoundo.model.policy import POLICY_FILE
from evoundo.model.state import Database, Folder, Inode, is_marker, parents
from evoundo.store import Store, Stored
from evoundo.store.page import write_delta, write_page

_Sides = dict[str, tuple[Inode | None, Inode | None]]


def commit(
    store: Store, scan: Scan, records: Sequence[Stored], untracked: Mapping[str, Inode | None], judged: Scan
) -> None:
    snapshot = store.snapshot()
    sides: _Sides = {}
    excerpt = cache(_excerpt)  # the journal and the intent want the same one, and it reads both images
    with store.objects.writing() as writer:
        journal = snapshot.journal
        for stored in records:
            change = _with_images(scan, stored.change)
            for path in change.paths if stored.entry.decision == "accepted" else ():
                before = change.before.get(path)
                first, current = sides.get(path) or (before, snapshot.state.get(path))
                if marker(before) != marker(current):
                    raise Moved(f"{path} was edited")
                sides[path] = first, change.after.get(path)
            # Untracked writes are kept only until they are approved: they are never undone.
            waiting = {} if stored.entry.decision == "accepted" else stored.untracked
            delta = write_delta(writer, replace(stored, change=_excerpted(change, excerpt), untracked=waiting))
            journal = write_page(writer, journal, stored.entry, delta)
        _check_reach(scan, sides)
        edits = {path: marker(after) for path, (_, after) in sides.items()}
        writes = Writes(scan, writer, excerpt)
        for path, (before, after) in sides.items():
            writes.tracked(path, before, after)
        for path, inode in sorted(untracked.items()):
            writes.untracked(path, inode, judged)
        head = replace(snapshot.edited(edits), journal=journal).write(writer)
    apply_intent(scan.root, store, writes.intent(head), writes.inodes)


def _with_images(scan: Scan, change: Change) -> Change:
    """The same change, with the rows of each database that it alters or removes, and without those it only read."""
    before, after = {}, {}
    for path in change.paths:
        old, new = change.before.get(path), change.after.get(path)
        if isinstance(old, Database) and is_marker(new):
            before[path] = replace(old, content=None)
        elif is_marker(old) and isinstance(scan.state.get(path), Database):
            before[path] = replace(old, content=scan.read_database(path).content)
        elif is_marker(new):
            after[path] = scan.read_database(path)
    return Change(change.before.edit(before), change.after.edit(after)) if before or after else change


def _excerpt(before: Content, after: Content) -> tuple[Content, Content]:
    from evoundo.resources.sqlite.merge import excerpt

    return excerpt(before, after)


def _excerpted(change: Change, excerpt: Excerpt) -> Change:
    before, after = {}, {}
    for path in change.paths:
        old, new = change.before.get(path), change.after.get(path)
        if isinstance(old, Database) and isinstance(new, Database) and old.content and new.content:
            pair = excerpt(old.content, new.content)
            before[path], after[path] = replace(old, content=pair[0]), replace(new, content=pair[1])
    return Change(change.before.edit(before), change.after.edit(after)) if before else change


def _check_reach(scan: Scan, sides: _Sides) -> None:
    """The scan has nothing to say about these paths, so nobody knows what a write there would destroy."""
    unread = set(scan.unread)
    for path, (before, after) in sides.items():
        if after is not None and not scan.scope.tracked(path, isinstance(after, Folder)):
            raise Conflict(
                [Obstacle(path, "is ignored now")],
                f"{path} is ignored now, so the guard leaves it alone. Nothing was changed.",
                f"Take it out of `ignore` in {POLICY_FILE} to go on.",
            )
        if unread.intersection(parents(path)) or (path in unread and not only_mode(*map(marker, (before, after)))):
            raise MachineError(f"{path} cannot be read, so it is not overwritten.", "Make it readable and try again.")
