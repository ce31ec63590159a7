"""The agent's program with a change and without it, and what the two say about a place that holds data."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import cached_property
from itertools import islice
from posixpath import basename, dirname

from evoundo.model import address as addresses
from evoundo.model.state import File, Folder, State
from evoundo.stranding.code import places
from evoundo.stranding.code.answer import Answer, AnswerKind
from evoundo.stranding.code.budget import Budget, UsedUp, spend
from evoundo.stranding.code.comparison import compare
from evoundo.stranding.code.evaluation import MAX_STEPS, Trace
from evoundo.stranding.code.files import ProgramFiles
from evoundo.stranding.code.handling import Handling
from evoundo.stranding.code.settings import SettingFiles
from evoundo.stranding.code.values import Access

MAX_TOTAL_STEPS = 4 * MAX_STEPS  # for all traces, and again for all comparisons
MAX_PLACES = 24
_UNKNOWN = Answer("unknown")
_GRAVEST_FIRST = ("moved", "reshaped", "unknown", "extended", "same", "unread")


class Programs:
    def __init__(self, with_change: State, without: State, *, in_short: bool = False) -> None:
        """`in_short` runs only the edited files of a large program, with what they import."""
        self._in_short = in_short
        self.with_change, self.without = with_change, without
        self._runs: dict[tuple[tuple[str, ...], frozenset[str]], tuple[Trace, Trace]] = {}
        self._answers: dict[tuple[object, ...], Answer] = {}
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
            answers = [self._about(file, table, path) for file in files]
        gravest = min(answers, key=lambda one: _GRAVEST_FIRST.index(one.kind), default=_UNKNOWN)
        return replace(gravest, address=address)

    def written(self) -> list[str]:
        """The paths, globs and tables that the program with the change both writes and reads back."""
        with self._budget.attempt():
            run = self._trace("")[0]
            return [place for place in _written(run) if _handling(run, *addresses.split(place)).reads]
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
        runs = self._trace("")
        # A lock file holds no data.
        filled = (one for one in sorted(_written(runs[0]), key=len) if _handling(runs[0], *addresses.split(one)).shapes)
        altered = (place for place in filled if _writes(runs[0], place) != _writes(runs[1], place))
        for place in islice(altered, MAX_PLACES):
            glob, table = addresses.split(place)
            path = re.sub(r"\*+", "0", glob)
            answer = self._about(path, table.replace("*", "0"), path)
            if answer.kind in ("moved", "reshaped"):
                yield replace(answer, address=place)

    def _trace(self, data: str) -> tuple[Trace, Trace]:
        """Both programs, with the file or folder `data` taken as data and any other small file as settings."""

        def is_data(path: str) -> bool:
            return bool(data) and addresses.within(path, data)

        starts = self._files.starts(data)[0]
        for (paths, as_data), runs in self._runs.items():
            if paths == starts and as_data == set(filter(is_data, runs[0].files.asked | runs[1].files.asked)):
                return runs
        if self._traced > MAX_TOTAL_STEPS:
            raise UsedUp

        def traced(state: State, left_out: Collection[str] = ()) -> Trace:
            run = Trace(SettingFiles(state, is_data))
            run.run(path for path in starts if isinstance(state.get(path), File) and path not in left_out)
            self._traced += MAX_STEPS - run.budget.left
            return run

        new, old = traced(self.with_change), traced(self.without)
        came, gone = new.imported - old.imported, old.imported - new.imported
        if came and gone:  # one module has taken the place of another, which still lies there
            new, old = traced(self.with_change, gone), traced(self.without, came)
        self._runs[starts, frozenset(filter(is_data, new.files.asked | old.files.asked))] = new, old
        return new, old

    def _about(self, path: str, table: str, data: str) -> Answer:
        runs = self._trace(data)
        new, old = (_handling(run, path, table) for run in runs)
        # A folder may hold thousands of files that the program treats alike.
        key = (*new.reads, *new.writes, *old.reads, *old.writes, table, dirname(path), path in self._files.differing)
        if key not in self._answers:
            self._answers[key] = self._answer(runs, new, old, path, table, is_all=self._files.starts(data)[1])
        return self._answers[key]

    def _answer(
        self, runs: tuple[Trace, Trace], new: Handling, old: Handling, path: str, table: str, *, is_all: bool
    ) -> Answer:
        followed = {file for run in runs for file in (*run.followed, *run.files.asked)}
        is_whole = is_all and all(run.is_complete for run in runs)
        is_finished = all(run.budget.left >= 0 for run in runs)
        if new.reads and not old.reads and not old.writes:
            home = _home(*runs, new, addresses.join(path, table))
            # A large program is followed only in part, so the old place must show that this part decides.
            is_seen = is_whole or (self._files.is_large and home and is_finished)
            is_lost = _loose(runs[1], old, path, table) or not _vague_reads(runs[1]) <= _vague_reads(runs[0])
            if not is_seen or is_lost or self._files.names(self.without, path, table, followed, code_only=True):
                return _UNKNOWN
            reason = f"After the undo, the agent reads {home} instead." if home else "After the undo, nothing reads it."
            return Answer("moved", _cause(*runs, new, old), reason, home)
        if new.writes and new.reads and (index := _dropped_index(*runs, old)):
            reason = f"After the undo, the agent finds them only through {index}, which has not been kept up."
            return Answer("reshaped", _cause(*runs, new, old), reason) if is_whole else _UNKNOWN
        kind: AnswerKind = "unknown"
        if (new.reads and old.reads) or (new.shapes and new.shapes <= old.shapes):
            earlier = old if old.writes else replace(old, writes=_writes_for(runs[1], old.reads))
            kind, reason = compare(new, earlier, _altered(*runs))
            if kind == "reshaped" and is_finished:
                cause = _cause(*runs, new, earlier)
                return Answer(kind, cause, reason.format(cause=cause or "the same code"))
        elif new.writes and not old.reads and not any(map(_vague_reads, runs)):
            is_named = is_whole and any(self._files.names(run.files.state, path, table, followed) for run in runs)
            # If the place that it took over from is read, or a file of its kind, we have more likely missed a reader.
            is_like_data = bool(_reads_of(runs[0], new.writes))
            kind = "unknown" if is_named or is_like_data or (not old.writes and _home(*runs, new, path)) else "unread"
        # These answers clear the data, so nothing that touches it may be out of sight.
        is_lost = _loose(runs[0], new, path, table) or _loose(runs[1], old, path, table)
        is_lost = is_lost or self._files.alter(path, table, followed) or self._has_unseen_settings(runs, followed)
        return Answer(kind) if is_whole and not is_lost else _UNKNOWN

    def _has_unseen_settings(self, runs: Sequence[Trace], followed: Collection[str]) -> bool:
        """Whether something differs that the program may take in, and whose values we did not fill in.

        That is a table, a file that a library loads, or the variables that a service manager sets.
        """
        unseen = [path for path in (*self._files.loadable, *self._files.datasets) if path not in followed][:MAX_PLACES]
        opened = [one for run in runs for one in run.library.accesses if one.kind != "write"]
        is_opened = any(places.reaches(one, path, "") for one in opened for path in unseen)
        return is_opened or self._files.name_variables(unseen) or self._files.has_unnamed_variables(_altered(*runs))


def _loose(run: Trace, handling: Handling, path: str, table: str) -> bool:
    """Whether more may deal with the place than surely does."""
    sure = {*handling.reads, *handling.writes}
    return any(one not in sure and places.may_reach(one, path, table) for one in run.library.accesses)


def _writes(run: Trace, place: str) -> set[object]:
    return {
        (one.path, one.data, *(edit for term in one.data for read in term.sources for edit in read.edits))
        for one in _handling(run, *addresses.split(place)).writes
    }


def _handling(run: Trace, path: str, table: str) -> Handling:
    spend(len(run.library.accesses) // 8)
    found = [one for one in run.library.accesses if places.reaches(one, path, table)]
    writes = [one for one in run.library.accesses if one.kind == "write"]
    return Handling([one for one in found if one.kind == "read"], [one for one in found if one.kind == "write"], writes)


def _places(access: Access) -> Iterator[str]:
    tables = places.spellings(access.table) if access.table else [""]
    for glob in () if places.is_vague(access) else places.globs(access.path):
        yield from (addresses.join(glob.lstrip("/"), table.replace(places.ANY, "*")) for table in tables)


def _written(run: Trace) -> list[str]:
    return list(dict.fromkeys(place for one in run.library.accesses if one.kind == "write" for place in _places(one)))


def _writes_for(run: Trace, reads: Sequence[Access]) -> list[Access]:
    """The writes to any place that these reads take in."""
    writes = (one for one in run.library.accesses if one.kind == "write")
    return [one for one in writes if any(_overlap(read, one) for read in reads)]


def _overlap(wide: Access, narrow: Access) -> bool:
    spend()
    return any(places.reaches(wide, *addresses.split(place)) for place in _places(narrow))


def _dropped_index(new: Trace, old: Trace, handling: Handling) -> str | None:
    """Another place from which each old read takes a name or a key, and which only the old program writes."""
    dropped = set(_written(old)) - set(_written(new))
    # A small index is filled in like a setting, so that the old program reads just the files that it lists today.
    reads = handling.recalling or (_reads_of(old, handling.writes) if dropped else [])
    for read in reads:
        keys = [read.path, *(use for use in read.uses if use.name in ("item", "sql"))]
        indexes = {place for key in keys for source in key.sources - {*reads} for place in _places(source)}
        dropped &= indexes | {origin.partition("#")[0] for key in keys for origin in key.origins}
    return min(dropped, default=None) if reads else None


def _reads_of(run: Trace, writes: Sequence[Access]) -> list[Access]:
    reads = (one for one in run.library.accesses if one.kind == "read")
    return [one for one in reads if any(_overlap(write, one) for write in writes)]


def _vague_reads(run: Trace) -> set[object]:
    """The reads whose path we lost track of. A path that is only passed in, as to a tool, is not one of them."""
    reads = [one for one in run.library.accesses if one.kind == "read" and places.is_vague(one) and not one.table]
    return {one.path for one in reads if one.path.name != "input"}


def _home(new: Trace, old: Trace, handling: Handling, address: str) -> str | None:
    """The place that only the old program reads, and that it treats most like this one."""
    kind = "write" if handling.writes else "read"
    kept, written = (
        [place for one in run.library.accesses if one.kind == kind for place in _places(one)] for run in (new, old)
    )

    def likeness(place: str) -> tuple[int, float]:
        other = _handling(old, *addresses.split(place))
        return len(set(other.uses) & set(handling.uses)), SequenceMatcher(None, place, address).ratio()

    homes = [one for one in dict.fromkeys(written) if one not in kept and _handling(old, *addresses.split(one)).reads]
    return max(homes[:MAX_PLACES], key=likeness, default=None)


def _altered(new: Trace, old: Trace) -> set[str]:
    was, now = old.files.values, new.files.values
    return {origin for origin in now.keys() & was.keys() if now[origin] != was[origin]}


def _cause(new: Trace, old: Trace, *handlings: Handling) -> str:
    """Of all that differs, a setting or constant that flows into the place, else a function that deals with it."""
    was, now = (run.definitions | run.files.values for run in (old, new))
    differing = [origin for origin in now | was if now.get(origin) != was.get(origin)]
    accesses = [one for handling in handlings for one in (*handling.writes, *handling.reads)]
    terms = [term for one in accesses for term in (one.path, one.table, *one.data, *one.uses, *one.edits) if term]
    origins = {origin for term in terms for origin in term.origins}
    deciding = new.deciding | old.deciding
    return min(differing, key=lambda one: (one not in origins, one not in deciding, "#" not in one), default="")
