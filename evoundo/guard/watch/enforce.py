"""Gives an agent that never stops the verdicts of `wrap`, after the fact.

Each edit passes three stages: the rules, which are applied here and at once, then the checks, then the laws. Only the
last stage's place in the journal is saved. After a restart the others go over the same edits again, to no effect.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from math import inf
from pathlib import Path
from threading import Event

from evoundo.guard.enforced import Enforced, commits_since, read_enforced
from evoundo.guard.harness import OpenHarness, located, open_live, policy_source, read_policy
from evoundo.guard.notify.telling import Notifier
from evoundo.guard.overview import keep_status_quick
from evoundo.guard.watch.caches import drop_caches
from evoundo.guard.watch.changes import Changes
from evoundo.guard.watch.folder import WatchedFolder, bring_back_since
from evoundo.guard.watch.judging import Turn, take_turn
from evoundo.guard.watch.lines import Reporter
from evoundo.guard.watch.progress import HookDelay, PassedOver, Report, SlowStages, StageProgress
from evoundo.guard.watch.servers import ServerWarnings
from evoundo.guard.watch.stages import check_sandbox
from evoundo.guard.watch.worker import as_error
from evoundo.guard.watchers import watching
from evoundo.live import Live
from evoundo.live.revival import is_gone, mirrors_of
from evoundo.model import address
from evoundo.model.entry import AGAIN
from evoundo.model.errors import EvoUndoError, InputError, MachineError
from evoundo.model.policy import POLICY_FILE, Policy, parse_policy
from evoundo.model.scope import STORE
from evoundo.store import disk
from evoundo.verify import Verification

# In seconds:
_LOOK_ANYWAY = 60  # some file systems tell of no write
_WHILE_WRITTEN, _WHILE_OPEN = 3, 10  # how long a refused file may take to be finished


def enforce(root: Path, stop: Event, settle: float, hook_delay: HookDelay = lambda: 0) -> Iterator[Report]:
    """None first, once no edit can be missed; then each entry, and each error that will be retried.

    Raises MachineError when it cannot guard.
    """
    is_first, enforcer = True, None
    try:
        live = open_live(root, "evoundo watch", reviving=True)
        while not stop.is_set():  # once more each time that the store has been removed
            with ExitStack() as stack:
                enforcer = _Enforcer(live, stack, settle, hook_delay)
                for report in enforcer.reports(stop):
                    if report or is_first:
                        yield report
                    is_first = False
    except Exception as cause:
        if isinstance(cause, InputError) and not enforcer:
            raise
        error = as_error(cause)
        if isinstance(cause, InputError) and is_gone(root / STORE) and not mirrors_of(root):
            error = MachineError(
                "Its store was removed, and there is no mirror.", "Restore it from a backup of your own."
            )
        error = MachineError(f"The watcher cannot guard {root}. {error.message}", error.hint)
        with suppress(EvoUndoError, OSError):
            policy = enforcer.harness.policy if enforcer else located(read_policy(root), str(root))
            Notifier(root, policy).tell("cannot-guard", error.message, "doctor", is_leaving=True)
        raise error from cause


def stop_enforcing(root: Path) -> bool:
    """Whether anything was enforced."""
    live = open_live(root)
    with watching(live.store.folder, "enforce"):
        was_enforced = (live.store.folder / disk.ENFORCED).exists()
        (live.store.folder / disk.ENFORCED).unlink(missing_ok=True)
        OpenHarness(root, live, mending=True).look()  # which finds the mirror
        for mirror in live.mirror_stores():
            (mirror.folder / disk.ENFORCED).unlink(missing_ok=True)
    return was_enforced


class _Enforcer:
    """It lasts as long as the store's folder does."""

    def __init__(self, live: Live, stack: ExitStack, settle: float, hook_delay: HookDelay) -> None:
        live.find_store(asked=True)
        live.revives = False  # not while `rm` is still at work, nor in place of a folder that has moved
        self._live, self._store, self._settle, self._hook_delay = live, live.store, settle, hook_delay
        self._folder = WatchedFolder(live.root, stack)
        self._record = self._saved = _starting_record(live)
        self.harness = OpenHarness(live.root, live, policy=parse_policy(self._record.source))
        check_sandbox(self.harness)
        self._scan = self.harness.look()
        live.rows = "due"
        self._changes = Changes(self._scan, settle, in_a_hurry=True)
        self._rules, self._slow = StageProgress(self._record.judged), SlowStages(self._record.judged, hook_delay)
        stack.callback(self._slow.close)
        self._waiting: Sequence[Verification] = ()  # refused by the rules, and not yet taken back
        self._reporter, self._servers = Reporter(self._record.policy_as_of), ServerWarnings()
        self._ruled_until = self._record.judged  # the rules have seen this entry, but may not be done with it
        self._looked = self._tended = -inf

    def reports(self, stop: Event) -> Iterator[Report]:
        for tick in self._changes.ticks(stop):
            if tick == 0:
                yield None
                yield from map(InputError, self.harness.notifier().problems())
            if self._folder.is_being_removed(self._changes, self._settle):
                self._slow.close()
            elif not self._folder.has_its_store():
                self._folder.check_not_moved()
                return
            else:
                yield from self._reporter.news_among(self._slow.results(), self.harness, self._scan)
                if time.monotonic() >= self._rules.not_before:
                    yield from self._rules.trying(self._work())
                self._rules.check_not_outrun(self._settle)

    def _work(self) -> Iterator[Report]:
        if self._is_time_to_look():
            if not self._look():
                return
            yield from self._servers.new(self.harness, self._scan)
            yield from self._apply_rules()
            for line in self._reporter.new_lines(self.harness, self._scan):
                if line.entry.is_take_back and line.entry.message.startswith(AGAIN):
                    self._changes.slow_down(address.split(effect.address)[0] for effect in line.entry.effects)
                yield line
            drop_caches()
            self._save()
        elif self._slow.judged != self._saved.judged:
            self._save()
        # The slow stages follow the rules, unless those are stuck on one part.
        if self._rules.judged == self._store.newest_id() or self._rules.waited > self._settle + _WHILE_OPEN:
            self._slow.start(self.harness, self._ruled_until, self._record.source, self._changes.latest)
        if time.monotonic() - self._tended >= _LOOK_ANYWAY:
            self._tend()
        self._rules.failing_since = 0

    def _is_time_to_look(self) -> bool:
        mirror, since = self._live.mirror, time.monotonic() - self._looked
        has_lost_its_mirror = mirror.path and not mirror.problem and since > 1 and is_gone(Path(mirror.path))
        if self._changes.is_due() or since >= _LOOK_ANYWAY or has_lost_its_mirror:  # a scan makes it anew
            return True
        is_behind = (
            self._rules.unfinished_since or self._rules.failing_since or self._rules.judged != self._store.newest_id()
        )
        return bool(is_behind) and not (self._waiting and all(map(self._must_wait, self._waiting)))

    def _look(self) -> bool:
        """Scans, and brings back what a disaster removed. False if the scan is of no use, and another must follow."""
        self._take_up_policy()
        self._scan, self._looked = self.harness.look(), time.monotonic()
        if self._take_up_policy() or self._folder.is_being_removed(self._changes, self._settle):
            return False
        self._changes.seen(self._scan)
        if told := bring_back_since(self.harness, self._rules.judged):
            self._reporter.notices |= told
            self._scan = self.harness.look()
        return True

    def _apply_rules(self) -> Iterator[Report]:
        until = self._ruled_until = self._store.newest_id(self._scan.snapshot)
        if until != self._rules.judged:
            turn = Turn("rules", self._rules.judged, until, self._record.source, bool(self._rules.unfinished_since))
            self._rules.end(turn, result := take_turn(self.harness, self._scan, turn, self._must_wait))
            self._waiting = result.waiting
            yield from self._reporter.news_among(map(PassedOver, result.problems), self.harness, self._scan)
        # Only now, since the settings that name the scripts to be tracked may just have been put back.
        if not self._rules.unfinished_since and (anew := self._located()) != self.harness.policy:
            self._use(anew)

    def _tend(self) -> None:
        self._tended = time.monotonic()
        self.harness.notifier().resume()
        keep_status_quick(self.harness)

    def _must_wait(self, refused: Verification) -> bool:
        """A hook answers for its own call, and a file that looks cut short may be finished yet."""
        waited, verdict = self._rules.waited, refused.verdict
        if waited < self._hook_delay():
            return True
        broken = {address.split(finding.address)[0] for finding in verdict.findings if finding.kind == "syntax"}
        if waited < self._settle + _WHILE_OPEN and any(map(self._changes.is_open_for_writing, broken)):
            return True
        shorter = {address.split(effect.address)[0] for effect in verdict.effects if effect.change == "deleted"}
        files = (broken | shorter) - self._scan.readings.keys()
        return waited < self._settle + _WHILE_WRITTEN and any(map(self._changes.is_being_written, files))

    def _take_up_policy(self) -> bool:
        """Whether a person has changed it."""
        earlier, self._record = self._record, self._record.brought_up_to_date(self._store)
        if has_changed := self._record.policy != earlier.policy:
            self._use(self._located())
            check_sandbox(self.harness)
        return has_changed

    def _located(self) -> Policy:
        """With the scripts tracked that the settings name now."""
        return located(parse_policy(self._record.source), str(self._live.root))

    def _use(self, policy: Policy) -> None:
        self.harness, self._looked = OpenHarness(self._live.root, self._live, policy=policy), -inf
        self._slow.close()  # they would go on scanning by the policy that they were given

    def _save(self) -> None:
        self._record = replace(self._record, judged=self._slow.judged, ignore=self.harness.policy.harness.ignore)
        is_the_same = replace(self._record, policy_as_of=self._saved.policy_as_of) == self._saved
        if not (is_the_same and self._saved.is_saved_in(self._store)):
            with self._live.store_locked(self.harness.scope):
                self._record.save(self._store)
            self._saved = self._record
            self._store.drop_cached_commits()


def _starting_record(live: Live) -> Enforced:
    store = live.store
    if record := read_enforced(store.folder):
        if commits_since(store, record.judged) is None:  # or all of the journal would count as unjudged
            record = replace(record, judged=store.newest_id())
        return record.brought_up_to_date(store)
    source = policy_source(live.root)
    with live.locked(OpenHarness(live.root, live, policy=parse_policy(source)).scope) as scan:
        found = [entry for entry in (scan.outside, scan.from_git) if entry]
        # Edits that nobody had seen are judged, unless the policy is among them: then a person is setting it up.
        changes = (store.load(entry.id).change for entry in found)
        is_setup = any(POLICY_FILE in change.paths and POLICY_FILE in change.after for change in changes)
        start = next((entry.id for entry in store.entries() if is_setup or entry not in found), None)
        (record := Enforced(source.decode("latin-1"), start, start)).save(store)
    return record
