"""One stage's turn: judge what is pending, and take back what is refused."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from evoundo.guard.enforced import commits_since
from evoundo.guard.from_git import take_back_in_git
from evoundo.guard.harness import OpenHarness
from evoundo.guard.results import WatchedEntry
from evoundo.guard.take_back import reverted, take_back, with_change
from evoundo.guard.watch.datasets import datasets_to_read, locked_among, refused_excerpts
from evoundo.guard.watch.parts import refused_parts
from evoundo.guard.watch.pending import Pending
from evoundo.guard.watch.stages import Stage, stage_judge
from evoundo.live import Moved, Scan
from evoundo.live.reach import out_of_reach, with_staying_folders
from evoundo.model import address
from evoundo.model.change import Change, OnConflict
from evoundo.model.proposal import Proposal
from evoundo.model.state import parents
from evoundo.model.text import listed
from evoundo.model.verdict import Verdict
from evoundo.verify import Verification, said_in_advance
from evoundo.verify.checks import syntax_findings

_NAMED = 5


@dataclass(frozen=True, slots=True)
class Turn:
    stage: Stage
    since: str | None
    until: str | None
    policy: bytes
    is_second_look: bool = False  # the last turn was not done
    is_hooks_first: bool = False  # a hook is about to answer for these edits


@dataclass(frozen=True, slots=True)
class Judged:
    is_done: bool  # if not, the same edits must be judged again, with those that have come since
    lines: Sequence[WatchedEntry] = ()
    problems: Sequence[str] = ()  # what could not be judged or taken back, and is passed over
    waiting: Sequence[Verification] = ()  # the refused parts that had to wait
    is_only_rows: bool = False
    cpu_seconds: float = 0


def take_turn(
    harness: OpenHarness, scan: Scan, turn: Turn, must_wait: Callable[[Verification], bool] = lambda _: False
) -> Judged:
    """A refused part that `must_wait` is left for the next turn."""
    pending = Pending(harness, scan, turn.since, turn.until, turn.policy)
    problems = [f"{listed(pending.erased, _NAMED)} cannot be judged: `gc` or `forget` came first."] * bool(
        pending.erased
    )
    if not pending.entries:
        return Judged(True, problems=problems)

    writes = pending.dataset_writes()
    read = datasets_to_read(harness, scan, turn.stage, writes)
    excerpts = refused_excerpts(harness, scan, writes) if turn.stage == "rules" and not turn.is_second_look else []
    locked = set() if turn.stage == "laws" else locked_among(scan, read.union(write.path for write in excerpts))
    if read := read - locked:
        # Or rows that no entry has yet would be in the images, and pass for a fault that was there before.
        with harness.live.locked(harness.scope, writing=read) as scan:
            pending = Pending(harness, scan, turn.since, turn.until, turn.policy)
    change, edits = pending.summed(read, [write for write in excerpts if write.path not in locked])

    with stage_judge(harness, scan, turn.stage) as judge:
        kept, refused = refused_parts(change, edits, judge, judge.whole(change))
    harness, problems = judge.harness, problems + judge.problems

    kept = said_in_advance(kept, harness.policy) if kept and turn.stage == "laws" else kept
    verdict, waiting = kept.verdict if kept else None, list[Verification]()
    if refused:
        if turn.is_hooks_first or not (on_conflict := _way_back(harness, turn, change, refused)):
            return Judged(False)
        waiting = list(filter(must_wait, refused))
        busy = {path for part in waiting for path in part.change.paths}
        ready, obstacles = _within_reach(scan, [part for part in refused if busy.isdisjoint(part.change.paths)])
        verdict, problems = refused[-1].verdict if obstacles else verdict, problems + obstacles
        try:
            _take_back(harness, pending, change, ready, on_conflict)
        except Moved:
            return Judged(False)

    unread = {write.path for write in writes} - read
    lines = _lines(harness, scan, pending, turn, change, _noting(verdict, unread)) if turn.stage == "laws" else []
    is_only_rows = bool(writes) and read.issuperset(change.paths) and not refused
    return Judged(not (waiting or locked), lines, problems, waiting, is_only_rows)


def _way_back(harness: OpenHarness, turn: Turn, change: Change, refused: Sequence[Verification]) -> OnConflict | None:
    """The agent has gone on while a slow stage ran. None if it has mended the fault, in these files or in others.

    Later edits at the refused places stay if they pass by themselves.
    """
    if turn.stage == "rules":
        return "force"
    scan = harness.look()
    if next(harness.store.commits(scan.snapshot)).entry.id == turn.until:
        return "force"
    paths = {path for part in refused for path in part.change.paths}
    now, staying = scan.state.load(paths, scan.read_image), refused[0].change.before
    going = Change(change.after.edit({path: staying.get(path) for path in paths}), change.after)
    without = reverted(going, now, "force")
    with stage_judge(harness, scan, turn.stage) as judge:
        if not turn.is_second_look:
            verdict = judge(Change(without.state, now)).verdict
            earlier = {(found.kind, found.address) for part in refused for found in part.verdict.findings}
            is_the_same_fault = any((found.kind, found.address) in earlier for found in verdict.findings)
            if verdict.decision == "accepted" or not is_the_same_fault:
                return None
        if without.conflicts and judge.accepts(Change(without.state, reverted(going, now, "keep-later").state)):
            return "keep-later"
    return "force"


def _within_reach(scan: Scan, refused: Sequence[Verification]) -> tuple[list[Verification], list[str]]:
    """The parts without the paths that no commit can write, and a sentence about each of those."""
    wanted = {path: part.change.before.get(path) for part in refused for path in part.change.paths}
    found = out_of_reach(scan, with_staying_folders(scan, Change(scan.state, scan.state.edit(wanted))))
    if not (obstacles := {address.split(obstacle.address)[0]: obstacle for obstacle in found}):
        return list(refused), []
    above = {folder for path in obstacles for folder in parents(path) if not wanted.get(folder)}
    stuck = above | {path for path in wanted if not obstacles.keys().isdisjoint([path, *parents(path)])}
    parts, staying = [], {path: scan.state.get(path) for path in stuck.intersection(wanted)}
    for part in refused:
        rest = Change(part.change.before.edit(staying), part.change.after.edit(staying))
        parts += [with_change(part, rest)] if rest.paths else []
    told = f"A refused change stands, since {listed([*map(str, obstacles.values())], _NAMED)}."
    return parts, [f"{told} Put that right, and take it back with `evoundo undo`."]


def _take_back(
    harness: OpenHarness, pending: Pending, change: Change, refused: Sequence[Verification], on_conflict: OnConflict
) -> None:
    """Raises Moved if the verdict no longer fits the harness."""
    paths = {path for part in refused for path in part.change.paths}
    broken = [address.split(f.address)[0] for part in refused for f in part.verdict.findings if f.kind == "syntax"]

    def permit(now: Scan) -> None:
        if pending.is_overruled(paths):
            raise Moved("A person, a hook or git came first.")
        for path in (path for path in broken if now.state.get(path) not in (None, change.after.get(path))):
            since = Change(change.before, change.before.edit({path: now.state.get(path)}))
            if not any(syntax_findings(since, harness.policy)):
                raise Moved(f"{path} was finished meanwhile.")

    if paths and take_back(
        harness, pending.entries, change, refused, Proposal(), on_conflict=on_conflict, permit=permit
    ):
        for part in refused:
            with suppress(OSError):
                take_back_in_git(harness, part.change)


def _noting(verdict: Verdict | None, unread: Collection[str]) -> Verdict | None:
    if not (verdict and unread):
        return verdict
    note = f"The undo's laws were not tried on the rows written to {listed(sorted(unread), _NAMED)}, which is large."
    return replace(verdict, recoverability="unknown", not_checked=(*verdict.not_checked, note))


def _lines(
    harness: OpenHarness, scan: Scan, pending: Pending, turn: Turn, change: Change, verdict: Verdict | None
) -> list[WatchedEntry]:
    """For each entry of which nothing was taken back. The others were reported then."""
    later = (commit.entry for commit in commits_since(harness.store, turn.since) or ())
    reported = {id for entry in later if entry.is_guards_undo for id in entry.undoes}
    secrets = harness.secrets(scan.state, change)
    return [
        secrets.masked(WatchedEntry(entry, verdict and replace(verdict, id=entry.id)))
        for entry in reversed(pending.entries)
        if entry.id not in reported
    ]
