"""Which datasets a stage must read whole. An image of a large one is dear, so most writes of rows need none."""

from __future__ import annotations

from collections.abc import Sequence

from evoundo.guard.harness import OpenHarness
from evoundo.guard.take_back import is_large
from evoundo.guard.watch.pending import DatasetWrite
from evoundo.guard.watch.stages import Stage, by_rules
from evoundo.live import Scan, pacing
from evoundo.model.change import Change
from evoundo.model.state import Excerpt
from evoundo.probes.catalogue import CHANGE_CHECKS
from evoundo.resources.files.includes import changed_among
from evoundo.resources.table import DATASETS
from evoundo.verify.runner import Runner


def datasets_to_read(harness: OpenHarness, scan: Scan, stage: Stage, writes: Sequence[DatasetWrite]) -> set[str]:
    """Those on which the stage's verdict may turn."""
    if stage == "rules":  # the watcher itself must stay free
        cheap = (write for write in writes if not (write.edits_rows and is_large(scan, write.path)))
        return {write.path for write in cheap if _is_refused(harness, write)}
    if stage == "laws":
        return {write.path for write in writes if not _only_rows_of_a_large_one(scan, write)}
    if _a_check_fails(harness, scan, writes):
        return {write.path for write in writes}
    return {write.path for write in writes if not write.edits_rows or _is_refused(harness, write)}


def with_refused_rows(harness: OpenHarness, scan: Scan, change: Change, writes: Sequence[DatasetWrite]) -> Change:
    """Where one entry has all that is pending in a large dataset, its excerpts are the sum, and no image is needed."""
    for write in writes:
        path = write.path
        if write.is_the_only_one and _only_rows_of_a_large_one(scan, write) and _is_refused(harness, write):
            before, after = {path: write.change.before[path]}, {path: write.change.after[path]}
            change = Change(change.before.edit(before), change.after.edit(after))
    return change


def _is_refused(harness: OpenHarness, write: DatasetWrite) -> bool:
    is_open = harness.scope.guarded(write.path) and not write.is_ruled_on
    return is_open and by_rules(harness, write.change).verdict.decision != "accepted"


def _only_rows_of_a_large_one(scan: Scan, write: DatasetWrite) -> bool:
    before, after = write.change.before.get(write.path), write.change.after.get(write.path)
    if not (isinstance(before, Excerpt) and isinstance(after, Excerpt)):
        return False
    is_dear = is_large(scan, write.path) or before.content.size > pacing.SMALL
    return is_dear and DATASETS[after.kind].merger.same_schema(before.content, after.content)


def _a_check_fails(harness: OpenHarness, scan: Scan, writes: Sequence[DatasetWrite]) -> bool:
    checks = [
        probe
        for probe in harness.policy.probes
        if probe.role == "check" and probe.use not in CHANGE_CHECKS
        if any(not probe.when or changed_among(probe.when, write.change) for write in writes)
    ]
    if not checks:
        return False
    with harness.sandbox(scan) as sandbox:
        return not all(Runner(sandbox, harness.policy).probe(probe, scan.state).succeeded for probe in checks)
