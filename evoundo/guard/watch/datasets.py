"""Which datasets a stage must read whole. An image of a large one is dear, so most writes of rows need none."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from evoundo.guard.harness import OpenHarness
from evoundo.guard.later_rows import is_large
from evoundo.guard.watch.pending import DatasetWrite
from evoundo.guard.watch.stages import Stage, by_rules
from evoundo.live import Scan, pacing
from evoundo.model.state import Dataset, Excerpt
from evoundo.probes.catalogue import CHANGE_CHECKS
from evoundo.resources.files.includes import changed_among
from evoundo.resources.table import DATASETS
from evoundo.verify.runner import Runner

_LOCKED = 0.5  # seconds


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


def refused_excerpts(harness: OpenHarness, scan: Scan, writes: Sequence[DatasetWrite]) -> list[DatasetWrite]:
    """Where one entry has all that is pending in a large dataset, its excerpts are the sum, and no image is needed."""
    alone = (write for write in writes if write.is_the_only_one and _only_rows_of_a_large_one(scan, write))
    return [write for write in alone if _is_refused(harness, write)]


def locked_among(scan: Scan, paths: Iterable[str]) -> set[str]:
    """Those that the agent keeps locked. They wait for a later turn, or they would hold up all other parts."""
    files = (path for path in paths if not scan.scope.attachments.server_at(path))
    live = {path: inode for path in files if isinstance(inode := scan.state.get(path), Dataset)}
    return {path for path, one in live.items() if DATASETS[one.kind].driver.stays_locked(scan.real_path(path), _LOCKED)}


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
