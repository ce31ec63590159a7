"""Builds the moments around a change from the journal, for `stranding` to judge.

Files come from the entry's stored change. A dataset must be rewound, which is done only if it was written to since.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property

from evoundo.guard.harness import OpenHarness
from evoundo.guard.rewind import rewind
from evoundo.live import Moved, Scan
from evoundo.live.pacing import is_small
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.errors import MachineError
from evoundo.model.state import Dataset, Excerpt, Image, Inode, State
from evoundo.planner.moves import relocate
from evoundo.resources.table import DATASETS
from evoundo.store.journal import JournalCommit
from evoundo.store.records import is_dataset
from evoundo.stranding import Moments

_PROSE = (".md", ".markdown", ".mdx", ".txt", ".rst")


class LaterWrites:
    """What the journal shows to have been written between one entry and a scan."""

    def __init__(self, harness: OpenHarness, scan: Scan, id: str, change: Change) -> None:
        self._store, self._scan, self._id, self._change = harness.store, scan, id, change
        self._policy = harness.policy
        self._past = cache(self._past_of)
        self.notes: list[str] = []  # what could not be looked at

    @cached_property
    def _commits(self) -> list[JournalCommit]:
        """Newest first."""
        commits = []
        for commit in self._store.commits(self._scan.snapshot):
            if commit.entry.id == self._id:
                break
            commits += [commit] * (commit.entry.decision == "accepted")
        return commits

    def moments(self, now: State, undone: State, whole: Collection[str] = ()) -> Moments | None:
        """None if nothing was written since. The datasets among `whole` are read, written to or not."""
        if not self._commits or not now.differing(undone):
            return None
        before, after = self._change.before, self._change.after
        asked = {path for path in whole if isinstance(now.get(path), Dataset)}
        for path in sorted({*self._written, *asked, *(p for p in self._change.paths if _is_dataset(self._change, p))}):
            is_wanted = path in asked or (path in self._written and self._may_matter_to(path))
            if past := is_wanted and self._past(path):
                now, undone = (side.load([path], self._scan.read_image) for side in (now, undone))
            old, new = past or (undone.get(path), now.get(path))  # as if nothing had been written to it
            before, after = before.edit({path: old}), after.edit({path: new})
        before, after = (self._as_moved_since(self._without_erased(side)) for side in (before, after))
        return Moments(before, after, now, undone, self._policy)

    @cached_property
    def _written(self) -> set[str]:
        """The datasets that were written to, made or removed since."""
        sides = (side for commit in self._commits for side in (commit.delta.before, commit.delta.after))
        return {path for side in sides for path, record in side.items() if is_dataset(record)}

    def _may_matter_to(self, dataset: str) -> bool:
        """Prose decides nothing about a dataset that it does not name."""
        name = dataset.rpartition("/")[2].encode(errors="surrogateescape")
        return any(
            not path.lower().endswith(_PROSE) or name in (self._change.after.read(path) or b"")
            for path in self._change.file_paths
        )

    def _past_of(self, path: str) -> tuple[Inode | None, Inode | None] | None:
        """The dataset just before and just after the change. None if it is passed over."""
        if is_large(self._scan, path):
            self.notes.append(f"{address.join(path)} is large, so the rows written to it since were not looked at.")
            return None
        try:
            now = self._scan.state.load([path], self._scan.read_image).get(path)
            after = rewind(self._store, self._scan, self._commits, [path])[0].get(path, now)
        except Moved:
            raise
        except MachineError as error:
            self.notes.append(f"The rows written to {address.join(path)} since were not looked at. {error.message}")
            return None
        old, new = self._change.before.get(path), self._change.after.get(path)
        if isinstance(old, Excerpt) and isinstance(new, Excerpt) and isinstance(after, Image):
            content, _ = DATASETS[after.kind].merger.rewound(path, after.content, [(old.content, new.content)])
            return replace(after, content=content), after
        return (old if path in self._change.paths else after), after

    def _without_erased(self, state: State) -> State:
        """Of an erased entry the journal has only the effects, and a state from before it shows what it wrote."""
        effects = (effect for commit in self._commits if commit.entry.erased for effect in commit.entry.effects)
        created = [address.split(effect.address)[0] for effect in effects if effect.change == "created"]
        return state.edit({path: None for path in created if path not in self._change.paths}) if created else state

    def _as_moved_since(self, state: State) -> State:
        """What a file held is no later data because someone has moved the file."""
        for old, new in self._moves:
            if old in state and new not in state:
                state = relocate(state, {old: new}, self._scan.state)
        return state

    @cached_property
    def _moves(self) -> list[tuple[str, str]]:
        return list(_moves_in(self._commits[::-1]))


def is_large(scan: Scan, path: str) -> bool:
    """Whether a live dataset stands there whose image is dear."""
    inode = scan.state.get(path)
    return isinstance(inode, Dataset) and not is_small(DATASETS[inode.kind], scan.real_path(path))


def _is_dataset(change: Change, path: str) -> bool:
    return any(isinstance(side.get(path), Dataset) for side in (change.before, change.after))


def _moves_in(commits: Sequence[JournalCommit]) -> Iterator[tuple[str, str]]:
    for effect in (effect for commit in commits for effect in commit.entry.effects):
        if effect.source and "#" not in effect.source + effect.address:
            yield address.split(effect.source)[0], address.split(effect.address)[0]
