"""A run's writes to the git repositories in a harness, as they would land now."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from evoundo.git.paths import belongs_to_worktree, git_folder_of
from evoundo.git.position import wait_for_git
from evoundo.git.repository import Repository, repository_in
from evoundo.live.scan import Scan
from evoundo.model.state import File, Inode, parents
from evoundo.model.text import listed

_NAMED = 3


@dataclass
class GitWrites:
    """By their paths in a state. See `git/update.py:RepositoryUpdate`."""

    others: dict[str, Inode | None]  # the untracked writes that go to no repository
    objects: dict[str, File] = field(default_factory=dict)
    pointers: dict[str, tuple[bytes, File | None]] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def remarks(self) -> list[str]:
        """For the verdict of a change that is applied."""
        left_out = [f"No approval writes these, so they are as they were: {listed(sorted(self.refused), _NAMED)}."]
        return [*self.notes, *left_out * bool(self.refused)]


def git_writes(scan: Scan, untracked: Mapping[str, Inode | None], since: int) -> GitWrites:
    """`since` is the time of the scan on which the run was made."""
    result = GitWrites({})
    grouped: dict[str, dict[str, Inode | None]] = {}
    for path, inode in untracked.items():
        if folder := _repository_of(scan, path):
            grouped.setdefault(folder, {})[path[len(folder) + 1 :]] = inode
        else:
            result.others[path] = inode
    for folder, writes in grouped.items():
        from evoundo.git.update import update_of

        wait_for_git(repository := Repository(*[str(scan.real_path(folder))] * 2))
        update = update_of(repository, writes, since)
        result.objects |= {f"{folder}/{name}": file for name, file in update.objects.items()}
        result.pointers |= {f"{folder}/{name}": sides for name, sides in update.pointers.items()}
        result.refused |= {f"{folder}/{name}".rstrip("/"): why for name, why in update.refused.items()}
        result.notes += update.notes
    return result


def _repository_of(scan: Scan, path: str) -> str | None:
    """The git folder that holds the path. That of a submodule lies inside another."""
    if not belongs_to_worktree(path, scan.state):
        return None
    top = git_folder_of(path)
    for folder in (*(one for one in parents(path) if one.startswith(f"{top}/modules/")), top):
        if (found := repository_in(str(scan.real_path(folder)))) and found.folder == found.common:
            return folder
    return None
