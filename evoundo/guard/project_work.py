"""Nested files that come and go with a project's own folders: a clone, build output, a package that is renamed.

Taking those back would tear the project's work apart, so a hook only tells of them.
"""

from __future__ import annotations

from evoundo import planner
from evoundo.guard.harness import OpenHarness
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.state import File, Folder, parents
from evoundo.model.text import listed
from evoundo.verify.policy import PolicyCheck

_NAMED = 5


def project_paths(harness: OpenHarness, change: Change) -> set[str]:
    """With the folders above them. Sessions start in a worktree, so what is at its top counts as at the harness's."""
    scope = harness.scope
    worktrees = {top for top, position in harness.store.snapshot().worktrees.items() if top and position.main}
    found = set()
    for path in change.paths:
        inside = next((path[len(top) + 1 :] for top in parents(path) if top in worktrees), path)
        is_protected = scope.protected(path) or scope.protect.inside(path)
        if scope.is_only_nested(inside) and not (is_protected or _is_edited_page(harness, change, path)):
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


def _is_edited_page(harness: OpenHarness, change: Change, path: str) -> bool:
    """An agent loads instructions and skills wherever it works, but settings only where its session starts."""
    old, new = change.before.get(path), change.after.get(path)
    is_copy = new == change.after.get(harness.scope.nested.as_at_top(path))
    return path.endswith(".md") and bool(old and new) and not is_copy
