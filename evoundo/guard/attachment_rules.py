"""What a new change may not do to an attachment, and the warnings about an `[[attach]]` that misses its aim."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from evoundo.guard.detached import tops_of
from evoundo.live import Scan
from evoundo.live.reach import is_edit_in_place
from evoundo.model.change import Change
from evoundo.model.ignored_places import Keys
from evoundo.model.policy import POLICY_FILE
from evoundo.model.scope import Scope
from evoundo.model.state import File, Link, State
from evoundo.model.suffixes import holds_settings
from evoundo.model.verdict import Finding
from evoundo.resources.table import FILES


def unwritable(change: Change, untracked: Iterable[str], scan: Scan) -> list[Finding]:
    """Why a new change cannot be made to the attachments that it touches."""
    findings = []
    for top in filter(scan.scope.attachments.holding, tops_of(change, untracked)):
        if top in scan.away:
            hint = (
                f"Bring it back, or leave it out of the change. If it is gone for good, take it out of {POLICY_FILE}."
            )
            findings.append(Finding("failed", top, f"It is away: {scan.away[top]}.", hint=hint))
        elif scan.scope.attachments.server_at(top) and not is_edit_in_place(
            change.before.get(top), change.after.get(top)
        ):
            message = "It is a server, so no file can take its place."
            findings.append(Finding("failed", top, message, hint="Change what it holds with a command instead."))
        elif isinstance(change.after.get(top), Link):
            message = "A link in its place would attach something else, which no undo could take back."
            findings.append(Finding("failed", top, message, hint="Change what it holds instead."))
    return findings


def rest_wiped(change: Change, scope: Scope) -> Iterator[Finding]:
    """Someone who knows only the attached keys may write a file of those alone, and lose the user's login with it."""
    for path in filter(scope.is_partly_attached, change.paths):
        old, new = (_other_keys(path, side, scope) for side in (change.before, change.after))
        is_replaced = old and len(old) > 1 and new is not None and old.isdisjoint(new)
        if is_replaced or (old and path not in change.after):
            message = "It loses all the keys that are not attached, which an undo cannot be relied on to bring back."
            yield Finding("review", path, message, hint="Edit the file, and keep the rest of it.")


def attachment_warnings(root: Path, scope: Scope, state: State) -> Iterator[str]:
    yield from scope.attachments.left_out
    for name in filter(scope.attachments.holding, sorted(os.listdir(root))):
        yield f"{root / name} is not guarded, since an attachment has its name. Rename it."
    for one in scope.attachments:
        file = state.get(one.top)
        if not (one.only and isinstance(file, File) and file.content.size):
            continue
        if not holds_settings(one.top):
            yield f"All of {one.top} is tracked, since `only` needs a JSON, YAML or TOML file, or a SQLite database."
        elif dotted := next((key for key in one.only if "." in key and "/" not in key), None):
            pointer = "/" + dotted.replace(".", "/")
            yield f"`only` of {one.top} takes {dotted} for one key. For a key in another, write {pointer}."


def _other_keys(path: str, state: State, scope: Scope) -> set[Keys] | None:
    if not isinstance(file := state.get(path), File) or file.content.size > FILES.largest:
        return None
    found = FILES.merger.without_ignored(path, file.content, scope.ignored_in(path))
    return found[1] if found else None
