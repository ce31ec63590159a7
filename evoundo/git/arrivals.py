"""Works out what git alone made of a file between two scans, by replaying its moves on the file as it was."""

from __future__ import annotations

import os
import re
import stat
from collections import Counter
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from evoundo.git.index import Entries, entries_of, staged
from evoundo.git.objects import GitObjects, GitUnreadable, TreeEntry
from evoundo.git.position import Position, moves_between
from evoundo.git.repository import CONFLICT, RefMove, Repository, changed_at, read
from evoundo.model.content import Content
from evoundo.model.state import File, Inode, Link
from evoundo.resources.table import FILES

# Every other move, such as `commit` or `am`, records what someone wrote.
_WRITES_FILES = re.compile(r"(checkout|(initial )?pull|merge|rebase|reset|cherry-pick|revert)\b(?![^:]*\(continue\))")
_WORD = re.compile(rb"""[^\s,:"'\[\]{}]+""")
_LFS_POINTER = b"version https://git-lfs"


class Version(NamedTuple):
    """A file or a link as git compares it: with LF line ends, and with no more of its mode than the x bit."""

    mode: int
    data: bytes


_Edit = tuple[Version | None, Version | None]


class Arrivals:
    """What git did in one worktree between two positions."""

    def __init__(self, repository: Repository, objects: GitObjects, old: Position, new: Position) -> None:
        self._repository, self._objects, self._old, self._new = repository, objects, old, new
        moves = moves_between(repository, old, new)
        self._is_guessed = moves is None
        if not (new.head or repository.branch() or old.main):
            raise GitUnreadable("HEAD")
        if moves is None or (new.main and not old.head):
            # A worktree came or went, or there is no reflog. A commit that is older than the last scan is no new edit.
            is_new = old.head and new.head and objects.commit(new.head).commit_time >= old.since
            moves = [RefMove(old.head, new.head, 0, "commit" if is_new else "checkout")]
        self._moves = moves
        self._pushed = [stash for stash in new.stashes if stash not in old.stashes]
        self._has_merged = new.merged_at not in (0, old.merged_at)
        has_ended = not new.is_unfinished or new.merged_at != old.merged_at  # on a detached HEAD an abort logs nothing
        has_reset = any(_WRITES_FILES.match(move.message) for move in moves) if moves else has_ended
        self._has_aborted = old.is_unfinished and has_reset

    @property
    def commands(self) -> list[str]:
        """Such as "checkout main" and "stash"."""
        names = [_name(move.message) for move in self._moves if move.old != move.new]
        names += ["stash pop"] * any(stash not in self._new.stashes for stash in self._old.stashes)
        names += ["stash"] * bool(self._pushed)
        is_merge = self._old.is_unfinished or self._new.is_unfinished or self._merges
        unlogged = "merge --abort" if self._has_aborted else "merge" if is_merge else "stash apply"
        return list(dict.fromkeys(filter(None, names))) or [unlogged]

    def brought(self, name: str, before: Inode | None, after: Inode | None, file: str) -> Inode | None:
        """What stood at this path of the worktree once git was done. `file` is where it lies on the disk.

        That is `before` if git had no part in the change, and `after` if nobody else had.
        """
        path, old, new = os.fsencode(name), as_version(before), as_version(after)
        if self._is_resolution(path, old, new):
            return after
        results, edits = self._results(path, old, new)
        if not edits and results != [old] and self._is_filtered_checkout(path, file):
            return after
        for was, became in reversed(edits):
            results = [_merged(name, became, was, result, old, forward=False) for result in results]
        resets = [move.message.startswith("reset") for move in self._moves_of(path)]
        if any(resets) or self._is_guessed:  # the log does not say whether such a move wrote the files
            results.insert(0, old)
        if resets and all(resets) and not (self._has_merged or self._pushed):
            is_later = changed_at(file) > changed_at(f"{self._repository.folder}/logs/HEAD")
            if is_later and (new in results or self._is_unwritten(path)):
                return before  # it was checked out by itself, or edited after a reset that wrote no files
        result = new if new in results else min(results, key=lambda one: _distance(one, new))
        if result == old:
            return before
        if result == new:
            return after
        # A filter may have stood between such content and the file, so the guard cannot make the file from it.
        return before if any(map(_is_opaque, (result, new))) else _as_inode(result, after or before)

    def _is_resolution(self, path: bytes, old: Version | None, new: Version | None) -> bool:
        """Whether both sides of a merge changed the file, and `new` is one of them or is put together from them.

        It then keeps every word that both have, and adds none.
        """
        merges = list(self._merges)
        if has_conflict_markers(old):  # nothing else shows that a stash met a conflict
            merges += [(self._objects.parents(stash)[0], self._old.head, stash) for stash in self._old.stashes]
        for merge in merges:
            base, ours, theirs = (self._version(commit, path) for commit in merge)
            if len({base, ours, theirs}) < 3:
                continue
            if new in (ours, theirs):
                return True
            if new and new.mode in (side.mode for side in (ours, theirs) if side):
                one, other, present = map(_words, (ours, theirs, old))
                if one & other <= _words(new) <= one | other | present:
                    return True
        return False

    @cached_property
    def _merges(self) -> list[tuple[str, str, str]]:
        """The base and both sides of each merge that stopped, so that someone may have resolved it."""
        stops = [(position.head, position.merging) for position in (self._old, self._new) if position.merging]
        for move in self._moves:
            if move.message.startswith("commit (merge)"):
                stops.append((move.old, f"MERGE_HEAD {self._objects.parents(move.new)[1]}"))
            elif "(continue)" in move.message.partition(":")[0] and not self._old.is_unfinished:
                stops.append((move.old, f"MERGE_HEAD {self._old.head}"))
        return [self._objects.merge_of(*stop) for stop in dict.fromkeys(stops)]

    def _is_unwritten(self, path: bytes) -> bool:
        """A soft reset leaves the index as it was, and a mixed one notes no inode in it."""
        entries, was = self._index.get(path, []), self._objects.entry(self._old.head, path)
        return staged(entries) == ([(*was, 0)] if was else []) or any(not entry.ino for entry in entries)

    def _replay(self, path: bytes, current: Version | None) -> tuple[Version | None, list[_Edit]]:
        """The file after HEAD's moves, and each edit that no scan saw before it went into a commit."""
        edits = []
        for move in self._moves_of(path):
            if _WRITES_FILES.match(move.message):
                current = self._apply(path, move.old, move.new, current)
                continue
            if not self._old.is_unfinished and move.message.startswith("commit (merge)"):
                other = self._objects.parents(move.new)[1]
                current = self._apply(path, self._objects.merge_base(move.old, other), other, current)
            committed = self._version(move.new, path)
            if committed != current and not self._is_resolution(path, current, committed):
                edits.append((current, committed))
            current = committed
        return current, edits

    def _results(
        self, path: bytes, old: Version | None, new: Version | None
    ) -> tuple[list[Version | None], list[_Edit]]:
        """Each version that git may have left, and the edits of others that may be in them."""
        current, edits = self._replay(path, old)
        head, results = self._new.head, [current]
        stashed = [stash for stash in self._pushed if any(self._touches(path, *part) for part in self._parts(stash))]
        if stashed or self._has_aborted or any(_WRITES_FILES.match(move.message) for move in self._moves_of(path)):
            results.append(self._version(head, path))  # what was not committed may be gone
        for stash in stashed:  # --keep-index leaves what was staged
            if self._version(stash, path) in (old, current):
                results.append(self._version(self._objects.parents(stash)[1], path))
        if tree := self._stopped_merge(path):
            # A pop that met a conflict has kept its stash, which may hold a new edit.
            versions = (self._version(stash, path) for stash in stashed if not self._new.is_unfinished)
            edits += [(old, version) for version in versions if version not in (old, current)]
            return [self._version(tree, path), self._apply(path, head, tree, current), *results], edits
        # `stash apply` leaves no trace but a merge, which a move may wipe, and none at all for untracked files.
        # So of a stash that is still there, only the very file counts.
        may_be_applied = self._has_merged or any(move.old != move.new for move in self._moves)
        for stash in reversed(self._old.stashes):
            is_popped = stash not in self._new.stashes
            for base, target in self._parts(stash):
                if self._touches(path, base, target) and (is_popped or may_be_applied or not base):
                    applied = dict.fromkeys(self._apply(path, base, target, one) for one in (current, results[-1]))
                    results += [one for one in applied if is_popped or one == new]
        return results, edits

    def _stopped_merge(self, path: bytes) -> str:
        """The tree that a merge left in the worktree without committing it, if that changed this file."""
        if not (self._has_merged and (self._new.is_unfinished or self._has_conflicts)):
            return ""
        # A merge that refuses to start leaves such a tree too, with the edits that were in its way. It stages nothing.
        committed = self._objects.entry(self._new.head, path)
        is_staged = staged(self._index.get(path)) != ([(*committed, 0)] if committed else [])
        tree = self._repository.ref("AUTO_MERGE")
        return tree if tree and is_staged and self._touches(path, self._new.head, tree) else ""

    def _moves_of(self, path: bytes) -> list[RefMove]:
        return [move for move in self._moves if self._touches(path, move.old, move.new)]

    def _apply(self, path: bytes, base: str, target: str, onto: Version | None) -> Version | None:
        """Where the two conflict, git's side wins: a forced checkout does that, and a person resolves from there."""
        theirs = self._version(target, path)
        return _merged(os.fsdecode(path), self._version(base, path), theirs, onto, theirs)

    def _parts(self, stash: str) -> list[tuple[str, str]]:
        """Both sides of what a stash holds: its edits, then its untracked files."""
        base, _index, *untracked = self._objects.parents(stash)
        return [(base, stash), *(("", files) for files in untracked)]

    def _touches(self, path: bytes, old: str, new: str) -> bool:
        return old != new and self._objects.entry(old, path) != self._objects.entry(new, path)

    def _version(self, id: str, path: bytes) -> Version | None:
        return version_of(self._objects, self._objects.entry(id, path))

    def _is_filtered_checkout(self, path: bytes, file: str) -> bool:
        """Whether git wrote this very file for HEAD's version, whatever a filter or an encoding made of that."""
        with suppress(OSError, ValueError):
            (entry,), seen = self._index.get(path, []), os.lstat(file)
            now = seen.st_ino & 0xFFFFFFFF, seen.st_size, divmod(seen.st_ctime_ns, 10**9)
            wanted: TreeEntry | None = self._objects.entry(self._new.head, path)
            # A reset that writes no file notes their times too, and so does `git checkout FILE`.
            is_logged = seen.st_ctime_ns <= changed_at(f"{self._repository.folder}/logs/HEAD")
            return is_logged and (entry.mode, entry.sha) == wanted and (entry.ino, entry.size, entry.ctime) == now
        return False

    @cached_property
    def _index(self) -> Entries:
        return entries_of(read(f"{self._repository.folder}/index")) or {}

    @cached_property
    def _has_conflicts(self) -> bool:
        return any(entries[0].stage().value for entries in self._index.values())


def _name(message: str) -> str:
    """Without the subject of a commit, which follows the colon."""
    if found := re.match(r"(checkout|reset): moving (?:from \S+ )?to (\S+)", message):
        return f"{found[1]} {found[2]}"
    return re.split("[:(]", message)[0].strip() if _WRITES_FILES.match(message) else ""


def _merged(
    path: str,
    base: Version | None,
    target: Version | None,
    current: Version | None,
    on_conflict: Version | None,
    *,
    forward: bool = True,
) -> Version | None:
    """The edit from `base` to `target`, made on `current`."""
    if current in (base, target) or base == target:
        return target if current == base else current
    if not (base and target and current) or any(stat.S_ISLNK(one.mode) for one in (base, target, current)):
        return on_conflict
    old, new, now = (Content(one.data) for one in (base, target, current))
    content, conflicts = FILES.merger.merge(path, old, new, now, "raise", forward=forward)
    mode = target.mode if current.mode == base.mode else current.mode
    return on_conflict if conflicts else Version(mode, content.read())


def _distance(one: Version | None, other: Version | None) -> int:
    """The number of lines that only one of them has."""
    ours, theirs = (Counter(side.data.splitlines() if side else ()) for side in (one, other))
    return (ours - theirs).total() + (theirs - ours).total()


def _words(version: Version | None) -> set[bytes]:
    return set(_WORD.findall(version.data)) if version else set()


def has_conflict_markers(version: Version | None) -> bool:
    return bool(version and CONFLICT.search(version.data))


def _is_opaque(version: Version | None) -> bool:
    return bool(version and (b"\0" in version.data or version.data.startswith(_LFS_POINTER)))


def _version(mode: int, data: bytes) -> Version:
    mode = stat.S_IFLNK if stat.S_ISLNK(mode) else mode & stat.S_IXUSR
    return Version(mode, data if b"\0" in data else data.replace(b"\r\n", b"\n"))


def version_of(objects: GitObjects, entry: TreeEntry | None) -> Version | None:
    return _version(entry[0], objects.store.get_raw(entry[1])[1]) if entry else None


def as_version(inode: Inode | None) -> Version | None:
    if isinstance(inode, Link):
        return _version(stat.S_IFLNK, os.fsencode(inode.target))
    return _version(inode.mode, inode.content.read()) if isinstance(inode, File) else None


def _as_inode(version: Version | None, like: Inode | None) -> Inode | None:
    """With the line ends and the permissions of `like`."""
    if version is None:
        return None
    if stat.S_ISLNK(version.mode):
        return Link(os.fsdecode(version.data))
    model = like if isinstance(like, File) else File(Content(b""))
    text, mode = model.content.read(), model.mode & 0o666
    data = version.data.replace(b"\n", b"\r\n") if 2 * text.count(b"\r\n") > text.count(b"\n") else version.data
    return File(Content(data), mode | (mode & 0o444) >> 2 if version.mode else mode)
