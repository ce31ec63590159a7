"""The agent's program with a change and without it, and what the two say about a place that holds data."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from posixpath import basename

from evoundo.model import address as addresses
from evoundo.model.state import File, Folder, State
from evoundo.resources.table import SERVERS
from evoundo.stranding.code.answer import UNKNOWN, Answer
from evoundo.stranding.code.budget import Budget, UsedUp
from evoundo.stranding.code.difference import MAX_PLACES, Difference
from evoundo.stranding.code.evaluation import MAX_STEPS, Trace
from evoundo.stranding.code.files import ProgramFiles
from evoundo.stranding.code.settings import SettingFiles

MAX_TOTAL_STEPS = 4 * MAX_STEPS  # for all traces, and again for all comparisons
_GRAVEST_FIRST = ("moved", "reshaped", "unknown", "extended", "same", "unread")


class Programs:
    def __init__(self, with_change: State, without: State, *, in_short: bool = False) -> None:
        """`in_short` runs only the edited files of a large program, with what they import."""
        self._in_short = in_short
        self.with_change, self.without = with_change, without
        self._differences: dict[tuple[object, frozenset[str]], Difference] = {}
        self._traced = 0  # steps
        self._budget = Budget(MAX_TOTAL_STEPS)

    @cached_property
    def _files(self) -> ProgramFiles:
        return ProgramFiles(self.with_change, self.without, in_short=self._in_short)

    @property
    def is_large(self) -> bool:
        """Whether it is followed only in part, and anew for each place that is asked about."""
        return self._files.is_large

    def about(self, address: str) -> Answer:
        """For a folder, the gravest answer about a sample of its files."""
        path, place = addresses.split(address)
        inode = self.with_change.get(path)
        table = "" if isinstance(inode, File | Folder) else place.partition("/")[0]
        files = [path]
        if isinstance(inode, Folder):
            inner = sorted(one for one in self.with_change if one.startswith(f"{path}/"))
            files = [one for one in inner if not isinstance(self.with_change[one], Folder)]
            files = files[:: len(files) // MAX_PLACES + 1] + files[-1:]
        answers = []
        with self._budget.attempt():
            answers = [self._difference(path).about(addresses.join(file, table)) for file in files]
        gravest = min(answers, key=lambda one: _GRAVEST_FIRST.index(one.kind), default=UNKNOWN)
        # The code clears no data on a server, to which any library or other program may connect by itself.
        if inode and inode.kind in SERVERS and gravest.kind not in ("moved", "reshaped"):
            gravest = UNKNOWN
        return replace(gravest, address=address)

    def written(self) -> list[str]:
        """The paths, globs and tables that the program with the change both writes and reads back."""
        with self._budget.attempt():
            new = self._difference("").new
            return [place for place in new.written if new.at(place).reads]
        return []

    def redirects(self) -> list[Answer]:
        """The places that the change moves or reshapes, whether or not they hold data yet. An address may be a glob."""
        found: dict[tuple[str, str], Answer] = {}
        with self._budget.attempt():
            for answer in self._redirects() if self._files.may_alter_code else ():
                # A program may know several folders for one file, such as one for each system.
                found.setdefault((answer.cause, basename(answer.home or answer.address)), answer)
        return list(found.values())

    def _redirects(self) -> Iterator[Answer]:
        new, old = self._difference("").new, self._difference("").old
        # A lock file holds no data.
        filled = [place for place in sorted(new.written, key=len) if new.at(place).shapes]
        altered = [place for place in filled if new.at(place).writing != old.at(place).writing]
        # What is written to one place may come by way of another, such as a cache.
        for place in filled if altered and len(filled) <= MAX_PLACES // 4 else altered[:MAX_PLACES]:
            path, table = (re.sub(r"\*+", "0", part) for part in addresses.split(place))
            answer = self._difference(path).about(addresses.join(path, table))
            if answer.kind in ("moved", "reshaped"):
                yield replace(answer, address=place)

    def _difference(self, data: str) -> Difference:
        """With the file or folder `data` taken as data, and any other small file as settings."""

        def is_data(path: str) -> bool:
            return bool(data) and addresses.within(path, data)

        def traced(state: State, left_out: Collection[str] = ()) -> Trace:
            trace = Trace(SettingFiles(state, is_data))
            trace.run(path for path in starts if isinstance(state.get(path), File) and path not in left_out)
            self._traced += MAX_STEPS - trace.budget.left
            return trace

        starts, is_all = program = self._files.starts(data)
        for (followed, as_data), difference in self._differences.items():
            if followed == program and as_data == set(filter(is_data, difference.asked)):
                return difference
        if self._traced > MAX_TOTAL_STEPS:
            raise UsedUp
        new, old = traced(self.with_change), traced(self.without)
        came, gone = new.imported - old.imported, old.imported - new.imported
        if came and gone:  # one module has taken the place of another, which still lies there
            new, old = traced(self.with_change, gone), traced(self.without, came)
        difference = Difference(new, old, self._files, is_all=is_all)
        self._differences[program, frozenset(filter(is_data, difference.asked))] = difference
        return difference
