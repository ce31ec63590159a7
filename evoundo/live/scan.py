"""One look at the live harness, and the journal entry for what changed in it behind the guard's back."""

from __future__ import annotations

import os
import stat
import threading
import time
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from evoundo.git.paths import is_history
from evoundo.live import asking, pacing, reading, servers
from evoundo.live.last_write import last_write
from evoundo.live.pacing import Reading, WantedRows
from evoundo.live.places import Moved, Place, place_of
from evoundo.live.rows import RowScan, came_into_view, is_judged_with_call, left_out
from evoundo.live.stamps import read_stamps, stamp_of, write_stamps
from evoundo.live.store_files import last_entries, parts_of, stores_among, written_since
from evoundo.live.survey import Survey
from evoundo.live.walk import Walk
from evoundo.live.worktrees import Worktrees
from evoundo.model import address
from evoundo.model.attachments import Attached, Attachments
from evoundo.model.change import Change, Effect
from evoundo.model.content import Content
from evoundo.model.entry import Entry, timestamp
from evoundo.model.errors import InputError, MachineError, ServerAway
from evoundo.model.policy import POLICY_FILE
from evoundo.model.scope import STORE, Scope
from evoundo.model.state import Image, State, Unread, content_of, parents
from evoundo.model.vector_files import is_unsaved_index, store_of
from evoundo.resources.table import DATASETS
from evoundo.store import Store
from evoundo.store.copies import Copies
from evoundo.store.journal import Delta, write_entry
from evoundo.store.records import Listing, Records, inodes_of, is_dataset, letter_of, record_of
from evoundo.store.snapshot import Snapshot

_WALKS = 3


@dataclass(frozen=True, eq=False)
class Scan:
    """The harness as it was found. Contents come from the store, so it stays true when the harness moves on."""

    root: Path
    scope: Scope
    snapshot: Snapshot
    stamps: Set[int]
    outside: Entry | None  # for the edits that it found, without git's
    time: int  # by the file system's clock, in nanoseconds
    away: Mapping[str, str] = field(default_factory=dict)  # why each attachment that cannot be reached cannot be
    from_git: Entry | None = None  # for what a checkout or the like brought; it comes before `outside`
    searched: Sequence[str] = ()  # the folders in which something that `nested` names would have been found
    git_logs: Sequence[str] = ()  # once one of these has changed, the snapshot no longer says where git stands
    readings: Mapping[str, Reading] = field(default_factory=dict)  # of each dataset
    is_behind: bool = False  # the disk had no room for the latest edits, so this is the harness as it was last seen
    images: dict[str, Image] = field(default_factory=dict)
    _imaging: threading.Lock = field(default_factory=threading.Lock)

    @property
    def state(self) -> State:
        return self.snapshot.state

    @property
    def unreadable(self) -> tuple[str, ...]:
        """The paths that could not be read. `state` has them as they were last seen."""
        return self.snapshot.unreadable

    @property
    def unread_rows(self) -> dict[str, str]:
        """For each dataset whose rows cannot be journalled, the rest of a sentence that starts with its path."""
        return {path: last.problem for path, last in self.readings.items() if last.problem and path not in self.away}

    def is_as_read(self, path: str) -> bool:
        """Whether nothing was written to this dataset since its rows were last read, or nothing can be read now."""
        server, last = self.scope.attachments.server_at(path), self.readings[path]
        if server:
            return asking.ask({server: last.stamp}, in_a_hurry=True).get(server) is not False
        return last.is_current(self.real_path(path))

    def dataset_size(self, path: str) -> int:
        """About that of its image, in bytes."""
        if not self.scope.attachments.server_at(path):
            return pacing.size_of(DATASETS[self.state[path].kind], self.real_path(path))
        return copy.size if (copy := self.stored_copy(path)) else 0

    def stored_copy(self, path: str) -> Content | None:
        """The store's copy of this dataset. Without the store's lock, it may change or go while it is read."""
        with suppress(KeyError, OSError):  # a later scan may have renamed the copy
            return self._copies.content(Store(self.root / STORE).snapshot().copies[path])
        return None

    @property
    def _copies(self) -> Copies:
        return Copies(self.root / STORE)

    def files_judged_with_call(self, path: str, command: str = "") -> list[str]:
        """The full paths at which writes to this dataset show, if a hook puts those down to such a call."""
        if path not in self.readings or self.scope.attachments.server_at(path):
            return []
        resource, live = DATASETS[self.readings[path].kind], self.real_path(path)
        is_judged = is_judged_with_call(self.scope, resource, path, live, command)
        return pacing.written_files(resource, live) if is_judged else []

    def real_path(self, path: str) -> Path:
        return Path(self.snapshot.attachments.real_path(self.root, path))

    def on_disk(self, path: str) -> str:
        """The path as `place_of` takes it: from the root, or in full if it lies in an attachment."""
        return self.snapshot.attachments.real_path("", path)

    def place_of(self, path: str) -> AbstractContextManager[Place]:
        return place_of(self.root, self.on_disk(path))

    def check_present(self, path: str) -> None:
        """Raises if the path lies in an attachment that is away."""
        if reason := self.away.get(top := path.partition("/")[0]):
            if self.scope.attachments.server_at(top):
                raise ServerAway(f"{top} is away: {reason}.", "Nothing was changed.")
            raise MachineError(f"{top} is away: {reason}. Nothing was changed.", "Bring it back and try again.")

    def check_servers(self, paths: Iterable[str]) -> None:
        """One that is away is a fault of the machine, and no conflict: the same command works once it is back."""
        for top in filter(self.scope.attachments.server_at, paths):
            self.check_present(top)

    def attachment_stamps(self) -> list[object]:
        """Differs from an earlier answer once an attachment may have changed. It reads no file and takes no lock.

        A new file shows in its folder's time. Unlike a watch by the kernel, this also sees one come, go or be mounted.
        """
        attachments, stamps = self.scope.attachments, list[object]()
        inside = (path for path in self.snapshot.records if attachments.holding(path) and "/" in path)
        for path in (*(one.top for one in attachments), *inside) if attachments else ():
            one = attachments.holding(path)
            with suppress(OSError):
                seen = os.stat(one.path) if one and path == one.top else os.lstat(self.real_path(path))
                is_edited_in_place = is_dataset(self.snapshot.records.get(path))
                stamps.append((path, seen.st_ino, 0 if is_edited_in_place else seen.st_ctime_ns))
        return stamps

    def last_seen(self, server: Attached) -> Attached:
        return server if server.kind else self.snapshot.attachments.server_at(server.top) or server

    def unchanged(self, path: str) -> bool:
        if self.scope.attachments.server_at(path):
            return True
        record = self.snapshot.records.get(path)
        try:
            with self.place_of(path) as place:
                if (seen := place.stat()) is None or record is None:
                    return seen is None and record is None
                if is_dataset(record):
                    resource = reading.dataset_at(*place, seen)
                    return resource is not None and record == f"{resource.letter}{stat.S_IMODE(seen.st_mode):o}"
                return (record[0] == "f" and stamp_of(seen, record) in self.stamps) or place.look() == record
        except Moved:
            return record is None
        except OSError:
            return False

    def read_image(self, path: str) -> Image:
        """Of an ignored dataset too, which is not in `state`."""
        with self._imaging:
            if path not in self.images:
                self.check_present(path)
                self.images[path] = self._new_image(path)
            return self.images[path]

    def _new_image(self, path: str) -> Image:
        if server := self.scope.attachments.server_at(path):
            return Image(server.kind, servers.image_of(server, self.readings.get(path), self._copies), servers.MODE)
        with self.place_of(path) as place:
            if not ((seen := place.stat()) and (resource := reading.dataset_at(*place, seen))):
                raise Moved(f"{path} was removed or replaced meanwhile.", "Run the command again.")
        known = self.state.get(path)
        mode = known.mode if isinstance(known, Unread) else stat.S_IMODE(seen.st_mode)
        return Image(resource.kind, resource.driver.read(self.real_path(path)), mode)


def first_scan(root: Path, store: Store, scope: Scope, clock: os.stat_result) -> None:
    _check_names(root, scope, Attachments())
    with store.objects.writing() as writer:
        empty = Snapshot(store.objects, Listing(b"", store.objects))
        for _ in range(_WALKS):
            started = time.time()
            walk = Walk(root, scope, Survey(scope.attachments, empty, clock.st_ctime_ns), set(), clock, writer)
            if not written_since(started, stores := stores_among(walk.records, walk), root, scope):
                break
        positions = Worktrees(root, scope.attachments, walk.holding_git).positions
        wanted = WantedRows(servers=dict.fromkeys(one.top for one in scope.attachments.servers))
        rows = RowScan(root, store, scope, empty, walk, wanted, writer)
        unseen = parts_of(written_since(started, stores, root, scope), walk)
        for path in unseen:  # so that they later come into view, and are not taken for new
            rows.pass_over(path)
            walk.unreadable.add(path)
        head = replace(_seen(empty, walk.records, walk, scope), worktrees=positions, copies=rows.copies).write(writer)
    store.move_head(head)
    rows.save_readings()
    write_stamps(store.folder, walk.stamps)


def scan(root: Path, store: Store, scope: Scope, clock: os.stat_result, note: str, wanted: WantedRows) -> Scan:
    _check_names(root, scope, store.snapshot().attachments)
    survey = Survey(scope.attachments, store.snapshot(), clock.st_ctime_ns)
    old = survey.known
    is_same_scope = (old.ignore, old.nested) == (scope.settings.ignore, scope.settings.nested) and survey.is_as_before
    trusted = read_stamps(store.folder) if is_same_scope else set()
    git = Worktrees(root, scope.attachments, old.worktrees)
    for _ in range(_WALKS):  # files that were read while git moved would be put down to someone else
        started = time.time()
        with store.objects.writing() as writer:
            walk = Walk(root, scope, survey, trusted, clock, writer)
        earlier, git = git, Worktrees(root, scope.attachments, walk.holding_git)
        stores = stores_among({} if walk.records == old.records else _differences(old.records, walk.records), walk)
        if earlier.positions == git.positions and not written_since(started, stores, root, scope):
            break
    with store.objects.writing() as writer:
        rows = RowScan(root, store, scope, old, walk, wanted, writer)
    # A vector store that is being saved is left to a later scan, or an undo could go back to half of that save.
    busy = written_since(started, stores | stores_among(rows.after, walk), root, scope)
    if busy and (in_the_way := busy & stores_among(wanted.writing, walk)):
        raise Moved(f"{min(in_the_way)} is being written to.", "Try again when it is quiet.")
    for path in parts_of(busy, walk):
        rows.pass_over(path)
    entry = from_git = None
    edits = {} if walk.records == old.records else _differences(old.records, walk.records)
    seen = scope.settings.ignore, scope.settings.nested, walk.unreadable, survey.sightings, git.positions
    has_moved = bool(edits) or (old.copies, set(old.left_behind)) != (rows.copies, walk.left_behind)
    has_moved |= old.store_gaps is None
    if has_moved or (old.ignore, old.nested, set(old.unreadable), old.sightings, old.worktrees) != seen:
        new = replace(_seen(old, edits, walk, scope), worktrees=git.positions, copies=rows.copies)
        come = (path for path in edits if path not in old.records and store_of(path, walk.records))
        come_back = stores_among((path for path in come if came_into_view(old, path, edits[path])), walk)
        new = replace(new, store_gaps={**(old.store_gaps or {}), **last_entries(store, come_back)})
        before, after = _worth_an_entry(old, edits, walk, rows, scope, parts_of(come_back, walk))
        files = [path for path in before if not (is_dataset(before[path]) or is_dataset(after[path]))]
        with store.objects.writing() as writer:
            brought, commands = git.brought(old, {p: before[p] for p in files}, {p: after[p] for p in files}, writer)
        gits = _without_ignored_places(store, {path: before[path] for path in brought}, brought, scope)
        rest = {path: record for path, record in {**before, **brought}.items() if record != after[path]}
        news = {path: rest[path] for path in rest if not is_unsaved_index(path, old.records, walk.records)}
        before, after = _without_ignored_places(store, news, {path: after[path] for path in news}, scope)
        lost = _lost_datasets(old, edits, rows, scope)
        made = last_write(root, scope, store, [] if lost or survey.relinked else [*gits[0], *before])
        with store.objects.writing() as writer:
            if gits[0]:
                then = new.state.edit(inodes_of(rest, store.objects))
                from_git = replace(outside_entry(store, then, *gits, (), commands, made), actor="git")
                new = replace(new, journal=write_entry(writer, new.journal, from_git, Delta(*gits), new.sightings))
            if before or lost or survey.relinked:
                note = "; ".join(filter(None, [*survey.relinked, note]))
                entry = outside_entry(store, new.state, before, after, lost, note, made)
                new = replace(new, journal=write_entry(writer, new.journal, entry, Delta(before, after), new.sightings))
            # No entry keeps the other new contents alive, so the snapshot's own tree must.
            kept = {**gits[1], **after}
            head = new.write(writer, whole=any(letter_of(r) == "f" and kept.get(p) != r for p, r in edits.items()))
        store.move_head(head)
        store.settle_copies(keep_updates=True)
    rows.save_readings()
    if walk.stamps != trusted:
        write_stamps(store.folder, walk.stamps)
    return Scan(
        root,
        scope,
        store.snapshot(),
        walk.stamps,
        entry,
        clock.st_ctime_ns,
        survey.away | rows.away,
        from_git,
        walk.searched,
        git.logs,
        rows.readings,
    )


def _check_names(root: Path, scope: Scope, known: Attachments) -> None:
    """Only a new `[[attach]]` is refused. A file that someone makes later must not stop the guard."""
    for top in (f"@{one.name}" for one in scope.settings.attachments if not one.optional):
        if scope.attachments.holding(top) and not known.holding(top) and os.path.lexists(root / top):
            raise InputError(
                f"{POLICY_FILE} attaches something as {top}, but the harness has a {top} of its own.",
                "Give the attachment another name.",
            )


def _seen(old: Snapshot, edits: Records, walk: Walk, scope: Scope) -> Snapshot:
    unreadable, sightings = tuple(sorted(walk.unreadable)), walk.survey.sightings
    return replace(
        old.edited(edits),
        ignore=scope.settings.ignore,
        nested=scope.settings.nested,
        unreadable=unreadable,
        sightings=sightings,
        left_behind=tuple(sorted(walk.left_behind)),
    )


def _differences(old: dict[str, str], new: dict[str, str]) -> Records:
    return {
        **dict.fromkeys(old.keys() - new.keys()),
        **{p: record for p, record in new.items() if old.get(p) != record},
    }


def _worth_an_entry(
    old: Snapshot, edits: Records, walk: Walk, rows: RowScan, scope: Scope, unseen: Set[str]
) -> tuple[Records, Records]:
    """Both sides of the edits that someone made. What merely came into view or left it is none: undoing that would
    delete a file that nobody created."""
    sides: dict[str, tuple[str | None, str | None]] = {}
    for path in (edits.keys() | rows.after.keys()) - unseen:
        after = walk.records.get(path)
        before = old.records.get(path)
        if letter_of(before) == letter_of(after) == "d":
            hidden = left_out(scope, path, after)  # it only holds a nested file
        elif before is None:
            hidden = came_into_view(old, path, after)
        else:
            hidden = after is None and left_out(scope, path, before)
        before = rows.before.get(path) if is_dataset(before) else before
        after = rows.after.get(path) if is_dataset(after) else after
        if not hidden and before != after and not is_history(path, old.records, walk.records):
            sides[path] = before, after
    # A new folder that only holds what is not journalled, such as today's logs, is no news either.
    quiet = {folder for path in edits.keys() - sides.keys() if edits[path] for folder in parents(path)}
    quiet.update(folder for path in walk.holding_untracked for folder in (path, *parents(path)))
    quiet.update(one.top for one in scope.attachments if letter_of(edits.get(one.top)) == "d")
    quiet.difference_update(folder for path in sides.keys() - quiet for folder in parents(path))
    paths = sorted(path for path, (before, _) in sides.items() if before or path not in quiet)
    return {path: sides[path][0] for path in paths}, {path: sides[path][1] for path in paths}


def _without_ignored_places(store: Store, before: Records, after: Records, scope: Scope) -> tuple[Records, Records]:
    """The earlier side gets the ignored keys of the later one. A file that differs in nothing else drops out."""
    if not (paths := [path for path in after if letter_of(after[path]) == "f" and scope.ignored_in(path)]):
        return before, after
    from evoundo import planner

    old, new = (State().edit(inodes_of({p: side[p] for p in paths}, store.objects)) for side in (before, after))
    start = planner.with_ignored_from(old, new, paths, scope)
    before = {**before, **{path: record_of(start.get(path)) for path in paths}}
    kept = [path for path in before if before[path] != after[path]]
    # Nor is a new folder news that was made only for such a file.
    quiet = {folder for path in before.keys() - set(kept) for folder in parents(path)}
    quiet.difference_update(folder for path in set(kept) - quiet for folder in parents(path))
    kept = [path for path in kept if before[path] or path not in quiet]
    with store.objects.writing() as writer:
        for path in set(paths).intersection(kept):
            if (content := content_of(start.get(path))) and not writer.has(content.id):
                writer.add_content(content)
    return {path: before[path] for path in kept}, {path: after[path] for path in kept}


def _lost_datasets(old: Snapshot, edits: Records, rows: RowScan, scope: Scope) -> tuple[str, ...]:
    """Those that went before the store had a copy of them."""
    gone = {path for path, after in edits.items() if is_dataset(old.records.get(path)) and not is_dataset(after)}
    gone -= rows.before.keys()
    return tuple(address.join(path) for path in sorted(gone) if not left_out(scope, path, old.records[path]))


def outside_entry(
    store: Store, now: State, before: Records, after: Records, lost: tuple[str, ...], note: str, made: datetime
) -> Entry:
    from evoundo import planner

    start = now.edit(inodes_of(before, store.objects))
    change = Change(start, start.edit(inodes_of(after, store.objects)))
    effects = (*(Effect(place, "deleted") for place in lost), *planner.effects(change))
    message = f"a database is gone, and the guard has no copy; {note}".rstrip("; ") if lost else note
    plan = planner.plan(change)
    return Entry(store.new_id(), "outside", timestamp(made), "accepted", message, effects, plan=plan, lost=lost)
