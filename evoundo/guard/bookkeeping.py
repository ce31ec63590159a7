"""What a wrapped agent does for its own sake: it makes empty folders, and writes ignored files into new ones.

The sandbox writes other ignored files live. These it could not, since their folders are a part of the state.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from evoundo.guard.harness import OpenHarness
from evoundo.live import Scan
from evoundo.live.places import Moved
from evoundo.model.run import Run
from evoundo.model.scope import Scope
from evoundo.model.state import Folder, Inode, parents


def write_bookkeeping(harness: OpenHarness, scan: Scan, run: Run) -> tuple[Run, dict[str, Inode]]:
    """Writes it whatever the verdict will be, and makes no entry.

    Returns the run without it, and the ignored files that must still wait for their folder.
    """
    volatile = {path: inode for path, inode in run.untracked.items() if inode and _is_volatile(path, inode, scan.scope)}
    empty = _new_empty_folders(run, scan.scope)

    def has_its_folder(path: str) -> bool:
        sides = run.before, run.after
        above = (folder for folder in parents(path) if folder not in volatile and folder not in empty)
        return all(isinstance(side.get(folder), Folder) for folder in above for side in sides)

    writes = {path: inode for path, inode in {**empty, **volatile}.items() if has_its_folder(path)}
    written: dict[str, Inode] = {}
    if writes:
        with suppress(Moved), harness.live.locked(harness.scope) as now:
            harness.commit(now, [], writes, judged=scan)
            written = writes
    after = run.after.edit({path: None for path in empty if path in written})
    untracked = {path: inode for path, inode in run.untracked.items() if path not in volatile}
    waiting = {path: inode for path, inode in volatile.items() if path not in written}
    return replace(run, after=after, untracked=untracked), waiting


def _is_volatile(path: str, inode: Inode, scope: Scope) -> bool:
    is_guarded = scope.reserved(path) or ".git" in path.split("/") or scope.guarded_though_ignored(path)
    return scope.ignored(path, isinstance(inode, Folder)) and not is_guarded


def _new_empty_folders(run: Run, scope: Scope) -> dict[str, Inode]:
    """Not if the run removed a folder, which it may have renamed to one of these."""
    paths = run.before.differing(run.after)
    if any(isinstance(run.before.get(path), Folder) and path not in run.after for path in paths):
        return {}
    new = {path: inode for path in paths if path not in run.before and isinstance(inode := run.after[path], Folder)}
    free = {path for path in new if not (scope.protected(path, True) or scope.review.cover(path, True))}
    free -= {folder for path in paths if path not in free for folder in parents(path)}
    return {path: new[path] for path in free}
