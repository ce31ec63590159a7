"""Tells git's own files from the harness's, in a repository below the top.

Such a repository is tracked, so that an undo can remove or bring back the whole of it. While it stands, its history is
git's business: a commit in it is no effect, and no undo takes it back.
"""

from __future__ import annotations

from collections.abc import Container, Mapping

from evoundo.model.state import Folder, Inode, State

_SETTINGS = ("config", "hooks", "info/attributes", "objects/info/alternates")


def git_folder_of(path: str) -> str:
    """The outermost `.git` that this path is, or lies in. Empty if there is none."""
    above, found, _ = f"/{path}/".partition("/.git/")
    return f"{above}/.git"[1:] if found else ""


def is_history(path: str, before: Container[str], after: Container[str]) -> bool:
    """Whether the path lies in a `.git` that stands on both sides, and does not decide what git runs or trusts."""
    if not ((folder := git_folder_of(path)) and _stands(folder, before) and _stands(folder, after)):
        return False
    inside = f"{path.removeprefix(folder)}/"
    return "/refs/" in inside or not any(f"/{name}/" in inside for name in _SETTINGS)


def belongs_to_worktree(path: str, state: State) -> bool:
    """Whether it lies in the `.git` of a tracked folder. A repository inside an ignored folder is just ignored."""
    holder = (folder := git_folder_of(path)).rpartition("/")[0]
    return bool(folder) and (not holder or isinstance(state.get(holder), Folder))


def set_aside(
    before: State, after: State, untracked: Mapping[str, Inode | None]
) -> tuple[State, dict[str, Inode | None]]:
    """Moves a run's writes to the repositories that it found from its effect to its untracked writes."""
    found = (path for path in before.differing(after) if _stands(git_folder_of(path), before))
    inside = [path for path in found if belongs_to_worktree(path, after)]
    written = {**untracked, **{path: after.get(path) for path in inside}}
    return after.edit({path: before.get(path) for path in inside}) if inside else after, written


def _stands(folder: str, paths: Container[str]) -> bool:
    return f"{folder}/HEAD" in paths and f"{folder}/objects" in paths
