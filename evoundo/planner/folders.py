"""The three-way merge of whole states: makes the edit base -> target on a state that has moved on from base."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from posixpath import basename, dirname, join

from evoundo.model import address
from evoundo.model.answers import NO_ANSWERS, Answers
from evoundo.model.bundle import BundleKind, DividedKind
from evoundo.model.change import Change, Obstacle, OnConflict
from evoundo.model.state import Dataset, File, Folder, Image, Inode, State, Writable, parents
from evoundo.model.vector_files import HALF
from evoundo.planner import bundles, inodes
from evoundo.planner.later_edits import LaterEdits
from evoundo.planner.later_history import LaterHistory
from evoundo.planner.likeness import has_lines_of
from evoundo.planner.moved_text import MovedText
from evoundo.planner.moves import Moves, inside, inverse, moved, obstruction, relocate, with_folders
from evoundo.planner.removed_files import RemovedFiles
from evoundo.planner.steps import without_empty
from evoundo.planner.tracking import Tracker
from evoundo.resources.inodes import same
from evoundo.resources.table import DATASETS, merge_manifest


class TreeMerge:
    """Edits and removes files where they stand now, then makes the moves, then adds what is new.

    A part in conflict is left as it is now, unless its answer, or else `on_conflict`, has it restored. `made` holds the
    moves that took place.
    Files are followed by `history`. With none, a move is told from the two ends, and no file counts as gone for good.
    """

    def __init__(
        self,
        edit: Change,
        moves: Moves,
        current: State,
        on_conflict: OnConflict,
        *,
        forward: bool,
        history: LaterHistory | None,
        answers: Answers | None,
    ) -> None:
        self._base, self._target, self._current, self._moves = edit.before, edit.after, current, moves
        self._on_conflict, self._answers, self._forward = on_conflict, answers, forward
        later = Change(self._base, current)
        self._history, self._later = history, Tracker(later, at_once=False)
        self._moved_text = MovedText(later, self._later, self._target, history)
        self._removed = history and RemovedFiles(edit, current, history, self._moved_text)
        self._later_edits = history and LaterEdits(edit, history, self._moved_text)
        self._edits: dict[str, Inode | None] = {}
        self._additions: dict[str, Inode] = {}
        self._folders_to_remove: set[str] = set()
        self._in_conflict: set[str] = set()
        self._settled: dict[str, Mapping[str, bool]] = {}  # for each manifest, as in `MergedBundle`
        self.made: dict[str, str] = {}
        self.obstacles: list[Obstacle] = []
        self.warnings: list[str] = []

        self._compare()
        state = self._move(with_folders(current, self._edits, self._target))
        unwanted = (moved(folder, self.made) for folder in self._folders_to_remove)
        self.state = self._add(without_empty(state, {path for path in unwanted if isinstance(state.get(path), Folder)}))
        self.warnings += self._later_edits.notes() if self._later_edits else ()

    def home_of(self, path: str) -> str:
        """Where a file is after the merge, by its present name or by one that it had before or after the edit."""
        origin = path if path in self._base or path in self._current else moved(path, inverse(self._moves))
        here = origin if origin in self._current else self._find(origin)
        return moved(here, self.made) if here else self._place(moved(origin, self._moves))

    def homes(self) -> set[str]:
        """Of the files that the edit changes, and of those that are in its way."""
        changed = (self._find(path) or path for path in self._base.differing(self._target))
        return set(map(self.home_of, (*changed, *self._in_conflict)))

    def _compare(self) -> None:
        base, target = relocate(self._base, self._moves, self._target), self._target
        back = inverse(self._moves)
        paths = base.differing(target)
        roots = address.bundles_among(paths, base, target)
        for root in dict.fromkeys(roots.values()):  # first, since their manifests follow them
            self._merge_bundle(moved(root, back), root, bundles.kind_at(root, base, target))
        for path in (path for path in paths if path not in roots):
            origin, old, new = moved(path, back), base.get(path), target.get(path)
            if old and new and isinstance(old, Folder) == isinstance(new, Folder):
                self._modify(origin, old, new)
                continue
            if old:
                self._remove(origin, old)
            if new:
                self._additions[path] = new
        for origin in inside(self._base, self._moves):
            # A plan may send two paths to one place. The one that came along with its folder gives way.
            if origin not in self._moves and moved(origin, self._moves) in back:
                self._remove(origin, self._base[origin])

    def _find(self, path: str) -> str | None:
        """Where the file or folder that stood at `path` in base stands now."""
        is_folder = isinstance(self._base.get(path), Folder)

        def holds(candidate: str) -> bool:
            return candidate in self._current and isinstance(self._current[candidate], Folder) == is_folder

        if self._history:
            found = self._history.of(path).path
            return found if found and holds(found) else None
        if holds(path):
            return path
        followed = moved(path, self._later.moves)
        if holds(followed):
            return followed
        # Moved back already, and rewritten too much to be recognised. Only its path speaks for it.
        returned = moved(path, self._moves)
        return returned if returned not in self._base and holds(returned) else None

    def _modify(self, origin: str, old: Inode, new: Inode) -> None:
        if same(old, new):
            return
        if not (path := self._find(origin) or self._in_place_of(origin, old, new)):
            return
        now = self._current[path]
        if self._merged_as_manifest(path, old, new):
            return
        new_home = not self._forward and self._moved_text.of_text(old, new, path)
        if new_home and not self._conflict(
            path, f"has lost the changed text, which now stands in {new_home}", old, new
        ):
            return
        for home, line in self._removed.homes_of_lines(origin).items() if self._removed and not new_home else ():
            self._in_conflict.add(home)
            reason = f"has gained text that the change had added to {path}"
            self.obstacles.append(Obstacle(address.join(home), reason, now=line, can_restore=False))
        if path != origin and has_lines_of(self._current.get(origin), old, new):
            self.warnings.append(f"{origin} has moved to {path}. The file now at {origin} is left as it is.")
        merge = partial(inodes.merge, path, old, on_conflict=self._on_conflict, forward=self._forward)
        self._edits[path], found = merge(new, now, answers=self._answers)
        if found and self._later_edits and (sides := self._later_edits.prepared(origin, path, old, new, now)):
            self._edits[path], found = merge(*sides, answers=self._answers)
        answers = self._answers or NO_ANSWERS
        asked = [one for one in found if isinstance(now, Dataset) and not answers.to(one.address)]
        if asked and self._later_edits and (rows := self._later_edits.rows_to_skip(asked)):
            self._edits[path], found = merge(new, now, answers=replace(answers, keep=(*answers.keep, *rows)))
            found = [one for one in found if one.address not in rows]
        self.obstacles += found

    def _in_place_of(self, origin: str, old: Inode, new: Inode) -> str | None:
        """For an edited file that is not found. By force it comes back, or the one at its last path is edited."""
        path = self._last_path(origin)
        if self._is_gone_for_good(origin, old, new) or not self._conflict(path, self._fate(origin, new), old, new):
            return None
        if path in self._current and self._current[path].kind == old.kind:
            return path
        self._additions[moved(path, self._moves)] = new
        return None

    def _remove(self, origin: str, old: Inode) -> None:
        path = self._find(origin)
        if isinstance(old, Folder):
            self._folders_to_remove.update([path] if path else [])
        elif path is None:
            if not self._is_gone_for_good(origin, old, None) and self._homes(origin, None):
                self._conflict(self._last_path(origin), self._fate(origin, None), old, None)
        elif self._merged_as_manifest(path, old, None):
            return
        elif same(self._current[path], old) or self._conflict(path, "was changed since", old, None):
            self._edits[path] = None

    def _merged_as_manifest(self, path: str, old: Inode, new: Inode | None) -> bool:
        now = self._current[path]
        if not (isinstance(old, File) and isinstance(new, File | None) and isinstance(now, File)):
            return False
        ways = {"on_conflict": self._on_conflict, "forward": self._forward, "answers": self._answers}
        as_text = partial(inodes.merge, path, now=now, **ways)  # type: ignore[arg-type]
        if merged := merge_manifest(path, old, new, now, self._settled.get(path, {}), self._restores, as_text):
            self._edits[path] = merged[0]
            self.obstacles += merged[1]
            self.warnings += merged[2]
        return bool(merged)

    def _merge_bundle(self, origin: str, path: str, kind: BundleKind) -> None:
        here = self._find(origin) or origin
        old, new, now = kind.tree(self._base, origin), kind.tree(self._target, path), kind.tree(self._current, here)
        merged, obstacles, warnings, settled = bundles.merge(kind, here, old, new, now, self._restores)
        if settled and isinstance(kind, DividedKind):
            self._settled |= dict.fromkeys(kind.manifests(here, self._current), settled)
        self.obstacles += obstacles
        self.warnings += warnings
        self._in_conflict.update([here] if obstacles else [])
        if now:
            self._edits |= {
                kind.path(here, rest): merged.get(rest) for rest in {*now, *merged} if now.get(rest) != merged.get(rest)
            }
        else:
            self._additions |= {kind.path(path, rest): inode for rest, inode in merged.items()}

    def _move(self, state: State) -> State:
        wanted = {}
        for origin, goal in self._moves.items():
            path, goal = self._find(origin), self._place(goal)
            inode = self._base[origin]
            if path is None:
                if self._is_gone_for_good(origin, inode, None):
                    continue
                if self._conflict(self._last_path(origin), self._fate(origin, None), inode, inode):
                    self._additions |= {
                        path: self._target[path] for path in inside(self._target, [self._moves[origin]])
                    }
            elif path != goal and (
                path in (origin, self._place(origin))
                or self._conflict(path, f"was moved here from {origin}", inode, inode)
            ):
                wanted[path] = goal
        leaving = defaultdict(list)
        for path in inside(state, wanted):
            leaving[next(root for root in (path, *parents(path)) if root in wanted)].append(path)
        for root, paths in leaving.items():
            if store := next(filter(None, (bundles.vector_store_of(moved(p, wanted), state) for p in paths)), None):
                reason = f"was made anew since, and with {root} moved onto it would be {HALF}"
                self.obstacles.append(Obstacle(address.join(store), reason, can_restore=False))
                continue
            free = [self._is_free(state, moved(path, wanted), state[path]) for path in paths]
            if all(free):
                self.made[root] = wanted[root]
        return relocate(state, self.made, self._target)

    def _add(self, state: State) -> State:
        stayed = {goal: path for origin, goal in self._moves.items() if (path := self._find(origin)) and path in state}
        additions = {}
        for wanted, inode in self._additions.items():
            if not isinstance(inode, Writable):  # not even force brings a dataset back from an excerpt
                continue
            path = moved(wanted, stayed) if moved(wanted, stayed) != wanted else self._place(wanted)
            if self._is_free(state, path, inode) and not _alike(state.get(path), inode):
                additions[path] = inode
        return with_folders(state, additions, self._target)

    def _place(self, path: str) -> str:
        """Where a path belongs now, given that a folder above it may have moved."""
        if self._history:
            found = ((folder, now) for folder in parents(path) if folder in self._base and (now := self._find(folder)))
            return moved(path, dict(islice(found, 1)))
        folder = next((folder for folder in parents(path) if folder in self._base), None)
        if folder is None or folder in self._current:
            return path
        return join(moved(dirname(path), self._later.moves), basename(path))

    def _is_free(self, state: State, path: str, inode: Inode) -> bool:
        """Whether `inode` may be written at `path`. Nothing is ever written through a link."""
        if above := obstruction(state, path):
            return self._conflict(above, "stands where a folder is needed", self._base.get(above), Folder())
        now = state.get(path)
        if now is None or _alike(now, inode) or _is_started_afresh(now, inode):
            return True
        if isinstance(now, Folder) and isinstance(old := self._base.get(path), Folder):
            return self._conflict(path, "is a folder that holds later work", old, inode)
        return self._conflict(path, "was created since", None, inode)

    def _is_gone_for_good(self, origin: str, old: Inode, without: Inode | None) -> bool:
        """Whether the journal shows that, which is then noted. A dataset's rows may have gone anywhere."""
        if not (self._history and self._removed and self._later_edits and self._history.is_whole):
            return False
        if not (by := self._history.of(origin).removed_by) or isinstance(old, Dataset):
            return False
        held = [path for path in inside(self._base, [origin]) if path != origin and path not in self._moves]
        files = [path for path in held if not isinstance(self._base[path], Folder)]
        if self._homes(origin, without) or any(self._find(path) or self._homes(path, None) for path in files):
            return False
        if without and self._removed.taker_of(old, without):
            return False
        self._later_edits.removed[self._last_path(origin)] = by
        return True

    def _last_path(self, origin: str) -> str:
        return self._history.of(origin).versions[-1].path if self._history else origin

    def _homes(self, origin: str, without: Inode | None) -> list[str]:
        return self._removed.homes(origin, without) if self._removed else self._moved_text.of_file(origin)

    def _fate(self, origin: str, without: Inode | None) -> str:
        old, now = self._base[origin], self._current.get(self._last_path(origin))
        if now and isinstance(now, Folder) != isinstance(old, Folder):
            return "was replaced by another kind of file"
        if homes := " or ".join(self._homes(origin, without)[:3]):
            return f"{'was replaced since' if now else 'is gone'}, and may live on in {homes}"
        if without and self._removed and (taker := self._removed.taker_of(old, without)):
            return f"was removed since, and the change moved its text to {taker}"
        return "was removed since"

    def _conflict(self, path: str, reason: str, old: Inode | None, new: Inode | None) -> bool:
        """Records a conflict, once for a path, and says whether to go on regardless."""
        if path not in self._in_conflict:
            self._in_conflict.add(path)
            self.obstacles.append(inodes.obstacle(path, reason, old, new, self._current.get(path)))
        return self._restores(address.join(path))

    def _restores(self, place: str) -> bool:
        return (self._answers or NO_ANSWERS).restores(place, self._on_conflict)


def _is_started_afresh(now: Inode, inode: Inode) -> bool:
    """A program that finds its dataset gone makes an empty one, or at first just an empty file."""
    if not isinstance(inode, Image):
        return False
    if isinstance(now, File):
        return not now.content.size
    return isinstance(now, Image) and now.kind == inode.kind and DATASETS[now.kind].merger.filled(now.content) == []


def _alike(now: Inode | None, inode: Inode) -> bool:
    return (isinstance(now, Folder) and isinstance(inode, Folder)) or same(now, inode)
