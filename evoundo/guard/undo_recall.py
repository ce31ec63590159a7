"""Lets the policy's `recall` correct what the journal suggests about the data that an undo strands."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evoundo.guard.undo_data import DataOutcome, holds
from evoundo.model import address
from evoundo.model.change import Obstacle, Outcome
from evoundo.model.stranded import Stranded
from evoundo.stranding import later_data
from evoundo.verify.recall_rehearsal import Recalled


def as_recalled(recalled: Recalled, outcome: Outcome, data: DataOutcome) -> tuple[Outcome, DataOutcome]:
    """A failing recall makes a finding sure. A passing one speaks only for the places to which its workload writes.

    `outcome` keeps later work at its conflicts. Those that the recall shows to be harmless move to `data.kept`.
    """
    failures = tuple(recalled.obstacles)
    stranded = [
        replace(one, is_sure=True) if _is_named(one, failures) else one
        for one in data.stranded
        if _is_named(one, failures) or not recalled.clears(one)
    ]
    unexplained = [failure for failure in failures if not any(_is_named(one, [failure]) for one in stranded)]
    stranded += _counted(recalled, unexplained)

    conflicts = (*outcome.conflicts, *data.kept)
    kept = tuple(conflict for conflict in conflicts if any(holds(conflict, one) for one in stranded))
    others = tuple(conflict for conflict in conflicts if conflict not in kept)
    if others and recalled.keeps(others):
        kept, others = conflicts, ()
    data = replace(data, stranded=tuple(stranded), kept=kept, failed_recalls=failures)
    return Outcome(outcome.state, others, (*outcome.warnings, *recalled.warnings)), data


def _is_named(data: Stranded, failures: Sequence[Obstacle]) -> bool:
    return any(address.overlap(data.address, failure.address) for failure in failures)


def _counted(recalled: Recalled, failures: Sequence[Obstacle]) -> Iterator[Stranded]:
    later = later_data(recalled.moments) if failures else []
    for failure in failures:
        if inside := [one for one in later if address.within(one.address, failure.address)]:
            files = tuple(dict.fromkeys(one.path for one in inside if address.join(one.path) != failure.address))
            count, reason = sum(len(one.later) for one in inside), "After the undo, the workload's recall fails."
            yield Stranded(failure.address, count, "record", reason, files=files)
