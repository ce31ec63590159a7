"""Lets checks and workloads see a journalled change to rows, of which the store has only excerpts."""

from __future__ import annotations

from dataclasses import replace

from evoundo.live import Scan
from evoundo.model.change import Change
from evoundo.model.errors import MachineError
from evoundo.model.policy import Policy
from evoundo.model.state import Excerpt, Image, Unread
from evoundo.probes.catalogue import CHANGE_CHECKS
from evoundo.resources.table import DATASETS

_LARGEST = 64 << 20  # bytes; each side of a larger one would cost a whole copy, for every entry


def for_probes(change: Change, scan: Scan, policy: Policy) -> tuple[Change, list[str]]:
    """The change with each pair of excerpts made on an image of the live dataset, and a note for each that is not."""
    before, after, notes = {}, {}, []
    for path in change.paths if any(probe.use not in CHANGE_CHECKS for probe in policy.probes) else ():
        old, new = change.before.get(path), change.after.get(path)
        if not (isinstance(old, Excerpt) and isinstance(new, Excerpt)):
            continue
        if not (now := _small_image(scan, path, new.kind)):
            notes.append(f"The checks saw {path} as it is now, and not as it was before and after the change.")
            continue
        merge = DATASETS[new.kind].merger.merge
        earlier, _ = merge(path, new.content, old.content, now.content, "force", forward=False)
        later, _ = merge(path, old.content, new.content, earlier, "force", forward=True)
        before[path], after[path] = replace(now, content=earlier), replace(now, content=later)
    return Change(change.before.edit(before), change.after.edit(after)) if before else change, notes


def _small_image(scan: Scan, path: str, kind: str) -> Image | None:
    try:
        is_there = isinstance(inode := scan.state.get(path), Unread) and inode.kind == kind
        return scan.read_image(path) if is_there and scan.dataset_size(path) <= _LARGEST else None
    except (MachineError, OSError):
        return None
