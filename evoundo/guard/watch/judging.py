"""One stage's turn: judge what is pending, and take back what is refused."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from evoundo.guard.enforced import commits_since
from evoundo.guard.from_git import take_back_in_git
from evoundo.guard.harness import OpenHarness
from evoundo.guard.results import WatchedEntry
from evoundo.guard.take_back import take_back
from evoundo.guard.watch.parts import refused_parts
from evoundo.guard.watch.pending import Pending
from evoundo.guard.watch.stages import Stage, StageJudge
from evoundo.live import Moved, Scan
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.proposal import Proposal
from evoundo.model.text import listed
from evoundo.verify import Verification
from evoundo.verify.checks import syntax_findings


@dataclass(frozen=True, slots=True)
class Turn:
    stage: Stage
    since: str | None
    until: str | None
    policy: bytes
    is_second_look: bool = False


@dataclass(frozen=True, slots=True)
class Judged:
    is_done: bool  # if not, the same edits must be judged again, with those that have come since
    lines: list[WatchedEntry] = field(default_factory=list)
    is_only_rows: bool = False
    waiting: Sequence[Verification] = ()  # the refused parts that had to wait
    cpu_seconds: float = 0


def take_turn(
    harness: OpenHarness, scan: Scan, turn: Turn, must_wait: Callable[[Verification], bool] = lambda _: False
) -> Judged:
    """A refused part that `must_wait` is left for the next turn."""
    pending, judge = Pending(harness, scan, turn.since, turn.until, turn.policy), StageJudge(harness, scan, turn.stage)
    if not pending.entries:
        return Judged(True)
    in_datasets = pending.dataset_changes()
    read = judge.datasets_to_read(in_datasets, scan.state)
    if read:  # or rows that no entry has yet would be in the images, and pass for a fault that was there before
        with harness.live.locked(harness.scope, writing=read) as scan:
            pending = Pending(harness, scan, turn.since, turn.until, turn.policy)
        judge = StageJudge(harness, scan, turn.stage)
    change, edits = pending.summed(read)
    is_only_rows = bool(in_datasets) and read.issuperset(change.paths)
    if not change.paths and turn.stage != "laws":
        return Judged(True, is_only_rows=is_only_rows)
    kept: Verification | None = judge(change)
    refused: list[Verification] = []
    if kept and kept.verdict.decision != "accepted":
        # While a slow stage ran, the agent may have finished what it was doing.
        if turn.stage != "rules" and not turn.is_second_look and _has_gone_on(harness, turn):
            return Judged(False)
        kept, refused = refused_parts(change, edits, judge, kept)
    waiting = list(filter(must_wait, refused))
    busy = {path for part in waiting for path in part.change.paths}
    ready = [part for part in refused if busy.isdisjoint(part.change.paths)]
    try:
        if ready:
            _take_back(harness, pending, change, ready)
    except Moved:
        return Judged(False)
    unread = {change.paths[-1] for change in in_datasets} - read
    lines = _lines(harness, scan, pending, turn, kept, unread) if turn.stage == "laws" else []
    return Judged(not waiting, lines, is_only_rows, waiting)


def _has_gone_on(harness: OpenHarness, turn: Turn) -> bool:
    return next(harness.store.commits(harness.look().snapshot)).entry.id != turn.until


def _take_back(harness: OpenHarness, pending: Pending, change: Change, refused: Sequence[Verification]) -> None:
    paths = {path for part in refused for path in part.change.paths}
    broken = [address.split(f.address)[0] for part in refused for f in part.verdict.findings if f.kind == "syntax"]

    def permit(now: Scan) -> None:
        pending.check_current(paths)
        for path in (path for path in broken if now.state.get(path) != change.after.get(path)):
            since = Change(change.before, change.before.edit({path: now.state.get(path)}))
            if path in now.state and not any(syntax_findings(since, harness.policy)):
                raise Moved(f"{path} was finished meanwhile.")

    if take_back(harness, pending.entries, change, refused, Proposal(), permit=permit):
        for part in refused:
            with suppress(OSError):
                take_back_in_git(harness, part.change)


def _lines(
    harness: OpenHarness, scan: Scan, pending: Pending, turn: Turn, kept: Verification | None, unread: Collection[str]
) -> list[WatchedEntry]:
    """For each entry of which nothing was taken back. The others were reported then."""
    entries = (commit.entry for commit in commits_since(harness.store, turn.since) or ())
    reported = {id for entry in entries if entry.actor == "evoundo" for id in entry.undoes}
    verdict = kept.verdict if kept else None
    if verdict and unread:
        note = f"The undo's laws were not tried on the rows written to {listed(sorted(unread), 5)}, which is large."
        verdict = replace(verdict, recoverability="unknown", not_checked=(*verdict.not_checked, note))
    secrets = harness.secrets(scan.state, *([kept.change] if kept else []))
    return [
        secrets.masked(WatchedEntry(entry, verdict and replace(verdict, id=entry.id)))
        for entry in reversed(pending.entries)
        if entry.id not in reported
    ]
