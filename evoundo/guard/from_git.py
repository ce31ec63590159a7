"""What a person is told of content that git brought, and of refused content that git still holds."""

from __future__ import annotations

import os

from evoundo.git.repository import repository_around
from evoundo.guard.harness import OpenHarness, last_policy
from evoundo.guard.project_work import guarded_places
from evoundo.live.worktrees import WORKTREE_REMOVED
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.policy import POLICY_FILE
from evoundo.model.state import Folder, parents
from evoundo.model.text import listed

_NAMED = 5


def notice(harness: OpenHarness, entry: Entry) -> str | None:
    """None unless the entry touches an address that the policy protects or reviews."""
    if entry.message == WORKTREE_REMOVED:
        return None
    change = _against_the_project(harness, harness.store.load(entry.id).change)
    places = guarded_places(harness, change)
    # A policy that a stash takes away stays in force, so neither that nor its return is news.
    if POLICY_FILE in places and entry.message.startswith("git stash"):
        is_same = change.after.read(POLICY_FILE) == (last_policy(harness.store, entry.id) or b"")
        if is_same or POLICY_FILE not in change.after:
            places.remove(POLICY_FILE)
    if not places:
        return None
    return harness.secrets(change.after, change).mask(
        f"`{entry.message}` changed {listed(places, _NAMED)}, which the policy guards. "
        f"EvoUndo leaves what git brings as it is. `evoundo show {entry.id}` has the change."
    )


def take_back_in_git(harness: OpenHarness, refused: Change) -> str:
    """Unstages a change that was taken back. Returns a sentence for what git holds all the same, or nothing."""
    left: dict[str, list[str]] = {"committed": [], "staged": []}
    for path in refused.paths:
        file = harness.scope.attachments.real_path(harness.root, path)
        is_folder = all(isinstance(side.get(path), Folder | None) for side in (refused.before, refused.after))
        if not is_folder and repository_around(os.path.dirname(file)):
            from evoundo.git.unstage import unstage

            if where := unstage(file, refused.after.get(path)):
                left[where].append(path)
    return "".join(
        f" Git still has that change to {listed(paths, _NAMED)} {where}." for where, paths in left.items() if paths
    )


def _against_the_project(harness: OpenHarness, change: Change) -> Change:
    """In a new worktree, only what differs from the harness's own files is news."""
    worktrees = {top for top, position in harness.store.snapshot().worktrees.items() if top and position.main}
    # In a project its folders are ignored, and so no part of the change: only files show that it was there before.
    files = [path for path, inode in change.before.items() if not isinstance(inode, Folder)] if worktrees else []
    new = {top for top in worktrees if not any(path.startswith(f"{top}/") for path in files)}
    own = {
        path: change.after.get(path[len(top) + 1 :]) for path in change.paths for top in new.intersection(parents(path))
    }
    same = {path: change.after[path] for path, inode in own.items() if inode and inode == change.after.get(path)}
    same |= {folder: change.after[folder] for path in same for folder in parents(path)}
    return Change(change.before.edit(same), change.after)
