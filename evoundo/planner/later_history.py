"""What the journal shows of the time since a change: where each file went, entry by entry."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from posixpath import dirname, splitext
from typing import NamedTuple

from evoundo.model.change import Change
from evoundo.model.state import Dataset, File, Folder, Inode, Readable, State, content_of
from evoundo.planner.likeness import Text, lines_of
from evoundo.planner.moves import Moves, inside, inverse, moved
from evoundo.planner.tracking import Tracker, family_of, identity_of, is_boilerplate, is_telling

_NEAR = 3  # entries; the two halves of a rename that lie further apart must have the same bytes


@dataclass(frozen=True, eq=False)
class LaterEntry:
    """One accepted entry, or one commit. Its whole states are loaded only if a followed file leaves its path."""

    id: str | None  # None for an undo that is being tried
    written: Mapping[str, Inode | None]  # what it left at each path that it changed
    load: Callable[[], Change]  # is called often, and may keep its answer
    erased_moves: Moves | None = None  # all that is known of an entry whose content was erased
    _halves: dict[tuple[LaterEntry, bool], Moves] = field(default_factory=dict)

    @property
    def change(self) -> Change:
        return self.load()

    @cached_property
    def moves(self) -> Moves:
        return Tracker(self.change).moves if any(self.written.values()) and not all(self.written.values()) else {}

    @cached_property
    def origins(self) -> Moves:
        return inverse(self.moves)

    def moves_with(self, removal: LaterEntry, *, is_later: bool) -> Moves:
        """The moves, had this entry also deleted what `removal` deleted."""
        if (removal, is_later) not in self._halves:
            old, new = self.change.before, self.change.after
            gone = {path: removal.change.before.get(path) for path, inode in removal.written.items() if not inode}
            gone = {path: inode for path, inode in gone.items() if moved(path, removal.moves) == path}
            gone = {path: inode for path, inode in gone.items() if not (is_later and (path in old or path in new))}
            self._halves[removal, is_later] = Tracker(Change(old.edit(gone), new.edit(dict.fromkeys(gone))), gone).moves
        return self._halves[removal, is_later]


class FileVersion(NamedTuple):
    by: str | None  # the entry that wrote it; None for the change itself
    path: str
    inode: Inode


@dataclass(frozen=True, slots=True)
class FileHistory:
    """`path` is where the file stands now. None if it was removed, or cannot be told from another."""

    versions: tuple[FileVersion, ...]
    path: str | None
    removal: LaterEntry | None = None  # the entry after which it stood nowhere

    @property
    def removed_by(self) -> str | None:
        return self.removal.id if self.removal else None


class LaterHistory:
    """`entries`, oldest first, lead from `start`, which the change left, to the state in which it is undone."""

    def __init__(
        self, start: State, entries: Sequence[LaterEntry], untracked: Callable[[FileVersion], list[str]] = lambda _: []
    ) -> None:
        """`untracked` names the places out of the journal's sight at which a removed file may stand."""
        self.start, self.entries, self.untracked = start, entries, untracked
        self.of, self._other_halves = cache(self._of), cache(self._entries_to_pair)

    @property
    def is_whole(self) -> bool:
        return all(entry.erased_moves is None for entry in self.entries)

    def until(self, id: str, *, inclusive: bool) -> LaterHistory:
        count = next((at + inclusive for at, entry in enumerate(self.entries) if entry.id == id), 0)
        return LaterHistory(self.start, self.entries[:count], self.untracked)

    def then(self, edit: Change) -> LaterHistory:
        """With one more edit, which is not in the journal. No file counts as removed for good by it."""
        written = {path: edit.after.get(path) for path in edit.paths}
        entries = [*self.entries, LaterEntry(None, written, lambda: edit)]
        return LaterHistory(self.start, entries, self.untracked) if written else self

    def paths_now(self, paths: Iterable[str]) -> dict[str, str]:
        """Where those of these files and folders stand that have moved."""
        return {path: now for path in paths if (now := self.of(path).path) and now != path}

    def _of(self, path: str, first: int = 0, last: int | None = None) -> FileHistory:
        """Follows what stood at `path` before the entry at `first`, up to the one at `last`."""
        inode = self.entries[first - 1].written.get(path) if first else self.start.get(path)
        if inode is None:
            return FileHistory((), None)
        versions, removed_at = [FileVersion(None, path, inode)], None
        for at, entry in enumerate(self.entries[first:last], first):
            _, path, inode = versions[-1]
            found: str | None
            back = self._returns(versions, entry, is_gone=removed_at is not None)
            if entry.erased_moves is not None:
                found = moved(path, entry.erased_moves) if removed_at is None else None
            elif back:
                found, removed_at = back[0], at
            elif removed_at is not None:
                found = self._created_later(versions[-1], removed_at, at)
            elif path in entry.written:
                found, removed_at = _followed(path, inode, entry) or self._copied_earlier(versions[-1], first, at), at
            else:
                continue
            if found:
                versions.append(FileVersion(entry.id, found, entry.written.get(found) or inode))
                removed_at = None
        if removed_at is None:
            return FileHistory(tuple(versions), versions[-1].path)
        return FileHistory(tuple(versions), None, self.entries[removed_at])

    def _returns(self, versions: Sequence[FileVersion], entry: LaterEntry, *, is_gone: bool) -> list[str | None]:
        """The paths of its own past at which the entry puts the file again. None stands for one in doubt."""
        here, found = versions[-1].path, list[str | None]()
        for path in (
            dict.fromkeys(one.path for one in reversed(versions)) if is_gone or here != versions[0].path else ()
        ):
            if (new := entry.written.get(path)) and (is_gone or path != here) and path not in entry.change.before:
                source = moved(path, entry.origins)
                if source not in (path, here) and source in self.start:  # another file has moved there
                    continue
                is_back = _is_back(versions, path, new, has_left=is_gone or entry.written.get(here, new) is None)
                found += [] if is_back is False else [path if is_back else None]
        return found

    def _created_later(self, last: FileVersion, removed_at: int, at: int) -> str | None:
        """The second half of a rename that began with the deletion."""
        removal, entry = self.entries[removed_at], self.entries[at]
        if at in self._other_halves(last.path, removed_at):
            found = moved(last.path, entry.moves_with(removal, is_later=True))
            return found if found != last.path and entry.written.get(found) else None
        return None

    def _copied_earlier(self, last: FileVersion, first: int, removed_at: int) -> str | None:
        """Where the one copy of a deleted file stands, unless it has become something else meanwhile."""
        removal, found = self.entries[removed_at], []
        if removal.written[last.path] is not None:
            return None
        for at in sorted(self._other_halves(last.path, removed_at)):
            if first <= at < removed_at and last.path in self.entries[at].change.before:
                copy = moved(last.path, self.entries[at].moves_with(removal, is_later=False))
                if copy != last.path and (since := self.of(copy, at + 1, removed_at + 1)).path:
                    found += [since.path] * _is_the_same(last.inode, since.versions[-1].inode)
        return found[0] if len(found) == 1 else None

    def _entries_to_pair(self, path: str, removed_at: int) -> set[int]:
        """The entries that are worth a comparison with the one that removed this file or folder."""
        removal = self.entries[removed_at]
        old = removal.change.before
        near = range(max(0, removed_at - _NEAR), min(len(self.entries), removed_at + _NEAR + 1))
        top = dirname(path) if removal.written.get(dirname(path), Folder()) is None else path
        equal = (at for one in inside(old, [top]) for at in self._writers.get(content_of(old[one]), ()))
        return {at for at in (*near, *equal) if self.entries[at].erased_moves is None}

    @cached_property
    def _writers(self) -> dict[object, list[int]]:
        writers: dict[object, list[int]] = defaultdict(list)
        for at, entry in enumerate(self.entries):
            for inode in entry.written.values():
                if isinstance(inode, Readable) and inode.content.size:
                    writers[inode.content].append(at)
        return writers


def _followed(path: str, old: Inode, entry: LaterEntry) -> str | None:
    """Where an entry that wrote to this path left the file."""
    new = entry.written[path]
    if new is None and (found := moved(path, entry.moves)) != path and entry.written.get(found):
        return found
    if not isinstance(old, File) or content_of(old) == content_of(new):
        return path if new else None
    copies = [other for other, inode in entry.written.items() if content_of(inode) == old.content]
    if not (copies and identity_of(old)):
        return path if new and not _may_be_swapped(path, old, new, entry) else None
    before = entry.change.before
    if new is None:  # it may have been moved over another file
        is_sure = len(copies) == 1 and is_telling(old) and not is_boilerplate(path)
        return copies[0] if is_sure and content_of(before.get(copies[0])) not in (None, old.content) else None
    if not isinstance(new, File):  # a link is often left in the place of a moved file
        return copies[0] if len(copies) == 1 and copies[0] not in before else path
    if swapped := [other for other in copies if content_of(before.get(other)) == new.content]:
        return swapped[0] if len(swapped) == 1 else None
    copies = [
        other for other in copies if not _is_a_backup(other, path) and content_of(before.get(other)) != old.content
    ]
    if not copies or Text.of(new).stems_from(Text.of(old)):
        return path
    came = any(content_of(before.get(other)) == new.content for other in entry.written)
    return copies[0] if came and len(copies) == 1 and identity_of(new) else None  # else archived, and begun afresh


def _may_be_swapped(path: str, old: File, new: Inode, entry: LaterEntry) -> bool:
    """Whether it and a twin, which the entry edited too, are each more like the other one was."""
    for other, inode in entry.written.items():
        is_as_long = isinstance(inode, File) and 8 * abs(inode.content.size - old.content.size) < old.content.size
        if is_as_long and other != path and family_of(other) == family_of(path):
            was, now, twin = map(lines_of, (old, new, inode))
            if len(was ^ twin) < len(was ^ now) > len(now ^ lines_of(entry.change.before.get(other))):
                return True
    return False


def _is_back(versions: Sequence[FileVersion], path: str, new: Inode, *, has_left: bool) -> bool | None:
    """Whether what came to stand at an earlier path of the file is that file. None if it may as well be another."""
    _, here, last = versions[-1]
    if has_left:  # as after an undo
        return any(_is_the_same(one.inode, new) for one in versions if one.path in (path, here))
    if not isinstance(new, File):
        return False
    if _is_a_backup(here, path):
        return True
    return _is_the_same(last, new) and (lines_of(last) <= lines_of(new) or None)


def _is_the_same(old: Inode, new: Inode) -> bool:
    if isinstance(old, File) and isinstance(new, File):
        return old.content == new.content or Text.of(old).became(Text.of(new), same_title=True)
    return old.kind == new.kind if isinstance(old, Dataset | Folder) else old == new


def _is_a_backup(path: str, original: str) -> bool:
    """As `config.yaml.bak` or `config.old.yaml` is. The original's path is then the one that counts."""
    stem, suffix = splitext(original)
    return path.startswith((f"{original}.", f"{original}~")) or (path.startswith(f"{stem}.") and path.endswith(suffix))
