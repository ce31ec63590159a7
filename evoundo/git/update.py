"""Which of a run's writes to a git folder are kept, and what they come to in the repository as it is by now.

History may only grow. Every file that is not known here to be harmless is refused, and is never written.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dulwich.index import SerializedIndexEntry
from dulwich.objects import ObjectID

from evoundo.git.index import entries_of, index_entries, index_of, staged
from evoundo.git.objects import GitObjects, GitUnreadable, objects_of
from evoundo.git.replay import changed_paths, replayed
from evoundo.git.repository import RefMove, Repository, branch_in, changed_at, id_in, log_lines, read
from evoundo.model.content import Content
from evoundo.model.state import File, Folder, Inode

_LOOSE = re.compile(r"objects/([0-9a-f]{2})/([0-9a-f]{38}|[0-9a-f]{62})")
# These are named after their content, so they are only ever added.
_OBJECT = re.compile(
    rf"{_LOOSE.pattern}|objects/pack/pack-[0-9a-f]+\.(pack|idx|rev|keep|promisor)|sharedindex\.[0-9a-f]+|lfs/objects/.+"
)
_REF = re.compile(r"refs/((heads|tags|notes|remotes)/.+|stash)")
_SCRATCH = re.compile(
    r"(ORIG|FETCH|MERGE|REBASE|REVERT|CHERRY_PICK)_HEAD|\w+_EDITMSG|MERGE_(MSG|MODE|RR)|SQUASH_MSG|AUTO_MERGE|rr-cache/.+"
)
_LEFT_OVER = re.compile(r".+\.lock|objects/(.+/)?tmp_\w+|lfs/tmp/.+")
_SETTINGS = "Git's hooks, its config and its other settings are protected."
_DELETES, _REWRITES = "This would delete history from git.", "This would rewrite history in git."


@dataclass
class RepositoryUpdate:
    """By the names that `Repository.path` takes."""

    objects: dict[str, File] = field(default_factory=dict)
    pointers: dict[str, tuple[bytes, File | None]] = field(default_factory=dict)  # with what each replaces
    refused: dict[str, str] = field(default_factory=dict)  # and why
    notes: list[str] = field(default_factory=list)  # on what lands otherwise than the run made it


def update_of(repository: Repository, writes: Mapping[str, Inode | None], since: int) -> RepositoryUpdate:
    """`since` is when the run began, by the file system's clock. It changes nothing."""
    try:
        with tempfile.TemporaryDirectory(prefix="evoundo-") as folder, objects_of(repository, folder) as objects:
            return _Updater(repository, objects, Path(folder), since).update(writes)
    except GitUnreadable as error:
        return RepositoryUpdate(refused={"": f"Git's objects cannot be read after this change: {error}."})


class _Updater:
    def __init__(self, repository: Repository, objects: GitObjects, scratch: Path, since: int) -> None:
        self._repository, self._objects, self._scratch, self._since = repository, objects, scratch, since
        self._path = repository.path
        self._result = RepositoryUpdate()
        self._written: dict[str, File | None] = {}
        self._seen: dict[str, bytes] = {}

    def update(self, writes: Mapping[str, Inode | None]) -> RepositoryUpdate:
        for name, inode in writes.items():
            self._sort(name, inode)
        for name in self._result.objects:
            if loose := _LOOSE.fullmatch(name):
                self._objects.store[ObjectID("".join(loose.groups()).encode())].check()
        live_head = self._head()
        for name in filter(_REF.fullmatch, self._written):
            self._move_ref(name)
        moves = self._moves("HEAD")
        start, end = (moves[0].old, moves[-1].new) if moves else (live_head, "")
        if "HEAD" in self._written:
            self._move_head(start == live_head and changed_at(self._path("HEAD")) <= self._since)
        head = self._head()
        is_unmoved = (start, end or head) == (live_head, head) and not (self._result.refused or self._result.notes)
        self._log("HEAD", live_head, head)
        if "index" in self._written and is_unmoved and changed_at(self._path("index")) <= self._since:
            self._put("index", self._written["index"])
        elif "index" in self._written or head != live_head:
            log = log_lines(self._live("logs/HEAD"))  # a run that did not move HEAD saw one of those since it began
            recent = [live_head, *(move.old for move in log if move.time >= self._since // 10**9)]
            self._merge_index(live_head, head, [end] if end else recent)
        for name in filter(_SCRATCH.fullmatch, self._written):
            if is_unmoved and changed_at(self._path(name)) <= self._since:
                self._put(name, self._written[name])
        for file in self._scratch.glob("??/*"):  # with those that a replay made
            name = f"objects/{file.relative_to(self._scratch)}"
            if name not in self._result.objects and not os.path.lexists(self._path(name)):
                self._result.objects[name] = File(Content(file.read_bytes()), 0o444)
        return self._result

    def _sort(self, name: str, inode: Inode | None) -> None:
        """Refuses a write, takes it as a new object, or notes it for the steps that follow."""
        path, refused = self._path(name), self._result.refused
        is_folder = os.path.isdir(path) and not os.path.islink(path)
        if isinstance(inode, Folder) and (is_folder or not os.path.lexists(path)):
            return
        if _LEFT_OVER.fullmatch(name) or (name and is_folder and inode is None):  # what it held has its own turn
            return
        is_history = not name or name.split("/")[0] in ("objects", "refs", "logs", "packed-refs", "HEAD", "shallow")
        if name.startswith("reftable/"):
            refused["reftable"] = "EvoUndo cannot keep a commit in a repository in the reftable format."
        elif inode is None and not _SCRATCH.fullmatch(name):
            refused[name] = _DELETES if is_history else _SETTINGS
        elif is_folder or not isinstance(inode, File | None):
            refused[name] = _SETTINGS
        elif inode and name == "index" and not inode.content.read().startswith(b"DIRC"):
            refused[name] = "Git could no longer read its index."
        elif inode and _OBJECT.fullmatch(name):
            self._add_object(name, inode)
        elif _REF.fullmatch(name) or _SCRATCH.fullmatch(name) or name in ("HEAD", "index"):
            self._written[name] = inode
        elif name == "logs/HEAD" or _REF.fullmatch(name.removeprefix("logs/")):
            self._written[name] = inode
            if not self._new_lines(name) and inode and inode.content.read() != self._live(name):
                refused[name] = _DELETES
        else:
            refused[name] = _REWRITES if is_history and name != "objects/info/alternates" else _SETTINGS

    def _add_object(self, name: str, file: File) -> None:
        if made := changed_at(self._path(name)):
            if made <= self._since and read(self._path(name)) != file.content.read():
                self._result.refused[name] = _REWRITES
            return
        self._result.objects[name] = file
        if name.startswith("objects/"):
            (copy := self._scratch / name.removeprefix("objects/")).parent.mkdir(exist_ok=True)
            with file.content.open() as source, copy.open("wb") as target:
                shutil.copyfileobj(source, target)

    def _move_ref(self, name: str) -> None:
        live, new, moves = self._ref(name), id_in(self._data(name)), self._moves(name)
        base, kind = moves[0].old if moves else live, name.split("/")[1]
        if kind == "remotes":  # a copy of what another repository has
            if base == live:
                self._put(name, self._written[name])
                self._log(name, live, new)
            return
        if not (new and ObjectID(new.encode()) in self._objects.store) or (kind == "tags" and live not in ("", new)):
            self._result.refused[name] = _REWRITES
        elif kind == "stash" and not moves:
            self._result.refused[name] = _DELETES
        elif kind in ("tags", "stash") or live == new:
            self._set_ref(name, live, new)
        elif base and self._objects.merge_base(base, new) != base:
            self._result.refused[name] = _REWRITES
            self._keep_aside(new, f"{_short(name)} is not rewritten")
        elif live == base:
            self._set_ref(name, live, new)
        elif base and live and (tip := replayed(self._objects, base, new, live)):
            self._set_ref(name, live, tip)
            self._result.notes.append(f"{_short(name)} has moved meanwhile, so the commits were put on top of it.")
        else:
            self._keep_aside(new, f"{_short(name)} has moved meanwhile, and the commits do not fit on top of it")

    def _move_head(self, is_unmoved: bool) -> None:
        data = self._data("HEAD")
        branch, commit = branch_in(data) or "", id_in(data)
        if not (commit and self._objects.commit(commit)) and not re.fullmatch(r"refs/heads/(?!.*\.\.)\S+", branch):
            self._result.refused["HEAD"] = _REWRITES
        elif is_unmoved:
            self._put("HEAD", self._written["HEAD"])
        elif commit:
            self._keep_aside(commit, "HEAD has moved meanwhile")
        elif data != self._live("HEAD"):
            self._result.notes.append(f"HEAD has moved meanwhile, so git was not switched to {_short(branch)}.")

    def _merge_index(self, old_head: str, head: str, run_heads: list[str]) -> None:
        """The live index follows HEAD, and gains what the run staged without committing it."""
        data = self._live("index")
        live, runs = entries_of(data), entries_of(self._data("index"))
        if live is None or runs is None:
            self._result.notes.append("the index could not be merged. `git reset` brings it in line with HEAD.")
            return

        def committed(commit: str, path: bytes) -> list[SerializedIndexEntry]:
            return index_entries(path, self._objects.entry(commit, path, submodules=True))

        merged = live | {path: committed(head, path) for path in changed_paths(self._objects, old_head, head)}
        for path in runs.keys() | live.keys() if "index" in self._written else ():
            if staged(runs.get(path)) == staged(merged.get(path)):
                continue
            is_older = all(_nanoseconds(entry.mtime) < self._since for entry in live.get(path, ()))
            now, *then = (staged(committed(commit, path)) for commit in (head, *run_heads))
            if is_older and now in then and staged(runs.get(path)) not in then:
                merged[path] = runs.get(path, [])
        if merged != live:
            self._put("index", File(Content(index_of(merged, data or self._data("index")))))

    def _keep_aside(self, commit: str, reason: str) -> None:
        name = f"refs/heads/evoundo-{commit[:8]}"
        self._put(name, File(Content(f"{commit}\n".encode())))
        self._result.notes.append(f"{reason}. The change's commits are kept on the branch {_short(name)}.")

    def _set_ref(self, name: str, old: str, new: str) -> None:
        if old != new:
            self._put(name, File(Content(f"{new}\n".encode())))
        self._log(name, old, new)

    def _log(self, name: str, old: str, new: str) -> None:
        """Appends the run's own lines if they lead from `old` to `new`, and else one line that does."""
        moves, lines = self._moves(name), self._new_lines(log := f"logs/{name}")
        if not (moves and moves[-1].new == new and (moves[0].old == old or name == "refs/stash")):
            line = f"{old or '0' * len(new)} {new} EvoUndo <> {int(time.time())} +0000\tcommit: accepted by EvoUndo\n"
            lines = line.encode() if lines and new and old != new else b""
        if lines:
            self._put(log, File(Content(self._live(log) + lines)))

    def _new_lines(self, log: str) -> bytes:
        """Those after the last one that the live log has too. If `git gc` has dropped them all, the time tells."""
        known, lines = set(self._live(log).splitlines(True)), self._data(log).splitlines(True)
        if shared := [at for at, line in enumerate(lines) if line in known]:
            return b"".join(lines[shared[-1] + 1 :])
        recent = [line for line in lines if any(move.time >= self._since // 10**9 for move in log_lines(line))]
        return b"".join(recent or lines)

    def _moves(self, name: str) -> list[RefMove]:
        return log_lines(self._new_lines(f"logs/{name}"))

    def _head(self) -> str:
        data = self._now("HEAD")
        return self._ref(branch) if (branch := branch_in(data)) else id_in(data)

    def _ref(self, name: str) -> str:
        return id_in(self._now(name)) or self._repository.ref(name)

    def _now(self, name: str) -> bytes:
        """With the update so far."""
        _, file = self._result.pointers.get(name, (b"", None))
        return file.content.read() if file else self._live(name)

    def _data(self, name: str) -> bytes:
        return file.content.read() if (file := self._written.get(name)) else b""

    def _live(self, name: str) -> bytes:
        """Each file is read once, and the commit checks that it still holds this."""
        if name not in self._seen:
            self._seen[name] = read(self._path(name))
        return self._seen[name]

    def _put(self, name: str, file: File | None) -> None:
        mode = os.stat(self._path(name if os.path.isfile(self._path(name)) else "HEAD")).st_mode & 0o666
        self._result.pointers[name] = self._live(name), file and File(file.content, mode)


def _short(ref: str) -> str:
    return ref.removeprefix("refs/heads/")


def _nanoseconds(moment: float | tuple[int, int]) -> float:
    return moment[0] * 10**9 + moment[1] if isinstance(moment, tuple) else moment * 10**9
