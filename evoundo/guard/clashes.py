"""New names that the live folder cannot tell from other ones. The sandbox may, so the laws do not see this."""

from __future__ import annotations

from collections.abc import Mapping

from evoundo.guard.harness import OpenHarness
from evoundo.guard.spelling import stored_path
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.state import Folder, Inode, parents


def name_clashes(harness: OpenHarness, change: Change, untracked: Mapping[str, Inode | None]) -> dict[str, str]:
    """For each such address, the end of a sentence about it."""
    if not harness.scope.settings.location.ignores_case:
        return {}
    root = str(harness.root)
    written = [path for path, inode in untracked.items() if inode]
    twins: dict[str, str] = {}
    first_spelling: dict[str, str] = {}
    for path in sorted([*(p for p in change.paths if p not in change.before), *written]):
        attached = harness.scope.attachments.holding(path)
        top, folder, inner = (attached.top, attached.real, path.partition("/")[2]) if attached else ("", root, path)
        other = (top + stored_path(folder, inner).removeprefix(folder)).lstrip("/")
        # A commit removes a file before it writes one, but makes a folder before it empties one.
        is_renamed = other not in change.after and not isinstance(change.before.get(other), Folder | None)
        if other == path or is_renamed:
            other = first_spelling.setdefault(address.normal_name(path, ignore_case=True), path)
        if other != path and twins.keys().isdisjoint(parents(path)):
            twins[path] = other
    return {address.join(path): f"is {other} to this folder, which ignores case" for path, other in twins.items()}
