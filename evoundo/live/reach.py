"""The paths that a commit cannot write: this user may not, or no scan shows what it would destroy there.

A commit asks this of the harness as it is. A verdict asks it for the undo, of the harness as the mutation leaves it.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from evoundo.live.places import TEMPORARY
from evoundo.live.scan import Scan
from evoundo.live.store_files import part_out_of_view
from evoundo.model import address
from evoundo.model.change import Change, Obstacle
from evoundo.model.errors import Conflict, MachineError
from evoundo.model.policy import POLICY_FILE
from evoundo.model.scope import Scope
from evoundo.model.state import Dataset, File, Folder, Inode, Link, State, content_of, parents
from evoundo.model.vector_files import HALF, main_file
from evoundo.resources.table import owner_of

_IGNORED = "is ignored now"
_UNREADABLE = "cannot be read"
_READ_ONLY = "is read-only"
_IN_READ_ONLY = "lies in a read-only folder"
_OCCUPIED = "holds ignored files"
_UNSEEN = "has the name of a temporary file, which no scan sees"
_SPECIAL = "is a pipe or a socket now"
_SERVER = "is a server, which cannot be replaced or removed"
_CUT = f"is of a vector store that would be {HALF}, as the policy leaves out"
_WAYS_ON = {
    _SERVER: "Change what it holds instead.",
    _SPECIAL: "Remove it and try again.",
    _UNREADABLE: "Make it readable and try again.",
    _READ_ONLY: "Make it writable and try again.",
    _IN_READ_ONLY: "Make the folder writable and try again.",
    _OCCUPIED: "Move them away and try again.",
    _UNSEEN: "Rename or remove it yourself.",
}


def check_reach(scan: Scan, change: Change, untracked: Collection[str] = ()) -> None:
    """Raises unless the change can be written now. `untracked` are the ignored paths that go with it."""
    for path in (*change.paths, *untracked) if scan.away else ():
        scan.check_present(path)
    for obstacle in out_of_reach(scan, change, untracked):
        message = f"{obstacle}, so the guard leaves it alone. Nothing was changed."
        if obstacle.reason == _IGNORED:
            raise Conflict([obstacle], message, f"Take it out of `ignore` in {POLICY_FILE} to go on.")
        if obstacle.reason.startswith(_CUT):
            raise Conflict([obstacle], message, f"In {POLICY_FILE}, ignore or attach all of the store, or none of it.")
        raise MachineError(message, _WAYS_ON[obstacle.reason])


def out_of_reach(scan: Scan, change: Change, untracked: Collection[str] = ()) -> Iterator[Obstacle]:
    def holds_ignored(folder: str) -> bool:
        return any(path not in untracked for path in _ignored_inside(scan, folder))

    yield from _Reach(scan.scope, set(scan.unreadable).__contains__, holds_ignored).obstacles(change)
    for path in change.paths:
        if part := part_out_of_view(path, scan.root, scan.scope):
            yield Obstacle(address.join(path), f"{_CUT} {part}", can_restore=False)
    for path in (path for path in change.paths if path not in change.before):
        with suppress(OSError):
            if stat.S_IFMT(os.lstat(scan.real_path(path)).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK):
                yield Obstacle(address.join(path), _SPECIAL)


def with_staying_folders(scan: Scan, change: Change) -> Change:
    """The change as a commit makes it: a folder that holds ignored files is not removed."""
    gone = {p for p in change.paths if p not in change.after and isinstance(change.before[p], Folder)}
    outermost = (folder for folder in gone if gone.isdisjoint(parents(folder)))
    staying = gone.intersection(up for top in outermost for path in _ignored_inside(scan, top) for up in parents(path))
    # Under a path that becomes a file, nothing can stay.
    staying = {p for p in staying if all(isinstance(change.after.get(up), Folder | None) for up in parents(p))}
    return Change(change.before, change.after.edit({p: change.before[p] for p in staying})) if staying else change


def _ignored_inside(scan: Scan, folder: str) -> Iterator[str]:
    scope, real = scan.scope, str(scan.real_path(folder))
    may_hold = scope.settings.ignore or scope.settings.location.private or scope.attachments.holding(folder)
    if may_hold and not os.path.islink(real):
        for top, folders, files in os.walk(real):
            paths = {f"{folder}{top.removeprefix(real)}/{name}": name in folders for name in folders + files}
            yield from (p for p, is_folder in paths.items() if scope.ignored(p, is_folder) or scope.reserved(p))


def out_of_an_undos_reach(change: Change, untracked: Mapping[str, Inode | None], scope: Scope) -> list[Obstacle]:
    """What `check_reach` would say to the undo, once this change and its `untracked` writes have been committed."""
    holders = {above for path, inode in untracked.items() if inode for above in (path, *parents(path))}

    def is_unreadable(path: str) -> bool:
        """As a scan finds it: it opens no empty file, and it lists a folder that it cannot enter."""
        inode, folder = change.after.get(path), change.after.get(path.rpartition("/")[0])
        is_shut_in = isinstance(folder, Folder) and _lacks(folder, stat.S_IXUSR)
        return is_shut_in or (_lacks(inode, stat.S_IRUSR) and not _is_empty(inode))

    found = list(_Reach(scope, is_unreadable, holders.__contains__).obstacles(change.reversed()))
    cut = {
        main: path for path in untracked if (main := main_file(path)) and (main in untracked or main in change.after)
    }
    found += [Obstacle(address.join(p), f"{_CUT} {cut[m]}") for p in change.paths if cut and (m := main_file(p)) in cut]
    # The undo's sandbox may need an image of every dataset, also of one that the change only shut in.
    folders = {path: inode for path in change.paths if isinstance(inode := change.after.get(path), Folder)}
    shut = tuple(f"{path}/" for path, it in folders.items() if _lacks(it, stat.S_IRUSR) or _lacks(it, stat.S_IXUSR))
    inside = (path for path in (change.after if shut and not found else ()) if path.startswith(shut))
    return found + [Obstacle(address.join(p), _UNREADABLE) for p in inside if isinstance(change.after[p], Dataset)]


@dataclass(frozen=True, slots=True)
class _Reach:
    scope: Scope
    is_unreadable: Callable[[str], bool]
    holds_ignored: Callable[[str], bool]

    def obstacles(self, change: Change) -> Iterator[Obstacle]:
        above = self.scope.above_nested(path for path in change.paths if path in change.after)
        for path in change.paths:
            if (reason := self._reason(path, change)) and not (reason == _IGNORED and path in above):
                yield Obstacle(address.join(path), reason)

    def _reason(self, path: str, change: Change) -> str | None:
        now, wanted = change.before.get(path), change.after.get(path)
        if self.scope.attachments.server_at(path):
            return None if is_edit_in_place(now, wanted) else _SERVER
        if wanted and not self.scope.tracked(path, isinstance(wanted, Folder)):
            return _IGNORED
        if _is_unseen(path, change.before):
            return _UNSEEN
        stays = bool(now and wanted and now.kind == wanted.kind and not isinstance(now, Link))
        only_mode = stays and content_of(now) == content_of(wanted)
        must_be_read = not only_mode or isinstance(now, Dataset)
        if any(map(self.is_unreadable, parents(path))) or (must_be_read and self.is_unreadable(path)):
            return _UNREADABLE
        if only_mode:
            return None
        # A commit opens a folder whose mode it sets anyway. Any other was closed for a reason.
        folder = path.rpartition("/")[0]
        if (above := change.before.get(folder)) == change.after.get(folder) and _lacks(above, stat.S_IWUSR):
            return _IN_READ_ONLY
        if stays and isinstance(now, Dataset) and _lacks(now, stat.S_IWUSR):
            return _READ_ONLY
        if wanted and not (stays or isinstance(wanted, Folder)) and self.holds_ignored(path):
            return _OCCUPIED
        return None


def is_edit_in_place(before: Inode | None, after: Inode | None) -> bool:
    if not (isinstance(before, Dataset) and isinstance(after, Dataset)):
        return False
    return (before.kind, before.mode) == (after.kind, after.mode)


def _is_unseen(path: str, state: State) -> bool:
    """Whether a scan takes what stands there for a commit's temporary file, or for a dataset's."""
    inode, owner = state.get(path), state.get(owner_of(path) or "")
    is_companion = isinstance(inode, File) and (isinstance(owner, Dataset) or _is_empty(owner))
    return is_companion or (inode is not None and path.rpartition("/")[2].startswith(TEMPORARY))


def _is_empty(inode: Inode | None) -> bool:
    return isinstance(inode, File) and not inode.content.size


def _lacks(inode: Inode | None, permission: int) -> bool:
    return not (inode is None or isinstance(inode, Link) or inode.mode & permission or _overrides_modes())


@cache
def _overrides_modes() -> bool:
    """Root does, unless its container has taken that away."""
    import tempfile

    with tempfile.NamedTemporaryFile() as probe:
        os.chmod(probe.name, 0)
        return os.access(probe.name, os.R_OK | os.W_OK, effective_ids=True)
