"""Guards an agent whose own tools write to the live harness: judge a call beforehand if it can be, else afterwards."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from evoundo.guard import journal
from evoundo.guard.commit import commit_or_record
from evoundo.guard.from_git import notice
from evoundo.guard.harness import OpenHarness, open_live, policy_source
from evoundo.guard.propose import judge, unrecorded
from evoundo.guard.undo import undo
from evoundo.integrations.baseline import Baseline, stamps_of
from evoundo.live import Scan
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.errors import EvoUndoError
from evoundo.model.patterns import GLOB
from evoundo.model.policy import POLICY_FILE, parse_policy
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.state import Dataset
from evoundo.model.text import decode, shorten
from evoundo.model.verdict import Finding, Verdict
from evoundo.verify import Verification

# The files in which a change switches the integration off.
FindDisabling = Callable[[Change], Sequence[str]]

_TAKEN_BACK = frozenset({"protected", "review", "syntax", "check"})


class ToolCallGuard:
    """One step of one call. With `baseline`, the policy is that from before the call, whatever the call did to it."""

    def __init__(
        self, root: str, disabling_files: FindDisabling, baseline: Baseline | None = None, holder: str = ""
    ) -> None:
        self._root, self._disabling_files, self._start, self._holder = root, disabling_files, baseline, holder
        live = open_live(Path(root), holder)
        self._harness = OpenHarness(Path(root), live, policy=parse_policy(baseline.policy) if baseline else None)

    def look(self, note: str = "") -> Baseline:
        """Journals what has changed, without judging it."""
        return self._saved_baseline(self._harness.look(self._message(note)))

    def judge_before(self, files: Mapping[str, bytes | None], note: str, *, asks: bool = False) -> Verdict | None:
        """Why these contents may not be written, or None. The refusal is journalled, so that a person can overrule it.

        An agent that `asks` its user about a held change gets that verdict unrecorded.
        """
        scope = self._harness.scope
        files = {p: new for p, new in files.items() if scope.tracked(p) or scope.guarded(p)}
        self._saved_baseline(scan := self._harness.look())
        if not files:
            return None
        proposal = Proposal(after=files, message=self._message(note))
        verification = self._judge(scan, proposal)
        if verification.verdict.decision == "accepted":
            return None
        if asks and verification.verdict.decision == "held":
            return unrecorded(self._harness, scan, verification)
        return commit_or_record(self._harness, scan, proposal, [verification])[0]

    def judge_after(self, note: str) -> str | None:
        """Journals what a call changed, and takes back what the policy forbids or holds, or what broke something.

        Returns what the agent and its user must be told. Without a mark nothing is known to be the call's own work,
        so a fault is only reported.
        """
        scan = self._harness.look(message := self._message(note))
        # From the journal, not the scan: `watch` or the start of another call may have seen the change first.
        fresh = (
            journal.since(self._harness.store, self._start.entry) if self._start else [*filter(None, [scan.outside])]
        )
        undone = journal.undone_by(fresh)
        standing = [e for e in fresh if e.decision == "accepted" and e.kind != "undo" and e.id not in undone]
        reports: list[str | None] = []
        for entry in standing:
            if entry.lost:
                lost = self._harness.secrets(scan.state).mask(", ".join(entry.lost))
                reports.append(f"{lost}: gone, and EvoUndo keeps no copy of a database. Tell the user.")
            try:
                reports.append(self._examine(scan, entry, message))
            except EvoUndoError as error:  # what was taken back before it must still be told
                problem = self._harness.secrets(scan.state).mask(str(error))
                reports.append(f"EvoUndo could not check or take back {entry.id}. Stop, and tell the user: {problem}")
        text = "\n\n".join(filter(None, reports))
        try:
            self._saved_baseline(self._harness.look() if text else scan)
        except (EvoUndoError, OSError):
            if not text:  # else the next call reports it
                raise
        return text or None

    def _examine(self, scan: Scan, entry: Entry, message: str) -> str | None:
        if entry.is_from_git:
            return notice(self._harness, entry)
        change = self._harness.store.load(entry.id).change
        if entry.kind != "outside" and (entry.resolves or not self._disabling_files(change)):
            return None
        if entry.kind == "outside" and entry.message and entry != scan.outside:  # another call has answered for it
            return None
        proposal = Proposal(message=message)
        verification = self._judge(scan, proposal, Run(change.before, change.after))
        faults = [finding for finding in verification.verdict.findings if finding.kind in _TAKEN_BACK]
        if verification.verdict.decision == "accepted" or not faults:
            return None
        mask, evoundo = self._harness.secrets(scan.state, change).mask, f"evoundo -C {shlex.quote(self._root)}"
        files = mask(shorten(", ".join(change.paths)))
        if not self._start:
            opening = f"{files} changed, perhaps not by this call, and EvoUndo left it so. It would have been refused:"
            way_on = f"To take it back, the user can run `{evoundo} undo {entry.id}`."
            return "\n".join([opening, *(mask(f"- {fault}") for fault in faults[:10]), way_on])
        undone = undo(self._harness, entry.id, on_conflict="force")
        verdict = commit_or_record(self._harness, scan, proposal, [verification])[0]
        # Only the undo's own entry holds later work that it went over.
        restore = f"undo {undone.id}" if undone.conflicts else f"approve {verdict.id}"
        restore += " --force" * (verdict.decision == "rejected" and not undone.conflicts)
        return (
            f"The call ran, but EvoUndo took back what changed meanwhile in {files}.\n{verdict.explain()}\n"
            f"Tell the user, since an edit of theirs may be among it. To have it back, they run `{evoundo} {restore}`."
        )

    def _judge(self, scan: Scan, proposal: Proposal, observed: Run | None = None) -> Verification:
        verification = judge(self._harness, scan, proposal, observed=observed)
        if not (findings := [disabling_finding(path) for path in self._disabling_files(verification.change)]):
            return verification
        verdict = replace(
            verification.verdict, decision="rejected", findings=(*findings, *verification.verdict.findings)
        )
        return replace(verification, verdict=verdict)

    def _message(self, note: str) -> str:
        return note and shorten(
            " ".join(self._harness.secrets(self._harness.store.snapshot().state).mask(note).split())
        )

    def _guards_ignored(self) -> bool:
        """Whether a rule may name an ignored file. Most policies have a `review` list, and few of those do."""
        scope = self._harness.scope
        return bool(scope.protect.rules or scope.ignored_rules) or any(GLOB.match(r.stem) for r in scope.review.rules)

    def _saved_baseline(self, scan: Scan) -> Baseline:
        state = scan.state
        datasets = [path for path, inode in state.items() if isinstance(inode, Dataset)]
        baseline = Baseline(
            next((entry.id for entry in self._harness.store.entries()), None),
            decode(policy_source(self._harness.root), POLICY_FILE),
            self._guards_ignored(),
            stamps_of(self._root, state, datasets, scan.time),
        )
        # A person may have changed the policy meanwhile; this scan says nothing about what the new one tracks.
        if (
            OpenHarness(self._harness.root, self._harness.live, policy=parse_policy(baseline.policy)).policy
            != self._harness.policy
        ):
            return ToolCallGuard(self._root, self._disabling_files, holder=self._holder).look()
        baseline.save(self._root)
        return baseline


def disabling_finding(path: str) -> Finding:
    return Finding("protected", path, "This would switch EvoUndo off.", hint="Keep its entry. Only a person may do so.")
