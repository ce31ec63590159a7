"""Tells whose a change is that came while a call was open. Nothing watches the processes, so this goes by evidence."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Literal

from evoundo import planner
from evoundo.integrations import shell
from evoundo.integrations.baseline import changed_at
from evoundo.integrations.calls import OpenCall
from evoundo.integrations.grants import is_granted
from evoundo.live import Scan
from evoundo.model.change import Change
from evoundo.model.state import Excerpt, File, State

Owner = Literal["call", "other", "unknown"]

CLOCK_TICK = 0.1  # seconds by which a file's time may lag behind the clock


def owner(
    call: OpenCall, others: Sequence[OpenCall], scan: Scan, change: Change, path: str, *, started: float, failed: bool
) -> Owner:
    """`started` is the earliest time at which the tool can have begun to run."""
    content, real = content_id(change.after, path), str(scan.real_path(path))
    files = scan.files_judged_with_call(path, call.command) if isinstance(change.after.get(path), Excerpt) else [real]
    if not files:  # the rows may be from any time since the dataset was last read
        return "other"
    if call.edits is not None:
        if path not in call.edits:
            return "other"
        # An edit fails if a person has changed its file meanwhile. One that worked may have been amended by them.
        is_latest = content == content_id(scan.state, path)
        return "call" if content == call.edits[path][1] or (is_latest and not failed) else "other"
    rivals = [other for other in others if _runs_beside(other, call)]
    editors = [other for other in rivals if other.edits and other.edits.get(path, [None])[-1] == content]
    if any(map(_is_harmless, editors)):
        return "other"
    # A file that is older than the call has come with its folder.
    last_change = max(map(_last_change, [real, *filter(os.path.lexists, files)]))
    if call.began - CLOCK_TICK < last_change < started or is_granted(call, change, path):
        return "other"
    if not (call.is_background or not call.began or rivals):
        return "call"
    if shell.spells_write(call.command, call.cwd, real):
        return "call" if call.began else "unknown"
    # A call that the person has refused never ends, so a rival is not sure to answer for it.
    is_contested = editors or any(shell.spells_write(other.command, other.cwd, real) for other in rivals)
    return "unknown" if is_contested or call.is_background or not call.began else "call"


def one_for_each_store(owners: dict[str, Owner], change: Change) -> dict[str, Owner]:
    """A vector store is never divided. Where its parts seem to have different owners, it is nobody's for sure."""
    for root, kind in planner.vector_stores(change).items():
        paths = kind.paths(root, change.before, change.after).intersection(owners)
        if len({owners[path] for path in paths}) > 1:
            owners = owners | dict.fromkeys(paths, "unknown")
    return owners


def content_id(state: State, path: str) -> str:
    inode = state.get(path)
    return inode.content.id if isinstance(inode, File) else inode.kind if inode else ""


def _runs_beside(other: OpenCall, call: OpenCall) -> bool:
    """A call that the person refuses never ends. The agent's next one must not be able to pass for it."""
    is_refused = (other.session, other.subagent) == (call.session, call.subagent) and other.began < call.began
    return other.key != call.key and other.is_recent and (other.is_background or _is_harmless(other) or not is_refused)


def _is_harmless(call: OpenCall) -> bool:
    return call.verdict is not None and call.verdict["decision"] == "accepted"


def _last_change(path: str) -> float:
    """A deletion shows in the time of a folder above."""
    while (moment := changed_at("/", path)) is None:
        path = os.path.dirname(path)
    return moment / 1e9
