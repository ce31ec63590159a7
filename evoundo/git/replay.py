"""Puts a run's commits on top of those that someone made meanwhile, as `git rebase` would."""

from __future__ import annotations

import os
import stat

from dulwich.diff_tree import tree_changes
from dulwich.object_store import commit_tree_changes
from dulwich.objects import Blob, Commit, ObjectID

from evoundo.git.objects import GitObjects, TreeEntry
from evoundo.model.content import Content
from evoundo.model.state import parents
from evoundo.resources.table import FILES

_COPIED = ("author", "author_time", "author_timezone", "committer", "commit_time", "commit_timezone", "encoding")


def replayed(objects: GitObjects, base: str, tip: str, onto: str) -> str:
    """The new tip. Empty if the commits from `base` to `tip` hold a merge, or conflict. A signature is lost."""
    commits = []
    while tip != base:
        if len(found := objects.parents(tip)) != 1:
            return ""
        commits.append((found[0], tip))
        tip = found[0]
    theirs = set(map(os.fsdecode, changed_paths(objects, base, onto)))
    their_folders = {folder for path in theirs for folder in parents(path)}
    for parent, commit in reversed(commits):
        changes: list[tuple[bytes, int | None, ObjectID | None]] = []
        for path in changed_paths(objects, parent, commit):
            old, new, now = (objects.entry(one, path, submodules=True) for one in (parent, commit, onto))
            if (name := os.fsdecode(path)) in their_folders or not theirs.isdisjoint(parents(name)):
                return ""
            if now not in (old, new) and not (new := _merged(objects, name, old, new, now)):
                return ""
            if new != now:
                changes.append((path, new[0], new[1]) if new else (path, None, None))
        copy, original = Commit(), objects.commit(commit)
        for field in (*_COPIED, "message"):
            setattr(copy, field, getattr(original, field))
        copy.tree = commit_tree_changes(objects.store, objects.commit(onto).tree, changes)
        copy.parents = [ObjectID(onto.encode())]
        onto = objects.add(copy).decode()
    return onto


def changed_paths(objects: GitObjects, old: str, new: str) -> list[bytes]:
    before, after = (objects.commit(id).tree if id else None for id in (old, new))
    changes = tree_changes(objects.store, before, after)
    return list(dict.fromkeys(side.path for change in changes for side in (change.old, change.new) if side))


def _merged(
    objects: GitObjects, path: str, old: TreeEntry | None, new: TreeEntry | None, now: TreeEntry | None
) -> TreeEntry | None:
    if not (old and new and now) or not all(stat.S_ISREG(mode) for mode, _ in (old, new, now)):
        return None
    base, target, current = (Content(objects.store.get_raw(id)[1]) for _, id in (old, new, now))
    content, conflicts = FILES.merger.merge(path, base, target, current, "raise", forward=True)
    mode = new[0] if now[0] == old[0] else now[0]
    return None if conflicts else (mode, objects.add(Blob.from_string(content.read())))
