"""The outside edits that a stage has not judged yet, as one change.

It is their sum that is judged. So a fault that the agent has mended is none, and nothing is taken back twice.
"""

from __future__ import annotations

from collections.abc import Collection
from itertools import dropwhile
from typing import NamedTuple

from evoundo import planner
from evoundo.guard.enforced import commits_since
from evoundo.guard.harness import OpenHarness
from evoundo.live import Scan
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.policy import POLICY_FILE
from evoundo.model.state import Excerpt, Image, Inode, State
from evoundo.resources.inodes import same
from evoundo.store.journal import JournalCommit
from evoundo.store.records import inodes_of, is_dataset


class PendingEdit(NamedTuple):
    """As it was made. It may be the guard's own, which took a part of an earlier one back."""

    change: Change
    is_take_back: bool


class Pending:
    """The entries after `since`, up to `until`. `policy` is the text of the policy in force."""

    def __init__(self, harness: OpenHarness, scan: Scan, since: str | None, until: str | None, policy: bytes) -> None:
        self._harness, self._scan, self._policy, self._until = harness, scan, policy, until
        commits = commits_since(harness.store, since) or []
        commits = list(dropwhile(lambda commit: commit.id != scan.snapshot.journal, commits))
        within = list(dropwhile(lambda commit: commit.entry.id != until, commits))
        self._commits = list(filter(_changed_files, commits))
        self._within = list(filter(_changed_files, within))
        self.entries = [commit.entry for commit in self._within if is_outside_edit(commit.entry)]  # newest first
        self._ids = {entry.id for entry in self.entries}

    def dataset_changes(self) -> list[Change]:
        """Each edit's own change of each dataset, as the journal has it."""
        edits = (commit for commit in self._within if commit.entry.id in self._ids)
        found = (self._sides(commit, {path}) for commit in edits for path in _datasets(commit))
        return [Change(*map(State().edit, sides)) for sides in found]

    def summed(self, datasets: Collection[str] = ()) -> tuple[Change, list[PendingEdit]]:
        """The change from the harness as it would be without the edits, and each edit as it was made, oldest first.

        Of the datasets, only the named ones are read and count.
        """
        state = end = self._scan.state.load(datasets, self._scan.read_image)
        history = []
        for commit in self._commits:
            earlier = self._before(commit, state, datasets)
            history.append((commit.entry, Change(earlier, state)))
            end, state = state if commit is self._within[0] else end, earlier
        edits = []
        for number, (entry, step) in enumerate(reversed(history)):
            # What the guard took back of these edits is a part of their sum. What a person or git did is not.
            if entry.id in self._ids or self._is_own(entry):
                edits.append(PendingEdit(step, entry.id not in self._ids))
                end = end if number < len(self._within) else _after(step, end)
            elif number < len(self._within):
                state = _after(step, state)
        alike = [path for path in datasets if same(state.get(path), end.get(path))]
        alike += [POLICY_FILE] * (end.read(POLICY_FILE) == self._policy)
        change = Change(state.edit({path: end.get(path) for path in alike}), end)
        return planner.tracked_part(change, self._harness.scope), edits

    def is_overruled(self, paths: Collection[str]) -> bool:
        """Whether a person, a hook, git or another stage has written one of these paths since they were judged."""
        seen = {commit.entry.id for commit in self._commits if self._is_own(commit.entry)}
        return any(
            not (
                is_outside_edit(commit.entry) or commit.entry.id in seen or commit.delta.after.keys().isdisjoint(paths)
            )
            for commit in filter(_changed_files, commits_since(self._harness.store, self._until) or ())
        )

    def _is_own(self, entry: Entry) -> bool:
        return entry.kind == "undo" and entry.actor == "evoundo" and self._ids.issuperset(entry.undoes)

    def _before(self, commit: JournalCommit, state: State, datasets: Collection[str]) -> State:
        before, after = self._sides(commit, commit.delta.after.keys() - (_datasets(commit) - {*datasets}))
        rows = [path for path in after if isinstance(after[path], Excerpt)]
        back = Change(*(state.edit({path: side[path] for path in rows}) for side in (after, before)))
        state = planner.rebase(back, state, "force").state if rows else state
        return state.edit({path: inode for path, inode in before.items() if path not in rows})

    def _sides(self, commit: JournalCommit, paths: Collection[str]) -> list[dict[str, Inode | None]]:
        records = ({path: side[path] for path in paths} for side in (commit.delta.before, commit.delta.after))
        before, after = (dict(inodes_of(side, self._harness.store.objects)) for side in records)
        for path in paths:
            if isinstance(old := before[path], Image) and isinstance(new := after[path], Image):
                before[path], after[path] = (Excerpt(one.kind, one.content, one.mode) for one in (old, new))
        return [before, after]


def is_outside_edit(entry: Entry) -> bool:
    return entry.kind == "outside" and not entry.is_from_git


def _changed_files(commit: JournalCommit) -> bool:
    return commit.entry.decision == "accepted" and not commit.entry.erased


def _datasets(commit: JournalCommit) -> set[str]:
    return {path for side in (commit.delta.before, commit.delta.after) for path in side if is_dataset(side[path])}


def _after(step: Change, state: State) -> State:
    """The state with this step made on it."""
    if all(state.get(path) == step.before.get(path) for path in step.paths):
        return state.edit({path: step.after.get(path) for path in step.paths})
    return planner.rebase(step, state, "force").state
