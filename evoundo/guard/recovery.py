"""Works out, without writing, what is to stand at each path that a disaster removed."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from evoundo import planner
from evoundo.git.repository import read, repository_around
from evoundo.guard import journal
from evoundo.guard.disaster import Disaster, files_before, is_visible, removed_by
from evoundo.guard.harness import OpenHarness
from evoundo.guard.made_anew import combined
from evoundo.guard.rewind import rewind
from evoundo.live import Scan
from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.entry import STORE_REMOVED
from evoundo.model.policy import POLICY_FILE
from evoundo.model.state import Dataset, File, Folder, Inode, parents
from evoundo.model.text import listed
from evoundo.planner.moves import inside
from evoundo.resources.inodes import same
from evoundo.store.journal import JournalCommit
from evoundo.store.records import letter_of

_BESIDE = ".written-since"


class Recovery:
    """`edits` are for the present state. `notes` say what became of later writes, and `lost` what cannot come back."""

    def __init__(self, harness: OpenHarness, scan: Scan, disaster: Disaster) -> None:
        self._harness, self._scan = harness, scan
        self._commits = list(_back_to(harness, disaster.ids[0]))
        entries = {commit.entry.id: commit.entry for commit in self._commits}
        self._undone = journal.undone_by(entries.values())
        pieces = [commit for commit in reversed(self._commits) if commit.entry.id in disaster.ids]
        standing = [one for one in pieces if not (by := self._undone.get(one.entry.id)) or entries[by].left]
        self.undoes = tuple(piece.entry.id for piece in reversed(standing) if not piece.entry.erased)
        self.edits: dict[str, Inode | None] = {}
        self.notes: list[str] = []
        self.away: list[str] = []  # the paths in attachments that cannot be reached
        self.lost = [
            f"The content of {one.entry.id} was erased by `gc` or `forget`." for one in standing if one.entry.erased
        ]
        self.lost += [
            f"{path} was a database, of which no copy is kept." for one in standing for path in one.entry.lost
        ]
        self._added: list[str] = []
        self._replaced: list[str] = []
        self._moved_aside: set[str] = set()
        self._stores: set[str] = set()

        versions: dict[str, list[Inode]] = defaultdict(list)
        for piece in standing:
            taken = self._without_stores(piece, self._taken_by(piece, pieces))
            past, notes = rewind(harness.store, scan, self._since(piece), taken)
            self.lost += notes
            self.away += taken - past.keys()
            for path, inode in past.items():
                versions[path] += [inode] if inode else []
        for path, found in sorted(versions.items()):
            if found:
                self._put_back(path, found)
        is_policy_erased = any(piece.entry.erased and POLICY_FILE in removed_by(piece) for piece in standing)
        if is_policy_erased and POLICY_FILE not in scan.state:
            self.edits[POLICY_FILE] = File(Content(harness.policy.source.encode()))
        # A server's rows lay in no folder, and what became of them may be ordinary work. An undo still reaches them.
        self.on_servers: list[str] = []
        for piece in standing:
            for top in filter(scan.scope.attachments.server_at, piece.delta.before):
                self.on_servers.append(top)
                way_back = f"To take that back too: evoundo undo {piece.entry.id} --only {top}"
                self.notes.append(f"{piece.entry.id} also changed {top}, which stays as it is. {way_back}")
        self._summarise()

    def _since(self, piece: JournalCommit) -> list[JournalCommit]:
        return self._commits[: self._commits.index(piece) + 1]

    def _without_stores(self, piece: JournalCommit, taken: set[str]) -> set[str]:
        """A vector store comes back whole, in place of whatever has been made of it since."""
        if piece.entry.erased:
            return taken
        change, scan, since = self._harness.store.load(piece.entry.id).change, self._scan, self._since(piece)
        for root, kind in planner.vector_stores(change).items():
            paths = kind.paths(root, change.before, scan.state)
            if root not in self._stores and not taken.isdisjoint(paths):
                past, notes = rewind(self._harness.store, scan, since, paths)
                self.edits |= past
                self.lost += notes
                self.away += taken.intersection(paths) - past.keys()
                self._stores.add(root)
                if any(record and path in paths for one in since for path, record in one.delta.after.items()):
                    self._replaced.append(address.join(root))
            taken = taken.difference(paths)
        return taken

    def _taken_by(self, piece: JournalCommit, pieces: list[JournalCommit]) -> set[str]:
        """Without what has been put back since, whatever became of it afterwards."""
        before, after = piece.delta.before, piece.delta.after
        folders = {path for path in before if letter_of(before[path]) == "d" != letter_of(after[path])}
        removed = set(removed_by(piece)).intersection(before)
        held_moved = {up for path in before.keys() - removed - folders if not after[path] for up in parents(path)}
        taken = removed | (folders - held_moved) | self._made_anew(piece, pieces)
        for commit in self._since(piece)[:-1]:
            if commit.entry.id not in self._undone:
                taken -= {path for path, record in commit.delta.after.items() if record == before.get(path)}
        return taken

    def _made_anew(self, piece: JournalCommit, pieces: list[JournalCommit]) -> set[str]:
        """A file that was removed and written again before the scan looks edited. It shows by having no survivors."""
        before, after = piece.delta.before, piece.delta.after
        edited = {path for path in before if letter_of(before[path]) not in ("", "d") and after[path]}
        if not edited:
            return set()
        so_far = pieces[: pieces.index(piece) + 1]
        removed = {path for one in so_far for path in removed_by(one)}
        exposed = {path for path in files_before(self._harness.store, piece.entry.id) if not path.startswith("@")}
        if not any(STORE_REMOVED in one.entry.message for one in so_far):
            exposed = set(filter(is_visible, exposed))
        elif (in_git := _in_git(self._harness)).isdisjoint(removed):
            exposed -= in_git
        survivors = exposed - before.keys()
        return set() if survivors else edited & exposed

    def _put_back(self, path: str, versions: list[Inode]) -> None:
        scan = self._scan
        now = None if not self._moved_aside.isdisjoint(parents(path)) else scan.state.get(path)
        old, *later = versions
        if isinstance(now, Dataset):
            now = scan.read_image(path)
        for new in filter(None, [*later, now]):
            if isinstance(old, Folder) and isinstance(new, Folder):
                continue
            result, has_all = combined(path, old, new)
            if scan.scope.guarded(path) and not same(result, old):  # or a wipe would be a way past the policy
                result, has_all = old, False
            if not has_all:
                self._keep_beside(path, new)
            elif result is not new and not same(result, old):
                self._added.append(address.join(path))
            old = result
        self.edits[path] = old

    def _keep_beside(self, path: str, new: Inode) -> None:
        """A secret stays in the journal alone, since its copy would have a name by which nobody masks it."""
        scan = self._scan
        names = (f"{path}{_BESIDE}{f'-{number}' * (number > 1)}" for number in count(1))
        name = next(name for name in names if name not in self.edits and not os.path.lexists(scan.real_path(name)))
        is_secret = self._harness.secrets(scan.state).holds_secrets(path)
        is_free = scan.scope.tracked(name, isinstance(new, Folder)) and not scan.scope.guarded(name)
        if is_secret or not is_free or scan.scope.attachments.holding(path):
            self._replaced.append(address.join(path))
            return
        state = scan.state.load(paths := inside(scan.state, [path]), scan.read_image)
        self.edits |= {name + inner.removeprefix(path): state[inner] for inner in paths if isinstance(new, Folder)}
        self.edits[name] = new
        self._moved_aside.add(path)
        self.notes.append(f"{address.join(path)} had been made anew. That version is kept as {address.join(name)}.")

    def _summarise(self) -> None:
        if self._added:
            self.notes.append(f"Made anew since, and now holding both the old and the new: {listed(self._added, 10)}.")
        if self._replaced:
            self.notes.append(
                f"Made anew since: {listed(self._replaced, 10)}. That version is now only in the journal."
            )
        gone = [
            path for path, inode in self.edits.items() if isinstance(inode, Dataset) and path not in self._scan.state
        ]
        if gone:
            self.notes.append(
                f"Restart a program that still has {listed(gone, 5)} open: it writes to the deleted file."
            )


def _back_to(harness: OpenHarness, id: str) -> Iterator[JournalCommit]:
    for commit in harness.store.commits():
        if commit.entry.decision == "accepted":
            yield commit
        if commit.entry.id == id:
            return


def _in_git(harness: OpenHarness) -> set[str]:
    """The files that `git clean` spares."""
    from evoundo.git.index import entries_of

    if not (around := repository_around(harness.root)):
        return set()
    names = map(os.fsdecode, entries_of(read(around[1].path("index"))) or ())
    return {name.removeprefix(around[0]) for name in names if name.startswith(around[0])}
