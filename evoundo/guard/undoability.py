"""Whether an entry can be undone now: the dry run of `undo` itself, less what would make a reader wait."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Final

from evoundo.guard import journal
from evoundo.guard.harness import OpenHarness
from evoundo.guard.later_rows import is_large
from evoundo.guard.results import Undoability
from evoundo.guard.selection import Selection
from evoundo.guard.undo import undo
from evoundo.live import Moved, Scan
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.errors import Conflict, EvoUndoError, NoSandbox, ServerAway
from evoundo.model.outside import for_good, unchanged
from evoundo.model.run import Command, Run
from evoundo.model.secrets import Secrets
from evoundo.model.state import State
from evoundo.model.time_limit import OutOfTime, time_limit
from evoundo.sandbox import Sandbox
from evoundo.verify.runner import needs_sandbox

_SECONDS, _SECONDS_TO_EXPLAIN = 3, 1.5


class _ClosedSandbox(Sandbox):
    was_needed = False

    def run(self, command: Command, state: State) -> Run:
        self.was_needed = True
        raise NoSandbox("No command is run for a reader.")


class UndoForecast(OpenHarness):
    """The harness as one scan saw it, on which no command runs.

    With `explain`, a conflict names the entries in the way and the ways on, if that takes little time, and a
    server is asked whether it would take the undo.
    """

    def __init__(self, harness: OpenHarness, scan: Scan, *, explain: bool) -> None:
        super().__init__(harness.root, harness.live.for_dry_run(), policy=harness.policy)
        self._scan, self._explain = scan, explain
        self.later_entry = cache(super().later_entry)  # type: ignore[method-assign]
        self._secrets = harness.past_secrets(scan.state)
        self.sandbox(scan)

    def look(self, note: str = "", *, or_last: bool = False) -> Scan:
        return self._scan

    def past_secrets(self, state: State, *changes: Change) -> Secrets:
        """One walk of the journal serves all entries."""
        for change in changes:
            self._secrets.learn(state, change.paths).learn_from(change)
        return self._secrets

    def sandbox(self, scan: Scan, *, dry_run: bool = False) -> Sandbox:
        self._sandbox = _ClosedSandbox([], self.policy.sandbox, self.scope, scan, dry_run=True)
        return self._sandbox

    def of(self, id: str, only: Sequence[str] = ()) -> Undoability:
        entry = self.store.entry(id)
        later = journal.since(self.store, entry.id)
        if not (applied := entry if entry.decision == "accepted" else journal.approval_of(entry, later)):
            return Undoability("nothing", f"It was {entry.decision}, and never changed the harness.")
        by, by_hand = journal.undone_by(later).get(applied.id), f"`evoundo undo {entry.id} --dry-run` finds out."
        if by and applied.id not in journal.partly_undone([*later, entry]):
            return Undoability("nothing", f"It was undone by {by}.", f"To take that undo back: evoundo undo {by}")
        if reason := self._why_not_tried(applied):
            return Undoability("unknown", f"It was not tried, since {reason}.", by_hand)
        try:
            with time_limit(_SECONDS):
                found = self._tried(applied, only, explain=False)
        except OutOfTime:
            return Undoability("unknown", f"The trial was given up after {_SECONDS} seconds.", by_hand)
        except Exception as error:  # the entry must be shown all the same
            why = "the harness changed meanwhile" if isinstance(error, Moved) else f"of a {type(error).__name__}"
            return Undoability("unknown", f"The trial ended early, because {why}.", by_hand)
        if self._explain and found.outcome == "conflict":
            found = replace(found, hint=f"`evoundo undo {entry.id} --dry-run` lists the ways past it.")
            with suppress(OutOfTime, Exception), time_limit(_SECONDS_TO_EXPLAIN):
                found = self._tried(applied, only, explain=True)
        return self._with_what_was_not_run(found, applied, by_hand) if self._sandbox.was_needed else found

    def _with_what_was_not_run(self, found: Undoability, entry: Entry, by_hand: str) -> Undoability:
        probes = self.policy.probes
        skipped = {needs_sandbox(probe): f"The {probe.role} {probe.name!r} was not run." for probe in probes}
        names = tuple(skipped[note] for note in found.warnings if note in skipped)
        # A check can only add a conflict. A recall, or the entry's own undo command, can also settle one.
        if found.outcome == "conflict" and (entry.workload_places or any(probe.recall for probe in probes)):
            found = replace(found, outcome="unknown", hint=by_hand)
        warnings = tuple(note for note in found.warnings if note not in skipped)
        return replace(found, warnings=warnings, not_checked=names or ("The policy's probes were not run.",))

    def _why_not_tried(self, entry: Entry) -> str | None:
        if entry.undone_by_command and not entry.erased:
            return "the way back is its own command"
        paths = {address.split(place)[0] for place in journal.addresses(entry)}
        large = (path for path in sorted(paths) if is_large(self._scan, path) and not entry.erased)
        return next((f"it takes a copy of {address.join(path)}, which is large" for path in large), None)

    def _tried(self, entry: Entry, only: Sequence[str], *, explain: bool) -> Undoability:
        try:
            selection = Selection([entry.id], only=only)
            undone = undo(self, selection, dry_run=True, explain=explain, ask_servers=self._explain)
        except Conflict as error:
            hint = error.hint.removeprefix(unchanged(error.outside)).strip()
            return Undoability("conflict", error.message, hint, error.conflicts, error.stranded)
        except Moved:
            raise
        except EvoUndoError as error:
            outcome: Final = "unknown" if isinstance(error, ServerAway) else "impossible"
            return self._secrets.masked(Undoability(outcome, error.message, error.hint))
        warnings = tuple(note for note in undone.warnings if not (undone.outside and note == for_good(undone.outside)))
        if not undone.effects:
            return Undoability("nothing", " ".join(warnings) or "It changed no tracked file.")
        return Undoability("clean", stranded=undone.stranded, warnings=warnings)
