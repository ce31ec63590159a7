"""The outside edits that a stage has not judged yet, as one change.

It is their sum that is judged. So a fault that the agent has mended is none, and nothing is taken back twice.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import dropwhile, pairwise

from evoundo import planner
from evoundo.guard.enforced import commits_since
from evoundo.guard.harness import OpenHarness
from evoundo.live import Moved, Scan
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.policy import POLICY_FILE
from evoundo.model.state import Dataset, Excerpt, Folder, Image, Inode, State, parents
from evoundo.store.journal import JournalCommit
from evoundo.store.records import inodes_of, is_dataset


class Pending:
    """The entries after `since`, up to `until`. `policy` is the text of the policy in force."""

    def __init__(self, harness: OpenHarness, scan: Scan, since: str | None, until: str | None, policy: bytes) -> None:
        self._harness, self._scan, self._policy, self._until = harness, scan, policy, until
        commits = commits_since(harness.store, since) or []
        commits = list(dropwhile(lambda commit: commit.id != scan.snapshot.journal, commits))
        within = list(dropwhile(lambda commit: commit.entry.id != until, commits))
        self._later = [commit for commit in commits[: len(commits) - len(within)] if _changed_files(commit)]
        self.entries = [commit.entry for commit in within if is_outside_edit(commit.entry)]  # newest first
        ids = {entry.id for entry in self.entries}
        # What the guard took back of these edits is a part of the sum.
        self._own = [
            commit
            for commit in filter(_changed_files, within)
            if commit.entry.id in ids or (commit.entry.actor == "evoundo" and ids.issuperset(commit.entry.undoes))
        ]

    def dataset_changes(self) -> list[Change]:
        """Each entry's own change of each dataset, as the journal has it."""
        found = (self._sides(commit, {path}) for commit in self._own for path in _datasets(commit))
        return [Change(*map(State().edit, sides)) for sides in found]

    def steps(self, datasets: Collection[str] = ()) -> list[Change]:
        """The edits one after the other, oldest first. Of the datasets, only the named ones are read and count."""
        state = self._scan.state.load(datasets, self._scan.read_image)
        for commit in self._later:
            state = self._without(commit, state, datasets)
        states = [state]
        for commit in self._own:
            # An edit that leads to the policy in force changes nothing.
            is_in_force = POLICY_FILE in commit.delta.after and states[-1].read(POLICY_FILE) == self._policy
            states.append(self._without(commit, states[-1], datasets, {POLICY_FILE} if is_in_force else set()))
        return [Change(*pair) for pair in pairwise(reversed(states))] or [Change(state, state)]

    def check_current(self, paths: Collection[str]) -> None:
        """Raises Moved if a person, a hook or git has written one of these paths since they were judged."""
        for commit in filter(_changed_files, commits_since(self._harness.store, self._until) or ()):
            if not is_outside_edit(commit.entry) and not commit.delta.after.keys().isdisjoint(paths):
                raise Moved(f"{commit.entry.id} came first.")

    def _without(
        self, commit: JournalCommit, state: State, datasets: Collection[str], left_out: Collection[str] = ()
    ) -> State:
        before, after = self._sides(commit, commit.delta.after.keys() - (_datasets(commit) - {*datasets}) - {*left_out})
        as_left = {path for path in after if _is_as_left(state.get(path), before[path], after[path])}
        # A folder goes only with the last thing in it.
        if gone := {path for path in as_left if isinstance(after[path], Folder) and before[path] is None}:
            as_left -= {up for path in state if path not in as_left for up in gone.intersection(parents(path))}
        state = state.edit({path: before[path] for path in as_left})
        # Where a person or git has written since, that stays. Rows have moved on because they are read as they are now.
        rows = {path for path in after.keys() - as_left if isinstance(after[path], Excerpt)}
        files = {path for path in after.keys() - as_left - rows if not isinstance(after[path], Folder)}
        for paths, how in (files, "keep-later"), (rows, "force"):
            if paths:
                change = Change(*(state.edit({path: side[path] for path in paths}) for side in (after, before)))
                state = planner.rebase(change, state, how).state  # type: ignore[arg-type]
        return state

    def _sides(self, commit: JournalCommit, paths: Collection[str]) -> list[dict[str, Inode | None]]:
        records = ({path: side[path] for path in paths} for side in (commit.delta.before, commit.delta.after))
        before, after = (dict(inodes_of(side, self._harness.store.objects)) for side in records)
        for path in paths:
            if isinstance(old := before[path], Image) and isinstance(new := after[path], Image):
                before[path], after[path] = (Excerpt(one.kind, one.content, one.mode) for one in (old, new))
        return [before, after]


def is_outside_edit(entry: Entry) -> bool:
    return entry.kind == "outside" and not entry.is_from_git


def total(steps: Sequence[Change]) -> Change:
    return replace(steps[0], after=steps[-1].after)


def _changed_files(commit: JournalCommit) -> bool:
    return commit.entry.decision == "accepted" and not commit.entry.erased


def _datasets(commit: JournalCommit) -> set[str]:
    return {path for side in (commit.delta.before, commit.delta.after) for path in side if is_dataset(side[path])}


def _is_as_left(now: Inode | None, before: Inode | None, after: Inode | None) -> bool:
    """A dataset that was created goes whole, whatever it has gained."""
    return now == after or (isinstance(now, Dataset) and isinstance(after, Image) and not isinstance(before, Dataset))
