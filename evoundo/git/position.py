"""Where a worktree stood at one scan. The next scan compares, and so learns what git did in between."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from evoundo.git.repository import RefMove, Repository, changed_at, id_in, log_lines, read

_OPERATIONS = ("MERGE_HEAD", "MERGE_MSG", "SQUASH_MSG", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply")
_MERGING = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD")
_AUTOSTASHES = ("MERGE_AUTOSTASH", "rebase-merge/autostash", "rebase-apply/autostash")
_PATIENCE = 3_000_000_000  # nanoseconds; an older lock is that of a crash, or of a commit that waits for its editor


@dataclass(frozen=True, slots=True)
class Position:
    """The default is that of a worktree which does not exist yet."""

    head: str = ""
    logged: int = 0  # the size of HEAD's reflog
    stashes: tuple[str, ...] = ()  # oldest first
    merged_at: int = 0  # when git last wrote AUTO_MERGE, the tree that a merge puts in the worktree
    is_unfinished: bool = False  # a merge, a rebase or the like has stopped half-way
    main: str = ""  # of a linked worktree: the git folder that it shares
    since: int = field(default=0, compare=False)  # when it was first seen so, in seconds
    merging: str = ""  # the ref that names what such a command is bringing in, a space, and its commit

    @classmethod
    def from_json(cls, fields: list[Any]) -> Position:
        head, logged, stashes, *rest = fields
        return cls(head, logged, tuple(stashes), *rest)


def position_of(repository: Repository) -> Position:
    folder, common = repository
    stashes = [line.new for line in log_lines(read(f"{common}/logs/refs/stash"))]
    stashes += filter(None, (id_in(read(f"{folder}/{name}")) for name in _AUTOSTASHES))
    logged = 0
    with suppress(OSError):
        logged = os.path.getsize(f"{folder}/logs/HEAD")
    is_unfinished = any(map(repository.has, _OPERATIONS))
    merging = (f"{name} {id}" for name in _MERGING if is_unfinished and (id := id_in(read(f"{folder}/{name}"))))
    return Position(
        repository.head(),
        logged,
        tuple(stashes),
        changed_at(f"{folder}/AUTO_MERGE"),
        is_unfinished,
        common if common != folder else "",
        int(time.time()),
        next(merging, ""),
    )


def moves_between(repository: Repository, old: Position, new: Position) -> list[RefMove] | None:
    """The moves of HEAD, oldest first. None if the reflog does not tell them."""
    if (old.head, old.logged) == (new.head, new.logged):
        return []
    data = read(f"{repository.folder}/logs/HEAD")[: new.logged]
    moves = log_lines(data[old.logged :])
    if not (moves and moves[0].old == old.head):  # `git gc` has cut the start of the log off
        moves = [line for line in log_lines(data) if line.time >= old.since]
        moves = moves[next((at for at, line in enumerate(moves) if line.old == old.head), len(moves)) :]
    return moves if (moves[-1].new if moves else old.head) == new.head else None


def wait_for_git(repository: Repository) -> None:
    """Lets a git command that is writing just now come to its end."""
    deadline = time.time_ns() + _PATIENCE
    while time.time_ns() < min(deadline, changed_at(f"{repository.folder}/index.lock") + _PATIENCE):
        time.sleep(0.02)
