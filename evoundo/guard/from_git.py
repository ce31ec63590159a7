"""What a person is told of content that git brought, and of refused content that git still holds."""

from __future__ import annotations

import os
import re
from itertools import islice

from evoundo.git.repository import repository_around
from evoundo.guard.harness import OpenHarness, last_policy
from evoundo.guard.project_work import guarded_places
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.policy import POLICY_FILE
from evoundo.model.state import File, Folder, parents
from evoundo.model.text import listed
from evoundo.store.records import record_of

_NAMED = 5
_RECENT = 200  # entries among which a refusal is looked for
_STILL_IN_GIT = {
    "committed": " Git still has that change to {0} committed, so a stash or a checkout would bring it back. "
    "Commit {0} again now, or amend that commit.",
    "staged": " Git still has that change to {0} staged. Stage {0} again.",
}


def notice(harness: OpenHarness, entry: Entry) -> str | None:
    """None unless the entry touches an address that the policy protects or reviews."""
    change = _against_the_project(harness, harness.store.load(entry.id).change)
    # Lines are named where a file cannot be read by key, as with conflict markers in it. They tell nobody anything.
    places = list(dict.fromkeys(re.sub(r"#L\d+$", "", place) for place in guarded_places(harness, change)))
    if re.fullmatch(r"git (worktree \w+,? ?)+", entry.message):  # what went with a worktree is no news
        places = [place for place in places if address.split(place)[0] in change.after]
    # A policy that a stash takes away stays in force, so neither that nor its return is news.
    if POLICY_FILE in places and entry.message.startswith("git stash"):
        is_same = change.after.read(POLICY_FILE) == (last_policy(harness.store, entry.id) or b"")
        if is_same or POLICY_FILE not in change.after:
            places.remove(POLICY_FILE)
    if not places:
        return None
    way_on = f"`evoundo show {entry.id}` has the change."
    if refusal := _refusal_of(harness, change, places):
        way_on = f"But this brings back what was refused as {refusal}. `evoundo undo {entry.id}` takes it out again."
    return harness.secrets(change.after, change).mask(
        f"`{entry.message}` changed {listed(places, _NAMED)}, which the policy guards. "
        f"EvoUndo leaves what git brings as it is. {way_on}"
    )


def take_back_in_git(harness: OpenHarness, refused: Change) -> str:
    """Unstages a change that was taken back. Returns a sentence for what git holds all the same, or nothing."""
    left: dict[str, list[str]] = {"committed": [], "staged": []}
    for path in refused.file_paths:
        file = harness.scope.attachments.real_path(harness.root, path)
        if repository_around(os.path.dirname(file)):
            from evoundo.git.unstage import unstage

            if where := unstage(file, refused.after.get(path), refused.before.get(path)):
                left[where].append(path)
    return "".join(_STILL_IN_GIT[where].format(listed(paths, _NAMED)) for where, paths in left.items() if paths)


def _refusal_of(harness: OpenHarness, change: Change, places: list[str]) -> str | None:
    """The id of a change that nobody approved, and that gave one of these files the content that it has now."""
    files = {address.split(place)[0] for place in places}
    records = {path: record_of(change.after.get(path)) for path in files if isinstance(change.after.get(path), File)}
    approved = set()
    for commit in islice(harness.store.commits(), _RECENT):
        if (entry := commit.entry).decision == "accepted":
            approved.add(entry.resolves)
        elif entry.id not in approved and not records.items().isdisjoint(commit.delta.after.items()):
            return entry.resolves or entry.id
    return None


def _against_the_project(harness: OpenHarness, change: Change) -> Change:
    """In a new worktree, only what differs from the harness's own files is news."""
    worktrees = harness.store.snapshot().linked_worktrees
    # In a project its folders are ignored, and so no part of the change: only files show that it was there before.
    files = [path for path, inode in change.before.items() if not isinstance(inode, Folder)] if worktrees else []
    new = {top for top in worktrees if not any(path.startswith(f"{top}/") for path in files)}
    own = {
        path: change.after.get(path[len(top) + 1 :]) for path in change.paths for top in new.intersection(parents(path))
    }
    same = {path: change.after[path] for path, inode in own.items() if inode and inode == change.after.get(path)}
    same |= {folder: change.after[folder] for path in same for folder in parents(path)}
    return Change(change.before.edit(same), change.after)
