"""Which parts of several edits stay. Their sum is sorted first, and then a refused file's edits one by one."""

from __future__ import annotations

from collections.abc import Collection, Sequence, Set
from datetime import datetime, timedelta

from evoundo import planner
from evoundo.guard.sorting import Judge, area, sort_parts
from evoundo.guard.take_back import reverted, with_change
from evoundo.guard.watch.pending import PendingEdit
from evoundo.model.change import Change
from evoundo.model.policy import POLICY_FILE
from evoundo.model.state import File, State
from evoundo.verify import Verification

_MOST_EDITS = 12  # that are tried one by one; those before them are tried as one
_ONE_REMOVAL = timedelta(seconds=1)  # between the entries of its halves


def refused_parts(
    change: Change, edits: Sequence[PendingEdit], judge: Judge, whole: Verification
) -> tuple[Verification | None, list[Verification]]:
    """As `sort_parts`. The policy is a part of its own, which is never divided and takes nothing else with it."""
    if whole.verdict.decision == "accepted":
        return whole, []
    has_policy = POLICY_FILE in change.paths
    rest = Change(change.before, change.after.edit({POLICY_FILE: change.before.get(POLICY_FILE)}))
    kept, refused = sort_parts(rest, judge, None if has_policy else whole) if rest.paths else (None, [])
    if refused and not kept and any(found.kind == "check" for found in whole.verdict.findings):
        kept, refused = sort_parts(rest, judge)  # all is refused if a check gave two answers about one part
    start = staying = kept.change.after if kept else change.before
    paths = [_with_those_that_came_and_went(part.change, change, edits) for part in refused]
    every = set[str]().union(*paths)
    if len(own := _with_whole_removals([edit for edit in edits if not every.isdisjoint(edit.change.paths)])) > 1:
        # From the files as they were: a line or a row that has no key would be added a second time.
        staying = _with_good_edits(start.edit({path: change.before.get(path) for path in every}), own, every, judge)
        staying = _with_latest(staying, kept.change, judge) if kept else staying
        ends = (_end(part.change, own, paths, staying, change.after) for part, own in zip(refused, paths, strict=True))
        refused = [with_change(part, Change(staying, end)) for part, end in zip(refused, ends, strict=True)]
        refused = [part for part in refused if part.change.paths]
    if has_policy:
        refused.append(judge(Change(staying, staying.edit({POLICY_FILE: change.after.get(POLICY_FILE)}))))
    return kept, refused


def _with_those_that_came_and_went(part: Change, whole: Change, edits: Sequence[PendingEdit]) -> set[str]:
    """A new file that a refused removal took with it is not in the sum, and must come back all the same."""
    paths = set(part.paths)
    for change in (edit.change for edit in edits if not edit.is_trusted):
        removed = [path for path in change.paths if path not in change.after and path not in whole.after]
        areas = {area(path) for path in removed if path in paths}
        paths.update(path for path in removed if area(path) in areas and path not in whole.before)
    return paths


def _with_whole_removals(edits: Sequence[PendingEdit]) -> list[PendingEdit]:
    """Two scans may each see half of one `rm -r`, and the first half would pass a check that asks for one skill.

    So what an edit removes counts as the next one's, if that goes on removing there.
    """
    result = list(edits[:1])
    for edit in edits[1:]:
        earlier = result[-1]
        pause = datetime.fromisoformat(edit.time) - datetime.fromisoformat(earlier.time)
        if pause <= _ONE_REMOVAL and not (earlier.is_trusted or edit.is_trusted):
            first, second = earlier.change, edit.change
            areas = {area(path) for path in second.paths if path not in second.after}
            gone = (path for path in first.paths if path not in first.after and path not in second.after)
            back = {path: first.before.get(path) for path in gone if area(path) in areas}
            result[-1] = earlier._replace(change=Change(first.before, first.after.edit(back)))
            edit = edit._replace(change=Change(second.before.edit(back), second.after))
        result.append(edit)
    return result


def _with_good_edits(staying: State, edits: Sequence[PendingEdit], paths: Set[str], judge: Judge) -> State:
    """A file may have had good edits before the harmful one, and after it. What passes by itself stays."""
    if len(edits) > _MOST_EDITS:
        edits = [
            PendingEdit(Change(edits[0].change.before, edits[-_MOST_EDITS - 1].change.after)),
            *edits[-_MOST_EDITS:],
        ]
    for change, is_trusted, _ in edits:
        before, after = (
            staying.edit({path: side.get(path) for path in change.paths if path in paths})
            for side in (change.before, change.after)
        )
        # The edit's result, less what had been refused by then. Where the two meet, it may stay if it passes whole.
        forced = reverted(Change(staying, before), after, "force")
        if is_trusted:
            staying = forced.state
            continue
        gently = reverted(Change(staying, before), after, "keep-later").state if forced.conflicts else forced.state
        if gently != forced.state and judge(Change(staying, gently)).verdict.decision == "accepted":
            staying = gently
        elif forced.state != staying and (kept := sort_parts(Change(staying, forced.state), judge)[0]):
            staying = kept.change.after
    return staying


def _with_latest(staying: State, kept: Change, judge: Judge) -> State:
    """What was accepted with the sum stays, though a scan met it half written. A dataset is never seen so."""
    differing = kept.after.differing(staying)
    replayed = {path: inode for path in differing if isinstance(inode := kept.after.get(path), File)}
    latest = planner.rebase(Change(kept.before, kept.before.edit(replayed)), staying, "force").state
    return latest if latest != staying and judge(Change(staying, latest)).verdict.decision == "accepted" else staying


def _end(part: Change, own: Collection[str], every: Sequence[Set[str]], staying: State, found: State) -> State:
    """What stays now, with this refused part."""
    shared = {path for path in own if sum(path in paths for paths in every) > 1}
    merged = planner.rebase(part, staying, "force").state if shared else found
    return staying.edit({path: (merged if path in shared else found).get(path) for path in own})
