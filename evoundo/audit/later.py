"""What `evoundo undo` would answer for a record, on the harness as it stands now."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from evoundo import planner
from evoundo.audit.record import Record, UndoNow
from evoundo.guard.undo_data import as_recalled, by_its_own_undo, with_later_data
from evoundo.model import address
from evoundo.model.change import Change, Obstacle, OnConflict, Outcome
from evoundo.model.policy import Policy
from evoundo.model.roles import role_of
from evoundo.model.scope import Scope
from evoundo.model.state import State
from evoundo.model.stranded import Stranded
from evoundo.planner.later_history import LaterHistory
from evoundo.planner.moves import relocate
from evoundo.planner.tracking import Tracker
from evoundo.stranding import Moments, stranded
from evoundo.stranding.code import Programs
from evoundo.verify import Verification, rehearse, rehearse_recall, run_supplied_undo
from evoundo.verify.recall import may_stay

if TYPE_CHECKING:
    from evoundo.sandbox import Sandbox

_NOT_SEARCHED = "Whether its undo would strand data, since later edits to a large program block it already."


def undo_now(record: Record, verification: Verification, now: State, policy: Policy, sandbox: Sandbox) -> UndoNow:
    """The steps of `guard/undo_trial.py`, with no flag. Later commits stand in for the journal."""
    proposal, scope = record.proposal, Scope(policy.harness)
    change = planner.tracked_part(verification.change, scope)
    history = LaterHistory(change.after, record.later_entries()) if record.later_entries else None
    is_supplied = verification.plan is None and proposal.undo and verification.verdict.supplied_undo == "passed"
    plan = planner.plan(change) if verification.plan is None else verification.plan

    def by_command(state: State) -> Outcome:
        given = proposal, change, verification.witness, verification.workload_places, state
        return run_supplied_undo(*given, policy=policy, sandbox=sandbox)

    def merge(state: State, on_conflict: OnConflict) -> Outcome:
        if is_supplied and (not (outcome := by_command(state)).conflicts or on_conflict == "raise"):
            return outcome
        way_there = history and (history if state is now else history.then(Change(now, state)))
        return planner.revert(plan, change, state, on_conflict, history=way_there, scope=scope)

    writes, merge_now = _LoggedWrites(change, now, policy, history), cache(partial(merge, now))
    if _is_past_searching(conflicts := merge_now("raise").conflicts, change):
        return UndoNow(conflicts, not_checked=(_NOT_SEARCHED,))
    outcome, data = with_later_data(merge_now, writes, now, "raise", "raise")
    may_convert = data.sure and verification.workload_places and not is_supplied
    if may_convert and (converted := by_its_own_undo(by_command(now), writes, now)):
        (outcome, data), is_supplied = converted, True
    if any(probe.recall for probe in policy.probes) and (not outcome.conflicts or may_stay(outcome.conflicts, change)):
        if outcome.conflicts:
            outcome, data = with_later_data(merge_now, writes, now, "keep-later", "raise")
        if moments := writes.moments(now, outcome.state):
            recalled = rehearse_recall(
                moments, lambda state: merge(state, "keep-later").state, policy=policy, sandbox=sandbox
            )
            outcome, data = as_recalled(recalled, outcome, data)
    if conflicts := (*(one.obstacle() for one in data.sure), *data.failed_recalls, *outcome.conflicts):
        return UndoNow(conflicts, data.stranded)
    mended = verification.verdict.mended_checks
    rehearsal = rehearse(Change(now, outcome.state), [change], mended, policy=policy, sandbox=sandbox)
    return UndoNow(tuple(rehearsal.obstacles), data.stranded)


def _is_past_searching(conflicts: Sequence[Obstacle], change: Change) -> bool:
    """Most old commits are blocked by later code, and to follow a large program for each would multiply the time."""
    paths = {address.split(conflict.address)[0] for conflict in conflicts}
    is_in_code = any(role_of(path, "") == "code" for path in paths)
    return is_in_code and Programs(change.after, change.before).is_large


class _LoggedWrites:
    """What was moved since is told from the two ends. The change's own files are followed, if there is a history."""

    def __init__(self, change: Change, now: State, policy: Policy, history: LaterHistory | None) -> None:
        self._change, self._now, self._policy, self._history = change, now, policy, history
        self.sampled: set[str] = set()

    def stranded(self, now: State, undone: State) -> tuple[Stranded, ...]:
        return tuple(stranded(moments)) if (moments := self.moments(now, undone)) else ()

    def not_looked_at(self) -> list[str]:
        return []

    def moments(self, now: State, undone: State, whole: Collection[str] = ()) -> Moments | None:
        if not (self._since.paths and now.differing(undone)):
            return None
        before, after = map(self._as_moved_since, (self._change.before, self._since.before))
        return Moments(before, after, now, undone, self._policy)

    def _as_moved_since(self, state: State) -> State:
        moves = {old: new for old, new in self._moves.items() if old in state and new not in state}
        return relocate(state, moves, self._now) if moves else state

    @cached_property
    def _moves(self) -> dict[str, str]:
        own = self._history.paths_now(self._change.file_paths) if self._history else {}
        return Tracker(self._since, at_once=False).moves | own

    @cached_property
    def _since(self) -> Change:
        """Without the writes to ignored places, which a guard would not have seen."""
        scope, since = Scope(self._policy.harness), Change(self._change.after, self._now)
        ignored = {path: self._now.get(path) for path in since.paths if not scope.tracked(path)}
        return planner.tracked_part(Change(since.before.edit(ignored), self._now) if ignored else since, scope)
