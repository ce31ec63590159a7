"""Nested files that come and go with a project's own folders: a clone, build output, a package that is renamed.

Taking those back would tear the project's work apart, so a hook only tells of them.
"""

from __future__ import annotations

from collections.abc import Callable

from evoundo import planner
from evoundo.guard.harness import OpenHarness
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.state import File, Folder, parents
from evoundo.model.text import listed
from evoundo.verify.policy import PolicyCheck

_NAMED = 5


def project_paths(harness: OpenHarness, change: Change, is_with_folder: Callable[[str], bool]) -> set[str]:
    """With the folders above them. Sessions start in a worktree, so what is at its top counts as at the harness's."""
    scope = harness.scope
    worktrees = harness.store.snapshot().linked_worktrees
    found, above = set(), {folder for path in change.paths for folder in parents(path)}
    for path in (path for path in change.paths if path not in above):
        inside = next((path[len(top) + 1 :] for top in parents(path) if top in worktrees), path)
        is_protected = scope.protected(path) or scope.protect.inside(path)
        if is_protected or not scope.is_only_nested(inside):
            continue
        is_edited_page = path.endswith(".md") and path in change.before and path in change.after
        if not (scope.guarded(path) or is_edited_page) or is_with_folder(path):
            found |= {path, *parents(path)}
    return found.intersection(change.paths)


def guarded_places(harness: OpenHarness, change: Change) -> list[str]:
    check = PolicyCheck(change, planner.effects(change), {}, harness.scope)
    return list(dict.fromkeys(found.address for found in (*check.breaches(None), *check.holds())))


def project_notice(harness: OpenHarness, change: Change, places: list[str]) -> str | None:
    """Of the files with these guarded places, but those that moved, came from the top, or went with their folder."""
    at_top = harness.scope.nested.as_at_top
    known = [change.before.get(one) for path in change.paths for one in (path, at_top(path))]
    contents = {inode.content.id for inode in known if isinstance(inode, File)}

    def is_news(path: str) -> bool:
        old, new = change.before.get(path), change.after.get(path)
        if not new:
            return (harness.root / path.removesuffix(at_top(path, True))).exists()
        return bool(old) or not (isinstance(new, File) and new.content.id in contents)

    named = {address.split(place)[0] for place in places}
    files = (path for path in change.paths if not isinstance(change.after.get(path) or change.before[path], Folder))
    if not (news := [path for path in files if not named.isdisjoint([path, *parents(path)]) and is_news(path)]):
        return None
    return (
        f"The call changed {listed(news, _NAMED)}, which can give rights to an agent that works in that folder. "
        "EvoUndo left that as it is, since it lies among the project's own files. `evoundo log` has the change."
    )
