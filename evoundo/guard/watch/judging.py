"""One stage's turn: judge what is pending, and take back what is refused."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from evoundo.guard.enforced import commits_since
from evoundo.guard.from_git import take_back_in_git
from evoundo.guard.harness import OpenHarness
from evoundo.guard.results import WatchedEntry
from evoundo.guard.take_back import reverted, take_back
from evoundo.guard.watch.parts import refused_parts
from evoundo.guard.watch.pending import Pending
from evoundo.guard.watch.stages import Stage, stage_judge
from evoundo.live import Moved, Scan
from evoundo.model import address
from evoundo.model.change import Change, OnConflict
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
    is_hooks_first: bool = False  # a hook is about to answer for these edits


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
    pending = Pending(harness, scan, turn.since, turn.until, turn.policy)
    if not pending.entries:
        return Judged(True)
    in_datasets = pending.dataset_changes()
    with stage_judge(harness, scan, turn.stage) as judge:
        read = judge.datasets_to_read(in_datasets, scan.state)
    if read:  # or rows that no entry has yet would be in the images, and pass for a fault that was there before
        scan = _with_rows(harness, read)
        pending = Pending(harness, scan, turn.since, turn.until, turn.policy)
    change, edits = pending.summed(read)
    done = Judged(True, is_only_rows=bool(in_datasets) and read.issuperset(change.paths))
    if not change.paths and turn.stage != "laws":
        return done
    with stage_judge(harness, scan, turn.stage) as judge:
        whole = judge.twice(change)
        kept, refused = (whole, []) if _is_accepted(whole) else refused_parts(change, edits, judge, whole)
    if refused and turn.is_hooks_first:
        return Judged(False)
    on_conflict = _way_back(harness, turn, change, refused) if refused and turn.stage != "rules" else "force"
    if not on_conflict:
        return Judged(False)
    waiting = list(filter(must_wait, refused))
    busy = {path for part in waiting for path in part.change.paths}
    try:
        if ready := [part for part in refused if busy.isdisjoint(part.change.paths)]:
            _take_back(harness, pending, change, ready, on_conflict)
    except Moved:
        return Judged(False)
    unread = {change.paths[-1] for change in in_datasets} - read
    lines = _lines(harness, scan, pending, turn, kept, unread) if turn.stage == "laws" else []
    return Judged(not waiting, lines, done.is_only_rows and not refused, waiting)


def _is_accepted(verification: Verification) -> bool:
    return verification.verdict.decision == "accepted"


def _with_rows(harness: OpenHarness, datasets: Collection[str]) -> Scan:
    with harness.live.locked(harness.scope, writing=datasets) as scan:
        return scan


def _way_back(harness: OpenHarness, turn: Turn, change: Change, refused: Sequence[Verification]) -> OnConflict | None:
    """The agent has gone on while a slow stage ran. None if it has mended the fault, in these files or in others.

    Later edits at the refused places stay if they pass by themselves.
    """
    paths = {path for part in refused for path in part.change.paths}
    scan = harness.look()
    if next(harness.store.commits(scan.snapshot)).entry.id == turn.until:
        return "force"
    now, staying = scan.state.load(paths, scan.read_image), refused[0].change.before
    going = Change(change.after.edit({path: staying.get(path) for path in paths}), change.after)
    without = reverted(going, now, "force")
    earlier = {(finding.kind, finding.address) for part in refused for finding in part.verdict.findings}
    with stage_judge(harness, scan, turn.stage) as judge:
        if not turn.is_second_look:
            verdict = judge(Change(without.state, now)).verdict
            if verdict.decision == "accepted" or earlier.isdisjoint(
                (one.kind, one.address) for one in verdict.findings
            ):
                return None
        if without.conflicts and _is_accepted(judge(Change(without.state, reverted(going, now, "keep-later").state))):
            return "keep-later"
    return "force"


def _take_back(
    harness: OpenHarness, pending: Pending, change: Change, refused: Sequence[Verification], on_conflict: OnConflict
) -> None:
    paths = {path for part in refused for path in part.change.paths}
    broken = [address.split(f.address)[0] for part in refused for f in part.verdict.findings if f.kind == "syntax"]

    def permit(now: Scan) -> None:
        if pending.is_overruled(paths):
            raise Moved("A person, a hook or git came first.")
        for path in (path for path in broken if now.state.get(path) not in (None, change.after.get(path))):
            since = Change(change.before, change.before.edit({path: now.state.get(path)}))
            if not any(syntax_findings(since, harness.policy)):
                raise Moved(f"{path} was finished meanwhile.")

    entries = pending.entries
    taken_back = take_back(harness, entries, change, refused, Proposal(), on_conflict=on_conflict, permit=permit)
    for part in refused if taken_back else ():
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
