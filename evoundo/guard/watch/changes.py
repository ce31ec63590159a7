"""When to look at the harness: it is told of each write, and waits until the writer seems to have finished."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import inf
from threading import Event

from evoundo.live import Live, Scan
from evoundo.live.places import has_writer
from evoundo.model import address
from evoundo.model.errors import EvoUndoError, MachineError
from evoundo.model.state import Dataset
from evoundo.resources.table import is_companion, owner_of

Batch = list[tuple[str, bool]]  # each path that was written, and whether it was removed

_TICK_MS = 100
_UNTOLD = 30  # seconds; an edit that a scan finds so long after the last write that was told of was missed
_WITHOUT_WATCHES = 5  # seconds between two looks, where not every folder can be watched
_MANY = 10  # removals of ignored files in one tick, which are more than a program's own tidying
_LONGEST_WAIT = 60  # seconds; a file that is never quiet must not keep the others out of the journal
_ASKING_SERVERS = 1  # seconds between two questions
_LONGEST_PAUSE = 8  # seconds between two take-backs of the same change
# For a watcher that is in a hurry, in seconds beyond `settle`:
_BEHIND_OTHERS = 2  # how long a finished file waits for the others to be quiet
_NEVER_QUIET, _NEVER_QUIET_SETTINGS = 15, 4
_SETTINGS = (".json", ".json5", ".jsonc", ".yaml", ".yml", ".toml")
_INSTALLED = re.compile(r"(?:.*?/)??(?:site-packages|node_modules)/")


class Changes:
    """The writes since `scan`, which its owner renews through `seen`."""

    def __init__(self, scan: Scan, settle: float, *, in_a_hurry: bool = False) -> None:
        self._settle, self._in_a_hurry = settle, in_a_hurry
        self._scan, self._stamps, self._polled = scan, scan.attachment_stamps(), 0.0
        self._written: dict[str, float] = {}  # when each path was last written, the latest last
        self._paused: dict[str, tuple[float, bool]] = {}  # until when, and whether it has been written meanwhile
        self._first = self._seen = self._asked = 0.0
        self._repeats, self._repeated = 0, -inf  # of a refused change: how many in a row, and when the last came
        self._is_partial = self._has_missed_one = False  # of the system's watches
        self._has_settings = self._has_rows = self._has_server_rows = False
        self.latest = self.latest_removal = self.latest_removal_anywhere = 0.0

    def ticks(self, stop: Event | None) -> Iterator[int]:
        """Counts several times a second. From the first tick on, no write is missed."""
        for tick, batch in enumerate(self._batches(stop)):
            now = time.monotonic()
            self._take_in(batch, now)
            for path in [path for path, (until, _) in self._paused.items() if until <= now]:
                if self._paused.pop(path)[1]:
                    self._note(path, now)
            if now - self._polled >= self._settle / 2:
                earlier, self._stamps, self._polled = self._stamps, self._scan.attachment_stamps(), now
                if self._stamps != earlier:
                    self._note("@", now)
                self._has_rows = Live.rows_due(self._scan)
            if now - self._asked >= _ASKING_SERVERS:
                self._has_server_rows, self._asked = Live.servers_due(self._scan), time.monotonic()
            self._has_rows |= self._has_server_rows
            yield tick

    def is_due(self) -> bool:
        now = time.monotonic()
        if not self._written and (self._has_rows or (self._is_partial and now - self._seen >= _WITHOUT_WATCHES)):
            return True
        if not self._written or now - self.latest >= self._settle:
            return bool(self._written)
        if not self._in_a_hurry:
            return now - self._first >= _LONGEST_WAIT
        if now - next(iter(self._written.values())) >= self._settle + _BEHIND_OTHERS:
            return True
        return now - self._first >= self._settle + (
            _NEVER_QUIET_SETTINGS if self._has_settings or self._has_rows else _NEVER_QUIET
        )

    def is_being_written(self, path: str) -> bool:
        """Whether it has had less than `settle` of quiet. What was written during the scan has not been told yet."""
        try:
            return 0 <= time.time() - os.lstat(self._scan.real_path(path)).st_ctime < self._settle
        except OSError:
            return time.monotonic() - self.latest_removal < self._settle

    def is_open_for_writing(self, path: str) -> bool:
        with suppress(OSError, EvoUndoError), self._scan.place_of(path) as place:
            return has_writer(place)
        return False

    def slow_down(self, paths: Iterable[str]) -> None:
        """An agent that answers each take-back with the same change would fill the journal. So writes to these paths
        bring no look about for a while, and for longer each time."""
        now = time.monotonic()
        self._repeats = self._repeats + 1 if now - self._repeated < 4 * _LONGEST_PAUSE else 0
        self._repeated = now
        self._paused |= dict.fromkeys(paths, (now + min(2 * self._repeats, _LONGEST_PAUSE), False))

    def seen(self, scan: Scan) -> None:
        now, effects = time.monotonic(), scan.outside.effects if scan.outside else ()
        has_files = any(address.split(effect.address)[0] not in scan.readings for effect in effects)
        self._has_missed_one = has_files and now - self.latest > _UNTOLD and not self._is_partial
        self._seen = now
        self._scan, self._has_settings, self._has_rows, self._has_server_rows = scan, False, False, False
        self._written.clear()

    def _batches(self, stop: Event | None) -> Iterator[Batch]:
        """The watches are set anew after a write that they missed, which shows if the system has run out of them."""
        import watchfiles

        root, failures = self._scan.root, 0
        while not (stop and stop.is_set()):
            self._has_missed_one = False
            try:
                for batch in watchfiles.watch(
                    root,
                    watch_filter=None,
                    debounce=_TICK_MS,
                    rust_timeout=_TICK_MS,
                    yield_on_timeout=True,
                    stop_event=stop,
                    ignore_permission_denied=self._is_partial,  # it then passes over every other error too
                ):
                    failures = 0
                    yield [(path, how == watchfiles.Change.deleted) for how, path in batch]
                    if self._has_missed_one:
                        self._note("", time.monotonic())
                        break
            except (PermissionError, FileNotFoundError):  # a folder that cannot be read, or that went just then
                failures += 1
                self._is_partial |= failures > 2
                time.sleep(_TICK_MS / 1000)
            except (OSError, watchfiles._rust_notify.WatchfilesRustInternalError) as error:
                if "Unable to decode path" in str(error):  # a name that is no UTF-8 ends the watches
                    self._is_partial = True
                    time.sleep(_TICK_MS / 1000)
                    yield []
                    continue
                if not (self._in_a_hurry or self._is_partial):
                    self._is_partial = True
                    continue
                hint = "If a limit of the system is reached, raise fs.inotify.max_user_watches or max_user_instances."
                raise MachineError(
                    f"Writes there cannot be watched: {str(error).partition(' about ')[0].rstrip('.')}.", hint
                ) from None

    def _take_in(self, batch: Batch, now: float) -> None:
        removals, root = 0, str(self._scan.root)
        for absolute, is_removal in batch:
            path = absolute[len(root) :].lstrip("/")
            if counts := self._counts(path, absolute):
                self._note(path, now)
            elif path.endswith(".pyc") and _whole(path) in self._written:  # pip compiles before it finishes a package
                self._note(_whole(path), now)
            if is_removal:
                removals += not self._scan.scope.reserved(path)
                self.latest_removal_anywhere = now
                if counts or removals > _MANY or not os.path.isdir(os.path.dirname(absolute)):
                    self.latest_removal = now

    def _note(self, path: str, now: float) -> None:
        if path in self._paused:
            self._paused[path] = self._paused[path][0], True
            return
        self._first, self.latest = self._first if self._written else now, now
        whole = _whole(path)
        if (self._written.pop(whole, None) is None or whole != path) and not self._has_settings:
            self._has_settings = path == "@" or whole.endswith(_SETTINGS) or self._scan.scope.guarded(path)
        self._written[whole] = now

    def _counts(self, path: str, absolute: str) -> bool:
        """A dataset is read when its turn comes, not at each write."""
        scope, state = self._scan.scope, self._scan.state
        if (
            not path
            or scope.reserved(path)
            or is_companion(path, state)
            or owner_of(path) in self._scan.snapshot.left_behind
        ):
            return False
        is_dataset = (path in self._scan.readings or isinstance(state.get(path), Dataset)) and os.path.exists(absolute)
        return not is_dataset and scope.tracked(path, os.path.isdir(absolute))


def _whole(path: str) -> str:
    """A folder of packages counts as one file, so that an install is not cut in two."""
    return found[0] if (found := _INSTALLED.match(path)) else path
