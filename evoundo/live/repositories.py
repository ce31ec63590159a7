"""A run's writes to the git repositories in and around a harness, as they would land now."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from evoundo.git.paths import belongs_to_worktree, git_folder_of
from evoundo.git.position import wait_for_git
from evoundo.git.repository import Repository, repository_around, repository_in
from evoundo.live.scan import Scan
from evoundo.model.outside import IN_GIT
from evoundo.model.state import File, Inode, parents
from evoundo.model.text import listed

_NAMED = 3


@dataclass
class GitWrites:
    """By their paths in a state, or in full in a repository around the harness. See `RepositoryUpdate`."""

    others: dict[str, Inode | None]  # the untracked writes that go to no repository
    objects: dict[str, File] = field(default_factory=dict)
    pointers: dict[str, tuple[bytes, File | None]] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def remarks(self) -> list[str]:
        """For the verdict of a change that is applied."""
        left_out = [f"no approval writes to {listed(sorted(self.refused), _NAMED)}, so that was left out."]
        return [f"{IN_GIT} {note}" for note in (*self.notes, *left_out * bool(self.refused))]


def git_writes(scan: Scan, untracked: Mapping[str, Inode | None], since: int) -> GitWrites:
    """`since` is the time of the scan on which the run was made."""
    result = GitWrites({})
    grouped: dict[str, dict[str, Inode | None]] = {}
    for path, inode in untracked.items():
        if folder := _git_folder(scan, path):
            grouped.setdefault(folder, {})[path[len(folder) + 1 :]] = inode
        elif path.startswith("/"):
            result.refused[path] = "The harness no longer lies in this repository."
        else:
            result.others[path] = inode
    for folder, writes in grouped.items():
        _add(result, folder, str(scan.real_path(folder)), writes, since)
    return result


def _add(result: GitWrites, folder: str, real: str, writes: Mapping[str, Inode | None], since: int) -> None:
    from evoundo.git.update import update_of

    # A run that worked in one linked worktree has its HEAD and index there.
    linked = {"/".join(name.split("/")[:2]) for name in writes if name.startswith("worktrees/")}
    own = linked.pop() if len(linked) == 1 and writes.keys().isdisjoint(("HEAD", "index", "logs/HEAD")) else ""
    own = f"/{own}" if own and repository_in(f"{real}/{own}") else ""
    wait_for_git(repository := Repository(real + own, real))
    named = {f"/{name}".removeprefix(f"{own}/").lstrip("/"): inode for name, inode in writes.items()}
    update, place = update_of(repository, named, since), Repository(folder + own, folder).path
    result.objects |= {place(name): file for name, file in update.objects.items()}
    result.pointers |= {place(name): sides for name, sides in update.pointers.items()}
    result.refused |= {place(name).rstrip("/"): why for name, why in update.refused.items()}
    result.notes += update.notes


def _git_folder(scan: Scan, path: str) -> str | None:
    """The one that holds the path. That of a submodule lies inside another."""
    if path.startswith("/"):
        common = os.path.realpath(around[1].common) if (around := repository_around(scan.root)) else None
        return common if common in (path, *parents(path)) else None
    if not belongs_to_worktree(path, scan.state):
        return None
    top = git_folder_of(path)
    for folder in (*(one for one in parents(path) if one.startswith(f"{top}/modules/")), top):
        if (found := repository_in(str(scan.real_path(folder)))) and found.folder == found.common:
            return folder
    return None
