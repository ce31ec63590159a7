"""The one log that makes a commit to files and datasets all or nothing. The name of its file is the phase:

staging    Temporary files are being made or removed; the harness is untouched. Recovery removes them.
swapping   Files are being swapped in, while each dataset holds its edit uncommitted. Recovery swaps them back.
decided    Every file is in, and the datasets commit. Recovery replays them and moves HEAD.

Without a dataset, moving HEAD is itself the decision. If an attachment is away when a commit is recovered, its part of
the log is set aside as `postponed-PHASE-...`, and is ended the same way once the attachment is back.
"""

from __future__ import annotations

import json
import os
import stat
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import NamedTuple

from evoundo.live import places
from evoundo.live.places import Moved, place_of
from evoundo.live.survey import why_away
from evoundo.live.swap import Swap, deadline
from evoundo.model.content import Content
from evoundo.model.errors import MAKE_ROOM, MachineError, is_no_room
from evoundo.model.state import Writable, parents
from evoundo.resources.table import DATASETS
from evoundo.store import Store, disk

# With more swaps than this, one sync of the file system replaces an fsync for each. It waits for others' writes too.
_FEW = 200


class DatasetEdit(NamedTuple):
    path: str
    before: tuple[str, int]  # the id and the size of an excerpt
    after: tuple[str, int]
    kind: str = "sqlite"  # a log of the first release names none


@dataclass(frozen=True, slots=True)
class Intent:
    head: str
    swaps: list[Swap]  # in the order of doing
    modes: list[tuple[str, int | None, int | None]]  # path, before, after; a folder precedes what it holds
    edits: list[DatasetEdit]

    def part(self, has: Callable[[str], bool]) -> Intent:
        """What it does at these paths."""
        swaps, edits = [swap for swap in self.swaps if has(swap.path)], [edit for edit in self.edits if has(edit.path)]
        return Intent(self.head, swaps, [mode for mode in self.modes if has(mode[0])], edits)

    @property
    def is_empty(self) -> bool:
        return not (self.swaps or self.modes or self.edits)

    def write(self, file: Path) -> None:
        body = json.dumps(astuple(self)).encode()
        disk.replace_file(file, b"%08x%s" % (zlib.crc32(body), body))

    @classmethod
    def read(cls, file: Path) -> Intent:
        data = file.read_bytes()
        if data[:8] != b"%08x" % zlib.crc32(data[8:]):
            raise disk.damaged(f"the log of an unfinished commit, {file.name}, is corrupt")
        head, swaps, modes, edits = json.loads(data[8:])
        return cls(head, [Swap(*swap) for swap in swaps], modes, [DatasetEdit(*edit) for edit in edits])


def apply_intent(root: Path, store: Store, intent: Intent, inodes: Mapping[str, Writable]) -> None:
    """`inodes` has what each swap brings in."""
    if intent.is_empty:
        return store.move_head(intent.head)
    log = _Log(root, store, intent)
    try:
        intent.write(store.folder / "staging")
        log.forward(inodes)
    except BaseException as error:
        try:
            landed = recover(root, store)
        except (OSError, MachineError) as second:
            raise MachineError(
                f"The change was cut short: {_reason(second)}",
                "Put that right. The next command then leaves the harness wholly old or wholly new.",
            ) from error
        if not isinstance(error, OSError | MachineError):
            raise
        if landed or store.head() == intent.head:
            return None
        if isinstance(error, MachineError):
            raise
        way_on = MAKE_ROOM if is_no_room(error) else ""
        raise MachineError(
            f"Cannot write the change: {_reason(error)}", f"Nothing was changed. {way_on}".strip()
        ) from error


def recover(root: Path, store: Store) -> bool:
    """Ends an unfinished commit, and says whether it landed. It can itself be cut short at any point."""
    phase = next((name for name in ("staging", "swapping", "decided") if (store.folder / name).exists()), None)
    if phase is None:
        return False
    intent = _postponing(store, Intent.read(store.folder / phase), phase)
    log = _Log(root, store, intent, phase)
    if phase == "decided" and store.head() != intent.head:
        log.replay()
        store.move_head(intent.head)
    landed = bool(store.head() == intent.head)
    if phase == "swapping" and not landed:
        log.backward()
    log.clear(landed=landed)
    return landed


def resume(root: Path, store: Store, name: str) -> None:
    """Ends a postponed part of a commit, unless its attachment is still away."""
    intent, phase = Intent.read(store.folder / name), name.split("-")[1]
    if any(not intent.part(_inside(folder)).is_empty for folder in _away(store, intent)):
        return
    log = _Log(root, store, intent, name)
    if phase == "decided":
        log.replay()
    elif phase == "swapping":
        log.backward()
    log.clear(landed=phase == "decided")


def _postponing(store: Store, intent: Intent, phase: str) -> Intent:
    """Sets aside the part of each attachment that is away, and returns the rest."""
    has_landed = store.head() == intent.head
    for folder in _away(store, intent):
        part = intent.part(inside := _inside(folder))
        if not part.is_empty:
            name = f"{disk.POSTPONED}-{'decided' if has_landed else phase}-{zlib.crc32(os.fsencode(folder)):08x}"
            # An earlier recovery may have got further, and set this part aside in the phase that it was really in.
            if not any(store.folder.glob(f"{disk.POSTPONED}-*-{name[-8:]}")):
                replace(part, edits=[] if has_landed else part.edits).write(store.folder / name)
            intent = intent.part(lambda path: not inside(path))
    return intent


def _away(store: Store, intent: Intent) -> list[str]:
    """A folder that is missing may only have been moved, unless this very commit takes it away."""
    snapshot, swapped = store.snapshot(), {swap.path for swap in intent.swaps}
    return [
        one.real
        for one, last in zip(snapshot.attachments, snapshot.sightings, strict=True)
        if (last.own and why_away(one, last, snapshot)) or not (one.real in swapped or os.path.lexists(one.real))
    ]


def _inside(folder: str) -> Callable[[str], bool]:
    return lambda path: folder in (path, *parents(path))


class _Log:
    def __init__(self, root: Path, store: Store, intent: Intent, phase: str = "staging") -> None:
        self._root, self._store, self._intent, self._phase = root, store, intent, phase

    def forward(self, inodes: Mapping[str, Writable]) -> None:
        root, swaps = self._root, self._intent.swaps
        self._open_folders(must=True)
        for swap in swaps:
            with _naming(swap.path):
                if swap.after:
                    swap.stage(root, inodes[swap.path], sync=len(swaps) <= _FEW)
        self._sync()
        with ExitStack() as stack:
            transactions = []
            for edit in self._intent.edits:
                transactions.append(stack.enter_context(DATASETS[edit.kind].driver.prepare(*self._arguments(edit))))
                for conflict in transactions[-1].conflicts:
                    raise Moved(f"{conflict.address} {conflict.reason}")
            self._enter("swapping")
            self._swap_in()
            if transactions:
                self._enter("decided")
            for transaction in transactions:
                transaction.commit()
        self._store.move_head(self._intent.head)
        self.clear(landed=True)

    def _swap_in(self) -> None:
        for swap in self._intent.swaps:
            with _naming(swap.path):
                swap.apply(self._root)
        until = deadline()
        for swap in self._intent.swaps:
            if not swap.displaced_intact(self._root, until):
                raise Moved(f"{swap.path} was edited")
        self._set_modes(landed=True, last=False)
        self._sync()

    def backward(self) -> None:
        self._open_folders()
        for swap in reversed(self._intent.swaps):
            with _naming(swap.path):
                swap.take_back(self._root, self._store.objects)
        self._set_modes(landed=False, last=False)
        self._sync()
        self._enter("staging")

    def replay(self) -> None:
        for edit in self._intent.edits:
            with suppress(Moved):
                DATASETS[edit.kind].driver.replay(*self._arguments(edit))

    def clear(self, *, landed: bool) -> None:
        self._open_folders()
        for swap in self._intent.swaps:
            if landed:
                swap.rejoin_writer(self._root, self._store.objects)
            swap.clear(self._root)
        if self._set_modes(landed=landed, last=True):
            self._sync()
        os.unlink(self._store.folder / self._phase)

    def _enter(self, phase: str) -> None:
        os.rename(self._store.folder / self._phase, self._store.folder / phase)
        self._phase = phase
        disk.sync_folder(self._store.folder)

    def _arguments(self, edit: DatasetEdit) -> tuple[Path, Content, Content]:
        path, before, after, _ = edit
        with place_of(self._root, path) as place:
            if (seen := place.stat()) is None or not stat.S_ISREG(seen.st_mode):
                raise Moved(f"{path} is gone")
        return self._root / path, self._store.objects.content(*before), self._store.objects.content(*after)

    def _open_folders(self, *, must: bool = False) -> None:
        """A folder that the commit itself makes, removes or changes may be closed to its owner on either side.

        It stays open to the end, for the temporary files and journals in it. With `must`, a folder whose mode this
        user may not set stops the commit, which at the end would be too late.
        """
        passed_over = (Moved,) if must else (Moved, PermissionError)
        for path in (path for path, *modes in self._intent.modes if _is_closed(*modes)):
            with suppress(*passed_over), _naming(path), place_of(self._root, path) as place:
                if (seen := place.stat()) and stat.S_ISDIR(seen.st_mode):
                    places.set_mode(place, stat.S_IMODE(seen.st_mode) | 0o700)

    def _set_modes(self, *, landed: bool, last: bool) -> bool:
        """From the leaves up; the folders that were opened come `last`. Says whether it set any.

        A file that was swapped in has its mode already, and one that someone set is kept.
        """
        has_set = False
        for path, before, after in reversed(self._intent.modes):
            old, new = (before, after) if landed else (after, before)
            if last and not _is_closed(old, new):
                continue
            passed_over = (Moved, PermissionError) if last else (Moved,)
            with suppress(*passed_over), _naming(path), place_of(self._root, path) as place:
                if (seen := place.stat()) is None:
                    continue
                now, wanted = stat.S_IMODE(seen.st_mode), old if new is None else new
                is_folder = stat.S_ISDIR(seen.st_mode)
                meant = is_folder or (stat.S_ISREG(seen.st_mode) and now == old)
                if meant and wanted is not None and now != wanted and last == (is_folder and _is_closed(old, new)):
                    places.set_mode(place, wanted)
                    has_set = True
        return has_set

    def _sync(self) -> None:
        swaps = self._intent.swaps
        whole = len(swaps) > _FEW
        paths = [path for swap in swaps for path in (swap.path, swap.temporary)]
        paths += [inside for path, _, _ in self._intent.modes for inside in (path, f"{path}/.")]
        synced = set()
        for path in {path.rpartition("/")[0]: path for path in paths}.values():
            with suppress(Moved, PermissionError), place_of(self._root, path) as place:
                if not whole:
                    os.fsync(place.folder)
                elif (device := os.fstat(place.folder).st_dev) not in synced:
                    synced.add(device)
                    places.sync_all(place.folder)


@contextmanager
def _naming(path: str) -> Iterator[None]:
    """An error names the path in the harness, not a temporary or a bare name."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from error


def _is_closed(*modes: int | None) -> bool:
    return any(mode is not None and mode & 0o700 != 0o700 for mode in modes)


def _reason(error: OSError | MachineError) -> str:
    if isinstance(error, MachineError):
        return error.message
    return f"{error.strerror}{f' ({error.filename})' if error.filename else ''}."
