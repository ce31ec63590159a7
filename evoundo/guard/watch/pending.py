"""The outside edits that a stage has not judged yet, as one change.

It is their sum that is judged. So a fault that the agent has mended is none, and nothing is taken back twice.
What a person or git did between them is not judged: the sum starts from a harness that has it already.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from itertools import dropwhile, islice
from typing import NamedTuple

from evoundo import planner
from evoundo.guard import journal
from evoundo.guard.enforced import commits_since
from evoundo.guard.harness import OpenHarness
from evoundo.live import Scan
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.policy import POLICY_FILE
from evoundo.model.state import Excerpt, Image, Inode, State
from evoundo.resources.inodes import same
from evoundo.store import Store
from evoundo.store.journal import JournalCommit
from evoundo.store.records import inodes_of, is_dataset


class PendingEdit(NamedTuple):
    """As it was made. A trusted one is the guard's own take-back, or a person's or git's change."""

    change: Change
    is_trusted: bool = False
    time: str = ""  # of its entry


class DatasetWrite(NamedTuple):
    """One pending edit of one dataset, as the journal has it."""

    path: str
    change: Change
    is_ruled_on: bool  # what the rules refuse of it has been taken back
    is_the_only_one: bool

    @property
    def edits_rows(self) -> bool:
        """If not, the dataset came or went whole."""
        return all(isinstance(side.get(self.path), Excerpt) for side in (self.change.before, self.change.after))


class Pending:
    """The entries after `since`, up to `until`. `policy` is the text of the policy in force."""

    def __init__(self, harness: OpenHarness, scan: Scan, since: str | None, until: str | None, policy: bytes) -> None:
        self._harness, self._scan, self._policy, self._until = harness, scan, policy, until
        # The scan's own journal, since a hook or `gc` may have rewritten the store's.
        commits = commits_since(harness.store, since, scan.snapshot) or []
        within = list(dropwhile(lambda commit: commit.entry.id != until, commits))
        self._commits = list(filter(_changed_files, commits))  # newest first, as all here
        self._within = {commit.entry.id for commit in within}
        edits = [commit for commit in within if is_outside_edit(harness.store, commit.entry)]
        self._edits = {commit.entry.id: commit for commit in edits if not commit.entry.erased}
        self.entries = [commit.entry for commit in self._edits.values()]
        self.erased = [commit.entry.id for commit in edits if commit.entry.erased]

    def dataset_writes(self) -> list[DatasetWrite]:
        take_backs = [commit for commit in self._commits if self._is_own(commit.entry)]
        ruled_on = {(id, path) for commit in take_backs for id in commit.entry.undoes for path in _datasets(commit)}
        written = [path for commit in self._commits if not commit.entry.is_take_back for path in _datasets(commit)]
        return [
            DatasetWrite(
                path,
                Change(*map(State().edit, self._sides(commit, {path}))),
                is_ruled_on=(id, path) in ruled_on,
                is_the_only_one=written.count(path) == 1,
            )
            for id, commit in self._edits.items()
            for path in _datasets(commit)
        ]

    def summed(self, datasets: Collection[str], excerpts: Iterable[DatasetWrite]) -> tuple[Change, list[PendingEdit]]:
        """The change from the harness as it would be without the edits, and each step of it, oldest first.

        Of the datasets, only the named ones are read and count, and those writes that are given as `excerpts`.
        """
        steps = self._steps(datasets)
        start = end = next(iter(steps.values())).before
        edits: dict[str, PendingEdit] = {}
        for commit in reversed(self._commits):
            id, step = commit.entry.id, steps[commit.entry.id]
            if id in self._edits or self._is_own(commit.entry):
                edits[id] = PendingEdit(step, id not in self._edits, commit.entry.time)
            elif id in self._within:
                # An undo may bring back a version that nobody has judged. That is still the agent's.
                returned = self._put_back_by(commit)
                edits = _without_round_trips(edits, returned, step)
                edits[id] = PendingEdit(own := _without(step, returned), True, commit.entry.time)
                start = _after(own, start)
            else:
                continue
            end = step.after if id in self._within else _after(step, end)
        for path, rows, *_ in excerpts:
            start, end = start.edit({path: rows.before[path]}), end.edit({path: rows.after[path]})
        alike = [path for path in datasets if same(start.get(path), end.get(path))]
        alike += [POLICY_FILE] * (end.read(POLICY_FILE) == self._policy)
        change = Change(start.edit({path: end.get(path) for path in alike}), end)
        return planner.tracked_part(change, self._harness.scope), list(edits.values())

    def is_overruled(self, paths: Collection[str]) -> bool:
        """Whether a person, a hook, git or another stage has written one of these paths since they were judged."""
        seen = {commit.entry.id for commit in self._commits if self._is_own(commit.entry)}
        later = filter(_changed_files, commits_since(self._harness.store, self._until) or ())
        others = (one for one in later if not (one.entry.id in seen or is_outside_edit(self._harness.store, one.entry)))
        return any(not commit.delta.after.keys().isdisjoint(paths) for commit in others)

    def _is_own(self, entry: Entry) -> bool:
        """Whether it took back a part of these edits, and so belongs to their sum."""
        return entry.is_take_back and self._edits.keys() >= set(entry.undoes)

    def _put_back_by(self, undo: JournalCommit) -> dict[str, str]:
        """Each path that it puts back as it was before a pending edit, with that edit's id."""
        return {
            path: id
            for id, edit in self._edits.items()
            if id in undo.entry.undoes
            for path in undo.delta.after.keys() & edit.delta.before.keys()
            if undo.entry.is_recovery or undo.delta.after[path] == edit.delta.before[path]
        }

    def _steps(self, datasets: Collection[str]) -> dict[str, Change]:
        """The whole harness before and after each entry, by its id, oldest first."""
        state, steps = self._scan.state.load(datasets, self._scan.read_image), []
        for commit in self._commits:
            before, after = self._sides(commit, commit.delta.after.keys() - (_datasets(commit) - {*datasets}))
            rows = [path for path in after if isinstance(after[path], Excerpt)]
            back = Change(*(state.edit({path: side[path] for path in rows}) for side in (after, before)))
            earlier = planner.rebase(back, state, "force").state if rows else state
            earlier = earlier.edit({path: inode for path, inode in before.items() if path not in rows})
            steps.append((commit.entry.id, Change(earlier, state)))
            state = earlier
        return dict(reversed(steps))

    def _sides(self, commit: JournalCommit, paths: Collection[str]) -> list[dict[str, Inode | None]]:
        records = ({path: side[path] for path in paths} for side in (commit.delta.before, commit.delta.after))
        before, after = (dict(inodes_of(side, self._harness.store.objects)) for side in records)
        for path in paths:
            if isinstance(old := before[path], Image) and isinstance(new := after[path], Image):
                before[path], after[path] = (Excerpt(one.kind, one.content, one.mode) for one in (old, new))
        return [before, after]


def is_outside_edit(store: Store, entry: Entry) -> bool:
    """Whether it is to be judged. What git brings is not, unless it is an edit that was stashed before any scan."""
    if not entry.is_from_git:
        return entry.kind == "outside"
    if entry.message not in ("git stash pop", "git stash apply"):
        return False
    unseen = set(map(journal.file_address, journal.addresses(entry)))
    for earlier in islice(dropwhile(lambda one: one.id != entry.id, store.entries()), 1, None):
        commands = earlier.message.removeprefix("git ").split(", ") if earlier.is_from_git else []
        if "stash" in commands:
            unseen.difference_update(map(journal.file_address, journal.addresses(earlier)))
        if not unseen or ("stash pop" in commands and any(journal.touches(earlier, file) for file in unseen)):
            break
    return bool(unseen)


def _changed_files(commit: JournalCommit) -> bool:
    return commit.entry.decision == "accepted" and not commit.entry.erased


def _datasets(commit: JournalCommit) -> set[str]:
    return {path for side in (commit.delta.before, commit.delta.after) for path in side if is_dataset(side[path])}


def _after(step: Change, state: State) -> State:
    """The state with this step made on it."""
    if all(state.get(path) == step.before.get(path) for path in step.paths):
        return state.edit({path: step.after.get(path) for path in step.paths})
    return planner.rebase(step, state, "force").state


def _without(step: Change, paths: Collection[str]) -> Change:
    return Change(step.before.edit({path: step.after.get(path) for path in paths}), step.after) if paths else step


def _without_round_trips(
    edits: Mapping[str, PendingEdit], returned: Mapping[str, str], undo: Change
) -> dict[str, PendingEdit]:
    """As if the edit that was undone at each `returned` path had gone straight to what the undo left there."""
    result, passed = {}, set[str]()
    for id, (step, is_trusted, time) in edits.items():
        own = {path for path, first in returned.items() if first == id}
        straight = Change(step.before, step.after.edit({path: undo.after.get(path) for path in own})) if own else step
        result[id] = PendingEdit(_without(straight, passed), is_trusted, time)
        passed |= own
    return result
