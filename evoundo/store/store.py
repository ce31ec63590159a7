"""The store of one harness. An earlier state is the snapshot with the journal's changes taken back, newest first."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.entry import Entry
from evoundo.model.errors import InputError, MachineError
from evoundo.model.outside import HeldWrite
from evoundo.model.state import Dataset, Excerpt, Folder, State
from evoundo.resources.table import DATASETS
from evoundo.store import disk
from evoundo.store.commits import read_commit
from evoundo.store.copies import Copies
from evoundo.store.journal import JournalCommit, Stored
from evoundo.store.objects import Objects
from evoundo.store.records import Records, blobs_in, inodes_of, is_dataset, letter_of, snapshot_record
from evoundo.store.sightings import changed_meaning
from evoundo.store.snapshot import Snapshot

FORMAT_VERSION = 5  # earlier versions have fewer fields and kinds of state, and are read as they are
_LETTERS = "abcdefghjkmnpqrstuvwxyz"  # without i, l and o, which read as digits
_HISTORY_PATHS = 2000  # the history ends at a larger change, such as a new virtual environment
_HISTORY_ENTRIES = 200  # a busy dataset may have made all of these
_FIXED_FILES = {
    ".gitignore": b"*\n",
    "config": b"[core]\n\trepositoryformatversion = 0\n\tbare = true\n[pack]\n\twindow = 0\n",
    "version": b"%d\n" % FORMAT_VERSION,
}


class Store:
    """Whatever changes it runs under the lock of `Live`. Reading needs no lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.objects = Objects(folder)
        self.copies = Copies(folder)
        self._snapshot: tuple[str, Snapshot] | None = None
        self._commits: dict[str, JournalCommit] = {}

    def lay_out(self, *, afresh: bool = False) -> None:
        """Makes all but HEAD, which comes with the first snapshot. `afresh` also replaces what is damaged of that."""
        for name in (disk.DRAFTS, "refs", "objects", "objects/pack"):
            (self.folder / name).mkdir(0o700, exist_ok=True)
            disk.hand_over(self.folder / name, self.folder)
        for name, data in _FIXED_FILES.items():
            found = disk.read_file(self.folder / name)
            is_version = name == "version" and re.fullmatch(rb"[1-9]\d{0,8}\r?\n", found or b"")
            if found is None or (afresh and found != data and not is_version):
                disk.replace_file(self.folder / name, data)

    def head(self) -> str:
        version = self._line("version", r"\d{1,9}")
        if not 1 <= int(version) <= FORMAT_VERSION:
            raise MachineError(
                f"The store has format version {version}; this release reads up to version {FORMAT_VERSION}.",
                "Upgrade EvoUndo.",
            )
        return self._line("HEAD", "[0-9a-f]{40}")

    def move_head(self, id: str) -> None:
        """An earlier release cannot read what this one writes, and must then say so."""
        if int(self._line("version", r"\d{1,9}")) < FORMAT_VERSION:
            disk.replace_file(self.folder / "version", _FIXED_FILES["version"])
        disk.replace_file(self.folder / "HEAD", f"{id}\n".encode())

    def snapshot(self, like: Snapshot | None = None) -> Snapshot:
        """`like` is one of another store, whose listing need not be read again if it is the same."""
        head, known = self.head(), self._snapshot
        if known is None or known[0] != head:
            try:
                snapshot = Snapshot.read(self.objects, read_commit(self.objects, head), known[1] if known else like)
            except MachineError:
                if self.head() == head:
                    raise
                return self.snapshot()  # a `gc` came between
            known = self._snapshot = head, snapshot
        return known[1]

    def settle_copies(self, *, keep_updates: bool = False) -> None:
        self.copies.settle(self.snapshot().copies.values(), keep_updates=keep_updates)

    def commits(self, snapshot: Snapshot | None = None) -> Iterator[JournalCommit]:
        """Newest first. If a `gc` rewrites the journal meanwhile, it goes on at the same entry in the new one."""
        snapshot, last = snapshot or self.snapshot(), None
        id = snapshot.journal
        while id:
            try:
                commit = self._commits.get(id) or self._commits.setdefault(
                    id, JournalCommit(id, read_commit(self.objects, id))
                )
            except MachineError:
                if self.snapshot().journal == snapshot.journal:
                    raise
                rest = self.commits()
                while last and next(rest).entry.id != last.entry.id:
                    pass
                yield from rest
                return
            yield commit
            id, last = commit.git.parent, commit

    def drop_cached_commits(self) -> None:
        """For a process that runs for weeks."""
        self._commits.clear()

    def new_id(self) -> str:
        """Forty random bits: enough that the journal need not be searched for a twin."""
        first, *rest = os.urandom(8)
        return _LETTERS[first % len(_LETTERS)] + "".join((_LETTERS + "123456789")[byte % 32] for byte in rest)

    def entries(self) -> Iterator[Entry]:
        """Newest first."""
        return (commit.entry for commit in self.commits())

    def newest_id(self, snapshot: Snapshot | None = None) -> str | None:
        """None if the journal is empty."""
        return next((commit.entry.id for commit in self.commits(snapshot)), None)

    def entry(self, id: str) -> Entry:
        """The entry with this id, or the only one whose id starts so."""
        found = []
        for entry in self.entries() if id else ():
            if entry.id == id:
                return entry
            if entry.id.startswith(id):
                found.append(entry)
        if len(found) == 1:
            return found[0]
        if found:
            ids = ", ".join(entry.id for entry in found[:10])
            raise InputError(f"{id!r} is the start of several ids: {ids}.", "Give more of it.")
        raise InputError(f"The journal has no entry {id!r}.", "`evoundo log` lists the ids.")

    def load(self, id: str) -> Stored:
        """Whole states. At a path that only an erased entry changed since, they show what came later."""
        id, snapshot = self.entry(id).id, self.snapshot()
        earlier: dict[str, str | None] = {}
        for commit in self.commits(snapshot):
            if commit.entry.id == id:
                break
            if commit.entry.decision == "accepted":
                earlier.update(_still_meant(commit, snapshot))
        if commit.entry.erased:
            raise MachineError(
                f"The content of {id} was erased by `evoundo gc` or `evoundo forget`.",
                "It can no longer be shown, undone or approved.",
            )
        around = self._edited(snapshot.state, {path: snapshot_record(record) for path, record in earlier.items()})
        delta = commit.delta
        before = self._edited(around, delta.before)
        change = Change(before, self._edited(before, delta.after))
        # The datasets were cut when they were stored.
        change = change.with_datasets(Excerpt, _upgraded if delta.has_old_excerpts else lambda _, old, new: (old, new))
        witness, untracked = self._edited(State(), delta.witness), inodes_of(delta.untracked, self.objects)
        held = {path: HeldWrite(delta.versions[path], new) for path, new in inodes_of(delta.held, self.objects).items()}
        return Stored(commit.entry, change, witness, untracked, delta.scanned, held, commit.attachments)

    def history(self, state: State, count: int) -> list[State]:
        """Up to `count` earlier states, newest first, as edits of `state`. Its datasets stay as they are."""
        snapshot = self.snapshot()
        states: list[State] = []
        recent = islice(self.commits(snapshot), _HISTORY_ENTRIES)
        for commit in islice((one for one in recent if not one.delta.is_only_rows), 4 * count):
            if commit.entry.decision != "accepted":
                continue
            if len(states) == count or commit.entry.erased or len(commit.delta.before) > _HISTORY_PATHS:
                break
            edits = {
                path: record
                for path, record in _still_meant(commit, snapshot).items()
                if not is_dataset(record) and not isinstance(state.get(path), Dataset)
                if snapshot.scope.tracked(path, letter_of(record) == "d" or isinstance(state.get(path), Folder))
            }
            if edits:
                states.append(state := self._edited(state, edits))
        return states

    def problems(self) -> list[str]:
        """Reads every object that the snapshot or an entry needs."""
        found: list[str] = []
        seen: dict[str, bool] = {}

        def check(owner: str, tree: str, *parts: Records) -> None:
            named = {id: path for part in parts for path, record in part.items() for id in blobs_in([record])}
            for id, path in {**named, tree: "the list of objects"}.items():
                if id not in seen:
                    seen[id] = self.objects.intact(id)
                if not seen[id]:
                    found.append(f"{owner}: {path} is missing or corrupt (object {id})")

        try:
            snapshot = (afresh := Store(self.folder)).snapshot()
            check("the snapshot", snapshot.tree, snapshot.records)
            for commit in afresh.commits(snapshot):
                check(f"entry {commit.entry.id}", commit.git.tree, *commit.delta.parts())
        except MachineError as error:
            found.append(error.message)
        return found

    def _edited(self, state: State, records: Records) -> State:
        return state.edit(inodes_of(records, self.objects))

    def _line(self, name: str, pattern: str) -> str:
        try:
            text = (self.folder / name).read_bytes().decode(errors="replace")
        except FileNotFoundError:
            text = ""
        if not re.fullmatch(pattern + r"\r?\n", text):
            raise disk.damaged(f"{name} is missing or corrupt")
        return text.strip()


def _still_meant(commit: JournalCommit, snapshot: Snapshot) -> Records:
    """What the entry replaced, but for the attachments that are gone or lead elsewhere now."""
    before = commit.delta.before
    other = set(changed_meaning(before, commit.attachments, snapshot.attachments))
    return {path: record for path, record in before.items() if path not in other} if other else before


def _upgraded(kind: str, old: Content, new: Content) -> tuple[Content, Content]:
    return DATASETS[kind].merger.upgraded(old, new)
