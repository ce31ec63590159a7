"""A git history. Only objects and refs are read: no hook or filter runs, and the repository is never written."""

from __future__ import annotations

import atexit
import io
import os
import stat
import zlib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from evoundo import planner
from evoundo.audit.readers.foreign.fields import moment
from evoundo.audit.readers.git_homes import Home, find_homes, is_ignored, policy_of
from evoundo.audit.readers.log import Log
from evoundo.audit.record import Context, Deferred, Record
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.errors import EvoUndoError, InputError, MachineError
from evoundo.model.proposal import Proposal
from evoundo.model.resource import DatasetResource
from evoundo.model.scope import Scope
from evoundo.model.state import File, Folder, Image, Inode, Link, State, parents
from evoundo.model.verdict import Finding
from evoundo.planner.later_history import LaterEntry
from evoundo.resources.table import HEADER_SIZE, dataset_in

if TYPE_CHECKING:
    from dulwich.repo import Repo

_SUBMODULE = 0o160000
_SCOPE = Scope()
_DEEPEN = "Fetch the whole history (`git fetch --unshallow`, or clone without --filter) and audit again."
_Listing = dict[str, tuple[int, bytes]]  # path to mode and object id


class _View(NamedTuple):
    """The harness inside a repository: the files under `folder` that match a pattern, or all of them."""

    repository: str
    folder: str
    patterns: tuple[str, ...]
    homes: tuple[Home, ...] = ()  # what they ignore is left out

    def holds(self, path: str) -> bool:
        if (self.folder and not path.startswith(f"{self.folder}/")) or not _SCOPE.tracked(path):
            return False
        if is_ignored(self.homes, path):
            return False
        inner = address.join(path[len(self.folder) :].lstrip("/"))
        return not self.patterns or any(address.covers(pattern, inner) for pattern in self.patterns)


def detect(log: Log) -> bool:
    return log.is_folder and bool(covers(log))


def covers(log: Log) -> list[Path]:
    is_bare = all(os.path.exists(log.path / name) for name in ("HEAD", "objects", "refs"))
    return [log.path] if is_bare else [log.path / ".git"] if os.path.exists(log.path / ".git") else []


def read(log: Log) -> list[Deferred]:
    return commits(log.path)


def commits(path: Path, patterns: Sequence[str] = (), *, ignoring: bool = True) -> list[Deferred]:
    """Each commit behind HEAD that changes the harness, parents first. A merge is compared with its first parent."""
    from dulwich.errors import MissingCommitError

    view = _find(path.resolve(), tuple(patterns))
    repo = _open(view.repository)
    try:
        head = repo.head()
    except KeyError:
        raise InputError(f"{path} has no commits yet.", "Give a repository with a history.") from None
    view = view._replace(homes=_homes(view.repository, head) if ignoring else ())
    version = f"{view[1:]}{head!r}"
    try:
        found = [
            Deferred(id, f"commit {id[:12]}", _subject(commit), partial(_load, view, commit.id, head), version)
            for commit in (entry.commit for entry in repo.get_walker([head], order="topo"))
            if (id := commit.id.decode()) and _changes_harness(view, commit)
        ]
    except (KeyError, MissingCommitError) as error:
        raise MachineError(f"{path} lacks a commit of its own history: {error}", "Run `git fsck` there.") from None
    if not found and (patterns or view.folder):
        if view.homes:  # who asks for nothing but ignored files means them
            return commits(path, patterns, ignoring=False)
        wanted = " ".join(patterns) or view.folder
        raise InputError(f"No commit in {path} changes {wanted}.", "Give paths or globs relative to that folder.")
    return found[::-1]


def _find(path: Path, patterns: tuple[str, ...]) -> _View:
    from dulwich.errors import NotGitRepository
    from dulwich.repo import Repo, UnsupportedExtension, UnsupportedVersion

    try:
        with Repo.discover(path) as repo:
            top = Path(repo.path).resolve()
            inside = not repo.bare and path.is_relative_to(top) and not path.is_relative_to(top / ".git")
    except NotGitRepository:
        raise InputError(f"{path} is not a git repository.", "Give a clone, bare or not, or a folder in one.") from None
    except (UnsupportedExtension, UnsupportedVersion) as error:
        raise InputError(f"{path} uses a git extension that cannot be read: {error}", "Audit a clone of it.") from None
    return _View(str(top), "/".join(path.relative_to(top).parts) if inside else "", patterns)


def _homes(repository: str, head: bytes) -> tuple[Home, ...]:
    """By the files of HEAD. A policy need not be committed, so the work tree's comes first."""
    try:
        files = _files(_View(repository, "", ()), _object(repository, head).tree)

        def read(path: str) -> bytes | None:
            if os.path.isfile(file := Path(repository, path)) and os.access(file, os.R_OK):
                return file.read_bytes()
            return _object(repository, files[path][1]).data if stat.S_ISREG(files.get(path, (0,))[0]) else None

        return find_homes(files, os.path.basename(repository), read)
    except EvoUndoError:
        return ()  # the records will say what is wrong


def _subject(commit: Any) -> str:
    try:
        message: str = commit.message.decode((commit.encoding or b"utf-8").decode(), "replace")
    except (LookupError, UnicodeDecodeError):
        message = commit.message.decode(errors="replace")
    return message.strip().partition("\n")[0]


def _changes_harness(view: _View, commit: Any) -> bool:
    try:
        changed, scope = _changed(view, commit), _keys_ignored(view.homes)
        if not (changed and all(map(scope.ignored_in, changed))):
            return bool(changed)
        sides = _files_before(view, commit), _files(view, commit.tree)
        before, after = (State(_Tree(view.repository, {p: side[p] for p in changed if p in side})) for side in sides)
        return bool(planner.tracked_part(Change(before, after), scope).paths)
    except EvoUndoError:
        return True  # its record will say what is wrong


@cache
def _keys_ignored(homes: tuple[Home, ...]) -> Scope:
    return Scope(policy_of(homes).harness)


def _changed(view: _View, commit: Any) -> list[str]:
    before, after = _files_before(view, commit), _files(view, commit.tree)
    return sorted({path for path, _ in before.items() ^ after.items()})


def _load(view: _View, id: bytes, head: bytes) -> Record:
    commit = _object(view.repository, id)
    name, message = id.decode(), _subject(commit)
    before = State(_Tree(view.repository, _files_before(view, commit)))
    after = _Tree(view.repository, _files(view, commit.tree))
    changed = _changed(view, commit)
    modules = {*after.submodules, *_Tree(view.repository, _files_before(view, commit)).submodules}
    folders = {folder for path in changed for folder in parents(path)}
    return Record(
        name,
        f"commit {name[:12]}",
        Proposal(message=message),
        before=before,
        after=before.edit({path: after.get(path) for path in {*changed, *folders}}),
        later=State(_Tree(view.repository, _files(view, _object(view.repository, head).tree))),
        later_entries=partial(_later_entries, view, id, head),
        gaps=tuple(_submodule_gap(path) for path in changed if path in modules),
        policy=policy_of(view.homes),
        not_checked=(
            "Files that git does not track, and modes other than the executable bit.",
            *sorted({f"The files and keys that {home.ruler} ignores." for home in view.homes if home.settings.ignore}),
        ),
        context=Context.of(moment(commit.author_time), "", commit.author.partition(b" <")[0].decode(errors="replace")),
    )


def _later_entries(view: _View, id: bytes, head: bytes) -> list[LaterEntry]:
    """The commits on the way to HEAD. From a side branch, the merge is one entry that brings all the rest."""
    children, entries = _children(view.repository, head), []
    while id != head:
        entries.append(_entry_between(view, id, id := children[id]))
    return [entry for entry in entries if entry.written or entry.erased_moves is not None]


@lru_cache(maxsize=4)
def _children(repository: str, head: Any) -> dict[bytes, bytes]:
    """For each commit, the next one towards HEAD. First parents come first."""
    children, pending = {}, deque([(head, head)])
    while pending:
        id, child = pending.popleft()
        if id not in children:
            children[id] = child
            above = [(parent, id) for parent in _open(repository).get_parents(id)]
            pending.extendleft(above[:1])
            pending.extend(above[1:])
    return children


@lru_cache(maxsize=1 << 16)
def _entry_between(view: _View, old: bytes, new: bytes) -> LaterEntry:
    trees = [_object(view.repository, id).tree for id in (old, new)]
    written: dict[str, Inode | None] = {}
    pending: list[tuple[bytes | None, bytes | None, str]] = [(trees[0], trees[1], "")]
    try:
        while pending:  # equal subtrees are not opened
            *pair, prefix = pending.pop()
            (was, left), (now, right) = (_own_entries(view, tree, prefix) if tree else ({}, []) for tree in pair)
            for path in {path for path, _ in was.items() ^ now.items()}:
                written[path] = _inode(view.repository, *now[path]) if path in now else None
            lefts, rights = ({path: id for id, path in side} for side in (left, right))
            for path in {path for path, _ in lefts.items() ^ rights.items()}:
                pending.append((lefts.get(path), rights.get(path), path))
                if (path in lefts) != (path in rights) and not written.get(path[:-1]):
                    written[path[:-1]] = Folder() if path in rights else None
    except EvoUndoError:  # a partial clone lacks some of it
        return LaterEntry(new.decode()[:12], {}, lambda: Change(State(), State()), erased_moves={})
    return LaterEntry(new.decode()[:12], written, partial(_change_between, view, old, new))


@lru_cache(maxsize=64)
def _change_between(view: _View, old: bytes, new: bytes) -> Change:
    before = State(_Tree(view.repository, _files(view, _object(view.repository, old).tree)))
    return Change(before, before.edit(_entry_between(view, old, new).written))


def _submodule_gap(path: str) -> Finding:
    message = "The commit changes a submodule, whose files are not in this repository."
    hint = "Audit the submodule's own repository."
    return Finding("missing-evidence", address.join(path), message, hint=hint, evidence="static")


def _files_before(view: _View, commit: Any) -> _Listing:
    return _files(view, _object(view.repository, commit.parents[0]).tree) if commit.parents else {}


@lru_cache(maxsize=4096)
def _own_entries(view: _View, tree: bytes, prefix: str) -> tuple[_Listing, list[tuple[bytes, str]]]:
    """A tree's files that belong to the harness, and its subtrees. Most trees recur in the next commit."""
    files, trees = {}, []
    for name, mode, id in _object(view.repository, tree).iteritems():
        path = prefix + os.fsdecode(name)
        if b"/" in name or address.checked_path(path) != path:
            raise InputError(f"The commit holds the path {path!r}, which git itself refuses.", "Run `git fsck`.")
        if stat.S_ISDIR(mode):
            trees.append((id, f"{path}/"))
        elif view.holds(path):
            files[path] = (mode, id)
    return files, trees


@lru_cache(maxsize=4)
def _files(view: _View, tree: bytes) -> _Listing:
    files: _Listing = {}
    pending = [(tree, "")]
    while pending:
        own, trees = _own_entries(view, *pending.pop())
        files |= own
        pending += trees
    return files


class _Tree(Mapping[str, Inode]):
    """The base of a state. A blob is read only when its path is asked for."""

    def __init__(self, repository: str, files: _Listing) -> None:
        self._repository, self._files = repository, files
        self.submodules = {path for path, (mode, _) in files.items() if mode == _SUBMODULE}
        holders = {path.rpartition("/")[0] for path in files} - {""}
        folders = holders.union(self.submodules, *map(parents, holders))
        self._inodes: dict[str, Inode | None] = dict.fromkeys(sorted({*files, *folders}))
        self._inodes |= dict.fromkeys(folders, Folder())

    def __getitem__(self, path: str) -> Inode:
        inode = self._inodes[path] = self._inodes[path] or _inode(self._repository, *self._files[path])
        return inode

    def __contains__(self, path: object) -> bool:
        return path in self._inodes

    def __iter__(self) -> Iterator[str]:
        return iter(self._inodes)

    def __len__(self) -> int:
        return len(self._inodes)


def _inode(repository: str, mode: int, id: bytes) -> Inode:
    if mode == _SUBMODULE:
        return Folder()
    if stat.S_ISLNK(mode):
        return Link(os.fsdecode(_object(repository, id).data))
    size, dataset = _measure(repository, id)
    blob_id = id.decode() if len(id) == 40 else None  # a SHA-256 repository names its blobs another way
    content = Content.lazy(lambda: io.BytesIO(_object(repository, id).data), size=size, id=blob_id)
    permissions = 0o755 if mode & 0o100 else 0o644
    return Image(dataset.kind, content, permissions) if dataset else File(content, permissions)


@lru_cache(maxsize=1 << 16)
def _measure(repository: str, id: bytes) -> tuple[int, DatasetResource | None]:
    data = _object(repository, id).data
    return len(data), dataset_in(data[:HEADER_SIZE])


def _object(repository: str, id: Any) -> Any:
    from dulwich.errors import ChecksumMismatch, FileFormatException

    try:
        return _open(repository).object_store[id]
    except KeyError:
        raise MachineError(f"The repository lacks the object {id.decode()[:12]}.", _DEEPEN) from None
    except (ChecksumMismatch, FileFormatException, zlib.error):
        raise MachineError(f"The object {id.decode()[:12]} is damaged.", "Run `git fsck` there.") from None


@cache
def _open(repository: str) -> Repo:
    from dulwich.errors import NotGitRepository
    from dulwich.repo import Repo

    try:
        repo = Repo(repository)
    except NotGitRepository:
        raise MachineError(f"{repository} is not there.", "Each worker must see it at that path.") from None
    atexit.register(repo.close)
    return repo
