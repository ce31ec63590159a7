"""A guarded folder and its store."""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from evoundo.live import agent_lock, lock, reading
from evoundo.live.repositories import GitWrites
from evoundo.live.scan import Scan, first_scan, scan
from evoundo.model.errors import InputError, MachineError
from evoundo.model.scope import STORE, Scope
from evoundo.model.state import Inode
from evoundo.store import Store, Stored, disk

_CREATING = "creating"  # stands until there is a HEAD: without it, a missing HEAD is damage
_UNFINISHED = frozenset({"staging", "swapping", "decided"})
_this_thread = threading.local()


class Live:
    def __init__(self, root: Path, holder: str = "") -> None:
        """`holder` is the name under which others see it while they wait. By default it is the program's."""
        self.root, self._holder = root, holder or lock.program_name()
        self.store = Store(root / STORE)
        if not self.store.folder.is_dir() or self._is_new():
            raise InputError(f"{root} is not guarded.", "Run `evoundo init` there, or name the harness with -C DIR.")

    @classmethod
    def create(cls, root: Path, scope: Scope, holder: str = "") -> Live:
        """Keeps a store that is there. The first scan is no journal entry."""
        live = cls.__new__(cls)
        live.root, live.store, live._holder = root, Store(folder := root / STORE), holder or lock.program_name()
        folder.mkdir(0o700, exist_ok=True)
        folder.chmod(0o700)
        with live._lock() as clock:
            if live._is_new():
                (folder / _CREATING).touch(0o600)
                live.store.lay_out()
                first_scan(root, live.store, scope, clock)
                disk.sync_folder(root)
            (folder / _CREATING).unlink(missing_ok=True)
        return live

    @contextmanager
    def locked(
        self, scope: Scope, *, note: str = "", reread: bool = False, writing: Collection[str] = ()
    ) -> Iterator[Scan]:
        """Waits for other processes or threads, ends what a crash cut short, and journals outside edits with `note`.

        With `reread` every file is read, which also mends the store's copy of it if that is damaged.
        `writing` are the paths of the coming commit. An agent that locks one of them is kept from it until the end.
        """
        scope.name_attached_files()
        with self._lock() as clock, agent_lock.holding_those_of(self.root, scope.attachments, writing):
            self._recover()
            if reread:
                for cache in disk.STAMPS, disk.FOLDERS:
                    (self.store.folder / cache).unlink(missing_ok=True)
            yield scan(self.root, self.store, scope, clock, note)

    @contextmanager
    def store_locked(self) -> Iterator[None]:
        """For a write to the store that needs no scan."""
        with self._lock():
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
            try:
                _this_thread.has_lock = True
                os.utime(fd)
                yield os.fstat(fd)
            except OSError as error:
                raise machine_error(error) from error
            finally:
                _this_thread.has_lock = False

    def _recover(self) -> None:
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
        for name in (name for name in names if name.startswith(disk.POSTPONED)):
            from evoundo.live.intent import resume

            resume(self.root, self.store, name)
        if disk.SWEEPING in names:
            from evoundo.store.sweep import sweep

            sweep(self.store)


def machine_error(error: OSError) -> MachineError:
    where = f": {error.filename}" if error.filename else ""
    return MachineError(f"{error.strerror or error}{where}.", "Put that right and try again.")
