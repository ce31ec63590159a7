"""Follow an agent that never stops: journal and verify each change after the fact."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from threading import Event

from evoundo.guard import journal
from evoundo.guard.commit import broken_by
from evoundo.guard.excerpts import for_probes
from evoundo.guard.from_git import notice
from evoundo.guard.harness import OpenHarness
from evoundo.guard.propose import judge
from evoundo.guard.results import WatchedEntry
from evoundo.guard.selection import Selection
from evoundo.guard.undo import undo
from evoundo.guard.undo_trial import WayOn
from evoundo.guard.watch.caches import drop_caches
from evoundo.guard.watch.changes import Changes
from evoundo.guard.watch.servers import ServerWarnings
from evoundo.guard.watchers import watching
from evoundo.live import Scan
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.errors import Conflict, EvoUndoError, InputError
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.state import Excerpt, Image
from evoundo.model.verdict import Finding
from evoundo.verify import said_in_advance
from evoundo.verify.checks import syntax_findings

_BROKEN = frozenset({"syntax", "check"})
_LOST = "This database is gone, and the guard has no copy of it."


class Watcher:
    def __init__(self, harness: OpenHarness, *, undo_broken: bool = False, settle: float = 1.0) -> None:
        self._harness, self._undo_broken = harness, undo_broken
        self._scan, self._notify = harness.look(), harness.policy.notify
        harness.live.rows = "due"
        self._changes, self._servers = Changes(self._scan, settle), ServerWarnings()
        # What was edited while nobody watched is judged too, or a restart would let it through.
        found = self._scan.from_git, self._scan.outside
        self._last = next((entry.id for entry in harness.store.entries() if entry not in found), None)

    def events(self, stop: Event | None = None) -> Iterator[WatchedEntry | EvoUndoError | None]:
        """None first, once no edit can be missed; then each entry, and each error that the watch outlived."""
        store = self._harness.store
        with watching(store.folder, "undo-broken" if self._undo_broken else "watch"):
            for tick in self._changes.ticks(stop):
                if tick == 0:
                    yield None
                    yield from map(InputError, self._harness.notifier().problems())
                if tick == 0 or self._changes.is_due():
                    yield from self._catch_up()
                    store.drop_cached_commits()
                    drop_caches()

    def _catch_up(self) -> Iterator[WatchedEntry | EvoUndoError]:
        """Follows the journal, not the scan: any other command may have journalled the edit first."""
        last = self._harness
        try:
            self._harness = OpenHarness(self._harness.root, self._harness.live)
        except EvoUndoError as error:  # the last policy that could be read stays in force
            yield error
        # A change that is about to be judged may have brought the policy, so its notifier serves only later ones.
        earlier, self._notify = self._notify, self._notify if self._harness is last else self._harness.policy.notify
        self._harness.policy = replace(self._harness.policy, notify=earlier)
        self._harness.notifier().resume()
        try:
            self._scan = scan = self._harness.look()
        except EvoUndoError as error:  # a full disk, say: the next scan journals what this one could not
            yield error
            return
        finally:
            self._changes.seen(self._scan)
        yield from self._servers.new(self._harness, scan)
        while fresh := journal.since(self._harness.store, self._last):
            for entry in reversed(fresh):
                self._last = entry.id
                try:
                    yield from self._examine(scan, entry)
                except EvoUndoError as error:
                    yield error

    def _examine(self, scan: Scan, entry: Entry) -> Iterator[WatchedEntry]:
        if entry.kind != "outside" or entry.is_from_git:
            told = notice(self._harness, entry) if entry.is_from_git else None
            if entry.is_guards_undo and not entry.is_take_back:  # the line before has given the reason
                entry, told = replace(entry, message=entry.message.partition(": ")[0]), entry.left_behind or None
            yield WatchedEntry(self._harness.secrets(scan.state).masked(entry), notice=told)
            return
        change = self._harness.store.load(entry.id).change
        run = Run(change.before, change.after)
        verification = judge(self._harness, scan, Proposal(message=entry.message), observed=run)
        verdict = said_in_advance(verification, self._harness.policy).verdict
        if lost := [Finding("not-restored", place, _LOST) for place in entry.lost]:
            findings = (*lost, *verdict.findings)
            verdict = replace(verdict, decision="rejected", recoverability="irreversible", findings=findings)
        yield self._harness.secrets(scan.state, change).masked(WatchedEntry(entry, replace(verdict, id=entry.id)))
        if self._undo_broken and (kinds := _BROKEN.intersection(finding.kind for finding in verdict.findings)):
            self._take_back(entry, change, kinds)

    def _take_back(self, entry: Entry, change: Change, kinds: frozenset[str]) -> None:
        """The agent has gone on meanwhile. It may have mended the fault, or written over it with another."""
        scan = self._harness.look()
        later = (one for one in journal.since(self._harness.store, entry.id) if one.is_from_git)
        if any(journal.touches(one, address.join(path)) for one in later for path in change.paths):
            return  # the undo would take git's content with it
        without = scan.state.edit({path: change.before.get(path) for path in change.paths})
        # A check cannot run on an excerpt. It needs the dataset as it is now, with and without the entry's rows.
        rows = {path: inode for path in change.paths if isinstance(inode := change.after.get(path), Excerpt)}
        without = for_probes(Change(without, scan.state.edit(rows)), scan, self._harness.policy)[0].before
        read = [path for path in rows if isinstance(without.get(path), Image)]
        now = Change(without, scan.state.load(read, scan.read_image))
        findings = list(
            broken_by(self._harness, scan, now, {}, [])
            if "check" in kinds
            else syntax_findings(now, self._harness.policy)
        )
        faults = {finding.kind for finding in findings}
        why = "; ".join(str(finding).rstrip(".") for finding in findings[:3])
        try:
            if faults & _BROKEN:
                undo(self._harness, Selection([entry.id]), because=why)
        except Conflict as conflict:
            if "syntax" in faults:
                undo(self._harness, Selection([entry.id]), WayOn(on_conflict="force"), because=why)
                return
            if any(one.is_sure for one in conflict.stranded):  # only a person may give data up
                conflict.hint = f"The broken change stays. `evoundo undo {entry.id}` lists the ways on."
                self._harness.notifier().tell(
                    "cannot-guard", f"{conflict.message} {why}.", f"undo {entry.id} --dry-run"
                )
            raise
