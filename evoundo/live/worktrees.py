"""The git worktrees that a harness lies in or holds, and git's part in what a scan found changed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from evoundo.git.position import Position, position_of, wait_for_git
from evoundo.git.repository import Repository, repository_around
from evoundo.model.attachments import Attachments
from evoundo.model.state import File, Inode, parents
from evoundo.store.objects import Writer
from evoundo.store.records import Records, inodes_of, letter_of, record_of
from evoundo.store.snapshot import Snapshot


class Worktrees:
    """Each is known by its topmost folder in a state. The harness and an attachment may lie deep inside theirs."""

    def __init__(self, root: Path, attachments: Attachments, folders: Iterable[str]) -> None:
        self._root, self._attachments = root, attachments
        self._found: dict[str, tuple[str, Repository]] = {}
        tops = {"", *(one.top for one in attachments if one.real and not one.is_file)}
        for folder in {*tops, *folders}:
            if (found := repository_around(attachments.real_path(root, folder))) and (folder in tops or not found[0]):
                wait_for_git(found[1])
                self._found[folder] = found
        self.positions = {folder: position_of(repository) for folder, (_, repository) in self._found.items()}

    @property
    def logs(self) -> list[str]:
        """The full paths of files that change when git moves, even if it writes nothing that the guard tracks."""
        names = ("logs/HEAD", "logs/refs/stash", "MERGE_MSG")
        return [repository.path(name) for _, repository in self._found.values() for name in names]

    def brought(self, old: Snapshot, before: Records, after: Records, writer: Writer) -> tuple[Records, str]:
        """Of the paths that changed, those that git wrote, as it left them; and the commands with which it did."""
        known, objects = old.worktrees, old.objects
        owned: dict[str, list[str]] = {}
        for path in before:
            holders = (*parents(path), *[""] * (not self._attachments.holding(path)))
            if (folder := next((one for one in holders if one in known or one in self._found), None)) is not None:
                owned.setdefault(folder, []).append(path)
        left: dict[str, str | None] = {}
        commands: list[str] = []
        for folder, paths in owned.items():
            sides = (inodes_of({path: side[path] for path in paths}, objects) for side in (before, after))
            inodes, names = self._brought_in(folder, known, *sides)
            commands += names if inodes else ()
            for path, inode in inodes.items():
                left[path] = record_of(inode)
                if isinstance(inode, File) and left[path] != after[path]:
                    writer.add(inode.content.read())
            if names == ["worktree add"]:  # an agent copies the local settings, which git does not hold, into it
                copies = (path for path in paths if after[path] == old.records.get(path.removeprefix(f"{folder}/")))
                left |= {path: after[path] for path in copies if letter_of(after[path]) == "f"}
            elif names == ["worktree remove"] and old.scope.ignored(folder, True):  # and they go with it
                left |= {} if os.path.lexists(self._real(folder)) else {path: after[path] for path in paths}
        return _with_folders(left, before, after), f"git {', '.join(dict.fromkeys(commands))}"

    def _brought_in(
        self,
        folder: str,
        known: Mapping[str, Position],
        before: Mapping[str, Inode | None],
        after: Mapping[str, Inode | None],
    ) -> tuple[dict[str, Inode | None], list[str]]:
        old, new = known.get(folder, Position()), self.positions.get(folder, Position())
        # Resolving a conflict leaves no trace, and nor does a `stash apply` that brings untracked files back.
        if old == new and not (old.merging or (old.stashes and (old.merged_at or None in before.values()))):
            return {}, []
        from evoundo.git.arrivals import Arrivals
        from evoundo.git.objects import GitUnreadable, objects_of

        inodes, names = {}, []
        if folder in known and folder in self._found:
            inside, repository = self._found[folder]
        else:
            # A clone is someone's edit. One more worktree of a repository that was here before is not.
            others = (one for top, (_, one) in self._found.items() if top in known)
            if not (main := next((one for one in others if one.common == (old.main or new.main)), None)):
                return {}, []
            inside, repository = self._found.get(folder, ("", main))
            names, pointer = ["worktree add" if new.main else "worktree remove"], f"{folder}/.git"
            inodes = {pointer: after[pointer]} if pointer in after else {}
        # What cannot be shown to be git's is left to be judged like any other edit.
        with suppress(GitUnreadable), objects_of(repository) as objects:
            arrivals = Arrivals(repository, objects, old, new)
            names = names or arrivals.commands
            for path, inode in before.items():
                name, file = inside + path.removeprefix(folder and f"{folder}/"), self._real(path)
                if (result := arrivals.brought(name, inode, after[path], file)) is not inode:
                    inodes[path] = result
        return inodes, names

    def _real(self, path: str) -> str:
        return self._attachments.real_path(self._root, path)


def _with_folders(left: Records, before: Records, after: Records) -> Records:
    """Git knows no folders. It makes those that its files need, and removes those that it has emptied."""
    needed = {folder for path, record in left.items() if record for folder in parents(path)}
    made = {folder: after[folder] for folder in needed & before.keys() if letter_of(before[folder]) != "d"}
    stays = (path for path, record in before.items() if letter_of(record) != "d" and left.get(path, record))
    occupied = {folder for path in stays for folder in parents(path)}
    emptied = {folder for path in left for folder in parents(path) if folder in after} - occupied
    gone = (path for path in before if letter_of(before[path]) == "d" and not after[path] and path not in occupied)
    removed = dict.fromkeys(path for path in gone if not emptied.isdisjoint([path, *parents(path)]))
    # A file may only take the place of a folder that is empty by then.
    return {
        path: record for path, record in {**left, **removed, **made}.items() if not _is_taken(path, before, occupied)
    }


def _is_taken(path: str, before: Records, occupied: set[str]) -> bool:
    return letter_of(before[path]) == "d" and path in occupied
