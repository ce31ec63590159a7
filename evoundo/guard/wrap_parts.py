"""Judges a wrapped run that has ended, and divides it into entries."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import zip_longest

from evoundo import planner
from evoundo.guard.sorting import sort_parts
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.run import Run
from evoundo.model.scope import Scope
from evoundo.model.state import Inode, parents
from evoundo.model.text import listed
from evoundo.verify import Verification
from evoundo.verify.runner import failure

_MAX_PARTS = 32  # each part is verified on its own, so a run that touched more lands as one entry

JudgeRun = Callable[[Run], Verification]


def accepted_parts(run: Run, whole: Verification, judge: JudgeRun, scope: Scope, title: str) -> list[Verification]:
    """The run as several entries, if each passes the laws and the checks without those that follow it."""
    changes = planner.split(planner.tracked_part(whole.change, scope))
    if not 1 < len(changes) <= _MAX_PARTS:
        return [whole]
    changes[0] = Change(whole.change.before, changes[0].after)  # it brings the writes to ignored places
    parts = []
    for change in changes:
        untracked = run.untracked if change is changes[-1] else {}
        parts.append(judge(replace(run, before=change.before, after=change.after, untracked=untracked)))
        if parts[-1].verdict.decision != "accepted":
            return [whole]
    return _titled(parts, title)


def sorted_parts(run: Run, whole: Verification, judge: JudgeRun, scope: Scope, title: str) -> list[Verification]:
    """Of a refused run: the parts that stand alone, then those that are refused.

    Nothing says which files belong to a failure, an escape or a refused write to git, so such a run is refused whole.
    Other writes to git and to ignored files go with the last refused part: a commit may hold what was refused.
    """
    if run.escapes or failure(run, "It") or any(".git" in one.address.split("/") for one in whole.verdict.findings):
        return [whole]

    def alone(change: Change) -> Run:
        return replace(run, before=change.before, after=change.after, untracked={})

    change = planner.tracked_part(whole.change, scope)
    known = whole if change == whole.change and not run.untracked else None
    kept, refused = sort_parts(change, lambda part: judge(alone(part)), known) if change.paths else (None, [])
    if not kept and len(refused) < 2:
        return [whole]
    if run.untracked:
        last = refused.pop().change if refused else Change(change.after, change.after)
        refused.append(judge(replace(alone(last), untracked=run.untracked)))
    if not refused or refused[-1].verdict.decision == "accepted":
        return [whole]
    staying = accepted_parts(alone(kept.change), kept, judge, scope, title) if kept else []
    return _titled([*staying, *refused], title)


def with_waiting(parts: list[Verification], waiting: Mapping[str, Inode]) -> list[Verification]:
    """An ignored file in a new folder is written with the accepted parts if they make that folder."""
    result, rest = [], dict(waiting)
    for part, following in zip_longest(parts, parts[1:]):
        if not following or following.verdict.decision != part.verdict.decision:
            placed = (path for path in rest if all(up in part.change.after or up in rest for up in parents(path)))
            own = {path: rest[path] for path in (placed if following else rest)}
            part = replace(part, untracked={**part.untracked, **own})
            rest = {path: inode for path, inode in rest.items() if path not in own}
        result.append(part)
    return result


def _titled(parts: list[Verification], title: str) -> list[Verification]:
    """Each is named by its files, or by its places where that would not tell it from another."""
    by_files, titled = [_files_of(part) for part in parts], []
    for part, files in zip(parts, by_files, strict=True):
        names = files if by_files.count(files) == 1 else listed([one.address for one in part.verdict.effects], 2)
        titled.append(replace(part, verdict=replace(part.verdict, message=f"{title} ({names})" if names else title)))
    return titled


def _files_of(part: Verification) -> str:
    paths = dict.fromkeys(address.join(address.split(effect.address)[0]) for effect in part.verdict.effects)
    return listed([path for path in paths if not any(other.startswith(f"{path}/") for other in paths)], 2)
