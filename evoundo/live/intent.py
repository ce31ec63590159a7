"""The one log that makes a commit to files and datasets all or nothing. The name of its file is the phase:

staging    Temporary files are being made or removed; the harness is untouched. Recovery removes them.
swapping   Files are being swapped in, while each dataset holds its edit uncommitted. Recovery swaps them back.
decided    Every file is in, and the datasets commit. Recovery replays them and moves HEAD.

Without a dataset, moving HEAD is itself the decision. If an attachment is away when a commit is recovered, its part of
the log is set aside as `postponed-PHASE-...`, and is ended the same way once the attachment is back. A server needs
that only once the commit is decided: until then, its edit ends with the connection.
"""

from __future__ import annotations

import json
import os
import stat
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from evoundo.live import places
from evoundo.live.places import Moved, place_of
from evoundo.live.servers import reach
from evoundo.live.survey import why_away
from evoundo.live.swap import Swap, deadline
from evoundo.model.attachments import Attached
from evoundo.model.content import Content
from evoundo.model.errors import MAKE_ROOM, MachineError, ServerAway, is_no_room
from evoundo.model.resource import Prepared
from evoundo.model.state import Writable, parents
from evoundo.resources.table import DATASETS
from evoundo.store import Store, disk

# With more swaps than this, one sync of the file system replaces an fsync for each. It waits for others' writes too.
_FEW = 200


class DatasetEdit(NamedTuple):
    path: str  # or the server's place
    before: tuple[str, int]  # the id and the size of an excerpt
    after: tuple[str, int]
    kind: str = "sqlite"  # a log of the first release names none
    server: Attached | None = None
    receipt: str = ""  # of the prepared edit, from the phase `swapping` on

    @classmethod
    def from_json(cls, fields: list[Any]) -> DatasetEdit:
        edit = cls(*fields)
        return edit._replace(server=edit.server and Attached(*(_as_tuple(value) for value in fields[4])))


def _as_tuple(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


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
        return cls(head, [Swap(*swap) for swap in swaps], modes, [*map(DatasetEdit.from_json, edits)])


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
            return _tell_of_postponed(store, intent, error)
        if isinstance(error, MachineError):
            raise
        way_on = MAKE_ROOM if is_no_room(error) else ""
        raise MachineError(
            f"Cannot write the change: {_reason(error)}", f"Nothing was changed. {way_on}".strip()
        ) from error


def _tell_of_postponed(store: Store, intent: Intent, error: OSError | MachineError) -> None:
    for edit in intent.edits:
        if edit.server and (store.folder / _postponed_name("decided", edit.path)).exists():
            raise MachineError(
                f"The change is made and journalled, but {edit.server.top} has yet to get its part: {_reason(error)}",
                "Bring the server back. The next command then writes that part.",
            ) from error


def recover(root: Path, store: Store) -> bool:
    """Ends an unfinished commit, and says whether it landed. It can itself be cut short at any point."""
    phase = next((name for name in ("staging", "swapping", "decided") if (store.folder / name).exists()), None)
    if phase is None:
        return False
    intent = _postponing(store, Intent.read(store.folder / phase), phase)
    log = _Log(root, store, intent, phase)
    if phase == "decided" and store.head() != intent.head:
        for place in log.replay():
            intent.part(place.__eq__).write(store.folder / _postponed_name(phase, place))
        store.move_head(intent.head)
    landed = bool(store.head() == intent.head)
    if phase == "swapping" and not landed:
        log.backward()
    log.clear(landed=landed)
    return landed


def resume(
    root: Path, store: Store, name: str, servers: Sequence[Attached], asked: Mapping[str, MachineError | None]
) -> dict[str, MachineError]:
    """Ends a postponed part of a commit, unless its attachment is still away. For a server, it then says why.

    `asked` has the top of each server that this scan has asked, and why it is away.
    """
    intent, phase = Intent.read(store.folder / name), name.split("-")[1]
    if any(not intent.part(_inside(folder)).is_empty for folder in _away(store, intent)):
        return {}
    if intent.edits and (then := intent.edits[0].server):  # such a part has nothing else
        # Its name or its variable may have changed. One that has left the policy waits until it is attached again.
        one = next((one for one in servers if one.real == then.real or (not one.real and one.top == then.top)), None)
        if one is None or one.top not in asked:
            return {}
        intent = replace(intent, edits=[edit._replace(server=replace(one, only=then.only)) for edit in intent.edits])
        if why := asked[one.top] or _Log(root, store, intent).replay().get(then.real):
            hint = "The next command then writes a committed change that it still lacks."
            return {one.top: ServerAway(str(why), hint)}
        intent = replace(intent, edits=[])
    log = _Log(root, store, intent, name)
    if phase == "decided":
        log.replay()
    if phase == "swapping":
        log.backward()
    log.clear(landed=phase == "decided")
    return {}


def _postponing(store: Store, intent: Intent, phase: str) -> Intent:
    """Sets aside the part of each attachment that is away, and returns the rest."""
    has_landed = store.head() == intent.head
    for folder in _away(store, intent):
        part = intent.part(inside := _inside(folder))
        if not part.is_empty:
            name = _postponed_name("decided" if has_landed else phase, folder)
            # An earlier recovery may have got further, and set this part aside in the phase that it was really in.
            if not any(store.folder.glob(_postponed_name("*", folder))):
                replace(part, edits=[] if has_landed else part.edits).write(store.folder / name)
            intent = intent.part(lambda path: not inside(path))
    return intent


def _postponed_name(phase: str, place: str) -> str:
    return f"{disk.POSTPONED}-{phase}-{zlib.crc32(os.fsencode(place)):08x}"


def _away(store: Store, intent: Intent) -> list[str]:
    """A folder that is missing may only have been moved, unless this very commit takes it away."""
    snapshot, swapped = store.snapshot(), {swap.path for swap in intent.swaps}
    return [
        one.real
        for one, last in zip(snapshot.attachments.found, snapshot.sightings, strict=True)
        if not one.variable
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
                transactions.append(stack.enter_context(self._prepare(edit)))
                for conflict in transactions[-1].conflicts:
                    moved = Moved(f"{conflict.address} {conflict.reason}")
                    moved.refusals = transactions[-1].conflicts if edit.server else ()
                    raise moved
            self._note_receipts([getattr(transaction, "receipt", "") for transaction in transactions])
            self._enter("swapping")
            self._swap_in()
            if transactions:
                self._enter("decided")
            for transaction in transactions:
                transaction.commit()
        self._store.move_head(self._intent.head)
        self.clear(landed=True)

    def _note_receipts(self, receipts: list[str]) -> None:
        if any(receipts):
            edits = [edit._replace(receipt=one) for edit, one in zip(self._intent.edits, receipts, strict=True)]
            replace(self._intent, edits=edits).write(self._store.folder / self._phase)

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

    def replay(self) -> dict[str, MachineError]:
        """Returns the place of each server whose edit must wait, and why."""
        waiting = {}
        for edit in self._intent.edits:
            if not edit.server:
                with suppress(Moved):
                    DATASETS[edit.kind].driver.replay(self._file(edit), *self._excerpts(edit))
                continue
            try:
                resource, server = reach(edit.server)
                resource.client.replay(server, *self._excerpts(edit), edit.receipt)
            except MachineError as error:
                waiting[edit.path] = error
                continue
            # A part that gave way to later work is in the store's copy alone, which only a whole reading finds.
            (self._store.folder / disk.READINGS).unlink(missing_ok=True)
        return waiting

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

    def _prepare(self, edit: DatasetEdit) -> AbstractContextManager[Prepared]:
        if not edit.server:
            return DATASETS[edit.kind].driver.prepare(self._file(edit), *self._excerpts(edit))
        resource, server = reach(edit.server)
        return resource.client.prepare(server, *self._excerpts(edit))

    def _file(self, edit: DatasetEdit) -> Path:
        with place_of(self._root, edit.path) as place:
            if (seen := place.stat()) is None or not stat.S_ISREG(seen.st_mode):
                raise Moved(f"{edit.path} is gone")
        return self._root / edit.path

    def _excerpts(self, edit: DatasetEdit) -> tuple[Content, Content]:
        return self._store.objects.content(*edit.before), self._store.objects.content(*edit.after)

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
