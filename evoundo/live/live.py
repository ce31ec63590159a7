"""A guarded folder and its store."""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from copy import copy
from dataclasses import replace
from pathlib import Path

from evoundo.live import agent_lock, asking, lock, reading, revival
from evoundo.live.identity import Identity
from evoundo.live.mirroring import Mirroring, keep_policy, tell, warn_of
from evoundo.live.pacing import Pace, WantedRows, read_readings
from evoundo.live.repositories import GitWrites
from evoundo.live.scan import Scan, first_scan, scan
from evoundo.model.entry import STORE_REMOVED
from evoundo.model.errors import InputError, MachineError, NoRoom, is_no_room, machine_error
from evoundo.model.scope import STORE, Scope
from evoundo.model.state import Inode, parents
from evoundo.model.state_folder import MirrorState
from evoundo.store import Store, Stored, disk
from evoundo.store.marks import has_lost_object_folders

_CREATING = "creating"  # stands until there is a HEAD: without it, a missing HEAD is damage
_UNFINISHED = frozenset({"staging", "swapping", "decided"})
_this_thread = threading.local()


class Live:
    rows: Pace = "all"  # which datasets its scans read
    command = ""  # under a hook, that of the tool call
    mirror = MirrorState()  # as the last scan left it
    revives = True  # whether it brings back a store that is gone by itself, or only when `asked`
    _identity: Identity | None = None
    is_dry = is_reviving = False

    def __init__(self, root: Path, holder: str = "", *, reviving: bool = False) -> None:
        """`holder` is the name under which others see it while they wait. By default it is the program's.

        With `reviving`, the person has asked for the harness that stood here, even if another folder does now.
        """
        self.root, self._holder = root, holder or lock.program_name()
        self.store = Store(root / STORE)
        self.is_reviving = reviving
        self.find_store(asked=reviving)
        self._identity = Identity.read(root)

    @classmethod
    def create(cls, root: Path, scope: Scope, holder: str = "") -> Live:
        """Keeps a store that is there. The first scan is no journal entry."""
        live = cls.__new__(cls)
        live.root, live.store, live._holder = root, Store(folder := root / STORE), holder or lock.program_name()
        names = set(os.listdir(folder)) if folder.is_dir() else set()
        if names & {"HEAD", "objects", "config"} and _CREATING not in names and revival.is_gone(folder):
            revival.revive(root, None, asked=True)
        folder.mkdir(0o700, exist_ok=True)
        folder.chmod(0o700)
        with live._lock() as clock:
            if live._is_new():
                (folder / _CREATING).touch(0o600)
                live.store.lay_out()
                first_scan(root, live.store, scope, clock)
                disk.keep_reserve(folder)
                disk.sync_folder(root)
            (folder / _CREATING).unlink(missing_ok=True)
            live._follow(scope)
        return live

    def find_store(self, *, asked: bool = False) -> None:
        """Brings it back from the mirror if it is gone."""
        folder = self.store.folder
        is_thinned = (self.revives or asked) and has_lost_object_folders(folder)
        if is_thinned and not (revival.is_gone(folder) or self.is_locked_by_this_thread()):
            with suppress(MachineError), self._lock():  # if that fails, the store counts as damaged
                revival.refill(self.root, self.store)
        if not revival.is_gone(folder):
            return
        if not (self.revives or asked):
            raise MachineError(f"The store of {self.root} is gone.")
        if not (folder / _CREATING).exists() and revival.revive(self.root, self._identity, asked=asked):
            return
        if not folder.is_dir() or self._is_new():
            hint = "Run `evoundo init` there, or name the harness with -C DIR."
            raise InputError(f"{self.root} is not guarded.", hint + revival.kept_mirror_hint(self.root))

    def for_dry_run(self) -> Live:
        """One that leaves the mirror, and runs that were cut short, as they are."""
        live = copy(self)
        live.is_dry = True
        return live

    @contextmanager
    def locked(
        self,
        scope: Scope,
        *,
        note: str = "",
        reread: bool = False,
        writing: Collection[str] = (),
        or_last: bool = False,
    ) -> Iterator[Scan]:
        """Waits for other processes or threads, ends what a crash cut short, and journals outside edits with `note`.

        With `reread` every file is read, which also mends the store's copy of it if that is damaged.
        `writing` are the paths of the coming commit. An agent that locks one of them is kept from it until the end.
        With `or_last`, a disk that has no room for the edits gives the harness as it was last seen, to read or erase.
        """
        scope.name_attached_files()
        self.find_store()
        wanted = WantedRows(self.rows, writing, self.command, self._servers_to_read(scope, writing))
        with (
            self._lock() as clock,
            self._mirrored(scope),
            agent_lock.holding_those_of(self.root, scope.attachments, writing),
        ):
            try:
                found = self._scan(scope, clock, note, reread, wanted)
            except (OSError, NoRoom) as error:
                if not (or_last and is_no_room(error)):
                    raise
                if _UNFINISHED.intersection(os.listdir(self.store.folder)):  # `gc` would erase that commit's objects
                    disk.release_reserve(self.store.folder)
                    self._recover(scope, wanted)
                found = Scan(self.root, scope, self.store.snapshot(), set(), None, clock.st_ctime_ns, is_behind=True)
            yield found

    def _servers_to_read(self, scope: Scope, writing: Collection[str]) -> dict[str, MachineError | None]:
        """Each is asked before the lock is taken. A hook asks none: that would cost every tool call a connection."""
        servers = scope.attachments.servers
        if writing or self.rows == "cheap":
            servers = tuple(one for one in servers if one.top in writing)
        elif servers and self.rows == "due":
            known = read_readings(self.store.folder)
            servers = tuple(one for one in servers if one.top not in known or known[one.top].is_pause_over)
        answers = asking.ask(dict.fromkeys(servers), in_a_hurry=self.rows == "due" and not writing)
        return {one.top: answer if isinstance(answer, MachineError) else None for one, answer in answers.items()}

    def _scan(self, scope: Scope, clock: os.stat_result, note: str, reread: bool, wanted: WantedRows) -> Scan:
        wanted = replace(wanted, servers={**wanted.servers, **self._recover(scope, wanted)})
        if reread:
            for cache in disk.STAMPS, disk.FOLDERS:
                (self.store.folder / cache).unlink(missing_ok=True)
        is_revived = (marker := self.store.folder / revival.REVIVED).exists()
        note = "; ".join(filter(None, [STORE_REMOVED * is_revived, note]))
        found = scan(self.root, self.store, scope, clock, note, wanted)
        if is_revived:
            revival.remove_spares(self.root)
            marker.unlink()
        disk.keep_reserve(self.store.folder)
        return found

    def locked_unscanned(self) -> AbstractContextManager[object]:
        """For work on a store that may be damaged."""
        return self._lock()

    @staticmethod
    def rows_due(scan: Scan) -> bool:
        """Whether a scan at the pace "due" would read the rows of a file. It takes no lock, and opens no file."""
        files = (path for path in scan.readings if not scan.scope.attachments.server_at(path))
        reachable = (path for path in files if set(scan.unreadable).isdisjoint([path, *parents(path)]))
        return any(scan.readings[path].is_due(scan.real_path(path)) for path in reachable)

    @staticmethod
    def servers_due(scan: Scan) -> bool:
        """Likewise for the servers. It asks each whose pause is over."""
        known = {one: scan.readings[one.top] for one in scan.scope.attachments.servers if one.top in scan.readings}
        stamps = {one: None if last.problem else last.stamp for one, last in known.items() if last.is_pause_over}
        return any(answer is not True for answer in asking.ask(stamps, in_a_hurry=True).values())

    @contextmanager
    def store_locked(self, scope: Scope) -> Iterator[None]:
        """For a write to the store that needs no scan, and that the mirror follows."""
        with self._lock(), self._mirrored(scope):
            yield

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Writers take turns, so that none makes another's check useless. Readers go on. Take it before `locked`."""
        with ExitStack() as stack:
            # It only saves work, so a store that has no room for the file does without.
            with suppress(OSError):
                stack.enter_context(lock.holding(self.store.folder / "turn", self._holder, "is making a change first"))
            yield

    @staticmethod
    def is_locked_by_this_thread() -> bool:
        return getattr(_this_thread, "has_lock", False)

    def commit(
        self,
        scan: Scan,
        records: Sequence[Stored],
        untracked: Mapping[str, Inode | None] | None = None,
        *,
        judged: Scan | None = None,
        git: GitWrites | None = None,
    ) -> None:
        """Inside `locked`: journals the records and writes the accepted ones to the harness, wholly or not at all.

        Raises Moved if a path or row to be written is no longer as they expect. `judged` is the scan on which the
        `untracked` writes were made: what others wrote to those paths since then is kept.
        """
        from evoundo.live.commit import commit

        commit(self.store, scan, records, untracked or {}, judged or scan, git)

    @contextmanager
    def _mirrored(self, scope: Scope) -> Iterator[None]:
        """Every move of HEAD is made in such a block, also one that an error follows."""
        head = self.store.head()
        try:
            yield
        except Exception:
            with suppress(MachineError, OSError):
                if self.store.head() != head:
                    self._follow(scope)
            raise
        self._follow(scope)
        with suppress(MachineError):  # the store has just been removed, but the block's work stands
            self.store.settle_copies(keep_updates=self.is_dry)

    def _follow(self, scope: Scope, *, afresh: bool = False) -> None:
        if self.is_dry or not (location := scope.settings.location).root:
            return
        if revival.is_gone(self.store.folder):
            tell(f"The store of {self.root} was removed just now. What was changed last may show as an outside edit.")
            return
        keep_policy(location.policy, self.store)
        self.mirror = Mirroring(self.root, self.store).run(location.mirrors, afresh=afresh)
        self._identity = Identity.read(self.root) or self._identity
        if self.mirror.problem and location.mirrors is not None:
            warn_of(self.mirror.problem, self.root, self.store, self._holder)

    def renew_mirror(self, scope: Scope) -> None:
        with self._lock():
            self._follow(scope, afresh=True)

    def mirror_stores(self) -> list[Store]:
        """The one that this store's lock covers too."""
        mirrors = self._identity.mirrors() if self._identity else []
        return [one.store for one in mirrors if str(one.folder) == self.mirror.path and one.label()]

    def _is_new(self) -> bool:
        names = set(os.listdir(self.store.folder))
        return "HEAD" not in names and (_CREATING in names or "objects" not in names)

    @contextmanager
    def _lock(self) -> Iterator[os.stat_result]:
        """Yields the file system's own time."""
        with ExitStack() as stack:
            try:
                fd = stack.enter_context(lock.holding(self.store.folder / "lock", self._holder, "has the store"))
            except OSError as error:
                raise MachineError(
                    f"Cannot lock the store {self.store.folder}: {error.strerror}.",
                    "Run the command as the store's owner, on a file system that can be written.",
                ) from None
            # If the store is removed under this block, nobody may bring it back until the block has ended.
            for mirror in identity.mirrors()[-1:] if (identity := Identity.read(self.root)) else ():
                stack.enter_context(mirror.locked())
            try:
                _this_thread.has_lock = True
                os.utime(fd)
                yield os.fstat(fd)
            except OSError as error:
                raise machine_error(error) from error
            finally:
                _this_thread.has_lock = False

    def _recover(self, scope: Scope, wanted: WantedRows) -> dict[str, MachineError]:
        """Returns the top of each server that still lacks its part of a commit, and why."""
        self.store.head()
        reading.release_deleted()
        names = set(os.listdir(self.store.folder))
        # Archives and some backup tools drop empty folders.
        if not (names >= {disk.DRAFTS, "refs"} and (self.store.objects.folder / "pack").is_dir()):
            self.store.lay_out()
        for draft in (self.store.folder / disk.DRAFTS).iterdir():
            os.unlink(draft)
        if names & _UNFINISHED:
            from evoundo.live.intent import recover

            recover(self.root, self.store)
            names = set(os.listdir(self.store.folder))
        waiting: dict[str, MachineError] = {}
        for name in (name for name in names if name.startswith(disk.POSTPONED)):
            from evoundo.live.intent import resume

            waiting |= resume(self.root, self.store, name, scope.attachments.servers, wanted.servers)
        if disk.SWEEPING in names:
            from evoundo.store.sweep import sweep

            sweep(self.store)
        self.store.settle_copies(keep_updates=True)
        self.store.copies.mirrors = [one.store.copies for one in self._identity.mirrors()] if self._identity else []
        return waiting
