"""Runs a supplied undo for real, on a harness that has moved on since it was verified."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from evoundo import planner
from evoundo.model import address
from evoundo.model.change import Change, Obstacle, Outcome
from evoundo.model.policy import Policy
from evoundo.model.proposal import Proposal
from evoundo.model.state import Dataset, File, Inode, State
from evoundo.model.verdict import ESCAPES, Finding
from evoundo.resources.files.oracle.documents import document
from evoundo.resources.files.oracle.encoding import text_of
from evoundo.verify.comparison import inode_mismatches
from evoundo.verify.gains import holdings
from evoundo.verify.runner import Runner
from evoundo.verify.undos import CommandUndo, UndoFailed
from evoundo.verify.workload_places import is_workload_place, written_elsewhere

if TYPE_CHECKING:
    from evoundo.sandbox import Sandbox


def run_supplied_undo(
    proposal: Proposal,
    change: Change,
    witness: State,
    workload_places: Sequence[str],
    current: State,
    *,
    policy: Policy,
    sandbox: Sandbox,
) -> Outcome:
    """The state that the undo makes of `current`, or the conflicts and `current` untouched."""
    runner = Runner(sandbox, policy)
    change = planner.with_present_values(change.reversed(), current, runner.scope).reversed()
    if conflicts := tuple(later_decisions(change, workload_places, current)):
        return Outcome(current, conflicts)
    try:
        result = CommandUndo(proposal, runner).run(witness, current)
    except UndoFailed as failed:
        own = address.join(next(iter(change.paths), ""))
        return Outcome(current, tuple(_failed(finding, own) for finding in failed.findings))
    conflicts = (
        *(
            Obstacle(address.join(path), "would be written by the supplied undo, though the mutation left it alone")
            for path in written_elsewhere(change, workload_places, runner.loaded(current), result)
        ),
        *_losses(change, workload_places, current, result),
    )
    return Outcome(current, conflicts) if conflicts else Outcome(_with_later_modes(change, current, result))


def _failed(finding: Finding, own: str) -> Obstacle:
    reason = (
        "is outside what an undo may touch" if finding.kind in ESCAPES and finding.address else "cannot be put back"
    )
    return Obstacle(finding.address or own, f"{reason}. {finding.message}", now=finding.actual)


def later_decisions(change: Change, workload_places: Sequence[str], current: State) -> Iterator[Obstacle]:
    """What would stop the planner, unless nothing but writes to a workload's places caused it."""
    for obstacle in planner.revert(planner.plan(change), change, current).conflicts:
        path = address.split(obstacle.address)[0]
        then, now = change.after.get(path), current.get(path)
        # The store keeps too little of a dataset to tell what else has changed in it.
        edits = [] if isinstance(then, Dataset) else [m.address for m in inode_mismatches(path, then, now)]
        foreign = (edit for edit in edits if then and not any(address.within(edit, place) for place in workload_places))
        if not is_workload_place(obstacle.address, change, workload_places) or any(
            address.overlap(edit, obstacle.address) for edit in foreign
        ):
            yield obstacle


def _losses(change: Change, workload_places: Sequence[str], current: State, result: State) -> Iterator[Obstacle]:
    """The laws are evidence, not proof, so make sure that what was added to the effect's files since is still there."""
    for path in change.paths:
        place = address.join(path)
        if isinstance(current.get(path), File) and not is_workload_place(place, change, workload_places):
            then, now, left = (
                holdings(path, s.get(path)).get(place, Counter()) for s in (change.after, current, result)
            )
            said, says, kept = (_comments(path, state) for state in (change.after, current, result))
            if now - then - left or says - said - kept:
                yield Obstacle(place, "was edited since, and the supplied undo would lose that edit")


def _comments(path: str, state: State) -> Counter[str]:
    parsed = document(path, text.text) if (text := text_of(state.get(path))) else None
    return Counter(parsed.comments if parsed else ())


def _with_later_modes(change: Change, current: State, result: State) -> State:
    """A command that writes a new file in place of the old one drops a mode that someone set in the meantime."""
    kept: dict[str, Inode] = {}
    for path in change.paths:
        match change.before.get(path), change.after.get(path), current.get(path), result.get(path):
            case File() as before, File() as after, File() as now, File() as left if (
                before.mode == after.mode != now.mode
            ):
                kept[path] = replace(left, mode=now.mode)
    return result.edit(kept)
