"""Judges what a mutation wrote to the repositories in the harness."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from evoundo.git.paths import git_folder_of
from evoundo.live import Scan
from evoundo.live.repositories import git_writes
from evoundo.model import address
from evoundo.model.outside import IN_GIT
from evoundo.model.state import Folder, Inode, parents
from evoundo.model.verdict import Finding

_KEPT = f"{IN_GIT} its commits and staged files are applied with it, and no undo takes them back."
_HINT = "A change may add commits, branches and tags, and stage files. The rest is a person's to do."
_BY_HAND = "Only git itself may write there."
_PER_REASON = 3


class GitCheck(NamedTuple):
    for_the_policy: Mapping[str, Inode | None]  # the untracked writes that are left to judge
    findings: Sequence[Finding] = ()
    not_checked: Sequence[str] = ()


def check_git(untracked: Mapping[str, Inode | None], scan: Scan | None, *, has_run: bool) -> GitCheck:
    """Unless a program `has_run`, the writes are those of a patch or of new file contents."""
    if not scan:
        return GitCheck(untracked)
    git = git_writes(scan, untracked, scan.time)
    written = {path: inode for path, inode in untracked.items() if path not in git.others}
    by_hand = {path: _BY_HAND for path, inode in written.items() if not (has_run or isinstance(inode, Folder))}
    refused = by_hand | git.refused
    by_reason: dict[str, list[str]] = {}
    for path in sorted(refused):
        if refused.keys().isdisjoint(parents(path)):
            by_reason.setdefault(refused[path], []).append(path)
    findings = [
        Finding("protected", path if path.startswith("/") else address.join(path), reason, hint=_HINT)
        for reason, paths in by_reason.items()
        for path in paths[:_PER_REASON]
    ]
    # A rule that covers a whole `.git` stops commits too. One such as `logs/` is not meant for what git keeps there.
    rules = scan.scope.protect, scan.scope.review
    tops = {git_folder_of(path) for path in written if not path.startswith("/")}
    named = {top: Folder() for top in tops if any(one.cover(top, True) for one in rules)}
    return GitCheck({**git.others, **named}, findings, [_KEPT] * bool(git.pointers and not findings))
