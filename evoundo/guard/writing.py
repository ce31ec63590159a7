"""How every change reaches the harness: work it out and check it with no lock, then commit if that still holds."""

from __future__ import annotations

from collections.abc import Callable, Collection, Set
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from evoundo import planner
from evoundo.guard.harness import OpenHarness
from evoundo.live import Moved, Scan
from evoundo.model import address
from evoundo.model.change import Change, Obstacle
from evoundo.model.errors import Conflict, MachineError, machine_error
from evoundo.model.policy import POLICY_FILE
from evoundo.model.state import parents
from evoundo.model.text import listed

_T = TypeVar("_T")
_ROUNDS, _NAMED = 8, 5
_STRICT_ROUNDS = 3  # after these, edits at other paths no longer hold a change up
_REFUSED = "Nothing was changed. Mend or undo the later work that is in the way, and try again."


@dataclass(frozen=True, slots=True)
class PreparedCommit(Generic[_T]):
    """What was worked out and checked on one scan."""

    commit: Callable[[Scan, tuple[str, ...]], _T]  # runs under the lock, and is told what was not checked
    paths: Collection[str] = ()  # those that it writes
    answers: Collection[str] = ()  # the entries that it undoes or approves, which may happen only once
    ran_commands: bool = False  # a check or a supplied undo, which may have read any file
    reads: Collection[str] = ()  # other datasets whose latest rows `commit` must find in the journal


def check_and_commit(
    harness: OpenHarness,
    prepare: Callable[[Scan], PreparedCommit[_T] | _T],
    scan: Scan | None = None,
    *,
    dry_run: bool = False,
    if_busy: str = "",
) -> _T:
    """Starts from `scan`, or from a new one. `prepare` returns the result itself if there is nothing to commit, as in
    a `dry_run`, which waits for no other writer. `if_busy` is the way on if the writes never end.

    An agent may never stop writing. So once only files that it wrote in an earlier round have moved, and the change
    leaves those alone, it is committed with a note. A dataset's rows are in no scan: the commit compares those that
    it replaces, and raises Moved.
    """
    moved_earlier: set[str] = set()
    refused: list[tuple[Obstacle, ...]] = []
    with nullcontext() if dry_run else harness.live.turn():
        for round in range(1, _ROUNDS + 1):
            try:
                scan = scan or harness.look()
                if not isinstance(prepared := prepare(scan), PreparedCommit):
                    return prepared
                with harness.live.locked(harness.scope, writing=[*prepared.paths, *prepared.reads]) as now:
                    moved = set((since := planner.tracked_part(Change(scan.state, now.state), harness.scope)).paths)
                    obstacle = _overlap(prepared.paths, moved) or _in_one_store(prepared.paths, since)
                    obstacle = obstacle or _answered(harness, prepared.answers, scan, now)
                    if not obstacle and (moved <= moved_earlier or round >= _STRICT_ROUNDS):
                        notes = (_note(moved),) if moved and prepared.ran_commands else ()
                        # Rows are edited by the difference from the image that the work was done on.
                        return prepared.commit(replace(now, images=scan.images), notes)
                scan, moved_earlier = now, moved_earlier | moved
            except Moved as error:
                refused.append(error.refusals)
                if scan and error.refusals and refused.count(error.refusals) == _STRICT_ROUNDS:  # so it is no race
                    raise refused_by_server(harness.secrets(scan.state).masked(error.refusals)) from None
                scan, obstacle = None, str(error)
            except OSError as error:
                raise machine_error(error) from error
    raise MachineError(
        f"Another program keeps rewriting what this change touches ({obstacle}). Nothing was changed.",
        if_busy or f"Try again when it is quiet, or list the file under `ignore` in {POLICY_FILE}.",
    )


def refused_by_server(refusals: tuple[Obstacle, ...]) -> Conflict:
    return Conflict(refusals, f"The server refuses the result: {refusals[0]}.", _REFUSED)


def _overlap(paths: Collection[str], moved: Set[str]) -> str | None:
    """Says which moved path is one of `paths`, lies inside one, or holds one."""
    own = set(paths)
    above = {folder for path in own for folder in parents(path)}
    hits = (path for path in sorted(moved) if path in above or not own.isdisjoint([path, *parents(path)]))
    return next((f"{path} was edited" for path in hits), None)


def _in_one_store(paths: Collection[str], since: Change) -> str | None:
    stores = planner.vector_stores(since)
    roots = (address.bundle_of(path, since.before, since.after) for path in (paths if stores else ()))
    return next((f"{root} was written to" for root in roots if root in stores), None)


def _answered(harness: OpenHarness, ids: Collection[str], scan: Scan, now: Scan) -> str | None:
    """Says what has undone, answered or perhaps erased one of these entries between the two scans."""
    if not ids:
        return None
    for commit in harness.store.commits(now.snapshot):
        if commit.id == scan.snapshot.journal:
            return None
        if any(id in ids for id in (*commit.entry.undoes, commit.entry.resolves)):
            return f"{commit.entry.id} came first"
    return "the journal was rewritten"


def _note(moved: Set[str]) -> str:
    names = listed(sorted(moved), _NAMED)
    return f"The latest edits to {names} came after the checks had started. This change leaves those files alone."
