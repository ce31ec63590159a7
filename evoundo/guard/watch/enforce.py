"""Gives an agent that never stops the verdicts of `wrap`, after the fact.

Each edit passes three stages. The rules are applied here, at once. The checks and the laws each have a worker, so a
slow one delays no other. A stage moves past an entry only when it has judged it, and only the last stage's place is
saved: after a restart the others go over the same edits again, and find nothing more to take back.
"""

from __future__ import annotations

import gc
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from threading import Event

from evoundo.guard.disaster import disaster_of, removed_by
from evoundo.guard.enforced import Enforced, commits_since, read_enforced
from evoundo.guard.harness import OpenHarness, located, open_live, policy_source, read_policy
from evoundo.guard.notify.telling import Notifier
from evoundo.guard.overview import keep_status_quick
from evoundo.guard.restore import bring_back
from evoundo.guard.results import WatchedEntry
from evoundo.guard.watch.changes import Changes
from evoundo.guard.watch.judging import Judged, Turn, take_turn
from evoundo.guard.watch.lines import lines_of
from evoundo.guard.watch.pending import is_outside_edit
from evoundo.guard.watch.stages import Stage, check_sandbox
from evoundo.guard.watch.worker import StageProcess, as_error
from evoundo.guard.watchers import watching
from evoundo.live import Live
from evoundo.live.places import has_writer
from evoundo.live.revival import is_gone
from evoundo.model import address
from evoundo.model.entry import AGAIN, Entry
from evoundo.model.errors import EvoUndoError, InputError, MachineError
from evoundo.model.policy import POLICY_FILE, Policy, parse_policy
from evoundo.model.scope import STORE
from evoundo.store import disk
from evoundo.verify import Verification

Report = WatchedEntry | EvoUndoError | None
# For how many seconds a hook or a plugin may keep a refused edit from being taken back, since it will answer for it.
HookDelay = Callable[[], float]

# In seconds:
_LOOK_ANYWAY = 60  # some file systems tell of no write
_GIVE_UP = 15  # of failing again and again
_WHILE_WRITTEN, _WHILE_OPEN = 3, 10  # how long a refused file may take to be finished
_OUTRUN = 90  # of trying in vain to take a refused file back
_LONGEST_PAUSE = 8  # between two take-backs of the same change
_LONGEST_REMOVAL = 120
# A busy database brings rows without end. Beyond a few seconds' work, judging only those takes a 40th of a core.
_REST, _WITHOUT_REST, _LONGEST_REST = 40, 4, 300


@dataclass
class _Progress:
    """Of one stage."""

    judged: str | None
    turn: Turn | None = None  # the one that its worker is taking
    worker: StageProcess | None = None
    began: float = 0
    unfinished_since: float = 0  # when a turn first ended without its verdict carried out
    failing_since: float = 0
    has_told: bool = False  # of that
    not_before: float = 0
    paid_off: float = 0  # when its work on rows will have been made up for by rest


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
        error = MachineError(f"The watcher cannot guard {root}. {error.message}", error.hint)
        with suppress(EvoUndoError, OSError):
            policy = enforcer.policy if enforcer else located(read_policy(root), str(root))
            Notifier(root, policy).tell("cannot-guard", error.message, "doctor")
        raise error from cause


def stop_enforcing(root: Path) -> bool:
    """Whether anything was enforced."""
    live = open_live(root)
    with watching(live.store.folder, "enforce"):
        was_enforced = (live.store.folder / disk.ENFORCED).exists()
        (live.store.folder / disk.ENFORCED).unlink(missing_ok=True)
    OpenHarness(root, live, mending=True).look()  # so that the mirror drops it too
    return was_enforced


class _Enforcer:
    """It lasts as long as the store's folder does."""

    def __init__(self, live: Live, stack: ExitStack, settle: float, hook_delay: HookDelay) -> None:
        live.find_store(asked=True)
        live.revives = False  # not while `rm` is still at work, nor in place of a folder that has moved
        self._live, self._root, self._store = live, (root := live.root), live.store
        self._settle, self._hook_delay = settle, hook_delay
        stack.enter_context(watching(self._store.folder, "enforce"))
        self._lock = os.stat(self._store.folder / "watcher-enforce")
        self._folder = os.open(root, os.O_RDONLY)
        stack.callback(os.close, self._folder)
        self._notices: dict[str, str] = {}  # by the entry in whose line each goes
        self._waiting: Sequence[Verification] = ()  # refused by the rules, and not yet taken back
        self._repeats = 0, -inf  # how often in a row the agent has repeated a refused change, and when last
        self._idle: StageProcess | None = None
        self._stages: dict[Stage, _Progress] = {}
        stack.callback(self._close_workers)
        self._record = self._saved = self._starting_record()
        self._harness = OpenHarness(root, self._live, policy=parse_policy(self._record.source))
        check_sandbox(self._harness)
        self._scan = self._harness.look()
        live.rows = "due"
        self._changes = Changes(self._scan, settle, in_a_hurry=True)
        self._stages = {stage: _Progress(self._record.judged) for stage in ("rules", "checks", "laws")}
        self._rules, self._reported, self._looked = self._stages["rules"], self._record.policy_as_of, -inf
        self._resumed, self._whole_at = -inf, time.monotonic()

    @property
    def policy(self) -> Policy:
        return self._harness.policy

    def reports(self, stop: Event) -> Iterator[Report]:
        for tick in self._changes.ticks(stop):
            if tick == 0:
                yield None
                yield from map(InputError, self._harness.notifier().problems())
            if self._is_being_removed():
                self._close_workers()
                continue
            if not self._has_its_store():
                return
            for stage in ("checks", "laws"):
                yield from self._trying(self._stages[stage], self._collect(stage))
            if time.monotonic() >= self._rules.not_before:
                yield from self._trying(self._rules, self._catch_up())

    def _starting_record(self) -> Enforced:
        if record := read_enforced(self._store.folder):
            if commits_since(self._store, record.judged) is None:  # or all of the journal would count as unjudged
                record = replace(record, judged=self._newest())
            return record.brought_up_to_date(self._store)
        source = policy_source(self._root)
        harness = OpenHarness(self._root, self._live, policy=parse_policy(source))
        with self._live.locked(harness.scope) as scan:
            found = [entry for entry in (scan.outside, scan.from_git) if entry]
            # Edits that nobody had seen are judged, unless the policy is among them: then a person is setting it up.
            changes = (self._store.load(entry.id).change for entry in found)
            is_setup = any(POLICY_FILE in change.paths and POLICY_FILE in change.after for change in changes)
            start = next((entry.id for entry in self._store.entries() if is_setup or entry not in found), None)
            (record := Enforced(source.decode("latin-1"), start, start)).save(self._store)
        return record

    def _catch_up(self) -> Iterator[Report]:
        """Looks at the harness if it is time, applies the rules, and hands what is left to the slow stages."""
        now = time.monotonic()
        is_retry = self._rules.unfinished_since or self._rules.failing_since or self._rules.judged != self._newest()
        is_waiting = self._waiting and all(map(self._must_wait, self._waiting))
        if self._changes.is_due() or (is_retry and not is_waiting) or now - self._looked >= _LOOK_ANYWAY:
            self._take_up_policy()
            self._scan, self._looked = self._harness.look(), now
            if self._is_being_removed() or not self._has_its_lock():
                return
            self._changes.seen(self._scan)
            self._bring_back()
            self._apply_rules()
            yield from self._new_lines()
            self._save()
        if now - self._resumed >= _LOOK_ANYWAY:
            self._resumed = now
            self._harness.notifier().resume()
            keep_status_quick(self._harness)
        self._rules.failing_since = 0
        if self._rules.judged == self._newest():
            self._start_slow_stages()

    def _bring_back(self) -> None:
        """What a disaster removed. While most of the harness stands, a removed policy is an edit, and is held."""
        fresh = commits_since(self._store, self._rules.judged) or []
        undone = {id for commit in fresh for id in commit.entry.undoes}
        for commit in (one for one in fresh if is_outside_edit(one.entry) and one.entry.id not in undone):
            if not (removed_by(commit) and (disaster := disaster_of(self._store, commit.entry.id))):
                continue
            if (restored := bring_back(self._harness, disaster, actor="evoundo")).id:
                text = " ".join(
                    [f"In {self._root}, {disaster.reason}. All that the guard kept is back.", *restored.warnings]
                )
                self._notices[restored.id] = text
                self._harness.notifier().tell("brought-back", text, f"show {restored.id}")
            self._scan = self._harness.look()
            return

    def _apply_rules(self) -> None:
        until = next((commit.entry.id for commit in self._store.commits(self._scan.snapshot)), None)
        turn = Turn("rules", self._rules.judged, until, self._record.source)
        if turn.since != turn.until:
            result = take_turn(self._harness, self._scan, turn, self._must_wait)
            self._waiting = result.waiting
            self._settle_turn(self._rules, turn, result)
        # Only now, since the settings that name the scripts to be tracked may just have been put back.
        if not self._rules.unfinished_since and (anew := self._open()).policy != self.policy:
            self._use(anew)

    def _must_wait(self, refused: Verification) -> bool:
        """A file that is still being written may turn out well, and a hook answers for its own call."""
        waited = time.monotonic() - (self._rules.unfinished_since or time.monotonic())
        if waited < self._hook_delay():
            return True
        broken = {address.split(found.address)[0] for found in refused.verdict.findings if found.kind == "syntax"}
        if waited < self._settle + _WHILE_OPEN and any(map(self._is_open, broken)):
            return True
        cut_short = {
            address.split(effect.address)[0] for effect in refused.verdict.effects if effect.change == "deleted"
        }
        files = (broken | cut_short) - self._scan.readings.keys()
        return waited < self._settle + _WHILE_WRITTEN and any(map(self._changes.is_being_written, files))

    def _is_open(self, path: str) -> bool:
        with suppress(OSError, EvoUndoError), self._scan.place_of(path) as place:
            return has_writer(place)
        return False

    def _start_slow_stages(self) -> None:
        checks, laws = self._stages["checks"], self._stages["laws"]
        if not self._harness.has_checks:
            checks.judged = self._rules.judged
        is_laws_turn = checks.judged == self._rules.judged or (
            checks.began > laws.began and not checks.unfinished_since
        )
        # The laws start in the gap between two turns of the checks, which spares them what those take back.
        if not checks.turn and is_laws_turn:
            self._start("laws")
        self._start("checks")

    def _start(self, stage: Stage) -> None:
        progress, until, now = self._stages[stage], self._rules.judged, time.monotonic()
        is_resting = now < progress.paid_off - _REST * _WITHOUT_REST and self._changes.latest < progress.began
        if progress.turn or progress.judged == until or now < progress.not_before or is_resting:
            return
        if not any(is_outside_edit(commit.entry) for commit in commits_since(self._store, progress.judged) or ()):
            progress.judged = until
            self._save()
        else:
            is_hooks_first = now - (progress.unfinished_since or now) < self._hook_delay()
            if is_hooks_first and progress.unfinished_since:
                return
            is_second_look = bool(progress.unfinished_since)
            progress.turn = Turn(stage, progress.judged, until, self._record.source, is_second_look, is_hooks_first)
            progress.worker, self._idle, progress.began = self._idle or StageProcess(), None, now
            progress.worker.start(self._harness, progress.turn)

    def _collect(self, stage: Stage) -> Iterator[Report]:
        progress = self._stages[stage]
        if not (progress.worker and progress.turn and (result := progress.worker.result())):
            return
        turn, worker, progress.turn, progress.worker = progress.turn, progress.worker, None, None
        if self._idle or worker.is_spent or isinstance(result, EvoUndoError):
            worker.close()
        else:
            self._idle = worker
        if isinstance(result, EvoUndoError):
            raise result
        self._settle_turn(progress, turn, result)
        now, progress.failing_since = time.monotonic(), 0
        paid_off = max(progress.paid_off, now) + _REST * result.cpu_seconds * result.is_only_rows
        progress.paid_off = min(paid_off, now + _REST * _WITHOUT_REST + _LONGEST_REST)
        self._save()
        yield from result.lines

    def _settle_turn(self, progress: _Progress, turn: Turn, result: Judged) -> None:
        now = time.monotonic()
        if result.is_done:
            progress.judged, progress.unfinished_since = turn.until, 0
        else:
            progress.unfinished_since = progress.unfinished_since or now
            progress.not_before = now + min(max(self._settle, 0.2), 1)
            if progress is self._rules and now - progress.unfinished_since > self._settle + _OUTRUN:
                raise MachineError("A refused file is rewritten faster than it can be taken back.", "Stop the agent.")

    def _trying(self, progress: _Progress, reports: Iterator[Report]) -> Iterator[Report]:
        """An error may pass, so the same work is tried again, after a longer pause each time."""
        try:
            yield from reports
        except Exception as cause:
            now, error = time.monotonic(), as_error(cause)
            failing = now - (progress.failing_since or now)
            if failing >= _GIVE_UP:
                raise MachineError(error.message, error.hint) from cause
            if failing and not progress.has_told:  # not at once, since the store may just be being removed
                yield MachineError(error.message, "The watcher tries again.")
            progress.failing_since, progress.has_told = progress.failing_since or now, bool(failing)
            progress.not_before = now + min(max(failing, 0.5), 4)

    def _new_lines(self) -> Iterator[Report]:
        entries = [commit.entry for commit in reversed(commits_since(self._store, self._reported) or ())]
        lines = lines_of(self._harness, entries)
        if told := [replace(line, notice=self._notices.pop(line.entry.id, line.notice)) for line in lines]:
            yield from self._harness.secrets(self._scan.state).masked(told)
        for entry in (one for one in entries if one.actor == "evoundo" and one.message.startswith(AGAIN)):
            self._slow_down(entry)
        self._reported = entries[-1].id if entries else self._reported

    def _slow_down(self, undo: Entry) -> None:
        """An agent that answers each take-back with the same change would fill the journal."""
        (count, last), now = self._repeats, time.monotonic()
        self._repeats = (count := count + 1 if now - last < 4 * _LONGEST_PAUSE else 0), now
        self._changes.pause((address.split(one.address)[0] for one in undo.effects), min(count, _LONGEST_PAUSE))

    def _take_up_policy(self) -> None:
        earlier, self._record = self._record, self._record.brought_up_to_date(self._store)
        if self._record.policy != earlier.policy:
            self._use(self._open())
            check_sandbox(self._harness)

    def _use(self, harness: OpenHarness) -> None:
        """A worker would go on scanning by the policy that it was given."""
        self._harness, self._looked = harness, -inf
        self._close_workers()

    def _open(self) -> OpenHarness:
        """With the scripts tracked that the settings name now."""
        return OpenHarness(self._root, self._live, policy=located(parse_policy(self._record.source), str(self._root)))

    def _save(self) -> None:
        self._record = replace(self._record, judged=self._stages["laws"].judged, ignore=self.policy.harness.ignore)
        is_the_same = replace(self._record, policy_as_of=self._saved.policy_as_of) == self._saved
        if not (is_the_same and self._saved.is_saved_in(self._store)):
            with self._live.store_locked(self._harness.scope):
                self._record.save(self._store)
            self._saved = self._record
            self._store.drop_cached_commits()
            gc.collect(1)

    def _newest(self) -> str | None:
        return next((entry.id for entry in self._store.entries()), None)

    def _is_being_removed(self) -> bool:
        """What is put back while `rm -rf` runs would only be removed again."""
        now, has_lock = time.monotonic(), self._has_its_lock()
        if has_lock and os.path.lexists(self._root / POLICY_FILE):
            self._whole_at = now
            return False
        latest = self._changes.latest_removal if has_lock else self._changes.latest_removal_anywhere
        return now - max(latest, self._whole_at) < max(self._settle, 1) and now - self._whole_at < _LONGEST_REMOVAL

    def _has_its_lock(self) -> bool:
        with suppress(OSError):
            is_held = os.path.samestat(self._lock, os.stat(self._store.folder / "watcher-enforce"))
            return is_held and not is_gone(self._store.folder)
        return False

    def _has_its_store(self) -> bool:
        """Raises if the folder has moved, since bringing it back would make two of it."""
        if self._has_its_lock():
            return True
        with suppress(OSError):
            is_elsewhere = not (self._root.exists() and os.path.samestat(os.fstat(self._folder), self._root.stat()))
            if is_elsewhere and os.stat(f"{STORE}/HEAD", dir_fd=self._folder):
                raise self._moved_away()
        return False

    def _moved_away(self) -> MachineError:
        """The mirror is told of the new place, so that a restart at the old one brings nothing back."""
        hint = "Put it back, or start the watcher in its new place."
        with suppress(OSError, EvoUndoError):
            if os.path.samestat(
                os.fstat(self._folder), (place := Path(f"/proc/self/fd/{self._folder}").resolve()).stat()
            ):
                OpenHarness(place).look()
                return MachineError(f"It was moved to {place}.", hint)
        return MachineError("It was moved away or unmounted.", hint)

    def _close_workers(self) -> None:
        for progress in self._stages.values():
            if progress.worker:
                progress.worker.close()
            progress.worker = progress.turn = None
        if self._idle:
            self._idle.close()
        self._idle = None
